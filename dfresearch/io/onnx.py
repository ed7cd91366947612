"""A forest as an ONNX graph::

columns -> codes (rows, features) -> leaves (rows, trees) -> votes (rows, trees, outputs) -> mean
"""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .. import __version__, checks
from ..base import Array, overridden
from ..forest import TreeModel, is_refined
from ..table import Schema
from ..trees.storage import LEFT, MISSING_GOES_RIGHT, RIGHT, SUBSET, SUM, Trees, lay_out

ML = "ai.onnx.ml"
# The first versions with a TreeEnsemble, which has category sets and works in float64 throughout.
OPSETS = [{"domain": "", "version": 21}, {"domain": ML, "version": 5}]
VERSIONS = {"opset_import": OPSETS, "ir_version": 10, "producer_version": __version__}
ACROSS = np.array([1], np.int64)  # The axis of the columns, as operators take it.
MOST_BYTES = 2**31  # An ONNX model is one protobuf message, which can be no larger.


def to_onnx(forest: Any) -> Any:
    """Export a tree or a forest with axis splits, to predict without Python or this package.

    This needs the extra ``onnx``. The graph compares in float64, so every row reaches the same
    leaves. It holds all the trees' votes at once: send a large table in batches.

    A model of numbers alone has one input, ``X``, of shape (rows, features) in float64: convert
    float32, which is exact, and flatten images. A model with text or categorical columns has an
    input of shape (rows,) for each column, under that column's name: float64 for numbers and for
    categories that are numbers, and otherwise the values as text. A gap is NaN, or among text
    anything that is not a known category. Give a date as its seconds since 1970 in UTC, and a
    duration or a time of day as its seconds, in float64.

    A classifier's outputs are ``label`` (rows,) and ``probabilities`` (rows, classes), and a
    regressor's is ``prediction`` (rows,). An output gets a trailing underscore if a column has its
    name. Labels other than numbers and booleans come as text.

    Parameters
    ----------
    forest : fitted TreeClassifier, ForestClassifier or ForestRegressor
        Packed or not.

    Returns
    -------
    onnx.ModelProto
        Write it with ``onnx.save``. Its runtime needs version 5 of the ``ai.onnx.ml`` operators.

    Examples
    --------
    >>> from onnx.reference import ReferenceEvaluator
    >>> from dfresearch import ForestClassifier
    >>> forest = ForestClassifier(bootstrap=False).fit([[0], [1]], ["no", "yes"])
    >>> session = ReferenceEvaluator(to_onnx(forest))  # Or onnxruntime's InferenceSession.
    >>> label, probabilities = session.run(None, {"X": np.array([[0.9]])})
    >>> label.tolist(), probabilities.tolist()
    (['yes'], [[0.0, 1.0]])
    """
    graph = OnnxGraph(checks.import_extra("onnx", "dfresearch[onnx]"), type(forest).__name__)
    schema, trees = _axis_trees(forest)
    codes = _read_columns(graph, schema)
    mean = _mean_vote(graph, codes, trees)
    if hasattr(forest, "classes_"):
        labels = forest.classes_
        if labels.dtype.kind not in "biuf":
            labels = np.array([str(label) for label in labels], object)
        best = graph.add("ArgMax", mean, axis=1, keepdims=0)
        graph.output("label", graph.add("Gather", labels, best), labels.dtype)
        shares = _project(graph, mean, trees.n_outputs) if is_refined(forest) else mean
        graph.output("probabilities", shares, np.float64, trees.n_outputs)
    else:
        graph.output("prediction", graph.add("Squeeze", mean, ACROSS), np.float64)
    return graph.model


