"""Tree weights, the improved deep forest and weights on small simplices."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from dfresearch import (
    DeepForestClassifier,
    ForestClassifier,
    ImprovedDeepForest,
    SubsetWeights,
    TreeWeights,
    pack,
)
from dfresearch.weights import ConstantOddsRatio, Contaminated, PariMutuel, Simplex

T = 12
SETS = [Simplex(), Contaminated(0.3), PariMutuel(0.4), ConstantOddsRatio(0.6)]
TWO_LEVELS = {"max_levels": 2, "patience": None, "random_state": 0}


def planted(n, seed):
    """Three classes that differ in 2 of 20 features."""
    rng = np.random.default_rng(seed)
    y, X = rng.choice(3, n, p=[0.5, 0.3, 0.2]), rng.normal(size=(n, 20))
    X[:, :2] += 4 * np.eye(3)[y, 1:]
    return X, y


X, y = planted(150, 0)
X_new, y_new = planted(1000, 1)


def one_forest(weighting, n_trees=T, **settings):
    """A cascade of one forest, most of whose trees never see an informative feature."""
    forest = ForestClassifier(n_trees, max_depth=2, max_features=1, min_samples_leaf=5)
    settings = {"max_levels": 1, "random_state": 0} | settings
    return DeepForestClassifier(forests=[forest], weighting=weighting, **settings)


def training_votes():
    seen = []
    spy = TreeWeights(lambda w, votes, y: seen.append(votes) or (0.0, 0 * w), rows="training")
    one_forest(spy, cv=None).fit(X, y)
    return seen[0]


def minimum(loss, n, within):
    w = cp.Variable(n)
    problem = cp.Problem(cp.Minimize(loss(w)), within.constraints(w))
    return problem.solve(solver=cp.CLARABEL)


def squared_error(w, votes, y, sample_weight=1.0):
    error = votes @ w - np.eye(votes.shape[1])[y]
    weighted = np.reshape(sample_weight, (-1, 1)) * error
    return np.sum(weighted * error), 2 * np.einsum("ic,ict->t", weighted, votes)


SMALL = {"forests": [ForestClassifier(4, bootstrap=False)], "max_levels": 1, "cv": 2}


@parametrize_with_checks(
    [ImprovedDeepForest(**SMALL), DeepForestClassifier(weighting=SubsetWeights(), **SMALL)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeated rows fall in several folds",
        "check_class_weight_classifiers": "a pure leaf votes for its class whatever that weighs",
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("within", SETS, ids=repr)
def test_tree_weights_reach_cvxpys_minimum_of_the_slides_loss(within):
    votes, goals = training_votes().reshape(-1, T), np.eye(3)[y].ravel()
    deep = one_forest(TreeWeights(lam=20, within=within, rows="training"), cv=None).fit(X, y)
    w = deep.weights_[0][0][0]

    def loss(w):
        return cp.sum_squares(votes @ w - goals) + 20 * cp.sum_squares(w)

    assert loss(w).value == pytest.approx(minimum(loss, T, within), rel=1e-6)
    assert loss(w).value < loss(np.full(T, 1 / T)).value
    assert_allclose(deep.predict_proba(X).ravel(), votes @ w)


@pytest.mark.parametrize("within", SETS, ids=repr)
@pytest.mark.parametrize("as_printed", [False, True])
def test_subset_weights_reach_cvxpys_minimum_of_a_naive_loss(as_printed, within):
    votes, goals = training_votes(), np.eye(3)[y].ravel()
    weighting = SubsetWeights(3, lam=20, within=within, as_printed=as_printed, rows="training")
    deep = one_forest(weighting, cv=None).fit(X, y)
    learned = deep.weights_[0][0][0]
    R, W = len(learned), np.array(list(learned.values()))
    sums = np.zeros((len(y), 3, R))
    for i, t in np.ndindex(len(y), T):
        cell = tuple(sum(p > edge + 1e-9 for edge in (1 / 3, 2 / 3)) for p in votes[i, :, t])
        sums[i, :, list(learned).index(cell[: 3 - as_printed])] += votes[i, :, t]
    flat = sums.reshape(-1, R)

    def loss(W):
        if as_printed:
            errors = sum(cp.sum_squares(W[r] * flat[:, r] - goals) for r in range(R))
        else:
            errors = cp.sum_squares(R / T * flat @ W - goals)
        return errors + 20 * cp.sum_squares(W)

    assert loss(W).value == pytest.approx(minimum(loss, R, within), rel=2e-6)
    assert loss(W).value < loss(np.full(R, 1 / R)).value
    vectors = sums @ np.maximum(W, 1e-12 * W.max())
    assert_allclose(deep.predict_proba(X), vectors / vectors.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("cv", [3, "oob"])
@pytest.mark.parametrize("weighting", [TreeWeights(), SubsetWeights()], ids=repr)
def test_weights_beat_equal_ones_on_new_rows_when_most_trees_are_noise(weighting, cv):
    plain, weighted = (one_forest(w, 60, cv=cv).fit(X, y) for w in (None, weighting))
    assert weighted.score(X_new, y_new) > plain.score(X_new, y_new) + 0.05
    errors = [np.sum((m.predict_proba(X_new) - np.eye(3)[y_new]) ** 2) for m in (plain, weighted)]
    assert errors[1] < 0.8 * errors[0]


def shuffled_score(weighting, n_trees, **settings):
    """Score the training rows' own vectors when 300 labels of 10 classes mean nothing."""
    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(300, 4)), rng.permutation(np.arange(300) % 10)
    leaf = 5 if isinstance(weighting, SubsetWeights) else 1
    forests = [ForestClassifier(n_trees, min_samples_leaf=leaf)]
    deep = DeepForestClassifier(forests=forests, weighting=weighting, max_levels=1, random_state=0)
    vectors = deep.set_params(**settings).fit_transform(noise, labels)
    assert_allclose(vectors.sum(axis=1), 1)
    return np.mean(vectors.argmax(axis=1) == labels)


