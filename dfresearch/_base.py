"""What all estimators share."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from tqdm import tqdm

from ._targets import check_labels, check_quantities, weigh_classes

# The target as numbers, the rows' final weights, and the number of classes (0 in regression).
Targets = tuple[np.ndarray, np.ndarray, int]


class ProgressBar(tqdm):
    """A bar without tqdm's watchdog thread, which starts even if hidden and outlives the fit."""

    monitor_interval = 0


def store_parameters(model: Any, arguments: dict[str, Any]) -> None:
    """Keep a constructor's ``locals()`` as attributes, untouched, as scikit-learn requires."""
    vars(model).update({k: v for k, v in arguments.items() if k not in ("self", "__class__")})


def forget(model: Any) -> None:
    """Drop what an earlier fit learned, so that a fit that fails leaves an unfitted model."""
    for name in list(vars(model)):
        if name.endswith("_") or name in ("_trees", "_levels", "_bags", "_schema", "_row_weight"):
            delattr(model, name)


class Classifier(ClassifierMixin):
    """An estimator of classes, which a subclass completes with ``predict_proba``."""

    class_weight: Any = None

    def _read_targets(self, y: Any, weight: np.ndarray) -> Targets:
        self.classes_, y = check_labels(y, len(weight))
        return y, weigh_classes(self.class_weight, self.classes_, y, weight), len(self.classes_)

    def predict(self, X: Any) -> np.ndarray:
        """Give the most probable class.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows,)
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class Regressor(RegressorMixin):
    """An estimator of numbers."""

    def _read_targets(self, y: Any, weight: np.ndarray) -> Targets:
        return check_quantities(y, len(weight)), weight, 0
