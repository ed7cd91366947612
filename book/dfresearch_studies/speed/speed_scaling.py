"""What ten times the rows cost."""

from dfresearch.experiments import Experiment, Setting
from dfresearch_studies.shared import bench

RATIOS = {"time_ratio": "seconds", "memory_ratio": "added_mib"}


def measure(setting: Setting, seed: int) -> dict[str, float]:
    few, many = bench.race(setting, seed, [{}, {"n_train": 10 * setting["n_train"]}])
    ratios = {ratio: many[name] / few[name] for ratio, name in RATIOS.items() if few.get(name)}
    return ratios | bench.side_by_side(few, many, "tenfold", bench.FIGURES)


EXPERIMENT = Experiment(
    name="speed-scaling",
    protocol=(
        f"A random forest of full trees, on the rows and on ten times as many. {bench.PROTOCOL}"
    ),
    function=measure,
    grid=[
        {"method": "forest", "dataset": name, "n_train": n_train, "n_trees": 10, "seeds": 3}
        for name, n_train in [("mnist", 6000), ("continuous", 10_000)]
    ],
    quick=[{"method": "forest", "dataset": "letter", "n_train": 1600, "n_trees": 25, "seeds": 3}],
    timings=[*RATIOS, *bench.machine_bound("tenfold", bench.FIGURES)],
    show=list(RATIOS),
    columns="measurement",
    digits=1,
)
