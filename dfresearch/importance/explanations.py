"""Why a row got its prediction: a baseline, plus one part for each column.

Both rules start from what a tree would predict if a row stopped at a node. The path rule credits
each change on the way down to the columns asked; the Shapley rule averages over all orders of
asking. A blend's parts are its members' own, traced back to the table's columns.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array
from scipy.sparse.linalg import lsqr
from scipy.special import roots_sh_legendre, softmax

from .. import checks
from ..base import Array, overridden
from ..blend import Blend, BlendedForest
from ..forest import TreeModel, is_refined
from ..table import Schema
from ..threads import map_rows
from ..trees.predict import STEP, ShapleyBuffers, add_shapley_values, collect_votes, mark_steps
from ..trees.storage import RIGHT, SUM, Terms, Trees
from ..weights.sets import project_to_simplex

TERMS_AT_ONCE = 2**20  # Along the paths of one block of rows.
SHAPLEY_ROWS = 64  # They share the climb from each leaf.
N_POINTS = 64  # For an integral over a blend's logits. It is then exact to about ten digits.
RAISES, LOWERS = "#D55E00", "#0072B2"  # From the book's colour-blind-safe palette.

# The (outputs,) baseline and (rows, features, outputs) values.
Parts = tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class Contributions:
    """What :func:`contributions` returns. ``baseline + values.sum(axis=1)`` is the prediction.

    Attributes
    ----------
    baseline : float, or ndarray of shape (classes,)
        What the trees predict before they ask anything: the mean over their training draws.
    values : ndarray of shape (rows, features), or (rows, features, classes)
        In the units of the target, or of probability.
    names : list of length features
        The columns' names in ``fit``, or else their positions.
    classes : ndarray of shape (classes,), or None for a regressor
    method : {"shapley", "path"}
    rows : DataFrame of shape (rows, features)
        ``X`` as the forest read it. An unseen category is missing.

    Examples
    --------
    >>> from dfresearch import ForestRegressor
    >>> X = pd.DataFrame({"rooms": [1, 3], "roof": ["red", "red"]})
    >>> forest = ForestRegressor(bootstrap=False).fit(X, [100, 300])
    >>> parts = contributions(forest, X)
    >>> parts.baseline, parts.to_frame().round().to_dict("list")
    (200.0, {'rooms': [-100.0, 100.0], 'roof': [0.0, 0.0]})
    """

    baseline: Any
    values: Array
    names: list[Any]
    classes: Array | None
    method: str
    rows: pd.DataFrame = field(repr=False)

    def to_frame(self, label: Any = None) -> pd.DataFrame:
        """Give the values under the columns' names.

        Parameters
        ----------
        label : optional
            The class whose probability is explained. With two classes, by default the second.

        Returns
        -------
        DataFrame of shape (rows, features)
        """
        if label is None and self.classes is not None and len(self.classes) <= 2:
            label = self.classes[-1]
        values = self.values[..., self._output(label)]
        return pd.DataFrame(values.reshape(self.rows.shape), self.rows.index, self.rows.columns)

    def plot(self, row: int = 0, label: Any = None, *, n_columns: int = 10, ax: Any = None) -> Any:
        """Draw one row's way from the baseline to its prediction. This needs Matplotlib.

        Parameters
        ----------
        row : int, default=0
            Its position in ``X``.
        label : optional
            The class whose probability is explained. By default the one predicted.
        n_columns : int, default=10
            How many of the largest contributions get a bar. The others share one.
        ax : Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        Axes
        """
        row = checks.count("row", row, -len(self.values), len(self.values) - 1)
        n_columns = checks.count("n_columns", n_columns)
        if label is None and self.classes is not None:
            label = self.classes[np.argmax(self.baseline + self.values[row].sum(axis=0))]
        output = self._output(label)
        baseline = np.asarray(self.baseline)[output].item()
        values = self.values[row][:, output].ravel()
        ax = _waterfall(baseline, values, self.rows.iloc[row], n_columns, ax)
        ax.set_xlabel("Prediction" if label is None else f"Probability of class {label}")
        return ax

    def _output(self, label: Any) -> int | None:
        """Give the index that picks out a class. For a regressor it is None, which adds an axis."""
        classes = [None] if self.classes is None else self.classes.tolist()
        checks.choice("label", label, classes)
        return None if self.classes is None else classes.index(label)


def contributions(forest: Any, X: Any, *, method: str = "auto") -> Contributions:
    """Divide each row's prediction among its columns.

    Parameters
    ----------
    forest : fitted tree, forest or blend
        A classifier or regressor, with any kind of split, and not packed.
    X : array-like or DataFrame of shape (rows, features)
        The rows to explain. Each is explained on its own, and the training rows are not needed.
    method : {"auto", "shapley", "path"}, default="auto"
        - ``"shapley"``: exact Shapley values, in which a column that is left out is averaged
          over as it was in each node. Every split must read one column. The time grows
          with the rows times the leaves of the forest.
        - ``"path"``: each step down a tree changes the mean, and the change goes to the columns
          that were asked about. It takes any split and is far faster, but is not a Shapley
          value: it depends on the order of the questions.
        - ``"auto"``: the first if the forest allows it, and otherwise the second. A blend
          takes the second, and shares a learned column's part among the columns behind it.

    Returns
    -------
    Contributions
        ``baseline + values.sum(axis=1)`` equals ``predict_proba``, or a regressor's ``predict``.
        A refined classifier's last step, the projection onto the simplex, belongs to no column,
        so it is shared in proportion to the sizes of their parts.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfresearch import ForestClassifier
    >>> from dfresearch.splits import SparseOblique
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> forest = ForestClassifier(splits=SparseOblique(), random_state=0).fit(X, y)
    >>> parts = contributions(forest, X)
    >>> np.allclose(parts.baseline + parts.values.sum(axis=1), forest.predict_proba(X))
    True
    >>> parts.to_frame(label=0).iloc[0].idxmax()
    'petal length (cm)'
    >>> ax = parts.plot(row=0)
    """
    checks.choice("method", method, ["auto", "shapley", "path"])
    _check_explainable(forest)
    encoded = forest._encode(X)
    is_blend = isinstance(forest, BlendedForest)
    has_sums = is_blend or (forest._trees.nodes["feature"] == SUM).any()
    if method == "shapley" and has_sums:
        raise ValueError(
            "This model has no Shapley values: some of its splits read a sum of columns. "
            'Use method="path".'
        )
    if method == "auto":
        method = "path" if has_sums else "shapley"
    n_jobs = getattr(forest, "n_jobs", None)
    if is_blend:
        baseline, values = _of_a_blend(forest._blend, encoded, n_jobs)
    else:
        baseline, values = _of_trees(forest._trees, encoded, method, n_jobs)
    if is_refined(forest) and hasattr(forest, "classes_"):
        scores, sizes = baseline + values.sum(axis=1), abs(values) + 1e-300
        moves = project_to_simplex(scores) - scores
        values += moves[:, None] * sizes / sizes.sum(axis=1, keepdims=True)
    rows = _decode(forest._schema, encoded, X.index if isinstance(X, pd.DataFrame) else None)
    if hasattr(forest, "classes_"):
        return Contributions(baseline, values, list(rows.columns), forest.classes_, method, rows)
    return Contributions(baseline.item(), values[..., 0], list(rows.columns), None, method, rows)


def _check_explainable(model: Any) -> None:
    name = type(model).__name__
    if not isinstance(model, TreeModel | BlendedForest) or model._packed_as:
        raise TypeError(
            f"contributions needs a dfresearch tree or forest, or a blend; got {name}. For a "
            "packed model give the original, and for a pipeline its last step and the transformed "
            "rows. permutation_importance takes any model."
        )
    if methods := overridden(model, "predict", "predict_proba"):
        raise TypeError(f"{name} has its own {methods[0]}, which its trees do not explain.")


def _decode(schema: Schema, encoded: Array, index: Any) -> pd.DataFrame:
    rows = pd.DataFrame(encoded, index, schema.names, copy=True)
    for j in [*schema.categories, *schema.times]:
        rows.isetitem(j, schema.decode(j, encoded[:, j]))
    return rows


def _of_trees(trees: Trees, X: Array, method: str, n_jobs: int | None) -> Parts:
    if trees.leaf_weights is None:
        raise ValueError(
            "This model was saved by a release that did not keep the sizes of its leaves, which "
            "contributions needs. Fit it again."
        )
    n_places = len(trees.nodes) + trees.n_leaves
    n_bytes = 8 * trees.n_outputs * (2 * X.size + 4 * n_places)
    what = f"{len(X)} by {X.shape[1]} by {trees.n_outputs} contributions, of {n_places} nodes,"
    checks.memory(n_bytes, what, "Explain fewer rows at a time, or a smaller forest.")
    means = node_means(trees, trees.leaf_weights)
    rule = _along_paths if method == "path" else _shapley_values
    return means.value[means.roots].mean(axis=0), rule(trees, means, X, n_jobs)


class NodeMeans(NamedTuple):
    """What a tree predicts if a row stops at a *place*: a node or, numbered after those, a leaf."""

    roots: Array  # (trees,) places
    children: Array  # (nodes, 2) places, the left one first
    parent: Array  # (places,) a node, or -1 at a root
    weight: Array  # (places,) the share of its tree's training weight
    value: Array  # (places, outputs) the mean of the leaves below


def node_means(trees: Trees, leaf_weights: Array) -> NodeMeans:
    n_nodes = len(trees.nodes)
    leaves = n_nodes + np.arange(trees.n_leaves)
    place = np.append(np.arange(n_nodes), leaves[::-1])  # A child ~leaf counts from the back.
    children = place[trees.nodes["child"]]
    parent = np.full(len(place), -1)
    parent[children] = np.arange(n_nodes)[:, None]

    # Single precision may round a weight to zero.
    weight = np.append(np.zeros(n_nodes), np.maximum(leaf_weights, 1e-30))
    value = np.pad(trees.leaf_values(), [(n_nodes, 0), (0, 0)])
    for layer in reversed(list(trees.layers())):
        below = children[layer]
        weight[layer] = weight[below].sum(axis=1)
        value[layer] = (weight[below, None] * value[below]).sum(axis=1) / weight[layer, None]
    return NodeMeans(place[trees.roots], children, parent, weight, value)


def _shapley_values(trees: Trees, means: NodeMeans, X: Array, n_jobs: int | None) -> Array:
    """Integrate each leaf's part by Gauss-Legendre quadrature, as `add_shapley_values` explains."""
    steps = np.empty(len(means.parent), STEP)
    steps["parent"] = means.parent
    steps["column"][means.children] = trees.columns_asked()[:, None]
    steps["share"] = means.weight / means.weight[means.parent]
    most = 1 + min(len(list(trees.layers())), trees.n_features)  # Columns on a path, and a spare.
    rules = np.zeros((most // 2 + 1, most // 2, 2))
    for n_points in range(1, len(rules)):
        rules[n_points, :n_points] = np.column_stack(roots_sh_legendre(n_points))

    def explain(block: slice) -> Array:
        rows = X[block].astype(np.float64)
        takes = np.empty((len(steps), len(rows)), bool)
        mark_steps(trees.nodes, trees.terms, means.children, rows.ravel(), takes)
        by_row = np.empty((most, len(rows))), np.empty((most, len(rows))), np.empty(len(rows))
        buffers = ShapleyBuffers(np.empty(most, int), np.empty(most), *by_row)
        values = np.zeros((trees.n_features, trees.n_outputs, len(rows)))
        add_shapley_values(steps, takes, trees.values, rules, buffers, values)
        return values.transpose(2, 0, 1) / len(trees.roots)

    return map_rows(explain, len(X), n_jobs, SHAPLEY_ROWS)


def _along_paths(trees: Trees, means: NodeMeans, X: Array, n_jobs: int | None) -> Array:
    """Give each step's change of the mean to the columns that its node asked about."""
    column = trees.columns_asked()
    is_sum = trees.nodes["feature"] == SUM
    centre = _centre_of_the_cuts(trees)

    def explain(block: slice) -> Array:
        rows = X[block]
        values = np.zeros((rows.size, trees.n_outputs))
        place = len(trees.nodes) + collect_votes(trees, rows).leaves.ravel().astype(int)
        row = np.tile(np.arange(len(rows)), len(trees.roots))
        # All descents are retraced together, a step at a time, from their leaves to their roots.
        while (climbing := means.parent[place] >= 0).any():
            place, row = place[climbing], row[climbing]
            node = means.parent[place]
            change = means.value[place] - means.value[node]

            plain = np.flatnonzero(~is_sum[node])
            cell = row[plain] * trees.n_features + column[node[plain]]
            np.add.at(values, cell, change[plain])

            if len(sums := np.flatnonzero(is_sum[node])):
                terms = trees.terms.take(node[sums])
                step = np.repeat(sums, np.diff(terms.start))
                cell = row[step] * trees.n_features + terms.index
                side = np.where(means.children[node, RIGHT] == place, 1, -1)
                push = side[step] * terms.value * (rows.ravel()[cell] - centre[terms.index])
                shares = _shares(terms._replace(value=push))
                values += coo_array((shares, (cell, step)), (rows.size, len(node))) @ change
            place = node
        return values.reshape(*rows.shape, -1) / len(trees.roots)

    widest = max(trees.n_outputs, int(np.diff(trees.terms.start).max(initial=1)))
    return map_rows(explain, len(X), n_jobs, max(1, TERMS_AT_ONCE // (widest * len(trees.roots))))


def _shares(pushes: Terms) -> Array:
    """Share each step among its terms, by the squares of their pushes to the side that it took.

    Gaps take all, since they alone chose the side. If no term pushed, all get the same.
    """
    first, sizes = pushes.start[:-1], np.diff(pushes.start)

    def over_step(operation: np.ufunc, values: Array) -> Array:
        return np.repeat(operation.reduceat(values, first), sizes)

    gap = np.isnan(pushes.value)
    push = np.where(over_step(np.logical_or, gap), gap, np.maximum(pushes.value, 0))
    largest = over_step(np.maximum, push)
    squares = np.divide(push, largest, out=np.ones(len(push)), where=largest > 0) ** 2
    return squares / over_step(np.add, squares)


def _centre_of_the_cuts(trees: Trees) -> Array:
    """Find a point that nearly lies on every cut through a sum; shape (features,).

    It stands in for the mean training row, which a forest does not keep: all cuts pass through
    the data.
    """
    threshold = trees.nodes["threshold"]
    cuts = np.flatnonzero((trees.nodes["feature"] == SUM) & np.isfinite(threshold))
    point = np.zeros(trees.n_features)
    if not threshold[cuts].any():
        return point
    start, column, coefficient = trees.terms.take(cuts)
    # The solver sees columns of length one, so its answer does not depend on their units.
    length = np.zeros(trees.n_features)
    np.hypot.at(length, column, coefficient)
    length[length == 0] = 1
    design = csr_array((coefficient / length[column], column, start), (len(cuts), len(point)))
    unit = abs(threshold[cuts]).max()
    miss = np.inf
    # Stop once the fit hardly improves. Going on would tell neighbouring pixels apart by noise.
    for _ in range(20):
        last_miss = miss
        point, _, _, miss, *_ = lsqr(design, threshold[cuts] / unit, 0, 0, 0, iter_lim=5, x0=point)
        if miss >= 0.9 * last_miss:
            break
    return point * unit / length


def _of_a_blend(blend: Blend, X: Array, n_jobs: int | None) -> Parts:
    total_baseline = np.zeros(len(blend.is_learned))
    total = np.zeros((*X.shape, len(total_baseline)))
    for member in blend.members:
        baseline, values = _of_trees(member.trees, member.view.read(X), "path", n_jobs)
        # In a row at the mean, the coefficients alone decide.
        sizes = member.view.standard.read(X) ** 2 + 1e-12
        values = member.view.pass_back(values, sizes, X.shape[1])
        if member.votes_logits:
            baseline, values = softmax(baseline), _through_softmax(baseline, values)
        total_baseline[blend.is_learned] += member.weight * baseline
        total[:, :, blend.is_learned] += member.weight * values
    if blend.seen:  # It takes every column to recognise a row, so they share that part equally.
        total += (blend.outputs(X) - total_baseline - total.sum(axis=1))[:, None] / X.shape[1]
    return total_baseline, total


def _through_softmax(baseline: Array, parts: Array) -> Array:
    """Turn parts of logits into parts of probabilities: integrate as all of them rise from zero."""
    total = parts.sum(axis=1)
    values = np.zeros_like(parts)
    for point, weight in zip(*np.polynomial.legendre.leggauss(N_POINTS), strict=True):
        shares = softmax(baseline + (point + 1) / 2 * total, axis=1)[:, None, :]
        mean_part = (shares * parts).sum(axis=2, keepdims=True)
        values += weight / 2 * shares * (parts - mean_part)
    return values


def _waterfall(baseline: float, values: Array, row: pd.Series, n_columns: int, ax: Any) -> Any:
    """Draw the (features,) ``values``, the largest first, beside what ``row`` holds."""
    import matplotlib.pyplot as plt  # An extra, which computing contributions does not need.

    largest, others = np.split(np.argsort(-abs(values), kind="stable"), [n_columns])
    labels = [_label(row.index[j], row.iloc[j]) for j in largest]
    steps = values[largest]
    if len(others):
        labels.append(f"{len(others)} other column{'s' * (len(others) > 1)}")
        steps = np.append(steps, values[others].sum())
    ends = baseline + np.cumsum(steps)

    ax = ax or plt.subplots(figsize=(6.4, 1.2 + 0.3 * len(steps)), layout="constrained")[1]
    places = np.arange(len(steps))
    bars = ax.barh(places, steps, 0.6, ends - steps, color=np.where(steps > 0, RAISES, LOWERS))
    ax.bar_label(bars, [_number(step, 2, "+") for step in steps], padding=3, fontsize="small")
    style = {"color": "0.5", "linewidth": 1, "zorder": 0}
    ax.axvline(baseline, linestyle=":", label=f"baseline {_number(baseline, 3)}", **style)
    ax.axvline(ends[-1], label=f"prediction {_number(ends[-1], 3)}", **style)
    ax.set_yticks(places, labels, parse_math=False)
    ax.set_ylim(len(steps) - 0.5, -0.5)
    ax.use_sticky_edges = False  # Leave room for the numbers at both ends.
    ax.margins(x=0.18)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax


def _label(name: Any, value: Any) -> str:
    name = f"x{name}" if isinstance(name, int | np.integer) else name
    if pd.isna(value):
        return f"{name} is missing"
    return f"{name} = {_number(value, 4) if isinstance(value, float | np.floating) else value}"


def _number(value: Any, digits: int, sign: str = "") -> str:
    """Write that many significant digits, but a price or a year in full."""
    is_long = 10 ** (digits - 1) <= abs(value) < 1e9
    return format(value, f"{sign}.0f" if is_long else f"{sign}.{digits}g")
