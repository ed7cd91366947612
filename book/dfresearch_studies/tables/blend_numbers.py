"""The blended forest against boosting, an SVM and plain forests, on regression tables."""

from functools import partial

from dfresearch import datasets
from dfresearch.experiments import Claim, Experiment
from dfresearch_studies import catalogue
from dfresearch_studies.shared import contest

SET_ASIDE = {"tables": "set-aside", "dataset": datasets.list_set_aside("regression")}
DEVELOPMENT = {"tables": "development", "dataset": datasets.list_regression()}
ENTRIES = {"method": contest.UNTUNED + contest.TUNED, "max_rows": contest.MAX_ROWS}
WORDS = catalogue.labels("blend-numbers")
claim = partial(Claim, low="blend", measurement="log_error", where={"tables": "set-aside"})
EXPERIMENT = Experiment(
    name="blend-numbers",
    protocol=(
        f"{contest.PROTOCOL} The relative error is the root mean squared error over the target's "
        "standard deviation. Claims are about its logarithm, so that each table counts alike."
    ),
    function=contest.compete,
    grid=[
        SET_ASIDE | ENTRIES,
        SET_ASIDE | ENTRIES | {"method": contest.CONTROLS},
        SET_ASIDE | ENTRIES | {"method": "boosters-mean", "seeds": contest.FOLDS},
        DEVELOPMENT | ENTRIES,
    ],
    quick=[DEVELOPMENT | ENTRIES | {"dataset": "airfoil", "method": "blend", "seeds": 2}],
    show=["relative_error"],
    timings=["seconds"],
    tolerance=0.02,
    claims=[
        *(claim(f"{WORDS[r]}: the blend has a lower error", r) for r in contest.RIVALS),
        claim(contest.KEEPS_UP, "catboost-tuned", margin=0.01, after_runs=True),
        claim("The blend takes less time than CatBoost", "catboost", measurement="seconds"),
    ],
)
