"""What can be learned about two domains from their rows alone. Arrays in, arrays out.

An image ``shape`` is (height, width) or (height, width, channels).
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage, sparse
from scipy.stats import rankdata
from sklearn.neighbors import NearestNeighbors

from ._edges import edge_histograms

N_NEIGHBOURS = 10
CHUNK = 2**19  # pixels in a temporary array

Shape = tuple[int, ...]


def find_shape(X: np.ndarray) -> Shape | None:
    """Recognise flattened images, in which a column resembles the next and the one below it."""
    p = X.shape[1]
    X = _scaled(X[:: 1 + len(X) // 1000])
    X -= X.mean(axis=0)

    def likeness(lag: int) -> float:
        return np.vdot(X[:, lag:], X[:, :-lag]) / (np.vdot(X, X) or 1.0)

    widths = [width for width in range(8, p // 8 + 1) if p % width == 0]
    if not widths or not likeness(1) > 0.25:
        return None
    width = max(widths, key=likeness)
    # In a smooth series likeness only fades. In an image it returns after one whole line.
    return (p // width, width) if likeness(width) > max(likeness(width // 2), 0) + 0.2 else None


def match_values(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Give each source value the target value of the same rank. NaN stays NaN."""
    known, target = ~np.isnan(source), np.sort(target[~np.isnan(target)]).astype(np.float64)
    matched = source.astype(np.float64)
    if known.any() and len(target):
        _, which, counts = np.unique(source[known], return_inverse=True, return_counts=True)
        # Ties get the mean over their ranks, so that a rare value is not merged with a common one.
        ranked = target[((np.arange(known.sum()) + 0.5) * len(target) / known.sum()).astype(int)]
        starts = np.cumsum(counts) - counts
        excess = np.add.reduceat(ranked - np.repeat(ranked[starts], counts), starts)
        matched[known] = (ranked[starts] + excess / counts)[which]
    return matched


def match_images(source: np.ndarray, target: np.ndarray, shape: Shape) -> np.ndarray:
    """Shift and stretch all source images alike to fit the target's ink; then match the tones."""
    images = _foreground(source, shape)
    (centre, spread), (goal, goal_spread) = _extent(images), _extent(_foreground(target, shape))
    # Half a pixel of spread keeps the ratio finite when all the ink lies on one line.
    stretch = np.maximum(spread, 0.5) / np.maximum(goal_spread, 0.5)
    for axis in (0, 1):
        pixels = np.arange(shape[axis])
        origins = centre[axis] + stretch[axis] * (pixels - goal[axis])
        blend = np.maximum(1 - np.abs(origins[:, None] - pixels), 0)
        images = np.moveaxis(np.tensordot(blend, images, (1, axis + 1)), 0, axis + 1)
    tones = target.reshape(-1, images.shape[3])
    # Rounding keeps equal tones tied, whatever the order of the sums above.
    channels = images.reshape(-1, images.shape[3]).astype(np.float32).T
    matched = [match_values(channel, tones[:, k]) for k, channel in enumerate(channels)]
    return np.stack(matched, axis=1).reshape(source.shape)


def views(X: np.ndarray, shape: Shape | None) -> Iterator[tuple[str, np.ndarray]]:
    """Give ways to describe rows for measuring distances, the most invariant first."""
    if shape is not None:
        ink = _foreground(X, shape).mean(axis=3)
        parts = np.array_split(ink, min(len(ink), 1 + ink.size // CHUNK))
        yield "upright edges", np.vstack([_edges(_upright(part)) for part in parts])
        yield "edges", np.vstack([_edges(part) for part in parts])
    yield "values", np.nan_to_num(_scaled(X))
    yield "ranks", np.nan_to_num(rankdata(X, axis=0, nan_policy="omit") / len(X), nan=0.5)


def link_neighbours(Z: np.ndarray) -> sparse.csr_array:
    """Give (rows, rows) weights on each row's neighbours, which sum to one."""
    n, k = len(Z), min(N_NEIGHBOURS, len(Z) - 1)
    # Unequal lengths in an extra column break ties, which threads would otherwise decide.
    Z = np.column_stack([Z, 1e-4 * np.sqrt(np.arange(n) / n)])
    nearest = NearestNeighbors(n_neighbors=k).fit(Z).kneighbors(return_distance=False)
    strength = np.tile(np.arange(1, k + 1) ** -0.5, n)
    links = sparse.csr_array((strength, nearest.ravel(), k * np.arange(n + 1)), shape=(n, n))
    # A link that only one end wants counts for little: such links join different clusters.
    links = links.minimum(links.T) + 0.1 * (links + links.T)
    return sparse.csr_array(links / links.sum(axis=1)[:, None])


def _scaled(X: np.ndarray) -> np.ndarray:
    """Bring values within [-1, 1], so that their squares neither overflow nor vanish."""
    X = X.astype(np.float64)
    return X / (np.nanmax(np.abs(X), initial=0) or 1.0)


def _foreground(X: np.ndarray, shape: Shape) -> np.ndarray:
    """Give (rows, height, width, channels) images less the usual tone of their borders."""
    images = _scaled(X).reshape(len(X), shape[0], shape[1], -1)
    border = np.ones(shape[:2], bool)
    border[1:-1, 1:-1] = False
    return images - np.median(images[:, border], axis=(0, 1))


def _extent(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the centre and the standard deviation of the mean ink, down and across."""
    ink = np.abs(images).mean(axis=(0, 3)) + 1e-300
    places, ink = np.indices(ink.shape).reshape(2, -1), ink.ravel() / ink.sum()
    centre = places @ ink
    return centre, np.sqrt((places - centre[:, None]) ** 2 @ ink)


def _upright(images: np.ndarray) -> np.ndarray:
    """Shear each (height, width) image until its ink does not lean."""
    which, down, across = np.meshgrid(*map(np.arange, images.shape), indexing="ij")
    ink = np.abs(images) + 1e-300

    def mean(values: np.ndarray) -> np.ndarray:
        return np.average(values, (1, 2), ink, keepdims=True)

    height = down - mean(down)
    lean = mean(height * across) / np.maximum(mean(height**2), 0.25)
    places = [which, down, across + lean * height]
    return ndimage.map_coordinates(images, places, order=1, mode="grid-constant")


def _edges(images: np.ndarray) -> np.ndarray:
    """Describe images by their edges, in rows of unit length."""
    edges = edge_histograms(images, cells=8, reach=0.75, power=4)
    return np.sqrt(edges / (edges.sum(axis=1, keepdims=True) + 1e-300))
