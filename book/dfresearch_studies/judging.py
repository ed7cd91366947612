"""The verdicts that only the book has: on published figures, on a slide's table, and on all.

book/reproducing.md states the rules in words. A table's level and the gain that it claims are
judged apart, and only on the fresh seeds that follow a search (``shared/protocol_search.py``).
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import false_discovery_control

from dfresearch.experiments import Experiment, Table, claims
from dfresearch.experiments.claims import Estimate, estimate
from dfresearch.experiments.definition import Setting, describe, key, matches
from dfresearch.experiments.results import Run

from . import catalogue, published

MAX_HALF_WIDTH = 0.05  # for an accuracy or an error rate
MAX_RELATIVE_HALF_WIDTH = 0.25  # for anything else, as a share of the figure
FALSE_DISCOVERY_RATE = 0.05
MIN_SEEDS = 10


def verdicts(name: str | None, kind: str | None) -> Table:
    """Judge one of the book's experiments, or all, by the stored runs."""
    rows = []
    for each in catalogue.names() if name is None else [name]:
        rows += claims.judge(catalogue.find(each), catalogue.stored(each))
    if name is None:
        correct(rows)
        return claims.verdict_table(rows, name, kind, "")
    command = f"dfresearch reproduce {name} --out runs && dfresearch verdicts {name} --path runs"
    return claims.verdict_table(rows, name, kind, f"{command} --kind {kind}" if kind else command)


def correct(rows: list[dict[str, Any]]) -> None:
    """Give each claim its verdict after Benjamini-Hochberg, among our claims or among others'."""
    for own in (False, True):
        family = [row for row in rows if row["own"] == own and row.get("p_value") is not None]
        adjusted = false_discovery_control([row["p_value"] for row in family])
        for row, rate in zip(family, adjusted, strict=True):
            row["corrected"] = row["verdict"] if rate <= FALSE_DISCOVERY_RATE else "inconclusive"


def judge_published(experiment: Experiment, runs: Sequence[Run]) -> list[dict[str, Any]]:
    rows = _table_rows(experiment, runs)
    for figure in published.figures_of(experiment):
        rows.append(_figure_row(figure, published.answering(experiment, figure, runs)))
    return rows


def judge_figure(figure: published.Figure, ours: Estimate) -> str:
    value = float(figure.value)
    if ours.n < claims.MIN_RUNS:
        return "inconclusive" if ours.n else "quoted" if figure.quoted else "not run"
    if ours.low > value + figure.rounding:
        return "ours higher"
    if ours.high < value - figure.rounding:
        return "ours lower"
    share = figure.measurement in ("accuracy", "error")
    widest = MAX_HALF_WIDTH if share else MAX_RELATIVE_HALF_WIDTH * abs(value)
    return "consistent" if ours.high - ours.mean <= widest else "inconclusive"


def _figure_row(figure: published.Figure, answers: Sequence[Run]) -> dict[str, Any]:
    values = [run.measurements[figure.measurement] for run in answers]
    ours = published.one_more_run(values, figure.test_rows)
    where = claims.in_words(figure.setting)
    if figure.test_rows:
        where += f", allowing for a test set of {figure.test_rows}"
    return {
        "kind": "figure",
        "claim": figure.label,
        "setting": describe(figure.setting),
        "where": where,
        "measurement": figure.measurement,
        "method": answers[0].setting.get("method") if answers else None,
        "published": figure.value,
        **ours._asdict(),
        "verdict": judge_figure(figure, ours),
        "source": figure.source,
    }


class Slide(NamedTuple):
    experiment: str  # The one under which its figures are filed.
    measurements: dict[str, str]  # For each of its labels, what answers it.


SLIDES = {
    "idf-protocols": Slide("idf-mnist", {"gcF": "plain", "IDF": "weighted"}),
    "sdf-protocols": Slide("sdf-mnist", {"gcF": "plain", "SDF": "weighted"}),
    "tldf-protocols": Slide("tldf-digits", {"TLDF": "weighted"}),
}


class Trial(NamedTuple):
    """One protocol's runs, beside the slide."""

    protocol: Setting
    gap: Estimate  # Ours minus the slide's, averaged over its figures.
    n_missed: int  # Figures outside intervals that hold all of them at once with 95% or more.
    gain: Estimate


def _over_seeds(values: Sequence[tuple[int, float]]) -> Estimate:
    seeds = dict.fromkeys(seed for seed, _ in values)
    return estimate([float(np.mean([v for s, v in values if s == seed])) for seed in seeds])


def _trial(
    slide: Slide, figures: Sequence[published.Figure], protocol: Setting, runs: Sequence[Run]
) -> Trial:
    gaps, n_missed = [], 0
    for figure in figures:
        name, value = slide.measurements[figure.label], float(figure.value)
        answers = [run for run in runs if matches(run.setting, figure.setting)]
        gaps += [(run.seed, run.measurements[name] - value) for run in answers]
        values = [run.measurements[name] for run in answers]
        ours = published.one_more_run(values, figure.test_rows, alpha=0.05 / len(figures))
        n_missed += not ours.low - figure.rounding <= value <= ours.high + figure.rounding
    gains = [(run.seed, run.measurements["weighted"] - run.measurements["plain"]) for run in runs]
    return Trial(protocol, _over_seeds(gaps), n_missed, _over_seeds(gains))


def _verdict(trials: dict[str, Trial], passes: Callable, best: str) -> tuple[dict[str, str], Trial]:
    """Judge by the first stage that passes, or else show the stage that is `best` by the search."""
    stage = next((stage for stage in ["first", *trials] if passes(trials[stage])), None)
    plain = {"first": "reproduces", None: "reproduces under none that we tried"}
    verdict = plain.get(stage, "reproduces only under a protocol found by search")
    where = describe(trials[stage or best].protocol)
    return {"verdict": verdict, "setting": where, "where": where}, trials[stage or best]


def _table_rows(experiment: Experiment, runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Give a row for the level and one for the gain, if these are a search's complete runs."""
    if experiment.name not in SLIDES or not catalogue.owns(experiment):
        return []
    slide = SLIDES[experiment.name]
    search, *later = experiment.grid
    figures = [f for f in published.figures(slide.experiment) if f.label in slide.measurements]
    cells = {name: search[name] for name in figures[0].setting}
    figures = [figure for figure in figures if matches(figure.setting, cells)]
    choices = [name for name in search if name not in {"stage", "seeds", "n_trees", *cells}]
    trials = {}
    for block in later:
        wanted = {name: values for name, values in block.items() if name != "seeds"}
        fresh = [run for run in runs if matches(run.setting, wanted)]
        if len(fresh) < MIN_SEEDS * len({key(figure.setting) for figure in figures}):
            return []
        protocol = {name: block[name] for name in choices}
        trials[block["stage"]] = _trial(slide, figures, protocol, fresh)

    shared = {"kind": "table", "source": figures[0].source}
    level, trial = _verdict(trials, lambda trial: trial.n_missed == 0, "closest")
    level |= {"claim": "The level of the slide's figures", **trial.gap._asdict()}
    level["measurement"] = "accuracy: ours minus the slide's"
    gain, trial = _verdict(trials, lambda trial: trial.gain.low > 0, "largest-gain")
    gain |= {"claim": "A gain from the weights", **trial.gain._asdict()}
    gain["measurement"] = "accuracy: weighted minus plain"
    return [shared | level, shared | gain]
