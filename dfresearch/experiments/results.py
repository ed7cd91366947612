"""Finished runs, and the DataFrames and results files that hold them.

book/reproducing.md describes the file, and what becomes of one that a spreadsheet has saved.
"""

import codecs
import csv
import functools
import io
import math
import os
import re
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from ..io.files import write_whole
from . import definition
from .definition import RECORD, RESERVED, Run, describe_run, identity, key, ordered, setting_of

Location = str | os.PathLike[str]
Grid = dict[str, list[Any]]  # Each setting's values.

FORMAT = 1
OUT = "dfresearch-results"  # The folder that the commands use unless they are told another.
REQUIRED = ("format", "experiment", "seed", *RECORD)
PLAIN = "Use the format General, no thousands separator, and one decimal mark throughout"
# A number or a flag, perhaps spoilt, as in 75%, #N/A and O.75.
LIKE_A_NUMBER = re.compile(r"\W*\d|#|\S*[.,]\d|(?i:true|false)$")
MONTH = "(jan|feb|mar|apr|may|june?|july?|aug|sept?|oct|nov|dec)(r?uary|ch|il|ust|ember|ober)?"
# Text that a spreadsheet would take for a formula, a flag, a number or a date.
CONVERTIBLE = re.compile(
    rf"""(?ix) \s*[=+\-@] | [\t\r] | \s*(true|false)\s*$    # a formula or a flag
    | [\s($€£.]*\d[\d\s.,:/'-]*(e[+-]?\d+|[ap]m|[%)$€£])?$  # a number, share, price, date or time
    | (\d+[ /-]?{MONTH}([ /-]?\d+)? | {MONTH}[ /-]?\d+)$   # a date with its month in words"""
)


def measurements_of(run: Run) -> dict[str, Any]:
    """Give the numbers after the seed. Words there are a reader's notes, or a former setting."""
    others = RESERVED.union(setting_of(run))
    return {name: v for name, v in run.items() if name not in others and not isinstance(v, str)}


def cells_of(run: Run) -> Run:
    return setting_of(run) | {"seed": run["seed"]} | measurements_of(run)


def check_measurements(runs: list[Run], measurements: Iterable[str]) -> None:
    known = ordered(map(measurements_of, runs))
    if unknown := set(measurements) - set(known):
        raise ValueError(f"These runs do not measure {min(unknown)!r}: {', '.join(known)}.")


def version(runs: list[Run]) -> int:
    """The results version of stored runs: the latest that added or changed one. Otherwise 0."""
    return int(max((run.get("results_version", 0) for run in runs), default=0))


def checksum(cells: Run) -> str:
    """Sum up a run's settings, seed and measurements, to the six digits that spreadsheets keep."""
    pairs = [(n, v if isinstance(v, str) else f"{float(v):z.6g}") for n, v in key(cells)]
    return f"crc:{zlib.crc32(repr(sorted(pairs)).encode()):08x}"


def is_altered(run: Run) -> bool:
    """Whether a row has changed since it was saved. One without a checksum cannot tell."""
    with_words = {name: v for name, v in run.items() if name == "seed" or name not in RESERVED}
    return run.get("row_checksum") not in (None, checksum(cells_of(run)), checksum(with_words))


def warn_of_changes(path: Location, runs: Iterable[Run]) -> None:
    if altered := [describe_run(run) for run in runs if is_altered(run)]:
        fact = f"{path}: {len(altered)} runs, such as {altered[0]}, are not as they were saved."
        cause = "They were edited, or a spreadsheet has rounded or converted their cells."
        advice = "They are used as they stand: delete their rows to have them made again."
        warnings.warn(f"{fact} {cause} {advice}", stacklevel=4)


# DataFrames


def _columns(runs: list[Run]) -> list[str]:
    before = [["format", "experiment"], *map(setting_of, runs)]
    return ordered([*before, ["seed"], *map(measurements_of, runs), RECORD, *runs])


def to_frame(runs: list[Run]) -> pd.DataFrame:
    shown = [column for column in _columns(runs) if column not in definition.BOOKKEEPING]
    return pd.DataFrame(runs, columns=shown)


def from_frame(frame: pd.DataFrame, experiment: definition.Experiment) -> list[Run]:
    name, grid = experiment.name, definition.setting_values(experiment)
    if missing := {"experiment", "seed", "quick"} - set(frame.columns):
        raise ValueError(f"The runs have no column {min(missing)!r}: pass whole rows.")
    if (frame["experiment"] != name).any():
        raise ValueError(f"Some of these rows are not runs of {name}.")
    # In a column with gaps, pandas has turned whole numbers into floats.
    frame = frame.assign(**frame.filter(grid).loc[:, frame.isna().any()].convert_dtypes())
    return [_to_run(row, grid) for row in frame.to_dict("records")]


def _to_run(row: dict[str, Any], grid: Grid) -> Run:
    """Give each setting its type in the grid: a spreadsheet saves 1.0 as 1, and pandas 1 as 1.0."""
    row = {column: value for column, value in row.items() if pd.notna(value)}
    run = {}
    for name, usual in grid.items():
        value = row.pop(name, None)
        run[name] = usual[usual.index(value)] if value in usual else value
    return run | {"seed": int(row.pop("seed"))} | row


