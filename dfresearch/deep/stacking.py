"""Stacking: a second learner reads the answers of the first ones."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from sklearn.base import TransformerMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils import _safe_indexing, check_array, get_tags
from sklearn.utils.validation import check_is_fitted

from .. import checks
from ..base import Array, Classifier, Estimator, make_rng, seeded
from ..folds import SeenRows, check_folds, make_folds, read_cv, recall
from ..forest import Rows
from ..table import Schema, as_pandas, quietly
from ..threads import run_in_threads


@dataclass(repr=False, eq=False)
class StackedClassifier(Classifier, TransformerMixin, Estimator):
    """Wolpert's stacking, with out-of-fold or in-sample features.

    Parameters
    ----------
    estimators : list of classifiers, or of (name, classifier)
        The first level: any scikit-learn classifiers. Names give nested parameters.
    final_estimator : classifier, optional
        The second level. By default, logistic regression.
    passthrough : bool, default=False
        Give the second level the original features as well.
    cv : int, splitter or None, default=5
        The folds behind the second level's training features, as in :class:`DeepForestClassifier`.
        The second level skips rows that no fold tests. ``None`` takes the features from learners
        that saw the rows, as the usual statement of the algorithm does; the second level then
        trusts whichever learner overfits most. New rows go to learners fitted on all rows.
    features : {"proba", "label"}, default="proba"
        A learner's class probabilities, or its one-hot prediction. A learner without
        ``predict_proba`` always gives the latter.
    n_jobs : int, optional
        Threads for fitting the first level.
    random_state : int, RandomState or Generator, optional
        Seeds the folds, and each learner that has no seed of its own.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    estimators_ : list of fitted classifiers
    final_estimator_ : fitted classifier

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from dfresearch import TreeClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> stack = StackedClassifier([TreeClassifier(), GaussianNB()], random_state=0).fit(X, y)
    >>> stack.transform(X).shape  # 2 learners times 3 classes
    (150, 6)
    """

    _stand_ins: ClassVar = {"final_estimator": LogisticRegression()}
    _learned_last = "final_estimator_"
    _learned = ("estimators_", "final_estimator_", "_passes_frame", "_seen")
    _seen = cast(SeenRows | None, None)

    estimators: Sequence[Any]
    final_estimator: Any = None
    passthrough: bool = False
    _: KW_ONLY
    cv: Any = 5
    features: str = "proba"
    n_jobs: int | None = None
    random_state: Any = None

    def _entries(self) -> list[tuple[str | None, Any]]:
        listed = self.estimators if isinstance(self.estimators, list | tuple) else []
        return [entry if isinstance(entry, tuple) else (None, entry) for entry in listed]

    def _final(self) -> Any:
        return LogisticRegression() if self.final_estimator is None else self.final_estimator

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the parameters, with those of each named learner if ``deep``."""
        params = super().get_params(deep)
        for name, learner in self._entries():
            if deep and name:
                params[name] = learner
                params |= {f"{name}__{key}": value for key, value in learner.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A learner's name replaces that learner."""
        self.estimators = params.pop("estimators", self.estimators)
        if any(name in params for name, _ in self._entries()):
            self.estimators = [(n, params.pop(n, e)) if n else e for n, e in self._entries()]
        return super().set_params(**params)

    def _allows_nan(self) -> bool:
        readers = [learner for _, learner in self._entries()]
        readers += [self._final()] if self.passthrough else []
        return all(get_tags(each).input_tags.allow_nan for each in readers)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit both levels.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, features)
            A DataFrame reaches the learners as it is, and images or series flattened.
        y : array-like of shape (rows,)
        sample_weight : array-like of shape (rows,), optional
            Passed to every learner. A row of weight zero has no effect.
        groups : array-like of shape (rows,), optional
            As in :meth:`DeepForestClassifier.fit`.

        Returns
        -------
        self
        """
        self.fit_transform(X, y, sample_weight, groups=groups)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None
    ) -> Array:
        """Fit as :meth:`fit` does, and give the (rows, learners * classes) features it used."""
        self._start_fit(X, y=y, sample_weight=sample_weight, groups=groups)
        if not self._entries():
            raise ValueError(f"estimators must be a list of classifiers; got {self.estimators!r}.")
        checks.choice("features", self.features, ["proba", "label"])
        checks.flag("passthrough", self.passthrough)
        check_folds(self.cv, [None])
        X = _as_table(X)
        self._schema = Schema.outline(self, X)  # What a column may hold is for the learners to say.
        X = self._schema.flatten(X)
        self._passes_frame = isinstance(X, pd.DataFrame) and not _is_numeric(X)
        self.classes_, codes = checks.labels(y, len(X))
        weight, rng = checks.weights(sample_weight, len(X)), make_rng(self.random_state)
        learners = [seeded(learner, int(rng.randint(2**31 - 1))) for _, learner in self._entries()]
        final, kept = seeded(self._final(), int(rng.randint(2**31 - 1))), np.flatnonzero(weight)

        def fit_one(learner: Any, table: Any, rows: Array) -> Any:
            labels = self.classes_[codes[rows]]
            if (labels == labels[0]).all():  # Many classifiers refuse a single class.
                return _OneClass(labels[:1])
            extra = {} if sample_weight is None else {"sample_weight": weight[rows]}
            return clone(learner).fit(_safe_indexing(table, rows), labels, **extra)

        def fit_level(rows: Array) -> list[Any]:
            return list(run_in_threads(lambda each: fit_one(each, X, rows), learners, self.n_jobs))

        rows = Rows(_as_numbers(X), codes, weight, len(self.classes_))
        cv, rows = read_cv(self.cv, (X, y, groups), rows, self.random_state)
        folds = make_folds(cv, rows, rng)
        n_tests = folds.count_tests()
        self.estimators_ = fit_level(kept)
        with quietly():
            features = self._answers(self.estimators_, X)
        if self.cv is not None:
            features[kept] = 0
            for train, test in folds:
                if test.any():
                    level = fit_level(kept[train])
                    with quietly():  # One fold may have a gap or a category that the others lack.
                        answers = self._answers(level, _safe_indexing(X, kept[test]))
                    features[kept[test]] += answers / n_tests[test, None]
            shares = rows.take(folds.train[0]).mean_goal()
            features[kept[n_tests == 0]] = np.tile(shares, len(learners))
        second = self._second_input(X, features)
        self.final_estimator_ = fit_one(final, second, kept[n_tests > 0])
        if rows.may_recur:
            answers = self._answer(self.final_estimator_, _safe_indexing(second, kept), "proba")
            self._seen = SeenRows.learn(rows, folds, answers)
        return features

    def _answer(self, learner: Any, X: Any, features: str) -> Array:
        if features == "label" or not hasattr(learner, "predict_proba"):
            return 1.0 * (learner.predict(X)[:, None] == self.classes_)
        answer = np.zeros((len(X), len(self.classes_)))  # A fold may have lacked a class.
        answer[:, np.searchsorted(self.classes_, learner.classes_)] = learner.predict_proba(X)
        return answer

    def _answers(self, learners: list[Any], X: Any) -> Array:
        return np.hstack([self._answer(learner, X, self.features) for learner in learners])

    def _second_input(self, X: Any, features: Array) -> Any:
        if not self.passthrough:
            return features
        if not self._passes_frame:
            return np.hstack([self._schema.encode(X), features])
        answers = pd.DataFrame(features, columns=self.get_feature_names_out())
        return pd.concat([X.reset_index(drop=True).rename(columns=str), answers], axis=1)

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        X = as_pandas(X)
        if self._schema.names is None or isinstance(X, pd.DataFrame):
            X = self._schema.flatten(_as_table(X))
            self._schema.check_columns(X)
            return X
        X = check_array(X, dtype=object if self._passes_frame else None, ensure_all_finite=False)
        self._schema.check_columns(X)
        return pd.DataFrame(X, columns=self._schema.names).infer_objects()

    def transform(self, X: Any) -> Array:
        """Give the first level's answers, from (rows, features) to (rows, learners * classes)."""
        X = self._checked(X)
        return self._answers(self.estimators_, X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns of :meth:`transform`; shape (learners * classes,)."""
        names = [name or f"learner{i}" for i, (name, _) in enumerate(self._entries())]
        return np.array([f"{name}_{label}" for name in names for label in self.classes_], object)

    def predict_proba(self, X: Any) -> Array:
        """Give the second level's (rows, classes) probabilities; one-hot if it has none."""
        X = self._checked(X)
        second = self._second_input(X, self._answers(self.estimators_, X))
        answers = self._answer(self.final_estimator_, second, "proba")
        return recall(self._seen, _as_numbers(X), answers) if self._seen else answers


class _OneClass:
    def __init__(self, classes: Array) -> None:
        self.classes_ = classes

    def predict(self, X: Any) -> Array:
        return np.repeat(self.classes_, len(X))


def _is_numeric(frame: pd.DataFrame) -> bool:
    return all(map(is_numeric_dtype, frame.infer_objects().dtypes))


def _as_table(X: Any) -> Any:
    X = as_pandas(X)
    if isinstance(X, pd.DataFrame):
        return X
    return check_array(X, ensure_all_finite=False, allow_nd=True)


def _as_numbers(X: Any) -> Array:
    """Give a matrix whose rows are equal where those of this table, or of another, are."""
    if not isinstance(X, pd.DataFrame):
        return X
    columns = [
        column.to_numpy(np.float64, na_value=np.nan)
        if is_numeric_dtype(column)
        else pd.util.hash_array(np.array([*map(repr, column)], object)).astype(np.float64)
        for _, column in X.infer_objects().items()
    ]
    return np.column_stack(columns)
