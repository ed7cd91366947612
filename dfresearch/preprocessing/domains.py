"""Moving the rows of a source domain towards those of a target, without any label."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import rankdata
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.validation import check_is_fitted

from ..base import Estimator, check_choice, start_fit
from ..table import Schema, as_pandas
from .images import (
    EdgeHistograms,
    Paper,
    Shape,
    extent,
    is_image,
    known_shape,
    largest_value,
    series_channels,
    to_images,
    to_rows,
    warn_of_flat_images,
    with_shape,
)

N_COMPARED = 300  # Rows of each domain. Overlap shrinks with more, so the limits assume this many.
APART = 0.02  # An overlap that is less than two sides of one cut usually have.
SHIFTED = 0.6  # Less than is left when a selection only favours some rows.
MERGED = 0.95  # About that of two random halves.
CLOSER = 0.1  # A rise in overlap that is beyond chance.


class DomainAligner(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Make source rows look as if they had been measured like the target's.

    Each numeric column gets the target's distribution of values, rank for rank. Images are
    instead shifted and stretched to the target's position and size, and given its tones. Text,
    categories and gaps stay as they are, and so do the target's rows.

    This assumes that both domains hold the same kinds of row, in roughly the same shares. **If
    the target is another selection of rows, aligning does harm.**

    Parameters
    ----------
    shape : tuple of int, "auto" or None, default="auto"
        As in :class:`~dfresearch.TransferDeepForest`. Rows that come unflattened are given back so.

    Attributes
    ----------
    shape_ : tuple of int or None
        The shape that was given, or that the rows came in.

    Examples
    --------
    >>> source, target = DomainAligner().align([[1.0], [3.0], [2.0]], [[30.0], [20.0], [10.0]])
    >>> source.ravel()
    array([10., 30., 20.])
    """

    _learned = ("shape_",)

    def __init__(self, shape: Sequence[int] | str | None = "auto") -> None:
        self.shape = shape

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "shape_")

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
        start_fit(self)
        if X_target is None:
            warnings.warn("Without X_target, there is nothing to align with.", stacklevel=3)
        X = as_pandas(X)
        schema, source = Schema.learn(self, X)
        target = read_target(schema, source, X_target)
        shape, image_shape = read_shape(self.shape, schema, source, target)
        self._schema = with_shape(schema, shape)
        aligned = source.astype(np.result_type(source, target, np.float32))
        numeric = [j for j in range(schema.n_features) if j not in schema.categories]
        if image_shape and len(target):
            aligned[:] = match_images(aligned, target, image_shape)
        else:
            for j in numeric:
                aligned[:, j] = match_values(aligned[:, j], target[:, j])
        self.shape_ = shape
        if not isinstance(X, pd.DataFrame):
            return aligned.reshape(np.asarray(X).shape)
        frame = X.copy()
        for j in numeric:
            frame.isetitem(j, schema.decode(j, aligned[:, j]))
        return frame

    def transform(self, X: Any) -> Any:
        """Check (rows, features) of the *target* domain, and give a copy of them."""
        check_is_fitted(self)
        X = as_pandas(X)
        encoded = self._schema.encode(X)
        if isinstance(X, pd.DataFrame):
            return X.copy()
        if self._schema.categories:
            return np.array(X, dtype=object)
        return encoded.reshape(np.asarray(X).shape).copy()


def read_target(schema: Schema, source: np.ndarray, X_target: Any) -> np.ndarray:
    """Encode the target's rows as the source's were. None stands for no rows."""
    try:
        return source[:0] if X_target is None else schema.encode(X_target)
    except ValueError as error:
        raise ValueError(f"X_target cannot be read like X: {error}") from error


def read_shape(
    shape: Any, schema: Schema, source: np.ndarray, target: np.ndarray
) -> tuple[Shape | None, Shape | None]:
    """Give the rows' shape, and the same again if they are images. "auto" takes X's own."""
    complete = not (schema.categories or np.isnan(source).any() or np.isnan(target).any())
    if shape is None or isinstance(shape, str):
        check_choice("shape, unless a tuple,", shape, ["auto", None])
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


def has_drifted(source: np.ndarray, aligned: np.ndarray, target: np.ndarray, images: bool) -> bool:
    """Tell whether the domains seem to differ in how they were measured, not in their rows.

    A selection leaves rows of each domain among those of the other. It also changes how the columns
    go together, which aligning cannot undo.
    """
    before, after = overlap(source, target), overlap(aligned, target)
    if before < APART:
        return True
    if images:  # One stretch and one change of tones are too few to make a selection look alike.
        return after > before + CLOSER
    return before < SHIFTED and after > MERGED


