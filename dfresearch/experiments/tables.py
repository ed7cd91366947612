"""A table that shows itself as text, HTML, CSV and LaTeX, the same every time."""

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

from ..base import Array
from .results import to_cell

CAPTION = ("Cells", "Rule", "Results")  # The other notes fold away if a page has them.
PART_COLUMNS, PART_LINES = 5, 41  # The columns of means and the lines in a part of a LaTeX table.
CELL_WIDTH = 16  # The characters in one line of its cells.
_MATHS = {"±": "pm", "×": "times", "→": "to", "√": "surd", "≤": "le", "≥": "ge", "≈": "approx"}
for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ":  # LaTeX sets them only in maths.
    spelt = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    _MATHS[letter] = spelt.lower() if letter.islower() else spelt.title()
_WORDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "`": "asciigrave"}
_LATEX = {sign: "\\" + sign for sign in "&%$#_{}"} | {sign: f"${sign}$" for sign in "<>|"}
_LATEX |= {sign: rf"$\{name}$" for sign, name in _MATHS.items()}
_LATEX |= {sign: rf"\text{name}{{}}" for sign, name in _WORDS.items()}
_LATEX |= {'"': r"\texttt{\char34}", "°": r"$^\circ$", "á": r"\'a", "−": "$-$"}
_LATEX |= {"ε": r"$\varepsilon$", "ς": r"$\varsigma$", "ο": "o", "“": "``", "”": "''"}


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
    cells = frame.map(to_cell).rename(columns=to_cell)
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


def tabular(rows: Sequence[Sequence[str]]) -> str:
    """Set a header and rows whose cells are LaTeX. It is scaled down if it is wider than a line."""
    head, *body = (" & ".join(row) + r" \\" for row in rows)
    width = r"\ifdim\width>\linewidth\linewidth\else\width\fi"
    lines = [rf"\resizebox{{{width}}}{{!}}{{\setlength\tabcolsep{{5pt}}%"]
    lines += [rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}", r"\toprule", head, r"\midrule"]
    return "\n".join([*lines, *body, r"\bottomrule", r"\end{tabular}}"])


def _parts(rows: Array, repeated: Sequence[str]) -> Iterator[list[Array]]:
    """Cut a table into parts that fit a page. Each has the header and the repeated columns."""
    shared = [j for j, name in enumerate(rows[0]) if name in repeated]
    others = np.delete(np.arange(rows.shape[1]), shared)
    for own in np.array_split(others, math.ceil(len(others) / PART_COLUMNS) if shared else 1):
        part = rows[(rows[:, own] != "").any(axis=1)][:, sorted([*shared, *own])]
        pages = np.cumsum([1 + max(map(len, row)) // CELL_WIDTH for row in part[1:]]) // PART_LINES
        yield from ([part[0], *part[1:][pages == page]] for page in np.unique(pages))
