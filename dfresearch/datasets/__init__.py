"""The book's data: bundled benchmarks, the slides' toy tables and simulations.

A loader returns a :class:`sklearn.utils.Bunch` with ``X`` and ``y``, and with ``X_test`` and
``y_test`` where the data set has a standard split. A table's ``X`` is a DataFrame; images, series
and networks are NumPy arrays with one flattened example a row. ``y`` is always a NumPy array.
Only :func:`load_usps` needs the network. A simulation returns ``X, y``.
"""

import gzip
import json
import os
import tempfile
import zlib
from functools import cache
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from ..base import check_choice, check_flag
from .simulations import (
    make_bars,
    make_circle,
    make_impulse,
    make_orthant,
    make_sparse_parity,
    make_subnetwork,
    make_trunk,
)

__all__ = [
    "list_regression",
    "list_set_aside",
    "list_uci",
    "list_ucr",
    "load_adult",
    "load_cold_flu",
    "load_german_credit",
    "load_letter",
    "load_loan",
    "load_mice",
    "load_mnist",
    "load_regression",
    "load_set_aside",
    "load_uci",
    "load_ucr",
    "load_usps",
    "load_yeast",
    "make_bars",
    "make_circle",
    "make_impulse",
    "make_orthant",
    "make_sparse_parity",
    "make_subnetwork",
    "make_trunk",
]


# Loaders for the files in `data/`, whose README gives their credits and terms.

DATA = Path(__file__).parent / "data"


@cache
def manifest() -> dict[str, dict[str, Any]]:
    return json.loads((DATA / "manifest.json").read_text(encoding="utf-8"))


def names_in(folder: str) -> list[str]:
    files = [Path(file) for file in manifest()]
    return sorted(file.name.split(".")[0] for file in files if file.parent.name == folder)


def member(folder: str, name: str) -> str:
    if name not in names_in(folder):
        raise ValueError(f"Unknown data set {name!r}. Choose from: {', '.join(names_in(folder))}.")
    return f"{folder}/{name}"


def read_table(name: str) -> Bunch:
    entry = manifest()[f"{name}.csv.gz"]
    X = pd.read_csv(
        DATA / f"{name}.csv.gz",
        dtype=dict.fromkeys(entry["categorical"], "category"),
        keep_default_na=False,
        na_values=[""],
    )
    y = np.array(X.pop("target").tolist())
    if "n_train" not in entry:
        return Bunch(X=X, y=y)
    n = entry["n_train"]
    return Bunch(X=X[:n].copy(), y=y[:n], X_test=X[n:].reset_index(drop=True), y_test=y[n:])


@cache
def unzip(name: str) -> dict[str, np.ndarray]:
    with np.load(DATA / f"{name}.npz") as file:
        return dict(file)


def read_arrays(name: str) -> Bunch:
    # Unzipping MNIST takes far longer than copying it, and a copy is the caller's to change.
    data = Bunch(**{key: array.copy() for key, array in unzip(name).items()})
    data.shape = data.X.shape[1:]
    for key in data.keys() & {"X", "X_test"}:
        data[key] = data[key].reshape(len(data[key]), -1)
    for key in data.keys() & {"y", "y_test"}:
        if data[key].dtype.kind == "u":  # Unsigned labels would wrap round in 2 * y - 1.
            data[key] = data[key].astype(np.int64)
    return data


def load_mnist() -> Bunch:
    """Load the MNIST handwritten digits (LeCun, Cortes and Burges; CC BY-SA 3.0).

    Returns
    -------
    Bunch
        ``X`` (60000, 784) and ``X_test`` (10000, 784), grey levels as ``uint8``; the digits ``y``
        and ``y_test``; and the ``shape`` of an image. Each call returns fresh copies.

    Examples
    --------
    >>> mnist = load_mnist()
    >>> mnist.X.shape, mnist.shape, mnist.y[:5]
    ((60000, 784), (28, 28), array([5, 0, 4, 1, 9]))
    """
    return read_arrays("mnist")


