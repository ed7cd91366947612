"""Importances, against scikit-learn and against shuffling and predicting in full."""

import numpy as np
import pandas as pd
import pytest
from sklearn import inspection
from sklearn.metrics import brier_score_loss, r2_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from dfresearch import (
    DeepForestClassifier,
    ForestClassifier,
    ForestRegressor,
    TransferDeepForest,
    TreeClassifier,
    datasets,
)
from dfresearch.importance import importance_map, permutation_importance
from dfresearch.splits import Axis, CompletelyRandom, Graph, Oblique, Patch, SparseOblique

SPLITS = [Axis(), CompletelyRandom(), Oblique(), SparseOblique(), Patch((3, 3)), Graph(3)]
rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(2, 200, 9)).round(1)
Y, NEW_Y = (np.digitize(rows[:, 1] + rows[:, 3], [-0.6, 0.6]) for rows in (X, NEW))
GROUPS = [[0], [1], [3], [1, 3], [2, 5, 8]]


def naive(score, rows, groups=GROUPS):
    shuffles = np.random.RandomState(0)
    orders, falls = [shuffles.permutation(len(rows)) for _ in range(2)], []
    for group in groups:
        for order in orders:
            copy = rows.copy()
            copy[:, group] = rows[order][:, group]
            falls.append(score(rows) - score(copy))
    return np.reshape(falls, (-1, 2))


def ours(model, rows, y, **options):
    options = {"groups": GROUPS, "n_repeats": 2, "random_state": 0, **options}
    return permutation_importance(model, rows, y, **options).importances


def test_gini_importance_equals_scikit_learns_on_an_identical_tree():
    rows = np.random.default_rng(1).normal(size=(600, 5)).astype(np.float32)
    target = rows @ [1, 0.8, 0.6, 0.4, 0]
    size = {"max_depth": 4, "min_samples_leaf": 20}
    for tree, theirs, y in [
        (TreeClassifier(**size), DecisionTreeClassifier(**size), np.digitize(target, [-1, 1])),
        (ForestRegressor(1, bootstrap=False, **size), DecisionTreeRegressor(**size), target),
    ]:
        mine, other = tree.fit(rows, y).apply(rows).ravel(), theirs.fit(rows, y).apply(rows)
        assert np.array_equal(mine, np.unique(other, return_inverse=True)[1])
        assert abs(tree.feature_importances_ - theirs.feature_importances_).max() < 1e-12


@pytest.mark.parametrize("splits", SPLITS, ids=repr)
@pytest.mark.parametrize("leaf", [1, 5])
def test_the_shortcuts_change_no_importance(splits, leaf):
    model = ForestClassifier(10, splits, min_samples_leaf=leaf, random_state=0).fit(X, Y)
    assert np.array_equal(ours(model, NEW, NEW_Y), naive(lambda x: model.score(x, NEW_Y), NEW))
    model = ForestRegressor(10, splits, min_samples_leaf=leaf, random_state=0).fit(X, Y)
    expected = naive(lambda x: r2_score(NEW_Y, model.predict(x)), NEW)
    assert np.allclose(ours(model, NEW, NEW_Y, n_jobs=2), expected, atol=1e-12)


def test_out_of_bag_importance_is_the_fall_in_the_out_of_bag_score():
    weight = np.random.default_rng(0).uniform(0.5, 2, len(Y))
    forest = ForestClassifier(30, oob_score=True, random_state=0).fit(X, Y, weight)
    unseen = forest.bootstrap_counts()[:, None] == 0

    def score(rows):
        return np.average((forest.predict_votes(rows) * unseen).sum(2).argmax(1) == Y, 0, weight)

    assert np.allclose(ours(forest, X, Y, oob=True), naive(score, X))
    assert permutation_importance(forest, X, Y, oob=True).baseline == forest.oob_score_


def test_rows_never_out_of_bag_are_skipped_with_a_warning():
    forest = ForestClassifier(3, random_state=0).fit(X, Y)
    with pytest.warns(UserWarning, match="never out of bag"):
        assert np.isfinite(ours(forest, X, Y, oob=True)).all()


def test_means_agree_with_scikit_learns_function():
    forest = ForestClassifier(10, random_state=0).fit(X, Y)
    mine, theirs = (
        function(forest, NEW, NEW_Y, n_repeats=30, random_state=0)
        for function in (permutation_importance, inspection.permutation_importance)
    )
    assert np.allclose(mine.importances_mean, theirs.importances_mean, atol=0.02)
    assert np.allclose(mine.importances_std, theirs.importances_std, atol=0.015)


