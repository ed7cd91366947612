"""Growing many trees, each on its own sample of the rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ._columns import Columns
from ._grow import Growing, Task, grow_tree
from ._nodes import Terms, Trees, join, node_dtype
from ._projections import Sampler
from ._random import draw_bag
from ._search import make_scratch
from ._split import make_candidates
from ._threads import run_in_threads, stop_if_cancelled

# Ctrl-C is heard only between calls of a kernel. This many values take it well under a second.
READS_PER_CALL = 2**25


@dataclass(frozen=True, eq=False)
class Bags:
    """Which rows each tree sees, kept as seeds instead of a (trees, rows) table."""

    seeds: np.ndarray  # (trees,) uint64
    eligible: np.ndarray  # the rows of positive weight
    n_rows: int
    n_draws: int  # 0 for no bootstrap

    def draw(self, tree: int, counts: np.ndarray) -> np.ndarray:
        """Fill ``counts`` (rows,) and give the random state with which the tree goes on."""
        state = self.seeds[tree : tree + 1].copy()
        draw_bag(state, self.eligible, self.n_draws, counts)
        return state

    def counts(self) -> np.ndarray:
        """Give how often each tree drew each row; shape (trees, rows)."""
        counts = np.empty((len(self.seeds), self.n_rows), np.int32)
        for tree, row in enumerate(counts):
            self.draw(tree, row)
        return counts

    def seen(self) -> np.ndarray:
        """Give ``counts() > 0`` in a quarter of the memory."""
        seen, counts = np.empty((len(self.seeds), self.n_rows), bool), np.empty(self.n_rows, "i4")
        for tree, row in enumerate(seen):
            self.draw(tree, counts)
            np.greater(counts, 0, out=row)
        return seen


def grow_trees(
    columns: Columns,
    sampler: Sampler,
    task: Task,
    bags: Bags,
    n_jobs: int | None,
    progress: Callable[[int], object],
) -> tuple[Trees, np.ndarray]:
    """Grow a tree per seed; give them and the sum of their normalised (features,) gains."""
    n_trees = len(bags.seeds)
    # Batches spread the cost of the buffers. Their size ignores n_jobs, so that the gains are
    # always added in the same order.
    step = min(16, max(1, 2**17 // (len(bags.eligible) * sampler.n_candidates)))
    batches = [range(i, min(i + step, n_trees)) for i in range(0, n_trees, step)]
    trees, importance = [], np.zeros(len(columns.kind))
    for grown, gains in run_in_threads(
        lambda batch: _grow_batch(columns, sampler, task, bags, batch), batches, n_jobs
    ):
        trees += grown
        importance += gains
        progress(len(grown))
    return join(trees), importance


def _grow_batch(
    columns: Columns, sampler: Sampler, task: Task, bags: Bags, batch: range
) -> tuple[list[Trees], np.ndarray]:
    n, p, n_outputs = len(bags.eligible), len(columns.kind), max(task.n_classes, 1)
    widest = max(sampler.max_terms, int(columns.n_categories.max()))
    candidates, scratch = make_candidates(n, columns, sampler), make_scratch(n, n_outputs)
    counts = np.empty(bags.n_rows, np.int32)
    g = Growing(
        np.empty((2, n + 1), np.uint32),
        np.empty((n + 1, 4), np.int64),
        np.full((2, n_outputs), -1),
        np.empty(n, node_dtype()),
        _room_for_terms(n, min(n * widest, 2**22)),
        _room_for_terms(n, n),
        np.empty(p),
        np.zeros(3, np.int64),
    )
    budget = 1 + READS_PER_CALL // (sampler.n_candidates * sampler.max_terms)
    trees, importance = [], np.zeros(p)
    for tree in batch:
        state = bags.draw(tree, counts)
        while True:
            stop_if_cancelled()
            grow_tree(columns, sampler, task, counts, state, candidates, scratch, g, budget)
            pending, size, _ = g.tally.tolist()
            if not pending:
                break
            if int(g.terms.start[size]) + widest > len(g.terms.index):
                g = g._replace(terms=_enlarged(g.terms))
        root = np.array([0 if size else -1], np.int32)
        nodes = g.nodes[:size].view(np.uint8).copy().view(g.nodes.dtype)  # Bytes copy faster.
        terms, values = _first_rows(g.terms, size), _first_rows(g.values, size + 1)
        trees.append(Trees(root, nodes, terms, values, n_outputs, p))
        importance += g.importance / (g.importance.sum() or 1.0)
    return trees, importance


def _room_for_terms(n_rows: int, n_entries: int) -> Terms:
    start = np.zeros(n_rows + 1, np.uint32)
    return Terms(start, np.empty(n_entries, np.uint32), np.empty(n_entries))


def _enlarged(terms: Terms) -> Terms:
    size = 4 * len(terms.index)
    if size >= 2**32:
        raise MemoryError("One tree needs over 2^30 entries. Raise min_samples_leaf.")
    return Terms(terms.start, np.resize(terms.index, size), np.resize(terms.value, size))


def _first_rows(terms: Terms, n_rows: int) -> Terms:
    end = terms.start[n_rows]
    return Terms(
        terms.start[: n_rows + 1].copy(), terms.index[:end].copy(), terms.value[:end].copy()
    )
