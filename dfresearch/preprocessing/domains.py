"""Two domains without the target's labels: a source and a target with the same columns.

`align_rows` moves the source's rows towards the target's, and `DomainAligner` offers that as a
transformer. `find_drift` tells whether the move repairs a change of measurement, or would spoil a
target that only holds other rows. `choose_view` and `link_neighbours` give the graph of nearest
neighbours over which self-training smooths its guesses.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import chi2, rankdata
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.neighbors import kneighbors_graph

from ..base import Array, Estimator, Rng
from ..table import Schema, as_pandas
from .images import EdgeHistograms, Paper, Shape, extent, largest_value, read_shape, to_images


@dataclass(repr=False, eq=False)
class DomainAligner(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Make source rows look as if they had been measured like the target's.

    Each numeric column gets the target's distribution of values, rank for rank. Images are
    instead shifted and stretched to the target's position and size, and given its tones. Text,
    categories and gaps stay as they are, and so do the target's rows.

    This assumes that both domains hold the same kinds of row, in roughly the same shares. If the
    target is another selection of rows, aligning does harm: :class:`~dfresearch.TransferDeepForest`
    tests for that first.

    Parameters
    ----------
    shape : tuple of int, "auto" or None, default="auto"
        As in :class:`~dfresearch.TransferDeepForest`. Rows that come unflattened are given back so.

    Attributes
    ----------
    shape_ : tuple of int or None
        The shape that was given, or that the rows came in.

    Notes
    -----
    A value x becomes G⁻¹(F(x)), where F and G are its column's cumulative distributions in the
    source and the target. That undoes any increasing change of the column.

    For images, read each domain's mean image as a distribution of ink, with a mean position μ and
    a standard deviation σ along each axis. The aligned image takes its value at position ξ from
    the source's position μ_S + (ξ − μ_T) σ_S / σ_T. So a blank margin that only one domain has
    disappears. The tones of all pixels are then matched together, as one column's would be.

    Examples
    --------
    >>> source, target = DomainAligner().align([[1.0], [3.0], [2.0]], [[30.0], [20.0], [10.0]])
    >>> source.ravel()
    array([10., 30., 20.])
    """

    shape: Sequence[int] | str | None = "auto"

    def align(self, X_source: Any, X_target: Any) -> tuple[Any, Any]:
        """Give rows to train on, and rows to predict.

        Parameters
        ----------
        X_source : array-like or DataFrame of shape (source rows, features)
        X_target : array-like or DataFrame of shape (target rows, features)

        Returns
        -------
        source, target : ndarray or DataFrame
            Copies of the same shapes, of which only the source has new values.
        """
        return self.fit_transform(X_source, X_target=X_target), self.transform(X_target)

    def fit(self, X: Any, y: Any = None, *, X_target: Any = None) -> Self:
        """Do as :meth:`fit_transform` does, and drop its result."""
        self.fit_transform(X, X_target=X_target)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, X_target: Any = None) -> Any:
        """Give the aligned source rows. A ``Pipeline`` trains its next step on these.

        Parameters
        ----------
        X : array-like or DataFrame of shape (source rows, features)
        y : None
            Ignored.
        X_target : array-like or DataFrame of shape (target rows, features)
            Pass it to a pipeline's ``fit`` as ``domainaligner__X_target``. Earlier steps do not
            transform it.

        Returns
        -------
        ndarray or DataFrame of shape (source rows, features)
        """
        self._start_fit()
        if X_target is None:
            warnings.warn("Without X_target, there is nothing to align with.", stacklevel=3)
        X = as_pandas(X)
        schema, source = Schema.learn(self, X)
        target = read_target(schema, source, X_target)
        self.shape_, image_shape = read_shape(self.shape, schema, source, target)
        self._schema = schema.with_shape(self.shape_)
        numeric = np.flatnonzero(schema.n_categories() == 0)
        aligned = align_rows(source, target, numeric, image_shape)
        if not isinstance(X, pd.DataFrame):
            return aligned.reshape(np.asarray(X).shape)
        frame = X.copy()
        for j in numeric.tolist():
            frame.isetitem(j, schema.decode(j, aligned[:, j]))
        return frame

    def transform(self, X: Any) -> Any:
        """Check (rows, features) of the *target* domain, and give a copy of them."""
        X = as_pandas(X)
        encoded = self._encode(X)
        if isinstance(X, pd.DataFrame):
            return X.copy()
        if self._schema.categories:
            return np.array(X, dtype=object)
        return encoded.reshape(np.asarray(X).shape).copy()


