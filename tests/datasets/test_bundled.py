import hashlib
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dfresearch import datasets

DATA = Path(datasets.__file__).parent / "data"
MANIFEST = json.loads((DATA / "manifest.json").read_text())


def test_files_are_those_that_the_manifest_describes():
    for name, entry in MANIFEST.items():
        assert hashlib.sha256((DATA / name).read_bytes()).hexdigest() == entry["sha256"], name


@pytest.mark.parametrize("file", [name for name in MANIFEST if name.endswith(".csv.gz")])
def test_tables_keep_their_rows_gaps_categories_and_labels(file):
    entry = MANIFEST[file]
    loader, *name = file.removesuffix(".csv.gz").split("/")
    data = getattr(datasets, f"load_{loader}")(*name)
    X = pd.concat([data.X, data.get("X_test")])
    assert X.shape == (entry["rows"], entry["features"])
    assert len(data.X) == len(data.y) == entry.get("n_train", entry["rows"])
    assert X.isna().sum().sum() == entry["missing"]
    assert list(X.select_dtypes("category")) == entry["categorical"]
    assert list(X.select_dtypes(exclude="number")) == entry["categorical"]
    assert (data.y.dtype == float) == ("class_counts" not in entry)
    if "class_counts" in entry:
        assert Counter(map(str, [*data.y, *data.get("y_test", [])])) == entry["class_counts"]


@pytest.mark.parametrize("name", datasets.list_ucr())
def test_series_keep_their_split(name):
    data = datasets.load_ucr(name)
    for key, shape in MANIFEST[f"ucr/{name}.npz"]["shapes"].items():
        assert data[key].shape == tuple(shape)


def test_changing_mnist_does_not_change_the_next_load():
    datasets.load_mnist().X[0] = 255
    X = datasets.load_mnist().X
    assert X.dtype == np.uint8 and X[0].min() == 0


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(ValueError, match="iris.*got 'irsi'"):
        datasets.load_uci("irsi")