@pytest.mark.parametrize("cv", [3, "oob"])
@pytest.mark.parametrize(
    ("weighting", "n_trees"),
    [(TreeWeights(lam=0, max_iter=100), 700), (TreeWeights(), 100), (SubsetWeights(), 30)],
    ids=repr,
)
def test_weights_do_not_carry_shuffled_labels_into_class_vectors(weighting, n_trees, cv):
    assert shuffled_score(weighting, n_trees, cv=cv) < 0.15


def test_weights_would_carry_shuffled_labels_if_their_own_rows_fitted_them():
    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(300, 4)), rng.permutation(np.arange(300) % 10)
    forest = ForestClassifier(700, random_state=0).fit(noise, labels)
    out_of_bag = (forest.bootstrap_counts() == 0)[:, None, :]
    votes = forest.predict_votes(noise) * out_of_bag / out_of_bag.mean(axis=2, keepdims=True)
    learned = TreeWeights(lam=0, max_iter=100).learn(votes, labels, np.ones(300), rng)
    assert np.mean((votes @ learned.weights).argmax(axis=1) == labels) > 0.2


@pytest.mark.parametrize("weighting", [TreeWeights(), SubsetWeights()], ids=repr)
def test_weights_do_not_pass_shuffled_labels_of_repeated_rows_to_level_two(weighting):
    # Out-of-bag vectors score above 0.9 here. Folds, with or without weights, a little above 0.5.
    rng = np.random.default_rng(0)
    noise, labels = rng.integers(2, size=(600, 6)), rng.integers(2, size=600)
    deep = DeepForestClassifier(20, weighting=weighting, **TWO_LEVELS).fit(noise, labels)
    assert deep.level_scores_[1] < 0.7


@pytest.mark.parametrize(("as_printed", "low", "high"), [(False, 0.4, 0.6), (True, 1.0, 1.0)])
def test_only_the_printed_idf_scores_on_shuffled_labels(as_printed, low, high):
    rng = np.random.default_rng(0)
    idf = ImprovedDeepForest(20, as_printed=as_printed, **TWO_LEVELS)
    scores = idf.fit(rng.normal(size=(400, 6)), rng.integers(2, size=400)).level_scores_
    assert low <= scores.min() <= scores.max() <= high


def fitted_vectors(model):
    return np.hstack([model.fit_transform(X, y), model.transform(X)])


@pytest.mark.parametrize("cv", [3, "oob"])
@pytest.mark.parametrize("kind", [Contaminated, PariMutuel, ConstantOddsRatio])
@pytest.mark.parametrize("weighting", [TreeWeights, SubsetWeights])
def test_epsilon_zero_gives_gcforest_exactly(weighting, kind, cv):
    plain = DeepForestClassifier(T, cv=cv, min_samples_leaf=3, **TWO_LEVELS)
    equal = clone(plain).set_params(weighting=weighting(within=kind(0)))
    assert_array_equal(fitted_vectors(equal), fitted_vectors(plain))


def test_the_printed_idf_with_equal_weights_is_the_cascade_without_folds():
    printed = ImprovedDeepForest(T, as_printed=True, within=Contaminated(0), **TWO_LEVELS)
    plain = DeepForestClassifier(T, cv=None, **TWO_LEVELS)
    assert_array_equal(fitted_vectors(printed), fitted_vectors(plain))


@pytest.mark.parametrize("within", [Contaminated(1), ConstantOddsRatio(1), PariMutuel(T - 1)])
def test_the_widest_sets_give_idf(within):
    idf = ImprovedDeepForest(T, lam=5, **TWO_LEVELS).fit(X, y)
    deep = DeepForestClassifier(T, weighting=TreeWeights(lam=5, within=within), **TWO_LEVELS)
    assert_allclose(deep.fit(X, y).weights_, idf.weights_, atol=1e-7)
    assert np.ptp(idf.weights_) > 0.1