def read_target(schema: Schema, source: Array, X_target: Any) -> Array:
    """Encode the target's rows as the source's were. None stands for no rows."""
    try:
        return source[:0] if X_target is None else schema.encode(X_target)
    except ValueError as error:
        raise ValueError(f"X_target cannot be read like X: {error}") from error


def align_rows(source: Array, target: Array, numeric: Array, image_shape: Shape | None) -> Array:
    """Give a copy of the source in which the columns numbered in ``numeric`` are aligned."""
    aligned = source.astype(np.result_type(source, target, np.float32))
    if image_shape and len(target):
        ink = move_ink(aligned, target, image_shape)
        pixels, tones = to_images(aligned, image_shape), to_images(target, image_shape)
        for k in range(ink.shape[3]):
            pixels[..., k] = match_values(ink[..., k], tones[..., k])
    else:
        for j in numeric:
            aligned[:, j] = match_values(aligned[:, j], target[:, j])
    return aligned


def match_values(source: Array, target: Array) -> Array:
    """Give each source value the target value of the same rank. NaN stays NaN."""
    known = ~np.isnan(source)
    target = np.sort(target[~np.isnan(target)]).astype(np.float64)
    matched = source.astype(np.float64)
    if not (known.any() and len(target)):
        return matched
    ranks = (np.arange(known.sum()) + 0.5) * len(target) / known.sum()
    ranked = target[ranks.astype(int)]
    # Ties get the mean over their ranks, so that a rare value is not merged with a common one.
    _, which, counts = np.unique(source[known], return_inverse=True, return_counts=True)
    starts = np.cumsum(counts) - counts
    excess = np.add.reduceat(ranked - np.repeat(ranked[starts], counts), starts)
    matched[known] = (ranked[starts] + excess / counts)[which]
    return matched


def move_ink(source: Array, target: Array, shape: Shape) -> Array:
    """Shift and stretch all source images alike, so that their ink lies as the target's does."""
    ink = Paper.learn(source, shape).ink(source)
    centre, spread = extent(ink)
    goal, goal_spread = extent(Paper.learn(target, shape).ink(target))
    stretch = spread / goal_spread
    for axis in (0, 1):
        pixels = np.arange(ink.shape[axis + 1])
        origins = centre[axis] + stretch[axis] * (pixels - goal[axis])
        blend = np.maximum(1 - np.abs(origins[:, None] - pixels), 0)
        ink = np.moveaxis(np.tensordot(blend, ink, (1, axis + 1)), 0, axis + 1)
    # Rounding keeps equal tones tied, whatever the order of the sums above.
    return ink.astype(np.float32)


# Telling a drift from a selection. The limits were fitted to simulations and to other tables than
# those of the study `tldf-tables`.

N_COMPARED = 300  # Rows of each domain. Neighbours are nearer among more, so the limits assume it.
N_NEAREST = 3  # In a wide table, or on a grid, chance decides which single row is nearest.
SIGNIFICANCE = 0.005  # The chance that a column which says nothing of the classes seems to.
LEAST_RELEVANCE = 0.2  # Of the mean. A row number can reach less by chance, or by a slow trend.
LONG_MOVE = 0.5  # Of a column's variance. A shorter one cannot decide the verdict alone.
TOUCHING = 0.1  # In standard deviations: two ranges that end this near each other were cut apart.
LEAST_GAIN = 0.01  # Of the variance. Aligning gains less by copying the target's very values.
MOST_AGAINST = 0.125  # Unless its edge is sharp, a selection has more rows against aligning.
MOST_RISK = 0.07  # Few rows lie along a sharp edge, so a longer move must have fewer against it.
NEXT_TO_NONE = 0.03  # Fewer rows than lie along the sharpest edge.
LEAST_REMAINDER = 0.1  # Of the variance. Sampling leaves less between aligned domains.


