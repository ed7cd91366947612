"""An experiment's means beside the published figures."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from .._running import grid, registry, store
from .._running.definition import Experiment
from .._running.runs import (
    ExperimentError,
    Run,
    as_list,
    describe,
    key,
    matches,
    ordered,
    parse,
    text,
)
from .._running.study_file import StudyFile
from . import published
from .estimates import means
from .table import Table, number


def check_measurements(runs: Sequence[Run], measurements: Sequence[str]) -> None:
    known = ordered(run.measurements for run in runs)
    if unknown := set(measurements) - set(known):
        raise ExperimentError(f"These runs do not measure {min(unknown)!r}: {', '.join(known)}.")


def frame(experiment: Experiment, runs: Sequence[Run], measurements: Sequence[str]) -> pd.DataFrame:
    figures = published.figures_of(experiment)
    rows = []
    for setting, name, ours in means(runs, measurements):
        answered = (
            float(figure.value)
            for figure in figures
            if (wanted := published.wanted(experiment, figure))
            and figure.measurement == name
            and matches(setting, wanted)
        )
        value = next(answered, float("nan"))
        rows.append({**setting, "measurement": name, **ours._asdict(), "published": value})
    return pd.DataFrame(rows)


def _figures(
    experiment: Experiment, runs: Sequence[Run], measurements: Sequence[str], stored: bool
) -> list[tuple[dict[str, Any], published.Figure]]:
    """The figures that belong in a table of these runs, each with its place."""
    figures = [f for f in published.figures_of(experiment) if f.measurement in measurements]
    placed = []
    for figure in figures:
        wanted = published.wanted(experiment, figure) or figure.setting
        if near := [run.setting for run in runs if matches(run.setting, wanted)]:
            placed.append(
                ({n: v for n, v in near[0].items() if all(s[n] == v for s in near)}, figure)
            )
    if placed or stored:
        return placed
    # A quick or custom run may share no cell with the source: show all of it, for scale.
    return [(figure.setting, figure) for figure in figures]


def _command_name(experiment: Experiment) -> str:
    """Give what the command line calls an experiment, or nothing if it is out of its reach."""
    if isinstance(experiment.function, StudyFile):
        return experiment.function.given
    return experiment.name if registry.is_ours(experiment) else ""


def _command(
    experiment: Experiment, runs: Sequence[Run], where: Mapping[str, Any], layout: Sequence[str]
) -> str:
    quick = runs[0].record["quick"]
    if not (called := _command_name(experiment)):
        return ""
    words = ["dfresearch", "reproduce", called, *["--quick"] * quick]
    planned = grid.plan(experiment, quick)
    chosen = {name: as_list(values) for name, values in where.items()}
    for name in grid.setting_names(experiment):
        used = list(dict.fromkeys(run.setting.get(name) for run in runs))
        if set(used) != {setting[name] for setting, _ in planned if matches(setting, chosen)}:
            chosen[name] = [value for value in used if value is not None] or [None]
    for name, values in chosen.items():
        words += ["--set", f"{name}={','.join(map(text, values))}"]
    seeds = max(run.seed for run in runs) + 1
    settings = {key(run.setting) for run in runs}
    if seeds != max((seed + 1 for setting, seed in planned if key(setting) in settings), default=0):
        words += ["--seeds", str(seeds)]
    return shlex.join([*words, *layout])


def table(
    experiment: Experiment,
    runs: Sequence[Run],
    measurements: Sequence[str],
    columns: str,
    where: Mapping[str, Any],
) -> Table:
    """Lay runs out. Empty `measurements` and `columns` stand for the experiment's own."""
    check_measurements(runs, measurements)
    shown = experiment.show or ordered(run.measurements for run in runs)
    has_more_than_method = {"method"} < runs[0].setting.keys()
    usual = experiment.columns or ("method" if has_more_than_method else "measurement")
    measurements, columns = measurements or shown, columns or usual
    grid.check_names(experiment, {columns} - {"measurement"})
    if not registry.is_ours(experiment):
        check_measurements(runs, measurements)
    stored = bool(store.version(runs))
    entries = []  # (place, text, seeds)
    for setting, name, ours in means(runs, measurements):
        cell = number(ours.mean, experiment.digits)
        if ours.n > 1:
            cell += f" ± {number(ours.high - ours.mean, experiment.digits)}"
        entries.append(({**setting, "measurement": name}, cell, ours.n))
    figures = _figures(experiment, runs, measurements, stored)
    data = frame(experiment, runs, measurements)
    asides, n_settings = [], len({describe(figure.setting) for _, figure in figures})
    for setting, figure in figures:
        alone = sum(other.label == figure.label for _, other in figures) == 1
        if figure.quoted and alone and n_settings > 2:  # Its column would be nearly empty.
            asides.append(f"{figure.label}, {figure.value} ({describe(figure.setting)})")
            continue
        label = f"{figure.label} ({'quoted' if figure.quoted else 'published'})"
        place = {**setting, "method": label, "measurement": figure.measurement}
        entries.append((place, str(figure.value), 0))

    others = [name for name in (*grid.setting_names(experiment), "measurement") if name != columns]
    values = {n: {place.get(n) for place, _, _ in entries} - {None} for n in others}
    # A setting that only some methods have, with one value, needs no column of its own.
    down = [name for name in others if len(values[name]) > 1]
    fixed = {name: next(iter(values[name])) for name in others if len(values[name]) == 1}
    rows: dict[Any, dict[str, str]] = defaultdict(dict)
    counts: dict[Any, set[int]] = defaultdict(set)
    for place, cell, n in entries:
        row = tuple(_label(place.get(name)) for name in down)
        rows[row][_label(place.get(columns))] = cell
        counts[row] |= {n} - {0}
    across = ordered(rows.values())
    cells = [
        [*row, *(found.get(c, "") for c in across), " or ".join(map(str, sorted(counts[row])))]
        for row, found in sorted(rows.items(), key=lambda item: _rank(item[0], list(rows)))
    ]

    unusual = list(measurements) if list(measurements) != list(shown) else []
    layout = [word for name in unusual for word in ("--show", name)]
    layout += ["--columns", columns] * (columns != usual)
    origin = "Quick runs, which enter no verdict" if runs[0].record["quick"] else "Your own runs"
    notes = {
        "Cells": f"mean ± half the 95% t-interval over seeds. {describe(fixed)}",
        "Protocol": experiment.protocol,
        "Quoted": "; ".join(asides),
        "Published": " | ".join(dict.fromkeys(figure.source for _, figure in figures)),
        "Departures": experiment.departures if figures else "",
        "Results": f"version {store.version(runs)}" if stored else origin,
        "Remake": _command(experiment, runs, where, layout),
    }
    if set(measurements) & set(experiment.timings):
        notes["Hardware"] = " | ".join(sorted({run.record["hardware"] for run in runs}))
    parts = ["table", experiment.name, describe(dict(sorted(where.items())))]
    parts += unusual + [f"by {columns}"] * (columns != usual) + ["live"] * (not stored)
    title = experiment.reproduces or experiment.name
    return Table(
        anchor=" ".join(parts),
        title=f"{title}: {', '.join(unusual)}" if unusual else title,
        cells=pd.DataFrame(cells, columns=[*down, *across, "seeds"]),
        data=data,
        notes=notes,
        repeated=[*down, "seeds"],
    )


def _rank(row: tuple[str, ...], rows: list[tuple[str, ...]]) -> list[tuple[bool, float]]:
    """Keep rows with the same blanks together, with numbers rising and words as they first came."""
    blanks = [[not cell for cell in other] for other in rows]
    rank: list[tuple[bool, float]] = [(False, blanks.index([not cell for cell in row]))]
    for cell, column in zip(row, zip(*rows, strict=True), strict=True):
        word = not isinstance(value := parse(cell), int | float)
        rank.append((word, column.index(cell) if word else value))
    return rank


def _label(value: Any) -> str:
    # A DataFrame turns whole numbers into floats in a column that has gaps.
    return text(int(value) if isinstance(value, float) and value.is_integer() else value)
