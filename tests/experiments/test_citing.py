"""A printed table can be remade by its command, and names the version of its runs."""

import html
import re
import runpy
import shlex
import shutil
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from dfresearch import experiments
from dfresearch.cli import main
from dfresearch.experiments.definition import identity, plan_runs
from dfresearch_studies import catalogue, stored_results

ROOT = Path(__file__).parents[2]
PAGES = runpy.run_path(str(ROOT / "book/scripts/result_pages.py"))
TABLE = re.compile(r'id="(.*?)".*Remake:</b> <code>(.*?)<', re.S)


def printed_tables():
    for path in sorted([*ROOT.glob("notebooks/*.ipynb"), *ROOT.glob("book/*.ipynb")]):
        for cell in nbformat.read(path, as_version=4).cells:
            for output in cell.get("outputs", []):
                page = output.get("data", {}).get("text/html", "")
                found = TABLE.search(page)
                if found and not found[1].endswith("live"):
                    yield pytest.param(page, output["data"]["text/plain"], id=found[1])


@pytest.mark.parametrize(("page", "text"), list(printed_tables()))
def test_each_table_of_a_chapter_is_what_its_command_prints(page, text, assert_remade):
    assert_remade(page, text)


@pytest.mark.parametrize("name", catalogue.names())
def test_each_table_of_an_experiments_page_is_what_its_command_prints(name, assert_remade):
    kinds = experiments.verdicts(name).data.kind.unique()
    means = experiments.table(name, columns=PAGES["ACROSS"].get(name))
    parts = PAGES["parts_of_means"](catalogue.find(name))
    for table in [means, *parts, *(experiments.verdicts(name, kind) for kind in kinds)]:
        assert_remade(table._repr_html_(), repr(table))


def look_up(experiment, *, quick, seeds, out, jobs, scheduler, verbose, **settings):
    """Stands for `run`, which would take hours. `verify` checks that it gives the stored runs."""
    planned = set(map(identity, plan_runs(experiment, quick, seeds, **settings)))
    is_planned = [identity(run) in planned for run in catalogue.stored(experiment.name)]
    runs = experiments.load(experiment.name)[is_planned]
    Path(out).mkdir(exist_ok=True)
    runs.to_csv(Path(out, f"{experiment.name}.csv"), index=False)
    return runs


def rows_of(text):
    return sorted(text.split("\n\n")[1].splitlines())  # Between the title and the notes.


@pytest.fixture
def assert_remade(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(experiments, "run", look_up)

    def check(page, text):
        for part in html.unescape(TABLE.search(page)[2]).split(" && "):
            assert main(shlex.split(part)[1:]) == 0
            remade = capsys.readouterr().out
        assert rows_of(remade) == rows_of(text) != []

    return check


def results_line(*arguments):
    return re.search("Results: (.*)", repr(experiments.table(*arguments)))[1]


def test_part_of_the_stored_runs_names_their_version_unless_it_was_edited():
    stored = experiments.load("idf-mnist")
    part = stored[stored.n_train == 300]
    assert results_line("idf-mnist", part) == f"version {stored.results_version.max()}"
    assert results_line("idf-mnist", part.assign(accuracy=1 - part.accuracy)) == "Your own runs"


def test_an_older_version_is_named(stored):
    first = experiments.load("toy")
    experiments.run("toy", method="plain", seeds=6, out="more")
    assert main(["promote", "toy", "--out", "more"]) == 0
    assert results_line("toy", first) == "version 1"
    assert results_line("toy", experiments.load("toy")) == "version 2"


@pytest.mark.parametrize("name", catalogue.names())
def test_a_frame_of_stored_runs_is_known_by_its_checksum(name, tmp_path, monkeypatch):
    stored = experiments.load(name)
    # A later version lacks the first run, so these runs are no part of the present ones.
    cells = pd.read_csv(catalogue.results_folder() / f"{name}.csv", dtype=str, na_filter=False)
    cells[1:].to_csv(tmp_path / f"{name}.csv", index=False)
    shutil.copy(catalogue.results_folder() / f"{name}.versions", tmp_path)
    for module in (catalogue, stored_results):
        monkeypatch.setattr(module, "results_folder", lambda: tmp_path)
    assert results_line(name, stored) == f"version {stored.results_version.max()}"


def test_a_file_of_an_older_version_opens_though_a_data_set_has_been_renamed(tmp_path):
    stored = experiments.load("disdf")
    stored.replace("needles", "planted").to_csv(tmp_path / "disdf.csv", index=False)
    means = experiments.summary("disdf", experiments.load("disdf", tmp_path), dataset="needles")
    assert means.equals(experiments.summary("disdf", dataset="needles"))
