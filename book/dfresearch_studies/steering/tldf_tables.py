"""Transfer between two parts of a table, which differ in a known way."""

from functools import partial
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.datasets import make_moons

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.forests import bagging_variance
from dfresearch_studies.shared import baselines, draws

# Every bundled UCI table of 500 rows or more that is numeric and complete, but for optdigits.
TABLES = sorted(set(bagging_variance.TABLES) - {"optdigits"})
SHIFTS = ["none", "selection", "drift"]
HARDER = ["cut", "classes", "slight-drift"]  # To test the check for drift, as do the next.
NUMBERED = {"numbered-selection": "selection", "numbered-drift": "drift"}
N_ROWS = 600  # in both domains together
# How each variant of the adapting cascade departs from the default.
VARIANTS: dict[str, dict[str, Any]] = {
    "aligned-only": {"align": True, "n_rounds": None},
    "guesses-only": {"align": False, "balance": 0},
    "always-aligned": {"align": True},
    "default": {},
}


def domains(name: str, shift: str, seed: int) -> draws.Split:
    """Give the source and the target with their labels. Only the shift "classes" reads those."""
    if shift in NUMBERED:
        X, y, Z, truth = domains(name, NUMBERED[shift], seed)
        numbers = np.arange(len(y) + len(truth))
        return draws.Split(np.c_[X, numbers[: len(y)]], y, np.c_[Z, numbers[len(y) :]], truth)
    rng = np.random.default_rng(seed)
    moons = make_moons(N_ROWS, noise=0.1, random_state=seed)
    X, y = moons if name == "moons" else draws.numeric_table(name)
    rows = rng.permutation(len(y))[:N_ROWS]
    X, y = X[rows], y[rows]
    centre, spread = X.mean(axis=0), X.std(axis=0)
    target = np.arange(len(y)) % 2 == 1
    if shift == "selection":
        standard = (X - centre) / np.where(spread > 0, spread, 1)
        component = np.linalg.svd(standard, full_matrices=False)[2][0]
        # The sign of a component and the last digits of its scores depend on the BLAS.
        component *= np.sign(component @ rng.normal(size=len(component)))
        target = rng.random(len(y)) < rankdata((standard @ component).round(8)) / (len(y) + 1)
    elif shift == "cut":
        column = X[:, rng.choice(np.flatnonzero(spread > 0))] * rng.choice([-1, 1])
        target = rankdata(column, "ordinal") > len(y) / 2
    elif shift == "classes":
        target = rng.random(len(y)) < rng.permutation(np.linspace(0.15, 0.85, y.max() + 1))[y]
    elif shift in ("drift", "slight-drift"):
        X[target] += (1 if shift == "drift" else 0.4) * spread * rng.normal(size=len(spread))
    elif shift == "rotation":
        cos, sin = np.cos(np.pi / 6), np.sin(np.pi / 6)
        X[target] = centre + (X[target] - centre) @ np.array([[cos, sin], [-sin, cos]])
    return draws.Split(X[~target], y[~target], X[target], y[target])


def measure(setting: Setting, seed: int) -> dict[str, float]:
    method, n_trees = setting["method"], setting["n_trees"]
    X, y, Z, truth = domains(setting["dataset"], setting["shift"], seed)
    if method == "forest":
        model: Any = baselines.baseline(method, 12 * n_trees, seed).fit(X, y)
    elif method == "cascade":
        model = baselines.cascade(n_trees, seed, max_levels=1).fit(X, y)
    else:
        model = baselines.adapting_cascade(n_trees, seed, shape=None, **VARIANTS[method])
        model.fit(X, y, X_target=Z)
    # How far the class shares moved: the part of the target that would have to change its class.
    gaps = [np.mean(y == label) - np.mean(truth == label) for label in np.union1d(y, truth)]
    found = {"drifted": int(model.drifted_)} if method == "default" else {}
    return {"accuracy": model.score(Z, truth), "share_gap": np.abs(gaps).sum() / 2, **found}


SHARED = {"method": ["forest", "cascade", *VARIANTS], "n_trees": 50, "seeds": 10}
COMPARED = ["cascade", "always-aligned", "default"]
claim = partial(Claim, where={"shift": SHIFTS}, by=["shift"], across="dataset")
keeps_up = partial(claim, high="default", margin=0.02)
EXPERIMENT = Experiment(
    name="tldf-tables",
    protocol=(
        "The seed draws up to 600 rows and parts them into a source and a target, at random unless "
        "the shift says how. Drift adds one constant to each target column, drawn from a normal "
        "distribution with the column's standard deviation, and slight drift 0.4 times that. "
        "Rotation turns the target by 30°. Under selection, a row joins the target with "
        "probability equal to its quantile along the first principal component of the standardised "
        "columns. A cut parts the rows at the median of a random column. With class shares, each "
        "class has its own chance of joining the target, from 0.15 to 0.85. Numbered rows have a "
        "column that counts the source's rows and then the target's. All target rows are seen "
        "without labels, then scored. The random forest and the cascade see only the source. Our "
        "recipe is TransferDeepForest. Aligning alone has n_rounds=None, and self-training alone "
        "balance=0. Every cascade has one level, and every model keeps 12 times a forest's trees. "
        "The check for drift was fitted to other tables and to simulations, with these kinds of "
        "shift among others, and was mended after false alarms here on Balance scale and the MAGIC "
        "telescope."
    ),
    function=measure,
    grid=[
        {**SHARED, "shift": SHIFTS, "dataset": TABLES},
        {**SHARED, "method": COMPARED, "shift": HARDER, "dataset": TABLES},
        {**SHARED, "method": ["cascade", "default"], "shift": [*NUMBERED], "dataset": TABLES},
        {**SHARED, "shift": "rotation", "dataset": "moons"},
    ],
    quick=[{**SHARED, "shift": SHIFTS, "dataset": "wdbc", "seeds": 3}],
    show=["accuracy"],
    tolerance={"accuracy": 0.005},  # Another BLAS might swap two neighbours.
    claims=[
        claim("Always adapting beats a source-only cascade on tables", "always-aligned", "cascade"),
        claim("Guessed labels add to alignment on tables", "always-aligned", "aligned-only"),
        keeps_up(
            "Our recipe is at most two points below a source-only cascade",
            low="cascade",
            where={"shift": [*SHIFTS, *HARDER, *NUMBERED]},
        ),
        keeps_up(
            "Under drift our recipe is at most two points below always aligning",
            low="always-aligned",
            where={"shift": ["drift", "slight-drift"]},
        ),
    ],
)
