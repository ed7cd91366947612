"""The book's data: bundled benchmarks, the slides' toy tables and simulations.

A loader returns a :class:`sklearn.utils.Bunch` with ``X`` and ``y``, and with ``X_test`` and
``y_test`` where the data set has a standard split. A table's ``X`` is a DataFrame; images, series
and networks are NumPy arrays with one flattened example a row. ``y`` is always a NumPy array.
Only :func:`load_usps` needs the network. ``data/README.md`` gives the credits and terms.
A simulation returns ``X, y``.
"""

import gzip
import json
import os
import zlib
from functools import cache
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from .. import checks
from ..base import Array

DATA = Path(__file__).parent / "data"
MANIFEST = json.loads((DATA / "manifest.json").read_text(encoding="utf-8"))
# USPS digits have no known licence and so are fetched instead of bundled.
URL = "https://hastie.su.domains/ElemStatLearn/datasets"
CLASS_COUNTS = {
    "zip.train.gz": [1194, 1005, 731, 658, 652, 556, 664, 645, 542, 644],
    "zip.test.gz": [359, 264, 198, 166, 200, 160, 170, 147, 166, 177],
}


def _names_in(folder: str) -> list[str]:
    return sorted(Path(file).name.split(".")[0] for file in MANIFEST if file.startswith(folder))


def _checked_name(folder: str, name: str) -> str:
    checks.choice("The data set's name", name, _names_in(folder))
    return f"{folder}/{name}"


def _read_table(name: str) -> Bunch:
    entry = MANIFEST[f"{name}.csv.gz"]
    types = dict.fromkeys(entry["categorical"], "category")
    X = pd.read_csv(DATA / f"{name}.csv.gz", dtype=types, keep_default_na=False, na_values=[""])
    y = np.array(X.pop("target").tolist(), None if "class_counts" in entry else float)
    if "n_train" not in entry:
        return Bunch(X=X, y=y)
    n = entry["n_train"]
    return Bunch(X=X[:n].copy(), y=y[:n], X_test=X[n:].reset_index(drop=True), y_test=y[n:])


@cache
def _unzip(name: str) -> dict[str, Array]:
    with np.load(DATA / f"{name}.npz") as file:
        return dict(file)


def _read_arrays(name: str) -> Bunch:
    # Unzipping MNIST takes far longer than copying it, and a copy is the caller's to change.
    data = Bunch(**{key: array.copy() for key, array in _unzip(name).items()})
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
    return _read_arrays("mnist")


def load_fashion_mnist() -> Bunch:
    """Load a part of Fashion-MNIST: ten kinds of clothing (Xiao, Rasul and Vollgraf; MIT licence).

    Returns
    -------
    Bunch
        As :func:`load_mnist`, but only the first 5,000 training images and 2,000 test images.

    Examples
    --------
    >>> clothes = load_fashion_mnist()
    >>> clothes.X.shape, clothes.X_test.shape, clothes.y[:5]
    ((5000, 784), (2000, 784), array([9, 0, 0, 3, 0]))
    """
    return _read_arrays("fashion_mnist")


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
    return _read_table("letter")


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
    return _read_table("adult")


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
    return _read_table("yeast")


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
    return _read_table("german_credit")


def list_uci() -> list[str]:
    """List the names that :func:`load_uci` takes.

    Examples
    --------
    >>> list_uci()[:2]
    ['abalone', 'balance_scale']
    """
    return _names_in("uci")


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
    return _read_table(_checked_name("uci", name))


def list_regression() -> list[str]:
    """List the names that :func:`load_regression` takes.

    Examples
    --------
    >>> list_regression()
    ['airfoil', 'wine_quality_red']
    """
    return _names_in("regression")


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
    return _read_table(_checked_name("regression", name))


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
    checks.choice("task", task, ["classification", "regression"])
    entries = {name: MANIFEST[f"set_aside/{name}.csv.gz"] for name in _names_in("set_aside")}
    wants_classes = task == "classification"
    return [name for name, entry in entries.items() if ("class_counts" in entry) == wants_classes]


