"""Multi-grained scanning: forests that slide over a sequence or an image."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from math import prod
from typing import Any, Self, cast

import numpy as np
from sklearn.base import TransformerMixin, clone
from sklearn.utils.random import sample_without_replacement
from sklearn.utils.validation import check_is_fitted

from .. import checks
from ..base import Array, ProgressBar, Rng, make_rng
from ..folds import Folds, SeenRows, check_folds, make_folds, read_cv, rows_by_fold
from ..forest import Rows, WithSplits, check_n_trees
from ..preprocessing.images import Layout, slide
from ..splits import CompletelyRandom, Patch, Splits
from ..table import Schema, quietly
from ..threads import run_in_threads, slices
from ..trees.storage import lay_out
from .cascade import Level, Member, Progress


@dataclass(frozen=True, eq=False)
class Grain:
    """One window size, and the forests that read it."""

    layout: Layout
    size: tuple[int, ...]
    stride: tuple[int, ...]
    pool: tuple[int, ...]
    level: Level

    @property
    def positions(self) -> tuple[int, ...]:
        axes = zip(self.layout.sides, self.size, self.stride, strict=True)
        return tuple((side - size) // stride + 1 for side, size, stride in axes)

    @property
    def cells(self) -> tuple[int, ...]:
        return tuple(-(-n // pool) for n, pool in zip(self.positions, self.pool, strict=True))

    def windows(self, X: Array) -> Array:
        """View X as (rows, *positions, *window), where a window has the axes of a row."""
        view, n = slide(self.layout.unflatten(X), self.size, self.stride), len(self.size)
        if self.layout.channel_axis is None:
            return view.squeeze(n + 1)
        return np.moveaxis(view, n + 1, n + 1 + self.layout.channel_axis)

    def scan(self, X: Array, fold: int | None) -> Array:
        """Give pooled vectors of shape (rows, features), from one fold's forests or all."""
        windows = np.ascontiguousarray(self.windows(X)).reshape(len(X) * prod(self.positions), -1)
        maps = self.level.vectors(windows, fold).reshape(len(X), *self.positions, -1)
        for axis, (n, pool) in enumerate(zip(self.positions, self.pool, strict=True), 1):
            starts = np.arange(0, n, pool)
            counts = np.diff(starts, append=n).reshape(-1, *[1] * (maps.ndim - axis - 1))
            maps = np.add.reduceat(maps, starts, axis) / counts
        return maps.reshape(len(X), -1)


