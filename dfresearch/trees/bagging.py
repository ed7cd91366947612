"""Bagging: which rows each tree sees, and growing many trees in threads."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..threads import run_in_threads, stop_if_cancelled
from .columns import Columns
from .compile import kernel
from .grow import Workspace, enlarge, finish_trees, grow_tree, has_room, make_growing_tree
from .impurity import Task, make_node_buffers
from .projections import Sampler, below, make_pool, uniform
from .sort import make_sorter
from .splitting import make_candidates
from .storage import Trees, join
from .thresholds import SearchBuffers, make_histogram


@dataclass(frozen=True, eq=False)
class Bags:
    """The trees' samples, kept as seeds instead of a (trees, rows) table."""

    seeds: np.ndarray  # (trees,) uint64
    eligible: np.ndarray  # the rows of positive weight
    n_rows: int
    n_draws: int  # 0 takes each eligible row once
    # (eligible,) the running sum of their chances, or None if those are equal. It rises by one over
    # each stratum, and the strata take turns: [.5, 1, 1.2, 2] draws as often from the last two
    # rows as from the first two.
    chances: np.ndarray | None = None

    def draw(self, tree: int, counts: np.ndarray) -> np.ndarray:
        """Fill ``counts`` (rows,) and give the random state with which the tree goes on."""
        random = self.seeds[tree : tree + 1].copy()
        if self.chances is None:
            _count_draws(random, self.eligible, self.n_draws, counts)
        else:
            _count_weighted_draws(random, self.eligible, self.chances, self.n_draws, counts)
        return random

    def counts(self) -> np.ndarray:
        """Give how often each tree drew each row; shape (trees, rows)."""
        counts = np.empty((len(self.seeds), self.n_rows), np.int32)
        for tree, own in enumerate(counts):
            self.draw(tree, own)
        return counts

    def check_out_of_bag(self) -> None:
        """Refuse out-of-bag figures if the rows that weigh most are in nearly every bag."""
        if self.chances is None:
            return
        expected = np.diff(self.chances, prepend=0) * self.n_draws / self.chances[-1]
        seldom_out = (expected > 2) & (len(self.seeds) * np.exp(-expected) < 5)
        if expected[seldom_out].sum() > 0.1 * self.n_draws:
            raise ValueError(
                f"{seldom_out.sum()} rows are in nearly every tree's bag, through class_weight, "
                "sample_weight or max_samples, so out-of-bag figures would miss the rows that "
                'count most. Use held-out rows, or bootstrap="balanced" in place of the weights.'
            )

    def seen(self) -> np.ndarray:
        """Give ``counts() > 0`` in a quarter of the memory, for out-of-bag votes."""
        self.check_out_of_bag()
        seen = np.empty((len(self.seeds), self.n_rows), bool)
        counts = np.empty(self.n_rows, np.int32)
        for tree, own in enumerate(seen):
            self.draw(tree, counts)
            np.greater(counts, 0, out=own)
        return seen


