"""What passes between levels: our two transitions, and a user's own."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification, make_friedman1
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

import dfresearch as df
from dfresearch import AdaptiveRowWeights, ConfidenceScreening, Transition, io

ROWS, LABELS = make_classification(500, 6, n_informative=4, n_classes=3, random_state=0)
X, X_NEW, Y, Y_NEW = ROWS[:300], ROWS[300:], LABELS[:300], LABELS[300:]
OURS = [ConfidenceScreening(0.5), AdaptiveRowWeights(), AdaptiveRowWeights(floor=0)]


def cascade(transition=None, n_levels=3, kind=df.DeepForestClassifier, **changes):
    settings = {"n_estimators": 8, "patience": None, "random_state": 0} | changes
    return kind(transition=transition, max_levels=n_levels, **settings)


class Custom(Transition):
    """Drops a feature, keeps all earlier columns, and passes on the rows that forests dispute."""

    def learn(self, X, vectors, y, sample_weight, rng):
        self.kept_features = rng.permutation(X.shape[1])[1:]
        self.threshold = np.quantile(vectors.std(axis=1).sum(axis=1), 0.3)
        self.n_rows = len(y)

    def select_rows(self, vectors):
        return vectors.std(axis=1).sum(axis=1) > self.threshold

    def make_columns(self, X, vectors, earlier):
        assert earlier.shape == (len(X), (self.level - 1) * vectors.shape[2])
        return np.hstack([earlier, vectors.mean(axis=1)])


def having(**methods):
    return type("Mine", (Transition,), methods)()


def test_a_transition_that_replaces_nothing_is_gcforest():
    plain, idle = (
        cascade().fit(X, Y),
        cascade(having(learn=lambda *given: given[-1].rand())).fit(X, Y),
    )
    assert_array_equal(plain.transform(X_NEW), idle.transform(X_NEW))
    assert_array_equal(plain.feature_importances_, idle.feature_importances_)


def test_screening_follows_its_definition():
    one, two = cascade(n_levels=1), cascade(ConfidenceScreening(0.3), 2)
    first, second = (
        model.fit_transform(X, Y).reshape(-1, 4, 3).mean(axis=1) for model in (one, two)
    )
    confidence, wrong = first.max(axis=1), first.argmax(axis=1) != Y
    threshold = min(t for t in confidence if wrong[confidence >= t].mean() <= 0.3 * wrong.mean())
    assert two.transitions_[0].threshold_ == threshold
    assert two.level_scores_[1] == np.mean(second.argmax(axis=1) == Y)
    for before, after in [(first, second), (one.predict_proba(X_NEW), two.predict_proba(X_NEW))]:
        sure = before.max(axis=1) >= threshold
        assert 0.1 < sure.mean() < 0.9
        assert_array_equal(before[sure], after[sure])
        assert (before != after).any(axis=1)[~sure].mean() > 0.9


@pytest.mark.parametrize("transition", [ConfidenceScreening(0.7), AdaptiveRowWeights(2, 0.1)])
def test_the_second_level_is_a_forest_on_what_the_transition_passes(transition):
    stump = df.ForestClassifier(1, max_features=None, max_depth=1, bootstrap=False)
    folds = [(np.arange(300) % 2 == k, np.arange(300) % 2 != k) for k in range(2)]
    y, given = Y == 0, {"forests": [stump], "cv": folds, "n_estimators": 100}
    one, two = cascade(None, 1, **given), cascade(transition, 2, **given).fit(X, y)
    vectors, new = one.fit_transform(X, y), one.transform(X_NEW)
    threshold = getattr(two.transitions_[0], "threshold_", np.inf)
    weight = vectors.max(axis=1) < threshold
    if isinstance(transition, AdaptiveRowWeights):
        weight = 1.1 - vectors[np.arange(300), y.astype(int)] ** 2
    rows, new_rows = np.hstack([X, vectors]), np.hstack([X_NEW, new])
    second = [stump.fit(rows, y, weight * train).predict_proba(new_rows) for train, _ in folds]
    expected = np.where(new.max(axis=1, keepdims=True) < threshold, np.mean(second, axis=0), new)
    assert not np.allclose(expected, new)
    assert_allclose(two.predict_proba(X_NEW), expected)


@pytest.mark.parametrize("transition", [*OURS, Custom()])
@pytest.mark.parametrize(
    "changes",
    [
        {"cv": "oob"},
        {"cv": TimeSeriesSplit(2)},
        {"weighting": df.TreeWeights(), "class_weight": "balanced"},
        {"validation_fraction": 0.3, "patience": 1},
    ],
)
def test_transitions_work_with_the_cascades_options(transition, changes):
    deep = cascade(transition, **changes).fit(X, Y)
    shares = deep.predict_proba(X_NEW)
    assert deep.score(X_NEW, Y_NEW) > 0.55
    assert_allclose(shares.sum(axis=1), 1)
    assert_allclose(deep.feature_importances_.sum(), 1)
    assert_allclose([deep.predict_proba([row])[0] for row in X_NEW[:20]], shares[:20])


def test_out_of_bag_a_very_heavy_row_still_gets_a_vector_from_the_trees():
    heavy = having(weigh_rows=lambda self, vectors, y: np.where(np.arange(len(y)) < 5, 1e3, 1))
    plain, weighed = (cascade(each, 2, cv="oob", n_estimators=30) for each in (None, heavy))
    vectors = weighed.fit_transform(X, Y)
    assert len(np.unique(vectors[:5], axis=0)) == 5
    assert not np.allclose(vectors, plain.fit_transform(X, Y))


@pytest.mark.parametrize("transition", [*OURS, Custom()])
def test_rows_of_weight_zero_have_no_effect(transition):
    weight = np.arange(300) % 3
    whole = cascade(transition).fit(X, Y, weight)
    part = cascade(transition).fit(X[weight > 0], Y[weight > 0], weight[weight > 0])
    assert_array_equal(whole.predict_proba(X_NEW), part.predict_proba(X_NEW))


@pytest.mark.parametrize("transition", [*OURS, Custom()])
@pytest.mark.parametrize("case", ["folds", "oob", "groups", "binary"])
def test_shuffled_labels_are_not_learned(transition, case):
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(800, 6)), rng.integers(2, size=800), None
    if case == "groups":
        groups = np.arange(800) // 2
        X, y = X[groups] + 0.01 * X, y[groups]
    deep = cascade(transition, cv="oob" if case == "oob" else 3, n_estimators=12)
    assert deep.fit(X > 0 if case == "binary" else X, y, groups=groups).level_scores_.max() < 0.6


@pytest.mark.parametrize("transition", [*OURS[:2], Custom()])
def test_packed_pickled_and_saved_models_predict_alike(transition, tmp_path):
    deep = cascade(transition).fit(X, Y)
    twins = [df.pack(deep)]
    if not isinstance(transition, Custom):  # A test's module has no name by which to import it.
        io.save(twins[0], tmp_path / "model.skops")
        twins += [pickle.loads(pickle.dumps(deep)), io.load(tmp_path / "model.skops")]
    for twin in twins:
        assert_array_equal(twin.predict_proba(X_NEW), deep.predict_proba(X_NEW))


def test_kept_features_keep_their_categories_and_their_importance():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"noise": rng.random(300), "shop": rng.choice(list("abcdef"), 300)})
    y = table.shop.isin(["b", "e"])
    no_columns = {"make_columns": lambda self, X, *_: X[:, :0]}
    deep = cascade(having(kept_features=[1], **no_columns), 2).fit(table, y)
    assert deep.score(table, y) == 1 and deep.feature_importances_.tolist() == [0, 1]
    deep = cascade(having(kept_features=[]), 2).fit(table, y)
    assert deep.feature_importances_[1] > 0.6


def test_importances_count_the_rows_that_left_early():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (600, 3))
    y = np.where(abs(X[:, 0]) > 0.1, X[:, 0] > 0, rng.random(600) > 0.5)
    deep = cascade(ConfidenceScreening(0.05), 2).fit(X, y)
    assert deep.n_levels_ == 2 and deep.feature_importances_[0] > 0.55


def test_a_regressor_takes_ones_own_transition_and_refuses_ours():
    X, y = make_friedman1(300, 5, random_state=0)
    deep = cascade(Custom(), kind=df.DeepForestRegressor).fit(X[:200], y[:200])
    assert [each.n_rows for each in deep.transitions_] == [200, 140]
    assert deep.score(X[200:], y[200:]) > 0.6
    for transition in OURS[:2]:
        with pytest.raises(ValueError, match="needs classes"):
            cascade(transition, kind=df.DeepForestRegressor).fit(X, y)


@pytest.mark.parametrize("transition", [ConfidenceScreening(), AdaptiveRowWeights(floor=0)])
def test_a_cascade_ends_when_no_row_is_left(transition):
    y = np.arange(60) % 2
    deep = cascade(transition).fit(y[:, None], y)
    assert deep.n_levels_ == 1 and deep.predict([[0], [1]]).tolist() == [0, 1]


@pytest.mark.parametrize("weighting", [None, df.TreeWeights(), df.LeafWeights()])
def test_a_whole_class_may_leave(weighting):
    far = np.where(Y[:, None] == 1, 100, X) + X
    not_one = having(select_rows=lambda self, vectors: vectors.mean(axis=1)[:, 1] < 0.5)
    deep = cascade(not_one, weighting=weighting).fit(far, Y)
    assert deep.n_levels_ == 3 and (deep.predict(far[Y == 1]) == 1).all()
    assert deep.predict_proba(far[Y != 1])[:, 1].max() < 1e-3


@pytest.mark.parametrize("transition", OURS)
@pytest.mark.parametrize("weighting", [None, df.TreeWeights()])
def test_tiny_tables_fit(transition, weighting):
    for n_rows in (1, 2, 3, 5, 9, 14):
        deep = cascade(transition, n_estimators=3, weighting=weighting).fit(X[:n_rows], Y[:n_rows])
        assert_allclose(deep.predict_proba(X_NEW).sum(axis=1), 1)


def test_a_search_reaches_the_transitions_parameters():
    grid = {"transition__error_ratio": [0.0, 1.0]}
    search = GridSearchCV(
        cascade(ConfidenceScreening(), 2), grid, cv=2, scoring="neg_brier_score"
    ).fit(X, Y)
    assert np.ptp(search.cv_results_["mean_test_score"]) > 0


@pytest.mark.parametrize(
    "transition, message",
    [
        (ConfidenceScreening, "transition must be like"),
        (ConfidenceScreening(2), "error_ratio"),
        (AdaptiveRowWeights(power=0), "power"),
        (AdaptiveRowWeights(floor=-1), "floor"),
        (having(kept_features=[9]), "Mine.kept_features"),
        (having(kept_features=None), "Mine.kept_features"),
        (having(kept_features=2), "Mine.kept_features"),
        (having(select_rows=lambda _, v: None), "Mine.select_rows must return 300 booleans"),
        (having(select_rows=lambda _, v: np.arange(len(v))), "booleans"),
        (having(select_rows=lambda _, v: v.max(axis=1) < 1), "booleans"),
        (having(select_rows=lambda _, v: v[:, 0, 0] < v[:, 0, 0].mean()), "each row by itself"),
        (having(weigh_rows=lambda _, v, y: None), "Mine.weigh_rows"),
        (having(weigh_rows=lambda _, v, y: y - 1), "Mine.weigh_rows.*negative weight, -1"),
        (having(weigh_rows=lambda _, v, y: y * np.nan), "Mine.weigh_rows.*NaN"),
        (having(weigh_rows=lambda _, v, y: y[1:]), r"shape \(299,\)"),
        (having(make_columns=lambda _, X, v, e: v), r"Mine.make_columns.*\(300, 4, 3\)"),
        (having(make_columns=lambda _, X, v, e: X + np.inf), "finite"),
        (having(make_columns=lambda _, X, v, e: v.sort()), "read-only"),
        (having(kept_features=[], make_columns=lambda _, X, v, e: e), "no columns"),
    ],
)
def test_bad_transitions_get_clear_errors(transition, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cascade(transition, n_estimators=2).fit(X, Y)
