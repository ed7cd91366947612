"""Packed prediction and packed size, against each peer."""

from dfresearch.experiments import Experiment, Setting
from dfresearch_studies.shared import bench, bench_data

NAMES = ["seconds", "accuracy", "leaves", "row_microseconds", "size_mb"]
RATIOS = {"speedup": "seconds", "row_speedup": "row_microseconds", "shrinkage": "size_mb"}


def measure(setting: Setting, seed: int) -> dict[str, float]:
    contestants = [{"library": setting["method"]}, {}]
    if setting["method"] == "unpacked":
        contestants[0] = {"packed": False}
    peer, ours = bench.race(setting, seed, contestants, "predict", seconds=0.5)
    ratios = {ratio: peer[name] / ours[name] for ratio, name in RATIOS.items()}
    return ratios | bench.side_by_side(ours, peer, "peer", NAMES)


def _block(dataset: str, peers: list[str], n_trees: int = 20) -> Setting:
    sizes = {"n_train": bench_data.ROWS[dataset], "n_trees": n_trees, "seeds": 3}
    return {"dataset": dataset, "method": peers} | sizes


PEERS = ["scikit-learn", "ydf", "onnxruntime", "onedal", "unpacked"]
TEXT_PEERS = ["scikit-learn", "ydf", "onnxruntime", "onedal", "ranger"]
EXPERIMENT = Experiment(
    name="speed-predict",
    protocol=(
        "Each library fits and saves a random forest of full trees; ONNX Runtime and TL2cgen get "
        "scikit-learn's, and the unpacked forest is ours. For text, scikit-learn and oneDAL get "
        "an OrdinalEncoder, which ONNX Runtime runs inside its graph. The saved forest is loaded, "
        "and gives probabilities on one thread, for 10,000 test rows at once (fewer recur) and "
        f"for different rows one at a time. {bench.PROTOCOL}"
    ),
    function=measure,
    grid=[
        *(_block(name, PEERS) for name in bench_data.DATASETS),
        *(_block(name, TEXT_PEERS) for name in bench_data.WITH_TEXT),
        _block("continuous", ["tl2cgen"], n_trees=4),  # Its C code is very slow to compile.
    ],
    quick=[{"dataset": "letter", "method": PEERS[0], "n_train": 2000, "n_trees": 10, "seeds": 3}],
    timings=[*RATIOS, *bench.machine_bound("peer", NAMES)],
    show=list(RATIOS),
    columns="measurement",
    digits=1,
)
