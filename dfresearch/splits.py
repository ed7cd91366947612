"""The kinds of split.

Every split is a threshold on a projection of the features, and the kinds differ only in how
they draw projections. A categorical column is never part of a projection: it is split on its
own, into two sets of categories.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import pdtr
from sklearn.base import BaseEstimator

from . import checks
from .base import Array
from .table import NO_NAN, Schema
from .trees import projections
from .trees.bagging import Samplers
from .trees.columns import Columns
from .trees.projections import Sampler
from .trees.storage import Terms

__all__ = ["Axis", "CompletelyRandom", "Graph", "Oblique", "Patch", "Projections", "SparseOblique"]


# What the kinds of split share, and how a forest turns one into samplers for the grower.


class Training(NamedTuple):
    """What a kind of split may know about the forest that is to be grown."""

    columns: Columns
    y: Array  # (rows,) class numbers or targets
    count_candidates: Callable[[int], int]  # `max_features`, given how many there are to draw
    allowed: Array  # The columns that may be drawn: all, except in some levels of the blend.


class Splits(BaseEstimator):
    threshold: str
    _takes_nan = True
    _n_appended = 0  # How many of the last columns are a cascade's class vectors.

    def _samplers(self, training: Training) -> Samplers:
        """Check the parameters against the data, and put them in the grower's terms."""
        raise NotImplementedError

    def _sampler(self, kind: int, training: Training, **fields: Any) -> Sampler:
        checks.choice("threshold", self.threshold, ["best", "random"])
        n_candidates = training.count_candidates(training.columns.n_features)
        return Sampler(kind, n_candidates, self.threshold == "random", training.allowed, **fields)

    def _row_shape(self) -> tuple[int, ...] | None:
        """Give the axes that the splits take a row to have, if they have any."""
        return None

    def _n_own(self, columns: Columns) -> int:
        """Count the columns that the user gave."""
        return columns.n_features - self._n_appended

    def _directions(self, kind: int, training: Training, scale: bool, n: Any = None) -> Sampler:
        """Weigh the numeric columns, or those among the first n. Without any, take single ones."""
        checks.flag("scale", scale)
        columns = training.columns
        numeric = np.intersect1d(np.flatnonzero(columns.n_categories[:n] == 0), training.allowed)
        if len(numeric) == 0:
            return self._sampler(projections.AXIS, training)
        units = columns.spreads() if scale else np.ones(columns.n_features)
        return self._sampler(kind, training, max_terms=len(numeric), combined=numeric, scale=units)

    def _sums(self, kind: int, training: Training, axes: list[tuple], max_terms: int) -> Samplers:
        """Sum neighbours among the user's columns. Each of ``axes`` is a `projections.EXTENT`."""
        own = np.arange(self._n_own(training.columns))
        if training.columns.n_categories[own].any():
            raise ValueError(f"{self!r} sums columns, so X cannot have text or categorical ones.")
        sampler = self._sampler(kind, training, max_terms=max_terms, combined=own)
        return Samplers(sampler._replace(extents=np.array(axes, projections.EXTENT)))


def make_samplers(splits: Any, training: Training) -> Samplers:
    if not isinstance(splits, Splits):
        raise ValueError(
            "splits must be one of dfresearch.splits, like Axis(), or Projections(draw) for a "
            f"kind of your own; got {splits!r}."
        )
    return splits._samplers(training)


def before_vectors(splits: Any, n_appended: int) -> Any:
    """Give splits that know the last columns of a table to be class vectors."""
    if not (n_appended and isinstance(splits, Splits)):
        return splits
    informed = copy(splits)
    informed._n_appended = n_appended
    return informed


def for_splits(schema: Schema, all_splits: list[Any]) -> Schema:
    """Check the rows' axes against the splits' own, and have new rows checked as theirs are."""
    for splits in all_splits:
        expected = splits._row_shape() if isinstance(splits, Splits) else None
        if expected and schema.row_shape and expected != schema.row_shape:
            raise ValueError(f"Each row of X has shape {schema.row_shape}, unlike {splits!r}.")
        schema = schema.with_shape(expected)
    return replace(schema, takes_nan=all(map(takes_nan, all_splits)))


def takes_nan(splits: Any) -> bool:
    return not isinstance(splits, Splits) or splits._takes_nan


# Splits on one column.


