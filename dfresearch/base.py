"""What all estimators share: their base classes, and the checks of arguments and targets."""

import inspect
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, singledispatch
from inspect import isclass, ismethod, ismodule, isroutine
from itertools import takewhile
from math import prod
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from tqdm import tqdm

# The target as numbers, the rows' final weights, and the number of classes (0 in regression).
Targets = tuple[np.ndarray, np.ndarray, int]
Names = tuple[str, ...]


class ProgressBar(tqdm):
    """A bar without tqdm's watchdog thread, which starts even if hidden and outlives the fit."""

    monitor_interval = 0


class Estimator(BaseEstimator):
    """The base of everything in the package that is fitted.

    Most subclasses are dataclasses, so that a parameter and its default are written once. A
    parameter that is newer than a pickle then falls back on the class's default.
    """

    # What `fit` stores, beyond the names that the parent classes list.
    _learned: ClassVar[Names] = ("n_features_in_", "feature_names_in_", "shape_", "_schema")
    _packed_as: str | None = None  # The layout, if `pack` made this model.
    _left_out = False  # Did packing drop a user's code?

    def _stand_ins(self) -> dict[str, Any]:
        """Give the objects for which parameters that are None stand."""
        return {}

    def set_params(self, **params: Any) -> Self:
        """Set parameters, nested ones such as ``splits__threshold`` included."""
        current = self.get_params(deep=False) | params
        for owner in {name.partition("__")[0] for name in params if "__" in name}:
            if owner in current and current[owner] is None:
                if owner not in self._stand_ins():
                    raise ValueError(f"{owner} is None, so it has no parameters. Set it first.")
                params[owner] = self._stand_ins()[owner]
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        if self._packed_as:
            twin._packed_as, twin._left_out = self._packed_as, self._left_out
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Load a pickle. A parameter that is newer than the pickle gets its default."""
        defaults = {
            name: parameter.default
            for name, parameter in inspect.signature(own_class(self)).parameters.items()
            if parameter.default is not parameter.empty
        }
        super().__setstate__(defaults | state)
        upgrade(self)


@singledispatch
def upgrade(model: Estimator) -> None:
    """Bring what an unpickled model holds up to date. `migrations.py` registers the cases."""


def store_parameters(model: Any, arguments: dict[str, Any]) -> None:
    """Keep a constructor's ``locals()`` as attributes, untouched, as scikit-learn requires."""
    vars(model).update({k: v for k, v in arguments.items() if k not in ("self", "__class__")})


def learned_names(model: Estimator) -> list[str]:
    """Name what ``fit`` has stored. Whatever else a user's subclass keeps is not among these."""
    names = [name for parent in type(model).__mro__ for name in vars(parent).get("_learned", ())]
    return [name for name in vars(model) if name in names]


def start_fit(model: Estimator, X: Any = None, **per_row: Any) -> None:
    """Drop what an earlier fit learned, so that a fit that fails leaves an unfitted model."""
    check_indexes(X, **per_row)
    if model._left_out:
        raise ValueError(
            "This packed model cannot be fitted again: it left out the original's parameters, "
            "which named a user's own code, or an earlier release packed it. To use it as it "
            "is, wrap it in sklearn.frozen.FrozenEstimator."
        )
    for name in learned_names(model):
        delattr(model, name)


def own_class(model: Any) -> Any:
    """Give the model's class or, for a user's subclass, the nearest one from this package."""
    return next((kind for kind in type(model).__mro__ if package_of(kind) == "dfresearch"), None)


def overridden(model: Any, *methods: str) -> list[str]:
    """List those of the methods that a user's subclass has replaced."""
    theirs = takewhile(lambda parent: parent is not own_class(model), type(model).__mro__)
    return sorted({name for parent in theirs for name in methods if name in vars(parent)})


class Classifier(ClassifierMixin):
    """An estimator of classes, which a subclass completes with ``predict_proba``."""

    _learned: ClassVar[Names] = ("classes_",)
    class_weight: Any

    def _read_targets(self, y: Any, weight: np.ndarray) -> Targets:
        self.classes_, y = check_labels(y, len(weight))
        return y, weigh_classes(self.class_weight, self.classes_, y, weight), len(self.classes_)

    def predict(self, X: Any) -> np.ndarray:
        """Give the most probable class.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows,)
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy on (rows, features) ``X``, whose true labels are ``y``."""
        check_indexes(X, y=y, sample_weight=sample_weight)
        return super().score(X, check_target(y, np.shape(y)[0]), sample_weight)


