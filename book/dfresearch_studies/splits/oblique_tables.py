"""Axis-aligned, dense oblique and sparse oblique forests on real tables."""

from functools import partial

import numpy as np

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import draws

from .oblique_simulations import RIVALS, TALK, blocks, make_forest


def measure(setting: Setting, seed: int) -> dict[str, float]:
    X, y, X_test, y_test = draws.draw_table(setting["dataset"], setting["n_train"], 1000, seed)
    rng, n_noise = np.random.default_rng([seed, 1]), setting.get("n_noise", 0)
    X, X_test = (np.hstack([rows, rng.normal(size=(len(rows), n_noise))]) for rows in (X, X_test))
    forest = make_forest(setting, X.shape[1], seed)
    return {"accuracy": forest.fit(X, y).score(X_test, y_test)}


TABLES = ["balance_scale", "glass", "ionosphere", "libras", "magic", "optdigits", "pendigits"]
TABLES += ["satellite", "sonar", "spambase", "wdbc", "wine"]


def grid(seeds: int, tables: list[str]) -> list[Setting]:
    found = []
    for name in tables:
        n_train = min(500, 2 * len(draws.numeric_table(name)[1]) // 3)
        found += blocks(seeds, dataset=name, n_train=n_train, candidates="sqrt")
    return found


claim = partial(Claim, high="sparse", source=TALK)
EXPERIMENT = Experiment(
    name="oblique-tables",
    protocol=(
        "The seed draws 500 training rows, or two thirds of a smaller table, and up to 1,000 "
        "others for testing. Every forest has the package's default settings; nothing is tuned."
    ),
    function=measure,
    grid=grid(10, TABLES),
    quick=grid(3, ["sonar", "wdbc"]),
    claims=[
        claim(f"Sparse splits are more accurate than {words} ones on real tables", low=rival)
        for rival, words in RIVALS.items()
    ],
)
