"""The commands of ``dfresearch`` that concern stored results: list, verify and promote."""

import random
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from dfresearch.experiments import definition, runner
from dfresearch.experiments.definition import Experiment, Run, key, plan_runs, setting_of
from dfresearch.experiments.results import OUT

from . import catalogue, versions


def add_commands(command: Any, settings: dict[str, Any]) -> None:
    """`command(function)` adds a command, and gives the function that adds an argument to it."""
    command(_list)

    add = command(_verify)
    add("names", nargs="*", metavar="name", help="experiments or .py files (default: all of ours)")
    add("--max-seconds", type=float, default=60, metavar="S", help="time to spend (default: 60)")
    add("--set", **settings, help="check only runs with these values; seed=N picks a seed")
    add("--shuffle", metavar="TEXT", help="the same text draws runs in the same order")
    add("--path", type=Path, metavar="DIR", help="check this folder, not the stored results")

    add = command(versions.promote)
    add("name", help="an experiment")
    add("--out", default=OUT, metavar="DIR", help="where the runs are (default: %(default)s)")
    add("--set", **settings, help="take and replace only runs with these values")
    add("--replace", action="store_true", help="drop the stored runs that are not in DIR")


def cost(experiment: Experiment) -> str:
    """The CPU time of the whole grid, by the stored runs."""
    plan, names = plan_runs(experiment), definition.setting_names(experiment)
    stored, seconds = definition.group(catalogue.stored(experiment.name), names), 0.0
    for setting, runs in definition.group(plan, names).items():
        times = [run["cpu_seconds"] for run in stored[setting]]
        seconds += len(runs) * fmean(times or [experiment.cpu_seconds / len(plan)])
    return f"{seconds / 3600:.1f} h" if seconds >= 5400 else f"{seconds / 60:.1f} min"


def _list(arguments: Namespace) -> int:
    """List the experiments, with their cost."""
    line = f"{{:{max(map(len, ['name', *catalogue.names()]))}}}  {{:>11}}  {{:>8}}  {{}}"
    print(line.format("name", "stored/runs", "CPU time", "title"))
    for experiment in map(catalogue.find, catalogue.names()):
        done = f"{len(catalogue.stored(experiment.name))}/{len(plan_runs(experiment))}"
        print(line.format(experiment.name, done, cost(experiment), experiment.reproduces))
    return 0


def _verify(arguments: Namespace) -> int:
    """Recompute a random sample of stored runs, and fail if any differs."""
    path, work, counts = arguments.path, [], Counter[str]()
    present = [n for n in catalogue.names() if path is None or (path / f"{n}.csv").exists()]
    for experiment in map(runner.find, arguments.names or present):
        if arguments.names:
            definition.check_names(experiment, arguments.set, also=["seed"])
        if path or not catalogue.owns(experiment):
            runs = versions.renamed(experiment, runner.saved(experiment, path or OUT))
        else:
            runs = catalogue.stored(experiment.name)
            if not versions.is_sealed(experiment.name):
                print(f"MISMATCH  {experiment.name}: the stored numbers are not their version's")
                counts["MISMATCH"] += 1
        runs = definition.where(runs, arguments.set)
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
