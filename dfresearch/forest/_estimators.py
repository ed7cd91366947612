"""The tree and forest estimators."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._common.checks import check_flag
from .._common.estimators import Classifier, Regressor, forget, store_parameters
from .._common.targets import score_outputs
from .._common.threads import map_rows
from ..splits._base import Splits
from ._base import TreeModel
from ._recipe import Recipe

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
        forget(self)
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
            lambda rows: self._trees.votes(X[rows], seen[:, rows]).mean(), len(X), self.n_jobs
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