class Regressor(RegressorMixin):
    """An estimator of numbers."""

    def _read_targets(self, y: Any, weight: np.ndarray) -> Targets:
        return check_quantities(y, len(weight)), weight, 0

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the R² on (rows, features) ``X``, whose true targets are ``y``."""
        check_indexes(X, y=y, sample_weight=sample_weight)
        return super().score(X, check_target(y, np.shape(y)[0]), sample_weight)


# Checks of what callers ask for, with errors that name the parameter.

MANY_CLASSES = 1000
LARGEST_COUNT = 2**63 - 1  # What NumPy and the kernels can hold.


def check_count(name: str, value: Any, least: int = 1, most: float = LARGEST_COUNT) -> int:
    """Give ``value`` as an int, if it is a whole number from ``least`` to ``most``."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    too_large = isinstance(value, Real) and float(value) >= most
    bounded = too_large or most < LARGEST_COUNT
    allowed = f"from {least} to {most:,}" if bounded else f"of at least {least}"
    raise ValueError(f"{name} must be an integer {allowed}; got {value!r}.")


def check_flag(name: str, value: Any) -> bool:
    """Give ``value`` as a bool. Text such as "False" is refused, since Python takes it as true."""
    if isinstance(value, Integral | np.bool_) and value in (0, 1):
        return bool(value)
    raise ValueError(f"{name} must be True or False; got {value!r}.")


def check_number(name: str, value: Any, most: float = np.inf, *, zero: bool = True) -> float:
    """Give ``value`` as a float, if it is finite and from 0 (if ``zero``) to ``most``."""
    finite = isinstance(value, Real) and np.isfinite(float(value))
    if finite and 0 <= value <= most and (zero or value > 0):
        return float(value)
    allowed = "a finite number of at least 0" if zero else "a positive number"
    allowed = allowed if most == np.inf else f"between 0 and {most}"
    raise ValueError(f"{name} must be {allowed}; got {value!r}.")


def check_shape(shape: Any, n_columns: int) -> tuple[int, ...]:
    """Give the sides that a row of ``n_columns`` had before it was flattened."""
    sides = tuple(check_count("Each entry of shape", side) for side in as_tuple(shape) or [shape])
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


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}; got {value!r}.")


def to_numbers(given: Any, wanted: str) -> np.ndarray:
    """Copy what a user's function returned to float64, or else say what was ``wanted``."""
    with suppress(ValueError):  # From rows of unequal lengths.
        if (array := np.asarray(given)).dtype.kind in "biuf":
            return array.astype(np.float64)
    raise TypeError(f"{wanted}; got {given!r:.80}.")


def make_rng(random_state: Any) -> np.random.RandomState:
    """Give NumPy's legacy generator, whose streams are fixed across NumPy versions."""
    if isinstance(random_state, np.random.Generator):
        random_state = random_state.integers(2**32)
    return check_random_state(random_state)


def check_memory(n_bytes: float, what: str, advice: str, n_classes: int = 0) -> None:
    """Refuse work that needs more memory than the machine, or its container, has."""
    limit = _memory()
    if n_classes > MANY_CLASSES:
        limit = min(limit, 2**31)  # Filling more than this would take hours, on any machine.
        what = f"With {n_classes:,} classes, {what[0].lower()}{what[1:]}"
        advice += " If y is a quantity, use a regressor."
    if n_bytes > limit:
        raise MemoryError(
            f"{what} would need about {n_bytes / 2**30:.3g} GiB of memory, and the limit is "
            f"{limit / 2**30:.3g} GiB. {advice}"
        )


def _memory() -> int:
    sizes = []
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(ValueError, OSError):
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(sizes, default=16 * 2**30)  # Windows tells neither.


# Reading targets and row weights, and scoring outputs against them.


def check_indexes(X: Any, **per_row: Any) -> None:
    """Refuse a Series whose index shows that its rows are those of ``X``, in another order."""
    if not isinstance(X, pd.DataFrame | pd.Series):
        return
    for name, values in per_row.items():
        is_pandas = isinstance(values, pd.DataFrame | pd.Series)
        if not is_pandas or len(values) != len(X) or values.index.equals(X.index):
            continue
        if values.index.isin(X.index).all() and X.index.isin(values.index).all():
            raise ValueError(
                f"The index of {name} has the labels of X's index in another order, and rows are "
                f"matched by position. Pass {name}.loc[X.index], or {name}.to_numpy() if the "
                "positions are right."
            )