@kernel
def _count_draws(random: np.ndarray, eligible: np.ndarray, n_draws: int, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = 0
    for _ in range(n_draws):
        out[eligible[below(random, len(eligible))]] += 1
    if n_draws == 0:
        for i in range(len(eligible)):
            out[eligible[i]] = 1


@kernel
def _count_weighted_draws(
    random: np.ndarray, eligible: np.ndarray, chances: np.ndarray, n_draws: int, out: np.ndarray
) -> None:
    for row in range(len(out)):
        out[row] = 0
    n_strata = max(1, int(chances[-1]))
    for draw in range(n_draws):
        point = draw % n_strata + uniform(random)
        low = 0
        high = len(eligible) - 1
        while low < high:  # Find the first row whose running sum is beyond the point.
            middle = (low + high) // 2
            if chances[middle] > point:
                high = middle
            else:
                low = middle + 1
        out[eligible[low]] += 1


# Growing many trees: the Python side, which owns the buffers and the threads.

# Ctrl-C is heard only between calls of a kernel. This many values take it well under a second.
READS_PER_CALL = 2**25


@dataclass(frozen=True, eq=False)
class Samplers:
    """How each tree draws its candidates."""

    common: Sampler
    # From a tree's (rows,) counts and its seed to a sampler of its own, with no more `max_terms`.
    for_tree: Callable[[np.ndarray, int], Sampler] | None = None


def grow_trees(
    columns: Columns,
    samplers: Samplers,
    task: Task,
    bags: Bags,
    n_jobs: int | None,
    progress: Callable[[int], object],
) -> tuple[Trees, np.ndarray]:
    """Grow a tree per seed; give them and the sum of their normalised (features,) gains."""
    n_trees = len(bags.seeds)
    # Batches spread the cost of a call from Python. Their size ignores n_jobs, so that the gains
    # are always added in the same order.
    step = min(16, max(1, 2**17 // (len(bags.eligible) * samplers.common.n_candidates)))
    batches = [range(i, min(i + step, n_trees)) for i in range(0, n_trees, step)]
    idle: deque[TreeGrower] = deque()  # Fresh buffers are slow, since the system must clear them.

    def grow_batch(batch: range) -> tuple[Trees, np.ndarray]:
        try:
            grower = idle.pop()
        except IndexError:
            grower = TreeGrower(columns, samplers, task, bags, len(batches[0]))
        grown = grower.grow(batch)
        idle.append(grower)
        return grown

    parts = []
    gains = np.zeros(columns.n_features)
    for trees, batch_gains in run_in_threads(grow_batch, batches, n_jobs):
        parts.append(trees)
        gains += batch_gains
        progress(len(trees.roots))
    idle.clear()
    return join(parts), gains


class TreeGrower:
    """One thread's buffers, with room for a batch of trees."""

    def __init__(
        self, columns: Columns, samplers: Samplers, task: Task, bags: Bags, batch_size: int
    ) -> None:
        self.columns = columns
        self.samplers = samplers
        self.task = task
        self.bags = bags
        n_rows = len(bags.eligible)
        self.n_outputs = max(task.n_classes, 1)
        self.work = Workspace(
            make_node_buffers(n_rows, self.n_outputs),
            make_candidates(n_rows, columns, samplers.common.max_terms, self.n_outputs),
            SearchBuffers(make_sorter(n_rows), make_histogram(n_rows, self.n_outputs)),
        )
        most_terms = max(samplers.common.max_terms, int(columns.n_categories.max()))
        self.tree = make_growing_tree(batch_size, n_rows, columns.n_features, most_terms)
        self.counts = np.empty((batch_size, bags.n_rows), np.int32)
        self.seeds = np.empty((batch_size, 1), np.uint64)

    def grow(self, batch: range) -> tuple[Trees, np.ndarray]:
        """Grow the trees with these numbers; give them and their summed gains."""
        for t, number in enumerate(batch):
            self.seeds[t] = self.bags.draw(number, self.counts[t])
            if self.samplers.for_tree:
                own = self.samplers.for_tree(self.counts[t], int(self.bags.seeds[number]))
                self._grow_up_to(t + 1, own)
        if not self.samplers.for_tree:
            self._grow_up_to(len(batch), self.samplers.common)
        return finish_trees(self.tree, self.n_outputs)

    def _grow_up_to(self, n_trees: int, sampler: Sampler) -> None:
        pool = make_pool(sampler, self.columns.n_features)
        budget = 1 + READS_PER_CALL // (sampler.n_candidates * sampler.max_terms)
        what = (self.columns, self.task, self.counts[:n_trees], sampler, pool, self.seeds)
        finished = False
        while not finished:
            stop_if_cancelled()
            if not has_room(self.tree):
                self.tree = enlarge(self.tree)
            finished = grow_tree(*what, self.work, self.tree, budget)
