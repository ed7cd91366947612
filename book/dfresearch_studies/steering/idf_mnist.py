"""Utkin's table of gcForest against IDF on MNIST, and what the slide leaves open."""

from functools import partial
from typing import Any

from dfresearch import ImprovedDeepForest, TreeWeights
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import baselines, draws, measures

SLIDE = "Utkin, The Deep Forest and its Modifications (2017)"


def build(setting: Setting, seed: int) -> Any:
    method, n_trees, lam = setting["method"], setting["n_trees"], setting["lam"]
    if method in baselines.PLAIN:
        return baselines.baseline(method, (12 if n_trees <= 100 else 4) * n_trees, seed)
    two_levels = partial(baselines.cascade, n_trees, seed, max_levels=2, patience=None)
    weights = partial(TreeWeights, lam=lam, step="projected", max_iter=2000)
    return {
        "gcforest": baselines.cascade(n_trees, seed),
        "idf": baselines.cascade(n_trees, seed, ImprovedDeepForest, lam="auto", as_printed=False),
        "gcforest-printed": two_levels(cv=None),
        "idf-printed": two_levels(ImprovedDeepForest, lam="auto", as_printed=True),
        "lam-printed": two_levels(ImprovedDeepForest, lam=lam, as_printed=True),
        "lam-training": two_levels(weighting=weights(rows="training")),
        "lam-held-out": two_levels(weighting=weights(rows="held-out")),
        "two-levels": two_levels(),
    }[method]


def measure(setting: Setting, seed: int) -> dict[str, float]:
    X, y, X_test, y_test = draws.draw_standard("mnist", setting["n_train"], seed)
    model = build(setting, seed).fit(X, y)
    shares = model.predict_proba(X_test)
    found = measures.score_shares(shares, model.classes_, y_test, "squared_error")
    if setting["method"] not in baselines.PLAIN:
        found["levels"] = model.n_levels_
        found["share_used"] = measures.share_used(model, setting["n_trees"])
    return found


METHODS = ["gcforest-printed", "idf-printed", "gcforest", "idf", "forest", "extra-trees"]
SWEEPS = ["lam-printed", "lam-training", "lam-held-out"]
SIZES = [300, 500, 1000, 2000]
BETTER = "Tree weights improve accuracy"
by_trees = partial(Claim, by=["n_trees"])
EXPERIMENT = Experiment(
    name="idf-mnist",
    protocol=(
        "The seed draws the training images, and all 10,000 test images are scored. A level has 2 "
        "+ 2 forests. As printed, a cascade has two levels and no folds, and IDF fits its weights "
        "on the training rows with the slide's step. Our defaults have three folds and automatic "
        "depth. λ is rows × trees / 20. The random forest and extra trees have as many trees as a "
        "level: 12 times a forest's (with folds) at 100, and 4 times (without) at 700 and 1,000. "
        "The methods with a stated λ have two levels: as printed, or with folds, like the two "
        "levels with equal weights. The printed methods have 30 seeds, because ten left their "
        "difference open."
    ),
    function=measure,
    grid=[
        {"method": METHODS[:2], "n_train": SIZES, "n_trees": [100, 700, 1000], "seeds": 30},
        {"method": METHODS[2:], "n_train": SIZES, "n_trees": 100, "seeds": 10},
        {"method": SWEEPS, "n_train": 300, "n_trees": 100, "lam": [0, 30, 300, 3000], "seeds": 10},
        {"method": "two-levels", "n_train": 300, "n_trees": 100, "seeds": 10},
        {"method": METHODS[2:], "n_train": SIZES, "n_trees": [700, 1000], "seeds": 3},
    ],
    quick=[{"method": METHODS, "n_train": [300, 500], "n_trees": 100, "seeds": 3}],
    show=["accuracy"],
    tolerance=0.001,  # Under other BLAS kernels, runs agree to rounding.
    answers={"gcF": "gcforest-printed", "IDF": "idf-printed"},
    departures=(
        "The slide states no test set, depth, λ or number of Frank-Wolfe steps. We use the whole "
        "test set, two levels, λ = rows × trees / 20 and 2,000 steps, without scanning. “IDF's "
        "table under other protocols” tries other readings."
    ),
    claims=[
        by_trees(f"{BETTER} (as printed)", "idf-printed", "gcforest-printed", source=SLIDE),
        by_trees(f"{BETTER} (our defaults)", "idf", "gcforest"),
        Claim(
            "More trees help: 700 against 100",
            high={"n_trees": 700},
            low={"n_trees": 100},
            where={"method": "idf-printed"},
            source=f"{SLIDE}, which warns against using fewer",
        ),
        Claim(
            "Folds with automatic depth beat two levels without folds",
            high="gcforest",
            low="gcforest-printed",
            by=["n_train"],
            where={"n_trees": 100},
        ),
    ],
)
