"""The stored results: their versions, and the commands list, verify and promote.

Each change to an experiment's stored numbers gets a version number and a checksum.
"""

import hashlib
import random
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Container, Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from dfresearch.experiments import definition, results, runner
from dfresearch.experiments.definition import Experiment, Run, identity, key, setting_of, where
from dfresearch.experiments.results import OUT, REQUIRED, cells_of, measurements_of, version
from dfresearch.io.files import write_whole

from .catalogue import find, names, owns, results_folder, stored

# Data sets that an earlier results version called by another name.
RENAMED = {("disdf", "planted"): "needles", ("neuroforest", "planted"): "needles"}


def _checksum(runs: list[Run], counts: Container[str] = ()) -> str:
    """Sum up all the runs' numbers. Those that are `counts` read 3.0 as 3."""
    lines = []
    for cells in map(key, map(cells_of, runs)):
        texts = [(name, str(v).removesuffix(".0" if name in counts else "")) for name, v in cells]
        lines.append(repr(sorted(texts)))
    return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()


def _history(name: str) -> list[str]:
    """One line for each version there has been: its number and a checksum of its numbers."""
    history = results_folder() / f"{name}.versions"
    return history.read_text().splitlines() if history.exists() else []


def is_sealed(name: str) -> bool:
    """Whether the stored numbers are those of their results version."""
    runs = stored(name)
    return _history(name)[-1:] == ([f"{version(runs)} {_checksum(runs)}"] if runs else [])


def version_of(experiment: Experiment, runs: list[Run]) -> int:
    """Give the version that these runs are: part of the present, or all of any one. Otherwise 0."""
    if not (owns(experiment) and runs and all("results_version" in run for run in runs)):
        return 0
    present = stored(experiment.name)
    # In a column with gaps, a DataFrame turns whole numbers into floats.
    counts = {n for run in present for n, v in measurements_of(run).items() if type(v) is int}
    checksum = _checksum(runs, counts)
    for line in reversed(_history(experiment.name)):
        if line.endswith(checksum):
            return int(line.split()[0])
    is_part = {key(cells_of(run)) for run in runs} <= {key(cells_of(run)) for run in present}
    return version(present) if is_part else 0


def renamed(experiment: Experiment, runs: list[Run]) -> list[Run]:
    """Call each run's data set by today's name."""
    name = experiment.name if owns(experiment) else ""
    today = [RENAMED.get((name, run.get("dataset", ""))) for run in runs]
    return [run | {"dataset": new} if new else run for run, new in zip(runs, today, strict=True)]


def with_checksums(name: str, runs: list[Run]) -> list[Run]:
    """Stored results have no checksum in their rows, so a copy is checked against the original."""

    def place(run: Run) -> tuple:
        return identity(run), run["source"], run.get("results_version")

    sums = {place(run): {"row_checksum": results.checksum(cells_of(run))} for run in stored(name)}
    return [run | sums.get(place(run), {}) for run in runs]


# The commands.


def add_commands(command: Any, settings: dict[str, Any]) -> None:
    """`command(function)` adds a command, and gives the function that adds an argument to it."""
    command(_list)

    add = command(_verify)
    add("names", nargs="*", metavar="name", help="experiments or .py files (default: all of ours)")
    add("--max-seconds", type=float, default=60, metavar="S", help="time to spend (default: 60)")
    add("--set", **settings, help="check only runs with these values; seed=N picks a seed")
    add("--shuffle", metavar="TEXT", help="the same text draws runs in the same order")
    add("--path", type=Path, metavar="DIR", help="check this folder, not the stored results")

    add = command(_promote)
    add("name", help="an experiment")
    add("--out", default=OUT, metavar="DIR", help="where the runs are (default: %(default)s)")
    add("--set", **settings, help="take and replace only runs with these values")
    add("--replace", action="store_true", help="drop the stored runs that are not in DIR")


def cost(experiment: Experiment) -> str:
    """The CPU time of the whole grid, by the stored runs."""
    plan, settings = definition.plan_runs(experiment), definition.setting_names(experiment)
    done, seconds = definition.group(stored(experiment.name), settings), 0.0
    for setting, runs in definition.group(plan, settings).items():
        times = [run["cpu_seconds"] for run in done[setting]]
        seconds += len(runs) * fmean(times or [experiment.cpu_seconds / len(plan)])
    return f"{seconds / 3600:.1f} h" if seconds >= 5400 else f"{seconds / 60:.1f} min"


def _list(arguments: Namespace) -> int:
    """List the experiments, with their cost."""
    line = f"{{:{max(map(len, ['name', *names()]))}}}  {{:>11}}  {{:>8}}  {{}}"
    print(line.format("name", "stored/runs", "CPU time", "title"))
    for experiment in map(find, names()):
        done = f"{len(stored(experiment.name))}/{len(definition.plan_runs(experiment))}"
        print(line.format(experiment.name, done, cost(experiment), experiment.reproduces))
    return 0


