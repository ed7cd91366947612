"""Decision trees and random forests.

`Recipe` grows the trees of every model in the package, on `Rows`. The estimators follow it.
"""

import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from . import base, checks
from .base import Array, Classifier, ProgressBar, Regressor, Rng, make_rng, own_class, score_outputs
from .packing import Packable
from .splits import Axis, Splits, Training, for_splits, make_samplers, takes_nan
from .table import Schema
from .threads import map_rows
from .trees.bagging import Bags, Progress, grow_trees
from .trees.columns import Columns
from .trees.impurity import Task
from .trees.predict import collect_votes, describe, find_leaves, mean_vote
from .trees.storage import Terms, Trees
from .weights.sets import project_to_simplex

# Beyond these, a fit would run for days, or one of its steps could not hear Ctrl-C.
MOST_TREES = 10**6
MOST_DRAWS = 10**7  # For one tree, or ten for each row if that is more.
MOST_CANDIDATES = 10**4  # At one node, or a hundred for each feature if that is more.

OUT_OF_BAG = ("oob_score_", "oob_decision_function_", "oob_prediction_")


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows that trees learn from."""

    X: Array  # (rows, features) as a schema encodes them
    y: Array  # (rows,) positions among the classes, or targets
    weight: Array  # (rows,) trees leave out those of weight zero
    n_classes: int  # 0 in regression
    n_categories: Any = None  # (features,) 0 for a numeric column; None if all are
    # Only models with folds use the rest.
    groups: Any = None  # (rows,) no fold parts the rows of one group
    may_recur: bool = False  # Are those groups only copies, which a new row may join?
    sample_weight: Any = None  # (rows,) `weight` before that of the classes
    classes: Any = None  # The labels.
    X_target: Any = None  # Rows that pass through a cascade's levels without labels.
    n_appended: int = 0  # The last columns are the class vectors of the level before.
    allowed: Any = None  # The columns that axis and oblique splits may read, if not all.

    @cached_property
    def columns(self) -> Columns:
        numeric = np.zeros(self.X.shape[1], np.int64)
        return Columns(self.X, numeric if self.n_categories is None else self.n_categories)

    def relabel(self, **changes: Any) -> "Rows":
        """Replace the targets or weights, and share the columns, which are slow to make."""
        rows = replace(self, **changes)
        vars(rows)["columns"] = self.columns
        return rows

    def take(self, mask: Array) -> "Rows":
        """Select the labelled rows of a (rows,) mask."""
        if mask.all():
            return self
        per_row = ("X", "y", "weight", "groups", "sample_weight")
        known = [name for name in per_row if getattr(self, name) is not None]
        return replace(self, **{name: getattr(self, name)[mask] for name in known})

    def goals(self) -> Array:
        """Give the perfect (rows, outputs) predictions: one-hot classes, or the targets."""
        if self.n_classes:
            return (self.y[:, None] == np.arange(self.n_classes)).astype(np.float64)
        return self.y[:, None]

    def mean_goal(self) -> Array:
        """Give the class shares or the mean target; shape (outputs,)."""
        if not self.n_classes:
            return np.array([np.average(self.y, weights=self.weight)])
        totals = np.bincount(self.y, self.weight, self.n_classes)
        return totals / totals.sum()


def read_rows(model: Any, X: Array, y: Any, sample_weight: Any, n_categories: Any) -> Rows:
    """Check a user's targets and weights for the encoded ``X``. A classifier gets ``classes_``."""
    sample_weight = checks.weights(sample_weight, len(X))
    y, weight, n_classes = model._read_targets(y, sample_weight)
    classes = model.classes_ if n_classes else None
    return Rows(X, y, weight, n_classes, n_categories, sample_weight=sample_weight, classes=classes)


class Grown(NamedTuple):
    trees: Trees
    bags: Bags
    gains: Array  # (features,) each tree's shares of its gain, summed over the trees


