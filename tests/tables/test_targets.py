"""Targets, weights and arguments that would give a wrong answer in silence."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.model_selection import GroupKFold, cross_val_score

import dfresearch as df
from dfresearch.importance import permutation_importance
from dfresearch.proximity import ProximityImputer, outlier_scores, proximities, quantiles

X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 4))).add_prefix("x")
Y = (X.x0 > 0).astype(int)
SORTED = X.sort_values("x1")
WITH_GROUPS = [
    df.DeepForestClassifier(2),
    df.DeepForestRegressor(2),
    df.ImprovedDeepForest(2),
    df.TransferDeepForest(2),
    df.BlendedForestClassifier(2, max_levels=1),
    df.BlendedForestRegressor(2, max_levels=1),
    df.MultiGrainedScanner(n_estimators=2),
    df.StackedClassifier([df.TreeClassifier()]),
]
MODELS = [
    df.TreeClassifier(),
    df.ForestClassifier(2),
    df.ForestRegressor(2),
    df.ImageForestClassifier((4,), n_estimators=2),
    *WITH_GROUPS,
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


@every_model
def test_a_series_in_another_order_than_the_table_is_refused(model):
    model = clone(model)
    aligned = Y.loc[SORTED.index]
    with pytest.raises(ValueError, match="index of y"):
        model.fit(SORTED, Y)
    with pytest.raises(ValueError, match="index of sample_weight"):
        model.fit(SORTED, aligned, Y + 1)
    model.fit(SORTED, aligned.set_axis(range(100, 140)))  # Other labels say nothing of the order.
    if hasattr(model, "score"):
        with pytest.raises(ValueError, match="index of y"):
            model.score(SORTED, Y)


@pytest.mark.parametrize("model", WITH_GROUPS, ids=lambda model: type(model).__name__)
def test_groups_in_another_order_are_refused(model):
    with pytest.raises(ValueError, match="index of groups"):
        clone(model).fit(SORTED, Y.loc[SORTED.index], groups=pd.Series(np.arange(40) // 4))


@pytest.mark.parametrize(
    "call",
    [
        lambda forest, y: permutation_importance(forest, SORTED, y),
        lambda forest, y: outlier_scores(forest, SORTED, y),
        lambda forest, y: quantiles(
            df.ForestRegressor().fit(SORTED, Y.values), SORTED, y, X, [0.5]
        ),
        lambda forest, y: df.LeafWeights().refine(forest, SORTED, y),
        lambda forest, y: ProximityImputer().fit(SORTED, y),
        lambda forest, y: df.draw_pairs(SORTED, y, 10),
    ],
)
def test_functions_of_a_table_and_its_labels_check_the_order_too(call):
    forest = df.ForestClassifier(random_state=0).fit(SORTED, Y.loc[SORTED.index])
    with pytest.raises(ValueError, match="index of y"):
        call(forest, Y)


@every_model
def test_masked_targets_and_several_targets_are_refused_by_their_cause(model):
    with pytest.raises(ValueError, match="missing values"):
        clone(model).fit(X, np.ma.masked_equal(np.r_[-9999, Y[1:]], -9999))
    with pytest.raises(ValueError, match="MultiOutputClassifier or MultiOutputRegressor"):
        clone(model).fit(X, pd.DataFrame({"a": Y, "b": Y}))
    clone(model).fit(X, np.ma.masked_equal(Y, -9999))


@pytest.mark.parametrize("twin", ["yes ", "Yes"])
@pytest.mark.parametrize("model", [MODELS[1], *WITH_GROUPS[::2]], ids=repr)
def test_labels_that_differ_only_in_case_or_spaces_are_reported(model, twin):
    with pytest.warns(UserWarning, match=f"both .*{twin}"):
        clone(model).fit(X, np.resize(["yes", "no", twin], 40))


def test_a_float32_fraction_is_a_fraction():
    forest = df.ForestClassifier(2, max_samples=np.float32(0.2), max_features=np.float32(0.5))
    assert forest.fit(X, Y).bootstrap_counts().sum(axis=0).tolist() == [8, 8]
    cascade = df.DeepForestClassifier(2, validation_fraction=np.float32(0.2)).fit(X, Y)
    assert np.allclose(cascade.level_scores_ * 8 % 1, 0)  # Eight rows were held out.


@pytest.mark.parametrize(
    "given",
    [{"min_samples_leaf": 50}, {"splits": "junk"}, {"n_estimators": 7}, {"max_features": 2}],
)
@pytest.mark.parametrize("kind", [df.DeepForestClassifier, df.DeepNeuroForest])
def test_parameters_that_given_forests_would_ignore_are_refused(kind, given):
    with pytest.raises(ValueError, match=f"{next(iter(given))}=.* would do nothing"):
        kind(forests=[df.ForestClassifier(2)], **given).fit(X, Y)


def test_n_estimators_still_sizes_the_other_forests_when_forests_are_given():
    line = np.linspace(0, 1, 200)[:, None]
    wild = np.where(line[:, 0] > 0.97, 1e4, line[:, 0])
    given = {"max_levels": 1, "random_state": 0}
    answers = [
        df.DeepForestRegressor(n, forests=[df.ForestRegressor(2)], **given).fit(line, wild)
        for n in (1, 30)
    ]
    # With one tree, the excess comes in a single step.
    grid = np.linspace(0.95, 1, 200)[:, None]
    steps = [np.sum(np.diff(model.predict(grid)) > 100) for model in answers]
    assert steps[0] == 1 < steps[1]
    given |= {"forests": [df.ForestClassifier(2)], "align": False, "n_rounds": 1}
    target = X.assign(x0=X.x0 / 10)
    answers = [
        df.TransferDeepForest(n, **given).fit(X, Y, X_target=target).predict_proba(X)
        for n in (20, 60)
    ]
    assert not np.allclose(*answers)


RARE_X, RARE_Y = make_classification(600, 5, weights=[0.95], flip_y=0, random_state=0)


@pytest.mark.parametrize(
    "ask",
    [
        lambda forest: clone(forest).set_params(oob_score=True).fit(RARE_X, RARE_Y),
        lambda forest: permutation_importance(forest, RARE_X, RARE_Y, oob=True),
        lambda forest: proximities(forest, RARE_X),
        lambda forest: df.DeepForestClassifier(forests=[forest], cv="oob").fit(RARE_X, RARE_Y),
    ],
)
def test_out_of_bag_figures_are_refused_if_weights_put_rows_in_every_bag(ask):
    with pytest.raises(ValueError, match="class_weight"):
        ask(df.ForestClassifier(class_weight="balanced", random_state=0).fit(RARE_X, RARE_Y))
    for mild in ({"bootstrap": "balanced"}, {"class_weight": {1: 2}}):
        ask(df.ForestClassifier(random_state=0, **mild).fit(RARE_X, RARE_Y))


def test_the_guides_call_passes_groups_to_the_inner_folds():
    seen = []

    class Noting(GroupKFold):
        def split(self, X, y=None, groups=None):
            seen.append(groups)
            return super().split(X, y, groups)

    groups = np.arange(40) // 4
    model = df.DeepForestClassifier(2, cv=Noting(2))
    cross_val_score(model, X, Y, cv=GroupKFold(2), groups=groups, params={"groups": groups})
    assert [len(own) for own in seen] == [20, 20]


REGRESSORS = [
    df.ForestRegressor(10, oob_score=True, random_state=0),
    df.ForestRegressor(10, refinement=df.NodeWeights(), random_state=0),
    df.DeepForestRegressor(3, max_levels=1, weighting=df.TreeWeights(), random_state=0),
    df.BlendedForestRegressor(2, max_levels=1, random_state=0),
]


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
def test_targets_too_small_to_square_are_refused(model):
    with pytest.raises(ValueError, match="varies by under 1e-100"):
        clone(model).fit(X, 1e-200 * X.x0)


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize("weight", [1e-320, 1e200, 1e308])
@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
def test_the_scale_of_the_weights_changes_nothing(model, weight):
    plain, scaled = (clone(model).fit(X, X.x0, each) for each in (1.0, weight))
    np.testing.assert_array_equal(scaled.predict(X), plain.predict(X))
    for score in ("oob_score_", "level_scores_"):
        assert getattr(scaled, score, None) == getattr(plain, score, None)
