"""The blended forest: try unlike members in folds, weigh them, and refit those that count.

A member is one forest, or boosted forests, on a `View` of the table. `MEMBERS` lists them.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from math import ceil, isqrt, log2
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from . import checks
from .base import Array, Classifier, Names, ProgressBar, Regressor, Rng, make_rng
from .folds import Folds, SeenRows, check_folds, make_folds, read_cv, recall
from .forest import Grown, Recipe, Rows, check_n_trees, read_rows
from .packing import Packable
from .splits import Axis, SparseOblique
from .table import Schema
from .threads import map_rows, map_table
from .trees.predict import find_leaves, mean_vote
from .trees.storage import Terms, Trees, incidence, join
from .weights import frank_wolfe
from .weights.losses import SquaredError
from .wild import split_off_wild

LONG = 4000  # Rows from which a table is long.


class Effort(NamedTuple):
    """Where a fit spends its time."""

    held_out: int  # Rows that are enough to choose the levels and the weights.
    patience: int  # Levels without a gain.
    level_share: float  # Of `n_estimators`. A level needs few trees: later levels correct it.
    # The share of its Newton step that a level takes, at first and from level 40 on. A mean of
    # trees can bear a large one. A long table that is noisy needs few steps, and those short.
    rates: tuple[float, float]
    slack: float = 0.0  # The share by which the loss may rise, to have fewer members.
    budget: float = np.inf  # Times `n_estimators`: the trees that the cascades share by weight.
    stretch: float = 1.0  # Levels in the refit for each of the trial, which had fewer rows.
    is_long: bool = False  # Then trees grow on samples of rows and columns, and are rounded.


def effort_for(rows: Rows) -> Effort:
    if len(rows.y) < LONG:
        return Effort(1500, 4, 0.1, (0.6, 0.6))
    return Effort(1000, 6, 0.06, (0.35, 0.7), slack=0.004, budget=6.0, stretch=1.25, is_long=True)


# The columns that a member reads: the table's own, sums of them that were learned, or both.

MOST_CATEGORIES = 32  # Of one column. Rarer ones are left to the trees that read the table itself.
MOST_TERMS = 256  # Of one sum. Whitening takes time like the cube of this.
MOST_ROWS = 2**15  # To learn the sums from, and to read at a time.
FARTHEST = 8.0  # Standard deviations. One wild value must not swamp a sum.
PENALTIES = np.logspace(-4, 1, 11)  # For each row, in the ridge regression.
N_SLICES = 6  # A quantity is cut into this many classes for whitening.
SHRINKAGE = 0.1  # Towards a sphere, so that whitening does not blow up a flat direction.
DECIMALS = 8  # Of a sum, which is in standard units.
BACKGROUND = 0.4  # The scale of the whitened columns, beside the discriminants' 1.


@dataclass(frozen=True, eq=False)
class Standard:
    """Terms that can be added up: numbers in standard units, and indicators of categories."""

    column: Array  # (terms,) where each comes from
    category: Array  # (terms,) the code that it indicates, or -1 for a number
    centre: Array  # (terms,)
    unit: Array  # (terms,)

    @classmethod
    def learn(cls, rows: Rows) -> "Standard":
        terms = []
        for j, values in enumerate(rows.X.T):
            known = ~np.isnan(values)
            values, weight = values[known].astype(np.float64), rows.weight[known]
            if len(values) == 0 or np.ptp(values) < 1e-280:
                continue
            if rows.n_categories[j]:
                shares = np.bincount(values.astype(int), weight) / weight.sum()
                commonest = np.argsort(-shares, kind="stable")[:MOST_CATEGORIES]
                # In this unit, two rows of unlike categories differ as two numbers typically do.
                terms += [(j, code, shares[code], 0.7) for code in commonest if shares[code]]
            else:
                centre = np.average(values, weights=weight)
                width = np.ptp(values)  # Raw squares could overflow.
                variance = np.average(((values - centre) / width) ** 2, weights=weight)
                terms.append((j, -1, centre, width * np.sqrt(variance) or width))
        column, category, centres, units = np.array(terms or [(0, -1, 0.0, np.inf)]).T.copy()
        return cls(column.astype(int), category.astype(int), centres, units)

    def take(self, which: Array) -> "Standard":
        return Standard(*(field[which] for field in vars(self).values()))

    def read(self, X: Array) -> Array:
        """Give the (rows, terms) values. A gap counts as the mean."""
        values = X[:, self.column].astype(np.float64, copy=False)
        gaps = np.isnan(values)
        np.equal(values, self.category, out=values, where=self.category >= 0)
        with np.errstate(over="ignore"):
            values -= self.centre
            values /= self.unit
        np.copyto(values, 0, where=gaps)
        return values.clip(-FARTHEST, FARTHEST, out=values)


@dataclass(frozen=True, eq=False)
class View:
    """The first ``n_kept`` columns are the table's, and the others are sums of standard terms."""

    n_kept: int  # All of the table's columns, or none.
    standard: Standard
    coefficients: Array  # (terms, sums)

    def read(self, X: Array) -> Array:
        if self.coefficients.size == 0:
            return X
        sums = self.standard.read(X) @ self.coefficients
        # The last bits depend on the processor, and on how many rows are multiplied at once.
        sums = sums.round(DECIMALS).astype(np.float32)
        return np.hstack([X, sums]) if self.n_kept else sums

    def show(self, rows: Rows) -> Rows:
        """Give the same rows with this view's columns."""
        if self.coefficients.size == 0:
            return rows.relabel()
        n_categories = np.pad(rows.n_categories[: self.n_kept], (0, self.coefficients.shape[1]))
        X = map_rows(lambda part: self.read(rows.X[part]), len(rows.X), None, MOST_ROWS)
        return replace(rows, X=X, n_categories=n_categories)

    def pass_back(self, credit: Array, sizes: Array, n_features: int) -> Array:
        """Turn (rows, its columns, outputs) credit into that of the table's columns.

        A sum credits its terms by their coefficients' squares, times their (rows, terms) ``sizes``.
        """
        squares = self.coefficients**2 + 1e-100
        for_each_unit = credit[:, self.n_kept :] / (sizes @ squares)[:, :, None]
        by_term = sizes[:, :, None] * (squares @ for_each_unit)
        by_column = np.pad(
            credit[:, : self.n_kept], [(0, 0), (0, n_features - self.n_kept), (0, 0)]
        )
        np.add.at(by_column.swapaxes(0, 1), self.standard.column, by_term.swapaxes(0, 1))
        return by_column


