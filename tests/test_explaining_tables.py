"""Proximities and importances on the tables that users bring, and on arguments out of range."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from dfresearch import DeepForestClassifier, ForestClassifier, ForestRegressor, checks
from dfresearch.importance import contributions, importance_map, permutation_importance
from dfresearch.proximity import ProximityImputer, embed, outlier_scores, proximities, quantiles

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 4))
TARGET = X[:, 0] + X[:, 1]
LABELS = np.where(TARGET > 0, "yes", "no")
WHOLE = pd.DataFrame(
    {
        "size": X[:, 0].astype(np.float32),
        "grade": pd.cut(X[:, 1], [-9, -0.5, 0.5, 9], labels=["low", "mid", "high"]),
        "town": np.array(["Ulm", "Bonn", "Kiel"])[rng.integers(3, size=len(X))],
        "colour": pd.Categorical(np.where(X[:, 2] > 0, "red", "blue")),
        "rooms": pd.array(rng.integers(5, size=len(X)), "Int64"),
        "flag": pd.array(X[:, 3] > 0, "boolean"),
    }
)
TABLE = WHOLE.mask(rng.random(WHOLE.shape) < 0.1)
WITH_EMPTY = TABLE.assign(notes=None)


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()


def polars(frame):
    table = pl.from_pandas(frame)
    if isinstance(frame.dtypes.get("grade"), pd.CategoricalDtype):
        return table.with_columns(pl.col("grade").cast(str).cast(pl.Enum(["low", "mid", "high"])))
    return table


def as_read(frame, convert):
    """The order of a polars Enum is not used."""
    return frame.assign(grade=frame.grade.cat.as_unordered()) if convert is polars else frame


each_library = pytest.mark.parametrize("convert", [polars, arrow])


def everything(table, column):
    labels, target = column(LABELS), column(TARGET)
    forest = ForestClassifier(30, random_state=0).fit(table, labels)
    regressor = ForestRegressor(30, random_state=0).fit(table, target)
    cascade = DeepForestClassifier(3, max_levels=1, random_state=0).fit(table, labels)
    weight = np.arange(len(X)) % 3
    options = {"n_repeats": 2, "random_state": 0, "sample_weight": weight}
    groups = {"place": ["town", "rooms"], "grade": "grade"}
    shuffled = permutation_importance(forest, table, labels, oob=True, **options)
    parts = contributions(forest, table[:3])
    assert shuffled.names == parts.names == list(WITH_EMPTY)
    assert shuffled.importances_mean[-1] == 0 and not parts.values[:, -1].any()
    return [
        proximities(forest, table, table[:5]).toarray(),
        outlier_scores(forest, table, labels),
        embed(forest, table),
        quantiles(regressor, table, target, table[:5]),
        parts.values,
        shuffled.importances,
        permutation_importance(cascade, table, labels, groups=groups, **options).importances,
        importance_map(forest, table, labels, shape=(7,), size=2, **options),
    ]


@pytest.mark.parametrize(("convert", "column"), [(polars, pl.Series), (arrow, pa.array)])
def test_other_libraries_give_what_pandas_does(convert, column):
    expected = everything(as_read(WITH_EMPTY, convert), pd.Series)
    for got, wanted in zip(everything(convert(WITH_EMPTY), column), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)


@each_library
def test_swapped_columns_are_refused(convert):
    forest = ForestRegressor(30, random_state=0).fit(convert(TABLE), TARGET)
    swapped = convert(TABLE.iloc[:, ::-1])
    for call in (proximities, contributions, lambda *a: permutation_importance(*a, TARGET)):
        with pytest.raises(ValueError, match="out of order"):
            call(forest, swapped)


def test_a_pipeline_is_handed_the_kind_of_table_that_it_was_written_for():
    select = FunctionTransformer(lambda table: table.select(pl.col("size") * 2))
    pipeline = make_pipeline(select, ForestRegressor(5, random_state=0)).fit(polars(TABLE), TARGET)
    result = permutation_importance(pipeline, polars(TABLE), TARGET, random_state=0)
    assert result.importances_mean[0] > 0.5 and not result.importances[1:].any()


@each_library
def test_the_imputer_gives_back_the_library_and_types_that_it_got(convert):
    ours, theirs = (ProximityImputer(n_iter=2, random_state=0) for _ in range(2))
    expected = convert(theirs.fit_transform(as_read(TABLE, convert), LABELS))
    filled = ours.fit_transform(convert(TABLE), LABELS)
    assert type(filled) is type(expected)
    assert pl.DataFrame(filled).rows() == pl.DataFrame(expected).rows()
    for name in ("size", "grade", "colour", "flag"):
        assert pa.table(filled)[name].type == pa.table(convert(TABLE))[name].type
    assert ours.transform(convert(WHOLE)).equals(convert(WHOLE))


@pytest.mark.parametrize("convert", [pd.DataFrame, polars, arrow])
@pytest.mark.parametrize("nothing", [None, np.nan])
def test_the_imputer_fills_a_column_that_is_empty_in_new_rows(convert, nothing):
    imputer = ProximityImputer(n_iter=2, random_state=0).fit(convert(TABLE), LABELS)
    for name in TABLE:
        typed = WHOLE[:4].assign(**{name: WHOLE[name][:4].mask([True] * 4)})
        filled = imputer.transform(convert(WHOLE[:4].assign(**{name: nothing})))
        assert np.asarray(filled[name]).tolist() == pytest.approx(
            imputer.transform(typed)[name].tolist()
        )


def test_the_imputers_forest_splits_ordered_levels_by_their_order():
    imputer = ProximityImputer(n_iter=1, random_state=0)
    filled = imputer.fit_transform(TABLE, TARGET)
    assert filled.grade.dtype == TABLE.grade.dtype and filled.grade.notna().all()
    nodes = pd.concat(map(imputer.forest_.describe, range(10)))
    on_grade = nodes.question[nodes.features == (1,)]
    assert len(on_grade) and on_grade.str.contains("≤").all()


def test_images_may_keep_their_axes():
    images = X.reshape(-1, 2, 2)
    forest = ForestClassifier(10, random_state=0).fit(images, LABELS)
    flat, whole = (importance_map(forest, rows, LABELS, random_state=0) for rows in (X, images))
    assert np.array_equal(flat, whole) and whole[0].min() > whole[1].max()
    holed = np.where(images > 1.5, np.nan, images)
    filled = ProximityImputer(n_iter=1, random_state=0).fit_transform(holed)
    assert np.array_equal(filled[images <= 1.5], images[images <= 1.5])


def test_text_is_no_flag_and_absurd_counts_are_refused_with_their_limit(monkeypatch):
    forest = ForestRegressor(30, random_state=0).fit(X, TARGET)
    for call, words in [
        (lambda: permutation_importance(forest, X, TARGET, oob="False"), "oob must be True or"),
        (lambda: importance_map(forest, X, TARGET, shape=(4,), oob="no"), "oob must be True or"),
        (lambda: importance_map(forest, shape=(2, 2), symmetric="False"), "symmetric must be"),
        (lambda: permutation_importance(forest, X, TARGET, n_repeats=10**9), "n_repeats.*100,000"),
        (lambda: ProximityImputer(n_iter=10**9).fit(X), "n_iter.*10,000"),
        (lambda: proximities(forest, X, n_neighbors=10**30), "n_neighbors.*from 1 to"),
        (lambda: embed(forest, X, 10**9), "n_components.*90 rows"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
    monkeypatch.setattr(checks, "_memory", lambda: 10**5)
    for call, words in [
        (lambda: permutation_importance(forest, X, TARGET, n_repeats=1000), "n_repeats=1000"),
        (lambda: embed(forest, X, 80), "n_components=80"),
        (lambda: quantiles(forest, X, TARGET, X, np.linspace(0, 1, 1000)), "1000 levels"),
    ]:
        with pytest.raises(MemoryError, match=words):
            call()
