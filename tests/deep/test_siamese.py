"""The Siamese deep forest, its pairs and the network that it is compared with."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils import check_array, estimator_checks

from dfresearch import (
    DeepForestClassifier,
    ForestClassifier,
    SiameseDeepForest,
    datasets,
    draw_pairs,
    pack,
)
from dfresearch.preprocessing.pairs import agreement
from dfresearch.trees.predict import collect_votes
from dfresearch.weights import Contaminated
from dfresearch_studies.shared.networks import contrastive


def planted(n, seed, p=20):
    """Pairs from three classes that differ in two features."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=10 * n)
    return draw_pairs(rng.normal(size=(10 * n, p)) + 6 * np.eye(3, p, -1)[y], y, n, random_state=0)


def small(**settings):
    size = {} if "forests" in settings else {"n_estimators": 5}
    return SiameseDeepForest(**size | {"max_levels": 1, "random_state": 0} | settings)


PAIRS, DISSIMILAR = planted(120, 0)
NEW, _ = planted(50, 1)


# scikit-learn's other checks make matrices, not pairs.
class OnTables(SiameseDeepForest):
    """scikit-learn's checks make only tables, so this pairs each row with half of itself."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = True, False
        return tags

    def fit_transform(self, X, y=None, sample_weight=None, groups=None):
        return super().fit_transform(paired(X), y, sample_weight)

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, sample_weight)

    def predict_proba(self, X):
        return super().predict_proba(paired(X))

    def transform(self, X):
        return super().transform(paired(X))


def paired(X):
    X = check_array(X, ensure_all_finite=False)
    return np.stack([X, X / 2], axis=1)


OTHER_LABELS = ["estimators_dtypes", "classifier_data_not_an_array", "classifiers_classes"]
OTHER_LABELS += ["sample_weights_" + n for n in ("pandas_series", "not_an_array", "shape")]
OTHER_LABELS += ["sample_weights_not_overwritten", "fit2d_1feature"]
EXCUSED = {f"check_{name}": "the labels must be 0 and 1" for name in OTHER_LABELS} | {
    "check_class_weight_classifiers": "no weight changes the vote of a pure leaf",
    "check_sample_weight_equivalence_on_dense_data": "bags and folds draw rows",
    "check_transformer_general": "fit_transform is out of fold, unlike transform",
    "check_transformer_data_not_an_array": "fit_transform is out of fold, unlike transform",
}


@estimator_checks.parametrize_with_checks(
    [OnTables(3, max_levels=1)], expected_failed_checks=lambda _: EXCUSED
)
def test_it_follows_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_drawn_pairs_are_balanced_rightly_labelled_and_reach_every_pair():
    y = np.array(list("bacbcbb"))
    pairs, dissimilar = draw_pairs(np.arange(7)[:, None], y, 2000, random_state=0)
    i, j = pairs[:, :, 0].T
    assert_array_equal(dissimilar, y[i] != y[j])
    assert dissimilar.sum() == 1000 and (i != j).all()
    assert len(set(zip(i, j, strict=True))) == 7 * 6


@pytest.mark.parametrize("y", [[0, 0, 0], [0, 1, 2]])
def test_pairs_of_both_kinds_must_be_possible(y):
    with pytest.raises(ValueError, match="both kinds"):
        draw_pairs(np.eye(3), y, 4)


@pytest.mark.parametrize(
    "p, settings", [(20, {}), (64, {}), (64, {"shape": (8, 8)}), (20, {"features": "order-free"})]
)
def test_order_pickling_packing_and_threads_change_no_answer(p, settings):
    data, new = planted(120, 0, p), planted(50, 1, p)[0]
    model = small(max_levels=2, patience=None, **settings).fit(*data)
    proba = model.predict_proba(new)
    assert_array_equal(model.predict_proba(new[:, ::-1]), proba)
    assert_array_equal(pickle.loads(pickle.dumps(pack(model))).predict_proba(new), proba)
    assert_array_equal(clone(model).set_params(n_jobs=2).fit(*data).predict_proba(new), proba)
    assert_allclose(model.predict_proba(new[:1]), proba[:1])


def test_the_default_reaches_88_percent_from_1000_mnist_pairs():
    data = datasets.load_mnist()
    train = draw_pairs(data.X[:30_000], data.y[:30_000], 1000, random_state=0)
    test = draw_pairs(data.X[30_000:], data.y[30_000:], 2000, random_state=0)
    assert SiameseDeepForest(random_state=0).fit(*train).score(*test) > 0.88


def test_as_printed_is_the_plain_cascade_on_concatenated_pairs_and_depends_on_order():
    printed = small(n_estimators=50, as_printed=True).fit(PAIRS, DISSIMILAR)
    plain = DeepForestClassifier(50, cv=None, max_levels=1, random_state=0)
    plain.fit(PAIRS.reshape(120, -1), DISSIMILAR)
    assert_allclose(printed.predict_proba(NEW), plain.predict_proba(NEW.reshape(50, -1)))
    assert (printed.predict(NEW) != printed.predict(NEW[:, ::-1])).any()


@pytest.mark.parametrize("margin", [0.0, 0.3, 1.0])
def test_weights_reach_cvxpys_minimum_of_the_loss(margin):
    forest = ForestClassifier(10, max_depth=2, max_features=1)
    model = small(forests=[forest], features="concatenated", margin=margin, lam=0.1, cv=None)
    model.fit(PAIRS, DISSIMILAR)
    votes = collect_votes(model._levels[0].forests[0][0].trees, PAIRS.reshape(120, -1)).dense()
    lead = (2 * DISSIMILAR - 1)[:, None] * (votes[:, 1] - votes[:, 0])
    w = cp.Variable(10, nonneg=True)
    loss = cp.sum_squares(cp.pos(margin - lead @ w)) + 0.1 * cp.sum_squares(w)
    best = cp.Problem(cp.Minimize(loss), [cp.sum(w) == 1]).solve()
    w.value = model.weights_[0][0][0]
    assert loss.value == pytest.approx(best, rel=1e-4)
    w.value = np.full(10, 0.1)
    assert loss.value > 1.01 * best


def test_weights_beat_equal_weights_on_new_pairs_when_most_trees_are_blind():
    forests = [ForestClassifier(60, max_depth=2, max_features=1)]
    train, test = planted(600, 0, 40), planted(1000, 1, 40)
    weighted, equal = (
        small(forests=forests, features="order-free", within=within).fit(*train).score(*test)
        for within in (None, Contaminated(0))
    )
    assert weighted > equal + 0.03


@pytest.mark.parametrize("kind", ["binary", "continuous", "repeated"])
def test_shuffled_labels_stay_at_chance(kind):
    rng = np.random.default_rng(0)
    pairs, dissimilar = rng.normal(size=(400, 2, 60)), rng.integers(2, size=400)
    if kind == "binary":
        pairs = pairs[:, :, :3] > 0
    if kind == "repeated":  # Each pair comes again, reversed.
        pairs, dissimilar = np.vstack([pairs, pairs[:, ::-1]]), np.tile(dissimilar, 2)
    model = small(n_estimators=20, max_levels=2, patience=None).fit(pairs, dissimilar)
    assert model.level_scores_.max() < 0.6


def test_many_weights_cannot_learn_shuffled_labels():
    rng = np.random.default_rng(0)
    model = small(forests=[ForestClassifier(700)], features="order-free", lam=0)
    assert model.fit(rng.normal(size=(300, 2, 5)), rng.integers(2, size=300)).level_scores_[0] < 0.6


def test_agreement_finds_the_direction_that_similar_objects_share():
    a, b = np.random.default_rng(0).normal(size=(2, 500, 4))
    b[:, 2] = a[:, 2]
    turn = np.abs(agreement(a, b, np.ones(500)))
    assert turn[2, 0] > 10 * np.delete(turn, 8).max()


def test_the_default_finds_two_features_among_300_of_noise():
    X = np.random.default_rng(0).uniform(size=(4000, 300))
    y = 2 * (X[:, 0] > 0.5) + (X[:, 1] > 0.5)
    train, test = (draw_pairs(X[k::2], y[k::2], 500, random_state=0) for k in (0, 1))
    assert small(n_estimators=30).fit(*train).score(*test) > 0.7


def test_a_pair_of_weight_zero_has_no_effect_and_the_input_is_unchanged():
    pairs = PAIRS.copy()
    pairs.flags.writeable = False
    for features in ("learned", "concatenated"):
        weighted = small(features=features).fit(pairs, DISSIMILAR, np.arange(120) < 90)
        without = small(features=features).fit(pairs[:90], DISSIMILAR[:90])
        assert_array_equal(weighted.predict_proba(NEW), without.predict_proba(NEW))


@pytest.mark.parametrize("p", [1, 60])
@pytest.mark.parametrize("n, label", [(1, 0), (5, True)])
@pytest.mark.filterwarnings("error")
def test_constant_objects_and_one_kind_of_pair_still_fit(n, label, p):
    model = small().fit(np.ones((n, 2, p)), [label] * n)
    assert_array_equal(model.predict_proba(np.zeros((1, 2, p))), [[1 - label, label]])


@pytest.mark.parametrize("scale", [1e-30, 1e30, 1e200])
@pytest.mark.filterwarnings("error")
def test_missing_values_and_extreme_units_are_handled(scale):
    pairs, dissimilar = planted(400, 0, 4)
    pairs[::7, 0, 2] = pairs[:, :, 3] = np.nan
    model = small().fit(scale * pairs[:200], dissimilar[:200])
    assert model.score(scale * pairs[200:], dissimilar[200:]) > 0.9


def test_unsigned_pixels_give_the_same_model_as_floats():
    pixels = np.random.default_rng(0).integers(256, size=(120, 2, 4), dtype=np.uint8)
    first, second = (small().fit_transform(X, DISSIMILAR) for X in (pixels, pixels * 1.0))
    assert_allclose(first, second)


def test_it_works_in_a_grid_search():
    search = GridSearchCV(small(), {"margin": [0.5]}, scoring="roc_auc", cv=2, refit=False)
    assert search.fit(PAIRS, DISSIMILAR).best_score_ > 0.8


@pytest.mark.parametrize(
    "settings, pairs, labels, message",
    [
        ({}, PAIRS[:, 0], DISSIMILAR, r"\(pairs, 2, features\) array; got \(120, 20\)"),
        ({}, sparse.csr_array(PAIRS[:, 0]), DISSIMILAR, "dense"),
        ({}, PAIRS * np.inf, DISSIMILAR, "infinity"),
        ({}, PAIRS, 2 * DISSIMILAR - 1, "must hold 0"),
        ({}, PAIRS, DISSIMILAR[1:], "inconsistent"),
        ({"shape": (5, 5)}, PAIRS, DISSIMILAR, r"\(5, 5\).* has 20"),
        ({"shape": (20,)}, PAIRS, DISSIMILAR, "height, width"),
        ({"features": "sum"}, PAIRS, DISSIMILAR, "features must be"),
        ({"margin": -1}, PAIRS, DISSIMILAR, "margin"),
    ],
)
def test_bad_input_is_named_and_leaves_no_model(settings, pairs, labels, message):
    model = small(**settings)
    with pytest.raises(ValueError, match=message):
        model.fit(pairs, labels)
    with pytest.raises(NotFittedError):
        model.predict(PAIRS)


def test_objects_of_another_size_are_refused():
    with pytest.raises(ValueError, match="3 features.*expecting 20"):
        small().fit(PAIRS, DISSIMILAR).predict(PAIRS[:, :, :3])


def test_the_siamese_networks_gradient_agrees_with_finite_differences():
    rng = np.random.default_rng(0)
    layers, moves = ([rng.normal(0, 0.2, s) for s in [(20, 6), 6, (6, 3)]] for _ in range(2))

    def loss(step):
        moved = [layer + step * move for layer, move in zip(layers, moves, strict=True)]
        distance = contrastive(moved, PAIRS, DISSIMILAR)[0]
        return np.sum(np.where(DISSIMILAR, np.maximum(1 - distance, 0), distance) ** 2)

    slope = sum(map(np.vdot, contrastive(layers, PAIRS, DISSIMILAR)[1], moves))
    assert slope == pytest.approx((loss(1e-7) - loss(-1e-7)) / 2e-7, rel=1e-5)