@dataclass(frozen=True)
class Recipe:
    """The parameters that shape the trees, as `ForestClassifier` describes them."""

    n_estimators: int = 1
    splits: Any = None
    max_features: int | float | str | None = "sqrt"
    min_samples_leaf: int = 1
    max_depth: int | None = None
    bootstrap: bool | str = False
    max_samples: int | float | None = None
    voting: str = "soft"
    n_jobs: int | None = None

    def grow(
        self, rows: Rows, rng: Rng, progress: Progress = lambda n_trees: None, factors: Any = 1.0
    ) -> Grown:
        """Check the parameters, and grow. ``factors`` weigh rows in gains and leaves, not draws."""
        checks.choice("voting", self.voting, ["soft", "hard"])
        count_candidates = partial(_count_candidates, self.max_features)
        allowed = np.arange(rows.X.shape[1]) if rows.allowed is None else rows.allowed
        training = Training(rows.columns, rows.y, count_candidates, allowed)
        samplers = make_samplers(Axis() if self.splits is None else self.splits, training)
        seeds = rng.randint(2**64, size=check_n_trees(self.n_estimators), dtype=np.uint64)
        bags = self._bags(seeds, rows)
        # Weights that set the chances have done their work in the draws.
        weight = rows.weight if bags.chances is None else np.sign(rows.weight)
        task = self._task(replace(rows, weight=weight * factors))
        trees, gains = grow_trees(rows.columns, samplers, task, bags, self.n_jobs, progress)
        if self.voting == "hard":
            trees = replace(trees, values=_winners(trees.values))
        return Grown(trees, bags, gains)

    def _task(self, rows: Rows) -> Task:
        unlimited = self.max_depth is None
        max_depth = len(rows.y) if unlimited else checks.count("max_depth", self.max_depth)
        min_leaf = min(checks.count("min_samples_leaf", self.min_samples_leaf), len(rows.y))
        # A power of two rescales exactly, and keeps squared weights in range.
        weight = np.ldexp(rows.weight, -np.frexp(rows.weight.max())[1])
        counted = rows.weight > 0
        weight[counted] = np.maximum(weight[counted], 1e-100)
        return Task(rows.y.astype(np.float64), weight, rows.n_classes, max_depth, min_leaf)

    def _bags(self, seeds: Array, rows: Rows) -> Bags:
        """Draw rows by their weights. Weighing them afterwards would cancel in a pure leaf."""
        eligible = np.flatnonzero(rows.weight)
        if isinstance(self.bootstrap, str) and self.bootstrap == "balanced" and rows.n_classes:
            labels = rows.y[eligible]
            strata = [eligible[labels == label] for label in np.unique(labels)]
        else:
            name = 'bootstrap, unless "balanced",' if rows.n_classes else "bootstrap"
            if not checks.flag(name, self.bootstrap) or np.ptp(rows.weight[eligible]) == 0:
                return Bags(seeds, eligible, len(rows.y), self._count_draws(len(eligible)))
            strata = [eligible]
        chances = [k + _running_share(rows.weight[own]) for k, own in enumerate(strata)]
        n_draws = self._count_draws(len(strata) * min(map(len, strata)))
        return Bags(seeds, np.concatenate(strata), len(rows.y), n_draws, np.concatenate(chances))

    def _count_draws(self, n_rows: int) -> int:
        if self.max_samples is None:
            return n_rows if self.bootstrap else 0
        if not self.bootstrap:
            raise ValueError("max_samples needs bootstrap=True.")
        if isinstance(self.max_samples, float | np.floating) and 0 < self.max_samples <= 1:
            return max(1, round(float(self.max_samples) * n_rows))
        most = max(MOST_DRAWS, 10 * n_rows)
        return checks.count("max_samples, unless a share in (0, 1],", self.max_samples, 1, most)


def check_n_trees(n_estimators: Any) -> int:
    return checks.count("n_estimators", n_estimators, 1, MOST_TREES)


def _running_share(weight: Array) -> Array:
    sums = np.cumsum(weight / weight.max())
    return sums / sums[-1]


