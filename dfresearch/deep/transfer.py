"""A cascade that adapts to the unlabelled rows of another domain (TLDF)."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np

from ..base import (
    check_choice,
    check_count,
    check_flag,
    check_number,
    check_weights,
    start_fit,
    store_parameters,
)
from ..folds import check_folds, if_given
from ..forest import ForestClassifier, Recipe, Rows, check_n_trees
from ..preprocessing.domains import DomainAligner, has_drifted, read_shape, read_target
from ..preprocessing.images import with_shape
from ..splits import Axis, Patch, Splits
from ..weights.losses import Evaluation, check_votes, evaluate
from ..weights.sets import project_to_simplex
from ..weights.solvers import Iterates, Solution, centre, choose_rule, duality_gap, frank_wolfe
from .cascade import Depth
from .gcforest import FromTheSlides
from .improved import penalty
from .self_training import SelfTraining
from .weighting import Weighting

# Losses of the class vectors alone, for rows without labels, and the step rules that they need.


class Unlabelled:
    """A loss of the class vectors alone. ``per_vector`` gives its values and derivatives."""

    per_vector: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

    def __init__(self, votes: np.ndarray, lam: float, sample_weight: Any = None) -> None:
        votes, self.weight = check_votes(votes, sample_weight)
        self.shape, self.n_weights = votes.shape[:2], votes.shape[2]
        self.flat = np.ascontiguousarray(votes, np.float64).reshape(-1, self.n_weights)
        self.lam = check_number("lam", lam)

    def vectors(self, w: np.ndarray) -> np.ndarray:
        return (self.flat @ w).reshape(self.shape)

    def total(self, w: np.ndarray, values: np.ndarray, slopes: np.ndarray) -> Evaluation:
        gradient = (self.weight[:, None] * slopes).ravel() @ self.flat
        return self.weight @ values + self.lam * w @ w, gradient + 2 * self.lam * w

    def __call__(self, w: np.ndarray) -> Evaluation:
        return self.total(w, *self.per_vector(self.vectors(w)))


class PrintedTransfer(Unlabelled):
    """``2 - 2 min_c v_c``, the programme that the TLDF slide prints. Convex, with kinks."""

    def per_vector(self, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return 2 - 2 * v.min(axis=1), -2.0 * (v.argmin(axis=1)[:, None] == np.arange(v.shape[1]))

    def mixed(self, w: np.ndarray, mix: np.ndarray) -> Evaluation:
        """Replace each minimum by a mean with probabilities ``mix``: a lower bound."""
        return self.total(w, 2 - 2 * (mix * self.vectors(w)).sum(axis=1), -2 * mix)

    def smoothed(self, w: np.ndarray, mix: np.ndarray, sharpness: float) -> Evaluation:
        """Round off the kinks by charging for the distance from ``mix``."""
        v = self.vectors(w)
        best = project_to_simplex(mix - sharpness * v)
        values = 2 - (2 * best * v + (best - mix) ** 2 / sharpness).sum(axis=1)
        return self.total(w, values, -2 * best)


class SurrogateTransfer(Unlabelled):
    """``2 - 2 max_c v_c``, a lower bound on the entropy in bits."""

    def per_vector(self, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Tied classes share the slope, so that rounding does not choose between them.
        top = v >= v.max(axis=1, keepdims=True) - 1e-12
        return 2 - 2 * v.max(axis=1), -2 * top / top.sum(axis=1, keepdims=True)


class EntropyTransfer(Unlabelled):
    """The entropy of the class vectors, in bits."""

    def per_vector(self, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bits = -np.log2(np.maximum(v, 1e-12))
        return (v * bits).sum(axis=1), bits - 1 / np.log(2)


def tangent_minimum(within: Any, w: np.ndarray, g: np.ndarray, lam: float) -> np.ndarray:
    """Minimise a linear function plus the ridge, given their joint gradient at ``w``."""
    if lam <= 1e-9 * np.ptp(g):
        return within.linear_step(g)
    goal = w - centre(g, w) / (2 * lam)
    if hasattr(within, "project"):
        return within.project(goal)

    def distance(new: np.ndarray) -> Evaluation:
        return (new - goal) @ (new - goal), 2 * (new - goal)

    steps = islice(choose_rule("projected", within)(distance, within, w), 100)
    return min(steps, key=lambda step: step[1])[0]


def linearised(objective: Unlabelled, within: Any, w: np.ndarray) -> Iterates:
    """For a loss that is concave but for the ridge: minimise its tangent exactly, and repeat."""
    while True:
        value, g = evaluate(objective, w)
        yield w, value, duality_gap(within, w, g)
        w = tangent_minimum(within, w, g, objective.lam)


def multipliers(loss: PrintedTransfer, within: Any, w: np.ndarray) -> Iterates:
    """Minimise a loss with kinks through smooth ones: the augmented Lagrangian method.

    A row's minimum is the least mean over all mixtures of its classes. Every round moves the
    mixtures towards the best ones, and any mixtures give a lower bound, hence the gap.
    """
    mix, bound = np.full(loss.shape, 1 / loss.shape[1]), -np.inf
    rule = choose_rule("projected", within)
    sharpness = 10.0
    while True:
        lowest = tangent_minimum(within, w, loss.mixed(w, mix)[1], loss.lam)
        value, g = loss.mixed(lowest, mix)
        bound = max(bound, value - duality_gap(within, lowest, g))
        value = evaluate(loss, w)[0]
        gap = max(0.0, value - bound)
        yield w, value, gap
        smooth = partial(loss.smoothed, mix=mix, sharpness=sharpness)
        for new, _, smooth_gap in islice(rule(smooth, within, w), 1, 100):
            w = new
            if smooth_gap <= 0.1 * gap:
                sharpness = min(1.5 * sharpness, 1e4)
                break
        mix = project_to_simplex(mix - sharpness * loss.vectors(w))


# Tree weights that are learned from a target domain's rows, which have no labels.

# Each loss, with the step rule that suits it: one has kinks, and two are concave.
LOSSES: dict[str, Any] = {
    "printed": (PrintedTransfer, multipliers),
    "surrogate": (SurrogateTransfer, linearised),
    "entropy": (EntropyTransfer, linearised),
}


@dataclass
class TargetWeights(Weighting):
    loss: str
    lam: float | str
    within: Any

    rows = "target"

    def learn(self, votes: Any, y: Any, sample_weight: Any, rng: Any) -> Solution:
        n_rows, _, n_trees = votes.shape
        make_loss, rule = LOSSES[self.loss]
        loss = make_loss(votes, penalty(self.lam, n_rows, n_trees))
        return frank_wolfe(
            loss, n_trees, within=self.within, step=rule, max_iter=100, tol=1e-5, check=False
        )


LEAST_TARGET = 30  # Fewer rows say too little about a domain's values, clusters and class shares.
MOST_ROUNDS = 1000  # Also of levels. All are run, so far more would take days.
LEAST_GUESSERS = 10  # Trees for one round's guesses, which are averaged over the rounds.


class TransferDeepForest(FromTheSlides):
    """A cascade that learns from labelled source rows to classify unlabelled target rows.

    If the measurements seem to have drifted, it moves the source rows towards the target, labels
    the target by self-training, and grows its forests on both. ``as_printed=True`` gives the TLDF
    of Utkin's talk, which only reweighs trees grown on the source. The fitted model is for rows of
    the target domain.

    Aligning assumes that both domains hold the same kinds of row, in roughly the same shares. **If
    the target is another selection of rows, it can cost tens of points**, so the default first
    looks for signs of drift. That check can miss a slight drift, and can mistake a sharp selection
    for one. Set ``align`` if you know why the domains differ, and compare with an unadapted model
    on a few target labels. On tables, also try ``n_rounds=None``. Probabilities for the rows of
    ``X_target`` are too confident if the trees were grown on guesses of those rows' labels.

    Parameters
    ----------
    n_estimators
        As in :class:`DeepForestClassifier`.
    splits
        As in :class:`DeepForestClassifier`, but rows with a shape get patch splits by default.
    shape : tuple of int, "auto" or None, default="auto"
        The shape of a row before it was flattened. With (height, width), and channels last or
        first, rows are aligned and compared as images. ``None`` assumes no order. ``"auto"`` takes
        the shape that rows without gaps come in, and tells series from images as
        :class:`MultiGrainedScanner` does. Flat rows are a table's, with a warning if they have as
        many columns as a square image of at least 8×8.
    align : bool or "auto", default="auto"
        Move the source rows towards the target, with
        :class:`~dfresearch.preprocessing.DomainAligner`. ``"auto"`` does so if the domains' numeric
        columns do not overlap, or if aligning makes them overlap much better. Otherwise it holds
        back: images are self-trained with ``balance=0``, and other rows not at all. With ``True``
        or ``False``, ``n_rounds`` and ``balance`` always apply.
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
    cv : int, splitter or None, default=3
        As in :class:`DeepForestClassifier`. Each fold does its own self-training.
    forests, max_features, min_samples_leaf, class_weight, n_jobs, random_state, verbose
        As in :class:`DeepForestClassifier`.
    edges : bool, default=True
        Let self-training compare images by their :class:`~dfresearch.preprocessing.EdgeHistograms`,
        if those serve the source about as well as its pixels.
    weighting : Weighting, optional
        Another way to combine the votes, in place of ``loss``. It learns from held-out source rows,
        unless its ``rows`` asks for others.

    Attributes
    ----------
    shape_ : tuple of int or None
        The shape that was given, or that the rows came in.
    drifted_ : bool or None
        Whether ``align="auto"`` found a drift, and so aligned. ``None`` if it did not look.
    classes_, n_levels_, feature_importances_, weights_
        As in :class:`DeepForestClassifier`.
    level_scores_
        As in :class:`DeepForestClassifier`. The scores are those of the source rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> inches = X[1::2] / 2.54  # other flowers, measured in other units
    >>> model = TransferDeepForest(20, random_state=0).fit(X[::2], y[::2], X_target=inches)
    >>> model.drifted_, model.score(inches, y[1::2]) > 0.9
    (True, True)
    """

    _learned = ("shape_", "drifted_", "_image_shape")
    _rows_on_offer = ("held-out", "training", "target")
    shape: Sequence[int] | str | None
    align: bool | str
    n_rounds: int | None
    smooth: bool
    balance: float
    loss: str | None
    lam: float | str
    within: Any
    edges: bool
    weighting: Weighting | None

    def __init__(
        self,
        n_estimators: int = 50,
        splits: Splits | None = None,
        *,
        shape: Sequence[int] | str | None = "auto",
        align: bool | str = "auto",
        n_rounds: int | None = 8,
        smooth: bool = True,
        balance: float = 0.8,
        loss: str | None = None,
        lam: float | str = "auto",
        within: Any = None,
        as_printed: bool = False,
        max_levels: int = 1,
        cv: Any = 3,
        forests: Sequence[ForestClassifier] | None = None,
        max_features: int | float | str | None = "sqrt",
        min_samples_leaf: int = 1,
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        edges: bool = True,
        weighting: Weighting | None = None,
    ) -> None:
        store_parameters(self, locals())

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Load a pickle. A model that was fitted before ``align="auto"`` did not look for drift."""
        super().__setstate__({"drifted_": None} | state if "classes_" in state else state)

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, X_target: Any = None, groups: Any = None
    ) -> Self:
        """Learn from the source, and adapt to the target.

        Parameters
        ----------
        X, y, sample_weight, groups
            The source, as in :meth:`DeepForestClassifier.fit`.
        X_target : array-like or DataFrame of shape (target rows, features), optional
            Without it nothing is adapted. A ``Pipeline`` does not transform it.

        Returns
        -------
        self
        """
        self.fit_transform(X, y, sample_weight, X_target=X_target, **if_given(groups))
        return self

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        X_target: Any = None,
        groups: Any = None,
    ) -> np.ndarray:
        """Fit, and give the out-of-fold vectors of the aligned source rows.

        Parameters
        ----------
        X, y, sample_weight, X_target, groups
            As in :meth:`fit`.

        Returns
        -------
        ndarray of shape (rows, forests * classes)
        """
        start_fit(self)
        self._check_parameters()
        given = (X, y, groups)
        X = self._read_columns(X, sample_weight)
        target = read_target(self._schema, X, X_target)
        used = check_weights(sample_weight, len(X)) > 0
        n_categories = self._schema.n_categories()
        self.shape_ = self._image_shape = None
        self.drifted_: bool | None = None
        if not self.as_printed:
            self.shape_, self._image_shape = read_shape(self.shape, self._schema, X[used], target)
            self._schema = with_shape(self._schema, self.shape_)
            if 0 < len(target) < LEAST_TARGET:
                message = f"X_target has {len(target)} rows; aligning and self-training need"
                warnings.warn(f"{message} {LEAST_TARGET}, and are skipped.", stacklevel=2)
            elif self.align and len(target):
                X = self._aligned(X, target, used, n_categories == 0)
        return self._fit_encoded(given, X, sample_weight, n_categories, X_target=target)

    def _aligned(
        self, X: np.ndarray, target: np.ndarray, used: np.ndarray, numeric: np.ndarray
    ) -> np.ndarray:
        """Give the rows to learn from. With "auto", also set ``drifted_``."""
        if not numeric.any():
            self.drifted_ = False if self.align == "auto" else None
            return X
        aligned = X.astype(np.result_type(X, target, np.float32))
        part, target = np.ix_(used, numeric), target[:, numeric]
        aligner = DomainAligner(self._image_shape)
        aligned[part] = aligner.fit_transform(aligned[part], X_target=target)
        if self.align == "auto":
            self.drifted_ = has_drifted(X[part], aligned[part], target, bool(self._image_shape))
        return X if self.drifted_ is False else aligned

    def _check_parameters(self) -> None:
        check_choice("loss", self.loss, [None, *LOSSES])
        check_folds(self.cv, [None])
        if self.n_rounds is not None:
            check_count("n_rounds, unless None,", self.n_rounds, 0, MOST_ROUNDS)
        check_count("max_levels", self.max_levels, 1, MOST_ROUNDS)
        check_n_trees(self.n_estimators)
        if not (isinstance(self.align, str) and self.align == "auto"):
            check_flag('align, unless "auto",', self.align)
        for name in ("smooth", "edges", "as_printed"):
            check_flag(name, getattr(self, name))
        check_number("balance", self.balance, 1)
        if self.loss is not None and self.weighting is not None:
            raise ValueError("Give either loss or weighting: each says how to combine the votes.")
        super()._check_parameters()

    def _weighting(self) -> Weighting | None:
        if self.weighting is not None:
            return self.weighting
        loss = self.loss or ("printed" if self.as_printed else None)
        return None if loss is None else TargetWeights(loss, self.lam, self.within)

    def _depth(self) -> Depth:
        return Depth(self.max_levels)

    def _make_forests(self) -> list[Any]:
        forests = super()._make_forests()
        if self.shape_ and self.splits is None and self.forests is None:
            sides = [min(n, max(2, int(n**0.5))) for n in self.shape_]
            forests[-1].splits = Patch(self.shape_, max_size=sides, threshold="random")
        return forests

    def _augmentation(self, rows: Rows) -> SelfTraining | None:
        if self.as_printed or self.n_rounds is None or len(rows.X_target) < LEAST_TARGET:
            return None
        held_back = self.drifted_ is False
        if held_back and not self._image_shape:  # A table's classes seldom form clean clusters.
            return None
        balance = 0.0 if held_back else self.balance  # A selection changes the class shares.
        n_trees = max(LEAST_GUESSERS, self.n_estimators // 2)
        extra_trees = Recipe(n_trees, Axis("random"), n_jobs=self.n_jobs)
        image_shape = self._image_shape if self.edges else None
        return SelfTraining(extra_trees, image_shape, self.smooth, balance, self.n_rounds)
