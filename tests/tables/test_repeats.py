"""Rows that recur, and rows that were oversampled."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline

from dfresearch import (
    BlendedForestClassifier,
    BlendedForestRegressor,
    DeepForestClassifier,
    DeepForestRegressor,
    DeepNeuroForest,
    ForestClassifier,
    ForestRegressor,
    ImprovedDeepForest,
    MultiGrainedScanner,
    SiameseDeepForest,
    StackedClassifier,
    TransferDeepForest,
    pack,
)
from dfresearch.importance import contributions

DEEP = {"n_estimators": 10, "max_levels": 2, "patience": None, "random_state": 0}
BLEND = {"n_estimators": 10, "max_levels": 8, "random_state": 0}
FOREST = ForestClassifier(30, random_state=0)
MODELS = [
    DeepForestClassifier(**DEEP),
    DeepForestRegressor(**DEEP),
    ImprovedDeepForest(**DEEP),
    DeepNeuroForest(**DEEP),
    TransferDeepForest(10, max_levels=2, random_state=0),
    BlendedForestClassifier(**BLEND),
    BlendedForestRegressor(**BLEND),
    StackedClassifier([FOREST], random_state=0),
    StackedClassifier([FOREST], FOREST, random_state=0),
    make_pipeline(DeepForestClassifier(**DEEP), FOREST),
    make_pipeline(MultiGrainedScanner(n_estimators=5, random_state=0), FOREST),
]


def recurring(n_values=5, noise=0.0):
    """Draw 120 patterns with random labels 1,000 times for training, and again for testing."""
    rng = np.random.default_rng(0)
    patterns = np.unique(rng.integers(n_values, size=(120, 6)), axis=0)
    labels = rng.integers(3, size=len(patterns))
    drawn = rng.integers(len(patterns), size=2000)
    y = np.where(rng.random(2000) < noise, rng.integers(3, size=2000), labels[drawn])
    return patterns[drawn[:1000]], y[:1000], patterns[drawn[1000:]], y[1000:]


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_rows_that_recur_are_answered_as_well_as_by_a_forest(model, noise):
    X, y, X_new, y_new = recurring(noise=noise)
    forest = FOREST if is_classifier(model) else ForestRegressor(30, random_state=0)
    wanted = clone(forest).fit(X, y).score(X_new, y_new)
    assert clone(model).fit(X, y).score(X_new, y_new) > wanted - 0.025


@pytest.mark.parametrize("model", MODELS[:2] + MODELS[5:8], ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("n_values", [3, 5])  # With three, chance would repeat some of them.
def test_a_seen_row_is_known_in_a_table_of_text_and_in_any_type_of_number(model, n_values):
    X, y, X_new, y_new = recurring(n_values)
    is_stack = isinstance(model, StackedClassifier)

    def table(X, dtype):
        frame = pd.DataFrame(X.astype(dtype)).add_prefix("x")
        return frame.assign(x0=np.array(list("abcde"))[X[:, 0]], x1=frame.x1.mask(frame.x1 == 0))

    model = clone(model).fit(table(X, int), y)
    for each in (model, pickle.loads(pickle.dumps(model if is_stack else pack(model)))):
        assert each.score(table(X_new, np.float32), y_new) > 0.98


def test_pairs_that_recur_are_answered_from_their_labels():
    X, y, X_new, y_new = recurring()
    model = SiameseDeepForest(**DEEP).fit(X.reshape(-1, 2, 3), y > 0)
    pairs = X_new.reshape(-1, 2, 3)
    assert model.score(pairs, y_new > 0) > 0.95
    distances = model.pairwise_distances(pairs[:9, 0], pairs[:9, 1])
    np.testing.assert_allclose(np.diag(distances), model.predict_proba(pairs[:9])[:, 1])


def test_a_seen_row_gets_the_features_that_it_had_in_training():
    X, y, _, _ = recurring(n_values=9)
    for model in (DeepForestClassifier(**DEEP), MultiGrainedScanner(n_estimators=5)):
        np.testing.assert_allclose(model.fit_transform(X, y), model.transform(X), atol=1e-6)


def test_a_rows_own_targets_count_little_where_they_are_mostly_noise():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(400, 2)), 2, axis=0)
    y = X[:, 0] + rng.normal(size=800)
    pair_means = y.reshape(-1, 2).mean(axis=1)
    answers = BlendedForestRegressor(**BLEND).fit(X, y).predict(X[::2])
    assert np.mean((answers - X[::2, 0]) ** 2) < 0.4 * np.mean((pair_means - X[::2, 0]) ** 2)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[5]], ids=["cascade", "blend"])
def test_after_oversampling_new_rows_get_what_grouping_the_copies_gives(model):
    X, y = make_classification(600, weights=[0.9], random_state=0)
    rows = np.r_[np.arange(300), np.tile(np.flatnonzero(y[:300]), 8)]
    by_default = clone(model).fit(X[rows], y[rows]).predict_proba(X[300:])
    grouped = clone(model).fit(X[rows], y[rows], groups=rows).predict_proba(X[300:])
    np.testing.assert_array_equal(by_default, grouped)


def test_a_blends_contributions_add_up_for_seen_rows_and_wild_targets():
    X, y, X_new, _ = recurring(noise=0.3)
    blend = BlendedForestRegressor(**BLEND).fit(
        X, y + 9999 * (X[:, 0] > np.quantile(X[:, 0], 0.97))
    )
    X_new = np.vstack([X_new[:20], X_new[:20] + 0.5])
    parts = contributions(blend, X_new)
    np.testing.assert_allclose(parts.baseline + parts.values.sum(axis=1), blend.predict(X_new))
