"""Learned weights for the trees of a forest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import check_number
from ..trees._nodes import Votes
from ..weights import frank_wolfe
from ..weights._losses import Quadratic, SquaredError, UserLoss
from ._folds import Lesson, Weighting
from ._level import Member


@dataclass(frozen=True, eq=False)
class WeightedMean:
    """Combine votes with one weight per tree."""

    weights: np.ndarray  # (trees,) on the simplex

    def __call__(self, votes: Votes) -> np.ndarray:
        vectors = votes.mean(self.weights)
        unweighted = np.isnan(vectors[:, 0])  # Out of bag, all of a row's trees may weigh zero.
        if unweighted.any():
            vectors[unweighted] = votes[unweighted].mean()
        return vectors


def linear_votes(votes: Votes, dtype: Any = np.float64) -> np.ndarray:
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
    return check_number('lam, unless "auto",', lam)


class TreeWeights(Weighting):
    """Weigh each forest's trees so as to lower a loss: a value for ``weighting=``.

    Parameters
    ----------
    loss : callable, optional
        ``loss(w, votes, y)`` returns the loss, summed over rows, and its gradient of shape
        (trees,). ``votes`` has shape (rows, classes, trees) and ``y`` holds positions in
        ``classes_``. If rows have unequal weights it must also take ``sample_weight``. By default,
        the squared distance from the class vectors to the one-hot labels.
    lam : float or "auto", default="auto"
        The factor λ of the penalty ‖w‖², which pulls towards equal weights. ``"auto"`` is
        rows × trees / 20, which keeps the pull the same at any size: trees that are alike keep
        nearly equal weights, and useless ones still lose theirs.
    within : a set from :mod:`dfresearch.weights`, optional
        Where the weights may lie. By default, anywhere on the simplex.
    rows : {"held-out", "training"}, default="held-out"
        Learn from rows that the trees did not see, or from those that grew them. Held-out
        rows are halved, and each half gets its class vectors from the other half's weights.
    step, max_iter
        As in :func:`dfresearch.weights.frank_wolfe`.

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

    def __init__(
        self,
        loss: Callable[..., tuple[float, np.ndarray]] | None = None,
        *,
        lam: float | str = "auto",
        within: Any = None,
        rows: str = "held-out",
        step: str = "projected",
        max_iter: int = 2000,
    ) -> None:
        self.loss = loss
        self.lam = lam
        self.within = within
        self.rows = rows
        self.step = step
        self.max_iter = max_iter

    def _penalty(self, n_rows: int, n_trees: int) -> float:
        return penalty(self.lam, n_rows, n_trees)

    def _objective(self, lesson: Lesson) -> Any:
        """Give the function of w to minimise. A variant with its own loss overrides this."""
        votes, y, weight = lesson.votes, lesson.y, lesson.weight
        lam = self._penalty(len(y), len(lesson.trees.roots))
        if self.loss is not None:
            weights = None if np.ptp(weight) == 0 else weight
            return UserLoss(self.loss, linear_votes(votes), y, lam, weights)
        total: Quadratic | None = None
        for rows in votes.chunks():
            dense = linear_votes(votes[rows], np.float32)
            part = SquaredError(dense, y[rows], lam if total is None else 0.0, weight[rows])
            total = part if total is None else total + part
        return total

    def _learn(self, lesson: Lesson) -> Member:
        weights = frank_wolfe(
            self._objective(lesson),
            len(lesson.trees.roots),
            within=self.within,
            step=self.step,
            max_iter=self.max_iter,
        ).weights
        return Member(lesson.trees, WeightedMean(weights) if np.ptp(weights) else None)
