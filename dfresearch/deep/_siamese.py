"""The Siamese deep forest (SDF): a cascade that tells similar pairs from dissimilar ones."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._base import Targets, forget, store_parameters
from .._checks import check_choice, check_count, check_number, check_shape, make_rng
from .._targets import check_labels, check_weights, weigh_classes
from ..forest import ForestClassifier
from ..splits import _Splits
from ..weights._losses import SiameseHinge
from ._deep_forest import CascadeClassifier
from ._folds import Lesson
from ._pairs import PairSchema, check_pairs
from ._tree_weights import TreeWeights, linear_votes


class SiameseWeights(TreeWeights):
    """Weights under which the right answer leads the wrong one by ``margin``."""

    def __init__(self, margin: float, lam: float | str, within: Any, rows: str, step: str) -> None:
        super().__init__(lam=lam, within=within, rows=rows, step=step)
        self.margin = margin

    def _objective(self, lesson: Lesson) -> SiameseHinge:
        lam = self._penalty(len(lesson.y), len(lesson.trees.roots))
        loss = SiameseHinge(linear_votes(lesson.votes), lesson.y, lam, lesson.weight)
        loss.offset = self.margin
        return loss


class SiameseDeepForest(CascadeClassifier):
    """Utkin's Siamese deep forest (SDF), which learns whether two objects are alike.

    Wherever other cascades take ``X``, this one takes pairs of shape (pairs, 2, features), such
    as those from :func:`draw_pairs`. Class 1 means dissimilar, so ``predict_proba(pairs)[:, 1]``
    is a dissimilarity between 0 and 1. It need not obey the triangle inequality.

    Parameters
    ----------
    n_estimators, splits
        As in :class:`DeepForestClassifier`. The splits see the columns that ``features`` makes.
    features : {"learned", "order-free", "concatenated"}, default="learned"
        What the trees see of a pair (a, b). ``"concatenated"`` is a, then b; only this depends
        on their order. ``"order-free"`` is ``abs(a - b)`` and ``minimum(a, b)``. ``"learned"``
        adds distances along the clusters that the training objects form, and a Manhattan
        distance over the features that follow the labels. It compresses objects of over 50
        features to 50 principal components, so if only a few of those features matter, try
        ``"order-free"`` too.
    shape : (height, width), optional
        Says that the objects are grey images. ``"learned"`` then compares the directions of
        their edges instead of their pixels. The other choices ignore it.
    margin : float, default=1.0
        The lead that the weights seek for the right answer's probability over the wrong one's.
    lam, within
        As in :class:`TreeWeights`. ``within=Contaminated(0)`` keeps the weights equal.
    as_printed : bool, default=False
        Follow the slides: concatenated pairs, no margin, and no held-out pairs, as in
        :class:`ImprovedDeepForest`. ``features``, ``margin`` and ``cv`` are ignored.
    forests, cv, validation_fraction, max_levels, patience, max_features, min_samples_leaf
        As in :class:`DeepForestClassifier`. Repeats of a pair stay in one fold, but different
        pairs that share an object may not, and the learned features draw on all pairs. So
        ``level_scores_`` is no substitute for a test on pairs of new objects.
    class_weight, n_jobs, random_state, verbose
        As in :class:`ForestClassifier`.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        Always 0 and 1.
    n_levels_, level_scores_
        As in :class:`DeepForestClassifier`.
    feature_importances_ : ndarray of shape (columns,)
        For the columns that the trees see, in the order given under ``features``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfresearch import draw_pairs
    >>> X, y = load_iris(return_X_y=True)
    >>> pairs, dissimilar = draw_pairs(X[1::2], y[1::2], 200, random_state=0)
    >>> sdf = SiameseDeepForest(n_estimators=10, random_state=0).fit(pairs, dissimilar)
    >>> sdf.predict([[X[0], X[2]], [X[0], X[100]]])
    array([0, 1])
    """

    features: str
    shape: tuple[int, int] | None
    margin: float
    lam: float | str
    within: Any
    _schema: Any

    def __init__(
        self,
        n_estimators: int = 100,
        splits: _Splits | None = None,
        *,
        features: str = "learned",
        shape: tuple[int, int] | None = None,
        margin: float = 1.0,
        lam: float | str = "auto",
        within: Any = None,
        as_printed: bool = False,
        forests: Sequence[ForestClassifier] | None = None,
        cv: int | str | None = 3,
        validation_fraction: float | None = None,
        max_levels: int = 20,
        patience: int | None = 1,
        max_features: int | float | str | None = "sqrt",
        min_samples_leaf: int = 1,
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.classifier_tags.multi_class = False
        return tags

    def _weighting(self) -> SiameseWeights:
        margin = 0.0 if self.as_printed else check_number("margin", self.margin)
        return SiameseWeights(margin, self.lam, self.within, self._rows, self._step)

    def _read_targets(self, y: Any, weight: np.ndarray) -> Targets:
        labels, y = check_labels(y, len(weight))
        if not set(labels.tolist()) <= {0, 1}:
            raise ValueError(
                "Only binary classification is supported. "
                f"dissimilar must hold 0 (similar) or 1; got {labels[:5].tolist()}."
            )
        self.classes_, y = np.arange(2), labels.astype(np.intp)[y]
        return y, weigh_classes(self.class_weight, self.classes_, y, weight), 2

    def _check_shape(self, n_features: int) -> tuple[int, ...] | None:
        if self.shape is None:
            return None
        if np.shape(self.shape) != (2,):
            raise ValueError(f"shape must be (height, width); got {self.shape!r}.")
        return check_shape(
            [check_count("Each side of shape", n, 2) for n in self.shape], n_features
        )

    def fit(self, pairs: Any, dissimilar: Any, sample_weight: Any = None) -> Self:
        """Learn the pairs' features, then grow levels until they stop helping.

        Parameters
        ----------
        pairs : array-like of shape (pairs, 2, features)
            Numbers, with NaN for a missing value.
        dissimilar : array-like of shape (pairs,)
            1 for a dissimilar pair and 0 for a similar one.
        sample_weight : array-like of shape (pairs,), optional
            A pair of weight zero has no effect.

        Returns
        -------
        self
        """
        return super().fit(pairs, dissimilar, sample_weight)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit on pairs ``X``, and give their out-of-fold vectors; shape (pairs, forests * 2)."""
        forget(self)
        check_choice("features", self.features, ["learned", "order-free", "concatenated"])
        self._check_parameters()
        pairs = check_pairs(X)
        labels, weight, _ = self._read_targets(y, check_weights(sample_weight, len(pairs)))
        kept, self.n_features_in_ = weight > 0, pairs.shape[2]
        self._schema, learned, own_groups = PairSchema.learn(
            pairs[kept],
            labels[kept],
            weight[kept],
            "concatenated" if self.as_printed else self.features,
            self._check_shape(pairs.shape[2]),
            make_rng(self.random_state),
        )
        rows = learned if kept.all() else self._schema.encode(pairs).copy()
        groups = np.zeros(len(pairs), np.int64)
        rows[kept], groups[kept] = learned, own_groups
        return self._fit_encoded(rows, labels, sample_weight, groups)
