import io
import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import dfresearch_studies
from dfresearch import experiments
from dfresearch.cli import main
from dfresearch.experiments import Claim, Experiment

pytestmark = pytest.mark.usefixtures("toys")
HERE = Path(__file__).parent
TOY_FILE = "toys/studies/toy.py"
NUMBERS = ["method", "n_train", "seed", "accuracy"]


def run(**options):
    return experiments.run("toy", **{"method": ["plain", "better"]} | options)


def assert_complete(path):
    saved = experiments.load("toy", path)[NUMBERS]
    assert sorted(saved.to_numpy().tolist()) == sorted(run()[NUMBERS].to_numpy().tolist())


def test_seeds_are_outermost_and_may_differ_by_setting():
    study = Experiment("toy", lambda *_: {"one": 1}, [{"a": 1, "seeds": 3}, {"a": 2, "seeds": 1}])
    assert experiments.run(study)[["a", "seed"]].to_numpy().tolist() == [
        [1, 0],
        [2, 0],
        [1, 1],
        [1, 2],
    ]


def test_overrides_filter_the_grid_or_replace_its_values():
    rows = run(seeds=1, n_train=np.array([200, 400]), strength=3)
    assert rows[["method", "n_train"]].to_numpy().tolist() == [
        [method, n] for n in (200, 400) for method in ("plain", "better")
    ]
    assert rows["strength"].fillna(0).tolist() == [0, 3, 0, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_trian": 3}, "setting of toy must be one of .'method', 'n_train'.*'n_trian'"),
        ({"method": "plian"}, "no method 'plian'"),
        ({"method": "plain", "strength": 2}, "uses the setting 'strength'"),
        ({"n_train": "100"}, "n_train must be"),
        ({"n_train": []}, "n_train must be"),
        ({"seeds": 0}, "seeds must be an integer of at least 1"),
        ({"jobs": 0}, "jobs == 0"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        run(**options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"answers": {"Old": "plian"}}, "nothing in the grid"),
        ({"claims": [Claim("", "better", "plain", where={"n_train": 7})]}, "nothing in the grid"),
        ({"grid": {"method": "plain"}}, "lists of dicts"),
        ({"grid": [{"method": "plain", "seeds": [0, 1]}]}, "seeds must be an integer"),
        ({"name": "../toy"}, "names its file"),
        ({"function": None}, "function of"),
        ({"claims": ["Better is better"]}, "list of Claim"),
        ({"grid": [{"method": "plain", "source": "mnist", "seeds": 1}]}, "called 'source'"),
        ({"timings": "seconds"}, "write"),
    ],
)
def test_a_faulty_definition_fails_before_any_run(change, message):
    with pytest.raises(ValueError, match=message):
        replace(dfresearch_studies.find("toy"), **change)


@pytest.mark.parametrize("values", [0.5, {"accuracy": np.nan}, {"accuracy": "a"}, {"n_train": 1}])
def test_a_faulty_measurement_is_refused(values):
    with pytest.raises(ValueError, match="toy"):
        experiments.run(Experiment("toy", lambda *_: values, [{"n_train": 1}]))


def test_a_run_has_one_blas_thread():
    def threads(setting, seed):
        return {"threads": max(pool["num_threads"] for pool in threadpool_info())}

    with threadpool_limits(2):
        result = experiments.run(Experiment("toy", threads, [{"seeds": 1}]))
    assert result["threads"].tolist() == [1]


def test_saved_runs_read_back_exactly():
    pd.testing.assert_frame_equal(run(out="out"), experiments.load("toy", "out"), check_exact=True)


def test_ctrl_c_keeps_finished_runs_and_the_next_call_makes_only_the_rest(toys):
    Path("interrupt.fault").touch()
    with pytest.raises(KeyboardInterrupt):
        run(out="out")
    assert len(experiments.load("toy", "out")) == 8
    before = toys()
    run(out="out")
    assert toys() - before == 12
    assert_complete("out")


