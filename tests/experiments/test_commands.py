import io
from pathlib import Path

import pandas as pd
import pytest

from dfresearch.cli import main


def test_list_estimates_the_cost_from_stored_runs_once_there_are_some(toys, capsys):
    main(["list"])
    assert "0/21  35.0 min" in capsys.readouterr().out
    assert main(["reproduce", "toy"]) == main(["promote", "toy"]) == 0
    assert "Skipped 1 runs: the peer is not installed" in capsys.readouterr().err
    main(["list"])
    assert "20/21   1.7 min" in capsys.readouterr().out


def test_reproduce_prints_published_figures_beside_ours_and_progress_apart(toys, capsys):
    assert main(["reproduce", "toy", "--quick"]) == 0
    printed = capsys.readouterr()
    assert all(part in printed.out for part in ("Old (published)", "0.750", "±", "Quick runs"))
    assert "2/2" in printed.err and "2/2" not in printed.out


def test_ctrl_c_says_how_to_resume(toys, capsys):
    Path("interrupt.fault").touch()
    assert main(["reproduce", "toy"]) == 130
    assert "the same command resumes" in capsys.readouterr().err


def test_verify_recomputes_the_runs_it_is_pointed_at(stored, capsys):
    assert main(["verify"]) == main(["verify", "toy", "--set", "seed=1", "--path", "out"]) == 0
    printed = capsys.readouterr().out
    assert "20 agree, 0 differ" in printed and "4 agree, 0 differ" in printed


@pytest.mark.parametrize("folder", ["toys/results", "out"])
def test_an_edited_accuracy_fails_verify(stored, folder, capsys):
    file = Path(folder) / "toy.csv"
    file.write_text(file.read_text().replace(",0.7", ",0.8", 1))
    assert main(["verify", *["--path", "out"] * (folder == "out")]) == 1
    assert "MISMATCH  toy method=plain n_train=100 seed=0: accuracy" in capsys.readouterr().out


def test_verify_passes_over_runs_that_do_not_fit_and_checking_nothing_fails(stored, capsys):
    pd.read_csv("out/toy.csv").assign(cpu_seconds=61).to_csv("out/toy.csv", index=False)
    assert main(["verify", "--path", "out"]) == 1
    assert "Nothing was checked" in capsys.readouterr().out


def test_verdicts_come_as_csv_and_latex(stored, capsys):
    main(["verdicts", "--format", "csv"])
    rows = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert len(rows) == 11 and set(rows["departures"]) == {"We have no data."}
    main(["verdicts", "--format", "latex"])
    assert r"n\_train: 200" in capsys.readouterr().out


def test_a_setting_named_twice_runs_both_values(toys):
    assert main(["reproduce", "toy", "--set", "n_train=50", "--set", "n_train=60, 70"]) == 0
    assert set(pd.read_csv("dfresearch-results/toy.csv")["n_train"]) == {50, 60, 70}


def test_one_setting_never_drops_a_value_that_another_asked_for(toys):
    assert main(["reproduce", "toy", "--set", "method=plain,better", "--set", "strength=1"]) == 0
    runs = pd.read_csv("dfresearch-results/toy.csv")
    assert runs.groupby("method")["strength"].count().to_dict() == {"better": 10, "plain": 0}


def test_the_status_says_when_every_run_was_skipped(toys, capsys):
    assert main(["reproduce", "toy", "--set", "method=peer"]) == 3
    assert "Nothing ran" in capsys.readouterr().err


def test_promote_can_take_and_replace_some_cells_alone(stored):
    assert main(["reproduce", "toy", "--seeds", "2", "--out", "few"]) == 0
    assert main(["promote", "toy", "--out", "few", "--set", "method=plain", "--replace"]) == 0
    assert pd.read_csv(stored)["method"].value_counts().to_dict() == {"better": 10, "plain": 4}
    assert list(pd.read_csv(stored))[-2:] == ["hardware", "results_version"]
