"""The deep NeuroForest: a small network, shared by the classes, combines the trees' votes."""

from collections.abc import Sequence
from typing import Any

from ..._common.checks import check_count, check_number
from ..._common.estimators import store_parameters
from ...forest import ForestClassifier
from ...splits._base import Splits
from ..weightings._network import NetworkWeighting
from ._deep_forest import CascadeClassifier

MOST_HIDDEN = 10**4  # Each unit takes a number for every row and class.


class DeepNeuroForest(CascadeClassifier):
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

    n_hidden: int
    lam: float | str
    max_steps: int

    def __init__(
        self,
        n_estimators: int = 100,
        splits: Splits | None = None,
        *,
        n_hidden: int = 4,
        lam: float | str = "auto",
        max_steps: int = 50,
        forests: Sequence[ForestClassifier] | None = None,
        cv: Any = 3,
        validation_fraction: float | None = None,
        max_levels: int = 20,
        patience: int | None = 1,
        max_features: int | float | str | None = "sqrt",
        min_samples_leaf: int = 1,
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        scoring: Any = None,
    ) -> None:
        store_parameters(self, locals())

    def _weighting(self) -> NetworkWeighting:
        return NetworkWeighting(
            check_count("n_hidden", self.n_hidden, 0, MOST_HIDDEN),
            self.lam if self.lam == "auto" else check_number('lam, unless "auto",', self.lam),
            check_count("max_steps", self.max_steps),
            "training" if self.cv is None else "held-out",
        )
