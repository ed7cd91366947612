import itertools
import pickle
import sys

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from sklearn.base import clone

from dfresearch import TreeWeights
from dfresearch.deep import transfer
from dfresearch.weights import (
    ConstantOddsRatio,
    Contaminated,
    PariMutuel,
    Simplex,
    frank_wolfe,
    losses,
    solve_with_cvxpy,
)
from dfresearch.weights.sets import project_to_simplex

N, C, T = 30, 3, 12
RNG = np.random.default_rng(0)
VOTES = RNG.dirichlet([0.4] * C, (N, T)).transpose(0, 2, 1).astype(np.float32)
PAIR_VOTES = RNG.dirichlet([0.4] * 2, (N, T)).transpose(0, 2, 1)
Y, WEIGHT = RNG.integers(C, size=N), RNG.uniform(0.2, 2, N)
PAIRS = losses.sample_pairs(N, 10**6, 0)
SETS = [Simplex(), Contaminated(0.3), PariMutuel(0.4), ConstantOddsRatio(0.6)]
STEPS = ["projected", "pairwise", "slide"]


def log_loss(w, votes, y):
    right = votes[np.arange(len(y)), y] + 0.01
    return -np.log(right @ w).sum(), -(1 / (right @ w)) @ right


CONVEX = {
    "squared": lambda lam: losses.SquaredError(VOTES, Y, lam, WEIGHT),
    "printed": lambda lam: transfer.Programme(transfer.printed, VOTES, lam),
    "siamese": lambda lam: losses.siamese_hinge(PAIR_VOTES, Y % 2, lam, WEIGHT, 0),
    "contrastive": lambda lam: losses.contrastive(VOTES, Y, *PAIRS, 1.5, lam, WEIGHT),
}
OTHER = {
    "surrogate": lambda lam: transfer.Programme(transfer.surrogate, VOTES, lam),
    "entropy": lambda lam: transfer.Programme(transfer.entropy, VOTES, lam),
    "user": lambda lam: losses.user_loss(log_loss, VOTES, Y, np.ones(N)),
}


def in_cvxpy(name, w):
    """The convex losses without their ridge, written from their definitions."""
    p = VOTES.astype(float)
    v = cp.vstack([p[:, c] @ w for c in range(C)])
    if name == "squared":
        return cp.sum(cp.square(v - np.eye(C)[Y].T) @ WEIGHT)
    if name == "printed":
        return cp.sum(2 - 2 * cp.min(v, axis=0))
    if name == "siamese":
        lead = (2 * (Y % 2) - 1)[:, None] * (PAIR_VOTES[:, 0] - PAIR_VOTES[:, 1])
        return WEIGHT @ cp.square(cp.pos(lead @ w))
    i, j = np.triu_indices(N, 1)
    weight, same = WEIGHT[i] * WEIGHT[j], Y[i] == Y[j]
    pull = (weight * same) @ ((p[i] - p[j]) ** 2).sum(axis=1) @ cp.square(w)
    return pull + (weight * ~same) @ cp.square(cp.pos(1.5 - abs(p[i] - p[j]).sum(axis=1) @ w))


def inequalities(within):
    """The set as A @ w <= b, written from its definition."""
    eye = np.eye(T)
    if isinstance(within, Contaminated):
        return -eye, np.full(T, -(1 - within.epsilon) / T)
    if isinstance(within, PariMutuel):
        return eye, np.full(T, (1 + within.epsilon) / T)
    if isinstance(within, ConstantOddsRatio):
        return ((1 - within.epsilon) * eye[:, None] - eye).reshape(-1, T), np.zeros(T * T)
    return -eye, np.zeros(T)


def assert_member(w, within):
    A, b = inequalities(within)
    assert w.min() >= 0 and abs(w.sum() - 1) < 1e-10 and (A @ w <= b + 1e-10).all()


