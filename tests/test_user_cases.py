"""Inputs of the kinds that break forest libraries, tried on every estimator that takes tables.

Pairs have their own cases in ``deep/test_siamese.py``, and results files in ``experiments/``.
"""

import _thread
import pickle
import pickletools
import threading
import time
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

from dfresearch import (
    BlendedForestClassifier,
    BlendedForestRegressor,
    DeepForestClassifier,
    DeepForestRegressor,
    DeepNeuroForest,
    DiscriminativeDeepForest,
    ForestClassifier,
    ForestRegressor,
    ImageForestClassifier,
    ImprovedDeepForest,
    LeafWeights,
    MultiGrainedScanner,
    StackedClassifier,
    SubsetWeights,
    TransferDeepForest,
    TreeClassifier,
    datasets,
    pack,
)
from dfresearch.proximity import ProximityImputer
from dfresearch.splits import Axis, CompletelyRandom, Graph, Oblique, Patch, SparseOblique
from dfresearch.trees import bagging

X = np.random.default_rng(0).integers(9, size=(60, 4)).astype(float)
Y = X[:, :3].argmax(axis=1)
CASCADES = [
    DeepForestClassifier(3, max_levels=2),
    DeepForestClassifier(3, max_levels=2, weighting=LeafWeights()),
    DeepForestClassifier(3, max_levels=2, weighting=SubsetWeights()),
    ImprovedDeepForest(3, max_levels=2),
    DiscriminativeDeepForest(3, max_levels=2),
    DeepNeuroForest(3, max_levels=2, max_steps=5),
    TransferDeepForest(3),
]
STACK = StackedClassifier(2 * [ForestClassifier(7)], TreeClassifier(max_depth=2), cv=3)
IMAGES = ImageForestClassifier(n_estimators=3)
SCANNER = MultiGrainedScanner(n_estimators=3)
IMPUTER = ProximityImputer(ForestClassifier(5), n_iter=1)
BLEND = BlendedForestClassifier(5, max_levels=2, cv=2)
BLENDED_REGRESSOR = BlendedForestRegressor(5, max_levels=2, cv=2)
CLASSIFIERS = [TreeClassifier(), ForestClassifier(5), *CASCADES, STACK, IMAGES, BLEND]
REGRESSORS = [ForestRegressor(5), DeepForestRegressor(3, max_levels=2), BLENDED_REGRESSOR]
MODELS = [*CLASSIFIERS, *REGRESSORS, SCANNER, IMPUTER]
# These have a `splits` that reads the columns, and can be packed.
FORESTS = [TreeClassifier(), ForestClassifier(5), *CASCADES, *REGRESSORS[:2]]
WINDOWED = [IMAGES, SCANNER]  # They refuse text columns.


def each(models, but=()):
    """Run a test on each of the models, as its argument ``model``."""
    chosen = [model for model in models if model not in but]
    names = [type(getattr(model, "weighting", None) or model).__name__ for model in chosen]
    return pytest.mark.parametrize("model", chosen, ids=names, indirect=True)


@pytest.fixture
def model(request, monkeypatch):
    monkeypatch.setattr("dfresearch.preprocessing.images.N_WINDOWS", 500)
    return clone(request.param).set_params(random_state=0)


def outputs(model, X):
    if hasattr(model, "predict"):
        return getattr(model, "predict_proba", model.predict)(X)
    return np.asarray(model.transform(X))


def and_packed(model):
    can_pack = type(model) in map(type, [*FORESTS, BLEND, BLENDED_REGRESSOR])
    return [model, pack(model)] if can_pack else [model]


def assert_same(a, b, X=X):
    np.testing.assert_array_equal(outputs(a, X), outputs(b, X))


