"""What several studies measure in the same way."""

from typing import Any

import numpy as np

from .bench_worker import resident, timed
from .draws import Split


def accuracy_and_seconds(model: Any, split: Split) -> dict[str, float]:
    """Fit and score a model, and give its accuracy and the CPU time of both."""
    accuracy, clock = timed(split.score, model)
    return {"accuracy": accuracy, "seconds": clock["seconds"]}


def score_shares(shares: Any, classes: Any, y: Any, error: str = "brier") -> dict[str, float]:
    """Give the accuracy of (rows, classes) shares and, named ``error``, their Brier score."""
    brier = np.mean(np.sum((shares - (y[:, None] == classes)) ** 2, axis=1))
    return {"accuracy": np.mean(classes[shares.argmax(axis=1)] == y), error: brier}


def share_used(cascade: Any, n_trees: int) -> float:
    """Give the mean effective number of trees, 1 / Σw², as a share of a forest's trees."""
    return np.mean(1 / np.sum(np.square(cascade.weights_), axis=-1)) / n_trees


def peak_gib() -> dict[str, float]:
    """Give this process's peak resident memory, or nothing except on Linux."""
    return {"peak_gib": mib / 1024} if (mib := resident().get("VmHWM")) else {}
