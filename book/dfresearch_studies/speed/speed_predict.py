"""Packed prediction and packed size, against each peer."""

from dfresearch.experiments import Experiment, Setting
from dfresearch_studies.shared import bench

NAMES = ["seconds", "accuracy", "leaves", "row_microseconds", "size_mb"]
RATIOS = {"speedup": "seconds", "row_speedup": "row_microseconds", "shrinkage": "size_mb"}


def measure(setting: Setting, seed: int) -> dict[str, float]:
    rival = {"packed": False} if setting["method"] == "unpacked" else {"library": setting["method"]}
    peer, ours = bench.race(setting, seed, [rival, {}], "predict", seconds=0.5)
    ratios = {ratio: peer[name] / ours[name] for ratio, name in RATIOS.items()}
    return ratios | bench.side_by_side(ours, peer, "peer", NAMES)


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
        *(bench.block(name, PEERS) for name in bench.DATASETS),
        *(bench.block(name, TEXT_PEERS) for name in bench.WITH_TEXT),
        bench.block("continuous", ["tl2cgen"], n_trees=4),  # Its C code is very slow to compile.
    ],
    quick=[{"dataset": "letter", "method": PEERS[0], "n_train": 2000, "n_trees": 10, "seeds": 3}],
    timings=[*RATIOS, *bench.machine_bound("peer", NAMES)],
    show=list(RATIOS),
    columns="measurement",
    digits=1,
)
