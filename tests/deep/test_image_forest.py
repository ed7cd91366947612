"""The recipe for small images."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from dfresearch import ImageForestClassifier
from dfresearch.deep.image_forest import fit_forms, read_forms
from dfresearch.splits import Patch

X, y = load_digits(return_X_y=True)


def small(shape=None, **more):
    return ImageForestClassifier(shape, **{"n_estimators": 6, "random_state": 0, **more})


@parametrize_with_checks(
    [ImageForestClassifier(n_estimators=2, n_components=30)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeating a row changes the windows drawn"
    },
)
def test_image_forest_follows_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize(("n", "atol"), [(400, 1e-8), (5100, 0.03)])
def test_forms_equal_kernel_ridge_at_once_and_in_blocks(degree, n, atol):
    rng = np.random.RandomState(0)
    Z = np.c_[np.ones(n + 100), rng.normal(size=(n + 100, 9)) / 3]
    targets, weight = np.c_[Z[:, 1] * Z[:, 2], np.sin(Z[:, 3])], rng.uniform(0.5, 2, n)
    forms = fit_forms(Z[:n], targets[:n], 0.1 / weight, degree, rng)
    ridge = KernelRidge(0.1, kernel="poly", degree=degree, gamma=1, coef0=1)
    expected = ridge.fit(Z[:n, 1:], targets[:n], weight).predict(Z[n:, 1:])
    assert np.abs(read_forms(forms, Z[n:]) - expected).mean() < atol


def test_defaults_beat_an_svm_on_few_digits():
    ours = ImageForestClassifier(random_state=0).fit(X[:100], y[:100]).score(X[100:], y[100:])
    assert ours > SVC(C=10).fit(X[:100], y[:100]).score(X[100:], y[100:]) + 0.02


@pytest.mark.parametrize(("factor", "offset"), [(2.0**-100, 0), (2.0**900, 0), (1, -1000)])
def test_the_range_of_the_pixels_does_not_matter(factor, offset):
    moved = X[:200] * factor + offset
    expected = small().fit(X[:100], y[:100]).predict_proba(X[:200])
    np.testing.assert_allclose(small().fit(moved[:100], y[:100]).predict_proba(moved), expected)


@pytest.mark.parametrize("shape", [(40,), (17, 9), (10, 10, 3), (3, 10, 10), (6, 6, 6), (50, 50)])
@pytest.mark.parametrize("cue", ["texture", "brightness"])
def test_any_shape_learns_texture_and_brightness(shape, cue):
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    images = rng.normal(size=(60, *shape))
    if cue == "texture":
        along = np.indices(shape)[np.argmax(shape)]
        for image, label in zip(images, labels, strict=True):  # Fine or coarse stripes, any phase.
            image += 3 * np.sin(along * [0.8, 2.4][label] + rng.uniform(0, 2 * np.pi))
    else:
        images[1::2] += 1
    rows = images.reshape(60, -1)
    assert small(shape, shift=0).fit(rows[:40], labels[:40]).score(rows[40:], labels[40:]) >= 0.9


def test_flat_images_are_told_apart_by_colour():
    rows = np.tile(np.eye(3), (4, 36))
    assert small((6, 6, 3)).fit(rows, [7, 20, -3] * 4).predict(rows[:3]).tolist() == [7, 20, -3]


def test_shifted_copies_teach_shifted_images():
    images = np.pad(X[:300].reshape(-1, 8, 8), [(0, 0), (4, 4), (4, 4)])
    rows, moved = images.reshape(300, -1), np.roll(images, 3, axis=2).reshape(300, -1)
    plain, shifted = (small(shift=s).fit(rows[:80], y[:80]).score(moved, y[:300]) for s in (0, 3))
    assert shifted > plain + 0.2


def test_threads_pickling_and_rows_of_weight_zero_change_nothing():
    expected = small().fit(X[:100], y[:100]).predict_proba(X)
    model = small(n_jobs=2).fit(X[:150], y[:150], np.arange(150) < 100)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)


def test_constant_images_and_one_class_give_the_class_shares():
    shares = small().fit(np.ones((5, 16)), list("aabbb")).predict_proba(X[:1, :16])
    np.testing.assert_allclose(shares, [[0.4, 0.6]], atol=1e-5)
    assert small().fit(X[:1], [7]).predict(X[:2]).tolist() == [7, 7]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": (7, 7)}, "needs 49 columns, but X has 64"),
        ({"window": 9}, r"\(9, 9\) does not fit in shape \(8, 8\)"),
        ({"lam": 0}, "lam"),
        ({"degree": 3}, "degree"),
        ({"shift": -1}, "shift"),
        ({"splits": Patch((8, 8))}, "do not apply"),
    ],
)
def test_bad_settings_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        small(**change).fit(X[:20], y[:20])


def test_nan_is_refused_and_the_imputer_named():
    with pytest.raises(ValueError, match="ProximityImputer"):
        small().fit(np.where(X == 3, np.nan, X), y)
