"""The benchmarks' machinery and the comparison's protocol. No time is asserted."""

import ast
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

from dfresearch.experiments import Unavailable
from dfresearch_studies.forests import classifiers_uci
from dfresearch_studies.shared import bench, bench_worker, tuned_rivals

SMALL = {"dataset": "letter", "n_train": 400, "n_trees": 3}


def test_a_worker_fits_the_model_that_this_process_would():
    (figures,) = bench.race(SMALL, 5, [{"library": "scikit-learn"}], seconds=0)
    X, y, X_test, y_test = bench.arrays("letter", 400, 5)
    forest = RandomForestClassifier(3, random_state=5).fit(X, y)
    assert figures["accuracy"] == forest.score(X_test, y_test)


def test_a_peer_that_is_not_installed_is_skipped(monkeypatch):
    monkeypatch.delenv("DFRESEARCH_PYTHON_DF21", raising=False)  # It needs an older Python.
    with pytest.raises(Unavailable, match="df21 is not installed; DFRESEARCH_PYTHON_DF21"):
        bench.race(SMALL, 0, [{"library": "df21"}])


def test_a_mistyped_interpreter_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("DFRESEARCH_PYTHON_YDF", str(tmp_path / "python"))
    with pytest.raises(Unavailable, match="DFRESEARCH_PYTHON_YDF names no interpreter"):
        bench.race(SMALL, 0, [{"library": "ydf"}])


def test_a_worker_that_fails_says_why():
    with pytest.raises(RuntimeError, match="KeyError: 'json'"):
        bench.race(SMALL, 0, [{"library": "json"}])  # Installed, but no contestant.


def test_a_peer_that_is_installed_but_broken_is_not_skipped(monkeypatch, tmp_path):
    (tmp_path / "ydf.py").write_text("import its_lost_dependency")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.delenv("DFRESEARCH_PYTHON_YDF", raising=False)
    with pytest.raises(RuntimeError, match="No module named 'its_lost_dependency'"):
        bench.race(SMALL, 0, [{"library": "ydf"}])


def test_the_worker_is_python_3_9_without_relative_imports():
    tree = ast.parse(Path(bench_worker.__file__).read_text(), feature_version=(3, 9))
    assert not any(node.level for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))


@pytest.mark.parametrize("n_rows", [100, 2500])
def test_three_seeds_test_each_row_once_and_never_train_on_it(n_rows):
    y = np.random.default_rng(0).choice(3, n_rows, p=[0.7, 0.29, 0.01])
    folds = [classifiers_uci._rows(y, 2000, seed) for seed in range(3)]
    tested = np.sort(np.concatenate([test for _, test in folds]))
    assert len(set(tested)) == len(tested) == min(n_rows, 2000)
    for fold in folds:
        assert np.array_equal(np.sort(np.concatenate(fold)), tested)
    counts = [np.bincount(y[test], minlength=3) for _, test in folds]
    assert np.ptp(counts, axis=0).max() <= 1


def test_inputs_are_filled_scaled_and_encoded_from_the_training_rows_alone():
    X = pd.DataFrame({"x": [0, 2, 100, np.nan], "c": pd.Categorical(list("abca"))})
    new = tuned_rivals.to_standard_numbers().fit(X[:2]).transform(X[2:])
    assert new.tolist() == [[99, 0, 0], [0, 1, 0]]