class OnnxGraph:
    """A graph under construction. Its values are known by their names.

    Those of inner values begin with "dfresearch/", which leaves all plain names to the columns.
    """

    def __init__(self, onnx: Any, name: str) -> None:
        self.onnx = onnx
        self.names: set[str] = set()  # Of the inputs and outputs.
        self.model = onnx.ModelProto(graph={"name": name}, producer_name="dfresearch", **VERSIONS)
        self.nodes = self.model.graph.node

    def input(self, name: str, dtype: Any, *row_shape: int) -> str:
        return self._declare(self.model.graph.input, name, dtype, row_shape)

    def output(self, name: str, value: str, dtype: Any, *row_shape: int) -> None:
        name = self._declare(self.model.graph.output, name, dtype, row_shape)
        self.nodes.append(self.onnx.helper.make_node("Identity", [value], [name]))

    def add(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        """Apply an operator to named values and to constants, and name its result."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = self.onnx.numpy_helper.from_array(value)
        result = f"dfresearch/{operator}{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, array: Array) -> str:
        name = f"dfresearch/constant{len(self.model.graph.initializer)}"
        # `append` would make one more copy, and the leaves' votes may be large.
        self.model.graph.initializer.add().CopyFrom(self.onnx.numpy_helper.from_array(array, name))
        return name

    def _declare(self, declared: Any, name: str, dtype: Any, row_shape: tuple[int, ...]) -> str:
        """Add to the inputs or to the outputs, under a name that is still free, and give that."""
        while not name or name in self.names:
            name += "_"
        self.names.add(name)
        kind = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        declared.append(self.onnx.helper.make_tensor_value_info(name, kind, ["rows", *row_shape]))
        return name


def _axis_trees(forest: Any) -> tuple[Schema, Trees]:
    """Give the forest's columns and its trees with equal leaves shared, or say why not."""
    name = type(forest).__name__
    if not isinstance(forest, TreeModel):
        raise TypeError(
            f"to_onnx takes one dfresearch tree or forest; got {name}. ONNX's tree ensemble has "
            "no place for a cascade's levels and weights, or for other steps. Use save for those."
        )
    check_is_fitted(forest)
    if own := overridden(forest, "predict", "predict_proba"):
        raise ValueError(f"ONNX would hold only the trees, and not {name}.{own[0]}.")
    if (forest._trees.nodes["feature"] == SUM).any():
        raise ValueError(
            "ONNX's trees ask about one column at a time, but this model splits on weighted sums "
            "of columns. Fit it with Axis or CompletelyRandom splits, or use save."
        )
    return forest._schema, lay_out(forest._trees, "shared-leaves")


def _read_columns(graph: OnnxGraph, schema: Schema) -> str:
    """Declare the inputs, and give the (rows, features) matrix that `Schema.encode` would."""
    if not schema.categories or schema.names is None:
        return graph.input("X", np.float64, schema.n_features)
    columns = []
    for j, name in enumerate(schema.names):
        if j in schema.categories:
            column = _read_categories(graph, str(name), _keys(name, schema.categories[j]))
        else:
            column = graph.input(str(name), np.float64)
        columns.append(graph.add("Unsqueeze", column, ACROSS))
    return graph.add("Concat", *columns, axis=1)


def _read_categories(graph: OnnxGraph, name: str, keys: Array) -> str:
    """Declare an input, and give its values' (rows,) positions among ``keys``, or NaN."""
    column = graph.input(name, keys.dtype)
    if _match_in_float32(keys):
        column = graph.add("Cast", column, to=graph.onnx.TensorProto.FLOAT)
        column = graph.add("Cast", column, to=graph.onnx.TensorProto.DOUBLE)
        keys = keys.astype(np.float32).astype(np.float64)
    lookup = {"keys_tensor": keys, "values_tensor": np.arange(len(keys), dtype=np.float64)}
    return graph.add("LabelEncoder", column, domain=ML, default_tensor=np.array([np.nan]), **lookup)


def _match_in_float32(keys: Array) -> bool:
    """Tell whether categories such as 0.1 can be rounded, so that either precision finds them."""
    has_fractions = keys.dtype.kind == "f" and (keys % 1).any()
    return bool(has_fractions) and len(np.unique(keys.astype(np.float32))) == len(keys)


def _keys(column: Any, categories: Array) -> Array:
    """Give a column's categories as float64 if that is exact, and otherwise as text."""
    if len(categories) == 0:
        return np.array([""], object)  # The operator wants a key. No tree asks about this column.
    values = [each.item() if isinstance(each, np.generic) else each for each in categories]
    if all(isinstance(each, Real) and float(each) == each for each in values):
        return np.array(values, np.float64)
    texts = [str(each) for each in categories]
    if len(set(texts)) < len(texts):
        raise ValueError(f"Column {column!r} has different categories that read the same as text.")
    return np.array(texts, object)


def _mean_vote(graph: OnnxGraph, codes: str, trees: Trees) -> str:
    """Give the (rows, outputs) mean of the trees' votes."""
    if 8 * trees.n_leaves * trees.n_outputs >= MOST_BYTES:
        raise ValueError(
            f"{trees.n_leaves} different leaves with {trees.n_outputs} classes are more than the "
            "2 GiB that an ONNX model can hold. Grow fewer or smaller trees, or use save."
        )
    attributes, our_numbers = describe_ensemble(trees)
    reached = graph.add("TreeEnsemble", codes, domain=ML, **attributes)
    reached = graph.add("Cast", reached, to=graph.onnx.TensorProto.INT64)
    leaves = graph.add("Gather", our_numbers, reached)
    votes = graph.add("Gather", trees.leaf_values(), leaves)
    # A running sum adds the trees in our order. ReduceSum may not, and would break ties otherwise.
    running = graph.add("CumSum", votes, np.array(1, np.int64))
    total = graph.add("Gather", running, np.array(-1, np.int64), axis=1)
    return graph.add("Div", total, np.array(len(trees.roots), np.float64))


def _project(graph: OnnxGraph, scores: str, n_classes: int) -> str:
    """Do to (rows, classes) scores what `project_to_simplex` does."""
    falling = graph.add("TopK", scores, np.array([n_classes], np.int64), axis=1)
    graph.nodes[-1].output.append("dfresearch/order")  # The operator gives that too.
    excess = graph.add("Sub", graph.add("CumSum", falling, np.array(1, np.int64)), np.ones(1))
    shifts = graph.add("Div", excess, np.arange(1.0, n_classes + 1))
    shift = graph.add("ReduceMax", shifts, ACROSS)
    return graph.add("Max", graph.add("Sub", scores, shift), np.zeros(1))


# Trees as the attributes of ONNX's TreeEnsemble operator.
#
# It too keeps questions apart from leaves. But each of its leaves adds one number to one output,
# where ours hold a share for each class. So every tree gets an output of its own, and a leaf gives
# its own number, by which its votes are looked up. No two leaves give the same: onnxruntime merges
# questions that lead to equal leaves, even if they send gaps different ways.

AT_MOST, MEMBER = 0, 6  # The operator's BRANCH_LEQ and BRANCH_MEMBER.


def describe_ensemble(trees: Trees) -> tuple[dict[str, Any], Array]:
    """Describe an operator from (rows, features) codes to the (rows, trees) leaves reached.

    Give its attributes, and our number for each of its leaves.
    """
    nodes = trees.nodes
    n_trees = len(trees.roots)
    is_subset = nodes["feature"] <= SUBSET
    subsets = trees.terms_of(np.flatnonzero(is_subset))
    # "At most the threshold" is true on our left, and "in the set" on our right.
    true_side = np.where(is_subset, RIGHT, LEFT)
    # Row 0 has each node's child if the answer is false, and row 1 if it is true.
    children = np.take_along_axis(nodes["child"].T, np.array([1 - true_side, true_side]), 0)

    # Above each root goes a stem, a question whose answer is always true. The operator cannot
    # start at a leaf, and some runtimes misread a root that has one leaf and one node below it.
    children = np.hstack([[np.full(n_trees, ~0), trees.roots], children])
    # The nodes lie tree by tree, and each tree's begin with its root.
    with_nodes = np.flatnonzero(trees.roots >= 0)
    sizes = np.diff(trees.roots[with_nodes], append=len(nodes))
    tree_of_node = np.concatenate([np.arange(n_trees), np.repeat(with_nodes, sizes)])
    is_leaf = children < 0
    targets = children.astype(np.int64) + n_trees
    # The stems' false leaves come first, so their numbers are below those of all real nodes.
    targets[is_leaf] = np.arange(is_leaf.sum())

    def after_stems(stem: Any, values: Array) -> Array:
        return np.concatenate([np.full(n_trees, stem), values])

    missing_is_true = (nodes["sides"] & MISSING_GOES_RIGHT) == true_side
    attributes = {
        "n_targets": n_trees,
        "tree_roots": list(range(n_trees)),
        "nodes_featureids": after_stems(0, trees.columns_asked()).tolist(),
        "nodes_modes": after_stems(AT_MOST, np.where(is_subset, MEMBER, AT_MOST)).astype(np.uint8),
        "nodes_splits": after_stems(np.inf, nodes["threshold"]),
        "nodes_missing_value_tracks_true": after_stems(1, missing_is_true).tolist(),
        "nodes_falsenodeids": targets[0].tolist(),
        "nodes_truenodeids": targets[1].tolist(),
        "nodes_falseleafs": is_leaf[0].astype(int).tolist(),
        "nodes_trueleafs": is_leaf[1].astype(int).tolist(),
        "leaf_targetids": tree_of_node[np.nonzero(is_leaf)[1]].tolist(),
        "leaf_weights": targets[is_leaf].astype(np.float64),
    }
    if is_subset.any():
        ends = subsets.start[1:].astype(np.int64)  # A NaN follows each set's codes.
        attributes["membership_values"] = np.insert(subsets.value, ends, np.nan)
    return attributes, (~children[is_leaf]).astype(np.int32)
