"""What passes from one level of a cascade to the next: rows, their weights, and columns."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .. import checks
from ..base import Array, Rng
from ..forest import Rows
from ..weights.sets import check_weight_vector


class Transition(BaseEstimator):
    """What passes from one level to the next: a value for ``transition=``.

    This class is gcForest's rule: every row goes on, with its weight, its features and the level's
    class vectors. For a rule of your own, subclass it and replace any of the four methods. Each
    level but the last gets a fresh copy, which the fitted model keeps, even when packed.

    The methods see only the rows that reached the level. ``vectors`` has shape (rows, forests,
    classes), and a training row's are out of fold. In regression a forest's prediction is the only
    class. ``y`` holds positions in ``classes_``, or the targets. ``X`` holds the original features
    as numbers, with a code for each category.

    Attributes
    ----------
    level : int
        The level that this copy follows, from 1. The cascade sets it.
    kept_features : slice, positions or mask
        The original features that the next level reads: by default, all. :meth:`learn` may set it.
    needs_classes : bool
        Set this to refuse regression.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfresearch import DeepForestClassifier
    >>> class WhereForestsDisagree(Transition):
    ...     def select_rows(self, vectors):
    ...         return np.ptp(vectors.argmax(axis=2), axis=1) > 0
    >>> deep = DeepForestClassifier(10, transition=WhereForestsDisagree(), random_state=0)
    >>> deep.fit(*load_iris(return_X_y=True)).predict([[5.0, 3.5, 1.5, 0.2]])
    array([0])
    """

    level: int
    kept_features: Any = slice(None)
    needs_classes: bool = False

    def learn(self, X: Any, vectors: Any, y: Any, sample_weight: Any, rng: Rng) -> None:
        """Store on ``self`` whatever the other methods need, such as a threshold.

        Draw from no other generator than ``rng``, and a seed gives the same model.
        """

    def select_rows(self, vectors: Any) -> Any:
        """Tell which rows go on, in training and in prediction; (rows,) booleans.

        Judge each row by itself. The others take this level's answer. If too few training rows go
        on to give every fold one, the cascade ends.
        """
        return np.ones(len(vectors), bool)

    def weigh_rows(self, vectors: Any, y: Any) -> Any:
        """Give (rows,) non-negative factors for the weights with which the next trees are grown.

        They multiply ``sample_weight``, for that level alone, and do not enter its score. With
        ``cv="oob"`` they act in gains and leaves, and not in the bootstrap.
        """
        return np.ones(len(vectors))

    def make_columns(self, X: Any, vectors: Any, earlier: Any) -> Any:
        """Give the (rows, columns) numbers to append to the features, in training and prediction.

        ``earlier`` holds those that this level read; the first read none. In importances, the gain
        of your own columns is credited to the features on which this level relied.
        """
        return vectors.reshape(len(vectors), -1)


@dataclass(repr=False, eq=False)
class ConfidenceScreening(Transition):
    """Let the rows of which a level is sure take its answer (Pang, Ting, Zhao and Zhou, 2018).

    A row's confidence is the largest entry of its mean class vector. Later levels neither learn
    from the rows that reach the threshold nor see them, which saves time.

    Parameters
    ----------
    error_ratio : float, default=0.1
        The threshold is the lowest at which the out-of-fold error of the rows that leave is at most
        this share of the level's error. A larger value lets more rows leave.

    Attributes
    ----------
    threshold_ : float
        In each copy in the model's ``transitions_``. It is infinite if no row may leave.

    Examples
    --------
    >>> from dfresearch import DeepForestClassifier, datasets
    >>> screening = ConfidenceScreening()
    >>> deep = DeepForestClassifier(20, transition=screening, max_levels=2, patience=None)
    >>> len(deep.fit(*datasets.make_trunk(500, random_state=0)).transitions_)
    1
    """

    needs_classes = True

    error_ratio: float = 0.1

    def learn(self, X: Any, vectors: Any, y: Any, sample_weight: Any, rng: Any) -> None:
        """Find the threshold."""
        ratio = checks.number("error_ratio", self.error_ratio, 1)
        mean = vectors.mean(axis=1)
        is_wrong = mean.argmax(axis=1) != y
        # From the surest rows down. Those of equal confidence can only leave together.
        negated, place = np.unique(-mean.max(axis=1), return_inverse=True)
        wrong = np.bincount(place, sample_weight * is_wrong).cumsum()
        error = wrong / np.bincount(place, sample_weight).cumsum()
        self.threshold_ = float(np.min(-negated[error <= ratio * error[-1]], initial=np.inf))

    def select_rows(self, vectors: Any) -> Array:
        """Pass on the rows whose confidence is below the threshold."""
        return vectors.mean(axis=1).max(axis=1) < self.threshold_


@dataclass(repr=False, eq=False)
class AdaptiveRowWeights(Transition):
    """Weigh each row by how far a level was from its label (Utkin and others, 2019).

    With v the probability that the level's mean class vector gives the row's own class, the weight
    is ``floor + 1 - v ** power``. Forests with a bootstrap draw rows by these weights, and the
    others use them in gains and leaves.

    Parameters
    ----------
    power : float, default=1.0
        The authors offer 0.5, 1 and 2. A smaller one singles out the worst rows more.
    floor : float, default=0.3
        The weight of a row that the level got wholly right. The authors' is 0, with which the next
        level never sees an easy class, and yet must answer for it.

    Examples
    --------
    >>> vectors = np.array([[[0.9, 0.1]], [[0.4, 0.6]]])  # two rows of class 0, and one forest
    >>> AdaptiveRowWeights(floor=0).weigh_rows(vectors, [0, 0]).round(1)
    array([0.1, 0.6])
    """

    needs_classes = True

    power: float = 1.0
    floor: float = 0.3

    def weigh_rows(self, vectors: Any, y: Any) -> Array:
        """Give more weight to the rows whose own class got less probability."""
        power = checks.number("power", self.power, zero=False)
        own = vectors.mean(axis=1)[np.arange(len(y)), y]
        return checks.number("floor", self.floor) + 1 - own.clip(0, 1) ** power


# Calling a transition, and checking its answers.


def is_plain(transition: Transition) -> bool:
    """Tell gcForest's own, whose answers need no checks. Those would slow one row down."""
    return type(transition) is Transition