@dataclass(repr=False, eq=False)
class Axis(Splits):
    """Split on one feature, as random forests and extra trees do.

    Parameters
    ----------
    threshold : {"best", "random"}, default="best"
        The best of all thresholds on each candidate, or one drawn uniformly from its range in
        the node. ``"random"`` with ``bootstrap=False`` gives extra trees.

    Examples
    --------
    >>> from dfresearch import ForestClassifier
    >>> extra_trees = ForestClassifier(splits=Axis(threshold="random"), bootstrap=False)
    """

    threshold: str = "best"

    def _samplers(self, training: Training) -> Samplers:
        there = training.columns.n_features
        wanted = training.count_candidates(there)
        if wanted > there:
            raise ValueError(f"max_features asks for {wanted} features, but X has {there}.")
        return Samplers(self._sampler(projections.AXIS, training))


class CompletelyRandom(Splits):
    """Split one random non-constant feature at a uniform threshold, ignoring ``max_features``.

    Examples
    --------
    >>> from dfresearch import ForestClassifier
    >>> forest = ForestClassifier(splits=CompletelyRandom(), bootstrap=False)
    """

    def _samplers(self, training: Training) -> Samplers:
        return Samplers(Sampler(projections.AXIS, 1, random_threshold=True, pool=training.allowed))


# Splits along random directions.


@dataclass(repr=False, eq=False)
class Oblique(Splits):
    """Split along a random direction that involves every numeric feature.

    Parameters
    ----------
    scale : bool, default=True
        Divide each weight by its feature's standard deviation, so that units do not matter.
    threshold : {"best", "random"}, default="best"
        As in :class:`Axis`.

    Examples
    --------
    >>> from dfresearch import ForestClassifier
    >>> forest = ForestClassifier(splits=Oblique())
    """

    _takes_nan = False

    scale: bool = True
    threshold: str = "best"

    def _samplers(self, training: Training) -> Samplers:
        columns = training.columns
        if (columns.has_missing & (columns.n_categories == 0)).any():
            raise ValueError(NO_NAN)
        return Samplers(self._directions(projections.DENSE, training, self.scale))


@dataclass(repr=False, eq=False)
class SparseOblique(Splits):
    """Split on a few features, added or subtracted (SPORF).

    Parameters
    ----------
    density : float, default=2.0
        The mean number of features in a projection or, below 1, their share of the numeric
        columns. The number itself is one plus a Poisson variable.
    scale : bool, default=True
        Divide each weight by its feature's standard deviation, so that units do not matter.
    threshold : {"best", "random"}, default="best"
        As in :class:`Axis`.

    Examples
    --------
    >>> from dfresearch import ForestClassifier
    >>> forest = ForestClassifier(splits=SparseOblique(density=3), max_features=1.0)
    """

    density: float = 2.0
    scale: bool = True
    threshold: str = "best"

    def _samplers(self, training: Training) -> Samplers:
        checks.number("density", self.density, zero=False)
        sampler = self._directions(projections.SPARSE, training, self.scale)
        mean = self.density if self.density >= 1 else self.density * sampler.max_terms
        cdf = pdtr(np.arange(sampler.max_terms), max(mean - 1.0, 0.0))
        most = min(sampler.max_terms, int(np.searchsorted(cdf, 1 - 1e-9)) + 1)
        return Samplers(sampler._replace(size_cdf=cdf, max_terms=most))


# Splits on sums of neighbouring columns: in an image, a series or a graph.


