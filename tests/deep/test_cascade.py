import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.model_selection import train_test_split

from dfresearch import DeepForestClassifier, DeepForestRegressor, ForestRegressor, datasets
from dfresearch.splits import Patch, SparseOblique


@pytest.mark.parametrize(("cv", "leaks"), [(3, False), ("oob", True)])
def test_folds_hide_shuffled_labels_from_level_two_and_out_of_bag_does_not(cv, leaks):
    rng = np.random.default_rng(0)
    X, y = rng.integers(2, size=(600, 6)), rng.integers(2, size=600)
    deep = DeepForestClassifier(50, cv=cv, max_levels=2, patience=None, random_state=0).fit(X, y)
    assert (deep.level_scores_[1] > 0.7) == leaks


def test_training_vectors_are_out_of_fold_and_sum_to_one():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 5)), rng.integers(3, size=300)
    deep = DeepForestClassifier(10, max_levels=1, random_state=0)
    vectors = deep.fit_transform(X, y).reshape(300, 4, 3)
    np.testing.assert_allclose(vectors.sum(axis=2), 1)
    assert np.mean(vectors.mean(axis=1).argmax(axis=1) == y) < 0.42 < 0.9 < deep.score(X, y)


@pytest.mark.parametrize("fraction", [None, 0.3])
def test_the_best_level_is_kept_and_later_ones_are_dropped(fraction):
    X, y = datasets.make_trunk(150, random_state=0)
    deep = DeepForestClassifier(5, patience=2, validation_fraction=fraction, random_state=0)
    deep.fit(X, y)
    assert deep.n_levels_ == deep.level_scores_.argmax() + 1 == len(deep.level_scores_) - 2
    if fraction is None:
        short = clone(deep).set_params(max_levels=deep.n_levels_, patience=None).fit(X, y)
        np.testing.assert_array_equal(short.predict_proba(X), deep.predict_proba(X))


def test_importances_are_passed_back_to_the_named_columns():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=[*"abcd"])
    deep = DeepForestClassifier(10, max_levels=3, patience=None, random_state=0).fit(X, X.c > 0)
    importances = pd.Series(deep.feature_importances_, deep.feature_names_in_)
    assert importances.sum() == pytest.approx(1) and importances.c > 0.7


def test_later_levels_draw_class_vectors_alone_beside_patches():
    X, y = datasets.make_impulse(100, random_state=0)
    deep = DeepForestClassifier(5, Patch((100,), 2), max_levels=2, patience=None, random_state=0)
    trees = deep.fit(X, y)._levels[1].forests[3][0].trees
    assert trees.terms.index.max() < 100 <= trees.nodes["feature"].max()


def test_nested_parameters_reach_the_splits():
    deep = DeepForestClassifier(splits=SparseOblique()).set_params(splits__density=4)
    assert clone(deep).splits.density == 4
    assert (
        DeepForestClassifier().set_params(splits__threshold="random").splits.threshold == "random"
    )


def test_the_regression_cascade_beats_a_forest_on_friedmans_noisy_sum():
    X, X_test, y, y_test = train_test_split(
        *make_friedman1(600, noise=1, random_state=0), random_state=0
    )
    deep, forest = DeepForestRegressor(15, random_state=0), ForestRegressor(random_state=0)
    assert deep.fit(X, y).score(X_test, y_test) > forest.fit(X, y).score(X_test, y_test)


@pytest.mark.parametrize("fraction", [0, 1e-9, 1, 1.5, "half"])
def test_a_validation_fraction_must_leave_rows_on_both_sides(fraction):
    with pytest.raises(ValueError, match="validation_fraction"):
        DeepForestClassifier(2, validation_fraction=fraction).fit(np.eye(6), [0, 1] * 3)
