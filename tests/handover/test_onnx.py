"""onnxruntime gives our answers, to the last bit."""

import numpy as np
import onnx
import pandas as pd
import pytest
from onnxruntime import InferenceSession
from sklearn.exceptions import NotFittedError

from dfresearch import ForestClassifier, ForestRegressor, TreeClassifier, pack
from dfresearch.io import to_onnx
from dfresearch.splits import Axis, CompletelyRandom


def run(model, X):
    exported = to_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    session = InferenceSession(exported.SerializeToString())
    inputs = {each.name: each.type for each in session.get_inputs()}
    if isinstance(X, np.ndarray):
        return session.run(None, {"X": X.astype(np.float64)})
    feed = {
        name: np.array([str(value) for value in X[name]], object)
        if kind == "tensor(string)"
        else X[name].to_numpy(np.float64, na_value=np.nan)
        for name, kind in inputs.items()
    }
    return session.run(None, feed)


def assert_agrees(model, X):
    outputs = run(model, X)
    assert outputs[0].tolist() == model.predict(X).tolist()
    if hasattr(model, "classes_"):
        np.testing.assert_array_equal(outputs[1], model.predict_proba(X))


MODELS = [
    TreeClassifier(),
    TreeClassifier(max_depth=1),
    ForestClassifier(20, min_samples_leaf=3),
    ForestClassifier(6, voting="hard", min_samples_leaf=3),
    ForestClassifier(5, CompletelyRandom()),
    ForestRegressor(20),
    ForestRegressor(5, Axis(threshold="random")),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def fit(model, X, y):
    y = y if isinstance(model, ForestRegressor) else np.digitize(y, np.quantile(y, [0.3, 0.6]))
    return model.set_params(random_state=0).fit(X, y)


@each_model
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_values_on_and_beside_every_threshold(model, dtype):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 200, (80, 3)).astype(dtype)
    fit(model, X, X.sum(axis=1) + rng.normal(0, 50, 80))
    trees = [model.describe(t) for t in range(getattr(model, "n_estimators", 1))]
    cuts = pd.concat(trees).query("leaf < 0").threshold.to_numpy(float)
    for kind in (np.float64, np.float32):
        near = [np.nextafter(cuts.astype(kind), kind(end)) for end in (-np.inf, np.inf)]
        values = np.concatenate([cuts.astype(kind), *near, np.array([np.nan], kind)])
        rows = np.vstack([np.tile(values[:, None], 3), rng.choice(values, (500, 3))])
        assert_agrees(model, rows)
        assert_agrees(pack(model), rows)


@pytest.mark.parametrize(("start", "step"), [(1.7e9, 1), (0, 1e-300), (1e299, 1e297), (1, 2**-52)])
def test_rows_that_float32_would_merge_stay_apart(start, step):
    X = start + step * np.arange(20.0)[:, None]
    y = np.arange(20) % 2
    assert run(TreeClassifier().fit(X, y), X)[0].tolist() == y.tolist()


@each_model
def test_gaps_and_categories_of_every_type(model, table):
    fit(model, *table(300))
    X, _ = table(300, seed=1)
    X.loc[::7, "town"] = "Lima"
    X["shop"] = X.shop.cat.add_categories(40).mask(X.index % 9 == 0, 40)
    assert_agrees(model, X)
    assert_agrees(pack(model), X)


@each_model
def test_a_gap_that_is_the_only_signal(model):
    X = pd.DataFrame({"word": ["a", None, "a", "a"] * 15, "number": [1, 1, np.nan, 1] * 15})
    X["none"] = pd.Series([None] * 60, dtype="category")
    assert_agrees(fit(model, X, np.array([0.0, 1, 2, 0] * 15) + np.arange(60) / 1000), X)


@pytest.mark.parametrize("seed", range(5))
def test_questions_in_a_row_that_send_gaps_different_ways(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({name: rng.choice([*"abcde", None], 1000) for name in "pqrs"})
    forest = ForestClassifier(30, CompletelyRandom(), random_state=seed)
    assert_agrees(forest.fit(X[:300], rng.integers(2, size=300)), X)


def test_a_column_with_hundreds_of_categories():
    rng = np.random.default_rng(0)
    codes = rng.integers(300, size=3000)
    X = pd.DataFrame({"word": [f"w{code}" for code in codes]})
    model = ForestRegressor(3, random_state=0).fit(X, rng.normal(size=300)[codes])
    assert len(set(model.predict(X))) > 100
    assert_agrees(model, X)


@pytest.mark.parametrize(
    "labels", [[7, -3], ["no", "sí"], [True, False], [2.0, 1.0], [5, 5], np.uint8([3, 1])], ids=str
)
def test_labels_and_trees_without_a_split(labels):
    X = np.array([[0.0], [1.0]])
    assert_agrees(ForestClassifier(10, random_state=0).fit(X, labels), X)


def test_a_column_may_have_the_name_of_an_output():
    X = pd.DataFrame({"label": ["a", "b"] * 10, "probabilities": 1.0})
    model = TreeClassifier().fit(X, [0, 1] * 10)
    assert [each.name for each in to_onnx(model).graph.output] == ["label_", "probabilities_"]
    assert_agrees(model, X)


def test_a_column_may_have_the_name_of_a_step():
    names = ["kind", "LabelEncoder0", "constant0", "Unsqueeze1"]
    X = pd.DataFrame(dict.fromkeys(names, ["a", "b"] * 10))
    assert_agrees(TreeClassifier().fit(X, [0, 1] * 10), X)


@pytest.mark.parametrize("name", ["oblique", "patch", "sparse oblique"])
def test_sums_of_columns_are_refused(case, name):
    with pytest.raises(ValueError, match="weighted sums of columns"):
        to_onnx(case(name).model)


@pytest.mark.parametrize("name", ["cascade", "siamese", "scanner", "image forest"])
def test_models_of_several_steps_are_refused(case, name):
    for model in (case(name).model, pack(case(name).model)):
        with pytest.raises(TypeError, match="one dfresearch tree or forest.*Use save"):
            to_onnx(model)


def test_an_unfitted_forest_and_a_users_own_predict_are_refused():
    class Doubled(ForestRegressor):
        def predict(self, X):
            return 2 * super().predict(X)

    with pytest.raises(NotFittedError):
        to_onnx(ForestRegressor())
    with pytest.raises(ValueError, match="Doubled.predict"):
        to_onnx(Doubled(2).fit([[0], [1]], [0, 1]))


@pytest.mark.parametrize("kinds", [("float32", "float64"), ("float64", "float32")])
def test_categories_match_across_float32_and_float64(kinds):
    old, new = (pd.DataFrame({"dose": np.array([0.1, 0.2, 0.3] * 5, kind)}) for kind in kinds)
    labels = [0, 1, 2] * 5
    assert run(TreeClassifier().fit(old.astype("category"), labels), new)[0].tolist() == labels
