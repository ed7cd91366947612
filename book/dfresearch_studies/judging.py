"""The verdicts that only the book has: on published figures, on a slide's table, and on all.

book/reproducing.md states the rules in words. A table's level and the gain that it claims are
judged apart, and only on the fresh seeds that follow a search (``shared/protocol_search.py``).
"""

from typing import NamedTuple

import pandas as pd
from scipy.stats import false_discovery_control

from dfresearch.experiments import Experiment, Table, claims, report
from dfresearch.experiments.claims import Estimate, Verdict, estimate
from dfresearch.experiments.definition import Run, Setting, describe, in_words, key, where

from . import catalogue, published
from .published import Figure

MAX_HALF_WIDTH = 0.05  # for an accuracy or an error rate
MAX_RELATIVE_HALF_WIDTH = 0.25  # for anything else, as a share of the figure
FALSE_DISCOVERY_RATE = 0.05
UNDECIDED = ("not ruled out", "inconclusive")
MIN_SEEDS = 10
# The search "idf-protocols" is about the slide whose figures are filed under "idf-mnist".
SLIDES = {"idf": "idf-mnist", "sdf": "sdf-mnist", "tldf": "tldf-digits"}
# For each label of those slides: the measurement of a search that answers it.
ANSWERS = {"gcF": "plain", "IDF": "weighted", "SDF": "weighted", "TLDF": "weighted"}


def verdicts(name: str | None, kind: str | None) -> Table:
    """Judge one of the book's experiments, or all, by the stored runs."""
    rows = []
    for each in catalogue.names() if name is None else [name]:
        rows += claims.judge(catalogue.find(each), catalogue.stored(each))
    if name is None:
        correct(rows)
        return report.verdict_table(rows, None, kind)
    command = f"dfresearch reproduce {name} --out runs && dfresearch verdicts {name} --path runs"
    table = report.verdict_table(rows, catalogue.find(name), kind)
    table.notes["Remake"] = f"{command} --kind {kind}" if kind else command
    return table


def correct(rows: list[Verdict]) -> None:
    """Give each claim its verdict after Benjamini-Hochberg, among our claims or among others'."""
    for own in (False, True):
        family = [row for row in rows if row["own"] == own and row.get("p_value") is not None]
        adjusted = false_discovery_control([row["p_value"] for row in family])
        for row, rate in zip(family, adjusted, strict=True):
            stands = rate <= FALSE_DISCOVERY_RATE or row["verdict"] in UNDECIDED
            row["corrected"] = row["verdict"] if stands else "inconclusive"


def version_notes(rows: list[Verdict]) -> dict[str, str]:
    """Give a note for each experiment whose verdicts rest on stored runs."""
    stored = [row for row in rows if row["results_version"]]
    note = "Results version {results_version}. {departures}"
    return {row["title"]: note.format_map(row) for row in stored}


def wording(row: Verdict) -> str:
    """Spell out a verdict. "Negligible" alone would read as "no difference"."""
    may_lose = row["verdict"] == "negligible" and row["low"] <= -row["smallest"]
    return "negligible gain, or a loss" if may_lose else row["verdict"]


def reword(experiment: Experiment | None, row: Verdict) -> dict[str, str]:
    """Give the cells of a verdict that are shown in other words or units than its data has."""
    cells = {"verdict": wording(row)}
    if row.get("corrected", row["verdict"]) != row["verdict"]:
        cells["verdict"] += ", but not after correction"
    # A reader's "error" may be in any unit, and a published figure is no difference.
    is_ours = experiment is None or catalogue.owns(experiment)
    is_share = row["measurement"].partition(":")[0] in catalogue.SHARES_OF_ROWS
    if is_ours and is_share and row["kind"] != "figure" and row["n"]:
        cells |= _in_points(row)
    return cells


def _in_points(row: Verdict) -> dict[str, str]:
    points = {name: 100 * row[name] for name in ("mean", "high")}
    cells = {"mean": f"{report.interval(points, 2)} points"}
    for name in ("published", "smallest"):
        if row[name]:
            cells[name] = f"{100 * float(row[name]):g} point{'s' * (row[name] != 0.01)}"
    if row["measured"].endswith(margin := str(row["smallest"])):
        cells["measured"] = row["measured"].removesuffix(margin) + cells["smallest"]
    return cells


def judge_published(experiment: Experiment, runs: list[Run]) -> list[Verdict]:
    slide = SLIDES.get(experiment.name.removesuffix("-protocols"))
    rows = _table_rows(experiment, slide, runs) if slide and catalogue.owns(experiment) else []
    return rows + [_figure_row(experiment, each, runs) for each in published.figures_of(experiment)]


def judge_figure(figure: Figure, ours: Estimate) -> str:
    value, rounding = float(figure.value), published.rounding(figure.value)
    if ours.n < claims.MIN_RUNS:
        return "inconclusive" if ours.n else "quoted" if figure.quoted else "not run"
    if ours.low > value + rounding:
        return "ours higher"
    if ours.high < value - rounding:
        return "ours lower"
    share = figure.measurement in ("accuracy", "error")
    widest = MAX_HALF_WIDTH if share else MAX_RELATIVE_HALF_WIDTH * abs(value)
    return "consistent" if ours.high - ours.mean <= widest else "not ruled out"