@dataclass(repr=False, eq=False)
class Patch(Splits):
    """Split on the sum over a random box of neighbouring features (MORF).

    Parameters
    ----------
    shape : tuple of int
        The shape that a row had before it was flattened in C order: ``(28, 28)`` for an image,
        ``(100,)`` for a time series, ``(32, 32, 3)`` with colour channels.
    min_size : int or tuple of int, default=1
        The least side of a box, for all axes or for each.
    max_size : int or tuple of int, optional
        The greatest. By default the square root of the axis's length, rounded down, but at
        least 2.
    wrap : bool or tuple of bool, default=False
        Which axes are rings, whose last position neighbours the first.
    ordered : bool or tuple of bool, default=True
        On an axis that is not ordered, such as channels, a box takes any subset of positions.
    threshold : {"best", "random"}, default="best"
        As in :class:`Axis`.

    Examples
    --------
    >>> images = Patch(shape=(28, 28), max_size=3)
    >>> three_signals = Patch(shape=(3, 100), max_size=(2, 20), ordered=(False, True))
    """

    shape: Sequence[int]
    min_size: int | Sequence[int] = 1
    max_size: int | Sequence[int] | None = None
    wrap: bool | Sequence[bool] = False
    ordered: bool | Sequence[bool] = True
    threshold: str = "best"

    def _row_shape(self) -> tuple[int, ...] | None:
        is_shape = isinstance(self.shape, list | tuple) and len(self.shape) > 1
        return tuple(self.shape) if is_shape else None

    def _samplers(self, training: Training) -> Samplers:
        shape = checks.shape(self.shape, self._n_own(training.columns))
        names = ("min_size", "max_size", "wrap", "ordered")
        settings = [checks.per_axis(name, getattr(self, name), shape) for name in names]
        axes = []
        for length, least, most, wrap, ordered in zip(shape, *settings, strict=True):
            least = checks.count("min_size", least)
            most = max(least, min(length, 2), int(length**0.5)) if most is None else most
            if checks.count("max_size", most, least) > length:
                raise ValueError(f"A patch of side {most} does not fit in shape {self.shape}.")
            order = projections.RING if checks.flag("wrap", wrap) else projections.BOUNDED
            order = order if checks.flag("ordered", ordered) else projections.UNORDERED
            axes.append((length, least, int(most), order))
        largest = prod(most for _, _, most, _ in axes)
        return self._sums(projections.PATCH, training, axes, largest)


@dataclass(repr=False, eq=False)
class Graph(Splits):
    """Split on the total weight of some edges, in rows that are flattened adjacency matrices.

    Parameters
    ----------
    n_nodes : int
        The number of nodes, so that ``X`` has ``n_nodes ** 2`` columns.
    min_size : int, default=2
        The least number of nodes drawn.
    max_size : int, optional
        The greatest. By default the square root of ``n_nodes``, rounded up.
    kind : {"both", "subgraph", "star"}, default="both"
        Sum all edges among the nodes drawn, or those that join one of them to the others, or
        toss a coin for each candidate. Edges count in both directions; loops do not count.
    threshold : {"best", "random"}, default="best"
        As in :class:`Axis`.

    Examples
    --------
    >>> triangles = Graph(n_nodes=30, min_size=3, max_size=3, kind="subgraph")
    """

    n_nodes: int
    min_size: int = 2
    max_size: int | None = None
    kind: str = "both"
    threshold: str = "best"

    def _row_shape(self) -> tuple[int, ...]:
        return (self.n_nodes, self.n_nodes)

    def _samplers(self, training: Training) -> Samplers:
        checks.choice("kind", self.kind, list(projections.ON_GRAPHS))
        n_nodes = checks.count("n_nodes", self.n_nodes, 2)
        least = checks.count("min_size", self.min_size, 2)
        most = max(least, int(np.ceil(n_nodes**0.5))) if self.max_size is None else self.max_size
        most = checks.count("max_size", most, least)
        if most > n_nodes:
            raise ValueError(f"Cannot draw {most} nodes from a graph of {n_nodes}.")
        if (n_own := self._n_own(training.columns)) != n_nodes**2:
            raise ValueError(f"{self!r} needs {n_nodes**2} columns, but X has {n_own}.")
        nodes = n_nodes, least, most, projections.UNORDERED
        return self._sums(projections.ON_GRAPHS[self.kind], training, [nodes], most * (most - 1))


# A kind of split of one's own.

LARGEST_SUM = 1e307  # The difference of two such values still fits in float64.


