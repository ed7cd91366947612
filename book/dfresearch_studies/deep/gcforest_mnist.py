"""gcForest with its authors' three window sizes, which the levels read in turn or all at once."""

from itertools import cycle, islice

import numpy as np

from dfresearch import DeepForestClassifier
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import baselines, draws, images

METHODS = ["cycled", "concatenated"]
MOST_LEVELS = 12
PATIENCE = 3  # So that every window size gets another turn.

View = tuple[np.ndarray, np.ndarray]  # The same columns of the training rows and of the new ones.


def cycled_cascade(
    views: list[View], y: np.ndarray, level: DeepForestClassifier
) -> tuple[np.ndarray, int]:
    """Grow levels that read the views in turn. Give the best level's answers, and its number."""
    passed_on, passed_on_new = (rows[:, :0] for rows in views[0])
    scores, answers = [], []
    for X, X_new in islice(cycle(views), MOST_LEVELS):
        passed_on = level.fit_transform(np.hstack([X, passed_on], dtype=np.float32), y)
        passed_on_new = level.transform(np.hstack([X_new, passed_on_new], dtype=np.float32))
        votes = passed_on_new.reshape(len(X_new), -1, len(level.classes_)).mean(axis=1)
        answers.append(level.classes_[votes.argmax(axis=1)])
        scores.append(level.level_scores_[0])
        best = int(np.argmax(scores))
        if len(scores) > best + PATIENCE:
            break
    return answers[best], best + 1


def measure(setting: Setting, seed: int) -> dict[str, float]:
    X, y, X_test, y_test = draws.draw_standard("mnist", setting["n_train"], seed)
    scanning = images.scanner(seed, windows=[7, 10, 13], min_samples_leaf=10, max_windows=300_000)
    maps, new_maps = scanning.fit_transform(X, y), scanning.transform(X_test)
    ends = np.cumsum([np.prod(shape) for shape in scanning.map_shapes_])
    cuts = list(ends[:-1]) if setting["method"] == "cycled" else []
    views = list(zip(np.hsplit(maps, cuts), np.hsplit(new_maps, cuts), strict=True))
    forests = baselines.gcforest_level(setting["n_trees"], seed)
    level = baselines.cascade(forests, seed, max_levels=1)
    answers, n_levels = cycled_cascade(views, y, level)
    return {"accuracy": np.mean(answers == y_test), "levels": n_levels}


SHARED = {"method": METHODS, "n_trees": 25}
EXPERIMENT = Experiment(
    name="gcforest-mnist",
    protocol=(
        "The seed draws the training images, and all 10,000 test images are scored. Windows of 7, "
        "10 and 13 pixels are scanned with stride 2, leaves of at least 10 and 2 × 2 pooling, as "
        "in the authors' code. A level has four completely random and four random forests, in "
        "three folds. Growth stops at 12 levels, or after three that do not raise the out-of-fold "
        "accuracy."
    ),
    function=measure,
    grid=[
        {**SHARED, "n_train": 1000, "seeds": 10},
        {**SHARED, "n_train": [10_000, 60_000], "seeds": 1},
    ],
    quick=[{**SHARED, "n_train": 100, "n_trees": 5, "seeds": 1}],
    show=["accuracy"],
    columns="n_train",
    digits=4,
    departures=(
        "The paper has 500 trees a forest. Our scanning forests have 20 trees a fold, and each "
        "grows on at most 300,000 windows."
    ),
    claims=[
        Claim(
            "Levels that read the window sizes in turn beat levels that read them all",
            high="cycled",
            low="concatenated",
            where={"n_train": 1000},
        )
    ],
)
