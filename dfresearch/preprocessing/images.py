"""Rows that are flat series, images or volumes: their shape, windows, ink, edges and codes.

A row's shape comes from the axes of ``X`` or from ``shape=``, and never from its values. An image's
is (height, width), (height, width, channels) or (channels, height, width).
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial, reduce
from itertools import product
from math import isqrt, prod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from scipy.linalg import eigh
from scipy.sparse import coo_array
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from .. import checks
from ..base import Array, Estimator, Names, make_rng
from ..table import Schema
from ..threads import map_rows

Shape = tuple[int, ...]

MOST_CHANNELS = 4  # Red, green, blue and opacity.
LEAST_SIDE = 8  # A shorter side more likely counts channels than pixels.
LONG = 4  # A row with this many times more steps than channels is hardly a picture.


def known_shape(shape: Any, schema: Schema) -> Shape | None:
    """Give the shape that a user named, or else the one that X came in."""
    if shape is None:
        return schema.row_shape
    sides = checks.shape(shape, schema.n_features)
    if schema.row_shape and len(sides) > 1 and _squeezed(sides) != _squeezed(schema.row_shape):
        raise ValueError(f"Each row of X has shape {schema.row_shape}, but shape={sides}.")
    return sides


def _squeezed(shape: Shape) -> Shape:
    return tuple(side for side in shape if side > 1)


def is_series(shape: Shape) -> bool:
    """Tell whether rows look like (channels, steps) or (steps, channels)."""
    short, long = min(shape), max(shape)
    return len(shape) == 2 and (long >= LONG * short or (short < LEAST_SIDE and long > 2 * short))


def image_shape(shape: Any, schema: Schema) -> Shape | None:
    """Give `known_shape` if it is an image's. A narrow one counts only if a user named it."""
    sides = known_shape(shape, schema)
    if sides is None or len(sides) not in (2, 3) or (shape is None and is_series(sides)):
        return None
    height, width = sides[1:] if _has_channels_first(sides) else sides[:2]
    return sides if height > 1 and width > 1 else None


