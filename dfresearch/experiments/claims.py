"""Intervals, paired differences, and the verdict rule that book/reproducing.md states in words."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from . import definition
from .definition import Claim, Experiment, Run, Setting, describe, group, in_words, select, where
from .runner import Runs, Study, book, choose, find

Verdict = dict[str, Any]  # One row of the verdicts.

MIN_RUNS = 3


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float
    n: int


def estimate(values: Sequence[float], single: bool = False, alpha: float = 0.05) -> Estimate:
    """The 1 - alpha t-interval of the mean or, if ``single``, of one further value."""
    n = len(values)
    mean = math.fsum(values) / n if n else math.nan
    if n < 2:
        return Estimate(mean, math.nan, math.nan, n)
    half = float(stdtrit(n - 1, 1 - alpha / 2) * np.std(values, ddof=1) * math.sqrt(single + 1 / n))
    return Estimate(mean, mean - half, mean + half, n)


def p_value(gain: Estimate, bounds: Sequence[float]) -> float:
    """The least alpha at which the interval of a mean, given at 95%, holds none of the bounds."""
    standard_error = (gain.high - gain.mean) / stdtrit(gain.n - 1, 0.975)
    distance = min(abs(gain.mean - bound) for bound in bounds)
    return float(2 * stdtr(gain.n - 1, -distance / standard_error)) if standard_error else 0.0


def differences(
    name: Study,
    high: definition.Selection,
    low: definition.Selection,
    runs: Runs = None,
    *,
    measurement: str = "accuracy",
    by: str | Sequence[str] = (),
    across: str | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Estimate ``high`` minus ``low`` from pairs of runs that saw the same data.

    Parameters
    ----------
    name, runs, measurement, **settings
        As for :func:`summary`.
    high, low : str or dict
        A method's name, or settings that pick out runs.
    by : str or list of str
        Give a row for each value of these settings. Other settings are averaged within each
        unit, over the units that they all have.
    across : str, optional
        The independent unit: ``"seed"`` or a setting. By default it is the setting ``"dataset"``
        if the runs behind a row span several, and otherwise the seed.

    Returns
    -------
    DataFrame
        The ``mean`` difference, its 95% t-interval from ``low`` to ``high``, and the number of
        units ``n``.

    Examples
    --------
    >>> from dfresearch import experiments
    >>> gains = experiments.differences("idf-mnist", "idf", "gcforest", by="n_trees")
    >>> list(gains)
    ['n_trees', 'mean', 'low', 'high', 'n']
    """
    experiment = find(name)
    claim = Claim("", high, low, measurement, by=definition.as_list(by), across=across)
    named = [*select(high), *select(low), *claim.by, across]
    definition.check_names(experiment, named, also=["seed", "measurement", None])
    if not (found := _gains(choose(experiment, runs, settings), experiment, claim)):
        raise ValueError(f"No runs of {high} and {low} pair up on {measurement}.")
    return pd.DataFrame([place | gain._asdict() for place, gain in found])


def _pairs(runs: list[Run], settings: list[str], claim: Claim) -> Iterator[Run]:
    """Subtract runs with the same seed, and the same settings where both have them.

    A pair has the settings of either, the runs ``high`` and ``low``, and their ``measurement``.
    """
    (highs, first), (lows, second) = definition.sides(claim)
    free = [name for name in settings if name not in select(claim.high) | select(claim.low)]
    partners = group([run for run in where(runs, lows) if second in run], ["seed"])
    for high in [run for run in where(runs, highs) if first in run]:
        for low in partners[high["seed"],]:
            if all(high[n] == low[n] or None in (high[n], low[n]) for n in free):
                either = low | dict(definition.key(high))
                yield either | {"high": high, "low": low, "measurement": high[first] - low[second]}


