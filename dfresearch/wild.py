"""Wild targets: those that lie far from all the rest.

One of them would outweigh all others in the squared errors that choose levels and weights, and
pass from level to level into every prediction. So such models learn from clipped targets.
"""

from dataclasses import replace
from math import ceil

import numpy as np

from .base import Array, Rng
from .folds import make_folds
from .forest import Recipe, Rows
from .trees.predict import mean_vote
from .trees.storage import Trees

WILD = 3  # A target is wild if it lies beyond the middle 90% by this many times their range.
MISTAKE = 10  # It is a mistake if it lies this many times as far out as 99% of the values.
N_FOLDS = 3


def clip_wild(rows: Rows) -> Rows:
    """Clip the wild targets, and spread what a heavy tail loses by that over all rows."""
    clipped, lost = _clip(rows)
    return replace(rows, y=clipped + lost)


def split_off_wild(
    rows: Rows, n_estimators: int, n_jobs: int | None, rng: Rng
) -> tuple[Rows, Trees | None]:
    """As `clip_wild`, but leave as much of the excess as can be predicted to a forest."""
    clipped, lost = _clip(rows)
    if np.array_equal(clipped, rows.y):
        return rows, None
    excess = replace(rows, y=rows.y - clipped)
    recipe = Recipe(n_estimators, max_features=None, bootstrap=True, n_jobs=n_jobs)
    share = _predictable_share(excess, recipe, rng)
    trees = recipe.grow(excess.relabel(y=share * excess.y), rng).trees if share else None
    return replace(rows, y=clipped + (1 - share) * lost), trees


def _clip(rows: Rows) -> tuple[Array, float]:
    """Pull wild targets back to the rest. Also give what the mean loses, mistakes apart."""
    y = rows.y
    if rows.n_classes:
        return y, 0
    median = np.median(y)
    low, high = np.quantile(y, [0.05, 0.95])
    if np.mean(y == median) > 0.5:  # As with claims that are mostly zero: judge by the others.
        others = np.append(y[y != median], median)
        low = min(median, np.quantile(others, 0.05, method="higher"))
        high = max(median, np.quantile(others, 0.95, method="lower"))
    reach = WILD * (high - low)
    tame = y[(low - reach <= y) & (y <= high + reach)]
    clipped = y.clip(tame.min(), tame.max())

    distance = abs(y - median)
    # Distinct values, so that a code for "unknown", such as -999, counts once.
    is_real = distance <= MISTAKE * np.quantile(np.unique(distance), 0.99, method="lower")
    return clipped, np.average((y - clipped) * is_real, weights=rows.weight)


def _predictable_share(rows: Rows, recipe: Recipe, rng: Rng) -> float:
    """Give the factor, from 0 to 1, with which a forest's held-out predictions err least."""
    recipe = replace(recipe, n_estimators=ceil(recipe.n_estimators / N_FOLDS))
    answers = np.empty(len(rows.y))
    for train, test in make_folds(N_FOLDS, rows, rng):
        trees = recipe.grow(rows.relabel(weight=rows.weight * train), rng).trees
        answers[test] = mean_vote(trees, rows.X[test])[:, 0]
    weighted = rows.weight * answers
    return float(np.clip(np.sum(weighted * rows.y) / (np.sum(weighted * answers) or 1.0), 0, 1))
