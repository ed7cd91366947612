"""A costly miss: the blend's rule of least expected cost against a tuned threshold."""

import numpy as np
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV

from dfresearch import BlendedForestClassifier, ForestClassifier
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import contest

TABLES = ["adult", "german_credit", "haberman", "hypothyroid", "ionosphere", "magic"]
TABLES += ["mammographic", "spambase", "spectf", "wdbc"]
METHODS = ["blend-costs", "blend-threshold", "forest-threshold", "blend"]


def measure(setting: Setting, seed: int) -> dict[str, float]:
    X, y = contest.table(setting["dataset"])
    if y.dtype.kind != "i" or y.max() != 1:
        raise ValueError(f"{setting['dataset']} must have two classes.")
    is_rare = (y == np.bincount(y).argmin()).astype(int)
    costs = np.array([[0, 1], [setting["miss"], 0]])

    def mean_cost(truth: np.ndarray, predicted: np.ndarray) -> float:
        return costs[truth, predicted].mean()

    method = setting["method"]
    model = BlendedForestClassifier(**contest.BLEND, random_state=seed)
    if method == "blend-costs":
        model.set_params(costs=costs)
    if method == "forest-threshold":
        model = ForestClassifier(500, random_state=seed)
    if method.endswith("-threshold"):
        scoring = make_scorer(mean_cost, greater_is_better=False)
        model = TunedThresholdClassifierCV(model, scoring=scoring, cv=5)
    train, test = contest.split(is_rare, setting["max_rows"], seed)
    model.fit(X.iloc[train], is_rare[train])
    cost = mean_cost(is_rare[test], model.predict(X.iloc[test]))
    blind = min(mean_cost(is_rare, np.full_like(is_rare, always)) for always in (0, 1))
    return {"relative_cost": cost / blind}


def claim(text: str, rival: str, margin: float = 0.0) -> Claim:
    return Claim(text, rival, "blend-costs", "relative_cost", across="dataset", margin=margin)


EXPERIMENT = Experiment(
    name="blend-costs",
    protocol=(
        "The folds are dealt as in “The blend on tables of classes”. A false alarm costs 1, and a "
        "miss is to overlook a row of the rarer class. A threshold is tuned for those costs in "
        "five folds of the training rows. The relative cost is over that of the better constant "
        "answer."
    ),
    function=measure,
    grid=[{"dataset": TABLES, "method": METHODS, "miss": 5, "max_rows": 1000}],
    quick=[{"dataset": "haberman", "method": METHODS, "miss": 5, "max_rows": 1000, "seeds": 2}],
    tolerance=0.02,
    claims=[
        claim("Costs do no worse than a tuned threshold, within 0.02", "blend-threshold", 0.02),
        claim("The blend with costs beats a forest with a tuned threshold", "forest-threshold"),
        claim("Costs beat the most probable class", "blend"),
    ],
)
