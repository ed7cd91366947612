"""Losses of the weights: ``loss(w)`` returns the value and the gradient.

``votes`` has shape (rows, classes, trees), and the class vectors are ``votes @ w``. Each of ours
is a weighted sum over rows (or pairs) plus ``lam * w @ w``. What a user's loss returns is checked.
"""

import warnings
from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from scipy.sparse import diags_array

from .. import checks
from ..base import Array
from ..threads import slices

Evaluation = tuple[float, Array]
Objective = Callable[[Array], Evaluation]

CHUNK = 2**21  # Numbers in a temporary array.
N_PROBES = 4
PROBE = 1e-3  # Short enough for curvature not to matter, and long enough for float32.
MISMATCH = 0.1  # The share by which a gradient may be off, as it is at a kink.


def _chunks(n: int, votes: Array) -> list[slice]:
    size = max(1, CHUNK // (votes.shape[1] * votes.shape[2]))
    return slices(n, size)


class Quadratic:
    """``w @ gram @ w + linear @ w + constant`` for a symmetric ``gram``. Instances add up."""

    def __init__(self, gram: Array, linear: Array, constant: float = 0.0) -> None:
        self.gram, self.linear = gram, linear
        self.constant = float(constant)
        self.row_sums = self.gram.sum(axis=1)

    def __add__(self, other: "Quadratic") -> "Quadratic":
        constant = self.constant + other.constant
        return Quadratic(self.gram + other.gram, self.linear + other.linear, constant)

    def __call__(self, w: Array) -> Evaluation:
        product = self.gram @ w
        return w @ (product + self.linear) + self.constant, 2 * product + self.linear

    def hessian_times(self, x: Array) -> Array:
        """Return ``2 * gram @ x``, in O(T) if all but a few entries are equal, as at a vertex."""
        usual = np.partition(x, len(x) // 2)[len(x) // 2]
        odd = np.flatnonzero(x != usual)
        if 4 * len(odd) > len(x):
            return 2 * (self.gram @ x)
        return 2 * (usual * self.row_sums + (x[odd] - usual) @ self.gram[odd])


class SquaredError(Quadratic):
    """Squared distance from the class vectors to their goals (IDF).

    ``y`` holds class indices, or the goals themselves with shape (rows, classes).
    """

    def __init__(self, votes: Array, y: Array, lam: float, weight: Any = None) -> None:
        n_rows, n_classes, n_trees = votes.shape
        goals = y if y.ndim == 2 else y[:, None] == np.arange(n_classes)
        if y.ndim == 1 and not goals.any(axis=1).all():
            raise ValueError(f"y must hold integers from 0 to {n_classes - 1}.")
        weight = np.ones(n_rows) if weight is None else weight
        constant = weight @ (goals * goals).sum(axis=1)
        if (weight != 1).any():
            root = np.sqrt(weight)[:, None]
            votes, goals = votes * root[:, :, None], goals * root

        # Products of pure votes are counts, which single precision holds exactly.
        pure = ((votes == 0) | (votes == 1)).all()
        dtype = np.float32 if pure else np.float64
        flat: Array = votes.astype(dtype, copy=False).reshape(-1, n_trees)
        linear = -2 * (goals.ravel() @ flat).astype(np.float64)
        super().__init__(lam * np.eye(n_trees) + flat.T @ flat, linear, constant)


def cell_error(sums: Any, goals: Array, lam: float, weight: Array) -> Objective:
    """Squared error with one weight for each cell of the simplex of class probabilities.

    ``sums`` is a SciPy sparse array of shape (rows * classes, cells), whose product with the
    weights is the class vectors. There can be too many cells for a Gram matrix. ``goals`` and
    ``weight`` have shape (rows * classes,).
    """
    transposed = sums.T

    def loss(w: Array) -> Evaluation:
        error = sums @ w - goals
        return weight @ error**2 + lam * w @ w, 2 * (transposed @ (weight * error) + lam * w)

    return loss


def printed_cell_error(sums: Any, goals: Array, lam: float, weight: Array) -> Objective:
    """The same with the sum over cells outside the square, as the slide prints it."""
    gram = diags_array(sums.T.power(2) @ weight + lam)
    linear = -2 * (sums.T @ (weight * goals))
    return Quadratic(gram, linear, sums.shape[1] * (weight @ goals))


def _squared_hinge(slopes: Array, offset: float, weight: Array, ridge: Any) -> Objective:
    """Give the loss ``weight @ max(0, offset + slopes @ w)**2 + ridge @ w**2``."""

    def loss(w: Array) -> Evaluation:
        excess = np.maximum(offset + slopes @ w, 0)
        return weight @ excess**2 + ridge @ w**2, 2 * ((weight * excess) @ slopes + ridge * w)

    return loss


def siamese_hinge(votes: Array, y: Any, lam: float, weight: Any, margin: float) -> Objective:
    """Squared shortfall of the right answer's lead (SDF). Rows are pairs; class 1 is dissimilar."""
    slopes = (2 * y[:, None] - 1) * np.subtract(votes[:, 0], votes[:, 1], dtype=np.float64)
    return _squared_hinge(slopes, margin, weight, np.full(votes.shape[2], lam))


def sample_pairs(n: int, max_pairs: int, rng: Any) -> tuple[Array, Array]:
    """Return distinct pairs i > j: all of them, or a uniform sample of ``max_pairs``."""
    total = n * (n - 1) // 2
    codes = np.sort(np.random.default_rng(rng).choice(total, min(total, max_pairs), replace=False))
    starts = np.arange(n) * (np.arange(n) - 1) // 2
    first = np.searchsorted(starts, codes, side="right") - 1
    return first, codes - starts[first]


def contrastive(
    votes: Array, y: Any, i: Array, j: Array, tau: float, lam: float, weight: Any
) -> Objective:
    """Pull rows of one class together and push others ``tau`` apart, tree by tree (DisDF).

    The sum runs over the pairs of rows ``i`` and ``j``, and is not rescaled. A pair weighs the
    product of its rows' weights. Memory is O(pairs * trees).
    """
    same, weight = y[i] == y[j], weight[i] * weight[j]
    ridge = np.full(votes.shape[2], float(lam))
    slopes = np.empty((len(i), votes.shape[2]))
    for pairs in _chunks(len(i), votes):
        gaps = np.subtract(votes[i[pairs]], votes[j[pairs]], dtype=np.float64)
        ridge += weight[pairs][same[pairs]] @ (gaps[same[pairs]] ** 2).sum(axis=1)
        slopes[pairs] = -np.abs(gaps).sum(axis=1)
    return _squared_hinge(slopes[~same], tau, weight[~same], ridge)


def vector_contrastive(
    votes: Array, y: Any, i: Array, j: Array, tau: float, lam: float, weight: Any
) -> Objective:
    """A convex upper bound on the contrastive loss of the class vectors.

    Pairs of one class pay their squared distance. Others pay for falling short of ``tau`` in
    their own two classes, a part of the Manhattan distance that is linear in the weights.
    """
    n, _, n_trees = votes.shape
    share = len(i) / max(n * (n - 1) / 2, 1)
    i, j = i[y[i] != y[j]], j[y[i] != y[j]]
    gaps = votes[i, y[i]] - votes[j, y[i]] + votes[j, y[j]] - votes[i, y[j]]
    push = _squared_hinge(-gaps, tau, weight[i] * weight[j], np.full(n_trees, lam))
    # The sum over a class's pairs is its size times its scatter, which needs no sample.
    pull = np.zeros((n_trees, n_trees))
    for label in np.unique(y):
        own, mass = votes[y == label], weight[y == label]
        centre = np.tensordot(mass / mass.sum(), own, 1)
        for rows in _chunks(len(own), own):
            spread = ((own[rows] - centre) * mass[rows, None, None] ** 0.5).reshape(-1, n_trees)
            pull += share * mass.sum() * (spread.T @ spread)

    def loss(w: Array) -> Evaluation:
        (value, gradient), product = push(w), pull @ w
        return value + w @ product, gradient + 2 * product

    return loss


def user_loss(loss: Callable, votes: Array, y: Array, weight: Array) -> Objective:
    """Give ``loss(w, votes, y)`` as a function of ``w``. Unequal row weights go to it by name."""
    if not callable(loss):
        raise TypeError(f"The loss must be a function of (w, votes, y), got {loss!r}.")
    if np.ptp(weight):
        if "sample_weight" not in signature(loss).parameters:
            raise TypeError("To use row weights, give the loss a sample_weight argument.")
        loss = partial(loss, sample_weight=weight)
    return lambda w: evaluate(loss, w, checks.read_only(votes), checks.read_only(y))


def evaluate(objective: Callable, w: Array, *args: Any) -> Evaluation:
    """Give the value and the gradient, which are sure to be finite and of the right shapes."""
    output = objective(w.copy(), *args)
    try:
        value, gradient = output
        value, gradient = np.asarray(value, np.float64), np.array(gradient, np.float64)
    except (TypeError, ValueError):
        raise TypeError(
            f"The loss must return a pair of numbers, (value, gradient), got {output!r:.80}."
        ) from None
    if value.ndim or gradient.shape != w.shape:
        raise ValueError(
            f"The loss must return a scalar value and a gradient of shape {w.shape}, "
            f"got shapes {value.shape} and {gradient.shape}."
        )
    if not (np.isfinite(value) and np.isfinite(gradient).all()):
        raise ValueError(
            "The loss returned a value or gradient that is not finite. Look for NaN in its data, "
            "and clip before a logarithm or a division: weights and votes can be exactly zero."
        )
    return float(value), gradient


def check_gradient(objective: Objective, within: Any, start: Array) -> None:
    """Compare the gradient with the change in value over a few short moves inside the set."""
    rng = np.random.RandomState(0)
    vertices = np.array([within.linear_step(g) for g in rng.normal(size=(N_PROBES, len(start)))])
    # Tied votes put kinks at equal weights. No move crosses one if it starts from such a mixture.
    w = (start + rng.dirichlet(np.ones(N_PROBES)) @ vertices) / 2
    value, gradient = evaluate(objective, w)
    seen, promised = np.empty((2, N_PROBES))
    for k, move in enumerate(PROBE * (vertices - w)):
        new_value, new_gradient = evaluate(objective, w + move)
        seen[k] = new_value - value
        promised[k] = (gradient + new_gradient) @ move / 2
    size = np.linalg.norm(seen)
    rounding = 1e-6 * abs(value) + 1e-12 * np.abs(gradient).max()
    if np.linalg.norm(seen - promised) <= MISMATCH * size + rounding:
        return
    if seen @ promised < -0.9 * size * np.linalg.norm(promised):
        raise ValueError(
            "The loss's gradient has the wrong sign: the value rises where the gradient says that "
            "it falls. Return the direction in which the loss grows."
        )
    warnings.warn(
        f"The loss's gradient does not match its value. Over {N_PROBES} short moves the value "
        f"changed by {np.array2string(seen, precision=3)}, and the gradient promised "
        f"{np.array2string(promised, precision=3)}. The weights may be far from the best.",
        stacklevel=3,
    )
