"""The blended forest as a scikit-learn classifier and regressor."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache
from math import ceil
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from ..base import (
    Classifier,
    Estimator,
    ProgressBar,
    Regressor,
    Targets,
    check_choice,
    check_count,
    check_memory,
    check_number,
    check_weights,
    make_rng,
    start_fit,
    store_parameters,
    to_numbers,
)
from ..folds import Folding, Folds, check_folds, plan_folds
from ..forest import Grown, Recipe, Sample, check_n_trees
from ..table import Schema
from ..threads import map_table
from ..trees.columns import to_columns
from ..trees.predict import collect_votes
from ..trees.storage import Trees
from ..weights import frank_wolfe
from ..weights.losses import SquaredError
from .members import MEMBERS, Blend, BlendMember, BlendRows, Kind, Levels, Standard, View

ENOUGH_HELD_OUT = 1500  # Rows. More would hardly change the weights.


class BlendedForest(Estimator):
    """What the classifier and the regressor share."""

    _learned: tuple[str, ...] = ("feature_importances_", "_report", "_blend")
    _read_targets: Callable[[Any, np.ndarray], Targets]
    n_estimators: int
    members: Sequence[str] | None
    max_levels: int
    lam: float
    cv: Any
    n_jobs: int | None
    random_state: Any
    verbose: int

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_blend")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Try the members in folds, weigh them, and refit on all rows those that count.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)
            As in :meth:`ForestClassifier.fit`.
        y : array-like of shape (rows,)
        sample_weight : array-like of shape (rows,), optional
            Only their ratios matter. A row of weight zero has no effect.
        groups : array-like of shape (rows,), optional
            Rows of one group, such as a patient's visits, stay in one fold. By default each row
            stays with its copies.

        Returns
        -------
        self
        """
        start_fit(self)
        names = self._names()
        plan = Plan(
            [MEMBERS[name] for name in names],
            check_n_trees(self.n_estimators),
            check_count("max_levels", self.max_levels),
            check_number("lam", self.lam),
            self.n_jobs,
        )
        check_folds(self.cv)
        self._schema, numbers = Schema.learn(self, X, sample_weight)
        targets, weight, n_classes = self._read_targets(
            y, check_weights(sample_weight, len(numbers))
        )
        counted = weight > 0
        folding = plan_folds(self.cv, (X, y, groups), numbers, counted, self.random_state)

        targets, weight = targets[counted], weight[counted] / weight.max()
        is_learned = np.ones(1, bool)
        if n_classes:
            is_learned = np.bincount(targets, minlength=n_classes) > 0
            learned, targets = np.unique(targets, return_inverse=True)
            n_classes = len(learned)
        weight = np.maximum(weight / weight.mean(), 1e-100)
        rows = BlendRows(numbers[counted], self._schema.n_categories(), targets, weight, n_classes)
        rng = make_rng(self.random_state)
        folds = _enough_folds(folding, targets, rng)
        _check_size(rows, len(folds))

        bar = ProgressBar(total=2 * len(names), unit="fit", disable=not self.verbose)
        with bar, threadpool_limits(1, "blas"):  # Threads would change the views' last digits.
            fit = fit_blend(plan, rows, folds, rng, bar.update)
        self.feature_importances_ = fit.importances
        self._report = names, {"weight": fit.weights, "loss": fit.losses, "levels": fit.n_levels}
        self._blend = Blend(fit.members, is_learned)
        return self

    def _names(self) -> list[str]:
        if self.members is None:
            return list(MEMBERS)
        if not isinstance(self.members, list | tuple) or not self.members:
            raise ValueError(f"members must list some of {list(MEMBERS)}; got {self.members!r}.")
        for name in self.members:
            check_choice("Each of members", name, list(MEMBERS))
        return [name for name in MEMBERS if name in self.members]

    @property
    def members_(self) -> pd.DataFrame:
        """A row for each member, with its ``weight``, its held-out ``loss`` and its ``levels``.

        The loss is the Brier score, or the mean squared error. It chose the weights and the levels,
        so it is not a test score.
        """
        check_is_fitted(self)
        names, columns = self._report
        return pd.DataFrame(columns, pd.Index(names, name="member"))

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return map_table(self._blend.outputs, self._schema.encode(X), self.n_jobs)


