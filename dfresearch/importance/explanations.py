"""Why a row got its prediction: a baseline, plus one part for each column."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array
from scipy.sparse.linalg import lsqr
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from ..base import check_choice, check_count, check_memory, overridden
from ..blend.estimators import BlendedForest
from ..blend.members import Blend, BlendMember, View
from ..forest import Fitted, TreeModel, fitted
from ..table import Schema
from ..threads import map_rows
from ..trees.predict import collect_votes
from ..trees.storage import LEFT, MISSING_GOES_RIGHT, RIGHT, SUBSET, SUM, Terms, Trees

# What each tree would predict if a row stopped at a node: the mean of the leaves below it.


@dataclass(frozen=True, eq=False)
class Means:
    """A *place* is a node or a leaf. Nodes keep their numbers, and the leaves follow them."""

    roots: np.ndarray  # (trees,) places
    children: np.ndarray  # (nodes, 2) places, the left one first
    parent: np.ndarray  # (places,) a node, or -1 at a root
    tree: np.ndarray  # (places,)
    weight: np.ndarray  # (places,) the share of its tree's training weight
    value: np.ndarray  # (places, outputs)
    depth: int  # The most questions on one path.

    @classmethod
    def of(cls, trees: Trees, leaf_weights: np.ndarray) -> "Means":
        n_nodes = len(trees.nodes)
        n_places = n_nodes + trees.n_leaves
        roots = _places(trees.roots, n_nodes)
        children = _places(trees.nodes["child"], n_nodes)
        parent = np.full(n_places, -1)
        parent[children] = np.arange(n_nodes)[:, None]

        tree = np.empty(n_places, int)
        tree[roots] = np.arange(len(roots))
        levels = []
        level = roots
        while len(level := level[level < n_nodes]):
            levels.append(level)
            tree[children[level]] = tree[level, None]
            level = children[level].ravel()

        weight = np.empty(n_places)
        weight[n_nodes:] = np.maximum(leaf_weights, 1e-30)  # Single precision may round to zero.
        value = np.empty((n_places, trees.n_outputs))
        start, output, share = trees.values
        value[n_nodes:] = csr_array((share, output, start), value[n_nodes:].shape).toarray()
        for level in reversed(levels):
            below = children[level]
            weight[level] = weight[below].sum(axis=1)
            totals = (weight[below, None] * value[below]).sum(axis=1)
            value[level] = totals / weight[level, None]
        return cls(roots, children, parent, tree, weight, value, len(levels))


def _places(numbers: np.ndarray, n_nodes: int) -> np.ndarray:
    return np.where(numbers < 0, n_nodes + ~numbers.astype(int), numbers)


def columns_asked(trees: Trees) -> np.ndarray:
    """Give the column that each node reads, or the first of a sum's; shape (nodes,)."""
    column = trees.nodes["feature"].astype(int)
    with_terms = np.flatnonzero(column < 0)
    column[with_terms] = trees.terms.index[trees.terms.start[with_terms]]
    return column


# Contributions along a row's paths: each step's change of the mean goes to the columns asked.

_TERMS_AT_ONCE = 2**20


