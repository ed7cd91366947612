"""A study of one's own, in a notebook or in a file."""

import io
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from dfresearch import ForestClassifier, experiments
from dfresearch.cli import main
from dfresearch.experiments import Claim, Experiment

# It has a split, a weighting and a weight set of its own, and pickles what it made.
STUDY = """
import os, pickle
import numpy as np
from dfresearch import DeepForestClassifier, TreeWeights, Weighting, datasets
from dfresearch.experiments import Claim, Experiment
from dfresearch.splits import Projections
from dfresearch.weights import WeightSet

N_TREES = 2

class First(Weighting):
    def learn(self, votes, y, sample_weight, rng):
        return np.arange(votes.shape[2]) == 0

class Corners(WeightSet):
    def linear_step(self, gradient):
        return np.eye(len(gradient))[gradient.argmin()]

def draw(X, y, rng):
    return rng.normal(size=(3, X.shape[1]))

MODELS = {
    name: DeepForestClassifier(1, Projections(draw), weighting=weighting, max_levels=1)
    for name, weighting in {"a": First(), "b": TreeWeights(within=Corners())}.items()
}

def measure(setting, seed):
    with open("calls", "a") as calls:
        print(os.getpid(), file=calls)
    X, y = datasets.make_trunk(60, random_state=seed)
    model = MODELS[setting["method"]].set_params(n_estimators=N_TREES, random_state=seed)
    model.fit(X[:30], y[:30])
    if "__file__" in globals():
        model = pickle.loads(pickle.dumps(model))
    return {"accuracy": model.score(X[30:], y[30:]), "trees": N_TREES}

EXPERIMENT = Experiment(
    name="mine", function=measure, grid=[{"method": ["a", "b"], "seeds": 3}],
    claims=[Claim("No worse", "b", "a", margin=0.9)],
)
"""
NUMBERS = ["method", "seed", "accuracy", "trees"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("calls").touch()
    Path("mine.py").write_text(STUDY)


def n_calls():
    return len(Path("calls").read_text().split())


def notebook(code=STUDY):
    cells = {"__name__": "__main__"}
    exec(code, cells)
    return cells


def toy(setting, seed):
    return {"score": seed + len(str(setting)), "twice": 2 * seed}


def test_a_name_a_function_and_a_grid_are_enough():
    study = Experiment("toy", toy, [{"size": [1, 10]}])
    runs = experiments.run(study)
    assert len(runs) == 20 and runs["source"].str.fullmatch(r"sha256:\w+\+\w+").all()
    assert experiments.summary(study, runs)["mean"].tolist() == [15.5, 9, 16.5, 9]
    gain = experiments.differences(study, {"size": 10}, {"size": 1}, runs, measurement="score")
    assert gain.iloc[0].tolist() == [1, 1, 1, 10]
    assert r"15.500 $\pm$ 2.166" in experiments.table(study, runs).to_latex()
    assert experiments.recompute(study, runs=runs, size=1, seed=3)["live"].tolist() == [14, 6]
    panel = experiments.plot(study, runs).axes[0]
    assert panel.lines[0].get_xdata().tolist() == [15.5, 16.5]
    assert [label.get_text() for label in panel.get_yticklabels()] == ["size: 1", "size: 10"]
    assert len(experiments.run(study, quick=True)) == 4


def test_a_grid_may_have_no_settings():
    study = Experiment("toy", toy, [{"seeds": 3}])
    runs = experiments.run(study, out="out")
    assert experiments.summary(study, experiments.load(study, "out"))["mean"].tolist() == [3, 2]
    assert len(experiments.plot(study, runs).axes) == 2


def test_none_beside_one_other_value_gets_its_own_row():
    study = Experiment("toy", toy, [{"depth": [None, 5], "seeds": 2}])
    table = experiments.table(study, experiments.run(study))
    assert table.data["mean"].nunique() == 3
    assert all(f"{mean:.3f} ±" in repr(table) for mean in table.data["mean"])


def test_a_study_with_the_name_of_one_of_ours_borrows_nothing_from_it():
    study = Experiment("idf-mnist", toy, [{"method": "idf", "n_train": 300, "seeds": 3}])
    assert "published" not in repr(experiments.table(study, experiments.run(study))).lower()
    with pytest.raises(ValueError, match="Pass those of idf-mnist"):
        experiments.table(study)


def test_a_claim_about_a_measurement_that_was_not_made_is_explained():
    study = Experiment("toy", toy, [{"method": [*"ab"]}], claims=[Claim("Better", "a", "b")])
    with pytest.raises(ValueError, match="do not measure 'accuracy': score, twice"):
        experiments.verdicts(study, experiments.run(study))


def test_a_readers_words_stay_text():
    words = ["=1+1", "-edges", "'+x", "[a] <b>", "μ ≤ $5_$"]
    study = Experiment("toy", toy, [{"method": words, "seeds": 2}], columns="measurement")
    table = experiments.table(study, runs := experiments.run(study, out="out"))
    assert experiments.load(study, "out")["method"].tolist() == 2 * words
    for content in (table.to_csv(), Path("out/toy.csv").read_text()):
        assert not pd.read_csv(io.StringIO(content))["method"].str.match("[=+-]").any()
    assert table.to_latex().isascii() and "\n[" not in table.to_latex()
    assert "<b>" not in table._repr_html_().partition("<tbody>")[2].partition("</tbody>")[0]
    experiments.plot(study, runs).savefig(io.BytesIO())


def test_a_notebooks_study_resumes_in_the_same_kernel_and_in_a_new_one():
    study = notebook()["EXPERIMENT"]
    experiments.run(study, out="out", seeds=1)
    experiments.run(study, out="out", seeds=2)
    runs = experiments.run(notebook("# A comment.\n" + STUDY)["EXPERIMENT"], out="out")
    assert n_calls() == len(runs) == 6
    assert experiments.verdicts(study, runs).data["verdict"].tolist() == ["supported"]


@pytest.mark.parametrize(
    "cell",
    [
        "N_TREES = 3",
        "MODELS['a'].max_levels = 2",
        "draw.__code__ = (lambda X, y, rng: np.eye(X.shape[1])).__code__",
        "First.learn = lambda self, votes, *_: np.ones(votes.shape[2])",
    ],
)
def test_a_later_cell_that_changes_what_the_function_uses_makes_its_runs_stale(cell):
    cells = notebook()
    experiments.run(cells["EXPERIMENT"], out="out", seeds=1)
    exec(cell, cells)
    with pytest.warns(UserWarning, match="stale"):
        experiments.load(cells["EXPERIMENT"], "out")
    experiments.run(cells["EXPERIMENT"], out="out", seeds=1)
    assert n_calls() == 4


def test_a_notebooks_study_resumes_in_another_process():
    script = """
import threading
from dfresearch import experiments
cells = {"__name__": "__main__", "LOCK": threading.Lock()}
code = open("mine.py").read().replace("X, y = d", "LOCK, seed in {'a', 'b', 'c'}; X, y = d")
exec(code, cells)
experiments.run(cells["EXPERIMENT"], out="out", seeds=1)
"""
    for order_of_sets in "12":
        environment = os.environ | {"PYTHONHASHSEED": order_of_sets}
        subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert n_calls() == 2


FACTORY = """
from functools import partial
from dfresearch import datasets

def score(model, setting, seed):
    with open("calls", "a") as calls:
        print(seed, file=calls)
    X, y = datasets.make_trunk(200, random_state=seed)
    return {"accuracy": model.fit(X[:100], y[:100]).score(X[100:], y[100:])}

def closure(model):
    return lambda setting, seed: score(model, setting, seed)

def default(model):
    return lambda setting, seed, model=model: score(model, setting, seed)

def bound(model):
    return partial(score, model)

class Scorer:
    def __init__(self, model):
        self.model = model

    def __call__(self, setting, seed):
        return score(self.model, setting, seed)
"""


@pytest.mark.parametrize("kind", ["closure", "default", "bound", "Scorer"])
def test_a_factory_in_another_file_reuses_runs_only_for_the_same_model(kind):
    Path("factory.py").write_text(FACTORY)
    make = runpy.run_path("factory.py")[kind]

    def accuracies(n_trees, out):
        study = Experiment("mine", make(ForestClassifier(n_trees, random_state=0)), [{"seeds": 2}])
        return experiments.run(study, out=out)["accuracy"].tolist()

    one, many = accuracies(1, "out"), accuracies(30, "out")
    assert accuracies(1, "out") == one and n_calls() == 4
    assert many == accuracies(30, None) != one


def test_a_file_is_reproduced_resumed_judged_verified_and_drawn(capsys):
    assert main(["reproduce", "mine.py", "--seeds", "1"]) == 0
    assert main(["reproduce", "mine.py", "--plot", "mine.png"]) == 0
    assert n_calls() == 6 and Path("mine.png").read_bytes().startswith(b"\x89PNG")
    assert main(["verdicts", "mine.py"]) == main(["verify", "mine.py"]) == 0
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("Your own runs", "supported", "6 agree"))
    assert main(["promote", "mine.py"]) == 2