def test_scorers_see_probabilities_and_rows_of_weight_zero_have_no_effect():
    forest, y = ForestClassifier(10, random_state=0).fit(X, Y > 0), NEW_Y > 0
    expected = naive(lambda x: -brier_score_loss(y[::2], forest.predict_proba(x)[:, 1]), NEW[::2])
    got = ours(forest, NEW, y, scoring="neg_brier_score", sample_weight=[2, 0] * 100)
    assert np.allclose(got, expected)


@pytest.mark.parametrize("make", [ForestClassifier, DeepForestClassifier])
def test_tables_with_text_and_gaps_are_judged_by_name(make):
    def table(rows):
        frame = pd.DataFrame(rows, np.arange(200)[::-1], list("abcdefghi"))
        return frame.assign(b=frame.b.round().map(lambda v: f"{v + 0:g}", na_action="ignore"))

    holed, new = (np.where(rows == 0.3, np.nan, rows) for rows in (X, NEW))
    words = np.array(["low", "mid", "high"])
    model, frame = make(8, random_state=0).fit(table(holed), words[Y]), table(new)
    groups = ["a", "b", "d", ["b", 3], ["c", "f", "i"]]
    expected = naive(lambda x: model.score(table(x), words[NEW_Y]), new)
    assert np.allclose(ours(model, frame, words[NEW_Y], groups=groups), expected)
    result = permutation_importance(model, frame, words[NEW_Y], n_repeats=1, random_state=0)
    assert set(pd.Series(result.importances_mean, result.names).nlargest(2).index) == {"b", "d"}
    assert frame.equals(table(new))


def test_a_scoring_function_sees_the_real_model_and_rows():
    def scoring(model, rows, y):
        return np.average(model.predict(rows) == y, weights=abs(rows[:, 8]))

    forest = ForestClassifier(10, random_state=0).fit(X, Y)
    expected = naive(lambda rows: scoring(forest, rows, NEW_Y), NEW)
    assert np.array_equal(ours(forest, NEW, NEW_Y, scoring=scoring), expected)


def test_a_split_between_gaps_and_values_counts_as_reading_the_column():
    y = np.arange(len(X)) % 2
    rows = np.where(y[:, None] * (np.arange(9) == 1), np.nan, 1.0)
    forest = ForestClassifier(5, random_state=0).fit(rows, y)
    falls = ours(forest, rows, y)
    assert falls[1].min() > 0.4 and np.array_equal(falls, naive(lambda x: forest.score(x, y), rows))


def test_maps_judge_tiles_and_edges_as_one():
    forest = ForestClassifier(10, Patch((3, 3)), random_state=0).fit(X, Y)
    assert np.array_equal(importance_map(forest).ravel(), forest.feature_importances_)
    tiles = importance_map(forest, NEW, NEW_Y, size=2, n_repeats=2, random_state=0)
    falls = ours(forest, NEW, NEW_Y, groups=[[0, 1, 3, 4], [2, 5], [6, 7], [8]]).mean(axis=1)
    assert np.array_equal(tiles, falls[[[0, 0, 1], [0, 0, 1], [2, 2, 3]]])
    forest = ForestClassifier(10, Graph(3), random_state=0).fit(X, Y)
    edges = importance_map(forest, NEW, NEW_Y, n_repeats=2, random_state=0)
    assert edges[0, 1] == edges[1, 0] == edges.max() == ours(forest, NEW, NEW_Y)[3].mean()


def test_bad_requests_name_their_cause():
    forest, deep = ForestClassifier(30).fit(X, Y), DeepForestClassifier(2).fit(X, Y)
    for call, words in [
        (lambda: ours(forest, X, Y, groups=[["age"]]), "age"),
        (lambda: ours(forest, X, Y, groups=[[9]]), "9"),
        (lambda: ours(forest, X, Y, groups=[]), "groups"),
        (lambda: ours(forest, X, Y, n_repeats=0), "n_repeats"),
        (lambda: ours(forest, X, Y[1:]), "inconsistent"),
        (lambda: ours(forest, X, Y.astype(str)), "none of the model's classes"),
        (lambda: ours(forest, NEW, NEW_Y, oob=True), "training rows"),
        (lambda: ours(deep, X, Y, oob=True), "held-out"),
        (lambda: importance_map(forest), "shape"),
        (lambda: importance_map(forest, shape=(2, 4)), "8 columns.*9"),
        (lambda: importance_map(forest, shape=(3, 3), oob=True), "Give X and y"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()


def test_a_map_takes_the_shape_that_the_model_was_given():
    mnist = datasets.load_mnist()
    images, digits = mnist.X[:100], mnist.y[:100]
    transfer = TransferDeepForest(3).fit(images.reshape(-1, 28, 28), digits)
    expected = transfer.feature_importances_.reshape(28, 28)
    np.testing.assert_array_equal(importance_map(transfer), expected)
    with pytest.raises(ValueError, match="Give the shape"):
        importance_map(transfer.fit(images[:, 400:405], digits))
