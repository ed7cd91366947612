"""From what users pass as ``X`` to the matrix of numbers that the kernels read.

A `Schema` learns what each training column holds, and then reads new rows in the same way:

    numbers      stay as they are
    categories   become their positions in a list of the values, and NaN if they are not in it
    dates        become seconds since 1970 in UTC; a period counts as its start
    durations    become seconds; a time of day is the time since midnight
"""

import datetime
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from math import prod, sqrt
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from pandas.api import types
from scipy.sparse import issparse
from scipy.stats import binom
from sklearn.utils import check_array

from . import checks
from .base import Array
from .trees.columns import LARGEST, count_unusual

NO_NAN = (
    "Oblique splits cannot take NaN, since one gap would blank all of a row's projections. Fill "
    "the gaps with dfresearch.proximity.ProximityImputer or another imputer, or use Axis or "
    "SparseOblique."
)
NATIVE = {np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.uint8)}  # To the kernels.
PLAIN = NATIVE | {np.dtype(np.int64), np.dtype(np.int32), np.dtype(bool)}

_is_quiet = ContextVar("is_quiet", default=False)


@contextmanager
def quietly() -> Iterator[None]:
    """Give no warning about the tables that this thread reads, since no user passed them."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def _warn(message: str) -> None:
    if not _is_quiet.get():
        warnings.warn(message, stacklevel=3)


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns that a model was fitted on."""

    owner: str
    n_features: int
    names: Array | None  # (features,) if X was a DataFrame
    categories: dict[int, Array]  # column -> its values, whose positions are the codes
    # An older stored schema may lack any of the rest, and then the defaults stand in.
    ordered: tuple[int, ...] = ()  # Those of `categories` whose codes are split as numbers.
    empty: tuple[int, ...] = ()  # Columns that had no value, and so have no type.
    row_shape: tuple[int, ...] | None = None  # A row's axes, if it may come unflattened.
    takes_nan: bool = True
    with_gaps: tuple[int, ...] | None = None  # A gap in any other column gets a warning.
    times: dict[int, str] = field(default_factory=dict)  # column -> "dates" or "durations"
    unseen_shares: dict[int, float] = field(default_factory=dict)  # column -> the most to expect

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"times": {}, "unseen_shares": {}} | state)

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

    @classmethod
    def learn(cls, model: Any, X: Any, sample_weight: Any = None) -> tuple["Schema", Array]:
        """Read the training columns, note their count and names on ``model``, and encode them."""
        X = as_pandas(X)
        if _axes_of_a_row(X):
            X = np.asanyarray(X)
        elif not _is_mixed(X):
            X = _to_matrix(X)
        schema = cls.outline(model, X)
        kept = checks.weights(sample_weight, len(X)) > 0
        if _is_mixed(X):
            schema = schema._with_types_of(pd.DataFrame(X).iloc[kept])
        with quietly():
            X = schema.encode(X)
        with_gaps = np.isnan(X)[kept].any(axis=0) if _has_unusual(X) else []
        return replace(schema, with_gaps=tuple(np.flatnonzero(with_gaps).tolist())), X

    def _with_types_of(self, frame: pd.DataFrame) -> "Schema":
        categories, shares, kinds = {}, {}, {}
        for j, (_, column) in enumerate(frame.items()):
            column = plain_categorical(column)
            kinds[j] = _kind_of(column)
            if kinds[j] in ("categories", "ordered"):
                categories[j], shares[j] = _list_categories(column)
        ordered = tuple(j for j in kinds if kinds[j] == "ordered")
        empty = tuple(j for j in kinds if kinds[j] == "empty")
        times = {j: kinds[j] for j in kinds if kinds[j] in TIME_TYPES}
        schema = replace(self, categories=categories, ordered=ordered, unseen_shares=shares)
        return replace(schema, empty=empty, times=times)

    def noted_on(self, model: Any) -> "Schema":
        """Give ``model`` the attributes by which scikit-learn knows its columns."""
        model.n_features_in_ = self.n_features
        if _are_feature_names(self.names):
            model.feature_names_in_ = self.names
        if self.row_shape:
            model.shape_ = self.row_shape
        return self

    def with_shape(self, shape: tuple[int, ...] | None) -> "Schema":
        """Let new rows come in a model's shape, even if its training rows came flat."""
        if self.row_shape or shape is None or len(shape) == 1:
            return self
        return replace(self, row_shape=shape)

    def n_categories(self) -> Array:
        """Count each column's categories, 0 if numeric or ordered; shape (features,)."""
        counts = np.zeros(self.n_features, np.int64)
        for j, values in self.categories.items():
            counts[j] = 0 if j in self.ordered else len(values)
        return counts

    def encode(self, X: Any) -> Array:
        """Give a C-ordered (rows, features) matrix in uint8, float32 or float64."""
        X = self.flatten(as_pandas(X))
        if _is_mixed(X) or self.categories or self.times:
            X = X if _is_mixed(X) else check_array(X, dtype=object, ensure_all_finite=False)
            self.check_columns(X)
            numbers = self._encode_frame(X if isinstance(X, pd.DataFrame) else pd.DataFrame(X))
        else:
            numbers = _to_matrix(X)
            self.check_columns(numbers)
        if _has_unusual(numbers):
            self._check_values(X, numbers)
        return numbers

    def decode(self, j: int, numbers: Array) -> Array:
        """Give the values that the (rows,) numbers of a column stand for."""
        if j in self.categories:
            values = np.append(self.categories[j], np.array([None]))
            return values[np.nan_to_num(numbers, nan=-1).astype(int)]
        if j in self.times:
            return np.round(1e6 * numbers).astype(f"{TIME_TYPES[self.times[j]]}8[us]")
        return numbers

    def flatten(self, X: Any) -> Any:
        """Flatten rows that have the axes which they had in fit."""
        given = self.row_shape and _axes_of_a_row(X)
        if given and given != self.row_shape:
            raise ValueError(f"Rows have shape {given}, but had {self.row_shape} in fit.")
        return np.asanyarray(X).reshape(len(X), prod(given)) if given else X

    def check_columns(self, table: Any) -> None:
        """Hold the names and the number of a table's columns against those in fit."""
        names = table.columns.tolist() if isinstance(table, pd.DataFrame) else None
        if self.names is not None and names is not None and names != self.names.tolist():
            _check_unique(table)
            _refuse_names(names, self.names.tolist())
        if table.shape[1] != self.n_features:
            raise ValueError(
                f"X has {table.shape[1]} features, but {self.owner} is expecting "
                f"{self.n_features} features as input."
            )
        # In scikit-learn's words, so that one filter serves for both.
        if names is None and _are_feature_names(self.names):
            fitted = f"{self.owner} was fitted with feature names"
            _warn(f"X does not have valid feature names, but {fitted}.")
        elif self.names is None and _are_feature_names(names):
            _warn(f"X has feature names, but {self.owner} was fitted without feature names.")

    def _check_values(self, X: Any, numbers: Array) -> None:
        if (np.abs(numbers) > np.float64(LARGEST)).any():
            raise ValueError(f"X contains infinity or a value too large (beyond {LARGEST:g}).")
        columns = np.flatnonzero(np.isnan(numbers).any(axis=0)).tolist()
        if not self.takes_nan and not self.n_categories()[columns].all():
            raise ValueError(NO_NAN)
        new = set() if self.with_gaps is None else set(columns).difference(self.with_gaps)
        if new & self.categories.keys():  # There, NaN may also stand for an unseen value.
            # As one array, a frame of numbered categories would lose its gaps.
            cells = X if isinstance(X, pd.DataFrame) else np.asarray(X, object)
            new &= set(np.flatnonzero(pd.isna(cells).any(axis=0)).tolist())
        if new:
            names = [j if self.names is None else self.names[j] for j in sorted(new)[:10]]
            _warn(f"Columns {names} have missing values, but had none to learn from in fit.")

    def _encode_frame(self, frame: pd.DataFrame) -> Array:
        if not (self.categories or self.times):
            dtypes = set(frame.dtypes)
            if len(dtypes) <= 1 and dtypes <= NATIVE:
                return _to_matrix(frame.to_numpy())
            if dtypes <= PLAIN:
                numbers = frame.to_numpy(np.float64)
                if not (abs(numbers) >= 2**53).any():  # Larger integers need their own check.
                    return _to_matrix(numbers)
        if len(frame) == 1 and not self.times:
            row = [self._encode_cell(j, cell) for j, cell in enumerate(frame.iloc[0].tolist())]
            if None not in row:
                return np.array([row], np.float64)
        X = np.empty(frame.shape, order="F")
        for j, (_, column) in enumerate(frame.items()):
            X[:, j] = self._encode_column(j, column)
        return _to_matrix(X)

    def _encode_cell(self, j: int, cell: Any) -> float | None:
        """Encode an ordinary cell, or give None. For one row, pandas' columns are far slower."""
        if cell is None or (isinstance(cell, float) and cell != cell):
            return np.nan
        is_number = (types.is_float(cell) or types.is_integer(cell)) and abs(float(cell)) < 2**53
        if j not in self.categories:
            return cell if is_number or types.is_bool(cell) else None
        known = self.categories[j].tolist()
        return known.index(cell) if (is_number or isinstance(cell, str)) and cell in known else None

    def _encode_column(self, j: int, column: pd.Series) -> Array | float:
        if j in self.categories:
            usual = self.unseen_shares.get(j, 0.5)  # An older stored schema has no estimate.
            return _encode_categories(column, self.categories[j], usual)
        if j in self.times:
            return _encode_times(column, self.times[j])
        if j in self.empty and not _holds_numbers(column):
            return np.nan
        name, dtype = column.name, column.dtype
        if dtype.kind == "c" or _holds_times(column):
            raise ValueError(f"Column {name!r} should hold real numbers, not {dtype}.")
        if dtype.kind in "iu":
            _check_integers(column.array.dropna().to_numpy())
        try:
            return column.to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Column {name!r} held numbers in fit: {error}") from error


