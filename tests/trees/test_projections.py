"""The shape of each kind of projection, and splits on categories."""

from itertools import product
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from dfresearch import ForestClassifier, ForestRegressor, TreeClassifier, pack
from dfresearch.splits import Axis, CompletelyRandom, Graph, Oblique, Patch, SparseOblique
from dfresearch.trees import bagging, grow


def drawn(splits, p):
    """Give the questions of a tree that takes its first candidate every time."""
    rng = np.random.default_rng(0)
    forest = ForestRegressor(1, splits, max_features=1, bootstrap=False, random_state=0)
    return forest.fit(rng.normal(size=(600, p)), rng.normal(size=600)).describe().query("leaf < 0")


@pytest.mark.parametrize("wrap", [False, True])
def test_patches_are_all_the_boxes_and_wrap_only_when_asked(wrap):
    def runs(length, sides, ring):
        corners = {side: range(length if ring else length - side + 1) for side in sides}
        return [(c + np.arange(side)) % length for side in sides for c in corners[side]]

    grid = np.arange(20).reshape(4, 5)
    boxes = product(runs(4, [1, 2], False), runs(5, [2, 3], wrap))
    found = drawn(Patch((4, 5), (1, 2), (2, 3), wrap=(False, wrap)), 20)
    assert set(map(frozenset, found.features)) == {frozenset(grid[np.ix_(*b)].flat) for b in boxes}
    assert set(np.concatenate(found.weights.tolist())) == {1.0}


def test_an_unordered_axis_gives_every_subset():
    found = drawn(Patch((5,), 2, 2, ordered=False), 5)
    assert len(set(map(frozenset, found.features))) == 10


@pytest.mark.parametrize(("kind", "degrees"), [("subgraph", [3] * 4), ("star", [1, 1, 1, 3])])
def test_graph_splits_sum_a_clique_or_a_star(kind, degrees):
    for features in drawn(Graph(7, 4, 4, kind), 49).features:
        edges = np.bincount(features, minlength=49).reshape(7, 7)
        assert (edges == edges.T).all() and edges.trace() == 0
        assert sorted(d for d in edges.sum(axis=0) if d) == degrees


@pytest.mark.parametrize(("density", "mean"), [(3, 3), (0.2, 6)])
def test_sparse_projections_have_the_asked_size_and_unit_weights(density, mean):
    found = drawn(SparseOblique(density, scale=False), 30)
    assert found.features.map(lambda f: len(set(f))).mean() == pytest.approx(mean, rel=0.06)
    assert set(np.concatenate(found.weights.tolist())) == {-1.0, 1.0}


@pytest.mark.parametrize("splits", [Oblique(), SparseOblique()], ids=repr)
def test_oblique_splits_ignore_units(splits):
    X, new = np.random.default_rng(0).normal(size=(2, 200, 4))
    y, units = X.sum(axis=1) > 0, 2.0 ** np.array([-40, 0, 7, 60])
    a, b = (
        ForestClassifier(20, splits, random_state=0).fit(X * u, y).predict(new * u)
        for u in (1, units)
    )
    assert np.mean(a == b) > 0.98 and np.mean(b == (new.sum(axis=1) > 0)) > 0.88


def test_a_tree_that_outgrows_its_buffer_comes_out_the_same(monkeypatch):
    enlarge = Mock(wraps=grow.enlarge)
    monkeypatch.setattr(bagging, "enlarge", enlarge)
    roomy = drawn(Oblique(), 8)
    assert enlarge.call_count == 0
    monkeypatch.setattr(grow, "FIRST_TERMS", 5)  # Less than one node needs.
    pd.testing.assert_frame_equal(drawn(Oblique(), 8), roomy)
    assert enlarge.call_count == 5  # 599 nodes of 8 terms fit in 5 * 4**5.


@pytest.mark.parametrize("splits", [Axis(), SparseOblique()], ids=repr)
def test_a_tree_that_pauses_after_every_node_comes_out_the_same(splits, monkeypatch):
    unbroken = drawn(splits, 8)
    monkeypatch.setattr(bagging, "READS_PER_CALL", 0)
    pd.testing.assert_frame_equal(drawn(splits, 8), unbroken)


def test_wide_byte_columns_give_the_same_splits_as_floats():
    # Large byte matrices are read from a second, row-major copy in small nodes.
    rng = np.random.default_rng(0)
    X, y, weight = rng.integers(256, size=(700, 400)), rng.normal(size=700), rng.random(700)
    a, b = (
        ForestRegressor(1, max_features=3, min_samples_leaf=9, random_state=0).fit(Z, y, weight)
        for Z in (X, X + 0.5)
    )
    np.testing.assert_array_equal(a.apply(X), b.apply(X + 0.5))


@pytest.mark.parametrize("make", [ForestClassifier, ForestRegressor])
@pytest.mark.parametrize("seed", range(4))
def test_a_categorical_split_is_the_best_of_all_subsets(make, seed):
    rng = np.random.default_rng(seed)
    code = rng.integers(7, size=300)
    y = 1 * (rng.random(300) < rng.random(7)[code])
    X = pd.DataFrame({"c": np.array([*"abcdef", None])[code]})
    stump = make(1, max_depth=1, bootstrap=False).fit(X, y)

    def error(right):
        return sum(part.var() * len(part) for part in (y[right], y[~right]))

    best = min(error((subset >> code) % 2 == 1) for subset in range(1, 64))
    assert error(stump.apply(X)[:, 0] == 1) == pytest.approx(best)


@pytest.mark.parametrize(
    "splits", [Axis(), Axis("random"), CompletelyRandom(), SparseOblique()], ids=repr
)
def test_mixed_tables_with_gaps_are_fitted_exactly_and_pack(splits):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(4, size=(400, 4)) / 3).mask(rng.random((400, 4)) < 0.2)
    X[0], X[1] = X[0].astype("category"), X[1].astype("category")
    y = X.groupby(list(X), dropna=False, observed=True).ngroup().to_numpy() * 7 % 11
    tree = TreeClassifier(splits, random_state=0).fit(X, y)
    np.testing.assert_array_equal(tree.predict(X), y)
    np.testing.assert_array_equal(pack(tree).predict(X), y)
    for features in tree.describe().features:
        assert len(features) < 2 or min(features) >= 2  # No projection sums codes.
