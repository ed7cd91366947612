"""Fitting forests and cascades, against each peer that has the same model."""

from dfresearch import checks
from dfresearch.experiments import Experiment, Setting
from dfresearch_studies.shared import bench


def measure(setting: Setting, seed: int) -> dict[str, float]:
    # A peer would otherwise fit the model that it has, under the name of one that it lacks.
    models = {each["model"] for each in EXPERIMENT.grid if setting["method"] in each["method"]}
    checks.choice(f"The model of {setting['method']}", setting["model"], sorted(models))
    if setting["model"] == "patch":
        checks.choice("The dataset of patch", setting["dataset"], ["mnist"])
    peer, ours = bench.race(setting, seed, [{"library": setting["method"]}, {}])
    speedup = peer["seconds"] / ours["seconds"]
    return {"speedup": speedup} | bench.side_by_side(ours, peer, "peer", bench.FIGURES)


def block(model: str, peers: list[str], dataset: str, n_trees: int = 20) -> Setting:
    return {"model": model} | bench.block(dataset, peers, n_trees)


AXIS = ["scikit-learn", "onedal", "ranger", "ydf"]
EXPERIMENT = Experiment(
    name="speed-fit",
    protocol=(
        "One thread, full trees on bootstrap samples, √p candidates, or all p in regression. "
        "scikit-learn and oneDAL get text through an OrdinalEncoder. Sparse projections have two "
        "unscaled features on average, and patches sides of 1 to 3. With scaled oblique splits "
        "ours scales the features, as by default; the peer cannot. A cascade has two levels of "
        f"two random forests and two of extra trees, with out-of-bag vectors. {bench.PROTOCOL}"
    ),
    function=measure,
    grid=[
        *(block("axis", AXIS, name) for name in [*bench.DATASETS, *bench.WITH_TEXT]),
        block("axis", AXIS, "spambase", n_trees=100),
        block("axis", AXIS, "regression", n_trees=5),
        block("axis", ["onedal"], "million", n_trees=2),
        *(block("sparse-oblique", ["treeple", "ydf"], name, n_trees=10) for name in bench.DATASETS),
        block("scaled-oblique", ["treeple"], "letter", n_trees=10),
        block("patch", ["treeple"], "mnist", n_trees=10),
        block("cascade", ["df21"], "mnist", n_trees=40) | {"n_train": 2000},
        block("cascade", ["df21"], "letter", n_trees=40),
    ],
    quick=[block("axis", ["scikit-learn"], "letter", n_trees=10) | {"n_train": 2000}],
    timings=["speedup", *bench.machine_bound("peer", bench.FIGURES)],
    show=["speedup"],
    digits=1,
)
