"""The cascade whose levels read their views in turn."""

import numpy as np
from numpy.testing import assert_array_equal

from dfresearch import DeepForestClassifier
from dfresearch_studies.deep import gcforest_mnist as study

ROWS = np.random.default_rng(0).normal(size=(900, 2)).astype(np.float32)
LABELS = (ROWS > 0) @ [1, 2]  # Each column tells one half of the class.
X, X_NEW, Y, Y_NEW = ROWS[:600], ROWS[600:], LABELS[:600], LABELS[600:]


def level():
    return DeepForestClassifier(20, max_levels=1, random_state=0)


def test_one_level_of_one_view_is_the_packages_cascade(monkeypatch):
    monkeypatch.setattr(study, "MOST_LEVELS", 1)
    answers, _ = study.cycled_cascade([(X[:, :1], X_NEW[:, :1])], Y, level())
    assert_array_equal(answers, level().fit(X[:, :1], Y).predict(X_NEW[:, :1]))


def test_a_level_hands_on_what_its_view_told_it():
    views = [(X[:, [j]], X_NEW[:, [j]]) for j in range(2)]
    answers, n_levels = study.cycled_cascade(views, Y, level())
    assert n_levels > 1 and np.mean(answers == Y_NEW) > 0.95
