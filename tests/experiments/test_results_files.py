"""A results file gives the same runs once a spreadsheet has saved it, or the true cause."""

import re
import warnings
from pathlib import Path

import pandas as pd
import pytest

from dfresearch import experiments
from dfresearch.cli import main
from dfresearch.experiments import Experiment

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
FILE = Path("out/toy.csv")
NUMBERS = ["method", "n_train", "seed", "accuracy", "quick"]


def run(seeds=2):
    return experiments.run("toy", method=["plain", "better"], seeds=seeds, out="out")


def numbers(runs):
    return runs[NUMBERS].sort_values(NUMBERS, ignore_index=True)


def through_pandas(change=lambda table: table, **options):
    return lambda _: change(pd.read_csv(FILE)).to_csv(**{"index": False} | options)


SAME = {
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "capitals": lambda text: text.replace("False", "FALSE"),
    "no last newline": str.rstrip,
    "rows of commas": lambda text: text.replace("\n", "\n,,,,\n", 2) + ",,,,,,,,,,,,,\n\n",
    "an empty column": lambda text: text.replace("\n", ",\n"),
    "title": lambda text: 'My "runs", by seed\n\n' + text,
    "joined to itself": lambda text: text + text,
    "semicolons": through_pandas(sep=";"),
    "tabs": through_pandas(sep="\t"),
    "decimal commas": through_pandas(sep=";", decimal=","),
    "quoted decimal commas": through_pandas(decimal=","),
    "nine digits": through_pandas(float_format="%.9g"),
    "whole numbers as floats": through_pandas(lambda t: t.astype({"seed": float})),
    "columns reversed": through_pandas(lambda t: t[t.columns[::-1]]),
    "columns sorted": through_pandas(lambda t: t.sort_index(axis=1)),
    "rows sorted": through_pandas(lambda t: t.sort_values("accuracy")),
    "notes": through_pandas(lambda t: t.assign(note=["see run 3"] + 7 * [""])),
}


@pytest.mark.parametrize("save", SAME.values(), ids=SAME)
def test_a_file_saved_again_is_read_verified_and_resumed(toys, save):
    expected = numbers(run())
    FILE.write_text(save(FILE.read_text()), encoding="utf-8", newline="")
    pd.testing.assert_frame_equal(numbers(experiments.load("toy", "out")), expected, rtol=1e-8)
    assert len(run(seeds=3)) == toys() == 12
    assert len(experiments.load("toy", "out")) == 12
    header = FILE.read_text().splitlines()[0].split(",")
    assert len(set(header)) == len(header)
    assert main(["verify", "--path", "out"]) == 0


def test_a_readers_notes_survive_a_resume(toys):
    run()
    FILE.write_text(SAME["notes"](None))
    assert len(experiments.summary("toy", experiments.load("toy", "out"))) == 4
    run(seeds=3)
    assert pd.read_csv(FILE)["note"].dropna().tolist() == ["see run 3"]


def with_column(**columns):
    return lambda text: through_pandas(lambda t: t.assign(**columns))(text).encode()


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda text: text.encode("utf-16"), "UTF-8"),
        (lambda text: text.replace("Linux", "×").replace("plain", "é").encode("cp1252"), "UTF-8"),
        (with_column(accuracy="75%"), "line 2 has '75%' as its accuracy.*General"),
        (with_column(accuracy="#N/A"), "'#N/A' as its accuracy"),
        (with_column(accuracy="nan", seconds=None, seed=0.5), "'0.5' as its seed"),
        (with_column(n_train="1,000"), "'1,000' as its n_train.*thousands"),
        (with_column(strength="01-Jan"), "'01-Jan' as its strength"),
        (with_column(source="1.2E+11"), r"'1.2E\+11' as its source"),
        (with_column(quick="FALSCH"), "'FALSCH' as its quick"),
        (with_column(cpu_seconds="0,5", n_train="1.000"), "decimal commas.*n_train is '1.000'"),
        (with_column(strength="#NAME?"), "'#NAME.' as its strength"),
        (lambda text: text.replace(",seed,", ",Seed,").encode(), "no column 'seed'"),
        (lambda text: text.replace("seconds", "accuracy", 1).encode(), "two columns .*'accuracy'"),
        (lambda text: through_pandas(index=True)(text).encode(), "column 1 has no name"),
        (lambda text: text.replace(",plain", ',"plain', 1).encode(), "quotation mark"),
    ],
)
def test_what_cannot_be_read_gets_its_true_cause_and_is_left_alone(toys, save, cause):
    run()
    FILE.write_bytes(content := save(FILE.read_text()))
    for read in (run, lambda: experiments.load("toy", "out")):
        with pytest.raises(ValueError, match=cause):
            read()
    assert FILE.read_bytes() == content


