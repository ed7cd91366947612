"""Learned values for nodes and leaves."""

import pickle

import numpy as np
import pandas as pd
import pytest
from onnxruntime import InferenceSession
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.datasets import load_digits, make_friedman1
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from dfresearch import (
    DeepForestClassifier,
    ForestClassifier,
    ForestRegressor,
    LeafWeights,
    NodeWeights,
    importance,
    io,
    pack,
    proximity,
)
from dfresearch.weights.sets import project_to_simplex

FRIEDMAN, AMOUNT = make_friedman1(900, noise=1, random_state=0)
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


@pytest.mark.parametrize("kind", [LeafWeights, NodeWeights])
def test_shuffled_labels_do_not_leak_through_a_cascade(kind):
    labels = np.random.default_rng(0).permutation(y[:300])
    deep = DeepForestClassifier(10, weighting=kind(), max_levels=2, patience=None, random_state=0)
    vectors = deep.fit_transform(X[:300], labels).reshape(300, 4, 10)
    assert deep.level_scores_.max() < 0.17
    assert vectors.min() >= 0
    np.testing.assert_allclose(vectors.sum(axis=2), 1)


@pytest.mark.parametrize("kind", [LeafWeights, NodeWeights])
def test_packing_pickling_and_threads_change_nothing(kind):
    def fit(n_jobs):
        deep = DeepForestClassifier(
            5, weighting=kind(), max_levels=2, patience=None, n_jobs=n_jobs, random_state=0
        )
        return deep.fit(X[:200], y[:200])

    packed = pickle.loads(pickle.dumps(pack(fit(2))))
    np.testing.assert_array_equal(packed.predict_proba(X), fit(1).predict_proba(X))


@pytest.mark.parametrize("kind", [LeafWeights, NodeWeights])
def test_constant_columns_and_one_class_give_the_class_shares(kind):
    model = DeepForestClassifier(3, weighting=kind(0.03), cv=None, random_state=0)
    shares = model.fit(np.ones((5, 1)), list("aabbb")).predict_proba([[1]])
    np.testing.assert_allclose(shares, [[0.4, 0.6]], atol=1e-6)
    assert model.fit(X[:5], [7] * 5).predict_proba(X[:1]).tolist() == [[1]]


def test_bad_settings_are_named():
    forest = ForestClassifier(3).fit(X, y)
    with pytest.raises(ValueError, match=r"labels \[10\]"):
        LeafWeights().refine(forest, X, y + 1)
    with pytest.raises(ValueError, match="needs folds"):
        DeepForestClassifier(3, weighting=LeafWeights(), cv="oob").fit(X, y)
    with pytest.raises(ValueError, match="lam, .* must be a positive"):
        LeafWeights(0).refine(forest, X, y)
    with pytest.raises(ValueError, match="ForestClassifier"):
        LeafWeights().refine(Ridge(), X, y)
    many = np.arange(6000.0)[:, None], np.arange(6000) // 3
    with pytest.raises(MemoryError, match="leaves times 2000 classes"):
        LeafWeights().refine(ForestClassifier(20).fit(*many), *many)


def paths(forest, X):
    """Give the indicators of all nodes, from the trees' descriptions, scaled as the kernel is."""
    columns = []
    for tree, reached in enumerate(forest.apply(X).T):
        table = forest.describe(tree)
        below = {}
        for node in reversed(list(table.itertuples())):
            is_leaf = node.leaf >= 0
            below[node.Index] = (
                reached == node.leaf if is_leaf else below[node.yes] | below[node.no]
            )
        columns += below.values()
    codes = np.array(columns, float).T
    return codes / np.sqrt(codes[:100].sum(axis=1).mean())


@pytest.mark.parametrize("has_classes", [False, True])
def test_nodes_equal_a_dense_kernel_ridge_regression(has_classes):
    table, target = (X[:200], y[:200]) if has_classes else (FRIEDMAN[:200], AMOUNT[:200] / 10)
    make = ForestClassifier if has_classes else ForestRegressor
    forest = make(5, random_state=0).fit(table[:100], target[:100])
    weight = np.random.default_rng(0).uniform(0.2, 2, 100)
    refined = NodeWeights(0.2).refine(forest, table[:100], target[:100], weight)
    codes = paths(forest, table)
    goals = np.eye(10)[target[:100]] if has_classes else target[:100]
    prior = np.average(goals, axis=0, weights=weight)
    ridge = KernelRidge(0.2).fit(codes[:100], goals - prior, weight / weight.mean())
    expected = prior + ridge.predict(codes)
    found = refined.predict_proba(table) if has_classes else refined.predict(table)
    expected = project_to_simplex(expected) if has_classes else expected
    np.testing.assert_allclose(found, expected, atol=1e-3)


