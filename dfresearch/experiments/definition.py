"""What an experiment declares, and the runs that its grid of settings asks for.

A run is a dict: its settings, then ``"seed"``, and once it is made its measurements and its record.
So it is one row of a results file, and the same few functions select and group all kinds of rows.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from .. import checks

Setting = dict[str, Any]
Run = dict[str, Any]
Selection = str | Mapping[str, Any]  # A method's name, or settings that pick out runs.

SEEDS = 10  # For a block that does not say.
QUICK_SEEDS = 2
MAX_RUNS = 1_000_000

# What is recorded about every run. Stored results add "results_version".
RECORD = ("cpu_seconds", "quick", "source", "versions", "hardware")
# What a reader's results file adds, to survive sorting and to notice rounding.
BOOKKEEPING = ("source_order", "row_checksum")
# The names of columns and of the public functions' own arguments.
RESERVED = {*RECORD, *BOOKKEEPING, "results_version", "format", "experiment", "seed", "measurement"}
RESERVED |= {"name", "runs", "out", "jobs", "scheduler", "verbose", "columns", "high", "low", "by"}
RESERVED |= {"across", "mean", "n", "published"}


class Unavailable(Exception):
    """Raised by a run that needs a missing peer or data file: it is skipped, and not stored.

    Examples
    --------
    >>> def run(setting, seed):
    ...     raise Unavailable("CatBoost is not installed")
    """

    def __init__(self, reason: str) -> None:
        super().__init__(reason)


@dataclass(frozen=True)
class Claim:
    """A claim in words, put as: ``measurement`` is greater for ``high`` than for ``low``.

    It is judged by the 95% interval of the paired differences.

    Parameters
    ----------
    text : str
        The claim.
    high, low : str or dict
        A method's name, or settings that pick out runs. A dict may hold the key
        ``"measurement"``, to compare two measurements of the same runs.
    measurement : str, default="accuracy"
        What is compared. For an error, the better method is ``low``.
    source : str, default=""
        Who makes the claim. With no source, or one that starts with "Our", it counts as your own.
    where : dict, optional
        Judge only the runs with these settings.
    by : list of str, optional
        Give a verdict for each value of these settings. The others are averaged within a seed.
    across : str, optional
        The independent unit. By default it is the setting ``"dataset"`` if the compared runs span
        several, and otherwise ``"seed"``. Name ``"seed"`` for a claim about just those data sets.
    margin : float, default=0.0
        Weakens the claim to "``high`` is at most this much below ``low``".
    equal : bool, default=False
        Turns it into "they differ by less than the margin".
    after_runs : bool, default=False
        Marks a claim that was written after its runs had been seen.
    smallest : float, default=0.0
        The smallest effect that matters, in the measurement's units. A gain that is surely less
        is *negligible*. A claim with a ``margin`` needs none: the margin is that effect.

    Examples
    --------
    >>> claim = Claim("Pruning helps", high="pruned", low="full", smallest=0.005)
    >>> claim = Claim("Pruning costs under a point", high="pruned", low="full", margin=0.01)
    """

    text: str
    high: Selection
    low: Selection
    measurement: str = "accuracy"
    source: str = ""
    where: Mapping[str, Any] = field(default_factory=dict)
    by: Sequence[str] = ()
    across: str | None = None
    margin: float = 0.0
    equal: bool = False
    after_runs: bool = False
    smallest: float = 0.0

    def __post_init__(self) -> None:
        if checks.number("smallest", self.smallest) and (self.margin or self.equal):
            raise ValueError(f"{self.text}: its margin is the smallest effect. Give only that.")


@dataclass(frozen=True)
class Experiment:
    """A grid of settings, and a function from one setting and one seed to measurements.

    Pass it to :func:`run`, or call it ``EXPERIMENT`` in a file for ``dfresearch reproduce``.

    Parameters
    ----------
    name : str
        Letters, digits, spaces and ``-_.+``. It names the results file.
    function : callable
        ``function(setting, seed)`` returns a dict of finite numbers. Let the rows that it draws
        depend on the seed and the data's settings alone, so that methods can be paired.
    grid : list of dict
        Each block maps settings to a number, a word, True, False or None, or to a list of those,
        and stands for all their combinations. Its key ``"seeds"`` says how many seeds they get,
        by default 10. A setting that a block leaves out reaches the function as None. Claims and
        differences can name a value of the setting ``"method"`` by itself, and take the
        values of the setting ``"dataset"`` as their units.
    claims : list of Claim, optional
        What :func:`verdicts` judges. Write them before you see the runs.
    reproduces : str, optional
        One line, the title of its tables. By default the name.
    protocol : str, optional
        How a run is made, for the notes under its tables.
    show : list of str, optional
        The measurements in the table. By default all.
    columns : str, optional
        The setting that runs across the table, or ``"measurement"``. By default ``"method"``, if
        the grid has that and another setting to run down.
    digits : int, default=3
        Decimals in the table.
    quick : list of dict, optional
        The grid of ``--quick``. By default the whole grid with two seeds.
    tolerance : float or dict, default=0.0
        How far a recomputed measurement may be from the stored one: for all, or by name.
    timings : list of str, optional
        Measurements that depend on the machine, and so are never verified.
    cpu_seconds : float, default=0.0
        For the book's experiments: a guess at the whole grid's cost, until runs are stored.
    answers : dict, optional
        For the book's experiments: from each published label to the runs that answer it.
    departures : str, optional
        How the protocol differs from the published one.
    labels : dict, optional
        The words that tables and plots show for settings, their values and measurements, such as
        ``{"n_trees": "Trees"}``. Runs and summaries keep the names.

    Examples
    --------
    >>> from dfresearch import ForestClassifier, datasets, experiments
    >>> def measure(setting, seed):
    ...     X, y = datasets.make_trunk(200, random_state=seed)
    ...     forest = ForestClassifier(setting["n_trees"], random_state=seed).fit(X[:100], y[:100])
    ...     return {"accuracy": forest.score(X[100:], y[100:])}
    >>> study = Experiment("size", measure, [{"n_trees": [1, 30], "seeds": 5}])
    >>> experiments.summary(study, experiments.run(study))["n"].tolist()
    [5, 5]
    """

    name: str
    function: Callable[[Setting, int], Mapping[str, Any]]
    grid: Sequence[Mapping[str, Any]]
    _: KW_ONLY
    claims: Sequence[Claim] = ()
    reproduces: str = ""
    protocol: str = ""
    show: Sequence[str] = ()
    columns: str = ""
    digits: int = 3
    quick: Sequence[Mapping[str, Any]] = ()
    tolerance: float | Mapping[str, float] = 0.0
    timings: Sequence[str] = ()
    cpu_seconds: float = 0.0
    answers: Mapping[str, Selection] = field(default_factory=dict)
    departures: str = ""
    labels: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        name, labels = self.name, self.labels or {}
        if not (isinstance(name, str) and re.fullmatch(r"\w[\w .+-]{0,99}", name)):
            allowed = "up to 100 letters, digits, spaces and -_.+"
            raise ValueError(f"A study's name also names its file: use {allowed}; got {name!r}.")
        if not callable(self.function):
            raise ValueError(f"{name}: function must be a function of (setting, seed).")
        if not (self.grid and _is_list_of([*self.grid, *self.quick], Mapping)):
            raise ValueError(f"{name}: grid and quick are lists of dicts.")
        if not (isinstance(labels, Mapping) and _is_list_of([*labels, *labels.values()], str)):
            raise ValueError(f"{name}: labels must be a dict from names to words.")
        if not _is_list_of(self.claims, Claim):
            raise ValueError(f"{name}: claims must be a list of Claim.")
        for words in (self.timings, self.show, *(claim.by for claim in self.claims)):
            if isinstance(words, str):
                raise ValueError(f"{name}: write [{words!r}], not {words!r}.")
        _check_settings(self)


def _is_list_of(values: Any, kind: type) -> bool:
    return isinstance(values, list | tuple) and all(isinstance(value, kind) for value in values)


def _check_settings(experiment: Experiment) -> None:
    """Check that all which names a setting or a value names one that is in the grid."""
    if clash := RESERVED.intersection(setting_names(experiment)):
        raise ValueError(f"{experiment.name}: a setting cannot be called {min(clash)!r}.")
    check_names(experiment, [experiment.columns], also=["measurement", ""])
    cells = _cells(experiment, [*experiment.grid, *experiment.quick])
    selections = [select(answer) for answer in experiment.answers.values()]
    for claim in experiment.claims:
        check_names(experiment, [*claim.by, claim.across], also=["seed", None])
        selections += [wanted for wanted, _ in sides(claim)]
    for wanted in selections:
        if not where(cells, wanted):
            raise ValueError(f"{experiment.name}: nothing in the grid has {wanted}.")


def select(selection: Selection) -> Setting:
    return {"method": selection} if isinstance(selection, str) else dict(selection)


def sides(claim: Claim) -> list[tuple[Setting, str]]:
    """Give, for high and then for low, the settings that pick out its runs and its measurement."""
    both = [{**claim.where, **select(side)} for side in (claim.high, claim.low)]
    return [(wanted, wanted.pop("measurement", claim.measurement)) for wanted in both]


# Rows


def as_list(values: Any, name: str = "A setting") -> list[Any]:
    """One value or several, as a list of plain Python values. It is where all runs are counted."""
    several = isinstance(values, Iterable) and not isinstance(values, str)
    listed = list(itertools.islice(values, MAX_RUNS + 1)) if several else [values]
    if len(listed) > MAX_RUNS:
        raise ValueError(f"{name} asks for too many runs: the limit is {MAX_RUNS:,}.")
    return [value.item() if isinstance(value, np.generic) else value for value in listed]


def where(rows: Iterable[Run], wanted: Mapping[str, Any]) -> list[Run]:
    """Keep the rows that have each wanted value, or one of a wanted list."""
    lists = [(name, as_list(values)) for name, values in wanted.items()]
    return [row for row in rows if all(row.get(name) in values for name, values in lists)]


def group(rows: Iterable[Run], names: Sequence[str]) -> dict[tuple, list[Run]]:
    """Gather the rows by their values of these names, in the order in which those first come."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(map(row.get, names))].append(row)
    return groups