def find_drift(
    source: Array, y: Array, aligned: Array, target: Array, are_images: bool
) -> tuple[bool, bool]:
    """Tell whether the measurements have drifted, and whether self-training has work left to do.

    After a drift nearly every target row is nearer to the aligned source than to the source as it
    was. A selection leaves many target rows among real source rows, and those are against aligning.
    Since the rows of a wide domain are all nearest to the middle of a narrow one, the source's rows
    are asked in the same way, and prevail if next to none is against.

    Images always gain from self-training. A table's classes seldom form clean clusters, so there it
    pays only after a drift that aligning does not wholly undo.
    """
    source, aligned, target = comparable(source, y, aligned, target)
    variance = np.sum(source.var(axis=0) + target.var(axis=0)) / 2
    against = share_against(target, source, aligned, variance)
    # One stretch and one change of tones are too few to make a selection look alike.
    if are_images:
        return against < 2 * MOST_AGAINST, True

    move = np.sum((aligned - source) ** 2) / len(source)
    if against >= MOST_AGAINST or against * move > MOST_RISK * variance:
        moved_back = align_rows(target, source, np.arange(source.shape[1]), None)
        if share_against(source, target, moved_back, source.var(axis=0).sum()) > NEXT_TO_NONE:
            return False, False
    # A row's own domain offers it no more neighbours than the other, and itself is skipped.
    remainder = distance(target, aligned) - distance(target, target[: len(source) + 1], skip=1)
    return True, bool(remainder.mean() > LEAST_REMAINDER * variance)


def share_against(rows: Array, old: Array, new: Array, variance: float) -> float:
    """Give the share of ``rows`` to which another domain comes no nearer by moving."""
    return float(np.mean(distance(rows, old) - distance(rows, new) <= LEAST_GAIN * variance))


def distance(rows: Array, others: Array, skip: int = 0) -> Array:
    """Give each row's mean squared distance to its nearest ``others``, but the first ``skip``."""
    squares = np.sort(cdist(rows, others, "sqeuclidean"))
    return squares[:, skip : skip + N_NEAREST].sum(axis=1) / N_NEAREST


def comparable(source: Array, y: Array, aligned: Array, target: Array) -> list[Array]:
    """Give some rows of the three tables, with the columns scaled by how much they should count.

    Half of the weight goes by relevance to the source's labels, and half equally. A column that
    moves far gets none if it is irrelevant, like a timestamp, or if one cut in it made the domains.
    """
    shares = relevance(source, y)
    rng = np.random.RandomState(0)  # The verdict on a pair of tables should not depend on a seed.
    some = rng.permutation(len(source))[:N_COMPARED]
    target = target[rng.permutation(len(target))[:N_COMPARED]]
    both = np.vstack([source[some], target])
    source, aligned, target = (standardise(X, both) for X in (source[some], aligned[some], target))
    moves = np.mean((aligned - source) ** 2, axis=0)
    gaps = np.maximum(source.min(0) - target.max(0), target.min(0) - source.max(0))
    was_cut = np.abs(gaps) < TOUCHING * np.minimum(source.std(0), target.std(0))
    counts = (moves < LONG_MOVE) | ((shares > LEAST_RELEVANCE) & ~was_cut)
    return [X * counts * np.sqrt(1 + shares) for X in (source, aligned, target)]


def relevance(X: Array, y: Array) -> Array:
    """Give the part of each column's Kruskal-Wallis statistic that is beyond chance, with mean one.

    If no column tells the classes apart by itself, all are equally relevant.
    """
    ranks = to_ranks(X)
    ranks = standardise(ranks, ranks)
    classes = np.unique(y)
    statistic = sum(np.sum(y == c) * ranks[y == c].mean(axis=0) ** 2 for c in classes)
    excess = np.fmax(statistic - chi2.isf(SIGNIFICANCE, len(classes) - 1), 0)
    return excess / excess.mean() if excess.any() else np.ones(X.shape[1])