def uneven(predictions, targets):
    errors = predictions - targets
    cost = np.where(errors < 0, 9, 1)
    return cost * errors**2, 2 * cost * errors


def test_a_loss_of_ones_own_reaches_the_minimum_that_scipy_finds():
    table, target = FRIEDMAN[:100], AMOUNT[:100]
    forest = ForestRegressor(3, max_depth=3, random_state=0).fit(table, target)
    codes, centred = paths(forest, table), target - target.mean()
    scale = centred @ centred / uneven(0, centred)[0].sum()

    def objective(values):
        losses, gradient = uneven(codes @ values, centred)
        return scale * losses.sum() + values @ values, scale * gradient @ codes + 2 * values

    best = minimize(objective, np.zeros(codes.shape[1]), jac=True).x
    refined = NodeWeights(1.0, loss=uneven).refine(forest, table, target)
    np.testing.assert_allclose(refined.predict(table), target.mean() + codes @ best, atol=0.01)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda p, t: ((p - t) ** 2, t - p), "does not match"),
        (lambda p, t: (np.sum((p - t) ** 2), 2 * (p - t)), "each row's loss"),
        (lambda p, t: (np.nan * p, p), "NaN"),
    ],
)
def test_a_faulty_loss_is_named(loss, message):
    with pytest.raises(ValueError, match=message):
        ForestRegressor(3, refinement=NodeWeights(loss=loss)).fit(FRIEDMAN, AMOUNT)


def errors_before_and_after(table, target, new_table, new_target):
    forest = ForestRegressor(50, random_state=0).fit(table, target)
    models = forest, NodeWeights().refine(forest, table, target)
    return [(model.predict(new_table) - new_target) ** 2 for model in models]


def test_the_chosen_penalty_follows_the_noise():
    noise = np.random.default_rng(0).normal(size=900)
    for target, most in ((AMOUNT, 0.8), (noise, 1.0)):
        old, new = errors_before_and_after(
            FRIEDMAN[:400], target[:400], FRIEDMAN[400:], target[400:]
        )
        assert new.mean() < most * old.mean()


def test_a_wild_target_or_oversampled_rows_do_no_harm():
    wild = np.where(np.arange(400) == 7, 9999, AMOUNT[:400])
    old, new = errors_before_and_after(FRIEDMAN[:400], wild, FRIEDMAN[400:], AMOUNT[400:])
    assert np.median(new) < 1.03 * np.median(old)
    noisy, rows = AMOUNT + np.random.default_rng(0).normal(0, 8, 900), np.arange(900) % 300
    old, new = errors_before_and_after(FRIEDMAN[rows], noisy[rows], FRIEDMAN[300:], noisy[300:])
    assert new.mean() < 1.03 * old.mean()


@pytest.mark.parametrize(("unit", "weight"), [(1, 1e200), (2.0**300, 1), (2.0**-300, 1)])
def test_the_units_of_targets_and_weights_do_not_change_the_refinement(unit, weight):
    table, target = FRIEDMAN[:200], AMOUNT[:200]
    forest = ForestRegressor(10, random_state=0)
    plain = NodeWeights().refine(forest.fit(table, target), table, target)
    scaled = NodeWeights().refine(forest.fit(table, unit * target), table, unit * target, weight)
    assert scaled.refinement_ == plain.refinement_ and plain.refinement_["share"] > 0
    np.testing.assert_allclose(scaled.predict(FRIEDMAN) / unit, plain.predict(FRIEDMAN))


def test_rows_that_lack_a_class_refine_the_others():
    forest = ForestClassifier(10, random_state=0).fit(X[:300], y[:300])
    refined = NodeWeights(0.1).refine(forest, X[y > 0], y[y > 0])
    assert refined.classes_.tolist() == list(range(10))
    assert refined.score(X[y > 0], y[y > 0]) > 0.9


