"""The blended forest: its parts against independent versions, and the whole as users meet it."""

import pickle
import tracemalloc
import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.datasets import load_wine, make_classification, make_friedman1
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import TimeSeriesSplit

from dfresearch import (
    BlendedForestClassifier,
    BlendedForestRegressor,
    ForestRegressor,
    checks,
    pack,
)
from dfresearch.blend import MEMBERS, Boosting, Standard, weigh, whitened_view
from dfresearch.forest import Recipe, Rows
from dfresearch.importance import contributions
from dfresearch.trees.predict import collect_votes

X, Y = load_wine(return_X_y=True)
SMALL = {"n_estimators": 10, "max_levels": 4, "cv": 2, "random_state": 0}
ALL_COUNT = SMALL | {"lam": 1e6}
every_kind = pytest.mark.parametrize("kind", [BlendedForestClassifier, BlendedForestRegressor])


def rng():
    return np.random.RandomState(0)


def rows_of(X, y, n_classes):
    return Rows(X, y, np.ones(len(y)), n_classes, np.zeros(X.shape[1], np.int64))


def outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.parametrize("lam", [0.0, 10.0])
def test_the_weights_solve_their_programme(lam):
    errors = np.random.default_rng(0).normal(size=(50, 2, 4)) * [1, 1.2, 1.5, 2]
    flat = errors.reshape(-1, 4)
    unit = (flat**2).sum(axis=0).min() / 50
    w = cp.Variable(4, nonneg=True)
    loss = cp.sum_squares(flat @ w) / unit + lam * cp.sum_squares(w)
    cp.Problem(cp.Minimize(loss), [cp.sum(w) == 1]).solve()
    np.testing.assert_allclose(weigh(errors, lam), w.value, atol=2e-3)


def test_a_level_takes_a_damped_newton_step_in_each_leaf():
    rows = rows_of(X, Y, 3)
    cascade = Boosting(rows, MEMBERS["shallow-levels"].recipe(rows, 3, None), rng())
    cascade.add_level()
    before = cascade.scores
    cascade.add_level()
    shares = softmax(before, axis=1)
    steps = []
    for leaf in collect_votes(cascade.steps[-1][0], X).leaves:
        pull = pd.DataFrame(np.eye(3)[Y] - shares).groupby(leaf).transform("sum")
        curvature = pd.DataFrame(1.5 * shares * (1 - shares)).groupby(leaf).transform("sum")
        steps.append(0.6 * pull / (curvature + 1))
    np.testing.assert_allclose(cascade.scores, before + np.mean(steps, axis=0))
    np.testing.assert_allclose(collect_votes(cascade.as_one_forest(), X).mean(), cascade.scores)


def test_the_last_whitened_column_is_fishers_discriminant():
    X, y = make_classification(500, 5, n_redundant=0, n_clusters_per_class=1, random_state=0)
    rows = rows_of(X, y, 2)
    ours = whitened_view(rows, Standard.learn(rows)).read(X)[:, -1]
    theirs = LinearDiscriminantAnalysis().fit(X, y).decision_function(X)
    assert abs(np.corrcoef(ours, theirs)[0, 1]) > 0.995


def test_levels_follow_a_smooth_function_better_than_a_forest():
    X, y = make_friedman1(900, noise=0.5, random_state=0)
    blend = BlendedForestRegressor(30, random_state=0).fit(X[:400], y[:400])
    forest = ForestRegressor(random_state=0).fit(X[:400], y[:400])
    assert 1 - blend.score(X[400:], y[400:]) < 0.6 * (1 - forest.score(X[400:], y[400:]))
    assert blend.members_.weight.filter(like="levels").sum() > 0.5
    assert blend.feature_importances_[:5].sum() > 0.85


@every_kind
@pytest.mark.parametrize("jitter", [0, 0.01])
def test_a_patients_visits_do_not_vouch_for_each_other(kind, jitter):
    random = np.random.default_rng(0)
    patient = np.repeat(np.arange(80), 4)
    X = random.normal(size=(80, 6))[patient] + jitter * random.normal(size=(320, 6))
    y = patient % 2
    chance = 0.5 if kind is BlendedForestClassifier else 0.25
    apart = kind(**SMALL).fit(X, y, groups=np.arange(320))
    together = kind(**SMALL).fit(X, y, groups=patient if jitter else None)
    assert apart.members_.loss.min() < 0.5 * chance
    assert together.members_.loss.min() > 0.85 * chance


