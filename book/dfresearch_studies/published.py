"""Other people's figures, read from ``published.toml``: their places in our tables, and verdicts.

book/reproducing.md states the rules in words. A slide's table has its level and the gain that it
claims judged apart, and only on the fresh seeds after a search (``shared/protocol_search.py``).
"""

import itertools
import math
from decimal import Decimal
from typing import NamedTuple

import pandas as pd
from scipy.special import ndtri

from dfresearch.experiments import Experiment, claims, definition
from dfresearch.experiments.claims import Estimate, Verdict, estimate
from dfresearch.experiments.definition import Run, Setting, describe, in_words, key, where

from .catalogue import owns, read_toml

MAX_HALF_WIDTH = 0.05  # for an accuracy or an error rate
MAX_RELATIVE_HALF_WIDTH = 0.25  # for anything else, as a share of the figure
MIN_SEEDS = 10
# The search "idf-protocols" is about the slide whose figures are filed under "idf-mnist".
SLIDES = {"idf": "idf-mnist", "sdf": "sdf-mnist", "tldf": "tldf-digits"}
# For each label of those slides: the measurement of a search that answers it.
ANSWERS = {"gcF": "plain", "IDF": "weighted", "SDF": "weighted", "TLDF": "weighted"}


class Figure(NamedTuple):
    experiment: str
    label: str
    setting: Setting
    measurement: str
    value: Decimal  # With the digits that were printed. A percentage has become a share.
    quoted: bool
    source: str
    protocol: str
    test_rows: int | None = None  # The fewest that it can rest on, if its source does not say.


def rounding(value: Decimal) -> float:
    return 0.5 * 10 ** int(value.as_tuple().exponent)


def figures(name: str | None = None) -> list[Figure]:
    tables = where(read_toml("published.toml")["table"], {"experiment": name} if name else {})
    return [figure for table in tables for figure in _read_table(table)]


def _read_table(table: dict) -> list[Figure]:
    shared = {field: table[field] for field in ("experiment", "measurement", "source", "protocol")}
    found, count = [], len(table["settings"])
    for row in table["rows"]:
        setting = dict(zip(table["settings"], row[:count], strict=True))
        for label, printed in zip(table["labels"], row[count:], strict=True):
            own = {"label": label, "setting": setting, "quoted": label in table.get("quoted", [])}
            if printed:
                found.append(Figure(value=Decimal(printed.replace("%", "e-2")), **own, **shared))
    if not (size := table.get("one_test_set_for_each")):
        return found
    shares = [[o.value for o in found if o.setting[size] == f.setting[size]] for f in found]
    return [f._replace(test_rows=fewest_test_rows(s)) for f, s in zip(found, shares, strict=True)]


def fewest_test_rows(shares: list[Decimal]) -> int:
    """The smallest test set on which all these shares can be a whole number of rows."""

    def can_arise(share: Decimal, n_rows: int) -> bool:
        return abs(round(share * n_rows) / n_rows - float(share)) <= rounding(share) + 1e-12

    return next(n for n in itertools.count(1) if all(can_arise(share, n) for share in shares))


def figures_of(experiment: Experiment) -> list[Figure]:
    return figures(experiment.name) if owns(experiment) else []


def wanted(experiment: Experiment, figure: Figure) -> Setting | None:
    """The settings of our runs that answer a figure, if the experiment names any."""
    answer = experiment.answers.get(figure.label)
    return None if answer is None or figure.quoted else figure.setting | definition.select(answer)


def answering(experiment: Experiment, figure: Figure, runs: list[Run]) -> list[Run]:
    if (selection := wanted(experiment, figure)) is None:
        return []
    found = [run for run in where(runs, selection) if figure.measurement in run]
    if len(definition.group(found, definition.setting_names(experiment))) > 1:
        raise ValueError(f"answers[{figure.label!r}] fits several settings: {selection}.")
    return found


def one_more_run(values: list[float], test_rows: int | None, alpha: float = 0.05) -> Estimate:
    """The interval of one further run, which may score a share on only ``test_rows`` rows."""
    ours = estimate(values, single=True, alpha=alpha)
    if test_rows is None:
        return ours
    sampling = ndtri(1 - alpha / 2) * math.sqrt(ours.mean * (1 - ours.mean) / test_rows)
    half = math.hypot(ours.high - ours.mean, sampling)
    return ours._replace(low=ours.mean - half, high=ours.mean + half)


def published_figures(name: str | None) -> pd.DataFrame:
    if not (found := figures(name)):
        raise ValueError(f"There are no published figures for {name!r}.")
    return pd.DataFrame(
        {"experiment": f.experiment, "label": f.label, **f.setting, "measurement": f.measurement}
        | {"value": float(f.value), "quoted": f.quoted, "source": f.source, "protocol": f.protocol}
        for f in found
    )


def add_published(
    experiment: Experiment, means: list[Run], measurements: list[str], version: int
) -> tuple[list[Run], dict[str, str]]:
    """Put into each of our means the figure that it answers. Give the figures' cells and notes."""
    shown = [figure for figure in figures_of(experiment) if figure.measurement in measurements]
    names, placed = definition.setting_names(experiment), []
    for figure in shown:
        if selection := wanted(experiment, figure):
            for row in where(means, selection | {"measurement": figure.measurement}):
                row["published"] = float(figure.value)
        if near := where(means, selection or figure.setting):
            common = {n: near[0][n] for n in names if len(definition.group(near, [n])) == 1}
            placed.append((common, figure))
    # A quick or custom run may share no cell with the source: show all of it, for scale.
    if not placed and not version:
        placed = [(figure.setting, figure) for figure in shown]
    entries, asides, labels = [], [], [figure.label for _, figure in placed]
    n_settings = len({describe(figure.setting) for _, figure in placed})
    for setting, figure in placed:
        if figure.quoted and labels.count(figure.label) == 1 and n_settings > 2:
            words = in_words(experiment, figure.setting)
            asides.append(f"{figure.label}, {figure.value} ({words})")  # Its column would be bare.
        else:
            label = f"{figure.label} ({'quoted' if figure.quoted else 'published'})"
            place = setting | {"method": label, "measurement": figure.measurement}
            entries.append(place | {"mean": str(figure.value), "n": 0})
    sources = " | ".join(dict.fromkeys(figure.source for _, figure in placed))
    notes = {"Quoted": "; ".join(asides), "Published": sources, "Departures": experiment.departures}
    return entries, notes if placed else {}


