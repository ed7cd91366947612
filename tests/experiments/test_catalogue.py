"""Checks of the book's own experiments, stored results and published figures."""

import re

import numpy as np
import pytest
from scipy import stats

from dfresearch import experiments
from dfresearch.experiments.claims import Estimate, judge_claim
from dfresearch.experiments.definition import check_names, key, matches, plan_runs, select
from dfresearch_studies import catalogue, published, versions


@pytest.mark.parametrize("name", catalogue.names())
def test_stored_results_belong_to_their_version_and_their_grid(name):
    assert versions.is_sealed(name), "Stored numbers change only through `dfresearch promote`."
    cells = {key(setting) for setting, _ in plan_runs(catalogue.find(name))}
    runs = catalogue.stored(name)
    assert [str(run) for run in runs if run.record["quick"] or key(run.setting) not in cells] == []


@pytest.mark.parametrize("name", catalogue.names())
def test_answers_name_a_published_figure_and_one_setting(name):
    experiment, figures = catalogue.find(name), published.figures(name)
    assert experiment.name == name
    assert experiment.departures or not experiment.answers, "Say how the protocol differs."
    assert set(experiment.answers) <= {figure.label for figure in figures if not figure.quoted}
    for figure in figures:
        check_names(experiment, figure.setting)
        if wanted := published.wanted(experiment, figure):
            assert (
                sum(matches(setting, wanted) for setting, _ in plan_runs(experiment, seeds=1)) <= 1
            )


@pytest.mark.parametrize("name", [name for name in catalogue.names() if catalogue.stored(name)])
def test_stored_runs_have_the_measurements_that_are_shown_and_judged(name):
    experiment, runs = catalogue.find(name), experiments.load(name)
    claimed = [
        select(side).get("measurement", claim.measurement)
        for claim in experiment.claims
        for side in (claim.high, claim.low)
    ]
    assert {*experiment.show, *claimed} <= set(runs)


def test_no_claim_of_the_speakers_is_left_that_thirty_seeds_would_settle():
    claims = experiments.verdicts(kind="claim").data
    waiting = []
    for row in claims.query("not own and verdict == 'inconclusive' and n < 30").itertuples():
        claim = next(c for c in catalogue.find(row.experiment).claims if c.text == row.claim)
        spread = (row.high - row.mean) * np.sqrt(row.n) / stats.t.ppf(0.975, row.n - 1)
        interval = stats.t.interval(0.95, 29, row.mean, spread / np.sqrt(30))
        by_table = "dataset" in row.setting or "dataset" not in experiments.load(row.experiment)
        is_over_seeds = claim.across == "seed" or (claim.across is None and by_table)
        foreseen = judge_claim(claim, Estimate(row.mean, *interval, 30))
        if is_over_seeds and foreseen != "inconclusive":
            waiting.append((row.experiment, row.claim, row.setting))
    assert waiting == []


def test_every_results_file_has_an_experiment():
    assert {path.stem for path in catalogue.results_folder().glob("*.csv")} <= set(
        catalogue.names()
    )


def test_each_published_figure_stands_once_with_its_source_and_gets_a_verdict():
    figures = published.figures()
    places = {(f.experiment, f.label, key(f.setting), f.measurement) for f in figures}
    assert len(places) == len(figures) == len(experiments.verdicts(kind="figure").data)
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
    tables = [experiments.table(name) for name in catalogue.names() if catalogue.stored(name)]
    latex = "".join(table.to_latex() for table in [*tables, experiments.verdicts()])
    assert {character for character in latex if not character.isascii()} == set()
