"""From what users pass as ``X`` to the matrix that the kernels read."""

import datetime
import re
import warnings
from dataclasses import dataclass
from math import prod
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from pandas.api import types
from sklearn.utils import check_array

from .base import check_weights
from .trees.columns import LARGEST, count_too_large

NO_NAN = (
    "Oblique splits cannot take NaN, since one gap would blank all of a row's projections. Fill "
    "the gaps with dfresearch.proximity.ProximityImputer or another imputer, or use Axis or "
    "SparseOblique."
)
_NATIVE = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.uint8))
_PLAIN_NUMBERS = {bool, int, float, np.bool_, np.int32, np.int64, np.float32, np.float64}


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns that a model was fitted on."""

    owner: str
    n_features: int
    names: np.ndarray | None  # (features,) if X was a DataFrame
    categories: dict[int, np.ndarray]  # column -> its values, whose positions are the codes
    # Before format 3 a schema had none of these, and the defaults stand in.
    ordered: tuple[int, ...] = ()  # Those of `categories` whose codes are split as numbers.
    empty: tuple[int, ...] = ()  # Columns that had no value, and so have no type.
    row_shape: tuple[int, ...] | None = None  # A row's axes, if it may come unflattened.
    takes_nan: bool = True

    @classmethod
    def learn(cls, model: Any, X: Any, sample_weight: Any = None) -> tuple["Schema", np.ndarray]:
        """Read the training columns, note their count and names on ``model``, and encode them."""
        X = as_pandas(X)
        owner = type(model).__name__
        if isinstance(X, pd.DataFrame):
            schema = cls._of_frame(owner, X, sample_weight)
        else:
            row_shape = _axes_of_a_row(X)
            X = to_matrix(_flatten(X) if row_shape else X)
            schema = cls(owner, X.shape[1], None, {}, row_shape=row_shape)
        X = schema.encode(X)
        return schema.noted_on(model), X

    @classmethod
    def _of_frame(cls, owner: str, frame: pd.DataFrame, sample_weight: Any) -> "Schema":
        _check_unique(frame)
        if sample_weight is not None and len(frame):
            frame = frame[check_weights(sample_weight, len(frame)) > 0]
        categories = {}
        ordered = []
        for j, (name, column) in enumerate(frame.items()):
            refuse_times(name, column)
            if is_categorical(column):
                categories[j] = list_categories(name, column)
            if is_ordered(column):
                ordered.append(j)
        unsure = np.flatnonzero(frame.head(1).isna().all()).tolist()
        empty = [j for j in unsure if frame.iloc[:, j].isna().all()]
        names = np.fromiter(frame.columns, object, frame.shape[1])
        return cls(owner, len(names), names, categories, tuple(ordered), tuple(empty))

    @classmethod
    def outline(cls, model: Any, table: Any) -> "Schema":
        """Note only the columns' count and names, for a model that passes its table on unread."""
        names = None
        if isinstance(table, pd.DataFrame):
            _check_unique(table)
            names = np.fromiter(table.columns, object, table.shape[1])
        n_features = prod(table.shape[1:])
        schema = cls(type(model).__name__, n_features, names, {}, row_shape=_axes_of_a_row(table))
        return schema.noted_on(model)

    def noted_on(self, model: Any) -> "Schema":
        """Give ``model`` the attributes by which scikit-learn knows its columns."""
        model.n_features_in_ = self.n_features
        if self.names is not None and all(isinstance(name, str) for name in self.names):
            model.feature_names_in_ = self.names
        if self.row_shape:
            model.shape_ = self.row_shape
        return self

    def n_categories(self) -> np.ndarray:
        """Count each column's categories, 0 if numeric or ordered; shape (features,)."""
        counts = np.zeros(self.n_features, np.int64)
        for j, values in self.categories.items():
            counts[j] = 0 if j in self.ordered else len(values)
        return counts

    def encode(self, X: Any) -> np.ndarray:
        """Give a C-ordered matrix in uint8, float32 or float64. Unseen categories become NaN."""
        X = self._encode(as_pandas(X))
        if not self.takes_nan and X.itemsize > 1:
            has_gaps = np.isnan(X).any(axis=0)
            if has_gaps.any() and (has_gaps & (self.n_categories() == 0)).any():
                raise ValueError(NO_NAN)
        return X

    def _encode(self, X: Any) -> np.ndarray:
        if isinstance(X, pd.DataFrame):
            self.check_columns(X)
            return self._encode_frame(X)
        X = self.flatten(X)
        if not self.categories:
            X = to_matrix(X)
            self.check_columns(X)
            return X
        X = check_array(X, dtype=object, ensure_all_finite=False)
        self.check_columns(X)
        return self._encode_frame(pd.DataFrame(X))

    def flatten(self, X: Any) -> Any:
        """Flatten rows that have the axes which they had in fit."""
        given = self.row_shape and _axes_of_a_row(X)
        if given and given != self.row_shape:
            raise ValueError(f"Rows have shape {given}, but had {self.row_shape} in fit.")
        return _flatten(X) if given else X

    def check_columns(self, table: Any) -> None:
        if isinstance(table, pd.DataFrame):
            _check_unique(table)
            self._check_names(table.columns.tolist())
        if table.shape[1] != self.n_features:
            raise ValueError(
                f"X has {table.shape[1]} features, but {self.owner} is expecting "
                f"{self.n_features} features as input."
            )

    def _check_names(self, names: list[Any]) -> None:
        if self.names is None or names == (fitted := list(self.names)):
            return
        unseen = [name for name in names if name not in fitted]
        missing = [name for name in fitted if name not in names]
        moved = [new for new, old in zip(names, fitted, strict=False) if new != old]
        if unseen or missing:
            problem = f"Unseen columns: {unseen[:10]}. Missing columns: {missing[:10]}."
        else:
            problem = f"Columns out of order: {moved[:10]}. The order in fit was {fitted[:10]}."
        raise ValueError(f"The feature names should match those passed during fit. {problem}")

    def _encode_frame(self, frame: pd.DataFrame) -> np.ndarray:
        if not self.categories and len(dtypes := set(frame.dtypes)) <= 1 and dtypes <= set(_NATIVE):
            return to_matrix(frame.to_numpy())
        if len(frame) == 1 and self.categories:
            row = [self._encode_cell(j, cell) for j, cell in enumerate(frame.iloc[0].tolist())]
            if None not in row:
                return np.array([row], np.float64)
        X = np.empty(frame.shape, order="F")
        for j, (name, column) in enumerate(frame.items()):
            if j in self.categories:
                X[:, j] = encode_categories(name, column, self.categories[j])
                continue
            refuse_times(name, column)
            if j in self.empty and is_categorical(column):
                X[:, j] = np.nan
                continue
            if types.is_integer_dtype(column):
                _check_integers((column.dropna() if column.hasnans else column).to_numpy())
            try:
                X[:, j] = column.to_numpy(np.float64, na_value=np.nan)
            except (TypeError, ValueError) as error:
                raise ValueError(f"Column {name!r} held numbers in fit: {error}") from error
        return to_matrix(X)

    def _encode_cell(self, j: int, cell: Any) -> float | None:
        """Encode an ordinary cell, or give None. For one row, pandas' columns are far slower."""
        if cell is None or (isinstance(cell, float) and cell != cell):
            return np.nan
        is_number = type(cell) in _PLAIN_NUMBERS and -(2**53) < cell < 2**53
        if j not in self.categories:
            return cell if is_number else None
        if not (is_number or isinstance(cell, str)):
            return None
        known = self.categories[j].tolist()
        return known.index(cell) if cell in known else None