def warn_of_flat_images(schema: Schema, reading: str, confirmation: Shape | None) -> None:
    """Warn if rows that are not read as images have as many columns as a square image has."""
    for colours in [(), (3,)]:
        side = isqrt(schema.n_features // prod(colours))
        image = (side, side, *colours)
        if side >= LEAST_SIDE and prod(image) == schema.n_features:
            warnings.warn(
                f"{schema.owner} reads each row as {reading}, but it may be an image of a shape "
                f"such as {image}. If so, set shape or pass X unflattened, which is far more "
                f"accurate. If not, set shape={confirmation}.",
                stacklevel=4,
            )


def read_shape(
    shape: Any, schema: Schema, source: Array, target: Array
) -> tuple[Shape | None, Shape | None]:
    """Give the rows' shape, and the same again if they are images. "auto" takes X's own."""
    complete = not (schema.categories or np.isnan(source).any() or np.isnan(target).any())
    if shape is None or isinstance(shape, str):
        checks.choice("shape, unless a tuple,", shape, ["auto", None])
        if not (shape and complete):
            return None, None
        if schema.row_shape is None:
            warn_of_flat_images(schema, "a table's", None)
        shape = None
    if not complete:
        raise ValueError(
            "Rows with a shape cannot have categories or NaN. Use shape=None, or fill the "
            "gaps with dfresearch.proximity.ProximityImputer or another imputer."
        )
    return known_shape(shape, schema), image_shape(shape, schema)


def _has_channels_first(shape: Shape) -> bool:
    return len(shape) == 3 and shape[0] <= MOST_CHANNELS < shape[2]


def to_images(X: Array, shape: Shape) -> Array:
    """View flat rows as (rows, height, width, channels)."""
    images = X.reshape(len(X), *shape[:2], -1)
    return np.moveaxis(images, 1, 3) if _has_channels_first(shape) else images


# Sliding windows.


@dataclass(frozen=True)
class Layout:
    """What a row looked like before it was flattened."""

    shape: tuple[int, ...]
    channel_axis: int | None
    # A series' few channels, across which windows slide too, though each has its own unit.
    unit_axis: int | None = None

    @classmethod
    def read(cls, shape: Any, channel_axis: Any, schema: Schema, flat: Shape) -> "Layout":
        """Check the user's arguments. If neither ``shape`` nor X tells the axes, take ``flat``."""
        sides = known_shape(shape, schema) or flat
        n = len(sides)
        axes = range(-n, n) if n > 1 else []
        checks.choice(f"channel_axis, for shape={sides},", channel_axis, ["auto", None, *axes])
        if shape is None and n == 1:
            warn_of_flat_images(schema, "one series", flat)
        if channel_axis != "auto":
            return cls(sides, None if channel_axis is None else int(channel_axis) % n)
        if shape is None and is_series(sides):
            return cls(sides, sides.index(min(sides)))
        short = [axis for axis in (2, 0) if n == 3 and sides[axis] <= MOST_CHANNELS]
        return cls(sides, short[0] if short else None)

    @property
    def sides(self) -> tuple[int, ...]:
        """Give the lengths of the axes along which windows slide."""
        return tuple(side for axis, side in enumerate(self.shape) if axis != self.channel_axis)

    def counts(self, name: str, value: Any) -> tuple[int, ...]:
        """Read one count for all sliding axes, or one for each."""
        entries = checks.per_axis(name, value, self.sides)
        return tuple(checks.count(name, entry) for entry in entries)

    def window(self, value: Any) -> tuple[int, ...]:
        """Read a window's size along the sliding axes."""
        size = self.counts("A window's size", value)
        if any(a > b for a, b in zip(size, self.sides, strict=True)):
            raise ValueError(f"A window of size {size} does not fit in shape {self.sides}.")
        return size

    def unflatten(self, X: Array) -> Array:
        """Give (rows, *sides, channels), with one channel if there is no such axis."""
        images = X.reshape(len(X), *self.shape)
        if self.channel_axis is None:
            return images[..., None]
        return np.moveaxis(images, self.channel_axis + 1, -1)


def slide(images: Array, size: Shape, stride: Shape) -> Array:
    """View (rows, *sides, channels) as (rows, *positions, channels, *size), without a copy."""
    # NumPy's annotations forget that axis may be a tuple.
    axes: Any = tuple(range(1, len(size) + 1))
    view = sliding_window_view(images, size, axes)
    return view[(slice(None), *(slice(None, None, step) for step in stride))]


# An image's ink: what differs from its background.

TRACE = 1e-300  # Ink added everywhere, so that a blank image has a centre too.
LEAST_SPREAD = 0.5  # In pixels. It keeps ratios finite when all the ink lies on one line.


def largest_value(X: Array) -> float:
    """Give what to divide by, so that squares neither overflow nor vanish."""
    return np.nanmax(np.abs(X, dtype=np.float64), initial=0) or np.float64(1)


@dataclass(frozen=True, eq=False)
class Paper:
    """What some images are drawn on."""

    shape: Shape
    unit: float
    tone: Array  # (channels,) the usual value on the border, in that unit

    @classmethod
    def learn(cls, X: Array, shape: Shape) -> "Paper":
        unit = largest_value(X)
        images = to_images(X, shape)
        border = np.ones(images.shape[1:3], bool)
        border[1:-1, 1:-1] = False
        pixels = images[:, border].astype(np.float64) / unit
        return cls(shape, unit, np.median(pixels, axis=(0, 1)))

    def ink(self, X: Array) -> Array:
        """Give (rows, height, width, channels) images less the paper's tone."""
        return to_images(X, self.shape).astype(np.float64) / self.unit - self.tone


def extent(images: Array) -> tuple[Array, Array]:
    """Give the centre and the standard deviation of the mean ink, down and across."""
    ink = np.abs(images).mean(axis=(0, 3)) + TRACE
    places = np.indices(ink.shape).reshape(2, -1)
    shares = ink.ravel() / ink.sum()
    centre = places @ shares
    spread = np.sqrt((places - centre[:, None]) ** 2 @ shares)
    return centre, np.maximum(spread, LEAST_SPREAD)


def set_upright(images: Array) -> Array:
    """Shear each (height, width) image until its ink does not lean."""
    which, down, across = np.indices(images.shape)
    ink = np.abs(images) + TRACE
    mean = partial(np.average, axis=(1, 2), weights=ink, keepdims=True)
    height = down - mean(down)
    lean = mean(height * across) / np.maximum(mean(height**2), LEAST_SPREAD**2)
    places = [which, down, across + lean * height]
    return ndimage.map_coordinates(images, places, order=1, mode="grid-constant")


# What the transformers share.


class Describer(TransformerMixin, Estimator):
    """A transformer whose columns are new, and are known by their numbers."""

    _learned_last = "n_features_out_"
    _learned: ClassVar[Names] = ("n_features_out_",)
    n_features_out_: int

    def _allows_nan(self) -> bool:
        return False

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns of :meth:`transform`; shape (new features,)."""
        check_is_fitted(self)
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{j}" for j in range(self.n_features_out_)], object)


def learn_pixels(model: Any, X: Any, sample_weight: Any = None) -> tuple[Schema, Array]:
    """Do as `Schema.learn` does, for a model that takes neither categories nor gaps."""
    schema, X = Schema.learn(model, X, sample_weight)
    if schema.categories:
        raise ValueError(f"{schema.owner} reads numbers, but X has text or categorical columns.")
    return replace(schema, with_gaps=None), check_pixels(model, X)


def check_pixels(model: Any, X: Array) -> Array:
    """Give such a model's encoded rows back, if they have no gaps."""
    if X.dtype.kind == "f" and np.isnan(X).any():
        raise ValueError(
            f"{type(model).__name__} cannot take NaN. Fill the gaps with "
            "dfresearch.proximity.ProximityImputer or another imputer."
        )
    return X


# Histograms of edge directions, which change little when a stroke moves or thickens.

N_DIRECTIONS = 8  # Steps of 45°, which tell a stroke's two sides apart.
CHUNK = 2**19  # Pixels in a temporary array.


@dataclass(repr=False, eq=False)
class EdgeHistograms(Describer):
    """Describe images by how much edge of each direction lies near each point of a grid.

    This is how :class:`~dfresearch.TransferDeepForest` compares images. Colour is averaged away,
    and each row of the result has length one, so contrast does not matter.

    Parameters
    ----------
    shape : tuple of int, optional
        (height, width), with channels last or first if there are any. By default the shape that
        the rows come in, or a square if they are flat.
    cells : int, default=8
        Points of the grid along each side.
    reach : float, default=0.75
        A point counts edges under a Gaussian of this many cell widths.
    power : int, default=4
        An edge counts for a direction with the cosine of their angle to this power, at least 3.
    upright : bool, default=False
        First shear each image until its ink does not lean, which undoes a writer's slant.

    Attributes
    ----------
    shape_ : tuple of int
        The shape that was given or assumed.
    n_features_out_ : int
        8 directions times ``cells ** 2``.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> EdgeHistograms(cells=4).fit_transform(load_digits().data).shape
    (1797, 128)
    """

    _learned = ("shape_", "_paper")

    shape: Sequence[int] | None = None
    _: KW_ONLY
    cells: int = 8
    reach: float = 0.75
    power: int = 4
    upright: bool = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the range and the background of (rows, features) images. ``y`` is ignored."""
        self._start_fit()
        n_cells = checks.count("cells", self.cells, most=1000) ** 2
        checks.number("reach", self.reach, zero=False)
        checks.count("power", self.power, 3, 100)
        checks.flag("upright", self.upright)
        schema, X = learn_pixels(self, X)
        square = (isqrt(X.shape[1]),) * 2
        self.shape_ = known_shape(self.shape, schema) or checks.shape(square, X.shape[1])
        self._schema = schema.with_shape(self.shape_)
        if image_shape(self.shape_, schema) is None:
            raise ValueError(f"Edges need a height and a width of 2 or more; got {self.shape_}.")
        self._paper = Paper.learn(X, self.shape_)
        self.n_features_out_ = N_DIRECTIONS * n_cells
        return self

    def transform(self, X: Any) -> Array:
        """Describe images, from (rows, features) to (rows, directions * cells * cells)."""
        X = check_pixels(self, self._encode(X))
        what = f"The edges of {len(X):,} images in cells={self.cells} a side"
        checks.memory(16 * len(X) * self.n_features_out_, what, "Use fewer cells.")
        return map_rows(lambda rows: self._describe(X[rows]), len(X), None, 1 + CHUNK // X[0].size)

    def _describe(self, X: Array) -> Array:
        images = self._paper.ink(X).mean(axis=3)
        if self.upright:
            images = set_upright(images)
        edges = edge_histograms(images, self.cells, self.reach, self.power)
        return np.sqrt(edges / (edges.sum(axis=1, keepdims=True) + TRACE))


def edge_histograms(images: Array, cells: int, reach: float, power: int) -> Array:
    """Sum the gradients of (n, height, width) images by direction, around cells × cells points.

    The result has the images' type and the shape (n, directions * cells * cells).
    """
    down, across = np.gradient(images, axis=(1, 2))
    squared = down**2 + across**2 + np.finfo(images.dtype).resolution ** 2
    centres = np.arange(0.5, cells)[:, None]
    offsets = [(np.arange(0.5, n) * cells / n - centres) / reach for n in images.shape[1:]]
    left, right = (np.exp(-0.5 * offset**2, dtype=images.dtype) for offset in offsets)
    sums = []
    for angle in np.arange(N_DIRECTIONS, dtype=images.dtype) * 2 * np.pi / N_DIRECTIONS:
        along = np.maximum(np.cos(angle) * across + np.sin(angle) * down, 0)
        strength = along * along * along / squared
        for _ in range(power - 3):  # Products are many times quicker than a general power.
            strength *= along / np.sqrt(squared)
        sums.append((left @ strength @ right.T).reshape(len(images), -1))
    return np.hstack(sums)


# Images described by which shapes their windows have, and where.
#
# A `WindowCoder` sorts an image's windows into bins and counts the visits to each in each cell of a
# grid. `ImageCodes` scales the pixels, shifts the images, and keeps the codes' principal axes.

N_WINDOWS = 10_000  # What the sorter learns from: hundreds for each bin of a partition.
OVERDRAW = 4  # They are picked by contrast from this many times as many, since most are blank.
N_PROTOTYPES = 32  # The shapes that it learns to tell apart; more than a partition has bins.
N_PATTERNS = 8  # A grey window's components: its slopes, bars and corners. The rest is noise.
N_COLOUR_PATTERNS = 16  # Twice as many leave room for differences between the channels.
# Contrasts, in standard deviations of the pixels.
FLAT = 0.03  # A window with less has no shape, and is not sorted. That saves most of the work.
SOFTENING = 0.15  # Added before dividing by the contrast, so that faint noise is not blown up.
SHADING = 0.25  # The length of brightness and contrast beside a code of length one: a hint only.
FAINTEST_AXIS = 1e-5  # As a share of the first eigenvalue. Below lies the rounding of float32.


@dataclass(frozen=True)
class Windows:
    """Where the windows lie."""

    size: Shape
    stride: Shape

    def view(self, images: Array) -> Array:
        """Give (rows, *positions, channels, *size). The border is repeated outwards."""
        margins = [(0, 0), *[((side - 1) // 2,) * 2 for side in self.size], (0, 0)]
        return slide(np.pad(images, margins, "edge"), self.size, self.stride)


def leading_axes(square: Array, n: int) -> tuple[Array, Array]:
    """Give up to n leading eigenvalues that are clearly positive, and their vectors as columns."""
    values, vectors = eigh(square, subset_by_index=(max(0, len(square) - n), len(square) - 1))
    keep = np.flatnonzero(values > FAINTEST_AXIS * max(values[-1], 1e-3))[::-1]
    # The signs are arbitrary, and would otherwise depend on the LAPACK library.
    signs = np.where(np.sqrt(np.arange(len(square)) + 1) @ vectors[:, keep] < 0, -1.0, 1.0)
    return values[keep], vectors[:, keep] * signs


def pooling_weights(n: int, cells: int, smoothing: float) -> Array:
    """Give the (n, cells) weights of an axis's positions in its cells. Each column sums to 1."""
    k = min(cells, n)
    offset = (np.arange(n)[:, None] + 0.5) * k / n - (np.arange(k) + 0.5)  # In cell widths.
    excess = offset**2 - (offset**2).min(axis=0)
    bell = np.exp(-excess / (2 * smoothing**2)) if smoothing else 1.0 * (abs(offset) <= 0.5)
    return bell / bell.sum(axis=0)


@dataclass(repr=False, eq=False)
class Hyperplanes(BaseEstimator):
    """A sorter that learns nothing: a bin is a pattern of sides of random planes through zero."""

    n_partitions: int = 16
    n_planes: int = 4
    random_state: Any = None

    def fit(self, patterns: Array, shapes: Array) -> Self:
        size = patterns.shape[1], self.n_partitions * self.n_planes
        self.normals_ = self.random_state.normal(size=size)
        return self

    def apply(self, patterns: Array) -> Array:
        sides = (patterns @ self.normals_ > 0).reshape(-1, self.n_partitions, self.n_planes)
        return sides @ 2 ** np.arange(self.n_planes)


@dataclass(frozen=True, eq=False)
class WindowCoder:
    """From (rows, *sides, channels) images of unit variance to pooled counts of bins."""

    windows: Windows
    basis: Array  # (window entries, patterns); blind to each channel's brightness
    sorter: Any  # It reads a window's patterns, with its contrast divided out.
    n_bins: Array  # (partitions,)
    pooling: Array  # (positions, cells)
    power: float

    def batch_size(self) -> int:
        """Tell how many images have windows and bins that take a few megabytes."""
        numbers_an_image = len(self.pooling) * (len(self.basis) + len(self.n_bins))
        return min(256, max(1, 2**21 // numbers_an_image))

    def __call__(self, images: Array) -> Array:
        """Give (rows, bins * cells + shading) codes in float32."""
        n_images, n_positions = len(images), len(self.pooling)
        view = self.windows.view(images)
        patterns, contrast = _normalise(view.reshape(n_images * n_positions, -1) @ self.basis)
        codes = self._count_visits(patterns, contrast) ** self.power
        codes /= np.maximum(np.linalg.norm(codes, axis=1, keepdims=True), 1e-30)
        # The codes have lost brightness, colour and overall contrast, which may be the class.
        middle: Any = (..., *[side // 2 for side in self.windows.size])
        centres = view[middle].reshape(n_images, n_positions, -1)
        maps = np.dstack([centres, contrast.reshape(n_images, -1, 1)])
        shading = (self.pooling.T @ maps).reshape(n_images, -1)
        return np.hstack([codes, SHADING / np.sqrt(shading.shape[1]) * shading], dtype=np.float32)

    def _count_visits(self, patterns: Array, contrast: Array) -> Array:
        """Add up the windows' contrasts by image, bin and cell; shape (images, bins * cells)."""
        n_positions, n_cells = self.pooling.shape
        n_images, n_bins = len(patterns) // n_positions, int(self.n_bins.sum())
        active = np.flatnonzero(contrast > FLAT).astype(np.int32)
        if len(active) == 0:
            return np.zeros((n_images, n_bins * n_cells), np.float32)
        image, position = np.divmod(active, n_positions)
        # A bin beyond those of the sample is too rare to matter, and joins the last.
        bins = np.minimum(_sort(self.sorter, patterns[active]), self.n_bins[:, None] - 1)
        bins += (np.cumsum(self.n_bins, dtype=np.int32) - self.n_bins)[:, None]
        bins += image * n_bins
        amounts = np.tile(contrast[active].astype(np.float32), len(bins))
        places = bins.ravel(), np.tile(position, len(bins))
        visits = coo_array((amounts, places), (n_images * n_bins, n_positions))
        return (visits @ self.pooling.astype(np.float32)).reshape(n_images, -1)


def _sort(sorter: Any, patterns: Array) -> Array:
    """Give the (partitions, windows) bins."""
    bins = np.asarray(sorter.apply(patterns))
    if bins.dtype.kind not in "iu" or bins.shape[:1] != (len(patterns),):
        raise ValueError(f"The sorter's apply must give integers for each window: {bins!r:.80}")
    return bins.reshape(len(patterns), -1).T.astype(np.int32, copy=False)


def _normalise(patterns: Array) -> tuple[Array, Array]:
    contrast = np.sqrt(np.einsum("ij,ij->i", patterns, patterns))
    return patterns / (contrast[:, None] + SOFTENING), contrast


# From images of any range to the principal components of their codes.

N_SAMPLED = 1500  # Images from which all is learned. Their components cost the cube of this.
MOST_PIXELS = 2**23  # Of those, the sorter sees no more than this, since each window is a copy...
LEAST_IMAGES = 10  # ...unless that would leave it fewer images than this.
WINDOWS_A_SIDE = 6  # A default window then shows a piece of a stroke: 5 pixels of MNIST's 28.
LEAST_WINDOW = 3  # Fewer pixels have a slope but no shape.
POSITIONS_A_SIDE = 24  # Larger images take a longer stride, so that each costs about the same.
LEAST_SHIFTED = 16  # On a shorter side, one pixel is too far to move.
MOST_SHIFT = 10**6  # Beyond the side of any image.
FARTHEST = 1e4  # In standard deviations. Beyond, a new pixel is clipped, so that float32 holds it.

Move = tuple[int, int]  # An axis, and the pixels by which an image is shifted along it.


@dataclass(repr=False, eq=False)
class CodeParameters:
    """Those that `ImageCodes` describes and the image forest passes on to it."""

    shape: Sequence[int] | None = None
    _: KW_ONLY
    channel_axis: int | str | None = "auto"
    window: int | Sequence[int] | None = None
    cells: int = 5
    smoothing: float = 0.5
    power: float = 0.5
    n_components: int = 256
    shift: int = 1
    n_jobs: int | None = None
    random_state: Any = None


@dataclass(repr=False, eq=False, kw_only=True)
class ImageCodes(CodeParameters, Describer):
    """Describe an image or a series by which shapes its windows have, and where.

    A *sorter* puts each window into one bin of each of its partitions, whatever the window's
    brightness and contrast. An image's code counts the visits to each bin in each cell of a coarse
    grid, and the result is the codes' principal components. No label is read.

    :class:`~dfresearch.ImageForestClassifier` is this with trees for the sorter, followed by ridge
    regression.

    Parameters
    ----------
    shape, channel_axis, window
        As in :class:`~dfresearch.ImageForestClassifier`.
    sorter : estimator, optional
        Its ``fit(windows, shapes)`` gets the windows' principal components, labelled with the
        nearest of 32 prototypes. Its ``apply(windows)`` gives their (windows, partitions) bins,
        counted from 0, as a forest's does. By default, 16 partitions by 4 random hyperplanes
        each.
    cells, smoothing, power, n_components
        As in :class:`~dfresearch.ImageForestClassifier`.
    shift : int, default=1
        The components are also learned from copies moved by this many pixels, both ways along
        each axis that has at least 16. :meth:`transform_copies` describes such copies.
    n_jobs, random_state
        As in :class:`~dfresearch.ForestClassifier`.

    Attributes
    ----------
    shape_ : tuple of int
        The shape that was given or assumed.
    channel_axis_ : int or None
        The axis of ``shape_`` that was taken for channels.
    n_features_out_ : int
        The number of components kept.
    n_copies_ : int
        How many arrays :meth:`transform_copies` gives.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.svm import SVC
    >>> X, y = load_digits(return_X_y=True)
    >>> model = make_pipeline(ImageCodes(random_state=0), SVC()).fit(X[:300], y[:300])
    >>> model.score(X[300:], y[300:]) > 0.9
    True
    """

    _learned = ("shape_", "n_copies_", "_layout", "_offset", "_unit", "_coder", "_centre", "_axes")

    sorter: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def channel_axis_(self) -> int | None:
        layout = self._layout
        return layout.channel_axis if layout.unit_axis is None else layout.unit_axis

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the sorter and the components from images, flat or not. ``y`` is ignored."""
        self._start_fit()
        self._check_parameters()
        schema, X = learn_pixels(self, X)
        self._layout = plan_layout(self.shape, self.channel_axis, schema)
        self.shape_ = self._layout.shape
        self._schema = schema.with_shape(self.shape_)
        windows = plan_windows(self._layout, self.window)
        moves = plan_moves(self._layout, self.shift)
        self.n_copies_ = len(moves)
        rng = make_rng(self.random_state)
        which_move, rows = np.divmod(rng.permutation(len(moves) * len(X))[:N_SAMPLED], len(X))

        sample = X[np.unique(rows)[: max(LEAST_IMAGES, MOST_PIXELS // X.shape[1])]]
        self._learn_range(sample)
        self._coder = self._learn_coder(self._images(sample), windows, rng)

        codes = [self._code(X[rows[which_move == k]], moves[k]) for k in np.unique(which_move)]
        self._learn_components(np.vstack(codes))
        return self

    def transform(self, X: Any) -> Array:
        """Describe images, from (rows, features) to (rows, components) in float32."""
        return next(self.transform_copies(X))

    def transform_copies(self, X: Any) -> Iterator[Array]:
        """Yield :meth:`transform` of the images and then of each shifted copy, to train on."""
        X = check_pixels(self, self._encode(X))
        for move in plan_moves(self._layout, self.shift):
            yield self._code(X, move, lambda codes: (codes - self._centre) @ self._axes)

    def _check_parameters(self) -> None:
        checks.count("cells", self.cells)
        checks.count("n_components", self.n_components)
        checks.number("power", self.power, zero=False)
        checks.number("smoothing", self.smoothing)
        if self.sorter is not None and not hasattr(self.sorter, "apply"):
            raise ValueError(f"sorter needs fit and apply, as a forest has; got {self.sorter!r}.")

    def _learn_range(self, X: Array) -> None:
        """Find each channel's least value and standard deviation."""
        images = Layout(self.shape_, self.channel_axis_).unflatten(X)
        pixels = images.reshape(-1, images.shape[-1]) * 1.0
        least = pixels.min(axis=0).astype(np.float64)
        width = pixels.max(axis=0) - least
        width = np.where(width > 0, width, 1)
        shares = (pixels - least) / width  # Raw squares could overflow.
        spread = shares.std(axis=0)
        self._offset, self._unit = least, width * np.where(spread > 0, spread, 1)
        if self._layout.unit_axis is not None:
            # A window spans these channels, and must not see a step between their levels.
            along = (-1, 1, 1) if self._layout.unit_axis == 0 else (-1, 1)
            self._offset = (least + width * shares.mean(axis=0)).reshape(along)
            self._unit = self._unit.reshape(along)

    def _learn_coder(self, images: Array, windows: Windows, rng: Any) -> WindowCoder:
        """Fit a sorter on a sample of the windows."""
        view = windows.view(images)
        n_channels = images.shape[-1]
        places = view.shape[: images.ndim - 1]
        drawn = view[np.unravel_index(rng.randint(prod(places), size=OVERDRAW * N_WINDOWS), places)]
        drawn = drawn.reshape(len(drawn), n_channels, -1)
        drawn = (drawn - drawn.mean(axis=2, keepdims=True)).reshape(len(drawn), -1)
        n_patterns = N_PATTERNS if n_channels == 1 else N_COLOUR_PATTERNS
        basis = leading_axes(drawn.T @ drawn, n_patterns)[1]
        basis = basis / np.sqrt(len(basis)) if basis.size else np.zeros((len(basis), 1))
        patterns, contrast = _normalise(drawn @ basis)
        chance = contrast + 1e-12
        patterns = patterns[rng.choice(len(drawn), N_WINDOWS, p=chance / chance.sum())]

        # A small window says little of its image's class, so the sorter learns shapes instead.
        prototypes = patterns[:N_PROTOTYPES]
        nearest = (2 * patterns @ prototypes.T - (prototypes**2).sum(axis=1)).argmax(axis=1)
        sorter = Hyperplanes() if self.sorter is None else clone(self.sorter)
        if "random_state" in sorter.get_params():
            sorter.set_params(random_state=rng).fit(patterns, nearest).set_params(random_state=None)
        else:
            sorter.fit(patterns, nearest)
        n_bins = _sort(sorter, patterns).max(axis=1).astype(np.int32) + 1
        along_axes = [pooling_weights(n, self.cells, self.smoothing) for n in places[1:]]
        pooling = reduce(np.kron, along_axes)
        return WindowCoder(windows, basis, sorter, n_bins, pooling, self.power)

    def _learn_components(self, codes: Array) -> None:
        self._centre = codes.mean(axis=0, dtype=np.float64).astype(np.float32)
        codes -= self._centre
        values, vectors = leading_axes((codes @ codes.T).astype(np.float64), self.n_components)
        # Scaled so that the components of a typical image have unit length.
        scale = np.sqrt(values * values.sum() / len(codes))
        self._axes = codes.T @ (vectors / scale).astype(np.float32)
        self.n_features_out_ = len(values)

    def _images(self, X: Array) -> Array:
        with np.errstate(over="ignore"):
            images = (self._layout.unflatten(X) - self._offset) / self._unit
        return np.clip(images, -FARTHEST, FARTHEST)

    def _code(self, X: Array, move: Move, compress: Callable[[Array], Array] = np.asarray) -> Array:
        """Give the codes of the shifted images. Few are held at once before they are compressed."""
        axis, pixels = move

        def code_batch(rows: slice) -> Array:
            images = self._images(X[rows])
            if pixels:
                images = images.take(np.arange(images.shape[axis]) + pixels, axis, mode="clip")
            return compress(self._coder(images))

        return map_rows(code_batch, len(X), self.n_jobs, self._coder.batch_size())


def plan_layout(shape: Any, channel_axis: Any, schema: Schema) -> Layout:
    """Read the rows' axes. A series of few channels is scanned like a narrow image."""
    side = isqrt(schema.n_features)
    flat = (side, side) if side**2 == schema.n_features else (schema.n_features,)
    layout = Layout.read(shape, channel_axis, schema, flat)
    has_few_channels = len(layout.shape) == 2 and 1 < min(layout.shape) <= MOST_CHANNELS
    if channel_axis == "auto" and has_few_channels:
        return Layout(layout.shape, channel_axis=None, unit_axis=layout.channel_axis)
    return layout


def plan_windows(layout: Layout, window: Any) -> Windows:
    """Check a user's window against the rows, or choose one."""
    size = [min(n, max(LEAST_WINDOW, round(n / WINDOWS_A_SIDE))) for n in layout.sides]
    if window is not None and layout.unit_axis is not None and len(checks.as_tuple(window)) == 1:
        size[1 - layout.unit_axis] = checks.as_tuple(window)[0]  # It counts steps.
    elif window is not None:
        size = window
    stride = tuple(max(1, n // POSITIONS_A_SIDE) for n in layout.sides)
    return Windows(layout.window(size), stride)


def plan_moves(layout: Layout, shift: Any) -> list[Move]:
    """List the copies of an image to learn from, the first of which is the image itself."""
    steps = (-shift, shift) if checks.count("shift", shift, 0, MOST_SHIFT) else ()
    axes = [axis for axis, side in enumerate(layout.sides, 1) if side >= LEAST_SHIFTED]
    return [(1, 0), *product(axes, steps)]
