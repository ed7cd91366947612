"""How to grow a forest's trees. Forests, cascades and the scanner all grow theirs through this."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .base import (
    Classifier,
    Estimator,
    ProgressBar,
    Regressor,
    Targets,
    check_choice,
    check_count,
    check_flag,
    check_weights,
    make_rng,
    score_outputs,
    start_fit,
    store_parameters,
)
from .splits import Axis, Splits, Training, for_splits, make_samplers, takes_nan
from .table import Schema
from .threads import map_rows, map_table
from .trees.bagging import Bags, grow_trees
from .trees.columns import Columns, to_columns
from .trees.impurity import Task
from .trees.predict import collect_votes, describe
from .trees.storage import Terms, Trees

# Beyond these, a fit would run for days, or one of its steps could not hear Ctrl-C.
MOST_TREES = 10**6
MOST_DRAWS = 10**7  # For one tree, or ten for each row if that is more.
MOST_CANDIDATES = 10**4  # At one node, or a hundred for each feature if that is more.


class Sample(NamedTuple):
    """The rows to learn from."""

    columns: Columns
    y: np.ndarray  # (rows,) class numbers or targets
    weight: np.ndarray  # (rows,) rows of weight zero are left out
    n_classes: int  # 0 for regression


class Grown(NamedTuple):
    trees: Trees
    bags: Bags
    gains: np.ndarray  # (features,) each tree's shares of its gain, summed over the trees


@dataclass(frozen=True)
class Recipe:
    """The parameters that shape the trees, as `ForestClassifier` describes them."""

    n_estimators: int
    splits: Any = None
    max_features: int | float | str | None = "sqrt"
    min_samples_leaf: int = 1
    max_depth: int | None = None
    bootstrap: bool | str = False
    max_samples: int | float | None = None
    voting: str = "soft"
    n_jobs: int | None = None

    def grow(
        self,
        sample: Sample,
        rng: np.random.RandomState,
        progress: Callable[[int], object] = lambda n_trees: None,
    ) -> Grown:
        """Check the parameters, and grow the trees."""
        check_choice("voting", self.voting, ["soft", "hard"])
        count_candidates = partial(_count_candidates, self.max_features)
        count_candidates(sample.columns.n_features)  # Some splits never ask, but it is checked.
        splits = Axis() if self.splits is None else self.splits
        samplers = make_samplers(splits, Training(sample.columns, sample.y, count_candidates))
        seeds = rng.randint(2**64, size=check_n_trees(self.n_estimators), dtype=np.uint64)
        bags = self._bags(seeds, sample)
        if bags.chances is not None:  # The weights have done their work in the draws.
            sample = sample._replace(weight=np.sign(sample.weight))
        task = self._task(sample)
        trees, gains = grow_trees(sample.columns, samplers, task, bags, self.n_jobs, progress)
        if self.voting == "hard":
            trees = replace(trees, values=_winners(trees.values))
        return Grown(trees, bags, gains)

    def _task(self, sample: Sample) -> Task:
        unlimited = self.max_depth is None
        max_depth = len(sample.y) if unlimited else check_count("max_depth", self.max_depth)
        min_leaf = min(check_count("min_samples_leaf", self.min_samples_leaf), len(sample.y))
        # A power of two rescales exactly, and keeps squared weights in range.
        weight = np.ldexp(sample.weight, -np.frexp(sample.weight.max())[1])
        counted = sample.weight > 0
        weight[counted] = np.maximum(weight[counted], 1e-100)
        return Task(sample.y.astype(np.float64), weight, sample.n_classes, max_depth, min_leaf)

    def _bags(self, seeds: np.ndarray, sample: Sample) -> Bags:
        """Draw rows by their weights. Weighing them afterwards would cancel in a pure leaf."""
        eligible = np.flatnonzero(sample.weight)
        if isinstance(self.bootstrap, str) and self.bootstrap == "balanced" and sample.n_classes:
            labels = sample.y[eligible]
            strata = [eligible[labels == label] for label in np.unique(labels)]
        else:
            name = 'bootstrap, unless "balanced",' if sample.n_classes else "bootstrap"
            if not check_flag(name, self.bootstrap) or np.ptp(sample.weight[eligible]) == 0:
                return Bags(seeds, eligible, len(sample.y), self._count_draws(len(eligible)))
            strata = [eligible]
        chances = [k + _running_share(sample.weight[rows]) for k, rows in enumerate(strata)]
        n_draws = self._count_draws(len(strata) * min(map(len, strata)))
        return Bags(seeds, np.concatenate(strata), len(sample.y), n_draws, np.concatenate(chances))

    def _count_draws(self, n_rows: int) -> int:
        if self.max_samples is None:
            return n_rows if self.bootstrap else 0
        if not self.bootstrap:
            raise ValueError("max_samples needs bootstrap=True.")
        if isinstance(self.max_samples, float) and 0 < self.max_samples <= 1:
            return max(1, round(self.max_samples * n_rows))
        most = max(MOST_DRAWS, 10 * n_rows)
        return check_count("max_samples, unless a share in (0, 1],", self.max_samples, 1, most)


def check_n_trees(n_estimators: Any) -> int:
    return check_count("n_estimators", n_estimators, 1, MOST_TREES)


def _running_share(weight: np.ndarray) -> np.ndarray:
    sums = np.cumsum(weight / weight.max())
    return sums / sums[-1]


def _count_candidates(max_features: Any, p: int) -> int:
    if max_features is None:
        return p
    if max_features in ("sqrt", "log2"):
        return max(1, int(np.sqrt(p) if max_features == "sqrt" else np.log2(p)))
    most = max(MOST_CANDIDATES, 100 * p)
    if isinstance(max_features, Integral):
        return check_count("max_features", max_features, 1, most)
    if isinstance(max_features, Real) and 0 < float(max_features) < np.inf:
        count = max(1, int(float(max_features) * p))
        return check_count(f"max_features times {p} features", count, 1, most)
    raise ValueError(
        f'max_features must be "sqrt", "log2", None or a positive number; got {max_features!r}.'
    )


def _winners(values: Terms) -> Terms:
    """Give each leaf's whole vote to its commonest class, the first in case of a tie."""
    n_leaves = len(values.start) - 1
    leaf = np.repeat(np.arange(n_leaves), np.diff(values.start))
    best = np.lexsort((values.index, -values.value, leaf))[values.start[:-1]]
    return Terms(np.arange(n_leaves + 1, dtype=np.uint32), values.index[best], np.ones(n_leaves))