def _check_unique(frame: pd.DataFrame) -> None:
    if not frame.columns.is_unique:
        twice = frame.columns[frame.columns.duplicated()].unique().tolist()
        raise ValueError(f"X has duplicate columns: more than one is called {twice[:10]}.")


def _axes_of_a_row(X: Any) -> tuple[int, ...] | None:
    """Give the shape of a row that is not flat, from an array or a list of arrays."""
    if isinstance(X, list | tuple) and len(X):
        shape = np.shape(X[0])
    else:
        shape = tuple(getattr(X, "shape", ())[1:])
    return shape if len(shape) > 1 else None


def _flatten(X: Any) -> np.ndarray:
    X = np.asanyarray(X)
    return X.reshape(len(X), prod(X.shape[1:]))


def _check_integers(values: np.ndarray) -> None:
    large = values[(values > 2**53) | (values < -(2**53))].tolist()
    if any(float(value) != value for value in large):
        raise ValueError("X has integers beyond 2**53 that float64 cannot hold. Shift them first.")


def to_matrix(X: Any) -> np.ndarray:
    # The usual case skips check_array, which would take most of the time of one prediction.
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in _NATIVE):
        if isinstance(X, np.ndarray) and X.dtype.kind in "mMO" and X.ndim == 2:
            for j, column in enumerate(X.T):
                refuse_times(j, pd.Series(column))
        if np.ma.isMaskedArray(X):
            X = np.ma.filled(X.astype(np.float64), np.nan)
        X = check_array(X, ensure_all_finite=False, input_name="X")
        if X.dtype.kind in "iu" and X.dtype.itemsize == 8:
            _check_integers(X)
        if X.dtype not in _NATIVE:
            X = X.astype(np.uint8 if X.dtype == bool else np.float64, order="C")
    X = np.ascontiguousarray(X)
    if X.itemsize > 1 and count_too_large(X.ravel()):
        raise ValueError(f"X contains infinity or a value too large (beyond {LARGEST:g}).")
    return X


