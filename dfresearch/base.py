"""What all estimators share: their base classes, and the checks of arguments and targets."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, singledispatch
from inspect import getmodule, isclass, ismethod, ismodule, isroutine
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.metrics import get_scorer
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from . import checks
from .threads import map_table

Array: TypeAlias = np.ndarray
Rng: TypeAlias = np.random.RandomState

# The target as numbers, the rows' final weights, and the number of classes (0 in regression).
Targets = tuple[Array, Array, int]
Names = tuple[str, ...]


class ProgressBar(tqdm):
    """A bar without tqdm's watchdog thread, which starts even if hidden and outlives the fit."""

    monitor_interval = 0


class Estimator(BaseEstimator):
    """The base of everything in the package that is fitted.

    Subclasses are dataclasses, so that a parameter and its default are written once. A
    parameter that is newer than a pickle then falls back on the class's default.
    """

    # What `fit` stores, beyond the names that the parent classes list.
    _learned: ClassVar[Names] = ("n_features_in_", "feature_names_in_", "shape_", "_schema")
    _learned_last: ClassVar[str] = "_schema"  # A fit that fails does not get as far as this one.
    _stand_ins: ClassVar[dict[str, Any]] = {}  # For parameters that are None.
    _schema: Any  # Its `encode` turns what the user passes into a matrix.
    _packed_as: str | None = None  # The layout, if `pack` made this model.
    _left_out = False  # Did packing drop a user's code?

    def _allows_nan(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._allows_nan()
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._learned_last)

    def _start_fit(self, X: Any = None, **per_row: Any) -> None:
        """Drop what an earlier fit learned, so that a fit that fails leaves an unfitted model."""
        checks.indexes(X, **per_row)
        if self._left_out:
            raise ValueError(
                "This packed model cannot be fitted again: it left out the original's parameters, "
                "which named a user's own code, or an earlier release packed it. To use it as it "
                "is, wrap it in sklearn.frozen.FrozenEstimator."
            )
        for name in learned_names(self):
            delattr(self, name)

    def _encode(self, X: Any) -> Array:
        """Read new rows as ``fit`` read its own."""
        if not self.__sklearn_is_fitted__():  # The full check would slow one row down.
            check_is_fitted(self)
        return self._schema.encode(X)

    def _in_parts(self, answer: Callable[[Array], Array], X: Any) -> Array:
        return map_table(answer, self._encode(X), getattr(self, "n_jobs", None))

    def set_params(self, **params: Any) -> Self:
        """Set parameters, nested ones such as ``splits__threshold`` included."""
        current = self.get_params(deep=False) | params
        for owner in {name.partition("__")[0] for name in params if "__" in name}:
            if owner in current and current[owner] is None:
                if owner not in self._stand_ins:
                    raise ValueError(f"{owner} is None, so it has no parameters. Set it first.")
                params[owner] = clone(self._stand_ins[owner])
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        if self._packed_as:
            twin._packed_as, twin._left_out = self._packed_as, self._left_out
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        upgrade(self)


@singledispatch
def upgrade(model: Estimator) -> None:
    """Bring what an unpickled model holds up to date. `migrations.py` registers the cases."""


def learned_names(model: Estimator) -> list[str]:
    """Name what ``fit`` has stored. Whatever else a user's subclass keeps is not among these."""
    names = [name for parent in type(model).__mro__ for name in vars(parent).get("_learned", ())]
    return [name for name in vars(model) if name in names]


def own_class(model: Any) -> Any:
    """Give the model's class or, for a user's subclass, the nearest one from this package."""
    ours = (kind for kind in type(model).__mro__ if package_of(kind) == "dfresearch")
    # An example in a docstring is a user's code, though it takes its module's name.
    return next((kind for kind in ours if hasattr(getmodule(kind), kind.__name__)), None)


def overridden(model: Any, *methods: str) -> list[str]:
    """List those of the methods that a user's subclass has replaced."""
    theirs, ours = type(model), own_class(model)
    return [name for name in methods if getattr(theirs, name, None) != getattr(ours, name, None)]


