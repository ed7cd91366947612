"""Multiplying out proximities: a sparse product that keeps only each row's largest entries."""

from .compile import Array, helper, kernel, unsigned
from .masks import count_bits
from .storage import Terms


@kernel
def multiply_rows(
    asking: Terms,
    members: Terms,
    asked: Array,
    answering: Array,
    skipped: Array,
    k: int,
    totals: Array,
    out: Terms,
) -> None:
    """Write the k largest entries of each row of ``asking @ members``, as means over trees.

    The bits of ``asked`` (rows, words) and ``answering`` (training rows, words) mark the trees
    that count for a row. Each row leaves out its column in ``skipped``, which may be the spare last
    one of ``totals`` (training rows + 1,). Those are zero before and after.
    """
    for row in range(len(asked)):
        first = out.start[row]
        met = out.index[first:]
        n_met = 0
        totals[skipped[row]] = 1  # As if it had been listed already.
        for leaf in asking.index[asking.start[row] : asking.start[row + 1]]:
            for at in range(unsigned(members.start[leaf]), unsigned(members.start[leaf + 1])):
                other = unsigned(members.index[at])
                total = totals[other]
                totals[other] = total + members.value[at]
                met[unsigned(n_met)] = other
                n_met += total == 0

        for i in range(n_met):
            other = unsigned(met[i])
            n_trees = 0
            for word in range(asked.shape[1]):
                n_trees += count_bits(asked[row, word] & answering[other, word])
            totals[other] /= n_trees
        if n_met > k:
            _bring_largest_forward(met[:n_met], totals, k)
        for i in range(n_met):
            out.value[first + i] = totals[met[i]]
            totals[met[i]] = 0
        totals[skipped[row]] = 0
        out.start[row + 1] = first + min(n_met, k)


@helper
def _bring_largest_forward(met: Array, totals: Array, k: int) -> None:
    """Keep a heap in ``met[:k]``, whose root is the worst. Of equal totals, the later is worse."""
    for at in range(k // 2, -1, -1):
        _sink(met[:k], totals, at)
    for i in range(k, len(met)):
        if _is_worse(met[0], met[i], totals):
            met[0], met[i] = met[i], met[0]
            _sink(met[:k], totals, 0)


@helper
def _sink(heap: Array, totals: Array, at: int) -> None:
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        if child + 1 < len(heap) and _is_worse(heap[child + 1], heap[child], totals):
            child += 1
        if _is_worse(heap[at], heap[child], totals):
            return
        heap[at], heap[child] = heap[child], heap[at]
        at = child


@helper
def _is_worse(a: int, b: int, totals: Array) -> bool:
    return totals[a] < totals[b] or (totals[a] == totals[b] and a > b)
