"""Patch splits on real time series."""

from math import isqrt

import numpy as np

from dfresearch import datasets
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch.splits import Axis, Patch
from dfresearch_studies.shared import draws

from .structured_simulations import accuracy


def load(name: str) -> tuple[np.ndarray, np.ndarray, int]:
    """Give all of a problem's series, their classes, and how many of them the archive trains on."""
    data = datasets.load_ucr(name)
    return np.vstack([data.X, data.X_test]), np.concatenate([data.y, data.y_test]), len(data.y)


def measure(setting: Setting, seed: int) -> dict[str, float]:
    X, y, n_train = load(setting["dataset"])
    if setting["method"].endswith("-on-steps"):
        X = np.diff(X)
    patch = Patch(X.shape[1:], 1, isqrt(X.shape[1]))
    splits = Axis() if setting["method"] == "axis-on-steps" else patch
    return {"accuracy": accuracy(setting, splits, draws.draw_stratified(X, y, n_train, seed), seed)}


METHODS = ["axis", "sparse", "patch", "patch-on-steps", "axis-on-steps"]
SERIES = ["ACSF1", "ArrowHead", "Coffee", "GunPoint", "ItalyPowerDemand"]
EXPERIMENT = Experiment(
    name="patch-ucr",
    protocol=(
        "The seed redraws the archive's split, stratified and with the same sizes. Patches are 1 "
        "to √p steps wide and a node tries √p candidates. Differences are between successive "
        "values."
    ),
    function=measure,
    grid=[{"method": METHODS, "dataset": SERIES, "n_trees": 100, "seeds": 10}],
    quick=[{"method": METHODS, "dataset": "GunPoint", "n_trees": 100, "seeds": 3}],
    claims=[
        Claim(
            "Patch splits beat axis-aligned ones on real time series",
            high="patch",
            low="axis",
            source="Perry's talk",
        ),
        Claim(
            "Patch splits beat axis-aligned ones on the differences of real time series",
            high="patch-on-steps",
            low="axis-on-steps",
        ),
    ],
)
