"""The CPU time of Shapley values, beside shap's on scikit-learn's forest."""

from sklearn.ensemble import RandomForestClassifier

from dfresearch.experiments import Experiment, Setting
from dfresearch.importance import contributions
from dfresearch_studies.shared import baselines, bench, bench_worker, peers


def measure(setting: Setting, seed: int) -> dict[str, float]:
    X, y, X_test, _ = bench.arrays(setting["dataset"], setting["n_train"], seed)
    shap = peers.library("shap", advice="pip install shap adds it")
    rows = X_test[: setting["n_rows"]]
    ours = baselines.forest(setting["n_trees"], seed).fit(X, y)
    theirs = RandomForestClassifier(setting["n_trees"], random_state=seed).fit(X, y)
    parts = contributions(ours, rows)  # This also loads the compiled code.
    explainer = shap.TreeExplainer(theirs)
    own = bench_worker.timed(contributions, ours, rows)[1]["seconds"]
    peer = bench_worker.timed(explainer.shap_values, rows, check_additivity=False)[1]["seconds"]
    miss = abs(parts.baseline + parts.values.sum(axis=1) - ours.predict_proba(rows)).max()
    return {"seconds": own, "peer_seconds": peer, "speedup": peer / own, "miss": miss}


COMMON = {"method": "forest", "n_train": 3000, "n_trees": 20, "n_rows": 100, "seeds": 3}
EXPERIMENT = Experiment(
    name="speed-shapley",
    protocol="Each library grows its own forest of full trees on the same rows, and explains test "
    "rows on one thread. Fitting and making shap's TreeExplainer are not timed. The miss is the "
    "greatest difference between a row's probability and the sum of our parts.",
    function=measure,
    grid=[{**COMMON, "dataset": ["mnist", "letter", "continuous", "spambase"]}],
    quick=[{**COMMON, "dataset": "spambase", "n_rows": 10}],
    timings=["seconds", "peer_seconds", "speedup", "miss"],
    show=["seconds", "peer_seconds", "speedup"],
    columns="measurement",
    digits=2,
)
