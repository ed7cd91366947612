"""Would the blend gain from one more member: a random forest with node weights?"""

import numpy as np

from dfresearch import NodeWeights
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import contest
from dfresearch_studies.shared.weight_tasks import goals, plain_forest


def measure(setting: Setting, seed: int) -> dict[str, float]:
    X, y = contest.table(setting["dataset"])
    train, test = contest.split(y, setting["max_rows"], seed)
    blend = contest.fit("blend", X.iloc[train], y[train], seed)
    forest = plain_forest(y, seed).set_params(refinement=NodeWeights()).fit(X.iloc[train], y[train])
    answers = [getattr(m, "predict_proba", m.predict)(X.iloc[test]) for m in (blend, forest)]
    old, new = (own.reshape(len(test), -1) - goals(forest, y[test]) for own in answers)
    errors = {"without": old, "with_nodes": (7 * old + new) / 8}
    return {name: np.log(np.mean(own**2)) for name, own in errors.items()}


EXPERIMENT = Experiment(
    name="blend-nodes",
    protocol=(
        "The set-aside tables are cut to the most rows allowed, and dealt into five folds. The "
        "refined forest gets an equal member's weight, an eighth. In a first trial on these folds, "
        "a learned weight was about that large, and gained nothing."
    ),
    function=measure,
    grid=[{"method": "blend", "dataset": contest.SET_ASIDE, "max_rows": 600, "seeds": 5}],
    quick=[{"method": "blend", "dataset": "servo", "max_rows": 600, "seeds": 2}],
    columns="measurement",
    tolerance=0.02,
    claims=[
        Claim(
            "A refined forest, as an eighth member, lowers the blend's squared error",
            high={"measurement": "without"},
            low={"measurement": "with_nodes"},
            measurement="log_squared_error",
            smallest=0.02,
            after_runs=True,
        )
    ],
)