def table_view(rows: Rows, standard: Standard) -> View:
    """Show the table as it is."""
    return View(rows.X.shape[1], standard.take(np.arange(0)), np.empty((0, 0)))


def ridge_view(rows: Rows, standard: Standard) -> View:
    """Show the table, and a ridge regression's prediction of each output."""
    standard, terms, train = _strongest_terms(rows, standard)
    goals = train.goals()[:, :1] if rows.n_classes == 2 else train.goals()
    goals = goals - goals.mean(axis=0)
    goals /= abs(goals).max() or 1.0
    coefficients = np.zeros((terms.shape[1], goals.shape[1]))
    if len(terms) > 1:  # Leaving one row out chooses the penalty, which matters on few rows only.
        ridge = Ridge(terms.shape[1]) if len(rows.y) >= LONG else RidgeCV(len(terms) * PENALTIES)
        ridge.fit(terms, goals, train.weight)
        coefficients[:] = ridge.coef_.reshape(goals.shape[1], -1).T
    return View(rows.X.shape[1], standard, coefficients)


def whitened_view(rows: Rows, standard: Standard) -> View:
    """Show columns in which each class is a round cloud, and Fisher's discriminants."""
    standard, terms, train = _strongest_terms(rows, standard)
    labels = train.y
    if not rows.n_classes:
        labels = np.searchsorted(np.quantile(labels, np.arange(1, N_SLICES) / N_SLICES), labels)
    classes, labels = np.unique(labels, return_inverse=True)
    weight = train.weight / train.weight.sum()
    class_weight = np.bincount(labels, weight)
    means = np.zeros((len(classes), terms.shape[1]))
    np.add.at(means, labels, weight[:, None] * terms)
    means /= class_weight[:, None]

    variances, axes = _principal_axes(terms - means[labels], weight)
    whiten = axes / np.sqrt(variances + SHRINKAGE * variances.mean() + 1e-9) @ axes.T
    spreads, between = _principal_axes((means - class_weight @ means) @ whiten, class_weight)
    discriminants = whiten @ between[:, spreads > 1e-9 * (1 + spreads[0])]
    return View(0, standard, np.hstack([BACKGROUND * whiten, discriminants]))


