"""Prediction intervals: quantiles of the training targets, under a row's RF-GAP weights."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ..base import check_memory, check_quantities
from ..forest import fitted
from .matrix import Product

_ROUNDING = 1e-12  # Five weights of 0.01 must reach the level 0.05, however their sum is rounded.


def quantiles(
    regressor: Any, X: Any, y: Any, X_new: Any, levels: Any = (0.05, 0.5, 0.95)
) -> np.ndarray:
    """Estimate quantiles of the target for each new row, such as the ends of a 90% interval.

    A forest predicts a weighted mean of its training targets. This gives their quantiles under
    the same weights, a few rows at a time: memory grows with rows times trees.

    Parameters
    ----------
    regressor : fitted ForestRegressor
        With any kind of split. Its sample weights count as they did in training.
    X : array-like or DataFrame of shape (training rows, features)
        The rows that it was fitted on, in the same order. A forest does not keep them.
    y : array-like of shape (training rows,)
        Their targets.
    X_new : array-like or DataFrame of shape (new rows, features), or None
        With ``None``, each training row is judged by the trees that did not draw it, which
        tells how often the intervals hold without setting rows aside.
    levels : float or list of float, default=(0.05, 0.5, 0.95)
        From 0 to 1, in any order.

    Returns
    -------
    ndarray of shape (new rows, levels), or (new rows,) for a single float
        The least training target at which the weights, added from below, reach each level. Out
        of bag, a row that every tree drew gets NaN, with a warning.

    Notes
    -----
    This is Meinshausen's quantile regression forest, with rows counted as often as each tree
    drew them. Coverage is not guaranteed, and no interval reaches beyond the training targets.

    Examples
    --------
    >>> from dfresearch import ForestRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((500, 1))
    >>> y = X[:, 0] * rng.normal(size=500)  # The noise grows from left to right.
    >>> forest = ForestRegressor(min_samples_leaf=20, random_state=0).fit(X, y)
    >>> low, high = quantiles(forest, X, y, [[0.1], [0.9]], [0.05, 0.95]).T
    >>> bool(high[1] - low[1] > 3 * (high[0] - low[0]))
    True
    """
    if hasattr(regressor, "__sklearn_tags__") and is_classifier(regressor):
        raise TypeError(f"quantiles needs a ForestRegressor; got {type(regressor).__name__}.")
    levels = _check_levels(levels)
    product = Product(regressor, X, X_new, "gap")
    y = _check_training_targets(y, regressor, product)
    what = f"{levels.size} levels for {product.shape[0]} rows"
    check_memory(8 * levels.size * product.shape[0], what, "Ask for fewer at a time.")
    result = np.full((product.shape[0], levels.size), np.nan)
    for rows, block in product.blocks():
        for row, start, stop in zip(rows, block.indptr, block.indptr[1:], strict=False):
            if start < stop:
                neighbours = block.indices[start:stop]
                result[row] = _weighted_quantiles(y[neighbours], block.data[start:stop], levels)
    return result if levels.ndim else result[:, 0]


def _weighted_quantiles(values: np.ndarray, weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    return values[order[np.searchsorted(below, (levels - _ROUNDING) * below[-1])]]


def _check_levels(levels: Any) -> np.ndarray:
    array = np.asarray(levels)
    is_numbers = array.dtype.kind in "iuf" and array.ndim <= 1 and array.size > 0
    if not (is_numbers and ((array >= 0) & (array <= 1)).all()):
        raise ValueError(f"levels must be numbers from 0 to 1, such as 0.95; got {levels!r}.")
    return array.astype(np.float64)


def _check_training_targets(y: Any, regressor: Any, product: Product) -> np.ndarray:
    """Give ``y`` as numbers, if its means in the leaves are those that the forest holds."""
    y = check_quantities(y, product.shape[1])
    leaves = fitted(regressor).trees.values
    n_leaves = len(leaves.start) - 1
    held = np.bincount(
        np.repeat(np.arange(n_leaves), np.diff(leaves.start)), leaves.value, n_leaves
    )
    # Loose enough for targets that have since been stored in single precision.
    if abs(product.members @ y - held).max() > 1e-6 * (product.members @ abs(y)).max():
        raise ValueError(
            "X and y must be the rows and targets that the forest was fitted on, in the same "
            "order; these do not give the means in its leaves."
        )
    return y
