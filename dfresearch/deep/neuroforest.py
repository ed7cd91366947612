"""The deep NeuroForest: a small network, shared by the classes, combines the trees' votes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from .. import checks
from ..base import Array
from ..trees.predict import Votes
from .gcforest import CascadeClassifier, EarlyStopping
from .weighting import VoteRule, Weighting

# A small network, shared by the classes, that combines the trees' votes.

FLOOR = 0.01  # Keeps the logarithm finite for a class that no tree votes for.


@dataclass(frozen=True, eq=False)
class Network:
    """Scores a class as ``power * log(FLOOR + mean vote) + outer @ tanh(inner @ votes + bias)``."""

    power: float
    outer: Array  # (hidden,)
    bias: Array  # (hidden,)
    inner: Array  # (hidden, trees)

    @classmethod
    def unpack(cls, theta: Array, n_trees: int) -> "Network":
        """Read a flat vector of parameters, in which all zeros is the plain forest."""
        n_hidden = (len(theta) - 1) // (n_trees + 2)
        outer, bias, inner = np.split(theta[1:], [n_hidden, 2 * n_hidden])
        return cls(1 + float(theta[0]), outer, bias, inner.reshape(n_hidden, n_trees))

    @property
    def weights(self) -> dict[str, Any]:
        return {name: np.copy(value) for name, value in vars(self).items()}

    def __call__(self, votes: Votes) -> Array:
        scores = self.power * np.log(FLOOR + votes.mean())
        for rows in votes.chunks() if len(self.outer) else ():
            # Unlike BLAS, einsum rounds a row the same way whichever rows come with it.
            sums = np.einsum("ict,ht->ich", votes[rows].dense(), self.inner)
            scores[rows] += (np.tanh(sums + self.bias) * self.outer).sum(axis=2)
        return softmax(scores, axis=1)


class CrossEntropy:
    """The network's loss on (rows, classes, trees) votes, as a function of its parameters."""

    def __init__(self, votes: Array, y: Array, lam: float, weight: Array) -> None:
        # Classes come first, because NumPy is slow to reduce over a short last axis.
        self.votes = votes.transpose(1, 0, 2).reshape(-1, votes.shape[2])
        self.logs = np.log(FLOOR + self.votes.mean(axis=1))
        self.goal = (np.arange(votes.shape[1])[:, None] == y) * weight
        self.lam, self.weight = lam, weight

    def __call__(self, theta: Array) -> tuple[float, Array]:
        net = Network.unpack(theta, self.votes.shape[1])
        hidden = np.tanh(net.inner @ self.votes.T + net.bias[:, None])
        scores = (net.power * self.logs + net.outer @ hidden).reshape(self.goal.shape)
        scores -= scores.max(axis=0)
        scores -= np.log(np.exp(scores).sum(axis=0))
        error = (np.exp(scores) * self.weight - self.goal).ravel()
        back = net.outer[:, None] * (1 - hidden**2) * error
        slopes = [[error @ self.logs], hidden @ error, back.sum(axis=1), (back @ self.votes).flat]
        ridge = np.append(1.0, np.full(len(theta) - 1, self.lam))  # One power cannot overfit.
        value = ridge @ theta**2 - (self.goal * scores).sum()
        return value, np.concatenate(slopes) + 2 * ridge * theta


@dataclass
class NetworkWeighting(Weighting):
    n_hidden: int
    lam: float | str
    max_steps: int
    rows: str

    needs_folds = True  # The network needs every tree's vote.

    def learn(self, votes: Any, y: Any, sample_weight: Any, rng: Any) -> VoteRule:
        n_rows, n_trees = len(votes), votes.n_trees
        # Chance agreement between votes and errors grows as this square root.
        lam = np.sqrt(n_rows * n_trees) / 20 if self.lam == "auto" else float(self.lam)
        loss = CrossEntropy(votes.dense(), y, lam, sample_weight)
        start = rng.normal(0, 0.1 / np.sqrt(n_trees), 1 + self.n_hidden * (n_trees + 2))
        start[: 1 + self.n_hidden] = 0
        options = {"maxiter": self.max_steps, "ftol": 1e-6}
        theta = minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
        return VoteRule(votes.values, Network.unpack(theta, n_trees))


MOST_HIDDEN = 10**4  # Each unit takes a number for every row and class.


@dataclass(repr=False, eq=False, kw_only=True)
class DeepNeuroForest(EarlyStopping, CascadeClassifier):
    """A cascade in which a small neural network combines each forest's votes.

    The network maps the trees' probabilities of one class to that class's score, and all classes
    share it. It starts as the plain forest and lowers the cross-entropy on held-out rows. This
    is our reading of the abstract of Utkin and Zhuk (2020); the slide gives only a name.

    Parameters
    ----------
    n_estimators, splits
        As in :class:`DeepForestClassifier`.
    n_hidden : int, default=4
        Hidden units. With none, the network only sharpens or flattens the mean vote.
    lam : float or "auto", default="auto"
        The factor of the squared parameters of the hidden units in the loss. ``"auto"`` is
        √(rows × trees) / 20.
    max_steps : int, default=50
        The most L-BFGS steps for one network.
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

    Notes
    -----
    Each entry ``weights_[level][forest][fold]`` is a dict of arrays. A class with ``votes`` of
    shape (trees,) scores ``power * log(0.01 + votes.mean()) + outer @ tanh(inner @ votes + bias)``,
    and the class vector is the softmax of the scores.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> neuro = DeepNeuroForest(n_estimators=10, max_levels=1, random_state=0)
    >>> neuro.fit(*load_iris(return_X_y=True)).weights_[0][0][0]["inner"].shape
    (4, 10)
    """

    n_hidden: int = 4
    lam: float | str = "auto"
    max_steps: int = 50

    def _weighting(self) -> NetworkWeighting:
        n_hidden = checks.count("n_hidden", self.n_hidden, 0, MOST_HIDDEN)
        lam = self.lam if self.lam == "auto" else checks.number('lam, unless "auto",', self.lam)
        max_steps = checks.count("max_steps", self.max_steps)
        rows = "training" if self.cv is None else "held-out"
        return NetworkWeighting(n_hidden, lam, max_steps, rows)
