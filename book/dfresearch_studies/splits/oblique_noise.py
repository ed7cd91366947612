"""Axis-aligned, dense oblique and sparse oblique forests on real tables, with noise added."""

from functools import partial

from dfresearch.experiments import Claim, Experiment

from .oblique_tables import TABLES, grid, measure

claim = partial(Claim, high="sparse", by=["n_noise"], source="The abstract of Tomita et al.")
EXPERIMENT = Experiment(
    name="oblique-noise",
    protocol="The draws and forests of “Oblique splits on real tables”, with columns of normal "
    "noise added. A node tries √p candidates, where p counts the noise too. Nothing is tuned.",
    function=measure,
    grid=[block | {"n_noise": [30, 300]} for block in grid(10, TABLES)],
    quick=[block | {"n_noise": 30} for block in grid(3, ["sonar", "wdbc"])],
    departures="We read only the paper's abstract. The tables, the noise and the margin are ours.",
    claims=[
        claim("With noise, sparse splits beat dense ones", low="dense", smallest=0.01),
        claim(
            "With noise, sparse splits are at most a point behind axis-aligned ones",
            low="axis",
            margin=0.01,
        ),
    ],
)
