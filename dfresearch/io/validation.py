"""Checks of a loaded model. The kernels check no bounds, so every index must be right already."""

from dataclasses import fields, is_dataclass
from functools import singledispatch
from inspect import isroutine
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from ..base import contents
from ..forest import TreeModel
from ..migrations import MODEL_CLASSES
from ..proximity import ProximityImputer
from ..trees.bagging import Bags
from ..trees.compile import WORD
from ..trees.storage import SUBSET, Terms, Trees, node_dtype

NODE_DTYPES = [
    node_dtype(threshold, feature)
    for threshold in (np.float32, np.float64)
    for feature in (np.int16, np.int32)
]
MOST = 2**31 - 1  # The kernels count in int32.


def validate(model: Any) -> None:
    """Raise a ValueError that says what is wrong, if anything is."""
    _require(isinstance(model, BaseEstimator), "it holds no model")
    for part in contents(model):
        # Called later, one of our classes would make an object that nothing has checked.
        _require(not (isinstance(part, type) and part in MODEL_CLASSES), "it holds a bare class")
        if type(part) in MODEL_CLASSES:
            _check_attributes(part)
        _check(part)


def _check_attributes(part: Any) -> None:
    kind = type(part)
    for name in getattr(part, "__dict__", ()):
        _require(not isroutine(getattr(kind, name, None)), f"{kind.__name__}.{name} is replaced")
    for field in fields(part) if is_dataclass(part) else ():
        _require(hasattr(part, field.name), f"{kind.__name__}.{field.name} is missing")


@singledispatch
def _check(part: Any) -> None:
    """Most objects are read by NumPy alone, which checks its own bounds."""


@_check.register
def _check_trees(trees: Trees) -> None:
    _check_integer("the number of features", trees.n_features, 1, MOST)
    _check_integer("the number of outputs", trees.n_outputs, 1, MOST)
    _check_integer("the number of lanes", trees.lanes, 1, WORD)
    _check_array("the roots", trees.roots, np.int32)
    _check_array("the nodes", trees.nodes, *NODE_DTYPES)
    _check_rows("the leaves' values", trees.values, trees.n_outputs)
    _check_rows("the nodes' terms", trees.terms, trees.n_features)
    _check_branches(trees)
    _check_questions(trees)
    if trees.leaf_weights is not None:
        _check_array("the leaves' weights", trees.leaf_weights, np.float32, np.float64)
        _require(len(trees.leaf_weights) == trees.n_leaves, "the leaves' weights are miscounted")


def _check_rows(name: str, rows: Any, n_columns: int) -> None:
    _require(type(rows) is Terms, f"{name} are not sparse rows")
    _check_array(f"the starts of {name}", rows.start, np.uint32)
    _check_array(f"the indices of {name}", rows.index, np.uint32)
    _check_array(name, rows.value, np.float64)
    start = rows.start.astype(np.int64)
    is_ordered = len(start) and start[0] == 0 and (np.diff(start) >= 0).all()
    _require(is_ordered, f"the starts of {name} are out of order")
    _require(start[-1] == len(rows.index) == len(rows.value), f"{name} are miscounted")
    _check_range(f"an index of {name}", rows.index, 0, n_columns)
    _require(np.isfinite(rows.value).all(), f"{name} are not all finite")


def _check_branches(trees: Trees) -> None:
    """Make sure that every descent ends at a leaf."""
    n_nodes = len(trees.nodes)
    children = trees.nodes["child"]
    _require(len(trees.roots), "a forest has no trees")
    targets = np.concatenate([trees.roots, children.ravel()])
    _check_range("a root or a child", targets, -trees.n_leaves, n_nodes)
    n_parents = np.bincount(targets[targets >= 0], minlength=n_nodes)
    _require((n_parents == 1).all(), "the nodes do not form trees: one has no parent, or two")
    # With one parent each, a cycle cannot be entered from a root, so this loop ends.
    layer = trees.roots
    n_reached = 0
    while len(layer := layer[layer >= 0]):
        n_reached += len(layer)
        layer = children[layer].ravel()
    _require(n_reached == n_nodes, "the nodes do not form trees: some form a cycle")


def _check_questions(trees: Trees) -> None:
    features = trees.nodes["feature"]
    _check_range("a node's feature", features, SUBSET, trees.n_features)
    _require(not np.isnan(trees.nodes["threshold"]).any(), "a threshold is NaN")
    if len(trees.terms.index) or (features < 0).any():
        sizes = np.diff(trees.terms.start)
        _require(len(sizes) == len(features), "the nodes' terms are miscounted")
        _require(sizes[features < 0].all(), "a node lacks its terms")


@_check.register
def _check_bags(bags: Bags) -> None:
    _check_integer("the number of training rows", bags.n_rows, 1, MOST)
    _check_integer("the number of draws", bags.n_draws, 0, MOST)
    _check_array("the samples' seeds", bags.seeds, np.uint64)
    _check_array("the samples' rows", bags.eligible, np.int32, np.int64)
    _require(len(bags.eligible), "the samples have no rows")
    _check_range("a sample's row", bags.eligible, 0, bags.n_rows)
    if bags.chances is not None:
        _check_array("the rows' chances", bags.chances, np.float64)
        _require(len(bags.chances) == len(bags.eligible), "the rows' chances are miscounted")
        rises = (np.diff(bags.chances, prepend=0) >= 0).all()
        _require(rises and 0.5 < bags.chances[-1] <= MOST, "the rows' chances do not add up")


@_check.register
def _check_forest(model: TreeModel) -> None:
    if not model.__sklearn_is_fitted__():
        return
    trees = model._trees
    _require(type(trees) is Trees, "a forest lacks its trees")
    _require(trees.n_features == model._schema.n_features, "the columns do not match the trees")
    if not model._packed_as:
        _require(type(model._bags) is Bags, "a forest lacks its samples")
        _require(len(trees.roots) == len(model._bags.seeds), "the samples do not match the trees")
    n_outputs = len(model.classes_) if hasattr(model, "classes_") else 1
    _require(trees.n_outputs == n_outputs, "the classes do not match the trees")


@_check.register
def _check_imputer(imputer: ProximityImputer) -> None:
    state = vars(imputer)
    if "_totals" in state:
        _check_sparse(sparse.csr_array(state["_totals"], state["_totals_shape"]))


@_check.register(sparse.sparray)
@_check.register(sparse.spmatrix)
def _check_sparse(matrix: Any) -> None:
    """SciPy's loops are compiled too, and by default it looks only at the arrays' lengths."""
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)


def _check_integer(name: str, value: Any, least: int, most: int) -> None:
    is_right = isinstance(value, Integral) and least <= int(value) <= most
    _require(is_right, f"{name} is {value!r}, but must be from {least} to {most}")


def _check_array(name: str, array: Any, *dtypes: Any) -> None:
    is_right = type(array) is np.ndarray and array.ndim == 1 and array.dtype in dtypes
    _require(is_right, f"{name} have the wrong type or shape")


def _check_range(name: str, values: np.ndarray, start: int, stop: int) -> None:
    is_right = len(values) == 0 or start <= int(values.min()) <= int(values.max()) < stop
    _require(is_right, f"{name} is out of range")


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(f"{problem}.")