class BlendedForestClassifier(Classifier, BlendedForest):
    """A weighted mean of unlike forests and cascades, for predictions on tables.

    Each member is tried in folds. Frank-Wolfe finds the weights with the least Brier score on the
    held-out rows, and the members that get a weight are grown again on all rows.

    Parameters
    ----------
    n_estimators : int, default=100
        Trees in each member that is one forest. A level of the others has a tenth as many.
    members : list of str, optional
        Which to use; by default all. A name that ends in ``levels`` is a cascade whose levels fit
        the gradient of the loss.

        - ``"forest"``: a random forest;
        - ``"extra-trees"``: random thresholds, on many candidates;
        - ``"ridge-trees"``, ``"ridge-levels"``: random thresholds, with a ridge regression's
          predictions as further columns;
        - ``"shallow-levels"``: small trees with the best thresholds;
        - ``"deep-levels"``: larger trees with random thresholds;
        - ``"whitened-levels"``: sparse oblique splits, on whitened and discriminant columns.
    max_levels : int, default=100
        The most levels in a cascade. It stops once four in a row bring no gain on held-out rows.
    lam : float, default=10.0
        The pull towards equal weights, as the number of rows whose errors it is worth.
    cv : int or splitter, default=5
        The folds. Of a number of them, only as many are run as it takes to hold out 1,500 rows.
    class_weight : dict or "balanced", optional
        Multiplies each row's weight by its class's. It changes the probabilities.
    costs : array-like or DataFrame of shape (classes, classes), optional
        What it costs to predict a column's class when a row's class is true, in the order of
        ``classes_`` or by a DataFrame's labels. :meth:`predict` then gives the class of least
        expected cost. The probabilities do not change, and new costs need no new fit.
    n_jobs : int, optional
        Threads, which help on long tables only. The model does not depend on them.
    random_state : int, RandomState or Generator, optional
        Seeds the folds and the trees.
    verbose : int, default=0
        Above 0, show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    feature_importances_ : ndarray of shape (features,)
        The members' shares of the gain, by their weights. A learned column passes its share to
        the columns that it was made of.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> blend = BlendedForestClassifier(random_state=0).fit(X[::2], y[::2])
    >>> bool(blend.score(X[1::2], y[1::2]) > 0.95)
    True
    >>> blend.members_.columns.tolist()
    ['weight', 'loss', 'levels']
    """

    costs: Any

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        members: Sequence[str] | None = None,
        max_levels: int = 100,
        lam: float = 10.0,
        cv: Any = 5,
        class_weight: Any = None,
        costs: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())

    def _read_targets(self, y: Any, weight: np.ndarray) -> Targets:
        targets = super()._read_targets(y, weight)
        if self.costs is not None:
            _read_costs(self.costs, self.classes_)  # Better to fail before the fit than after.
        return targets

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the weighted mean of the members' probabilities.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        return np.minimum(self._outputs(X), 1)  # The weights' sum may be a last digit above 1.

    def predict(self, X: Any) -> np.ndarray:
        """Give the most probable class or, with ``costs``, the one of least expected cost.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows,)
        """
        if self.costs is None:
            return super().predict(X)
        expected = self.predict_proba(X) @ _read_costs(self.costs, self.classes_)
        return self.classes_[expected.argmin(axis=1)]


class BlendedForestRegressor(Regressor, BlendedForest):
    """A weighted mean of unlike forests and cascades, with the least held-out squared error.

    Parameters
    ----------
    n_estimators, members, max_levels, lam, cv, n_jobs, random_state, verbose
        As in :class:`BlendedForestClassifier`.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (features,)
        As in :class:`BlendedForestClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(400, random_state=0)
    >>> blend = BlendedForestRegressor(random_state=0).fit(X[:300], y[:300])
    >>> bool(blend.score(X[300:], y[300:]) > 0.85)
    True
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        members: Sequence[str] | None = None,
        max_levels: int = 100,
        lam: float = 10.0,
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())

    def predict(self, X: Any) -> np.ndarray:
        """Give the weighted mean of the members' predictions.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._outputs(X)[:, 0]


