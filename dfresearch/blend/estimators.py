"""The blended forest: try unlike members in folds, weigh them, and refit those that count."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from math import ceil
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from .. import checks
from ..base import Array, Classifier, Names, ProgressBar, Regressor, Rng, Targets, make_rng
from ..folds import Folds, SeenRows, check_folds, make_folds, read_cv
from ..forest import Rows, check_n_trees, read_rows
from ..packing import Packable
from ..table import Schema
from ..threads import map_table
from ..trees.predict import mean_vote
from ..trees.storage import Trees
from ..weights import frank_wolfe
from ..weights.losses import SquaredError
from ..wild import split_off_wild
from .members import MEMBERS, Blend, BlendMember, Boosting, Kind, Standard, check_size, effort_for

TRIAL_SHARE = 0.3  # Of a member's trees, in each fold. That is enough to judge it by.
MARGIN = 2e-3  # A level that lowers the error by less than this share is no gain.
STEEP = 0.02  # If a cascade's last few levels gain this share, more would be worth their time.
PERFECT = 1e-3  # A Brier score that is not worth lowering.
LEAST_WEIGHT = 0.01  # A member with less is not worth refitting.


class Trial(NamedTuple):
    errors: Array  # (held-out rows, outputs), fold after fold
    n_levels: int
    converged: bool = True  # False if `max_levels` stopped it.
    is_steep: bool = False  # True if its loss was still falling fast then.


@dataclass(repr=False, eq=False)
class BlendedForest(Packable):
    """What the classifier and the regressor share."""

    _learned_last = "_blend"
    _learned: ClassVar[Names] = ("feature_importances_", "_report", "_blend", "_row_weight")

    n_estimators: int = 100
    _: KW_ONLY
    members: Sequence[str] | None = None
    max_levels: int = 100
    lam: float = 10.0
    cv: Any = 5
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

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
        self._start_fit(X, y=y, sample_weight=sample_weight, groups=groups)
        check_n_trees(self.n_estimators)
        checks.count("max_levels", self.max_levels)
        checks.number("lam", self.lam)
        check_folds(self.cv)
        self._schema, numbers = Schema.learn(self, X, sample_weight)
        rows = read_rows(self, numbers, y, sample_weight, self._schema.n_categories())
        self._row_weight = None if sample_weight is None else rows.sample_weight  # For quantiles.
        cv, rows = read_cv(self.cv, (X, y, groups), rows, self.random_state)

        is_learned = np.ones(1, bool)
        if rows.n_classes:
            is_learned = np.bincount(rows.y, minlength=rows.n_classes) > 0
            learned, labels = np.unique(rows.y, return_inverse=True)
            rows = replace(rows, y=labels, n_classes=len(learned))
        rows = replace(rows, weight=np.maximum(rows.weight / rows.weight.mean(), 1e-100))
        kinds = self._kinds(rows)
        rng = make_rng(self.random_state)
        folds = _enough_folds(cv, rows, rng)
        check_size(rows, kinds, len(folds), self.n_estimators, self.max_levels)

        bar = ProgressBar(total=2 * len(kinds), unit="fit", disable=not self.verbose)
        with bar, threadpool_limits(1, "blas"):  # Threads would change the views' last digits.
            tame, excess = split_off_wild(rows, self.n_estimators, self.n_jobs, rng)
            members, held_out = self._fit_members(kinds, tame, folds, rng, bar)
            if excess:
                view = MEMBERS["forest"].view(rows, Standard.learn(rows))
                members.append(BlendMember(1.0, view, excess, votes_logits=False))
            blend = Blend(members, is_learned)
            if SeenRows.learn(rows, folds, held_out):
                prior = map_table(blend.outputs, rows.X, self.n_jobs)[:, is_learned]
                blend = replace(blend, seen=SeenRows.learn(rows, folds, held_out, prior))
        self._blend = blend
        self._finish_fit()
        return self

    def _fit_members(
        self, kinds: dict[str, Kind], rows: Rows, folds: Folds, rng: Rng, bar: Any
    ) -> tuple[list[BlendMember], Array]:
        """Give the members, and their (rows, outputs) mean on the rows that the folds test."""
        standard = Standard.learn(rows)

        @cache  # Members share views.
        def views_in_folds(learn_view: Any) -> list[Rows]:
            by_fold = [replace(rows, weight=rows.weight * train) for train in folds.train]
            return [learn_view(own, standard).show(own) for own in by_fold]

        _, tested = folds.test.nonzero()
        shares = rows.weight[tested] / rows.weight[tested].sum()
        trials = []
        for kind in kinds.values():
            trials.append(self._try(kind, views_in_folds(kind.view), folds, shares, rng))
            bar.update()
        views_in_folds.cache_clear()
        errors, levels, converged, is_steep = (np.stack(f, -1) for f in zip(*trials, strict=True))
        scaled = np.sqrt(shares)[:, None, None] * errors  # Their squares add up to the loss.
        weights = _weigh_few(scaled, self.lam, effort_for(rows).slack)

        members = []
        importances = np.zeros(rows.X.shape[1])
        for kind, n_levels, weight in zip(kinds.values(), levels, weights, strict=True):
            if weight:
                view = kind.view(rows, standard)
                trees, gains = self._refit(kind, view.show(rows), n_levels, weight, rng)
                votes_logits = kind.depth is not None and rows.n_classes > 0
                members.append(BlendMember(weight, view, trees, votes_logits))
                importances += weight * view.pass_back(gains, len(importances))
            bar.update()
        self.feature_importances_ = importances / (importances.sum() or 1.0)
        losses = (scaled**2).sum(axis=(0, 1))
        report = {"weight": weights, "loss": losses, "levels": levels, "converged": converged}
        self._report = list(kinds), report
        if weights[is_steep].any():
            message = f"The blend was still improving at max_levels={self.max_levels}. Raise that."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        held_out = rows.goals().copy()
        held_out[tested] += errors @ weights
        return members, held_out

    def _try(self, kind: Kind, by_fold: list[Rows], folds: Folds, shares: Array, rng: Any) -> Trial:
        """Grow a small version of a member in each fold. ``shares`` weigh the held-out rows."""
        effort = effort_for(by_fold[0])
        n_trees = ceil(TRIAL_SHARE * self.n_estimators)
        if kind.depth is None:
            recipe = kind.recipe(by_fold[0], n_trees, self.n_jobs)
            errors = [
                mean_vote(recipe.grow(rows, rng).trees, rows.X[test]) - rows.goals()[test]
                for rows, test in zip(by_fold, folds.test, strict=True)
            ]
            return Trial(np.vstack(errors), n_levels=1)

        # The folds' levels grow in step, so that all held-out rows choose the depth together.
        recipe = kind.recipe(by_fold[0], ceil(effort.level_share * n_trees), self.n_jobs)
        models = [Boosting(rows, recipe, rng) for rows in by_fold]
        least, losses = np.inf, []
        for n_levels in range(1, self.max_levels + 1):
            errors = []
            for model, test in zip(models, folds.test, strict=True):
                model.add_level()
                errors.append(model.outputs[test] - model.goals[test])
            loss = np.sum(shares @ np.vstack(errors) ** 2)
            losses.append(loss)
            if loss < (1 - MARGIN) * least:
                best, least = Trial(np.vstack(errors), n_levels), loss
            is_perfect = by_fold[0].n_classes and loss < PERFECT
            if n_levels - best.n_levels == effort.patience or is_perfect:
                break
        else:
            is_steep = n_levels > effort.patience and loss < (1 - STEEP) * losses[-effort.patience]
            best = best._replace(converged=False, is_steep=is_steep)
        return best._replace(n_levels=min(ceil(effort.stretch * best.n_levels), self.max_levels))

    def _refit(
        self, kind: Kind, rows: Rows, n_levels: int, weight: float, rng: Rng
    ) -> tuple[Trees, Array]:
        """Grow a member on all rows; give its trees and the gains of its view's columns."""
        if kind.depth is None:
            trees, _, gains = kind.recipe(rows, self.n_estimators, self.n_jobs).grow(rows, rng)
            return trees, gains
        effort = effort_for(rows)
        affordable = max(2, effort.budget * self.n_estimators * weight / n_levels)
        n_trees = ceil(min(effort.level_share * self.n_estimators, affordable))
        model = Boosting(rows, kind.recipe(rows, n_trees, self.n_jobs), rng)
        for _ in range(n_levels):
            model.add_level()
        return model.as_one_forest(), model.gains

    def _kinds(self, rows: Rows) -> dict[str, Kind]:
        if self.members is None:  # On a long table, full trees would be slow and large.
            cascades = {name: kind for name, kind in MEMBERS.items() if kind.depth}
            return cascades if effort_for(rows).is_long else MEMBERS
        if not isinstance(self.members, list | tuple) or not self.members:
            raise ValueError(f"members must list some of {list(MEMBERS)}; got {self.members!r}.")
        for name in self.members:
            checks.choice("Each of members", name, list(MEMBERS))
        return {name: kind for name, kind in MEMBERS.items() if name in self.members}

    @property
    def members_(self) -> pd.DataFrame:
        """A row for each member, with its ``weight``, its held-out ``loss`` and its ``levels``.

        The loss is the Brier score, or the mean squared error. It chose the weights and the levels,
        so it is not a test score. ``converged`` is False where ``max_levels`` stopped a cascade.
        """
        check_is_fitted(self)
        names, columns = self._report
        return pd.DataFrame(columns, pd.Index(names, name="member"))

    def _outputs(self, X: Any) -> Array:
        return self._in_parts(lambda part: self._blend.outputs(part), X)