def ordered(groups: Iterable[Iterable[Any]]) -> list[Any]:
    """Join several lists, and keep the first of any that repeat."""
    return list(dict.fromkeys(itertools.chain(*groups)))


def setting_of(run: Run) -> Setting:
    return dict(itertools.takewhile(lambda item: item[0] != "seed", run.items()))


def key(row: Mapping[str, Any]) -> frozenset[tuple[str, Any]]:
    return frozenset(item for item in row.items() if item[1] is not None)


def identity(run: Run) -> tuple:
    return key(setting_of(run)), run["seed"]


# Words


def text(value: Any) -> str:
    return "" if value is None else str(value)


def parse(cell: str) -> Any:
    """The inverse of `text`."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(cell)
    return {"": None, "True": True, "False": False}.get(cell, cell)


def describe(setting: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in setting.items() if value is not None)


def describe_run(run: Run) -> str:
    return describe(setting_of(run) | {"seed": run["seed"]})


def word(experiment: Experiment, name: Any) -> Any:
    """The label of a setting, a value or a measurement. What has none stays as it is."""
    return (experiment.labels or {}).get(name, name) if isinstance(name, str) else name


def in_words(experiment: Experiment, setting: Mapping[str, Any]) -> str:
    """Give a setting as a reader should see it: "MNIST; Trees: 100"."""
    phrases = []
    for name, value in setting.items():
        if value is not None:
            values = " / ".join(text(word(experiment, each)) for each in as_list(value))
            speaks_for_itself = name in ("method", "dataset", "measurement")
            phrases.append(values if speaks_for_itself else f"{word(experiment, name)}: {values}")
    return "; ".join(phrases)


# The grid


def setting_names(experiment: Experiment) -> list[str]:
    return [name for name in ordered(experiment.grid) if name != "seeds"]


def check_names(experiment: Experiment, names: Iterable[Any], also: Iterable[Any] = ()) -> None:
    for name in set(names) - set(also):
        checks.choice(f"Each setting of {experiment.name}", name, setting_names(experiment))


def setting_values(experiment: Experiment) -> dict[str, list[Any]]:
    """The values that each setting has in the grid or the quick grid."""
    blocks, names = [*experiment.grid, *experiment.quick], setting_names(experiment)
    return {name: ordered(as_list(block.get(name)) for block in blocks) for name in names}


def plan_runs(
    experiment: Experiment, quick: bool = False, seeds: Any = None, **settings: Any
) -> list[Run]:
    """The runs to make, seed by seed, so that a run cut short leaves a balanced table."""
    check_names(experiment, settings)
    blocks = experiment.quick if quick and experiment.quick else experiment.grid
    cells = _overridden(_cells(experiment, blocks), settings)
    if seeds is not None:
        if not (isinstance(seeds, range) and seeds and min(seeds[0], seeds[-1]) >= 0):
            seeds = range(checks.count("seeds", seeds))
        cells = [cell | {"seed": seeds} for cell in cells]
    elif quick and not experiment.quick:
        cells = [cell | {"seed": cell["seed"][:QUICK_SEEDS]} for cell in cells]
    runs = as_list((cell | {"seed": seed} for cell in cells for seed in cell["seed"]), "seeds")
    return sorted({key(run): run for run in runs}.values(), key=lambda run: run["seed"])


def _cells(experiment: Experiment, blocks: Sequence[Mapping[str, Any]]) -> list[Run]:
    """List each combination of the blocks' values, with the range of its seeds as its "seed"."""
    names, cells = [*setting_names(experiment), "seed"], []
    for block in blocks:
        check_names(experiment, block, also=["seeds"])
        seeds = range(checks.count("seeds", block.get("seeds", SEEDS)))
        axes = [_values(name, block.get(name)) for name in names[:-1]]
        for values in as_list(itertools.product(*axes, [seeds]), "The grid"):
            cells.append(dict(zip(names, values, strict=True)))
    return cells