# Whole tables.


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
    return pd.DataFrame({name: _from_narwhals(table[name]) for name in table.columns})


def as_array(X: Any) -> Array:
    """Give a mixed table as objects, whose dtype remembers the columns' names and types."""
    X = as_pandas(X)
    if isinstance(X, pd.DataFrame) and not all(_holds_numbers(column) for _, column in X.items()):
        _check_unique(X)
        columns = {name: plain_categorical(column).dtype for name, column in X.items()}
        # An array of pairs has three axes, so it cannot be a DataFrame. Indexing keeps its dtype.
        return X.to_numpy(object).astype(np.dtype(object, metadata={"columns": columns}))
    is_mixed = not (issparse(X) or isinstance(X, pd.DataFrame)) and np.asarray(X).dtype.kind in "OU"
    dtype = object if is_mixed else "numeric"
    return check_array(X, dtype=dtype, ensure_all_finite=False, allow_nd=True)


def as_table(X: Array, categorical: Array) -> Any:
    """Copy encoded rows for another model, which is to read these columns' codes as categories."""
    if not len(categorical):
        return X.copy()  # A user's subclass may change it.
    return pd.DataFrame(X).astype(dict.fromkeys(categorical.tolist(), "category"))


def _from_narwhals(column: nw.Series) -> Any:
    if column.dtype.is_nested():
        raise ValueError(f"Column {column.name!r} holds {column.dtype}. Split it into columns.")
    if isinstance(column.dtype, nw.Enum | nw.Categorical):
        # Every polars Enum has an order, which need not mean anything.
        ordered = not isinstance(column.dtype, nw.Enum) and nw.is_ordered_categorical(column)
        return pd.Categorical(column.to_list(), column.cat.get_categories().to_list(), ordered)
    if column.dtype.is_integer() and column.null_count():
        return pd.array(column.to_list())  # NumPy would round large ones to floats.
    return column.to_numpy()


