import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import entr
from sklearn.datasets import (
    load_digits,
    load_iris,
    load_wine,
    make_circles,
    make_moons,
)
from sklearn.utils.estimator_checks import parametrize_with_checks

from dfresearch import DeepForestClassifier, ForestClassifier, TransferDeepForest, datasets, pack
from dfresearch.experiments import Unavailable
from dfresearch.preprocessing import DomainAligner
from dfresearch.weights import Contaminated
from dfresearch_studies.steering import tldf_digits, tldf_tables

LOSSES = {
    "printed": lambda v: 2 - 2 * v.min(axis=1),
    "surrogate": lambda v: 2 - 2 * v.max(axis=1),
    "entropy": lambda v: entr(v).sum(axis=1) / np.log(2),
}
X, y = load_iris(return_X_y=True)
X, Z, y, truth = X[::2], X[1::2] / 2.54, y[::2], y[1::2]


def small(**params):
    return TransferDeepForest(**{"n_estimators": 5, "n_rounds": 2, "random_state": 0} | params)


@parametrize_with_checks(
    [TransferDeepForest(3)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeated rows fall in several folds",
        "check_transformer_general": "fit_transform gives out-of-fold vectors",
        "check_transformer_data_not_an_array": "fit_transform gives out-of-fold vectors",
        "check_class_weight_classifiers": "a pure leaf votes for its class whatever that weighs",
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@cache
def planted(loss):
    """Stumps on 40 telling features, of which 32 turn to noise in the target."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=2000)
    rows = rng.normal(size=(2000, 40)) + 2 * labels[:, None] - 1
    rows[300:, 8:] = rng.permuted(rows[300:, 8:], axis=0)
    shared = {"forests": [ForestClassifier(200, max_depth=1, max_features=1)], "random_state": 0}
    if loss is None:
        model = DeepForestClassifier(cv=None, max_levels=1, **shared).fit(rows[:300], labels[:300])
    else:
        model = TransferDeepForest(as_printed=True, loss=loss, **shared)
        model.fit(rows[:300], labels[:300], X_target=rows[300:1000])
    return model.predict_proba(rows[300:1000]), model.score(rows[1000:], labels[1000:])


@pytest.mark.parametrize("loss", LOSSES)
def test_each_weighting_lowers_its_own_loss(loss):
    assert LOSSES[loss](planted(loss)[0]).mean() < LOSSES[loss](planted(None)[0]).mean() - 0.01


@pytest.mark.parametrize("loss", ["surrogate", "entropy"])
def test_repaired_weights_beat_equal_ones_on_held_out_target_rows(loss):
    assert planted(loss)[1] > planted(None)[1] + 0.03


def test_printed_weights_lose_because_they_raise_what_the_repairs_lower():
    (printed, accuracy), (equal, baseline) = planted("printed"), planted(None)
    assert_allclose(LOSSES["printed"](printed), 2 - LOSSES["surrogate"](printed))
    assert LOSSES["entropy"](printed).mean() > LOSSES["entropy"](equal).mean()
    assert accuracy < baseline - 0.03


def test_as_printed_with_no_freedom_is_the_unadapted_cascade():
    ours = small(as_printed=True, within=Contaminated(0), max_levels=2).fit(X, y, X_target=Z)
    plain = DeepForestClassifier(5, cv=None, max_levels=2, patience=None, random_state=0).fit(X, y)
    assert_allclose(ours.transform(Z), plain.transform(Z))


def test_without_a_target_the_weights_of_every_level_stay_equal():
    assert_allclose(small(loss="printed", max_levels=2).fit(X, y).weights_, 1 / 5)


def test_without_a_target_nothing_is_adapted():
    plain = DeepForestClassifier(5, max_levels=1, random_state=0).fit(X, y)
    assert_array_equal(small().fit(X, y).transform(Z), plain.transform(Z))
    with pytest.warns(UserWarning, match="X_target has 5 rows"):
        assert_array_equal(small().fit(X, y, X_target=Z[:5]).transform(Z), plain.transform(Z))


@pytest.mark.parametrize("n_features", [6, 8])
def test_guesses_score_chance_on_shuffled_labels_even_if_the_target_repeats_the_source(n_features):
    rng = np.random.default_rng(0)
    rows, labels = rng.integers(2, size=(600, n_features)), rng.integers(2, size=600)
    model = TransferDeepForest(10, align=True, random_state=0)
    vectors = model.fit_transform(rows, labels, X_target=rows).reshape(600, 4, 2)
    assert_allclose(vectors.sum(axis=2), 1)
    assert np.mean(vectors.mean(axis=1).argmax(axis=1) == labels) < 0.56
    assert model.score(rows, labels) > 0.6  # What a leak would have looked like.


def test_a_second_level_reads_no_labels_from_the_first():
    rng = np.random.default_rng(0)
    rows, labels = rng.integers(2, size=(600, 6)), rng.integers(2, size=600)
    model = small(align=True, max_levels=2).fit(rows, labels, X_target=rows)
    assert model.level_scores_[1] < 0.6


def test_aligning_undoes_a_change_of_units():
    assert small(n_rounds=None, align=False).fit(X, y, X_target=Z).score(Z, truth) < 0.5
    assert small(n_rounds=None).fit(X, y, X_target=Z).score(Z, truth) > 0.9


def unadapted(source, labels):
    return small(shape=None, align=False, n_rounds=None).fit(source, labels)


def with_identifiers(kind, source, target):
    """Add columns that tell the domains apart, and say nothing of the classes."""
    rng = np.random.default_rng(0)
    number = np.arange(len(source) + len(target))
    is_target = number >= len(source)
    seconds = 1.7e9 + rng.exponential(3600, len(number)).cumsum() + 3e7 * is_target
    columns = {
        "none": np.empty((len(number), 0)),
        "row number": number,
        "shuffled numbers": np.r_[rng.permutation(len(source)), rng.permutation(number[is_target])],
        "overlapping keys": rng.integers(10**6, size=len(number)) + 7e5 * is_target,
        "year": 2019 + is_target,
        "empty": np.full(len(number), np.nan),
        "several": np.c_[number, number // 50, seconds, 1e9 * (seconds + rng.random(len(number)))],
    }[kind]
    return np.split(np.c_[np.vstack([source, target]), columns], [len(source)])


IDENTIFIERS = [
    "none",
    "row number",
    "shuffled numbers",
    "overlapping keys",
    "year",
    "empty",
    "several",
]


@pytest.mark.parametrize("kind", IDENTIFIERS)
@pytest.mark.parametrize("shift", ["selection", "cut", "classes"])
def test_another_selection_of_rows_gets_the_unadapted_model(shift, kind):
    source, labels, target, answers = tldf_tables.domains("wdbc", shift, 0)
    source, target = with_identifiers(kind, source, target)
    model = small().fit(source, labels, X_target=target)
    forced = small(align=True, n_rounds=None).fit(source, labels, X_target=target)
    assert (model.drifted_, forced.drifted_) == (False, None)
    assert_array_equal(model.predict_proba(target), unadapted(source, labels).predict_proba(target))
    assert forced.score(target, answers) < model.score(target, answers) - 0.1


def test_a_source_whose_rows_repeat_is_no_drift():
    source, labels, target, _ = tldf_tables.domains("wdbc", "selection", 0)
    model = small().fit(source[:60].repeat(4, axis=0), labels[:60].repeat(4), X_target=target)
    assert model.drifted_ is False


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("shift", ["selection", "drift"])
def test_dates_do_not_change_the_verdict(shift, as_text):
    source, labels, target, _ = tldf_tables.domains("wdbc", shift, 0)

    def dated(rows, start):
        days = pd.date_range(start, periods=len(rows))
        return pd.DataFrame(rows).add_prefix("x").assign(day=days.astype(str) if as_text else days)

    model = small().fit(dated(source, "2020"), labels, X_target=dated(target, "2024"))
    assert model.drifted_ == (shift == "drift")


def test_numbers_of_rows_that_are_sorted_by_class_are_no_drift():
    source, labels, target, _ = tldf_tables.domains("wdbc", "selection", 0)
    order = labels.argsort()
    source, target = with_identifiers("row number", source[order], target)
    assert small().fit(source, labels[order], X_target=target).drifted_ is False


@pytest.mark.parametrize("shift", ["none", "selection", "cut", "classes"])
@pytest.mark.parametrize("table", ["balance_scale", "magic"])
def test_a_grid_of_values_or_one_dominant_column_is_no_drift(table, shift):
    for seed in range(3):
        source, labels, target, _ = tldf_tables.domains(table, shift, seed)
        assert small(n_estimators=1).fit(source, labels, X_target=target).drifted_ is False


@pytest.mark.parametrize("kind", IDENTIFIERS)
@pytest.mark.parametrize("shift", ["drift", "slight-drift"])
def test_a_drifted_table_is_aligned_and_no_tree_learns_a_guess(shift, kind):
    source, labels, target, _ = tldf_tables.domains("wdbc", shift, 0)
    source, target = with_identifiers(kind, source, target)
    model = small().fit(source, labels, X_target=target)
    by_hand = small(align=True, n_rounds=None).fit(source, labels, X_target=target)
    assert model.drifted_
    assert_array_equal(model.predict_proba(target), by_hand.predict_proba(target))


def drifted_tables():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(1200, 150))
    wine, grapes = load_wine(return_X_y=True)
    rings, inner = make_circles(400, noise=0.05, factor=0.5, random_state=0)
    counts = rng.poisson(2, size=(400, 4))
    return {
        "slight, in all of many columns": (wide, wide[:, :8].sum(axis=1) > 0, wide + 0.5),
        "in two columns": (wine, grapes, wine * np.where(np.isin(range(13), [6, 12]), 0.1, 1)),
        "of scale about zero": (wide[:, :20], wide[:, 0] > 0.6, 100 * wide[:, :20]),
        "of the unit of counts": (counts, counts[:, :2].sum(axis=1) > 3, 100 * counts),
        "where no column tells by itself": (rings, inner, rings + 3),
    }


@pytest.mark.parametrize("kind", ["none", "row number"])
@pytest.mark.parametrize("name", drifted_tables())
def test_default_gains_from_a_drift(name, kind):
    rows, labels, measured = drifted_tables()[name]
    order = np.random.default_rng(0).permutation(len(rows))
    source, target = with_identifiers(kind, rows[order[::2]], measured[order[1::2]])
    labels, answers = labels[order[::2]], labels[order[1::2]]
    model = small(n_estimators=20).fit(source, labels, X_target=target)
    plain = small(n_estimators=20).fit(source, labels)
    assert model.drifted_
    assert model.score(target, answers) > plain.score(target, answers) + 0.03


@pytest.mark.parametrize("other", ["optdigits", "usps"])
@pytest.mark.parametrize("step", [1, -1])
def test_digits_without_their_shape_are_aligned_and_self_trained(other, step):
    try:
        source, target = [tldf_digits.draw(name, 25, 0) for name in ("mnist", other)][::step]
    except Unavailable as error:
        pytest.skip(str(error))
    model, forced = (
        small(shape=None, align=align).fit(*source, X_target=target[0]) for align in ("auto", True)
    )
    assert_array_equal(model.predict_proba(target[0]), forced.predict_proba(target[0]))
    assert model.score(*target) > unadapted(*source).score(*target) + 0.1


def test_images_that_have_not_drifted_are_self_trained_without_balancing():
    rows, labels = load_digits(return_X_y=True)
    source, few = (rows[::6], labels[::6]), rows[1::2][labels[1::2] < 3]
    model = small(shape=(8, 8)).fit(*source, X_target=few)
    by_hand = small(shape=(8, 8), align=False, balance=0).fit(*source, X_target=few)
    assert model.drifted_ is False
    assert_array_equal(model.predict_proba(few), by_hand.predict_proba(few))


def test_a_model_from_before_the_check_for_drift_loads_and_still_always_aligns():
    old = small(align=True).fit(X, y, X_target=Z)
    del old.drifted_
    loaded = pickle.loads(pickle.dumps(old))
    assert (loaded.align, loaded.drifted_) == (True, None)
    assert_array_equal(loaded.predict_proba(Z), old.predict_proba(Z))
    assert not hasattr(pickle.loads(pickle.dumps(small())), "drifted_")


def test_self_training_improves_on_its_first_guess_when_clusters_have_turned():
    rows, labels = make_moons(1200, noise=0.07, random_state=0)
    rows -= rows.mean(axis=0)
    turned = rows @ np.array([[0.82, 0.57], [-0.57, 0.82]])

    def score(n_rounds):
        model = small(n_estimators=20, n_rounds=n_rounds, align=False)
        model.fit(rows[:400], labels[:400], X_target=turned[400:800])
        return model.score(turned[800:], labels[800:])

    assert score(8) > score(0) + 0.03


def test_images_adapt_better_than_bare_columns():
    source, target = (tldf_digits.draw(name, 25, 0) for name in ("mnist", "optdigits"))
    found = small(n_estimators=10, n_rounds=4, shape=(16, 16)).fit(*source, X_target=target[0])
    bare = small(n_estimators=10, n_rounds=4, shape=None).fit(*source, X_target=target[0])
    assert (found.shape_, bare.shape_) == ((16, 16), None)
    assert found.score(*target) > bare.score(*target) + 0.2
    assert bare.score(*target) > ForestClassifier(random_state=0).fit(*source).score(*target)


def test_values_are_matched_by_rank_and_rare_ones_stay_apart():
    def aligned(source, target):
        return DomainAligner().align(np.c_[source], np.c_[target])[0].ravel()

    assert_array_equal(aligned([5, np.nan, 1, 3], [30, 10, np.nan, 20]), [30, np.nan, 10, 20])
    assert_allclose(aligned([0, 0, 1, 1], [0, 0, 0, 1]), [0, 0, 0.5, 0.5])


def test_images_are_moved_and_stretched_onto_the_target():
    down, across = np.indices((20, 24))
    source = np.exp(-((down - 8) ** 2 + (across - 9) ** 2) / 6).reshape(1, -1)
    target = 7 * np.exp(-((down - 11) ** 2) / 12 - (across - 13) ** 2 / 20).reshape(1, -1)
    assert np.abs(DomainAligner((20, 24)).align(source, target)[0] - target).max() < 0.7


@pytest.mark.parametrize("shape", [(8, 8), (4, 8, 2), (64,), 64, (1, 64), (2, 2, 4, 4)])
def test_any_shape_fits_packs_and_pickles(shape):
    rows, labels = load_digits(return_X_y=True)
    model = small(shape=shape).fit(rows[:150], labels[:150], X_target=rows[150:300] + 9)
    expected = model.predict_proba(rows + 9)
    assert model.score(rows[150:300] + 9, labels[150:300]) > 0.7
    assert_array_equal(pack(model).predict_proba(rows + 9), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(rows + 9), expected)


def test_threads_and_rows_of_weight_zero_change_nothing_and_inputs_are_kept():
    expected = small(loss="entropy").fit(X, y, X_target=Z).predict_proba(Z)
    more, target = np.asfortranarray(np.vstack([X, 9 * X])), Z.copy()
    more.flags.writeable = target.flags.writeable = False
    model = small(loss="entropy", n_jobs=2)
    model.fit(more, np.r_[y, y[::-1]], np.repeat([1, 0], len(y)), X_target=target)
    assert_array_equal(model.predict_proba(Z), expected)
    assert_array_equal(pack(model).predict_proba(Z), expected)


@pytest.mark.parametrize("columns", [["size"], [0, 1, 2, 3, "size"]])
def test_frames_may_have_text_gaps_and_any_labels(columns):
    names = np.array(["b", "c", "a"])
    source = pd.DataFrame(X).assign(size=np.array(["S", "M", "L"])[y])[columns]
    target = pd.DataFrame(Z).assign(size=np.array(["S", "M", "L"])[truth])[columns]
    source.iloc[::9, 0] = target.iloc[::11, 0] = np.nan
    target.loc[3, "size"] = "unseen"
    model = small().fit(source, names[y], X_target=target)
    assert list(model.classes_) == ["a", "b", "c"]
    assert model.score(target, names[truth]) > 0.8


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_values_adapt_like_ordinary_ones(scale):
    assert small().fit(X * scale, y, X_target=Z * scale).score(Z * scale, truth) > 0.85


@pytest.mark.parametrize("shape", [None, (2, 2)])
@pytest.mark.parametrize(
    ("rows", "labels"),
    [(X, 0 * y), (0 * X, y), (X[:41], [0] * 20 + [1] * 20 + [2]), (X[:1], [0]), (X[:2], [0, 1])],
)
def test_degenerate_sources_give_probabilities(rows, labels, shape):
    model = small(shape=shape).fit(rows, labels, X_target=Z if rows.any() else 0 * Z)
    assert model.predict_proba(Z).shape == (len(Z), len(set(labels)))
    assert_allclose(model.predict_proba(Z).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("params", "target", "message"),
    [
        ({}, Z[:, :3], "X_target .* 3 features"),
        ({}, Z * np.inf, "X_target .* infinity"),
        ({"shape": (3, 3)}, Z, "needs 9 columns, but X has 4"),
        ({"shape": (2, 2)}, Z * np.nan, "imputer"),
        ({"shape": "square"}, Z, "shape"),
        ({"loss": "gini"}, Z, "loss must be one of"),
        ({"loss": "entropy", "lam": -1}, Z, "lam"),
        ({"align": "yes"}, Z, 'align, unless "auto", must be True or False'),
        ({"balance": 2}, Z, "balance"),
        ({"n_rounds": -1}, Z, "n_rounds"),
        ({"n_estimators": 0}, Z, "n_estimators"),
        ({"cv": "oob"}, Z, "cv"),
    ],
)
def test_bad_input_is_named(params, target, message):
    with pytest.raises(ValueError, match=message):
        small(**params).fit(X, y, X_target=target)


def test_experiment_says_where_to_put_missing_usps_files(monkeypatch, tmp_path):
    monkeypatch.setenv("DFRESEARCH_DATA", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(datasets, "urlopen", pytest.fail)
    with pytest.raises(Unavailable, match=r"Put zip\.train\.gz .* DFRESEARCH_DATA"):
        tldf_digits.load.__wrapped__("usps")
