"""The models that the experiments on images of 28×28 pixels share."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from dfresearch import ImageForestClassifier, MultiGrainedScanner
from dfresearch.deep.image_forest import fit_forms, read_forms
from dfresearch.preprocessing import ImageCodes
from dfresearch.preprocessing.images import Hyperplanes
from dfresearch.splits import Axis, Oblique, Patch

from .baselines import baseline, cascade, forest

LAM = 0.1
CODES: dict[str, Any] = {
    "window": 5,
    "cells": 5,
    "smoothing": 0.5,
    "power": 0.5,
    "n_components": 256,
    "shift": 1,
}


def scanner(seed: int, **changes: Any) -> MultiGrainedScanner:
    model = MultiGrainedScanner((28, 28), windows=[9, 14], stride=2, pool=2, random_state=seed)
    model.set_params(n_estimators=20, splits=Axis(), min_samples_leaf=5, max_windows=50_000, cv=3)
    return model.set_params(**changes)


def image_forest(seed: int, **changes: Any) -> ImageForestClassifier:
    model = ImageForestClassifier((28, 28), degree=2, lam=LAM, random_state=seed, **CODES)
    model.set_params(n_estimators=16, max_depth=4, splits=Oblique(scale=False))
    return model.set_params(**changes)


def image_codes(sorter: Any, seed: int, **changes: Any) -> ImageCodes:
    """Give the image forest's first stage, with another sorter in place of its trees."""
    return ImageCodes((28, 28), sorter=sorter, random_state=seed, **CODES).set_params(**changes)


def hashes(n_trees: int = 16, depth: int = 4) -> Hyperplanes:
    """Give a sorter that learns nothing, with a bin for each leaf that such trees can have."""
    return Hyperplanes(n_partitions=n_trees, n_planes=depth)


@dataclass
class CodeRegression(ClassifierMixin):
    """The image forest's regression, on codes that come from any sorter."""

    codes: ImageCodes

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        copies = np.vstack(list(self.codes.fit(X).transform_copies(X)))
        self.classes_ = np.unique(y)
        one_hot = y[:, None] == self.classes_
        self.prior_ = one_hot.mean(axis=0)
        targets = np.tile(one_hot - self.prior_, (self.codes.n_copies_, 1))
        penalty, rng = np.full(len(targets), LAM), np.random.RandomState(self.codes.random_state)
        self.forms_ = fit_forms(np.insert(copies, 0, 1, axis=1), targets, penalty, 2, rng)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        scores = read_forms(self.forms_, np.insert(self.codes.transform(X), 0, 1, axis=1))
        return self.classes_[np.argmax(self.prior_ + scores, axis=1)]


def classifier(method: str, seed: int) -> Any:
    """Give a method by name. A single forest has 1,200 trees, as many as a level of the cascade."""
    network = MLPClassifier((128,), batch_size=50, alpha=1e-4, max_iter=60, random_state=seed)
    return {
        "forest": baseline("forest", 1200, seed),
        "extra-trees": baseline("extra-trees", 1200, seed),
        "patch": forest(1200, seed, Patch((28, 28), min_size=1, max_size=5)),
        "cascade": cascade(100, seed),
        "scanning": make_pipeline(scanner(seed), cascade(100, seed)),
        "image-forest": image_forest(seed),
        "hashes": CodeRegression(image_codes(hashes(), seed)),
        "mlp": make_pipeline(FunctionTransformer(lambda X: X / np.float32(255)), network),
    }[method]
