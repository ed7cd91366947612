"""The discriminative deep forest (DisDF): weights that keep classes tight and apart."""

from dataclasses import dataclass
from typing import Any

from .. import checks
from ..weights.losses import Objective, contrastive, sample_pairs, vector_contrastive
from .gcforest import EarlyStopping, FromTheSlides
from .improved import TreeWeights


@dataclass(repr=False, eq=False, kw_only=True)
class ContrastiveWeights(TreeWeights):
    """Weights that draw one class's vectors together, and push others ``tau`` apart."""

    needs_folds = True  # Out of bag, the two rows of a pair would be judged by different trees.

    distance: str
    tau: float
    max_pairs: int

    def _objective(self, votes: Any, y: Any, lam: float, weight: Any, rng: Any) -> Objective:
        i, j = sample_pairs(len(y), self.max_pairs, rng.randint(2**31 - 1))
        # As if there were one pair a row, so that lam means the same at any max_pairs.
        lam = lam * max(len(i), 1) / len(y)
        make_loss = vector_contrastive if self.distance == "vectors" else contrastive
        return make_loss(votes.dense(), y, i, j, self.tau, lam, weight)


@dataclass(repr=False, eq=False, kw_only=True)
class DiscriminativeDeepForest(EarlyStopping, FromTheSlides):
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
    forests, validation_fraction, max_levels, patience, scoring, max_features, min_samples_leaf
        As in :class:`DeepForestClassifier`.
    cv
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

    tau: float = 2.0
    distance: str = "vectors"
    max_pairs: int = 2000

    def _weighting(self) -> ContrastiveWeights:
        checks.choice("distance", self.distance, ["vectors", "trees"])
        distance = "trees" if self.as_printed else self.distance
        tau = checks.number("tau", self.tau)
        max_pairs = checks.count("max_pairs", self.max_pairs)
        options = self._weighting_options()
        return ContrastiveWeights(distance=distance, tau=tau, max_pairs=max_pairs, **options)
