"""The Siamese deep forest (SDF): a cascade that tells similar pairs from dissimilar ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .. import checks
from ..base import Array, Targets, weigh_classes
from ..forest import check_n_trees, read_rows
from ..preprocessing.pairs import Described, PairFeatures, check_dissimilar, identify, unpair
from ..table import as_pandas, quietly
from ..threads import map_rows, slices
from ..weights.losses import Objective, siamese_hinge
from .gcforest import EarlyStopping, FromTheSlides
from .improved import TreeWeights, linear_votes
from .weighting import Weighting

TILE = 256  # A search compares this many objects with this many at a time.


@dataclass(repr=False, eq=False, kw_only=True)
class SiameseWeights(TreeWeights):
    """Weights under which the right answer leads the wrong one by ``margin``."""

    margin: float

    def _objective(self, votes: Any, y: Any, lam: float, weight: Any, rng: Any) -> Objective:
        return siamese_hinge(linear_votes(votes), y, lam, weight, self.margin)


@dataclass(repr=False, eq=False, kw_only=True)
class SiameseDeepForest(EarlyStopping, FromTheSlides):
    """Utkin's Siamese deep forest (SDF), which learns whether two objects are alike.

    Wherever other cascades take ``X``, this one takes pairs of shape (pairs, 2, features), such
    as those from :func:`draw_pairs`. Class 1 means dissimilar, so ``predict_proba(pairs)[:, 1]``
    is a dissimilarity between 0 and 1. It need not obey the triangle inequality.
    :meth:`pairwise_distances` and :meth:`kneighbors` take single objects, and search a gallery.
    What is learned suits the classes that the pairs came from. For others, compare it with a plain
    distance, which may be better.

    Parameters
    ----------
    n_estimators
        As in :class:`DeepForestClassifier`.
    splits
        As in :class:`DeepForestClassifier`. The splits see the columns that ``features`` makes.
    features : {"learned", "order-free", "concatenated"}, default="learned"
        What the trees see of a pair, as in :class:`~dfresearch.preprocessing.PairFeatures`.
    shape : (height, width), with channels last or first, optional
        Says that flat objects are images, which ``"learned"`` then compares by their edges.
        Objects that come unflattened need none.
    margin : float, default=1.0
        The lead that the weights seek for the right answer's probability over the wrong one's.
    lam, within
        As in :class:`TreeWeights`. ``within=Contaminated(0)`` keeps the weights equal.
    as_printed : bool, default=False
        Follow the slides: concatenated pairs, no margin, and no held-out pairs, as in
        :class:`ImprovedDeepForest`. ``features``, ``margin`` and ``cv`` are ignored.
    forests, validation_fraction, max_levels, patience, scoring, max_features, min_samples_leaf
        As in :class:`DeepForestClassifier`.
    cv
        As in :class:`DeepForestClassifier`. Repeats of a pair stay in one fold, but different
        pairs that share an object may not, and the learned features draw on all pairs. So
        ``level_scores_`` is no substitute for a test on pairs of new objects.
    class_weight, n_jobs, random_state, verbose
        As in :class:`ForestClassifier`.
    weighting : Weighting, optional
        Another way to combine the votes, in place of the weights that ``margin``, ``lam`` and
        ``within`` describe.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        Always 0 and 1.
    shape_ : tuple of int or None
        The shape that was given, or that the objects came in.
    n_levels_, level_scores_
        As in :class:`DeepForestClassifier`.
    feature_importances_ : ndarray of shape (columns,)
        For the columns that the trees see, in the order that ``PairFeatures`` gives them.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfresearch import draw_pairs
    >>> X, y = load_iris(return_X_y=True)
    >>> pairs, dissimilar = draw_pairs(X[1::2], y[1::2], 200, random_state=0)
    >>> sdf = SiameseDeepForest(n_estimators=10, random_state=0).fit(pairs, dissimilar)
    >>> sdf.predict([[X[0], X[2]], [X[0], X[100]]])
    array([0, 1])
    >>> distances, nearest = sdf.kneighbors(X[[0, 100]], X[1::2], n_neighbors=1)
    >>> y[1::2][nearest]
    array([[0],
           [2]])
    """

    features: str = "learned"
    shape: Sequence[int] | None = None
    margin: float = 1.0
    weighting: Weighting | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.classifier_tags.multi_class = False
        return tags

    def _weighting(self) -> Weighting:
        if self.weighting is not None:
            return self.weighting
        margin = 0.0 if self.as_printed else checks.number("margin", self.margin)
        return SiameseWeights(margin=margin, **self._weighting_options())

    def _read_targets(self, y: Any, weight: Array) -> Targets:
        self.classes_ = np.arange(2)
        y = check_dissimilar(y, len(weight))
        return y, weigh_classes(self.class_weight, self.classes_, y, weight), 2

    def fit(
        self, pairs: Any, dissimilar: Any, sample_weight: Any = None, *, groups: Any = None
    ) -> Self:
        """Learn the pairs' features, then grow levels until they stop helping.

        Parameters
        ----------
        pairs : array-like of shape (pairs, 2, features) or (pairs, 2, ...)
            Numbers, text or dates, with NaN for a missing value.
        dissimilar : array-like of shape (pairs,)
            1 for a dissimilar pair and 0 for a similar one.
        sample_weight : array-like of shape (pairs,), optional
            A pair of weight zero has no effect.
        groups : array-like of shape (pairs,), optional
            Pairs of one group stay in one fold. By default each pair stays with its repeats.

        Returns
        -------
        self
        """
        return super().fit(pairs, dissimilar, sample_weight, groups=groups)

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None
    ) -> Array:
        """Fit on pairs ``X``, and give their out-of-fold vectors; shape (pairs, forests * 2)."""
        self._start_fit()
        self._check_parameters()
        check_n_trees(self.n_estimators)
        n_pairs = len(unpair(X)) // 2
        dissimilar, weight, _ = self._read_targets(y, checks.weights(sample_weight, n_pairs))
        kind = "concatenated" if self.as_printed else self.features
        features = PairFeatures(kind, shape=self.shape, random_state=self.random_state)
        numbers = features.set_output(transform="default").fit_transform(X, dissimilar, weight)
        self._schema = replace(features._columns, takes_nan=self._allows_nan())
        self._schema.reader.schema.noted_on(self)
        self.shape_ = features.shape_
        repeats = np.zeros(n_pairs, np.int64)
        with quietly():
            repeats[weight > 0] = identify(self._schema.reader.pairs(X)[weight > 0])[1]
        rows = read_rows(self, numbers, y, sample_weight, np.zeros(numbers.shape[1], np.int64))
        return self._fit_rows(rows, (X, y, groups), copies=repeats)

    def pairwise_distances(self, X: Any, gallery: Any = None) -> Array:
        """Give the probability that each object is unlike each object of a gallery.

        Parameters
        ----------
        X : array-like or DataFrame of shape (objects, features), or of shape (objects, ...)
            Single objects, not pairs.
        gallery : like ``X``, optional
            By default ``X`` itself. An object's distance to itself is small, but need not be 0.

        Returns
        -------
        ndarray of shape (objects, gallery objects)
            Entry (i, j) is ``predict_proba([[X[i], gallery[j]]])[0, 1]``.
        """
        queries, objects = self._read_objects(X, gallery)
        what = f"The distances of {len(queries):,} objects to {len(objects):,}"
        checks.memory(8 * len(queries) * len(objects), what, "kneighbors keeps only the nearest.")
        distances = np.empty((len(queries), len(objects)))
        for rows, columns, tile in self._tiles(queries, objects):
            distances[rows, columns] = tile
        return distances

    def kneighbors(
        self, X: Any, gallery: Any = None, n_neighbors: int = 5, *, return_distance: bool = True
    ) -> Any:
        """Find the objects of a gallery that are most like each object.

        Every pair is predicted, so time grows with the product of the two counts. Memory does not.

        Parameters
        ----------
        X : array-like or DataFrame of shape (objects, features), or of shape (objects, ...)
            Single objects, not pairs.
        gallery : like ``X``, optional
            By default the *other* objects of ``X``.
        n_neighbors : int, default=5
            How many to find for each.
        return_distance : bool, default=True
            With False, give only the positions.

        Returns
        -------
        distances : ndarray of shape (objects, n_neighbors)
            As in :meth:`pairwise_distances`, the nearest first. Ties go by position.
        positions : ndarray of shape (objects, n_neighbors)
            In the gallery.
        """
        checks.flag("return_distance", return_distance)
        queries, objects = self._read_objects(X, gallery)
        k = checks.count("n_neighbors", n_neighbors, 1, len(objects) - (gallery is None))
        what = f"{k:,} neighbours for each of {len(queries):,} objects"
        checks.memory(16 * len(queries) * k, what, "Lower n_neighbors.")
        distances = np.full((len(queries), k), np.inf)
        positions = np.zeros(distances.shape, np.intp)
        for rows, columns, tile in self._tiles(queries, objects):
            if gallery is None and rows == columns:
                np.fill_diagonal(tile, np.inf)
            rivals = np.hstack([distances[rows], tile])
            places = np.hstack([positions[rows], columns.start + np.indices(tile.shape)[1]])
            best = np.argsort(rivals, axis=1, kind="stable")[:, :k]
            distances[rows] = np.take_along_axis(rivals, best, axis=1)
            positions[rows] = np.take_along_axis(places, best, axis=1)
        return (distances, positions) if return_distance else positions

    def _read_objects(self, X: Any, gallery: Any) -> tuple[Array, Array]:
        check_is_fitted(self)
        if np.isscalar(gallery):
            raise ValueError(f"gallery must hold objects; got {gallery!r}. Is it n_neighbors?")
        X, gallery = as_pandas(X), as_pandas(gallery)
        # Pairs of numbers carry no names, so the model may have none to hold these against.
        both_named = isinstance(X, pd.DataFrame) and isinstance(gallery, pd.DataFrame)
        if both_named and list(X.columns) != list(gallery.columns):
            raise ValueError(
                f"X has the columns {list(X.columns)[:10]}, but gallery has "
                f"{list(gallery.columns)[:10]}. They must be the same, in the same order."
            )
        queries = self._schema.reader(X)
        return queries, queries if gallery is None else self._schema.reader(gallery)

    def _tiles(self, queries: Array, gallery: Array) -> Iterator[tuple[Any, ...]]:
        """Yield slices of both, and their distances. An object is described once a tile."""
        for rows in slices(len(queries), TILE):
            left = self._schema.describe(queries[rows])
            for columns in slices(len(gallery), TILE):
                yield rows, columns, self._tile(left, self._schema.describe(gallery[columns]))

    def _tile(self, left: Described, right: Described) -> Array:
        i, j = np.indices((len(left.values), len(right.values))).reshape(2, -1)

        def dissimilarity(some: slice) -> Array:
            pairs = self._schema.compare(left.take(i[some]), right.take(j[some]))
            return self._outputs(pairs)[:, 1]

        return map_rows(dissimilarity, len(i), self.n_jobs).reshape(len(left.values), -1)