@pytest.mark.parametrize("lam", [0, 3])
@pytest.mark.parametrize("within", SETS, ids=repr)
@pytest.mark.parametrize("name", CONVEX)
def test_convex_losses_agree_with_cvxpy_and_the_gap_bounds_the_error(name, within, lam):
    loss = CONVEX[name](lam)
    reference = solve_with_cvxpy(
        lambda w: in_cvxpy(name, w) + lam * cp.sum_squares(w), T, within=within
    )
    assert_member(reference.weights, within)
    assert loss(reference.weights)[0] == pytest.approx(reference.value)
    for step in [transfer.multipliers] if name == "printed" else STEPS:
        max_iter = 100 if step == "slide" else 2000
        found = frank_wolfe(loss, T, within=within, step=step, max_iter=max_iter, check=False)
        assert_member(found.weights, within)
        assert found.value == pytest.approx(loss(found.weights)[0], abs=1e-9)
        assert (found.history["value"] - found.history["gap"] <= reference.value + 1e-9).all()
        if step != "slide":
            assert found.converged
            assert found.value == pytest.approx(reference.value, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("within", [*SETS, ConstantOddsRatio(1), PariMutuel(1)], ids=repr)
def test_linear_steps_match_linprog_and_projections_are_nearest_even_with_ties(within):
    rng = np.random.default_rng(1)
    for g in [*rng.normal(size=(5, T)), *rng.integers(3, size=(5, T)) * 1.0, np.ones(T)]:
        best = linprog(g, *inequalities(within), np.ones((1, T)), [1]).fun
        assert_member(within.linear_step(g), within)
        assert g @ within.linear_step(g) == pytest.approx(best)
        for v in (g / 1000, g / 10, g * 100):
            w = within.project(v)
            assert_member(w, within)
            assert (v - w) @ (within.linear_step(w - v) - w) < 1e-10


def test_rows_are_projected_one_by_one():
    rows = [[0.9, 0.3, -0.5], [0, 0, 0], [5, 1, 1]]
    assert_allclose(project_to_simplex(rows), [[0.8, 0.2, 0], [1 / 3] * 3, [1, 0, 0]])


@pytest.mark.parametrize("name", CONVEX | OTHER)
def test_gradients_match_finite_differences(name):
    loss, w = (CONVEX | OTHER)[name](2), np.random.default_rng(2).dirichlet(np.ones(T))
    numeric = [(loss(w + h)[0] - loss(w - h)[0]) / 2e-6 for h in 1e-6 * np.eye(T)]
    assert_allclose(loss(w)[1], numeric, rtol=1e-5, atol=1e-6)


def test_losses_equal_their_formulas(monkeypatch):
    monkeypatch.setattr(losses, "CHUNK", 200)
    w, p = np.random.default_rng(3).dirichlet(np.ones(T)), VOTES.astype(float)
    v, u = p @ w, PAIR_VOTES @ w
    expected = {
        "squared": ((v - np.eye(C)[Y]) ** 2).sum(axis=1),
        "siamese": np.maximum(0, (2 * (Y % 2) - 1) * (u[:, 0] - u[:, 1])) ** 2,
        "printed": 2 - 2 * v.min(axis=1),
        "surrogate": 2 - 2 * v.max(axis=1),
        "entropy": -(v * np.log2(v)).sum(axis=1),
    }
    for name, rows in expected.items():
        weight = np.ones(N) if name in transfer.LOSSES else WEIGHT  # Target rows have no weights.
        assert (CONVEX | OTHER)[name](2)(w)[0] == pytest.approx(weight @ rows + 2 * w @ w)
    total = 2 * w @ w
    for i, j in itertools.combinations(range(N), 2):
        pull = ((p[i] - p[j]) ** 2).sum(axis=0) @ w**2
        push = max(0, 1.5 - np.abs(p[i] - p[j]).sum(axis=0) @ w) ** 2
        total += WEIGHT[i] * WEIGHT[j] * (pull if Y[i] == Y[j] else push)
    assert losses.contrastive(VOTES, Y, *PAIRS, 1.5, 2, WEIGHT)(w)[0] == pytest.approx(total)


def test_squared_errors_of_pure_votes_add_up_exactly_over_chunks():
    votes = (VOTES.max(axis=1, keepdims=True) == VOTES).astype(np.float32)
    loss = losses.SquaredError(votes[:9], Y[:9], 0) + losses.SquaredError(votes[9:], Y[9:], 0)
    assert_array_equal(loss.gram, np.einsum("ics,ict->st", votes, votes, dtype=float))
    assert_array_equal(loss.linear, -2 * votes[np.arange(N), Y].sum(axis=0))
    assert loss.constant == N


def test_pairs_are_sampled_without_building_them_all():
    i, j = losses.sample_pairs(10**6, 500, 0)
    assert len(set(zip(i, j, strict=True))) == 500
    assert ((j >= 0) & (j < i) & (i < 10**6)).all()


@pytest.mark.parametrize("lam", [0, 30])
@pytest.mark.parametrize("within", SETS, ids=repr)
@pytest.mark.parametrize("name", ["surrogate", "entropy"])
def test_concave_losses_fall_at_every_step_to_a_stationary_point(name, within, lam):
    found = frank_wolfe(OTHER[name](lam), T, within=within, step=transfer.linearised)
    assert_member(found.weights, within)
    assert found.converged and found.value < found.history["value"][0]
    assert np.diff(found.history["value"]).max() < 1e-9


@pytest.mark.parametrize("step", STEPS[:2])
@pytest.mark.parametrize("within", SETS, ids=repr)
def test_a_users_loss_reaches_cvxpys_minimum(within, step):
    right = VOTES[np.arange(N), Y].astype(float) + 0.01
    reference = solve_with_cvxpy(
        lambda w: cp.sum_squares(w) - cp.sum(cp.log(right @ w)), T, within=within
    )
    found = TreeWeights(log_loss, lam=1, within=within, step=step).learn(VOTES, Y, np.ones(N), None)
    assert found.value == pytest.approx(reference.value, rel=1e-6)


def test_the_slides_step_is_as_printed():
    loss, w = CONVEX["squared"](1), np.full(T, 1 / T)
    for j in range(25):
        w = w + 2 / (j + 2) * (np.eye(T)[loss(w)[1].argmin()] - w)
    for objective in (loss, lambda w: loss(w)):
        found = frank_wolfe(objective, T, step="slide", max_iter=25)
        assert_allclose(found.weights, w)
        assert (found.n_iter, len(found.history["gap"]), found.converged) == (25, 26, False)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("kind", [Contaminated, PariMutuel, ConstantOddsRatio])
def test_epsilon_runs_from_exactly_uniform_to_the_whole_simplex(kind, step):
    def solve(within):
        return frank_wolfe(CONVEX["squared"](1), T, within=within, step=step, max_iter=50).weights

    assert_array_equal(solve(kind(0)), np.full(T, 1 / T))
    assert_allclose(solve(kind(T - 1 if kind is PariMutuel else 1)), solve(None), atol=1e-12)


@pytest.mark.parametrize("n_trees", [1, 5])
@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("within", SETS, ids=repr)
def test_one_tree_or_identical_trees_keep_uniform_weights(within, step, n_trees):
    loss = losses.SquaredError(VOTES[:, :, [0] * n_trees], Y, 0)
    found = frank_wolfe(loss, n_trees, within=within, step=step)
    assert_array_equal(found.weights, np.full(n_trees, 1 / n_trees))


def test_sets_clone_pickle_and_take_parameters():
    within = pickle.loads(pickle.dumps(clone(PariMutuel(2)).set_params(epsilon=3)))
    assert repr(within) == "PariMutuel(epsilon=3)"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"within": Contaminated(1.5)}, "epsilon"),
        ({"within": PariMutuel(-1)}, "epsilon"),
        ({"within": ConstantOddsRatio(np.nan)}, "epsilon"),
        ({"within": Simplex}, "weight set"),
        ({"step": "newton"}, "step must"),
        ({"max_iter": 1.5}, "max_iter"),
        ({"tol": -1}, "tol"),
        ({"n_weights": 0}, "n_weights"),
        ({"objective": None}, "function"),
        ({"objective": lambda w: 1.0}, "value, gradient"),
        ({"objective": lambda w: (1.0, w[1:])}, "shape"),
        ({"objective": lambda w: (np.nan, w)}, "not finite"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        frank_wolfe(**{"objective": CONVEX["squared"](1), "n_weights": T} | arguments)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: TreeWeights().learn(VOTES, Y - 1, WEIGHT, None), "y must"),
        (lambda: TreeWeights(lam=-1).learn(VOTES, Y, WEIGHT, None), "lam"),
        (lambda: TreeWeights(log_loss).learn(VOTES, Y, WEIGHT, None), "sample_weight argument"),
        (lambda: solve_with_cvxpy(lambda w: (1.0, w), T), "one cvxpy expression"),
    ],
)
def test_bad_losses_are_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_missing_cvxpy_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "cvxpy", None)
    with pytest.raises(ImportError, match='pip install "cvxpy"'):
        solve_with_cvxpy(cp.sum_squares, T)


def test_a_flat_gradient_takes_no_projected_step():
    for level in np.linspace(0.1, 9, 30):
        flat = lambda w, level=level: (level, np.full(T, level))  # noqa: E731
        found = frank_wolfe(flat, T, within=PariMutuel(0.4), tol=0, max_iter=3)
        assert_allclose(found.weights, np.full(T, 1 / T))
