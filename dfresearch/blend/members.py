"""The members of a blend: the columns that each reads, how it is grown, and what it predicts.

A member is one forest, or boosted forests, on a `View` of the table. `MEMBERS` lists them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import isqrt, log2
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array
from scipy.special import softmax
from sklearn.linear_model import Ridge, RidgeCV

from .. import checks
from ..base import Array, Rng
from ..folds import SeenRows, recall
from ..forest import Grown, Recipe, Rows
from ..splits import Axis, SparseOblique
from ..threads import map_rows, map_table
from ..trees.predict import collect_votes, mean_vote
from ..trees.storage import Terms, Trees, join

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
    is_long: bool = False  # Then trees grow on samples, and their leaves are rounded.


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

    def pass_back(self, gains: Array, n_features: int) -> Array:
        """Give each column's share of the gains. A sum credits its terms, by their squares."""
        squares = self.coefficients**2
        shares = squares / np.maximum(squares.sum(axis=0), 1e-300)
        credit = np.zeros(n_features)
        np.add.at(credit, self.standard.column, shares @ gains[self.n_kept :])
        credit[: self.n_kept] += gains[: self.n_kept]
        return credit / (gains.sum() or 1.0)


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
LOGIT_UNIT = 2**-5  # A long table's leaves are whole multiples of this...
RESIDUAL_UNIT = 2**-8  # ...or, in regression, of about this share of the mean residual.
LEAST_CHANCE = 0.05  # For a row of a long table to be among those that a level grows on.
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
        curvature = self._curvature()
        trees, _, gains = self._grow(residuals, curvature)
        reached = _membership(trees, self.rows.X, self.recipe.n_jobs)
        weight = self.rows.weight[:, None]
        gradient = reached @ (weight * residuals)
        rate = np.interp(len(self.steps), (0, 40), self.effort.rates)
        damping = LONG_DAMPING * np.sqrt(np.mean(curvature)) if self.effort.is_long else DAMPING
        values = rate * gradient / (reached @ (weight * curvature) + damping)
        if self.effort.is_long:  # Zeros are not stored, and packing stores equal leaves once.
            _, exponent = np.frexp(abs(residuals).mean())
            unit = LOGIT_UNIT if self.rows.n_classes else np.ldexp(RESIDUAL_UNIT, exponent)
            values = unit * np.round(values / unit)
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
        rows = self.rows.relabel(y=_rounded(target), weight=weight, n_classes=0)
        return self.recipe.grow(rows, self.rng)

    def _curvature(self) -> Array | float:
        n_classes = self.rows.n_classes
        if n_classes < 2:
            return 1.0
        # All logits move at once. The factor allows for that, and is exact for two classes.
        return self.outputs * (1 - self.outputs) * n_classes / (n_classes - 1)

    def as_one_forest(self) -> Trees:
        """Give trees whose mean vote is the scores."""
        steps = [len(self.steps) * values for _, values in self.steps]
        steps[0] += len(steps) * self.start  # In one level alone, so that zeros stay zeros.
        if self.rows.n_classes == 2:  # Only the logits' difference matters.
            steps = [values - values[:, :1] for values in steps]
        trees = join([trees for trees, _ in self.steps])
        values = Terms.join([Terms.from_dense(values) for values in steps])
        return replace(trees, values=values, n_outputs=len(self.start))


def _rounded(values: Array) -> Array:
    """Drop the last bits, which depend on the processor and would decide between tied splits."""
    _, exponent = np.frexp(abs(values).max())
    steps = np.ldexp(values, BITS - exponent).round()
    return np.ldexp(steps, exponent - BITS)


def _membership(trees: Trees, X: Array, n_jobs: int | None) -> csc_array:
    """Give the (leaves, rows) matrix that has a 1 where a row reaches a leaf."""
    leaves = map_table(lambda part: collect_votes(trees, part).leaves.T, X, n_jobs).ravel()
    starts = np.arange(0, len(leaves) + 1, len(trees.roots))
    return csc_array((np.ones(len(leaves)), leaves, starts), (trees.n_leaves, len(X)))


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
