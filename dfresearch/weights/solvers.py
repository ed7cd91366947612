"""Minimising a loss over a set of weights: choose a step rule, and run it until the gap is small.

A step rule yields ``(w, value, gap)`` for its start and then after every step. A quadratic loss
can spare a rule its evaluations, by offering ``hessian_times(x)`` and ``linear``, its gradient at
zero. cvxpy solves the same problems, as an independent check.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np
from scipy.optimize import brentq

from .. import checks
from ..base import Array
from . import sets
from .losses import Evaluation, Objective, check_gradient, evaluate
from .sets import Box, Guarded, Imprecise, Simplex, WeightSet

Iterates = Iterator[tuple[Array, float, float]]
Rule = Callable[[Any, Any, Array], Iterates]

MEMORY = 10  # A projected step need only beat the worst of this many values.
INNER_STEPS = 100  # The most among the vertices met so far, before another is sought.


def duality_gap(within: Any, w: Array, g: Array) -> float:
    return max(0.0, float(g @ (w - within.linear_step(g))))


def _open_loop(objective: Any, within: Any, w: Array) -> Iterates:
    """Move 2 / (j + 2) of the way to the best vertex."""
    value, g = evaluate(objective, w)
    for j in count():
        vertex, size = within.linear_step(g), 2 / (j + 2)
        yield w, value, max(0.0, float(g @ (w - vertex)))
        old, w = w, (1 - size) * w + size * vertex
        if hasattr(objective, "hessian_times"):
            change = size * (objective.hessian_times(vertex) + objective.linear - g)
            value, g = value + (g + change / 2) @ (w - old), g + change
        else:
            value, g = evaluate(objective, w)


def _line_search(objective: Objective, w: Array, move: Array, ceiling: float) -> float:
    """Return the size in [0, 1] at which a move that starts downhill stops descending."""

    def slope(size: float) -> float:
        value, g = evaluate(objective, np.maximum(w + size * move, 0))
        # A loss that is not convex may slope down again beyond a hill.
        return abs(g @ move) if value > ceiling else g @ move

    return 1.0 if slope(1) <= 0 else brentq(slope, 0, 1, xtol=1e-15, rtol=1e-3, disp=False)


def _pairwise(objective: Objective, within: Any, w: Array) -> Iterates:
    """Shift weight from the worst vertex in use to the best one, with a line search."""
    value, g = evaluate(objective, w)
    while True:
        yield w, value, duality_gap(within, w, g)
        move = within._pairwise_move(w, g)
        slope = g @ move
        if slope >= 0:
            return
        if hasattr(objective, "hessian_times"):
            change = objective.hessian_times(move)
            size = -slope / max(move @ change, -slope)
            w = np.maximum(w + size * move, 0)
            value, g = value + size * (slope + size * (move @ change) / 2), g + size * change
        else:
            size = _line_search(objective, w, move, value + _rounding(value, g))
            w = np.maximum(w + size * move, 0)
            value, g = evaluate(objective, w)


def _rounding(value: float, g: Array) -> float:
    """Return a change in the loss that is too small to be believed."""
    return 1e-12 * max(1, abs(value), np.abs(g).max())


def centre(g: Array, w: Array) -> Array:
    """Drop the gradient's common level, which moves no weight but costs digits."""
    g = g - g.min()  # exactly zero if the gradient is flat, unlike g - g @ w
    return g - g @ w


def _projected(objective: Objective, within: Any, w: Array) -> Iterates:
    """Step against the gradient and project back: the spectral projected gradient method.

    The length is the inverse of the curvature met on the last step. Such lengths work only if
    the loss may rise now and then.
    """
    value, g = evaluate(objective, w)
    recent = deque([value], maxlen=MEMORY)
    length = 1 / (len(w) * max(np.ptp(g), 1e-100))
    while True:
        yield w, value, duality_gap(within, w, g)
        centred = centre(g, w)
        length = min(length, 1e4 / max(np.ptp(g), 1e-100))  # longer steps lose digits
        new = within.project(w - length * centred)
        for _ in range(60):
            value, new_g = evaluate(objective, new)
            # Armijo's rule: a step must make a small part of the fall that its slope promised.
            if value <= max(recent) + 1e-4 * (centred @ (new - w)) + _rounding(value, g):
                break
            new = w + (new - w) / 3
        move = new - w
        if not move.any():
            return
        curvature = move @ (new_g - g)
        length = move @ move / curvature if curvature > 0 else 10 * length
        w, g = new, new_g
        recent.append(value)


