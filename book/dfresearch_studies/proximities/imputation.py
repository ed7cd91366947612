"""Imputing by proximities, against the mean, nearest neighbours and chained regressions."""

import warnings

import numpy as np
import pandas as pd
from sklearn import impute
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch.proximity import ProximityImputer
from dfresearch_studies.shared import baselines, draws


def fill_by_peer(method: str, holed: pd.DataFrame, n_fit: int, seed: int) -> pd.DataFrame:
    """Run one of scikit-learn's imputers, with a category as the largest of its indicators."""
    imputer = {
        "mean": impute.SimpleImputer(strategy="mean"),
        "k-nn": impute.KNNImputer(n_neighbors=5),
        "iterative": impute.IterativeImputer(max_iter=10, random_state=seed),
    }[method].set_params(keep_empty_features=True)
    words = [name for name in holed if holed[name].dtype.kind != "f"]
    parts = {name: holed[[name]] for name in holed}
    for name in words:
        parts[name] = pd.get_dummies(holed[name], dtype=float).mask(holed[name].isna(), axis=0)
    wide = pd.concat(parts, axis=1)
    rows = wide.to_numpy()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        wide[:] = np.vstack([imputer.fit_transform(rows[:n_fit]), imputer.transform(rows[n_fit:])])
    return pd.DataFrame({n: wide[n].idxmax(axis=1) if n in words else wide[n][n] for n in holed})


def measure(setting: Setting, seed: int) -> dict[str, float]:
    rng, method = np.random.default_rng(seed), setting["method"]
    X, y = draws.sample(setting["dataset"], 600, rng)
    numeric, n_fit = X.columns.isin(X.select_dtypes("number").columns), 2 * len(X) // 3
    gaps = rng.random(X.shape) < setting["removed"]
    for name in X.columns[numeric]:
        seen = X[name][:n_fit][~gaps[:n_fit, X.columns.get_loc(name)]]
        X[name] = (X[name] - seen.mean()) / (seen.std() or 1.0)
    holed = X.mask(gaps)
    if method.startswith("forest"):
        trees = baselines.forest(100, seed, min_samples_leaf=3)
        imputer = ProximityImputer(trees, n_iter=5, kind="gap", random_state=seed)
        fitted = imputer.fit_transform(holed[:n_fit], y[:n_fit] if method == "forest" else None)
        filled = pd.concat([fitted, imputer.transform(holed[n_fit:])])
    else:
        filled = fill_by_peer(method, holed, n_fit, seed)
    errors = (filled.loc[:, numeric] - X.loc[:, numeric]).to_numpy()
    wrong = filled.loc[:, ~numeric].to_numpy(object) != X.loc[:, ~numeric].to_numpy(object)
    results = {}
    for suffix, rows in (("", slice(n_fit)), ("_new", slice(n_fit, None))):
        results[f"rmse{suffix}"] = np.sqrt(np.mean(errors[rows][gaps[rows, numeric]] ** 2))
        if not numeric.all():
            results[f"wrong{suffix}"] = wrong[rows][gaps[rows, ~numeric]].mean()
    return results


METHODS = ["mean", "k-nn", "iterative", "forest", "forest-no-labels"]
DATASETS = ["wine", "glass", "wdbc", "satellite", "german-credit", "adult"]
EXPERIMENT = Experiment(
    name="imputation",
    protocol="Up to 600 complete rows, with a share of the cells removed at random. Imputers are "
    "fitted on two thirds, and the other rows are new. Only the proximities see labels, of the "
    "fitted rows alone. The error in numbers is a root mean square, in standard deviations of "
    "each column. scikit-learn gets categories one-hot. Nothing is tuned.",
    function=measure,
    grid=[{"method": METHODS, "dataset": DATASETS, "removed": 0.2, "seeds": 10}],
    quick=[{"method": METHODS, "dataset": "wine", "removed": 0.2, "seeds": 3}],
    tolerance=0.005,
    show=["rmse", "rmse_new", "wrong"],
    digits=2,
    claims=[
        Claim(
            "Proximities fill missing numbers better than the column's mean",
            high="mean",
            low="forest",
            measurement="rmse",
            source="Our test of a use that Perry's talk lists",
        )
    ],
)