def _count_candidates(max_features: Any, p: int) -> int:
    if max_features is None:
        return p
    if max_features in ("sqrt", "log2"):
        return max(1, int(np.sqrt(p) if max_features == "sqrt" else np.log2(p)))
    most = max(MOST_CANDIDATES, 100 * p)
    if isinstance(max_features, Integral):
        return checks.count("max_features", max_features, 1, most)
    if isinstance(max_features, Real) and 0 < float(max_features) < np.inf:
        count = max(1, int(float(max_features) * p))
        return checks.count(f"max_features times {p} features", count, 1, most)
    raise ValueError(
        f'max_features must be "sqrt", "log2", None or a positive number; got {max_features!r}.'
    )


def _winners(values: Terms) -> Terms:
    """Give each leaf's whole vote to its commonest class, the first in case of a tie."""
    n_leaves = len(values.start) - 1
    leaf = np.repeat(np.arange(n_leaves), np.diff(values.start))
    best = np.lexsort((values.index, -values.value, leaf))[values.start[:-1]]
    return Terms(np.arange(n_leaves + 1, dtype=np.uint32), values.index[best], np.ones(n_leaves))


# The estimators.


class WithSplits(Packable):
    """An estimator that lets its user choose the kind of split, and so what a table may hold."""

    _stand_ins: ClassVar = {"splits": Axis()}
    splits: Any  # A parameter, which each subclass places in its own signature.

    def _all_splits(self) -> list[Any]:
        return [self.splits]

    def _allows_nan(self) -> bool:
        return all(map(takes_nan, self._all_splits()))

    def _read_rows(self, X: Any, y: Any, sample_weight: Any) -> Rows:
        """Learn the schema of a table whose own columns will be split, and give all its rows."""
        schema, numbers = Schema.learn(self, X, sample_weight)
        self._schema = for_splits(schema, self._all_splits())
        return read_rows(self, numbers, y, sample_weight, schema.n_categories())

    def _recipe(self, **changes: Any) -> Recipe:
        """Give the recipe of the parameters that this class shares with it, but for ``changes``."""
        names = [field.name for field in fields(Recipe) if hasattr(own_class(self), field.name)]
        return Recipe(**{name: getattr(self, name) for name in names} | changes)


@dataclass(repr=False, eq=False, kw_only=True)
class TreeModel(WithSplits):
    """An estimator that is a set of trees."""

    _learned_last = "_trees"
    _learned: ClassVar[tuple[str, ...]] = ("feature_importances_", "_trees", "_bags", "_row_weight")

    max_features: int | float | str | None = "sqrt"
    min_samples_leaf: int = 1
    max_depth: int | None = None
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)
            NaN marks a missing value. A pandas, polars or Arrow table may have text and
            categorical columns. Images and series may keep their own axes after the first.
        y : array-like of shape (rows,)
            Labels, or numbers for a regressor.
        sample_weight : array-like of shape (rows,), optional
            A bootstrap draws rows in proportion to these. Without one, they multiply a row's part
            in gains and leaves. A row of weight zero has no effect.

        Returns
        -------
        self
        """
        self._start_fit(X, y=y, sample_weight=sample_weight)
        self._grow(X, y, sample_weight)
        self._finish_fit()
        return self

    def _grow(self, X: Any, y: Any, sample_weight: Any, verbose: int = 0) -> Rows:
        recipe = self._recipe()
        rows = self._read_rows(X, y, sample_weight)
        counted = rows.weight > 0
        with ProgressBar(total=recipe.n_estimators, unit="tree", disable=not verbose) as bar:
            grown = recipe.grow(rows.take(counted), make_rng(self.random_state), bar.update)
        eligible = np.flatnonzero(counted)[grown.bags.eligible]
        self._bags = replace(grown.bags, eligible=eligible, n_rows=len(rows.y))
        self._row_weight = None if (rows.weight == 1).all() else rows.weight
        self.feature_importances_ = grown.gains / (grown.gains.sum() or 1.0)
        self._trees = grown.trees
        return rows

    def _mean_vote(self, X: Any) -> Array:
        return self._in_parts(lambda part: mean_vote(self._trees, part), X)

    def apply(self, X: Any) -> Array:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows, trees), or (rows,) for a single tree
            Leaves are numbered from 0 within each tree, from left to right.
        """
        leaves = fitted(self).reach(X)
        leaves -= self._trees.first_leaves()
        return leaves[:, 0] if isinstance(self, TreeClassifier) else leaves

    def predict_votes(self, X: Any) -> Array:
        """Give each tree's class probabilities, or its prediction in regression.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows, classes, trees)
            The middle axis has length 1 in regression. The mean over trees is the prediction,
            which a refined classifier still projects onto the simplex.
        """
        X = self._encode(X)
        return collect_votes(self._trees, X).dense()

    def bootstrap_counts(self) -> Array:
        """Tell how often each training row was drawn for each tree.

        Returns
        -------
        ndarray of shape (training rows, trees)
            Zero where the row is out of bag.
        """
        return fitted(self).bags.counts().T

    def describe(self, tree: int = 0) -> pd.DataFrame:
        """List one tree's nodes, depth first.

        Parameters
        ----------
        tree : int, default=0
            Which tree of a forest.

        Returns
        -------
        DataFrame with one row per node or leaf
            ``depth``; the ``question`` in words; the rows of this table to which the answers
            ``yes`` and ``no`` and a ``missing`` value lead (-1 at a leaf); the ``features``
            asked about, as column numbers, with their ``weights`` and the ``threshold``; and
            for a leaf its number ``leaf``, as in :meth:`apply`, and its ``value``.
        """
        return describe(fitted(self).trees, tree, self._schema)