def test_the_printed_idf_takes_the_slides_steps_on_the_training_rows():
    votes, w = training_votes(), np.full(T, 1 / T)
    for j in range(2000):
        best = np.argmin(squared_error(w, votes, y)[1] + 2 * 20 * w)
        w += 2 / (j + 2) * (np.eye(T)[best] - w)
    forests = one_forest(None).forests
    idf = ImprovedDeepForest(forests=forests, lam=20, as_printed=True, max_levels=1, random_state=0)
    assert_allclose(idf.fit(X, y).weights_, [[[w]]], atol=1e-9)


@pytest.mark.parametrize("cv", [3, "oob"])
@pytest.mark.parametrize("sample_weight", [None, 1 + np.arange(len(y)) % 3])
def test_a_users_squared_error_gives_the_default_weights(sample_weight, cv):
    ours, theirs = (one_forest(TreeWeights(loss), cv=cv) for loss in (None, squared_error))
    weights = [model.fit(X, y, sample_weight).weights_ for model in (ours, theirs)]
    assert_allclose(*weights, atol=1e-5)


def test_cells_do_not_depend_on_the_order_of_the_classes():
    deep = one_forest(SubsetWeights(rows="training"), cv=None)
    forward, backward = (deep.fit(X, labels).predict_proba(X_new) for labels in (y, 2 - y))
    assert_allclose(forward, backward[:, ::-1], atol=1e-3)


def test_weights_are_equal_without_a_weighting_and_cannot_be_changed_from_outside():
    with pytest.raises(NotFittedError):
        _ = one_forest(None).weights_
    assert_array_equal(one_forest(None).fit(X, y).weights_, np.full((1, 1, 3, T), 1 / T))
    deep = one_forest(TreeWeights()).fit(X, y)
    deep.weights_[0][0][0][:] = 0
    assert deep.weights_[0][0][0].sum() == pytest.approx(1)


MODELS = [
    ImprovedDeepForest(4, **TWO_LEVELS),
    ImprovedDeepForest(4, as_printed=True, **TWO_LEVELS),
    DeepForestClassifier(4, weighting=SubsetWeights(), min_samples_leaf=3, **TWO_LEVELS),
    DeepForestClassifier(4, weighting=SubsetWeights(as_printed=True), cv="oob", **TWO_LEVELS),
]
NAMES = ["idf", "idf-printed", "cells", "cells-printed-oob"]


@pytest.mark.parametrize("model", MODELS, ids=NAMES)
def test_packing_pickling_and_threads_change_no_prediction(model):
    model = clone(model).fit(X, y)
    threaded = clone(model).set_params(n_jobs=2).fit(X, y)
    for twin in (pack(model), pickle.loads(pickle.dumps(model)), threaded):
        assert_array_equal(twin.predict_proba(X_new), model.predict_proba(X_new))


TABLE = pd.DataFrame({"a": np.where(X[:40, 0] > 1, np.nan, X[:40, 0]), "b": list("xyzz") * 10})
AWKWARD = {
    "a class of one row": (X[:41], np.repeat([7, 20, -3], [20, 20, 1])),
    "one class": (X[:5], ["only"] * 5),
    "constant columns": (np.ones((5, 1)), [0, 1, 0, 1, 1]),
    "text and gaps": (TABLE, y[:40] > 0),
    "many classes": (X[:120], np.arange(120) % 50),
}


@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("model", MODELS, ids=NAMES)
def test_awkward_data_gives_probabilities(model, case):
    rows, labels = AWKWARD[case]
    vectors = clone(model).fit(rows, labels).predict_proba(rows)
    assert vectors.shape == (len(labels), len(set(labels))) and vectors.min() >= 0
    assert_allclose(vectors.sum(axis=1), 1)


@pytest.mark.parametrize("model", MODELS, ids=NAMES)
def test_a_row_of_weight_zero_has_no_effect(model):
    kept = np.arange(len(y)) % 5 > 0
    weighted, cut = clone(model).fit(X, y, kept), clone(model).fit(X[kept], y[kept])
    assert_array_equal(weighted.predict_proba(X_new), cut.predict_proba(X_new))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ImprovedDeepForest(2, lam=-1), "lam, unless .* must be"),
        (ImprovedDeepForest(2, as_printed="yes"), "as_printed must be"),
        (ImprovedDeepForest(2, within=Contaminated(2)), "epsilon must be"),
        (one_forest(SubsetWeights(0)), "n_intervals must be"),
        (one_forest(SubsetWeights(lam="big")), "lam, unless .* must be"),
        (one_forest(TreeWeights(rows="all")), "rows must be"),
        (one_forest(TreeWeights(), cv=None), "no held-out rows"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
