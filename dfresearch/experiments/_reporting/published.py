"""Other people's figures, read from ``published.toml``."""

import itertools
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from .._running.definition import Experiment, select
from .._running.provenance import STUDIES
from .._running.registry import is_ours
from .._running.runs import ExperimentError, Run, Setting, describe, key, matches

FILE = STUDIES / "published.toml"


@dataclass(frozen=True)
class Figure:
    experiment: str
    label: str
    setting: Setting
    measurement: str
    printed: str
    quoted: bool
    source: str
    protocol: str
    test_rows: int | None = None  # The fewest that it can rest on, if its source does not say.

    @property
    def value(self) -> Decimal:
        """The figure with the digits that were printed; a percentage becomes a share."""
        return Decimal(self.printed.rstrip("%")).scaleb(-2 if self.printed.endswith("%") else 0)

    @property
    def rounding(self) -> float:
        return 0.5 * 10 ** int(self.value.as_tuple().exponent)


def figures(name: str | None = None) -> list[Figure]:
    found = []
    for table in tomllib.loads(FILE.read_text(encoding="utf-8"))["table"]:
        if name not in (None, table["experiment"]):
            continue
        shared = {field: table[field] for field in ("experiment", "measurement", "source")}
        shared["protocol"] = table["protocol"]
        count = len(table["settings"])
        in_table = []
        for row in table["rows"]:
            setting = dict(zip(table["settings"], row[:count], strict=True))
            for label, printed in zip(table["labels"], row[count:], strict=True):
                quoted = label in table.get("quoted", [])
                if printed:
                    in_table.append(
                        Figure(
                            label=label, setting=setting, printed=printed, quoted=quoted, **shared
                        )
                    )
        if name_of_size := table.get("one_test_set_for_each"):
            in_table = _with_test_rows(in_table, name_of_size)
        found += in_table
    return found


def fewest_test_rows(shares: Sequence[Figure]) -> int:
    """The smallest test set on which all these shares can be a whole number of rows."""

    def can_arise(figure: Figure, n_rows: int) -> bool:
        nearest = round(figure.value * n_rows) / n_rows
        return abs(nearest - float(figure.value)) <= figure.rounding + 1e-12

    return next(n for n in itertools.count(1) if all(can_arise(share, n) for share in shares))


def _with_test_rows(table: list[Figure], name: str) -> list[Figure]:
    fewest = {
        value: fewest_test_rows([figure for figure in table if figure.setting[name] == value])
        for value in {figure.setting[name] for figure in table}
    }
    return [replace(figure, test_rows=fewest[figure.setting[name]]) for figure in table]


def figures_of(experiment: Experiment) -> list[Figure]:
    return figures(experiment.name) if is_ours(experiment) else []


def wanted(experiment: Experiment, figure: Figure) -> Setting | None:
    """The settings of our runs that answer a figure, if the experiment names any."""
    answer = experiment.answers.get(figure.label)
    return None if answer is None or figure.quoted else figure.setting | select(answer)


def answering(experiment: Experiment, figure: Figure, runs: Sequence[Run]) -> list[Run]:
    selection = wanted(experiment, figure)
    if selection is None:
        return []
    found = [
        r for r in runs if matches(r.setting, selection) and figure.measurement in r.measurements
    ]
    if len({key(run.setting) for run in found}) > 1:
        raise ExperimentError(
            f"{experiment.name}: several settings have {describe(selection)}. "
            f"Name more of them in answers[{figure.label!r}]."
        )
    return found
