"""Bagging: which rows each tree sees, and growing many trees in threads."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from threading import get_ident

import numpy as np

from ..threads import run_in_threads, stop_if_cancelled
from .columns import Columns
from .compile import Array, kernel, unsigned
from .grow import GrowingTree, enlarge, finish_trees, grow_tree, has_room
from .impurity import Task
from .masks import bisect
from .projections import Pool, Sampler, below, uniform
from .splitting import Workspace
from .storage import Trees, join

EQUAL_CHANCES = np.empty(0)


@dataclass(frozen=True, eq=False)
class Bags:
    """The trees' samples, kept as seeds instead of a (trees, rows) table."""

    seeds: Array  # (trees,) uint64
    eligible: Array  # the rows of positive weight
    n_rows: int
    n_draws: int  # 0 takes each eligible row once
    # (eligible,) the running sum of their chances, or None if those are equal. It rises by one over
    # each stratum, and the strata take turns: [.5, 1, 1.2, 2] draws as often from the last two
    # rows as from the first two.
    chances: Array | None = None

    def draw(self, tree: int, counts: Array) -> Array:
        """Fill ``counts`` (rows,) and give the random state with which the tree goes on."""
        random = self.seeds[tree : tree + 1].copy()
        chances = EQUAL_CHANCES if self.chances is None else self.chances
        _count_draws(random, self.eligible, chances, self.n_draws, counts)
        return random

    def counts(self, dtype: type = np.int32) -> Array:
        """Give how often each tree drew each row; shape (trees, rows)."""
        counts: Array = np.empty((len(self.seeds), self.n_rows), dtype)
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

    def seen(self) -> Array:
        """Give ``counts() > 0`` in a quarter of the memory, for out-of-bag votes."""
        self.check_out_of_bag()
        return self.counts(bool)


@kernel
def _count_draws(random: Array, eligible: Array, chances: Array, n_draws: int, out: Array) -> None:
    out[:] = 0
    if len(chances):
        n_strata = max(1, int(chances[-1]))
        for draw in range(n_draws):  # Take the first row whose running sum is beyond a point.
            beyond = np.nextafter(draw % n_strata + uniform(random), np.inf)
            out[eligible[bisect(chances, unsigned(0), unsigned(len(chances)), beyond)]] += 1
    elif n_draws:
        for _ in range(n_draws):
            out[eligible[below(random, len(eligible))]] += 1
    else:
        for row in eligible:
            out[row] = 1


# Growing many trees: the Python side, which owns the buffers and the threads.

# Ctrl-C is heard only between calls of a kernel. This many values take it well under a second.
READS_PER_CALL = 2**25

Progress = Callable[[int], object]  # It is told how many more trees are finished.


@dataclass(frozen=True, eq=False)
class Samplers:
    """How each tree draws its candidates."""

    common: Sampler
    # From a tree's (rows,) counts and its seed to a sampler of its own, with no more `max_terms`.
    for_tree: Callable[[Array, int], Sampler] | None = None


def grow_trees(
    columns: Columns, samplers: Samplers, task: Task, bags: Bags, n_jobs: int | None, tell: Progress
) -> tuple[Trees, Array]:
    """Grow a tree per seed; give them and the sum of their normalised (features,) gains."""
    n_trees = len(bags.seeds)
    # Batches spread the cost of a call from Python. Their size ignores n_jobs, so that the gains
    # are always added in the same order.
    step = min(16, max(1, 2**17 // (len(bags.eligible) * samplers.common.n_candidates)))
    batches = [range(i, min(i + step, n_trees)) for i in range(0, n_trees, step)]
    n_outputs = max(task.n_classes, 1)

    @cache  # Fresh buffers are slow, since the system must clear them.
    def buffers_of(thread: int) -> tuple[Workspace, GrowingTree]:
        work = Workspace(columns, samplers.common, len(bags.eligible), n_outputs)
        return work, GrowingTree(columns, samplers.common, len(batches[0]), len(bags.eligible))

    def grow_batch(batch: range) -> tuple[Trees, Array]:
        work, tree = buffers_of(get_ident())
        for t, number in enumerate(batch):
            tree.seeds[t] = bags.draw(number, tree.counts[t])[0]
            if samplers.for_tree:
                sampler = samplers.for_tree(tree.counts[t], int(bags.seeds[number]))
                _grow_up_to(t + 1, task, sampler, work, tree)
        if not samplers.for_tree:
            _grow_up_to(len(batch), task, samplers.common, work, tree)
        return finish_trees(tree, n_outputs)

    parts = []
    gains = np.zeros(columns.n_features)
    for trees, batch_gains in run_in_threads(grow_batch, batches, n_jobs):
        parts.append(trees)
        gains += batch_gains
        tell(len(trees.roots))
    buffers_of.cache_clear()
    return join(parts), gains


def _grow_up_to(n: int, task: Task, sampler: Sampler, work: Workspace, tree: GrowingTree) -> None:
    """Call `grow_tree` until the batch has ``n`` trees."""
    work.pool = Pool(sampler, work.columns.n_features)
    budget = 1 + READS_PER_CALL // (sampler.n_candidates * sampler.max_terms)
    finished = False
    while not finished:
        stop_if_cancelled()
        if not has_room(tree):
            enlarge(tree)
        finished = grow_tree(n, task, sampler, work, tree, budget)