def _verify(arguments: Namespace) -> int:
    """Recompute a random sample of stored runs, and fail if any differs."""
    path, work, counts = arguments.path, [], Counter[str]()
    present = [n for n in names() if path is None or (path / f"{n}.csv").exists()]
    for experiment in map(runner.find, arguments.names or present):
        if arguments.names:
            definition.check_names(experiment, arguments.set, also=["seed"])
        if path or not owns(experiment):
            runs = renamed(experiment, runner.saved(experiment, path or OUT))
        else:
            runs = stored(experiment.name)
            if not is_sealed(experiment.name):
                print(f"MISMATCH  {experiment.name}: the stored numbers are not their version's")
                counts["MISMATCH"] += 1
        runs = where(runs, arguments.set)
        if runs := [run for run in runs if runner.verifiable(experiment, run)]:
            work.append((experiment, runs))
    for status, description in _check_sample(work, arguments.max_seconds, arguments.shuffle):
        print(f"{status:8}  {description}", flush=True)
        counts[status] += 1
    print(f"{counts['ok']} agree, {counts['MISMATCH']} differ, {counts['skipped']} skipped.")
    if not counts["ok"] and not counts["MISMATCH"]:
        print("Nothing was checked: no run matches, can run here and fits in --max-seconds.")
    return 1 if counts["MISMATCH"] or not counts["ok"] else 0


def _check_sample(
    work: list[tuple[Experiment, list[Run]]], max_seconds: float, shuffle: str | None
) -> Iterator[tuple[str, str]]:
    """Check random runs, from each experiment in turn, if they fit in the time that is left."""
    deadline, rng = time.monotonic() + max_seconds, random.Random(shuffle)
    queue, unavailable = [], set()
    for experiment, runs in rng.sample(work, len(work)):
        # Runs that fit an even share go first, so that one experiment cannot take all the time.
        turns: Counter[bool] = Counter()
        for run in rng.sample(runs, len(runs)):
            is_long = run["cpu_seconds"] >= max_seconds / len(work)
            turns[is_long] += 1
            queue.append((is_long, turns[is_long], experiment, run))
    for *_, experiment, run in sorted(queue, key=lambda item: item[:2]):
        setting = experiment.name, key(setting_of(run))
        if setting in unavailable or run["cpu_seconds"] >= deadline - time.monotonic():
            continue
        label = f"{experiment.name} {definition.describe_run(run)}"
        if isinstance(live := runner.execute(experiment.name, experiment.function, run), str):
            unavailable.add(setting)
            yield "skipped", f"{label}: {live}"
        else:
            found = runner.mismatches(experiment, run, live)
            yield ("MISMATCH", f"{label}: {found}") if found else ("ok", label)


def _stamp(run: Run, number: int) -> Run:
    """Give a run as it is stored: with a version, and without notes or bookkeeping."""
    return cells_of(run) | {name: run.get(name) for name in REQUIRED} | {"results_version": number}


def _promote(arguments: Namespace) -> int:
    """For maintainers: merge finished runs into the stored results, as a new version."""
    experiment, out, only = runner.find(arguments.name), arguments.out, arguments.set
    if not owns(experiment):
        raise ValueError("Only the book's own experiments have stored results.")
    definition.check_names(experiment, only, also=["seed"])
    if not (found := where(renamed(experiment, runner.saved(experiment, out)), only)):
        raise ValueError(f"No run in {out} has those settings.")
    if altered := [definition.describe_run(run) for run in found if results.is_altered(run)]:
        raise ValueError(f"The run {altered[0]} was changed after it was saved: make it again.")
    name, path = experiment.name, results_folder() / f"{experiment.name}.csv"
    plan = definition.plan_runs(experiment, seeds=1)
    position = {key(setting_of(run)): n for n, run in enumerate(plan)}
    if not (new := [r for r in found if not r["quick"] and key(setting_of(r)) in position]):
        raise ValueError(f"{out} has only quick runs or runs outside the grid of {name}.")
    with results.locked(path):
        history, old = _history(name), stored(name)
        number = max(len(history), version(old)) + 1
        merged = {identity(r): r for r in old if not (arguments.replace and where([r], only))}
        # A run whose numbers are stored already keeps its version.
        twins = {key(cells_of(run)): run for run in old}
        merged |= {identity(run): twins.get(key(cells_of(run)), _stamp(run, number)) for run in new}
        in_order = sorted(merged, key=lambda each: (position.get(each[0], -1), each[1]))
        runs = [merged[each] for each in in_order]
        if history[-1:] != [f"{version(runs)} {_checksum(runs)}"]:
            if version(runs) < number:  # Rows were only removed, or edited by hand.
                runs = [_stamp(run, number) for run in runs]
            write_whole(path, results.to_csv(runs))
            history.append(f"{number} {_checksum(runs)}\n")
            write_whole(path.with_suffix(".versions"), "\n".join(history).encode())
    print(f"{name}: {len(runs)} stored runs, results version {version(runs)}.")
    if refused := len(found) - len(new):
        print(f"Refused {refused} that are quick or outside the grid.")
    return 0
