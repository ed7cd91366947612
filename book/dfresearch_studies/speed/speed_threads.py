"""Two threads against one. This needs wall time, and so a machine that is doing nothing else."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

from dfresearch.experiments import Experiment, Setting
from dfresearch_studies.shared import bench, bench_worker

NAMES = ["wall", "peak_mib", "added_mib", "accuracy"]


def _hash(n_threads: int) -> None:
    """Do work that shares nothing and releases the GIL, so that only cores can limit it."""
    # It lasts about as long as a fit. A much shorter control scaled worse than the fit itself.
    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(lambda key: hashlib.pbkdf2_hmac("sha256", key, b"", 500_000), 8 * [b"key"]))


def measure(setting: Setting, seed: int) -> dict[str, float]:
    control: dict[int, list[float]] = {1: [], 2: []}

    def time_control() -> None:
        for n_threads, times in control.items():
            times.append(bench_worker.timed(_hash, n_threads)[1]["wall"])

    one, two = bench.race(setting, seed, [{}, {"n_jobs": 2}], seconds=3.5, between=time_control)
    ratios = {"speedup": one["wall"] / two["wall"], "control": min(control[1]) / min(control[2])}
    # A lone thread that had to wait for a core would make two threads look better than they are.
    ratios["core_share"] = one["seconds"] / one["wall"]
    return ratios | bench.side_by_side(one, two, "two", NAMES)


SETTING = {"method": "forest", "dataset": "mnist", "seeds": 3}
EXPERIMENT = Experiment(
    name="speed-threads",
    protocol=(
        "A random forest of full trees. The control is hashing, whose speed-up nears 2 only if "
        "two cores are free. The share of a core is one thread's CPU time over its time by the "
        f"clock, and nears 1 only if nothing competes with it. {bench.PROTOCOL}"
    ),
    function=measure,
    grid=[SETTING | {"n_train": 10_000, "n_trees": 100}],
    quick=[SETTING | {"n_train": 2000, "n_trees": 20}],
    timings=["speedup", "control", "core_share", *bench.machine_bound("two", NAMES)],
    show=["speedup", "control", "core_share"],
    columns="measurement",
    digits=2,
)