class Fitted(NamedTuple):
    """A fitted tree or forest whose leaves can be told apart."""

    model: TreeModel
    trees: Trees
    bags: Bags

    def reach(self, X: Any) -> Array:
        """Give the (rows, trees) leaves reached, numbered through the whole forest."""
        return find_leaves(self.trees, self.model._encode(X), getattr(self.model, "n_jobs", None))

    def count_draws(self, leaves: Array) -> Array:
        """Give the (rows, trees) bootstrap counts, if ``leaves`` can be the training rows'."""
        wanted = f"X must be the forest's {self.bags.n_rows} training rows, in the same order"
        if len(leaves) != self.bags.n_rows:
            raise ValueError(f"{wanted}; got {len(leaves)} rows.")
        counts = self.bags.counts().T
        # The rows are not kept, but each leaf was made by some row that its tree drew.
        if not np.bincount(leaves[counts > 0], minlength=self.trees.n_leaves).all():
            raise ValueError(f"{wanted}; these rows leave some of its leaves empty.")
        return counts

    def out_of_bag(self, counts: Array, otherwise: str) -> Array:
        """Tell which trees did not draw which rows, and report rows that every tree drew."""
        self.bags.check_out_of_bag()
        unseen = counts == 0
        if not unseen.any():
            raise ValueError(f"No row is out of bag. Fit with bootstrap=True, or {otherwise}.")
        _warn_if_skipped(~unseen.any(axis=1))
        return unseen


def _warn_if_skipped(never: Array) -> None:
    if never.any():
        skipped = f"{never.sum()} of {len(never)} rows were never out of bag, so they are skipped."
        warnings.warn(f"{skipped} Use more trees.", stacklevel=5)


def fitted(model: Any) -> Fitted:
    """Look inside a caller's tree or forest, after checking that it is one."""
    if not isinstance(model, TreeModel):
        raise TypeError(f"This needs a dfresearch tree or forest; got {type(model).__name__}.")
    check_is_fitted(model)
    if model._packed_as:
        raise TypeError("A packed model does not tell its leaves apart: give the original.")
    return Fitted(model, model._trees, model._bags)


def is_refined(model: Any) -> bool:
    """Tell whether a forest's leaves are learned together, or will be when it is fitted."""
    return hasattr(model, "refinement_") or getattr(model, "refinement", None) is not None


