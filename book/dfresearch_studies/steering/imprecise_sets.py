"""Tree weights held in an imprecise set, against free weights and equal ones."""

from dfresearch import TreeWeights
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch.weights import ConstantOddsRatio, Contaminated, PariMutuel
from dfresearch_studies.shared import baselines, measures, weight_tasks

SETS = {"contaminated": Contaminated, "odds-ratio": ConstantOddsRatio, "pari-mutuel": PariMutuel}


def measure(setting: Setting, seed: int) -> dict[str, float]:
    method, weighting = setting["method"], None
    if method in (*SETS, "simplex", "penalty"):
        within = SETS[method](setting["epsilon"]) if method in SETS else None
        lam: float | str = "auto" if method == "penalty" else 0.0
        weighting = TreeWeights(lam=lam, within=within, rows="held-out", step="projected")
    model, found = weight_tasks.evaluate(setting, seed, weighting, leaf=1)
    if method not in baselines.PLAIN:
        found["share_used"] = measures.share_used(model, setting["n_trees"])
    return found


SHARED = {"dataset": ["planted", "mnist"], "n_train": 300, "n_trees": 30}
BLOCKS: list[Setting] = [
    {"method": ["unweighted", "simplex", "penalty", "forest", "extra-trees"]},
    {"method": list(SETS), "epsilon": [0.3, 0.8]},
]
EXPERIMENT = Experiment(
    name="imprecise-sets",
    protocol=(
        f"{weight_tasks.TWO_LEVELS} λ is 0, so that only the set holds the weights back, except "
        "for the free weights with a penalty, where it is rows × trees / 20."
    ),
    function=measure,
    grid=[block | SHARED | {"seeds": 20} for block in BLOCKS],
    quick=[block | SHARED | {"dataset": "mnist", "seeds": 3} for block in BLOCKS],
    show=["accuracy"],
    tolerance=0.002,
    columns="dataset",
    claims=[
        Claim(
            f"The {name} set with ε = 0.3 is more accurate than {words}",
            high={"method": name, "epsilon": 0.3},
            low=low,
            by=["dataset"],
        )
        for low, words in (("simplex", "the whole simplex"), ("unweighted", "equal weights"))
        for name in SETS
    ],
)
