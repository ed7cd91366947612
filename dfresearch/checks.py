"""Checks of what callers pass, with errors that name the parameter. Most give the value back."""

import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from math import prod
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

MANY_CLASSES = 1000
LARGEST_COUNT = 2**63 - 1  # What NumPy and the kernels can hold.


def count(name: str, value: Any, least: int = 1, most: float = LARGEST_COUNT) -> int:
    """Give ``value`` as an int, if it is a whole number from ``least`` to ``most``."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    too_large = isinstance(value, Real) and float(value) >= most
    bounded = too_large or most < LARGEST_COUNT
    allowed = f"from {least} to {most:,}" if bounded else f"of at least {least}"
    raise ValueError(f"{name} must be an integer {allowed}; got {value!r}.")


def flag(name: str, value: Any) -> bool:
    """Give ``value`` as a bool. Text such as "False" is refused, since Python takes it as true."""
    if isinstance(value, Integral | np.bool_) and value in (0, 1):
        return bool(value)
    raise ValueError(f"{name} must be True or False; got {value!r}.")


def number(name: str, value: Any, most: float = np.inf, *, zero: bool = True) -> float:
    """Give ``value`` as a float, if it is finite and from 0 (if ``zero``) to ``most``."""
    finite = isinstance(value, Real) and np.isfinite(float(value))
    if finite and 0 <= value <= most and (zero or value > 0):
        return float(value)
    allowed = "a finite number of at least 0" if zero else "a positive number"
    allowed = allowed if most == np.inf else f"between 0 and {most}"
    raise ValueError(f"{name} must be {allowed}; got {value!r}.")


def shape(given: Any, n_columns: int) -> tuple[int, ...]:
    """Give the sides that a row of ``n_columns`` had before it was flattened."""
    sides = tuple(count("Each entry of shape", side) for side in as_tuple(given) or [given])
    if prod(sides) != n_columns:
        raise ValueError(f"shape={sides} needs {prod(sides)} columns, but X has {n_columns}.")
    return sides


def per_axis(name: str, value: Any, sides: tuple[int, ...]) -> tuple[Any, ...]:
    """Read one value for all the axes of ``sides``, or one for each."""
    is_one = isinstance(value, str) or not np.iterable(value)
    values = (value,) * len(sides) if is_one else tuple(value)
    if len(values) != len(sides):
        raise ValueError(f"{name}={value} needs one entry for each axis of {sides}.")
    return values


def as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if np.iterable(value) else (value,)


def choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}; got {value!r}.")


def instance(name: str, value: Any, kind: type, example: str) -> None:
    """Refuse a part that is neither None nor of the class that users extend for it."""
    if not (value is None or isinstance(value, kind)):
        own = f"an instance of your own subclass of {kind.__name__}"
        raise ValueError(f"{name} must be like {example}, or {own}; got {value!r}.")


def numbers(given: Any, wanted: str) -> np.ndarray:
    """Copy what a user's function returned to float64, or else say what was ``wanted``."""
    with suppress(ValueError):  # From rows of unequal lengths.
        if (array := np.asarray(given)).dtype.kind in "biuf":
            return array.astype(np.float64)
    raise TypeError(f"{wanted}; got {given!r:.80}.")


def read_only(array: np.ndarray) -> np.ndarray:
    """Give a view that a user's function cannot change."""
    view = array.view()
    view.flags.writeable = False
    return view


def import_extra(module: str, package: str) -> Any:
    """Import a library, or else say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        library = module.partition(".")[0]
        raise ImportError(f'This needs {library}: pip install "{package}"') from error


def memory(size: float, what: str, advice: str, n_classes: int = 0, most: float = np.inf) -> None:
    """Refuse work whose ``size`` in bytes is more than the machine, or its container, has."""
    limit = min(_memory(), most)
    if n_classes > MANY_CLASSES:
        limit = min(limit, 2**31)  # Filling more than this would take hours, on any machine.
        what = f"With {n_classes:,} classes, {what[0].lower()}{what[1:]}"
        advice += " If y is a quantity, use a regressor."
    if size > limit:
        raise MemoryError(
            f"{what} would need about {size / 2**30:.3g} GiB of memory, and the limit is "
            f"{limit / 2**30:.3g} GiB. {advice}"
        )


def _memory() -> int:
    sizes = []
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(ValueError, OSError):
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(sizes, default=16 * 2**30)  # Windows tells neither.


# Targets and row weights.


def indexes(X: Any, **per_row: Any) -> None:
    """Refuse a Series whose index shows that its rows are those of ``X``, in another order."""
    for name, values in per_row.items():
        are_pandas = all(isinstance(each, pd.DataFrame | pd.Series) for each in (X, values))
        if not are_pandas or len(values) != len(X) or values.index.equals(X.index):
            continue
        if values.index.isin(X.index).all() and X.index.isin(values.index).all():
            raise ValueError(
                f"The index of {name} has the labels of X's index in another order, and rows are "
                f"matched by position. Pass {name}.loc[X.index], or {name}.to_numpy() if the "
                "positions are right."
            )


def target(y: Any, n_rows: int) -> np.ndarray:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if np.ma.is_masked(y):
        raise ValueError("The target y contains missing values, which are masked.")
    y = np.asarray(y.to_numpy() if isinstance(y, pd.Series) else y)
    if y.ndim == 2 and y.shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array, but has {y.shape[1]} columns. For several targets, wrap the "
            "model in scikit-learn's MultiOutputClassifier or MultiOutputRegressor."
        )
    y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}.")
    if pd.isna(y).any() or (y.dtype.kind == "f" and np.isinf(y).any()):
        raise ValueError("The target y contains NaN, infinity or missing values.")
    return y


def labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the sorted classes, and each row's position among them."""
    y = target(y, n_rows)
    check_classification_targets(y)
    classes, positions = np.unique(y, return_inverse=True)
    if twins := find_respelling(classes.tolist(), classes.tolist()):
        warnings.warn(f"y has both {twins[1]!r} and {twins[0]!r}, as two classes.", stacklevel=2)
    return classes, positions


def find_respelling(values: Any, known: Any) -> tuple[Any, Any] | None:
    """Find a value and a known one that differ only in case, or in spaces at their ends."""
    spellings = {str(value).strip().casefold(): value for value in known[::-1]}
    twins = ((value, spellings.get(str(value).strip().casefold(), value)) for value in values)
    return next((pair for pair in twins if pair[0] != pair[1]), None)


def quantities(y: Any, n_rows: int) -> np.ndarray:
    """Give a regression target as float64."""
    y = check_array(target(y, n_rows), ensure_2d=False, dtype=np.float64, input_name="y")
    if np.abs(y).max() > 1e100:
        raise ValueError("The target y has values beyond 1e100, whose squares are too large.")
    if 0 < np.ptp(y) < 1e-100:
        raise ValueError("The target y varies by under 1e-100, too little to square. Rescale it.")
    return y


def weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Give (rows,) non-negative weights, not all zero."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.ma.is_masked(sample_weight):
        raise ValueError("sample_weight contains missing values, which are masked.")
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weight = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, copy=True, input_name="sample_weight"
    )
    if weight.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weight.shape}, but X has {n_rows} rows.")
    if (weight < 0).any():
        raise ValueError("Negative weights are not allowed.")
    if not weight.any():
        raise ValueError("All weights are zero: at least one must be positive.")
    # Only their ratios matter, and products of such weights with squared errors would not fit.
    return weight if 1e-50 < weight.max() < 1e50 else weight / weight.max()
