"""A peer's classifier, run by another interpreter because it needs other versions than ours."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from dfresearch.experiments import Unavailable

from .bench import environment, interpreter

MISSING = 3
SCRIPT = f"""
import importlib, json, sys
import numpy as np
module, name, arguments = json.loads(sys.argv[1])
try:
    model = getattr(importlib.import_module(module), name)(**arguments)
except ImportError:
    sys.exit({MISSING})
data = np.load("data.npz")
np.save("predicted.npy", model.fit(data["X"], data["y"]).predict(data["X_new"]))
"""


def predict(
    path: str, arguments: dict[str, Any], X: np.ndarray, y: np.ndarray, X_new: np.ndarray
) -> np.ndarray:
    """Fit the class at a dotted path, in the interpreter that DFRESEARCH_PYTHON_<LIBRARY> names."""
    module, name = path.rsplit(".", 1)
    library = path.split(".")[0]
    python, missing = interpreter(library)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "data.npz"), X=X, y=y, X_new=X_new)
        command = [python, "-c", SCRIPT, json.dumps([module, name, arguments])]
        variables = environment(library)
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
        if done.returncode == MISSING:
            raise Unavailable(missing)
        if done.returncode:
            raise RuntimeError(f"{library} failed:\n{done.stderr[-2000:]}")
        return np.load(Path(folder, "predicted.npy"))
