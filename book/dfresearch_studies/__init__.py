"""The book's experiments, by its parts. ``idf-mnist`` is the ``EXPERIMENT`` in ``idf_mnist.py``.

The library finds this package by name, and asks of it only what is listed here.
"""

# ruff: noqa: F401

from .catalogue import benchmark, check_settings, find, link, names, owns, stored_runs
from .judging import reword, verdicts, version_notes
from .published import add_published, judge_published, published_figures
from .stored_results import add_commands, renamed, version_of, with_checksums