def test_a_splitter_may_leave_rows_untested():
    order = rng().permutation(len(Y))
    blend = BlendedForestClassifier(**SMALL | {"cv": TimeSeriesSplit(2)})
    assert blend.fit(X[order], Y[order]).score(X, Y) > 0.95


@every_kind
def test_rows_of_weight_zero_the_scale_of_weights_and_threads_change_nothing(kind):
    weight = 1.0 + np.arange(len(Y)) % 3
    expected = outputs(kind(**ALL_COUNT).fit(X, Y, weight), X)
    padded = np.vstack([X, 9 * X[:20]]), np.append(Y, Y[-20:]), np.append(8 * weight, np.zeros(20))
    np.testing.assert_array_equal(outputs(kind(**ALL_COUNT, n_jobs=2).fit(*padded), X), expected)


@every_kind
def test_a_row_gets_the_same_answer_alone_and_packed(kind):
    gappy = np.where(rng().rand(*X.shape) < 0.1, np.nan, X)
    blend = kind(**ALL_COUNT).fit(gappy, Y)
    alone = np.concatenate([outputs(blend, row[None]) for row in gappy[:20]])
    np.testing.assert_allclose(alone, outputs(pack(blend), gappy)[:20], rtol=1e-12)
    assert len(pickle.dumps(pack(blend))) < len(pickle.dumps(blend))


@pytest.mark.parametrize(("x_unit", "unit"), [(1e-100, 1e90), (1e250, 1e-100)])
def test_the_units_of_columns_and_target_do_not_matter(x_unit, unit):
    X, y = make_friedman1(300, random_state=0)
    blend = BlendedForestRegressor(**SMALL).fit(x_unit * X[:200], unit * y[:200])
    errors = blend.predict(x_unit * X[200:]) / unit - y[200:]
    assert errors.std() < 0.6 * y.std()


@pytest.mark.parametrize("member", MEMBERS)
def test_a_constant_target_or_table_gives_the_mean(member):
    blend = BlendedForestRegressor(**SMALL, members=[member])
    np.testing.assert_allclose(blend.fit(X, np.full(len(X), 7.0)).predict(X), 7)
    np.testing.assert_allclose(blend.fit(0 * X, Y).predict(X), Y.mean(), atol=0.06)


@every_kind
@pytest.mark.parametrize("member", MEMBERS)
def test_contributions_add_up_and_go_to_the_column_that_matters(kind, member):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"noise": random.normal(size=200), "town": random.choice([*"abc"], 200)})
    blend = kind(**SMALL, members=[member]).fit(table, (table.town == "b").astype(int))
    parts = contributions(blend, table)
    total = parts.baseline + parts.values.sum(axis=1)
    np.testing.assert_allclose(total, outputs(blend, table), atol=1e-6)
    assert abs(parts.values[:, 1]).sum() > 3 * abs(parts.values[:, 0]).sum()
    assert blend.feature_importances_[1] > 0.7


def test_costs_choose_the_cheapest_class_by_position_or_by_label():
    X, y = make_classification(300, flip_y=0.3, random_state=0)
    blend = BlendedForestClassifier(**SMALL, costs=[[0, 1], [4, 0]])
    blend.fit(X[:200], np.array(["fine", "ill"])[y[:200]])
    expected = np.where(blend.predict_proba(X)[:, 1] > 0.2, "ill", "fine")
    np.testing.assert_array_equal(blend.predict(X), expected)
    labelled = pd.DataFrame([[0, 4], [1, 0]], ["ill", "fine"], ["ill", "fine"])
    np.testing.assert_array_equal(blend.set_params(costs=labelled).predict(X), expected)
    assert (blend.set_params(costs=None).predict(X) != expected).any()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("members", []),
        ("members", "forest"),
        ("members", ["svm"]),
        ("max_levels", 0),
        ("n_estimators", 0),
        ("lam", -1),
        ("cv", 1),
        ("cv", "oob"),
        ("costs", [[0, 1], [1, 0]]),
        ("costs", np.full((3, 3), np.nan)),
        ("costs", pd.DataFrame(np.eye(3), [*"abc"], [*"abc"])),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        BlendedForestClassifier(**SMALL).set_params(**{name: value}).fit(X, Y)


def test_levels_with_and_without_category_splits_join_into_one_forest():
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=200), random.integers(4, size=200)])
    rows = Rows(X, 9.0 * (X[:, 0] > 0) + (X[:, 1] % 2), np.ones(200), 0, np.array([0, 4]))
    recipe = Recipe(1, None, None, 1, 1, False)
    cascade = Boosting(rows, recipe, rng())
    for _ in range(8):
        cascade.add_level()
    assert {len(trees.terms.index) > 0 for trees, _ in cascade.steps} == {False, True}
    np.testing.assert_allclose(collect_votes(cascade.as_one_forest(), X).mean(), cascade.scores)