@pytest.mark.skipif(os.name == "nt", reason="POSIX signals")
def test_a_killed_process_resumes_with_nothing_lost_or_doubled():
    Path("kill.fault").touch()
    command = [sys.executable, "-m", "dfresearch", "reproduce", TOY_FILE, "--out", "out"]
    assert subprocess.run(command).returncode == -9
    assert len(experiments.load(TOY_FILE, "out")) == 8
    resumed = experiments.run(TOY_FILE, method=["plain", "better"], out="out")
    assert len(pd.read_csv("out/toy.csv")) == 20
    assert resumed[NUMBERS].equals(run()[NUMBERS])


def test_runs_of_other_code_and_quick_runs_are_kept_but_never_reused(toys):
    experiments.run("toy", quick=True, out="out")
    run(out="out")
    assert toys() == 22
    file = Path("out/toy.csv")
    file.write_text(file.read_text().replace("sha256:", "sha256:old"))
    run(out="out", seeds=1)
    assert toys() == 26 == len(pd.read_csv(file))
    with pytest.warns(UserWarning, match="left out 22 runs"):
        assert len(experiments.load("toy", "out")) == 4


def test_an_edit_to_the_books_studies_asks_for_a_restart_and_then_makes_runs_stale():
    copy = Path("copy/dfresearch_studies").resolve()
    shutil.copytree(dfresearch_studies.__path__[0], copy, ignore=shutil.ignore_patterns("results"))
    script = f"""
from dfresearch import experiments
for _ in range(2):
    experiments.run("{TOY_FILE}", method="plain", n_train=100, seeds=1, out="out")
    with open({str(copy / "shared/draws.py")!r}, "a") as file:
        print("# An edit.", file=file)
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(copy.parent), *sys.path])}
    for _ in range(2):
        done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
        assert b"restart Python" in done.stderr
    assert pd.read_csv("out/toy.csv")["source"].nunique() == 2


def test_saving_a_run_appends_to_the_file():
    run(out="out", seeds=1)
    with open("out/toy.csv") as file:  # It would go on reading a file that had been replaced.
        file.read()
        run(out="out", seeds=3)
        assert len(file.readlines()) == 8


def test_a_measurement_that_only_later_runs_have_gains_a_column():
    def measure(setting, seed):
        return {"first": seed} | ({"late": 0.5} if seed == 2 else {})

    study = Experiment("toy", measure, [{"seeds": 4}])
    assert experiments.run(study, out="out").equals(experiments.load(study, "out"))
    assert pd.read_csv("out/toy.csv")["late"].fillna(0).tolist() == [0, 0, 0.5, 0]


def test_two_processes_on_one_folder_lose_and_double_nothing():
    # Each has runs that the other lacks, and waits for the other so that they overlap.
    script = (
        "from dfresearch import experiments; print(flush=True); input(); "
        f"print(len(experiments.run('{TOY_FILE}', out='out', {{}})))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    writers = [
        subprocess.Popen([sys.executable, "-c", script.format(part)], env=environment, **pipes)
        for part in ("method=['plain', 'better'], " + own for own in ("seeds=3", "n_train=100"))
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        print(file=writer.stdin, flush=True)
    assert [int(writer.communicate()[0]) for writer in writers] == [12, 10]
    saved = pd.read_csv("out/toy.csv")
    assert len(saved) == len(saved.drop_duplicates(NUMBERS)) == 16


def test_two_jobs_give_the_measurements_of_one():
    assert run(jobs=2)[NUMBERS].equals(run()[NUMBERS])
    assert len(set(Path("calls").read_text().split())) > 1


def test_dask_gives_the_same_measurements_though_a_worker_is_killed():
    distributed = pytest.importorskip("distributed")
    Path("kill.fault").touch()
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        rows = run(scheduler=cluster.scheduler_address, out="out")
    assert not Path("kill.fault").exists()
    assert str(os.getpid()) not in Path("calls").read_text().split()
    assert rows[NUMBERS].equals(run()[NUMBERS])
    assert_complete("out")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"dfresearch\[dask\]"):
        run(scheduler="unused")
    with pytest.raises(ImportError, match=r"dfresearch\[plot\]"):
        experiments.plot("toy", run())


def test_a_full_disk_gives_a_clear_error_and_destroys_nothing():
    resource = pytest.importorskip("resource")
    run(out="out", seeds=1)
    before = Path("out/toy.csv").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 40, limits[1]))
    try:
        with pytest.raises(ValueError, match="Cannot write .*toy.csv: File too large"):
            run(out="out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Path("out/toy.csv").read_bytes().startswith(before)
    with pytest.warns(UserWarning, match="line 6 is cut short"):
        run(out="out")
    assert_complete("out")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "no line names the columns"),
        (lambda content: b"a,b\n1,2\n", "no line names the columns"),
        (lambda content: content + b"1,toy\n", "line 6 has '' as its seed"),
        (lambda content: content.replace(b",0.7", b",O.7"), "where a number belongs"),
        (lambda content: content.replace(b"\n1,", b"\n2,"), "newer dfresearch"),
        (lambda content: b"\xff" + content, "decode"),
    ],
)
def test_a_damaged_file_gives_a_clear_error_and_is_left_alone(damage, message):
    run(out="out", seeds=1)
    file = Path("out/toy.csv")
    file.write_bytes(content := damage(file.read_bytes()))
    with pytest.raises(ValueError, match=f"Cannot read .*{message}"):
        run(out="out")
    assert file.read_bytes() == content


def test_format_1_keeps_opening():
    rows = experiments.load("toy", HERE / "format-1.csv")
    assert rows[NUMBERS].to_numpy().tolist() == [["plain", 100, 0, 0.75], ["better", 100, 0, 0.76]]


def test_a_pickled_study_of_release_0_3_runs_and_keeps_seeds_as_its_unit():
    study = pickle.loads((HERE / "study-0.3.pkl").read_bytes())
    assert study.claims == [Claim("Larger", {"size": 2}, {"size": 1}, "score", across="seed")]
    study = replace(study, function=lambda setting, seed: {"score": setting["size"]})
    assert experiments.run(study)["score"].tolist() == [1, 2] * 3


def test_a_pickled_table_of_release_0_3_shows_itself_in_every_form():
    table = pickle.loads((HERE / "table-0.3.pkl").read_bytes())
    for form in (repr(table), table._repr_html_(), table.to_latex()):
        assert all(part in form for part in ("old", "1.500", "2.500", "Your own runs"))
    assert pd.read_csv(io.StringIO(table.to_csv()))["mean"].tolist() == [1.5, 2.5]


def test_new_runs_never_go_into_stored_results(stored):
    with pytest.raises(ValueError, match="stored results"):
        run(out=stored.parent)


def test_the_results_version_rises_exactly_when_a_number_changes(stored, capsys):
    def promote(folder, *options):
        assert main(["promote", "toy", "--out", folder, *options]) == main(["verify"]) == 0
        rows = experiments.load("toy")
        return len(rows), rows["results_version"].max()

    assert promote("out") == (20, 1)
    run(out="more", seeds=6, n_train=100)
    assert promote("more") == (22, 2)
    assert promote("more", "--replace") == (12, 3)
    stored.write_text(stored.read_text().replace(",0.7", ",0.8", 1))
    assert main(["verify", "--max-seconds", "0"]) == 1
    assert "the stored numbers are not their version's" in capsys.readouterr().out


@pytest.mark.parametrize("options", [{"quick": True}, {"n_train": 7}])
def test_quick_runs_and_runs_outside_the_grid_are_not_promoted(options, capsys):
    run(out="out", method="plain", **options)
    assert main(["promote", "toy", "--out", "out"]) == 2
    assert "only quick runs or runs outside" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"seeds": range(10**30)}, "seeds"),
        ({"seeds": 300_000}, "seeds"),  # For four settings.
        ({"n_train": range(10**30)}, "n_train"),
        ({"n_train": range(1, 2000), "strength": range(2000)}, "strength"),
    ],
)
def test_too_many_runs_are_refused(options, cause):
    with pytest.raises(ValueError, match=f"{cause} asks for too many runs: the limit is 1,000,000"):
        run(**options)


def test_a_huge_grid_is_refused():
    with pytest.raises(ValueError, match="The grid asks for too many runs"):
        experiments.Experiment("huge", print, [dict.fromkeys("abc", range(1000))])
    with pytest.raises(ValueError, match="seeds asks for too many runs"):
        experiments.run(experiments.Experiment("long", print, [{"seeds": 10**9}]))
