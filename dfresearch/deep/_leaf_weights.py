"""Learned values for the leaves of a forest."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.base import clone

from .._checks import check_number
from .._targets import check_labels, check_weights, weigh_classes
from ..forest import ForestClassifier
from ..trees._nodes import Terms, Votes
from ..weights._sets import project_to_simplex
from ._deep_forest import DeepForestClassifier
from ._folds import Lesson, Weighting
from ._level import Level, Member

MAX_VALUES = 2**27  # In one forest; each takes 12 bytes.
# What a refined model takes over from its forest.
SHARED = {"n_jobs", "random_state", "_schema", "classes_", "feature_importances_"}
SHARED |= {"n_features_in_", "feature_names_in_"}


@dataclass(frozen=True)
class ProjectedMean:
    """Average leaves whose values may be negative, and make probabilities of the result."""

    def __call__(self, votes: Votes) -> np.ndarray:
        return project_to_simplex(votes.mean())


class LeafWeights(Weighting):
    """Refit all the leaves of a forest together: a value for ``weighting=``.

    A tree sets its leaves as if it had to predict alone. Here the splits stay, and ridge
    regression chooses the leaves' values so that the *mean* over trees is close to the one-hot
    labels of the rows that grew them. That mean is then projected onto the simplex. In a cascade
    this happens inside each fold, so ``cv="oob"`` cannot be used. For a plain forest, see
    :meth:`refine`.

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
    _needs_folds = True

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
            clone of it grows and refines a new forest, as cross-validation needs.
        """
        if not isinstance(forest, ForestClassifier):
            raise ValueError(f"refine takes a dfresearch.ForestClassifier; got {forest!r}.")
        X, classes = forest._encode(X), forest.classes_
        labels, y = check_labels(y, len(X))
        if unknown := [label for label in labels.tolist() if label not in classes.tolist()]:
            raise ValueError(f"y has labels {unknown[:10]} that the forest does not know.")
        y = np.searchsorted(classes, labels)[y]
        weight = weigh_classes(
            forest.class_weight, classes, y, check_weights(sample_weight, len(y))
        )
        kept, trees = weight > 0, forest._trees
        weight, rng = weight[kept] / weight[kept].mean(), np.random.RandomState(0)
        member = self._learn(Lesson(trees, trees.votes(X[kept]), y[kept], weight, X[:0], rng))
        model = DeepForestClassifier(forests=[clone(forest)], weighting=self, cv=None, max_levels=1)
        for name in SHARED.intersection(vars(forest)):
            setattr(model, name, getattr(forest, name))
        model.n_levels_, model._levels = 1, [Level([[member]])]
        return model

    def _learn(self, lesson: Lesson) -> Member:
        check_number("lam", self.lam, zero=False)
        trees, leaves = lesson.trees, lesson.votes.leaves
        (n_trees, n), n_leaves, n_classes = leaves.shape, trees.n_leaves, trees.n_outputs
        if n_leaves * n_classes > MAX_VALUES:
            raise MemoryError(
                f"{n_leaves} leaves times {n_classes} classes are too many values to learn. "
                "Use fewer trees or a larger min_samples_leaf."
            )
        root = np.sqrt(lesson.weight)
        codes = csr_array(
            (np.repeat(root, n_trees), leaves.T.ravel(), np.arange(n + 1) * n_trees), (n, n_leaves)
        )
        prior = np.bincount(lesson.y, lesson.weight, n_classes) / lesson.weight.sum()
        targets = root[:, None] * ((lesson.y[:, None] == np.arange(n_classes)) - prior)

        # The dual problem has the rows' proximities as its matrix, which is never formed.
        def multiply(dual: np.ndarray) -> np.ndarray:
            return (codes @ (codes.T @ dual.reshape(n, -1))).ravel() / n_trees + self.lam * dual

        system = LinearOperator((targets.size, targets.size), multiply, dtype=np.float64)
        dual = cg(system, targets.ravel(), rtol=1e-4, maxiter=1000)[0]
        values = prior + codes.T @ dual.reshape(n, -1)
        return Member(replace(trees, values=Terms.from_dense(values)), ProjectedMean())
