"""The one cascade loop: grow forests, append their class vectors, repeat."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from .._base import ProgressBar, Targets, forget
from .._checks import check_choice, check_count, make_rng
from .._schema import Schema
from .._targets import check_weights, score_outputs, weigh_classes
from ..forest import _Forest
from ..splits import CompletelyRandom, _UsesSplits
from ..trees._columns import to_columns
from ..trees._threads import map_rows
from ._folds import Rows, Weighting, deal, fit_forest, take
from ._level import Level, run_levels

MAX_CELLS = 2**28


class Cascade(TransformerMixin, _UsesSplits):
    """The loop behind every deep forest.

    A variant overrides `_weighting`, or `_fit_level` if it needs more than new weights. If it
    lacks one of the parameters below, it keeps that value.
    """

    _forest_class: Any
    _read_targets: Callable[[Any, np.ndarray], Targets]
    n_estimators: int = 100
    forests: Sequence[_Forest] | None = None
    as_printed: bool = False
    cv: int | str | None = 3
    validation_fraction: float | None = None
    max_levels: int = 20
    patience: int | None = 1
    max_features: int | float | str | None = "sqrt"
    min_samples_leaf: int = 1
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_levels")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.forests, list | tuple):
            kinds = [getattr(forest, "splits", None) for forest in self.forests]
            tags.input_tags.allow_nan = all(getattr(kind, "_takes_nan", True) for kind in kinds)
        return tags

    @property
    def _cv(self) -> Any:
        """The ``cv`` in force. The slides' methods have no folds."""
        return None if self.as_printed else self.cv

    @property
    def _rows(self) -> str:
        """The ``rows`` from which a variant learns its weights."""
        return "training" if self._cv is None else "held-out"

    @property
    def _step(self) -> str:
        """The ``step`` by which it learns them."""
        return "slide" if self.as_printed else "projected"

    def _weighting(self) -> Weighting | None:
        return None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow levels until they stop helping.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)
            NaN marks a missing value. A DataFrame may have text and categorical columns.
        y : array-like of shape (rows,)
        sample_weight : array-like of shape (rows,), optional
            Weights follow their rows into the folds. A row of weight zero has no effect.

        Returns
        -------
        self
        """
        self.fit_transform(X, y, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and give the training rows' out-of-fold vectors.

        These are safe to train another model on. ``fit(X, y).transform(X)`` is not, because its
        trees have seen the rows' labels.

        Parameters
        ----------
        X, y, sample_weight
            As in :meth:`fit`.

        Returns
        -------
        ndarray of shape (rows, forests * classes)
        """
        forget(self)
        self._schema, X = Schema.learn(self, X, sample_weight)
        return self._fit_encoded(X, y, sample_weight)

    def _fit_encoded(
        self,
        X: np.ndarray,
        y: Any,
        sample_weight: Any = None,
        groups: np.ndarray | None = None,
        X_other: np.ndarray | None = None,
    ) -> np.ndarray:
        """Fit on a matrix from ``self._schema``; `Rows` explains ``groups`` and ``X_other``."""
        y, weight, n_classes = self._read_targets(y, check_weights(sample_weight, len(X)))
        self._check_parameters()
        rng = make_rng(self.random_state)
        groups = np.arange(len(X)) if groups is None else groups
        other = X[:0] if X_other is None else X_other
        rows = Rows(X, y, weight, groups, np.zeros(len(X), int), n_classes, other)
        rows = rows if weight.all() else take(rows, weight > 0)
        depth = None
        if self.validation_fraction is not None:
            depth = self._validate_depth(rows, self.validation_fraction, rng)
        levels, vectors, scores, self.feature_importances_ = self._grow(rows, rng, depth=depth)
        if depth is None:
            self.level_scores_ = np.array(scores)
        self.n_levels_, self._levels = len(levels), levels
        out = np.empty((len(X), *vectors.shape[1:]))
        out[weight > 0] = vectors
        if not weight.all():
            out[weight == 0] = run_levels(levels, X[weight == 0])
        return out.reshape(len(X), -1)

    def _check_parameters(self) -> None:
        check_choice("as_printed", self.as_printed, [False, True])
        if self._cv not in ("oob", None):
            check_count('cv, unless "oob" or None,', self._cv, 2)
        check_count("max_levels", self.max_levels)
        if self.patience is not None:
            check_count("patience", self.patience)
        weighting = self._weighting()
        if weighting is None:
            return
        if not isinstance(weighting, Weighting):
            raise ValueError(f"weighting must be like TreeWeights(); got {weighting!r}.")
        check_choice("rows", weighting.rows, ["held-out", "training"])
        if self._cv is None and weighting.rows == "held-out":
            raise ValueError('cv=None leaves no held-out rows. Use folds, or rows="training".')
        if self._cv == "oob" and weighting._needs_folds:
            raise ValueError(f'{type(self).__name__} needs folds for these weights, not cv="oob".')

    def _make_forests(self) -> list[_Forest]:
        if self.forests is None:
            make = self._forest_class
            shared = {"min_samples_leaf": self.min_samples_leaf, "n_jobs": self.n_jobs}
            random = make(
                self.n_estimators, CompletelyRandom(), bootstrap=self._cv == "oob", **shared
            )
            greedy = make(self.n_estimators, self.splits, max_features=self.max_features, **shared)
            return [random, random, greedy, greedy]
        forests = self.forests if isinstance(self.forests, list | tuple) else []
        if not forests or not all(isinstance(forest, self._forest_class) for forest in forests):
            name = self._forest_class.__name__
            raise ValueError(f"forests must be a list of dfresearch.{name}; got {self.forests!r}.")
        if self._cv == "oob" and not all(forest.bootstrap for forest in forests):
            raise ValueError('cv="oob" needs bootstrap=True in every forest.')
        return [clone(f).set_params(n_jobs=self.n_jobs or f.n_jobs) for f in forests]

    def _validate_depth(self, rows: Rows, fraction: float, rng: np.random.RandomState) -> int:
        """Choose the depth on rows that no level sees."""
        if not (isinstance(fraction, float) and 0 < fraction < 1):
            raise ValueError(f"validation_fraction must be between 0 and 1; got {fraction!r}.")
        place = deal(rows.y, rows.groups, len(rows.y), rng)
        held = np.floor((place + 1) * fraction) > np.floor(place * fraction)
        if not held.any():
            raise ValueError(f"validation_fraction={fraction} of {len(held)} rows leaves none.")
        levels, _, scores, _ = self._grow(take(rows, ~held), rng, validation=take(rows, held))
        self.level_scores_ = np.array(scores)
        return len(levels)

    def _grow(
        self,
        rows: Rows,
        rng: np.random.RandomState,
        depth: int | None = None,
        validation: Rows | None = None,
    ) -> tuple[list[Level], np.ndarray, list[float], np.ndarray]:
        """Give the levels kept, the last one's vectors, all scores, and the importances."""
        if isinstance(self._cv, Integral):
            rows = replace(rows, folds=deal(rows.y, rows.groups, int(self._cv), rng))
        forests, p = self._make_forests(), rows.X.shape[1]
        n_trees = sum(check_count("n_estimators", f.n_estimators) for f in forests)
        if (cells := len(rows.y) * len(forests) * rows.n_classes) > MAX_CELLS:
            raise MemoryError(
                f"The class vectors of {len(rows.y)} rows, {len(forests)} forests and "
                f"{rows.n_classes} classes take {cells / 2**27:.1f} GiB a copy, and a level needs "
                "several copies. Use a plain forest, or fewer rows or classes."
            )
        patience = None if depth else self.patience
        levels: list[Level] = []
        scores: list[float] = []
        current, credit = rows, np.empty((0, p))
        present = np.unique(rows.y) if rows.n_classes else np.zeros(1, int)
        while len(levels) < (depth or self.max_levels):
            total, name = n_trees * (rows.folds.max() + 1), f"Level {len(levels) + 1}"
            with ProgressBar(total=total, desc=name, unit="tree", disable=not self.verbose) as bar:
                level, vectors, gains = self._fit_level(current, forests, rng, bar.update)
                if len(present) < rows.n_classes:
                    level = replace(level, carried=present)
                levels.append(level)
                judged = validation or rows
                outputs = vectors if validation is None else run_levels(levels, judged.X)
                labels = rows.n_classes > 0
                scores.append(score_outputs(outputs.mean(axis=1), judged.y, judged.weight, labels))
                bar.set_postfix(score=f"{scores[-1]:.4f}")
            # A class vector's gain passes to the columns on which its forest relied.
            passed = gains[:, p:].reshape(len(forests), len(credit), len(present)).sum(axis=2)
            credit = gains[:, :p] + passed @ credit
            if patience is None or np.argmax(scores) == len(scores) - 1:
                best = len(levels), vectors, credit.sum(axis=0) / (credit.sum() or 1.0)
            elif len(levels) - best[0] >= patience:
                break
            current = replace(
                rows,
                X=level.append(rows.X, vectors),
                X_other=level.append(rows.X_other, level.vectors(current.X_other)),
                n_appended=len(forests) * len(present),
            )
        return levels[: best[0]], best[1], scores, best[2]

    def _fit_level(
        self,
        rows: Rows,
        forests: list[_Forest],
        rng: np.random.RandomState,
        progress: Callable[[int], object],
    ) -> tuple[Level, np.ndarray, np.ndarray]:
        """Give a level, its (rows, forests, outputs) vectors and its (forests, columns) gains."""
        columns = to_columns(rows.X, self._schema.n_categories(rows.n_appended))
        fits = []
        for forest, seed in zip(forests, rng.randint(2**31 - 1, size=len(forests)), strict=True):
            own = rows
            if rows.n_classes and forest.class_weight is not None:
                weight = weigh_classes(forest.class_weight, self.classes_, rows.y, rows.weight)
                own = replace(rows, weight=np.maximum(weight, 1e-12 * weight.max()))
            fits.append(
                fit_forest(forest, columns, own, self._cv, self._weighting(), seed, progress)
            )
        members, vectors, gains = zip(*fits, strict=True)
        return Level(list(members)), np.stack(vectors, axis=1), np.array(gains)

    def _vectors(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = self._schema.encode(X)
        return map_rows(lambda rows: run_levels(self._levels, X[rows]), len(X), self.n_jobs)

    def transform(self, X: Any) -> np.ndarray:
        """Give the last level's class vectors, forest after forest.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows, forests * classes)
            In regression, one prediction per forest.
        """
        vectors = self._vectors(X)
        return vectors.reshape(len(vectors), -1)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of :meth:`transform`; shape (forests * classes,)."""
        check_is_fitted(self)
        labels = [f"_{label}" for label in getattr(self, "classes_", [])] or [""]
        n_forests = len(self._levels[-1].forests)
        return np.array([f"forest{f}{label}" for f in range(n_forests) for label in labels], object)
