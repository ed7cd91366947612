"""Other people's figures, read from ``published.toml``, and their places in our tables."""

import itertools
import math
from decimal import Decimal
from typing import NamedTuple

import pandas as pd
from scipy.special import ndtri

from dfresearch.experiments import definition
from dfresearch.experiments.claims import Estimate, estimate
from dfresearch.experiments.definition import Experiment, Run, Setting, describe, where

from .catalogue import owns, read_toml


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
            words = definition.in_words(experiment, figure.setting)
            asides.append(f"{figure.label}, {figure.value} ({words})")  # Its column would be bare.
        else:
            label = f"{figure.label} ({'quoted' if figure.quoted else 'published'})"
            place = setting | {"method": label, "measurement": figure.measurement}
            entries.append(place | {"mean": str(figure.value), "n": 0})
    sources = " | ".join(dict.fromkeys(figure.source for _, figure in placed))
    notes = {"Quoted": "; ".join(asides), "Published": sources, "Departures": experiment.departures}
    return entries, notes if placed else {}
