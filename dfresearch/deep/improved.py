"""Learned weights for the trees of a forest."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, cast

import numpy as np

from .. import checks
from ..base import Array
from ..trees.predict import Votes
from ..weights.losses import Evaluation, Objective, Quadratic, SquaredError, user_loss
from ..weights.solvers import Solution, frank_wolfe, starting_point
from .gcforest import EarlyStopping, FromTheSlides
from .weighting import Weighting, as_compact, is_regression, without_abstentions


def linear_votes(votes: Votes, dtype: Any = np.float64) -> Array:
    """Give (rows, classes, trees) votes whose product with uniform weights is the mean vote.

    Out of bag, the weighted mean over a row's own trees is a ratio and not convex in the
    weights. Scaling those trees' votes by T over their number stands in for it.
    """
    dense, n_voting = votes.dense(dtype), (votes.leaves >= 0).sum(axis=0)
    if (n_voting < dense.shape[2]).any():
        dense *= (dense.shape[2] / n_voting)[:, None, None]
    return dense


def penalty(lam: Any, n_rows: int, n_weights: int) -> float:
    """Give the λ that a weighting's ``lam`` stands for."""
    if isinstance(lam, str) and lam == "auto":
        return n_rows * n_weights / 20
    return checks.number('lam, unless "auto",', lam)


@dataclass(repr=False, eq=False)
class TreeWeights(Weighting):
    """Weigh each forest's trees so as to lower a loss: a value for ``weighting=``.

    Parameters
    ----------
    loss : callable, optional
        ``loss(w, votes, y)`` returns the loss, summed over rows, and its gradient of shape
        (trees,). ``votes`` has shape (rows, classes, trees) and ``y`` holds positions in
        ``classes_``. If rows have unequal weights it must also take ``sample_weight``. By default,
        the squared distance from the class vectors to the one-hot labels. Each fit checks the
        gradient once, against finite differences. In regression ``votes`` has shape (rows, 1,
        trees) and ``y`` holds the targets. The loss is then divided by what a row loses when the
        mean is predicted, so that ``lam`` does not depend on the target's units.
    lam : float or "auto", default="auto"
        The factor λ of the penalty ‖w‖², which pulls towards equal weights. ``"auto"`` is
        rows × trees / 20, which keeps the pull the same at any size: trees that are alike keep
        nearly equal weights, and useless ones still lose theirs.
    within : dfresearch.weights.WeightSet, optional
        Where the weights may lie. By default, anywhere on the simplex.
    rows : {"held-out", "training"}, default="held-out"
        Learn from rows that the trees did not see, or from those that grew them. Held-out
        rows are halved, and each half gets its class vectors from the other half's weights.
    step, max_iter
        As in :func:`dfresearch.weights.frank_wolfe`. A cascade warns if the solver stops short
        of the minimum, and keeps its gaps in ``weight_gaps_``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfresearch import DeepForestClassifier
    >>> from dfresearch.weights import Contaminated
    >>> weighting = TreeWeights(within=Contaminated(0.3))
    >>> deep = DeepForestClassifier(10, weighting=weighting, random_state=0)
    >>> deep.fit(*load_iris(return_X_y=True)).weights_[0][0][0].shape  # level, forest, fold
    (10,)
    """

    _checked_loss = cast(Any, None)

    loss: Callable[..., tuple[float, Array]] | None = None
    _: KW_ONLY
    lam: float | str = "auto"
    within: Any = None
    rows: str = "held-out"
    step: str = "projected"
    max_iter: int = 2000

    def learn(self, votes: Any, y: Any, sample_weight: Any, rng: Any) -> Solution:
        """Give the solver's result, for arguments as in :meth:`Weighting.learn`."""
        votes = as_compact(votes)
        lam = penalty(self.lam, len(votes), votes.n_trees)
        objective = self._objective(votes, np.asarray(y), lam, np.asarray(sample_weight), rng)
        options: dict[str, Any] = {"step": self.step, "max_iter": self.max_iter}
        return frank_wolfe(objective, votes.n_trees, within=self.within, check=False, **options)

    def _objective(self, votes: Votes, y: Any, lam: float, weight: Any, rng: Any) -> Objective:
        """Give what to minimise. The other variants with tree weights differ only in this."""
        if self.loss is not None:
            return self._own_loss(self.loss, votes, y, lam, weight)
        if is_regression(votes, y):
            return _squared_residuals(votes, y, lam, weight)
        return _squared_error(votes, y, lam, weight)

    def _own_loss(self, loss: Callable, votes: Votes, y: Any, lam: float, weight: Any) -> Objective:
        if is_regression(votes, y):
            dense = without_abstentions(votes)
            constant = np.full_like(dense, np.average(y, weights=weight))
            baseline, _ = user_loss(loss, constant, y, weight)(starting_point(None, votes.n_trees))
            unit = abs(baseline) / len(y) or 1.0
        else:
            dense, unit = linear_votes(votes), 1.0
        without_ridge = user_loss(loss, dense, y, weight)

        # The ridge's own gradient is right, and often the larger of the two, so it is left out.
        if self._checked_loss is not loss:
            frank_wolfe(without_ridge, votes.n_trees, within=self.within, max_iter=0, check=True)
            self._checked_loss = loss

        def objective(w: Array) -> Evaluation:
            value, gradient = without_ridge(w)
            return value / unit + lam * w @ w, gradient / unit + 2 * lam * w

        return objective