def blend_of(model: BlendedForest) -> tuple[Schema, Blend]:
    """Give a fitted model's columns and members."""
    check_is_fitted(model)
    return model._schema, model._blend


def with_trees(model: BlendedForest, change: Callable[[Trees], Trees]) -> BlendedForest:
    """Copy a fitted model, with ``change`` applied to each member's trees."""
    check_is_fitted(model)
    changed = copy(model)
    changed._blend = model._blend.with_trees(change)
    return changed


def _enough_folds(folding: Folding, y: np.ndarray, rng: np.random.RandomState) -> Folds:
    folds = folding.folds(y, rng)
    if isinstance(folding.cv, Folds):
        return folds
    n_run = 1 + np.searchsorted(np.cumsum(folds.held.sum(axis=1)), ENOUGH_HELD_OUT)
    return Folds(folds.taught[:n_run], folds.held[:n_run])


def _check_size(rows: BlendRows, n_folds: int) -> None:
    n_rows, n_features = rows.X.shape
    check_memory(
        8 * n_rows * (rows.n_classes * (5 * n_folds + 10) + n_features * (3 * n_folds + 3)),
        f"A blend of {n_rows} rows, {n_features} columns and {rows.n_classes} classes in "
        f"{n_folds} folds",
        "Use a plain forest, or fewer folds.",
    )


def _read_costs(costs: Any, classes: np.ndarray) -> np.ndarray:
    labels = classes.tolist()
    wanted = f"costs must have a finite number for each pair of the classes {labels}"
    if isinstance(costs, pd.DataFrame):
        costs = costs.reindex(index=labels, columns=labels)
    matrix = to_numbers(costs, wanted)
    if matrix.shape != (len(labels), len(labels)) or not np.isfinite(matrix).all():
        raise ValueError(f"{wanted}; got {matrix.tolist()!r:.200}.")
    return matrix


# Try each member in folds, weigh them by their held-out errors, and refit those that count.

TRIAL_SHARE = 0.3  # Of a member's trees, in each fold. That is enough to judge it by.
PATIENCE = 4  # Levels.
MARGIN = 2e-3  # A level that lowers the error by less than this share is no gain.
PERFECT = 1e-3  # A Brier score that is not worth lowering.
LEAST_WEIGHT = 0.01  # A member with less is not worth refitting.


@dataclass(frozen=True)
class Plan:
    """`BlendedForestClassifier` describes the fields."""

    kinds: list[Kind]
    n_estimators: int
    max_levels: int
    lam: float
    n_jobs: int | None

    def trial_recipe(self, kind: Kind, rows: BlendRows) -> Recipe:
        return kind.recipe(rows, ceil(TRIAL_SHARE * self.n_estimators), self.n_jobs)


class Trial(NamedTuple):
    errors: np.ndarray  # (held-out rows, outputs) fold after fold, times the root of their weights
    n_levels: int


class Fit(NamedTuple):
    members: list[BlendMember]
    weights: np.ndarray  # (kinds,)
    losses: np.ndarray  # (kinds,)
    n_levels: np.ndarray  # (kinds,)
    importances: np.ndarray  # (features,)


def fit_blend(
    plan: Plan,
    rows: BlendRows,
    folds: Folds,
    rng: np.random.RandomState,
    progress: Callable[[], object],
) -> Fit:
    standard = Standard.learn(rows)

    @cache  # Members share views.
    def views_in_folds(learn: Callable[[BlendRows, Standard], View]) -> list[BlendRows]:
        taught = [rows.teaching(mask) for mask in folds.taught]
        return [learn(own, standard).show(own) for own in taught]

    trials = []
    for kind in plan.kinds:
        try_out = _try_forest if kind.depth is None else _try_levels
        trials.append(try_out(plan, kind, views_in_folds(kind.view), Exam(rows, folds), rng))
        progress()
    views_in_folds.cache_clear()
    errors = np.stack([trial.errors for trial in trials], axis=2)
    weights = weigh(errors, plan.lam)

    members = []
    importances = np.zeros(rows.X.shape[1])
    for kind, trial, weight in zip(plan.kinds, trials, weights, strict=True):
        if weight:
            view = kind.view(rows, standard)
            member, gains = _refit(plan, kind, view, rows, trial.n_levels, weight, rng)
            members.append(member)
            importances += weight * view.pass_back(gains / (gains.sum() or 1.0), len(importances))
        progress()
    losses = (errors**2).sum(axis=(0, 1))
    n_levels = np.array([trial.n_levels for trial in trials])
    return Fit(members, weights, losses, n_levels, importances / (importances.sum() or 1.0))


