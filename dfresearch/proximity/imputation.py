"""Filling gaps from the rows that share a row's leaves."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Number
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin, clone

from .. import checks
from ..base import Array, Estimator, make_rng
from ..forest import Forest, ForestClassifier, ForestRegressor, fitted
from ..table import Schema, as_pandas, as_table, plain_categorical
from .matrix import by_leaf, leaf_members

MOST_ROUNDS = 10**4
MOST_CLASSES = 20  # Whole numbers of more values are taken for a quantity.


@dataclass(repr=False, eq=False)
class ProximityImputer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Fill missing numbers and categories from the rows that a forest finds close.

    Gaps start at their column's median or commonest category. Each round grows a forest on the
    filled table and refills each gap with the proximity-weighted mean of its column's observed
    values, or their weighted vote. New rows need no labels.

    Parameters
    ----------
    forest : unfitted ForestClassifier or ForestRegressor, optional
        By default 100 trees with at least 3 rows in a leaf: a regressor if ``y`` holds numbers
        with fractions, over 20 values or few repeats, and otherwise a classifier. Unless classes
        are weighted, each is halved at random: trees stop at a pure node, whose rows may be quite
        unlike. Without ``y``, a classifier learns to tell the table from a copy whose columns were
        shuffled one by one. The imputer seeds it.
    n_iter : int, default=5
        The number of rounds, at most 10,000. A guess helps to choose its own neighbours, so it
        leaves the first one gradually.
    kind : {"gap", "classic"}, default="gap"
        As in :func:`proximities`. With RF-GAP a row is filled by the trees that did not see its
        label. **Classic proximities leak** ``y`` into the training rows' filled values.
    n_jobs, random_state
        As in :class:`~dfresearch.ForestClassifier`.

    Attributes
    ----------
    forest_ : fitted forest
        That of the last round. A classifier knows the halves of class k as 2k and 2k + 1.

    Notes
    -----
    For new rows the imputer keeps each leaf's column totals, and not the training rows. They
    take up to 12 bytes for each leaf and column, and a small leaf's totals say much about its
    rows. Larger leaves or fewer trees make them smaller.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> X[0, 2] = np.nan  # This petal is 1.4 cm long, and the median one 4.4 cm.
    >>> imputer = ProximityImputer(random_state=0)
    >>> bool(imputer.fit_transform(X)[0, 2] < 2)
    True
    >>> bool(imputer.transform([[7.7, 3.0, np.nan, 2.3]])[0, 2] > 5)
    True
    """

    _learned_last = "forest_"
    _learned = ("forest_", "_start", "_totals", "_totals_shape", "_n_rounds")
    forest: ForestClassifier | ForestRegressor | None = None
    _: KW_ONLY
    n_iter: int = 5
    kind: str = "gap"
    n_jobs: int | None = None
    random_state: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn to fill the columns of ``X``, including those that have no gaps yet.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)
            NaN marks a gap. A pandas, polars or Arrow table may have text and categorical
            columns. Each column needs at least one value.
        y : array-like of shape (rows,), optional
            Labels or numbers for the forest to predict.

        Returns
        -------
        self
        """
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and fill the training rows.

        This differs from ``fit(X, y).transform(X)``, which asks trees that saw the rows.

        Parameters
        ----------
        X, y
            As in :meth:`fit`.

        Returns
        -------
        ndarray or DataFrame of shape (rows, features)
            As in :meth:`transform`.
        """
        self._start_fit(X, y=y)
        checks.choice("kind", self.kind, ["gap", "classic"])
        n_iter = checks.count("n_iter", self.n_iter, 1, MOST_ROUNDS)
        rng = make_rng(self.random_state)
        schema, codes = Schema.learn(self, _flags_as_categories(as_pandas(X)))
        self._schema = replace(schema, with_gaps=None)  # A gap is welcome in any column.
        codes, n = codes.astype(np.float64), len(codes)
        gaps, forest = np.isnan(codes), self._make_forest(y is not None and _is_quantity(y, n))
        if y is not None and isinstance(forest, ForestClassifier) and not forest.class_weight:
            y = 2 * checks.labels(y, n)[1] + rng.randint(2, size=n)
        self._start = self._first_guess(codes, gaps)
        table, filled = self._tabulate(codes, gaps), np.where(gaps, self._start, codes)
        for _ in range(n_iter if gaps.any() else 1):
            rows, target = filled, y
            if y is None:
                shuffled = np.column_stack([rng.permutation(column) for column in filled.T])
                rows, target = np.vstack([filled, shuffled]), np.repeat([1, 0], n)
            rows = as_table(rows, np.flatnonzero(self._schema.n_categories()))
            forest.set_params(random_state=rng.randint(2**31 - 1)).fit(rows, target)
            grown = fitted(forest)
            leaves, counts = grown.reach(rows), forest.bootstrap_counts()
            members = leaf_members(grown, leaves, counts, self.kind)[:, :n]
            n_leaves, p = members.shape[0], codes.shape[1]
            what = f"The totals of {p} columns in {n_leaves} leaves"
            checks.memory(24 * p * n_leaves, what, "Use fewer trees or larger leaves.")
            totals = members @ table
            asked = counts[:n] == 0 if self.kind == "gap" else 1
            filled = self._refill(filled, gaps, by_leaf(grown, leaves[:n], asked), totals)
        self._totals, self._n_rounds = (totals.data, totals.indices, totals.indptr), n_iter
        self._totals_shape, self.forest_ = totals.shape, forest
        return _write_back(X, filled, self._schema)

    def transform(self, X: Any) -> Any:
        """Fill the gaps of new rows, each on its own, by ``n_iter`` passes down the last forest.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)

        Returns
        -------
        ndarray or DataFrame of shape (rows, features)
            A copy in which only the gaps have changed; an unseen category stays as it is. A
            table stays one of the same library, and its integer columns with gaps become floats.
            Dates and durations with gaps become typed ones, if they were text or Python objects.
        """
        codes = self._encode(X)
        gaps, totals = np.isnan(codes), sparse.csr_array(self._totals, self._totals_shape)
        filled = np.where(gaps, self._start, codes)
        grown = fitted(self.forest_)
        for _ in range(self._n_rounds if gaps.any() else 0):
            leaves = grown.reach(as_table(filled, np.flatnonzero(self._schema.n_categories())))
            filled = self._refill(filled, gaps, by_leaf(grown, leaves, 1), totals)
        return _write_back(X, filled, self._schema)

    def _make_forest(self, is_quantity: bool) -> Any:
        if self.forest is None:
            make = ForestRegressor if is_quantity else ForestClassifier
            return make(100, max_features="sqrt", min_samples_leaf=3, n_jobs=self.n_jobs)
        checks.instance("forest", self.forest, Forest, "dfresearch.ForestClassifier()")
        if self.kind == "gap" and not self.forest.bootstrap:
            raise ValueError('kind="gap" needs a forest with bootstrap=True; or use "classic".')
        return clone(self.forest).set_params(n_jobs=self.n_jobs or self.forest.n_jobs)

    def _first_guess(self, codes: Array, gaps: Array) -> Array:
        if len(empty := np.flatnonzero(gaps.all(axis=0))):
            names = empty if self._schema.names is None else self._schema.names[empty]
            raise ValueError(f"Columns {names.tolist()} have no observed value. Drop them.")
        start = np.nanmedian(codes, axis=0)
        for j in self._schema.categories:
            start[j] = np.bincount(codes[~gaps[:, j], j].astype(int)).argmax()
        return start

    def _tabulate(self, codes: Array, gaps: Array) -> sparse.csr_array:
        """Give what leaves add up: ones, the gaps, the centred numbers, and one-hot categories."""
        numbers = np.where(gaps | (self._schema.n_categories() > 0), 0, codes - self._start)
        parts = [sparse.csr_array(np.hstack([np.ones((len(codes), 1)), gaps, numbers]))]
        for j, values in self._schema.categories.items():
            one_hot = sparse.eye_array(len(values) + 1, len(values), format="csr")
            parts.append(one_hot[np.nan_to_num(codes[:, j], nan=-1).astype(int)])  # A gap has none.
        return sparse.hstack(parts, format="csr")

    def _refill(self, filled: Array, gaps: Array, asking: sparse.csr_array, totals: Any) -> Array:
        """Refill each gap that has an observed neighbour, from the totals of its row's leaves."""
        filled, p, todo = filled.copy(), filled.shape[1], np.flatnonzero(gaps.any(axis=1))
        sizes = [1, p, p, *map(len, self._schema.categories.values())]
        step = max(1, 2**21 // sum(sizes))
        for rows in np.split(todo, range(step, len(todo), step)):
            sums = (asking[rows] @ totals).toarray()
            weight, absent, numbers, *votes = np.split(sums, np.cumsum(sizes)[:-1], axis=1)
            known = weight - absent > 1e-9 * weight
            guess = self._start + numbers / np.where(known, weight - absent, 1)
            for j, vote in zip(self._schema.categories, votes, strict=True):
                guess[:, j] = vote.argmax(axis=1)
            filled[rows] = np.where(gaps[rows] & known, guess, filled[rows])
        return filled


def _is_quantity(y: Any, n_rows: int) -> bool:
    """Tell numbers from labels. Many numbered classes lose nothing by being taken for numbers."""
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        return False
    values = pd.unique(checks.target(y, n_rows))
    is_numeric = all(isinstance(value, Number) for value in values)
    return is_numeric and (len(values) > min(MOST_CLASSES, n_rows / 2) or (values % 1 != 0).any())


def _flags_as_categories(X: Any) -> Any:
    """Have a gap among True and False filled by a vote, and not by a fraction."""
    if not isinstance(X, pd.DataFrame):
        return X
    flags = [name for name, column in X.items() if pd.api.types.infer_dtype(column) == "boolean"]
    return X.astype(dict.fromkeys(flags, "category"))


def _write_back(X: Any, filled: Array, schema: Schema) -> Any:
    """Copy ``X``, taking what it lacks from the encoded (rows, features) ``filled``."""
    frame = as_pandas(X)
    is_table = isinstance(frame, pd.DataFrame)
    if not (is_table or schema.categories or schema.times):
        return filled.reshape(np.asarray(X).shape)  # Images keep their axes.
    frame = frame.copy() if is_table else pd.DataFrame(np.array(X, dtype=object))
    changed = np.flatnonzero(frame.isna().any()).tolist()
    for j in changed:
        column = plain_categorical(frame.iloc[:, j])
        fill = _fill_times if j in schema.times else _fill
        frame.isetitem(j, fill(column, schema.decode(j, filled[:, j])))
    if not is_table:
        return frame.to_numpy()
    if isinstance(X, pd.DataFrame):
        return frame
    table = nw.from_native(X)
    columns = [_like(table[:, j], frame.iloc[:, j]) for j in changed]
    return table.with_columns(*columns).to_native()


def _fill(column: pd.Series, filled: Array) -> Any:
    if filled.dtype != object:
        return pd.array(filled, column.dtype if column.dtype.kind == "f" else np.float64)
    values = np.where(column.isna(), filled, column.to_numpy(object))
    kept = isinstance(column.dtype, pd.StringDtype | pd.BooleanDtype)
    dtype = column.dtype if kept else object
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = dict.fromkeys([*column.cat.categories, *pd.unique(values)])
        dtype = pd.CategoricalDtype(list(levels), column.cat.ordered)
    return pd.Series(values, column.index, dtype)


def _fill_times(column: pd.Series, filled: Array) -> pd.Series:
    times = pd.Series(filled, column.index)
    if column.dtype.kind not in "mM" or isinstance(column.dtype, pd.ArrowDtype):
        return times
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        times = times.dt.tz_localize("UTC")
    return column.fillna(times.astype(column.dtype))


def _like(original: nw.Series, column: pd.Series) -> nw.Series:
    """Give a filled column under the name and in the library of the original."""
    name, library = original.name, original.implementation
    if column.dtype.kind in "mM":
        column = column.dt.as_unit("ms") if column.dt.unit == "s" else column  # polars lacks "s".
        times = nw.new_series(name, column.to_numpy(), backend=library)
        return times.cast(original.dtype) if original.dtype in (nw.Date, nw.Datetime) else times
    if not isinstance(column.dtype, pd.CategoricalDtype):
        values = column.to_numpy() if column.dtype.kind == "f" else column.tolist()
        return nw.new_series(name, values, backend=library)
    if library.is_pyarrow():  # narwhals cannot make its ordered dictionaries.
        return nw.from_native(library.to_native_namespace().table({name: column}))[name]
    levels = column.cat.categories.tolist()
    dtype = nw.Enum(levels) if original.dtype == nw.Enum else nw.Categorical()
    return nw.new_series(name, column.tolist(), dtype, backend=library)
