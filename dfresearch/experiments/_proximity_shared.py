"""The samples that the experiments on importance and proximities share."""

import numpy as np
import pandas as pd

from .. import datasets


def sample(name: str, n_rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Draw up to ``n_rows`` complete rows of a data set, in random order."""
    loaders = {
        "adult": datasets.load_adult,
        "german-credit": datasets.load_german_credit,
        "letter": datasets.load_letter,
        "mnist": datasets.load_mnist,
    }
    data = loaders[name]() if name in loaders else datasets.load_uci(name)
    X = pd.DataFrame(data.X)
    rows = rng.permutation(np.flatnonzero(X.notna().all(axis=1)))[:n_rows]
    return X.iloc[rows].reset_index(drop=True), data.y[rows]