def _squared_residuals(votes: Votes, y: Array, lam: float, weight: Array) -> Quadratic:
    """Weights sum to one, so the forest's residual is the weighted sum of its trees'."""
    variance = np.average((y - np.average(y, weights=weight)) ** 2, weights=weight)
    residuals = without_abstentions(votes) - y[:, None, None]
    return SquaredError(residuals / np.sqrt(variance or 1.0), np.zeros((len(y), 1)), lam, weight)


def _squared_error(votes: Votes, y: Array, lam: float, weight: Array) -> Quadratic:
    """Add the loss up over chunks of rows, whose dense votes are small."""
    total = Quadratic(lam * np.eye(votes.n_trees), np.zeros(votes.n_trees))
    for rows in votes.chunks():
        total += SquaredError(linear_votes(votes[rows], np.float32), y[rows], 0.0, weight[rows])
    return total


# The improved deep forest (IDF): a cascade whose forests weigh their trees.


@dataclass(repr=False, eq=False, kw_only=True)
class ImprovedDeepForest(EarlyStopping, FromTheSlides):
    """Utkin's improved deep forest (IDF): tree weights bring class vectors closer to the labels.

    By default this is ``DeepForestClassifier(weighting=TreeWeights())``. Expect a gain when some
    of a forest's trees are much worse than others, and none when they are all alike.

    Parameters
    ----------
    n_estimators, splits
        As in :class:`DeepForestClassifier`.
    lam, within
        As in :class:`TreeWeights`.
    as_printed : bool, default=False
        Follow the slides, which mention no held-out rows. ``cv`` is ignored: each forest is
        grown once, and the rows that grew it both fit its weights and get its class vectors.
        Frank-Wolfe takes at most 2,000 steps of length 2 / (j + 2). The unweighted counterpart
        is ``DeepForestClassifier(cv=None)``. Such **vectors leak their labels**, so the first
        level usually scores 100% and is the only one kept. To go deeper, set
        ``validation_fraction``, or ``patience=None`` with ``max_levels``.
    forests, cv, validation_fraction, max_levels, patience, scoring, max_features, min_samples_leaf
        As in :class:`DeepForestClassifier`.
    class_weight, n_jobs, random_state, verbose
        As in :class:`ForestClassifier`.

    Attributes
    ----------
    classes_, n_levels_, level_scores_, feature_importances_
        As in :class:`DeepForestClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> idf = ImprovedDeepForest(n_estimators=10, max_levels=1, random_state=0).fit(X, y)
    >>> np.shape(idf.weights_)  # levels, forests, folds, trees
    (1, 4, 3, 10)
    """

    def _weighting(self) -> TreeWeights:
        return TreeWeights(**self._weighting_options())