@pytest.mark.parametrize(
    "y",
    [
        np.array([7, 20, -3])[Y],
        np.array(["b", "c", "a"])[Y],
        Y == 1,
        pd.Series(pd.Categorical.from_codes(Y, ["z", "x", "y", "unused"])),
        pd.Categorical.from_codes(Y, [3, 1, 2, 0]),
        pd.Series(Y, dtype="Int64"),
    ],
)
@each(CLASSIFIERS)
def test_labels_of_any_kind_come_back_and_order_the_columns(model, y):
    model.fit(X, y)
    assert list(model.classes_) == sorted(set(y))
    guess = model.predict(X)
    assert (guess == model.classes_[model.predict_proba(X).argmax(axis=1)]).all()
    assert np.mean(guess == np.asarray(y)) > 0.9


@each([*CASCADES, STACK, SCANNER])
def test_a_class_of_one_row_keeps_its_column_in_every_fold(model):
    vectors = model.fit_transform(X[:41], [0] * 20 + [1] * 20 + [2])
    rtol = 1e-6 if vectors.dtype == np.float32 else 1e-7  # The scanner gives float32.
    np.testing.assert_allclose(vectors.reshape(41, -1, 3).sum(axis=2), 1, rtol=rtol)


@each(CLASSIFIERS)
def test_two_classes_can_be_searched_by_roc_auc(model):
    search = GridSearchCV(model, {"random_state": [1, 2]}, scoring="roc_auc", cv=2)
    assert search.fit(X, X[:, 0] > 4).best_score_ > 0.8
    assert search.predict_proba(X).shape == (60, 2)


def test_rows_never_out_of_bag_are_skipped_and_send_no_nan_onwards():
    with pytest.warns(UserWarning, match="never out of bag"):
        forest = ForestClassifier(3, oob_score=True, random_state=0).fit(X, Y)
    scored = (forest.bootstrap_counts() == 0).any(axis=1)
    assert forest.oob_score_ == np.mean((forest.oob_decision_function_.argmax(1) == Y)[scored])
    deep = DeepForestClassifier(3, cv="oob", max_levels=1, random_state=0)
    np.testing.assert_allclose(deep.fit_transform(X, Y).reshape(60, 4, 3).sum(axis=2), 1)


def test_out_of_bag_scoring_and_threads_leave_the_model_alone():
    plain = ForestClassifier(70, random_state=0).fit(X, Y)
    other = ForestClassifier(70, oob_score=True, n_jobs=3, random_state=0).fit(X, Y)
    assert_same(plain, other, np.tile(X, (40, 1)))
    np.testing.assert_array_equal(plain.feature_importances_, other.feature_importances_)


@each(MODELS[1:])
def test_threads_leave_the_model_alone(model):
    assert_same(clone(model).set_params(n_jobs=3).fit(X, Y), model.fit(X, Y), np.tile(X, (20, 1)))


@each(MODELS)
def test_a_second_fit_forgets_the_first(model):
    first = range(6) if isinstance(model, ImageForestClassifier | MultiGrainedScanner) else "xyzxyz"
    model.fit(pd.DataFrame({"a": [*first]}), [5, 6, 6, 8, 5, 6]).fit(X, Y)
    assert not hasattr(model, "feature_names_in_")
    assert_same(model, clone(model).fit(X, Y))


@each(MODELS, but=[IMPUTER])
def test_rows_of_weight_zero_have_no_effect(model):
    weight = np.random.default_rng(0).random(60) * (np.arange(60) % 4 > 0)
    spoiled = np.where(weight[:, None] > 0, X, 1e9)
    kept = weight > 0
    assert_same(clone(model).fit(spoiled, Y, weight), model.fit(X[kept], Y[kept], weight[kept]))


@pytest.mark.parametrize("make", [DeepForestClassifier, ImprovedDeepForest, TransferDeepForest])
def test_a_label_seen_only_at_weight_zero_keeps_an_empty_column_and_changes_no_other(make):
    model = make(3, max_levels=3, random_state=0)
    model.set_params(**{"patience": None} if make is not TransferDeepForest else {})
    weight = np.arange(60) >= 5
    plain = clone(model).fit(X[weight], 2 * Y[weight])
    model.fit(X, np.where(weight, 2 * Y, 1), weight)
    assert list(model.classes_) == [0, 1, 2, 4]
    expected = np.insert(plain.predict_proba(X), 1, 0, axis=1)
    for fitted in and_packed(model):
        np.testing.assert_allclose(fitted.predict_proba(X), expected, atol=1e-9)
    np.testing.assert_allclose(model.feature_importances_, plain.feature_importances_)