def plain_categorical(column: pd.Series) -> pd.Series:
    """Give an Arrow dictionary as a categorical of pandas, and any other column as it is."""
    if not hasattr(getattr(column.dtype, "pyarrow_dtype", None), "ordered"):
        return column
    values = column.array.__arrow_array__().to_pandas().array  # type: ignore[attr-defined]
    return pd.Series(values, column.index, name=column.name)


def _is_mixed(X: Any) -> bool:
    """Tell whether each column must be read apart."""
    return isinstance(X, pd.DataFrame) or (_holds_times(X) and X.ndim == 2)


def _check_unique(frame: pd.DataFrame) -> None:
    if not frame.columns.is_unique:
        twice = frame.columns[frame.columns.duplicated()].unique().tolist()
        raise ValueError(f"X has duplicate columns: more than one is called {twice[:10]}.")


def _are_feature_names(names: Any) -> bool:
    return names is not None and all(isinstance(name, str) for name in names)


def _refuse_names(names: list[Any], fitted: list[Any]) -> None:
    unseen = [name for name in names if name not in fitted]
    missing = [name for name in fitted if name not in names]
    moved = [new for new, old in zip(names, fitted, strict=False) if new != old]
    if unseen or missing:
        problem = f"Unseen columns: {unseen[:10]}. Missing columns: {missing[:10]}."
    else:
        problem = f"Columns out of order: {moved[:10]}. The order in fit was {fitted[:10]}."
    raise ValueError(f"The feature names should match those passed during fit. {problem}")


