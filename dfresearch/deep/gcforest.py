"""The deep forest (gcForest) for classes and for numbers, and what its variants inherit."""

import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import TransformerMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from .. import checks
from ..base import Array, Classifier, Names, Regressor, make_rng, own_class
from ..folds import SeenRows, check_folds, read_cv, recall, rows_by_fold
from ..forest import ForestClassifier, ForestRegressor, Rows, WithSplits, predicts_its_own_way
from ..splits import CompletelyRandom, Splits
from ..table import quietly
from ..trees.predict import mean_vote
from ..trees.storage import Trees
from ..wild import split_off_wild
from .cascade import EarlyStopping, GrownCascade, Plan, grow_cascade, run_levels
from .transitions import Transition
from .weighting import Weighting

SHAPE_OF_TREES = ("splits", "max_features", "min_samples_leaf")


@dataclass(repr=False, eq=False)
class Cascade(TransformerMixin, WithSplits):
    """The base of every deep forest. A variant overrides `_weighting`, and seldom more."""

    _learned_last = "_levels"
    _learned: ClassVar[Names] = ("n_levels_", "level_scores_", "feature_importances_", "_levels")
    _learned += ("_seen", "_excess")
    _seen = cast(SeenRows | None, None)
    _excess = cast(Trees | None, None)  # What wild targets add to the last level's mean.
    _forest_class: ClassVar[Any]
    _rows_on_offer: ClassVar[Names] = ("held-out", "training")  # To a weighting.
    _for_default_forests: ClassVar[Names] = (*SHAPE_OF_TREES, "n_estimators")

    n_estimators: int = 100
    splits: Splits | None = None
    _: KW_ONLY
    forests: Sequence[Any] | None = None
    cv: Any = 3
    max_levels: int = 20
    max_features: int | float | str | None = "sqrt"
    min_samples_leaf: int = 1
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    def _weighting(self) -> Weighting | None:
        return getattr(self, "weighting", None)

    def _transition(self) -> Transition:
        given = getattr(self, "transition", None)
        checks.instance("transition", given, Transition, "ConfidenceScreening()")
        if given and given.needs_classes and isinstance(self, Regressor):
            raise ValueError(f"{type(given).__name__} needs classes, which regression lacks.")
        return given or Transition()

    def _cv(self) -> Any:
        return self.cv

    def _depth(self) -> EarlyStopping:
        return EarlyStopping(max_levels=self.max_levels, patience=None)

    def _all_splits(self) -> list[Any]:
        owners = self.forests if isinstance(self.forests, list | tuple) else [self]
        return [getattr(owner, "splits", None) for owner in owners]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Grow levels until they stop helping.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)
            As in :meth:`ForestClassifier.fit`.
        y : array-like of shape (rows,)
        sample_weight : array-like of shape (rows,), optional
            Weights follow their rows into the folds. A row of weight zero has no effect.
        groups : array-like of shape (rows,), optional
            Rows of one group, such as a patient's visits, stay in one fold. By default each row
            stays with its copies.

        Returns
        -------
        self
        """
        self.fit_transform(X, y, sample_weight, groups=groups)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None
    ) -> Array:
        """Fit, and give the training rows' out-of-fold vectors.

        These are safe to train another model on. ``fit(X, y).transform(X)`` is not, because its
        trees have seen the rows' labels.

        Parameters
        ----------
        X, y, sample_weight, groups
            As in :meth:`fit`.

        Returns
        -------
        ndarray of shape (rows, forests * classes)
        """
        self._start_fit(X, y=y, sample_weight=sample_weight, groups=groups)
        self._check_parameters()
        return self._fit_rows(self._read_rows(X, y, sample_weight), (X, y, groups))

    def _fit_rows(self, rows: Rows, given: tuple, augment: Any = None, copies: Any = None) -> Array:
        """Fit on rows as ``self._schema`` encodes them. `Plan` and `read_cv` explain the rest."""
        X, counted = rows.X, rows.weight > 0
        cv, rows = read_cv(self._cv(), given, rows, self.random_state, copies)
        out_of_bag = isinstance(cv, str)
        # A copy, so that nothing which a weighting notes on itself outlives the fit.
        weighting = copy(self._weighting())
        forests = self._make_forests(out_of_bag)
        transition, depth = self._transition(), self._depth()
        rng = make_rng(self.random_state)
        plan = Plan(forests, out_of_bag, weighting, augment, transition, depth, rng, self.verbose)
        tame, self._excess = split_off_wild(rows, self.n_estimators, self.n_jobs, rng)
        grown = grow_cascade(plan, tame, cv)
        held_out = grown.vectors.mean(axis=1)
        self._seen = SeenRows.learn(rows, grown.folds, held_out)
        if self._seen and copies is not None:  # The rows were not encoded as new ones will be.
            with quietly():
                rows = replace(rows, X=self._schema.encode(given[0])[counted])
            self._seen = SeenRows.learn(rows, grown.folds, held_out)
        self._keep(grown)
        self._finish_fit()

        vectors = np.empty((len(X), *grown.vectors.shape[1:]))
        vectors[counted] = grown.vectors
        vectors[~counted] = run_levels(grown.levels, X[~counted])
        return vectors.reshape(len(X), -1)

    def _keep(self, grown: GrownCascade) -> None:
        self.feature_importances_ = grown.importances
        self.level_scores_ = np.array(grown.scores)
        self.n_levels_ = len(grown.levels)
        self._levels = grown.levels
        members = [member for level in grown.levels for own in level.forests for member in own]
        gaps = [member.gap for member in members if not member.converged]
        # The slides' solver is slow to finish, and that is the method.
        if gaps and not getattr(self, "as_printed", False):
            warnings.warn(
                f"The solver did not converge for {len(gaps)} of {len(members)} forests' weights. "
                f"Their loss may be up to {max(gaps):.3g} above its minimum: see weight_gaps_. "
                "Raise max_iter or lam, or make the loss smooth.",
                ConvergenceWarning,
                stacklevel=5,
            )

    def _check_parameters(self) -> None:
        cv = self._cv()
        check_folds(cv, ["oob", None])
        self._depth()
        weighting = self._weighting()
        if weighting is None:
            return
        checks.instance("weighting", weighting, Weighting, "TreeWeights()")
        checks.choice("rows", weighting.rows, self._rows_on_offer)
        if cv is None and weighting.rows == "held-out":
            raise ValueError(
                'cv=None and as_printed leave no held-out rows. Use folds, or rows="training".'
            )
        if isinstance(cv, str) and weighting.needs_folds:
            raise ValueError(f'{type(self).__name__} needs folds for these weights, not cv="oob".')

    def _make_forests(self, out_of_bag: bool) -> list[Any]:
        make = self._forest_class
        if self.forests is None:
            shared = {"min_samples_leaf": self.min_samples_leaf, "n_jobs": self.n_jobs}
            random = make(self.n_estimators, CompletelyRandom(), bootstrap=out_of_bag, **shared)
            greedy = make(self.n_estimators, self.splits, max_features=self.max_features, **shared)
            return [random, random, greedy, greedy]
        given = self.forests if isinstance(self.forests, list | tuple) else []
        if not given or not all(isinstance(forest, make) for forest in given):
            raise ValueError(f"forests must be a list of {make.__name__}; got {self.forests!r}.")
        defaults = own_class(self)()
        for name in self._for_default_forests:
            if getattr(self, name) != getattr(defaults, name):
                raise ValueError(
                    f"{name}={getattr(self, name)!r} would do nothing, since forests is given. "
                    "Set it on those forests."
                )
        forests = [clone(forest) for forest in given]
        for forest in forests:
            forest.n_jobs = self.n_jobs or forest.n_jobs
            if out_of_bag and not forest.bootstrap:
                raise ValueError('cv="oob" needs bootstrap=True in every forest.')
            if predicts_its_own_way(forest) and (out_of_bag or self._weighting() is not None):
                raise ValueError(
                    f"{type(forest).__name__} makes its predictions in its own way, but a "
                    'weighting and cv="oob" read the trees directly. Use folds and no weighting.'
                )
        return forests

    @property
    def weights_(self) -> list[list[list[Any]]]:
        """What the weighting learned, indexed as ``weights_[level][forest][fold]``.

        Each entry holds the trees' weights, with shape (trees,); without a weighting they are
        equal. With :class:`SubsetWeights` it is a dict from each cell to its weight.
        """
        check_is_fitted(self)
        return [[[m.weights for m in folds] for folds in level.forests] for level in self._levels]

    @property
    def transitions_(self) -> list[Transition]:
        """A copy of the transition for each level but the last, with what it learned there."""
        check_is_fitted(self)
        return [level.transition for level in self._levels[:-1]]

    @property
    def weight_gaps_(self) -> Array:
        """The solver's gaps, of shape (levels, forests, folds).

        Each bounds how far a convex loss is above its minimum. It is NaN where the weighting
        used no solver from :mod:`dfresearch.weights`.
        """
        check_is_fitted(self)
        return np.array([[[m.gap for m in own] for own in level.forests] for level in self._levels])

    def _outputs(self, X: Array) -> Array:
        outputs = run_levels(self._levels, X).mean(axis=1)
        if self._excess:
            outputs += mean_vote(self._excess, X)
        return recall(self._seen, X, outputs)

    def _vectors(self, X: Array) -> Array:
        by_fold = rows_by_fold(self._seen, X)
        parts = [run_levels(self._levels, X[rows], fold) for fold, rows in by_fold.items()]
        order = np.argsort(np.concatenate(list(by_fold.values())))
        return np.concatenate(parts)[order].reshape(len(X), -1)

    def transform(self, X: Any) -> Array:
        """Give the last level's class vectors, forest after forest.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows, forests * classes)
            In regression, one prediction per forest.
        """
        return self._in_parts(self._vectors, X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns of :meth:`transform`; shape (forests * classes,)."""
        check_is_fitted(self)
        labels = [f"_{label}" for label in getattr(self, "classes_", [])] or [""]
        n_forests = len(self._levels[-1].forests)
        return np.array([f"forest{f}{label}" for f in range(n_forests) for label in labels], object)


