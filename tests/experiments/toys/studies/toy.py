"""A noisy accuracy, with faults that a test switches on through files in $TOY_FOLDER."""

import os
import time
from pathlib import Path

import numpy as np

from dfresearch.experiments import Claim, Experiment, Unavailable


def measure(setting, seed):
    if setting["method"] == "peer":
        raise Unavailable("the peer is not installed")
    folder = Path(os.environ["TOY_FOLDER"])
    with (folder / "calls").open("a") as calls:
        calls.write(f"{os.getpid()}\n")
    if seed == 2:
        for fault in folder.glob("*.fault"):
            try:
                fault.unlink()
            except FileNotFoundError:  # Another worker took it.
                continue
            if fault.stem == "interrupt":
                raise KeyboardInterrupt
            os.kill(os.getpid(), 9)
    luck = np.random.default_rng([seed, setting["n_train"]]).normal(0, 0.005)
    gain = 0.002 * (1 + seed / 10) * setting["strength"] if setting["method"] == "better" else 0
    return {"accuracy": 0.7 + setting["n_train"] / 2000 + luck + gain, "seconds": time.time()}


EXPERIMENT = Experiment(
    name="toy",
    reproduces="A toy's 100% <made-up> table",
    protocol="Noise is shared by the methods.",
    function=measure,
    grid=[
        {"method": "plain", "n_train": [100, 200], "seeds": 5},
        {"method": "better", "n_train": [100, 200], "strength": 1, "seeds": 5},
        {"method": "peer", "n_train": 100, "seeds": 1},
    ],
    quick=[{"method": "plain", "n_train": 100, "seeds": 2}],
    cpu_seconds=2100,
    show=["accuracy"],
    timings=["seconds"],
    answers={"Old": "plain", "New": "better"},
    departures="We have no data.",
    claims=[
        Claim("Better is better", high="better", low="plain"),
        Claim("Plain is better", high="plain", low="better", by=["n_train"]),
        Claim("Plain is no worse", high="plain", low="better", margin=0.01),
        Claim("More data helps", high={"n_train": 200}, low={"n_train": 100}),
        Claim("Size is nothing", {"n_train": 200}, {"n_train": 100}, margin=0.01, equal=True),
    ],
)
