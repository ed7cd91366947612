"""Losses of the weights: ``loss(w)`` returns the value and the gradient.

``votes`` has shape (rows, classes, trees), and the class vectors are ``votes @ w``. Each loss
is a weighted sum over rows (or pairs) plus ``lam * w @ w``. The convex ones also have
``expression(cp, w)``, the same function in cvxpy's terms.
"""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from .._checks import check_count, check_number
from ._sets import project_to_simplex

Evaluation = tuple[float, np.ndarray]
Objective = Callable[[np.ndarray], Evaluation]

CHUNK = 2**21  # numbers in a temporary array


def check_votes(votes: np.ndarray, sample_weight: Any) -> tuple[np.ndarray, np.ndarray]:
    votes = np.asarray(votes)
    if votes.ndim != 3 or 0 in votes.shape[1:]:
        raise ValueError(f"votes must have shape (rows, classes, trees), got {votes.shape}.")
    if sample_weight is None:
        return votes, np.ones(len(votes))
    weight = per_row("sample_weight", sample_weight, votes).astype(np.float64)
    if not (np.isfinite(weight) & (weight >= 0)).all():
        raise ValueError("sample_weight must be finite and non-negative.")
    return votes, weight


def per_row(name: str, values: Any, votes: np.ndarray, n_codes: int | None = None) -> np.ndarray:
    values = np.asarray(values)
    if values.shape != (len(votes),):
        raise ValueError(f"{name} must have shape ({len(votes)},), got {values.shape}.")
    if n_codes is not None and not np.isin(values, np.arange(n_codes)).all():
        raise ValueError(f"{name} must hold integers from 0 to {n_codes - 1}.")
    return values if n_codes is None else values.astype(np.intp)


