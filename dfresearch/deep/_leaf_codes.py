"""Images described by the leaves that their windows reach in a forest of small trees."""

from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import coo_array

from ..forest import ForestClassifier
from ..trees._nodes import Trees
from ._windows import slide

N_WINDOWS, N_PROTOTYPES = 10_000, 32  # What the trees grow on, and what they learn to tell apart.
FLAT, SOFTENING = 0.03, 0.15  # Contrasts, in standard deviations of the pixels.
SHADING = 0.25  # The weight of brightness and contrast beside leaf codes of unit length.


def leading_axes(square: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Give up to n leading eigenvalues that are clearly positive, and their vectors as columns."""
    values, vectors = eigh(square, subset_by_index=(max(0, len(square) - n), len(square) - 1))
    keep = np.flatnonzero(values > 1e-5 * max(values[-1], 1e-3))[::-1]
    # The signs are arbitrary, and would otherwise depend on the LAPACK library.
    signs = np.where(np.sqrt(np.arange(len(square)) + 1) @ vectors[:, keep] < 0, -1.0, 1.0)
    return values[keep], vectors[:, keep] * signs


def pooling_weights(positions: tuple[int, ...], cells: int, smoothing: float) -> np.ndarray:
    """Give each position's weight in each cell; shape (positions, cells), columns summing to 1."""
    factors = []
    for n in positions:
        k = min(cells, n)
        offset = (np.arange(n)[:, None] + 0.5) * k / n - (np.arange(k) + 0.5)  # In cell widths.
        excess = offset**2 - (offset**2).min(axis=0)
        bell = np.exp(-excess / (2 * smoothing**2)) if smoothing else 1.0 * (abs(offset) <= 0.5)
        factors.append(bell / bell.sum(axis=0))
    return reduce(np.kron, factors)


@dataclass(frozen=True)
class Windows:
    """Where the windows lie."""

    size: tuple[int, ...]
    stride: tuple[int, ...]

    def view(self, images: np.ndarray) -> np.ndarray:
        """Give (rows, *positions, channels, *size). The border is repeated outwards."""
        margins = [(0, 0), *[((side - 1) // 2,) * 2 for side in self.size], (0, 0)]
        return slide(np.pad(images, margins, "edge"), self.size, self.stride)


@dataclass(frozen=True, eq=False)
class LeafCoder:
    """From (rows, *sides, channels) images of unit variance to pooled leaf codes."""

    windows: Windows
    basis: np.ndarray  # (window entries, patterns); blind to each channel's brightness
    trees: Trees  # They read a window's patterns, with its contrast divided out.
    pooling: np.ndarray  # (positions, cells)
    power: float

    @classmethod
    def learn(
        cls,
        images: np.ndarray,
        windows: Windows,
        forest: ForestClassifier,
        pooling: tuple[int, float],
        power: float,
        rng: np.random.RandomState,
    ) -> "LeafCoder":
        """Grow ``forest`` on a sample of the windows. No label is read."""
        view = windows.view(images)
        places = view.shape[: images.ndim - 1]
        drawn = view[np.unravel_index(rng.randint(prod(places), size=4 * N_WINDOWS), places)]
        drawn = drawn.reshape(len(drawn), images.shape[-1], -1)
        drawn = (drawn - drawn.mean(axis=2, keepdims=True)).reshape(len(drawn), -1)
        basis = leading_axes(drawn.T @ drawn, 8 if images.shape[-1] == 1 else 16)[1]
        basis = basis / np.sqrt(len(basis)) if basis.size else np.zeros((len(basis), 1))
        patterns, contrast = _normalise(drawn @ basis)
        chance = contrast + 1e-12
        patterns = patterns[rng.choice(len(drawn), N_WINDOWS, p=chance / chance.sum())]
        # A small window says little of its image's class, so the trees learn shapes instead.
        prototypes = patterns[:N_PROTOTYPES]
        nearest = (2 * patterns @ prototypes.T - (prototypes**2).sum(axis=1)).argmax(axis=1)
        trees = forest.set_params(random_state=rng).fit(patterns, nearest)._trees
        return cls(windows, basis, trees, pooling_weights(places[1:], *pooling), power)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Give (rows, leaves * cells + shading) codes in float32."""
        n, n_positions, n_leaves = len(images), len(self.pooling), self.trees.n_leaves
        view = self.windows.view(images)
        patterns, contrast = _normalise(view.reshape(n * n_positions, -1) @ self.basis)
        active = np.flatnonzero(contrast > FLAT).astype(np.int32)
        row, position = np.divmod(active, n_positions)
        leaves = self.trees.votes(patterns[active]).leaves
        visits = coo_array(
            (
                np.tile(contrast[active].astype(np.float32), len(leaves)),
                ((leaves + row * n_leaves).ravel(), np.tile(position, len(leaves))),
            ),
            (n * n_leaves, n_positions),
        )
        codes = (visits @ self.pooling.astype(np.float32)).reshape(n, -1) ** self.power
        codes /= np.maximum(np.linalg.norm(codes, axis=1, keepdims=True), 1e-30)
        # The codes have lost brightness, colour and overall contrast, which may be the class.
        middle: Any = (..., *[side // 2 for side in self.windows.size])
        centres = view[middle]
        maps = np.dstack([centres.reshape(n, n_positions, -1), contrast.reshape(n, -1, 1)])
        shading = (self.pooling.T @ maps).reshape(n, -1)
        return np.hstack([codes, SHADING / np.sqrt(shading.shape[1]) * shading], dtype=np.float32)


def _normalise(patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    contrast = np.sqrt(np.einsum("ij,ij->i", patterns, patterns))
    return patterns / (contrast[:, None] + SOFTENING), contrast