def _figure_row(experiment: Experiment, figure: Figure, runs: list[Run]) -> Verdict:
    answers = published.answering(experiment, figure, runs)
    ours = published.one_more_run([run[figure.measurement] for run in answers], figure.test_rows)
    method = answers[0].get("method") if answers else None
    what = {"measurement": figure.measurement, "method": method}
    allowance = f"; allowing for a test set of {figure.test_rows}" if figure.test_rows else ""
    row = _row("figure", experiment, figure.setting, figure.source, judge_figure(figure, ours))
    row |= {"claim": figure.label, "measured": in_words(experiment, what) + allowance, **what}
    return row | {"published": figure.value, **ours._asdict()}


def _row(kind: str, experiment: Experiment, setting: Setting, source: str, verdict: str) -> Verdict:
    place = {"setting": describe(setting), "where": in_words(experiment, setting)}
    return place | {"kind": kind, "source": source, "verdict": verdict}


class Finding(NamedTuple):
    """One protocol's runs, beside a slide's table."""

    row: Verdict
    is_possible: bool  # The slide lies within our intervals.
    is_shown: bool  # And they are narrow enough for that to mean something.


def _by_seed(runs: list[Run], values: list[float]) -> list[float]:
    return pd.Series(values).groupby([run["seed"] for run in runs]).mean().tolist()


def _level(figures: list[Figure], runs: list[Run]) -> Finding:
    """Could all the slide's figures at once have come from this protocol?"""
    scored, gaps, outcomes = [], [], set()
    for figure in figures:
        scored += (answers := where(runs, figure.setting))
        values = [run[ANSWERS[figure.label]] for run in answers]
        gaps += [value - float(figure.value) for value in values]
        ours = published.one_more_run(values, figure.test_rows, alpha=0.05 / len(figures))
        outcomes.add(judge_figure(figure, ours))
    row = {"claim": "The level of the slide's figures", "measured": "Ours minus the slide's"}
    row["measurement"] = "accuracy: ours minus the slide's"
    row |= estimate(_by_seed(scored, gaps))._asdict()
    return Finding(row, outcomes <= {"consistent", "not ruled out"}, outcomes == {"consistent"})


def _gain(figures: list[Figure], runs: list[Run]) -> Finding:
    """Could the slide's mean gain be that of one run of this protocol, and is ours above zero?"""
    signs = {"plain": -1, "weighted": 1}
    theirs = 2 * sum(signs[ANSWERS[f.label]] * f.value for f in figures) / len(figures)
    gains = _by_seed(runs, [run["weighted"] - run["plain"] for run in runs])
    ours, rounding = estimate(gains, single=True), 2 * published.rounding(figures[0].value)
    row = ours._asdict() | {"published": round(theirs, 4)}
    row |= {"claim": "The slide's gain from the weights", "measured": "One run's gain in accuracy"}
    row["measurement"] = "accuracy: weighted minus plain"
    is_possible = ours.low - rounding <= theirs <= ours.high + rounding
    return Finding(row, is_possible, is_possible and estimate(gains).low > 0)


def _verdict(findings: dict[str, Finding], best: str) -> tuple[str, str]:
    """Give the verdict and its stage: the first that passes, or else the `best` of the search."""
    if findings["first"].is_shown:
        return "reproduces", "first"
    if shown := [stage for stage in findings if findings[stage].is_shown]:
        return "reproduces only under a protocol found by search", shown[0]
    if possible := [stage for stage in findings if findings[stage].is_possible]:
        return "not ruled out", possible[0]
    return "reproduces under none that we tried", best


def _table_rows(experiment: Experiment, slide: str, runs: list[Run]) -> list[Verdict]:
    """Give a row for the level and one for the gain, if these are a search's complete runs."""
    search, *later = experiment.grid
    figures = [each for each in published.figures(slide) if each.label in ANSWERS]
    cells = {name: search[name] for name in figures[0].setting}
    figures = [figure for figure in figures if where([figure.setting], cells)]
    choices = [name for name in search if name not in {"stage", "seeds", "n_trees", *cells}]
    stages = {block["stage"]: where(runs, {**block, "seeds": None}) for block in later}
    if min(map(len, stages.values())) < MIN_SEEDS * len({key(f.setting) for f in figures}):
        return []
    tests = {"closest": _level}
    if any(ANSWERS[figure.label] == "plain" for figure in figures):  # Or the slide states no gain.
        tests["largest-gain"] = _gain
    rows = []
    for best, test in tests.items():
        findings = {stage: test(figures, fresh) for stage, fresh in stages.items()}
        verdict, stage = _verdict(findings, best)
        protocol = {name: stages[stage][0][name] for name in choices}
        row = _row("table", experiment, protocol, figures[0].source, verdict)
        row["where"] = in_words(experiment, {"stage": stage, **protocol})
        rows.append(row | findings[stage].row)
    return rows
