"""The rotation and canonical correlation forests that the random forest is compared with."""

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier

from dfresearch_studies.shared import rotated_forests

X, y = load_wine(return_X_y=True)
X, Y = scale(X), np.eye(3, dtype=int)[y]


def test_a_rotation_is_orthogonal_and_mixes_three_columns_at_a_time():
    axes = rotated_forests.rotation(X, y, np.random.RandomState(0))
    assert np.allclose(axes @ axes.T, np.eye(13))
    assert sorted(np.count_nonzero(axes, axis=1)) == [1] + 12 * [3]


def test_canonical_directions_are_the_linear_discriminants():
    ours = X @ rotated_forests.canonical_directions(X, Y)
    theirs = LinearDiscriminantAnalysis().fit_transform(X, y)
    assert np.allclose(abs(np.corrcoef(ours.T, theirs.T)[:2, 2:]), np.eye(2))


def test_a_repeated_column_changes_no_canonical_variable():
    twice = np.column_stack([X, X[:, 0]])
    ours = twice @ rotated_forests.canonical_directions(twice, Y)
    assert np.allclose(abs(ours), abs(X @ rotated_forests.canonical_directions(X, Y)))


@pytest.mark.parametrize("seed", range(5))
def test_the_best_threshold_is_that_of_a_stump(seed):
    values = X @ np.random.default_rng(seed).normal(size=(13, 4))
    stump = DecisionTreeClassifier(criterion="entropy", max_depth=1).fit(values, y).tree_
    column, threshold = rotated_forests.best_threshold(values, Y)
    assert (column, threshold) == (stump.feature[0], pytest.approx(stump.threshold[0], abs=1e-5))


def test_equal_rows_of_unlike_classes_share_a_leaf():
    rows, labels = np.array([[0.0], [0], [0], [1]]), np.array([0, 0, 1, 1])
    shares = rotated_forests.canonical_forest(rows, labels, rows[2:], np.array([0]), 5, 0)
    assert np.allclose(shares, [[2 / 3, 1 / 3], [0, 1]])


def test_both_beat_a_random_forest_on_a_diagonal():
    points = np.random.default_rng(0).normal(size=(2200, 3))
    side = (points.sum(axis=1) > 0).astype(int)
    train, test = (points[:200], side[:200]), (points[200:], side[200:])
    plain = RandomForestClassifier(30, random_state=0).fit(*train).score(*test)
    shares = rotated_forests.canonical_forest(*train, test[0], np.arange(3), 30, 0)
    assert np.mean(shares.argmax(axis=1) == test[1]) > plain + 0.02
    assert rotated_forests.rotation_forest(30, 0).fit(*train).score(*test) > plain + 0.02
