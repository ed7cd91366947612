import shutil
import sys
from pathlib import Path

import pytest

from dfresearch import experiments
from dfresearch.cli import main
from dfresearch_studies import catalogue


@pytest.fixture
def toys(tmp_path, monkeypatch):
    """Put a toy experiment in the place of the book's. Returns a function that counts its runs."""
    shutil.copytree(Path(__file__).with_name("toys"), tmp_path / "toys")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(catalogue, "PACKAGE", "toys")
    monkeypatch.setenv("TOY_FOLDER", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "calls").touch()
    # An earlier test imported another copy, and the search for doctests the original.
    for name in [name for name in sys.modules if name.partition(".")[0] == "toys"]:
        del sys.modules[name]
    return lambda: len((tmp_path / "calls").read_text().split())


@pytest.fixture
def stored(toys, capsys):
    """The toy's whole grid, stored. Returns the results file."""
    with pytest.warns(UserWarning, match="Skipped 1 runs: the peer is not installed"):
        experiments.run("toy", out="out")
    assert main(["promote", "toy", "--out", "out"]) == 0
    capsys.readouterr()
    return Path("toys/results/toy.csv")