def _principal_axes(points: Array, weight: Array) -> tuple[Array, Array]:
    """Give the variances about the origin, largest first, and their axes as columns."""
    variances, axes = np.linalg.eigh(points.T @ (weight[:, None] * points))
    north = np.sqrt(2 + np.arange(len(axes)))  # LAPACK's signs vary. Any fixed direction will do.
    axes *= np.where(north @ axes < 0, -1, 1)
    return np.maximum(variances[::-1], 0), axes[:, ::-1]


def _strongest_terms(rows: Rows, standard: Standard) -> tuple[Standard, Array, Rows]:
    """Keep the terms that vary most with the goals; give them, their values and the train rows."""
    sample = np.random.RandomState(0).permutation(np.flatnonzero(rows.weight))[:MOST_ROWS]
    train = rows.take(np.isin(np.arange(len(rows.y)), sample))
    terms = standard.read(train.X)
    goals = train.goals() - np.average(train.goals(), axis=0, weights=train.weight)
    strength = np.linalg.norm(terms.T @ (train.weight[:, None] * goals), axis=1)
    strongest = np.sort(np.argsort(-strength, kind="stable")[:MOST_TERMS])
    return standard.take(strongest), terms[:, strongest], train


# A cascade in which each level, a small forest, fits the gradient of the loss so far.

DAMPING = 1.0  # Added to a leaf's curvature, so that a leaf of few rows moves little.
LONG_DAMPING = 3.0  # Times the root of a row's mean curvature, which falls as classes get settled.
LEAF_BITS = 8  # A long table's leaves keep this many, of the mean residual in regression...
LARGE_LOGIT = 4.0  # ...and otherwise of this, which makes them multiples of 1/32.
LEAST_CHANCE = 0.05  # For a row of a long table to be among those that a level grows on.
FIRST_LEVELS = 4  # They read all columns. Later, one without a gain is still read...
COLUMN_CHANCE, N_COLUMNS = 0.2, 12  # ...with this chance, or enough to have this many on average.
BITS = 24  # Of the largest residual, when the trees are grown.


