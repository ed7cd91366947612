"""Results for a reader: means beside the published figures, and verdicts, as tables and plots.

A `Table` shows itself as text, HTML, CSV and LaTeX, the same every time.
"""

import functools
import html
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from .. import checks
from ..base import Array
from . import claims, definition, results
from .claims import Verdict
from .definition import Experiment, Run, as_list, group, in_words, ordered, setting_names, text
from .runner import Runs, Study, book, choose, find, is_name

Names = str | Sequence[str] | None
MARKS = {"mean": "Dots: means.", "high": "Bars: 95% intervals.", "published": "Stars: published."}

RULES = {
    "figure": "A published figure is compared with the 95% prediction interval of one run of ours.",
    "table": "A slide's table is judged on fresh seeds, under protocols that a search picked.",
    "claim": "A claim is judged by the 95% interval of a mean paired difference.",
}
ON = {"figure": "published figures", "claim": "claims in words", "table": "slides' tables"}
COLUMNS = "experiment kind claim setting measurement published mean low high n verdict"
COLUMNS += " results_version source departures method own after_runs p_value corrected smallest"
# The columns of a table of verdicts as it is shown and downloaded.
HEADINGS = {
    "title": "Experiment",
    "claim": "Claim",
    "where": "Setting",
    "verdict": "Verdict",
    "published": "Published",
    "mean": "Ours",
    "low": "95% interval from",
    "high": "95% interval to",
    "smallest": "Matters from",
    "measured": "Measured",
    "n": "Seeds or data sets",
}

CAPTION = ("Cells", "Rule", "Results")  # The other notes fold away if a page has them.
PART_COLUMNS, PART_LINES = 5, 41  # The columns of means and the lines in a part of a LaTeX table.
CELL_WIDTH = 16  # The characters in one line of its cells.
_MATHS = {"±": "pm", "×": "times", "→": "to", "√": "surd", "≤": "le", "≥": "ge", "≈": "approx"}
for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ":  # LaTeX sets them only in maths.
    spelt = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    _MATHS[letter] = spelt.lower() if letter.islower() else spelt.title()
_LATEX = {sign: "\\" + sign for sign in "&%$#_{}"} | {sign: f"${sign}$" for sign in "<>|"}
_LATEX |= {sign: rf"$\{name}$" for sign, name in _MATHS.items()}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"`": r"\textasciigrave{}", '"': r"\texttt{\char34}", "“": "``", "”": "''", "−": "$-$"}
_LATEX |= {"ε": r"$\varepsilon$", "ς": r"$\varsigma$", "ο": "o", "°": r"$^\circ$", "á": r"\'a"}


