"""Drawing candidate projections: the only step in which the kinds of forest differ.

A projection is a list of columns and their weights. On a 3 × 4 image, this patch::

    0  1  2  3
    4 [5  6] 7          features [5, 6, 9, 10]
    8 [9 10] 11         weights  [1, 1, 1,  1]
"""

from typing import NamedTuple

import numpy as np

from .compile import Array, Buffers, helper, record
from .storage import Terms

AXIS, MATRIX, DENSE, SPARSE, PATCH, SUBGRAPH, STAR, SUBGRAPH_OR_STAR = range(8)
ON_GRAPHS = {"both": SUBGRAPH_OR_STAR, "subgraph": SUBGRAPH, "star": STAR}
BOUNDED, RING, UNORDERED = range(3)

# One axis of a patch's grid, or the nodes of a graph, of which `least` to `most` are drawn.
EXTENT = record(length=np.int64, least=np.int64, most=np.int64, order=np.int64)


class Sampler(NamedTuple):
    """A kind of split, in the plain numbers that the grower reads."""

    kind: int
    n_candidates: int
    random_threshold: bool
    pool: Array  # What a node draws without replacement: columns, or the rows of `matrix`.
    max_terms: int = 1  # It sizes the buffers, so it must be a true bound.
    # The columns that projections combine. Any other is always tried on its own.
    combined: Array = np.empty(0, np.int64)
    scale: Array = np.empty(0)  # (features,) the columns' units, in oblique splits and MATRIX
    size_cdf: Array = np.empty(0)  # SPARSE: entry k is the chance of at most k + 1 terms.
    extents: Array = np.empty(0, EXTENT)  # PATCH: one for each axis. Graphs: one.
    matrix: Terms = Terms.empty()  # MATRIX: all the candidates, one in each row.


class Pool(Buffers):
    """The state of one thread's draws."""

    def __init__(self, sampler: Sampler, n_features: int) -> None:
        self.order = sampler.pool.copy()  # A permutation of it, whose front the node has drawn.
        self.alone = np.ones(n_features, bool)  # Is the column never part of a projection?
        self.alone[sampler.combined] = False
        self.picks = np.empty(sampler.max_terms, np.int64)  # Scratch.
        self.random = np.empty(1, np.uint64)  # The state of the tree's random numbers.


@helper
def count_attempts(sampler: Sampler, pool: Pool) -> int:
    """Tell how many candidates a node can draw before it must give up.

    Random projections can all be constant where some column is not, so single columns follow them.
    """
    n_random = 0 if sampler.kind == AXIS or sampler.kind == MATRIX else sampler.n_candidates
    return n_random + len(pool.order)


@helper
def draw_candidate(
    sampler: Sampler, pool: Pool, attempt: int, features: Array, weights: Array
) -> int:
    """Write a candidate's columns and, if it has several, their weights; tell how many."""
    n_random = count_attempts(sampler, pool) - len(pool.order)
    wants_projection = attempt < n_random
    n_drawn = attempt if wants_projection else attempt - n_random
    if n_drawn < len(pool.order):
        pick = shuffle_next(pool.random, pool.order, n_drawn)
        if sampler.kind == MATRIX:
            return _copy_row(sampler.matrix, pick, features, weights)
        # A column that no projection takes keeps the chance that it has among axis splits. So the
        # pick decides whether such a column has this turn, and is dropped if it is any other.
        if not wants_projection or pool.alone[pick]:
            features[0] = pick
            return 1
    if sampler.kind == DENSE:
        return _draw_dense(sampler, pool.random, features, weights)
    if sampler.kind == SPARSE:
        return _draw_sparse(sampler, pool.random, features, weights)
    if sampler.kind == PATCH:
        size = _draw_patch(sampler.extents, pool.random, pool.picks, features)
    else:
        size = _draw_edges(sampler.kind, sampler.extents, pool.random, pool.picks, features)
    weights[:size] = 1.0
    return size


