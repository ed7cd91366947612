"""Quantiles of the target, against their definition in exact fractions."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from dfresearch import DeepForestRegressor, ForestClassifier, ForestRegressor
from dfresearch.proximity import matrix as _product
from dfresearch.proximity import proximities, quantiles
from dfresearch.splits import Axis, CompletelyRandom, Oblique, SparseOblique

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(80, 3)), rng.normal(size=(12, 3))
Y = X[:, 0] + rng.normal(size=len(X))
LEVELS = [0.95, 0, 0.05, 0.5, 1]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(_product, "BLOCK", 200)


def naive(forest, rows, new):
    """Let each tree share one vote among the draws in a row's leaf, and count from below."""
    leaves, counts = forest.apply(rows), forest.bootstrap_counts()
    result = []
    for i, reached in enumerate(leaves if new is None else forest.apply(new)):
        trees = np.flatnonzero(counts[i] == 0) if new is None else range(len(reached))
        weights = np.full(len(Y), Fraction(0))
        for tree in trees:
            drawn = np.repeat(np.arange(len(Y)), counts[:, tree])
            drawn = drawn[leaves[drawn, tree] == reached[tree]]
            np.add.at(weights, drawn, Fraction(1, len(drawn) * len(trees)))
        order = [j for j in np.argsort(Y) if weights[j]]
        below = np.cumsum(weights[order])
        result.append([Y[order][below >= Fraction(str(level))][0] for level in LEVELS])
    return result


@pytest.mark.parametrize("splits", [Axis(), CompletelyRandom(), Oblique(), SparseOblique()])
@pytest.mark.parametrize(("leaf", "new"), [(1, NEW), (5, NEW), (1, None)])
def test_quantiles_follow_their_definition(splits, leaf, new):
    forest = ForestRegressor(40, splits, min_samples_leaf=leaf, random_state=0).fit(X, Y)
    assert np.array_equal(quantiles(forest, X, Y, new, LEVELS), naive(forest, X, new))


def test_text_columns_and_gaps_are_read_as_in_fit():
    table = pd.DataFrame(np.where(X > 1, np.nan, X)).assign(kind=np.where(Y > 0, "up", "down"))
    new = table[:6].assign(kind=["up", "down", None, "up", "other", "down"])
    forest = ForestRegressor(20, min_samples_leaf=3, random_state=0).fit(table, Y)
    assert np.array_equal(quantiles(forest, table, Y, new, LEVELS), naive(forest, table, new))


def test_weights_count_as_in_the_prediction_and_zero_hides_a_row():
    weight = np.resize([0, 0.5, 1, 3], len(Y))
    y = np.where(weight == 0, 1e6, Y)
    forest = ForestRegressor(20, min_samples_leaf=4, random_state=0).fit(X, y, weight)
    levels = [0.137, 0.613, 1]
    near = proximities(forest, X, NEW).toarray()
    expected = [np.quantile(y, levels, weights=row, method="inverted_cdf") for row in near]
    assert np.array_equal(quantiles(forest, X, y, NEW, levels), expected)
    slices = quantiles(forest, X, y, NEW, (np.arange(5000) + 0.5) / 5000)
    assert np.allclose(slices.mean(axis=1), forest.predict(NEW), atol=0.002)


def test_one_leaf_gives_the_plain_quantiles_and_one_level_gives_one_axis():
    rows, y = np.zeros((100, 1)), np.arange(100)
    forest = ForestRegressor(1, bootstrap=False).fit(rows, y)
    assert quantiles(forest, rows, y, [[0]]).tolist() == [[4, 49, 94]]
    assert quantiles(forest, rows, y, [[0], [1]], 0.5).tolist() == [49, 49]


def test_a_row_that_is_never_out_of_bag_gets_nan():
    forest = ForestRegressor(2, random_state=0).fit(X, Y)
    with pytest.warns(UserWarning, match="never out of bag"):
        medians = quantiles(forest, X, Y, None, 0.5)
    assert np.array_equal(np.isnan(medians), forest.bootstrap_counts().all(axis=1))


def test_the_weights_of_all_rows_are_never_held_at_once(monkeypatch):
    monkeypatch.setattr(_product, "BLOCK", 2**15)
    rows = np.arange(3000.0)[:, None]
    stump = ForestRegressor(2, max_depth=1, random_state=0).fit(rows, rows[:, 0])
    tracemalloc.start()
    result = quantiles(stump, rows, rows[:, 0], rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.shape == (3000, 3) and peak < 3000**2 / 2


def test_bad_requests_name_their_cause():
    forest = ForestRegressor(5, min_samples_leaf=20, random_state=0).fit(X, Y)
    for arguments, error, words in [
        ((forest, X, Y, NEW, [5, 95]), ValueError, "from 0 to 1"),
        ((forest, X, Y, NEW, [np.nan]), ValueError, "levels"),
        ((forest, X, Y, NEW, []), ValueError, "levels"),
        ((forest, X, Y, NEW, "median"), ValueError, "levels"),
        ((forest, NEW, Y, NEW), ValueError, "80 training rows"),
        ((forest, X, Y[1:], NEW), ValueError, "inconsistent"),
        ((forest, X, Y[::-1], NEW), ValueError, "fitted on"),
        ((forest, X[::-1], Y[::-1], NEW), ValueError, "same order"),
        ((forest, X, Y, NEW[:, :2]), ValueError, "2 features"),
        ((ForestRegressor(), X, Y, NEW), NotFittedError, "not fitted"),
        ((ForestClassifier(2).fit(X, Y > 0), X, Y > 0, NEW), TypeError, "ForestRegressor"),
        ((DeepForestRegressor(), X, Y, NEW), TypeError, "tree or forest"),
    ]:
        with pytest.raises(error, match=words):
            quantiles(*arguments)
