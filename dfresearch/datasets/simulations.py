"""Simulations that each favour one kind of split."""

import numpy as np

from ..base import check_count, check_number

Seed = int | np.random.Generator | None
Simulated = tuple[np.ndarray, np.ndarray]


def _balanced_labels(n_samples: int, rng: np.random.Generator) -> np.ndarray:
    check_count("n_samples", n_samples, 1)
    return rng.permutation(n_samples) % 2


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
    check_count("n_samples", n_samples, 1)
    check_count("n_features", n_features, 1)
    check_count("n_informative", n_informative, 1, n_features)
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
    check_count("n_samples", n_samples, 1)
    check_count("n_features", n_features, 1, 62)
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
    check_count("n_features", n_features, 1)
    rng = np.random.default_rng(random_state)
    y = _balanced_labels(n_samples, rng)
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
    check_count("n_features", n_features, 12)
    rng = np.random.default_rng(random_state)
    y = _balanced_labels(n_samples, rng)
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
    check_count("side", side, 2)
    rng = np.random.default_rng(random_state)
    y = _balanced_labels(n_samples, rng)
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
    check_count("n_features", n_features, 21)
    rng = np.random.default_rng(random_state)
    y = _balanced_labels(n_samples, rng)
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
    check_count("n_nodes", n_nodes, 2)
    check_count("n_planted", n_planted, 2, n_nodes)
    check_number("density", density, 1)
    check_number("planted_density", planted_density, 1)
    rng = np.random.default_rng(random_state)
    y = _balanced_labels(n_samples, rng)
    chance = np.full((2, n_nodes, n_nodes), density, dtype=float)
    chance[1, :n_planted, :n_planted] = planted_density
    upper = np.triu(rng.random((n_samples, n_nodes, n_nodes)) < chance[y], k=1)
    return (upper | upper.transpose(0, 2, 1)).reshape(n_samples, -1).astype(float), y