def _axes_of_a_row(X: Any) -> tuple[int, ...] | None:
    """Give the shape of a row that is not flat, from an array or a list of arrays."""
    if isinstance(X, list | tuple) and len(X):
        shape = np.shape(X[0])
    else:
        shape = tuple(getattr(X, "shape", ())[1:])
    return shape if len(shape) > 1 else None


# Numbers.

NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}


def _holds_numbers(column: pd.Series) -> bool:
    if types.is_object_dtype(column):
        return types.infer_dtype(column.dropna()) in NUMBERS
    return types.is_numeric_dtype(column)


def _to_matrix(X: Any) -> Array:
    # The usual case skips check_array, which would take most of the time of one prediction.
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in NATIVE):
        if np.ma.isMaskedArray(X):
            X = np.ma.filled(X.astype(np.float64), np.nan)
        X = check_array(X, ensure_all_finite=False, input_name="X")
        if X.dtype.kind in "mM":
            raise ValueError(f"X has type {X.dtype}. Pass dates and durations in a DataFrame.")
        if X.dtype.kind in "iu" and X.dtype.itemsize == 8:
            _check_integers(X)
        if X.dtype not in NATIVE:
            X = X.astype(np.uint8 if X.dtype == bool else np.float64, order="C")
    return np.ascontiguousarray(X)


def _check_integers(values: Array) -> None:
    large = values[(values > 2**53) | (values < -(2**53))].tolist()
    if any(float(value) != value for value in large):
        raise ValueError("X has integers beyond 2**53 that float64 cannot hold. Shift them first.")


def _has_unusual(X: Array) -> bool:
    return X.itemsize > 1 and count_unusual(X.ravel()) > 0


# Telling what a column holds.

FEW_NUMBERS = 10  # Up to this many beside a word may be levels, as in 2, 3, 4 and "more".
FEW_WORDS = 5  # Up to this many among numbers are remarks, as "refused" is.
DECLARE = 'If its values are categories, say so with astype("category").'


