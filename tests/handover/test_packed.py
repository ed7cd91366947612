"""A packed model stands wherever the original does."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, TunedThresholdClassifierCV, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from dfresearch import (
    DeepForestClassifier,
    ForestClassifier,
    ImageForestClassifier,
    MultiGrainedScanner,
    pack,
)
from dfresearch.importance import contributions
from dfresearch.proximity import proximities
from dfresearch.splits import Projections

SAVED = Path(__file__).parents[1] / "saved"


def test_a_packed_model_answers_and_describes_itself_as_the_original(packable):
    model, X, y = packable
    before = pickle.dumps(model)
    packed = pickle.loads(pickle.dumps(pack(model)))
    assert pickle.dumps(model) == before
    np.testing.assert_equal(packable.answers(packed), packable.answers(model))
    assert is_classifier(packed) == is_classifier(model)
    assert is_regressor(packed) == is_regressor(model)
    for name in ("classes_", "n_features_in_", "feature_names_in_", "shape_"):
        np.testing.assert_equal(getattr(packed, name, None), getattr(model, name, None))
    if hasattr(model, "score"):
        assert packed.score(X, y) == model.score(X, y)
    assert hasattr(packed, "transform") == hasattr(model, "transform")
    if hasattr(model, "transform"):
        assert list(packed.get_feature_names_out()) == list(model.get_feature_names_out())


def size(model):
    return len(pickle.dumps(model))


@pytest.mark.parametrize("name", ["forest", "regressor", "blend", "blended regressor"])
def test_a_packed_model_is_smaller_and_stays_so_when_it_is_packed_or_fitted_again(case, name):
    model, X, y = case(name)
    packed = pack(model)
    assert size(packed) < 0.9 * size(model)
    for again in (pack(packed), clone(packed).fit(X, y), pack(model).fit(X, y)):
        np.testing.assert_array_equal(again.predict(X), model.predict(X))
        assert size(again) == pytest.approx(size(packed), rel=0.02)


def test_a_cascade_stores_its_trees_compactly_from_the_start():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 4)), rng.integers(3, size=2000)
    forest = ForestClassifier(10, bootstrap=False, random_state=0)
    cascade = DeepForestClassifier(forests=[forest], cv=None, max_levels=1).fit(X, y)
    assert size(cascade) < 0.45 * size(forest.fit(X, y))


@pytest.mark.parametrize(
    "ask",
    [
        lambda packed, X: packed.apply(X),
        lambda packed, X: packed.describe(),
        lambda packed, X: proximities(packed, X),
        lambda packed, X: contributions(packed, X),
    ],
)
def test_what_needs_the_leaves_asks_for_the_original(case, ask):
    model, X, _ = case("forest")
    with pytest.raises(TypeError, match="packed.*original"):
        ask(pack(model), X)


@pytest.mark.parametrize("name", ["forest", "cascade", "siamese"])
@pytest.mark.parametrize(
    "wrap",
    [
        CalibratedClassifierCV,
        lambda model: CalibratedClassifierCV(model, method="isotonic"),
        lambda model: TunedThresholdClassifierCV(model, cv="prefit", refit=False, thresholds=10),
        lambda model: TunedThresholdClassifierCV(model, cv=2, thresholds=10),
    ],
)
def test_calibration_and_thresholds_come_out_as_for_the_original(case, name, wrap):
    model, X, y = case(name)
    ours, theirs = (wrap(FrozenEstimator(each)).fit(X, y) for each in (pack(model), model))
    np.testing.assert_array_equal(ours.predict_proba(X), theirs.predict_proba(X))
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize(
    ("name", "scoring"),
    [("forest", "roc_auc"), ("cascade", "neg_log_loss"), ("regressor", "neg_mean_absolute_error")],
)
def test_scorers_and_inspection_see_no_difference(case, name, scoring):
    model, X, y = case(name)

    def findings(model):
        shuffled = permutation_importance(model, X, y, n_repeats=1, random_state=0)
        return [
            get_scorer(scoring)(model, X, y),
            shuffled.importances,
            partial_dependence(model, X, ["age"], custom_values={"age": [20.0, 60.0]}).average,
            cross_val_score(model, X, y, scoring=scoring, cv=2),
        ]

    np.testing.assert_equal(findings(pack(model)), findings(model))


def test_a_new_fit_keeps_the_splitter_and_scorer_and_passes_groups_on(case):
    _, X, y = case("oblique")
    groups = np.arange(len(y)) % 6
    options = {"cv": GroupKFold(2), "scoring": get_scorer("f1_macro"), "random_state": 0}
    model = DeepForestClassifier(2, max_levels=1, **options)
    expected = model.fit_transform(X, y, groups=groups)
    packed = clone(pack(model))
    np.testing.assert_array_equal(packed.fit_transform(X, y, groups=groups), expected)
    np.testing.assert_array_equal(packed.predict_proba(X), model.predict_proba(X))


def test_a_spent_generator_of_folds_is_left_out(case):
    _, X, y = case("oblique")
    folds = GroupKFold(2).split(X, groups=X[:, 0])
    model = DeepForestClassifier(2, max_levels=1, cv=folds).fit(X, y)
    packed = pickle.loads(pickle.dumps(pack(model)))
    np.testing.assert_array_equal(packed.predict_proba(X), model.predict_proba(X))


def test_columns_are_checked_by_name(case):
    model, X, _ = case("cascade")
    with pytest.raises(ValueError, match="out of order"):
        pack(model).transform(X[X.columns[::-1]])


def test_the_choice_of_pandas_output_is_kept(case):
    _, X, y = case("cascade")
    model = DeepForestClassifier(2, max_levels=1).set_output(transform="pandas").fit(X, y)
    assert pack(model).transform(X).equals(model.transform(X))


@parametrize_with_checks(
    [clone(pack(ForestClassifier(3, random_state=0).fit([[0], [1]], [0, 1])))],
    expected_failed_checks=lambda model: {
        "check_sample_weight_equivalence_on_dense_data": "A bootstrap draws otherwise."
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "make",
    [
        lambda splits: ForestClassifier(2, splits),
        lambda splits: MultiGrainedScanner((8, 8), [6], n_estimators=2, splits=splits),
        lambda splits: ImageForestClassifier((8, 8), n_estimators=2, splits=splits),
    ],
)
def test_a_users_function_is_left_out_and_a_new_fit_says_so(case, make):
    _, X, y = case("scanner")
    model = make(Projections(lambda X, y, rng: np.eye(X.shape[1]))).fit(X, y)
    packed = pickle.loads(pickle.dumps(pack(model)))
    method = "transform" if hasattr(model, "transform") else "predict_proba"
    np.testing.assert_array_equal(getattr(packed, method)(X), getattr(model, method)(X))
    with pytest.raises(ValueError, match="left out"):
        clone(packed).fit(X, y)


@pytest.mark.parametrize("kind", [ForestClassifier, MultiGrainedScanner, ImageForestClassifier])
def test_an_unfitted_model_is_refused(kind):
    with pytest.raises(NotFittedError):
        pack(kind())


@pytest.mark.parametrize(
    ("file", "name", "transforms"),
    [("format-1", "packed regressor", False), ("format-1", "packed cascade", True)],
)
def test_a_packed_model_of_an_earlier_release_is_an_estimator_too(file, name, transforms):
    pickles = pickle.loads(gzip.decompress((SAVED / f"{file}.pkl.gz").read_bytes()))
    packed, _, X, _ = pickle.loads(pickles[name])
    assert packed.score(X, packed.predict(X)) == 1
    assert packed.n_features_in_ == X.shape[1]
    assert hasattr(packed, "transform") == transforms
    with pytest.raises(ValueError, match="FrozenEstimator"):
        packed.fit(X, packed.predict(X))
    assert len(packed.predict(X)) == len(X)
