"""The kernels as plain Python, where NumPy checks every index, grow the very same trees."""

import os
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pandas as pd

from dfresearch import ForestClassifier, ForestRegressor, pack, splits
from dfresearch.importance import contributions
from dfresearch.proximity import proximities
from dfresearch.trees import columns, predict
from dfresearch.trees.compile import source_digest


def answers():
    rng = np.random.default_rng(0)
    wide = np.c_[rng.normal(size=(150, 41)).astype("f4"), rng.integers(9, size=(150, 40))]
    y = wide[:, 0] + wide[:, 41] / 3
    table = pd.DataFrame({"x": y + rng.normal(size=150), "n": wide[:, 41], "f": wide[:, 0]})
    table = table.assign(c=pd.Categorical(wide[:, 42])).mask(rng.random((150, 4)) < 0.1)
    cases = [(splits.Axis(), table), (splits.Axis("random"), table)]
    cases += [(splits.SparseOblique(), table), (splits.Projections(np.tri(3)), table)]
    cases += [(splits.Oblique(), wide[:, :3]), (splits.Graph(9), wide)]
    cases += [(splits.Patch((3, 3, 9), wrap=(0, 0, 1), ordered=(0, 1, 1)), wide.astype("f4"))]
    found = []
    for kind, X in cases:
        regressor = ForestRegressor(1, kind, max_features=2, random_state=0).fit(X, y)
        classifier = ForestClassifier(2, kind, max_features=2, random_state=0).fit(X, y // 1)
        found += [regressor.predict(X), classifier.predict_votes(X), classifier.apply(X)]
        found += [classifier.feature_importances_, classifier.describe().threshold]
        found += [pack(classifier, layout).predict_proba(X) for layout in ("bins", "row-blocks")]
    with patch.object(columns, "LONG", 1), patch.object(predict, "MANY_ROWS", 1):
        found += as_in_a_long_table(rng)
    classifier = ForestClassifier(1, random_state=0).fit(table, y // 1)
    found += [contributions(classifier, table[:3]).values]
    stumps = ForestClassifier(20, max_depth=1, random_state=0).fit(table[:30], y[:30] > 1)
    found += [proximities(stumps, table[:30], n_neighbors=4).toarray()]
    return np.concatenate([np.ravel(each) for each in found])


def as_in_a_long_table(rng):
    X = pd.DataFrame(rng.normal(size=(400, 2)), columns=["a", "b"])
    X["few"] = pd.Categorical(rng.choice([0, 1, 2, 3, np.nan], 400))
    X["many"] = pd.Categorical(rng.integers(90, size=400))
    y = X.a + X.b + X.few.cat.codes + X.many.cat.codes % 2
    classifier = ForestClassifier(1, max_features=None, random_state=0).fit(X, y > 2)
    regressor = ForestRegressor(1, splits.SparseOblique(), max_depth=4, random_state=0).fit(X, y)
    weighted = ForestClassifier(1, max_depth=2, class_weight="balanced", random_state=0)
    found = [classifier.apply(X), classifier.describe().threshold, regressor.predict(X)]
    found += [classifier.predict_proba(X), regressor.apply(X)]
    return [*found, weighted.fit(X, y > 4).bootstrap_counts()]


def test_plain_python_gives_the_compiled_answers_to_the_last_bit(tmp_path):
    command = [sys.executable, "-W", "error::RuntimeWarning", __file__, tmp_path / "plain.npy"]
    subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "plain.npy"), answers())


def test_the_caches_key_sees_an_edit_in_any_file(tmp_path):
    file = tmp_path / "sort.py"
    file.write_text("SHORT = 48")
    before = source_digest(tmp_path)
    file.write_text("SHORT = 32")
    assert source_digest(tmp_path) != before


if __name__ == "__main__":
    np.save(sys.argv[1], answers())