@each(CLASSIFIERS, but=[STACK])
def test_class_weights_are_row_weights(model):
    by_row = clone(model).fit(X, Y, np.array([1, 5, 1])[Y])
    assert_same(by_row, model.set_params(class_weight={1: 5}).fit(X, Y))
    balanced = model.set_params(class_weight="balanced").fit(0 * X, np.arange(60) < 12)
    np.testing.assert_allclose(balanced.predict_proba(X), 0.5, atol=0.1)


@pytest.mark.parametrize(("weight", "words"), [(Y - 1.0, "Negative"), (0.0 * Y, "zero")])
@each(MODELS, but=[IMPUTER])
def test_bad_weights_are_refused(model, weight, words):
    with pytest.raises(ValueError, match=words):
        model.fit(X, Y, weight)


@each(CLASSIFIERS)
def test_degenerate_data_predict_the_class_shares(model):
    assert (model.fit(X, ["a"] * 60).predict_proba(X) == 1).all()
    shares = model.fit(0 * X, np.arange(60) < 15).predict_proba(X)
    np.testing.assert_allclose(shares[:, 1], 0.25, atol=0.06)
    assert model.fit(X[:5, :1], [0, 0, 1, 1, 2]).predict_proba(X[:, :1]).shape == (60, 3)
    assert list(model.fit(X[:1], ["a"]).predict(X[:2])) == ["a", "a"]


@pytest.mark.parametrize(
    "splits", [Axis(), Axis("random"), CompletelyRandom(), Oblique(), SparseOblique()], ids=repr
)
@pytest.mark.parametrize(
    ("origin", "step"), [(0, 1e-30), (1e30, 1e25), (1, 2.0**-52), (0, 5e-324), (-1e299, 1e297)]
)
def test_rows_that_differ_are_separated(splits, origin, step):
    values, y = origin + step * np.arange(100.0)[:, None] * [1, 1], np.arange(100) % 2
    tree = TreeClassifier(splits, random_state=0).fit(values, y)
    assert (tree.predict(values) == y).all() and (pack(tree).predict(values) == y).all()


@pytest.mark.parametrize("unit", [2.0**-100, 2.0**100])
@each(CLASSIFIERS)
def test_tiny_and_huge_units_are_learned_like_any_other(model, unit):
    assert model.fit(unit * X, Y).score(unit * X, Y) > 0.9


@pytest.mark.parametrize("value", [np.inf, -1e308, 2**53 + 1])
@each(MODELS)
def test_values_beyond_the_working_type_are_refused(model, value):
    for table in (np.array([[0], [value]]), pd.DataFrame({"a": [0, value], "b": 0.5})):
        with pytest.raises(ValueError, match="infinity|cannot hold"):
            model.fit(table, [0, 1])


@pytest.mark.parametrize("side", [0, 1])
def test_nan_learns_a_side(side):
    values = np.r_[np.arange(20.0), [np.nan] * 3][:, None]
    tree = TreeClassifier(max_depth=1).fit(values, [0] * 10 + [1] * 10 + [side] * 3)
    assert tree.predict_proba([[np.nan]])[0, side] == 1


@each(MODELS)
def test_nan_is_refused_in_the_target(model):
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X, np.where(Y == 0, np.nan, Y))


@each(MODELS, but=[IMAGES])
def test_nan_in_the_features_is_taken(model):
    gappy = np.where(X == 0, np.nan, X)
    assert np.isfinite(outputs(model.fit(gappy, Y), gappy)).all()


def test_a_cascade_takes_nan_only_if_all_its_forests_do():
    forests = [ForestClassifier(), ForestClassifier(splits=Oblique())]
    assert get_tags(DeepForestClassifier(forests=forests[:1])).input_tags.allow_nan
    assert not get_tags(DeepForestClassifier(forests=forests)).input_tags.allow_nan


