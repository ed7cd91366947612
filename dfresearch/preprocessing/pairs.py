"""Pairs of objects, and the one row by which a classifier sees each.

`draw_pairs` makes pairs from labelled rows. `PairFeatures` describes them in three steps: an
`ObjectReader` turns the objects into numbers, `PairColumns.describe` does the work that depends on
one object alone, and `PairColumns.compare` joins two described objects into a row.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import linalg
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted

from .. import checks
from ..base import Array, Rng, make_rng
from ..folds import assign_folds
from ..table import NO_NAN, Schema, as_array, as_pandas, quietly
from .images import Describer, Shape, edge_histograms, image_shape, known_shape, to_images

KINDS = ["learned", "order-free", "concatenated"]
MOST_PAIRS = 10**8
BYTES_TO_DRAW = 100  # For each pair, in arrays of positions.


def draw_pairs(X: Any, y: Any, n_pairs: int, *, random_state: Any = None) -> tuple[Array, Array]:
    """Draw pairs of rows, half of them from one class and half from two.

    No row is paired with itself, but a row may occur in several pairs. So split the rows
    first, and draw training and test pairs from different parts.

    Parameters
    ----------
    X : array-like or DataFrame of shape (rows, features), or array of shape (rows, ...)
        A table may have text, categorical and date columns.
    y : array-like of shape (rows,)
    n_pairs : int
        How many pairs to draw.
    random_state : int, RandomState or Generator, optional
        Seeds the draws.

    Returns
    -------
    pairs : ndarray of shape (n_pairs, 2, features) or (n_pairs, 2, ...)
        From a table with text or dates, objects that keep the columns' names and types.
    dissimilar : ndarray of shape (n_pairs,)
        1 where the two rows differ in class, otherwise 0.

    Examples
    --------
    >>> pairs, dissimilar = draw_pairs([[1], [2], [8], [9]], list("aabb"), 6, random_state=0)
    >>> pairs.shape, int(dissimilar.sum())
    ((6, 2, 1), 3)
    """
    n_pairs = checks.count("n_pairs", n_pairs, 1, MOST_PAIRS)
    checks.indexes(X, y=y)
    X, rng = as_array(X), make_rng(random_state)
    n_bytes = n_pairs * (2 * X[:1].nbytes + BYTES_TO_DRAW)
    checks.memory(n_bytes, f"n_pairs={n_pairs:,}", "Draw fewer pairs.")
    y = checks.labels(y, len(X))[1]
    order, counts = np.argsort(y, kind="stable"), np.bincount(y)
    if len(counts) < 2 or counts.max() < 2:
        raise ValueError("Pairs of both kinds need two classes, and two rows in one of them.")
    # In sorted order, each row's class fills `size` places from `start`.
    size, start = counts[y[order]], (np.cumsum(counts) - counts)[y[order]]
    dissimilar = rng.permutation(n_pairs) % 2
    mated = rng.choice(np.flatnonzero(size > 1), n_pairs)
    first = np.where(dissimilar, rng.randint(len(X), size=n_pairs), mated)
    size, start = size[first], start[first]
    step = rng.randint(np.where(dissimilar, len(X) - size, size - 1))
    stranger, classmate = (start + size + step) % len(X), start + (first - start + 1 + step) % size
    return X[order[np.column_stack([first, np.where(dissimilar, stranger, classmate)])]], dissimilar


def unpair(pairs: Any) -> Any:
    """Give the 2 * pairs objects in turn, as a DataFrame if they came from one with text."""
    array = np.asanyarray(pairs)
    if array.ndim < 3 or array.shape[1] != 2 or array.size == 0:
        raise ValueError(f"pairs must be a dense (pairs, 2, features) array; got {array.shape}.")
    if array.dtype.kind == "U":  # NumPy has turned the numbers beside the text into text too.
        array = np.asarray(pairs, dtype=object)
    objects = array.reshape(-1, *array.shape[2:])
    columns = (array.dtype.metadata or {}).get("columns", {})
    if objects.shape[1:] != (len(columns),):
        return objects
    frame = pd.DataFrame(objects, columns=list(columns)).infer_objects()
    for name, kind in columns.items():
        if isinstance(kind, pd.CategoricalDtype):
            frame[name] = frame[name].astype(kind if kind.ordered else "category")
    return frame


def check_dissimilar(y: Any, n_pairs: int) -> Array:
    labels, positions = checks.labels(y, n_pairs)
    if not set(labels.tolist()) <= {0, 1}:
        raise ValueError(
            "Only binary classification is supported. "
            f"dissimilar must hold 0 (similar) or 1; got {labels[:5].tolist()}."
        )
    return labels.astype(np.intp)[positions]


# From a user's objects to numbers.

N_COMMON = 8  # Values of a text column that get a column each. The others can only match or not.


@dataclass(frozen=True, eq=False)
class ObjectReader:
    """Turns objects into rows of numbers, none of which is a category's code to be subtracted.

    A row has the numeric columns, then flags for each text column's common values, and last an
    *identity* for each text column, which is good only for telling whether two values are equal.
    """

    schema: Schema
    common: dict[int, Array] = field(default_factory=dict)  # text column -> codes

    @classmethod
    def learn(cls, model: Any, objects: Any, weight: Array) -> "ObjectReader":
        """Do as `Schema.learn` does, but let an array hold text too."""
        is_text = isinstance(objects, np.ndarray) and objects.dtype == object and objects.ndim == 2
        table = pd.DataFrame(objects).infer_objects() if is_text else objects
        schema, numbers = Schema.learn(model, table, weight)
        common, shares = {}, dict(schema.unseen_shares)
        for j in np.flatnonzero(schema.n_categories()).tolist():
            counts = pd.Series(numbers[weight > 0, j]).value_counts(sort=False)
            common[j] = (-counts).sort_values(kind="stable").index.to_numpy()[:N_COMMON]
            if len(counts) > N_COMMON:  # New objects may well bring new names.
                shares[j] = 1.0
        schema = schema.with_shape(known_shape(model.shape, schema))
        names = None if is_text else schema.names
        return cls(replace(schema, names=names, unseen_shares=shares), common)

    def __call__(self, X: Any) -> Array:
        X, schema = as_pandas(X), self.schema
        if schema.names is None or not isinstance(X, pd.DataFrame):
            # Most pairs cannot carry names, so to lack them is no reason for a warning.
            schema = replace(schema, names=getattr(X, "columns", None))
        numbers = schema.encode(X)
        if not self.common:
            return numbers
        flags = [numbers[:, [j]] == codes for j, codes in self.common.items()]
        texts = list(self.common)
        identities, cells = numbers[:, texts], np.asarray(X, dtype=object)[:, texts]
        # Unseen values get numbers too, so that two people with one new surname still match.
        unseen = np.isnan(identities) & ~pd.isna(cells)
        hashes = pd.util.hash_array(cells[unseen].astype(str).astype(object))
        identities[unseen] = -1.0 - (hashes >> 12)  # Unlike any code, and exact in float64.
        return np.column_stack([np.delete(numbers, texts, axis=1), *flags, identities])

    def pairs(self, pairs: Any) -> Array:
        """Give (pairs, 2, numbers)."""
        rows = self(unpair(pairs))
        return rows.reshape(-1, 2, rows.shape[1])


# Distances between the two objects of a pair, learned from the training pairs.
#
# Without labels: compress the objects, tie each to nearby landmarks, and take the leading
# eigenvectors of that graph as coordinates. With labels: turn those coordinates towards the
# directions in which similar objects agree, and pick out single features that matter.

N_COMPONENTS = 50  # Wider objects are compressed to this many, beyond which distance is noise.
N_COORDINATES = 40  # Of a chart: a few for each of ten or so classes.
# Each chart's landmarks for 1,000 objects or more, and its reach as a share of the distance to a
# near landmark. No one scale suits all data, so a classifier gets three to choose from.
GRAPHS = ((100, 0.25), (200, 0.5), (300, 0.25))
FULL_SAMPLE = 1000  # Fewer objects get fewer landmarks, so that each still stands for several...
LEAST_LANDMARKS = 10  # ...but not so few that they cannot outline any cluster.
NEAR = 4  # The landmark that sets the reach is this many places behind the nearest.
LLOYD_STEPS = 6  # Landmarks need only cover the objects, and later steps move them little.
PREFIXES = (3, 6, 9, 13, 20, 30, 50)  # A classifier chooses how many leading coordinates matter.
FARTHEST = 100  # In training ranges. A new value beyond is clipped, so that nothing overflows.
WEAKEST_TIE = 50  # No tie is below exp(-50), so that every landmark keeps some weight.
RIDGE = 1e-3  # Beside coordinates of variance near one, it only keeps a matrix invertible.
# A cell is then 4 of MNIST's 28 pixels, about a stroke's width.
EDGES: dict[str, Any] = {"cells": 7, "reach": 0.5, "power": 3}


def unit(Z: Array) -> Array:
    return Z / (np.linalg.norm(Z, axis=-1, keepdims=True) + 1e-9)


def cosine_distances(a: Array, b: Array) -> Array:
    """Compare ever longer prefixes of two (pairs, coordinates) arrays; shape (pairs, prefixes)."""
    cosines = [(unit(a[:, :k]) * unit(b[:, :k])).sum(axis=1) for k in PREFIXES]
    return (1 - np.column_stack(cosines)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Compressor:
    """Puts objects on a common scale, in at most `N_COMPONENTS` columns."""

    shape: Shape | None
    centre: Array  # (features,)
    span: Array  # (features,)
    mean: Array | float = 0.0
    axes: Array | None = None  # (columns, components)

    @classmethod
    def learn(cls, X: Array, shape: Shape | None, rng: Rng) -> Self:
        X = X.astype(np.float64)
        axis = None if shape else 0  # The pixels of an image share one scale.
        span = np.fmax.reduce(X, axis) - np.fmin.reduce(X, axis)
        centre = np.nansum(X, axis) / np.maximum((~np.isnan(X)).sum(axis), 1)
        scaler = cls(shape, centre, np.where(span > 0, span, np.inf))
        Z = scaler(X)
        if Z.shape[1] <= N_COMPONENTS:
            return scaler
        mean = Z.mean(axis=0)
        axes = randomized_svd(Z - mean, min(N_COMPONENTS, len(Z)), n_iter=3, random_state=rng)[2]
        return cls(shape, centre, scaler.span, mean, axes.T)

    def scale(self, X: Array) -> Array:
        Z = np.clip(X - self.centre, -FARTHEST * self.span, FARTHEST * self.span) / self.span
        Z[np.isnan(Z)] = 0
        return Z

    def __call__(self, X: Array) -> Array:
        Z = self.scale(X)
        if self.shape:
            channels = np.moveaxis(to_images(Z, self.shape), 3, 0).astype(np.float32)
            edges = [edge_histograms(each, **EDGES) for each in channels]
            Z = np.sqrt(np.hstack(edges), dtype=np.float64)
        return Z if self.axes is None else unit((Z - self.mean) @ self.axes)


def excess(Z: Array, landmarks: Array) -> Array:
    """Give the squared distance to each landmark, less that to the nearest."""
    distances = (landmarks**2).sum(axis=1) - 2 * Z @ landmarks.T
    return distances - distances.min(axis=1, keepdims=True)


def ties(Z: Array, landmarks: Array, width: float) -> Array:
    strength = np.exp(-np.minimum(excess(Z, landmarks) / width, WEAKEST_TIE))
    return strength / strength.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Chart:
    """Coordinates in which objects are close if a chain of near neighbours joins them."""

    landmarks: Array  # (landmarks, columns)
    width: float
    coordinates: Array  # (landmarks, coordinates)

    @classmethod
    def learn(cls, Z: Array, size: int, reach: float, rng: Rng) -> "Chart":
        size = max(min(size, size * len(Z) // FULL_SAMPLE), min(LEAST_LANDMARKS, len(Z) // 2), 1)
        landmarks = Z[rng.choice(len(Z), size, replace=False)]
        # KMeans sums in an order that depends on its threads, so take Lloyd's steps here.
        for _ in range(LLOYD_STEPS):
            nearest = excess(Z, landmarks).argmin(axis=1)
            counts, sums = np.bincount(nearest, minlength=size), np.zeros((size, Z.shape[1]))
            np.add.at(sums, nearest, Z)
            kept = counts >= min(2, len(Z))  # A landmark of one object would be a training row.
            landmarks = sums[kept] / counts[kept, None]
        near = np.sort(excess(Z, landmarks), axis=1)[:, min(NEAR, len(landmarks) - 1)]
        width = max(reach * float(np.median(near)), 1e-12)
        A = ties(Z, landmarks, width)
        scale = A.sum(axis=0) ** -0.5
        B = (A - A.mean(axis=0)) * scale  # Centring removes the constant eigenvector.
        vectors = np.linalg.eigh(B.T @ B)[1][:, ::-1][:, : min(N_COORDINATES, len(landmarks) - 1)]
        return cls(landmarks, width, scale[:, None] * vectors * np.sqrt(len(Z)))

    def __call__(self, Z: Array) -> Array:
        return ties(Z, self.landmarks, self.width) @ self.coordinates


def agreement(a: Array, b: Array, weight: Array) -> Array:
    """Give directions, best first, scaled by the squared correlation of ``a`` and ``b`` on each."""
    if not (weight.any() and a.shape[1]):
        return np.zeros((a.shape[1], a.shape[1]))
    root = np.sqrt(weight / weight.sum())[:, None]
    a, b, ridge = a * root, b * root, RIDGE * np.eye(a.shape[1])
    discord, directions = linalg.eigh((a - b).T @ (a - b) + ridge, a.T @ a + b.T @ b + ridge)
    return directions * np.maximum(1 - discord, 0) ** 2


def relevance(gaps: Array, dissimilar: Array, weight: Array) -> Array:
    """Weigh features by how far their (pairs, features) gaps follow the labels beyond chance."""
    share = weight / (weight.sum() or 1.0)
    label = dissimilar - share @ dissimilar
    spread = np.sqrt(np.maximum(share @ gaps**2 - (share @ gaps) ** 2, 1e-12))
    correlation = (share * label) @ gaps / (spread * np.sqrt(share @ label**2 + 1e-12))
    # The largest of p correlations with noise is about this.
    chance = np.sqrt(2 * np.log(gaps.shape[1]) * (share @ share))
    weights = np.maximum(correlation - chance, 0) / spread
    return weights / (weights.sum() or 1.0)


# The columns that describe a pair, and how they are learned without leaking its label.

BLOCK = 5000  # Objects in memory at once, and the most from which landmarks are learned.
N_FOLDS = 5  # A training pair's rules are then learned from four fifths of the labels.


def identify(pairs: Array) -> tuple[Array, Array]:
    """Give where each distinct object first occurs, and (pairs,) groups of a pair's repeats."""
    objects = pairs.reshape(-1, pairs.shape[2])
    keys = objects.view(f"V{objects[0].nbytes}").ravel()
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    groups = np.sort(first[which].reshape(-1, 2)) @ [len(objects), 1]
    return np.sort(first), groups


