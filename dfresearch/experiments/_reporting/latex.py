"""Setting a table in LaTeX, so that it fits a page of the article class."""

import re
import unicodedata
from collections.abc import Sequence

Rows = list[list[str]]  # The first is the header.
# How many characters a line holds at each size of type.
NORMAL_LINE, SCRIPT_LINE, TINY_LINE = 70, 90, 100
# Small type is legible only if the columns' longest words leave some of its line spare.
SCRIPT_WORDS = 75

_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "→": r"$\to$",
    "√": r"$\surd$",
    "°": r"$^\circ$",
    "á": r"\'a",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "≈": r"$\approx$",
    "−": "$-$",
    "ε": r"$\varepsilon$",
}


def _greek(character: str) -> str:
    """Spell a Greek letter, which LaTeX sets only in maths. Any other character stays."""
    if not ("α" <= character <= "ω" or character in "ΓΔΘΛΞΠΣΦΨΩ"):
        return character
    name = unicodedata.name(character).split()[-1].replace("LAMDA", "LAMBDA")
    name = name.lower() if character.islower() else name.title()
    return "o" if name == "omicron" else rf"$\{name}$"


def _escape(text: str) -> str:
    text = " ".join(text.split())  # A blank line would end the cell's paragraph.
    text = "".join(_LATEX.get(character) or _greek(character) for character in text)
    text = re.sub(r"([-',])(?=\1)", r"\1{}", text)  # LaTeX would join them into one sign.
    if text.startswith(("[", "*")):  # The end of the row before would take it as its argument.
        text = "{}" + text
    return re.sub(r"(?<!\w)-(?=\d)", "$-$", text)  # A line may break after a hyphen.


def _whole_widths(rows: Rows) -> list[int]:
    return [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]


def _word_widths(rows: Rows) -> list[int]:
    texts = (" ".join(column) for column in zip(*rows, strict=True))
    return [max(map(len, re.split(r" |(?<=\w)-", text))) + 2 for text in texts]


def _fit_to_page(rows: Rows) -> tuple[str, str]:
    """Give LaTeX's commands for the type size, if any are needed, and for the columns."""
    whole, words = _whole_widths(rows), _word_widths(rows)
    if sum(whole) <= NORMAL_LINE:
        return "", "l" * len(whole)
    # Each column gets its longest word, and a share of what is left of the line.
    size, line = ("scriptsize", SCRIPT_LINE) if sum(words) <= SCRIPT_WORDS else ("tiny", TINY_LINE)
    # In whole numbers, since a sum of floats rounds differently from Python 3.12 on.
    wanted = max(1, sum(whole) - sum(words))
    spare = min(wanted, max(0, line - sum(words)))
    shares = [word * wanted + spare * (n - word) for word, n in zip(words, whole, strict=True)]
    widths = (rf"p{{\dimexpr{1000 * s // sum(shares) / 1000}\linewidth-4pt}}" for s in shares)
    return rf"\{size}\setlength\tabcolsep{{2pt}}", "".join(widths)


def _parts(rows: Rows, repeated: Sequence[str]) -> list[Rows]:
    """Deal a wide table's columns out to narrower tables, which all have the repeated ones."""
    whole, words = _whole_widths(rows), _word_widths(rows)
    shared = [j for j, name in enumerate(rows[0]) if name in repeated]
    if not shared or sum(words) <= SCRIPT_WORDS:
        return [rows]
    room = SCRIPT_LINE - sum(words[j] for j in shared)
    groups: list[list[int]] = [[]]
    for column in (j for j in range(len(whole)) if j not in shared):
        if groups[-1] and sum(whole[j] for j in [*groups[-1], column]) > room:
            groups.append([])
        groups[-1].append(column)
    parts = []
    for group in groups:
        filled = [row for row in rows if any(row[j] for j in group)]
        parts.append([[row[j] for j in sorted(shared + group)] for row in filled])
    return parts


def _longtable(rows: Rows, caption: str) -> list[str]:
    size, columns = _fit_to_page(rows)
    # Without the package array, a paragraph column can be made ragged only cell by cell.
    ragged, end = (r"\raggedright ", r" \tabularnewline") if size else ("", r" \\")
    header, *body = (
        " & ".join(ragged * (" " in cell) + _escape(cell) for cell in row) + end for row in rows
    )
    return [
        rf"{{{size}\begin{{longtable}}{{{columns}}}",
        rf"{caption} \\",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{longtable}}"),
    ]


def write(
    rows: Rows, repeated: Sequence[str], title: str, label: str, notes: dict[str, str]
) -> str:
    """Give the table, in as many parts as it needs, and then its notes."""
    first, *others = _parts(rows, repeated)
    lines = _longtable(first, rf"\caption{{\normalsize {_escape(title)}}}\label{{{label}}}")
    for part in others:
        lines.append(r"\addtocounter{table}{-1}")  # Each longtable would take a new number.
        lines += _longtable(part, r"\caption[]{\normalsize Continued}")
    for name, note in notes.items():
        lines.append(
            rf"{{\footnotesize\raggedright\noindent {_escape(name)}: {_escape(note)}\par}}"
        )
    return "\n".join(lines) + "\n"