def standardise(X: Array, reference: Array) -> Array:
    """Give standard scores by the columns of ``reference``. Gaps and constants become zero."""
    values = np.ma.masked_invalid(reference.astype(np.float64))
    unit = np.abs(values).max(axis=0)  # So that no square overflows.
    values = values / unit
    spread = np.ma.masked_less(values.std(axis=0), 1e-12)
    return ((np.ma.masked_invalid(X) / unit - values.mean(axis=0)) / spread).filled(0)


def to_ranks(X: Array) -> Array:
    """Give each value's rank in its column, as a share. A gap gets one half."""
    return np.nan_to_num(rankdata(X, axis=0, nan_policy="omit") / len(X), nan=0.5)


# Linking rows to their nearest neighbours, in the view in which neighbours share their labels.

N_NEIGHBOURS = 10  # Enough to outvote a wrong guess, and fewer than a small class has rows.
TIE_BREAKER = 1e-4  # Far below any real distance between rows whose values are within [-1, 1].
ONE_SIDED = 0.1  # The worth of a link that only one end wants. Such links join different clusters.
N_JUDGED = 2000  # Source rows on which views are compared; the search for neighbours is quadratic.
CLOSE_CONTEST = 0.05  # Invariance is worth more across domains than within one, so it wins these.
MOST_TRUST = 0.95  # At 1, a row's own votes would count for nothing.


def to_values(X: Array) -> Array:
    """Give the values within [-1, 1], all on one scale. A gap gets zero."""
    return np.nan_to_num(X.astype(np.float64) / largest_value(X))


def to_edges(X: Array, shape: Shape, upright: bool) -> Array:
    edges = EdgeHistograms(shape, upright=upright)
    return edges.set_output(transform="default").fit_transform(X)


TABLE_VIEWS = [to_values, to_ranks]


def choose_view(X: Array, y: Array, shape: Shape | None, rng: Rng) -> tuple[Callable, float]:
    """Give a function that describes such numeric rows, and how far to trust their neighbours."""
    if X.shape[1] == 0 or len(y) < 2:
        return to_values, 0.0
    edges = [partial(to_edges, shape=shape, upright=upright) for upright in (True, False) if shape]
    views: list[Callable] = [*edges, *TABLE_VIEWS]  # The most invariant come first.
    some = rng.permutation(len(y))[:N_JUDGED]
    trust = {view: _agreement(link_neighbours(view(X[some])), y[some]) for view in views}
    chosen = next(view for view in views if trust[view] >= max(trust.values()) - CLOSE_CONTEST)
    return chosen, trust[chosen]


def link_neighbours(Z: Array) -> sparse.csr_array:
    """Give (rows, rows) weights on each row's neighbours, which sum to one."""
    n = len(Z)
    k = min(N_NEIGHBOURS, n - 1)
    # Unequal lengths in an extra column break ties, which threads would otherwise decide.
    Z = np.column_stack([Z, TIE_BREAKER * np.sqrt(np.arange(n) / n)])
    links = sparse.csr_array(kneighbors_graph(Z, k))
    links.data = np.tile(np.arange(1, k + 1) ** -0.5, n)  # Each row lists its nearest first.
    links = links.minimum(links.T) + ONE_SIDED * (links + links.T)
    return sparse.csr_array(links / links.sum(axis=1)[:, None])


def _agreement(links: sparse.csr_array, y: Array) -> float:
    """Tell how often neighbours share a label, from 0 (as by chance) to nearly 1."""
    pairs = links.tocoo()
    same = pairs.data @ (y[pairs.row] == y[pairs.col]) / len(y)
    chance = np.sum((np.bincount(y) / len(y)) ** 2)
    return float(np.clip((same - chance) / (1 - chance + 1e-12), 0, MOST_TRUST))
