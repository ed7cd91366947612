"""Dates and durations are ordered numbers, in whatever form they come."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator
from sklearn.base import clone

from dfresearch import (
    BlendedForestRegressor,
    DeepForestRegressor,
    ForestClassifier,
    ForestRegressor,
    SiameseDeepForest,
    StackedClassifier,
    TransferDeepForest,
    TreeClassifier,
    draw_pairs,
    pack,
)
from dfresearch.importance import contributions, permutation_importance
from dfresearch.io import load, save, to_onnx
from dfresearch.preprocessing import DomainAligner
from dfresearch.proximity import ProximityImputer, proximities

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG = np.random.default_rng(0)
DAYS, MINUTES = RNG.integers(-400, 20_000, 150), RNG.integers(24 * 60, size=150)
GAPS = np.arange(150) % 25 == 3
DAY_SECONDS, CLOCK_SECONDS = (np.where(GAPS, np.nan, n) for n in (86_400 * DAYS, 60 * MINUTES))
DATES = pd.Series(pd.to_datetime(DAY_SECONDS, unit="s"))
SPANS = pd.Series(pd.to_timedelta(CLOCK_SECONDS, unit="s"))
CLOCKS = (pd.Timestamp(0) + SPANS).dt.time
ZONED = DATES.dt.tz_localize("UTC").dt.tz_convert("America/New_York")
NOISE = RNG.normal(size=150)
Y = np.sin(DAYS / 3000) + np.sin(MINUTES / 200)


def table(when):
    return pd.DataFrame({"when": when, "noise": NOISE})


def through_csv(column):
    return pd.read_csv(io.StringIO(table(column).to_csv(index=False))).assign(noise=NOISE)


def arrow_in_pandas(column):
    return pa.Table.from_pandas(table(column)).to_pandas(types_mapper=pd.ArrowDtype)


DATE_FORMS = {
    **{unit: table(DATES.dt.as_unit(unit)) for unit in ("s", "ms", "us", "ns")},
    "zoned": table(ZONED),
    "dates": table(DATES.dt.date),
    "objects": table(DATES.astype(object)),
    "periods": table(DATES.dt.to_period("D")),
    "text": through_csv(DATES),
    "text with offsets": through_csv(ZONED),
    "text with T and Z": table(DATES.dt.strftime("%Y-%m-%dT%H:%M:%SZ")),
    "polars": pl.from_pandas(table(DATES)).cast({"when": pl.Date}),
    "polars, zoned": pl.from_pandas(table(ZONED)),
    "polars text": pl.from_pandas(through_csv(DATES)),
    "arrow": pa.Table.from_pandas(table(ZONED)),
    "arrow in pandas": arrow_in_pandas(DATES.dt.date),
    "arrow in pandas, zoned": arrow_in_pandas(ZONED),
}
DURATION_FORMS = {
    **{unit: table(SPANS.dt.as_unit(unit)) for unit in ("s", "ns")},
    "objects": table(SPANS.astype(object)),
    "text": through_csv(SPANS),
    "ISO text": table(SPANS.map(pd.Timedelta.isoformat, na_action="ignore")),
    "clocks": table(CLOCKS),
    "clock text": through_csv(CLOCKS),
    "hours and minutes": table(through_csv(CLOCKS).when.str[:5]),
    "polars": pl.from_pandas(table(SPANS)),
    "polars clocks": pl.from_arrow(pa.Table.from_pandas(table(CLOCKS))),
    "arrow in pandas": arrow_in_pandas(SPANS),
    "arrow clocks in pandas": arrow_in_pandas(CLOCKS),
}
CASES = [(DAY_SECONDS, DATE_FORMS, name) for name in DATE_FORMS]
CASES += [(CLOCK_SECONDS, DURATION_FORMS, name) for name in DURATION_FORMS]
every_form = pytest.mark.parametrize("seconds, forms, name", CASES, ids=[case[2] for case in CASES])
FOREST = ForestRegressor(5, random_state=0)


@every_form
def test_each_form_is_its_seconds_in_fit_and_in_predict(seconds, forms, name):
    expected = clone(FOREST).fit(table(seconds), Y).predict(table(seconds))
    model = clone(FOREST).fit(forms[name], Y)
    for X in forms.values():
        assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.predict(forms[name][:1]), expected[:1])
    assert_array_equal(model.predict(forms[name][3:4]), expected[3:4])  # A gap.


@pytest.mark.parametrize(
    "model",
    [
        DeepForestRegressor(3, max_levels=2, random_state=0),
        BlendedForestRegressor(3, max_levels=2, cv=2, random_state=0),
        TransferDeepForest(3, n_rounds=1, random_state=0),
        StackedClassifier([ForestClassifier(3)], random_state=0),
    ],
)
@pytest.mark.parametrize("name", ["zoned", "text", "polars"])
def test_every_model_reads_dates_and_keeps_them_when_stored(model, name, tmp_path):
    def fitted(X):
        target = {"X_target": X} if isinstance(model, TransferDeepForest) else {}
        return clone(model).fit(X, 1 * (Y > 0), **target)

    expected = fitted(table(DAY_SECONDS)).predict(table(DAY_SECONDS))
    model = fitted(DATE_FORMS[name])
    save(model, tmp_path / "model")
    for stored in (model, load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(stored.predict(table(DATES)), expected)


def test_fractions_of_a_second_do_not_depend_on_the_unit():
    times = pd.Series(pd.Timestamp("2024-05-06") + pd.to_timedelta(7 * MINUTES, unit="us"))
    forms = [table(times.dt.as_unit("us")), table(times.dt.as_unit("ns")), through_csv(times)]
    trees = [TreeClassifier().fit(X[["when"]], MINUTES % 2) for X in forms]
    for tree in trees:
        assert tree.score(forms[0][["when"]], MINUTES % 2) == 1
        assert_array_equal(tree.describe().threshold, trees[0].describe().threshold)


def test_arrays_of_dates_fit_too():
    expected = clone(FOREST).fit(DAY_SECONDS[:, None], Y).predict(DAY_SECONDS[:, None])
    for X in (DATES.to_numpy()[:, None], DATES.to_numpy(object)[:, None]):
        assert_array_equal(clone(FOREST).fit(X, Y).predict(X), expected)


@pytest.mark.parametrize(
    "spelling",
    ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%b %d, %Y", "%d-%b-%y", "%B %Y", "%G-W%V", "%I:%M %p"]
    + ["%Y%m%d", "%d/%m/%Y %H:%M", "%a, %d %b %Y %H:%M EST"],
)
def test_other_spellings_are_refused_by_name_unless_declared(spelling):
    text = (DATES + SPANS).dt.strftime(spelling)
    with pytest.raises(ValueError, match="'when' looks like dates or times.*to_datetime"):
        clone(FOREST).fit(table(text), Y)
    declared = clone(FOREST).fit(table(text.astype("category")), Y)
    assert declared.predict(table(text)).shape == Y.shape


@pytest.mark.parametrize("text", [through_csv(DATES).when, through_csv(CLOCKS).when])
def test_a_stray_cell_among_times_is_named(text):
    stray = table(text.mask(text.index == 7, "never"))
    with pytest.raises(ValueError, match="'when'.*'never'"):
        clone(FOREST).fit(stray, Y)
    with pytest.raises(ValueError, match="'when'.*'never'"):
        clone(FOREST).fit(table(text), Y).predict(stray)


@pytest.mark.parametrize("old", range(3))
@pytest.mark.parametrize("n_rows", [1, 150])
def test_dates_durations_and_numbers_do_not_stand_for_each_other(old, n_rows):
    tables = [table(column).assign(sex="F") for column in (DATES, SPANS, DAY_SECONDS)]
    model = clone(FOREST).fit(tables.pop(old), Y)
    for X in tables:
        with pytest.raises(ValueError, match="Column 'when' should hold"):
            model.predict(X[:n_rows])


def test_questions_and_explanations_show_dates():
    X = pd.DataFrame({"when": ["2020-01-01", "2020-01-03"], "for": ["01:00", "02:00"]})
    trees = [TreeClassifier().fit(X[[name]], [0, 1]) for name in X]
    questions = [tree.describe().question[0] for tree in trees]
    assert questions == ["when ≤ 2020-01-02 00:00:00", "for ≤ 0 days 01:30:00"]
    assert contributions(trees[0], X[["when"]]).rows.when[1] == pd.Timestamp("2020-01-03")


@pytest.mark.parametrize("name", ["text", "polars, zoned"])
def test_what_is_built_on_a_forest_sees_the_seconds(name):
    def answers(X):
        forest = ForestRegressor(30, random_state=0).fit(X, Y)
        importance = permutation_importance(forest, X, Y, random_state=0).importances
        close = proximities(forest, X).toarray()
        return importance, close, contributions(forest, X).values, pack(forest).predict(X)

    for ours, expected in zip(answers(DATE_FORMS[name]), answers(table(DAY_SECONDS)), strict=True):
        assert_array_equal(ours, expected)


def test_an_onnx_model_takes_the_seconds():
    forest = clone(FOREST).fit(DATE_FORMS["text"], Y)
    (answers,) = ReferenceEvaluator(to_onnx(forest)).run(None, {"X": table(DAY_SECONDS).to_numpy()})
    assert_allclose(answers, forest.predict(table(DATES)))


@every_form
def test_the_imputer_fills_times_with_times(seconds, forms, name):
    imputer = ProximityImputer(ForestRegressor(10), n_iter=1, random_state=0)
    X, expected = forms[name], clone(imputer).fit_transform(table(seconds), Y).when
    filled = imputer.fit_transform(X, Y)
    assert type(filled) is type(X)
    when = filled.when if isinstance(X, pd.DataFrame) else filled.to_pandas().when
    if name in ("s", "ms", "us", "ns", "zoned", "polars, zoned", "arrow"):
        assert when.dtype == (X if isinstance(X, pd.DataFrame) else X.to_pandas()).when.dtype
    if forms is DATE_FORMS:
        when = pd.to_datetime(when, utc=True) - pd.Timestamp(0, tz="UTC")
    assert_array_equal(when.dt.total_seconds()[~GAPS], seconds[~GAPS])
    assert_allclose(when.dt.total_seconds(), expected, 0, 86_400 if name == "polars" else 1)


@pytest.mark.parametrize("name", ["zoned", "text", "polars", "dates"])
def test_pairs_and_galleries_may_have_dates(name):
    def distances(X, gallery):
        pairs = draw_pairs(X, DAYS > 10_000, 100, random_state=0)
        model = SiameseDeepForest(3, max_levels=1, random_state=0).fit(*pairs)
        return model.pairwise_distances(X[:9], gallery)

    expected = distances(table(DAY_SECONDS), table(DAY_SECONDS))
    assert_array_equal(distances(DATE_FORMS[name], table(DATES)), expected)


def test_aligned_rows_and_their_target_can_go_to_one_model():
    source, target = DomainAligner().align(table(DATES), table(DATES + pd.Timedelta(days=9000)))
    model = clone(FOREST).fit(source, Y)
    assert model.score(target, Y) == pytest.approx(model.score(source, Y))
