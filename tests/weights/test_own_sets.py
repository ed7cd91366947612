"""A set of weights of one's own, and a step rule of one's own."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from dfresearch import (
    DeepForestClassifier,
    DiscriminativeDeepForest,
    ImprovedDeepForest,
    SiameseDeepForest,
    SubsetWeights,
    TransferDeepForest,
    draw_pairs,
    pack,
)
from dfresearch.weights import PariMutuel, Simplex, WeightSet, frank_wolfe, solve_with_cvxpy

T = 10
A = np.random.default_rng(0).normal(size=(30, T))
B = A @ np.random.default_rng(1).dirichlet(np.full(T, 0.4))
X, NEW = np.random.default_rng(0).normal(size=(2, 90, 4))
Y = X[:, :3].argmax(axis=1)


def loss(w):
    return (A @ w - B) @ (A @ w - B), 2 * (A @ w - B) @ A


class Capped(WeightSet):
    """PariMutuel(0.5), by its linear step alone."""

    def linear_step(self, gradient):
        n = len(gradient)
        vertex = np.zeros(n)
        vertex[np.argsort(gradient)] = np.clip(1 - 1.5 / n * np.arange(n), 0, 1.5 / n)
        return vertex


class FirstHasHalf(Simplex):
    """Equal weights are not in it, and its parent's projection is not its own."""

    epsilon = 0  # For our sets, this would mean equal weights.

    def linear_step(self, gradient):
        return (np.eye(len(gradient))[0] + super().linear_step(gradient)) / 2

    def constraints(self, w):
        return [*super().constraints(w), w[0] >= 0.5]


@pytest.mark.parametrize(
    ("step", "close"), [("projected", 1e-5), ("pairwise", 1e-5), ("slide", 5e-3)]
)
@pytest.mark.parametrize(("own", "known"), [(Capped(), PariMutuel(0.5)), (FirstHasHalf(),) * 2])
def test_a_linear_step_is_enough_to_reach_cvxpys_minimum(own, known, step, close):
    best = solve_with_cvxpy(lambda w: cp.sum_squares(A @ w - B), T, within=known)
    found = frank_wolfe(loss, T, within=own, step=step)
    assert_allclose(found.weights, best.weights, atol=close)
    assert found.converged or step == "slide"


def test_the_loss_is_called_only_inside_the_set():
    asked = []
    frank_wolfe(lambda w: asked.append(w) or loss(w), T, within=FirstHasHalf())
    assert np.min(asked, axis=0)[0] > 0.5 - 1e-12


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda **common: ImprovedDeepForest(4, **common),
        lambda **common: DiscriminativeDeepForest(4, **common),
        lambda **common: SiameseDeepForest(4, **common),
        lambda **common: TransferDeepForest(4, as_printed=True, min_samples_leaf=5, **common),
        lambda **common: TransferDeepForest(4, loss="entropy", n_rounds=None, **common),
        lambda within, lam, **common: DeepForestClassifier(
            4, weighting=SubsetWeights(within=within, lam=lam), min_samples_leaf=5, **common
        ),
    ],
)
def test_every_variant_finds_what_it_finds_in_the_same_set_of_ours(make):
    def fit(within):
        model = make(within=within, lam=3, max_levels=1, random_state=0)
        rows, y = draw_pairs(X, Y, 90, random_state=0) if "Siamese" in repr(model) else (X, Y)
        model.fit(rows, y, **{"X_target": NEW} if "Transfer" in repr(model) else {})
        return pack(pickle.loads(pickle.dumps(model))).predict_proba(rows + 0.3)

    assert_allclose(fit(Capped()), fit(PariMutuel(0.5)), atol=5e-3)
    assert not np.allclose(fit(Simplex()), fit(PariMutuel(0.5)), atol=5e-3)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda g: None, "Own.linear_step must return an array of 10 weights; got None"),
        (lambda g: g.argmin(), r"shape \(10,\); got shape \(\)"),
        (lambda g: 2.0 * (g == g.min()), "sum to 1, not 2"),
        (lambda g: 2.0 * (g == g.min()) - 0.1, "negative"),
        (lambda g: np.nan * g, "NaN"),
        (lambda g: 1.0 * (g == g.max()), "Does it take the greatest"),
    ],
)
def test_a_bad_linear_step_is_explained(answer, message):
    own = type("Own", (WeightSet,), {"linear_step": staticmethod(answer)})
    with pytest.raises((TypeError, ValueError), match=message):
        frank_wolfe(loss, T, within=own())


def test_missing_methods_are_named():
    with pytest.raises(NotImplementedError, match="needs a method linear_step"):
        frank_wolfe(loss, T, within=WeightSet())
    with pytest.raises(TypeError, match="Capped needs a method constraints"):
        solve_with_cvxpy(cp.sum_squares, T, within=Capped())


def test_a_step_rule_of_ones_own_is_followed():
    def halfway(objective, within, w):
        while True:
            value, gradient = objective(w)
            vertex = within.linear_step(gradient)
            yield w, value, gradient @ (w - vertex)
            w = (w + vertex) / 2

    found = frank_wolfe(lambda w: (w[0], np.array([1.0, 0.0])), 2, step=halfway, max_iter=3)
    assert_allclose(found.weights, [1 / 16, 15 / 16])


def test_the_solver_itself_refuses_a_gradient_of_the_wrong_sign():
    with pytest.raises(ValueError, match="wrong sign"):
        frank_wolfe(lambda w: (loss(w)[0], -loss(w)[1]), T)
