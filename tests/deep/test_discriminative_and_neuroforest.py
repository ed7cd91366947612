"""The discriminative deep forest and the deep NeuroForest."""

import itertools
import pickle
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.special import softmax
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from dfresearch import (
    DeepForestClassifier,
    DeepNeuroForest,
    DiscriminativeDeepForest,
    ForestClassifier,
    draw_pairs,
    pack,
)
from dfresearch.deep.neuroforest import CrossEntropy
from dfresearch.trees.predict import collect_votes
from dfresearch.weights import ConstantOddsRatio, Contaminated, PariMutuel, Simplex
from dfresearch.weights.losses import sample_pairs, vector_contrastive

BOTH = pytest.mark.parametrize("make", [DiscriminativeDeepForest, DeepNeuroForest])


def planted(n, seed):
    """Three classes that differ in 3 of 50 features."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    return rng.normal(size=(n, 50)) + 3 * np.eye(3, 50)[y], y


def blind(make, n_trees=50, **settings):
    """One level of one forest, most of whose trees never see an informative feature."""
    forests = [ForestClassifier(n_trees, max_features=1, max_depth=3)]
    return make(forests=forests, max_levels=1, random_state=0, **settings)


def votes_of(model, X):
    return collect_votes(model._levels[0].forests[0][0].trees, X).dense()


SMALL = {"forests": [ForestClassifier(4, bootstrap=False)], "max_levels": 1, "cv": 2}


@parametrize_with_checks(
    [DiscriminativeDeepForest(max_pairs=100, **SMALL), DeepNeuroForest(max_steps=3, **SMALL)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "Repeated rows fall into several folds.",
        "check_class_weight_classifiers": "A pure leaf votes for its class whatever that weighs.",
    },
)
def test_they_follow_scikit_learns_conventions(estimator, check):
    check(estimator)


@BOTH
def test_pickling_packing_and_threads_change_no_answer(make):
    data, new = planted(90, 0), planted(700, 1)[0]
    model = make(5, max_levels=2, patience=None, random_state=0).fit(*data)
    proba = model.predict_proba(new)
    assert_array_equal(pickle.loads(pickle.dumps(pack(model))).predict_proba(new), proba)
    assert_array_equal(clone(model).set_params(n_jobs=2).fit(*data).predict_proba(new), proba)


@BOTH
@pytest.mark.parametrize("labels", [["b"] * 20 + ["c"] * 20 + ["a"], [7] * 5, [7, -3]])
@pytest.mark.filterwarnings("error")
def test_rare_classes_and_tiny_samples_give_vectors_that_sum_to_one(make, labels):
    X = planted(len(labels), 0)[0]
    vectors = make(3, max_levels=1, random_state=0).fit_transform(X, labels)
    assert_allclose(vectors.reshape(len(X), 4, len(set(labels))).sum(axis=2), 1)


@BOTH
def test_shuffled_labels_stay_at_chance(make):
    rng = np.random.default_rng(0)
    repeats = make(20, max_levels=2, patience=None, random_state=0)
    repeats.fit(rng.integers(2, size=(600, 6)), rng.integers(2, size=600))
    assert repeats.level_scores_.max() < 0.6
    many_trees = make(forests=[ForestClassifier(700)], max_levels=1, random_state=0)
    many_trees.fit(rng.normal(size=(300, 10)), rng.integers(10, size=300))
    assert many_trees.level_scores_[0] < 0.16


@BOTH
def test_they_beat_equal_weights_on_new_rows_when_most_trees_are_blind(make):
    train, (X, y) = planted(600, 0), planted(1000, 1)
    models = [blind(kind).fit(*train) for kind in (make, DeepForestClassifier)]

    def separation(model):
        pairs, dissimilar = draw_pairs(model.transform(X), y, 4000, random_state=0)
        return roc_auc_score(dissimilar, np.abs(pairs[:, 0] - pairs[:, 1]).sum(axis=1))

    assert models[0].score(X, y) > models[1].score(X, y) + 0.03
    assert separation(models[0]) > separation(models[1]) + 0.01


@pytest.mark.parametrize(
    "model, message",
    [
        (DiscriminativeDeepForest(cv="oob"), "needs folds"),
        (DiscriminativeDeepForest(tau=-1), "tau"),
        (DiscriminativeDeepForest(distance="cosine"), "distance"),
        (DiscriminativeDeepForest(max_pairs=0), "max_pairs"),
        (DeepNeuroForest(cv="oob"), "needs folds"),
        (DeepNeuroForest(n_hidden=-1), "n_hidden"),
        (DeepNeuroForest(lam="large"), "lam"),
    ],
)
def test_a_bad_parameter_is_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*planted(20, 0))


@pytest.mark.parametrize(
    "distance, within",
    [("trees", Simplex())]
    + [("vectors", s) for s in (Simplex(), Contaminated(0.3), PariMutuel(0.4))]
    + [("vectors", ConstantOddsRatio(0.6))],
)
def test_disdf_reaches_cvxpys_minimum_of_the_loss_written_pair_by_pair(distance, within):
    (X, y), weight = planted(14, 0), np.tile([0.5, 1.5], 7)
    settings = {"tau": 1.0, "lam": 0.14, "cv": None, "distance": distance, "within": within}
    model = blind(DiscriminativeDeepForest, 6, **settings).fit(X, y, weight)
    votes, w = votes_of(model, X), cp.Variable(6)
    i, j = np.triu_indices(14, 1)
    gap, mass, same = votes[i] - votes[j], weight[i] * weight[j], y[i] == y[j]
    if distance == "vectors":
        pull = cp.sum_squares((gap * mass[:, None, None] ** 0.5)[same].reshape(-1, 6) @ w)
        apart = gap[range(91), y[i]] - gap[range(91), y[j]]
    else:
        pull, apart = mass[same] @ (gap[same] ** 2).sum(axis=1) @ w**2, np.abs(gap).sum(axis=1)
    loss = pull + mass[~same] @ cp.pos(1 - apart[~same] @ w) ** 2 + 0.91 * cp.sum_squares(w)
    best = cp.Problem(cp.Minimize(loss), within.constraints(w)).solve(solver=cp.CLARABEL)
    w.value = model.weights_[0][0][0]
    assert loss.value == pytest.approx(best, rel=1e-5)
    w.value = np.full(6, 1 / 6)
    assert loss.value > 1.001 * best


def test_disdfs_loss_bounds_the_contrastive_loss_from_above():
    rng = np.random.default_rng(0)
    votes, y = rng.dirichlet([0.2] * 3, (12, 5)).transpose(0, 2, 1), rng.integers(3, size=12)
    loss = vector_contrastive(votes, y, *sample_pairs(len(y), 100, 0), 1.0, 0.0, np.ones(12))
    for w in rng.dirichlet([0.5] * 5, 20):
        v = votes @ w
        contrastive = sum(
            np.sum((v[i] - v[j]) ** 2) if y[i] == y[j] else max(0, 1 - sum(abs(v[i] - v[j]))) ** 2
            for i, j in itertools.combinations(range(12), 2)
        )
        assert loss(w)[0] >= contrastive


@pytest.mark.parametrize("settings", [{}, {"distance": "trees"}])
def test_disdf_fits_10000_rows_without_building_all_pairs(settings):
    X, y = planted(10_000, 0)
    model = blind(DiscriminativeDeepForest, 20, cv=None, **settings)
    model.fit(X[:20], y[:20])  # Loading the kernels must not count.
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 9_999 / 2  # Under one byte a pair.
    assert np.ptp(model.weights_) > 0


def test_disdf_as_printed_weighs_tree_by_tree_on_the_training_rows():
    data = planted(30, 0)
    printed = blind(DiscriminativeDeepForest, 6, as_printed=True).fit(*data)
    exact = blind(DiscriminativeDeepForest, 6, distance="trees", cv=None).fit(*data)
    assert_allclose(printed.weights_, exact.weights_, atol=0.005)


@pytest.mark.parametrize("kind, size", [("disdf", 5), ("network", 1), ("network", 1 + 3 * 7)])
def test_gradients_agree_with_finite_differences(kind, size):
    rng = np.random.default_rng(0)
    votes, y = rng.dirichlet([0.5] * 3, (20, 5)).transpose(0, 2, 1), rng.integers(3, size=20)
    weight, point = rng.uniform(0.5, 2, 20), rng.normal(size=size)
    if kind == "disdf":
        loss = vector_contrastive(votes, y, *sample_pairs(len(y), 50, 0), 1.0, 0.3, weight)
    else:
        loss = CrossEntropy(votes, y, 0.3, weight)
    assert_allclose(loss(point)[1], approx_fprime(point, lambda x: loss(x)[0]), 1e-4, 1e-4)


def test_the_network_is_the_documented_formula_and_lowers_its_loss():
    X, y = planted(200, 0)
    model = blind(DeepNeuroForest, cv=None).fit(X, y)
    net, votes = model.weights_[0][0][0], votes_of(model, X)
    logs = np.log(0.01 + votes.mean(axis=2))
    scores = net["power"] * logs + np.tanh(votes @ net["inner"].T + net["bias"]) @ net["outer"]
    assert_allclose(model.predict_proba(X), softmax(scores, axis=1))
    power_only = blind(DeepNeuroForest, cv=None, n_hidden=0).fit(X, y)
    losses = [log_loss(y, m.predict_proba(X)) for m in (model, power_only)]
    assert losses[0] < losses[1] < log_loss(y, softmax(logs, axis=1))