# The tables of other libraries, as pandas holds them.


def as_pandas(X: Any) -> Any:
    """Give a polars or Arrow table as a DataFrame, and anything else as it is."""
    if isinstance(X, np.ndarray | pd.DataFrame | list):
        return X
    table = nw.from_native(X, pass_through=True)
    if isinstance(table, nw.LazyFrame):
        raise TypeError("X is a lazy table. Collect it first.")
    if not isinstance(table, nw.DataFrame):
        return X
    # Column by column, since converting a whole polars table would need pyarrow.
    return pd.DataFrame({name: _column(table[name]) for name in table.columns})


def _column(column: nw.Series) -> Any:
    if isinstance(column.dtype, nw.Enum | nw.Categorical):
        ordered = nw.is_ordered_categorical(column)
        return pd.Categorical(column.to_list(), column.cat.get_categories().to_list(), ordered)
    if column.dtype.is_integer() and column.null_count():
        return pd.array(column.to_list())  # NumPy would round large ones to floats.
    return column.to_numpy()


# Telling which columns hold categories, and catching those that only look as if they did.

MAX_CATEGORIES = 4096
FEW_NUMBERS = 10  # Up to this many beside a word may be levels, as in 2, 3, 4 and "more".
FEW_WORDS = 5  # Up to this many among numbers are remarks, as "refused" is.

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_TIMES = datetime.date, datetime.time, datetime.timedelta, pd.Period, np.datetime64, np.timedelta64
_GAPS = r"(?i)[?.*–—-]*|#?n[/.]?a\.?|n\.?d\.?|nan|null|none|missing|unknown|#\S+[!?]|-?inf"
# Such as ">89", "<0.1", "1,5", "$1,200" and "12%".
_DRESSED = r"[<>≤≥=~$€£\s]*[+−-]?(?:\d+|\d{1,3}(?:[.,\s]\d{3})+)?[.,]?\d+\s*[%$€£]?"


def refuse_times(name: Any, column: pd.Series) -> None:
    kind: Any = column.dtype
    if types.is_object_dtype(kind):
        cells = column.to_numpy()
        times = [own for own in set(map(type, cells)) if _is_time(own)]
        held = set(map(type, cells[pd.notna(cells)])) if times else set()  # NaT is only a gap.
        kind = next((own.__name__ for own in times if own in held), None)
    elif kind.kind not in "mMc" and not _is_time(kind.type):
        kind = None
    if kind is not None:
        raise ValueError(f"Column {name!r} has type {kind}. Convert it to real numbers.")


def _is_time(kind: type) -> bool:
    return issubclass(kind, _TIMES)


def is_categorical(column: pd.Series) -> bool:
    if types.is_object_dtype(column):
        kind = types.infer_dtype(column)
        return kind == "string" or types.infer_dtype(column.dropna()) not in _NUMBERS
    return not types.is_numeric_dtype(column)


def is_ordered(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)


