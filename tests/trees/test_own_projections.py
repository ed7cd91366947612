"""A kind of split of one's own."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.tree import DecisionTreeRegressor

from dfresearch import (
    DeepForestClassifier,
    DeepForestRegressor,
    ForestClassifier,
    ForestRegressor,
    ImageForestClassifier,
    MultiGrainedScanner,
    SiameseDeepForest,
    TransferDeepForest,
    TreeClassifier,
    draw_pairs,
    pack,
)
from dfresearch.importance import permutation_importance
from dfresearch.proximity import proximities
from dfresearch.splits import Projections

X, NEW = np.random.default_rng(0).normal(size=(2, 150, 4))
Y = 1 * (X[:, 0] + X[:, 1] > 0)
TABLE = pd.DataFrame({"a": X[:, 0], "kind": np.where(X[:, 2] > 0, "u", "v"), "b": X[:, 1]})


def gaussian(X, y, rng):
    return rng.normal(size=(6, X.shape[1]))


@pytest.mark.parametrize("make", [np.eye, sparse.eye_array, lambda p: np.eye(p).tolist()])
def test_the_identity_gives_the_random_forest(make):
    plain = ForestClassifier(5, random_state=0).fit(X, Y)
    for splits in (Projections(make(4)), Projections(lambda X, y, rng: make(4))):
        own = ForestClassifier(5, splits, random_state=0).fit(X, Y)
        assert_array_equal(own.predict_votes(NEW), plain.predict_votes(NEW))


def test_a_tree_is_scikit_learns_on_the_projected_rows():
    matrix, y = np.random.default_rng(1).normal(size=(7, 4)), X[:, 0] * X[:, 1]
    ours = ForestRegressor(1, Projections(matrix), max_depth=3, min_samples_leaf=9, bootstrap=False)
    theirs = DecisionTreeRegressor(max_depth=3, min_samples_leaf=9).fit(X @ matrix.T, y)
    assert_allclose(ours.fit(X, y).predict(NEW), theirs.predict(NEW @ matrix.T))


def test_a_node_tries_max_features_of_the_rows_and_nothing_else():
    def roots(max_features):
        splits = Projections([[1, 1, 0, 0], [0, 0, 1, 1], [0, 0, 0, 0]])
        forest = ForestClassifier(20, splits, max_features=max_features, random_state=0).fit(X, Y)
        return {forest.describe(t).features[0] for t in range(20)}

    assert roots(None) == roots(2) == roots(50) == {(0, 1)}
    assert roots(1) == roots(0.5) == {(0, 1), (2, 3)}
    constant = TreeClassifier(Projections([[0, 1]])).fit(np.c_[Y, 0 * Y], Y)
    assert len(constant.describe()) == 1


def test_draw_sees_its_trees_rows_and_no_others_and_may_spoil_them():
    seen = []

    def draw(rows, y, rng):
        seen.append((rows.copy(), y.copy()))
        rows[:], y[:] = np.nan, 9
        return np.eye(4)

    weight = np.arange(150) % 3
    forest = ForestClassifier(3, Projections(draw), random_state=0).fit(X, 5 * Y, weight)
    for (rows, y), counts in zip(seen, forest.bootstrap_counts().T, strict=True):
        assert_array_equal(rows, np.repeat(X, counts, axis=0))
        assert_array_equal(y, np.repeat(Y, counts))
    plain = ForestClassifier(3, random_state=0).fit(X, Y, weight)
    assert_array_equal(forest.predict_proba(NEW), plain.predict_proba(NEW))


@pytest.mark.parametrize("draw", [gaussian, [[1, 1]], [[1, 0, 1]]])
def test_text_columns_are_split_on_their_own_and_gaps_are_taken(draw):
    y = Y ^ (TABLE.kind == "u")
    table = TABLE.assign(a=TABLE.a.mask(np.arange(150) < 5))
    tree = TreeClassifier(Projections(draw), random_state=0).fit(table, y)
    assert set(tree.describe().features) == {(), (0, 2), (1,)}
    assert tree.score(table[5:], y[5:]) == 1


def test_repeated_entries_of_a_sparse_row_are_added():
    matrix = sparse.csr_array((np.ones(40), [0, 1] * 20, [0, 40]), shape=(1, 4))
    assert TreeClassifier(Projections(matrix)).fit(X, Y).describe().weights[0] == (20, 20)
    assert matrix.nnz == 40


DEEP = {"max_levels": 2, "random_state": 0}


@pytest.mark.parametrize(
    "model",
    [
        ForestClassifier(40, random_state=0),
        DeepForestClassifier(3, patience=None, **DEEP),
        DeepForestRegressor(3, patience=None, **DEEP),
        SiameseDeepForest(3, patience=None, **DEEP),
        TransferDeepForest(3, align=True, n_rounds=1, **DEEP),
        ImageForestClassifier(n_estimators=2, random_state=0),
        MultiGrainedScanner(n_estimators=2, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_it_works_in_every_estimator_on_any_threads_pickled_and_packed(model):
    rows, y = draw_pairs(X, Y, 90, random_state=0) if "Siamese" in repr(model) else (X, Y)
    extra = {"X_target": NEW} if "Transfer" in repr(model) else {}
    method = next(m for m in ("predict_proba", "predict", "transform") if hasattr(model, m))
    plain = clone(model).fit(rows, y, **extra)
    own = clone(model).set_params(splits=Projections(gaussian)).fit(rows, y, **extra)
    copies = [
        pickle.loads(pickle.dumps(own)),
        clone(own).set_params(n_jobs=2).fit(rows, y, **extra),
    ]
    if not isinstance(model, ImageForestClassifier | MultiGrainedScanner):
        copies.append(pack(own))
        assert b"gaussian" not in pickle.dumps(copies[-1])
    expected = getattr(own, method)(rows + 0.3)
    assert not np.array_equal(getattr(plain, method)(rows + 0.3), expected)
    for copy in copies:
        assert_array_equal(getattr(copy, method)(rows + 0.3), expected)


def test_a_fixed_matrix_serves_later_levels_whose_class_vectors_are_tried_alone():
    deep = DeepForestClassifier(5, Projections([[0, 0, 1, 1]]), patience=None, **DEEP).fit(X, Y)
    assert (deep._levels[1].forests[3][0].trees.nodes["feature"] >= 4).any()


def test_importances_and_proximities_follow_the_projections():
    units = np.array([1, 1000, 1, 1])
    forest = ForestClassifier(40, Projections([1, 1, 0, 0] / units[None]), random_state=0)
    forest.fit(X * units, Y)
    assert_allclose(forest.feature_importances_, [0.5, 0.5, 0, 0], atol=0.05)
    falls = permutation_importance(forest, X * units, Y, oob=True, random_state=0).importances_mean
    assert falls[:2].min() > 0.2 and not falls[2:].any()
    assert_allclose(proximities(forest, X * units).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (None, "must be a matrix.*got None"),
        ([["a"] * 4], "real numbers"),
        (np.eye(4) * 1j, "real numbers"),
        ([[1, 2], [1]], "must be a matrix"),
        (np.ones(4), r"got shape \(4,\)"),
        (np.ones((4, 9)), r"shape \(4, 9\).*\(projections, 4\)"),
        (np.empty((0, 4)), "no projection"),
        (np.zeros((2, 4)), "no projection"),
        (np.full((1, 4), np.nan), "NaN"),
        (np.full((1, 4), 1e308), "overflow"),
    ],
)
def test_a_bad_matrix_is_explained(matrix, message):
    for splits in (Projections(matrix), Projections(lambda X, y, rng: matrix)):
        with pytest.raises((TypeError, ValueError), match=message):
            ForestClassifier(40, splits, n_jobs=2).fit(X, Y)


def test_a_weight_on_a_text_column_is_refused():
    with pytest.raises(ValueError, match="column 1, which holds text"):
        TreeClassifier(Projections(np.ones((1, 3)))).fit(TABLE, Y)