@dataclass(repr=False, eq=False, kw_only=True)
class BlendedForestClassifier(Classifier, BlendedForest):
    """A weighted mean of unlike forests and cascades, for predictions on tables.

    Each member is tried in folds. Frank-Wolfe finds the weights with the least Brier score on the
    held-out rows, and the members that get a weight are grown again on all rows. Rows that repeat
    are treated as in :class:`DeepForestClassifier`.

    From 4,000 rows on, a table is *long*. The cascades then grow fewer trees, on samples of the
    rows, and a member that lowers the held-out loss by under 0.4% is dropped.

    Parameters
    ----------
    n_estimators : int, default=100
        Trees in each member that is one forest. A level of the others has a tenth as many. On a
        long table it has at most 6%, and the cascades share about six times this number.
    members : list of str, optional
        Which to use. A name that ends in ``levels`` is a cascade whose levels fit the gradient of
        the loss. By default all, or on a long table the cascades.

        - ``"forest"``: a random forest;
        - ``"extra-trees"``: random thresholds, on many candidates;
        - ``"ridge-trees"``, ``"ridge-levels"``: random thresholds, with a ridge regression's
          predictions as further columns;
        - ``"shallow-levels"``: small trees with the best thresholds;
        - ``"deep-levels"``: larger trees with random thresholds;
        - ``"whitened-levels"``: sparse oblique splits, on whitened and discriminant columns.
    max_levels : int, default=100
        The most levels in a cascade. It stops once four in a row, or six on a long table, bring no
        gain on held-out rows. A ``ConvergenceWarning`` tells if the limit came while the last few
        still gained 2%.
    lam : float, default=10.0
        The pull towards equal weights, as the number of rows whose errors it is worth.
    cv : int or splitter, default=5
        The folds. Of a number of them, only as many are run as it takes to hold out 1,500 rows,
        or 1,000 of a long table.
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
    ['weight', 'loss', 'levels', 'converged']
    """

    class_weight: Any = None
    costs: Any = None

    def _read_targets(self, y: Any, weight: Array) -> Targets:
        targets = super()._read_targets(y, weight)
        if self.costs is not None:
            _read_costs(self.costs, self.classes_)  # Better to fail before the fit than after.
        return targets

    def predict_proba(self, X: Any) -> Array:
        """Give the weighted mean of the members' probabilities.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        return np.minimum(self._outputs(X), 1)  # The weights' sum may be a last digit above 1.

    def predict(self, X: Any) -> Array:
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

    Wild targets are clipped and fitted apart, as in :class:`DeepForestRegressor`.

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

    def predict(self, X: Any) -> Array:
        """Give the weighted mean of the members' predictions.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._outputs(X)[:, 0]


