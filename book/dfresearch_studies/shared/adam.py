"""Adam, for the rivals that are networks written in NumPy."""

from collections.abc import Callable

import numpy as np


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
