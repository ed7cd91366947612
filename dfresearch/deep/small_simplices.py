"""Weights for the cells of the simplex of class probabilities, in place of weights for trees."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .. import checks
from ..base import Array
from ..trees.predict import Votes
from ..trees.storage import Terms
from ..weights import frank_wolfe
from ..weights.losses import cell_error, printed_cell_error
from .improved import penalty
from .weighting import VoteRule, Weighting, as_compact, is_regression


@dataclass(frozen=True, eq=False)
class CellMean:
    """Combine votes whose leaves are already multiplied by their cells' weights."""

    cells: Array  # (cells, axes): the interval along each axis, counted from zero
    cell_weights: Array  # (cells,) on the simplex

    @property
    def weights(self) -> dict[tuple[int, ...], float]:
        cells = map(tuple, self.cells.tolist())
        return dict(zip(cells, self.cell_weights.tolist(), strict=True))

    def __call__(self, votes: Votes) -> Array:
        vectors = votes.mean()
        if np.ptp(self.cell_weights):
            vectors /= vectors.sum(axis=1, keepdims=True)
        return vectors


@dataclass(frozen=True, eq=False)
class ByCell:
    """The same rule as a function of plain votes, whose leaves are not known beforehand."""

    mean: CellMean
    n_intervals: int

    @property
    def weights(self) -> dict[tuple[int, ...], float]:
        return self.mean.weights

    def __call__(self, dense: Array) -> Array:
        votes = Votes.from_dense(dense)
        cells, cell = find_cells(votes, self.n_intervals, self.mean.cells.shape[1])
        known = self.weights
        weights = np.array([known.get(tuple(own), 0.0) for own in cells.tolist()])
        factors = weights[cell] / self.mean.cell_weights.max()
        return self.mean(replace(votes, values=scale_leaves(votes.values, factors)))


def scale_leaves(values: Terms, factors: Array) -> Terms:
    # With this floor, a row whose votes all weigh nothing gets their plain mean.
    factors = np.maximum(factors, 1e-12)
    return values._replace(value=values.value * np.repeat(factors, np.diff(values.start)))


def find_cells(votes: Votes, n_intervals: int, n_axes: int) -> tuple[Array, Array]:
    """Give the (cells, n_axes) intervals of the cells that hold a leaf, and each leaf's cell."""
    start, index, value = votes.values
    dtype = np.min_scalar_type(n_intervals)
    places = np.zeros((len(start) - 1, votes.n_outputs), dtype)
    # A vote on a boundary goes to the lower interval, however its share was rounded.
    intervals = np.maximum(np.ceil(n_intervals * value - 1e-9) - 1, 0)
    places[np.repeat(np.arange(len(places)), np.diff(start)), index] = intervals
    places = np.ascontiguousarray(places[:, :n_axes])
    # Sorting each row as one string is many times quicker than unique(axis=0).
    rows = places.view(f"V{n_axes * dtype.itemsize}").ravel()
    _, first, cell = np.unique(rows, return_index=True, return_inverse=True)
    return places[first], cell


def sum_by_cell(votes: Votes, cell: Array, n_cells: int) -> sparse.csr_array:
    """Average each row's votes cell by cell; shape (rows * classes, cells)."""
    start, index, value = votes.values
    n_classes, parts = votes.n_outputs, []
    column = index.astype(np.int64) * n_cells + np.repeat(cell, np.diff(start))
    leaves = sparse.csr_array((value, column, start), shape=(len(cell), n_classes * n_cells))
    for rows in votes.chunks():
        reached = votes.leaves[:, rows].T
        counts = (reached >= 0).sum(axis=1)
        entries = np.repeat(1 / counts, counts), reached[reached >= 0], np.r_[0, counts.cumsum()]
        shares = sparse.csr_array(entries, shape=(len(reached), len(cell)))
        parts.append((shares @ leaves).reshape((len(reached) * n_classes, n_cells)))
    return sparse.vstack(parts, format="csr")


@dataclass(repr=False, eq=False)
class SubsetWeights(Weighting):
    """Weigh a vote by what it says and not by which tree cast it: a value for ``weighting=``.

    The simplex of class probabilities is cut into cells (Utkin's small simplices), and each cell
    that holds a leaf gets one weight. Equal weights give the plain forest. Pure leaves lie only
    in the corners, so **use** ``min_samples_leaf`` **of about 5 or more**.

    In the cascade's ``weights_``, a cell is named by its interval along each class's axis,
    counted from zero.

    Parameters
    ----------
    n_intervals : int, default=4
        The number S of equal intervals into which each class's probability is cut.
    lam : float or "auto", default="auto"
        The factor λ of the penalty ‖W‖². ``"auto"`` is rows × cells / 20.
    within : dfresearch.weights.WeightSet, optional
        Where the weights may lie. By default, anywhere on the simplex.
    as_printed : bool, default=False
        Follow the slides. They leave the last class's axis uncut, and their loss asks each cell
        to predict the label alone, which gives the most weight to cells that are seldom used.
        Class vectors are still scaled to sum to one.
    rows : {"held-out", "training"}, default="held-out"
        As in :class:`TreeWeights`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfresearch import DeepForestClassifier
    >>> weighting = SubsetWeights(n_intervals=2)
    >>> deep = DeepForestClassifier(20, weighting=weighting, min_samples_leaf=10, random_state=0)
    >>> sorted(deep.fit(*load_iris(return_X_y=True)).weights_[0][0][0])  # middle and corners
    [(0, 0, 0), (0, 0, 1), (0, 1, 0), (1, 0, 0)]
    """

    n_intervals: int = 4
    _: KW_ONLY
    lam: float | str = "auto"
    within: Any = None
    as_printed: bool = False
    rows: str = "held-out"

    def learn(self, votes: Any, y: Any, sample_weight: Any, rng: Any) -> Any:
        """Give a function of votes, for arguments as in :meth:`Weighting.learn`."""
        checks.flag("as_printed", self.as_printed)
        leaves = as_compact(votes)
        if is_regression(leaves, y):
            raise ValueError("SubsetWeights cuts up class probabilities, so it needs classes.")
        n_axes = max(1, leaves.n_outputs - self.as_printed)
        cells, cell = find_cells(leaves, checks.count("n_intervals", self.n_intervals), n_axes)
        means = sum_by_cell(leaves, cell, len(cells))
        # The slide sums the votes. The repair scales them so that equal weights give their mean.
        scale = leaves.n_trees if self.as_printed else len(cells)
        make_loss = printed_cell_error if self.as_printed else cell_error
        lam = penalty(self.lam, len(leaves), len(cells))
        goals = np.ravel(y[:, None] == np.arange(leaves.n_outputs)).astype(np.float64)
        loss = make_loss(scale * means, goals, lam, np.repeat(sample_weight, leaves.n_outputs))
        solution = frank_wolfe(loss, len(cells), within=self.within, tol=1e-6, check=False)
        mean = CellMean(cells, solution.weights)
        if not isinstance(votes, Votes):
            return ByCell(mean, self.n_intervals)
        # With the weights in the leaves, predicting costs no more than without them.
        factors = (solution.weights / solution.weights.max())[cell]
        return VoteRule(scale_leaves(votes.values, factors), mean, solution)
