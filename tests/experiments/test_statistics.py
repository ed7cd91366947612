"""The allowance for small test sets, the correction for many claims, and a slide's verdicts."""

from decimal import Decimal

import numpy as np
import pytest
from scipy import stats

from dfresearch import experiments
from dfresearch.experiments import Claim, Experiment
from dfresearch.experiments.claims import estimate, p_value
from dfresearch_studies import catalogue, judging, published
from dfresearch_studies.published import one_more_run


@pytest.mark.parametrize(
    ("printed", "fewest"),
    [(["0.500"], 2), (["0.333", "0.250"], 12), (["0.700", "0.740", "0.750"], 100), (["0.667"], 3)],
)
def test_printed_digits_bound_the_size_of_a_test_set(printed, fewest):
    assert published.fewest_test_rows([Decimal(share) for share in printed]) == fewest


def test_a_run_on_a_small_test_set_falls_inside_the_widened_interval():
    rng = np.random.default_rng(0)
    accuracies = rng.normal(0.8, 0.01, size=(3000, 11))
    theirs = rng.binomial(200, accuracies[:, 0]) / 200

    def coverage(test_rows):
        intervals = [one_more_run(row[1:], test_rows) for row in accuracies]
        return np.mean([e.low < x < e.high for e, x in zip(intervals, theirs, strict=True)])

    assert coverage(200) == pytest.approx(0.95, abs=0.015)
    assert coverage(None) < 0.65


def test_p_values_are_those_of_a_t_test_against_the_nearest_bound():
    gains = np.random.default_rng(0).normal(0.3, 1, size=10)
    for bounds, nearest in [((0, np.inf), 0), ((-1, 1), 1)]:
        expected = stats.ttest_1samp(gains, nearest).pvalue
        assert p_value(estimate(gains), bounds) == pytest.approx(expected)


def test_our_claims_and_other_peoples_are_corrected_apart():
    def corrected(own, p_values):
        return [{"own": own, "p_value": p, "verdict": "supported"} for p in p_values]

    # By hand: the k-th smallest of four must be at most 0.05 k / 4.
    rows = corrected(True, [0.01, 0.03, 0.2, 0.9]) + corrected(False, [0.03, 0.001])
    judging.correct(rows)
    kept = [row["corrected"] == "supported" for row in rows]
    assert kept == [True, False, False, False, True, True]


def test_the_book_shows_which_verdicts_the_correction_overturns():
    table = experiments.verdicts(kind="claim")
    judged = table.data.dropna(subset="corrected")
    assert ((judged.p_value < 0.05) == ~judged.verdict.isin(judging.UNDECIDED)).all()
    n_overturned = (judged.verdict != judged.corrected).sum()
    assert repr(table).count("but not after correction") == n_overturned > 0


def test_a_claim_made_after_the_runs_says_so():
    def measure(setting, seed):
        return {"accuracy": seed / 10 + (setting["method"] == "new")}

    claims = [Claim("Early", "new", "old", source="A paper")]
    claims += [Claim("Late", "new", "old", after_runs=True)]
    study = Experiment("marks", measure, [{"method": ["new", "old"], "seeds": 3}], claims=claims)
    table = experiments.verdicts(study, experiments.run(study))
    assert "Late (claimed after the runs)" in repr(table) and "Early (" not in repr(table)
    assert table.data.own.tolist() == [False, True]


def table_verdicts(name, runs):
    return experiments.verdicts(name, "table", runs).data.verdict.tolist()


def by_stage(runs, values):
    return runs.stage.map(dict(zip(["first", "closest", "largest-gain"], values, strict=True)))


BY_SEARCH = "reproduces only under a protocol found by search"
NEVER = "reproduces under none that we tried"


@pytest.mark.parametrize(
    ("offsets", "spread", "verdict"),
    [
        ((0, 0.1, 0.1), 0.01, "reproduces"),
        ((-0.1, 0, 0.1), 0.01, BY_SEARCH),
        ((-0.1, 0.1, 0.1), 0.01, NEVER),
        ((0, 0, 0), 0.1, "not ruled out"),
    ],
)
def test_a_slides_level_is_judged_and_no_gain_that_it_does_not_state(offsets, spread, verdict):
    runs = experiments.load("tldf-protocols").query("stage != 'search'").copy()
    slide = experiments.published("tldf-digits").query("label == 'TLDF'")
    level = runs.direction.map(slide.set_index("direction").value)
    runs["weighted"] = level + by_stage(runs, offsets) + spread * (runs.seed % 2 - 0.5)
    assert table_verdicts("tldf-protocols", runs) == [verdict]


# At 100 trees the slide's three gains are 2, 1 and 1.3 points.
@pytest.mark.parametrize(
    ("gains", "spread", "verdict"),
    [
        ((0.009, 0, 0), 0.01, "reproduces"),  # Outside the interval of the mean, but not of a run.
        ((0, 0, 0.014), 0.001, BY_SEARCH),
        ((0.005, 0.005, 0.03), 0.001, NEVER),
        ((0, 0, 0), 0.03, "not ruled out"),
    ],
)
def test_a_slides_gain_counts_as_one_run(gains, spread, verdict):
    runs = experiments.load("sdf-protocols").query("stage != 'search'").copy()
    runs["weighted"] = runs.plain + by_stage(runs, gains) + spread * (runs.seed % 2 - 0.5)
    assert table_verdicts("sdf-protocols", runs)[1] == verdict


@pytest.mark.parametrize("method", published.SLIDES)
def test_the_protocols_that_get_fresh_seeds_are_those_that_the_search_picks(method):
    name = f"{method}-protocols"
    search, *later = catalogue.find(name).grid
    runs = experiments.load(name).query("stage == 'search'")
    cell, *choices = [s for s in search if s not in ("stage", "seeds", "n_trees")]
    figures = experiments.published(published.SLIDES[method])
    if "n_trees" in figures:
        figures = figures[figures.n_trees == search["n_trees"]]
    means = runs.groupby([*choices, cell])[["plain", "weighted"]].mean()
    distance = sum(
        means[measurement].sub(figures[figures.label == label].set_index(cell).value).abs()
        for label, measurement in published.ANSWERS.items()
        if label in set(figures.label)
    )
    picked = {
        "closest": distance.groupby(choices).mean().idxmin(),
        "largest-gain": (means.weighted - means.plain).groupby(choices).mean().idxmax(),
    }
    assert {block["stage"]: tuple(map(block.get, choices)) for block in later[1:]} == picked
