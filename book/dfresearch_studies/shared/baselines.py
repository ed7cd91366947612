"""The plain forests that experiments compare with, with their arguments spelled out."""

from typing import Any

from dfresearch import ForestClassifier
from dfresearch.splits import Axis, CompletelyRandom


def forest(n_trees: int, seed: int, splits: Any = None, **changes: Any) -> ForestClassifier:
    """Give a random forest, or one with these splits. Random thresholds go without bootstrap."""
    splits = splits or Axis("best")
    return ForestClassifier(
        n_trees,
        splits,
        bootstrap=getattr(splits, "threshold", "random") == "best",
        max_features="sqrt",
        min_samples_leaf=1,
        max_depth=None,
        voting="soft",
        random_state=seed,
    ).set_params(**changes)


def baseline(method: str, n_trees: int, seed: int) -> ForestClassifier:
    """Give the method "forest" or "extra-trees"."""
    return forest(n_trees, seed, Axis({"forest": "best", "extra-trees": "random"}[method]))


def gcforest_level(n_trees: int, seed: int) -> list[ForestClassifier]:
    """Give a level as Zhou and Feng have it: four completely random forests and four random."""
    return 4 * [forest(n_trees, seed, CompletelyRandom()), forest(n_trees, seed)]
