"""Why the blend loses on a table of repeated rows. Added after `blend-classes` showed the loss."""

import numpy as np

from dfresearch import BlendedForestClassifier
from dfresearch.experiments import Experiment, Setting
from dfresearch_studies.shared import contest

METHODS = ["blend", "copies-parted", "forest"]


def measure(setting: Setting, seed: int) -> dict[str, float]:
    X, y = contest.table(setting["dataset"])
    train, test = contest.split(y, contest.MAX_ROWS, seed)
    if setting["method"] == "copies-parted":
        model = BlendedForestClassifier(**contest.BLEND, random_state=seed)
        model.fit(X.iloc[train], y[train], groups=np.arange(len(train)))
    else:
        model = contest.fit(setting["method"], X.iloc[train], y[train], seed)
    is_right = model.predict(X.iloc[test]) == y[test]
    pattern = X.groupby(list(X), dropna=False).ngroup().to_numpy()
    is_new = ~np.isin(pattern[test], pattern[train])
    return {
        "accuracy": is_right.mean(),
        "accuracy_on_new": is_right[is_new].mean(),
        "share_new": is_new.mean(),
    }


EXPERIMENT = Experiment(
    name="blend-copies",
    reproduces="The blended forest on a table whose rows repeat",
    protocol=(
        "The folds are those of blend-classes. A test row is new if no training row has the same "
        "features. With copies parted, each training row is a group of its own."
    ),
    function=measure,
    grid=[{"dataset": "maternal_health", "method": METHODS}],
    show=["accuracy", "accuracy_on_new"],
    cpu_seconds=38,
    tolerance=0.02,
)