def check_target(y: Any, n_rows: int) -> np.ndarray:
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


def check_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the sorted classes, and each row's position among them."""
    y = check_target(y, n_rows)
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


def check_quantities(y: Any, n_rows: int) -> np.ndarray:
    """Give a regression target as float64."""
    y = check_array(check_target(y, n_rows), ensure_2d=False, dtype=np.float64, input_name="y")
    if np.abs(y).max() > 1e100:
        raise ValueError("The target y has values beyond 1e100, whose squares are too large.")
    return y


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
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
    return weight


def weigh_classes(
    class_weight: Any, classes: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Multiply each row's weight by that of its class, given as a dict or ``"balanced"``."""
    if class_weight is None:
        return weight
    if isinstance(class_weight, dict):
        labels = classes.tolist()
        unknown = [label for label in class_weight if label not in labels]
        # A fold may lack a class, so extra keys are wrong only if they leave a class unnamed.
        if unknown and any(label not in class_weight for label in labels):
            raise ValueError(f"class_weight names {unknown}, but the classes are {labels}.")
        factors = np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
    else:
        check_choice("class_weight, unless a dict,", class_weight, [None, "balanced"])
        totals = np.bincount(y, weight, len(classes))
        factors = totals[totals > 0].mean() / np.where(totals > 0, totals, 1.0)
    return check_weights(weight * factors[y], len(y))


def score_outputs(outputs: np.ndarray, y: np.ndarray, weight: np.ndarray, labels: bool) -> float:
    """Give the accuracy of (rows, classes) probabilities, or the R² of (rows, 1) predictions."""
    if len(y) == 0:
        return np.nan
    if labels:
        return float(np.average(outputs.argmax(axis=1) == y, weights=weight))
    error = np.average((outputs[:, 0] - y) ** 2, weights=weight)
    variance = np.average((y - np.average(y, weights=weight)) ** 2, weights=weight)
    return float(1 - error / variance if variance else error == 0)


def score_answers(
    scoring: Any, outputs: np.ndarray, y: np.ndarray, classes: Any, sample_weight: np.ndarray
) -> float:
    """Apply a scikit-learn scorer to (rows, classes) probabilities or (rows, 1) predictions.

    ``y`` holds the labels themselves. In regression ``classes`` is None or empty.
    """
    has_classes = classes is not None and len(classes) > 0
    model = _GivenShares(classes) if has_classes else _GivenNumbers()
    options = {"sample_weight": sample_weight} if np.ptp(sample_weight) else {}
    return float(get_scorer(scoring)(model, outputs, y, **options))


# A scorer wants a model to ask. These two take the answers as their input, and hand them back.


@dataclass(repr=False, eq=False)
class _GivenShares(ClassifierMixin, BaseEstimator):
    classes_: np.ndarray

    def predict_proba(self, shares: np.ndarray) -> np.ndarray:
        return shares

    def predict(self, shares: np.ndarray) -> np.ndarray:
        return self.classes_[shares.argmax(axis=1)]


class _GivenNumbers(RegressorMixin, BaseEstimator):
    def predict(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0]


# Looking through everything that a model holds.


def contents(whole: Any) -> Iterator[Any]:
    """Yield each object within ``whole`` once, after its own parts, and ``whole`` last."""
    seen: dict[int, Any] = {}  # It keeps them alive too, so that no id is used again.

    def visit(value: Any) -> Iterator[Any]:
        if id(value) in seen:
            return
        seen[id(value)] = value
        for part in _parts(value):
            yield from visit(part)
        yield value

    return visit(whole)


def is_code(value: Any) -> bool:
    """Tell a class or a function from an instance."""
    return isclass(value) or isroutine(value) or isinstance(value, np.ufunc)


def package_of(value: Any) -> str:
    """Name the package that defines a class or a function, or else the object's class."""
    code = value if is_code(value) else type(value)
    return (getattr(code, "__module__", None) or "").partition(".")[0]


def _parts(value: Any) -> Iterable[Any]:
    if ismethod(value):
        return [value.__self__]
    if is_code(value) or ismodule(value):
        return []
    attributes = getattr(value, "__dict__", {}).values()
    if isinstance(value, dict):
        return [*value, *value.values(), *attributes]
    if isinstance(value, list | tuple | set | frozenset):
        return [*value, *attributes]
    if isinstance(value, np.ndarray) and value.dtype == object:
        return value.flat
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords, *attributes]
    return attributes
