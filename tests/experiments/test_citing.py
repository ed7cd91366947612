"""A printed table can be remade by its command, and names the version of its runs."""

import html
import re
import runpy
import shlex
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

import nbformat
import pytest

from dfresearch import experiments
from dfresearch.cli import main
from dfresearch.experiments._running import grid, registry, runner, runs, store, versions

ROOT = Path(__file__).parents[2]
ACROSS = runpy.run_path(str(ROOT / "book/scripts/result_pages.py"))["ACROSS"]
TABLE = re.compile(r'id="(.*?)".*Remake:</b> <code>(.*?)<.*?csv;.*?,(.*?)"', re.S)


def printed_tables():
    for path in sorted([*ROOT.glob("notebooks/*.ipynb"), *ROOT.glob("book/*.ipynb")]):
        for cell in nbformat.read(path, as_version=4).cells:
            for output in cell.get("outputs", []):
                page = output.get("data", {}).get("text/html", "")
                found = TABLE.search(page)
                if found and not found[1].endswith("live"):
                    yield pytest.param(page, id=found[1])


@pytest.mark.parametrize("page", list(printed_tables()))
def test_each_table_of_a_chapter_is_what_its_command_prints(page, monkeypatch, capsys):
    assert_remade(page, monkeypatch, capsys)


@pytest.mark.parametrize("name", registry.names())
def test_each_table_of_an_experiments_page_is_what_its_command_prints(name, monkeypatch, capsys):
    kinds = experiments.verdicts(name).data.kind.unique()
    means = experiments.table(name, columns=ACROSS.get(name))
    for table in [means, *(experiments.verdicts(name, kind) for kind in kinds)]:
        assert_remade(table._repr_html_(), monkeypatch, capsys)


def assert_remade(page, monkeypatch, capsys):
    _, command, printed = TABLE.search(page).groups()
    made = []

    def look_up(experiment, plan, **options):  # `verify` checks that a rerun gives the stored run.
        stored = {run.identity: run for run in store.load(experiment.name)}
        planned = [(runs.key(setting), seed) for setting, seed in plan]
        made.extend(stored[identity] for identity in planned if identity in stored)
        return made, Counter()

    monkeypatch.setattr(runner, "run", look_up)
    monkeypatch.setattr(runner, "saved", lambda experiment, path: made)
    for part in html.unescape(command).split(" && "):
        assert main([*shlex.split(part)[1:], "--format", "csv"]) == 0
        remade = capsys.readouterr().out
    assert sorted(remade.splitlines()) == sorted(unquote(printed).splitlines())


def results_line(*arguments):
    return re.search("Results: (.*)", repr(experiments.table(*arguments)))[1]


@pytest.mark.parametrize("name", registry.names())
def test_a_frame_of_stored_runs_is_known_by_its_checksum(name):
    stored = experiments.load(name)
    in_frame = runs.from_frame(stored, name, grid.setting_names(registry.find(name)))
    in_frame = versions._typed_like(store.load(name), in_frame)
    assert versions._checksum(in_frame) == versions._checksum(store.load(name))


def test_part_of_the_stored_runs_names_their_version_unless_it_was_edited():
    stored = experiments.load("idf-mnist")
    part = stored[stored.n_train == 300]
    assert results_line("idf-mnist", part) == f"version {stored.results_version.max()}"
    assert results_line("idf-mnist", part.assign(accuracy=1 - part.accuracy)) == "Your own runs"


def test_an_older_version_is_named(tmp_path, monkeypatch):
    name, results = "cascade-mnist", tmp_path / "results"
    study, stored = registry.find(name), store.load(name)
    results.mkdir()
    monkeypatch.setattr(store, "STORED", results)
    frames = []
    for seeds in (3, 5):
        few = [versions.stamp(run, 0) for run in stored if run.seed < seeds]
        monkeypatch.setattr(runner, "saved", lambda *_, few=few: few)
        versions.promote(study, tmp_path, results)
        frames.append(experiments.load(name))
    assert [results_line(name, frame) for frame in frames] == ["version 1", "version 2"]