@each([*FORESTS, IMAGES, SCANNER])
def test_dense_projections_refuse_nan_and_name_the_imputer(model):
    with pytest.raises(ValueError, match="ProximityImputer"):
        model.set_params(splits=Oblique()).fit(np.where(X == 0, np.nan, X), Y)


@each(CLASSIFIERS, but=WINDOWED)
def test_categories_are_known_by_value_and_unseen_ones_are_missing(model):
    loan = datasets.load_loan()
    model.fit(loan.X, loan.y)
    name = loan.X.columns[1]
    one_by_one = [outputs(model, loan.X[i : i + 1].astype({name: str})) for i in range(10)]
    np.testing.assert_array_equal(np.vstack(one_by_one), outputs(model, loan.X))
    unseen, missing = (outputs(model, loan.X.assign(**{name: v})) for v in ("new", None))
    np.testing.assert_array_equal(unseen, missing)


@each(MODELS, but=[*WINDOWED, IMPUTER])
def test_a_middle_category_is_split_off_in_one_step_whatever_its_name(model):
    status = pd.DataFrame({"status": np.array(["Divorced", "Married", "Single"])[Y]})
    assert TreeClassifier(max_depth=1).fit(status, Y == 1).score(status, Y == 1) == 1
    table = status.assign(x=X[:, 3])
    renamed = table.replace({"Divorced": "z", "Married": "a"})
    a, b = (outputs(model.fit(t, X[:, 0] // 3), t) for t in (table, renamed))
    np.testing.assert_array_equal(a, b)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_many_classes_take_bounded_memory_or_are_refused_with_their_size():
    values, y = np.random.default_rng(0).random((100_000, 2)), np.arange(100_000) % 1000
    ForestClassifier(1).fit(X, Y)
    tracemalloc.start()
    ForestClassifier(2).fit(values[:5000], y[:5000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 1000 * 8 / 2  # Far below one dense (rows, classes) table.
    with pytest.raises(MemoryError, match="class vectors .* about 11.9 GiB"):
        DeepForestClassifier().fit(values, y)
    with pytest.raises(ValueError, match="'id' has 50000 categories"):
        ForestClassifier().fit(pd.DataFrame({"id": map(str, range(50_000))}), y[:50_000])


@each(MODELS)
def test_a_sparse_matrix_is_asked_to_be_dense(model):
    with pytest.raises(TypeError, match="dense"):
        model.fit(sparse.csr_array(X), Y)


@each(MODELS)
def test_reordered_or_renamed_columns_are_named(model):
    table = pd.DataFrame(X, columns=["age", "size", "rank", "cost"])
    for fitted in and_packed(model.fit(table, Y)):
        with pytest.raises(ValueError, match="out of order.*size"):
            outputs(fitted, table[["size", "age", "rank", "cost"]])
        with pytest.raises(ValueError, match="price.*cost"):
            outputs(fitted, table.rename(columns={"cost": "price"}))
        with pytest.raises(ValueError, match="3 features.*4 features"):
            outputs(fitted, X[:, :3])


@each(MODELS)
def test_any_layout_and_type_gives_the_same_model_and_is_not_changed(model):
    bits = (X > 4).astype(float)
    clean, frozen = outputs(model.fit(bits, Y), bits), bits.copy()
    frozen.flags.writeable = False
    layouts = [frozen, np.asfortranarray(bits), np.repeat(bits, 2, axis=1)[:, ::2]]
    for odd in layouts + [bits.astype(kind) for kind in (int, bool, "f2", "f4", ">f8")]:
        np.testing.assert_array_equal(outputs(model.fit(odd, Y), odd), clean)
        np.testing.assert_array_equal(odd, bits)


@pytest.mark.parametrize(
    ("splits", "sizes"),
    [
        (Patch((2, 2), max_size=3), r"3.*\(2, 2\)"),
        (Patch((3, 3)), "9 columns.*has 4"),
        (Graph(3), "9 columns.*has 4"),
        (Graph(2, max_size=5), "5 nodes.*of 2"),
    ],
)
@each(FORESTS)
def test_a_shape_that_does_not_fit_gives_both_sizes(model, splits, sizes):
    with pytest.raises(ValueError, match=sizes):
        model.set_params(splits=splits).fit(X, Y)


@each(MODELS)
def test_a_model_survives_every_kind_of_storage(model, tmp_path):
    model.fit(X, Y)
    joblib.dump(and_packed(model), tmp_path / "model")
    copies = [
        pickle.loads(pickle.dumps(model)),
        *joblib.load(tmp_path / "model", mmap_mode="r"),
        make_pipeline(clone(model)).fit(X, Y),
        pd.DataFrame({"model": [model]}).model[0],
    ]
    for copy in copies:
        assert_same(copy, model)


@each(MODELS)
def test_a_pickle_holds_only_our_classes_and_arrays_and_no_training_rows(model):
    table = pd.DataFrame({"x": np.random.default_rng(0).random(60), "c": [*"abc"] * 20})
    if isinstance(model, ImageForestClassifier | MultiGrainedScanner):
        table["c"] = X[:, 0]
    data = pickle.dumps(model.fit(table, Y), protocol=3)
    modules = {arg for op, arg, _ in pickletools.genops(data) if op.name == "GLOBAL"}
    assert {name.split()[0].split(".")[0] for name in modules} == {"dfresearch", "numpy"}
    assert not any(value.tobytes() in data for value in table.x.to_numpy())


@pytest.mark.parametrize("n_jobs", [1, 2])
@each([MODELS[1], CASCADES[0], CASCADES[-1], STACK, IMAGES, SCANNER, IMPUTER])
def test_an_interrupt_ends_the_fit_and_its_threads(model, n_jobs):
    before = set(threading.enumerate())
    model.set_params(n_jobs=n_jobs).fit(X, Y)
    if isinstance(model, StackedClassifier):
        model.set_params(estimators=2 * [ForestClassifier(50_000, n_jobs=n_jobs)])
    else:
        sizes = [name for name in model.get_params() if name.endswith("n_estimators")]
        model.set_params(**dict.fromkeys(sizes, 50_000))
    rng = np.random.default_rng(0)
    timer = threading.Timer(0.3, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        model.fit(rng.random((5000, 25)), rng.integers(2, size=5000))
    timer.join()
    assert set(threading.enumerate()) <= before
    with pytest.raises(NotFittedError):
        outputs(model, X)


def test_an_interrupt_does_not_wait_for_a_tree_to_be_finished(monkeypatch):
    grow, finished, first = bagging.grow_tree, [], threading.Lock()

    def grow_slowly(*arguments):
        done = grow(*arguments)
        finished.append(arguments[-2].tally[0].waiting == 0)
        if first.acquire(blocking=False):
            _thread.interrupt_main()
        time.sleep(0.05)
        return done

    monkeypatch.setattr(bagging, "READS_PER_CALL", 0)  # One node a call.
    monkeypatch.setattr(bagging, "grow_tree", grow_slowly)
    rng = np.random.default_rng(0)
    with pytest.raises(KeyboardInterrupt):
        ForestClassifier(40, n_jobs=2).fit(rng.random((1000, 2)), rng.integers(2, size=1000))
    assert finished and not any(finished)


def test_scanning_60000_images_takes_little_memory_beyond_the_result():
    mnist = datasets.load_mnist()
    scanner = MultiGrainedScanner((28, 28), [14], stride=2, pool=8, n_estimators=1, cv=2)
    scanner.fit_transform(mnist.X[:20], mnist.y[:20])
    tracemalloc.start()
    features = scanner.fit_transform(mnist.X, mnist.y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    all_windows = 60_000 * 8 * 8 * 14 * 14  # bytes
    assert features.shape == (60_000, 20) and peak < all_windows / 8
