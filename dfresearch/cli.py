"""The ``dfresearch`` command."""

import argparse
import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any

from . import __version__, experiments
from .experiments import runner, sources
from .experiments.definition import ExperimentError, check_names, parse
from .experiments.results import OUT, to_frame

__all__ = ["main"]


_SUCCESS, _BAD_INPUT, _NOTHING_RAN, _CRASH = 0, 2, 3, 4
_INTERRUPTED, _CLOSED_PIPE = 130, 141  # What a shell reports for SIGINT and SIGPIPE.


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status.

    The status is 0 for success, 1 for a failed check, 2 for bad input, 3 if every run was skipped,
    4 if a run or a worker crashed, 130 after Ctrl-C and 141 if the output's pipe was closed.

    Examples
    --------
    >>> main(["verdicts", "idf-mnist", "--format", "csv"])  # doctest: +ELLIPSIS
    experiment,...
    0
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Windows would write a file in its code page.
    arguments = _parser().parse_args(argv)
    resume = " Finished runs are saved: the same command resumes."
    resume *= arguments.command is _reproduce
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell(f"warning: {message}")
            status = arguments.command(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print(f"\nStopped.{resume}", file=sys.stderr)
        status = _INTERRUPTED
    except BrokenExecutor:
        _tell(f"A worker died, perhaps for lack of memory: try fewer --jobs.{resume}")
        status = _CRASH
    except Exception as error:
        status = _report(error, arguments.traceback)
    return status


def _tell(message: str) -> None:
    print("dfresearch:", *message.split(), file=sys.stderr)


def _report(error: Exception, in_full: bool) -> int:
    """Say in one line what went wrong, and in which run. A closed pipe is no news."""
    notes = getattr(error, "__notes__", [])
    if isinstance(error, BrokenPipeError) and not notes:  # With a note, it is a run's own pipe.
        # Python would fail again when it flushes the output at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _CLOSED_PIPE
    if in_full:
        traceback.print_exception(error)
    message = str(error)
    if not isinstance(error, ExperimentError):
        run = "".join(f"{note}: " for note in notes)
        hint = "" if in_full else " (--traceback shows where)"
        message = f"{run}{type(error).__name__}: {message}{hint}"
    _tell(message)
    # These are how estimators and loaders refuse a setting, and Python a study's file.
    is_refusal = isinstance(error, ValueError | TypeError | SyntaxError)
    return _BAD_INPUT if is_refusal else _CRASH


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "dfresearch",
        description="Rerun and check the book's results, or a study of your own.",
        epilog="Exit status: 0 success, 1 failed check, 2 bad input, 3 nothing ran, 4 crash, "
        "130 interrupted, 141 closed pipe.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Any) -> Any:
        name, about = function.__name__.lstrip("_"), function.__doc__
        subparser = commands.add_parser(name, help=about, description=about)
        subparser.set_defaults(command=function)
        subparser.add_argument("--traceback", action="store_true", help="show where an error arose")
        return subparser.add_argument

    settings = {"action": _GatherSettings, "default": {}, "metavar": "NAME=A,B"}
    formats = {"choices": ["text", "csv", "latex"], "default": "text"}

    add = command(_reproduce)
    add("name", help="an experiment, or a .py file that defines EXPERIMENT")
    add("--quick", action="store_true", help="a small version, which enters no verdict")
    add("--seeds", type=int, metavar="N", help="run seeds 0 to N-1")
    add("--set", **settings, help="keep or replace a setting's values; may be repeated")
    add("--out", default=OUT, metavar="DIR", help="where runs are saved (default: %(default)s)")
    add("--jobs", type=int, default=1, metavar="N", help="processes; -1 for all cores (default: 1)")
    add("--scheduler", metavar="ADDRESS", help="hand the runs to this Dask scheduler")
    add("--show", action="append", default=[], metavar="NAME", help="a measurement to print")
    add("--columns", default="", metavar="NAME", help="the setting that runs across the table")
    add("--format", **formats)
    add("--plot", type=Path, metavar="FILE", help="also draw the table, as PNG, PDF or SVG")

    add = command(_verdicts)
    add("name", nargs="?", help="an experiment or a .py file (default: all of ours)")
    add("--format", **formats)
    add("--kind", choices=["figure", "claim", "table"], help="only verdicts of this kind")
    add("--path", "--out", type=Path, metavar="DIR", help="judge by the runs in this folder")

    sources.book().add_commands(command, settings)
    return parser


class _GatherSettings(argparse.Action):
    """Gather the values of each setting, over all the times that --set names it."""

    def __call__(self, parser: Any, arguments: Any, given: Any, option: Any = None) -> None:
        name, equals, words = map(str.strip, given.partition("="))
        if not equals:
            parser.error(f"--set expects NAME=VALUE, as in n_train=400; got {given}")
        values = [parse(word.strip()) for word in words.split(",")]
        arguments.set = arguments.set | {name: arguments.set.get(name, []) + values}


def _print(table: experiments.Table, form: str) -> None:
    print({"text": table.__repr__, "csv": table.to_csv, "latex": table.to_latex}[form]().rstrip())


def _reproduce(arguments: argparse.Namespace) -> int:
    """Run an experiment, and print its results beside the published figures."""
    experiment = sources.find(arguments.name)
    if arguments.plot and arguments.plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ExperimentError(f"--plot needs a .png, .pdf or .svg file; got {arguments.plot}.")
    check_names(experiment, {arguments.columns} - {"", "measurement"} | set(arguments.set))
    options = {n: getattr(arguments, n) for n in ("seeds", "quick", "out", "jobs", "scheduler")}
    runs = experiments.run(experiment, verbose=True, **options, **arguments.set)
    if runs.empty:
        _tell("Nothing ran: every run was skipped.")
        return _NOTHING_RAN
    show, columns = arguments.show, arguments.columns
    _print(experiments.table(experiment, runs, measurement=show, columns=columns), arguments.format)
    print(f"The runs are in {Path(arguments.out) / experiment.name}.csv", file=sys.stderr)
    if arguments.plot:
        try:
            experiments.plot(experiment, runs, measurement=show).savefig(arguments.plot, dpi=150)
        except (ImportError, OSError) as error:
            raise ExperimentError(f"Cannot write the plot: {error}") from error
    return _SUCCESS


def _verdicts(arguments: argparse.Namespace) -> int:
    """Judge each published figure and claim by the stored runs, or by your own."""
    study, path, runs = arguments.name, arguments.path, None
    if path and not study:
        raise ExperimentError("Name the experiment whose runs are in that folder.")
    if path or (study and not sources.is_name(study)):
        study = sources.find(study)
        runs = to_frame(study.name, runner.saved(study, path or OUT))
    _print(experiments.verdicts(study, arguments.kind, runs), arguments.format)
    return _SUCCESS