def weigh(errors: np.ndarray, lam: float) -> np.ndarray:
    """Find the weights on the simplex whose mean of (rows, outputs, members) errors is least."""
    n_rows, n_outputs, n_members = errors.shape
    losses = (errors**2).sum(axis=(0, 1))
    # The unit is the best member's error on one row, so `lam` is worth that many rows.
    unit = max(losses.min(), 1e-9 * losses.max(), 1e-300) / n_rows
    loss = SquaredError(errors / np.sqrt(unit), np.zeros((n_rows, n_outputs)), lam)
    weights = frank_wolfe(loss, n_members, step="pairwise", check=False).weights
    weights = np.where(weights < LEAST_WEIGHT, 0, weights)
    return weights / weights.sum()


class Exam:
    """Marks the folds' answers for their held-out rows."""

    def __init__(self, rows: BlendRows, folds: Folds) -> None:
        self.held = [np.flatnonzero(mask) for mask in folds.held]
        asked = np.concatenate(self.held)
        self.goals = rows.goals[asked]
        self.root_weight = np.sqrt(rows.weight[asked] / rows.weight[asked].sum())[:, None]

    def errors(self, answers: list[np.ndarray]) -> np.ndarray:
        """Scale the errors so that their squares add up to the Brier score, or the mean square."""
        return self.root_weight * (np.vstack(answers) - self.goals)


def _try_forest(
    plan: Plan, kind: Kind, by_fold: list[BlendRows], exam: Exam, rng: np.random.RandomState
) -> Trial:
    answers = []
    for rows, held in zip(by_fold, exam.held, strict=True):
        recipe = plan.trial_recipe(kind, rows)
        trees = _grow_forest(recipe, rows, rng).trees
        answers.append(collect_votes(trees, rows.X[held]).mean())
    return Trial(exam.errors(answers), n_levels=1)


def _try_levels(
    plan: Plan, kind: Kind, by_fold: list[BlendRows], exam: Exam, rng: np.random.RandomState
) -> Trial:
    """Grow the folds' cascades in step, so that all held-out rows choose the depth together."""
    cascades = [Levels(rows, plan.trial_recipe(kind, rows), rng) for rows in by_fold]
    least = np.inf
    for n_levels in range(1, plan.max_levels + 1):
        for cascade in cascades:
            cascade.add_level()
        answers = [own.outputs[held] for own, held in zip(cascades, exam.held, strict=True)]
        errors = exam.errors(answers)
        loss = np.sum(errors**2)
        if loss < (1 - MARGIN) * least:
            best, least = Trial(errors, n_levels), loss
        if n_levels - best.n_levels == PATIENCE or (by_fold[0].n_classes and loss < PERFECT):
            break
    return best


def _refit(
    plan: Plan,
    kind: Kind,
    view: View,
    rows: BlendRows,
    n_levels: int,
    weight: float,
    rng: np.random.RandomState,
) -> tuple[BlendMember, np.ndarray]:
    """Grow a member on all rows; give it and the gains of its view's columns."""
    rows = view.show(rows)
    recipe = kind.recipe(rows, plan.n_estimators, plan.n_jobs)
    if kind.depth is None:
        trees, _, gains = _grow_forest(recipe, rows, rng)
        return BlendMember(weight, view, trees, votes_logits=False), gains
    cascade = Levels(rows, recipe, rng)
    for _ in range(n_levels):
        cascade.add_level()
    return BlendMember(weight, view, cascade.as_one_forest(), rows.n_classes > 0), cascade.gains


def _grow_forest(recipe: Recipe, rows: BlendRows, rng: np.random.RandomState) -> Grown:
    columns = to_columns(rows.X, rows.n_categories)
    return recipe.grow(Sample(columns, rows.y, rows.weight, rows.n_classes), rng)
