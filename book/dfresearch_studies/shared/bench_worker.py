"""One library in a process of its own, run as a script with the argument JOB.

JOB is JSON, and the rows are in the working folder. If the job's "work" is "fit" or "predict", the
worker answers with an empty line of JSON after a warm-up, and then does and measures the work once
for each line that it reads. For "shares" it writes the test rows' probabilities. If its library is
missing, it answers null.

Some peers need Python 3.9 and have no dfresearch, so this file imports nothing from the studies.
A table with text comes as a DataFrame, and whatever a library needs done to it is part of its time.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import pickle
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

Job = dict[str, Any]
Answers = Iterator[dict[str, float]]
DENSITY, IMAGE, PATCH, LEVELS = 2.0, (28, 28), 3, 2


def resident() -> dict[str, float]:
    """Give VmRSS (now) and VmHWM (the peak) in MiB, on Linux only.

    getrusage will not do: its peak includes that of the process which started this one.
    """
    status = Path("/proc/self/status")
    found = re.findall(r"(VmRSS|VmHWM):\s*(\d+)", status.read_text()) if status.exists() else []
    return {name: int(kib) / 1024 for name, kib in found}


def timed(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, dict[str, float]]:
    """Give the result of a call, and the CPU "seconds" and the "wall" time that it took."""
    cpu, wall = time.process_time(), time.perf_counter()
    result = function(*args, **kwargs)
    return result, {"seconds": time.process_time() - cpu, "wall": time.perf_counter() - wall}


def time_and_memory(function: Callable[..., Any], *args: Any) -> dict[str, float]:
    """Give a call's times and, on Linux, the process's peak memory and what the call added."""
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # Forget the peak of the imports.
    before = resident().get("VmRSS")
    _, clock = timed(function, *args)
    peak = resident().get("VmHWM")
    return clock | ({"peak_mib": peak, "added_mib": peak - before} if peak and before else {})


class Library:
    """One model of one library. It classifies, unless the job has ``regression``."""

    model: Any
    n_warm = 300  # The rows of a warm-up.

    def __init__(self, job: Job) -> None:
        self.job = job
        self.regression = job["regression"]

    def fit(self, X: Any, y: np.ndarray) -> None:
        raise NotImplementedError

    def count_leaves(self) -> float:
        """Give the mean number of leaves in a tree."""
        return np.nan

    def save(self) -> bytes:
        """Give the model in the form in which its library would serve it."""
        return pickle.dumps(self.model)

    def load(self, saved: bytes) -> None:
        self.model = pickle.loads(saved)

    def predict(self, X: Any) -> np.ndarray:
        """Give (rows, classes) probabilities, or (rows,) numbers."""
        return self.model.predict(X) if self.regression else self.model.predict_proba(X)


class Ours(Library):
    n_warm = 20_000  # We have kernels for long tables alone, which fewer rows would not load.

    def fit(self, X: Any, y: np.ndarray) -> None:
        from dfresearch import DeepForestClassifier, ForestClassifier, ForestRegressor
        from dfresearch.splits import Axis, Patch, SparseOblique

        kind: Any = ForestRegressor if self.regression else ForestClassifier
        n_trees = self.job["n_trees"]
        splits = {
            "axis": Axis("best"),
            "sparse-oblique": SparseOblique(DENSITY, scale=False),
            "scaled-oblique": SparseOblique(DENSITY, scale=True),
            "patch": Patch(IMAGE, min_size=1, max_size=PATCH),
        }
        if self.job["model"] == "cascade":
            level = 2 * [kind(n_trees, Axis("best")), kind(n_trees, Axis("random"))]
            model = DeepForestClassifier(forests=level, cv="oob", max_levels=LEVELS, patience=None)
        else:
            model = kind(n_trees, splits[self.job["model"]])
        model.set_params(random_state=self.job["seed"], n_jobs=self.job["n_jobs"])
        self.model = model.fit(X, y)

    def count_leaves(self) -> float:
        from dfresearch.forest import fitted

        if self.job["model"] == "cascade":
            return np.nan
        return fitted(self.model).trees.n_leaves / self.job["n_trees"]

    def save(self) -> bytes:
        from dfresearch import pack

        return pickle.dumps(pack(self.model) if self.job["packed"] else self.model)


class ScikitLearn(Library):
    module = "sklearn.ensemble"

    def forest(self) -> Any:
        name = "RandomForestRegressor" if self.regression else "RandomForestClassifier"
        return getattr(importlib.import_module(self.module), name)()

    def fit(self, X: Any, y: np.ndarray) -> None:
        from sklearn.compose import make_column_transformer
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import OrdinalEncoder

        settings = {"n_estimators": self.job["n_trees"], "random_state": self.job["seed"]}
        self.trees = self.forest().set_params(n_jobs=1, **settings, **self.job["params"])
        self.model = self.trees
        if not isinstance(X, np.ndarray):
            encoder = OrdinalEncoder(
                handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1
            )
            text = list(X.select_dtypes(exclude="number"))
            columns = make_column_transformer((encoder, text), remainder="passthrough")
            self.model = make_pipeline(columns, self.trees)
        self.model.fit(X, y)

    def count_leaves(self) -> float:
        return float(np.mean([tree.tree_.n_leaves for tree in self.trees.estimators_]))


class OneDal(ScikitLearn):
    module = "sklearnex.ensemble"

    def __init__(self, job: Job) -> None:
        import daal4py

        super().__init__(job)
        daal4py.daalinit(1)  # The number of threads.


class Onnx(ScikitLearn):
    def fit(self, X: Any, y: np.ndarray) -> None:
        if not isinstance(X, np.ndarray):  # Its trees take float32, and it reads a gap as "nan".
            X = X.astype(dict.fromkeys(X.select_dtypes("number"), np.float32)).fillna("nan")
        self.example = X[:1]
        super().fit(X, y)

    def save(self) -> bytes:
        from skl2onnx import to_onnx

        return to_onnx(self.model, self.example, options={"zipmap": False}).SerializeToString()

    def load(self, saved: bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.model = onnxruntime.InferenceSession(saved, options, ["CPUExecutionProvider"])
        self.inputs = [
            (j, each.name, object if "string" in each.type else np.float32)
            for j, each in enumerate(self.model.get_inputs())
        ]

    def predict(self, X: Any) -> np.ndarray:
        if isinstance(X, np.ndarray):
            return self.model.run(["probabilities"], {"X": X})[0]
        # Each is the faster way to take its table apart.
        columns = X.to_numpy().T if len(X) == 1 else [column.array for _, column in X.items()]
        feed = {name: np.asarray(columns[j], dtype)[:, None] for j, name, dtype in self.inputs}
        return self.model.run(["probabilities"], feed)[0]


class Tl2cgen(ScikitLearn):
    def save(self) -> bytes:
        import tl2cgen
        import treelite

        trees = treelite.sklearn.import_model(self.model)
        tl2cgen.export_lib(trees, "gcc", "model.so", {"parallel_comp": self.job["n_trees"]})
        return Path("model.so").read_bytes()

    def load(self, saved: bytes) -> None:
        import tl2cgen

        self.model = tl2cgen.Predictor(Path("model.so").resolve(), nthread=1)
        self.matrix = tl2cgen.DMatrix

    def predict(self, X: Any) -> np.ndarray:
        return self.model.predict(self.matrix(X)).reshape(len(X), -1)


class Treeple(ScikitLearn):
    def forest(self) -> Any:
        import treeple

        if self.job["model"] != "patch":
            return treeple.ObliqueRandomForestClassifier(feature_combinations=DENSITY)
        return treeple.PatchObliqueRandomForestClassifier(
            min_patch_dims=(1, 1), max_patch_dims=(PATCH, PATCH), data_dims=IMAGE
        )


class Ydf(Library):
    def fit(self, X: Any, y: np.ndarray) -> None:
        import ydf

        ydf.verbose(0)
        oblique = {
            "split_axis": "SPARSE_OBLIQUE",
            "sparse_oblique_num_projections_exponent": 0.5,
            "sparse_oblique_projection_density_factor": DENSITY,
        }
        axis = {"num_candidate_attributes": int(X.shape[1] ** (1 if self.regression else 0.5))}
        self.model = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.REGRESSION if self.regression else ydf.Task.CLASSIFICATION,
            num_trees=self.job["n_trees"],
            max_depth=-1,
            min_examples=1,
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=1,
            random_seed=self.job["seed"] + 1,
            **(axis if self.job["model"] == "axis" else oblique),
        ).train({"x": X, "y": y} if isinstance(X, np.ndarray) else X.assign(y=y))

    def count_leaves(self) -> float:
        return (self.model.num_nodes() / self.job["n_trees"] + 1) / 2

    def save(self) -> bytes:
        return self.model.serialize()

    def load(self, saved: bytes) -> None:
        import ydf

        self.model = ydf.deserialize_model(saved)

    def predict(self, X: Any) -> np.ndarray:
        out = self.model.predict({"x": X} if isinstance(X, np.ndarray) else X, num_threads=1)
        return out if self.regression or out.ndim == 2 else np.column_stack([1 - out, out])


class Df21(Library):
    def fit(self, X: Any, y: np.ndarray) -> None:
        from deepforest import CascadeForestClassifier

        settings = {"n_trees": self.job["n_trees"], "random_state": self.job["seed"]}
        self.model = CascadeForestClassifier(max_layers=LEVELS, n_jobs=1, verbose=0, **settings)
        self.model.fit(X, y)


LIBRARIES: dict[str, type[Library]] = {
    "dfresearch": Ours,
    "scikit-learn": ScikitLearn,
    "onedal": OneDal,
    "onnxruntime": Onnx,
    "tl2cgen": Tl2cgen,
    "treeple": Treeple,
    "ydf": Ydf,
    "df21": Df21,
}


def _accuracy(contestant: Any, X: Any, y: np.ndarray) -> float:
    """Give the share of right classes or, in regression, R²."""
    answers = contestant.predict(X)
    if contestant.regression:
        return float(1 - np.mean((answers - y) ** 2) / np.var(y))
    return float(np.mean(answers.argmax(axis=1) == y))


def _fit(kind: Any, job: Job, X: Any, y: Any, X_test: Any, y_test: Any) -> Answers:
    kind(job | {"n_trees": 1}).fit(X[: kind.n_warm], y[: kind.n_warm])
    yield {}
    contestant = kind(job)
    figures = time_and_memory(contestant.fit, X, y)
    accuracy = _accuracy(contestant, X_test, y_test)
    yield figures | {"accuracy": accuracy, "leaves": contestant.count_leaves()}
    del contestant
    while True:
        yield timed(kind(job).fit, X, y)[1]


def _predict(kind: Any, job: Job, X: Any, y: Any, X_test: Any, y_test: Any) -> Answers:
    contestant = kind(job)
    contestant.fit(X, y)
    saved = contestant.save()
    fixed = {"size_mb": len(saved) / 1e6, "leaves": contestant.count_leaves()}
    contestant = kind(job)
    contestant.load(saved)
    predict = contestant.predict
    batch = X_test.take(np.arange(10_000) % len(X_test), axis=0)
    rows = [batch[i : i + 1] for i in range(500)]  # Not one row again and again: caches learn it.
    predict(batch)
    fixed["accuracy"] = _accuracy(contestant, X_test, y_test)
    once = min(timed(predict, row)[1]["seconds"] for row in rows[:3])
    n_rows = int(np.clip(0.03 / max(once, 1e-6), 3, len(rows)))
    yield {}
    while True:
        singly = timed(lambda: [predict(row) for row in rows[:n_rows]])[1]["seconds"]
        yield fixed | timed(predict, batch)[1] | {"row_microseconds": 1e6 * singly / n_rows}


def _shares(kind: Any, job: Job, X: Any, y: Any, X_test: Any, y_test: Any) -> Answers:
    contestant = kind(job)
    contestant.fit(X, y)
    np.savetxt("shares.csv", contestant.predict(X_test), delimiter=",")
    yield {}


def _read(name: str) -> Any:
    if Path(f"{name}.npy").exists():
        return np.load(f"{name}.npy")
    import pandas as pd

    return pd.read_csv(f"{name}.csv")


def main(job: Job) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints stays out of the answers.
    work = {"fit": _fit, "predict": _predict, "shares": _shares}[job["work"]]
    try:
        arrays = [_read(name) for name in ("X", "y", "X_test", "y_test")]
        for answer in work(LIBRARIES[job["library"]], job, *arrays):
            print(json.dumps(answer), file=answers, flush=True)
            input()  # Wait for a turn. This fails, and so ends the worker, once no one can ask.
    except ModuleNotFoundError as error:
        # Only the library itself may be missing. Any other import that fails is a fault to show.
        if error.name not in [*LIBRARIES, "daal4py", "sklearnex", "skl2onnx", "deepforest"]:
            raise
        print("null", file=answers, flush=True)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
