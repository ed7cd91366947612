"""How long a new process takes to its first prediction, with and without compiled kernels."""

import tempfile

from dfresearch.experiments import Experiment, Setting
from dfresearch_studies.shared import bench_worker, peers

DATA = "import numpy as np; X = np.random.default_rng({seed}).random((100, 4)); y = X[:, 0] > 0.5\n"
FOREST = "from dfresearch import *; pack(ForestClassifier(10).fit(X, y)).predict(X)"
PEER = "from sklearn.ensemble import RandomForestClassifier as F; F(10).fit(X, y).predict(X)"


def _process(script: str, cache: str) -> dict[str, float]:
    """Give a new process's CPU time and wall time, and whether it said that it was compiling."""
    script += "\nimport time; print(time.process_time())"  # Windows hides it from a parent.
    done, clock = bench_worker.timed(peers.run, script, NUMBA_CACHE_DIR=cache)
    return clock | {"seconds": float(done.stdout), "announced": int("compiling" in done.stderr)}


def measure(setting: Setting, seed: int) -> dict[str, float]:
    data = DATA.format(seed=seed)
    with tempfile.TemporaryDirectory() as cache:
        first = _process(data + FOREST, cache)
        rounds = [[_process(data + fit, cache) for fit in (FOREST, PEER)] for _ in range(2)]
    later, peer = (min(tries, key=lambda t: t["seconds"]) for tries in zip(*rounds, strict=True))
    found = {f"first_{name}": figure for name, figure in first.items()}
    found |= {f"later_{name}": figure for name, figure in later.items()}
    return found | {"peer_seconds": peer["seconds"]}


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
