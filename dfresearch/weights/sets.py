"""Convex sets of weights: the base class, the sets of imprecise probability, and a user's own.

A solver needs only a set's linear step. Ours also project exactly, and a user's is wrapped so that
each of its answers is checked.
"""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .. import checks
from ..base import Array, overridden

SLACK = 1e-6  # Rounding that is forgiven, as from a solver of linear programmes.


class WeightSet(BaseEstimator):
    """A convex set of weights, each non-negative and together one: a value for ``within=``.

    For a set of your own, subclass this and write :meth:`linear_step`. Two more methods are
    optional. ``project(point)`` gives the member nearest to a point, which makes the solver
    quicker. ``constraints(w)`` lists the set's cvxpy constraints, for :func:`solve_with_cvxpy`.

    Examples
    --------
    >>> from dfresearch.weights import frank_wolfe
    >>> class AtMostHalf(WeightSet):
    ...     def linear_step(self, gradient):
    ...         vertex = np.zeros(len(gradient))
    ...         vertex[np.argsort(gradient)[:2]] = 0.5
    ...         return vertex
    >>> goal = np.array([0.9, 0.3, 0.0])
    >>> def loss(w):
    ...     return (w - goal) @ (w - goal), 2 * (w - goal)
    >>> frank_wolfe(loss, 3, within=AtMostHalf()).weights.round(3)
    array([0.5, 0.4, 0.1])
    """

    def linear_step(self, gradient: Array) -> Array:
        """Give the member ``w`` of the set with the least ``gradient @ w``.

        Parameters
        ----------
        gradient : ndarray of shape (weights,)

        Returns
        -------
        ndarray of shape (weights,)
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method linear_step(gradient).")


def project_to_simplex(rows: Array) -> Array:
    """Return the nearest probability vector to each vector along the last axis."""
    rows = np.asarray(rows, dtype=np.float64)
    rows = rows - rows.max(axis=-1, keepdims=True)
    excess = np.sort(rows, axis=-1)[..., ::-1].cumsum(axis=-1) - 1
    shift = (excess / np.arange(1, rows.shape[-1] + 1)).max(axis=-1, keepdims=True)
    return np.maximum(rows - shift, 0)


class Box(WeightSet):
    """Weights that sum to one, each between the two ``_bounds``."""

    def _bounds(self, n: int) -> tuple[float, float]:
        return 0.0, 1.0

    def linear_step(self, gradient: Array) -> Array:
        """Give the member ``w`` with the least ``gradient @ w``; both have shape (weights,)."""
        g = np.asarray(gradient)
        low, high = self._bounds(len(g))
        spare, w = 1 - low * len(g), np.full(len(g), low)
        if high == 1:
            w[g.argmin()] += spare
        else:
            room = high - low
            w[g.argsort(kind="stable")] += np.clip(spare - room * np.arange(len(g)), 0, room)
        return w

    def _pairwise_move(self, w: Array, g: Array) -> Array:
        """Give a move from a bad vertex to a good one, as long as the set allows."""
        low, high = self._bounds(len(g))
        giver = np.where(w > low + 1e-15, g, -np.inf).argmax()
        taker = np.where(w < high - 1e-15, g, np.inf).argmin()
        move = np.zeros(len(g))
        move[[giver, taker]] = np.array([-1, 1]) * min(w[giver] - low, high - w[taker])
        return move * (giver != taker)

    def project(self, point: Array) -> Array:
        """Give the member nearest to ``point``; both have shape (weights,)."""
        v = np.asarray(point)
        low, high = self._bounds(len(v))
        if high == 1:
            spare = 1 - low * len(v)
            return low + spare * project_to_simplex(v / max(spare, 1e-16))
        # The sum of clip(v + shift) is piecewise linear in the shift: find where it is one.
        kinks = np.concatenate([low - v, high - v])
        order = kinks.argsort(kind="stable")
        kinks, slopes = kinks[order], np.where(order < len(v), 1, -1).cumsum()
        sums = low * len(v) + np.append(0, (slopes[:-1] * np.diff(kinks)).cumsum())
        w = np.clip(v + np.interp(1, sums, kinks), low, high)
        return w / w.sum()

    def constraints(self, w: Any) -> list:
        """List the constraints on a cvxpy variable of shape (weights,)."""
        low, high = self._bounds(w.size)
        return [w.sum() == 1, w >= low, w <= high]


class Imprecise(WeightSet):
    """A set around the uniform weights that grows with ``epsilon``."""

    _largest_epsilon = 1.0

    def __init__(self, epsilon: float = 0.5) -> None:
        self.epsilon = epsilon


class Simplex(Box):
    """All weights that are non-negative and sum to one.

    Examples
    --------
    >>> import numpy as np
    >>> from dfresearch.weights import Simplex, frank_wolfe
    >>> cost = np.array([3.0, 1.0, 2.0, 4.0])
    >>> frank_wolfe(lambda w: (cost @ w, cost), 4, within=Simplex()).weights.round(3)
    array([0., 1., 0., 0.])
    """


class Contaminated(Imprecise, Box):
    """The epsilon-contaminated set: none of T weights is below ``(1 - epsilon) / T``.

    Parameters
    ----------
    epsilon : float in [0, 1], default=0.5
        The share of the weight that is free to move. 0 leaves only uniform weights, and 1
        gives the whole simplex.

    Examples
    --------
    >>> import numpy as np
    >>> from dfresearch.weights import Contaminated, frank_wolfe
    >>> cost = np.array([3.0, 1.0, 2.0, 4.0])
    >>> frank_wolfe(lambda w: (cost @ w, cost), 4, within=Contaminated(0.2)).weights.round(3)
    array([0.2, 0.4, 0.2, 0.2])
    """

    def _bounds(self, n: int) -> tuple[float, float]:
        return (1 - float(self.epsilon)) / n, 1.0


class PariMutuel(Imprecise, Box):
    """The pari-mutuel set: none of T weights is above ``(1 + epsilon) / T``.

    Parameters
    ----------
    epsilon : float >= 0, default=0.5
        0 leaves only uniform weights, and T - 1 or more gives the whole simplex.

    Examples
    --------
    >>> import numpy as np
    >>> from dfresearch.weights import PariMutuel, frank_wolfe
    >>> cost = np.array([3.0, 1.0, 2.0, 4.0])
    >>> frank_wolfe(lambda w: (cost @ w, cost), 4, within=PariMutuel(0.2)).weights.round(3)
    array([0.3, 0.3, 0.3, 0.1])
    """

    _largest_epsilon = np.inf

    def _bounds(self, n: int) -> tuple[float, float]:
        return 0.0, min(1.0, (1 + float(self.epsilon)) / n)


class ConstantOddsRatio(Imprecise):
    """The constant odds-ratio set: no weight is below ``1 - epsilon`` times any other.

    Parameters
    ----------
    epsilon : float in [0, 1], default=0.5
        0 leaves only uniform weights, and 1 gives the whole simplex.

    Examples
    --------
    >>> import numpy as np
    >>> from dfresearch.weights import ConstantOddsRatio, frank_wolfe
    >>> cost = np.array([3.0, 1.0, 2.0, 4.0])
    >>> frank_wolfe(lambda w: (cost @ w, cost), 4, within=ConstantOddsRatio(0.5)).weights.round(3)
    array([0.167, 0.333, 0.333, 0.167])
    """

    @property
    def _ratio(self) -> float:
        return 1 - float(self.epsilon)

    def linear_step(self, gradient: Array) -> Array:
        """Give the member ``w`` with the least ``gradient @ w``; both have shape (weights,)."""
        g = np.asarray(gradient)
        n, r = len(g), self._ratio
        # A vertex raises the k best weights, and leaves the others at r times their level.
        order, k = g.argsort(kind="stable"), np.arange(1, n + 1)
        sums, sizes = r * g.sum() + (1 - r) * g[order].cumsum(), r * n + (1 - r) * k
        best = (sums / sizes).argmin()
        w = np.full(n, r)
        w[order[: best + 1]] = 1
        return w / sizes[best]

    def project(self, point: Array) -> Array:
        """Give the member nearest to ``point``; both have shape (weights,)."""
        v = np.asarray(point)
        n, r = len(v), self._ratio
        if r == 0:
            return project_to_simplex(v)
        # The answer is clip(v, floor, ceiling) - shift, where the ceiling cuts off r times the
        # mass that the floor adds. All three are piecewise linear in that mass.
        v = v - v.mean()
        rising, k = np.sort(v), np.arange(1, n)
        added = np.append(0, (k * np.diff(rising)).cumsum())
        cut = np.append(0, (k * np.diff(rising)[::-1]).cumsum()) / r
        mass = np.sort(np.minimum(np.append(added, cut), min(added[-1], cut[-1])))
        floor, ceiling = np.interp(mass, added, rising), np.interp(mass, cut, rising[::-1])
        shift = ((1 - r) * mass - 1) / n
        slack = floor - shift - r * (ceiling - shift)
        low, high, by = (np.interp(0, slack, each) for each in (floor, ceiling, shift))
        w = np.clip(v, low, high) - by
        w = np.maximum(w, r * w.max())  # only rounding is left to undo
        return w / w.sum()

    def constraints(self, w: Any) -> list:
        """List the constraints on a cvxpy variable of shape (weights,)."""
        return [w.sum() == 1, w >= 0, w.min() >= self._ratio * w.max()]


class Guarded:
    """A user's set, whose answers are checked."""

    def __init__(self, within: WeightSet) -> None:
        self.within = within
        self.linear_step = partial(self._ask, "linear_step")
        for parent in type(within).__mro__:
            if "project" in vars(parent):
                self.project = partial(self._ask, "project")
            if "constraints" in vars(parent):
                self.constraints = within.constraints
            if "linear_step" in vars(parent):
                break  # Its parents are other sets, whose methods do not hold for this one.

    def _ask(self, method: str, argument: Array) -> Array:
        name = f"{type(self.within).__name__}.{method}"
        answer = getattr(self.within, method)(argument.copy())
        weights = check_weight_vector(answer, len(argument), name)
        if abs(weights.sum() - 1) > SLACK:
            raise ValueError(f"{name} must return weights that sum to 1, not {weights.sum():g}.")
        return weights