def _enough_folds(cv: Any, rows: Rows, rng: Rng) -> Folds:
    if isinstance(cv, Folds):
        return cv
    folds = make_folds(cv, rows, rng)
    n_run = 1 + np.searchsorted(np.cumsum(folds.test.sum(axis=1)), effort_for(rows).held_out)
    return Folds(folds.train[:n_run], folds.test[:n_run])


def _read_costs(costs: Any, classes: Array) -> Array:
    labels = classes.tolist()
    wanted = f"costs must have a finite number for each pair of the classes {labels}"
    if isinstance(costs, pd.DataFrame):
        costs = costs.reindex(index=labels, columns=labels)
    matrix = checks.numbers(costs, wanted)
    if matrix.shape != (len(labels), len(labels)) or not np.isfinite(matrix).all():
        raise ValueError(f"{wanted}; got {matrix.tolist()!r:.200}.")
    return matrix


def _weigh_few(errors: Array, lam: float, slack: float) -> Array:
    """Weigh the members, and drop those that gain little, from the last, which is slowest."""
    weights = weigh(errors, lam)
    allowed = (1 + slack) * np.sum((errors @ weights) ** 2)
    for member in np.flatnonzero(weights)[:0:-1] if slack else []:
        others = (weights > 0) & (np.arange(len(weights)) != member)
        without = np.zeros_like(weights)
        without[others] = weigh(errors[:, :, others], lam)
        if np.sum((errors @ without) ** 2) <= allowed:
            weights = without
    return weights


def weigh(errors: Array, lam: float) -> Array:
    """Find the weights on the simplex whose mean of (rows, outputs, members) errors is least."""
    n_rows, n_outputs, n_members = errors.shape
    losses = (errors**2).sum(axis=(0, 1))
    # The unit is the best member's error on one row, so `lam` is worth that many rows.
    unit = max(losses.min(), 1e-9 * losses.max(), 1e-300) / n_rows
    loss = SquaredError(errors / np.sqrt(unit), np.zeros((n_rows, n_outputs)), lam)
    weights = frank_wolfe(loss, n_members, step="pairwise", check=False).weights
    weights = np.where(weights < LEAST_WEIGHT, 0, weights)
    return weights / weights.sum()