@dataclass(repr=False, eq=False, kw_only=True)
class CascadeClassifier(Classifier, Cascade):
    """The base of every cascade that predicts classes."""

    _forest_class = ForestClassifier

    class_weight: Any = None

    def predict_proba(self, X: Any) -> Array:
        """Average the last level's class vectors.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows, classes)
            Columns follow ``classes_``.
        """
        return self._in_parts(self._outputs, X)


@dataclass(repr=False, eq=False, kw_only=True)
class FromTheSlides(CascadeClassifier):
    """A variant whose ``as_printed`` follows the slides, which have no folds."""

    lam: float | str = "auto"
    within: Any = None
    as_printed: bool = False

    def _cv(self) -> Any:
        return None if checks.flag("as_printed", self.as_printed) else self.cv

    def _weighting_options(self) -> dict[str, Any]:
        rows = "training" if self._cv() is None else "held-out"
        step = "slide" if self.as_printed else "projected"
        return {"lam": self.lam, "within": self.within, "rows": rows, "step": step}


@dataclass(repr=False, eq=False, kw_only=True)
class DeepForestClassifier(EarlyStopping, CascadeClassifier):
    """A cascade of forests (gcForest).

    Each level reads the original features and the class vectors of the level before it.

    Parameters
    ----------
    n_estimators : int, default=100
        Trees in each forest, in each fold. A level has two completely random forests and two
        with ``splits``.
    splits : a kind of split from :mod:`dfresearch.splits`, optional
        ``None`` is ``Axis()``. Patch and graph splits draw class vectors as single features.
    forests : list of unfitted ForestClassifier, optional
        The forests of a level, in place of the four above, whose parameters are then refused. The
        cascade seeds them. A subclass's own ``fit`` and ``predict_proba`` are called on each fold,
        with unnamed columns.
    weighting : Weighting, optional
        How a forest's votes become its class vector. By default, their mean.
    transition : Transition, optional
        Which rows go on to the next level, with what weights and columns, such as
        :class:`ConfidenceScreening` or :class:`AdaptiveRowWeights`. A row that leaves early keeps
        that level's vectors, in the answers, the scores and :meth:`transform`.
    cv : int, splitter, "oob" or None, default=3
        Where a training row's class vector comes from. With folds: from a forest grown on the other
        folds, and a new row gets the mean of the folds' forests. A number of folds keeps each
        group, or each row and its copies, together; a training row that comes again is then
        answered from its own labels, as far as the copies show those to be reliable. Any splitter
        of scikit-learn serves, or a list of (train, test) positions. A row that it never tests is
        not scored and gets the class shares; if it never trains on some, as ``TimeSeriesSplit``
        does not, a last fold trains on all. ``"oob"`` grows each forest once and asks the trees
        that did not draw the row. That is faster, but copies of a row leak their labels, so it
        warns of them. ``None`` asks trees that saw the row, which always leaks; it is there for
        comparison with published methods.
    validation_fraction : float, optional
        Choose the depth on this share of the rows, held out from the whole cascade, then refit
        on all rows. By default the depth is chosen on the training rows' vectors, at half the
        cost and with a slight bias.
    max_levels : int, default=20
        The most levels to grow.
    patience : int or None, default=2
        Stop when this many levels in a row fail to beat the best, and drop them. ``None`` grows
        and keeps ``max_levels``, unless the transition runs out of rows.
    max_features, min_samples_leaf
        For the four default forests, as in :class:`ForestClassifier`.
    class_weight, n_jobs, random_state, verbose
        As in :class:`ForestClassifier`.
    scoring : str or scorer, optional
        What chooses the depth, as in scikit-learn's ``cross_val_score``. By default, accuracy.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    n_levels_ : int
        The number of levels kept.
    level_scores_ : ndarray of shape (levels grown,)
        The scores on which the depth was chosen.
    feature_importances_ : ndarray of shape (features,)
        Shares of the last level's Gini gain, in the order of ``feature_names_in_``. The gain of
        a class vector is passed back to the original columns that its forest used. If rows leave
        early, each level counts by the share of the training rows that it answers.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> deep = DeepForestClassifier(n_estimators=10, random_state=0).fit(X, y)
    >>> deep.transform(X).shape  # 3 classes times 4 forests
    (150, 12)
    """

    weighting: Weighting | None = None
    transition: Transition | None = None


