"""A weighting of one's own, and a loss of one's own."""

import pickle
import warnings
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from dfresearch import (
    DeepForestClassifier,
    ForestClassifier,
    SiameseDeepForest,
    SubsetWeights,
    TransferDeepForest,
    TreeWeights,
    Weighting,
    draw_pairs,
    pack,
)
from dfresearch.importance import permutation_importance

X, NEW = np.random.default_rng(0).normal(size=(2, 150, 4))
Y = X[:, :3].argmax(axis=1)
ONE = {"max_levels": 1, "random_state": 0}


class ByAccuracy(Weighting):
    def learn(self, votes, y, sample_weight, rng):
        return 1 + sample_weight @ (votes.argmax(axis=1) == y[:, None])


class Median(Weighting):
    def learn(self, votes, y, sample_weight, rng):
        return partial(np.median, axis=2)


class Calls(Weighting):
    def __init__(self, function, rows="held-out"):
        self.function = function
        self.rows = rows

    def learn(self, *arguments):
        return self.function(*arguments)


@pytest.mark.parametrize("weighting", [ByAccuracy(), Median()], ids=repr)
@pytest.mark.parametrize(
    "model",
    [
        DeepForestClassifier(5, patience=None),
        DeepForestClassifier(5, patience=None, cv="oob"),
        SiameseDeepForest(5, patience=None),
        TransferDeepForest(5, align=True, n_rounds=1),
    ],
    ids=repr,
)
def test_it_works_in_every_cascade_on_any_threads_pickled_and_packed(model, weighting):
    rows, y = draw_pairs(X, Y, 90, random_state=0) if "Siamese" in repr(model) else (X, Y)
    extra = {"X_target": NEW} if "Transfer" in repr(model) else {}
    plain = clone(model).set_params(max_levels=2, random_state=0).fit(rows, y, **extra)
    own = clone(plain).set_params(weighting=weighting).fit(rows, y, **extra)
    expected = own.predict_proba(rows + 0.3)
    assert_allclose(expected.sum(axis=1), 1)
    assert not np.allclose(plain.predict_proba(rows + 0.3), expected)
    threaded = clone(own).set_params(n_jobs=2).fit(rows, y, **extra)
    for copy in (threaded, pickle.loads(pickle.dumps(own)), pickle.loads(pickle.dumps(pack(own)))):
        assert_array_equal(copy.predict_proba(rows + 0.3), expected)


def test_the_weights_returned_are_the_weights_used():
    weights = np.array([1, 0, 3])
    deep = DeepForestClassifier(
        forests=[ForestClassifier(3)],
        weighting=Calls(lambda *_: weights, "training"),
        cv=None,
        **ONE,
    ).fit(X, Y)
    votes = deep._levels[0].forests[0][0].votes(NEW).dense()
    assert_allclose(deep.weights_[0][0][0], weights / 4)
    assert_allclose(deep.predict_proba(NEW), votes @ weights / 4)
    assert np.isnan(deep.weight_gaps_).all()
    assert permutation_importance(deep, X, Y, random_state=0).importances_mean.argmin() == 3


@pytest.mark.parametrize(
    ("model", "extra"),
    [
        (DeepForestClassifier(20), {}),
        (DeepForestClassifier(20, cv="oob"), {}),
        (TransferDeepForest(20, align=True, n_rounds=1), {"X_target": NEW}),
    ],
)
def test_learn_gets_whole_votes_of_trees_that_did_not_see_the_rows(model, extra):
    noise, right = np.random.default_rng(1).integers(3, size=150), []

    def spy(votes, y, sample_weight, rng):
        assert type(votes) is np.ndarray and votes.shape == (len(y), 3, 20)
        assert_allclose(votes.sum(axis=1), 1)
        assert sample_weight.mean() == pytest.approx(1)
        right.append(votes[np.arange(len(y)), y].mean())
        return np.ones(20)

    model.set_params(weighting=Calls(spy), **ONE).fit(X, noise, 1 + np.arange(150) % 2, **extra)
    assert np.mean(right) == pytest.approx(1 / 3, abs=0.07)


def test_only_the_transfer_forest_offers_a_targets_votes():
    seen = set()
    spy = Calls(lambda votes, y, *_: seen.add((votes.shape, y)) or np.ones(3), "target")
    TransferDeepForest(3, weighting=spy, n_rounds=None).fit(X, Y, X_target=NEW[:40])
    assert seen == {((40, 3, 3), None)}
    with pytest.raises(ValueError, match="rows must be one of"):
        DeepForestClassifier(3, weighting=spy).fit(X, Y)
    with pytest.raises(ValueError, match="either loss or weighting"):
        TransferDeepForest(3, weighting=spy, loss="entropy").fit(X, Y)