def _kind_of(column: pd.Series) -> str:
    """Give "numbers", "categories", "ordered", "dates", "durations" or "empty"."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "ordered" if column.dtype.ordered else "categories"
    if pd.isna(column.array).all():
        return "empty"
    if column.dtype.kind in "mM":
        return "dates" if column.dtype.kind == "M" else "durations"
    return "numbers" if _holds_numbers(column) else _kind_of_text(column)


def _kind_of_text(column: pd.Series) -> str:
    codes, values = _factorize(column)
    if not any(re.search(r"\d", str(value)) for value in values):
        return "categories"
    some = _as_text(values[:N_PARSED])
    if _parse_times(some, "durations").notna().all():
        return "durations"
    years = _parse_times(some, "dates").dt.year
    if years.notna().all() and (years.isin(YEARS).any() or isinstance(values[0], TIMES)):
        return "dates"
    _refuse_numbers(column.name, _as_text(values), np.bincount(codes[codes >= 0]))
    _refuse_times(column.name, some)
    return "categories"


def _is_number(text: pd.Series) -> pd.Series:
    return np.isfinite(pd.to_numeric(text, errors="coerce").astype(float))


def _refuse_numbers(name: Any, text: pd.Series, counts: Array) -> None:
    """Refuse numbers that were read as text, each of which would become a category."""
    plain = _is_number(text)
    # Symbols at either end and separators aside, as in ">89", "12%" and "1,5".
    words = ~_is_number(text.str.replace(r"^\W+|\W+$|[,\s]", "", regex=True))
    if words.sum() > FEW_WORDS and counts[words].sum() > counts.sum() / 10:
        return
    many = (~words).sum() > FEW_NUMBERS
    has_fractions = text[plain].str.contains(".", regex=False).any()
    has_marks = not text.str.contains(r"\w").all()  # Such as "?", which names no level.
    outnumber = plain.sum() > (~plain).sum()
    if not plain.all() and (many or (outnumber and (has_fractions or has_marks))):
        raise ValueError(
            f"Column {name!r} looks like numbers, but holds {text[~plain].iloc[0]!r}, so it is "
            f"text. Replace such cells by a number or NaN, and use pandas.to_numeric. {DECLARE}"
        )
    if many and has_fractions:
        raise ValueError(
            f"Column {name!r} holds numbers as text, such as {text[0]!r}. "
            f"Use pandas.to_numeric. {DECLARE}"
        )


def _refuse_times(name: Any, text: pd.Series) -> None:
    """Refuse times that are not all in ISO form: "01/02/2020" can be read in two ways."""
    years = pd.to_datetime(text, format="mixed", errors="coerce", utc=True).dt.year
    # Shorter text is more likely a code, as "T12", "1.2.3" and "100101" are.
    is_time = years.isin(YEARS) & (text.str.len() >= np.where(_is_number(text), 8, 6))
    is_time |= text.str.contains(r"\d:[0-5]\d\b|\d-W\d")  # pandas skips weeks and some clocks.
    if is_time.mean() > 2 / 3:
        odd = text[_parse_times(text, "dates").isna() & _parse_times(text, "durations").isna()]
        raise ValueError(
            f"Column {name!r} looks like dates or times, but not all of one kind and in ISO form: "
            f"it holds {[*odd, *text][0]!r}. Convert it with pandas.to_datetime. {DECLARE}"
        )


# Dates and durations.

TIMES = datetime.date, datetime.time, datetime.timedelta, pd.Period, np.datetime64, np.timedelta64
TIME_TYPES = {"dates": "M", "durations": "m"}  # NumPy's letters for them.
EPOCH, SECOND = np.datetime64(0, "s"), np.timedelta64(1, "s")
N_PARSED = 200  # Distinct values enough to tell a column's kind.
YEARS = [1, *range(1500, 2200)]  # Text with others is a code, as "4711-01" is. 1 stands for none.
# pandas would also take "10-14" for a duration, and "P1M" for a minute.
DURATION = r"-?\d+ days?\b.*|\d+:[0-5]\d:[\d.]+|P\d+D|P(?:\d+D)?T[\d.HM]*\d[HMS]"


def _holds_times(X: Any) -> bool:
    """Tell whether an array or a column has typed dates or durations."""
    if not isinstance(X, np.ndarray | pd.Series) or X.dtype.kind not in "mMO":
        return False
    kinds = set(map(type, np.asarray(X)[pd.notna(X)]))
    return any(issubclass(kind, TIMES) for kind in kinds)


def _as_text(values: Array) -> pd.Series:
    """Spell values out, and typed times in a form that `_parse_times` reads."""
    starts = [value.start_time if isinstance(value, pd.Period) else value for value in values]
    plain = [pd.Timedelta(v) if isinstance(v, np.timedelta64) else v for v in starts]
    return pd.Series([str(value) for value in plain], dtype=object)


def _parse_times(text: pd.Series, kind: str) -> pd.Series:
    """Read ISO text as "dates" or as "durations", with NaT for any other."""
    text = text.str.strip()
    if kind == "dates":
        text = text.where(text.str.match(r"\d{4}[-/]"))
        return pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    text = text.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
    return pd.to_timedelta(text.where(text.str.fullmatch(DURATION)), errors="coerce")


def _encode_times(column: pd.Series, kind: str) -> Array:
    """Give (rows,) seconds, which are the same in whatever unit or form the times come."""
    if column.dtype.kind == TIME_TYPES[kind]:
        return _seconds(column)
    which, values = _factorize(column)
    times = _parse_times(_as_text(values), kind)
    if times.hasnans:
        raise ValueError(
            f"Column {column.name!r} should hold {kind}, typed or as ISO text, but holds "
            f"{values[times.isna()][0]!r}."
        )
    return np.append(_seconds(times), np.nan)[which]  # A gap has -1, and so gets the last.


def _seconds(times: pd.Series) -> Array:
    if times.dtype.kind == "M":
        spans = pd.DatetimeIndex(times).values - EPOCH  # These values are in UTC.
    else:
        spans = pd.TimedeltaIndex(times).to_numpy()
    whole = spans.astype("m8[s]")  # Apart, since float64 cannot count all the nanoseconds.
    return whole / SECOND + (spans - whole) / SECOND


# Categories.

MAX_CATEGORIES = 4096


def _factorize(column: pd.Series) -> tuple[Array, Array]:
    """Give each cell's position among the distinct values, or -1 for a gap, and those values."""
    try:
        which, values = pd.factorize(column.to_numpy() if column.dtype == object else column.array)
    except (TypeError, NotImplementedError) as error:
        message = f"Column {column.name!r} holds lists or the like. Split it into columns."
        raise ValueError(message) from error
    return which, np.asarray(values, dtype=object)


