"""The book's experiments, by its parts. ``idf-mnist`` is the ``EXPERIMENT`` in ``idf_mnist.py``.

The library finds this package by name, and asks of it only what is listed here.
"""

# ruff: noqa: F401

from .catalogue import benchmark, check_settings, find, link, names, owns, stored_runs
from .commands import add_commands
from .judging import judge_published, reword, verdicts, version_notes
from .published import add_published, published_figures
from .versions import renamed, version_of, with_checksums