def load_letter() -> Bunch:
    """Load LETTER: 26 capital letters, described by 16 integers (Slate; UCI repository).

    Returns
    -------
    Bunch
        DataFrames ``X`` (16000, 16) and ``X_test`` (4000, 16), with ``y`` and ``y_test``.

    Examples
    --------
    >>> load_letter().X_test.shape
    (4000, 16)
    """
    return read_table("letter")


def load_adult() -> Bunch:
    """Load ADULT: is a person's income above $50,000? (Becker and Kohavi; CC BY 4.0).

    Returns
    -------
    Bunch
        DataFrames ``X`` (32561, 14) and ``X_test`` (16281, 14), with ``y`` and ``y_test``.
        Eight columns are categorical, and three of those have gaps.

    Examples
    --------
    >>> load_adult().X["sex"].cat.categories.tolist()
    ['Female', 'Male']
    """
    return read_table("adult")


def load_yeast() -> Bunch:
    """Load YEAST: in which of ten parts of a cell is a protein found? (Nakai; UCI repository).

    Returns
    -------
    Bunch
        A DataFrame ``X`` (1484, 8) and ``y``. The smallest class has five rows.

    Examples
    --------
    >>> load_yeast().X.shape
    (1484, 8)
    """
    return read_table("yeast")


def load_german_credit() -> Bunch:
    """Load German credit: good and bad credit risks (Hofmann; UCI repository).

    Categories are UCI's codes, such as ``"A11"``. Read no meaning into them: parts of the
    published code table are wrong (Grömping, 2019).

    Returns
    -------
    Bunch
        A DataFrame ``X`` (1000, 20) with 13 categorical columns, and ``y``.

    Examples
    --------
    >>> int((load_german_credit().y == "bad").sum())
    300
    """
    return read_table("german_credit")


def list_uci() -> list[str]:
    """List the names that :func:`load_uci` takes.

    Examples
    --------
    >>> list_uci()[:2]
    ['abalone', 'balance_scale']
    """
    return names_in("uci")


def load_uci(name: str) -> Bunch:
    """Load one of 34 classification tables from the UCI repository.

    Some came through KEEL, which drops incomplete rows. Random folds flatter ``"vowel"``, whose
    speakers recur, and one class of ``"nursery"`` has only two rows.

    Parameters
    ----------
    name : str
        One of :func:`list_uci`.

    Returns
    -------
    Bunch
        A DataFrame ``X`` (rows, features), which may hold categories and gaps, and ``y``.

    Examples
    --------
    >>> load_uci("iris").X.shape
    (150, 4)
    """
    return read_table(member("uci", name))


def list_regression() -> list[str]:
    """List the names that :func:`load_regression` takes.

    Examples
    --------
    >>> list_regression()
    ['airfoil', 'wine_quality_red']
    """
    return names_in("regression")


def load_regression(name: str) -> Bunch:
    """Load a regression table from the UCI repository.

    Parameters
    ----------
    name : str
        One of :func:`list_regression`.

    Returns
    -------
    Bunch
        A DataFrame ``X`` (rows, features) and ``y``, as floats.

    Examples
    --------
    >>> load_regression("airfoil").X.shape
    (1503, 5)
    """
    data = read_table(member("regression", name))
    data.y = data.y.astype(float)
    return data


def list_set_aside(task: str) -> list[str]:
    """List the names that :func:`load_set_aside` takes.

    Parameters
    ----------
    task : {"classification", "regression"}
        Twelve tables of each kind.

    Examples
    --------
    >>> list_set_aside("regression")[:2]
    ['auto_mpg', 'concrete']
    """
    check_choice("task", task, ["classification", "regression"])
    wants_classes = task == "classification"
    return [name for name in names_in("set_aside") if _has_classes(name) == wants_classes]


