"""Quantiles of the target, against the coverage that they state and the true quantiles."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, KFold

from dfresearch import (
    BlendedForestRegressor,
    DeepForestRegressor,
    ForestClassifier,
    ForestRegressor,
    pack,
)
from dfresearch.proximity import quantiles

ENDS = [0.05, 0.95]
TARGETS = {
    "even": lambda x, rng: 3 * np.sin(3 * x) + rng.normal(size=len(x)),
    "growing": lambda x, rng: x + (0.1 + 2 * x) * rng.normal(size=len(x)),
    "skewed": lambda x, rng: np.exp(2 * x + rng.normal(size=len(x))),
    "grades": lambda x, rng: np.round(2 * x + 0.5 * rng.normal(size=len(x))),
    "zeros": lambda x, rng: (rng.random(len(x)) < 0.32 * x) * rng.lognormal(size=len(x)),
    "foretold": lambda x, rng: (x > 0.84) * rng.normal(5, size=len(x)),
}


def draw(target, n_rows, n_columns, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, n_columns))
    return X, TARGETS[target](X[:, 0], rng)


def holds(ends, y):
    return (ends[:, 0] <= y) & (y <= ends[:, 1])


def coverage(model, target, n_columns, change=lambda X, y: (X, y), n_seeds=4, n_rows=600):
    shares = []
    for seed in range(n_seeds):
        X, y = change(*draw(target, n_rows, n_columns, seed))
        new, truth = draw(target, 2000, n_columns, 100 + seed)
        model.set_params(random_state=seed).fit(X, y)
        shares.append(holds(quantiles(model, X, y, new, ENDS), truth).mean())
    return np.mean(shares)


def small_blend(**options):
    return BlendedForestRegressor(
        10, members=["ridge-trees", "shallow-levels"], max_levels=3, **{"cv": 2} | options
    )


X, Y = draw("even", 200, 3, 0)
NEW = draw("even", 30, 3, 1)[0]


@pytest.mark.parametrize("n_columns", [1, 5])
@pytest.mark.parametrize("target", ["even", "growing", "skewed", "grades", "zeros"])
def test_a_default_forests_interval_covers_what_it_says(target, n_columns):
    assert coverage(ForestRegressor(), target, n_columns) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(
    ("model", "n_columns"),
    [
        (ForestRegressor(max_features=0.1), 100),
        (ForestRegressor(10, bootstrap=False), 1),
        (ForestRegressor(3), 2),
        (ForestRegressor(max_depth=1), 2),
        (small_blend(), 1),
        (small_blend(), 10),
    ],
    ids=repr,
)
def test_other_models_cover_what_they_say(model, n_columns):
    assert coverage(model, "even", n_columns) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("columns", [[2], [2, 3]])
@pytest.mark.parametrize("bootstrap", [True, False])
def test_few_columns_of_the_diabetes_table_are_covered(columns, bootstrap):
    X, y = load_diabetes(return_X_y=True)
    X, covered = X[:, columns], []
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        forest = ForestRegressor(30, bootstrap=bootstrap, random_state=0).fit(X[train], y[train])
        covered += list(holds(quantiles(forest, X[train], y[train], X[test], ENDS), y[test]))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.03)


def test_quantiles_follow_the_noise_and_never_cross():
    levels, shares = np.linspace(0, 1, 21), []
    for seed in range(0, 10, 2):
        (X, y), (new, truth) = draw("growing", 3000, 2, seed), draw("growing", 3000, 2, seed + 1)
        forest = ForestRegressor(min_samples_leaf=20, random_state=0).fit(X, y)
        found = quantiles(forest, X, y, new, levels)
        assert (np.diff(found) >= 0).all() and y.min() <= found.min() and found.max() <= y.max()
        shares.append((truth[:, None] <= found).mean(axis=0))
        ratio = (found[:, -2] - found[:, 1]) / (2 * 1.645 * (0.1 + 2 * new[:, 0]))
        for part in (new[:, 0] < 0.2, new[:, 0] > 0.8):
            assert np.median(ratio[part]) == pytest.approx(1, abs=0.2)
    assert np.allclose(np.mean(shares, axis=0), levels, atol=0.02)


def test_zeros_that_are_foretold_take_no_coverage_from_the_other_rows():
    X, y = draw("foretold", 6000, 2, 0)
    forest = ForestRegressor(60, random_state=0).fit(X, y)
    new, truth = draw("foretold", 6000, 2, 1)
    tracemalloc.start()
    ends = quantiles(forest, X, y, new, ENDS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000 * 12_000  # The pairs of zeros alone would take 34,000 bytes a row.
    assert np.mean(ends[truth == 0] == 0) > 0.98
    assert holds(ends, truth)[truth != 0].mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("model", [ForestRegressor(20), small_blend()], ids=repr)
def test_oversampled_rows_do_not_vouch_for_each_other(model):
    def thrice(X, y):
        return np.repeat(X, 3, axis=0), np.repeat(y, 3)

    assert coverage(model, "even", 3, thrice, n_rows=400) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(("n_patterns", "n_copies"), [(4, 1), (150, 1), (150, 2)])
def test_rows_that_recur_get_the_benefit_of_having_been_seen(n_patterns, n_copies):
    rng = np.random.default_rng(0)
    patterns, effect = rng.random((n_patterns, 4)), 10 * rng.normal(size=n_patterns)
    old, new = (
        np.repeat(rng.integers(n_patterns, size=1500), n_copies),
        rng.integers(n_patterns, size=3000),
    )
    y = effect[old] + np.repeat(rng.normal(size=1500), n_copies)
    forest = ForestRegressor(30, random_state=0).fit(patterns[old], y)
    ends = quantiles(forest, patterns[old], y, patterns[new], ENDS)
    assert holds(ends, effect[new] + rng.normal(size=3000)).mean() == pytest.approx(0.9, abs=0.03)
    assert np.median(np.diff(ends)) < 1.3 * 2 * 1.645
    forest.fit(patterns[old], effect[old])
    ends = quantiles(forest, patterns[old], effect[old], patterns[new], ENDS)
    assert holds(ends, effect[new]).mean() > 0.87 and np.median(np.diff(ends)) < 0.1


@pytest.mark.parametrize("model", [ForestRegressor(20), small_blend(cv=GroupKFold(3))], ids=repr)
def test_groups_give_the_intervals_of_a_new_group(model):
    rng = np.random.default_rng(0)
    patient = np.arange(6000) // 3
    X = rng.random((2000, 3))[patient] + 0.001 * rng.random((6000, 3))
    y = rng.normal(size=2000)[patient] + 0.1 * rng.normal(size=6000)
    (X, new), (y, truth), patient = np.split(X, [1800]), np.split(y, [1800]), patient[:1800]
    options = {"groups": patient} if hasattr(model, "cv") else {}
    model.set_params(random_state=0).fit(X, y, **options)
    ends = quantiles(model, X, y, new, ENDS, groups=patient)
    assert holds(ends, truth).mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("model", [ForestRegressor(), small_blend()], ids=repr)
def test_coverage_is_a_share_of_the_weight_and_zero_hides_a_row(model):
    rng = np.random.default_rng(0)
    X, new = rng.random((2, 2100, 2))
    weight = np.resize([0, 1, 9], 2100)
    y, truth = rng.normal(size=(2, 2100)) * np.where(weight == 1, 5, 1)
    found = []
    for hidden in (1e6, -3):
        y[weight == 0] = hidden
        found.append(quantiles(model.set_params(random_state=0).fit(X, y, weight), X, y, new, ENDS))
    assert np.array_equal(*found)
    assert np.average(holds(found[0], truth), weights=weight) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("model", [ForestRegressor(), ForestRegressor(5, bootstrap=False)])
def test_training_rows_are_judged_by_the_others(model):
    X, y = draw("even", 500, 2, 0)
    y[7] = y.max() + 5
    covered = holds(quantiles(model.set_params(random_state=0).fit(X, y), X, y, None, ENDS), y)
    assert covered.mean() == pytest.approx(0.9, abs=0.02) and not covered[7]


def test_a_long_table_is_refitted_only_until_enough_rows_are_held_out():
    fits = []

    class Counted(ForestRegressor):
        def fit(self, X, y, sample_weight=None):
            fits.append(len(y))
            return super().fit(X, y, sample_weight)

    assert coverage(Counted(2, max_depth=4), "even", 1, n_seeds=1, n_rows=30_000) == pytest.approx(
        0.9, abs=0.03
    )
    assert len(fits) == 2


@pytest.mark.parametrize("model", [ForestRegressor(), small_blend()], ids=repr)
def test_a_row_gets_the_same_answer_in_any_call_even_from_a_model_without_a_seed(model):
    whole = quantiles(model.fit(X, Y), X, Y, np.vstack([NEW, X[:5]]), [0.95, 0.05, 0.5])
    assert np.array_equal(quantiles(model, X, Y, NEW[3:9], 0.05), whole[3:9, 1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("bootstrap", [True, False])
def test_text_columns_and_gaps_are_read_as_in_fit(bootstrap):
    X, noise = draw("even", 600, 2, 0)
    kind = np.resize(["calm", "wild", "calm"], 600)
    table = pd.DataFrame({"x": np.where(X[:, 1] > 0.9, np.nan, X[:, 1]), "kind": kind})
    y = noise * np.where(kind == "wild", 10, 1)
    forest = ForestRegressor(60, bootstrap=bootstrap, random_state=0).fit(table, y)
    width = np.diff(quantiles(forest, table, y, table.assign(x=table.x + 1e-3), ENDS))
    assert np.median(width[kind == "wild"]) > 5 * np.median(width[kind == "calm"])


def test_tiny_and_constant_tables_get_plain_answers():
    rows, y = np.zeros((199, 1)), np.arange(199.0)
    found = quantiles(ForestRegressor(random_state=0).fit(rows, y), rows, y, [[0], [1]])
    assert np.allclose(found, [9, 99, 189], atol=6)
    for n_rows in (2, 5, 50):
        forest = ForestRegressor(random_state=0).fit(X[:n_rows], np.full(n_rows, 0.3))
        assert (quantiles(forest, X[:n_rows], np.full(n_rows, 0.3), NEW) == 0.3).all()


def test_bad_requests_name_their_cause():
    forest = ForestRegressor(5, min_samples_leaf=20, random_state=0).fit(X, Y)
    for arguments, error, words in [
        ((forest, X, Y, NEW, [5, 95]), ValueError, "between 0 and 1; got 5"),
        ((forest, X, Y, NEW, [np.nan]), ValueError, "levels"),
        ((forest, X, Y, NEW, []), ValueError, "levels"),
        ((forest, X, Y, NEW, "median"), ValueError, "levels"),
        ((forest, NEW, Y[:30], NEW), ValueError, "200 training rows"),
        ((forest, X, Y[1:], NEW), ValueError, "inconsistent"),
        ((forest, X, Y[::-1], NEW), ValueError, "fitted on"),
        ((forest, X[::-1], Y[::-1], NEW), ValueError, "same order"),
        ((forest, X, Y, NEW[:, :2]), ValueError, "2 features"),
        ((forest, pd.DataFrame(X), pd.Series(Y)[::-1], NEW), ValueError, "index of y"),
        ((pack(forest), X, Y, NEW), TypeError, "packed"),
        ((ForestRegressor().fit(X[:1], Y[:1]), X[:1], Y[:1], NEW), ValueError, "two or more"),
        ((small_blend().fit(X, Y, Y**2), X[:9], Y[:9], NEW), ValueError, "200 training rows"),
        ((ForestRegressor(), X, Y, NEW), NotFittedError, "not fitted"),
        ((ForestClassifier(2).fit(X, Y > 2), X, Y > 2, NEW), TypeError, "ForestRegressor"),
        ((DeepForestRegressor(), X, Y, NEW), TypeError, "got DeepForestRegressor"),
    ]:
        with pytest.raises(error, match=words):
            quantiles(*arguments)
