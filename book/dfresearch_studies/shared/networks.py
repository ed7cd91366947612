"""The rivals that are small neural networks, written in NumPy, and Adam, which trains them."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.special import log_softmax


def adam(layers: list[np.ndarray], gradients: Callable, n_steps: int, rate: float) -> None:
    """Train the layers in place, at a rate that falls to zero. ``gradients()`` draws a batch."""
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    for step in range(1, n_steps + 1):
        size = rate * (1 - step / n_steps) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        for layer, gradient, mean, square in zip(layers, gradients(), means, squares, strict=True):
            gradient += 1e-12  # Subnormal numbers would slow the updates tenfold.
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            layer -= size * mean / (np.sqrt(square) + 1e-8)


def drop_out(rows: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Set a share of the inputs to zero, and scale up the others to make up for them."""
    return rows * (rng.random(rows.shape, np.float32) >= share) / (1 - share)


# A Siamese network, with which Utkin's talk compares the Siamese forest.

SIAMESE_DROPOUT = 0.2


def contrastive(
    layers: list[np.ndarray], pairs: np.ndarray, dissimilar: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Give the pairs' distances d, and the gradient of the sum of d², or of max(0, 1 - d)²."""
    inner, bias, outer = layers
    X = pairs.reshape(-1, pairs.shape[2])
    hidden = np.maximum(X @ inner + bias, 0)
    change = hidden[::2] - hidden[1::2]
    gap = change @ outer
    distance = np.sqrt((gap**2).sum(axis=1) + 1e-12)
    slope = 2 * gap * np.where(dissimilar, np.minimum(1 - 1 / distance, 0), 1)[:, None]
    back = slope @ outer.T
    back = np.stack([back, -back], axis=1).reshape(hidden.shape) * (hidden > 0)
    return distance, [X.T @ back, back.sum(axis=0), change.T @ slope]


def train_siamese(pairs: np.ndarray, dissimilar: np.ndarray, seed: int) -> list[np.ndarray]:
    """Fit 128 hidden units and 16 outputs by Adam, on float32 features between 0 and 1."""
    rng, p = np.random.default_rng(seed), pairs.shape[2]
    sizes = [([p, 128], p**-0.5), ([128], 0.0), ([128, 16], 0.05)]
    layers = [rng.normal(0, scale, size).astype(np.float32) for size, scale in sizes]

    def gradients() -> list[np.ndarray]:
        batch = rng.integers(len(pairs), size=50)
        noisy = drop_out(pairs[batch], SIAMESE_DROPOUT, rng)
        return contrastive(layers, noisy, dissimilar[batch])[1]

    adam(layers, gradients, n_steps=1000, rate=0.002)
    return layers


# Joint autoencoders (JAE), a rival on the transfer slide. This is our reading of an abstract.
# A row is rebuilt as the sum of two branches: one that the domains share, and one of its domain's
# own. A softmax reads the class from the shared code, and learns from the source alone.

N_HIDDEN = 128
N_SHARED = 32
N_PRIVATE = 8
N_STEPS = 1500
BATCH = 64  # from each domain
REBUILDING = 1.0  # The weight of the squared error, beside the cross-entropy.
JAE_DROPOUT = 0.5

Stack = list[np.ndarray]  # Dense layers with ReLU between them. A layer's last row is its bias.
Network = dict[str, Stack]


def jae(X: np.ndarray, y: np.ndarray, Z: np.ndarray, seed: int) -> np.ndarray:
    """Train on both domains by Adam, and label the target rows ``Z``."""
    rng = np.random.default_rng(seed)
    unit = X.std()
    X, Z = (X / unit).astype(np.float32), (Z / unit).astype(np.float32)
    network = make_autoencoders(X.shape[1], y.max() + 1, rng)

    def gradients() -> Stack:
        labelled, unlabelled = (rng.integers(len(rows), size=BATCH) for rows in (X, Z))
        rows = np.vstack([X[labelled], Z[unlabelled]])
        slopes = loss_and_slopes(network, drop_out(rows, JAE_DROPOUT, rng), rows, y[labelled])[1]
        return [gradient for name in network for gradient in slopes[name]]

    adam([layer for stack in network.values() for layer in stack], gradients, N_STEPS, rate=0.003)
    codes = _forward(network["encoder"], Z)[-1]
    return _forward(network["softmax"], codes)[-1].argmax(axis=1)


def make_autoencoders(n_features: int, n_classes: int, rng: np.random.Generator) -> Network:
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
