"""Saved models predict the same, and a file that cannot be trusted is refused."""

import gzip
import json
import os
import pickle
import re
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from inspect import isclass
from pathlib import Path
from uuid import UUID
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy import stats
from sklearn import config_context, metrics, model_selection
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import dfresearch
from dfresearch import DeepForestClassifier, ForestClassifier, TreeClassifier, Weighting, pack
from dfresearch.base import contents
from dfresearch.io import files as _files
from dfresearch.io import load, save
from dfresearch.migrations import MODEL_CLASSES
from dfresearch.proximity import ProximityImputer
from dfresearch.splits import Projections

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
SAVED = Path(__file__).parents[1] / "saved"
PICKLES = {
    f"{path.name.split('.')[0]}/{name}": pickled
    for path in sorted(SAVED.glob("*.pkl.gz"))
    for name, pickled in pickle.loads(gzip.decompress(path.read_bytes())).items()
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.skops"


def again(model, path, **options):
    save(model, path, **options)
    return load(path, **options)


def test_every_kind_of_model_comes_back_the_same(any_case, path):
    loaded = again(any_case.model, path)
    np.testing.assert_equal(any_case.answers(loaded), any_case.answers(any_case.model))
    assert repr(loaded) == repr(any_case.model)


@pytest.mark.parametrize("name", ["regressor", "cascade", "siamese", "scanner", "image forest"])
def test_a_packed_model_comes_back_the_same(case, name, path):
    model, _, _ = chosen = case(name)
    np.testing.assert_equal(chosen.answers(again(pack(model), path)), chosen.answers(model))


@pytest.mark.parametrize("name", PICKLES)
def test_an_old_pickle_can_be_saved(name, path):
    model, method, X, expected = pickle.loads(PICKLES[name])
    answer = getattr(again(model, path), method)(X)
    np.testing.assert_allclose(answer, expected, rtol=1e-5, atol=1e-5)


def test_every_public_estimator_is_trusted():
    modules = [module for name, module in sys.modules.items() if name.startswith("dfresearch")]
    public = [getattr(each, name) for each in modules for name in vars(each).get("__all__", [])]
    estimators = {kind for kind in public if isclass(kind) and issubclass(kind, BaseEstimator)}
    assert {ForestClassifier, ProximityImputer} < estimators <= set(MODEL_CLASSES)


@pytest.mark.parametrize("number", range(3, _files.FORMAT + 1))
def test_the_example_files_always_load(number):
    """Never rewrite them. One holds a stack on a text column, and one dates and seen rows."""
    expected = json.loads((SAVED / f"format-{number}.json").read_text())
    model = load(SAVED / f"format-{number}.skops")
    np.testing.assert_allclose(model.predict_proba(pd.DataFrame(expected["X"])), expected["proba"])


def test_the_format_of_files_is_that_of_the_newest_pickles():
    assert max(int(name.split("/")[0].split("-")[1]) for name in PICKLES) == _files.FORMAT


def test_a_process_that_has_imported_nothing_else_loads_a_file(case, path):
    save(case("imputer").model, path)
    code = "import sys, dfresearch.io as io; print(type(io.load(sys.argv[1])).__name__)"
    result = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert result.stdout.strip() == "ProximityImputer", result.stderr


FOREST = ForestClassifier(3, random_state=0)
WRAPPERS = {
    "pipeline": make_pipeline(ProximityImputer(n_iter=1, random_state=0), FOREST),
    "columns": make_pipeline(
        make_column_transformer(
            (OneHotEncoder(sparse_output=False), pd.Index(["town", "size"])),
            (StandardScaler(), make_column_selector(dtype_include=np.number)),
        ).set_output(transform="pandas"),
        FOREST,
    ),
    "sigmoid": CalibratedClassifierCV(FOREST, cv=model_selection.StratifiedKFold(2)),
    "isotonic": CalibratedClassifierCV(FOREST, method="isotonic", cv=2),
    "threshold": model_selection.TunedThresholdClassifierCV(FOREST, cv=2, thresholds=10),
    "search": model_selection.GridSearchCV(FOREST, {"max_depth": range(1, 3)}, cv=2),
    "scorer": model_selection.GridSearchCV(
        FOREST,
        {"max_depth": [1, None]},
        scoring=metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label="low"),
        cv=model_selection.RepeatedKFold(n_splits=2, n_repeats=1, random_state=0),
    ),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_scikit_learns_wrappers_need_no_trust(case, name, path):
    _, X, y = case("forest")
    model = clone(WRAPPERS[name]).fit(X, y)
    loaded = again(model, path)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_a_calibrated_packed_model_comes_back_the_same(case, path):
    model, X, y = case("cascade")
    model = CalibratedClassifierCV(FrozenEstimator(pack(model))).fit(X, y)
    np.testing.assert_array_equal(again(model, path).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    "values",
    [
        [False, True],
        [1, "1"],
        [0.5, 2],
        [(1, 2), (2, 1)],
        [b"a", b"b"],
        [Decimal("0.1"), Decimal("0.2")],
        list(pd.interval_range(0.0, 1.0, 2)),
        list(pd.interval_range(pd.Timestamp("2020-01-01"), periods=2)),
    ],
    ids=str,
)
def test_categories_keep_their_types(values, path):
    X = pd.DataFrame({"kind": pd.Categorical(pd.Series(values * 10, dtype=object))})
    model = TreeClassifier().fit(X, [0, 1] * 10)
    assert again(model, path).predict(X[:2]).tolist() == [0, 1]


@pytest.mark.parametrize(
    "keys",
    [
        [False, True],
        [0.5, 1],
        [None, "None"],
        [np.int64(1), np.str_("1")],
        [date(2020, 1, 1), pd.Timestamp("2020-01-02 03:04", tz="UTC")],
        [pd.Period("2020Q1"), pd.Timedelta(3, "ns")],
    ],
    ids=str,
)
def test_the_keys_of_class_weights_keep_their_types(keys, path):
    loaded = again(ForestClassifier(class_weight=dict(zip(keys, [1, 5], strict=True))), path)
    assert list(loaded.class_weight.items()) == list(zip(keys, [1, 5], strict=True))
    assert list(map(type, loaded.class_weight)) == list(map(type, keys))


SPELLED = [
    (date(2020, 1, 2), ("date", "2020-01-02")),
    (datetime(2020, 1, 2, 3), ("datetime", "2020-01-02 03:00:00")),
    (Decimal("0.10"), ("decimal", "0.10")),
    ({False: 2}, ("dict", [(False, 2)])),
    (Fraction(1, 3), ("fraction", 1, 3)),
    (frozenset([1]), ("frozenset", [1])),
    (pd.Index([3, 1]), ("index", [3, 1])),
    (pd.Interval(0, 1), ("interval", 0, 1, "right")),
    (pd.Timedelta(3, "ns"), ("pandas timedelta", "0 days 00:00:00.000000003")),
    (pd.Period("2020Q1"), ("period", "2020-01-01 00:00:00", "Q-DEC")),
    (range(1, 9, 2), ("range", 1, 9, 2)),
    (pd.Series([0.5], ["a"]), ("series", [0.5], ["a"])),
    (time(3, 4), ("time", "03:04:00")),
    (timedelta(1, 2, 3), ("timedelta", 1, 2, 3)),
    (pd.Timestamp(1), ("timestamp", "1970-01-01 00:00:00.000000001")),
    (UUID(int=1), ("uuid", "00000000-0000-0000-0000-000000000001")),
]


@pytest.mark.parametrize(("value", "spelling"), SPELLED, ids=[key for _, (key, *_) in SPELLED])
def test_values_are_spelled_as_stored_files_have_them(value, spelling, path):
    np.testing.assert_equal(_files.spell_out(value).arguments, spelling)
    assert repr(again(ForestClassifier(class_weight=value), path).class_weight) == repr(value)


def test_a_loaded_model_fits_again_as_the_original_does(case, path):
    _, X, y = case("forest")
    model = ForestClassifier(3, random_state=np.random.RandomState(0)).fit(X, y)
    loaded = again(model, path)
    np.testing.assert_array_equal(loaded.bootstrap_counts(), model.bootstrap_counts())
    np.testing.assert_array_equal(loaded.fit(X, y).apply(X), model.fit(X, y).apply(X))


def each_column(X, y, rng):
    return np.eye(X.shape[1])


class Equal(Weighting):
    def learn(self, votes, y, sample_weight, rng):
        return np.ones(votes.shape[2])


class MyForest(ForestClassifier):
    pass


@pytest.mark.parametrize(
    ("model", "code"),
    [
        (ForestClassifier(2, Projections(each_column)), each_column),
        (DeepForestClassifier(2, max_levels=1, weighting=Equal()), Equal),
        (MyForest(2), MyForest),
    ],
)
def test_a_users_code_needs_trust_on_both_sides_unless_packed(case, model, code, path):
    _, X, y = case("oblique")
    expected = model.fit(X, y).predict_proba(X)
    with pytest.raises(ValueError, match=f"not trusted: .*{code.__name__}"):
        save(model, path)
    assert not path.exists()
    np.testing.assert_array_equal(again(model, path, trusted=[code]).predict_proba(X), expected)
    with pytest.raises(ValueError, match=f"not trusted: .*{code.__name__}"):
        load(path)
    np.testing.assert_array_equal(again(pack(model), path).predict_proba(X), expected)


def test_scikit_learns_trees_need_trust_since_nothing_checks_them(path):
    with pytest.raises(ValueError, match="not trusted: sklearn.tree._tree.Tree"):
        save(DecisionTreeClassifier().fit([[0], [1]], [0, 1]), path)


def test_a_lambda_is_refused_by_name(path):
    with pytest.raises(ValueError, match="<lambda>.*top of a module"):
        save(ForestClassifier(2, Projections(lambda X, y, rng: X)), path)


def write_unchecked(model, path):
    """Write a file with a right header, whatever it holds."""
    path.write_bytes(_files._with_header(skops.io.dumps(model)))


class Noted:
    loads = 0

    def __setstate__(self, state):
        Noted.loads += 1


def test_untrusted_code_is_refused_before_it_runs(path):
    noted = Noted()
    noted.value = 1
    write_unchecked(ForestClassifier(splits=noted), path)
    with pytest.raises(ValueError, match="not trusted: .*Noted"):
        load(path)
    path.write_bytes(pickle.dumps(noted))
    with pytest.raises(ValueError, match="not written by dfresearch.io.save"):
        load(path)
    assert Noted.loads == 0


def with_first(array, value, field=None):
    array = array.copy()
    (array if field is None else array[field]).flat[0] = value
    return array


DAMAGES = {
    "child too large": lambda t: {"nodes": with_first(t.nodes, len(t.nodes), "child")},
    "leaf too large": lambda t: {"nodes": with_first(t.nodes, ~t.n_leaves, "child")},
    "cycle": lambda t: {"nodes": with_first(t.nodes, 0, "child")},
    "feature too large": lambda t: {"nodes": with_first(t.nodes, t.n_features, "feature")},
    "feature too small": lambda t: {"nodes": with_first(t.nodes, -4, "feature")},
    "nodes cut short": lambda t: {"nodes": t.nodes[:-1]},
    "root too large": lambda t: {"roots": with_first(t.roots, len(t.nodes))},
    "roots as floats": lambda t: {"roots": t.roots.astype(float)},
    "no trees": lambda t: {"roots": t.roots[:0]},
    "no terms": lambda t: {"terms": t.terms.empty()},
    "column too large": lambda t: {"terms": t.terms._replace(index=t.terms.index + t.n_features)},
    "values cut short": lambda t: {"values": t.values._replace(value=t.values.value[:-1])},
    "indices cut short": lambda t: {"values": t.values._replace(index=t.values.index[:-1])},
    "too few weights": lambda t: {"leaf_weights": np.ones(1)},
    "starts out of order": lambda t: {"values": t.values._replace(start=t.values.start[::-1])},
    "too few outputs": lambda t: {"n_outputs": 1},
    "too few features": lambda t: {"n_features": 1},
    "too many lanes": lambda t: {"lanes": 65},
    "no lanes": lambda t: {"lanes": 0},
}


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("damage", DAMAGES)
def test_trees_that_would_mislead_a_kernel_are_refused(case, damage, packed, path):
    model = case("oblique").model
    model = pack(model) if packed else deepcopy(model)
    write_unchecked(model, path)
    load(path)
    trees = next(part for part in contents(model) if hasattr(part, "roots"))
    vars(trees).update(DAMAGES[damage](trees))
    write_unchecked(model, path)
    with pytest.raises(ValueError, match="is damaged"):
        load(path)


@pytest.mark.parametrize(
    ("field", "value"),
    [("threshold", -1), ("threshold", 1e6), ("threshold", np.inf), ("feature", -1)],
)
def test_a_shared_set_of_categories_that_is_not_there_is_refused(case, field, value, path):
    _, X, y = case("forest")
    model = pack(ForestClassifier(2, random_state=0).fit(X[["town", "shop"]], y))
    write_unchecked(model, path)
    load(path)
    nodes = next(part for part in contents(model) if hasattr(part, "roots")).nodes
    nodes[field][np.flatnonzero(nodes["feature"] < 0)[0]] = value
    write_unchecked(model, path)
    with pytest.raises(ValueError, match="is damaged"):
        load(path)


@pytest.mark.parametrize(
    "change", [{"n_rows": 3}, {"eligible": np.array([-1])}, {"chances": np.array([1.0])}]
)
def test_samples_that_would_mislead_a_kernel_are_refused(case, change, path):
    model = deepcopy(case("oblique").model)
    model._bags = replace(model._bags, **change)
    write_unchecked(model, path)
    with pytest.raises(ValueError, match="is damaged"):
        load(path)


def test_an_imputers_sparse_matrix_is_checked(case, path):
    model = deepcopy(case("imputer").model)
    model._totals[1][0] = 10**6
    path.write_bytes(_files._with_header(skops.io.dumps(_files.spell_out(model))))
    with pytest.raises(ValueError, match="is damaged: indices"):
        load(path)


def test_a_file_with_a_wrong_bit_or_cut_short_is_refused_or_unharmed(case, path):
    model, X, _ = case("oblique")
    save(model, path)
    whole = path.read_bytes()
    rng = np.random.default_rng(0)
    for place in rng.integers(len(whole), size=60):
        path.write_bytes(whole[:place])
        with pytest.raises(ValueError, match="is damaged"):
            load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            loaded = load(path)
        except ValueError as error:
            assert "is damaged" in str(error)
        else:  # The bit was in a time stamp or the like.
            np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def rewrite(path, member, old, new):
    with ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old in members[member]
    members[member] = members[member].replace(old, new)
    with ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def test_an_edited_file_is_refused(case, path):
    save(case("forest").model, path)
    rewrite(path, "schema.json", b"Oslo", b"Bern")
    with pytest.raises(ValueError, match="changed since it was saved"):
        load(path)


def test_a_file_from_a_newer_release_says_so(case, path):
    save(case("forest").model, path)
    rewrite(path, "dfresearch.json", b'"format": ', b'"format": 9')
    with pytest.raises(ValueError, match=f"format 9.*This is {dfresearch.__version__}.*upgrade"):
        load(path)


class Unsavable:
    def __getstate__(self):
        raise TypeError("It holds an open file.")


def test_a_failed_save_leaves_the_old_file_and_nothing_else(case, path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    save(case("tree").model, path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="not trusted"):
        save(MyForest(), path)
    with pytest.raises(ValueError, match="cannot be saved: It holds an open file"):
        save(ForestClassifier(class_weight=Unsavable()), path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space left.*model.skops"):
        save(case("forest").model, path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="Links and permissions differ on Windows.")
def test_saving_again_keeps_links_and_permissions(case, path):
    path.touch(0o600)
    link = path.with_name("latest.skops")
    link.symlink_to(path)
    save(case("tree").model, link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert isinstance(load(path), TreeClassifier)


def test_wrong_arguments_are_named(path):
    with pytest.raises(TypeError, match="a model and then a path"):
        save(path, FOREST)
    with pytest.raises(ValueError, match="is a folder"):
        save(FOREST, path.parent)
    with pytest.raises(FileNotFoundError, match="nowhere.model.skops"):
        save(FOREST, path.parent / "nowhere" / path.name)
    with pytest.raises(TypeError, match="trusted must be a list"):
        load(path, trusted=True)


def test_a_missing_library_names_its_extra(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "skops.io", None)
    with pytest.raises(ImportError, match=r"dfresearch\[save\]"):
        save(FOREST, path)


def test_a_write_protected_file_is_not_replaced(case, path):
    path.write_text("kept")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="write-protected"):
        save(case("tree").model, path)
    assert path.read_text() == "kept"


def test_a_request_for_groups_is_saved(case, path):
    _, X, y = case("oblique")
    with config_context(enable_metadata_routing=True):
        model = DeepForestClassifier(2).set_fit_request(groups=True).fit(X, y)
        loaded = again(model, path)
        assert loaded.get_metadata_routing().fit.requests["groups"] is True
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_a_search_over_distributions_says_what_to_save(case, path):
    _, X, y = case("oblique")
    depths = {"max_depth": stats.randint(1, 4)}
    search = model_selection.RandomizedSearchCV(FOREST, depths, n_iter=2, cv=2).fit(X, y)
    with pytest.raises(ValueError, match="save best_estimator_"):
        save(search, path)


def test_a_file_names_no_module_of_ours_that_could_move(case, path):
    save(case("cascade").model, path)
    with ZipFile(path) as archive:
        named = re.findall(r"dfresearch\.[\w.]+", archive.read("schema.json").decode())
    assert set(named) == {"dfresearch.migrations"}
