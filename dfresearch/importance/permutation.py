"""The fall in a model's score when columns are shuffled, as a list or laid out as a map.

Any model predicts the shuffled rows again. A forest repeats only the descents that may change.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse
from sklearn.metrics import check_scoring
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .. import checks
from ..base import Array, make_rng, score_answers, score_outputs
from ..forest import TreeModel, fitted, predicts_its_own_way
from ..splits import Graph
from ..table import as_pandas
from ..threads import run_in_threads
from ..trees.predict import collect_votes
from ..trees.storage import Trees

MOST_REPEATS = 10**5


def permutation_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    oob: bool = False,
    groups: Mapping[Any, Any] | Sequence[Any] | None = None,
    scoring: Any = None,
    n_repeats: int = 5,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> Bunch:
    """Measure how far a model's score falls when a column is shuffled among the rows.

    Parameters
    ----------
    model : fitted estimator
        A tree, forest or cascade, or any scikit-learn estimator or pipeline. A tree or forest
        is fastest, because only the paths that read a column are walked again.
    X : array-like or DataFrame of shape (rows, features)
        Held-out rows or, with ``oob=True``, the training rows in their order. A pandas, polars or
        Arrow table reaches the model as such.
    y : array-like of shape (rows,)
    oob : bool, default=False
        Predict each training row with the trees that did not draw it, so that the result is the
        fall in ``oob_score_``. It needs a forest with ``bootstrap=True``.
    groups : dict or list, optional
        The sets of columns to shuffle together, each a list of names or positions, or one
        column. A dict names them. They may overlap. By default each column is on its own.
    scoring : str or scorer, optional
        One of scikit-learn's names, such as ``"neg_brier_score"``, or a result of its
        ``make_scorer``. A function of ``(model, X, y)`` works on held-out rows, more slowly. By
        default accuracy, or R² for a regressor.
    n_repeats : int, default=5
        The number of shuffles, at most 100,000. Every group gets the same ones.
    sample_weight : array-like of shape (rows,), optional
        Weights in the score; with ``oob=True``, by default those of training. A row of weight
        zero has no effect.
    n_jobs : int, optional
        Threads. The result does not depend on it.
    random_state : int, RandomState or Generator, optional
        Seeds the shuffles.

    Returns
    -------
    Bunch
        ``importances`` (groups, n_repeats), the falls in score; ``importances_mean`` and
        ``importances_std`` (groups,), over the shuffles; the groups' ``names``; and
        ``baseline``, the score before shuffling.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfresearch import ForestClassifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> forest = ForestClassifier(random_state=0).fit(X, y)
    >>> parts = {"sepal": [0, 1], "petal": ["petal length (cm)", "petal width (cm)"]}
    >>> result = permutation_importance(forest, X, y, oob=True, groups=parts, random_state=0)
    >>> result.names[result.importances_mean.argmax()]
    'petal'
    """
    check_is_fitted(model)
    n_repeats = checks.count("n_repeats", n_repeats, 1, MOST_REPEATS)
    oob, rng = checks.flag("oob", oob), make_rng(random_state)
    if isinstance(scoring, list | tuple | set | dict):
        raise ValueError(f"scoring must be one name or scorer; got {scoring!r}.")
    checks.indexes(X, y=y, sample_weight=sample_weight)
    given, X = X, _as_table(model, X)
    names, columns = _column_sets(groups, _column_names(model, X))
    n_bytes = 8 * n_repeats * (len(X) + 5 * len(columns))
    checks.memory(n_bytes, f"n_repeats={n_repeats} shuffles of {len(X)} rows", "Lower n_repeats.")
    y, weight, abstain = checks.target(y, len(X)), checks.weights(sample_weight, len(X)), None
    # scikit-learn's scorers need only predictions. Any other may read the model or the rows.
    plain = not callable(scoring) or type(scoring).__module__.startswith("sklearn.")
    is_forest = isinstance(model, TreeModel) and not predicts_its_own_way(model)
    is_forest = is_forest and not model._packed_as
    if oob:
        if not plain:
            raise ValueError("With oob=True, scoring must be a name or come from make_scorer.")
        if not is_forest:
            advice = f"Give {type(model).__name__} held-out rows."
            raise ValueError(f"oob=True needs a forest, not packed or refined. {advice}")
        forest = fitted(model)
        unseen = forest.out_of_bag(forest.count_draws(forest.reach(X)), "use held-out rows")
        if sample_weight is None and model._row_weight is not None:
            weight = model._row_weight
        weight = checks.weights(weight * unseen.any(axis=1), len(X))
        abstain = ~unseen[weight > 0].T
    kept = np.flatnonzero(weight)
    X, y, weight = X.take(kept, axis=0), y[kept], weight[kept]
    if plain and is_forest:
        rescorer: Any = ForestRescorer(model, X, y, weight, scoring, abstain)
    else:
        # A step of a pipeline may understand only the library that it was written for.
        if isinstance(X, pd.DataFrame) and not isinstance(given, pd.DataFrame):
            X = nw.from_native(given)[kept].to_native()
        rescorer = Rescorer(model, X, y, weight, scoring)
    orders = [rng.permutation(len(y)) for _ in range(n_repeats)]
    scores = run_in_threads(lambda group: list(rescorer.scores(group, orders)), columns, n_jobs)
    falls = rescorer.baseline - np.array(list(scores))
    return Bunch(
        importances=falls,
        importances_mean=falls.mean(axis=1),
        importances_std=falls.std(axis=1),
        names=names,
        baseline=float(rescorer.baseline),
    )


def importance_map(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    shape: Sequence[int] | None = None,
    size: int | Sequence[int] = 1,
    symmetric: bool | None = None,
    **options: Any,
) -> Array:
    """Lay importances out as the image, time series or adjacency matrix that a row came from.

    Parameters
    ----------
    model : fitted estimator
        Any that :func:`permutation_importance` takes.
    X, y : optional
        With them the map shows permutation importance, and without them Gini importance.
    shape : tuple of int, optional
        A row's shape before it was flattened. By default the model's own, or that of its patch or
        graph splits.
    size : int or tuple of int, default=1
        The side of the tiles that are judged as one, for all axes or for each. Neighbouring
        pixels stand in for each other, so shuffling a single one shows little.
    symmetric : bool, optional
        Judge entries (i, j) and (j, i) as one edge. By default, only for graph splits.
    **options
        For :func:`permutation_importance`, such as ``oob=True``.

    Returns
    -------
    ndarray of shape ``shape``
        Each entry holds the importance of its whole tile or edge.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from dfresearch import ForestClassifier
    >>> from dfresearch.splits import Patch
    >>> X, y = load_digits(return_X_y=True)
    >>> forest = ForestClassifier(30, Patch(shape=(8, 8)), random_state=0).fit(X, y)
    >>> importance_map(forest).shape
    (8, 8)
    >>> tiles = importance_map(forest, X, y, size=4, oob=True, random_state=0)
    >>> bool(tiles[0, 0] == tiles[3, 3] > 0)
    True
    """
    check_is_fitted(model)
    graph = isinstance(getattr(model, "splits", None), Graph)
    p = model.n_features_in_
    shape = checks.shape(_own_shape(model) if shape is None else shape, p)
    sides = checks.per_axis("size", size, shape)
    places = np.indices(shape).reshape(len(shape), -1).T // [checks.count("size", s) for s in sides]
    if graph if symmetric is None else checks.flag("symmetric", symmetric):
        if len(shape) != 2 or shape[0] != shape[1] or sides[0] != sides[1]:
            raise ValueError(f"A symmetric map needs a square shape and size; got {shape}, {size}.")
        places.sort(axis=1)
    tile = np.unique(np.ravel_multi_index(tuple(places.T), shape), return_inverse=True)[1]
    if X is None:
        if options or y is not None or not hasattr(model, "feature_importances_"):
            raise ValueError("Give X and y. Without them, only a model's Gini importance is known.")
        if len(model.feature_importances_) != p:
            raise ValueError("This model's importances are not those of a row's columns.")
        return np.bincount(tile, model.feature_importances_)[tile].reshape(shape)
    names = _column_names(model, _as_table(model, X))
    if len(names) != p:
        raise ValueError(f"X has {len(names)} features, but the model was fitted on {p}.")
    groups = pd.Series(names, dtype=object).groupby(tile).agg(list).tolist()
    result = permutation_importance(model, X, y, groups=groups, **options)
    return result.importances_mean[tile].reshape(shape)


def _own_shape(model: Any) -> Any:
    """Give the shape that a model was told or has recognised, or else that of its splits."""
    splits = getattr(model, "splits", None)
    for owner, name in [(model, "shape_"), (model, "shape"), (splits, "shape")]:
        shape = getattr(owner, name, None)
        if shape is not None and not isinstance(shape, str):
            return shape
    if isinstance(splits, Graph):
        return splits.n_nodes, splits.n_nodes
    raise ValueError("Give the shape of a row: neither this model nor its splits know one.")


def _as_table(model: Any, X: Any) -> pd.DataFrame | Array:
    """Give ``X`` as (rows, features). Images and series are flattened, if the model knows them."""
    X = as_pandas(X)
    if not issparse(X) and np.ndim(X) > 2 and np.shape(X)[1:] == getattr(model, "shape_", None):
        return np.reshape(X, (len(X), -1))
    if issparse(X) or np.ndim(X) != 2:
        raise ValueError("X must be a dense table of shape (rows, features).")
    return X if isinstance(X, pd.DataFrame | np.ndarray) else pd.DataFrame(X).to_numpy()


def _column_names(model: Any, X: Any) -> list[Any]:
    if isinstance(X, pd.DataFrame):
        return list(X.columns)
    fitted = list(getattr(model, "feature_names_in_", []))
    return fitted if len(fitted) == X.shape[1] else list(range(X.shape[1]))


def _column_sets(groups: Any, names: list[Any]) -> tuple[list[Any], list[Array]]:
    """Give the groups' names and their columns' positions."""
    if groups is None:
        return names, list(np.arange(len(names))[:, None])
    if isinstance(groups, str) or not np.iterable(groups) or not len(groups):  # type: ignore[arg-type]
        raise ValueError(f"groups must be a dict or list of lists of columns; got {groups!r}.")
    # A name wins over a position, should a DataFrame's columns be numbers.
    places = {j: j for j in range(len(names))} | {name: j for j, name in enumerate(names)}
    labels, columns = [], []
    for group in groups.values() if isinstance(groups, Mapping) else groups:
        group = list(group) if np.iterable(group) and not isinstance(group, str) else [group]
        unknown = [c for c in group if c not in places or isinstance(c, bool | np.bool_)]
        if unknown or not group:
            raise ValueError(f"Each group must list columns of X; got {unknown[:10]}.")
        columns.append(np.unique([places[c] for c in group]))
        labels.append(" + ".join(str(names[places[c]]) for c in group))
    return list(groups) if isinstance(groups, Mapping) else labels, columns


class Rescorer:
    """Scores any model after each shuffle of some columns, by predicting every row again."""

    def __init__(self, model: Any, X: Any, y: Array, weight: Array, scoring: Any) -> None:
        self.model, self.X, self.y, self.scorer = model, X, y, check_scoring(model, scoring)
        self.options = {} if (weight == 1).all() else {"sample_weight": weight}
        self.baseline = self.scorer(model, X, y, **self.options)

    def scores(self, columns: Array, orders: list[Array]) -> Iterator[float]:
        X = self.X.copy() if isinstance(self.X, pd.DataFrame | np.ndarray) else None
        for order in orders:
            if isinstance(X, pd.DataFrame):
                X.isetitem(columns, self.X.iloc[order, columns].set_axis(X.index))
            elif isinstance(X, np.ndarray):
                X[:, columns] = self.X[np.ix_(order, columns)]
            else:  # A polars or Arrow table, which is never changed in place.
                table = nw.from_native(self.X)
                X = table.with_columns(*table[order, columns].iter_columns()).to_native()
            yield self.scorer(self.model, X, self.y, **self.options)


class ForestRescorer:
    """The same for a forest, which repeats a descent only if it may end in another leaf."""

    def __init__(
        self, forest: Any, X: Any, y: Array, weight: Array, scoring: Any, abstain: Any
    ) -> None:
        self.trees, self.X = fitted(forest).trees, forest._encode(X)
        classes = getattr(forest, "classes_", None)
        if classes is None:
            targets = checks.quantities(y, len(y))
        else:
            targets = pd.Index(classes, dtype=object).get_indexer(pd.Index(y, dtype=object))
            if (targets < 0).all():
                raise ValueError(f"y has none of the model's classes, {classes[:10]}.")
        self.score = partial(score_outputs, y=targets, weight=weight, labels=classes is not None)
        if scoring is not None:
            self.score = partial(score_answers, scoring, y=y, weight=weight, classes=classes)
        votes = collect_votes(self.trees, self.X, abstain)
        self.outputs, self.leaves = votes.mean(), votes.leaves.T.copy()
        self.baseline = self.score(self.outputs)
        self.readers = _nodes_by_feature(self.trees)
        self.first, self.last = self.trees.end_leaves(0), self.trees.end_leaves(1)
        # Trees that move k of a row's n votes narrow its lead by at most 2k/n. If they cannot
        # close it, the row's class stands, and accuracy needs nothing else.
        self.enough = np.ones(len(X))
        if scoring is None and self.outputs.shape[1] > 1:
            second, top = np.sort(self.outputs, axis=1)[:, -2:].T
            n_votes = (self.leaves >= 0).sum(axis=1)
            self.enough = np.maximum((top - second) * n_votes / 2 - 1e-6, 1)

    def _bounds(self, columns: Array) -> tuple[Array, Array]:
        """Give each leaf the range (low, high] of new values that is sure to keep a row in it.

        It is everything if the path reads none of the columns, and empty if it reads several,
        or reads one through a projection or as a category.
        """
        at = self.readers[columns].indices
        nodes = self.trees.nodes[at]
        exact = (nodes["feature"] >= 0) & (len(columns) == 1)
        # The leaves below a node are a run of numbers: first the left child's, then the right's.
        right = nodes["child"][:, 1]
        middle = np.where(right < 0, ~right, self.first[np.maximum(right, 0)])
        # The spare last entry answers for the -1 of a tree that abstains.
        low, high = np.full((2, len(self.trees.values.start)), [[-np.inf], [np.inf]])
        # An infinite threshold parts the gaps from the rest, and must still count as read.
        cut = np.where(exact & np.isfinite(nodes["threshold"]), nodes["threshold"], np.nan)
        with np.errstate(invalid="ignore"):  # NaN spreads, and no value lies within it.
            np.minimum.at(high, *_runs(self.first[at], middle, cut))
            np.maximum.at(low, *_runs(middle, self.last[at] + 1, cut))
        return low, high

    def scores(self, columns: Array, orders: list[Array]) -> Iterator[float]:
        (low, high), values = self._bounds(columns), self.X[:, columns]
        meets = (~((low == -np.inf) & (high == np.inf))).take(self.leaves)
        at_risk = np.flatnonzero(meets.sum(axis=1, dtype=np.int32) >= self.enough)
        meets, leaves = meets[at_risk], self.leaves[at_risk]
        low, high = low.take(leaves), high.take(leaves)
        for order in orders:
            new = values[order[at_risk]]
            moved = meets & ~((low < new[:, :1]) & (new[:, :1] <= high))
            asked = moved.sum(axis=1, dtype=np.int32) >= self.enough[at_risk]
            asked &= (new != values[at_risk]).any(axis=1)
            if not asked.any():
                yield self.baseline
                continue
            X, spared = self.X[at_risk[asked]], ~moved[asked].T
            X[:, columns] = new[asked]
            votes = collect_votes(self.trees, X, spared)
            np.maximum(votes.leaves, (leaves[asked].T + 1) * spared - 1, out=votes.leaves)
            outputs = self.outputs.copy()
            outputs[at_risk[asked]] = votes.mean()
            yield self.score(outputs)


def _runs(start: Array, stop: Array, values: Array) -> tuple[Array, Array]:
    """Give the numbers of each range from start to stop, and beside each its range's value."""
    sizes = stop - start
    numbers = np.repeat(start + sizes - sizes.cumsum(), sizes) + np.arange(sizes.sum())
    return numbers, np.repeat(values, sizes)


def _nodes_by_feature(trees: Trees) -> csr_array:
    """Mark the nodes that read each column; shape (features, nodes)."""
    feature = trees.nodes["feature"]
    plain, mixed = np.flatnonzero(feature >= 0), np.flatnonzero(feature < 0)
    terms = trees.terms.take(mixed)
    nodes = np.append(plain, np.repeat(mixed, np.diff(terms.start)))
    entries = np.ones(len(nodes), bool), (np.append(feature[plain], terms.index), nodes)
    return csr_array(entries, shape=(trees.n_features, len(feature)))
