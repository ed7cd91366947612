"""Losses of the weights: ``loss(w)`` returns the value and the gradient.

``votes`` has shape (rows, classes, trees), and the class vectors are ``votes @ w``. Each loss
is a weighted sum over rows (or pairs) plus ``lam * w @ w``. A loss that a user wrote is
wrapped, and what it returns is checked.
"""

import warnings
from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from .. import checks

Evaluation = tuple[float, np.ndarray]
Objective = Callable[[np.ndarray], Evaluation]

CHUNK = 2**21  # Numbers in a temporary array.
N_PROBES = 4
PROBE = 1e-3  # Short enough for curvature not to matter, and long enough for float32.
MISMATCH = 0.1  # The share by which a gradient may be off, as it is at a kink.


def check_votes(votes: np.ndarray, sample_weight: Any) -> tuple[np.ndarray, np.ndarray]:
    votes = np.asarray(votes)
    if votes.ndim != 3 or 0 in votes.shape[1:]:
        raise ValueError(f"votes must have shape (rows, classes, trees), got {votes.shape}.")
    if sample_weight is None:
        return votes, np.ones(len(votes))
    weight = _per_row("sample_weight", sample_weight, votes).astype(np.float64)
    if not (np.isfinite(weight) & (weight >= 0)).all():
        raise ValueError("sample_weight must be finite and non-negative.")
    return votes, weight


def _per_row(name: str, values: Any, votes: np.ndarray, n_codes: int | None = None) -> np.ndarray:
    values = np.asarray(values)
    if values.shape != (len(votes),):
        raise ValueError(f"{name} must have shape ({len(votes)},), got {values.shape}.")
    if n_codes is not None and not np.isin(values, np.arange(n_codes)).all():
        raise ValueError(f"{name} must hold integers from 0 to {n_codes - 1}.")
    return values if n_codes is None else values.astype(np.intp)