def parts(rows: Array) -> list[Array]:
    return np.array_split(rows, -(-len(rows) // BLOCK))


class Described(NamedTuple):
    """What is known of some objects before they are paired. Each array has a row for each."""

    values: Array  # Compressed, if they are many.
    identities: Array  # Of the text cells.
    relevant: Array  # The scaled features that follow the labels.
    coordinates: list[Array]  # Compressed, in each chart, and in each turned chart.

    def take(self, rows: Array) -> "Described":
        coordinates = [each[rows] for each in self.coordinates]
        return Described(self.values[rows], self.identities[rows], self.relevant[rows], coordinates)


@dataclass(frozen=True, eq=False)
class PairColumns:
    """All that `PairFeatures` learns. It is also the Siamese forest's schema."""

    n_features: int  # of one object
    concatenate: bool
    compress: Compressor | None = None  # None, unless the features are "learned".
    charts: tuple[Chart, ...] = ()
    turns: tuple[Array, ...] = ()  # For each chart, the result of `agreement`.
    relevant: Array | None = None  # (features,) the result of `relevance`
    objects: ObjectReader | None = None  # Before format 3 there was none, and no text.
    takes_nan: bool = True

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Load a pickle. In format 3, a Siamese forest's schema held a whole `PairFeatures`."""
        held = vars(state.pop("features")._columns) if "features" in state else {}
        vars(self).update(held | state)

    def learn(
        self, pairs: Array, dissimilar: Array, weight: Array, shape: Shape | None, rng: Rng
    ) -> tuple["PairColumns", Array]:
        """Give the learned columns, and the training pairs' rows."""
        distinct, groups = identify(pairs)
        values = self.describe(pairs.reshape(-1, pairs.shape[2])).values  # Not yet compressed.
        sample = values[rng.permutation(distinct)[:BLOCK]]
        compress = Compressor.learn(sample, shape, rng)
        Z = compress(sample)
        charts = tuple(Chart.learn(Z, size, reach, rng) for size, reach in GRAPHS)
        unlabelled = replace(self, compress=compress, charts=charts)
        left, right = unlabelled.describe(pairs[:, 0]), unlabelled.describe(pairs[:, 1])
        sides = list(zip(left.coordinates[1:], right.coordinates[1:], strict=True))
        gaps = np.abs(compress.scale(values[::2]) - compress.scale(values[1::2]))

        def learn_rules(weight: Array) -> PairColumns:
            turns = tuple(agreement(a, b, weight * (1 - dissimilar)) for a, b in sides)
            return replace(unlabelled, turns=turns, relevant=relevance(gaps, dissimilar, weight))

        # A training pair is measured by rules that its own label did not choose.
        folds = assign_folds(dissimilar, groups, N_FOLDS, rng) == np.arange(N_FOLDS)[:, None]
        distances = np.empty((len(pairs), len(charts) * len(PREFIXES) + 1), np.float32)
        for held in folds:
            rules = learn_rules(weight * ~held)
            turns = zip(sides, rules.turns, strict=True)
            cosines = [cosine_distances(a[held] @ turn, b[held] @ turn) for (a, b), turn in turns]
            distances[held] = np.column_stack([*cosines, gaps[held] @ rules.relevant])
        return learn_rules(weight), np.hstack([unlabelled.compare(left, right), distances])

    @property
    def reader(self) -> ObjectReader:
        return self.objects or ObjectReader(Schema("SiameseDeepForest", self.n_features, None, {}))

    def describe(self, X: Array) -> Described:
        """Do the work that depends on one object alone, given the rows that `reader` makes."""
        values, identities = np.hsplit(X, [X.shape[1] - len(self.reader.common)])
        relevant = values[:, :0]
        if self.compress is None:
            return Described(values, identities, relevant, [])
        Z = np.vstack([self.compress(part) for part in parts(values)])
        places = [chart(Z) for chart in self.charts]
        if self.relevant is not None:
            places += [place @ turn for place, turn in zip(places, self.turns, strict=True)]
            relevant = self.compress.scale(values)[:, self.relevant > 0]
        values = values if self.compress.axes is None else Z
        return Described(values, identities, relevant, [Z, *places])

    def compare(self, a: Described, b: Described) -> Array:
        """Give one row for each pair of a described object in ``a`` and its fellow in ``b``."""
        if not self.takes_nan and (np.isnan(a.values).any() or np.isnan(b.values).any()):
            raise ValueError(NO_NAN)
        if self.concatenate:
            return np.ascontiguousarray(np.hstack([a.values, b.values]))
        low = np.minimum(a.values, b.values)  # Unsigned pixels cannot hold a - b.
        columns = [np.hstack([np.maximum(a.values, b.values) - low, low])]
        if self.compress is not None and self.compress.axes is not None:
            columns[0] = columns[0].astype(np.float32)
        if a.identities.size:
            is_missing = np.isnan(a.identities) | np.isnan(b.identities)
            columns.append(np.where(is_missing, 0.5, a.identities != b.identities))
        columns += map(cosine_distances, a.coordinates, b.coordinates)
        if self.relevant is not None:
            manhattan = np.abs(a.relevant - b.relevant) @ self.relevant[self.relevant > 0]
            columns.append(manhattan.astype(np.float32))
        return np.ascontiguousarray(np.column_stack(columns))

    def rows(self, pairs: Array) -> Array:
        """Give one row for each of the pairs that `reader` has read."""
        # The sides go through the same calls apart, so that swapping them changes no rounding.
        sides = ((self.describe(part[:, 0]), self.describe(part[:, 1])) for part in parts(pairs))
        return np.vstack([self.compare(a, b) for a, b in sides])

    def encode(self, pairs: Any) -> Array:
        """Give one row for each of a user's pairs."""
        return self.rows(self.reader.pairs(pairs))


@dataclass(repr=False, eq=False)
class PairFeatures(Describer):
    """Describe each pair of objects by one row, from which a classifier can tell if they match.

    This is what the trees of :class:`~dfresearch.SiameseDeepForest` see.

    Parameters
    ----------
    features : {"learned", "order-free", "concatenated"}, default="learned"
        What becomes of a pair (a, b). ``"concatenated"`` is a, then b; only this depends on their
        order. ``"order-free"`` is ``abs(a - b)`` and ``minimum(a, b)``. ``"learned"`` adds
        distances along the clusters that the training objects form, and a Manhattan distance
        over the features that follow the labels. It compresses objects of over 50 features to 50
        principal components, so if only a few of those features matter, try ``"order-free"`` too.
        A text column counts as a flag for each of its 8 commonest values. Unless concatenated, the
        row also says whether the two values are equal, even if ``fit`` saw neither.
    shape : (height, width), with channels last or first, optional
        Says that the objects are images. ``"learned"`` then compares the directions of their
        edges instead of their pixels. The other choices ignore it. By default the shape that the
        objects come in, unless :class:`~dfresearch.MultiGrainedScanner` would see a series in it.
    random_state : int, RandomState or Generator, optional
        Seeds the clusters and the folds.

    Attributes
    ----------
    shape_ : tuple of int or None
        The shape that was given, or that the objects came in.
    n_features_out_ : int
        The number of columns in a row.

    Notes
    -----
    ``"learned"`` gives each object new coordinates, in which objects are close if a chain of near
    neighbours joins them. Only the last two steps read the labels.

    1. *Compress.* Scale each feature by its range. Of more than 50, keep 50 principal components,
       and scale each object to unit length.
    2. *Tie to landmarks.* Place a few hundred landmarks by k-means. Each object shares one unit
       among them, by a Gaussian of its distance. These ties are the rows of a matrix A, and the
       diagonal matrix D holds each landmark's total.
    3. *Chart.* A walk from object to landmark to object has the matrix A D⁻¹ Aᵀ. It seldom
       crosses between clusters, so its leading eigenvectors tell clusters apart. They are the
       coordinates. With B = A / √D they come from the small matrix BᵀB, and a new object is
       placed by its ties. Three charts are made, at different scales.
    4. *Turn.* One coordinate may tell sevens from zeros, and another only slanted writing from
       upright. Find the directions along which the two sides a and b of the similar pairs have
       the least Σ(a − b)² / Σ(a² + b²), which is a generalised eigenproblem. One minus that ratio
       is their correlation, and each direction is stretched by its square.
    5. *Pick features.* Principal components blur a few features that matter among many that do
       not. So also weigh each feature by how far its gaps follow the labels beyond chance.

    A pair's row holds the order-free columns, the cosine distances over several leading parts of
    each chart before and after turning, and the Manhattan distance under the weights of step 5. A
    training pair is measured by directions and weights that were fitted to other pairs.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.svm import SVC
    >>> from dfresearch import draw_pairs
    >>> X, y = load_iris(return_X_y=True)
    >>> pairs, dissimilar = draw_pairs(X[1::2], y[1::2], 200, random_state=0)
    >>> model = make_pipeline(PairFeatures(random_state=0), SVC()).fit(pairs, dissimilar)
    >>> model.predict([[X[0], X[2]], [X[0], X[100]]])
    array([0, 1])
    """

    _learned = ("_columns",)

    features: str = "learned"
    _: KW_ONLY
    shape: Sequence[int] | None = None
    random_state: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Do as :meth:`fit_transform` does, and drop its result."""
        self.fit_transform(X, y, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and describe each training pair by rules that its own label did not choose.

        A ``Pipeline`` calls this. ``fit(X, y).transform(X)`` differs, and leaks the labels.

        Parameters
        ----------
        X : array-like of shape (pairs, 2, features) or (pairs, 2, ...)
            Numbers, text or dates, with NaN for a missing value.
        y : array-like of shape (pairs,)
            1 for a dissimilar pair and 0 for a similar one. Only ``"learned"`` needs it.
        sample_weight : array-like of shape (pairs,), optional
            A pair of weight zero has no effect.

        Returns
        -------
        ndarray of shape (pairs, new features)
        """
        self._start_fit()
        checks.choice("features", self.features, KINDS)
        objects = unpair(X)
        weight = checks.weights(sample_weight, len(objects) // 2)
        reader = ObjectReader.learn(self, objects, np.repeat(weight, 2))
        self.shape_ = known_shape(self.shape, reader.schema)
        shape = image_shape(self.shape, reader.schema)
        if self.shape is not None and shape is None:
            raise ValueError(
                "shape must be (height, width), each 2 or more, with or without channels; "
                f"got {self.shape!r}."
            )
        if shape and reader.schema.categories:
            raise ValueError("shape says that the objects are images, but they have text columns.")
        with quietly():
            pairs = reader.pairs(X)
        columns = PairColumns(self.n_features_in_, self.features == "concatenated", objects=reader)
        if self.features == "learned":
            y, kept, rng = check_dissimilar(y, len(pairs)), weight > 0, make_rng(self.random_state)
            columns, held_out = columns.learn(pairs[kept], y[kept], weight[kept], shape, rng)
            rows = held_out if kept.all() else columns.rows(pairs)
            rows[kept] = held_out
        else:
            rows = columns.rows(pairs)
        self._columns = columns
        self.n_features_out_ = rows.shape[1]
        return rows

    def transform(self, X: Any) -> Array:
        """Describe new pairs, from (pairs, 2, features) to (pairs, new features)."""
        check_is_fitted(self)
        return self._columns.encode(X)
