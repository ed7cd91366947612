"""The discriminative deep forest (DisDF): weights that keep classes tight and apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base import store_parameters
from .._checks import check_choice, check_count, check_number
from ..forest import ForestClassifier
from ..splits import _Splits
from ..weights._losses import Contrastive, Evaluation, SquaredHinge, chunks, sample_pairs
from ._deep_forest import CascadeClassifier
from ._folds import Lesson
from ._tree_weights import TreeWeights


class VectorContrastive:
    """A convex upper bound on the contrastive loss of the class vectors.

    Pairs of one class pay their squared distance. Others pay for falling short of ``tau`` in
    their own two classes, a part of the Manhattan distance that is linear in the weights.
    """

    def __init__(
        self,
        votes: np.ndarray,
        y: np.ndarray,
        tau: float,
        lam: float,
        max_pairs: int,
        rng: Any,
        weight: np.ndarray,
    ) -> None:
        n, _, n_trees = votes.shape
        i, j = sample_pairs(n, max_pairs, rng)
        share = len(i) / max(n * (n - 1) / 2, 1)
        i, j = i[y[i] != y[j]], j[y[i] != y[j]]
        gaps = votes[i, y[i]] - votes[j, y[i]] + votes[j, y[j]] - votes[i, y[j]]
        self.push = SquaredHinge(-gaps, tau, weight[i] * weight[j], np.full(n_trees, lam))
        # The sum over a class's pairs is its size times its scatter, which needs no sample.
        self.pull = np.zeros((n_trees, n_trees))
        for label in np.unique(y):
            own, mass = votes[y == label], weight[y == label]
            centre = np.tensordot(mass / mass.sum(), own, 1)
            for rows in chunks(len(own), own):
                spread = ((own[rows] - centre) * mass[rows, None, None] ** 0.5).reshape(-1, n_trees)
                self.pull += share * mass.sum() * (spread.T @ spread)

    def __call__(self, w: np.ndarray) -> Evaluation:
        (value, gradient), product = self.push(w), self.pull @ w
        return value + w @ product, gradient + 2 * product


class ContrastiveWeights(TreeWeights):
    _needs_folds = True  # Out of bag, the two rows of a pair would be judged by different trees.

    def __init__(
        self,
        distance: str,
        tau: float,
        max_pairs: int,
        lam: float | str,
        within: Any,
        rows: str,
        step: str,
    ) -> None:
        super().__init__(lam=lam, within=within, rows=rows, step=step)
        self.distance, self.tau, self.max_pairs = distance, tau, max_pairs

    def _objective(self, lesson: Lesson) -> Any:
        votes, n = lesson.votes.dense(), len(lesson.y)
        n_pairs = min(max(n * (n - 1) // 2, 1), self.max_pairs)
        # As if there were one pair a row, so that lam means the same at any max_pairs.
        lam = self._penalty(n, votes.shape[2]) * n_pairs / n
        loss = VectorContrastive if self.distance == "vectors" else Contrastive
        seed = lesson.rng.randint(2**31 - 1)
        return loss(votes, lesson.y, self.tau, lam, self.max_pairs, seed, lesson.weight)


class DiscriminativeDeepForest(CascadeClassifier):
    """Utkin's discriminative deep forest (DisDF), whose :meth:`transform` is a learned metric.

    Tree weights draw the class vectors of one class together and push those of different
    classes apart. Expect a gain over the plain cascade only if some trees are much worse than
    others.

    Parameters
    ----------
    n_estimators, splits
        As in :class:`DeepForestClassifier`.
    tau : float, default=2.0
        The Manhattan distance sought between rows of different classes. No two class vectors
        are more than 2 apart.
    distance : {"vectors", "trees"}, default="vectors"
        How the contrastive loss is made convex. ``"vectors"`` measures between the class
        vectors, and counts only the gap in the two rows' own classes as separating them.
        ``"trees"`` measures tree by tree, which rewards a tree for any disagreement, right or
        wrong.
    max_pairs : int, default=2000
        Each fit of weights samples at most this many pairs. Their loss is rescaled to count as
        one pair a row.
    lam, within
        As in :class:`TreeWeights`.
    as_printed : bool, default=False
        The convex quadratic programme that the slides announce: ``distance="trees"``, with no
        held-out rows, as in :class:`ImprovedDeepForest`. ``distance`` and ``cv`` are ignored.
    forests, cv, validation_fraction, max_levels, patience, max_features, min_samples_leaf
        As in :class:`DeepForestClassifier`, except that ``cv="oob"`` is refused.
    class_weight, n_jobs, random_state, verbose
        As in :class:`ForestClassifier`.

    Attributes
    ----------
    classes_, n_levels_, level_scores_, feature_importances_
        As in :class:`DeepForestClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> disdf = DiscriminativeDeepForest(n_estimators=10, random_state=0).fit(X[1::2], y[1::2])
    >>> setosa, another, virginica = disdf.transform(X[[0, 2, 100]])
    >>> bool(abs(setosa - another).sum() < abs(setosa - virginica).sum())
    True
    """

    tau: float
    distance: str
    max_pairs: int
    lam: float | str
    within: Any

    def __init__(
        self,
        n_estimators: int = 100,
        splits: _Splits | None = None,
        *,
        tau: float = 2.0,
        distance: str = "vectors",
        max_pairs: int = 2000,
        lam: float | str = "auto",
        within: Any = None,
        as_printed: bool = False,
        forests: Sequence[ForestClassifier] | None = None,
        cv: int | None = 3,
        validation_fraction: float | None = None,
        max_levels: int = 20,
        patience: int | None = 1,
        max_features: int | float | str | None = "sqrt",
        min_samples_leaf: int = 1,
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())

    def _weighting(self) -> ContrastiveWeights:
        check_choice("distance", self.distance, ["vectors", "trees"])
        return ContrastiveWeights(
            "trees" if self.as_printed else self.distance,
            check_number("tau", self.tau),
            check_count("max_pairs", self.max_pairs),
            self.lam,
            self.within,
            self._rows,
            self._step,
        )
