"""Prediction intervals: a prediction, plus calibrated quantiles of the errors made near it.

1. Each training row is predicted without its own help, which gives honest errors.
2. A second forest sorts the rows by the size of those errors. A row's *neighbours* are the rows
   in its leaves.
3. Each error is ranked among its neighbours'. A level is replaced by that quantile of the ranks,
   as in conformal prediction, so that the stated share of the errors lies below it.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_regressor

from .. import checks
from ..base import Array
from ..blend import BlendedForest
from ..folds import digest_rows, read_groups
from ..forest import Recipe, Rows, TreeModel, fitted, is_refined, predicts_its_own_way, read_rows
from ..splits import Axis
from ..table import quietly
from ..trees.predict import collect_votes
from .matrix import leaf_members

LEVELS = (0.05, 0.5, 0.95)  # The median, and the ends of a 90% interval.
N_FOLDS = 10  # With fewer, a fold's model errs much more than the one fitted on all rows.
ENOUGH_GROUPS = 3000  # Held out. More would hardly change the calibration, so no more folds run.
FEWEST_TREES = 20  # Out of bag for a typical row. Fewer would err much more than their forest does.
FEWEST_ROWS = 20  # Of those that recur, or of distinct ones, to calibrate on them apart.
ERROR_FOLDS = 5
ERROR_TREES = 40  # For each of those folds.
GROUPS_PER_LEAF = 10
ERRORS_PER_LEAF = 6  # They stand for all in the leaf, so a leaf of many ties costs no more.
N_NEIGHBOURS = ERROR_TREES * ERRORS_PER_LEAF


def quantiles(
    regressor: Any, X: Any, y: Any, X_new: Any, levels: Any = LEVELS, *, groups: Any = None
) -> Array:
    """Estimate quantiles of the target for each new row, such as the ends of a 90% interval.

    They are calibrated on the model's errors on rows that it did not see. A forest's come from out
    of bag. A blend is fitted again in up to ten folds, until 3,000 rows have been held out, and so
    is a forest with few trees out of bag for a row and its copies. So ask for all rows in one call.

    Parameters
    ----------
    regressor : fitted ForestRegressor or BlendedForestRegressor
        If it was fitted with sample weights, coverage is a share of the weight.
    X : array-like or DataFrame of shape (training rows, features)
        The rows that it was fitted on, in the same order. A model does not keep them.
    y : array-like of shape (training rows,)
        Their targets.
    X_new : array-like or DataFrame of shape (new rows, features), or None
        With ``None``, each training row gets its quantiles from the other rows.
    levels : float or list of float, default=(0.05, 0.5, 0.95)
        From 0 to 1, in any order.
    groups : array-like of shape (training rows,), optional
        Rows of one group, such as a patient's visits, are held out together. The quantiles are
        then those for a new group.

    Returns
    -------
    ndarray of shape (new rows, levels), or (new rows,) for a single float
        They never cross, and lie within the range of ``y``. A row gets the same in every call.

    Notes
    -----
    Coverage holds on average over new rows that are drawn as the training rows were. An interval
    cannot hold a part of a tie, so it covers more where many errors are equal. If 84% of the
    targets are zeros that the model foretells, a 90% interval holds them all and nine tenths of
    the rest: 98%.

    Examples
    --------
    >>> from dfresearch import ForestRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((500, 1))
    >>> y = X[:, 0] * rng.normal(size=500)  # The noise grows from left to right.
    >>> forest = ForestRegressor(random_state=0).fit(X, y)
    >>> low, high = quantiles(forest, X, y, [[0.1], [0.9]], [0.05, 0.95]).T
    >>> bool(high[1] - low[1] > 3 * (high[0] - low[0]))
    True
    """
    given = np.atleast_1d(levels).tolist() or [levels]
    shares = np.array([checks.number("levels, such as 0.95,", level, 1) for level in given])
    checks.indexes(X, y=y, groups=groups)
    rows = replace(_read_training_rows(regressor, X, y), groups=groups)
    new = rows.X if X_new is None else regressor._encode(X_new)
    n_bytes = 40 * len(new) * len(shares) + 10 * N_NEIGHBOURS * (len(rows.y) + len(new))
    checks.memory(n_bytes, f"{len(shares)} levels for {len(new)} rows", "Ask for fewer at a time.")

    result = np.empty((len(new), len(shares)))
    for asked, group in _match_rows(rows, new, X_new is None):
        most = len(new) if X_new is None else ENOUGH_GROUPS
        held_out = _predict_held_out(regressor, X, rows, group, most)
        used = (group >= 0) & ~np.isnan(held_out)
        errors = (rows.y - held_out)[used]
        # A new row is treated just as a training row of the first group is.
        predictions = held_out if X_new is None else regressor.predict(X_new)
        new_group = np.maximum(group, 0) if X_new is None else np.zeros(len(new), int)
        # Predictions are a further column, rounded: a mean of the other rows betrays one's own.
        step = abs(errors).mean() / 2 or 1
        rounded = np.round(np.append(held_out[used], predictions[asked]) / step)
        table = np.column_stack([np.vstack([rows.X[used], new[asked]]), rounded])
        table_group = np.append(group[used], new_group[asked])
        near = _errors_nearby(table, rows.n_categories, errors, table_group)
        places = _calibrate(near[: len(errors)], errors, rows.weight[used], shares)
        result[asked] = predictions[asked, None] + near[len(errors) :, places]
    result = _onto_targets(result, np.unique(rows.y[rows.weight > 0]))
    return result if np.ndim(levels) else result[:, 0]


def _read_training_rows(model: Any, X: Any, y: Any) -> Rows:
    if not (isinstance(model, TreeModel | BlendedForest) and is_regressor(model)):
        name = type(model).__name__
        raise TypeError(f"quantiles needs a ForestRegressor or BlendedForestRegressor; got {name}.")
    rows = read_rows(model, model._encode(X), y, None, model._schema.n_categories())
    weight = getattr(model, "_row_weight", None)  # An old blend has none.
    if isinstance(model, TreeModel) and not is_refined(model):
        forest = fitted(model)
        leaves = forest.reach(X)
        members = leaf_members(forest, leaves, forest.count_draws(leaves), "gap")
        means = forest.trees.leaf_values()[:, 0]
        # Loose enough for targets that have since been stored in single precision.
        if abs(members @ rows.y - means).max() > 1e-6 * (members @ abs(rows.y)).max():
            raise ValueError(
                "X and y must be the rows and targets that the forest was fitted on, in the same "
                "order; these do not give the means in its leaves."
            )
    if weight is not None and len(weight) != len(rows.y):
        raise ValueError(f"X must be the {len(weight)} training rows; got {len(rows.y)} rows.")
    return rows if weight is None else replace(rows, weight=weight)


def _onto_targets(values: Array, targets: Array) -> Array:
    """Keep values within the sorted targets. One that misses a target by rounding becomes it."""
    values = np.clip(values, targets[0], targets[-1])
    nearest = targets[np.searchsorted((targets[:-1] + targets[1:]) / 2, values)]
    return np.where(abs(values - nearest) <= 1e-12 * abs(targets).max(), nearest, values)


def _match_rows(rows: Rows, new: Array, is_training: bool) -> list[tuple]:
    """Pair masks of the new rows with the groups of the training rows that are like them.

    A model errs less on a row that it has seen. So a new row that equals a training row is like
    the training rows that recur, each held out alone. Any other is like a training row that is
    held out with all its copies. A training row that is like none of them has the group -1.
    """
    counted = rows.weight > 0
    if rows.groups is not None:
        numbers = np.zeros(len(counted), int)
        numbers[counted] = read_groups(rows.groups, counted)
        return [(np.ones(len(new), bool), _renumber(numbers, counted))]
    patterns = pd.factorize(digest_rows(np.vstack([rows.X, new])))[0]
    pattern, new_pattern = np.split(patterns, [len(counted)])
    sizes = np.bincount(pattern[counted], minlength=len(patterns))
    recurs = counted & (sizes[pattern] > 1)
    is_seen = (sizes[new_pattern] > is_training) & (recurs.sum() >= FEWEST_ROWS)
    if np.count_nonzero(sizes) < min(FEWEST_ROWS, counted.sum() / 2):
        is_seen[:], recurs = True, counted
    kinds = (is_seen, _observations(pattern, rows.y), recurs), (~is_seen, pattern, counted)
    return [(asked, _renumber(*kind)) for asked, *kind in kinds if asked.any()]


def _observations(pattern: Array, y: Array) -> Array:
    """Number the rows, giving one number to those that seem to be copies of one observation.

    They share their pattern and a target that chance would not repeat there, and other rows of
    the pattern show that it does not fix the target.
    """
    frame = pd.DataFrame({"pattern": pattern, "y": y})
    of_pattern = frame.groupby("pattern").y
    expected = of_pattern.transform("size") * frame.groupby("y").y.transform("size") / len(y)
    is_copy = (expected < 1) & (of_pattern.transform("nunique") > 1)
    return np.where(is_copy, frame.groupby(["pattern", "y"]).ngroup(), len(y) + np.arange(len(y)))


def _renumber(group: Array, used: Array) -> Array:
    """Number the ``used`` rows' groups from 0 in a random order, and give the other rows -1."""
    order = np.random.RandomState(0).permutation(pd.unique(group[used]))
    if len(order) < 2:
        raise ValueError("quantiles needs two or more distinct training rows to calibrate on.")
    return np.where(used, pd.Index(order).get_indexer(group), -1)