def _list_categories(column: pd.Series) -> tuple[Array, float]:
    """Give the values whose positions become the codes, and a bound on new rows' unseen share."""
    # Coded by first appearance, so that renaming categories cannot change the model.
    codes, values = _factorize(column)
    counts = np.bincount(codes[codes >= 0])
    is_declared = isinstance(column.dtype, pd.CategoricalDtype)
    if is_declared and column.cat.ordered:
        return np.asarray(column.cat.categories, dtype=object), 1 / (1 + len(codes))
    if len(values) > MAX_CATEGORIES:
        raise ValueError(
            f"Column {column.name!r} has {len(values)} categories, and the limit is "
            f"{MAX_CATEGORIES}. Drop it if it is an identifier, or encode it first, for example "
            "with TargetEncoder."
        )
    if not is_declared and (twins := checks.find_respelling(values, values)):
        _warn(f"Column {column.name!r} has both {twins[1]!r} and {twins[0]!r}, as two categories.")
    # Good and Turing's estimate is the share of cells whose value occurs once. Add three of its
    # standard errors.
    once = 1 + int((counts == 1).sum())
    return values, min(1.0, (once + 3 * sqrt(once - 1)) / (1 + int(counts.sum())))


def _encode_categories(column: pd.Series, known: Array, usual: float) -> Array:
    """Give each cell's position in ``known``, or NaN; shape (rows,)."""
    which, values = _factorize(column)
    positions = {value: position for position, value in enumerate(known)}
    if not all(value in positions for value in values):
        positions = {_rounded(value): position for value, position in positions.items()} | positions
        values = np.fromiter((v if v in positions else _rounded(v) for v in values), object)
    codes = np.array([*(positions.get(value, np.nan) for value in values), np.nan])
    unseen = values[np.isnan(codes[:-1])]
    if len(unseen) and len(known):
        _report_unseen(column.name, unseen, known, np.isnan(codes[which[which >= 0]]), usual)
    return codes[which]  # A gap has -1, and so gets the last.


def _rounded(value: Any) -> Any:
    """Give a fraction as float32 holds it, so that 0.1 is one category in either precision."""
    return float(np.float32(value)) if types.is_float(value) and value % 1 else value


def _report_unseen(name: Any, unseen: Array, known: Array, is_unseen: Array, usual: float) -> None:
    """Refuse values of another type. Warn of a respelling, or of far over the ``usual`` share."""
    kinds = {isinstance(value, str) for value in known}
    if odd := [value for value in unseen if isinstance(value, str) not in kinds]:
        raise ValueError(
            f"Column {name!r} held categories such as {known[0]!r} in fit, but now holds "
            f"{odd[0]!r}, of type {type(odd[0]).__name__}. Read it with the same type both times."
        )
    share = is_unseen.mean()
    chance = binom.sf(is_unseen.sum() - 1, len(is_unseen), usual)
    effect = "Unseen values count as missing."
    if twins := checks.find_respelling(unseen, known):
        _warn(f"Column {name!r} has {twins[0]!r} where fit had {twins[1]!r}. {effect}")
    elif chance < 0.01 and share > usual + 0.05:
        found = f"values that fit never saw, such as {unseen[0]!r}, in {share:.0%} of its cells"
        _warn(f"Column {name!r} has {found}. {effect}")