def test_rounded_digits_are_noticed_and_never_promoted(toys, capsys):
    run()
    FILE.write_bytes(with_column(accuracy=lambda t: t["accuracy"].round(2))(None))
    for read in (run, lambda: experiments.load("toy", "out")):
        with pytest.warns(UserWarning, match="8 runs.*a spreadsheet has rounded"):
            read()
    with warnings.catch_warnings(action="default"):
        assert [main(["verify", "--path", "out"]), main(["promote", "toy", "--out", "out"])] == [
            1,
            2,
        ]
    printed = capsys.readouterr()
    assert "8 differ" in printed.out and "a spreadsheet has rounded" in printed.err


def test_a_rounded_copy_of_the_stored_results_is_noticed(stored):
    pd.read_csv(stored).round(2).to_csv("copy.csv", index=False)
    with pytest.warns(UserWarning, match="20 runs.*a spreadsheet has rounded"):
        experiments.load("toy", "copy.csv")


@pytest.mark.parametrize("n_bytes", [2, 13, 14, 20, 60, 200])
def test_a_last_line_cut_short_is_told_and_only_its_run_is_repeated(toys, n_bytes):
    expected = numbers(run())
    FILE.write_bytes(FILE.read_bytes()[:-n_bytes])
    with pytest.warns(UserWarning, match="line 9 is cut short"):
        assert len(experiments.load("toy", "out")) == 7
    with pytest.warns(UserWarning, match="line 9 is cut short"):
        run()
    assert toys() == 9
    assert numbers(experiments.load("toy", "out")).equals(expected)


@pytest.mark.parametrize("ascending", [True, False])
def test_the_order_of_rows_never_decides_which_code_is_newest(toys, ascending):
    def study(code):
        return Experiment("toy", lambda setting, seed: {"code": code}, [{"seeds": 3}])

    for code in (2, 3, 1):
        experiments.run(study(code), out="out")
    pd.read_csv(FILE).sort_values("code", ascending=ascending).to_csv(FILE, index=False)
    with pytest.warns(UserWarning, match="left out 6 runs"):
        assert experiments.load(study(2), "out")["code"].tolist() == [2, 2, 2]
    with pytest.warns(UserWarning, match="left out 6 runs|stale"):
        assert experiments.load(study(4), "out")["code"].tolist() == [1, 1, 1]


def test_a_file_that_does_not_tell_its_newest_code_opens_whole_but_is_not_judged(toys, capsys):
    runs = run()
    pd.concat([runs.assign(source=name) for name in ("sha256:a", "sha256:b")]).to_csv(
        FILE, index=False
    )
    with pytest.warns(UserWarning, match="does not tell which is the newest"):
        assert len(experiments.load("toy", "out")) == 16
    assert main(["verdicts", "toy", "--path", "out"]) == 2
    assert "sha256:a, sha256:b" in capsys.readouterr().err


def kinds(setting, seed):
    return {"is_float": isinstance(setting["share"], float), "=total": 1 + seed}


def test_a_spreadsheets_1_is_the_grids_1_point_0_and_its_true_is_true(tmp_path):
    study = Experiment("toy", kinds, [{"share": 1.0, "flag": True, "seeds": 1}])
    experiments.run(study, out=tmp_path)
    file = tmp_path / "toy.csv"
    file.write_text(file.read_text().replace(",1.0,", ",1,").replace("True", "TRUE"))
    runs = experiments.load(study, tmp_path)
    assert runs["flag"].tolist() == [True]
    assert experiments.recompute(study, runs=runs)["live"].tolist() == [True, 1]


def test_words_that_a_spreadsheet_would_convert_are_marked_and_others_are_not(tmp_path):
    risky = ["1-2", "3/4", "10%", "1,5", "12:30", "true", "FALSE", "MARCH1", "2-Jan", " =1", "'5-1"]
    safe = ["1-nn", "may", "3d", "'quoted'", "a,b", 'say "x"', "two\nlines"]
    study = Experiment("1-2", kinds, [{"share": risky + safe, "seeds": 1}], columns="measurement")
    runs = experiments.run(study, out=tmp_path)
    assert experiments.load(study, tmp_path).equals(runs)
    cells = pd.read_csv(tmp_path / "1-2.csv")
    assert cells["share"].tolist() == [f"'{word}" for word in risky] + safe
    assert "'=total" in cells
    assert not re.search(r"(^|,)\s*=", experiments.table(study, runs).to_csv(), re.MULTILINE)


@pytest.mark.parametrize(
    ("word", "latex"),
    [
        ("a---b", "a-{}-{}-b"),
        ("a\n\nb", "a b"),
        (" [a]", "{}[a]"),
        ("!`a''", r"!\textasciigrave{}a'{}'"),
        (r"\input{a}%", r"\textbackslash{}input\{a\}\%"),
    ],
)
def test_a_word_stays_text_in_latex(word, latex):
    study = Experiment("toy", kinds, [{"share": [word, "other"], "seeds": 1}])
    assert f"\n{latex} & " in experiments.table(study, experiments.run(study)).to_latex()