# Reading a file


def to_cell(value: Any) -> Any:
    """Mark text that a spreadsheet would not keep as text, with an apostrophe before it."""
    is_at_risk = isinstance(value, str) and CONVERTIBLE.match(value.lstrip("'"))
    return f"'{value}" if is_at_risk else value


def _unmarked(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and CONVERTIBLE.match(cell.lstrip("'")) else cell


@functools.lru_cache(maxsize=2**16)
def _from_cell(cell: str) -> Any:
    """The inverse of `to_cell`, also once a spreadsheet has put flags in capitals."""
    if cell in ("TRUE", "FALSE", "true", "false"):
        return cell.lower() == "true"
    return _unmarked(cell) if cell.startswith("'") else definition.parse(cell)


def read(path: Path, name: str, grid: Grid | None) -> list[Run]:
    """Every whole run in a file; none if there is no such file.

    Without `grid`, the settings are the columns before ``seed``.
    """
    try:
        cells = _with_decimal_points(_read_cells(path))
        if grid is None:
            grid = {c: [""] for c in cells.loc[:, :"seed"] if c not in RESERVED}
        _check_cells(cells, name, grid)
    except FileNotFoundError:
        return []
    except (ValueError, OSError) as error:
        cause = CAUSES.get(type(error), "{}").format(str(error).strip())
        advice = "It is left as it is: repair it, or use another folder"
        raise ValueError(f"Cannot read {path}: {cause}. {advice}.") from error
    runs = []
    for row in cells.to_dict("records"):
        row = {c: v if v in grid.get(c, ()) else _from_cell(v) for c, v in row.items() if v}
        runs.append(_to_run(row | {"experiment": name}, grid))
    return runs


CAUSES = {
    UnicodeDecodeError: "cannot decode it as UTF-8 text. Save it as 'CSV UTF-8'",
    pd.errors.ParserError: "a quotation mark or a delimiter is out of place ({})",
}


def _read_cells(path: Path) -> pd.DataFrame:
    """Give the table below any title as text, by line number, without empty rows and columns."""
    # This decoder holds back a last character that a crash has cut in two.
    content = codecs.getincrementaldecoder("utf-8")().decode(path.read_bytes())
    lines = io.StringIO(content.replace("\ufeff", ""), newline=None).readlines()
    headers = (n for n, line in enumerate(lines) if sum(c in line.lower() for c in REQUIRED) > 4)
    if (start := next(headers, None)) is None:
        raise ValueError("no line names the columns of a results file, such as cpu_seconds")
    delimiter = max(",;\t|", key=lines[start].count)
    header, last = (next(csv.reader([lines[n]], delimiter=delimiter)) for n in (start, -1))
    is_summed = header[-2:] == ["source_order", "row_checksum"] and any(last[-2:-1])
    is_cut = len(last) < len(header) or (is_summed and len(last[-1]) < len("crc:00000000"))
    if is_cut and not lines[-1].endswith("\n"):
        message = f"{path}: line {len(lines)} is cut short and is left out."
        warnings.warn(f"{message} Resuming makes that run again.", stacklevel=5)
        lines.pop()
    as_text = {"header": None, "dtype": object, "na_filter": False, "skip_blank_lines": False}
    cells = pd.read_csv(io.StringIO("".join(lines[start:])), sep=delimiter, **as_text)
    cells.index += start + 1
    is_filled = cells.map(str.strip) != ""
    # The header of a file that was joined on is a repeated row, too.
    cells = cells.loc[is_filled.any(axis=1), is_filled.any()].drop_duplicates()
    names = [_unmarked(name.strip()) for name in cells.iloc[0]]
    if missing := [name for name in REQUIRED if name not in names]:
        raise ValueError(f"line {start + 1} names no column {missing[0]!r}, spelt just so")
    if "" in names:
        raise ValueError(f"column {cells.columns[names.index('')] + 1} has no name")
    if doubled := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two columns are called {doubled[0]!r}")
    return cells.iloc[1:].set_axis(names, axis=1)


def _with_decimal_points(cells: pd.DataFrame) -> pd.DataFrame:
    """Change decimal commas, if some number in the file shows that they are not for thousands."""
    if cells["cpu_seconds"].str.contains(".", regex=False).any():
        return cells
    every = cells.stack()
    has_comma = every.str.fullmatch(r"-?\d+,\d+([eE][+-]?\d+)?")
    may_be_thousands = every.str.fullmatch(r"-?[1-9]\d{0,2}[,.]\d{3}")
    if may_be_thousands[has_comma].all():
        return cells
    for (line, column), cell in every[may_be_thousands & ~has_comma].items():
        raise ValueError(f"it has decimal commas, yet {column} is {cell!r} on line {line}. {PLAIN}")
    return cells.replace({cell: cell.replace(",", ".") for cell in every[has_comma]})


def _is_number(cell: str) -> bool:
    return isinstance(value := _from_cell(cell), int | float) and math.isfinite(value)


def _check_cells(cells: pd.DataFrame, name: str, grid: Grid) -> None:
    def check(column: str, is_right: Callable[[str], Any], expected: str = "a number") -> None:
        for line, cell in cells[column].drop_duplicates().items():
            if (cell or column in REQUIRED) and not is_right(cell):
                found = f"line {line} has {cell!r} as its {column}, where {expected} belongs"
                raise ValueError(f"{found}. {PLAIN}" if CONVERTIBLE.match(cell) else found)

    check("experiment", lambda cell: _unmarked(cell) == name, repr(name))
    check("format", lambda cell: _from_cell(cell) == FORMAT, "1 (more needs a newer dfresearch)")
    check("seed", lambda cell: _is_number(cell) and _from_cell(cell) % 1 == 0, "a whole number")
    check("quick", lambda cell: _from_cell(cell) in (True, False), "True or False")
    check("source", lambda cell: cell.startswith("sha256:"), "a sha256: hash")
    check("cpu_seconds", _is_number)
    for column in cells.columns.difference([*REQUIRED, "row_checksum"]):
        if column not in grid:
            # A column with words holds notes or, before `seed`, a setting that the study has lost.
            is_like = map(LIKE_A_NUMBER.match, set(cells[column]) - {""})
            if all(is_like) if column in cells.loc[:, :"seed"] else any(is_like):
                check(column, _is_number)
        elif not any(isinstance(value, str) for value in grid[column]):  # It may yet be "auto".
            check(column, lambda c: _is_number(c) or not (c[0] == "#" or CONVERTIBLE.match(c)))


def newest(path: Location, name: str, grid: Grid | None, source: str, mixed: bool) -> list[Run]:
    """Read from a file or folder the runs made by `source`, or else by the newest code.

    If the file does not tell which code is the newest, `mixed` allows the runs of several.
    """
    file = Path(path) / f"{name}.csv" if Path(path).is_dir() else Path(path)
    unique = {(r["source"], r["quick"], key(cells_of(r))): r for r in read(file, name, grid)}
    if not (runs := list(unique.values())):
        raise ValueError(f"There are no results at {file}.")
    if version(runs):  # A copy of stored results, which several releases may have made.
        return runs
    ranks = [(run["source"] == source, run.get("source_order", 0), run["source"]) for run in runs]
    best = max(ranks)[:2]
    if len(sources := sorted({rank[2] for rank in ranks if rank[:2] == best})) > 1:
        message = f"{file} has runs of several versions of the code, and does not tell which is the"
        message += f" newest: {', '.join(sources)}. Keep the rows with one value of source."
        if not mixed:
            raise ValueError(message)
        warnings.warn(message, stacklevel=4)
    kept = definition.where(runs, {"source": sources})
    if n_others := len(runs) - len(kept):
        warnings.warn(f"{file}: left out {n_others} runs made by other code.", stacklevel=4)
    return kept


# Writing a file


def _to_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    lines = io.StringIO()
    csv.writer(lines, lineterminator="\n").writerows(map(to_cell, row) for row in rows)
    return lines.getvalue().encode()


def to_csv(runs: list[Run]) -> bytes:
    columns = _columns(runs)
    return _to_lines([columns, *(map(run.get, columns) for run in runs)])


@contextmanager
def locked(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            yield
    except OSError as error:
        cause = error.strerror or error
        raise ValueError(f"Cannot write {path}: {cause}. Saved runs are intact.") from error


class ResultsFile:
    """A file to which one process adds the runs of one origin, while others may add theirs.

    A run is appended. The file is written whole only to gain a column, or to get its usual form
    back after a spreadsheet or a crash, and is read again only if someone else has changed it.
    """

    def __init__(self, path: Path, grid: Grid, origin: Run) -> None:
        self.path, self.grid, self.origin = path, grid, origin
        with locked(path):  # Fail now, not after a long run, if it is unusable.
            self._read()

    def _stat(self) -> Any:
        return self.path.exists() and (self.path.stat().st_size, self.path.stat().st_mtime_ns)

    def _read(self) -> None:
        self.seen = self._stat()
        self.runs = read(self.path, self.origin["experiment"], self.grid)
        self.done = {identity(run): run for run in definition.where(self.runs, self.origin)}
        others = [run for run in self.runs if run["source"] != self.origin["source"]]
        self.order = 1 + max((run.get("source_order", 0) for run in others), default=0)
        is_usual = self.runs and self.path.read_bytes() == to_csv(self.runs)
        self.columns = _columns(self.runs) if is_usual else []

    def add(self, run: Run) -> None:
        """Save a run, unless another process has just saved the same one."""
        with locked(self.path):
            if self._stat() != self.seen:
                self._read()
            if identity(run) in self.done:
                return
            run = run | {"source_order": self.order, "row_checksum": checksum(cells_of(run))}
            self.done[identity(run)] = run
            self.runs.append(run)
            if run.keys() <= set(self.columns):
                with self.path.open("ab") as file:
                    file.write(_to_lines([map(run.get, self.columns)]))
                    file.flush()
                    os.fsync(file.fileno())
            else:
                write_whole(self.path, to_csv(self.runs))
                self.columns = _columns(self.runs)
            self.seen = self._stat()