# Verdicts on single figures.


def judge_published(experiment: Experiment, runs: list[Run]) -> list[Verdict]:
    slide = SLIDES.get(experiment.name.removesuffix("-protocols"))
    rows = _table_rows(experiment, slide, runs) if slide and owns(experiment) else []
    return rows + [_figure_row(experiment, each, runs) for each in figures_of(experiment)]


def judge_figure(figure: Figure, ours: Estimate) -> str:
    value, slack = float(figure.value), rounding(figure.value)
    if ours.n < claims.MIN_RUNS:
        return "inconclusive" if ours.n else "quoted" if figure.quoted else "not run"
    if ours.low > value + slack:
        return "ours higher"
    if ours.high < value - slack:
        return "ours lower"
    share = figure.measurement in ("accuracy", "error")
    widest = MAX_HALF_WIDTH if share else MAX_RELATIVE_HALF_WIDTH * abs(value)
    return "consistent" if ours.high - ours.mean <= widest else "not ruled out"


def _figure_row(experiment: Experiment, figure: Figure, runs: list[Run]) -> Verdict:
    answers = answering(experiment, figure, runs)
    ours = one_more_run([run[figure.measurement] for run in answers], figure.test_rows)
    method = answers[0].get("method") if answers else None
    what = {"measurement": figure.measurement, "method": method}
    allowance = f"; allowing for a test set of {figure.test_rows}" if figure.test_rows else ""
    row = _row("figure", experiment, figure.setting, figure.source, judge_figure(figure, ours))
    row |= {"claim": figure.label, "measured": in_words(experiment, what) + allowance, **what}
    return row | {"published": figure.value, **ours._asdict()}


def _row(kind: str, experiment: Experiment, setting: Setting, source: str, verdict: str) -> Verdict:
    place = {"setting": describe(setting), "where": in_words(experiment, setting)}
    return place | {"kind": kind, "source": source, "verdict": verdict}


# A slide's table as a whole.


class Finding(NamedTuple):
    """One protocol's runs, beside a slide's table."""

    row: Verdict
    is_possible: bool  # The slide lies within our intervals.
    is_shown: bool  # And they are narrow enough for that to mean something.


def _by_seed(runs: list[Run], values: list[float]) -> list[float]:
    return pd.Series(values).groupby([run["seed"] for run in runs]).mean().tolist()


def _level(printed: list[Figure], runs: list[Run]) -> Finding:
    """Could all the slide's figures at once have come from this protocol?"""
    scored, gaps, outcomes = [], [], set()
    for figure in printed:
        scored += (answers := where(runs, figure.setting))
        values = [run[ANSWERS[figure.label]] for run in answers]
        gaps += [value - float(figure.value) for value in values]
        ours = one_more_run(values, figure.test_rows, alpha=0.05 / len(printed))
        outcomes.add(judge_figure(figure, ours))
    row = {"claim": "The level of the slide's figures", "measured": "Ours minus the slide's"}
    row["measurement"] = "accuracy: ours minus the slide's"
    row |= estimate(_by_seed(scored, gaps))._asdict()
    return Finding(row, outcomes <= {"consistent", "not ruled out"}, outcomes == {"consistent"})


def _gain(printed: list[Figure], runs: list[Run]) -> Finding:
    """Could the slide's mean gain be that of one run of this protocol, and is ours above zero?"""
    signs = {"plain": -1, "weighted": 1}
    theirs = 2 * sum(signs[ANSWERS[f.label]] * f.value for f in printed) / len(printed)
    gains = _by_seed(runs, [run["weighted"] - run["plain"] for run in runs])
    ours, slack = estimate(gains, single=True), 2 * rounding(printed[0].value)
    row = ours._asdict() | {"published": round(theirs, 4)}
    row |= {"claim": "The slide's gain from the weights", "measured": "One run's gain in accuracy"}
    row["measurement"] = "accuracy: weighted minus plain"
    is_possible = ours.low - slack <= theirs <= ours.high + slack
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
    answered = [each for each in figures(slide) if each.label in ANSWERS]
    cells = {name: search[name] for name in answered[0].setting}
    printed = [figure for figure in answered if where([figure.setting], cells)]
    choices = [name for name in search if name not in {"stage", "seeds", "n_trees", *cells}]
    stages = {block["stage"]: where(runs, {**block, "seeds": None}) for block in later}
    if min(map(len, stages.values())) < MIN_SEEDS * len({key(f.setting) for f in printed}):
        return []
    tests = {"closest": _level}
    if any(ANSWERS[figure.label] == "plain" for figure in printed):  # Or the slide states no gain.
        tests["largest-gain"] = _gain
    rows = []
    for best, test in tests.items():
        findings = {stage: test(printed, fresh) for stage, fresh in stages.items()}
        verdict, stage = _verdict(findings, best)
        protocol = {name: stages[stage][0][name] for name in choices}
        row = _row("table", experiment, protocol, printed[0].source, verdict)
        row["where"] = in_words(experiment, {"stage": stage, **protocol})
        rows.append(row | findings[stage].row)
    return rows
