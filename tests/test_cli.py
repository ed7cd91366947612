"""The command as it is installed. experiments/test_commands.py runs each one on toy experiments."""

import io
import os
import re
import subprocess
import sys

import pytest

import dfresearch
from dfresearch.cli import main


def test_an_unknown_experiment_gets_a_message_and_no_traceback(tmp_path):
    command = [sys.executable, "-m", "dfresearch", "reproduce", "nothing"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2
    assert result.stderr.startswith("dfresearch: There is no experiment 'nothing'.")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("arguments", [[], ["verify", "--set", "400"], ["verdicts", "--format=x"]])
def test_bad_arguments_show_the_usage(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "usage: dfresearch" in capsys.readouterr().err


def test_verdicts_cover_the_slides(capsys):
    assert main(["verdicts", "sdf-mnist", "--format", "csv"]) == 0
    assert (
        "sdf-mnist,figure,SDF,n_pairs=1000 n_trees=1000,accuracy,0.84," in capsys.readouterr().out
    )


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"dfresearch {dfresearch.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("out-of-bag --set n_trees=0", "n_trees must be an integer of at least 1; got 0"),
        ("out-of-bag --set n_trees=ten", "n_trees must be an integer"),
        ("out-of-bag --set n_train=5000", "the limit is 3,064"),
        ("out-of-bag --set dataset=nope", "'nope'"),
        ("patch-ucr --set dataset=nope", "'nope'"),
        ("gcforest-tables --set dataset=nope", "'nope'"),
        ("structured-simulations --set dataset=nope", "'nope'"),
        ("speed-predict --set dataset=nope", "'nope'"),
        ("out-of-bag --seeds 1000000000", "seeds asks for too many runs: the limit is 1,000,000"),
    ],
)
def test_a_bad_setting_gets_one_line_and_status_2(arguments, cause, tmp_path, capsys):
    assert main(["reproduce", *arguments.split(), "--out", str(tmp_path)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(cause, line)


@pytest.mark.parametrize(
    ("statement", "options", "status", "cause"),
    [
        ("os._exit(1)", ["--jobs", "2"], 4, "A worker died.*the same command resumes"),
        ("1 / 0", [], 4, "In mine: size=1 seed=0: ZeroDivisionError"),
        ("int('ten')", [], 2, "ValueError: invalid literal"),
        ("(", [], 2, "SyntaxError"),
        ("1 / 0", ["--traceback"], 4, r"(?s)Traceback.*mine.py\", line 4"),
    ],
)
def test_a_crash_gets_one_line(statement, options, status, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(
        "import os\n"
        "from dfresearch.experiments import Experiment\n"
        f"def measure(setting, seed):\n    {statement}\n"
        "EXPERIMENT = Experiment('mine', measure, [{'size': 1}])\n"
    )
    assert main(["reproduce", "mine.py", *options]) == status
    told = capsys.readouterr().err
    assert re.search(cause, told)
    assert len(told.splitlines()) == 1 or "--traceback" in options


def test_a_closed_pipe_is_silent():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "dfresearch", "verdicts", "packing"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_output_is_utf_8_whatever_the_code_page(monkeypatch):
    file = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr(sys, "stdout", file)
    assert main(["verdicts", "idf-mnist"]) == 0
    assert "λ".encode() in file.buffer.getvalue()
