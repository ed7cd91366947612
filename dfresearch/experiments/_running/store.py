"""Reading and writing results files, which grow run by run."""

import csv
import io
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from . import rows, sheet
from .provenance import STUDIES
from .rows import Settings
from .runs import ExperimentError, Run, flatten, to_cell

STORED = STUDIES / "results"
Location = str | os.PathLike[str]


def read(path: Path, name: str, settings: Settings | None = None, quiet: bool = False) -> list[Run]:
    """Every whole run in a file; none if there is no such file."""
    try:
        cells = sheet.read(path.read_bytes())
        cut = cells.cut
        if rows.ends_early(cells):
            cut, _ = cells.rows.popitem()
        runs = rows.to_runs(cells, name, settings)
    except FileNotFoundError:
        return []
    except (ValueError, csv.Error, OSError) as error:
        raise ExperimentError(
            f"Cannot read {path}: {error}. It is left as it is: repair it, or use another folder."
        ) from error
    if cut and not quiet:
        message = f"{path}: line {cut} is cut short and is left out. Resuming makes that run again."
        warnings.warn(message, stacklevel=4)
    return runs


def load(
    name: str,
    path: Location | None = None,
    source: str = "",
    settings: Settings | None = None,
    mixed: bool = False,
) -> list[Run]:
    """The stored runs. Or from a reader's file or folder, those of `source` or the newest code.

    If the file does not tell which code is the newest, `mixed` allows the runs of several.
    """
    if path is None:
        return read(STORED / f"{name}.csv", name)
    file = Path(path) / f"{name}.csv" if Path(path).is_dir() else Path(path)
    if not file.exists():
        raise ExperimentError(f"There are no results at {file}.")
    runs = _without_copies(read(file, name, settings))
    if not runs:
        raise ExperimentError(f"{file} holds no runs.")
    if version(runs):
        warn_of_changes(file, _with_stored_checksums(runs, name))
        return runs
    sources = _newest(runs, source)
    if len(sources) > 1:
        message = (
            f"{file} has runs of {len(sources)} versions of the code, and does not tell which is "
            f"the newest: {', '.join(sources)}. Keep the rows with one value of source."
        )
        if not mixed:
            raise ExperimentError(message)
        warnings.warn(message, stacklevel=3)
    newest = [run for run in runs if run.record["source"] in sources]
    if len(newest) < len(runs):
        message = f"{file}: left out {len(runs) - len(newest)} runs made by other code."
        warnings.warn(message, stacklevel=3)
    warn_of_changes(file, newest)
    return newest


def _with_stored_checksums(copies: Sequence[Run], name: str) -> list[Run]:
    """Stored results have no checksum in their rows, so a copy is checked against the original."""

    def place(run: Run) -> tuple[Any, ...]:
        return _slot(run), run.record.get("results_version")

    sums = {place(run): rows.checksum(run) for run in load(name)}
    return [replace(r, record=r.record | {"row_checksum": sums.get(place(r))}) for r in copies]


def _without_copies(runs: Sequence[Run]) -> list[Run]:
    unique = {(_slot(run), frozenset(run.measurements.items())): run for run in runs}
    return list(unique.values())


def _slot(run: Run) -> tuple[Any, ...]:
    return run.identity, run.record["source"], run.record["quick"]


def _newest(runs: Sequence[Run], current: str) -> list[str]:
    """Give the newest code, or several that tie. The order of rows is no evidence."""

    def rank(run: Run) -> tuple[Any, ...]:
        release = re.search(r"dfresearch=(\d+)\.(\d+)\.(\d+)", str(run.record["versions"]))
        numbers = [int(part) for part in release.groups()] if release else []
        return run.record["source"] == current, _order(run), numbers

    best = max(map(rank, runs))
    return sorted({run.record["source"] for run in runs if rank(run) == best})


def _order(run: Run) -> int:
    return run.record.get("source_order") or 0


def warn_of_changes(path: Path, runs: Sequence[Run]) -> None:
    if altered := [run for run in runs if rows.is_altered(run)]:
        warnings.warn(
            f"{path}: {len(altered)} runs, such as {altered[0]}, are not as they were saved. They "
            "were edited, or a spreadsheet has rounded or converted their cells. They are used as "
            "they stand: delete their rows to have them made again.",
            stacklevel=4,
        )


@contextmanager
def locked(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            yield
    except OSError as error:
        raise ExperimentError(
            f"Cannot write {path}: {error.strerror or error}. The runs saved so far are intact."
        ) from error


def write_whole(path: Path, content: str) -> None:
    """Write all or nothing: a crash or a full disk leaves the old file whole."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write(path: Path, name: str, runs: Sequence[Run]) -> None:
    columns, lines = flatten(name, runs)
    content = io.StringIO()
    writer = csv.writer(content, lineterminator="\n")
    writer.writerow(map(to_cell, columns))
    writer.writerows([to_cell(line.get(column)) for column in columns] for line in lines)
    write_whole(path, content.getvalue())


def resume(path: Path, name: str, settings: Settings) -> list[Run]:
    """The runs already in an output file. Fails now, not after a long run, if it is unusable."""
    is_stored = path.parent.resolve() == STORED.resolve()
    if is_stored or version(read(path, name, settings, quiet=True)):
        raise ExperimentError(f"{path.parent} holds the book's stored results: use another folder.")
    with locked(path):
        return read(path, name, settings)


def add(path: Path, name: str, run: Run, settings: Settings) -> None:
    """Save a run, unless another process has just saved the same one."""
    with locked(path):
        runs = read(path, name, settings, quiet=True)
        if any(_slot(old) == _slot(run) for old in runs if old.seed == run.seed):
            return
        others = [_order(old) for old in runs if old.record["source"] != run.record["source"]]
        books = {"source_order": max(others, default=0) + 1, "row_checksum": rows.checksum(run)}
        write(path, name, [*runs, replace(run, record=run.record | books)])


def version(runs: Sequence[Run]) -> int:
    """The results version of stored runs: the latest that added or changed one. Otherwise 0."""
    return max((run.record.get("results_version") or 0 for run in runs), default=0)
