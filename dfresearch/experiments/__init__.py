"""Experiments, the book's and your own: run them, read their runs, and compare those.

An experiment is a grid of settings, usually with one called ``method``. A run is one setting with
one seed. Runs with the same seed and data settings see the same data, so their differences pair.
"""

from .claims import differences
from .compare import Comparison, compare
from .definition import Claim, Experiment, Unavailable
from .definition import Setting as Setting
from .report import Table, label, plot, published, summary, table, verdicts
from .runner import load, recompute, run

__all__ = [
    "Claim",
    "Comparison",
    "Experiment",
    "Table",
    "Unavailable",
    "compare",
    "differences",
    "label",
    "load",
    "plot",
    "published",
    "recompute",
    "run",
    "summary",
    "table",
    "verdicts",
]