@dataclass(repr=False, eq=False, kw_only=True)
class DeepForestRegressor(EarlyStopping, Regressor, Cascade):
    """A cascade of regression forests, each of which appends its prediction.

    Targets far from all the rest are pulled back to them, and one more forest adds as much of the
    excess as it can predict on held-out rows. What remains is spread over all predictions, so that
    a heavy tail keeps its part in the mean. Only a value far beyond that tail, such as a typing
    error, is left out.

    Parameters
    ----------
    n_estimators, splits, cv, validation_fraction, max_levels, patience, min_samples_leaf
        As in :class:`DeepForestClassifier`.
    forests : list of unfitted ForestRegressor, optional
        The forests of a level, in place of the default four. ``n_estimators`` then sizes only the
        forest for wild targets.
    max_features, n_jobs, random_state, verbose
        As in :class:`ForestRegressor`.
    scoring : str or scorer, optional
        What chooses the depth, as in scikit-learn's ``cross_val_score``. By default, R².
    weighting : Weighting, optional
        How the trees' predictions become the forest's: :class:`TreeWeights`, with any loss,
        :class:`NodeWeights`, or your own. Votes have shape (rows, 1, trees).
    transition : Transition, optional
        One of your own. Vectors have shape (rows, forests, 1).

    Attributes
    ----------
    n_levels_, level_scores_, feature_importances_
        As in :class:`DeepForestClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(random_state=0)
    >>> DeepForestRegressor(n_estimators=10, random_state=0).fit(X, y).transform(X).shape
    (100, 4)
    """

    _forest_class = ForestRegressor
    _for_default_forests = SHAPE_OF_TREES  # n_estimators also sizes the forest for wild targets.

    max_features: int | float | str | None = 1.0
    weighting: Weighting | None = None
    transition: Transition | None = None

    def predict(self, X: Any) -> Array:
        """Average the last level's predictions.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._in_parts(self._outputs, X)[:, 0]
