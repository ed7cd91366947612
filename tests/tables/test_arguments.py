"""Flags given as text, and counts that no machine could meet."""

import inspect

import numpy as np
import pytest

import dfresearch
from dfresearch import (
    DeepForestClassifier,
    DeepNeuroForest,
    ForestClassifier,
    StackedClassifier,
    SubsetWeights,
    datasets,
    weights,
)
from dfresearch.splits import Oblique, Patch, SparseOblique

X = np.random.default_rng(0).random((40, 4))
Y = np.arange(40) % 2
ESTIMATORS = [
    kind for kind in map(vars(dfresearch).get, dfresearch.__all__) if hasattr(kind, "fit")
]
FLAGS = [
    (kind, name)
    for kind in ESTIMATORS
    for name, parameter in inspect.signature(kind).parameters.items()
    if isinstance(parameter.default, bool)
]


@pytest.mark.parametrize(("kind", "name"), FLAGS)
def test_every_flag_of_an_estimator_refuses_text(kind, name):
    model = kind([ForestClassifier(2)]) if kind is StackedClassifier else kind()
    rows = X.reshape(40, 2, 2) if kind is dfresearch.SiameseDeepForest else X
    with pytest.raises(ValueError, match=f"{name}.* must be True or False; got 'False'"):
        model.set_params(**{name: "False"}).fit(rows, Y)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ForestClassifier(2, Oblique(scale="False")).fit(X, Y),
        lambda: ForestClassifier(2, SparseOblique(scale="no")).fit(X, Y),
        lambda: ForestClassifier(2, Patch((4,), wrap="False")).fit(X, Y),
        lambda: DeepForestClassifier(2, weighting=SubsetWeights(as_printed="no")).fit(X, Y),
        lambda: weights.frank_wolfe(lambda w: (w @ w, 2 * w), 3, check="False"),
        lambda: datasets.load_usps(download="False"),
    ],
)
def test_other_flags_refuse_text(call):
    with pytest.raises(ValueError, match="must be True or False"):
        call()


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (ForestClassifier, "max_samples", 10**12),
        (ForestClassifier, "max_features", 10**9),
        (ForestClassifier, "max_features", 1e9),
        (ForestClassifier, "n_estimators", 10**8),
        (ForestClassifier, "max_depth", 10**30),
        (ForestClassifier, "min_samples_leaf", 10**30),
        (DeepForestClassifier, "n_estimators", 10**8),
        (DeepForestClassifier, "max_features", 10**9),
        (DeepForestClassifier, "cv", 10**30),
        (DeepNeuroForest, "n_hidden", 10**9),
    ],
)
def test_an_absurd_count_is_refused_with_its_name_and_limit(kind, name, value):
    with pytest.raises(ValueError, match=rf"{name}.* from \d to [\d,]+; got"):
        kind(**{name: value}).fit(X, Y)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_thousands_of_classes_in_a_cascade_are_refused_with_the_size():
    rows = np.random.default_rng(0).random((10_000, 4))
    with pytest.raises(MemoryError, match="5,000 classes, .* about 5.96 GiB"):
        DeepForestClassifier().fit(rows, np.arange(10_000) // 2)