@dataclass(repr=False, eq=False)
class Projections(Splits):
    """Split on projections of your own, which are drawn once for each tree.

    Each node tries ``max_features`` of them, and more if none of those can split it. ``"sqrt"``
    and shares are taken of their number, and ``max_features=None`` tries them all.

    Parameters
    ----------
    draw : callable, or a matrix of shape (projections, features)
        ``draw(X, y, rng)`` returns such a matrix, dense or sparse. Each of its rows is a
        projection, and rows of zeros are dropped. A fixed matrix serves every tree.

        - ``X`` (rows, features) holds the rows that the tree drew, each as often as it was drawn,
          in float64 with NaN for gaps. A projection of a gap is a gap.
        - ``y`` (rows,) holds their positions in ``classes_``, or a regressor's targets.
        - ``rng`` is the tree's own ``numpy.random.RandomState``. Use no other, and a seed gives
          the same forest with any ``n_jobs``.
    threshold : {"best", "random"}, default="best"
        As in :class:`Axis`.

    Notes
    -----
    Only numeric columns are projected, so ``X`` and the matrix leave out text and categorical
    ones, and a cascade's class vectors. Each of those joins the candidates on its own. A fixed
    matrix may also keep a column of zeros for each categorical column.

    To pickle a model, ``draw`` must be a function with a name. A packed model does not need it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfresearch import ForestClassifier
    >>> def principal_axes(X, y, rng):
    ...     return np.linalg.svd(X - X.mean(axis=0), full_matrices=False).Vh
    >>> forest = ForestClassifier(10, Projections(principal_axes), random_state=0)
    >>> len(forest.fit(*load_iris(return_X_y=True)).describe().features[0])
    4
    """

    draw: Any
    threshold: str = "best"

    def _samplers(self, training: Training) -> Samplers:
        columns = training.columns
        n_own = self._n_own(columns)
        blank = self._directions(projections.MATRIX, training, scale=True, n=n_own)
        numeric = blank.combined
        if len(numeric) == 0:
            return Samplers(blank)
        sizes = [np.fmax.reduce(np.abs(columns.column(j), dtype=float), initial=0) for j in numeric]
        others = np.delete(np.arange(columns.n_features), numeric)
        alone = Terms(np.arange(len(others) + 1), others, np.ones(len(others)))

        def with_matrix(given: Any, name: str) -> Sampler:
            sums = _read_sums(given, name, numeric, n_own, sizes)
            start, index, value = Terms.join([sums, alone])
            matrix = Terms(start.astype(np.uint32), index.astype(np.uint32), value)
            n_rows = len(start) - 1
            n_candidates = min(training.count_candidates(n_rows), n_rows)
            return blank._replace(matrix=matrix, pool=np.arange(n_rows), n_candidates=n_candidates)

        def for_tree(counts: Array, seed: int) -> Sampler:
            rows = np.repeat(np.arange(len(counts)), counts)
            X = np.array([columns.column(j)[rows] for j in numeric], np.float64).T
            rng = np.random.RandomState(divmod(seed, 2**32))
            return with_matrix(self.draw(X, training.y[rows], rng), "What draw returned")

        if callable(self.draw):
            return Samplers(blank, for_tree)
        return Samplers(with_matrix(self.draw, "The matrix of Projections"))


def _read_sums(given: Any, name: str, numeric: Array, n_own: int, sizes: list[float]) -> Terms:
    """Check a user's matrix, on which the kernels would trust anything, and give its rows.

    ``sizes`` holds the greatest absolute value in each of the ``numeric`` columns. ``n_own`` counts
    the categorical ones too.
    """
    wanted = f"{name} must be a matrix of real numbers, of shape (projections, features)"
    is_sparse = sparse.issparse(given) and np.isrealobj(given)
    array = given if is_sparse else checks.numbers(given, wanted)
    if array.ndim != 2:
        raise ValueError(f"{wanted}; got shape {array.shape}.")
    if array.shape[1] not in (len(numeric), n_own):
        raise ValueError(
            f"{name} has shape {array.shape}, but it needs a column for each of the "
            f"{len(numeric)} numeric features: (projections, {len(numeric)})."
        )

    matrix = sparse.csr_array(array.astype(np.float64))  # A copy, which the next lines may change.
    matrix.check_format()
    matrix.sum_duplicates()  # So that no row is longer than `max_terms`.
    matrix.eliminate_zeros()
    if matrix.shape[1] > len(numeric):
        if len(categorical := np.setdiff1d(matrix.indices, numeric)):
            column = f"column {categorical[0]}, which holds text or categories"
            raise ValueError(f"{name} gives weight to {column}.")
        matrix = matrix[:, numeric]

    if matrix.nnz == 0:
        raise ValueError(f"{name} has no projection: it needs a row that is not all zeros.")
    if not np.isfinite(matrix.data).all():
        raise ValueError(f"{name} has NaN or infinity. If X has gaps, allow for them.")
    if not (abs(matrix) @ sizes <= LARGEST_SUM).all():
        raise ValueError(f"{name} has weights so large that a projection could overflow.")
    start = np.unique(matrix.indptr)  # This drops the rows of zeros.
    return Terms(start, numeric[matrix.indices], matrix.data)
