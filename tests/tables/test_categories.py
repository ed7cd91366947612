"""A split on categories must earn its gain."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1

from dfresearch import ForestClassifier, ForestRegressor
from dfresearch.splits import Axis, SparseOblique

NUMBERS, TARGET = make_friedman1(2000, noise=1, random_state=0)


def score(column, target, model):
    X = pd.DataFrame(NUMBERS).add_prefix("x").assign(extra=column)
    return model.fit(X[:1000], target[:1000]).score(X[1000:], target[1000:])


def words(n_values):
    codes = np.random.default_rng(0).permutation(2000) % n_values
    return codes, [f"word {code}" for code in codes]


@pytest.mark.parametrize("n_values", [30, 300, 2000])
@pytest.mark.parametrize(
    ("model", "target"),
    [
        (ForestRegressor(30, random_state=0), TARGET),
        (ForestRegressor(30, Axis("random"), random_state=0), 1e90 * TARGET),
        (ForestRegressor(30, SparseOblique(), random_state=0), 1e-90 * TARGET),
        (ForestClassifier(60, random_state=0), np.digitize(TARGET, [12, 17])),
    ],
)
def test_useless_text_costs_what_a_useless_number_does(model, target, n_values):
    codes, text = words(n_values)
    assert score(text, target, model) > score(codes, target, model) - 0.02
    assert model.feature_importances_[-1] < model.feature_importances_[:5].min()


@pytest.mark.parametrize("n_values", [30, 150])
def test_useful_text_with_many_values_helps_more_than_its_codes(n_values):
    codes, text = words(n_values)
    target = TARGET + np.random.default_rng(1).normal(scale=5, size=n_values)[codes]
    model = ForestRegressor(30, random_state=0)
    assert score(text, target, model) > score(codes, target, model) + 0.08


def test_the_share_of_the_gain_that_counts_is_that_of_the_formula():
    """A number with a known gain wins just when that is above the category's earned gain."""
    rng = np.random.default_rng(0)
    codes = np.arange(200) % 50
    y = rng.normal(size=200) + rng.normal(size=50)[codes]
    residuals = (y - y.mean()).reshape(4, 50)
    pairs = np.einsum("ic,jc->cij", residuals, residuals) / 4
    others = pairs * (1 - np.eye(4))
    share = (others.sum() - np.sqrt(2 * (others**2).sum())) / pairs.sum()

    stump = ForestRegressor(1, max_depth=1, bootstrap=False, random_state=0)

    def gain(X):
        return y.var() - np.mean((stump.fit(X, y).predict(X) - y) ** 2)

    X = pd.DataFrame({"text": [f"word {code}" for code in codes]})
    earned = share * gain(X)
    wins = []
    for blur in np.linspace(1, 4, 40):
        X["number"] = y + blur * rng.normal(size=200)
        wins.append(stump.fit(X, y).feature_importances_[1] == 1)
        assert wins[-1] == (gain(X[["number"]]) > earned)
    assert 5 < sum(wins) < 35
