"""ProximityImputer on numbers, categories and new rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from dfresearch import ForestClassifier, ForestRegressor
from dfresearch.proximity import ProximityImputer, proximities

X, Y = load_iris(return_X_y=True)
GAPS = np.random.default_rng(0).random(X.shape) < 0.15
HOLED = np.where(GAPS, np.nan, X)


def imputer(**options):
    return ProximityImputer(**{"forest": ForestClassifier(40), "random_state": 0, **options})


@parametrize_with_checks([ProximityImputer(ForestRegressor(3), n_iter=1)])
def test_the_imputer_follows_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ["gap", "classic"])
def test_a_round_is_the_proximity_weighted_mean_of_observed_values(kind):
    model = imputer(n_iter=1, kind=kind)
    filled = model.fit_transform(HOLED, Y)
    rough = np.where(GAPS, np.nanmedian(HOLED, axis=0), X)
    for new, got in [(None, filled), (rough[:40], model.transform(HOLED[:40]))]:
        near = proximities(model.forest_, rough, new, kind=kind)
        means = (near @ np.nan_to_num(HOLED)) / (near @ ~GAPS)
        assert np.allclose(got, np.where(GAPS[: len(got)], means, X[: len(got)]))


@pytest.mark.parametrize("y", [Y, None, X[:, 2]], ids=["labels", "none", "numbers"])
def test_training_and_new_rows_are_filled_better_than_by_the_mean(y):
    model = ProximityImputer(random_state=0)
    filled = np.empty_like(X)
    filled[::2] = model.fit_transform(HOLED[::2], None if y is None else y[::2])
    filled[1::2] = pickle.loads(pickle.dumps(model)).transform(HOLED[1::2])
    assert np.array_equal(filled[~GAPS], X[~GAPS])
    for half in (slice(0, None, 2), slice(1, None, 2)):
        assert ((filled - X)[half] ** 2).sum() < 0.6 * ((GAPS * (X - X.mean(0)))[half] ** 2).sum()


@pytest.mark.parametrize("dtype", ["category", "string", object])
def test_a_table_keeps_its_index_types_and_observed_cells(dtype):
    species = np.array(["setosa", "versicolor", "virginica"])[Y]
    table = pd.DataFrame(X, np.arange(150) // 2, list("abcd")).astype({"a": "float32"})
    table["species"] = pd.array(species, dtype)
    table["count"] = pd.array(Y, "Int64")
    table.iloc[::10, [0, 4, 5]] = None
    before, model = table.copy(), imputer()
    filled = model.fit_transform(table, Y)
    assert table.equals(before) and filled.index.equals(table.index)
    assert filled.dtypes[:5].equals(table.dtypes[:5]) and filled.notna().all(axis=None)
    assert (filled.species == species)[::10].mean() > 0.8
    new = table.iloc[[0, 1]].assign(species=pd.array([None, "unknown"], dtype))
    assert model.transform(new).species.tolist() == ["setosa", "unknown"]
    with pytest.raises(ValueError, match="out of order"):
        model.transform(new.iloc[:, ::-1])


@pytest.mark.parametrize("dtype", ["boolean", object])
def test_gaps_among_true_and_false_are_filled_with_true_or_false(dtype):
    table = pd.DataFrame(X).assign(flag=pd.array(Y == 0, dtype))
    table.loc[::10, "flag"] = None
    model = ProximityImputer(random_state=0)
    for filled in model.fit_transform(table, Y), model.transform(table):
        assert filled.flag.dtype == dtype and filled.flag.tolist() == (Y == 0).tolist()


def related_columns(n_rows):
    """Five noisy copies of one quantity, with gaps, and the error of a filled table."""
    rng = np.random.default_rng(0)
    level = rng.normal(size=n_rows)
    whole = level[:, None] + 0.2 * rng.normal(size=(n_rows, 5))
    gaps = rng.random(whole.shape) < 0.2
    return level, np.where(gaps, np.nan, whole), lambda filled: (filled - whole)[gaps].std()


@pytest.mark.parametrize("scale", [8, 100], ids=["ages", "prices"])
@pytest.mark.parametrize("dtype", [int, float, "Int64", "uint16", object])
def test_a_quantity_in_whole_numbers_fills_as_it_does_with_fractions(scale, dtype):
    level, holed, error = related_columns(1200)
    y = pd.Series((scale * (level + 5)).astype(int)).astype(dtype)
    whole, fractions = (ProximityImputer(n_iter=1, random_state=0) for _ in range(2))
    filled = whole.fit_transform(holed, y)
    assert isinstance(whole.forest_, ForestRegressor) and error(filled) < 0.4
    assert np.allclose(filled, fractions.fit_transform(holed, y.astype(float) / 64))


def test_few_numbers_text_and_declared_categories_are_classes():
    many = np.arange(150) % 30
    for y in (Y, Y == 0, Y.astype(float), many.astype(str), pd.Series(many, dtype="category")):
        assert isinstance(ProximityImputer(n_iter=1).fit(X, y).forest_, ForestClassifier)
    assert isinstance(ProximityImputer().fit(X[:15], np.arange(15)).forest_, ForestRegressor)


def test_classes_that_are_easy_to_separate_fill_no_worse_than_no_labels():
    level, holed, error = related_columns(600)
    labelled, unlabelled = (
        error(ProximityImputer(random_state=0).fit_transform(holed, y)) for y in (level > 0, None)
    )
    assert labelled < unlabelled < 0.4  # The median gives 1.


def test_a_forests_class_weights_name_the_users_labels():
    model = imputer(forest=ForestClassifier(20, class_weight={"a": 3})).fit(
        HOLED, np.array(list("abc"))[Y]
    )
    assert model.forest_.classes_.tolist() == ["a", "b", "c"]


def test_only_classic_proximities_leak_labels_into_the_filled_values():
    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(300, 10)), rng.integers(2, size=300)
    noise[rng.random(noise.shape) < 0.4] = np.nan
    gap, classic = (
        cross_val_score(
            ForestClassifier(40, random_state=0),
            imputer(kind=k).fit_transform(noise, labels),
            labels,
        ).mean()
        for k in ("gap", "classic")
    )
    assert gap < 0.6 < classic


def test_a_new_row_is_filled_the_same_in_any_batch_and_on_any_thread_count():
    whole = imputer().fit(HOLED, Y).transform(HOLED)
    assert np.array_equal(imputer(n_jobs=2).fit(HOLED, Y).transform(HOLED[5:30]), whole[5:30])


def test_bad_input_names_its_cause():
    with pytest.raises(ValueError, match=r"\['b'\] have no observed value"):
        imputer().fit(pd.DataFrame({"a": [1.0, 2.0], "b": np.nan}))
    with pytest.raises(ValueError, match="bootstrap=True"):
        imputer(forest=ForestClassifier(bootstrap=False)).fit(HOLED)
    with pytest.raises(ValueError, match="n_iter"):
        imputer(n_iter=0).fit(HOLED)