def _predict_held_out(model: Any, X: Any, rows: Rows, group: Array, most: int) -> Array:
    """Predict each row by the trees that drew none of its group or, if they are few, in folds."""
    if isinstance(model, TreeModel) and not predicts_its_own_way(model):
        drawn = pd.DataFrame((model.bootstrap_counts() > 0) & (group >= 0)[:, None])
        drawn = drawn.groupby(group).transform("any").to_numpy()
        n_trees = (~drawn).sum(axis=1)
        if n_trees.all() and np.average(1 / n_trees, weights=rows.weight) <= 1 / FEWEST_TREES:
            return collect_votes(fitted(model).trees, rows.X, drawn.T).mean()[:, 0]
    return _predict_in_folds(model, X, rows, group, most)


@quietly()
def _predict_in_folds(model: Any, X: Any, rows: Rows, group: Array, most: int) -> Array:
    """Predict rows by refitting without their fold. Folds past ``most`` groups are left NaN."""
    fold = N_FOLDS * group // (group.max() + 1)
    predictions = np.where(group < 0, model.predict(X), np.nan)
    options = {} if rows.groups is None or isinstance(model, TreeModel) else {"groups": rows.groups}
    for k in np.unique(fold[(group >= 0) & (group < most)]).tolist():
        refit = clone(model).set_params(random_state=k)
        refit.fit(X, rows.y, rows.weight * (fold != k), **options)
        predictions[fold == k] = refit.predict(X)[fold == k]
    return predictions


