"""Three boosting libraries, an SVM and a linear model. Any tuning is on the training rows."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR

from .peers import library

FOLDS = 3
MOST_ROUNDS = 1000
PATIENCE = 50
CLASS_PREFIXES = {"catboost": "CatBoost", "lightgbm": "LGBM", "xgboost": "XGB"}
# From stumps, nearly, to deep trees. Each library's default depth is among them.
SETTINGS: dict[str, list[dict[str, Any]]] = {
    "catboost": [
        {"depth": 6, "learning_rate": 0.08},
        {"depth": 2, "learning_rate": 0.15},
        {"depth": 4, "learning_rate": 0.1, "l2_leaf_reg": 10},
        {"depth": 4, "learning_rate": 0.08, "l2_leaf_reg": 1},
        {"depth": 7, "learning_rate": 0.08, "l2_leaf_reg": 1},
    ],
    "lightgbm": [
        {"num_leaves": 31, "min_child_samples": 20},
        {"num_leaves": 4, "min_child_samples": 10, "colsample_bytree": 0.5},
        {"num_leaves": 8, "min_child_samples": 3, "reg_lambda": 1},
        {"num_leaves": 31, "min_child_samples": 5, "colsample_bytree": 0.5, "reg_lambda": 1},
        {"num_leaves": 16, "min_child_samples": 3, "extra_trees": True, "reg_lambda": 1},
    ],
    "xgboost": [
        {"max_depth": 6},
        {"max_depth": 2, "colsample_bynode": 0.5},
        {"max_depth": 4, "min_child_weight": 0.1},
        {"max_depth": 4, "colsample_bynode": 0.3, "reg_lambda": 10},
        {"max_depth": 8, "colsample_bynode": 0.3, "min_child_weight": 0.1},
    ],
}
IN_EVERY_SETTING: dict[str, dict[str, Any]] = {
    # CatBoost's default way with categories can take minutes a fit, so it is tried untuned only.
    "catboost": {"one_hot_max_size": 32},
    # By default LightGBM wants 100 rows in a group of categories, and so ignores a small table's.
    "lightgbm": {"learning_rate": 0.08, "subsample": 0.8, "subsample_freq": 1}
    | {"max_cat_to_onehot": 32, "min_data_per_group": 10},
    "xgboost": {"learning_rate": 0.08, "subsample": 0.8},
}


def boosting(method: str, X: pd.DataFrame, y: np.ndarray, seed: int) -> Any:
    """Fit a library at its defaults, or as the method's ending says: tuned, stopped or one-hot.

    Whole numbers in ``y`` are classes, and floats are quantities.
    """
    name, _, ending = method.partition("-")
    prepare = FunctionTransformer(_gaps_as_words if name == "catboost" else None)
    X = prepare.fit_transform(X)
    if ending == "tuned":
        setting = _tune(name, X, y, seed)
    elif ending == "stopped":
        slow = {"learning_rate": 0.03, "n_estimators": 3000}
        setting = _stop_early(name, X, y, seed, slow, _folds(y, seed)[:1])[1]
    else:
        setting = {"": {}, "one-hot": {"one_hot_max_size": 32}}[ending]
    return make_pipeline(prepare, _booster(name, X, y, seed, setting).fit(X, y))


def mean_of_boosters(X: pd.DataFrame, y: np.ndarray, seed: int) -> Any:
    """Tune and fit each library, and average their probabilities or predictions."""
    fitted = [(n, FrozenEstimator(boosting(f"{n}-tuned", X, y, seed))) for n in SETTINGS]
    mean = VotingClassifier(fitted, voting="soft") if _has_classes(y) else VotingRegressor(fitted)
    return mean.fit(X, y)


class PairwiseSVC(SVC):
    """An SVC with libsvm's probabilities: a sigmoid for each pair of classes, then coupling."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> "PairwiseSVC":
        super().fit(X, y)
        self.pairs_ = {}
        for i, j in combinations(range(len(self.classes_)), 2):
            rows = np.isin(y, self.classes_[[i, j]])
            n_folds = min(5, np.unique(y[rows], return_counts=True)[1].min())
            cv: Any = [(np.arange(rows.sum()),) * 2]  # A class of one row cannot be held out.
            if n_folds > 1:
                cv = StratifiedKFold(n_folds, shuffle=True, random_state=self.random_state)
            pair = CalibratedClassifierCV(SVC(C=self.C, gamma=self.gamma), cv=cv, ensemble=False)
            self.pairs_[i, j] = pair.fit(X[rows], y[rows])
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        k = len(self.classes_)
        wins = np.zeros((len(X), k, k))
        for (i, j), pair in self.pairs_.items():
            wins[:, i, j], wins[:, j, i] = pair.predict_proba(X).T
        # Minimise the sum of (wins[j, i] p[i] - wins[i, j] p[j])^2 over p that sums to one.
        Q = np.eye(k) * (wins**2).sum(axis=1)[:, None] - wins * wins.transpose(0, 2, 1)
        p = np.linalg.solve(Q + 1, np.ones((len(X), k, 1)))[..., 0]
        return p / p.sum(axis=1, keepdims=True)