@dataclass(repr=False, eq=False)
class Table:
    """A citable table, as :func:`table` and :func:`verdicts` return it.

    It displays itself in Jupyter, with links to its CSV and LaTeX forms.

    Attributes
    ----------
    data : DataFrame
        The numbers behind it, unrounded.
    anchor : str
        Its HTML id and LaTeX label.

    Examples
    --------
    >>> from dfresearch import experiments
    >>> experiments.table("idf-mnist").to_csv().startswith("method,")
    True
    """

    anchor: str
    title: str
    cells: pd.DataFrame  # The text that is shown.
    data: pd.DataFrame
    notes: dict[str, str]
    repeated: Sequence[str] = ()  # The columns that each part of a split table needs.
    labelled: pd.DataFrame | None = None  # The data in words, for a reader to download.
    link: str = ""  # Where the book describes the experiment.

    def __post_init__(self) -> None:
        self.anchor = re.sub(r"[^a-z0-9]+", "-", self.anchor.lower()).strip("-")
        self.notes = {label: " ".join(note.split()) for label, note in self.notes.items() if note}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Before 0.4, most fields were private, and the cells were lists of text."""
        vars(self).update({name.lstrip("_"): value for name, value in state.items()})
        if rows := state.get("_rows"):
            self.cells = pd.DataFrame(rows[1:], columns=rows[0])

    def _text(self) -> Array:
        return np.vstack([self.cells.columns, self.cells]).astype(str)

    def to_csv(self) -> str:
        """Return ``data`` as CSV text, under the names that code uses."""
        return _csv(self.data)

    def to_latex(self) -> str:
        """Return the table as LaTeX that needs the packages booktabs, graphicx and longtable.

        A table that is too wide or too long for a page is set in several parts.
        """
        lines = [r"\begin{longtable}{@{}l@{}}"]
        lines.append(rf"\caption{{{escape(self.title)}}}\label{{{self.anchor}}} \\*")
        for part in _parts(self._text(), self.repeated):
            lines.append(tabular([[*map(_latex_cell, row)] for row in part]) + r" \\ \addlinespace")
        lines.append(r"\end{longtable}")
        for name, note in self.notes.items():
            lines.append(rf"{{\footnotesize\raggedright\noindent {escape(f'{name}: {note}')}\par}}")
        return "\n".join(lines) + "\n"

    def __repr__(self) -> str:
        head, *body = self._text()
        widths = [max(map(len, column)) for column in self._text().T]
        rows = [head, ["-" * width for width in widths], *body]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        wrapper = textwrap.TextWrapper(100, subsequent_indent="  ", break_on_hyphens=False)
        notes = [wrapper.fill(f"{label}: {note}") for label, note in self.notes.items()]
        return "\n".join([self.title, "", *lines, "", *notes])

    def _repr_html_(self) -> str:
        head, *body = self._text()
        rows = "\n".join(_html_row(row, "td") for row in body)
        notes = {label: _html_note(label, note) for label, note in self.notes.items()}
        folded = [notes.pop(label) for label in self.notes if self.link and label not in CAPTION]
        fold = f"<details><summary>Notes</summary>{'<br>'.join(folded)}</details>" if folded else ""
        csv = _csv(self.data if self.labelled is None else self.labelled)
        links = [f'<a href="{self.link}">About this experiment</a>'] if self.link else []
        links.append(_download("CSV", f"{self.anchor}.csv", "text/csv", csv))
        links.append(_download("LaTeX", f"{self.anchor}.tex", "application/x-tex", self.to_latex()))
        links.append(f'<a href="#{self.anchor}">Link to this table</a>')
        return (
            f'<div id="{self.anchor}" class="dfresearch-table">\n'
            f"<p><b>{html.escape(self.title)}</b></p>\n"
            '<div style="overflow-x:auto"><table class="dataframe">\n'
            f"<thead>{_html_row(head, 'th')}</thead>\n<tbody>\n{rows}\n</tbody>\n"
            '</table></div>\n<div style="font-size:0.85em;margin:0.5em 0 1em">\n'
            f"{(' ' if self.link else '<br>').join(notes.values())}<br>\n"
            f"{' · '.join(links)}\n{fold}</div>\n</div>"
        )


def _csv(frame: pd.DataFrame) -> str:
    cells = frame.map(results.to_cell).rename(columns=results.to_cell)
    return cells.to_csv(index=False, float_format="%.6g", lineterminator="\n")


def number(value: float, digits: int) -> str:
    return "" if math.isnan(value) else f"{value:z.{digits}f}"


def interval(row: dict[str, float], digits: int) -> str:
    """Write a row's mean, and half its interval if it has one."""
    half = number(row["high"] - row["mean"], digits)
    return number(row["mean"], digits) + (f" ± {half}" if half else "")


# HTML


def _html_row(cells: list[str], tag: str) -> str:
    row = ""
    for cell in cells:
        width = ";min-width:9em" * (len(cell) >= 25)  # Or a sentence may get a word a line.
        words = html.escape(cell).replace(" ± ", " ±&nbsp;")  # An interval wraps in one piece.
        row += f'<{tag} style="text-align:left{width}">{words}</{tag}>'
    return f"<tr>{row}</tr>"


def _html_note(label: str, note: str) -> str:
    words = f"<code>{html.escape(note)}</code>" if label == "Remake" else html.escape(note)
    return f"<b>{html.escape(label)}:</b> {words}"


def _download(label: str, file: str, kind: str, content: str) -> str:
    return f'<a download="{file}" href="data:{kind};charset=utf-8,{quote(content)}">{label}</a>'


# LaTeX


def escape(text: str) -> str:
    text = " ".join(text.split())  # A blank line would end the cell's paragraph.
    text = "".join(_LATEX.get(character, character) for character in text)
    text = re.sub(r"([-',])(?=\1)", r"\1{}", text)  # LaTeX would join them into one sign.
    if text.startswith(("[", "*")):  # The end of the row before would take it as its argument.
        text = "{}" + text
    return re.sub(r"(?<!\w)-(?=\d)", "$-$", text)  # A line may break after a hyphen.


def _latex_cell(cell: str) -> str:
    box = r"\parbox[t]{{7.5em}}{{\raggedright {}\strut}}" if len(cell) > CELL_WIDTH else "{}"
    return box.format(escape(cell))


def tabular(rows: Sequence[Sequence[str]], align: str = "l") -> str:
    """Set a header and rows whose cells are LaTeX. It is scaled down if it is wider than a line.

    `align` is for the columns after the first.
    """
    head, *body = (" & ".join(row) + r" \\" for row in rows)
    width = r"\ifdim\width>\linewidth\linewidth\else\width\fi"
    lines = [rf"\resizebox{{{width}}}{{!}}{{\setlength\tabcolsep{{5pt}}%"]
    lines += [rf"\begin{{tabular}}{{l{align * len(rows[0][1:])}}}", r"\toprule", head, r"\midrule"]
    return "\n".join([*lines, *body, r"\bottomrule", r"\end{tabular}}"])


