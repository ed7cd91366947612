"""Targets far from the rest: mistakes, heavy tails, and large values that follow a rule."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_friedman1

from dfresearch import BlendedForestRegressor, DeepForestRegressor, ForestRegressor, NodeWeights

BLEND = BlendedForestRegressor(20, members=["shallow-levels"], max_levels=15, random_state=0)
CASCADE = DeepForestRegressor(10, max_levels=2, random_state=0)
X = np.random.default_rng(0).normal(size=(2000, 4))
TRAIN, NEW = slice(800), slice(800, None)


@pytest.mark.parametrize("wild", [[9999], [150], [-9999] * 5, [1e9, -1e9]], ids=str)
@pytest.mark.parametrize("kind", [BlendedForestRegressor, DeepForestRegressor])
def test_wild_targets_harm_the_other_rows_no_more_than_in_a_forest(kind, wild):
    X, y = make_friedman1(1600, noise=1, random_state=0)
    y[: len(wild)] = wild
    ours, forest = (
        np.median(abs(make(30, random_state=0).fit(X[:600], y[:600]).predict(X[600:]) - y[600:]))
        for make in (kind, ForestRegressor)
    )
    assert ours < forest


@pytest.mark.parametrize("kind", [BlendedForestRegressor, DeepForestRegressor])
def test_large_targets_that_follow_a_rule_are_still_learned(kind):
    X, y = make_friedman1(1600, random_state=0)
    y += 1000 * (X[:, 9] > 0.97)
    model = kind(20, max_levels=10, random_state=0).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.85


@pytest.mark.parametrize("rare", [0.0, 0.03, 0.08])
@pytest.mark.parametrize("model", [BLEND, CASCADE], ids=["blend", "cascade"])
def test_a_mistake_among_targets_that_are_mostly_zero_moves_no_prediction(model, rare):
    y = 1.0 * (X[:, 0] > np.quantile(X[:, 0], 1 - rare))
    answers = clone(model).fit(X[TRAIN], np.r_[9999, y[1:800]]).predict(X[NEW])
    assert np.mean((answers - y[NEW]) ** 2) < 0.01


def test_node_weights_clip_a_mistake_among_targets_that_are_mostly_zero():
    y = 1.0 * (X[:, 0] > 1.9)
    forest = ForestRegressor(20, refinement=NodeWeights(), random_state=0)
    answers = forest.fit(X[TRAIN], np.r_[9999, y[1:800]]).predict(X[NEW])
    assert np.median(abs(answers - y[NEW])) < 0.02


@pytest.mark.parametrize(("chance", "fee"), [(1, 0), (0.07, 0), (0.03, 0.01)])
def test_a_heavy_tail_is_not_learned_by_heart_and_keeps_its_mean(chance, fee):
    random = np.random.default_rng(1)
    size = np.exp(0.7 * X[:, 0])
    claims = (random.random(len(X)) < chance) * size * random.lognormal(0, 1.5, len(X))
    y = claims + fee * random.random(len(X))
    expected = chance * size * np.exp(1.5**2 / 2) + fee / 2
    ours, forest = (
        model.fit(X[TRAIN], y[TRAIN]).predict(X[NEW])
        for model in (clone(BLEND), ForestRegressor(30, min_samples_leaf=3, random_state=0))
    )
    assert np.mean((ours - expected[NEW]) ** 2) < np.mean((forest - expected[NEW]) ** 2)
    assert ours.mean() == pytest.approx(y[TRAIN].mean(), rel=0.1)


def test_node_weights_keep_the_mean_of_rare_claims():
    random = np.random.default_rng(0)
    y = random.random(800) + 100 * (random.random(800) < 0.03) * random.lognormal(size=800)
    forest = ForestRegressor(20, refinement=NodeWeights(), random_state=0).fit(X[TRAIN], y)
    assert forest.refinement_["share"] > 0.5
    assert forest.predict(X[NEW]).mean() == pytest.approx(y.mean(), rel=0.15)
