"""A table that shows itself as text, HTML, CSV and LaTeX, the same every time."""

import html
import math
import re
import textwrap
from collections.abc import Sequence
from urllib.parse import quote

import pandas as pd

from .._running.runs import to_cell
from . import latex


def number(value: float, digits: int) -> str:
    return "" if math.isnan(value) else f"{value:z.{digits}f}"


def _style(cell: str) -> str:
    """Keep a sentence from being squeezed to a word a line."""
    return f'style="text-align:left{";min-width:9em" * (len(cell) >= 25)}"'


def _html(cell: str) -> str:
    """In a narrow column, an interval goes below its mean in one piece."""
    return html.escape(cell).replace(" ± ", " ±&nbsp;")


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

    def __init__(
        self,
        *,
        anchor: str,
        title: str,
        cells: pd.DataFrame,
        data: pd.DataFrame,
        notes: dict[str, str],
        repeated: Sequence[str] = (),
    ) -> None:
        self.anchor = re.sub(r"[^a-z0-9]+", "-", anchor.lower()).strip("-")
        self.data = data
        self._title = title
        self._repeated = repeated  # The columns that each part of a split table needs.
        self._rows = [[str(c) for c in row] for row in [cells.columns, *cells.to_numpy()]]
        self._notes = {label: " ".join(note.split()) for label, note in notes.items() if note}

    def to_csv(self) -> str:
        """Return the numbers behind the table as CSV text."""
        cells = self.data.map(to_cell).rename(columns=to_cell)
        return cells.to_csv(index=False, float_format="%.6g", lineterminator="\n")

    def to_latex(self) -> str:
        """Return the table as LaTeX that needs the packages booktabs and longtable.

        A table of means that is too wide for the page is set in several parts.
        """
        return latex.write(self._rows, self._repeated, self._title, self.anchor, self._notes)

    def __repr__(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self._rows, strict=True)]
        rows = [self._rows[0], ["-" * width for width in widths], *self._rows[1:]]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        notes = [
            textwrap.fill(f"{label}: {note}", 100, subsequent_indent="  ", break_on_hyphens=False)
            for label, note in self._notes.items()
        ]
        return "\n".join([self._title, "", *lines, "", *notes])

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            return "".join(f"<{tag} {_style(cell)}>{_html(cell)}</{tag}>" for cell in cells)

        def download(label: str, suffix: str, kind: str, content: str) -> str:
            address = f"data:{kind};charset=utf-8,{quote(content)}"
            return f'<a download="{self.anchor}.{suffix}" href="{address}">{label}</a>'

        body = "\n".join(f"<tr>{row(cells, 'td')}</tr>" for cells in self._rows[1:])
        notes = "<br>\n".join(
            f"<b>{html.escape(label)}:</b> "
            + (f"<code>{html.escape(note)}</code>" if label == "Remake" else html.escape(note))
            for label, note in self._notes.items()
        )
        links = [
            download("CSV", "csv", "text/csv", self.to_csv()),
            download("LaTeX", "tex", "application/x-tex", self.to_latex()),
            f'<a href="#{self.anchor}">Link to this table</a>',
        ]
        return (
            f'<div id="{self.anchor}" class="dfresearch-table">\n'
            f"<p><b>{html.escape(self._title)}</b></p>\n"
            '<div style="overflow-x:auto"><table class="dataframe">\n'
            f"<thead><tr>{row(self._rows[0], 'th')}</tr></thead>\n<tbody>\n{body}\n</tbody>\n"
            f'</table></div>\n<p style="font-size:0.85em;margin-top:0.5em">{notes}<br>\n'
            f"{' · '.join(links)}</p>\n</div>"
        )
