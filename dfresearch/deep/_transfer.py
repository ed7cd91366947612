"""A cascade that adapts to the unlabelled rows of another domain (TLDF)."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from .._base import forget, store_parameters
from .._checks import check_choice, check_count, check_number, check_shape
from .._schema import Schema
from .._targets import check_weights
from ..forest import ForestClassifier, _Forest
from ..splits import Axis, Patch, _Splits
from ..weights import frank_wolfe
from ..weights._losses import EntropyTransfer, PrintedTransfer, SurrogateTransfer
from ._deep_forest import CascadeClassifier
from ._domains import Shape, find_shape, match_images, match_values
from ._folds import Lesson, Rows, Weighting, take
from ._level import Level, Member
from ._self_training import SelfTraining, choose_view, join
from ._tree_weights import TreeWeights, WeightedMean

LOSSES = {"printed": PrintedTransfer, "surrogate": SurrogateTransfer, "entropy": EntropyTransfer}
LEAST_TARGET = 30  # Fewer rows say too little about a domain's values, clusters and class shares.


class TargetWeights(TreeWeights):
    """Weigh the trees by one of `LOSSES` on the target rows, which needs no labels."""

    loss: Any

    def _learn(self, lesson: Lesson) -> Member:
        if not len(lesson.X_other):
            return Member(lesson.trees)
        votes = lesson.trees.votes(lesson.X_other).dense()
        loss = LOSSES[self.loss](votes, self._penalty(len(votes), votes.shape[2]))
        solution = frank_wolfe(loss, votes.shape[2], within=self.within, max_iter=100, tol=1e-5)
        return Member(lesson.trees, WeightedMean(solution.weights))


class TransferDeepForest(CascadeClassifier):
    """A cascade that learns from labelled source rows to classify unlabelled target rows.

    By default it moves the source rows towards the target, labels the target by self-training,
    and grows its forests on both. ``as_printed=True`` gives the TLDF of Utkin's talk, which only
    reweighs trees grown on the source. The fitted model is for rows of the target domain.

    The defaults assume that both domains hold the same kinds of row, in roughly the same shares,
    and only measure them differently. **If the target is another selection of rows, aligning can
    cost tens of points**: set ``align=False`` and ``balance=0``, and compare with an unadapted
    model on a few target labels. On tables, also try ``n_rounds=None``. Probabilities for the rows
    of ``X_target`` are too confident, since the trees were grown on guesses of those rows' labels.

    Parameters
    ----------
    n_estimators, splits
        As in :class:`DeepForestClassifier`, but rows with a shape get patch splits by default.
    shape : tuple of int, "auto" or None, default="auto"
        The shape of a row before it was flattened. With (height, width) or (height, width,
        channels), rows are aligned and compared as images. ``"auto"`` recognises grey images of
        at least 8×8 from the correlations of the source's columns. ``None`` assumes no order.
    align : bool, default=True
        Give each numeric source column the target's distribution of values. Images are instead
        shifted and stretched to the target's position and size, and given its tones.
    n_rounds : int or None, default=8
        Rounds of self-training, each of which trusts more of the guessed labels. With 0 the first
        guess is final. With ``None`` no tree is grown on target rows.
    smooth : bool, default=True
        Average each guess with those of neighbouring target rows, as strongly as neighbours
        agree in the source.
    balance : float, default=0.8
        How firmly the guesses are held to the source's class shares, from 0 (not at all) to 1.
    loss : {"printed", "surrogate", "entropy"}, optional
        Weigh each forest's trees to lower the sum, over the target's class vectors v, of
        2 − 2 min v, 2 − 2 max v, or the entropy in bits. By default the weights are equal.
    lam, within
        As in :class:`TreeWeights`, counting target rows.
    as_printed : bool, default=False
        Grow every tree on all source rows as they are, and weigh the trees by ``loss``, which is
        then ``"printed"`` by default. ``shape``, ``align``, ``n_rounds`` and ``cv`` are ignored.
    max_levels : int, default=1
        Exactly this many levels are grown: source accuracy cannot choose a depth for the target.
    cv : int or None, default=3
        As in :class:`DeepForestClassifier`. Each fold does its own self-training.
    forests, max_features, min_samples_leaf, class_weight, n_jobs, random_state, verbose
        As in :class:`DeepForestClassifier`.

    Attributes
    ----------
    shape_ : tuple of int or None
        The shape that was given or recognised.
    classes_, n_levels_, level_scores_, feature_importances_, weights_
        As in :class:`DeepForestClassifier`. The scores are those of the source rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> inches = X[1::2] / 2.54  # other flowers, measured in other units
    >>> model = TransferDeepForest(20, random_state=0).fit(X[::2], y[::2], X_target=inches)
    >>> model.score(inches, y[1::2]) > 0.9
    True
    """

    patience = None

    def __init__(
        self,
        n_estimators: int = 50,
        splits: _Splits | None = None,
        *,
        shape: Sequence[int] | str | None = "auto",
        align: bool = True,
        n_rounds: int | None = 8,
        smooth: bool = True,
        balance: float = 0.8,
        loss: str | None = None,
        lam: float | str = "auto",
        within: Any = None,
        as_printed: bool = False,
        max_levels: int = 1,
        cv: int | None = 3,
        forests: Sequence[ForestClassifier] | None = None,
        max_features: int | float | str | None = "sqrt",
        min_samples_leaf: int = 1,
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, X_target: Any = None) -> Self:
        """Learn from the source, and adapt to the target.

        Parameters
        ----------
        X, y, sample_weight
            The source, as in :meth:`DeepForestClassifier.fit`.
        X_target : array-like or DataFrame of shape (target rows, features), optional
            Without it nothing is adapted. A ``Pipeline`` does not transform it.

        Returns
        -------
        self
        """
        self.fit_transform(X, y, sample_weight, X_target=X_target)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, X_target: Any = None
    ) -> np.ndarray:
        """Fit, and give the out-of-fold vectors of the aligned source rows.

        Parameters
        ----------
        X, y, sample_weight, X_target
            As in :meth:`fit`.

        Returns
        -------
        ndarray of shape (rows, forests * classes)
        """
        forget(self)
        self._check_parameters()
        self._schema, X = Schema.learn(self, X, sample_weight)
        try:
            target = X[:0] if X_target is None else self._schema.encode(X_target)
        except ValueError as error:
            raise ValueError(f"X_target cannot be read like X: {error}") from error
        used = check_weights(sample_weight, len(X)) > 0
        self.shape_ = None if self.as_printed else self._read_shape(X[used], target)
        if not self.as_printed and 0 < len(target) < LEAST_TARGET:
            message = f"X_target has {len(target)} rows; aligning and self-training need"
            warnings.warn(f"{message} {LEAST_TARGET}, and are skipped.", stacklevel=2)
        elif not self.as_printed and self.align and len(target):
            X = X.astype(np.result_type(X, target, np.float32))
            if self._image_shape:
                X[used] = match_images(X[used], target, self._image_shape)
            else:
                for j in np.flatnonzero(self._schema.n_categories() == 0):
                    X[used, j] = match_values(X[used, j], target[:, j])
        return self._fit_encoded(X, y, sample_weight, X_other=target)

    def _read_shape(self, X: np.ndarray, target: np.ndarray) -> Shape | None:
        complete = not (self._schema.categories or np.isnan(X).any() or np.isnan(target).any())
        if self.shape is None or isinstance(self.shape, str):
            check_choice("shape, unless a tuple,", self.shape, ["auto", None])
            return find_shape(X) if self.shape and complete else None
        shape = check_shape(self.shape, X.shape[1])
        if not complete:
            raise ValueError(
                "Rows with a shape cannot have categories or NaN. Use shape=None, or fill the "
                "gaps with dfresearch.proximity.ProximityImputer or another imputer."
            )
        return shape

    @property
    def _image_shape(self) -> Shape | None:
        shape = self.shape_ or ()
        return shape if len(shape) in (2, 3) and min(shape[:2]) > 1 else None

    def _check_parameters(self) -> None:
        check_choice("loss", self.loss, [None, *LOSSES])
        if self.cv is not None:
            check_count("cv, unless None,", self.cv, 2)
        if self.n_rounds is not None:
            check_count("n_rounds, unless None,", self.n_rounds, 0)
        check_number("balance", self.balance, 1)
        super()._check_parameters()

    def _weighting(self) -> Weighting | None:
        loss: Any = self.loss or ("printed" if self.as_printed else None)
        # These weights read no label, so there is nothing to hold out.
        return loss and TargetWeights(loss, lam=self.lam, within=self.within, rows="training")

    def _make_forests(self) -> list[_Forest]:
        forests = super()._make_forests()
        if self.shape_ and self.splits is None and self.forests is None:
            sides = [min(n, max(2, int(n**0.5))) for n in self.shape_]
            forests[-1].splits = Patch(self.shape_, max_size=sides, threshold="random")
        return forests

    def _fit_level(
        self,
        rows: Rows,
        forests: list[_Forest],
        rng: np.random.RandomState,
        progress: Callable[[int], object],
    ) -> tuple[Level, np.ndarray, np.ndarray]:
        if self.as_printed or self.n_rounds is None or len(rows.X_other) < LEAST_TARGET:
            return super()._fit_level(rows, forests, rng, progress)
        n_categories = self._schema.n_categories(rows.n_appended)
        numeric = np.flatnonzero(self._schema.n_categories() == 0)
        features, links, trust = choose_view(rows, numeric, self._image_shape, rng)
        forest = ForestClassifier(
            max(10, self.n_estimators // 2), Axis("random"), bootstrap=False, n_jobs=self.n_jobs
        )
        guess = SelfTraining(
            forest, n_categories, links, trust if self.smooth else 0.0, self.balance, self.n_rounds
        )
        levels, gains = [], []
        vectors = np.empty((len(rows.y), len(forests), rows.n_classes))
        # Guessed labels carry the source's labels, so each fold must make its own guesses.
        for fold in range(rows.folds.max() + 1):
            held = rows.folds == fold
            grown_on = held if held.all() else ~held
            both = join(take(rows, grown_on), guess(take(features, grown_on), rng))
            level, _, gain = super()._fit_level(both, forests, rng, progress)
            vectors[held] = level.vectors(rows.X[held])
            levels.append(level.forests)
            gains.append(gain)
        members = [[member for (member,) in forest] for forest in zip(*levels, strict=True)]
        return Level(members), vectors, np.mean(gains, axis=0)
