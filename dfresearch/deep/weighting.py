"""Ways to combine a forest's votes: their base class, and the checks on what one returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .. import checks
from ..base import Array, Rng, overridden
from ..forest import Recipe, Rows
from ..trees.predict import Votes
from ..trees.storage import Terms, Trees
from ..weights.sets import check_weight_vector
from ..weights.solvers import Solution


class Weighting(BaseEstimator):
    """A way to turn a forest's votes into a class vector: a value for ``weighting=``.

    For one of your own, subclass this and write :meth:`learn`. A cascade calls it for each forest
    in each fold. It calls it on each half of the held-out rows as well, so that no row's vector
    comes from a rule that saw its label.

    Attributes
    ----------
    rows : {"held-out", "training", "target"}
        Whose votes :meth:`learn` gets: by default, those of rows that the trees did not see. A
        subclass may ask for the rows that grew the trees or, in :class:`TransferDeepForest`, for
        the target's rows.
    needs_folds : bool
        Set this to refuse ``cv="oob"``. There each tree has seen some of the rows, and its vote
        on such a row is replaced by the mean vote of the trees that have not.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfresearch import DeepForestClassifier
    >>> class ByAccuracy(Weighting):
    ...     def learn(self, votes, y, sample_weight, rng):
    ...         return sample_weight @ (votes.argmax(axis=1) == y[:, None])
    >>> deep = DeepForestClassifier(10, weighting=ByAccuracy(), random_state=0)
    >>> deep.fit(*load_iris(return_X_y=True)).weights_[0][0][0].shape  # level, forest, fold
    (10,)
    """

    rows: str = "held-out"
    needs_folds: bool = False

    def learn(self, votes: Any, y: Any, sample_weight: Any, rng: Rng) -> Any:
        """Learn how to combine one forest's votes.

        Parameters
        ----------
        votes : ndarray of shape (rows, classes, trees)
            Each tree's class probabilities. In regression, its prediction, as the only class.
        y : ndarray of shape (rows,)
            Positions in ``classes_``, of which some may not occur. None for target rows. In
            regression, the targets as floats.
        sample_weight : ndarray of shape (rows,)
            Positive, with mean one.
        rng : numpy.random.RandomState
            Use no other, and a seed gives the same model.

        Returns
        -------
        ndarray of shape (trees,), or a solution, or a function
            Non-negative weights, which are scaled to sum to one. Or the result of
            :func:`~dfresearch.weights.frank_wolfe`, whose gap the model then keeps. Or a function
            from (rows, classes, trees) votes to (rows, classes) non-negative scores, which are
            scaled likewise, or in regression to predictions. The model holds that function, so it
            pickles only if that does: a ``functools.partial`` of a named function will, and a
            lambda will not.
        """
        name = type(self).__name__
        raise NotImplementedError(f"{name} needs a method learn(votes, y, sample_weight, rng).")


def as_compact(votes: Any) -> Votes:
    return votes if isinstance(votes, Votes) else Votes.from_dense(np.asarray(votes))


def is_regression(votes: Votes, y: Any) -> bool:
    return votes.n_outputs == 1 and np.asarray(y).dtype.kind == "f"


@dataclass(frozen=True, eq=False)
class TrainingVotes(Votes):
    """Votes on the rows that grew the trees, with what it takes to grow others like them."""

    trees: Trees
    rows: Rows
    recipe: Recipe


class VoteRule(NamedTuple):
    """What a weighting has learned. `learn` may return one itself if it was given `Votes`."""

    values: Terms  # For the same leaves as before.
    combine: Callable[[Votes], Array] | None  # None is the plain mean.
    solution: Solution | None = None


def learn_rule(weighting: Weighting, votes: Votes, y: Any, weight: Array, rng: Rng) -> VoteRule:
    """Call the weighting, and check its answer. Out of bag, trees abstain on rows that they saw."""
    # Ours also take `Votes`, which need no memory for each class.
    shown = without_abstentions(votes) if overridden(weighting, "learn") else votes
    answer = weighting.learn(shown, y, weight / weight.mean(), rng)
    name = f"{type(weighting).__name__}.learn"
    if isinstance(answer, VoteRule):
        return answer
    if callable(answer):
        return VoteRule(votes.values, OwnRule(answer, name, is_regression(votes, y)))

    weights = check_weight_vector(answer, votes.n_trees, name)
    if not weights.any():
        raise ValueError(f"{name} returned weights that are all zero.")
    if abs(weights.sum() - 1) > 1e-9:
        weights /= weights.max()  # So that the sum cannot overflow.
        weights /= weights.sum()
    combine = WeightedMean(weights) if np.ptp(weights) else None
    return VoteRule(votes.values, combine, answer if isinstance(answer, Solution) else None)


@dataclass(frozen=True, eq=False)
class WeightedMean:
    """Combine votes with one weight per tree."""

    weights: Array  # (trees,) on the simplex

    def __call__(self, votes: Votes) -> Array:
        vectors = votes.mean(self.weights)
        unweighted = np.isnan(vectors[:, 0])  # Out of bag, all of a row's trees may weigh zero.
        if unweighted.any():
            vectors[unweighted] = votes[unweighted].mean()
        return vectors


@dataclass(frozen=True, eq=False)
class OwnRule:
    """Combine votes with a user's function."""

    function: Callable[[Array], Any]
    maker: str  # The name of the method that returned it.
    is_regression: bool = False

    @property
    def weights(self) -> Any:
        return getattr(self.function, "weights", None)

    def __call__(self, votes: Votes) -> Array:
        vectors = votes.mean()  # For a row whose scores are all zero.
        for rows in votes.chunks():
            scores = self._scores(without_abstentions(votes[rows]))
            totals = 1.0 if self.is_regression else scores.sum(axis=1, keepdims=True)
            np.divide(scores, totals, out=vectors[rows], where=totals > 0)
        return vectors

    def _scores(self, votes: Array) -> Array:
        name = f"The function from {self.maker}"
        wanted = f"{name} must return scores of shape (rows, classes), here {votes.shape[:2]}"
        scores = checks.numbers(self.function(votes), wanted)
        if self.is_regression and scores.ndim == 1:
            scores = scores[:, None]
        if scores.shape != votes.shape[:2]:
            raise ValueError(f"{wanted}; got shape {scores.shape}.")
        if not np.isfinite(scores.sum(axis=1)).all():
            raise ValueError(f"{name} returned NaN or infinity. Votes can be exactly zero.")
        if (scores < 0).any() and not self.is_regression:
            raise ValueError(f"{name} returned a negative score, {scores.min():g}.")
        return scores


def without_abstentions(votes: Votes) -> Array:
    """Give dense votes in which a tree that abstains goes along with the others."""
    dense = votes.dense()
    abstains = (votes.leaves < 0).T[:, None, :]
    if abstains.any():
        np.copyto(dense, np.nan_to_num(votes.mean())[:, :, None], where=abstains)
    return dense
