"""Which of the package's classifiers to try on series with one channel or several."""

from functools import partial
from math import isqrt
from typing import Any

import numpy as np

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch.splits import Patch
from dfresearch_studies.shared import baselines, draws, images

from . import patch_ucr

N_CHANNELS, N_STEPS, N_TRAIN, N_TEST = 3, 100, 150, 600
# Each pattern's height and width. One that can be anywhere is harder to find, so it is higher.
SIMULATED = {"fixed-bump": (1, 3), "moving-bump": (2, 3), "moving-wave": (2, 7)}


def simulate(name: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Give (rows, channels, steps) noise with a pattern, whose channel is the class."""
    rng = np.random.default_rng(seed)
    n = N_TRAIN + N_TEST
    y = np.arange(n) % N_CHANNELS
    X = rng.normal(size=(n, N_CHANNELS, N_STEPS))
    centres = N_STEPS / 2 if name == "fixed-bump" else rng.uniform(10, N_STEPS - 10, (n, 1))
    t = np.arange(N_STEPS) - centres
    height, width = SIMULATED[name]
    wave = np.sin(2 * np.pi * t / 8) if name == "moving-wave" else 1
    X[np.arange(n), y] += height * np.exp(-0.5 * (t / width) ** 2) * wave
    return X, y


def load(name: str, seed: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Give (rows, channels, steps) series, their classes, and how many to train on."""
    if name in SIMULATED:
        return *simulate(name, seed), N_TRAIN
    X, y, n_train = patch_ucr.load(name.removesuffix("-channels"))
    n_channels = 4 if name.endswith("-channels") else 1
    return X.reshape(len(X), -1, n_channels).transpose(0, 2, 1), y, n_train


def make_model(method: str, shape: tuple[int, ...], seed: int) -> Any:
    if method == "image-forest":
        return images.image_forest(seed, shape=None, channel_axis="auto", window=None)
    if method == "patch":
        return baselines.forest(300, seed, Patch(shape, min_size=1, max_size=(1, isqrt(shape[1]))))
    return baselines.baseline(method, 300, seed)


def measure(setting: Setting, seed: int) -> dict[str, float]:
    X, y, n_train = load(setting["dataset"], seed)
    model = make_model(setting["method"], X.shape[1:], seed)
    return {"accuracy": draws.draw_stratified(X, y, n_train, seed).score(model)}


METHODS = ["forest", "extra-trees", "patch", "image-forest"]
on_real = partial(Claim, high="image-forest", where={"dataset": patch_ucr.SERIES})
EXPERIMENT = Experiment(
    name="series-choice",
    protocol=(
        "The seed redraws each UCR problem's split, stratified and with the archive's sizes. The "
        "four channels of Appliances are its cycle of four values. The simulations have 150 "
        "training series of three channels and 100 steps of white noise, in which the class is the "
        "channel that has a bump in the middle, a bump anywhere, or a short wave anywhere. Single "
        "forests have 300 trees, and a patch is 1 to √steps wide within one channel. The image "
        "forest is at its defaults. Its way of reading a few channels was chosen after trials on "
        "Appliances and such simulations, so those four rows may flatter it. The claims were "
        "written before the trials."
    ),
    function=measure,
    grid=[{"method": METHODS, "dataset": [*patch_ucr.SERIES, "ACSF1-channels", *SIMULATED]}],
    quick=[{"method": METHODS, "dataset": "GunPoint", "seeds": 3}],
    tolerance=0.04,  # Principal components depend on the BLAS library, and Coffee tests 28 rows.
    claims=[
        on_real("The image forest beats a plain forest on real series", low="forest"),
        on_real("The image forest beats patch splits on real series", low="patch"),
        Claim(
            "The image forest beats patch splits on a pattern that moves",
            high="image-forest",
            low="patch",
            where={"dataset": "moving-bump"},
        ),
        Claim(
            "Patch splits beat the image forest on a faint pattern that stays in place",
            high="patch",
            low="image-forest",
            where={"dataset": "fixed-bump"},
        ),
    ],
)