def _gains(runs: list[Run], experiment: Experiment, claim: Claim) -> list[tuple[Setting, Estimate]]:
    """Estimate high minus low, for each value of the settings in ``claim.by``."""
    settings, gains = definition.setting_names(experiment), []
    for place, pairs in group(_pairs(runs, settings, claim), claim.by).items():
        # More seeds on the same data sets say nothing about other data sets.
        across = claim.across or ("dataset" if len(group(pairs, ["dataset"])) > 1 else "seed")
        varying = settings if across == "seed" else _varying_within(across, runs, settings)
        gains.append((dict(zip(claim.by, place, strict=True)), _mean_gain(pairs, across, varying)))
    return gains


def _varying_within(unit: str, runs: list[Run], settings: list[str]) -> list[str]:
    """Leave out the settings that follow from the unit, as its size does from a data set."""
    n_units = len(group(runs, [unit]))
    return [name for name in settings if len(group(runs, [unit, name])) > n_units]


def _mean_gain(pairs: list[Run], across: str, settings: list[str]) -> Estimate:
    # cell (a pair of settings) -> unit (a seed, or a data set) -> differences
    cells: dict[Any, Any] = defaultdict(lambda: defaultdict(list))
    for pair in pairs:
        cell = tuple((pair["high"][name], pair["low"][name]) for name in settings)
        cells[cell][pair[across]].append(pair["measurement"])
    # Cells that share a unit share data, so each unit gives one number: its mean over cells.
    units = [u for u in next(iter(cells.values())) if all(u in c for c in cells.values())]
    return estimate([float(np.mean([np.mean(c[u]) for c in cells.values()])) for u in units])


def judge(experiment: Experiment, runs: list[Run]) -> list[Verdict]:
    """Give a row for each verdict: on what was published, and then on the claims."""
    runs = where(runs, {"quick": False})
    rows = book().judge_published(experiment, runs)
    for claim in experiment.claims:
        for place, gain in _gains(runs, experiment, claim) or [({}, estimate([]))]:
            rows.append(_claim_row(experiment, claim, {**claim.where, **place}, gain))
    shared = {"experiment": experiment.name, "results_version": book().version_of(experiment, runs)}
    shared |= {"title": experiment.reproduces or experiment.name, "smallest": None}
    shared |= {"departures": experiment.departures, "published": None, "method": None}
    return [shared | {"own": False, "after_runs": False} | row for row in rows]


def judge_claim(claim: Claim, gain: Estimate) -> tuple[str, Sequence[float]]:
    """Give the verdict, and the values that the interval must avoid for it to stand."""
    if gain.n < MIN_RUNS:
        return "inconclusive" if gain.n else "not run", ()
    smallest = claim.smallest
    bounds = floor, ceiling = -claim.margin, claim.margin if claim.equal else math.inf
    no_gain, no_loss = gain.high < smallest, gain.low > -smallest  # That is, none that matters.
    if smallest and no_gain and (no_loss or gain.high > 0):
        return "negligible", [smallest]
    if floor < gain.low and gain.high < ceiling:
        return "supported", bounds
    if gain.high <= floor or gain.low >= ceiling:
        return "contradicted", bounds
    return "not ruled out" if smallest and no_loss else "inconclusive", bounds


def _claim_row(experiment: Experiment, claim: Claim, setting: Setting, gain: Estimate) -> Verdict:
    sides = claim.high, claim.low
    names = [side if isinstance(side, str) else f"({describe(side)})" for side in sides]
    words = " minus ".join(in_words(experiment, select(side)) for side in sides)
    if not all("measurement" in select(side) for side in sides):
        words = f"{definition.word(experiment, claim.measurement)} ({words})"
    margin = f", {'within ' if claim.equal else 'above -'}{claim.margin}" * bool(claim.margin)
    verdict, bounds = judge_claim(claim, gain)
    return gain._asdict() | {
        "kind": "claim",
        "claim": claim.text,
        "setting": describe(setting),
        "where": in_words(experiment, setting),
        "measurement": f"{claim.measurement}: {' minus '.join(names)}{margin}",
        "measured": words + margin,
        "smallest": claim.smallest or claim.margin or None,
        "verdict": verdict,
        "source": claim.source,
        "own": not claim.source or claim.source.startswith("Our "),
        "after_runs": claim.after_runs,
        "p_value": p_value(gain, bounds) if bounds else None,
    }