@helper
def _copy_row(matrix: Terms, row: int, features: Array, weights: Array) -> int:
    size = 0
    for entry in range(matrix.start[row], matrix.start[row + 1]):
        features[size] = matrix.index[entry]
        weights[size] = matrix.value[entry]
        size += 1
    return size


@helper
def _draw_dense(sampler: Sampler, random: Array, features: Array, weights: Array) -> int:
    for k in range(len(sampler.combined)):
        # Nearly normal, and unlike log and cos the same to the last bit on every platform.
        direction = uniform(random) + uniform(random) + uniform(random) - 1.5
        features[k] = sampler.combined[k]
        weights[k] = direction / sampler.scale[features[k]]
    return len(sampler.combined)


@helper
def _draw_sparse(sampler: Sampler, random: Array, features: Array, weights: Array) -> int:
    chance = uniform(random)
    size = 1
    while size < sampler.max_terms and chance >= sampler.size_cdf[size - 1]:
        size += 1
    choose(random, len(sampler.combined), size, features)
    for k in range(size):
        sign = 2.0 * below(random, 2) - 1.0
        features[k] = sampler.combined[features[k]]
        weights[k] = sign / sampler.scale[features[k]]
    return size


@helper
def _draw_patch(extents: Array, random: Array, positions: Array, features: Array) -> int:
    """Start from one cell, and stretch the box along each axis in turn."""
    features[0] = 0
    size = 1
    for k in range(len(extents)):
        axis = extents[k]
        side = axis.least + below(random, axis.most - axis.least + 1)
        if axis.order == UNORDERED:
            choose(random, axis.length, side, positions)
        else:
            n_corners = axis.length if axis.order == RING else axis.length - side + 1
            corner = below(random, n_corners)
            for step in range(side):
                position = corner + step
                positions[step] = position if position < axis.length else position - axis.length
        for cell in range(size - 1, -1, -1):  # Backwards, so that the list can grow in place.
            line_start = features[cell] * axis.length
            for step in range(side):
                features[cell * side + step] = line_start + positions[step]
        size *= side
    return size


@helper
def _draw_edges(kind: int, extents: Array, random: Array, members: Array, features: Array) -> int:
    """Draw some nodes. List all the edges among them or, for a star, those that meet its hub."""
    nodes = extents[0]
    n_members = nodes.least + below(random, nodes.most - nodes.least + 1)
    choose(random, nodes.length, n_members, members)
    is_star = kind == STAR or (kind == SUBGRAPH_OR_STAR and uniform(random) < 0.5)
    hub = below(random, n_members)
    size = 0
    for source in range(n_members):
        for target in range(n_members):
            if source != target and (not is_star or source == hub or target == hub):
                features[size] = members[source] * nodes.length + members[target]
                size += 1
    return size


# Random numbers inside kernels: SplitMix64, whose state is one `uint64` in an array.


@helper
def uniform(random: Array) -> float:
    """Draw from [0, 1)."""
    random[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = random[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits = bits ^ (bits >> np.uint64(31))
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53  # A float holds 53 bits.


@helper
def below(random: Array, n: int) -> int:
    """Draw from 0, ..., n - 1."""
    return int(uniform(random) * n)


@helper
def choose(random: Array, n: int, k: int, out: Array) -> None:
    """Put k distinct numbers below n in ``out[:k]``, by Floyd's method."""
    for i in range(k):
        greatest = n - k + i  # No earlier pick can have been this large.
        pick = below(random, greatest + 1)
        for j in range(i):
            if out[j] == pick:
                pick = greatest
        out[i] = pick


@helper
def shuffle_next(random: Array, order: Array, n_drawn: int) -> int:
    """Draw without replacement: move one of ``order[n_drawn:]`` to its front, and give it."""
    place = n_drawn + below(random, len(order) - n_drawn)
    pick = order[place]
    order[place] = order[n_drawn]
    order[n_drawn] = pick
    return pick