def _values(name: str, given: Any) -> list[Any]:
    values = as_list(given, name)
    # A value must come back from a CSV file as it went in, or its runs could not be redone.
    if not values or isinstance(given, tuple) or any(parse(text(v)) != v for v in values):
        allowed = "a number, a word, True, False or None, or a list of those"
        raise ValueError(f"{name} must be {allowed}; got {given!r}.")
    return values


def _overridden(cells: list[Run], overrides: Setting) -> list[Run]:
    """Keep the cells that have each value. If none has, put it in place of the grid's values."""
    # The method goes first: it decides which other settings apply.
    names = sorted(overrides, key=lambda name: (name != "method", name))
    for position, name in enumerate(names):
        values = _values(name, overrides[name])
        usual = ordered(having := group(cells, [name]))
        if name == "method" and (unknown := set(values) - set(usual)):
            raise ValueError(f"There is no method {unknown.pop()!r} in this grid. It has: {usual}.")
        if usual == [None] != values:
            raise ValueError(f"None of the chosen methods uses the setting {name!r}.")
        parts = (having[value,] or _replaced(cells, name, value) for value in values)
        kept = as_list(itertools.chain.from_iterable(parts), name)
        # A value that was asked for stays, though the grid pairs it with none of these.
        for earlier in names[:position]:
            present = {cell[earlier] for cell in kept} | {None}
            lost = [cell for cell in cells if cell[earlier] not in present]
            kept += [cell for value in values for cell in _replaced(lost, name, value)]
        cells = kept
    return cells


def _replaced(cells: list[Run], name: str, value: Any) -> list[Run]:
    return [cell if cell[name] is None else cell | {name: value} for cell in cells]
