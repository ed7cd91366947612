"""Learned values for the leaves of a forest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

from ..base import check_number
from ..forest import ForestClassifier
from ..trees.predict import Votes
from ..trees.storage import Terms
from ..weights.sets import project_to_simplex
from .gcforest import DeepForestClassifier, cascade_around
from .weighting import NewLeaves, Weighting, compact, is_regression

MAX_VALUES = 2**27  # In one forest; each takes 12 bytes.


@dataclass(frozen=True)
class ProjectedMean:
    """Average leaves whose values may be negative, and make probabilities of the result."""

    def __call__(self, votes: Votes) -> np.ndarray:
        return project_to_simplex(votes.mean())


class LeafWeights(Weighting):
    """Refit all the leaves of a forest together: a value for ``weighting=``.

    A tree sets its leaves as if it had to predict alone. Here the splits stay, and ridge
    regression chooses the leaves' values so that the *mean* over trees is close to the one-hot
    labels of the rows that grew them. That mean is then projected onto the simplex. In regression
    it is fitted to the targets, and left as it is. In a cascade this happens inside each fold, so
    ``cv="oob"`` cannot be used. For a plain forest, see :meth:`refine`.

    Parameters
    ----------
    lam : float, default=0.03
        The factor λ of the penalty: the squared distance of the leaves' values from the class
        shares, summed over leaves and divided by the number of trees.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfresearch import DeepForestClassifier, ForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> deep = DeepForestClassifier(10, weighting=LeafWeights(), random_state=0).fit(X, y)
    >>> forest = ForestClassifier(10, random_state=0).fit(X, y)
    >>> LeafWeights().refine(forest, X, y).predict(X[:2])
    array([0, 0])
    """

    rows = "training"
    needs_folds = True

    def __init__(self, lam: float = 0.03) -> None:
        self.lam = lam

    def refine(
        self, forest: ForestClassifier, X: Any, y: Any, sample_weight: Any = None
    ) -> DeepForestClassifier:
        """Give a model with the splits of a fitted forest, and new values in its leaves.

        Parameters
        ----------
        forest : fitted ForestClassifier
            It is not changed.
        X, y, sample_weight
            The rows to learn from, as in ``fit``: usually those that grew the forest.

        Returns
        -------
        DeepForestClassifier
            Fitted, with one level of one forest and no folds. It packs like any other, and a
            clone of it grows and refines a new forest, as cross-validation needs. Its
            ``level_scores_`` holds its accuracy on the rows given here.
        """
        if not isinstance(forest, ForestClassifier):
            raise ValueError(f"refine takes a dfresearch.ForestClassifier; got {forest!r}.")
        return cascade_around(forest, self, X, y, sample_weight)

    @compact
    def learn(self, votes: Any, y: Any, sample_weight: Any, rng: Any) -> Any:
        """Give new values for the leaves. A cascade calls this; :meth:`refine` is for you."""
        if not isinstance(votes, Votes):
            raise TypeError("LeafWeights needs the leaves that rows reach, not only their votes.")
        check_number("lam", self.lam, zero=False)
        leaves = votes.leaves
        n_trees, n = leaves.shape
        n_leaves, n_classes = len(votes.values.start) - 1, votes.n_outputs
        if n_leaves * n_classes > MAX_VALUES:
            raise MemoryError(
                f"{n_leaves} leaves times {n_classes} classes are too many values to learn. "
                "Use fewer trees or a larger min_samples_leaf."
            )
        root = np.sqrt(sample_weight)
        codes = csr_array(
            (np.repeat(root, n_trees), leaves.T.ravel(), np.arange(n + 1) * n_trees), (n, n_leaves)
        )
        regression = is_regression(votes, y)
        if regression:
            goals = y[:, None]
            prior = np.array([np.average(y, weights=sample_weight)])
        else:
            goals = y[:, None] == np.arange(n_classes)
            prior = np.bincount(y, sample_weight, n_classes) / sample_weight.sum()
        targets = root[:, None] * (goals - prior)

        # The dual problem has the rows' proximities as its matrix, which is never formed.
        def multiply(dual: np.ndarray) -> np.ndarray:
            return (codes @ (codes.T @ dual.reshape(n, -1))).ravel() / n_trees + self.lam * dual

        system = LinearOperator((targets.size, targets.size), multiply, dtype=np.float64)
        dual = cg(system, targets.ravel(), rtol=1e-4, maxiter=1000)[0]
        values = prior + codes.T @ dual.reshape(n, -1)
        return NewLeaves(Terms.from_dense(values), None if regression else ProjectedMean())
