"""An experiment's means and intervals beside the published figures: as numbers, table or plot."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from . import claims, definition, results, tables
from .definition import Experiment, Run, as_list, group, in_words, ordered, setting_names, text
from .runner import Runs, choose
from .sources import Study, book, find

Names = str | Sequence[str] | None
MARKS = {"mean": "Dots: means.", "high": "Bars: 95% intervals.", "published": "Stars: published."}


def summary(
    name: Study, runs: Runs = None, *, measurement: Names = None, **settings: Any
) -> pd.DataFrame:
    """Average an experiment's runs over their seeds.

    Parameters
    ----------
    name : str, path or Experiment
        As for :func:`run`.
    runs : DataFrame, optional
        Rows from :func:`run` or :func:`load`. By default, the stored runs.
    measurement : str or list of str, optional
        By default, those in the experiment's table.
    **settings
        Keep only the runs with this value, or one of this list.

    Returns
    -------
    DataFrame
        One row per setting and ``measurement``, with the ``mean``, its 95% t-interval from
        ``low`` to ``high``, the number of seeds ``n``, and the ``published`` figure if any.

    Examples
    --------
    >>> from dfresearch import experiments
    >>> means = experiments.summary("idf-mnist", method="idf-printed", n_trees=100)
    >>> means["n_train"].tolist(), bool((means["low"] < means["high"]).all())
    ([300, 500, 1000, 2000], True)
    """
    return table(name, runs, measurement=measurement, **settings).data


def published(name: str | None = None) -> pd.DataFrame:
    """List the published figures, with their sources and protocols.

    Parameters
    ----------
    name : str, optional
        Keep only one experiment's figures.

    Returns
    -------
    DataFrame
        One row per figure: the source's ``label`` for the method, the settings, and the
        ``value``, with percentages as shares. ``quoted`` marks methods that we do not run.

    Examples
    --------
    >>> from dfresearch import experiments
    >>> figures = experiments.published("idf-mnist")
    >>> figures.query("label == 'IDF' and n_train == 300")["value"].tolist()
    [0.74, 0.76, 0.75]
    """
    return book().published_figures(name)


def label(name: Study, shown: Any) -> Any:
    """Put an experiment's words in the place of its code names, for display.

    Parameters
    ----------
    name : str, path or Experiment
        As for :func:`run`.
    shown : str, list, Series, DataFrame, or matplotlib's Axes or Figure
        Each text in it that is the name of a setting, a value or a measurement is replaced.

    Returns
    -------
    The same kind
        A copy. A plot is changed in place, so label it once its legend is drawn.

    Examples
    --------
    >>> from dfresearch import experiments
    >>> experiments.label("idf-mnist", ["n_train", "idf-printed"])
    ['Training images', 'IDF as printed']
    """
    word = functools.partial(definition.word, find(name))
    if isinstance(shown, pd.DataFrame):
        axes = {"index": word, "columns": word}
        return shown.map(word).rename(**axes).rename_axis(**axes)
    if isinstance(shown, pd.Series):
        return shown.map(word).rename(index=word).rename_axis(index=word).rename(word(shown.name))
    if not hasattr(shown, "findobj"):
        return [*map(word, shown)] if pd.api.types.is_list_like(shown) else word(shown)
    for axis in shown.findobj(lambda artist: hasattr(artist, "get_ticklabels")):
        ticks = [tick.get_text() for tick in axis.get_ticklabels()]
        if ticks != [*map(word, ticks)]:  # An axis writes its ticks anew whenever it is drawn.
            axis.set_ticks(axis.get_ticklocs(), [*map(word, ticks)])
    for artist in shown.findobj(lambda artist: hasattr(artist, "set_text")):
        artist.set_text(word(artist.get_text()))
    return shown


def table(
    name: Study, runs: Runs = None, *, measurement: Names = None, columns: str = "", **settings: Any
) -> tables.Table:
    """Lay out an experiment's :func:`summary` beside the published figures, for display.

    Parameters
    ----------
    name, runs, measurement, **settings
        As for :func:`summary`.
    columns : str, optional
        The setting that runs across the table, or ``"measurement"``.

    Returns
    -------
    Table

    Examples
    --------
    >>> from dfresearch import experiments
    >>> experiments.table("idf-mnist", n_train=300).anchor
    'table-idf-mnist-n-train-300'
    """
    experiment = find(name)
    chosen = choose(experiment, runs, settings)
    names = setting_names(experiment)
    usual = list(experiment.show or ordered(map(results.measurements_of, chosen)))
    asked = [] if measurement is None else as_list(measurement)
    # Some of the book's methods lack a measurement that its other methods show.
    results.check_measurements(chosen, asked or ([] if book().owns(experiment) else usual))
    across = experiment.columns or ("method" if {"method"} < set(names) else "measurement")
    definition.check_names(experiment, [columns or across], also=["measurement"])

    means = _means(chosen, names, asked or usual)
    version = book().version_of(experiment, chosen)
    theirs, their_notes = book().add_published(experiment, means, asked or usual, version)
    ours = [row | {"mean": tables.interval(row, experiment.digits)} for row in means]
    cells, down, fixed = _pivot(experiment, ours + theirs, columns or across)

    constant = f"{in_words(experiment, fixed)}." if fixed else ""
    origin = "Quick runs, which enter no verdict" if chosen[0]["quick"] else "Your own runs"
    notes = {"Cells": f"mean ± half the 95% t-interval over seeds. {constant}"}
    notes |= {"Protocol": experiment.protocol, **their_notes}
    notes["Results"] = f"version {version}" if version else origin
    # What sets this table apart from the usual one goes into its command, anchor and title.
    unusual = [] if asked == usual else asked
    turned = [columns] if columns and columns != across else []
    if runs is None:
        options = [f"--set {n}={','.join(map(text, as_list(v)))}" for n, v in settings.items()]
        options += [f"--show {each}" for each in unusual] + [f"--columns {each}" for each in turned]
        notes["Remake"] = " ".join(["dfresearch reproduce", experiment.name, *options])
    if set(asked or usual) & set(experiment.timings):
        notes["Hardware"] = " | ".join(sorted({run["hardware"] for run in chosen}))
    anchor = f"table {experiment.name} {definition.describe(dict(sorted(settings.items())))} "
    anchor += " ".join(unusual + [f"by {each}" for each in turned] + ["live"] * (not version))
    title = experiment.reproduces or experiment.name
    title += f": {', '.join(label(experiment, unusual))}" if unusual else ""
    data = pd.DataFrame(means)
    cells, down, labelled = (label(experiment, each) for each in (cells, [*down, "seeds"], data))
    return tables.Table(anchor, title, cells, data, notes, down, labelled, book().link(experiment))


def _means(runs: list[Run], settings: list[str], measurements: list[str]) -> list[Run]:
    means = []
    for repeats in group(runs, settings).values():
        for name in measurements:
            if values := [run[name] for run in repeats if name in run]:
                place = definition.setting_of(repeats[0]) | {"measurement": name}
                means.append(place | claims.estimate(values)._asdict() | {"published": math.nan})
    return means


def _pivot(study: Experiment, entries: list[Run], columns: str) -> tuple[pd.DataFrame, list, Run]:
    """Give the table's cells, the settings that run down it, and those that have one value.

    An entry has its settings and measurement, its text as ``mean``, and its number of seeds ``n``.
    """
    names = [*setting_names(study), "measurement"]
    values = {n: {entry.get(n) for entry in entries} - {None} for n in names if n != columns}
    # A setting that only some methods have, with one value, needs no column of its own.
    down = [name for name in values if len(values[name]) > 1]
    if len(group(entries, [*down, columns])) < len(group(entries, names)):  # As with [None, 5].
        down = [name for name in values if len(group(entries, [name])) > 1]
    fixed = {name: values[name].pop() for name in values if values[name] and name not in down}
    rows = group(entries, down)
    across = ordered(ordered(group(row, [columns])) for row in rows.values())
    cells = []
    for place in sorted(rows, key=functools.partial(_rank, list(rows))):
        texts = {entry.get(columns): entry["mean"] for entry in rows[place]}
        seeds = " or ".join(map(str, sorted({entry["n"] for entry in rows[place]} - {0})))
        cells.append([*map(_cell, place), *(texts.get(each, "") for each in across), seeds])
    # A bare number would not say what it counts.
    heads = [v if isinstance(v, str) else in_words(study, {columns: v}) for v in across]
    return pd.DataFrame(cells, columns=[*down, *heads, "seeds"]), down, fixed


def _rank(rows: list[tuple], row: tuple) -> list[Any]:
    """Keep rows with the same blanks together, with numbers rising and words as they first came."""
    blanks = [[value is None for value in other] for other in rows]
    rank: list[Any] = [blanks.index([value is None for value in row])]
    for value, column in zip(row, zip(*rows, strict=True), strict=True):
        rank.append((0, value) if isinstance(value, int | float) else (1, column.index(value)))
    return rank


def _cell(value: Any) -> str:
    # A DataFrame turns whole numbers into floats in a column that has gaps.
    return text(int(value) if isinstance(value, float) and value.is_integer() else value)


def plot(name: Study, runs: Runs = None, *, measurement: Names = None, **settings: Any) -> Any:
    """Draw an experiment's :func:`summary`: each setting's mean and 95% interval.

    Parameters
    ----------
    name, runs, measurement, **settings
        As for :func:`summary`.

    Returns
    -------
    matplotlib.figure.Figure
        It has a panel for each measurement. :func:`dfresearch.plot.means` draws curves instead.

    Examples
    --------
    >>> from dfresearch import experiments
    >>> len(experiments.plot("idf-mnist", n_train=300, n_trees=100).axes)
    1
    """
    from matplotlib import pyplot as plt

    experiment = find(name)
    means = summary(experiment, runs, measurement=measurement, **settings)
    means["line"], lines = pd.factorize(_lines(experiment, means))
    panels = means.groupby("measurement", sort=False)
    n_across, n_down = min(len(panels), 3), math.ceil(len(panels) / 3)
    width = 1.6 + 0.08 * max(map(len, lines)) + 2.2 * n_across
    height = 0.4 + n_down * (1.2 + 0.25 * len(lines))
    with plt.rc_context({"text.parse_math": False}):  # A reader's words may hold dollar signs.
        figure = plt.figure(figsize=(width, height), layout="constrained")
        for n, (measured, panel) in enumerate(panels):
            ax = figure.add_subplot(n_down, n_across, n + 1, ylim=(len(lines) - 0.5, -0.5))
            half = panel["high"] - panel["mean"]
            ax.errorbar(panel["mean"], panel["line"], xerr=half, fmt="o", capsize=3)
            ax.plot(panel["published"], panel["line"], "*", ms=10, mfc="none")
            ax.set_xlabel(label(experiment, measured))
            ax.set_yticks(range(len(lines)), lines if n % n_across == 0 else [])
            ax.locator_params(axis="x", nbins=4)
        figure.suptitle(experiment.reproduces or experiment.name, wrap=True)
        marks = [words for column, words in MARKS.items() if means[column].notna().any()]
        figure.supxlabel(" ".join(marks), size="medium")
    return figure


def _lines(experiment: Experiment, means: pd.DataFrame) -> pd.Series:
    """Name each row by the settings that it takes to tell the rows apart."""
    cells = means[setting_names(experiment)].astype(object)
    for name in reversed(cells.columns):
        rest = cells.drop(columns=name)
        is_needed = rest.empty or not rest.duplicated().equals(cells.duplicated())
        cells = cells if is_needed or (name == "method" and cells[name].nunique() > 1) else rest
    return cells.apply(lambda row: in_words(experiment, row.dropna().map(_cell).to_dict()), axis=1)