def predicts_its_own_way(model: Any) -> bool:
    """Tell whether a prediction may be other than the mean of leaves as they were grown."""
    return is_refined(model) or bool(base.overridden(model, "predict", "predict_proba"))


@dataclass(repr=False, eq=False)
class Forest(TreeModel):
    """Many trees, each on its own sample of the rows."""

    _learned: ClassVar[tuple[str, ...]] = (*OUT_OF_BAG, "refinement_")

    n_estimators: int = 100
    splits: Splits | None = None
    _: KW_ONLY
    bootstrap: bool | str = True
    max_samples: int | float | None = None
    oob_score: bool | Callable[[Array, Array], float] = False
    refinement: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    def _grow(self, X: Any, y: Any, sample_weight: Any, verbose: int = 0) -> Rows:
        if not callable(self.oob_score):
            checks.flag("oob_score, unless a function of (y_true, y_pred),", self.oob_score)
        if self.oob_score and not self.bootstrap:
            raise ValueError("oob_score needs bootstrap=True: otherwise no row is out of bag.")
        if self.refinement is not None and not hasattr(self.refinement, "refine"):
            raise TypeError(f"refinement must be like NodeWeights(); got {self.refinement!r}.")
        if self.refinement is not None and self.oob_score:
            raise ValueError("A refinement lets every tree see every row, so use no oob_score.")
        rows = super()._grow(X, y, sample_weight, self.verbose)
        if self.refinement is not None:
            self._refine(rows)
        if self.oob_score:
            self._score_out_of_bag(rows.X, rows.y, rows.weight)
        return rows

    def _refine(self, rows: Rows) -> None:
        trees = self._trees
        del self._trees  # If the rest fails, the forest is not fitted.
        rng = make_rng(int(self._bags.seeds[0]) % 2**32)
        rows = rows.take(rows.weight > 0)
        votes, recipe = collect_votes(trees, rows.X), self._recipe()
        values, self.refinement_ = self.refinement._learn_values(trees, votes, rows, recipe, rng)
        self._trees = replace(trees, values=values)

    def _score_out_of_bag(self, X: Array, y: Array, weight: Array) -> None:
        seen = self._bags.seen()

        def vote(rows: slice) -> Array:
            return collect_votes(self._trees, X[rows], seen[:, rows]).mean()

        means = map_rows(vote, len(X), self.n_jobs)
        never = np.isnan(means[:, 0])
        _warn_if_skipped(never)
        scored = ~never & (weight > 0)
        has_classes = isinstance(self, Classifier)
        if has_classes:
            self.oob_decision_function_ = means
            truth, guess = self.classes_[y], self.classes_[means.argmax(axis=1)]
        else:
            self.oob_prediction_ = means[:, 0]
            truth, guess = y, means[:, 0]
        if callable(self.oob_score) and scored.any():
            self.oob_score_ = self.oob_score(truth[scored], guess[scored])
        else:
            self.oob_score_ = score_outputs(means[scored], y[scored], weight[scored], has_classes)


class VotingClassifier(Classifier, TreeModel):
    def predict_proba(self, X: Any) -> Array:
        """Average the trees' class probabilities.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows, classes)
            Columns follow ``classes_``.
        """
        mean = self._mean_vote(X)
        return project_to_simplex(mean) if hasattr(self, "refinement_") else mean


@dataclass(repr=False, eq=False)
class TreeClassifier(VotingClassifier):
    """One decision tree, grown on all rows by Gini gain and not pruned.

    Parameters
    ----------
    splits, min_samples_leaf, max_depth, class_weight, random_state
        As in :class:`ForestClassifier`.
    max_features
        As in :class:`ForestClassifier`, except that every feature is a candidate by default.
        The seed then only breaks ties.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    feature_importances_ : ndarray of shape (features,)

    Examples
    --------
    >>> tree = TreeClassifier().fit([[1.0], [2.0], [4.0]], ["low", "low", "high"])
    >>> tree.describe().question[0]
    'x0 ≤ 3'
    """

    splits: Splits | None = None
    _: KW_ONLY
    max_features: int | float | str | None = None
    class_weight: Any = None