class Scored:
    """Holds a test target to the same checks as a training target."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give a classifier's accuracy, or a regressor's R², on (rows, features) ``X``."""
        checks.indexes(X, y=y, sample_weight=sample_weight)
        return super().score(X, checks.target(y, np.shape(y)[0]), sample_weight)  # type: ignore


class Classifier(Scored, ClassifierMixin):
    """An estimator of classes, which a subclass completes with ``predict_proba``."""

    _learned: ClassVar[Names] = ("classes_",)
    class_weight: Any

    def _read_targets(self, y: Any, weight: Array) -> Targets:
        self.classes_, y = checks.labels(y, len(weight))
        return y, weigh_classes(self.class_weight, self.classes_, y, weight), len(self.classes_)

    def predict(self, X: Any) -> Array:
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


class Regressor(Scored, RegressorMixin):
    """An estimator of numbers."""

    def _read_targets(self, y: Any, weight: Array) -> Targets:
        return checks.quantities(y, len(weight)), weight, 0


def make_rng(random_state: Any) -> Rng:
    """Give NumPy's legacy generator, whose streams are fixed across NumPy versions."""
    if isinstance(random_state, np.random.Generator):
        random_state = random_state.integers(2**32)
    return check_random_state(random_state)


def seeded(model: Any, seed: int) -> Any:
    """Clone any estimator, and give this seed to each of its parts that has none."""
    unset = [key for key, value in model.get_params().items() if value is None]
    return clone(model).set_params(**{key: seed for key in unset if key.endswith("random_state")})


def weigh_classes(class_weight: Any, classes: Array, y: Array, weight: Array) -> Array:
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
        checks.choice("class_weight, unless a dict,", class_weight, [None, "balanced"])
        totals = np.bincount(y, weight, len(classes))
        factors = totals[totals > 0].mean() / np.where(totals > 0, totals, 1.0)
    return checks.weights(weight * factors[y], len(y))


def score_outputs(outputs: Array, y: Array, weight: Array, labels: bool) -> float:
    """Give the accuracy of (rows, classes) probabilities, or the R² of (rows, 1) predictions."""
    if len(y) == 0:
        return np.nan
    if labels:
        return float(np.average(outputs.argmax(axis=1) == y, weights=weight))
    error = np.average((outputs[:, 0] - y) ** 2, weights=weight)
    variance = np.average((y - np.average(y, weights=weight)) ** 2, weights=weight)
    return float(1 - error / variance if variance else error == 0)


def score_answers(scoring: Any, outputs: Array, y: Array, weight: Array, classes: Any) -> float:
    """Apply a scikit-learn scorer to (rows, classes) probabilities or (rows, 1) predictions.

    ``y`` holds the labels themselves. In regression ``classes`` is None.
    """
    model = _GivenNumbers() if classes is None else _GivenShares(classes)
    options = {"sample_weight": weight} if np.ptp(weight) else {}
    return float(get_scorer(scoring)(model, outputs, y, **options))


# A scorer wants a model to ask. These two take the answers as their input, and hand them back.


@dataclass(repr=False, eq=False)
class _GivenShares(Classifier, BaseEstimator):
    classes_: Array

    def predict_proba(self, shares: Array) -> Array:
        return shares


class _GivenNumbers(RegressorMixin, BaseEstimator):
    def predict(self, outputs: Array) -> Array:
        return outputs[:, 0]


# Looking through everything that a model holds.


def contents(whole: Any, seen: dict[int, Any] | None = None) -> Iterator[Any]:
    """Yield each object within ``whole`` once, after its own parts, and ``whole`` last."""
    seen = seen or {}
    seen[id(whole)] = whole  # This keeps it alive too, so that its id is not used again.
    for part in _parts(whole):
        if id(part) not in seen:
            yield from contents(part, seen)
    yield whole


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
