"""The solver: choose a step rule, and run it until the duality gap is small."""

from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from .._checks import check_count, check_number
from ._losses import Concave, Objective, PrintedTransfer, evaluate
from ._sets import WeightSet, check_set
from ._steps import RULES, linearised, multipliers


@dataclass(frozen=True, eq=False)
class Solution:
    """What a solver found; `frank_wolfe` describes the fields."""

    weights: np.ndarray
    value: float
    gap: float
    n_iter: int
    converged: bool
    history: dict[str, np.ndarray] = field(repr=False)


def check_problem(objective: Any, n_weights: int, within: Any) -> WeightSet:
    if not callable(objective):
        raise TypeError(f"objective must be a function of the weights, got {objective!r}.")
    check_count("n_weights", n_weights, 1)
    if getattr(objective, "n_weights", n_weights) != n_weights:
        raise ValueError(f"n_weights is {n_weights}, but the loss has {objective.n_weights}.")
    return check_set(within)


def frank_wolfe(
    objective: Objective,
    n_weights: int,
    *,
    within: WeightSet | None = None,
    step: str = "projected",
    max_iter: int = 2000,
    tol: float = 1e-9,
) -> Solution:
    """Minimise a smooth function over a set of weights, starting from uniform weights.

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
    within : Simplex, Contaminated, PariMutuel or ConstantOddsRatio, default=None
        The set to search. None is ``Simplex()``.
    step : {"projected", "pairwise", "slide"}, default="projected"
        ``"slide"`` moves ``2 / (j + 2)`` of the way to the best vertex at step j, as in
        Utkin's talk. ``"pairwise"`` shifts weight from the worst vertex in use to the best,
        with a line search. ``"projected"`` takes projected gradient steps, and so borrows only
        the stopping rule from Frank-Wolfe. It moves all weights at once, which is far quicker
        when few of them end at zero.
    max_iter : int, default=2000
        The most steps to take.
    tol : float, default=1e-9
        Stop once ``gap <= tol * max(1, abs(value))``.

    Returns
    -------
    solution : object
        With ``weights`` of shape (n_weights,), their ``value`` and ``gap``, the number of
        steps ``n_iter``, and ``converged``, which says whether ``tol`` was met. If it was not,
        these are the best weights seen, or with ``"slide"`` the last. ``history["value"]`` and
        ``history["gap"]`` have shape (n_iter + 1,) and begin at the uniform weights.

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
    check_count("max_iter", max_iter, 0)
    check_number("tol", tol)
    if not isinstance(step, str) or step not in RULES:
        raise ValueError(f"step must be one of {list(RULES)}, got {step!r}.")
    rule = RULES[step]
    if isinstance(objective, Concave):
        rule = linearised
    elif isinstance(objective, PrintedTransfer):
        rule = partial(multipliers, rule)

    uniform = np.full(n_weights, 1 / n_weights)
    if n_weights == 1 or getattr(within, "epsilon", None) == 0:
        iterates = iter([(uniform, evaluate(objective, uniform)[0], 0.0)])
    else:
        iterates = rule(objective, within, uniform)

    values, gaps, best = [], [], (uniform, np.inf, np.inf)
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
