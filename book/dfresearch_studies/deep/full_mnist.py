"""The image forest on all of MNIST, with its time and peak memory, in a process of its own."""

from dfresearch import checks
from dfresearch.experiments import Experiment, Setting
from dfresearch_studies.shared import draws, images, measures, peers


def work(setting: Setting, seed: int) -> dict[str, float]:
    split = draws.draw_standard("mnist", setting["n_train"], seed)
    found = measures.accuracy_and_seconds(images.image_forest(seed, shift=0), split)
    return found | measures.peak_gib()


def measure(setting: Setting, seed: int) -> dict[str, float]:
    checks.count("n_train", setting["n_train"], most=60_000)
    return peers.in_fresh_process(work, setting, seed)


EXPERIMENT = Experiment(
    name="full-mnist",
    protocol=(
        "ImageForestClassifier at its defaults but without shifted copies, on the standard split. "
        "The time is to fit and score on one thread. The peak is the resident size of a fresh "
        "process, data included (Linux only)."
    ),
    function=measure,
    grid=[{"method": "no-shifts", "n_train": 60000, "seeds": 1}],
    quick=[{"method": "no-shifts", "n_train": 300, "seeds": 1}],
    tolerance={"accuracy": 0.005},  # Principal components depend on the BLAS library's sums.
    timings=["seconds", "peak_gib"],
    columns="measurement",
    digits=4,
)