class Boosting:
    """A cascade that is being grown. It follows the scores of all rows, held-out ones too.

    The scores are the prediction in regression, and otherwise logits.
    """

    def __init__(self, rows: Rows, recipe: Recipe, rng: Rng) -> None:
        self.rows = rows
        self.recipe = recipe
        self.rng = rng
        self.effort = effort_for(rows)
        self.goals = rows.goals()
        totals = rows.weight @ self.goals
        # Half a row is added to each class, since a fold may lack one.
        self.start = np.log(totals + 0.5) if rows.n_classes else totals / rows.weight.sum()
        self._set_scores(np.tile(self.start, (len(rows.y), 1)))
        self.steps: list[tuple[Trees, Array]] = []  # Each level, and its leaves' values.
        self.gains = np.zeros(rows.X.shape[1])

    def _set_scores(self, scores: Array) -> None:
        self.scores = scores
        self.outputs = softmax(scores, axis=1) if self.rows.n_classes else scores

    def add_level(self) -> None:
        residuals = self.goals - self.outputs  # Minus the gradient, of log loss or squared error.
        k = self.rows.n_classes
        # All k logits move at once. The factor allows for that, and is exact for two classes.
        curvature = self.outputs * (1 - self.outputs) * k / (k - 1) if k > 1 else 1.0
        trees, _, gains = self._grow(residuals, curvature)
        leaves = find_leaves(trees, self.rows.X, self.recipe.n_jobs)
        reached = incidence(leaves, 1.0, trees.n_leaves)  # (leaves, rows)
        weight = self.rows.weight[:, None]
        gradient = reached @ (weight * residuals)
        rate = np.interp(len(self.steps), (0, 40), self.effort.rates)
        damping = LONG_DAMPING * np.sqrt(np.mean(curvature)) if self.effort.is_long else DAMPING
        values = rate * gradient / (reached @ (weight * curvature) + damping)
        if self.effort.is_long:  # Zeros are not stored, and packing stores equal leaves once.
            size = LARGE_LOGIT if k else abs(residuals).mean()
            values = _rounded(values, size, LEAF_BITS)
        self._set_scores(self.scores + reached.T @ values / len(trees.roots))
        self.steps.append((trees, values))
        # A level counts by how far it lowers the loss, so that late ones do not credit noise.
        self.gains += gains * np.sum(gradient * values)

    def _grow(self, residuals: Array, curvature: Any) -> Grown:
        """Grow regression trees on one direction of the residuals. Their leaves will fit all."""
        target = residuals[:, 0]
        if self.rows.n_classes > 2:
            target = residuals @ self.rng.normal(size=self.rows.n_classes)
        weight = self.rows.weight
        if self.effort.is_long and self.rows.n_classes:
            # Pass over most of the rows that are settled. The others then stand in for them.
            doubt = (abs(residuals) + curvature) @ np.ones(self.rows.n_classes) + 1e-12
            chance = np.minimum(LEAST_CHANCE + doubt / np.average(doubt, weights=weight), 1)
            weight = weight * (self.rng.uniform(size=len(chance)) < chance)
            target = target / chance
        # The last bits depend on the processor, and would decide between tied splits.
        target = _rounded(target, abs(target).max(), BITS)
        rows = self.rows.relabel(y=target, weight=weight, n_classes=0, allowed=self._draw_columns())
        return self.recipe.grow(rows, self.rng)

    def _draw_columns(self) -> Array | None:
        """Leave most of the columns that have gained little out of a level on a long table."""
        is_wide = self.effort.is_long and len(self.gains) > N_COLUMNS
        if not (is_wide and len(self.steps) >= FIRST_LEVELS and self.gains.any()):
            return None
        chance = max(COLUMN_CHANCE, N_COLUMNS / len(self.gains)) + self.gains / self.gains.mean()
        return np.flatnonzero(self.rng.uniform(size=len(chance)) < chance)

    def as_one_forest(self) -> Trees:
        """Give trees whose mean vote is the scores."""
        steps = [len(self.steps) * values for _, values in self.steps]
        steps[0] += len(steps) * self.start  # In one level alone, so that zeros stay zeros.
        if self.rows.n_classes == 2:  # Only the logits' difference matters.
            steps = [values - values[:, :1] for values in steps]
        trees = join([trees for trees, _ in self.steps])
        values = Terms.join([Terms.from_dense(values) for values in steps])
        return replace(trees, values=values, n_outputs=len(self.start))


def _rounded(values: Array, size: float, bits: int) -> Array:
    """Round to the place at which a number of this ``size`` would keep that many ``bits``."""
    _, exponent = np.frexp(size)
    steps = np.ldexp(values, bits - exponent).round()
    return np.ldexp(steps, exponent - bits)


# The members. Each differs from the others in its columns, its splits or what it fits.

SAMPLE_SHARE = 0.4  # Of a long table's rows, drawn for one tree of a level...
MOST_DRAWS = 2**17  # ...up to this many. All rows count in its leaves.


@dataclass(frozen=True)
class Kind:
    """How to make one member."""

    view: Callable[[Rows, Standard], View]
    splits: Any
    breadth: int  # A node tries this many times the square root of the columns, or all of them.
    depth: int | None = None  # Of a level's trees. None is one forest of full trees.

    def recipe(self, rows: Rows, n_trees: int, n_jobs: int | None) -> Recipe:
        """Describe the member's one forest, or each of its levels."""
        n_rows, n_columns = rows.X.shape
        is_best = self.splits.threshold == "best"  # Without a bootstrap, such trees would be alike.
        breadth = self.breadth if rows.n_classes else 2 * self.breadth  # As is usual in regression.
        depth, share = self.depth, None
        if depth:  # More rows can fill more leaves: a question for each doubling, up to four.
            depth += min(4, max(0, int(log2(n_rows / 1000))))
        if depth and effort_for(rows).is_long:
            share = min(SAMPLE_SHARE, MOST_DRAWS / n_rows)
            if is_best:  # It stands in for the random forest as well.
                breadth, depth = max(breadth, 2), depth + 1
        candidates = min(n_columns, isqrt(breadth**2 * n_columns))
        bootstrap = is_best or share is not None
        return Recipe(n_trees, self.splits, candidates, 1, depth, bootstrap, share, n_jobs=n_jobs)