@dataclass(repr=False, eq=False)
class MultiGrainedScanner(TransformerMixin, WithSplits):
    """Describe a sequence or an image by the class vectors of its windows, as gcForest does.

    Every window inherits the label of its row. For each window size, a completely random forest
    and one with ``splits`` learn those labels. Their class vectors at all positions, averaged
    over neighbouring positions, are the new features.

    Parameters
    ----------
    shape : tuple of int, optional
        The shape that a row had before it was flattened in C order, with any number of axes.
        By default the shape that the rows come in. A flat row is one sequence, with a warning if
        it has as many columns as a square image of at least 8×8.
    windows : list of int or of tuple, optional
        The window sizes: ``[7, (10, 14)]`` is a square and a rectangle. A window takes all
        channels, so sizes leave that axis out. By default a third and a half of each side.
    stride : int or tuple of int, optional
        The step between windows. The default leaves at most a few hundred positions: it is 2
        for 28 × 28 images, and 1 for smaller ones.
    pool : int or tuple of int, default=2
        Average this many positions along each axis; the last group may be smaller. 1 keeps all.
    channel_axis : int, None or "auto", default="auto"
        The axis of ``shape`` along which windows do not slide. ``"auto"`` looks at shapes with
        three axes, and takes the last, or else the first, if it has at most four entries. If the
        rows come with two axes and no ``shape`` is set, they are a series, with channels on the
        shorter axis, if that is at most a quarter of the longer, or under half and under 8.
    n_estimators : int, default=20
        Trees in each forest, in each fold.
    splits : a kind of split from :mod:`dfresearch.splits`, optional
        ``None`` is ``Axis()``. The ``shape`` of a ``Patch`` is replaced by that of each window.
    min_samples_leaf : int, default=5
        The least number of windows in a leaf.
    max_windows : int or None, default=50000
        A forest grows on a sample of this many windows; ``None`` takes all.
    cv : int or splitter, default=3
        Folds, each of whole rows, as in :class:`DeepForestClassifier`. A training row is scanned
        by the forests that saw none of its windows, and a new row by all.
    n_jobs, random_state, verbose
        As in :class:`ForestClassifier`.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    shape_ : tuple of int
        The shape that was given or assumed.
    channel_axis_ : int or None
        The axis of ``shape_`` that was taken for channels.
    map_shapes_ : list of tuple
        For each window size, the shape (cells along each axis..., 2 forests, classes) of its
        block of the output.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> scanner = MultiGrainedScanner((8, 8), windows=[5], n_estimators=5, random_state=0)
    >>> scanner.fit_transform(X[:100], y[:100]).shape
    (100, 80)
    >>> scanner.map_shapes_
    [(2, 2, 2, 10)]
    """

    _learned_last = "map_shapes_"
    _learned = ("classes_", "map_shapes_", "_grains", "_seen")
    _seen = cast(SeenRows | None, None)

    shape: Sequence[int] | None = None
    windows: Sequence[int | Sequence[int]] | None = None
    _: KW_ONLY
    stride: int | Sequence[int] | None = None
    pool: int | Sequence[int] = 2
    channel_axis: int | str | None = "auto"
    n_estimators: int = 20
    splits: Splits | None = None
    min_samples_leaf: int = 5
    max_windows: int | None = 50_000
    cv: Any = 3
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def channel_axis_(self) -> int | None:
        return self._grains[0].layout.channel_axis

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Grow the forests on a sample of the windows.

        Parameters
        ----------
        X : array-like of shape (rows, features) or (rows, ...)
        y : array-like of shape (rows,)
        sample_weight : array-like of shape (rows,), optional
            Windows inherit their row's weight. A row of weight zero has no effect.
        groups : array-like of shape (rows,), optional
            As in :meth:`DeepForestClassifier.fit`.

        Returns
        -------
        self
        """
        self._fit(X, y, sample_weight, groups)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None
    ) -> Array:
        """Fit, and give the training rows' out-of-fold features. A ``Pipeline`` calls this.

        ``fit(X, y).transform(X)`` differs, and leaks the labels to whatever is trained on it.

        Parameters
        ----------
        X, y, sample_weight, groups
            As in :meth:`fit`.

        Returns
        -------
        ndarray of shape (rows, new features)
        """
        rows, folds = self._fit(X, y, sample_weight, groups)
        counted = rows.weight > 0
        kept = np.flatnonzero(counted)
        readers = {fold: kept[test] for fold, test in enumerate(folds.test)}
        features = self._scan(rows.X, readers | {None: np.flatnonzero(~counted)})
        if len(untested := kept[folds.count_tests() == 0]):
            shares = rows.take(counted).take(folds.train[0]).mean_goal()
            features[untested] = np.resize(shares, features.shape[1])
        return features

    def transform(self, X: Any) -> Array:
        """Scan new rows, a few at a time.

        Parameters
        ----------
        X : array-like of shape (rows, features) or (rows, ...)

        Returns
        -------
        ndarray of shape (rows, new features)
            In float32: one flattened block for each entry of ``map_shapes_``.
        """
        X = self._encode(X)
        return self._scan(X, rows_by_fold(self._seen, X))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns of :meth:`transform`; shape (new features,)."""
        check_is_fitted(self)
        names = [
            f"window{w}_at{'x'.join(map(str, cell))}_forest{forest}_{self.classes_[c]}"
            for w, shape in enumerate(self.map_shapes_)
            for *cell, forest, c in np.ndindex(shape)
        ]
        return np.array(names, object)

    def _read_layout(self, X: Array) -> Layout:
        """Find the rows' axes, and have new rows checked as these are."""
        if self._schema.categories:
            raise ValueError("Windows slide over numbers, but X has text or categorical columns.")
        layout = Layout.read(self.shape, self.channel_axis, self._schema, X.shape[1:])
        schema = self._schema.with_shape(layout.shape)
        self._schema = replace(schema, takes_nan=self._allows_nan())
        with quietly():  # The sample of windows might miss a gap that the splits refuse.
            self._schema.encode(X)
        self.shape_ = layout.shape
        return layout

    def _plan(self, layout: Layout) -> list[Grain]:
        sides, windows, stride = layout.sides, self.windows, self.stride
        if windows is None:
            windows = sorted({tuple(max(1, side // k) for side in sides) for k in (3, 2)})
        if stride is None:
            stride = max(1, int((prod(sides) / 196) ** (1 / len(sides)) + 1e-9))
        if not (sizes := checks.as_tuple(windows)):
            raise ValueError("windows must hold at least one size.")
        steps = layout.counts("stride", stride), layout.counts("pool", self.pool)
        return [Grain(layout, layout.window(w), *steps, Level([])) for w in sizes]

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> tuple[Rows, Folds]:
        """Give all the rows, and the folds of those of positive weight."""
        self._start_fit(X, y=y, sample_weight=sample_weight, groups=groups)
        check_folds(self.cv)
        self._schema, numbers = Schema.learn(self, X, sample_weight)
        self.classes_, labels = checks.labels(y, len(numbers))
        n_classes = len(self.classes_)
        everything = Rows(numbers, labels, checks.weights(sample_weight, len(numbers)), n_classes)
        plan = self._plan(self._read_layout(numbers))
        map_shapes = [(*grain.cells, 2, n_classes) for grain in plan]
        self._check_room(map_shapes, len(numbers), "Raise stride or pool.")
        cv, rows = read_cv(self.cv, (X, y, groups), everything, self.random_state)
        rng = make_rng(self.random_state)
        folds = make_folds(cv, rows, rng).training_on_all()

        total = 2 * check_n_trees(self.n_estimators) * len(folds) * len(plan)
        self._grains = []
        with ProgressBar(total=total, unit="tree", disable=not self.verbose) as bar:
            for grain in plan:
                pairs = [self._grow(grain, rows, train, rng, bar.update) for train in folds.train]
                level = Level([list(members) for members in zip(*pairs, strict=True)])
                self._grains.append(replace(grain, level=level))
        self._seen = SeenRows.learn(rows, folds, rows.goals())  # Only their folds will be read.
        self.map_shapes_ = map_shapes
        self._finish_fit()
        return everything, folds

    def _check_room(self, map_shapes: list[tuple[int, ...]], n_rows: int, advice: str) -> None:
        width = sum(map(prod, map_shapes))
        what = f"{width:,} features for each of {n_rows:,} rows"
        checks.memory(4 * n_rows * width, what, advice, len(self.classes_))

    def _grow(
        self, grain: Grain, rows: Rows, train: Array, rng: Rng, progress: Progress
    ) -> list[Member]:
        """Grow the two forests on a sample of the windows of a fold's (rows,) training mask."""
        shape = int(train.sum()), *grain.positions
        n = prod(shape)
        most = n if self.max_windows is None else checks.count("max_windows", self.max_windows)
        drawn = np.sort(sample_without_replacement(n, min(n, most), random_state=rng))
        row, *position = np.unravel_index(drawn, shape)
        row = np.flatnonzero(train)[row]
        windows = grain.windows(rows.X)[(row, *position)]
        splits = self.splits
        if isinstance(splits, Patch):
            splits = clone(splits).set_params(shape=windows.shape[1:])
        sample = Rows(windows.reshape(len(row), -1), rows.y[row], rows.weight[row], rows.n_classes)
        random = self._recipe(splits=CompletelyRandom())
        greedy = self._recipe(splits=splits, bootstrap=True)
        grown = [recipe.grow(sample, rng, progress) for recipe in (random, greedy)]
        return [Member(lay_out(forest.trees)) for forest in grown]

    def _scan(self, X: Array, readers: dict[Any, Array]) -> Array:
        """Have each fold scan its rows, and average where a row has several."""
        self._check_room(self.map_shapes_, len(X), "Transform fewer rows at a time.")
        n_scans = np.bincount(np.concatenate(list(readers.values())), minlength=len(X))
        out = np.zeros((len(X), sum(map(prod, self.map_shapes_))), np.float32)
        # A batch's windows, leaves and vectors take some tens of megabytes.
        per_window = self.n_estimators + 4 * len(self.classes_)
        cost = max(prod(g.positions) * (prod(g.size) + per_window) for g in self._grains)
        step = max(1, 2**22 // cost)

        def scan(fold: int | None, rows: Array) -> int:
            maps = np.hstack([grain.scan(X[rows], fold) for grain in self._grains])
            out[rows] += maps / n_scans[rows, None]
            return len(rows)

        with ProgressBar(total=n_scans.sum(), unit="row", disable=not self.verbose) as bar:
            for fold, rows in readers.items():
                batches = [rows[some] for some in slices(len(rows), step)]
                for n_rows in run_in_threads(partial(scan, fold), batches, self.n_jobs):
                    bar.update(n_rows)
        return out