def _parts(rows: Array, repeated: Sequence[str]) -> Iterator[list[Array]]:
    """Cut a table into parts that fit a page. Each has the header and the repeated columns."""
    shared = [j for j, name in enumerate(rows[0]) if name in repeated]
    others = np.delete(np.arange(rows.shape[1]), shared)
    for own in np.array_split(others, math.ceil(len(others) / PART_COLUMNS) if shared else 1):
        part = rows[(rows[:, own] != "").any(axis=1)][:, sorted([*shared, *own])]
        pages = np.cumsum([1 + max(map(len, row)) // CELL_WIDTH for row in part[1:]]) // PART_LINES
        yield from ([part[0], *part[1:][pages == page]] for page in np.unique(pages))


# Means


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
) -> Table:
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
    ours = [row | {"mean": interval(row, experiment.digits)} for row in means]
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
    return Table(anchor, title, cells, data, notes, down, labelled, book().link(experiment))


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
    plt = checks.import_extra("matplotlib.pyplot", "dfresearch[plot]")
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


# Verdicts


def verdicts(name: Study | None = None, kind: Any = None, runs: Runs = None) -> Table:
    """Judge the published figures and the claims in words.

    Parameters
    ----------
    name : str, path or Experiment, optional
        As for :func:`run`. By default, all of the book's experiments.
    kind : {"figure", "claim", "table"}, optional
        Keep only those on figures, on claims in words, or on a slide's table as a whole.
    runs : DataFrame, optional
        Judge by these rows, in place of the stored runs. They may also come second, as in
        ``verdicts(study, runs)``.

    Returns
    -------
    Table
        Its ``data`` has a row for each, with the columns ``claim`` and ``verdict`` among others.
        A claim is *supported*, *contradicted*, *negligible* (any gain is below the smallest that
        matters, and there may be a loss), *not ruled out* or *inconclusive*.
        For the whole book, ``corrected`` holds a claim's verdict at a false discovery rate of 5%.

    Examples
    --------
    >>> from dfresearch import experiments
    >>> len(experiments.verdicts("idf-mnist", "figure").data)
    24
    """
    if isinstance(kind, pd.DataFrame):
        kind, runs = None, kind
    checks.choice("kind", kind, [*RULES, None])
    if runs is None and (name is None or is_name(name)):
        return book().verdicts(name, kind)
    experiment = find(name or "")
    chosen = choose(experiment, runs, {})
    sides = definition.ordered([m for _, m in definition.sides(c)] for c in experiment.claims)
    results.check_measurements(chosen, sides)
    if not (rows := claims.judge(experiment, chosen)):
        raise ValueError(f"{experiment.name} makes no claim. Give it claims=[Claim(...)].")
    return verdict_table(rows, experiment, kind)


def _cells(study: Experiment | None, row: Verdict) -> dict[str, str]:
    cells = {name: definition.text(row[name]) for name in HEADINGS}
    cells["claim"] += " (claimed after the runs)" * row["after_runs"]
    cells["mean"] = interval(row, 4 if abs(row["mean"]) < 1 else 2)
    return cells | {"low": "", "high": "", "n": str(row["n"] or "")} | book().reword(study, row)


def verdict_table(rows: list[Verdict], experiment: Experiment | None, kind: str | None) -> Table:
    """Lay out the verdicts of one experiment, or without one, those of the whole book."""
    rows = [row for row in rows if kind in (None, row["kind"])]
    notes = {"Rule": " ".join(dict.fromkeys(RULES[row["kind"]] for row in rows))}
    notes |= book().version_notes(rows)
    notes["Sources"] = " | ".join(dict.fromkeys(row["source"] for row in rows if row["source"]))
    anchor = f"verdicts {experiment.name if experiment else ''} {kind or ''}"
    title = f"Verdicts on the {ON[kind]}" if kind else "Verdicts"
    title += f": {rows[0]['title']}" if experiment and rows else ""
    columns = [name for name in HEADINGS if not (experiment and name == "title")]
    labelled = pd.DataFrame(rows, columns=columns).rename(columns=HEADINGS)
    cells = pd.DataFrame([_cells(experiment, row) for row in rows], columns=columns)
    cells = cells.loc[:, (cells != "").any()].rename(columns=HEADINGS)
    data = pd.DataFrame(rows, columns=COLUMNS.split())
    data = data.astype({"published": float, "smallest": float})
    link = book().link(experiment) if experiment else ""
    return Table(anchor, title, cells, data, notes, labelled=labelled, link=link)