def _in_hull(rule: Rule, objective: Objective, within: Any, w: Array) -> Iterates:
    """Run a rule in a set that has only a linear step, by simplicial decomposition.

    The weights are ``shares @ vertices``, a mixture of the vertices met so far. Each step adds the
    best vertex, and lets the rule move the shares, which lie in a simplex.
    """
    vertices = sets.corners(within, len(w))
    if not np.allclose(vertices.mean(axis=0), w, rtol=0, atol=1e-12):
        vertices = w[None]
    shares = np.full(len(vertices), 1 / len(vertices))

    def of_shares(shares: Array) -> Evaluation:
        value, g = evaluate(objective, shares @ vertices)
        return value, vertices @ g

    while True:
        value, g = evaluate(objective, w)
        vertex = within.linear_step(g)
        gap = max(0.0, float(g @ (w - vertex)))
        yield w, value, gap
        vertices = np.vstack([vertices[shares > 0], vertex])
        steps = rule(of_shares, Simplex(), np.append(shares[shares > 0], 0))
        for new, _, inner_gap in islice(steps, INNER_STEPS):
            shares = new
            if inner_gap <= gap / 2:
                break
        w = shares @ vertices


@dataclass(frozen=True, eq=False)
class Solution:
    """What a solver found; `frank_wolfe` describes the fields."""

    weights: Array
    value: float
    gap: float
    n_iter: int
    converged: bool
    history: dict[str, Array] = field(repr=False)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """Stand for the weights wherever NumPy expects an array."""
        return np.array(self.weights, dtype, copy=copy)


def check_problem(objective: Any, n_weights: int, within: Any) -> Any:
    if not callable(objective):
        raise TypeError(f"objective must be a function of the weights, got {objective!r}.")
    checks.count("n_weights", n_weights, 1)
    return sets.check_set(Simplex() if within is None else within)


def choose_rule(step: Any, within: Any) -> Rule:
    """Give the rule of that name, in the form that the set's methods allow."""
    if callable(step):
        return step
    rules: dict[str, Rule] = {
        "projected": _projected if hasattr(within, "project") else partial(_in_hull, _projected),
        "pairwise": _pairwise if isinstance(within, Box) else partial(_in_hull, _pairwise),
        "slide": _open_loop,
    }
    checks.choice("Unless it is a function, step", step, list(rules))
    return rules[step]


def starting_point(within: Any, n_weights: int) -> Array:
    uniform = np.full(n_weights, 1 / n_weights)
    if not isinstance(within, Guarded):
        return uniform
    # A user's set may not hold equal weights.
    middle = sets.corners(within, n_weights).mean(axis=0)
    return uniform if np.allclose(middle, uniform, rtol=0, atol=1e-12) else middle


