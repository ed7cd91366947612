"""Images and series as they come, the rule for flat ones, and sizes that cannot be met."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits

from dfresearch import (
    ImageForestClassifier,
    MultiGrainedScanner,
    SiameseDeepForest,
    TransferDeepForest,
    draw_pairs,
    pack,
)
from dfresearch.preprocessing import DomainAligner, EdgeHistograms, ImageCodes, PairFeatures
from dfresearch.splits import Oblique

DIGITS, Y = (part[:120] for part in load_digits(return_X_y=True))
GREY = DIGITS.reshape(-1, 8, 8)
COLOUR = GREY[..., None] * np.random.default_rng(0).uniform(0.5, 1, (120, 1, 1, 3))
IMAGES = {"grey": GREY, "colour": COLOUR, "colour first": np.moveaxis(COLOUR, 3, 1)}

FOREST = ImageForestClassifier(n_estimators=4, shift=0, random_state=0)
SCANNER = MultiGrainedScanner(n_estimators=2, max_windows=500, random_state=0)
TRANSFER = TransferDeepForest(3, n_rounds=1, random_state=0)
SIAMESE = SiameseDeepForest(3, max_levels=1, random_state=0)
CODES = ImageCodes(n_components=5, random_state=0)


def flat(X):
    return X.reshape(len(X), -1)


def fitted(model, X, y=Y, **params):
    extra = {"X_target": X + 1} if isinstance(model, TransferDeepForest | DomainAligner) else {}
    return clone(model).set_params(**params).fit(X, y, **extra)


def answer(model, X):
    return getattr(model, "predict_proba", getattr(model, "transform", None))(X)


def waves(n_channels, n=200):
    """A wave lies anywhere in the first channel or in the last, which is the class."""
    rng = np.random.default_rng(0)
    y, t = np.arange(n) % 2, np.arange(60) - rng.uniform(10, 50, (n, 1))
    X = 0.3 * rng.normal(size=(n, n_channels, 60))
    X[np.arange(n), -y] += 2 * np.exp(-((t / 8) ** 2)) * np.sin(t)
    return X, y


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("images", IMAGES.values(), ids=IMAGES)
@pytest.mark.parametrize("model", [FOREST, SCANNER, TRANSFER, CODES, EdgeHistograms()])
def test_images_give_the_model_of_their_flat_rows_and_shape(model, images):
    whole, told = fitted(model, images), fitted(model, flat(images), shape=images.shape[1:])
    assert whole.shape_ == told.shape_ == images.shape[1:]
    assert_array_equal(answer(whole, flat(images)), answer(told, images))
    with pytest.raises(ValueError, match=r"Rows have shape \(4, 16"):
        answer(told, images.reshape(120, 4, 16, -1))


@pytest.mark.parametrize("model", [FOREST, SCANNER, TRANSFER, CODES, DomainAligner()])
def test_a_shape_that_contradicts_the_rows_is_refused(model):
    with pytest.raises(ValueError, match=r"has shape \(8, 8\), but shape=\(4, 16\)"):
        fitted(model, GREY, shape=(4, 16))


def test_channels_first_are_aligned_and_described_as_channels_last_are():
    first = IMAGES["colour first"]
    aligned, target = DomainAligner().align(first, 2 * np.roll(first, 1, axis=3))
    expected = DomainAligner().align(COLOUR, 2 * np.roll(COLOUR, 1, axis=2))[0]
    assert_allclose(np.moveaxis(aligned, 1, 3), expected)
    assert target.shape == first.shape
    assert_allclose(EdgeHistograms().fit_transform(first), EdgeHistograms().fit_transform(COLOUR))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_channels", [2, 3, 12])
@pytest.mark.parametrize("axis", [0, 1])
def test_the_image_forest_reads_series_whatever_the_units_of_their_channels(n_channels, axis):
    X, y = waves(n_channels)
    X = X * np.geomspace(1, 1e4, n_channels)[:, None] + 500 * np.arange(n_channels)[:, None]
    X = np.moveaxis(X, 1, 1 + axis)
    model = fitted(FOREST, X[:100], y[:100], window=10)
    assert (model.shape_, model.channel_axis_) == (X.shape[1:], axis)
    assert model.score(X[100:], y[100:]) > 0.9
    assert_array_equal(pack(model).predict_proba(X[:5]), model.predict_proba(X[:5]))


def test_the_scanner_slides_along_the_steps_of_a_series():
    X, y = waves(3)
    told = fitted(SCANNER, flat(X), y, shape=(3, 60), channel_axis=0)
    assert_array_equal(fitted(SCANNER, X, y).transform(X), told.transform(X))


def test_a_series_is_aligned_value_by_value_and_not_as_an_image():
    X, y = waves(3)
    by_column = DomainAligner(None).align(flat(X), flat(X[::-1]) ** 3)[0]
    assert_array_equal(flat(DomainAligner().align(X, X[::-1] ** 3)[0]), by_column)
    assert fitted(TRANSFER, X, y).shape_ == (3, 60)


@pytest.mark.parametrize("rows", [*IMAGES.values(), waves(3, 120)[0]], ids=[*IMAGES, "series"])
def test_pairs_keep_the_shape_of_their_objects(rows):
    pairs, dissimilar = draw_pairs(rows, Y, 80, random_state=0)
    assert pairs.shape == (80, 2, *rows.shape[1:])
    model = fitted(SIAMESE, pairs, dissimilar)
    assert model.shape_ == rows.shape[1:]
    has_edges = rows.shape[1:] != (3, 60)
    flat_pairs = pairs.reshape(80, 2, -1)
    told = fitted(SIAMESE, flat_pairs, dissimilar, shape=model.shape_ if has_edges else None)
    assert_array_equal(model.predict_proba(pairs), told.predict_proba(flat_pairs))


def test_pairs_of_images_can_differ_in_colour_alone():
    hue = np.arange(120) % 3
    images = GREY[..., None] * np.eye(3)[hue][:, None, None]
    train, test = (draw_pairs(images[k::2], hue[k::2], 100, random_state=0) for k in (0, 1))
    assert clone(SIAMESE).fit(*train).score(*test) > 0.95


@pytest.mark.parametrize(
    "model, name",
    [(model, "colour") for model in (FOREST, CODES, SCANNER, TRANSFER, DomainAligner())]
    + [(model, "grey") for model in (SCANNER, TRANSFER, DomainAligner())],
)
def test_flat_images_are_not_read_as_something_else_in_silence(model, name):
    X = flat(IMAGES[name])
    with pytest.warns(UserWarning) as caught:
        assumed = fitted(model, X)
    (message,) = (str(warning.message) for warning in caught)
    assert f"such as {IMAGES[name].shape[1:]}" in message
    assert assumed.shape_ in [None, X.shape[1:]] and f"set shape={assumed.shape_}." in message
    with warnings.catch_warnings(action="error"):
        confirmed = fitted(model, X, shape=assumed.shape_)
    assert_array_equal(answer(assumed, X), answer(confirmed, X))


@pytest.mark.filterwarnings("error")
def test_flat_rows_get_a_shape_by_their_length_alone():
    assert fitted(FOREST, DIGITS).shape_ == fitted(CODES, DIGITS).shape_ == (8, 8)
    assert fitted(FOREST, DIGITS[:, :56]).shape_ == fitted(SCANNER, DIGITS[:, :56]).shape_ == (56,)
    assert fitted(TRANSFER, DIGITS[:, :49]).shape_ is None


@pytest.mark.parametrize("model", [ImageForestClassifier(), MultiGrainedScanner((8, 8))])
def test_thousands_of_classes_are_refused_with_their_size(model):
    X = np.random.default_rng(0).integers(256, size=(10_000, 8, 8), dtype=np.uint8)
    with pytest.raises(MemoryError, match=r"5,000 classes, .* 10,000 rows would need about \d"):
        model.fit(X, np.arange(10_000) // 2)


@pytest.mark.parametrize(
    "model, name",
    [(TRANSFER, name) for name in ("align", "smooth", "edges", "as_printed")]
    + [(SIAMESE, "as_printed"), (EdgeHistograms(), "upright")],
)
def test_text_is_no_flag(model, name):
    subject = 'align, unless "auto",' if name == "align" else name
    with pytest.raises(ValueError, match=f"^{subject} must be True or False"):
        fitted(model, GREY, **{name: "False"})


@pytest.mark.parametrize(
    "model, name",
    [(model, "n_estimators") for model in (FOREST, SCANNER, TRANSFER, SIAMESE)]
    + [(TRANSFER, "n_rounds"), (TRANSFER, "max_levels"), (FOREST, "shift"), (CODES, "shift")]
    + [(EdgeHistograms(), "cells")],
)
def test_absurd_counts_are_refused_by_name_and_limit(model, name):
    with pytest.raises(ValueError, match=rf"{name}.* to [\d,]+; got 1000000000000"):
        fitted(model, GREY, **{name: 10**12})


def test_too_many_pairs_are_refused():
    with pytest.raises(ValueError, match="n_pairs must be an integer from 1 to 100,000,000"):
        draw_pairs(DIGITS, Y, 10**12)
    with pytest.raises(MemoryError, match="n_pairs=100,000,000 would need"):
        draw_pairs(np.zeros((4, 10**5)), [0, 0, 1, 1], 10**8)


def test_oblique_splits_refuse_gaps_in_new_rows_too():
    rows, gaps = DIGITS[:, :16], np.where(DIGITS == 3, np.nan, DIGITS)[:, :16]
    pairs, dissimilar = draw_pairs(rows, Y, 60, random_state=0)
    siamese = fitted(SIAMESE, pairs, dissimilar, splits=Oblique())
    for call in [
        lambda: fitted(SCANNER, rows, shape=(2, 8), splits=Oblique()).transform(gaps),
        lambda: fitted(TRANSFER, rows, splits=Oblique()).predict(gaps),
        lambda: siamese.predict(np.stack([gaps, rows], axis=1)),
        lambda: pack(siamese).predict(np.stack([gaps, rows], axis=1)),
        lambda: siamese.kneighbors(gaps, rows),
    ]:
        with pytest.raises(ValueError, match="Oblique splits cannot take NaN"):
            call()


def test_polars_tables_are_aligned_and_paired_as_pandas_ones_are():
    columns = {"x": [2.0, 3.0, 1.0, 4.0], "c": [*"abab"]}
    ours, theirs = pd.DataFrame(columns), pl.DataFrame(columns)
    aligned, target = DomainAligner().align(theirs, theirs.with_columns(pl.col("x") * 10))
    assert aligned.to_dict("list") == target.to_dict("list") == columns | {"x": [20, 30, 10, 40]}
    rows = [
        PairFeatures("order-free").fit_transform(draw_pairs(X, [0, 1, 0, 1], 6, random_state=0)[0])
        for X in (ours, theirs)
    ]
    assert_array_equal(*rows)
