"""The transformers on their own. The estimators' tests cover what they compute."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from dfresearch import (
    ForestClassifier,
    ImageForestClassifier,
    SiameseDeepForest,
    TransferDeepForest,
    draw_pairs,
)
from dfresearch.preprocessing import DomainAligner, EdgeHistograms, ImageCodes, PairFeatures

X, Y = (part[:400] for part in load_digits(return_X_y=True))


@pytest.mark.filterwarnings("ignore:Without X_target")
@parametrize_with_checks([DomainAligner(), ImageCodes(n_components=3)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_pair_features_let_an_svm_compare_pairs_in_either_order():
    pairs, dissimilar = draw_pairs(X, Y, 400, random_state=0)
    model = make_pipeline(PairFeatures(random_state=0), SVC())
    assert cross_val_score(model, pairs, dissimilar, cv=2).mean() > 0.85
    features = model.fit(pairs, dissimilar)[0]
    assert_array_equal(features.transform(pairs), features.transform(pairs[:, ::-1]))
    assert len(features.get_feature_names_out()) == features.transform(pairs).shape[1]


def test_pair_features_do_not_carry_shuffled_labels_into_the_training_rows():
    rng = np.random.default_rng(0)
    pairs, noise = rng.normal(size=(300, 2, 30)), rng.integers(2, size=300)
    features = PairFeatures(random_state=0)
    honest, leaky = features.fit_transform(pairs, noise), features.transform(pairs)
    scores = [cross_val_score(SVC(), Z[:, -22:], noise).mean() for Z in (honest, leaky)]
    assert scores[0] < 0.6 < 0.7 < scores[1]


def test_plain_pair_features_are_as_by_hand_and_need_no_labels():
    pairs = np.array([[[1, 5], [4, 2]]], np.uint8)
    assert PairFeatures("order-free").fit_transform(pairs).tolist() == [[3, 3, 1, 2]]
    assert PairFeatures("concatenated").fit_transform(pairs).tolist() == [[1, 5, 4, 2]]
    with pytest.raises(ValueError, match="requires y"):
        PairFeatures().fit(pairs)


def test_aligning_lets_an_svm_read_other_units_alone_or_in_a_pipeline():
    flowers, y = load_iris(return_X_y=True)
    inches = flowers[1::2] / 2.54
    source, target = DomainAligner().align(flowers[::2], inches)
    assert_array_equal(target, inches)
    plain, aligned = (SVC().fit(Z, y[::2]).score(inches, y[1::2]) for Z in (flowers[::2], source))
    assert plain < 0.5 and aligned > 0.9
    model = make_pipeline(DomainAligner(), SVC())
    model.fit(flowers[::2], y[::2], domainaligner__X_target=inches)
    assert model.score(inches, y[1::2]) == aligned


def test_aligning_a_table_keeps_its_text_gaps_and_index_and_changes_no_input():
    source = pd.DataFrame({"x": [2, np.nan, 1], "c": [*"abc"]}, index=[7, 8, 9])
    target, before = pd.DataFrame({"x": [10, 20], "c": [*"zz"]}), source.copy()
    aligned, same = DomainAligner().align(source, target)
    pd.testing.assert_frame_equal(aligned, source.assign(x=[20, np.nan, 10]))
    assert same.equals(target) and source.equals(before)
    with pytest.raises(ValueError, match="X_target cannot be read like X"):
        DomainAligner().align(source, target[["c", "x"]])
    with pytest.warns(UserWarning, match="nothing to align"):
        DomainAligner().fit(source)


def test_edges_point_across_a_ramp_ignore_contrast_and_describe_each_image_alone():
    ramp = np.tile(np.arange(8.0), 8)[None]
    by_direction = EdgeHistograms(cells=1).fit_transform(ramp)[0] ** 2
    assert_allclose(by_direction, np.array([1, 0.25, 0, 0, 0, 0, 0, 0.25]) / 1.5, atol=1e-12)
    edges = EdgeHistograms(upright=True).fit(X)
    assert_allclose(edges.transform(3 * X[:5]), edges.transform(X)[:5], atol=1e-6)


@pytest.mark.parametrize(
    "sorter", [None, ForestClassifier(4, max_depth=4), ExtraTreesClassifier(4, max_depth=4)]
)
def test_image_codes_take_any_sorter(sorter):
    model = make_pipeline(ImageCodes(sorter=sorter, random_state=0), SVC()).fit(X[:200], Y[:200])
    assert model.score(X[200:], Y[200:]) > 0.85
    assert np.isfinite(model[0].transform(0 * X[:1])).all()  # No window has a shape.


@pytest.mark.parametrize(
    ("transformer", "rows", "message"),
    [
        (EdgeHistograms(), X[:, :60], "needs 49 columns"),
        (EdgeHistograms((64,)), X, "height and a width"),
        (EdgeHistograms(power=2), X, "power"),
        (EdgeHistograms(), np.where(X == 3, np.nan, X), "cannot take NaN"),
        (ImageCodes(sorter=SVC()), X, "sorter needs"),
        (PairFeatures(), X, r"\(pairs, 2, features\)"),
    ],
)
def test_bad_input_is_named(transformer, rows, message):
    with pytest.raises(ValueError, match=message):
        transformer.fit(rows, Y % 2)


def test_the_estimators_do_not_mind_if_transformers_are_told_to_give_dataframes():
    pairs, dissimilar = draw_pairs(X, Y, 60, random_state=0)
    for model, rows, y, extra in [
        (SiameseDeepForest(2), pairs, dissimilar, {}),
        (TransferDeepForest(2, shape=(8, 8), n_rounds=1), X[:60], Y[:60], {"X_target": X[60:99]}),
        (ImageForestClassifier(n_estimators=2), X[:60], Y[:60], {}),
    ]:
        expected = model.set_params(random_state=0).fit(rows, y, **extra).predict_proba(rows)
        with sklearn.config_context(transform_output="pandas"):
            assert_array_equal(clone(model).fit(rows, y, **extra).predict_proba(rows), expected)