MEMBERS = {
    "forest": Kind(table_view, Axis("best"), breadth=1),
    "extra-trees": Kind(table_view, Axis("random"), breadth=6),
    "ridge-trees": Kind(ridge_view, Axis("random"), breadth=2),
    "shallow-levels": Kind(table_view, Axis("best"), breadth=1, depth=3),
    "deep-levels": Kind(table_view, Axis("random"), breadth=2, depth=6),
    "ridge-levels": Kind(ridge_view, Axis("random"), breadth=2, depth=5),
    "whitened-levels": Kind(whitened_view, SparseOblique(3, False, "random"), breadth=1, depth=6),
}


LEAF_BYTES = 80  # With its node, and the copy that joining trees makes.


def check_size(rows: Rows, kinds: dict, n_folds: int, n_trees: int, n_levels: int) -> None:
    """Refuse a fit whose scores, views in each fold and trees would not fit in memory."""
    n_rows, n_features = rows.X.shape
    n_terms = rows.n_categories.clip(1, MOST_CATEGORIES).sum()  # Categories are one-hot.
    for_scores = rows.n_classes * (3 * n_folds + 7)
    for_views = (2 * n_features + min(n_terms, MOST_TERMS) + rows.n_classes) * (n_folds + 1)
    n_bytes = 8 * (n_rows * (for_scores + for_views) + min(n_rows, MOST_ROWS) * n_terms)
    effort = effort_for(rows)
    n_levels = min(n_levels, 100)  # Few cascades get further, whatever the limit.
    in_cascade = n_trees * min(effort.level_share * n_levels, effort.budget / len(kinds))
    for kind in kinds.values():
        if depth := kind.recipe(rows, 1, None).max_depth:  # Trees are about half full.
            n_bytes += in_cascade * min(2**depth / 2, n_rows) * (LEAF_BYTES + 20 * rows.n_classes)
        else:
            n_bytes += n_trees * n_rows * LEAF_BYTES
    what = f"A blend of {n_rows} rows, {n_features} columns and {rows.n_classes} classes"
    checks.memory(n_bytes, what, "Use fewer trees or folds, or a plain forest.")


# What a fit leaves behind, and what it gives for new rows.


@dataclass(frozen=True, eq=False)
class BlendMember:
    weight: float
    view: View
    trees: Trees
    votes_logits: bool

    def outputs(self, X: Array) -> Array:
        vote = mean_vote(self.trees, self.view.read(X))
        # NumPy is slow to add up short rows, unless they are stored by column.
        return softmax(np.asfortranarray(vote), axis=1) if self.votes_logits else vote


@dataclass(frozen=True, eq=False)
class Blend:
    members: list[BlendMember]  # Those of positive weight.
    is_learned: Array  # (outputs,) False for a class whose rows all had weight zero
    seen: SeenRows | None = None

    def outputs(self, X: Array) -> Array:
        """Give (rows, classes) probabilities, or (rows, 1) predictions."""
        mean: Any = sum(member.weight * member.outputs(X) for member in self.members)
        total = np.zeros((len(X), len(self.is_learned)))
        total[:, self.is_learned] = recall(self.seen, X, mean)
        return total


# The estimators.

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
        if getattr(self, "costs", None) is not None:  # Better to fail before the fit than after.
            _read_costs(self.costs, rows.classes)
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
        folds = make_folds(cv, rows, rng, enough=effort_for(rows).held_out)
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
        by_fold = [replace(rows, weight=rows.weight * train) for train in folds.train]
        views = {kind.view for kind in kinds.values()}  # Members share them.
        shown = {view: [view(own, standard).show(own) for own in by_fold] for view in views}

        _, tested = folds.test.nonzero()
        shares = rows.weight[tested] / rows.weight[tested].sum()
        trials = []
        for kind in kinds.values():
            trials.append(self._try(kind, shown[kind.view], folds, shares, rng))
            bar.update()
        del by_fold, shown  # The refit needs their memory.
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
                credit = weight * gains[None, :, None] / (gains.sum() or 1.0)
                alike = np.ones((1, len(view.coefficients)))
                importances += view.pass_back(credit, alike, len(importances)).ravel()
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
    rows, and a member that lowers the held-out loss by under 0.4% is dropped. Of over twelve
    columns, a level leaves out many of those that have gained little so far.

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
