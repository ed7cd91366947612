"""Cross-validation: which rows train a fold's model, and which test it."""

import warnings
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv

from . import checks
from .base import Array, Rng, make_rng
from .forest import Rows
from .threads import map_rows

MOST_FOLDS = 10**4


def assign_folds(strata: Array, groups: Array, k: int, rng: Rng) -> Array:
    """Give whole groups to k folds in turn, stratum by stratum; give each row's fold."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    order = rng.permutation(len(first))
    order = order[np.argsort(strata[first][order], kind="stable")]
    return (np.argsort(order) % k)[group]


@dataclass(frozen=True, eq=False)
class Folds:
    """A splitter may test a row in several folds, or in none."""

    train: Array  # (folds, rows) bool
    test: Array  # (folds, rows) bool

    def __len__(self) -> int:
        return len(self.test)

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        return zip(self.train, self.test, strict=True)

    def count_tests(self) -> Array:
        """Count the folds that test each row; shape (rows,)."""
        return self.test.sum(axis=0)

    def training_on_all(self) -> "Folds":
        """Add a fold of all rows if some are in no fold's model, as a time series' last are not."""
        if self.train.any(axis=0).all():
            return self
        everything = np.ones_like(self.train[0])
        return Folds(np.vstack([self.train, everything]), np.vstack([self.test, ~everything]))


def make_folds(cv: Any, rows: Rows, rng: Rng, enough: float = np.inf) -> Folds:
    """Give the folds for `read_cv`'s answer. Without any, one both trains on and tests all rows.

    Of a number of folds, give only as many as it takes to test ``enough`` rows.
    """
    if isinstance(cv, Folds):
        return cv
    fold = np.zeros(len(rows.y), int)
    if isinstance(cv, Integral):
        fold = assign_folds(rows.y, rows.groups, int(cv), rng)
    n_folds = checks.count("cv", fold.max() + 1, 1, MOST_FOLDS)
    n_needed = 1 + np.searchsorted(np.bincount(fold).cumsum(), enough)
    test = fold == np.arange(n_folds)[:n_needed, None]
    return Folds(test if n_folds == 1 else ~test, test)


def check_folds(cv: Any, also: Sequence[str | None] = ()) -> None:
    """Refuse a ``cv`` that is not a number of folds, a splitter or one of ``also``."""
    if not (is_splitter(cv) or cv in also):
        checks.count(f"cv, unless {' or '.join(['a splitter', *map(repr, also)])},", cv, 2)


def is_splitter(cv: Any) -> bool:
    return not isinstance(cv, str) and (hasattr(cv, "split") or hasattr(cv, "__iter__"))


def read_cv(
    cv: Any, given: tuple[Any, Any, Any], rows: Rows, random_state: Any, copies: Any = None
) -> tuple[Any, Rows]:
    """Give ``cv``, with a splitter run, and the rows of positive weight, with their groups.

    ``given`` is ``(X, y, groups)`` as the user passed them, for a splitter to read. Unless there
    are groups, the (rows,) ``copies`` stay together: by default, the rows that are equal.
    """
    counted = rows.weight > 0
    rows = rows.take(counted)
    has_groups = given[2] is not None
    if has_groups:
        groups = read_groups(given[2], counted)
    else:
        groups = find_copies(rows.X) if copies is None else copies[counted]
    if is_splitter(cv):
        cv = _run_splitter(cv, given, counted, random_state)
        parted = any(np.isin(groups[test], groups[train]).any() for train, test in cv)
    else:
        parted = cv == "oob" and len(np.unique(groups)) < len(groups)
    if parted and has_groups:
        raise ValueError(
            "cv lets a model answer for rows of a group that it was trained on. With groups, give "
            "a number of folds or a splitter such as GroupKFold."
        )
    if parted:
        warnings.warn(
            "X has copies of some rows, and cv lets a model that saw one answer for another. "
            "That leaks their labels. Give cv as a number, which keeps copies together.",
            stacklevel=4,
        )
    # A user's groups or splitter say which rows are new, and then none is recalled.
    may_recur = isinstance(cv, Integral) and not has_groups
    return cv, replace(rows, groups=groups, may_recur=may_recur)


def read_groups(groups: Any, counted: Array) -> Array:
    names: Array = np.ma.filled(np.ma.asarray(groups, dtype=object), np.nan)
    if names.shape not in (counted.shape, (len(counted), 1)):
        raise ValueError(f"groups has shape {names.shape}, but X has {len(counted)} rows.")
    # Numbered by first appearance, so that renaming groups cannot change the model.
    numbers = pd.factorize(names.ravel()[counted])[0]
    if (numbers < 0).any():
        raise ValueError("groups has missing values. Give each such row a group of its own.")
    if not numbers.any():
        raise ValueError("groups puts all rows in one group, so none can be held out.")
    return numbers


def _run_splitter(cv: Any, given: tuple[Any, Any, Any], counted: Array, random_state: Any) -> Folds:
    if getattr(cv, "random_state", 0) is None:
        cv = copy(cv)
        cv.random_state = make_rng(random_state)
    splits = islice(check_cv(cv).split(*given), MOST_FOLDS + 1)
    masks = np.array([[_mask(rows, len(counted))[counted] for rows in split] for split in splits])
    checks.count("The number of folds that cv gives", len(masks), 1, MOST_FOLDS)
    folds = Folds(masks[:, 0], masks[:, 1])
    if (folds.train & folds.test).any():
        raise ValueError("cv gives a fold that tests some of its own training rows.")
    if not (folds.train.any(axis=1).all() and folds.test.any()):
        raise ValueError("cv leaves no training rows, or no test rows, of positive weight.")
    return folds


def _mask(rows: Any, n_rows: int) -> Array:
    mask = np.zeros(n_rows, bool)
    try:
        mask[rows] = True
    except IndexError as error:
        raise ValueError(f"cv must give positions among the {n_rows} rows: {error}") from error
    return mask


# Rows that repeat. Copies share a fold, so every held-out answer is one for a row never seen. That
# is right for new rows. A row that comes again gets its answer from `SeenRows` instead.

LARGEST_SHARE = 1 / 4  # A pattern with more of the rows is no copy, and would swamp its fold.
LEAST_SHARE = 0.01  # Of rows that repeat. With fewer, new rows will seldom have been seen.
PRIOR_WEIGHTS = np.logspace(-2, 3, 21)  # In rows.


def digest_rows(X: Array) -> Array:
    """Give (rows,) numbers that are equal where the rows are, whatever their type."""

    def digest(rows: slice) -> Array:
        numbers = np.add(X[rows], 0.0, dtype=np.float64, order="C")  # This turns -0.0 into 0.0.
        numbers[np.isnan(numbers)] = np.inf  # NaN has many bit patterns.
        return np.array([blake2b(row, digest_size=8).digest() for row in numbers], "V8").view("<u8")

    return map_rows(digest, len(X), None)


def find_copies(X: Array) -> Array:
    """Give each row the position of the first of its copies; shape (rows,).

    Rows that chance would repeat, as in a table of a few yes-or-no columns, are not copies. New
    rows will repeat them too, so a forest that learns them by heart is right to.
    """
    _, first, pattern, counts = np.unique_all(digest_rows(X))
    copied = (counts > 1) & (counts <= LARGEST_SHARE * len(X))
    copied[copied] = _is_unlikely(X, first[copied])
    return np.where(copied[pattern], first[pattern], np.arange(len(X)))


def _is_unlikely(X: Array, rows: Array) -> Array:
    """Tell which rows would be expected less than once if each column were shuffled."""
    expected = np.full(len(rows), float(len(X)))
    for column in X.T:
        if (expected < 1).all():
            break
        _, value, counts = np.unique(column, return_inverse=True, return_counts=True)
        expected *= counts[value[rows]] / len(X)
    return expected < 1 - 1e-9


@dataclass(frozen=True, eq=False)
class SeenRows:
    """The answers for training rows that come again.

    An answer is the weighted mean of the row's own targets and of the model's answer for it, which
    counts as k more copies. k is the number that best predicts each copy from the others.
    """

    digests: Array  # (patterns,) sorted
    answers: Array  # (patterns, outputs)
    fold: Array  # (patterns,) the one that was trained on no copy

    @classmethod
    def learn(
        cls, rows: Rows, folds: Folds, held_out: Array, prior: Array | None = None
    ) -> "SeenRows | None":
        """Learn from (rows, outputs) out-of-fold answers, or give None if few rows repeat.

        A ``prior`` of the same shape takes their place as the model's answers, though not in
        choosing k. Rows that the folds part need no help: their answers have seen a copy already.
        """
        if not rows.may_recur:
            return None
        digests, first, pattern, counts = np.unique_all(digest_rows(rows.X))
        fold = folds.test.argmax(axis=0)
        tested = folds.count_tests() > 0
        parted = (fold != fold[first][pattern]) | (tested != tested[first][pattern])
        is_whole = np.bincount(pattern, parted) == 0
        repeats = (is_whole & (counts > 1))[pattern] & tested
        if repeats.sum() < LEAST_SHARE * tested.sum():
            return None

        weight = rows.weight[:, None] / rows.weight.mean()
        goals = rows.goals()
        totals = np.zeros((len(digests), goals.shape[1]))
        np.add.at(totals, pattern, weight * goals)
        sizes = np.bincount(pattern, weight[:, 0])[:, None]
        others = (totals[pattern] - weight * goals)[repeats]
        n_others = (sizes[pattern] - weight)[repeats]

        def loss(k: float) -> float:
            errors = (others + k * held_out[repeats]) / (n_others + k) - goals[repeats]
            return np.sum(weight[repeats] * errors**2)

        k = min(PRIOR_WEIGHTS, key=loss)
        answers = (totals + k * (held_out if prior is None else prior)[first]) / (sizes + k)
        return cls(digests[is_whole], answers[is_whole], fold[first][is_whole])

    def find(self, X: Array) -> tuple[Array, Array]:
        """Give the (rows,) mask of those that were seen, and the position of each of these."""
        digests = digest_rows(X)
        at = np.searchsorted(self.digests, digests).clip(max=len(self.digests) - 1)
        is_seen = self.digests[at] == digests
        return is_seen, at[is_seen]


def recall(seen: SeenRows | None, X: Array, outputs: Array) -> Array:
    """Overwrite a model's (rows, outputs) answers where the row was seen."""
    if seen is not None:
        is_seen, at = seen.find(X)
        outputs[is_seen] = seen.answers[at]
    return outputs


def rows_by_fold(seen: SeenRows | None, X: Array) -> dict[int | None, Array]:
    """Send each seen row to the fold that did not train on it, and the others to None, or all.

    A row then gets the features that it had in ``fit_transform``, from which the next step learned.
    """
    if seen is None:
        return {None: np.arange(len(X))}
    is_seen, at = seen.find(X)
    fold = seen.fold[at]
    by_fold = {own: np.flatnonzero(is_seen)[fold == own] for own in np.unique(fold).tolist()}
    return by_fold | {None: np.flatnonzero(~is_seen)}
