"""Checks of the book's own experiments, stored results and published figures."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from dfresearch import experiments
from dfresearch.experiments import definition, results
from dfresearch.experiments.definition import key, plan_runs, select, setting_of, setting_values
from dfresearch_studies import catalogue, published, questions, stored_results

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", catalogue.names())
def test_stored_results_belong_to_their_version_and_their_grid(name):
    assert stored_results.is_sealed(name), "Stored numbers change only by `dfresearch promote`."
    cells = {key(setting_of(run)) for run in plan_runs(catalogue.find(name))}
    runs = catalogue.stored(name)
    assert [run for run in runs if run["quick"] or key(setting_of(run)) not in cells] == []


@pytest.mark.parametrize("name", catalogue.names())
def test_answers_name_a_published_figure_and_one_setting(name):
    experiment, figures = catalogue.find(name), published.figures(name)
    assert experiment.name == name
    assert experiment.departures or not experiment.answers, "Say how the protocol differs."
    assert set(experiment.answers) <= {figure.label for figure in figures if not figure.quoted}
    for figure in figures:
        definition.check_names(experiment, figure.setting)
        if wanted := published.wanted(experiment, figure):
            assert len(definition.where(plan_runs(experiment, seeds=1), wanted)) <= 1


@pytest.mark.parametrize("name", [name for name in catalogue.names() if catalogue.stored(name)])
def test_stored_runs_have_the_measurements_that_are_shown_and_judged(name):
    experiment, runs = catalogue.find(name), experiments.load(name)
    claimed = [
        select(side).get("measurement", claim.measurement)
        for claim in experiment.claims
        for side in (claim.high, claim.low)
    ]
    assert {*experiment.show, *claimed} <= set(runs)


@pytest.mark.parametrize("name", catalogue.names())
def test_every_claim_has_a_smallest_effect_that_matters(name):
    assert [c.text for c in catalogue.find(name).claims if not (c.smallest or c.margin)] == []


@pytest.mark.parametrize("name", catalogue.names())
def test_every_name_that_a_study_can_show_has_a_label(name):
    experiment = catalogue.find(name)
    settings = setting_values(experiment)
    names = {"title", "about", *settings, *experiment.show}
    names |= {value for values in settings.values() for value in values if isinstance(value, str)}
    names |= {each for run in catalogue.stored(name) for each in results.measurements_of(run)}
    names |= {figure.measurement for figure in published.figures(name)}
    assert sorted(names - set(experiment.labels)) == [], f"Add them to [{name}] in labels.toml."
    for values in settings.values():
        words = experiments.label(name, values)
        assert len(set(words)) == len(words), "Two values of one setting have the same label."


@pytest.mark.parametrize("name", catalogue.names())
def test_the_texts_of_a_study_use_words_and_no_code_names(name):
    experiment, others = catalogue.find(name), catalogue.names()
    claims = [claim.text for claim in experiment.claims]
    about = [experiment.reproduces, experiment.labels["about"]]
    text = " ".join([*about, experiment.protocol, experiment.departures, *claims])
    settings = setting_values(experiment)
    names = {*settings, *others, *(value for values in settings.values() for value in values)}
    names |= {each for run in catalogue.stored(name) for each in results.measurements_of(run)}
    titles = {catalogue.labels(other)["title"] for other in others}
    # A name such as scikit-learn or out-of-bag is also how the labels write it.
    words = set(re.findall(r"[\w-]+", " ".join([*experiment.labels.values(), *titles]).lower()))
    assert (set(re.findall(r"\w+(?:[-_]\w+)+", text)) & names) - words == set()
    assert set(re.findall("“(.*?)”", text)) <= titles, "Name another study by its title."


@pytest.mark.parametrize("chapter", ["notebooks", "book"])
def test_a_tables_link_leads_to_a_file_of_the_clone(chapter):
    link = re.search('href="([^"]*)">About', experiments.table("idf-mnist")._repr_html_())[1]
    assert 'name="idf-mnist"' in (ROOT / chapter / link).read_text("utf-8")


@pytest.mark.parametrize("noise", [0.5, "txet"])
def test_noise_that_is_a_word_in_the_grid_is_not_taken_for_a_share(noise):
    with pytest.raises(ValueError, match="noise must be one of"):
        experiments.run("categories", method="forest", noise=noise, seeds=1)


def test_every_results_file_has_an_experiment():
    assert {path.stem for path in catalogue.results_folder().glob("*.csv")} <= set(
        catalogue.names()
    )


def test_each_published_figure_stands_once_with_its_source_and_gets_a_verdict():
    figures = published.figures()
    places = {(f.experiment, f.label, key(f.setting), f.measurement) for f in figures}
    assert len(places) == len(figures) == len(experiments.verdicts(kind="figure").data)
    assert all(figure.source and figure.protocol and figure.value > 0 for figure in figures)


def test_a_wide_table_is_set_in_parts_that_lose_no_cell():
    table = experiments.table("classifiers-uci")
    latex = table.to_latex()
    assert latex.count(r"\begin{tabular}") > 1 == latex.count(r"\label")
    assert max(line.count(" & ") for line in latex.splitlines()) < 7
    cells = re.findall(r"([\d.]+) \$\\pm\$ [\d.]+", latex)
    assert sorted(cells) == sorted(f"{mean:.3f}" for mean in table.data["mean"])
    assert latex.count("\nAbalone &") >= table.data["method"].nunique() / 5


def test_every_table_is_written_in_latex_without_characters_that_it_cannot_set():
    tables = [experiments.table(name) for name in catalogue.names() if catalogue.stored(name)]
    latex = "".join(table.to_latex() for table in [*tables, experiments.verdicts()])
    assert {character for character in latex if not character.isascii()} == set()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="It needs LaTeX.")
def test_wide_and_long_tables_fit_their_pages(tmp_path):
    tables = [experiments.table("tldf-digits"), experiments.verdicts("idf-mnist")]
    tables.append(experiments.compare(benchmark="classifiers-uci"))
    start = r"\documentclass{article}\usepackage{booktabs,graphicx,longtable}\begin{document}"
    body = [rf"\noindent {table.to_latex()}" for table in tables]
    (tmp_path / "all.tex").write_text("\n".join([start, *body, r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "all.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert b"Overfull" not in log


def test_each_answer_on_the_verdicts_page_is_checked_against_its_runs():
    verdicts = experiments.verdicts().data
    answers = {each["experiment"]: each for each in questions.answered(verdicts)}
    (gain,) = experiments.differences("scanning-mnist", "scanning", "cascade").itertuples()
    assert answers["scanning-mnist"]["effect"].startswith(f"+{100 * gain.mean:.2f}")
    assert all((ROOT / f"notebooks/{each['chapter']}.ipynb").exists() for each in answers.values())
    with pytest.raises(ValueError, match="needs one verdict"):
        questions.answered(verdicts.replace("supported", "negligible"))


def test_a_verdict_table_gives_points_and_says_where_negligible_may_be_a_loss():
    table = experiments.verdicts("classifiers-uci", "claim")
    shown = table.cells.assign(mean=table.data["mean"], low=table.data["low"])
    assert [cell.split()[0] for cell in shown.Ours] == [f"{100 * x:z.2f}" for x in shown["mean"]]
    assert set(shown["Matters from"]) == {"0.5 points"}
    negligible = shown[table.data.verdict == "negligible"]
    may_lose = negligible.Verdict == "negligible gain, or a loss"
    assert may_lose.any() and may_lose.equals(negligible.low <= -0.005)
    assert "within 1 point " in repr(experiments.verdicts("out-of-bag"))


def test_columns_of_numbers_name_their_setting():
    runs = experiments.load("idf-mnist")  # Its column of penalties has gaps.
    assert "Training images: 300 " in repr(experiments.table("idf-mnist", columns="n_train"))
    assert "Trees: 100 " in repr(experiments.table("idf-mnist", runs, columns="n_trees"))
    assert "Penalty λ: 0 " in repr(experiments.table("idf-mnist", runs, columns="lam"))
