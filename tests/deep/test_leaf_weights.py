"""Learned values for leaves."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.linear_model import Ridge

from dfresearch import DeepForestClassifier, ForestClassifier, LeafWeights, pack
from dfresearch.weights.sets import project_to_simplex

X, y = load_digits(return_X_y=True)


@pytest.mark.parametrize("seed", range(3))
def test_leaves_equal_scikit_learns_ridge_on_their_indicators(seed):
    weight = np.random.default_rng(seed).uniform(0.2, 2, 200)
    weight[:20] = 0
    forest = ForestClassifier(10, random_state=seed).fit(X[:200], y[:200])
    model = LeafWeights(0.5).refine(forest, X[:200], y[:200], weight)
    codes = np.hstack([np.eye(200)[leaves] for leaves in forest.apply(X[:300]).T]) / np.sqrt(10)
    prior = np.average(np.eye(10)[y[:200]], axis=0, weights=weight)
    ridge = Ridge(0.5, fit_intercept=False)
    ridge.fit(codes[:200], np.eye(10)[y[:200]] - prior, weight / weight[20:].mean())
    expected = project_to_simplex(prior + ridge.predict(codes))
    np.testing.assert_allclose(model.predict_proba(X[:300]), expected, atol=1e-3)


def test_projection_is_the_nearest_point_of_the_simplex():
    np.testing.assert_allclose(project_to_simplex(np.array([[0.9, 0.3, -0.2]])), [[0.8, 0.2, 0]])
    scores = np.random.default_rng(0).normal(size=(200, 5))
    nearest = project_to_simplex(scores)
    np.testing.assert_allclose(nearest.sum(axis=1), 1)
    away = scores - nearest  # No corner may lie at an acute angle to this direction.
    assert (away <= (away * nearest).sum(axis=1, keepdims=True) + 1e-12).all()


def test_learned_leaves_rescue_shallow_trees():
    forest = ForestClassifier(30, max_depth=2, random_state=0).fit(X[::2], y[::2])
    refined = LeafWeights().refine(forest, X[::2], y[::2])
    assert refined.score(X[1::2], y[1::2]) > forest.score(X[1::2], y[1::2]) + 0.04
    np.testing.assert_array_equal(pack(refined).predict_proba(X), refined.predict_proba(X))
    assert clone(refined).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.8


def test_shuffled_labels_do_not_leak_through_a_cascade():
    labels = np.random.default_rng(0).permutation(y[:300])
    deep = DeepForestClassifier(
        10, weighting=LeafWeights(), max_levels=2, patience=None, random_state=0
    )
    vectors = deep.fit_transform(X[:300], labels).reshape(300, 4, 10)
    assert deep.level_scores_.max() < 0.17
    assert vectors.min() >= 0
    np.testing.assert_allclose(vectors.sum(axis=2), 1)


def test_packing_pickling_and_threads_change_nothing():
    def fit(n_jobs):
        deep = DeepForestClassifier(
            5, weighting=LeafWeights(), max_levels=2, patience=None, n_jobs=n_jobs, random_state=0
        )
        return deep.fit(X[:200], y[:200])

    packed = pickle.loads(pickle.dumps(pack(fit(2))))
    np.testing.assert_array_equal(packed.predict_proba(X), fit(1).predict_proba(X))


def test_constant_columns_and_one_class_give_the_class_shares():
    model = DeepForestClassifier(3, weighting=LeafWeights(), cv=None, random_state=0)
    shares = model.fit(np.ones((5, 1)), list("aabbb")).predict_proba([[1]])
    np.testing.assert_allclose(shares, [[0.4, 0.6]], atol=1e-6)
    assert model.fit(X[:5], [7] * 5).predict_proba(X[:1]).tolist() == [[1]]


def test_bad_settings_are_named():
    forest = ForestClassifier(3).fit(X, y)
    with pytest.raises(ValueError, match=r"labels \[10\]"):
        LeafWeights().refine(forest, X, y + 1)
    with pytest.raises(ValueError, match="needs folds"):
        DeepForestClassifier(3, weighting=LeafWeights(), cv="oob").fit(X, y)
    with pytest.raises(ValueError, match="lam must be"):
        LeafWeights(0).refine(forest, X, y)
    with pytest.raises(ValueError, match="ForestClassifier"):
        LeafWeights().refine(Ridge(), X, y)
    many = np.arange(6000.0)[:, None], np.arange(6000) // 3
    with pytest.raises(MemoryError, match="leaves times 2000 classes"):
        LeafWeights().refine(ForestClassifier(20).fit(*many), *many)


def test_a_refined_model_has_all_that_a_fitted_one_has():
    table = pd.DataFrame(np.random.default_rng(0).random((60, 2)), columns=["a", "b"])
    labels = np.arange(60) % 2
    refined = LeafWeights().refine(
        ForestClassifier(5, max_depth=2).fit(table, labels), table, labels
    )
    assert vars(refined).keys() == vars(clone(refined).fit(table, labels)).keys()
    assert refined.level_scores_.tolist() == [refined.score(table, labels)]