def _errors_nearby(table: Array, n_categories: Array, errors: Array, group: Array) -> Array:
    """Give each row its neighbours' sorted errors, from trees grown without its group.

    The first rows of ``table`` are those whose ``errors`` are known, and only they are neighbours.
    """
    n, rng, fold = len(errors), np.random.RandomState(0), group % ERROR_FOLDS
    leaf_size = GROUPS_PER_LEAF * n // len(np.unique(group[:n]))
    recipe = Recipe(ERROR_TREES, Axis("random"), None, leaf_size)
    rows = Rows(table[:n], abs(errors), np.ones(n), 0, np.append(n_categories, 0))
    near = np.empty((len(table), N_NEIGHBOURS))
    for k in np.unique(fold):
        trees = recipe.grow(rows.relabel(weight=1.0 * (fold[:n] != k)), rng).trees
        leaves = collect_votes(trees, table).leaves
        members = np.flatnonzero(fold[:n] != k)
        members = members[np.argsort(errors[members], kind="stable")]
        by_leaf = errors[members][np.argsort(leaves[:, members], kind="stable")].ravel()
        sizes = np.bincount(leaves[:, members].ravel())[:, None]
        shares = (np.arange(ERRORS_PER_LEAF) + rng.random(sizes.shape)) / ERRORS_PER_LEAF
        evenly_spaced = by_leaf[sizes.cumsum(axis=0) - sizes + (sizes * shares).astype(int)]
        near[fold == k] = evenly_spaced[leaves.T[fold == k]].reshape(-1, N_NEIGHBOURS)
    near.sort()
    return near


def _calibrate(near: Array, errors: Array, weight: Array, levels: Array) -> Array:
    """Give the places among a row's neighbours below which these shares of the errors lie."""
    ties = np.random.RandomState(0).random(len(errors)) * (near == errors[:, None]).sum(axis=1)
    ranks = (near < errors[:, None]).sum(axis=1) + ties
    order = np.argsort(ranks, kind="stable")
    weight = weight[order] / weight.max()
    # With equal weights, a new rank falls below the k-th of n with probability k / (n + 1).
    typical = weight @ weight / weight.sum()
    below = (np.cumsum(weight) + (typical - weight) / 2) / (weight.sum() + typical)
    places = np.interp(levels, below, ranks[order], 0, np.inf)
    return np.minimum(places, N_NEIGHBOURS - 1).astype(int)
