"""Groups, splitters and copied rows, in everything that uses folds."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.metrics import brier_score_loss, make_scorer, roc_auc_score
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsClassifier

from dfresearch import (
    DeepForestClassifier,
    DeepForestRegressor,
    DeepNeuroForest,
    DiscriminativeDeepForest,
    ForestClassifier,
    ImprovedDeepForest,
    MultiGrainedScanner,
    SiameseDeepForest,
    StackedClassifier,
    TransferDeepForest,
)
from dfresearch.folds import find_copies

SMALL = {"n_estimators": 8, "max_levels": 1, "random_state": 0}
MODELS = [
    DeepForestClassifier(**SMALL),
    DeepForestRegressor(**SMALL),
    ImprovedDeepForest(**SMALL),
    DiscriminativeDeepForest(**SMALL),
    DeepNeuroForest(**SMALL),
    TransferDeepForest(**SMALL),
    SiameseDeepForest(features="concatenated", **SMALL),
    MultiGrainedScanner(windows=[6], n_estimators=8, min_samples_leaf=1, random_state=0),
    StackedClassifier([ForestClassifier(8)], random_state=0),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def patients(model, jitter):
    """Five visits each of 80 patients, whose labels are coin tosses."""
    rng = np.random.default_rng(0)
    patient = rng.permutation(np.repeat(np.arange(80), 5))
    X = rng.normal(size=(80, 6))[patient] + jitter * rng.normal(size=(400, 6))
    X = X.reshape(-1, 2, 3) if isinstance(model, SiameseDeepForest) else X
    return X, (np.arange(80) % 2)[patient], patient


def held_out_auc(model, X, y, **options):
    return roc_auc_score(y, clone(model).fit_transform(X, y, **options)[:, -1])


@every_model
def test_copied_rows_with_shuffled_labels_score_at_chance(model):
    X, y, _ = patients(model, jitter=0)
    assert held_out_auc(model, X, y) < 0.65
    assert held_out_auc(model, X, y, groups=np.arange(len(y))) > 0.9


@every_model
def test_a_group_stays_in_one_fold(model):
    X, y, patient = patients(model, jitter=0.01)
    assert held_out_auc(model, X, y) > 0.9
    names = pd.Series([f"patient {k}" for k in patient], index=np.arange(400)[::-1])
    assert held_out_auc(model, X, y, groups=names) == held_out_auc(model, X, y, groups=-patient)
    assert held_out_auc(model, X, y, groups=names) < 0.65
    assert held_out_auc(clone(model).set_params(cv=GroupKFold(3)), X, y, groups=names) < 0.65


@every_model
def test_no_vector_of_a_time_series_depends_on_a_later_label(model):
    X, y, _ = patients(model, jitter=1)
    model = clone(model).set_params(cv=TimeSeriesSplit(3))
    later = np.r_[y[:300], 1 - y[300:]]
    vectors = model.fit_transform(X, y)
    before = model.transform(X)
    np.testing.assert_allclose(vectors[:100, -1], y[:100].mean(), rtol=1e-6)
    np.testing.assert_array_equal(model.fit_transform(X, later)[:300], vectors[:300])
    assert (model.transform(X) != before).any(), "New rows do gain from the last labels."


@every_model
@pytest.mark.parametrize("cv", [ShuffleSplit(3), RepeatedStratifiedKFold(n_splits=2, n_repeats=2)])
def test_rows_tested_never_or_twice_get_one_vector_that_the_seed_fixes(model, cv):
    X, y, _ = patients(model, jitter=1)
    model = clone(model).set_params(cv=cv)
    vectors = model.fit_transform(X, y)
    np.testing.assert_array_equal(model.fit_transform(X, y), vectors)
    assert vectors[:, -1].mean() == pytest.approx(0.5, abs=0.06)
    assert vectors.min() >= 0 and vectors.max() <= 1 + 1e-6


def test_a_stacks_features_are_scikit_learns_held_out_predictions():
    X, y, patient = patients(None, jitter=1)
    learner, cv = KNeighborsClassifier(), LeaveOneGroupOut()
    expected = cross_val_predict(learner, X, y, groups=patient % 5, cv=cv, method="predict_proba")
    for folds, groups in [(cv, patient % 5), (list(cv.split(X, y, patient % 5)), None)]:
        features = StackedClassifier([learner], cv=folds).fit_transform(X, y, groups=groups)
        np.testing.assert_allclose(features, expected)


def test_copying_the_rare_class_leaves_a_cascade_as_good_as_a_forest_and_its_scores_honest():
    X, y = make_classification(3000, weights=[0.93], flip_y=0.02, random_state=0)
    rows = np.r_[np.arange(1000), np.tile(np.flatnonzero(y[:1000]), 9)]
    deep = DeepForestClassifier(30, scoring="roc_auc", random_state=0).fit(X[rows], y[rows])
    forest = ForestClassifier(100, random_state=0).fit(X[rows], y[rows])
    ours, plain = (roc_auc_score(y[1000:], m.predict_proba(X[1000:])[:, 1]) for m in (deep, forest))
    assert ours > plain - 0.02
    assert deep.level_scores_.max() == pytest.approx(ours, abs=0.06)


def test_rows_that_chance_repeats_are_not_copies():
    bits = np.random.default_rng(0).integers(2, size=(2000, 7))
    parity = bits.sum(axis=1) % 2
    assert (find_copies(bits) == np.arange(2000)).all()
    assert DeepForestClassifier(10, random_state=0).fit(bits, parity).score(bits, parity) == 1


def test_copies_are_found_through_gaps_and_signed_zeros():
    X = np.random.default_rng(0).normal(size=(12, 3))
    X[2], X[7] = [0.0, np.nan, 1], [-0.0, np.nan, 1]
    assert find_copies(X).tolist() == [0, 1, 2, 3, 4, 5, 6, 2, 8, 9, 10, 11]


@pytest.mark.parametrize("cv", ["oob", KFold(3)])
def test_a_cv_that_parts_copies_warns_and_one_that_parts_groups_is_refused(cv):
    model = DeepForestClassifier(cv=cv, **SMALL)
    X, y, patient = patients(model, jitter=0)
    with pytest.warns(UserWarning, match="copies"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="GroupKFold"):
        model.fit(X, y, groups=patient)


@pytest.mark.parametrize(
    ("settings", "groups", "cause"),
    [
        ({}, np.arange(5), r"groups has shape \(5,\), but X has 400"),
        ({}, [None] + [1] * 399, "missing"),
        ({}, np.zeros(400), "one group"),
        ({"cv": GroupKFold(3)}, None, "groups"),
        ({"cv": []}, None, "number of folds"),
        ({"cv": "three"}, None, "cv, unless a splitter"),
        ({"cv": [([0, 1], [400])]}, None, "among the 400 rows"),
        ({"cv": [([0, 1], [1, 2])]}, None, "own training rows"),
        ({"cv": KFold(3), "validation_fraction": 0.2}, None, "against the splitter"),
        ({"scoring": "acuracy"}, None, "acuracy"),
        ({"scoring": lambda model, X, y: np.nan}, None, "NaN"),
    ],
)
def test_bad_folds_are_refused_by_their_cause(settings, groups, cause):
    X, y, _ = patients(None, jitter=1)
    with pytest.raises(ValueError, match=cause):
        DeepForestClassifier(**SMALL, **settings).fit(X, y, groups=groups)


def test_groups_are_routed_through_cross_validation_and_kept_out_of_the_validation_rows():
    X, y, patient = patients(None, jitter=0.01)
    model = DeepForestClassifier(**SMALL, validation_fraction=0.4)
    assert model.fit(X, y, groups=patient).level_scores_[0] < 0.7 < model.fit(X, y).level_scores_[0]
    with config_context(enable_metadata_routing=True):
        model = DeepForestClassifier(cv=GroupKFold(2), **SMALL).set_fit_request(groups=True)
        assert (
            cross_val_score(model, X, y, cv=GroupKFold(2), params={"groups": patient}).max() < 0.7
        )


def test_the_levels_score_is_the_scorers_on_the_held_out_vectors():
    X, y, _ = patients(None, jitter=1)
    labels, weight = np.array(["no", "yes"])[y], np.linspace(1, 2, 400)
    scorer = make_scorer(
        brier_score_loss, greater_is_better=False, response_method="predict_proba", pos_label="yes"
    )
    model = DeepForestClassifier(scoring=scorer, class_weight={"yes": 3}, **SMALL)
    shares = model.fit_transform(X, labels, weight)[:, 1::2].mean(axis=1)
    assert model.level_scores_[0] == pytest.approx(-np.average((shares - y) ** 2, weights=weight))
    model = DeepForestRegressor(scoring="neg_mean_absolute_error", **SMALL)
    errors = model.fit_transform(X, X[:, 0]).mean(axis=1) - X[:, 0]
    assert model.level_scores_[0] == pytest.approx(-np.abs(errors).mean())


def test_the_score_chooses_the_depth():
    X, y, _ = patients(None, jitter=1)
    scores = iter([1, 2, 3, 0, 0])
    model = DeepForestClassifier(3, scoring=lambda model, X, y: next(scores), random_state=0)
    assert model.fit(X, y).n_levels_ == 3
