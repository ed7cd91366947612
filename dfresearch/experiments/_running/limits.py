"""The values that a setting of one of the book's experiments can take.

These are checked before the first run. A limit that depends on the data, such as the number of
rows in a table, is checked where the rows are drawn.
"""

from collections.abc import Iterable
from typing import Any

from ...base import check_count, check_number
from . import grid
from .definition import Experiment
from .runs import ExperimentError, Setting

COUNTS = ("n_", "max_rows", "copies", "percent", "depth")  # How their names begin.
SHARES = ("noise", "share", "removed", "epsilon")


def check(experiment: Experiment, settings: Iterable[Setting]) -> None:
    """Refuse a value that is not in the grid, unless it is of the same kind as those that are."""
    cells = [cell for cell, _ in grid.cells_of(experiment, experiment.grid)]
    for name, value in dict.fromkeys(item for setting in settings for item in setting.items()):
        usual = [cell[name] for cell in cells]
        if value in usual:
            continue
        try:
            _check_value(name, value, usual)
        except (TypeError, ValueError) as error:
            raise ExperimentError(f"{experiment.name}: {error}") from None


def _check_value(name: str, value: Any, usual: list[Any]) -> None:
    if name.startswith(COUNTS):
        check_count(name, value)
    elif name in SHARES:
        check_number(name, value, 1)
    elif any(isinstance(each, bool) for each in usual):
        if not isinstance(value, bool):
            raise ValueError(f"{name} must be True or False; got {value!r}.")
    elif any(isinstance(each, int | float) for each in usual):
        if value != "auto":
            check_number(name, value)
    elif not isinstance(value, str):
        raise ValueError(f"{name} must be a word, such as {usual[0]!r}; got {value!r}.")
