"""Models pickled by earlier releases must load, and give the answers stored beside them.

Each file in ``saved/`` maps names to pickles of (model, method, input, output). Never rewrite one.
A change to what a model holds needs a migration, and a new file for the new format.
"""

import gzip
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone

import dfresearch
from dfresearch import preprocessing
from dfresearch.migrations import MODEL_CLASSES
from dfresearch.splits import Oblique

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
SAVED = {
    f"{path.name.split('.')[0]}/{name}": pickled
    for path in sorted(Path(__file__).parent.glob("saved/*.pkl.gz"))
    for name, pickled in pickle.loads(gzip.decompress(path.read_bytes())).items()
}


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_model_gives_its_stored_answers(name):
    model, method, X, expected = pickle.loads(SAVED[name])
    np.testing.assert_allclose(getattr(model, method)(X), expected, rtol=1e-5, atol=1e-5)


def test_an_old_model_with_oblique_splits_refuses_gaps():
    X = np.eye(4)
    forest = dfresearch.ForestClassifier(2, Oblique()).fit(X, [0, 0, 1, 1])
    del vars(forest._schema)["takes_nan"]  # As it was pickled before format 3.
    with pytest.raises(ValueError, match="Oblique splits cannot take NaN"):
        pickle.loads(pickle.dumps(forest)).predict(X * np.nan)


def test_every_public_estimator_has_a_saved_model():
    estimators = {name for name in dfresearch.__all__ if name[0].isupper()}
    estimators |= {"ProximityImputer", *preprocessing.__all__}
    assert estimators <= {name.split("/")[1] for name in SAVED}


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_model_has_todays_parameters_and_can_be_saved_again(name):
    model, method, X, expected = pickle.loads(SAVED[name])
    if isinstance(model, BaseEstimator):
        assert repr(clone(model)) == repr(model)
    again = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(getattr(again, method)(X), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", SAVED)
def test_a_pickle_names_no_module_of_ours_that_could_move(name):
    model = pickle.loads(SAVED[name])[0]
    texts = {text for _, text, _ in pickletools.genops(pickle.dumps(model)) if type(text) is str}
    assert {text for text in texts if text.startswith("dfresearch")} == {"dfresearch.migrations"}


def test_no_two_classes_that_can_be_stored_share_a_name():
    names = [kind.__name__ for kind in MODEL_CLASSES]
    assert sorted(names) == sorted(set(names))


def test_a_class_from_a_newer_release_says_so():
    pickled = pickle.dumps(Oblique()).replace(b"Oblique", b"Unknown")
    with pytest.raises(AttributeError, match="no Unknown. A newer one may"):
        pickle.loads(pickled)


def test_an_old_pickle_loads_in_a_process_that_has_imported_nothing():
    pickles = [
        SAVED["format-1/ImageForestClassifier"],
        b"cdfresearch.experiments._core.table\nTable\n.",
    ]
    for pickled in pickles:
        code = "import pickle, sys; pickle.load(sys.stdin.buffer)"
        subprocess.run([sys.executable, "-c", code], input=pickled, check=True)