def check_set(within: Any) -> Any:
    """Give a set that the solvers can trust."""
    checks.instance("within", within, WeightSet, "the weight set Contaminated(0.3)")
    if overridden(within, "linear_step", "project"):
        return Guarded(within)
    if isinstance(within, Imprecise):
        checks.number(f"{type(within).__name__}'s epsilon", within.epsilon, within._largest_epsilon)
    return Simplex() if type(within) is ConstantOddsRatio and within.epsilon == 1 else within


def check_weight_vector(given: Any, n_weights: int, name: str) -> Array:
    """Give a copy of the finite, non-negative weights that a user's function returned."""
    weights = checks.numbers(given, f"{name} must return an array of {n_weights} weights")
    if weights.shape != (n_weights,):
        raise ValueError(f"{name} must return shape ({n_weights},); got shape {weights.shape}.")
    if not np.isfinite(weights).all():
        raise ValueError(f"{name} returned weights with NaN or infinity.")
    if weights.min() < -SLACK * weights.max():
        raise ValueError(f"{name} returned a negative weight, {weights.min():.6g}.")
    return np.maximum(weights, 0)


def corners(within: Any, n_weights: int) -> Array:
    """Give a vertex for each rotation of a ramp; shape (weights, weights).

    If the set treats all weights alike, their mean is the uniform vector.
    """
    ramp = np.arange(n_weights, dtype=np.float64)
    gradients = np.array([np.roll(ramp, shift) for shift in range(n_weights)])
    vertices = np.array([within.linear_step(gradient) for gradient in gradients])
    costs = gradients[:20] @ vertices.T  # A few are enough to show a step that goes uphill.
    if (costs.diagonal() > costs.min(axis=1) + 1e-3 * n_weights).any():
        raise ValueError(
            "linear_step must return the member w with the least gradient @ w, but its answer to "
            "one gradient was beaten by its answer to another. Does it take the greatest?"
        )
    return vertices
