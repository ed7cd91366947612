"""Other people's programs, and the fresh processes in which they and our own may have to run."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dfresearch
from dfresearch.experiments import Setting, Unavailable

from .draws import Split

Figures = dict[str, float]
OURS = "dfresearch"
HERE = Path(__file__).parent
# What a worker does unless its job says otherwise. "params" go to a forest like scikit-learn's.
DEFAULTS: Setting = {"library": OURS, "model": "axis", "n_jobs": 1, "packed": True, "params": {}}
DEFAULTS |= {"factors": "ignore", "min_node_size": 1}  # These are ranger's.


def library(name: str, advice: str = "it is in the extra 'rivals'") -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise Unavailable(f"{name} is not installed; {advice}") from error


def environment(library: str) -> dict[str, str]:
    variables = os.environ | {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
    variables["VECLIB_MAXIMUM_THREADS"] = "1"  # Apple's BLAS.
    variables["ORT_DISABLE_TELEMETRY"] = "1"  # Or onnxruntime would report its use to its makers.
    if library == OURS:  # This copy of the package and its studies, even if another is installed.
        roots = Path(dfresearch.__file__).parents[1], HERE.parents[1]
        variables["PYTHONPATH"] = os.pathsep.join(map(str, roots))
    return variables


def run(script: str, **variables: str) -> subprocess.CompletedProcess[str]:
    """Run our own Python code in a fresh process on one thread, and give the finished process."""
    command = [sys.executable, "-P", "-c", script]
    env = environment(OURS) | variables
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{OURS} failed:\n{done.stderr[-2000:]}")
    return done


def in_fresh_process(work: Callable, setting: Setting, seed: int) -> Figures:
    """Give ``work(setting, seed)`` from a process whose peak memory is that of the work alone."""
    call = f"study.{work.__name__}({dict(setting)!r}, {seed})"
    code = f"import json, {work.__module__} as study; print(json.dumps({call}))"
    return json.loads(run(code).stdout)


def _command(job: dict[str, Any]) -> tuple[list[str], str]:
    """Give the command that starts a job's worker, and what to say if that lacks its library."""
    library = job["library"]
    if library == "ranger":
        missing = "R's Rscript is not on the path, or lacks the package ranger"
        if not shutil.which("Rscript"):
            raise Unavailable(missing)
        fields = [f"{name}={value}" for name, value in job.items()]
        return ["Rscript", str(HERE / "bench_worker.R"), *fields], missing
    variable = f"DFRESEARCH_PYTHON_{library.upper().replace('-', '_')}"
    python = os.path.abspath(os.environ.get(variable) or sys.executable)
    if not os.path.isfile(python):
        raise Unavailable(f"{variable} names no interpreter: {python}")
    missing = f"{library} is not installed; {variable} can name its interpreter"
    # Run by its path, the worker could import its neighbours in place of standard modules.
    script = (HERE / "bench_worker.py").read_text(encoding="utf-8")
    return [python, "-c", script, json.dumps(job, default=int)], missing  # For NumPy's integers.


def _write(split: Split, folder: Path, for_r: bool) -> None:
    for name, table in split._asdict().items():
        if isinstance(table, pd.DataFrame):
            table.to_csv(folder / f"{name}.csv", index=False)
        elif for_r:
            table.astype(np.float64).tofile(folder / f"{name}.bin")
            np.savetxt(folder / f"{name}.shape", table.shape, "%d")
        else:
            np.save(folder / name, table)


def answers(job: dict[str, Any], split: Split, folder: str) -> Generator[Figures, None, None]:
    """Start a worker in ``folder``, and give its answers. It works only while one is awaited.

    `bench_worker` describes jobs and answers. Closing the generator ends the worker.
    """
    job = DEFAULTS | job | {"regression": split.y.dtype.kind == "f"}
    command, missing = _command(job)
    _write(split, Path(folder), for_r=job["library"] == "ranger")
    env = environment(job["library"])
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stderr=log, cwd=folder, env=env, **pipes) as worker,
    ):
        assert worker.stdout
        try:
            for line in worker.stdout:
                if (figures := json.loads(line)) is None:
                    raise Unavailable(missing)
                yield figures
                print(file=worker.stdin, flush=True)
        finally:
            worker.kill()  # After Ctrl-C, it may be far from the end of its work.
        log.seek(0)
        raise RuntimeError(f"The worker for {job['library']} failed:\n{log.read()[-2000:]}")


def shares(job: dict[str, Any], split: Split) -> np.ndarray:
    """Give the (test rows, classes) probabilities of the job's forest."""
    with tempfile.TemporaryDirectory() as folder:
        with closing(answers(job | {"work": "shares"}, split, folder)) as worker:
            next(worker)
        return pd.read_csv(Path(folder, "shares.csv"), header=None).to_numpy()