def load_set_aside(name: str) -> Bunch:
    """Load one of 24 tables from the UCI repository that had no part in designing any model here.

    Many rows of ``"flare"``, ``"led_display"`` and ``"maternal_health"`` recur.

    Parameters
    ----------
    name : str
        One of :func:`list_set_aside`.

    Returns
    -------
    Bunch
        A DataFrame ``X`` (rows, features), which may hold categories and gaps, and ``y``: labels,
        or floats for regression.

    Examples
    --------
    >>> load_set_aside("vehicle").X.shape
    (846, 18)
    """
    data = read_table(member("set_aside", name))
    if not _has_classes(name):
        data.y = data.y.astype(float)
    return data


def _has_classes(name: str) -> bool:
    return "class_counts" in manifest()[f"set_aside/{name}.csv.gz"]


def list_ucr() -> list[str]:
    """List the names that :func:`load_ucr` takes.

    Examples
    --------
    >>> list_ucr()
    ['ACSF1', 'ArrowHead', 'Coffee', 'GunPoint', 'ItalyPowerDemand']
    """
    return names_in("ucr")


def load_ucr(name: str) -> Bunch:
    """Load labelled time series from the UCR archive (Dau et al., 2019).

    Parameters
    ----------
    name : str
        One of :func:`list_ucr`.

    Returns
    -------
    Bunch
        Arrays ``X`` and ``X_test`` (series, steps), ``y``, ``y_test`` and a series' ``shape``.

    Examples
    --------
    >>> load_ucr("GunPoint").X.shape
    (50, 150)
    """
    return read_arrays(member("ucr", name))


def load_mice() -> Bunch:
    """Load the brain networks of 32 mice of four strains (Wang et al., 2020).

    A plain forest already tells the strains apart without error, so these data cannot rank methods.

    Returns
    -------
    Bunch
        ``X`` (32, 332 * 332), flattened adjacency matrices of the given ``shape``; each mouse's
        strain ``y``, ``sex`` and ``subject``; each node's ``node_block`` and ``node_hemisphere``.

    Examples
    --------
    >>> load_mice().shape
    (332, 332)
    """
    return read_arrays("mouse_connectomes")


# The toy tables of Utkin's talk, *The Deep Forest and its Modifications*.


def load_loan() -> Bunch:
    """Load the ten borrowers of the decision-tree example in Utkin's talk.

    Returns
    -------
    Bunch
        A DataFrame ``X`` (10, 3), with income in thousands, and ``y``: the slide's column
        "Cheat", which its text reads as defaulting on the loan.

    Examples
    --------
    >>> load_loan().X.head(2)
      refund marital_status  income
    0    Yes         Single     125
    1     No        Married     100
    """
    rows = [
        ("Yes", "Single", 125, "No"),
        ("No", "Married", 100, "No"),
        ("No", "Single", 70, "No"),
        ("Yes", "Married", 120, "No"),
        ("No", "Divorced", 95, "Yes"),
        ("No", "Married", 60, "No"),
        ("Yes", "Divorced", 220, "No"),
        ("No", "Single", 85, "Yes"),
        ("No", "Married", 75, "No"),
        ("No", "Single", 90, "Yes"),
    ]
    X = pd.DataFrame([row[:-1] for row in rows], columns=["refund", "marital_status", "income"])
    X = X.astype({"refund": "category", "marital_status": "category"})
    return Bunch(X=X, y=np.array([row[-1] for row in rows]))


def load_cold_flu() -> Bunch:
    """Load the patients of the stacking and concatenation examples in Utkin's talk.

    The slides print five of a hundred patients: the first four and the last.

    Returns
    -------
    Bunch
        A DataFrame ``X`` (5, 4) and the diagnoses ``y``.

    Examples
    --------
    >>> load_cold_flu().X.head(2)
        cough  temperature  age snuffle
    0  slight         36.6   42     yes
    1     bad         39.1   25      no
    """
    X = pd.DataFrame(
        {
            "cough": pd.Categorical(["slight", "bad", "bad", "slight", "slight"]),
            "temperature": [36.6, 39.1, 37.8, 38.2, 38.4],
            "age": [42, 25, 30, 47, 32],
            "snuffle": pd.Categorical(["yes", "no", "yes", "yes", "no"]),
        }
    )
    return Bunch(X=X, y=np.array(["cold", "flu", "cold", "cold", "flu"]))


