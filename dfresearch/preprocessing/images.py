"""Rows that are flattened series, images or volumes: their shape, windows, ink and edges.

A row's shape comes from the axes of ``X`` or from ``shape=``, and never from its values. An image's
is (height, width), (height, width, channels) or (channels, height, width).
"""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from math import isqrt, prod
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .. import checks
from ..base import Array, Estimator, Names
from ..table import Schema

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


def series_channels(shape: Shape | None) -> int | None:
    """Give the short axis of rows that are (channels, steps) or (steps, channels)."""
    if shape is None or len(shape) != 2:
        return None
    short, long = sorted(shape)
    is_series = long >= LONG * short or (short < LEAST_SIDE and long > 2 * short)
    return shape.index(short) if is_series else None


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
        if series_channels(schema.row_shape) is not None:
            return schema.row_shape, None
        sides = schema.row_shape
        if sides is None:
            warn_of_flat_images(schema, "a table's", None)
    else:
        sides = known_shape(shape, schema)
    if not complete:
        raise ValueError(
            "Rows with a shape cannot have categories or NaN. Use shape=None, or fill the "
            "gaps with dfresearch.proximity.ProximityImputer or another imputer."
        )
    return sides, sides if is_image(sides) else None


def is_image(shape: Shape | None) -> bool:
    if shape is None or len(shape) not in (2, 3):
        return False
    return min(shape[1:] if _has_channels_first(shape) else shape[:2]) > 1


def _has_channels_first(shape: Shape) -> bool:
    return len(shape) == 3 and shape[0] <= MOST_CHANNELS < shape[2]


def to_rows(images: Array, shape: Shape) -> Array:
    """Flatten (rows, height, width, channels), as `to_images` found them."""
    if _has_channels_first(shape):
        images = np.moveaxis(images, 3, 1)
    return images.reshape(len(images), -1)


def to_images(X: Array, shape: Shape) -> Array:
    """View flat rows as (rows, height, width, channels)."""
    if _has_channels_first(shape):
        return np.moveaxis(X.reshape(len(X), *shape), 1, 3)
    return X.reshape(len(X), *shape[:2], -1)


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
        sides = known_shape(shape, schema)
        if sides is None and len(flat) == 1:
            warn_of_flat_images(schema, "one series", flat)
        elif sides and shape is None and channel_axis == "auto" and len(sides) == 2:
            channel_axis = series_channels(sides)
        sides = sides or flat

        n = len(sides)
        if channel_axis == "auto":
            short = [axis for axis in (2, 0) if n == 3 and sides[axis] <= MOST_CHANNELS]
            return cls(sides, short[0] if short else None)
        if channel_axis is None:
            return cls(sides, None)
        if not (isinstance(channel_axis, Integral) and n > 1 and -n <= int(channel_axis) < n):
            raise ValueError(
                f'channel_axis must be "auto", None or one of several axes of shape={sides}; '
                f"got {channel_axis!r}."
            )
        return cls(sides, int(channel_axis) % n)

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
    which, down, across = np.meshgrid(*map(np.arange, images.shape), indexing="ij")
    ink = np.abs(images) + TRACE

    def mean(values: Array) -> Array:
        return np.average(values, (1, 2), ink, keepdims=True)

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
    return replace(schema, with_gaps=None), _check_pixels(model, X)


def read_pixels(model: Any, X: Any) -> Array:
    """Encode new rows for such a model."""
    return _check_pixels(model, model._encode(X))


def _check_pixels(model: Any, X: Array) -> Array:
    """Give an encoded matrix back, if it has no gaps."""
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
        if not is_image(self.shape_):
            raise ValueError(f"Edges need a height and a width of 2 or more; got {self.shape_}.")
        self._paper = Paper.learn(X, self.shape_)
        self.n_features_out_ = N_DIRECTIONS * n_cells
        return self

    def transform(self, X: Any) -> Array:
        """Describe images, from (rows, features) to (rows, directions * cells * cells)."""
        X = read_pixels(self, X)
        what = f"The edges of {len(X):,} images in cells={self.cells} a side"
        checks.memory(16 * len(X) * self.n_features_out_, what, "Use fewer cells.")
        n_parts = min(len(X), 1 + X.size // CHUNK)
        return np.vstack([self._describe(part) for part in np.array_split(X, n_parts)])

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
