"""Columns as other libraries, laboratories and CSV files hand them over."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.model_selection import KFold

from dfresearch import (
    BlendedForestClassifier,
    DeepForestClassifier,
    DeepForestRegressor,
    ForestClassifier,
    ForestRegressor,
    MultiGrainedScanner,
    SiameseDeepForest,
    StackedClassifier,
    TransferDeepForest,
    TreeClassifier,
    draw_pairs,
    pack,
)
from dfresearch.importance import contributions, permutation_importance
from dfresearch.proximity import ProximityImputer, embed, outlier_scores, proximities, quantiles
from dfresearch.splits import Oblique, Patch

MODELS = [
    BlendedForestClassifier(3, max_levels=2, cv=2, random_state=0),
    TreeClassifier(random_state=0),
    ForestRegressor(5, random_state=0),
    DeepForestClassifier(3, max_levels=2, random_state=0),
    TransferDeepForest(3, random_state=0),
    StackedClassifier([ForestClassifier(3)], random_state=0),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "age": RNG.integers(20, 90, 120),
        "dose": RNG.random(120).round(2),
        "sex": RNG.choice(["F", "M"], 120),
    }
)
Y = ((TABLE.age > 50) ^ (TABLE.sex == "F")).to_numpy(int)


def with_cell(name, cell):
    return TABLE.assign(**{name: [cell, *TABLE[name].astype(str)[1:]]})


@every_model
@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("kind", [str, "category"])
def test_polars_and_arrow_tables_are_read_as_pandas_ones(model, convert, kind):
    table = TABLE.assign(dose=TABLE.dose.mask(TABLE.age < 30), sex=TABLE.sex.mask(TABLE.age > 80))
    table = table.astype({"sex": "string"}).astype({"sex": "string" if kind is str else kind})
    theirs = clone(model).fit(convert(table), Y)
    expected = clone(model).fit(table, Y).predict(table)
    np.testing.assert_array_equal(theirs.predict(convert(table)), expected)
    assert theirs.feature_names_in_.tolist() == ["age", "dose", "sex"]
    with pytest.raises(ValueError, match="dose"):
        theirs.predict(convert(table[["dose", "age", "sex"]]))


@every_model
@pytest.mark.parametrize("cell", ["?", ">89", "<0.1", "n/a", "1,5", "refused", " "])
@pytest.mark.parametrize("name", ["age", "dose"])
def test_a_stray_cell_among_numbers_is_named_in_fit_and_in_predict(model, name, cell):
    with pytest.raises(ValueError, match=name) as error:
        clone(model).fit(with_cell(name, cell), Y)
    assert repr(cell) in str(error.value)
    with pytest.raises(ValueError, match=name):
        clone(model).fit(TABLE, Y).predict(with_cell(name, cell))


@pytest.mark.parametrize(
    "column",
    [
        [f"{code:05d}" for code in range(2100, 2220)],
        [f"{code}" for code in range(90100, 90220)],
        pd.Categorical(with_cell("age", ">89").age),
        ["2", "3", "4", "more"] * 30,
        ["0", "1", "2", "3+"] * 30,
        [f"{low}-{low + 4}" for low in range(0, 60, 5)] * 10,
        [f"{letter}{number}" for letter in "TPM" for number in range(1, 21)] * 2,
        [f"{a}.{b}.{c}" for a in (1, 2, 3) for b in range(5) for c in range(4)] * 2,
        [f"{part}-{variant:02d}" for part in range(4711, 4721) for variant in (1, 2, 3)] * 4,
        [f"{year}-{year - 1999}" for year in range(2012, 2024)] * 10,
        ["January", "May", "Monday", "now", "today"] * 24,
        [f"{code}" for code in range(100101, 100113)] * 10,
        [f"{code}" for code in range(20240001, 20240121)],
        [f"{part}-{variant:02d}" for part in range(1001, 1011) for variant in (1, 2, 3)] * 4,
        ["16:9", "4:3", "16:10"] * 40,
        ["1 day", "3 days", "1 week", "2 months"] * 30,
    ],
)
def test_codes_levels_and_declared_categories_fit(column):
    tree = TreeClassifier(random_state=0).fit(pd.DataFrame({"code": column}), Y)
    assert tree.describe().question[0].startswith("code in {")


@every_model
def test_text_that_comes_back_as_integers_is_refused(model):
    codes = 90100 + TABLE.age // 10
    fitted = clone(model).fit(TABLE.assign(zip=codes.astype(str)), Y)
    with pytest.raises(ValueError, match="'zip' held categories"):
        fitted.predict(TABLE.assign(zip=codes))


@every_model
def test_a_column_of_unseen_values_warns_and_one_new_value_does_not(model):
    fitted = clone(model).fit(TABLE, Y)
    with pytest.warns(UserWarning, match="'sex' has '[fm]' where fit had '[FM]'"):
        fitted.predict(TABLE.assign(sex=TABLE.sex.str.lower()))
    with pytest.warns(UserWarning, match="'sex' has values that fit never saw, such as 'female'"):
        fitted.predict(TABLE.assign(sex="female"))
    with warnings.catch_warnings(action="error"):
        fitted.predict(with_cell("sex", "X"))


@every_model
@pytest.mark.parametrize("kind", [object, "string"])
def test_an_empty_column_matches_any_type(model, kind):
    note = pd.Series(["seen", *[None] * 119], dtype=kind)
    fitted = clone(model).fit(TABLE.assign(note=note), Y)
    expected = fitted.predict(TABLE.assign(note=note))[1:]
    np.testing.assert_array_equal(fitted.predict(TABLE.assign(note=np.nan))[1:], expected)
    fitted.fit(TABLE.assign(note=np.nan), Y)
    expected = fitted.predict(TABLE.assign(note=np.nan))
    np.testing.assert_array_equal(fitted.predict(TABLE.assign(note=note)), expected)


@every_model
def test_an_ordered_categorical_splits_as_its_ranks(model):
    ranks = TABLE.age // 10 - 2
    levels = pd.Categorical.from_codes(ranks, list("gbfadec"), ordered=True)
    tables = TABLE.assign(age=levels), TABLE.assign(age=ranks)
    np.testing.assert_array_equal(*(clone(model).fit(X, Y).predict(X) for X in tables))


def test_an_ordered_split_is_described_by_its_level():
    size = pd.Categorical(["small", "medium", "large"], ["small", "medium", "large"], ordered=True)
    tree = TreeClassifier().fit(pd.DataFrame({"size": size}), [0, 0, 1])
    assert tree.describe().question[0] == "size ≤ medium"


@every_model
def test_two_columns_with_one_name_are_refused(model):
    with pytest.raises(ValueError, match=r"more than one is called \['age'\]"):
        clone(model).fit(TABLE.rename(columns={"dose": "age"}), Y)


@pytest.mark.parametrize("make", [ForestClassifier, DeepForestClassifier, DeepForestRegressor])
def test_oblique_splits_refuse_gaps_in_predict_as_in_fit(make):
    model = make(2, Oblique(), random_state=0).fit(TABLE, Y)
    for fitted in (model, pack(model)):
        with pytest.raises(ValueError, match="ProximityImputer"):
            fitted.predict(TABLE.assign(dose=np.nan))


@every_model
@pytest.mark.parametrize("shape", [(4, 5), (4, 5, 3)])
def test_rows_with_axes_fit_as_they_are(model, shape):
    images = np.random.default_rng(0).random((120, *shape))
    fitted = clone(model).fit(images, Y)
    assert fitted.shape_ == shape
    np.testing.assert_array_equal(fitted.predict(images), fitted.predict(images.reshape(120, -1)))
    with pytest.raises(ValueError, match="Rows have shape"):
        fitted.predict(images.swapaxes(1, 2))


def test_a_patch_must_have_the_shape_of_the_rows():
    with pytest.raises(ValueError, match=r"shape \(4, 5\), unlike Patch"):
        ForestClassifier(2, Patch((5, 4))).fit(np.zeros((120, 4, 5)), Y)


@pytest.mark.parametrize("form", ["${:,}", "{:,} €", "{}%", "{},5"])
def test_numbers_with_symbols_are_not_taken_for_categories(form):
    prices = [form.format(37 * k) for k in range(120)]
    with pytest.raises(ValueError, match="'price' looks like numbers"):
        TreeClassifier().fit(TABLE.assign(price=prices), Y)


def test_a_question_mark_among_few_numbers_is_refused():
    with pytest.raises(ValueError, match="'grade' looks like numbers, but holds '\\?'"):
        TreeClassifier().fit(TABLE.assign(grade=["1", "2", "3", "?"] * 30), Y)


@every_model
def test_a_polars_enum_is_split_into_sets(model):
    shops = [f"shop {age % 20}" for age in TABLE.age]
    as_enum = pl.DataFrame({"shop": pl.Series(shops, dtype=pl.Enum(sorted(set(shops))))})
    tables = as_enum, pd.DataFrame({"shop": shops})
    y = TABLE.age % 2
    np.testing.assert_array_equal(*(clone(model).fit(X, y).predict(X) for X in tables))
    assert TreeClassifier(max_depth=1).fit(as_enum, y).score(as_enum, y) == 1


def test_the_imputer_keeps_an_enum():
    sex = pl.Series([None, *TABLE.sex[1:]], dtype=pl.Enum(["M", "F", "X"]))
    table = pl.from_pandas(TABLE).with_columns(sex=sex)
    filled = ProximityImputer(ForestClassifier(5), n_iter=1).fit_transform(table, Y)
    assert filled.schema == table.schema and filled["sex"].null_count() == 0


@every_model
def test_an_ordered_arrow_dictionary_keeps_its_order(model):
    ranks = TABLE.age // 10 - 2
    levels = pa.DictionaryArray.from_arrays(pa.array(ranks), list("gbfadec"), ordered=True)
    in_pandas = TABLE.assign(age=pd.arrays.ArrowExtensionArray(levels))
    in_arrow = pa.Table.from_pandas(TABLE).set_column(0, "age", levels)
    expected = clone(model).fit(TABLE.assign(age=ranks), Y).predict(TABLE.assign(age=ranks))
    for X in (in_pandas, in_arrow):
        np.testing.assert_array_equal(clone(model).fit(X, Y).predict(X), expected)
        assert TreeClassifier().fit(X, ranks > 2).describe().question[0] == "age ≤ f"


@every_model
@pytest.mark.parametrize("cell", [[1, 2], {"a": 1}])
@pytest.mark.parametrize("library", ["polars", "arrow", "objects", "arrow in pandas"])
def test_lists_and_structs_are_refused_by_name(model, cell, library):
    table = pa.Table.from_pandas(TABLE).set_column(1, "dose", pa.array([cell] * 120))
    X = {
        "polars": pl.from_arrow(table),
        "arrow": table,
        "objects": TABLE.assign(dose=[cell] * 120),
        "arrow in pandas": table.to_pandas(types_mapper=pd.ArrowDtype),
    }[library]
    with pytest.raises(ValueError, match="Column 'dose'"):
        clone(model).fit(X, Y)
    with pytest.raises(ValueError, match="Column 'dose'"):
        clone(model).fit(TABLE, Y).predict(X)


@pytest.mark.filterwarnings("error")
@every_model
@pytest.mark.parametrize("kinds", [("float32", "float64"), ("float64", "float32")])
def test_categories_match_across_float32_and_float64(model, kinds):
    steps = TABLE.age // 10 / 10
    old, new = (TABLE.assign(age=steps.astype(kind).astype("category")) for kind in kinds)
    fitted = clone(model).fit(old, Y)
    np.testing.assert_array_equal(fitted.predict(new), fitted.predict(old))
    np.testing.assert_array_equal(fitted.predict(new[:1]), fitted.predict(old[:1]))


@pytest.mark.parametrize("twin", ["F ", " F", "f"])
def test_two_spellings_of_a_category_warn_in_fit_unless_they_are_declared(twin):
    with pytest.warns(UserWarning, match=f"'sex' has both {twin!r} and 'F'"):
        ForestClassifier(2).fit(with_cell("sex", twin), Y)
    with warnings.catch_warnings(action="error"):
        ForestClassifier(2).fit(with_cell("sex", twin).astype({"sex": "category"}), Y)


@every_model
def test_names_in_only_one_of_fit_and_predict_warn(model):
    named = TABLE[["age", "dose"]]
    with pytest.warns(UserWarning, match="does not have valid feature names, but .* with"):
        clone(model).fit(named, Y).predict(named.to_numpy())
    with pytest.warns(UserWarning, match="X has feature names, but .* without"):
        clone(model).fit(named.to_numpy(), Y).predict(named)


@every_model
@pytest.mark.parametrize("name", ["dose", "sex"])
@pytest.mark.parametrize("n_rows", [1, 120])
def test_a_gap_where_fit_had_none_warns(model, name, n_rows):
    gappy = TABLE.assign(**{name: TABLE[name].mask(TABLE.index == 0)})
    with pytest.warns(UserWarning, match=f"Columns \\['{name}'\\] have missing values"):
        clone(model).fit(TABLE, Y).predict(gappy[:n_rows])
    with warnings.catch_warnings(action="error"):
        clone(model).fit(gappy, Y).predict(gappy[:n_rows])


@pytest.mark.parametrize("n_shops", [5, 100, 1000, 10**5])
def test_unseen_categories_warn_only_if_they_are_far_more_than_fit_suggested(n_shops):
    rng = np.random.default_rng(0)

    def shops(n, prefix="shop"):
        return pd.DataFrame({"shop": [f"{prefix} {k}" for k in rng.zipf(1.2, n) % n_shops]})

    for _ in range(10):
        model = TreeClassifier(max_depth=1).fit(shops(1000), np.arange(1000) % 2)
        with warnings.catch_warnings(action="error"):
            model.predict(shops(30))
            model.predict(shops(3000))
        with pytest.warns(UserWarning, match="'shop' has values that fit never saw"):
            model.predict(pd.concat([shops(200), shops(200, "store")]))


class OwnForest(ForestClassifier):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, sample_weight)

    def predict_proba(self, X):
        return super().predict_proba(X)


# One gap and many rare values, so that every fold meets something that the others lack.
RAGGED = TABLE.assign(
    dose=TABLE.dose.mask(TABLE.index == 0), town=[f"town {k // 2}" for k in range(120)]
)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model",
    [
        *MODELS,
        DeepForestClassifier(forests=[OwnForest(3)], max_levels=2, cv=KFold(3), random_state=0),
        StackedClassifier([ForestClassifier(3)], cv=KFold(3)),
    ],
)
def test_the_librarys_own_calls_do_not_warn(model):
    model = clone(model).fit(RAGGED, Y)
    assert len(model.predict(RAGGED)) == len(RAGGED)
    assert len(permutation_importance(model, RAGGED, Y, n_repeats=2).names) == 4


@pytest.mark.filterwarnings("error::UserWarning")
def test_what_is_built_on_a_forest_does_not_warn_either():
    forest, numbers = ForestClassifier(30, random_state=0).fit(RAGGED, Y), TABLE[["age", "dose"]]
    assert proximities(forest, RAGGED).shape == (120, 120)
    assert len(outlier_scores(forest, RAGGED, Y)) == len(embed(forest, RAGGED)) == 120
    regressor = ForestRegressor(30, random_state=0).fit(RAGGED, TABLE.dose)
    assert len(quantiles(regressor, RAGGED, TABLE.dose, RAGGED)) == 120
    transfer = TransferDeepForest(3, align=True, n_rounds=1).fit(RAGGED, Y, X_target=RAGGED[::-1])
    assert len(transfer.predict(RAGGED)) == 120
    assert contributions(forest, RAGGED).rows.shape == RAGGED.shape
    imputer = ProximityImputer(ForestClassifier(5), n_iter=2).fit(TABLE, Y)
    assert imputer.transform(TABLE.mask(TABLE.age > 80, axis=0)).notna().all(axis=None)
    assert len(MultiGrainedScanner(n_estimators=2).fit(numbers, Y).transform(numbers)) == 120
    for table in (numbers, RAGGED):
        siamese = SiameseDeepForest(3, max_levels=1).fit(*draw_pairs(table[:60], Y[:60], 200))
        assert siamese.pairwise_distances(table[60:]).shape == (60, 60)
        assert len(siamese.predict([[table.iloc[1].tolist(), table.iloc[2].tolist()]])) == 1
