"""The peak memory of every MNIST image's nearest proximities, in a process of its own."""

from dfresearch import checks, datasets
from dfresearch.experiments import Experiment, Setting, Unavailable
from dfresearch.proximity import proximities
from dfresearch_studies.shared import baselines, bench_worker, measures, peers


def work(setting: Setting, seed: int) -> dict[str, float]:
    data = datasets.load_mnist()
    X, y = data.X[: setting["n_train"]], data.y[: setting["n_train"]]
    model = baselines.forest(setting["n_trees"], seed).fit(X, y)
    options = {"kind": setting["method"], "n_neighbors": setting["n_neighbors"]}
    near, clock = bench_worker.timed(proximities, model, X, **options)
    found = measures.peak_gib() | {"proximity_seconds": clock["seconds"]}
    return found | {"dense_gib": 8 * len(X) ** 2 / 2**30, "entries": near.nnz}


def measure(setting: Setting, seed: int) -> dict[str, float]:
    checks.count("n_train", setting["n_train"], most=60_000)
    checks.count("n_neighbors", setting["n_neighbors"], most=setting["n_train"] - 1)
    if not measures.peak_gib():
        raise Unavailable("peak memory is read from Linux's /proc")
    return peers.in_fresh_process(work, setting, seed)


COMMON = {"n_trees": 100, "n_neighbors": 50, "seeds": 1}
EXPERIMENT = Experiment(
    name="memory-proximities",
    protocol="A fresh process loads MNIST, fits a forest to the images and keeps each one's "
    "nearest proximities. The peak is the resident size of the whole process, fitting included; "
    "the CPU time is that of the proximities alone. The dense matrix would be in float64.",
    function=measure,
    grid=[{"method": ["gap", "classic"], "n_train": 60000, **COMMON}],
    quick=[{"method": "gap", "n_train": 1000, **COMMON}],
    timings=["peak_gib", "proximity_seconds"],
    show=["peak_gib", "dense_gib", "proximity_seconds"],
    columns="measurement",
    digits=2,
)