def along_paths(trees: Trees, means: Means, X: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Give the contributions to the encoded rows ``X``; shape (rows, features, outputs)."""
    column = columns_asked(trees)
    is_sum = trees.nodes["feature"] == SUM
    centre = _centre_of_the_cuts(trees)

    def explain(block: slice) -> np.ndarray:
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
    return map_rows(explain, len(X), n_jobs, max(1, _TERMS_AT_ONCE // (widest * len(trees.roots))))


def _shares(pushes: Terms) -> np.ndarray:
    """Share each step among its terms, by the squares of their pushes to the side that it took.

    Gaps take all, since they alone chose the side. If no term pushed, all get the same.
    """
    first, sizes = pushes.start[:-1], np.diff(pushes.start)

    def over_step(operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        return np.repeat(operation.reduceat(values, first), sizes)

    gap = np.isnan(pushes.value)
    push = np.where(over_step(np.logical_or, gap), gap, np.maximum(pushes.value, 0))
    largest = over_step(np.maximum, push)
    squares = np.divide(push, largest, out=np.ones(len(push)), where=largest > 0) ** 2
    return squares / over_step(np.add, squares)


def _centre_of_the_cuts(trees: Trees) -> np.ndarray:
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


# Exact Shapley values of trees that ask about one column at a time, from the shap library.

# shap's rounding errors double with each further column on a path: on targets from 0 to 1 they are
# about 1e-7 at 40 columns, and 0.05 at 60.
MOST_COLUMNS_ON_A_PATH = 40
_LEAVES_AT_ONCE = 10**5  # Rows times leaves. shap does not hear Ctrl-C within a call.


def shapley_values(trees: Trees, means: Means, X: np.ndarray) -> np.ndarray:
    """Give the contributions to the encoded rows ``X``; shape (rows, features, outputs)."""
    try:
        from shap import TreeExplainer
    except ImportError as error:
        raise ImportError(
            'Shapley values need the shap library: pip install "dfresearch[shap]". '
            'method="path" works without it.'
        ) from error
    values = np.empty((*X.shape, trees.n_outputs))
    described, members = _describe(trees, means)
    step = max(1, _LEAVES_AT_ONCE // trees.n_leaves)
    for rows in _with_equal_categories(trees, X):
        threshold = np.append(_thresholds(trees, X[rows[0]]), np.zeros(trees.n_leaves))
        for tree, places in zip(described, members, strict=True):
            tree["thresholds"] = threshold[places]
        model = {"trees": described, "input_dtype": np.float64, "internal_dtype": np.float64}
        explainer = TreeExplainer(model, feature_perturbation="tree_path_dependent")
        for block in np.split(rows, range(step, len(rows), step)):
            found = explainer.shap_values(X[block], check_additivity=False)
            values[block] = found.reshape(values[block].shape)
    return values


def _describe(trees: Trees, means: Means) -> tuple[list[dict[str, Any]], list[np.ndarray]]:
    """Give each tree's arrays as shap takes them, all but the thresholds, and its places."""
    order = np.argsort(means.tree, kind="stable")
    members = np.split(order, np.cumsum(np.bincount(means.tree))[:-1])
    number = np.empty(len(order), int)  # Within its own tree, whose root gets 0.
    number[order] = np.concatenate([np.arange(len(places)) for places in members])
    left, right = number[means.children[:, LEFT]], number[means.children[:, RIGHT]]
    of_nodes = {
        "children_left": left,
        "children_right": right,
        "children_default": np.where(trees.nodes["sides"] & MISSING_GOES_RIGHT, right, left),
        "features": columns_asked(trees),
    }
    arrays = {key: np.append(part, np.full(trees.n_leaves, -1)) for key, part in of_nodes.items()}
    arrays |= {"values": means.value / len(members), "node_sample_weight": means.weight}
    return [{key: part[places] for key, part in arrays.items()} for places in members], members


def _with_equal_categories(trees: Trees, X: np.ndarray) -> list[np.ndarray]:
    """Group the rows that every question about categories treats alike."""
    columns = np.unique(columns_asked(trees)[trees.nodes["feature"] == SUBSET])
    codes = np.nan_to_num(X[:, columns], nan=-1)
    group = np.unique(codes, axis=0, return_inverse=True)[1].ravel()
    return np.split(np.argsort(group), np.cumsum(np.bincount(group))[:-1])


def _thresholds(trees: Trees, row: np.ndarray) -> np.ndarray:
    """Give thresholds that send ``row`` where the nodes do, since shap knows no sets of codes.

    A Shapley value depends on a node only through its column, its children's weights and the
    side that the row takes. An infinite threshold forces that side.
    """
    threshold = trees.nodes["threshold"].copy()
    if len(subsets := np.flatnonzero(trees.nodes["feature"] == SUBSET)):
        start, column, code = trees.terms.take(subsets)
        is_member = np.logical_or.reduceat(row[column] == code, start[:-1])
        threshold[subsets] = np.where(is_member > threshold[subsets], -np.inf, np.inf)
    return threshold


# A blended forest's contributions: its members' own, traced back to the table's columns.

N_POINTS = 64  # For an integral over the logits. It is then exact to about ten digits.


def of_a_blend(blend: Blend, X: np.ndarray, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Give the (outputs,) baseline and the (rows, features, outputs) contributions."""
    baseline = np.zeros(len(blend.is_learned))
    values = np.zeros((*X.shape, len(baseline)))
    for member in blend.members:
        own_baseline, own_values = _of_a_member(member, X, n_jobs)
        baseline[blend.is_learned] += member.weight * own_baseline
        values[:, :, blend.is_learned] += member.weight * own_values
    return baseline, values


def _of_a_member(
    member: BlendMember, X: np.ndarray, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    trees = member.trees
    if trees.leaf_weights is None:
        raise TypeError("contributions cannot explain a packed model. Give it the original.")
    means = Means.of(trees, trees.leaf_weights)
    baseline = means.value[means.roots].mean(axis=0)
    values = along_paths(trees, means, member.view.read(X), n_jobs)
    values = _pass_back(member.view, X, values)
    if member.votes_logits:
        return softmax(baseline), _through_softmax(baseline, values)
    return baseline, values


def _pass_back(view: View, X: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Share each learned sum's part among its terms, by the squares of their sizes in that row."""
    sizes = view.standard.read(X) ** 2 + 1e-12  # In a row at the mean, the coefficients decide.
    squares = view.coefficients**2 + 1e-100
    for_each_unit = values[:, view.n_kept :] / (sizes @ squares)[:, :, None]
    by_term = sizes[:, :, None] * (squares @ for_each_unit)
    by_column = np.zeros((*X.shape, values.shape[2]))
    by_column[:, : view.n_kept] = values[:, : view.n_kept]
    np.add.at(by_column.swapaxes(0, 1), view.standard.column, by_term.swapaxes(0, 1))
    return by_column


def _through_softmax(baseline: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Turn parts of logits into parts of probabilities: integrate as all of them rise from zero."""
    total = parts.sum(axis=1)
    values = np.zeros_like(parts)
    for point, weight in zip(*np.polynomial.legendre.leggauss(N_POINTS), strict=True):
        shares = softmax(baseline + (point + 1) / 2 * total, axis=1)[:, None, :]
        mean_part = (shares * parts).sum(axis=2, keepdims=True)
        values += weight / 2 * shares * (parts - mean_part)
    return values


# One row's contributions, drawn as bars that each start where the one above has ended.

RAISES, LOWERS = "#D55E00", "#0072B2"  # From the book's colour-blind-safe palette.


def waterfall(baseline: float, values: np.ndarray, row: pd.Series, n_columns: int, ax: Any) -> Any:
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
    >>> X = pd.DataFrame({"rooms": [1, 3], "door": ["red", "red"]})
    >>> forest = ForestRegressor(bootstrap=False).fit(X, [100, 300])
    >>> parts = contributions(forest, X)
    >>> parts.baseline, parts.to_frame().round().to_dict("list")
    (200.0, {'rooms': [-100.0, 100.0], 'door': [0.0, 0.0]})
    """

    baseline: Any
    values: np.ndarray
    names: list[Any]
    classes: np.ndarray | None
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
        row = check_count("row", row, -len(self.values), len(self.values) - 1)
        n_columns = check_count("n_columns", n_columns)
        if label is None and self.classes is not None:
            label = self.classes[np.argmax(self.baseline + self.values[row].sum(axis=0))]
        output = self._output(label)
        baseline = np.asarray(self.baseline)[output].item()
        values = self.values[row][:, output].ravel()
        ax = waterfall(baseline, values, self.rows.iloc[row], n_columns, ax)
        ax.set_xlabel("Prediction" if label is None else f"Probability of class {label}")
        return ax

    def _output(self, label: Any) -> int | None:
        """Give the index that picks out a class. For a regressor it is None, which adds an axis."""
        classes = [None] if self.classes is None else self.classes.tolist()
        check_choice("label", label, classes)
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
          over as it was in each node. They come from the shap library (the extra ``shap``), and
          take a microsecond or more for each row and each leaf of the forest. Every split must
          read one column, and trees deeper than 40 may use at most 40 columns.
        - ``"path"``: each step down a tree changes the mean, and the change goes to the columns
          that were asked about. It takes any split and is far faster, but is not a Shapley
          value: it depends on the order of the questions.
        - ``"auto"``: the first if the forest allows it, and otherwise the second. A blend
          takes the second, and shares a learned column's part among the columns behind it.

    Returns
    -------
    Contributions
        ``baseline + values.sum(axis=1)`` equals ``predict_proba``, or a regressor's ``predict``.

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
    check_choice("method", method, ["auto", "shapley", "path"])
    own = overridden(forest, "predict", "predict_proba")
    if own and isinstance(forest, TreeModel | BlendedForest):
        name = type(forest).__name__
        raise TypeError(f"{name} has its own {own[0]}, which its trees do not explain.")
    explain = _explain_blend if isinstance(forest, BlendedForest) else _explain_forest
    schema, encoded, method, baseline, values = explain(forest, X, method)
    rows = _decode(schema, encoded, X.index if isinstance(X, pd.DataFrame) else None)
    if hasattr(forest, "classes_"):
        return Contributions(baseline, values, list(rows.columns), forest.classes_, method, rows)
    return Contributions(baseline.item(), values[..., 0], list(rows.columns), None, method, rows)


class Explained(NamedTuple):
    schema: Schema
    encoded: np.ndarray  # (rows, features)
    method: str
    baseline: np.ndarray  # (outputs,)
    values: np.ndarray  # (rows, features, outputs)


def _explain_blend(model: BlendedForest, X: Any, method: str) -> Explained:
    if method == "shapley":
        raise ValueError('A blend has no Shapley values: it reads sums of columns. Use "path".')
    check_is_fitted(model)
    schema, blend = model._schema, model._blend
    encoded = schema.encode(X)
    for member in blend.members:
        _check_size(member.trees, len(encoded))
    return Explained(schema, encoded, "path", *of_a_blend(blend, encoded, model.n_jobs))


def _explain_forest(forest: Any, X: Any, method: str) -> Explained:
    inside, leaf_weights = _look_inside(forest)
    trees, encoded = inside.trees, inside.schema.encode(X)
    _check_size(trees, len(encoded))
    means = Means.of(trees, leaf_weights)
    obstacle = _obstacle_to_shapley(trees, means)
    if method == "shapley" and obstacle:
        raise ValueError(f'This forest has no Shapley values: {obstacle}. Use method="path".')
    if method == "path" or obstacle:
        method, values = "path", along_paths(trees, means, encoded, inside.n_jobs)
    else:
        method, values = "shapley", shapley_values(trees, means, encoded)
    baseline = means.value[means.roots].mean(axis=0)
    return Explained(inside.schema, encoded, method, baseline, values)


def _check_size(trees: Trees, n_rows: int) -> None:
    n_places = len(trees.nodes) + trees.n_leaves
    check_memory(
        8 * trees.n_outputs * (2 * n_rows * trees.n_features + 4 * n_places),
        f"{n_rows} by {trees.n_features} by {trees.n_outputs} contributions, of {n_places} nodes,",
        "Explain fewer rows at a time, or a smaller forest.",
    )


def _look_inside(forest: Any) -> tuple[Fitted, np.ndarray]:
    """Give what a forest holds and the weights of its leaves, or say why that cannot be done."""
    name = type(forest).__name__
    if not isinstance(forest, TreeModel):
        raise TypeError(
            f"contributions needs a dfresearch tree or forest, or a blend; got {name}. For a "
            "packed model give the original, and for a pipeline its last step and the transformed "
            "rows. permutation_importance takes any model."
        )
    inside = fitted(forest)
    if inside.trees.leaf_weights is None:
        raise ValueError(
            f"This {name} was saved by a release that did not keep the sizes of its leaves, "
            "which contributions needs. Fit it again."
        )
    return inside, inside.trees.leaf_weights


def _obstacle_to_shapley(trees: Trees, means: Means) -> str:
    if (trees.nodes["feature"] == SUM).any():
        return "some of its splits read a sum of columns"
    most = min(means.depth, len(np.unique(columns_asked(trees))))
    if most > MOST_COLUMNS_ON_A_PATH:
        return (
            f"a path may ask about {most} columns, and beyond max_depth={MOST_COLUMNS_ON_A_PATH} "
            "rounding errors ruin them"
        )
    return ""


def _decode(schema: Schema, encoded: np.ndarray, index: Any) -> pd.DataFrame:
    rows = pd.DataFrame(encoded, index, schema.names, copy=True)
    for j, categories in schema.categories.items():
        codes = np.nan_to_num(encoded[:, j], nan=len(categories)).astype(int)
        rows.isetitem(j, np.append(categories, np.array([None]))[codes])
    return rows
