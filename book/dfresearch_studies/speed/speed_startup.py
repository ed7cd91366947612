"""How long a new process takes to its first prediction, with and without compiled kernels."""

import tempfile
import time

from dfresearch.experiments import Experiment, Setting
from dfresearch_studies.shared import peers

DATA = "import numpy as np; X = np.random.default_rng({seed}).random((100, 4)); y = X[:, 0] > 0.5\n"
FOREST = "from dfresearch import *; pack(ForestClassifier(10).fit(X, y)).predict(X)"
PEER = "from sklearn.ensemble import RandomForestClassifier as F; F(10).fit(X, y).predict(X)"


def _process(script: str, cache: str) -> tuple[float, float, str]:
    """Give a new process's CPU time, wall time and messages."""
    script += "\nimport time; print(time.process_time())"  # Windows hides it from a parent.
    start = time.perf_counter()
    done = peers.run(peers.OURS, ["-c", script], NUMBA_CACHE_DIR=cache)
    return float(done.stdout), time.perf_counter() - start, done.stderr


def measure(setting: Setting, seed: int) -> dict[str, float]:
    data = DATA.format(seed=seed)
    with tempfile.TemporaryDirectory() as cache:
        first = _process(data + FOREST, cache)
        rounds = [[_process(data + fit, cache) for fit in (FOREST, PEER)] for _ in range(2)]
    later, peer = (min(times) for times in zip(*rounds, strict=True))
    return {
        "first_seconds": first[0],
        "later_seconds": later[0],
        "peer_seconds": peer[0],
        "first_wall": first[1],
        "later_wall": later[1],
        "first_announced": int("compiling" in first[2]),
        "later_announced": int("compiling" in later[2]),
    }


SHOW = ["first_seconds", "later_seconds", "peer_seconds"]
EXPERIMENT = Experiment(
    name="speed-startup",
    protocol=(
        "A new process imports the package, fits ten trees to 100 rows, packs them and predicts. "
        "The first has an empty numba cache, which later ones reuse. The peer is scikit-learn's "
        "random forest. Later processes and the peer keep the better of two tries."
    ),
    function=measure,
    grid=[{"method": "forest", "seeds": 3}],
    quick=[{"method": "forest", "seeds": 1}],
    timings=[*SHOW, "first_wall", "later_wall"],
    show=SHOW,
    columns="measurement",
    digits=1,
)