def test_our_tree_weights_are_the_same_through_a_readers_subclass():
    class Again(TreeWeights):
        def learn(self, votes, y, sample_weight, rng):
            assert type(votes) is np.ndarray
            return super().learn(votes, y, sample_weight, rng)

    ours, theirs = (
        DeepForestClassifier(9, weighting=weighting, **ONE).fit(X, Y)
        for weighting in (TreeWeights(), Again())
    )
    assert_array_equal(theirs.predict_proba(NEW), ours.predict_proba(NEW))
    assert_array_equal(theirs.weight_gaps_, ours.weight_gaps_)


def test_subset_weights_learn_a_function_of_plain_votes():
    votes = np.array([[[0.9, 0.4], [0.1, 0.6]], [[0.9, 0.4], [0.1, 0.6]]])  # Only tree 0 is right.
    rule = SubsetWeights(2, lam=0).learn(votes, np.zeros(2, int), np.ones(2), None)
    assert rule.weights[1, 0] > 3 * rule.weights[0, 1]
    mixture = votes[0] @ [rule.weights[1, 0], rule.weights[0, 1]]
    assert_allclose(rule(votes)[0], mixture)
    assert_allclose(rule(np.full((1, 2, 2), 0.5)), 0.5)  # A cell that it has not met.


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "Calls.learn must return an array of 3 weights; got None"),
        ("equal", "array of 3 weights"),
        (np.ones(4), r"shape \(3,\); got shape \(4,\)"),
        ([1, np.nan, 1], "NaN"),
        ([1, -1, 1], "negative weight, -1"),
        ([0, 0, 0], "all zero"),
        (lambda votes: None, "got None"),
        (lambda votes: votes.mean(axis=(1, 2)), r"shape \(rows, classes\)"),
        (lambda votes: np.nan * votes[:, :, 0], "NaN"),
        (lambda votes: votes[:, :, 0] - 2, "negative score"),
    ],
)
def test_a_bad_answer_is_explained(answer, message):
    with pytest.raises((TypeError, ValueError), match=message):
        DeepForestClassifier(3, weighting=Calls(lambda *_: answer)).fit(X, Y)


def test_a_weighting_without_learn_is_told_so():
    with pytest.raises(NotImplementedError, match="needs a method learn"):
        DeepForestClassifier(3, weighting=Weighting()).fit(X, Y)


def brier(w, votes, y, slope=1.0):
    error = votes @ w - np.eye(votes.shape[1])[y]
    return (error**2).sum(), slope * 2 * np.einsum("ic,ict->t", error, votes)


def hinge(w, votes, y):
    right = votes[np.arange(len(y)), y]
    short = right @ w < 0.5
    return (0.5 - right @ w)[short].sum(), -right[short].sum(axis=0)


def test_a_gradient_of_the_wrong_sign_is_refused_at_once():
    calls = []

    def uphill(*arguments):
        calls.append(1)
        return brier(*arguments, slope=-1)

    with pytest.raises(ValueError, match="wrong sign"):
        DeepForestClassifier(20, weighting=TreeWeights(uphill)).fit(X, Y)
    assert len(calls) == 5


@pytest.mark.parametrize(
    ("loss", "expected"), [(partial(brier, slope=0.5), 1), (brier, 0), (hinge, 0)]
)
def test_a_gradient_that_is_merely_off_warns_once_in_each_fit(loss, expected):
    deep = DeepForestClassifier(10, weighting=TreeWeights(loss, max_iter=3), **ONE)
    for _ in range(2):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            deep.fit(X, Y)
        assert sum("does not match" in str(each.message) for each in caught) == expected


def test_a_solver_that_stops_short_warns_once_and_leaves_its_gaps():
    deep = DeepForestClassifier(20, weighting=TreeWeights(lam=0, max_iter=1), **ONE)
    with pytest.warns(ConvergenceWarning, match="12 of 12") as caught:
        deep.fit(X, Y)
    assert len(caught) == 1
    assert deep.weight_gaps_.shape == (1, 4, 3) and deep.weight_gaps_.min() > 0.01
    with warnings.catch_warnings(action="error"):
        assert deep.set_params(weighting__max_iter=2000).fit(X, Y).weight_gaps_.max() < 1e-6