def _chunks(n: int, votes: np.ndarray) -> list[slice]:
    size = max(1, CHUNK // (votes.shape[1] * votes.shape[2]))
    return [slice(start, start + size) for start in range(0, n, size)]


class Quadratic:
    """``w @ gram @ w + linear @ w + constant`` for a symmetric ``gram``. Instances add up."""

    def __init__(self, gram: np.ndarray, linear: np.ndarray, constant: float = 0.0) -> None:
        self.gram, self.linear = gram, linear
        self.constant, self.n_weights = float(constant), len(self.linear)
        self.row_sums = self.gram.sum(axis=1)

    def __add__(self, other: "Quadratic") -> "Quadratic":
        constant = self.constant + other.constant
        return Quadratic(self.gram + other.gram, self.linear + other.linear, constant)

    def __call__(self, w: np.ndarray) -> Evaluation:
        product = self.gram @ w
        return w @ (product + self.linear) + self.constant, 2 * product + self.linear

    def hessian_times(self, x: np.ndarray) -> np.ndarray:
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

    def __init__(self, votes: np.ndarray, y: Any, lam: float, sample_weight: Any = None) -> None:
        votes, weight = check_votes(votes, sample_weight)
        n_rows, n_classes, n_trees = votes.shape
        if np.shape(y) == (n_rows, n_classes):
            goals = np.asarray(y, np.float64)
        else:
            goals = _per_row("y", y, votes, n_classes)[:, None] == np.arange(n_classes)
        gram, linear = checks.number("lam", lam) * np.eye(n_trees), np.zeros(n_trees)
        for rows in _chunks(n_rows, votes):
            block, goal = votes[rows], goals[rows]
            if (weight[rows] != 1).any():
                root = np.sqrt(weight[rows])[:, None]
                block, goal = block * root[:, :, None], goal * root
            # Products of pure votes are counts, which single precision holds exactly.
            pure = ((block == 0) | (block == 1)).all()
            block = block.astype(np.float32 if pure else np.float64, copy=False)
            block = block.reshape(-1, n_trees)
            gram += block.T @ block
            linear -= 2 * (goal.ravel() @ block)
        super().__init__(gram, linear, weight @ (goals * goals).sum(axis=1))


class CellError:
    """Squared error with one weight for each cell of the simplex of class probabilities.

    ``sums`` is a SciPy sparse array of shape (rows * classes, cells), whose product with the
    weights is the class vectors. There can be too many cells for a Gram matrix.
    """

    def __init__(self, sums: Any, y: np.ndarray, lam: float, sample_weight: np.ndarray) -> None:
        n_classes, self.n_weights = sums.shape[0] // len(y), sums.shape[1]
        self.sums, self.transposed, self.lam = sums, sums.T, checks.number("lam", lam)
        self.goals = (y[:, None] == np.arange(n_classes)).ravel().astype(np.float64)
        self.weight = np.repeat(sample_weight, n_classes)

    def __call__(self, w: np.ndarray) -> Evaluation:
        error = self.sums @ w - self.goals
        gradient = self.transposed @ (self.weight * error) + self.lam * w
        return self.weight @ error**2 + self.lam * w @ w, 2 * gradient


class PrintedCellError(CellError):
    """The same with the sum over cells outside the square, as the slide prints it."""

    def __init__(self, sums: Any, y: np.ndarray, lam: float, sample_weight: np.ndarray) -> None:
        super().__init__(sums, y, lam, sample_weight)
        self.curvature = self.transposed.power(2) @ self.weight + self.lam
        self.linear = -2 * (self.transposed @ (self.weight * self.goals))
        self.constant = self.n_weights * (self.weight @ self.goals)

    def __call__(self, w: np.ndarray) -> Evaluation:
        product = self.curvature * w
        return w @ (product + self.linear) + self.constant, 2 * product + self.linear


def _squared_hinge(
    slopes: np.ndarray, offset: float, weight: np.ndarray, ridge: np.ndarray
) -> Objective:
    """Give the loss ``weight @ max(0, offset + slopes @ w)**2 + ridge @ w**2``."""

    def loss(w: np.ndarray) -> Evaluation:
        excess = np.maximum(offset + slopes @ w, 0)
        return weight @ excess**2 + ridge @ w**2, 2 * ((weight * excess) @ slopes + ridge * w)

    return loss


def siamese_hinge(
    votes: np.ndarray, dissimilar: Any, lam: float, weight: Any, margin: float = 0.0
) -> Objective:
    """Squared shortfall of the right answer's lead (SDF). Rows are pairs; class 1 is dissimilar."""
    votes, weight = check_votes(votes, weight)
    if votes.shape[1] != 2:
        raise ValueError(f"The Siamese loss needs votes for 2 classes, got {votes.shape[1]}.")
    sign = 2 * _per_row("dissimilar", dissimilar, votes, 2) - 1
    slopes = sign[:, None] * np.subtract(votes[:, 0], votes[:, 1], dtype=np.float64)
    return _squared_hinge(
        slopes, margin, weight, np.full(votes.shape[2], checks.number("lam", lam))
    )


def sample_pairs(n: int, max_pairs: int, rng: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return distinct pairs i > j: all of them, or a uniform sample of ``max_pairs``."""
    total = n * (n - 1) // 2
    codes = np.sort(np.random.default_rng(rng).choice(total, min(total, max_pairs), replace=False))
    starts = np.arange(n) * (np.arange(n) - 1) // 2
    first = np.searchsorted(starts, codes, side="right") - 1
    return first, codes - starts[first]


def contrastive(
    votes: np.ndarray, y: Any, tau: float, lam: float, max_pairs: int, rng: Any, weight: Any
) -> Objective:
    """Pull rows of one class together and push others ``tau`` apart, tree by tree (DisDF).

    The sum runs over at most ``max_pairs`` pairs and is not rescaled. A pair weighs the
    product of its rows' weights. Memory is O(max_pairs * trees).
    """
    votes, weight = check_votes(votes, weight)
    y, used = _per_row("y", y, votes), np.flatnonzero(weight)
    checks.count("max_pairs", max_pairs, 1)
    i, j = (used[side] for side in sample_pairs(len(used), max_pairs, rng))
    same, weight = y[i] == y[j], weight[i] * weight[j]
    ridge = np.full(votes.shape[2], checks.number("lam", lam))
    slopes = np.empty((len(i), votes.shape[2]))
    for pairs in _chunks(len(i), votes):
        gaps = np.subtract(votes[i[pairs]], votes[j[pairs]], dtype=np.float64)
        ridge += weight[pairs][same[pairs]] @ (gaps[same[pairs]] ** 2).sum(axis=1)
        slopes[pairs] = -np.abs(gaps).sum(axis=1)
    return _squared_hinge(slopes[~same], checks.number("tau", tau), weight[~same], ridge)


def vector_contrastive(
    votes: np.ndarray, y: Any, tau: float, lam: float, max_pairs: int, rng: Any, weight: Any
) -> Objective:
    """A convex upper bound on the contrastive loss of the class vectors.

    Pairs of one class pay their squared distance. Others pay for falling short of ``tau`` in
    their own two classes, a part of the Manhattan distance that is linear in the weights.
    """
    n, _, n_trees = votes.shape
    i, j = sample_pairs(n, max_pairs, rng)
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

    def loss(w: np.ndarray) -> Evaluation:
        (value, gradient), product = push(w), pull @ w
        return value + w @ product, gradient + 2 * product

    return loss


class UserLoss:
    """``fn(w, votes, y) -> (value, gradient)``, plus the ridge.

    Row weights, if there are any, go to ``fn`` as the keyword ``sample_weight``. What ``fn``
    returns is divided by ``unit``.
    """

    def __init__(
        self,
        fn: Callable,
        votes: np.ndarray,
        y: Any,
        lam: float,
        sample_weight: Any = None,
        unit: float = 1.0,
    ) -> None:
        if not callable(fn):
            raise TypeError(f"The loss must be a function of (w, votes, y), got {fn!r}.")
        votes, weight = check_votes(votes, sample_weight)
        self.fn = fn
        self.unit = unit
        if sample_weight is not None:
            if "sample_weight" not in signature(fn).parameters:
                raise TypeError("To use row weights, give the loss a sample_weight argument.")
            self.fn = partial(fn, sample_weight=weight)
        self.votes, self.y = votes.astype(np.float64, copy=False).view(), np.array(y)
        self.votes.flags.writeable = self.y.flags.writeable = False
        self.lam, self.n_weights = checks.number("lam", lam), votes.shape[2]

    def without_ridge(self, w: np.ndarray) -> Evaluation:
        value, gradient = evaluate(self.fn, w, self.votes, self.y)
        return value / self.unit, gradient / self.unit

    def __call__(self, w: np.ndarray) -> Evaluation:
        value, gradient = self.without_ridge(w)
        return value + self.lam * w @ w, gradient + 2 * self.lam * w


def evaluate(objective: Callable, w: np.ndarray, *args: Any) -> Evaluation:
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


def check_gradient(objective: Objective, within: Any, start: np.ndarray) -> None:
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
