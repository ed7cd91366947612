"""Joint autoencoders (JAE), a rival on the transfer slide. This is our reading of an abstract.

A row is rebuilt as the sum of two branches: one that the domains share, and one of its domain's
own. A softmax reads the class from the shared code, and learns from the source alone.
"""

from itertools import pairwise

import numpy as np
from scipy.special import log_softmax

from .adam import adam

N_HIDDEN = 128
N_SHARED = 32
N_PRIVATE = 8
N_STEPS = 1500
BATCH = 64  # from each domain
REBUILDING = 1.0  # The weight of the squared error, beside the cross-entropy.
DROPOUT = 0.5

Stack = list[np.ndarray]  # Dense layers with ReLU between them. A layer's last row is its bias.
Network = dict[str, Stack]


def jae(X: np.ndarray, y: np.ndarray, Z: np.ndarray, seed: int) -> np.ndarray:
    """Train on both domains by Adam, and label the target rows ``Z``."""
    rng = np.random.default_rng(seed)
    unit = X.std()
    X, Z = (X / unit).astype(np.float32), (Z / unit).astype(np.float32)
    network = make_network(X.shape[1], y.max() + 1, rng)

    def gradients() -> Stack:
        labelled, unlabelled = (rng.integers(len(rows), size=BATCH) for rows in (X, Z))
        rows = np.vstack([X[labelled], Z[unlabelled]])
        kept = rng.random(rows.shape, np.float32) >= DROPOUT
        slopes = loss_and_slopes(network, rows * kept / (1 - DROPOUT), rows, y[labelled])[1]
        return [gradient for name in network for gradient in slopes[name]]

    adam([layer for stack in network.values() for layer in stack], gradients, N_STEPS, rate=0.003)
    codes = _forward(network["encoder"], Z)[-1]
    return _forward(network["softmax"], codes)[-1].argmax(axis=1)


def make_network(n_features: int, n_classes: int, rng: np.random.Generator) -> Network:
    widths = {
        "encoder": [n_features, N_HIDDEN, N_SHARED],
        "decoder": [N_SHARED, N_HIDDEN, n_features],
        "softmax": [N_SHARED, n_classes],
        "source": [n_features, N_PRIVATE, n_features],
        "target": [n_features, N_PRIVATE, n_features],
    }
    return {
        name: [rng.normal(0, a**-0.5, (a + 1, b)).astype(np.float32) for a, b in pairwise(sizes)]
        for name, sizes in widths.items()
    }


def loss_and_slopes(
    network: Network, noisy: np.ndarray, rows: np.ndarray, y: np.ndarray
) -> tuple[float, Network]:
    """Give the loss and its gradient, for a batch whose first ``len(y)`` rows are the source's."""
    n = len(y)
    passes = {"encoder": _forward(network["encoder"], noisy)}
    codes = passes["encoder"][-1]
    inputs = {"decoder": codes, "softmax": codes[:n], "source": noisy[:n], "target": noisy[n:]}
    passes |= {name: _forward(network[name], values) for name, values in inputs.items()}

    error = passes["decoder"][-1] + np.vstack([passes["source"][-1], passes["target"][-1]]) - rows
    log_p = log_softmax(passes["softmax"][-1], axis=1)
    wanted = np.eye(log_p.shape[1], dtype=log_p.dtype)[y]
    loss = REBUILDING * np.mean(error**2) - np.sum(wanted * log_p) / n

    pull = 2 * REBUILDING * error / error.size
    pulls = {"decoder": pull, "source": pull[:n], "target": pull[n:]}
    pulls["softmax"] = (np.exp(log_p) - wanted) / n
    slopes, back = {}, {}
    for name in inputs:
        slopes[name], back[name] = _backward(network[name], passes[name], pulls[name])
    back["decoder"][:n] += back["softmax"]
    slopes["encoder"] = _backward(network["encoder"], passes["encoder"], back["decoder"])[0]
    return float(loss), slopes


def _forward(stack: Stack, rows: np.ndarray) -> list[np.ndarray]:
    """Give each layer's input, and last the output."""
    values = [rows]
    for layer in stack:
        output = values[-1] @ layer[:-1] + layer[-1]
        values.append(output if layer is stack[-1] else np.maximum(output, 0))
    return values


def _backward(stack: Stack, values: list[np.ndarray], pull: np.ndarray) -> tuple[Stack, np.ndarray]:
    """Turn the gradient in the output into those in the layers and in the input."""
    slopes: Stack = []
    for depth in reversed(range(len(stack))):
        slopes.insert(0, np.vstack([values[depth].T @ pull, pull.sum(axis=0)]))
        pull = pull @ stack[depth][:-1].T
        if depth:
            pull = pull * (values[depth] > 0)
    return slopes, pull