def list_categories(name: Any, column: pd.Series) -> np.ndarray:
    """Give the values whose positions become the codes."""
    if is_ordered(column):
        return np.asarray(column.cat.categories, dtype=object)
    # Coded by first appearance, so that renaming categories cannot change the model.
    codes, values = _factorize(column)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        _refuse_numbers(name, values, np.bincount(codes[codes >= 0]))
    if len(values) > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {len(values)} categories, and the limit is {MAX_CATEGORIES}. "
            "Drop it if it is an identifier, or encode it first, for example with TargetEncoder."
        )
    return values


def _factorize(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Give each cell's position among the distinct values, or -1 for a gap, and those values."""
    which, distinct = pd.factorize(column.to_numpy() if column.dtype == object else column.array)
    return which, np.asarray(distinct, dtype=object)


def _refuse_numbers(name: Any, values: np.ndarray, counts: np.ndarray) -> None:
    """Refuse numbers that were read as text, each of which would become a category."""
    if not any(re.search(r"\d", str(value)) for value in values):
        return
    text = pd.Series([str(value).strip() for value in values], dtype=object)
    plain = np.isfinite(pd.to_numeric(text, errors="coerce").astype(float))
    numeric = plain | text.str.fullmatch(_DRESSED)
    words = ~numeric & ~text.str.fullmatch(_GAPS)
    has_fractions = text[plain].str.contains(".", regex=False).any()
    many = numeric.sum() > FEW_NUMBERS
    if not (many or plain.any()) or _are_codes(text, plain):
        return
    mostly_words = words.sum() > FEW_WORDS and counts[words].sum() > counts.sum() / 10
    few_levels = not many and (not has_fractions or words.sum() >= plain.sum())
    if mostly_words or (words.any() and few_levels):
        return
    declare = 'If its values are categories, say so with astype("category").'
    if not plain.all():
        raise ValueError(
            f"Column {name!r} looks like numbers, but holds {values[~plain][0]!r}, so it is text. "
            f"Replace such cells by a number or NaN, and use pandas.to_numeric. {declare}"
        )
    if many and has_fractions:
        raise ValueError(
            f"Column {name!r} holds numbers as text, such as {values[0]!r}. "
            f"Use pandas.to_numeric. {declare}"
        )


def _are_codes(text: pd.Series, plain: pd.Series) -> bool:
    """Recognise postcodes and the like, by a leading zero or by one length beside such as 1010A."""
    if text[plain].str.fullmatch(r"0\d+").any():
        return True
    one_length = text[plain].str.len().nunique() == 1 and text[plain].str.fullmatch(r"\d{4,}").all()
    return bool(one_length and text[~plain].str.fullmatch(r"(?=.*\d)\w[\w -]*").all())


def encode_categories(name: Any, column: pd.Series, known: np.ndarray) -> np.ndarray:
    """Give each cell's position in ``known``, or NaN; shape (rows,)."""
    which, values = _factorize(column)
    positions = {value: position for position, value in enumerate(known)}
    codes = np.array([*(positions.get(value, np.nan) for value in values), np.nan])
    unseen = values[np.isnan(codes[:-1])]
    if len(unseen) and len(known):
        _report_unseen(name, unseen, known, none_is_known=len(unseen) == len(values))
    return codes[which]  # A gap has -1, and so gets the last.


def _report_unseen(name: Any, unseen: np.ndarray, known: np.ndarray, none_is_known: bool) -> None:
    kinds = {isinstance(value, str) for value in known}
    for value in unseen:
        if isinstance(value, str) not in kinds:
            raise ValueError(
                f"Column {name!r} held categories such as {known[0]!r} in fit, but now holds "
                f"{value!r}, of type {type(value).__name__}. Read it with the same type both times."
            )
    spellings = {str(value).strip().casefold(): value for value in known}
    misspelt = [value for value in unseen if str(value).strip().casefold() in spellings]
    if misspelt:
        original = spellings[str(misspelt[0]).strip().casefold()]
        problem = f"has {misspelt[0]!r} where fit had {original!r}"
    elif none_is_known:
        problem = f"has no value that was seen in fit, where it had such as {known[0]!r}"
    else:
        return
    warnings.warn(f"Column {name!r} {problem}. Unseen values count as missing.", stacklevel=2)
