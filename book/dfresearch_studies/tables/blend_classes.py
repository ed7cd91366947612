"""The blended forest against boosting, an SVM and plain forests, on tables of classes."""

from functools import partial

from dfresearch import datasets
from dfresearch.experiments import Claim, Experiment
from dfresearch_studies import catalogue
from dfresearch_studies.shared import contest

SET_ASIDE = {"tables": "set-aside", "dataset": datasets.list_set_aside("classification")}
# Default CatBoost needs over 20 minutes for one fit to soybean, with its 19 classes.
BUNDLED = [name for name in [*datasets.list_uci(), *contest.NAMED] if name != "soybean"]
DEVELOPMENT = {"tables": "development", "dataset": BUNDLED}
SIZE = {"max_rows": contest.MAX_ROWS}
WORDS = catalogue.labels("blend-classes")
claim = partial(Claim, where={"tables": "set-aside"})
EXPERIMENT = Experiment(
    name="blend-classes",
    protocol=contest.PROTOCOL,
    function=contest.compete,
    grid=[
        SET_ASIDE | {"method": contest.UNTUNED + contest.TUNED + contest.CONTROLS} | SIZE,
        SET_ASIDE | {"method": "boosters-mean", "seeds": 2} | SIZE,
        DEVELOPMENT | {"method": [*contest.UNTUNED, "svm"], "seeds": 2} | SIZE,
    ],
    quick=[DEVELOPMENT | {"dataset": "glass", "method": ["blend", "forest"], "seeds": 2} | SIZE],
    show=["accuracy"],
    timings=["seconds"],
    tolerance=0.02,
    departures="The claims are older than the rule for rows that come again, which we designed "
    "after a loss on Maternal health. Without it, the lead over default boosting is not clear, "
    "and of the aims fixed before the design the blend met only those for regression and time. "
    "The development tables shaped the design, so they flatter the blend.",
    claims=[
        *(claim(f"{WORDS[r]}: the blend is more accurate", "blend", r) for r in contest.RIVALS),
        *(
            claim(f"{WORDS[r]}: the blend has a lower Brier score", r, "blend", "brier")
            for r in contest.RIVALS
        ),
        claim(contest.KEEPS_UP, "blend", "catboost-tuned", margin=0.005, after_runs=True),
        claim("The blend takes less time than CatBoost", "catboost", "blend", "seconds"),
    ],
)
