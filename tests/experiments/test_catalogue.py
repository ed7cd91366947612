"""Checks of the book's own experiments, stored results and published figures."""

import re

import numpy as np
import pytest
from scipy import stats

from dfresearch import experiments
from dfresearch.experiments._reporting import estimates, published, summary, verdicts
from dfresearch.experiments._running import grid, registry, store, versions
from dfresearch.experiments._running.definition import select
from dfresearch.experiments._running.runs import key, matches


@pytest.mark.parametrize("name", registry.names())
def test_stored_results_belong_to_their_version_and_their_grid(name):
    assert versions.is_sealed(name), "Stored numbers change only through `dfresearch promote`."
    cells = {key(setting) for setting, _ in grid.plan(registry.find(name))}
    runs = store.load(name)
    assert [str(run) for run in runs if run.record["quick"] or key(run.setting) not in cells] == []


@pytest.mark.parametrize("name", registry.names())
def test_answers_name_a_published_figure_and_one_setting(name):
    experiment, figures = registry.find(name), published.figures(name)
    assert set(experiment.answers) <= {figure.label for figure in figures if not figure.quoted}
    for figure in figures:
        grid.check_names(experiment, figure.setting)
        if wanted := published.wanted(experiment, figure):
            assert (
                sum(matches(setting, wanted) for setting, _ in grid.plan(experiment, seeds=1)) <= 1
            )


@pytest.mark.parametrize("name", [name for name in registry.names() if store.load(name)])
def test_stored_runs_have_the_measurements_that_are_shown_and_judged(name):
    experiment, runs = registry.find(name), store.load(name)
    claimed = [
        select(side).get("measurement", claim.measurement)
        for claim in experiment.claims
        for side in (claim.high, claim.low)
    ]
    summary.check_measurements(runs, [*experiment.show, *claimed])


def test_no_claim_of_the_speakers_is_left_that_thirty_seeds_would_settle():
    claims = verdicts.of_the_book(kind="claim").data
    waiting = []
    for row in claims.query("not own and verdict == 'inconclusive' and n < 30").itertuples():
        claim = next(c for c in registry.find(row.experiment).claims if c.text == row.claim)
        spread = (row.high - row.mean) * np.sqrt(row.n) / stats.t.ppf(0.975, row.n - 1)
        interval = stats.t.interval(0.95, 29, row.mean, spread / np.sqrt(30))
        foreseen = verdicts.judge_claim(claim, estimates.Estimate(row.mean, *interval, 30))
        if claim.across == "seed" and foreseen != "inconclusive":
            waiting.append((row.experiment, row.claim, row.setting))
    assert waiting == []


def test_every_results_file_has_an_experiment():
    assert {path.stem for path in store.STORED.glob("*.csv")} <= set(registry.names())


def test_each_published_figure_stands_once_with_its_source_and_gets_a_verdict():
    figures = published.figures()
    places = {(f.experiment, f.label, key(f.setting), f.measurement) for f in figures}
    assert len(places) == len(figures) == len(verdicts.of_the_book(kind="figure").data)
    assert all(figure.source and figure.protocol and figure.value > 0 for figure in figures)


def test_a_wide_table_is_set_in_parts_that_lose_no_cell():
    table = experiments.table("classifiers-uci")
    latex = table.to_latex()
    assert latex.count(r"\begin{longtable}") > 1 == latex.count(r"\label")
    assert r"\tiny" not in latex
    cells = re.findall(r"([\d.]+) \$\\pm\$ [\d.]+", latex)
    assert sorted(cells) == sorted(f"{mean:.3f}" for mean in table.data["mean"])
    assert latex.count("\nabalone &") == latex.count(r"\begin{longtable}")


def test_every_table_is_written_in_latex_without_characters_that_it_cannot_set():
    tables = [experiments.table(name) for name in registry.names() if store.load(name)]
    latex = "".join(table.to_latex() for table in [*tables, experiments.verdicts()])
    assert {character for character in latex if not character.isascii()} == set()