def learn_transition(
    given: Transition, level: int, rows: Rows, vectors: Array, rng: Rng
) -> tuple[Transition, Array, Array]:
    """Give a copy that has learned, the (rows,) mask of those that go on, and their factors."""
    transition, name = deepcopy(given), type(given).__name__
    transition.level = level
    X, vectors, y, weight = map(checks.read_only, (rows.X, vectors, rows.y, rows.weight))
    transition.learn(X, vectors, y, weight, deepcopy(rng))  # Its draws must not change the trees.
    try:
        (_,) = X[0, transition.kept_features].shape
    except (IndexError, ValueError) as error:
        raise ValueError(
            f"{name}.kept_features must be a slice, positions or a mask of the {X.shape[1]} "
            f"features; got {transition.kept_features!r:.80}."
        ) from error
    goes = selected_rows(transition, vectors)
    if goes.any() and not selected_rows(transition, vectors[goes]).all():
        raise ValueError(
            f"{name}.select_rows must judge each row by itself, or a prediction would depend on "
            "the other rows. Find any threshold in learn."
        )
    factors = check_weight_vector(transition.weigh_rows(vectors, y), len(y), f"{name}.weigh_rows")
    return transition, goes, factors[goes]


def selected_rows(transition: Transition, vectors: Array) -> Array:
    goes = np.asarray(transition.select_rows(checks.read_only(vectors)))
    if goes.dtype != bool or goes.shape != (len(vectors),):
        raise ValueError(
            f"{type(transition).__name__}.select_rows must return {len(vectors)} booleans, one for "
            f"each row; got {goes.dtype} of shape {goes.shape}."
        )
    return goes


def made_columns(transition: Transition, X: Array, vectors: Array, earlier: Array) -> Array:
    # Probabilities do not need float64, and images would take twice the room in it.
    dtype = np.float32 if vectors.shape[2] > 1 else np.float64
    if is_plain(transition):
        return transition.make_columns(X, vectors, earlier).astype(dtype)
    name = type(transition).__name__
    wanted = f"{name}.make_columns must return finite numbers of shape ({len(X)}, columns)"
    given = transition.make_columns(*map(checks.read_only, (X, vectors, earlier)))
    columns = checks.numbers(given, wanted).astype(dtype)
    if columns.ndim != 2 or len(columns) != len(X):
        raise ValueError(f"{wanted}; got shape {columns.shape}.")
    if not np.isfinite(columns).all():
        raise ValueError(f"{wanted}; got NaN or infinity.")
    return columns
