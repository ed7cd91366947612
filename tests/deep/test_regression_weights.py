"""Weightings in the regression cascade."""

import pickle
from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.linear_model import Ridge
from sklearn.preprocessing import OneHotEncoder

from dfresearch import (
    DeepForestRegressor,
    ForestRegressor,
    LeafWeights,
    SubsetWeights,
    TreeWeights,
    Weighting,
    pack,
)

X, Y = make_friedman1(600, noise=1, random_state=0)


def fit(weighting, y=Y, **settings):
    settings = settings if "forests" in settings else settings | {"n_estimators": 15}
    model = DeepForestRegressor(max_levels=1, weighting=weighting, random_state=0, **settings)
    return model.fit(X[:300], y[:300])


def squared(w, votes, y):
    errors = votes[:, 0] @ w - y
    return errors @ errors, 2 * errors @ votes[:, 0]


class UpperQuartile(Weighting):
    def learn(self, votes, y, sample_weight, rng):
        return partial(np.quantile, q=0.75, axis=2)


@pytest.mark.parametrize("loss", [None, squared])
def test_tree_weights_are_those_of_cvxpy(loss):
    rng = np.random.RandomState(0)
    votes = Y[:100, None, None] + rng.normal(size=(100, 1, 6)) * np.arange(1, 7)
    found = TreeWeights(loss, lam=5.0).learn(votes, Y[:100], np.ones(100), rng).weights
    w = cp.Variable(6, nonneg=True)
    objective = cp.sum_squares(votes[:, 0] @ w - Y[:100]) / Y[:100].var() + 5 * cp.sum_squares(w)
    cp.Problem(cp.Minimize(objective), [cp.sum(w) == 1]).solve()
    np.testing.assert_allclose(found, w.value, atol=2e-3)


@pytest.mark.parametrize("cv", [3, "oob"])
@pytest.mark.parametrize("loss", [None, squared])
def test_the_weights_do_not_depend_on_the_targets_units(loss, cv):
    plain, tiny = (fit(TreeWeights(loss), y, cv=cv).weights_ for y in (Y, Y / 2**20))
    assert np.ptp(plain) > 0.01
    np.testing.assert_allclose(tiny, plain, atol=1e-6)


def test_a_rule_of_ones_own_gives_predictions_of_any_sign_and_packs():
    model = fit(UpperQuartile(), Y - 15)
    predictions = model.predict(X[300:])
    assert predictions.min() < 0 and 0.7 < np.mean(predictions > Y[300:] - 15) < 0.95
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(pack(model))).predict(X[300:]), predictions
    )


def test_refitted_leaves_are_those_of_ridge_regression():
    whole = ForestRegressor(5, max_depth=3, bootstrap=False, max_features=1)
    plain, refitted = (fit(w, forests=[whole], cv=None) for w in (None, LeafWeights(lam=2.0)))
    leaves = plain._levels[0].forests[0][0].votes(X[:300]).leaves
    codes = OneHotEncoder(sparse_output=False).fit_transform(leaves.T) / 5
    ridge = Ridge(2.0 / 5, fit_intercept=False).fit(codes, Y[:300] - Y[:300].mean())
    expected = Y[:300].mean() + ridge.predict(codes)
    np.testing.assert_allclose(refitted.predict(X[:300]), expected, atol=0.01)


def test_subset_weights_need_classes():
    with pytest.raises(ValueError, match="needs classes"):
        fit(SubsetWeights())
