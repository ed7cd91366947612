"""Axis-aligned, dense oblique and sparse oblique forests on real tables."""

from collections.abc import Iterable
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


N_TRAIN = {
    "balance_scale": 416,
    "glass": 142,
    "ionosphere": 234,
    "libras": 240,
    "magic": 500,
    "optdigits": 500,
    "pendigits": 500,
    "satellite": 500,
    "sonar": 138,
    "spambase": 500,
    "wdbc": 379,
    "wine": 118,
}


def grid(seeds: int, tables: Iterable[str]) -> list[Setting]:
    found = []
    for name in tables:
        found += blocks(seeds, dataset=name, n_train=N_TRAIN[name], candidates="sqrt")
    return found


claim = partial(Claim, high="sparse", source=TALK)
EXPERIMENT = Experiment(
    name="oblique-tables",
    protocol=(
        "The seed draws 500 training rows, or two thirds of a smaller table, and up to 1,000 "
        "others for testing. Every forest has the package's default settings; nothing is tuned."
    ),
    function=measure,
    grid=grid(10, N_TRAIN),
    quick=grid(3, ["sonar", "wdbc"]),
    show=["accuracy"],
    claims=[
        claim(f"Sparse splits are more accurate than {words} ones on real tables", low=rival)
        for rival, words in RIVALS.items()
    ],
)