@pytest.mark.parametrize("edited", ["mine.py", "sizes.py"])
def test_editing_a_file_or_one_that_it_imports_makes_its_runs_stale(edited):
    Path("sizes.py").write_text("N_TREES = 2\n")
    Path("mine.py").write_text(STUDY.replace("N_TREES = 2", "from sizes import N_TREES"))
    experiments.run("mine.py", out="out", seeds=1)
    Path(edited).write_text(Path(edited).read_text() + "N_TREES = 10\n")
    assert experiments.run("mine.py", out="out", seeds=1)["trees"].tolist() == [10, 10]
    with pytest.warns(UserWarning, match="left out 2 runs"):
        assert experiments.load("mine.py", "out")["trees"].tolist() == [10, 10]


@pytest.mark.parametrize(("code", "message"), [(None, "no file"), ("x = 1", "define EXPERIMENT")])
def test_a_file_that_holds_no_study_is_explained(code, message, capsys):
    if code:
        Path("other.py").write_text(code)
    assert main(["reproduce", "other.py"]) == 2
    assert message in capsys.readouterr().err


def test_other_processes_and_dask_give_the_same_rows():
    distributed = pytest.importorskip("distributed")
    expected = experiments.run("mine.py")[NUMBERS]
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        for k, study in enumerate(["mine.py", notebook()["EXPERIMENT"]]):
            for where in ({"jobs": 2}, {"scheduler": cluster.scheduler_address}):
                runs = experiments.run(study, out=f"{k}{min(where)}", **where)
                assert runs[NUMBERS].equals(expected)
    assert len(set(Path("calls").read_text().split())) >= 4