def chunks(n: int, votes: np.ndarray) -> list[slice]:
    size = max(1, CHUNK // (votes.shape[1] * votes.shape[2]))
    return [slice(start, start + size) for start in range(0, n, size)]


class Quadratic:
    """``w @ gram @ w + linear @ w + constant`` for a symmetric ``gram``. Instances add up."""

    def __init__(self, gram: np.ndarray, linear: np.ndarray, constant: float = 0.0) -> None:
        self.gram, self.linear = np.asarray(gram, np.float64), np.asarray(linear, np.float64)
        if self.linear.ndim != 1 or self.gram.shape != self.linear.shape * 2:
            raise ValueError("gram and linear must have shapes (T, T) and (T,).")
        self.constant, self.n_weights = float(constant), len(self.linear)
        self.row_sums = self.gram.sum(axis=1)

    def __add__(self, other: "Quadratic") -> "Quadratic":
        return Quadratic(
            self.gram + other.gram, self.linear + other.linear, self.constant + other.constant
        )

    def __call__(self, w: np.ndarray) -> Evaluation:
        product = self.gram @ w
        return w @ (product + self.linear) + self.constant, 2 * product + self.linear

    def times(self, x: np.ndarray) -> np.ndarray:
        """Return ``gram @ x``, in O(T) if all but a few entries are equal, as at a vertex."""
        usual = np.partition(x, len(x) // 2)[len(x) // 2]
        odd = np.flatnonzero(x != usual)
        if 4 * len(odd) > len(x):
            return self.gram @ x
        return usual * self.row_sums + (x[odd] - usual) @ self.gram[odd]

    def expression(self, cp: Any, w: Any) -> Any:
        return cp.quad_form(w, cp.psd_wrap(self.gram)) + self.linear @ w + self.constant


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
            goals = per_row("y", y, votes, n_classes)[:, None] == np.arange(n_classes)
        gram, linear = check_number("lam", lam) * np.eye(n_trees), np.zeros(n_trees)
        for rows in chunks(n_rows, votes):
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
        self.sums, self.transposed, self.lam = sums, sums.T, check_number("lam", lam)
        self.goals = (y[:, None] == np.arange(n_classes)).ravel().astype(np.float64)
        self.weight = np.repeat(sample_weight, n_classes)

    def __call__(self, w: np.ndarray) -> Evaluation:
        error = self.sums @ w - self.goals
        gradient = self.transposed @ (self.weight * error) + self.lam * w
        return self.weight @ error**2 + self.lam * w @ w, 2 * gradient

    def expression(self, cp: Any, w: Any) -> Any:
        return self.weight @ cp.square(self.sums @ w - self.goals) + self.lam * cp.sum_squares(w)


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

    def expression(self, cp: Any, w: Any) -> Any:
        return self.curvature @ cp.square(w) + self.linear @ w + self.constant


class SquaredHinge:
    """``weight @ max(0, offset + slopes @ w)**2 + ridge @ w**2``."""

    def __init__(
        self, slopes: np.ndarray, offset: float, weight: np.ndarray, ridge: np.ndarray
    ) -> None:
        self.slopes, self.offset, self.weight, self.ridge = slopes, offset, weight, ridge
        self.n_weights = len(ridge)

    def __call__(self, w: np.ndarray) -> Evaluation:
        excess = np.maximum(self.offset + self.slopes @ w, 0)
        value = self.weight @ excess**2 + self.ridge @ w**2
        return value, 2 * ((self.weight * excess) @ self.slopes + self.ridge * w)

    def expression(self, cp: Any, w: Any) -> Any:
        ridge = self.ridge @ cp.square(w)
        if not len(self.weight):
            return ridge
        return self.weight @ cp.square(cp.pos(self.offset + self.slopes @ w)) + ridge


class SiameseHinge(SquaredHinge):
    """Squared lead of the wrong answer (SDF). Each row is a pair; class 1 is dissimilar."""

    def __init__(
        self, votes: np.ndarray, dissimilar: Any, lam: float, sample_weight: Any = None
    ) -> None:
        votes, weight = check_votes(votes, sample_weight)
        if votes.shape[1] != 2:
            raise ValueError(f"The Siamese loss needs votes for 2 classes, got {votes.shape[1]}.")
        sign = 2 * per_row("dissimilar", dissimilar, votes, 2) - 1
        slopes = sign[:, None] * np.subtract(votes[:, 0], votes[:, 1], dtype=np.float64)
        super().__init__(slopes, 0.0, weight, np.full(votes.shape[2], check_number("lam", lam)))


def sample_pairs(n: int, max_pairs: int, rng: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return distinct pairs i > j: all of them, or a uniform sample of ``max_pairs``."""
    total = n * (n - 1) // 2
    codes = np.sort(np.random.default_rng(rng).choice(total, min(total, max_pairs), replace=False))
    starts = np.arange(n) * (np.arange(n) - 1) // 2
    first = np.searchsorted(starts, codes, side="right") - 1
    return first, codes - starts[first]


class Contrastive(SquaredHinge):
    """Pull rows of one class together and push others ``tau`` apart, tree by tree (DisDF).

    The sum runs over ``n_pairs <= max_pairs`` pairs and is not rescaled. A pair weighs the
    product of its rows' weights. Memory is O(max_pairs * trees).
    """

    def __init__(
        self,
        votes: np.ndarray,
        y: Any,
        tau: float,
        lam: float,
        max_pairs: int = 10_000,
        rng: Any = 0,
        sample_weight: Any = None,
    ) -> None:
        votes, weight = check_votes(votes, sample_weight)
        y, used = per_row("y", y, votes), np.flatnonzero(weight)
        check_count("max_pairs", max_pairs, 1)
        i, j = (used[side] for side in sample_pairs(len(used), max_pairs, rng))
        self.n_pairs, same, weight = len(i), y[i] == y[j], weight[i] * weight[j]
        ridge = np.full(votes.shape[2], check_number("lam", lam))
        slopes = np.empty((len(i), votes.shape[2]))
        for pairs in chunks(len(i), votes):
            gaps = np.subtract(votes[i[pairs]], votes[j[pairs]], dtype=np.float64)
            ridge += weight[pairs][same[pairs]] @ (gaps[same[pairs]] ** 2).sum(axis=1)
            slopes[pairs] = -np.abs(gaps).sum(axis=1)
        super().__init__(slopes[~same], check_number("tau", tau), weight[~same], ridge)


class Unlabelled:
    """A loss of the class vectors alone. ``per_vector`` gives its values and derivatives."""

    per_vector: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

    def __init__(self, votes: np.ndarray, lam: float, sample_weight: Any = None) -> None:
        votes, self.weight = check_votes(votes, sample_weight)
        self.shape, self.n_weights = votes.shape[:2], votes.shape[2]
        self.flat = np.ascontiguousarray(votes, np.float64).reshape(-1, self.n_weights)
        self.lam = check_number("lam", lam)

    def vectors(self, w: np.ndarray) -> np.ndarray:
        return (self.flat @ w).reshape(self.shape)

    def total(self, w: np.ndarray, values: np.ndarray, slopes: np.ndarray) -> Evaluation:
        gradient = (self.weight[:, None] * slopes).ravel() @ self.flat
        return self.weight @ values + self.lam * w @ w, gradient + 2 * self.lam * w

    def __call__(self, w: np.ndarray) -> Evaluation:
        return self.total(w, *self.per_vector(self.vectors(w)))


class PrintedTransfer(Unlabelled):
    """``2 - 2 min_c v_c``, the programme that the TLDF slide prints. Convex, with kinks."""

    def per_vector(self, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return 2 - 2 * v.min(axis=1), -2.0 * (v.argmin(axis=1)[:, None] == np.arange(v.shape[1]))

    def mixed(self, w: np.ndarray, mix: np.ndarray) -> Evaluation:
        """Replace each minimum by a mean with probabilities ``mix``: a lower bound."""
        return self.total(w, 2 - 2 * (mix * self.vectors(w)).sum(axis=1), -2 * mix)

    def smoothed(self, w: np.ndarray, mix: np.ndarray, sharpness: float) -> Evaluation:
        """Round off the kinks by charging for the distance from ``mix``."""
        v = self.vectors(w)
        best = project_to_simplex(mix - sharpness * v)
        values = 2 - (2 * best * v + (best - mix) ** 2 / sharpness).sum(axis=1)
        return self.total(w, values, -2 * best)

    def expression(self, cp: Any, w: Any) -> Any:
        smallest = cp.min(cp.reshape(self.flat @ w, self.shape, order="C"), axis=1)
        return self.weight @ (2 - 2 * smallest) + self.lam * cp.sum_squares(w)


class Concave(Unlabelled):
    """Concave but for the ridge, so that each tangent is an upper bound."""


class SurrogateTransfer(Concave):
    """``2 - 2 max_c v_c``, a lower bound on the entropy in bits."""

    def per_vector(self, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Tied classes share the slope, so that rounding does not choose between them.
        top = v >= v.max(axis=1, keepdims=True) - 1e-12
        return 2 - 2 * v.max(axis=1), -2 * top / top.sum(axis=1, keepdims=True)


class EntropyTransfer(Concave):
    """The entropy of the class vectors, in bits."""

    def per_vector(self, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bits = -np.log2(np.maximum(v, 1e-12))
        return (v * bits).sum(axis=1), bits - 1 / np.log(2)


def evaluate(objective: Callable, w: np.ndarray, *args: Any) -> Evaluation:
    """Call a function that a user may have written, and check what it returns."""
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


class UserLoss:
    """``fn(w, votes, y) -> (value, gradient)``, plus the ridge.

    Row weights, if there are any, go to ``fn`` as the keyword ``sample_weight``.
    """

    def __init__(
        self, fn: Callable, votes: np.ndarray, y: Any, lam: float, sample_weight: Any = None
    ) -> None:
        if not callable(fn):
            raise TypeError(f"The loss must be a function of (w, votes, y), got {fn!r}.")
        votes, weight = check_votes(votes, sample_weight)
        self.fn = fn
        if sample_weight is not None:
            if "sample_weight" not in signature(fn).parameters:
                raise TypeError("To use row weights, give the loss a sample_weight argument.")
            self.fn = partial(fn, sample_weight=weight)
        self.votes, self.y = votes.astype(np.float64, copy=False).view(), np.array(y)
        self.votes.flags.writeable = self.y.flags.writeable = False
        self.lam, self.n_weights = check_number("lam", lam), votes.shape[2]

    def __call__(self, w: np.ndarray) -> Evaluation:
        value, gradient = evaluate(self.fn, w, self.votes, self.y)
        return value + self.lam * w @ w, gradient + 2 * self.lam * w