def overlap(source: np.ndarray, target: np.ndarray) -> float:
    """Tell how often neighbours are of different domains: 0 if never, and 1 if as by chance."""
    rng = np.random.RandomState(0)  # The verdict on a pair of tables should not depend on a seed.
    parts = [rows[rng.permutation(len(rows))[:N_COMPARED]] for rows in (source, target)]
    is_target = np.repeat([False, True], [len(part) for part in parts])
    values = np.ma.masked_invalid(np.vstack(parts).astype(np.float64))
    values = values / np.abs(values).max(axis=0)  # So that no square overflows.
    variance = (values[is_target].var(axis=0) + values[~is_target].var(axis=0)) / 2
    variance = np.ma.masked_less(variance, 1e-24)  # A constant, such as the year, is left out.
    standard = ((values - values.mean(axis=0)) / np.ma.sqrt(variance)).filled(0)
    order = rng.permutation(len(standard))  # Ties between neighbours are broken by position.
    is_target = is_target[order]
    in_target = link_neighbours(standard[order]) @ is_target
    return float(in_target[~is_target].mean() + 1 - in_target[is_target].mean())


def match_values(source: np.ndarray, target: np.ndarray) -> np.ndarray:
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


def match_images(source: np.ndarray, target: np.ndarray, shape: Shape) -> np.ndarray:
    """Shift and stretch all source images alike to fit the target's ink; then match the tones."""
    images = Paper.learn(source, shape).ink(source)
    centre, spread = extent(images)
    goal, goal_spread = extent(Paper.learn(target, shape).ink(target))
    stretch = spread / goal_spread
    for axis in (0, 1):
        pixels = np.arange(images.shape[axis + 1])
        origins = centre[axis] + stretch[axis] * (pixels - goal[axis])
        blend = np.maximum(1 - np.abs(origins[:, None] - pixels), 0)
        images = np.moveaxis(np.tensordot(blend, images, (1, axis + 1)), 0, axis + 1)
    tones = to_images(target, shape).reshape(-1, images.shape[3])
    # Rounding keeps equal tones tied, whatever the order of the sums above.
    channels = images.reshape(-1, images.shape[3]).astype(np.float32).T
    matched = [match_values(channel, tones[:, k]) for k, channel in enumerate(channels)]
    return to_rows(np.stack(matched, axis=1).reshape(images.shape), shape)


# Linking rows to their nearest neighbours, in the view in which neighbours share their labels.

N_NEIGHBOURS = 10  # Enough to outvote a wrong guess, and fewer than a small class has rows.
TIE_BREAKER = 1e-4  # Far below any real distance between rows whose values are within [-1, 1].
ONE_SIDED = 0.1  # The worth of a link that only one end wants. Such links join different clusters.
N_JUDGED = 2000  # Source rows on which views are compared; the search for neighbours is quadratic.
CLOSE_CONTEST = 0.05  # Invariance is worth more across domains than within one, so it wins these.
MOST_TRUST = 0.95  # At 1, a row's own votes would count for nothing.


class NeighbourView(NamedTuple):
    """A way to describe rows for measuring distances."""

    name: str
    shape: Shape | None = None  # For edges.

    def __call__(self, X: np.ndarray) -> np.ndarray:
        if self.shape:
            edges = EdgeHistograms(self.shape, upright=self.name == "upright edges")
            return edges.set_output(transform="default").fit_transform(X)
        if self.name == "ranks":
            return np.nan_to_num(rankdata(X, axis=0, nan_policy="omit") / len(X), nan=0.5)
        return np.nan_to_num(X.astype(np.float64) / largest_value(X))


def choose_view(
    X: np.ndarray, y: np.ndarray, shape: Shape | None, rng: np.random.RandomState
) -> tuple[NeighbourView, float]:
    """Give the view for labelled numeric rows, and how far its neighbours can be trusted."""
    if X.shape[1] == 0 or len(y) < 2:
        return NeighbourView("values"), 0.0
    views = [NeighbourView("upright edges", shape), NeighbourView("edges", shape)] if shape else []
    views += [NeighbourView("values"), NeighbourView("ranks")]  # The most invariant come first.
    some = rng.permutation(len(y))[:N_JUDGED]
    trust = {view: _agreement(link_neighbours(view(X[some])), y[some]) for view in views}
    chosen = next(view for view in views if trust[view] >= max(trust.values()) - CLOSE_CONTEST)
    return chosen, trust[chosen]


def link_neighbours(Z: np.ndarray) -> sparse.csr_array:
    """Give (rows, rows) weights on each row's neighbours, which sum to one."""
    n = len(Z)
    k = min(N_NEIGHBOURS, n - 1)
    # Unequal lengths in an extra column break ties, which threads would otherwise decide.
    Z = np.column_stack([Z, TIE_BREAKER * np.sqrt(np.arange(n) / n)])
    nearest = NearestNeighbors(n_neighbors=k).fit(Z).kneighbors(return_distance=False)
    strength = np.tile(np.arange(1, k + 1) ** -0.5, n)
    links = sparse.csr_array((strength, nearest.ravel(), k * np.arange(n + 1)), shape=(n, n))
    links = links.minimum(links.T) + ONE_SIDED * (links + links.T)
    return sparse.csr_array(links / links.sum(axis=1)[:, None])


def _agreement(links: sparse.csr_array, y: np.ndarray) -> float:
    """Tell how often neighbours share a label, from 0 (as by chance) to nearly 1."""
    pairs = links.tocoo()
    same = pairs.data @ (y[pairs.row] == y[pairs.col]) / len(y)
    chance = np.sum((np.bincount(y) / len(y)) ** 2)
    return float(np.clip((same - chance) / (1 - chance + 1e-12), 0, MOST_TRUST))