def svm(X: pd.DataFrame, y: np.ndarray, seed: int) -> Any:
    """Fit a Gaussian kernel machine, after a search over its cost and its kernel's width."""
    prepare = to_standard_numbers()
    prepared = prepare.fit_transform(X)
    grid = {"C": [0.3, 3, 30, 300], "gamma": np.array([0.03, 0.2, 1, 4]) / X.shape[1]}
    if _has_classes(y):
        search = GridSearchCV(SVC(), grid, cv=_folds(y, seed), refit=False).fit(prepared, y)
        model = PairwiseSVC(**search.best_params_, random_state=seed)
    else:
        scoring = "neg_mean_squared_error"
        machine = SVR(max_iter=10**5)  # The highest costs could take minutes on noise.
        search = GridSearchCV(machine, grid, scoring=scoring, cv=_folds(y, seed))
        model = TransformedTargetRegressor(search, transformer=StandardScaler())
    return make_pipeline(prepare, model.fit(prepared, y))


def linear(X: pd.DataFrame, y: np.ndarray, seed: int) -> Any:
    """Fit a logistic or ridge regression, after a search over its penalty."""
    strengths = np.logspace(-3, 3, 10)
    if _has_classes(y):
        search = GridSearchCV(LogisticRegression(), {"C": strengths}, scoring=_minus_brier)
    else:
        search = GridSearchCV(Ridge(), {"alpha": strengths})
    search.set_params(cv=_folds(y, seed))
    return make_pipeline(to_standard_numbers(), search).fit(X, y)


def _minus_brier(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    """Score as scikit-learn's own scorer would, but also on a fold that lacks a class."""
    return -np.mean((model.predict_proba(X) - (y[:, None] == model.classes_)) ** 2)


def to_standard_numbers() -> ColumnTransformer:
    """Fill and standardise the numbers, and put a column for each category after them."""
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    is_number = make_column_selector(dtype_include="number")
    return ColumnTransformer([("numbers", numbers, is_number)], remainder=words)


def _has_classes(y: np.ndarray) -> bool:
    return y.dtype.kind == "i"


def _gaps_as_words(X: pd.DataFrame) -> pd.DataFrame:
    words = X.select_dtypes("category").astype(object).fillna("missing").astype(str)
    return X.assign(**words)


def _folds(y: np.ndarray, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    order = np.random.default_rng(seed).permutation(len(y))
    order = order[np.argsort(y[order], kind="stable")]
    fold = np.argsort(order) % FOLDS
    if _has_classes(y):
        fold[np.bincount(y)[y] == 1] = -1  # The libraries must meet every class in training.
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(FOLDS)]


def _booster(name: str, X: pd.DataFrame, y: np.ndarray, seed: int, setting: dict[str, Any]) -> Any:
    kind = "Classifier" if _has_classes(y) else "Regressor"
    make = getattr(library(name), CLASS_PREFIXES[name] + kind)
    if name == "catboost":
        words = list(X.select_dtypes(exclude="number"))
        quiet = {"allow_writing_files": False, "verbose": False}
        return make(cat_features=words, random_seed=seed, thread_count=1, **quiet, **setting)
    own = {"verbose": -1} if name == "lightgbm" else {"enable_categorical": True}
    return make(random_state=seed, n_jobs=1, **own, **setting)


def _tune(name: str, X: pd.DataFrame, y: np.ndarray, seed: int) -> dict[str, Any]:
    """Give the setting of the lowest held-out loss, with the rounds at which it got there."""
    trials = []
    for own in SETTINGS[name]:
        setting = IN_EVERY_SETTING[name] | own | {"n_estimators": MOST_ROUNDS}
        if name == "catboost" and _has_classes(y) and y.max() == 1:
            # Its default, which it would lower to 1 in a refit of under 200 rounds.
            setting["leaf_estimation_iterations"] = 10
        trials.append(_stop_early(name, X, y, seed, setting, _folds(y, seed)))
    return min(trials, key=lambda trial: trial[0])[1]


def _stop_early(name: str, X: Any, y: Any, seed: int, setting: dict, folds: list) -> tuple:
    """Give the library's least held-out loss, and the setting with the rounds that reach it."""
    curves = []
    quiet = {"verbose": False} if name == "xgboost" else {}
    for train, held in folds:
        model = _booster(name, X, y, seed, setting | {"early_stopping_rounds": PATIENCE})
        model.fit(X.iloc[train], y[train], eval_set=[(X.iloc[held], y[held])], **quiet)
        (by_metric,) = [losses for rows, losses in model.evals_result_.items() if rows != "learn"]
        curves += by_metric.values()
    loss = np.mean([min(curve) for curve in curves])
    rounds = np.mean([np.argmin(curve) + 1 for curve in curves])
    return loss, setting | {"n_estimators": int(np.ceil(rounds))}
