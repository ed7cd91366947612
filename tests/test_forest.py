import subprocess
import sys

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from dfresearch import (
    BlendedForestClassifier,
    BlendedForestRegressor,
    DeepForestClassifier,
    DeepForestRegressor,
    ForestClassifier,
    ForestRegressor,
    TreeClassifier,
    datasets,
)


def expected_failures(estimator):
    failures = {}
    if isinstance(estimator, TreeClassifier):
        failures["check_class_weight_classifiers"] = "no weight changes the vote of a pure leaf"
    else:
        failures["check_sample_weight_equivalence_on_dense_data"] = "bags and folds draw rows"
    if isinstance(estimator, DeepForestClassifier):
        names = ["check_transformer_general", "check_transformer_data_not_an_array"]
        failures |= dict.fromkeys(names, "fit_transform is out of fold, unlike transform")
    return failures


@parametrize_with_checks(
    [
        TreeClassifier(),
        ForestClassifier(10),
        ForestRegressor(10),
        DeepForestClassifier(3, max_levels=2),
        DeepForestRegressor(3, max_levels=2),
        BlendedForestClassifier(5, max_levels=3, cv=2),
        BlendedForestRegressor(5, max_levels=3, cv=2),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("seed", range(5))
def test_a_tree_has_scikit_learns_splits_and_importances_when_no_gains_tie(seed):
    # Random weights and large leaves make every best split unique.
    rng = np.random.default_rng(seed)
    X, new = rng.normal(size=(2, 1000, 6)).astype(np.float32)
    y, weight = (X[:, :3] + 2 * rng.normal(size=(1000, 3))).argmax(axis=1), rng.random(1000)
    ours = TreeClassifier(min_samples_leaf=15).fit(X, y, weight)
    theirs = DecisionTreeClassifier(min_samples_leaf=15).fit(X, y, weight)
    asked, inner = ours.describe().query("leaf < 0"), theirs.tree_.feature >= 0
    assert [features[0] for features in asked.features] == list(theirs.tree_.feature[inner])
    np.testing.assert_allclose(asked.threshold, theirs.tree_.threshold[inner], rtol=1e-6)
    np.testing.assert_allclose(ours.predict_proba(new), theirs.predict_proba(new))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, rtol=1e-10)


def test_forests_are_as_accurate_as_scikit_learns():
    for data, ours, theirs in [
        (datasets.load_uci("vowel"), ForestClassifier, RandomForestClassifier),
        (datasets.load_regression("airfoil"), ForestRegressor, RandomForestRegressor),
    ]:
        models = [make(100, oob_score=True, random_state=0) for make in (ours, theirs)]
        a, b = (model.fit(data.X, data.y).oob_score_ for model in models)
        assert a == pytest.approx(b, abs=0.015)


def test_out_of_bag_probabilities_average_the_trees_that_missed_the_row():
    X, y = datasets.make_trunk(80, random_state=0)
    forest = ForestClassifier(40, oob_score=True, min_samples_leaf=3, random_state=0).fit(X, y)
    missed = forest.bootstrap_counts() == 0
    naive = (forest.predict_votes(X) * missed[:, None]).sum(axis=2) / missed.sum(axis=1)[:, None]
    np.testing.assert_allclose(forest.oob_decision_function_, naive)
    assert forest.oob_score_ == np.mean(naive.argmax(axis=1) == y)
    assert (forest.bootstrap_counts().sum(axis=0) == 80).all()


def test_hard_voting_counts_each_trees_winner():
    X, y = datasets.make_orthant(200, 2, random_state=0)
    soft, hard = (
        ForestClassifier(9, max_depth=1, voting=voting, random_state=0).fit(X, y)
        for voting in ("soft", "hard")
    )
    winners = np.eye(4)[soft.predict_votes(X).argmax(axis=1)]
    np.testing.assert_allclose(hard.predict_proba(X), winners.mean(axis=1))


def test_max_samples_sets_the_size_of_each_bag():
    forest = ForestClassifier(3, max_samples=0.25).fit(*datasets.make_trunk(80))
    assert (forest.bootstrap_counts().sum(axis=0) == 20).all()


@pytest.mark.parametrize(
    "params",
    [
        {"n_estimators": 0},
        {"max_depth": 0},
        {"min_samples_leaf": 0.5},
        {"max_features": 11},
        {"max_features": "all"},
        {"splits": "axis"},
        {"voting": "mean"},
        {"class_weight": {5: 1.0}},
        {"oob_score": True, "bootstrap": False},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        ForestClassifier(**params).fit(*datasets.make_trunk(20, random_state=0))


def test_importing_loads_no_heavy_library_and_compiles_nothing():
    code = (
        "import sys, dfresearch\n"
        "from dfresearch.trees import grow, predict\n"
        "assert not {'cvxpy', 'matplotlib'} & set(sys.modules)\n"
        "assert not grow.grow_tree.signatures and not predict.walk.signatures"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