def long_table(n_classes):
    """Give 4,000 rows to train on and 2,000 to test, with a text column and gaps."""
    X, y = make_friedman1(6000, 6, noise=1.0, random_state=0)
    random = np.random.default_rng(0)
    town = random.integers(8, size=len(y))
    y += 2 * (town % 3)
    table = pd.DataFrame(X, columns=[*"abcdef"]).assign(town=pd.Categorical(town.astype(str)))
    table.loc[random.random(len(y)) < 0.1, "e"] = np.nan
    if n_classes:
        y = np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
    return table[:4000], y[:4000], table[4000:], y[4000:]


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_on_a_long_table_few_small_trees_beat_scikit_learns_boosting(n_classes):
    X, y, X_new, y_new = long_table(n_classes)
    kind = BlendedForestClassifier if n_classes else BlendedForestRegressor
    rival = HistGradientBoostingClassifier if n_classes else HistGradientBoostingRegressor
    blend = kind(random_state=0).fit(X, y)
    goals = np.eye(n_classes)[y_new] if n_classes else y_new
    ours, theirs = (outputs(model, X_new) for model in (blend, rival(random_state=0).fit(X, y)))
    assert np.mean((ours - goals) ** 2) < np.mean((theirs - goals) ** 2)
    assert all(name.endswith("-levels") for name in blend.members_.index)
    assert len(pickle.dumps(pack(blend))) < 3e6
    parts = contributions(blend, X_new[:20])
    np.testing.assert_allclose(parts.baseline + parts.values.sum(axis=1), ours[:20], atol=1e-6)


def test_columns_of_noise_cost_a_long_table_less_than_if_every_level_read_them(monkeypatch):
    X, y = make_friedman1(6000, 40, noise=0.3, random_state=0)
    blend = BlendedForestRegressor(members=["ridge-levels"], random_state=0)

    def error():
        return np.mean((blend.fit(X[:4000], y[:4000]).predict(X[4000:]) - y[4000:]) ** 2)

    by_default = error()
    monkeypatch.setattr("dfresearch.blend.COLUMN_CHANCE", 1.0)
    assert by_default < 0.85 * error()


def test_a_long_table_keeps_named_members_and_ignores_threads_and_rows_of_weight_zero():
    X, y, X_new, y_new = long_table(3)
    options = SMALL | {"members": ["forest", "deep-levels"], "n_estimators": 34}
    blend = BlendedForestClassifier(**options).fit(X, y)
    assert blend.members_.index.tolist() == options["members"]
    padded = pd.concat([X, X_new]), np.append(y, y_new), np.arange(6000) < 4000
    other = BlendedForestClassifier(**options, n_jobs=2).fit(*padded)
    np.testing.assert_array_equal(other.predict_proba(X_new), blend.predict_proba(X_new))


def test_a_cascade_that_max_levels_cuts_short_says_so():
    X, y = make_friedman1(300, noise=1.0, random_state=0)
    blend = BlendedForestRegressor(30, members=["shallow-levels"], max_levels=6, random_state=0)
    with pytest.warns(ConvergenceWarning, match="max_levels=6"):
        assert not blend.fit(X, y).members_.converged.any()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert blend.set_params(max_levels=100).fit(X, y).members_.converged.all()


def test_trees_that_would_not_fit_in_memory_are_refused():
    X, y = make_friedman1(50_000, 5, random_state=0)
    with pytest.raises(MemoryError, match="A blend of 50000 rows.*fewer trees"):
        BlendedForestRegressor(10**6, members=["forest"]).fit(X, y)


@pytest.mark.parametrize(("n_classes", "n_categories"), [(40, 0), (2, 100)])
def test_the_memory_guard_is_near_the_true_peak(monkeypatch, n_classes, n_categories):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(n_categories or 1000, size=(4000, 6)))
    table = table.astype("category" if n_categories else float)
    labels = random.integers(n_classes, size=4000)
    blend = BlendedForestClassifier(20, max_levels=2, random_state=0).fit(table, labels)
    estimates = []
    monkeypatch.setattr(checks, "memory", lambda n_bytes, *words: estimates.append(n_bytes))
    tracemalloc.start()
    blend.fit(table, labels)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 0.5 < estimates[0] / peak < 2
