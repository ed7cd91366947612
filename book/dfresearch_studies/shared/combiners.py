"""What the experiments on DisDF and the NeuroForest share: their protocol and scores."""

from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from dfresearch import draw_pairs
from dfresearch.experiments import Setting

from . import weight_tasks

DATASETS = ["mnist", "satellite", "needles"]
PROTOCOL = (
    "The seed draws 500 training rows and 2,000 others for testing. In Needles, 3 of 50 Gaussian "
    "features carry the three classes, and the cascades' trees are made unequal: each asks three "
    "questions about features drawn blindly. Elsewhere a level has the usual 2 + 2 forests, in "
    "three folds. The random forest and extra trees have as many trees as a level, 12 times a "
    "forest's, ordinary and fully grown."
)


def score(cascades: dict[str, Any], setting: Setting, seed: int) -> dict[str, float]:
    """Run a plain forest, or one of ``cascades``, which maps a method to its arguments."""
    method = setting["method"]
    model, X, y = weight_tasks.fit(setting, seed, 500, leaf=1, **cascades.get(method, {}))
    vectors = model.transform(X) if method in cascades else model.predict_proba(X)
    truth = y[:, None] == model.classes_
    proba = vectors.reshape(len(truth), -1, truth.shape[1]).mean(axis=1)
    pairs, dissimilar = draw_pairs(vectors, y, 10_000, random_state=seed)
    return {
        "accuracy": np.mean(model.classes_[proba.argmax(axis=1)] == y),
        "log_loss": -np.log(np.maximum((proba * truth).sum(axis=1), 1e-3)).mean(),
        "pair_auc": roc_auc_score(dissimilar, np.abs(pairs[:, 0] - pairs[:, 1]).sum(axis=1)),
    }