def load_set_aside(name: str) -> Bunch:
    """Load one of 24 tables from the UCI repository that were set aside to test the blend.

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
    return _read_table(_checked_name("set_aside", name))


def list_ucr() -> list[str]:
    """List the names that :func:`load_ucr` takes.

    Examples
    --------
    >>> list_ucr()
    ['ACSF1', 'ArrowHead', 'Coffee', 'GunPoint', 'ItalyPowerDemand']
    """
    return _names_in("ucr")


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
    return _read_arrays(_checked_name("ucr", name))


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
    return _read_arrays("mouse_connectomes")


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
    return _read_table("loan")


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
    return _read_table("cold_flu")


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
    checks.flag("download", download)
    (X, y), (X_test, y_test) = (_read_usps(_find_usps(name, download)) for name in CLASS_COUNTS)
    return Bunch(X=X, y=y, X_test=X_test, y_test=y_test, shape=(16, 16))


def _find_usps(name: str, download: bool) -> Path:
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
        cache.mkdir(parents=True, exist_ok=True)
        # Only a whole, checked file enters the cache, even when several processes fetch at once.
        with TemporaryDirectory(dir=cache) as drafts, urlopen(f"{URL}/{name}", timeout=10) as reply:
            draft = Path(drafts) / name
            draft.write_bytes(reply.read())
            _read_usps(draft)
            return draft.replace(cache / name)
    except (OSError, HTTPException, ValueError) as error:
        raise FileNotFoundError(f"Could not download {name} ({error}). {advice}") from error


def _read_usps(path: Path) -> tuple[Array, Array]:
    """Parse and check one file. Copies differ in formatting, so a hash would refuse good ones."""
    try:
        table = np.loadtxt(path, ndmin=2)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a USPS file: {error}") from error
    expected = CLASS_COUNTS[path.name]
    X, y = table[:, 1:], table[:, 0]
    counts = [int(np.sum(y == digit)) for digit in range(10)]
    if X.shape != (sum(expected), 256) or counts != expected or not np.all(np.abs(X) <= 1):
        wanted = f"rows of 256 values in [-1, 1] with class counts {expected}"
        found = f"{X.shape[1]} values a row and counts {counts}"
        raise ValueError(f"{path} is not a USPS file: expected {wanted}, but found {found}.")
    return np.ascontiguousarray(X), y.astype(np.int64)


# Simulations that each favour one kind of split.

Seed = int | np.random.Generator | None
Simulated = tuple[Array, Array]


def _balanced_labels(n_samples: int, random_state: Seed) -> tuple[Array, np.random.Generator]:
    """Draw equally many of 0 and 1. Also give the generator, to draw their rows with."""
    rng = np.random.default_rng(random_state)
    return rng.permutation(checks.count("n_samples", n_samples)) % 2, rng


def make_sparse_parity(
    n_samples: int, n_features: int = 20, n_informative: int = 3, *, random_state: Seed = None
) -> Simulated:
    """Draw uniform points in a cube, labelled by the parity of a few signs.

    No single feature says anything about the label. After Tomita et al.

    Parameters
    ----------
    n_samples : int
        Number of rows.
    n_features : int, default=20
        Each is uniform on [-1, 1].
    n_informative : int, default=3
        How many leading features decide the label.
    random_state : int, Generator or None, default=None
        Seed.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,)
        1 if an odd number of the informative features are positive, else 0.

    Examples
    --------
    >>> X, y = make_sparse_parity(100, random_state=0)
    >>> X.shape
    (100, 20)
    """
    checks.count("n_samples", n_samples, 1)
    checks.count("n_features", n_features, 1)
    checks.count("n_informative", n_informative, 1, n_features)
    X = np.random.default_rng(random_state).uniform(-1, 1, (n_samples, n_features))
    return X, (X[:, :n_informative] > 0).sum(axis=1) % 2


def make_orthant(n_samples: int, n_features: int = 6, *, random_state: Seed = None) -> Simulated:
    """Draw uniform points in a cube, labelled by their orthant.

    Every class boundary is axis-aligned. After Tomita et al.

    Parameters
    ----------
    n_samples : int
        Number of rows.
    n_features : int, default=6
        Each is uniform on [-1, 1]. There are ``2 ** n_features`` classes.
    random_state : int, Generator or None, default=None
        Seed.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,)
        Bit j is set where feature j is positive.

    Examples
    --------
    >>> X, y = make_orthant(100, 2, random_state=0)
    >>> sorted(set(y.tolist()))
    [0, 1, 2, 3]
    """
    checks.count("n_samples", n_samples, 1)
    checks.count("n_features", n_features, 1, 62)
    X = np.random.default_rng(random_state).uniform(-1, 1, (n_samples, n_features))
    return X, (X > 0) @ 2 ** np.arange(n_features)


def make_trunk(n_samples: int, n_features: int = 10, *, random_state: Seed = None) -> Simulated:
    """Draw Trunk's two Gaussians, in which each feature says less than the one before.

    The classes have unit variance and means -μ and μ, with μ_j = 1 / √j. The Bayes error is
    Φ(-‖μ‖).

    Parameters
    ----------
    n_samples : int
        Number of rows.
    n_features : int, default=10
        Number of features.
    random_state : int, Generator or None, default=None
        Seed.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,)
        0 or 1, equally many of each, in random order.

    Examples
    --------
    >>> X, y = make_trunk(100, random_state=0)
    >>> X.shape, int(y.sum())
    ((100, 10), 50)
    """
    checks.count("n_features", n_features, 1)
    y, rng = _balanced_labels(n_samples, random_state)
    mean = 1 / np.sqrt(np.arange(1, n_features + 1))
    return rng.standard_normal((n_samples, n_features)) + np.outer(2 * y - 1, mean), y


def make_circle(n_samples: int, n_features: int = 100, *, random_state: Seed = None) -> Simulated:
    """Draw rings of zeros, each with two runs of ones that do not touch.

    The runs are 5 and 5 long in class 0, and 4 and 6 in class 1, so only the order of the
    features tells the classes apart. After Perry et al.

    Parameters
    ----------
    n_samples : int
        Number of rows.
    n_features : int, default=100
        Length of the ring: the last feature neighbours the first.
    random_state : int, Generator or None, default=None
        Seed.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,)
        0 or 1, equally many of each, in random order.

    Examples
    --------
    >>> X, y = make_circle(3, random_state=0)
    >>> X.sum(axis=1)
    array([10., 10., 10.])
    """
    checks.count("n_features", n_features, 12)
    y, rng = _balanced_labels(n_samples, random_state)
    first = 5 - y[:, None]
    start = rng.integers(n_features, size=(n_samples, 1))
    gap = rng.integers(1, n_features - 10, size=(n_samples, 1))
    position = (np.arange(n_features) - start) % n_features
    ones = (position < first) | ((first + gap <= position) & (position < 10 + gap))
    return ones.astype(float), y


def make_bars(n_samples: int, side: int = 28, *, random_state: Seed = None) -> Simulated:
    """Draw images of horizontal bars (class 0) or vertical bars (class 1).

    An image has a Poisson(10) number of bars, placed with replacement. After Perry et al.

    Parameters
    ----------
    n_samples : int
        Number of rows.
    side : int, default=28
        Height and width of an image.
    random_state : int, Generator or None, default=None
        Seed.

    Returns
    -------
    X : ndarray of shape (n_samples, side * side)
    y : ndarray of shape (n_samples,)
        0 or 1, equally many of each, in random order.

    Examples
    --------
    >>> X, y = make_bars(30, random_state=0)
    >>> X.shape
    (30, 784)
    """
    checks.count("side", side, 2)
    y, rng = _balanced_labels(n_samples, random_state)
    lit = rng.multinomial(rng.poisson(10, n_samples), np.full(side, 1 / side)) > 0
    images = np.where(y[:, None, None], lit[:, None, :], lit[:, :, None])
    return images.reshape(n_samples, -1).astype(float), y


def make_impulse(n_samples: int, n_features: int = 100, *, random_state: Seed = None) -> Simulated:
    """Draw series of white noise, with a fading impulse in class 1.

    The noise is N(0, 1) and the impulse is exp(-(t - 20) / 10) from step t = 20, counting from
    zero. After Perry et al.

    Parameters
    ----------
    n_samples : int
        Number of rows.
    n_features : int, default=100
        Number of time steps.
    random_state : int, Generator or None, default=None
        Seed.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,)
        0 or 1, equally many of each, in random order.

    Examples
    --------
    >>> X, y = make_impulse(50, random_state=0)
    >>> X.shape
    (50, 100)
    """
    checks.count("n_features", n_features, 21)
    y, rng = _balanced_labels(n_samples, random_state)
    X = rng.standard_normal((n_samples, n_features))
    X[:, 20:] += np.outer(y, np.exp(-np.arange(n_features - 20) / 10))
    return X, y


def make_subnetwork(
    n_samples: int,
    n_nodes: int = 30,
    n_planted: int = 8,
    *,
    density: float = 0.3,
    planted_density: float = 0.5,
    random_state: Seed = None,
) -> Simulated:
    """Draw undirected random graphs, with a denser subnetwork planted in class 1.

    Edges are independent and there are no loops. A row is a flattened adjacency matrix.

    Parameters
    ----------
    n_samples : int
        Number of rows.
    n_nodes : int, default=30
        Nodes in a graph.
    n_planted : int, default=8
        The subnetwork is always the first ``n_planted`` nodes, so samples drawn with different
        seeds share it.
    density : float, default=0.3
        Probability of an edge.
    planted_density : float, default=0.5
        Probability of an edge within the subnetwork, in class 1.
    random_state : int, Generator or None, default=None
        Seed.

    Returns
    -------
    X : ndarray of shape (n_samples, n_nodes * n_nodes)
    y : ndarray of shape (n_samples,)
        0 or 1, equally many of each, in random order.

    Examples
    --------
    >>> X, y = make_subnetwork(50, random_state=0)
    >>> X.shape
    (50, 900)
    """
    checks.count("n_nodes", n_nodes, 2)
    checks.count("n_planted", n_planted, 2, n_nodes)
    checks.number("density", density, 1)
    checks.number("planted_density", planted_density, 1)
    y, rng = _balanced_labels(n_samples, random_state)
    chance = np.full((2, n_nodes, n_nodes), density, dtype=float)
    chance[1, :n_planted, :n_planted] = planted_density
    upper = np.triu(rng.random((n_samples, n_nodes, n_nodes)) < chance[y], k=1)
    return (upper | upper.transpose(0, 2, 1)).reshape(n_samples, -1).astype(float), y


__all__ = sorted(name for name in dir() if name.startswith(("list_", "load_", "make_")))