def test_a_few_rows_that_did_not_grow_the_forest_do_no_harm():
    forest = ForestRegressor(30, random_state=0).fit(FRIEDMAN[:600], AMOUNT[:600])
    refined = NodeWeights().refine(forest, FRIEDMAN[600:660], AMOUNT[600:660])
    new = FRIEDMAN[660:], AMOUNT[660:]
    assert refined.score(*new) > forest.score(*new) - 0.01


def test_a_balanced_bootstrap_still_catches_the_rare_class():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(4000, 5))
    rare = table[:, 0] + 0.7 * rng.normal(size=4000) > 2
    forest = ForestClassifier(30, bootstrap="balanced", refinement=NodeWeights(), random_state=0)
    caught = forest.fit(table[:1000], rare[:1000]).predict(table[1000:])[rare[1000:]]
    assert caught.mean() > 0.7


def test_rows_that_come_again_are_not_forgotten():
    rng = np.random.default_rng(0)
    patterns, labels = rng.integers(6, size=(120, 6)), rng.integers(3, size=120)
    rows = rng.integers(120, size=1000)
    forest = ForestClassifier(50, refinement=NodeWeights(), random_state=0)
    assert forest.fit(patterns[rows], labels[rows]).score(patterns[rows], labels[rows]) > 0.99


def test_refining_changes_a_copy_and_equals_a_fit_of_its_clone():
    table = pd.DataFrame(FRIEDMAN[:300]).add_prefix("x")
    table["x3"], table.loc[::7, "x0"] = np.where(table.x3 > 0.5, "high", "low"), np.nan
    weight = np.arange(300) % 3
    forest = ForestRegressor(20, oob_score=True, random_state=0).fit(table, AMOUNT[:300], weight)
    before = pickle.dumps(forest)
    refined = NodeWeights().refine(forest, table, np.where(weight, AMOUNT[:300], 1e6), weight)
    assert pickle.dumps(forest) == before and refined.refinement_["share"] > 0
    again = clone(refined).set_params(n_jobs=2).fit(table, AMOUNT[:300], weight)
    assert vars(refined).keys() == vars(again).keys()
    np.testing.assert_array_equal(refined.predict(table), again.predict(table))


def test_probabilities_are_the_same_exported_explained_and_in_a_cascade():
    forest = ForestClassifier(5, max_depth=4, refinement=NodeWeights(0.1), random_state=0).fit(X, y)
    shares = forest.predict_proba(X[:50])
    assert forest.predict_votes(X[:50]).mean(axis=2).min() < -0.01 and shares.min() == 0
    session = InferenceSession(io.to_onnx(forest).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": X[:50]})[1], shares, atol=1e-12)
    parts = importance.contributions(forest, X[:50], method="path")
    np.testing.assert_allclose(parts.baseline + parts.values.sum(axis=1), shares, atol=1e-12)
    assert abs(parts.values[:, 0]).max() < 1e-12  # That pixel is always blank.
    plain = clone(forest).set_params(refinement=None)
    deep = DeepForestClassifier(max_levels=1, random_state=0)
    scores = [deep.set_params(forests=[f]).fit(X, y).level_scores_[0] for f in (plain, forest)]
    assert scores[1] > scores[0] + 0.03


def test_no_row_of_a_refined_forest_counts_as_out_of_bag():
    table, target = FRIEDMAN[:400], AMOUNT[:400]
    forest = ForestRegressor(60, max_features=3, random_state=0).fit(table, target)
    refined = NodeWeights(0.01).refine(forest, table, target)
    with pytest.raises(ValueError, match="held-out rows"):
        importance.permutation_importance(refined, table, target, oob=True)
    with pytest.raises(ValueError, match="oob_score"):
        clone(refined).set_params(oob_score=True).fit(table, target)
    with pytest.raises(ValueError, match="refined already"):
        NodeWeights().refine(refined, table, target)
    low, high = proximity.quantiles(refined, table, target, FRIEDMAN[400:], [0.1, 0.9]).T
    assert 0.73 < np.mean((low < AMOUNT[400:]) & (AMOUNT[400:] < high)) < 0.88
    assert (proximity.proximities(refined, table) != proximity.proximities(forest, table)).nnz == 0