# USPS digits, which have no known licence and so are fetched instead of bundled.

URL = "https://hastie.su.domains/ElemStatLearn/datasets"
CLASS_COUNTS = {
    "zip.train.gz": [1194, 1005, 731, 658, 652, 556, 664, 645, 542, 644],
    "zip.test.gz": [359, 264, 198, 166, 200, 160, 170, 147, 166, 177],
}


def load_usps(*, download: bool = True) -> Bunch:
    """Load the USPS handwritten digits (Le Cun et al., 1990; Hull, 1994).

    The files ``zip.train.gz`` and ``zip.test.gz`` are sought in the folder named by the environment
    variable ``DFRESEARCH_DATA``, then in ``~/.cache/dfresearch`` (``XDG_CACHE_HOME`` moves it).
    Failing that, they are downloaded to the cache from
    ``https://hastie.su.domains/ElemStatLearn/datasets``. That address is unchecked: the download
    has been tested only against a local server.

    Parameters
    ----------
    download : bool, default=True
        If false, never use the network.

    Returns
    -------
    Bunch
        ``X`` (7291, 256) and ``X_test`` (2007, 256), from -1 (background) to 1 (ink); the digits
        ``y`` and ``y_test``; and the ``shape`` of an image, (16, 16).

    Raises
    ------
    FileNotFoundError
        If a file can be neither found nor fetched. The message says where to put it.
    ValueError
        If a file holds something else.

    Examples
    --------
    >>> load_usps().X.shape  # doctest: +SKIP
    (7291, 256)
    """
    check_flag("download", download)
    (X, y), (X_test, y_test) = (read(locate(name, download)) for name in CLASS_COUNTS)
    return Bunch(X=X, y=y, X_test=X_test, y_test=y_test, shape=(16, 16))


def locate(name: str, download: bool) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dfresearch"
    for folder in (os.environ.get("DFRESEARCH_DATA"), cache):
        if folder and (path := Path(folder).expanduser() / name).is_file():
            return path
    advice = (
        f"Put {' and '.join(CLASS_COUNTS)} from {URL} in {cache}, "
        "or in a folder named by the environment variable DFRESEARCH_DATA."
    )
    if not download:
        raise FileNotFoundError(f"The USPS file {name} was not found. {advice}")
    try:
        fetch(cache / name)
    except (OSError, HTTPException, ValueError) as error:
        raise FileNotFoundError(f"Could not download {name} ({error}). {advice}") from error
    return cache / name


def fetch(path: Path) -> None:
    with urlopen(f"{URL}/{path.name}", timeout=10) as response:
        content = response.read()
    path.parent.mkdir(parents=True, exist_ok=True)
    # Only a whole, checked file enters the cache, even when several processes fetch it at once.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        draft.write_bytes(content)
        read(draft)
        draft.replace(path)


def read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Parse and check one file. Copies differ in formatting, so a hash would refuse good ones."""
    try:
        table = np.loadtxt(path, ndmin=2)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a USPS file: {error}") from error
    expected = CLASS_COUNTS[path.name]
    X, y = table[:, 1:], table[:, 0]
    counts = [int(np.sum(y == digit)) for digit in range(10)]
    if X.shape != (sum(expected), 256) or counts != expected or not np.all(np.abs(X) <= 1):
        raise ValueError(
            f"{path} is not a USPS file: expected rows of 256 values in [-1, 1] with class counts "
            f"{expected}, but found {X.shape[1]} values a row and counts {counts}."
        )
    return np.ascontiguousarray(X), y.astype(np.int64)
