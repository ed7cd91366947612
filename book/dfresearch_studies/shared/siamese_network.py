"""A small Siamese network, the baseline with which Utkin's talk compares the Siamese forest."""

import numpy as np

from .adam import adam

DROPOUT = 0.2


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


def train(pairs: np.ndarray, dissimilar: np.ndarray, seed: int) -> list[np.ndarray]:
    """Fit 128 hidden units and 16 outputs by Adam, on float32 features between 0 and 1."""
    rng, p = np.random.default_rng(seed), pairs.shape[2]
    sizes = [([p, 128], p**-0.5), ([128], 0.0), ([128, 16], 0.05)]
    layers = [rng.normal(0, scale, size).astype(np.float32) for size, scale in sizes]

    def gradients() -> list[np.ndarray]:
        batch = rng.integers(len(pairs), size=50)
        kept = rng.random((50, 2, p), np.float32) >= DROPOUT
        return contrastive(layers, pairs[batch] * kept / (1 - DROPOUT), dissimilar[batch])[1]

    adam(layers, gradients, n_steps=1000, rate=0.002)
    return layers
