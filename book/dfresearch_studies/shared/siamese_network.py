"""A small Siamese network, the baseline with which Utkin's talk compares the Siamese forest."""

import numpy as np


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


def train(
    pairs: np.ndarray, dissimilar: np.ndarray, seed: int, steps: int = 1000, dropout: float = 0.2
) -> list[np.ndarray]:
    """Fit 128 hidden units and 16 outputs by Adam, on float32 features between 0 and 1."""
    rng, p = np.random.default_rng(seed), pairs.shape[2]
    sizes = [([p, 128], p**-0.5), ([128], 0.0), ([128, 16], 0.05)]
    layers = [rng.normal(0, scale, size).astype(np.float32) for size, scale in sizes]
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    for step in range(1, steps + 1):
        batch = rng.integers(len(pairs), size=50)
        kept = rng.random((50, 2, p), np.float32) >= dropout
        gradients = contrastive(layers, pairs[batch] * kept / (1 - dropout), dissimilar[batch])[1]
        rate = 0.002 * (1 - step / steps) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        for layer, gradient, mean, square in zip(layers, gradients, means, squares, strict=True):
            gradient = gradient + 1e-12  # Subnormal numbers would slow the updates tenfold.
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            layer -= rate * mean / (np.sqrt(square) + 1e-8)
    return layers
