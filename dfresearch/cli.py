"""The ``dfresearch`` command."""

import argparse
import os
import sys
import traceback
import warnings
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any

from . import __version__, experiments
from .experiments import definition, results, runner
from .experiments.results import OUT

__all__ = ["main"]

_SUCCESS, _BAD_INPUT, _NOTHING_RAN, _CRASH = 0, 2, 3, 4
_INTERRUPTED, _CLOSED_PIPE = 130, 141  # What a shell reports for SIGINT and SIGPIPE.
_FORMATS = {"text": repr, "csv": experiments.Table.to_csv, "latex": experiments.Table.to_latex}


def main(argv: list[str] | None = None) -> int:
    """Run the command line, and return its exit status.

    The status is 0 for success, 1 for a failed check, 2 for bad input, 3 if every run was skipped,
    4 if a run or a worker crashed, 130 after Ctrl-C and 141 if the output's pipe was closed.

    Examples
    --------
    >>> main(["verdicts", "idf-mnist", "--format", "csv"])  # doctest: +ELLIPSIS
    experiment,...
    0
    """
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8")  # Windows would write a file in its code page.
    arguments = _parser().parse_args(argv)
    resume = "Finished runs are saved: the same command resumes."
    resume *= arguments.command is _reproduce
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell(f"warning: {message}")
            status = arguments.command(arguments)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return _tell(f"Stopped. {resume}", _INTERRUPTED)
    except BrokenExecutor:
        return _tell(f"A worker died, perhaps for lack of memory: try fewer --jobs. {resume}")
    except Exception as error:
        return _report(error, arguments.traceback)


def _tell(message: str, status: int = _CRASH) -> Any:
    """Print a message as one line, and hand on the exit status that goes with it."""
    print("dfresearch:", *message.split(), file=sys.stderr)
    return status


def _report(error: Exception, in_full: bool) -> int:
    """Say in one line what went wrong, and in which run. A closed pipe is no news."""
    run = "".join(f"{note}: " for note in getattr(error, "__notes__", []))
    if isinstance(error, BrokenPipeError) and not run:  # A run may have a pipe of its own.
        # Python would fail again when it flushes the output at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _CLOSED_PIPE
    if in_full:
        traceback.print_exception(error)
    if type(error) in (ValueError, ImportError) and not run:  # Our own refusals say it all.
        return _tell(str(error), _BAD_INPUT)
    # These are how estimators and loaders refuse a setting, and Python a study's file.
    status = _BAD_INPUT if isinstance(error, ValueError | TypeError | SyntaxError) else _CRASH
    hint = "" if in_full else "(--traceback shows where)"
    return _tell(f"{run}{type(error).__name__}: {error} {hint}", status)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("dfresearch")
    parser.description = "Rerun and check the book's results, or a study of your own."
    parser.epilog = "Exit status: 0 success, 1 failed check, 2 bad input, 3 nothing ran, 4 crash, "
    parser.epilog += "130 interrupted, 141 closed pipe."
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Any) -> Any:
        name, about = function.__name__.lstrip("_"), function.__doc__
        subparser = commands.add_parser(name, help=about, description=about)
        subparser.set_defaults(command=function)
        subparser.add_argument("--traceback", action="store_true", help="show where an error arose")
        return subparser.add_argument

    settings = {"action": _GatherSettings, "default": {}, "metavar": "NAME=A,B"}

    add = command(_reproduce)
    add("name", help="an experiment, or a .py file that defines EXPERIMENT")
    add("--quick", action="store_true", help="a small version, which enters no verdict")
    add("--seeds", type=int, metavar="N", help="run seeds 0 to N-1")
    add("--set", **settings, help="keep or replace a setting's values; may be repeated")
    add("--out", default=OUT, metavar="DIR", help="where runs are saved (default: %(default)s)")
    add("--jobs", type=int, default=1, metavar="N", help="processes; -1 for all cores (default: 1)")
    add("--scheduler", metavar="ADDRESS", help="hand the runs to this Dask scheduler")
    add("--show", action="append", metavar="NAME", help="a measurement to print")
    add("--columns", default="", metavar="NAME", help="the setting that runs across the table")
    add("--format", choices=_FORMATS, default="text")
    add("--plot", type=Path, metavar="FILE", help="also draw the table, as PNG, PDF or SVG")

    add = command(_verdicts)
    add("name", nargs="?", help="an experiment or a .py file (default: all of ours)")
    add("--format", choices=_FORMATS, default="text")
    add("--kind", choices=["figure", "claim", "table"], help="only verdicts of this kind")
    add("--path", "--out", type=Path, metavar="DIR", help="judge by the runs in this folder")

    runner.book().add_commands(command, settings)
    return parser


class _GatherSettings(argparse.Action):
    """Gather the values of each setting, over all the times that --set names it."""

    def __call__(self, parser: Any, arguments: Any, given: Any, option: Any = None) -> None:
        name, equals, words = map(str.strip, given.partition("="))
        if not equals:
            parser.error(f"--set expects NAME=VALUE, as in n_train=400; got {given}")
        values = [definition.parse(word.strip()) for word in words.split(",")]
        arguments.set = arguments.set | {name: arguments.set.get(name, []) + values}


def _reproduce(arguments: argparse.Namespace) -> int:
    """Run an experiment, and print its results beside the published figures."""
    experiment, show, columns = runner.find(arguments.name), arguments.show, arguments.columns
    if arguments.plot and arguments.plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"--plot needs a .png, .pdf or .svg file; got {arguments.plot}.")
    definition.check_names(experiment, [columns, *arguments.set], also=["", "measurement"])
    options = {n: getattr(arguments, n) for n in ("seeds", "quick", "out", "jobs", "scheduler")}
    runs = experiments.run(experiment, verbose=True, **options, **arguments.set)
    if runs.empty:
        return _tell("Nothing ran: every run was skipped.", _NOTHING_RAN)
    table = experiments.table(experiment, runs, measurement=show, columns=columns)
    print(_FORMATS[arguments.format](table).rstrip())
    print(f"The runs are in {Path(arguments.out) / experiment.name}.csv", file=sys.stderr)
    if arguments.plot:
        experiments.plot(experiment, runs, measurement=show).savefig(arguments.plot, dpi=150)
    return _SUCCESS


def _verdicts(arguments: argparse.Namespace) -> int:
    """Judge each published figure and claim by the stored runs, or by your own."""
    study, path, runs = arguments.name, arguments.path, None
    if path and not study:
        raise ValueError("Name the experiment whose runs are in that folder.")
    if path or (study and not runner.is_name(study)):
        runs = results.to_frame(runner.saved(runner.find(study), path or OUT))
    print(_FORMATS[arguments.format](experiments.verdicts(study, arguments.kind, runs)).rstrip())
    return _SUCCESS
