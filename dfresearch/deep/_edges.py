"""Histograms of edge directions, which change little when a stroke moves or thickens."""

import numpy as np

N_DIRECTIONS = 8


def edge_histograms(images: np.ndarray, cells: int, reach: float, power: int) -> np.ndarray:
    """Sum the gradients of (n, height, width) images by direction, around cells × cells points.

    A gradient counts with its length, times the cosine of its angle to the direction raised to
    ``power`` (3 or more), under a Gaussian of ``reach`` cell widths. The result has the images'
    type and the shape (n, directions * cells * cells).
    """
    down, across = np.gradient(images, axis=(1, 2))
    squared = down**2 + across**2 + np.finfo(images.dtype).resolution ** 2
    centres = np.arange(0.5, cells)[:, None]
    offsets = [(np.arange(0.5, n) * cells / n - centres) / reach for n in images.shape[1:]]
    left, right = (np.exp(-0.5 * offset**2, dtype=images.dtype) for offset in offsets)
    sums = []
    for angle in np.arange(N_DIRECTIONS, dtype=images.dtype) * 2 * np.pi / N_DIRECTIONS:
        along = np.maximum(np.cos(angle) * across + np.sin(angle) * down, 0)
        strength = along * along * along / squared
        for _ in range(power - 3):  # Products are many times quicker than a general power.
            strength *= along / np.sqrt(squared)
        sums.append((left @ strength @ right.T).reshape(len(images), -1))
    return np.hstack(sums)