def frank_wolfe(
    objective: Objective,
    n_weights: int,
    *,
    within: WeightSet | None = None,
    step: str | Rule = "projected",
    max_iter: int = 2000,
    tol: float = 1e-9,
    check: bool = True,
) -> Solution:
    """Minimise a smooth function over a set of weights.

    It starts from uniform weights or, in a set that favours some weights, from a mean of vertices.
    Whatever the step, progress is measured by the Frank-Wolfe gap: how far the tangent at the
    current weights falls within the set. A convex function is no further than that above its
    minimum. For any other, a gap of zero marks only a stationary point.

    Parameters
    ----------
    objective : callable
        ``objective(w) -> (value, gradient)``, where ``w`` and the gradient have shape
        (n_weights,). It is called only on members of the set.
    n_weights : int
        The number of weights.
    within : WeightSet, default=None
        The set to search. None is ``Simplex()``.
    step : {"projected", "pairwise", "slide"} or callable, default="projected"
        ``"slide"`` moves ``2 / (j + 2)`` of the way to the best vertex at step j, as in
        Utkin's talk. ``"pairwise"`` shifts weight from the worst vertex in use to the best,
        with a line search. ``"projected"`` takes projected gradient steps, and so borrows only
        the stopping rule from Frank-Wolfe. It moves all weights at once, which is far quicker
        when few of them end at zero. A rule of your own, ``step(objective, within, w)``, yields
        ``(w, value, gap)`` for its start and then after each step.
    max_iter : int, default=2000
        The most steps to take.
    tol : float, default=1e-9
        Stop once ``gap <= tol * max(1, abs(value))``.
    check : bool, default=True
        First compare the gradient with finite differences, in five evaluations. A gradient of
        the wrong sign is an error, and any other mismatch gives a warning.

    Returns
    -------
    solution : object
        With ``weights`` of shape (n_weights,), their ``value`` and ``gap``, the number of
        steps ``n_iter``, and ``converged``, which says whether ``tol`` was met. If it was not,
        these are the best weights seen, or with ``"slide"`` the last. ``history["value"]`` and
        ``history["gap"]`` have shape (n_iter + 1,) and begin at the start.

    Examples
    --------
    >>> import numpy as np
    >>> from dfresearch.weights import frank_wolfe
    >>> goal = np.array([0.9, 0.3, -0.5])
    >>> solution = frank_wolfe(lambda w: ((w - goal) @ (w - goal), 2 * (w - goal)), 3)
    >>> solution.weights.round(3), solution.converged
    (array([0.8, 0.2, 0. ]), True)
    """
    within = check_problem(objective, n_weights, within)
    checks.count("max_iter", max_iter, 0)
    checks.number("tol", tol)
    checks.flag("check", check)
    rule = choose_rule(step, within)
    start = starting_point(within, n_weights)
    if n_weights == 1 or (isinstance(within, Imprecise) and within.epsilon == 0):  # One point.
        iterates = iter([(start, evaluate(objective, start)[0], 0.0)])
    else:
        if check:
            check_gradient(objective, within, start)
        iterates = rule(objective, within, start)

    values, gaps, best = [], [], (start, np.inf, np.inf)
    for w, value, gap in islice(iterates, max_iter + 1):
        values.append(value)
        gaps.append(gap)
        converged = bool(gap <= tol * max(1, abs(value)))
        if converged or step == "slide" or value <= best[1]:
            best = w, float(value), float(gap)
        if converged:
            break
    history = {"value": np.array(values), "gap": np.array(gaps)}
    return Solution(*best, len(values) - 1, converged, history)


def solve_with_cvxpy(
    objective: Callable, n_weights: int, *, within: WeightSet | None = None
) -> Solution:
    """Minimise a convex function over a set of weights with cvxpy's Clarabel solver.

    Parameters
    ----------
    objective : callable
        Maps a cvxpy variable of shape (n_weights,) to a convex, scalar cvxpy expression.
    n_weights : int
        The number of weights.
    within : WeightSet, default=None
        The set to search. None is ``Simplex()``. A set of your own needs ``constraints``.

    Returns
    -------
    solution : object
        As from `frank_wolfe`, but ``gap`` is NaN and the arrays in ``history`` are empty.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from dfresearch.weights import solve_with_cvxpy
    >>> solve_with_cvxpy(lambda w: cp.sum_squares(w - [0.9, 0.3, -0.5]), 3).weights.round(3)
    array([0.8, 0.2, 0. ])
    """
    region = check_problem(objective, n_weights, within)
    if not hasattr(region, "constraints"):
        raise TypeError(f"For cvxpy, {type(within).__name__} needs a method constraints(w).")
    cp = checks.import_extra("cvxpy", "cvxpy")

    w = cp.Variable(n_weights)
    expression = objective(w)
    if not isinstance(expression, cp.Expression):
        raise TypeError("objective must return one cvxpy expression, with no gradient.")
    problem = cp.Problem(cp.Minimize(expression), region.constraints(w))
    problem.solve(solver=cp.CLARABEL)
    if w.value is None:
        raise RuntimeError(f"cvxpy found no weights: the problem is {problem.status}.")
    # An interior-point answer meets the constraints only to the solver's tolerance.
    weights = getattr(region, "project", sets.project_to_simplex)(w.value)
    w.value = weights
    value, n_iter = np.asarray(expression.value).item(), problem.solver_stats.num_iters or 0
    history = {"value": np.empty(0), "gap": np.empty(0)}
    return Solution(weights, value, np.nan, n_iter, problem.status == cp.OPTIMAL, history)
