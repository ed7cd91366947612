"""The forests and cascades that experiments start from, with their arguments spelled out."""

from typing import Any

from dfresearch import DeepForestClassifier, ForestClassifier, TransferDeepForest
from dfresearch.splits import Axis, CompletelyRandom

TREES: dict[str, Any] = {"max_features": "sqrt", "min_samples_leaf": 1}
PLAIN = {"forest": "best", "extra-trees": "random"}  # Their thresholds.


def forest(n_trees: int, seed: int, splits: Any = None, **changes: Any) -> ForestClassifier:
    """Give a random forest, or one with these splits. Random thresholds go without bootstrap."""
    splits = splits or Axis("best")
    bootstrap = getattr(splits, "threshold", "random") == "best"
    model = ForestClassifier(n_trees, splits, bootstrap=bootstrap, max_depth=None, voting="soft")
    return model.set_params(**TREES | changes, random_state=seed)


def baseline(method: str, n_trees: int, seed: int) -> ForestClassifier:
    """Give the method "forest" or "extra-trees"."""
    return forest(n_trees, seed, Axis(PLAIN[method]))


def gcforest_level(n_trees: int, seed: int) -> list[ForestClassifier]:
    """Give a level as Zhou and Feng have it: four completely random forests and four random."""
    return 4 * [forest(n_trees, seed, CompletelyRandom()), forest(n_trees, seed)]


def cascade(level: int | list, seed: int, kind: Any = DeepForestClassifier, **changes: Any) -> Any:
    """Give a cascade in three folds, which grows until a level fails to help.

    ``level`` lists the forests of a level, or is the number of trees in each of the usual 2 + 2.
    """
    model = kind(forests=level) if isinstance(level, list) else kind(level, Axis("best"))
    model.set_params(cv=3, max_levels=20, patience=1, random_state=seed, **TREES)
    return model.set_params(**changes)


def adapting_cascade(n_trees: int, seed: int, **changes: Any) -> TransferDeepForest:
    """Give our recipe for transfer. Its splits are axis-aligned, but in one forest for images."""
    model = TransferDeepForest(n_trees, splits=None, cv=3, max_levels=1, **TREES)
    model.set_params(align="auto", n_rounds=8, smooth=True, balance=0.8, edges=True, loss=None)
    return model.set_params(random_state=seed, **changes)