@dataclass(repr=False, eq=False, kw_only=True)
class ForestClassifier(VotingClassifier, Forest):
    """A forest of classification trees with any kind of split.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    splits : a kind of split from :mod:`dfresearch.splits`, optional
        ``None`` is ``Axis()``, which gives Breiman's random forest.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        Candidates tried at each node: a function of the number of features, a count, or a
        multiple of it (``None`` is 1.0). Projections may outnumber the features. More are drawn
        if none of them can split the node.
    min_samples_leaf : int, default=1
        The least number of distinct training rows in a leaf.
    max_depth : int, optional
        By default a tree grows until its leaves are pure.
    bootstrap : bool or "balanced", default=True
        Grow each tree on rows drawn with replacement, instead of on all rows. ``"balanced"``
        draws equally often from each class: as often as the rarest has rows.
    max_samples : int or float, optional
        The number of draws, or their share of the usual number, which is that of the rows.
    oob_score : bool or callable, default=False
        Score each training row with the trees that did not see it. The model does not change. A
        function of ``(y_true, y_pred)``, such as ``f1_score``, is used as the metric.
    refinement : NodeWeights or LeafWeights, optional
        Learn the leaves' values together once the trees are grown, as :meth:`NodeWeights.refine`
        does. A vote may then be negative, and the mean vote is projected onto the simplex.
    voting : {"soft", "hard"}, default="soft"
        Whether a leaf votes with its class shares or only for its commonest class.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows, and so their chances in the bootstrap.
        Without a bootstrap it does little unless leaves are mixed: raise ``min_samples_leaf``.
    n_jobs : int, optional
        Threads; -1 uses all cores. The model does not depend on it.
    random_state : int, RandomState or Generator, optional
        Seeds every random choice. The same integer gives the same model.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The labels seen, sorted.
    feature_importances_ : ndarray of shape (features,)
        Each feature's share of the Gini gain, averaged over trees. A projection's gain is shared
        among its features.
    oob_score_ : float
        Out-of-bag accuracy, with rows weighted as in training.
    oob_decision_function_ : ndarray of shape (training rows, classes)
        Out-of-bag probabilities; NaN for a row that every tree saw.
    refinement_ : dict
        With a refinement, its penalty ``"lam"`` and the ``"share"`` of the new values.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = ForestClassifier(oob_score=True, random_state=0).fit(X, y)
    >>> forest.oob_score_ > 0.9
    True
    """

    voting: str = "soft"
    class_weight: Any = None


@dataclass(repr=False, eq=False, kw_only=True)
class ForestRegressor(Regressor, Forest):
    """A forest of regression trees, which split to lower the squared error.

    Parameters
    ----------
    n_estimators, splits, min_samples_leaf, max_depth, max_samples, oob_score, refinement
        As in :class:`ForestClassifier`.
    bootstrap
        As in :class:`ForestClassifier`, but a bootstrap cannot be balanced.
    max_features : {"sqrt", "log2"}, int, float or None, default=1.0
        As in :class:`ForestClassifier`. The default tries every feature, as scikit-learn does.
    n_jobs, random_state, verbose
        As in :class:`ForestClassifier`.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (features,)
    oob_score_ : float
        Out-of-bag R².
    oob_prediction_ : ndarray of shape (training rows,)
        NaN for a row that every tree saw.
    refinement_ : dict
        As in :class:`ForestClassifier`.

    Examples
    --------
    >>> forest = ForestRegressor(bootstrap=False).fit([[0], [1], [2]], [1.0, 1.0, 5.0])
    >>> forest.predict([[0.2], [3]])
    array([1., 5.])
    """

    max_features: int | float | str | None = 1.0

    def predict(self, X: Any) -> Array:
        """Average the trees' predictions.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._mean_vote(X)[:, 0]