# What a tree and a forest share, and what the rest of the package may know of either.


class TreeModel(Estimator):
    """An estimator that is a set of trees."""

    _learned: tuple[str, ...] = ("feature_importances_", "_trees", "_bags", "_row_weight")
    _is_one_tree = False
    _read_targets: Callable[[Any, np.ndarray], Targets]
    splits: Any
    max_features: int | float | str | None
    min_samples_leaf: int
    max_depth: int | None
    random_state: Any

    def _recipe(self) -> Recipe:
        return Recipe(1, self.splits, self.max_features, self.min_samples_leaf, self.max_depth)

    def _n_threads(self) -> int | None:
        return None

    def _stand_ins(self) -> dict[str, Any]:
        return {"splits": Axis()}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = takes_nan(self.splits)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trees")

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
        self._fit(X, y, sample_weight)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        self._grow(X, y, sample_weight, verbose=0)

    def _grow(
        self, X: Any, y: Any, sample_weight: Any, verbose: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Fit, and give the rows, targets and weights as the trees saw them."""
        start_fit(self)
        recipe = self._recipe()
        schema, X = Schema.learn(self, X, sample_weight)
        self._schema = for_splits(schema, [self.splits])
        y, weight, n_classes = self._read_targets(y, check_weights(sample_weight, len(X)))
        kept = np.flatnonzero(weight)
        rows = slice(None) if len(kept) == len(X) else kept
        columns = to_columns(X[rows], self._schema.n_categories())
        sample = Sample(columns, y[rows], weight[rows], n_classes)
        with ProgressBar(total=recipe.n_estimators, unit="tree", disable=not verbose) as bar:
            trees, bags, gains = recipe.grow(sample, make_rng(self.random_state), bar.update)
        self._bags = replace(bags, eligible=kept[bags.eligible], n_rows=len(X))
        self._row_weight = None if (weight == 1).all() else weight
        self.feature_importances_ = gains / (gains.sum() or 1.0)
        self._trees = trees
        return X, y, weight

    def _encode(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._schema.encode(X)

    def _mean_vote(self, X: Any) -> np.ndarray:
        X = self._encode(X)
        return map_table(lambda part: collect_votes(self._trees, part).mean(), X, self._n_threads())

    def apply(self, X: Any) -> np.ndarray:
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
        return leaves[:, 0] if self._is_one_tree else leaves

    def predict_votes(self, X: Any) -> np.ndarray:
        """Give each tree's class probabilities, or its prediction in regression.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows, classes, trees)
            The middle axis has length 1 in regression. The mean over trees is the prediction.
        """
        X = self._encode(X)
        return collect_votes(self._trees, X).dense()

    def bootstrap_counts(self) -> np.ndarray:
        """Tell how often each training row was drawn for each tree.

        Returns
        -------
        ndarray of shape (training rows, trees)
            Zero where the row is out of bag.
        """
        check_is_fitted(self)
        return self._bags.counts().T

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
        check_is_fitted(self)
        return describe(self._trees, tree, self._schema.names, self._schema.categories)


@dataclass(frozen=True, eq=False)
class Fitted:
    """What a fitted tree or forest holds."""

    schema: Schema
    trees: Trees
    bags: Bags
    row_weight: np.ndarray | None  # (training rows,) or None if all are 1
    n_jobs: int | None

    @property
    def weight_of_a_draw(self) -> np.ndarray | None:
        """Give what each draw of a row counts for in a leaf, or None if all count the same."""
        return self.row_weight if self.bags.chances is None else None

    def reach(self, X: Any) -> np.ndarray:
        """Give the (rows, trees) leaves reached, numbered through the whole forest."""
        X = self.schema.encode(X)
        return map_table(lambda part: collect_votes(self.trees, part).leaves.T, X, self.n_jobs)

    def count_draws(self, leaves: np.ndarray) -> np.ndarray:
        """Give the (rows, trees) bootstrap counts, if ``leaves`` can be the training rows'."""
        wanted = f"X must be the forest's {self.bags.n_rows} training rows, in the same order"
        if len(leaves) != self.bags.n_rows:
            raise ValueError(f"{wanted}; got {len(leaves)} rows.")
        counts = self.bags.counts().T
        # The rows are not kept, but each leaf was made by some row that its tree drew.
        if not np.bincount(leaves[counts > 0], minlength=self.trees.n_leaves).all():
            raise ValueError(f"{wanted}; these rows leave some of its leaves empty.")
        return counts


def fitted(model: Any) -> Fitted:
    """Look inside a caller's tree or forest, after checking that it is one."""
    if not isinstance(model, TreeModel):
        raise TypeError(f"This needs a dfresearch tree or forest; got {type(model).__name__}.")
    check_is_fitted(model)
    return Fitted(model._schema, model._trees, model._bags, model._row_weight, model._n_threads())


def recipe_of(model: TreeModel) -> Recipe:
    return model._recipe()


def out_of_bag(counts: np.ndarray, otherwise: str) -> np.ndarray:
    """Tell which trees did not draw which rows, and report rows that every tree drew."""
    unseen = counts == 0
    never = int((~unseen.any(axis=1)).sum())
    if never == len(counts):
        raise ValueError(f"No row is out of bag. Fit with bootstrap=True, or {otherwise}.")
    if never:
        warnings.warn(
            f"{never} of {len(counts)} rows were never out of bag, so they are skipped. "
            "Use more trees.",
            stacklevel=3,
        )
    return unseen


# The tree and forest estimators.

Metric = Callable[[np.ndarray, np.ndarray], float]


class Forest(TreeModel):
    """Many trees, each on its own sample of the rows."""

    _learned: tuple[str, ...] = ("oob_score_", "oob_decision_function_", "oob_prediction_")
    n_estimators: int
    bootstrap: bool | str
    max_samples: int | float | None
    oob_score: bool | Metric
    n_jobs: int | None
    verbose: int

    def _recipe(self) -> Recipe:
        return replace(
            super()._recipe(),
            n_estimators=self.n_estimators,
            bootstrap=self.bootstrap,
            max_samples=self.max_samples,
            n_jobs=self.n_jobs,
        )

    def _n_threads(self) -> int | None:
        return self.n_jobs

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        start_fit(self)
        if not callable(self.oob_score):
            check_flag("oob_score, unless a function of (y_true, y_pred),", self.oob_score)
        if self.oob_score and not self.bootstrap:
            raise ValueError("oob_score needs bootstrap=True: otherwise no row is out of bag.")
        X, y, weight = self._grow(X, y, sample_weight, self.verbose)
        if self.oob_score:
            self._score_out_of_bag(X, y, weight)

    def _score_out_of_bag(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        seen = self._bags.seen()
        means = map_rows(
            lambda rows: collect_votes(self._trees, X[rows], seen[:, rows]).mean(),
            len(X),
            self.n_jobs,
        )
        never = np.isnan(means[:, 0])
        if never.any():
            warnings.warn(
                f"{never.sum()} of {len(X)} rows were never out of bag, so the out-of-bag score "
                "skips them. Use more trees.",
                stacklevel=4,
            )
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
    def predict_proba(self, X: Any) -> np.ndarray:
        """Average the trees' class probabilities.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows, classes)
            Columns follow ``classes_``.
        """
        return self._mean_vote(X)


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

    _is_one_tree = True

    def __init__(
        self,
        splits: Splits | None = None,
        *,
        max_features: int | float | str | None = None,
        min_samples_leaf: int = 1,
        max_depth: int | None = None,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        store_parameters(self, locals())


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

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = ForestClassifier(oob_score=True, random_state=0).fit(X, y)
    >>> forest.oob_score_ > 0.9
    True
    """

    voting: str

    def __init__(
        self,
        n_estimators: int = 100,
        splits: Splits | None = None,
        *,
        max_features: int | float | str | None = "sqrt",
        min_samples_leaf: int = 1,
        max_depth: int | None = None,
        bootstrap: bool | str = True,
        max_samples: int | float | None = None,
        oob_score: bool | Metric = False,
        voting: str = "soft",
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())

    def _recipe(self) -> Recipe:
        return replace(super()._recipe(), voting=self.voting)


class ForestRegressor(Regressor, Forest):
    """A forest of regression trees, which split to lower the squared error.

    Parameters
    ----------
    n_estimators, splits, min_samples_leaf, max_depth, max_samples, oob_score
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

    Examples
    --------
    >>> forest = ForestRegressor(bootstrap=False).fit([[0], [1], [2]], [1.0, 1.0, 5.0])
    >>> forest.predict([[0.2], [3]])
    array([1., 5.])
    """

    def __init__(
        self,
        n_estimators: int = 100,
        splits: Splits | None = None,
        *,
        max_features: int | float | str | None = 1.0,
        min_samples_leaf: int = 1,
        max_depth: int | None = None,
        bootstrap: bool = True,
        max_samples: int | float | None = None,
        oob_score: bool | Metric = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())

    def predict(self, X: Any) -> np.ndarray:
        """Average the trees' predictions.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._mean_vote(X)[:, 0]
