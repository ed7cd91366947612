"""The controls and rivals of the experiments on splits and images are what they claim to be."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from dfresearch import datasets
from dfresearch.deep.image_forest import LEAST_LEAF, N_CANDIDATES, TreeSorter
from dfresearch.experiments import Unavailable
from dfresearch.forest import Recipe
from dfresearch.splits import Oblique
from dfresearch_studies.shared import draws, images, peers
from dfresearch_studies.splits import graph_rivals, image_sorters

X, Y, X_NEW, Y_NEW = draws.draw_validation("mnist", 30, 200, seed=0)


def test_the_control_is_the_image_forest_once_its_trees_are_put_back():
    recipe = Recipe(
        16,
        Oblique(scale=False),
        max_features=N_CANDIDATES,
        min_samples_leaf=LEAST_LEAF,
        max_depth=4,
    )
    codes = images.image_codes(TreeSorter(recipe), 0)
    control = images.CodeRegression(codes).fit(X, Y).predict(X_NEW)
    assert np.array_equal(control, images.image_forest(0).fit(X, Y).predict(X_NEW))
    assert 0.5 < np.mean(control == Y_NEW) < 0.95  # They agree on mistakes too.


def test_hashes_have_a_bin_for_each_leaf_of_a_full_tree():
    rng = np.random.RandomState(0)
    patterns = rng.normal(size=(20_000, 8))
    bins = images.hashes(3, 4).set_params(random_state=rng).fit(patterns, None).apply(patterns)
    assert [set(column) for column in bins.T] == [set(range(2**4))] * 3


def test_validation_images_follow_the_training_images_of_the_same_seed():
    assert np.array_equal(X, draws.draw_standard("mnist", 30, 0).X)
    assert not {row.tobytes() for row in X} & {row.tobytes() for row in X_NEW}


def test_label_trees_learn_from_the_windows_that_they_later_sort():
    windows, labels = image_sorters.labelled_windows(X, Y, seed=0)
    codes = images.image_codes(image_sorters.Recorder(), 0, shift=0).fit(X)
    seen = codes._coder.sorter.seen_
    seen.clear()
    codes.transform(X[Y == 3])
    assert np.array_equal(np.vstack(seen), windows[labels == 3])


def test_a_network_is_described_by_its_edges_once_each_or_by_its_degrees():
    triangle = np.array([[0, 1, 2, 1, 0, 4, 2, 4, 0]])
    assert graph_rivals.describe(triangle, "edges").tolist() == [[1, 2, 4]]
    assert graph_rivals.describe(triangle, "degrees").tolist() == [[3, 5, 6]]


def test_another_interpreter_predicts_as_this_one_does(monkeypatch):
    monkeypatch.delenv("DFRESEARCH_PYTHON_SCIKIT_LEARN", raising=False)
    X, y = datasets.make_sparse_parity(200, random_state=0)
    job = {"library": "scikit-learn", "n_trees": np.int64(5), "seed": 0, "params": {"max_depth": 3}}
    there = peers.shares(job, draws.Split(X, y, -X, y))
    here = RandomForestClassifier(5, max_depth=3, random_state=0).fit(X, y).predict_proba(-X)
    assert np.allclose(there, here, rtol=0, atol=1e-15)


def test_a_missing_peer_or_interpreter_makes_a_run_unavailable(monkeypatch, tmp_path):
    monkeypatch.delenv("DFRESEARCH_PYTHON_DF21", raising=False)  # It needs an older Python.
    job, split = {"library": "df21"}, draws.Split(X, Y, X_NEW, Y_NEW)
    with pytest.raises(Unavailable, match="df21 is not installed"):
        peers.shares(job, split)
    monkeypatch.setenv("DFRESEARCH_PYTHON_DF21", str(tmp_path / "python"))
    with pytest.raises(Unavailable, match="names no interpreter"):
        peers.shares(job, split)
