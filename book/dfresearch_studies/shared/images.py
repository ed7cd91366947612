"""The models and the draws that the experiments on MNIST images share."""

from typing import Any

import numpy as np

from dfresearch import ImageForestClassifier, MultiGrainedScanner, datasets
from dfresearch.deep.image_forest import fit_forms, read_forms
from dfresearch.preprocessing import ImageCodes
from dfresearch.preprocessing.image_codes import Hyperplanes
from dfresearch.splits import Axis, Oblique

from .draws import Split, choose

LAM = 0.1
CODES: dict[str, Any] = {
    "window": 5,
    "cells": 5,
    "smoothing": 0.5,
    "power": 0.5,
    "n_components": 256,
    "shift": 1,
}


def draw(n_train: int, seed: int) -> Split:
    """Give n_train random training images and their labels, then the whole test set."""
    data = datasets.load_mnist()
    rows = choose(n_train, len(data.y), "mnist", seed)
    return data.X[rows], data.y[rows], data.X_test, data.y_test


def draw_validation(n_train: int, n_validation: int, seed: int) -> Split:
    """Give the training images of `draw`, then others from MNIST's training part."""
    data = datasets.load_mnist()
    rows = choose(n_train + n_validation, len(data.y), "mnist", seed)
    train, held_out = np.split(rows, [n_train])
    return data.X[train], data.y[train], data.X[held_out], data.y[held_out]


def scanner(seed: int, **changes: Any) -> MultiGrainedScanner:
    return MultiGrainedScanner(
        (28, 28),
        windows=[9, 14],
        stride=2,
        pool=2,
        n_estimators=20,
        splits=Axis(),
        min_samples_leaf=5,
        max_windows=50_000,
        cv=3,
        random_state=seed,
    ).set_params(**changes)


def image_forest(seed: int, **changes: Any) -> ImageForestClassifier:
    return ImageForestClassifier(
        (28, 28),
        n_estimators=16,
        max_depth=4,
        splits=Oblique(scale=False),
        degree=2,
        lam=LAM,
        random_state=seed,
        **CODES,
    ).set_params(**changes)


def image_codes(sorter: Any, seed: int, **changes: Any) -> ImageCodes:
    """Give the image forest's first stage, with another sorter in place of its trees."""
    return ImageCodes((28, 28), sorter=sorter, random_state=seed, **CODES).set_params(**changes)


def hashes(n_trees: int = 16, depth: int = 4) -> Hyperplanes:
    """Give a sorter that learns nothing, with a bin for each leaf that such trees can have."""
    return Hyperplanes(n_partitions=n_trees, n_planes=depth)


def predict_from_codes(
    codes: ImageCodes, X: np.ndarray, y: np.ndarray, X_new: np.ndarray, seed: int
) -> np.ndarray:
    """Fit the codes and then the image forest's regression, and classify the new images."""
    copies = np.vstack(list(codes.fit(X).transform_copies(X)))
    classes, labels = np.unique(y, return_inverse=True)
    one_hot = np.eye(len(classes))[labels]
    prior = one_hot.mean(axis=0)
    targets = np.tile(one_hot - prior, (codes.n_copies_, 1))
    penalty = np.full(len(targets), LAM)
    forms = fit_forms(_after_a_one(copies), targets, penalty, 2, np.random.RandomState(seed))
    scores = prior + read_forms(forms, _after_a_one(codes.transform(X_new)))
    return classes[scores.argmax(axis=1)]


def _after_a_one(components: np.ndarray) -> np.ndarray:
    return np.insert(components, 0, 1, axis=1)
