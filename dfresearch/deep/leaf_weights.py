"""Learned values for the leaves of a forest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.base import clone

from .. import checks
from ..base import make_rng, score_outputs, weigh_classes
from ..forest import ForestClassifier, Rows, fitted
from ..trees.predict import Votes, collect_votes
from ..trees.storage import Terms
from ..weights.sets import project_to_simplex
from .cascade import GrownCascade, Level, Member, apply_weighting, predicts_its_own_way
from .gcforest import DeepForestClassifier
from .weighting import VoteRule, Weighting, compact, is_regression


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
        if predicts_its_own_way(forest):
            raise ValueError(f"{type(forest).__name__} makes its predictions in its own way.")
        checks.indexes(X, y=y, sample_weight=sample_weight)
        inside = fitted(forest)
        X = inside.schema.encode(X)
        labels, y = checks.labels(y, len(X))
        if unknown := [label for label in labels.tolist() if label not in forest.classes_.tolist()]:
            raise ValueError(f"y has labels {unknown[:10]} that the forest does not know.")
        y = np.searchsorted(forest.classes_, labels)[y]
        weight = checks.weights(sample_weight, len(y))
        weight = weigh_classes(forest.class_weight, forest.classes_, y, weight)
        counted = weight > 0
        y, weight = y[counted], weight[counted]
        votes = collect_votes(inside.trees, X[counted])
        member = apply_weighting(self, Member(inside.trees), votes, y, weight, make_rng(0))
        vectors = member.read(votes)
        score = score_outputs(vectors, y, weight, labels=True)

        model = DeepForestClassifier(
            forests=[clone(forest)],
            weighting=self,
            cv=None,
            max_levels=1,
            n_jobs=forest.n_jobs,
            random_state=forest.random_state,
        )
        model._schema = inside.schema.noted_on(model)
        model.classes_ = forest.classes_
        importances = forest.feature_importances_
        model._keep(GrownCascade([Level([[member]])], vectors[:, None], importances, [score]))
        return model

    @compact
    def learn(self, votes: Any, y: Any, sample_weight: Any, rng: Any) -> Any:
        """Give new values for the leaves. A cascade calls this; :meth:`refine` is for you."""
        if not isinstance(votes, Votes):
            raise TypeError("LeafWeights needs the leaves that rows reach, not only their votes.")
        checks.number("lam", self.lam, zero=False)
        leaves = votes.leaves
        n_trees, n = leaves.shape
        n_leaves, n_classes = len(votes.values.start) - 1, votes.n_outputs
        what = f"The values of {n_leaves:,} leaves times {n_classes} classes"
        advice = "Use fewer trees or a larger min_samples_leaf."
        checks.memory(48 * n_leaves * n_classes, what, advice, n_classes)  # With their copies.
        root = np.sqrt(sample_weight)
        codes = csr_array(
            (np.repeat(root, n_trees), leaves.T.ravel(), np.arange(n + 1) * n_trees), (n, n_leaves)
        )
        regression = is_regression(votes, y)
        rows = Rows(leaves.T, y, sample_weight, 0 if regression else n_classes)
        prior = rows.mean_goal()
        targets = root[:, None] * (rows.goals() - prior)

        # The dual problem has the rows' proximities as its matrix, which is never formed.
        def multiply(dual: np.ndarray) -> np.ndarray:
            return (codes @ (codes.T @ dual.reshape(n, -1))).ravel() / n_trees + self.lam * dual

        system = LinearOperator((targets.size, targets.size), multiply, dtype=np.float64)
        dual = cg(system, targets.ravel(), rtol=1e-4, maxiter=1000)[0]
        values = prior + codes.T @ dual.reshape(n, -1)
        return VoteRule(Terms.from_dense(values), None if regression else ProjectedMean())
