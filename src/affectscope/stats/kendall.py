"""Kendall's tau-b between every row of one array and every row of another, exact with ties."""

from math import comb
from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, njit, uint64, void
from numba.extending import intrinsic
from numpy.typing import ArrayLike

from affectscope.stats.chunks import map_chunks
from affectscope.stats.ranks import Ranks, rank_rows

CHUNK_CELLS = 2**17
BRANCHES = 16
"""Of a node in that tree: as many counts as one vector instruction can add to."""
LATER = np.triu(np.ones((BRANCHES, BRANCHES), np.int32), 1)


def tau_b(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """[n, cells] and [m, cells] give [n, m]. A row that is constant or not finite gives NaN."""
    a, b = np.atleast_2d(a), np.atleast_2d(b)
    if a.shape[1] != b.shape[1]:
        raise ValueError(f"rows of {a.shape[1]} and of {b.shape[1]} cells cannot be compared")
    if len(a) < len(b):
        return tau_b(b, a).T
    fixed = rank_rows(b)
    size = CHUNK_CELLS // max(a.shape[1], 1)
    return np.concatenate(
        map_chunks(lambda rows: ranked_tau_b(rank_rows(a[rows]), fixed), len(a), size)
    )


def ranked_tau_b(a: Ranks, b: Ranks) -> np.ndarray:
    """`tau_b` for rows that are already ranked."""
    a_untied, b_untied = a.below.sum(axis=1, dtype=float), b.below.sum(axis=1, dtype=float)
    if a.order.shape[1] > few_cells(min(len(a.order), len(b.order))):
        concordant, discordant = _count_by_tree(a, b)
    else:
        a_has_ties = a_untied < comb(a.order.shape[1], 2)
        concordant, discordant = _count_by_bits(a, b, a_has_ties)
        # Without ties in a, a pair that b orders is either concordant or discordant.
        discordant = np.where(a_has_ties[:, None], discordant, b_untied - concordant)
    with np.errstate(invalid="ignore"):
        return (concordant - discordant) / np.sqrt(np.outer(a_untied, b_untied))


def few_cells(n_rows: int) -> float:
    """Up to here it is quicker to compare all cells, 64 at a time, than to count them in a tree.

    `n_rows` are on the side that has fewer. A row's bits serve them all, while each needs a tree.
    """
    return 6000 * n_rows / (12 + n_rows)


@intrinsic
def _bits_set(_typing: Any, word: Any) -> Any:
    return int64(uint64), lambda _context, builder, _signature, args: builder.ctpop(args[0])


@njit(cache=True, nogil=True)
def _count_by_bits(a: Ranks, b: Ranks, a_has_ties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concordant pairs, and discordant ones where a has ties.

    Each cell is compared with 64 others at a time, as the bits of one word.
    """
    n_cells = a.order.shape[1]
    concordant = np.zeros((len(a.order), len(b.order)), np.int64)
    discordant = np.zeros_like(concordant)
    lowest = np.zeros(n_cells + 1, np.uint64)
    a_less = np.empty(n_cells, np.uint64)
    b_less = np.empty(b.order.shape, np.uint64)
    b_greater = np.empty(b.order.shape, np.uint64)
    for first_cell in range(0, n_cells, 64):
        for j in range(len(b.order)):
            _mark_lowest(b.order[j], first_cell, lowest)
            for cell in range(n_cells):
                b_less[j, cell] = lowest[uint64(b.below[j, cell])]
                b_greater[j, cell] = ~lowest[uint64(b.up_to[j, cell])]
        for i in range(len(a.order)):
            _mark_lowest(a.order[i], first_cell, lowest)
            for cell in range(n_cells):
                a_less[cell] = lowest[uint64(a.below[i, cell])]
            for j in range(len(b.order)):
                concordant[i, j] += _shared_bits(a_less, b_less[j])
                if a_has_ties[i]:
                    discordant[i, j] += _shared_bits(a_less, b_greater[j])
    return concordant, discordant


@njit(inline="always")
def _shared_bits(first: np.ndarray, second: np.ndarray) -> int:
    total = 0
    for i in range(len(first)):
        total += _bits_set(first[i] & second[i])  # type: ignore[call-arg]
    return total


@njit(inline="always")
def _mark_lowest(order: np.ndarray, first_cell: int, lowest: np.ndarray) -> None:
    """Bit i of `lowest[k]` says whether cell `first_cell + i` is among the k lowest."""
    bits = uint64(0)
    for k in range(len(order)):
        bit = uint64(order[k] - first_cell)
        bits |= uint64(bit < uint64(64)) << (bit & uint64(63))
        lowest[k + 1] = bits


@njit(cache=True, nogil=True)
def _count_by_tree(a: Ranks, b: Ranks) -> tuple[np.ndarray, np.ndarray]:
    """Concordant and discordant pairs in n log n. The cells are met in a's order, and each is set
    against the lower ones, which are marked at their places in b's order.

    The marks are bits. Above their words stands a tree, in which each node holds the number of
    marks under its earlier siblings.
    """
    n_cells = a.order.shape[1]
    concordant = np.zeros((len(a.order), len(b.order)), np.int64)
    discordant = np.zeros_like(concordant)
    marks = np.empty(n_cells // 64 + 1, np.uint64)
    depth = 1
    while BRANCHES**depth < len(marks):
        depth += 1
    tree = np.empty((depth, len(marks) + BRANCHES), np.int32)
    equals = np.empty(n_cells, np.uint32)
    levels = np.empty(n_cells, np.uint32)
    for i in range(len(a.order)):
        order = a.order[i].view(np.uint32)
        lower_in_a = a.below[i][order]
        for j in range(len(b.order)):
            for k in range(n_cells):
                levels[k] = b.below[j, order[k]]
            marks[:], tree[:], equals[:] = 0, 0, 0
            same = opposite = marked = 0
            for k in range(n_cells):
                while marked < lower_in_a[k]:
                    level = levels[uint64(marked)]
                    _mark(marks, tree, uint64(level + equals[level]))
                    equals[level] += 1
                    marked += 1
                lower = _marks_before(marks, tree, uint64(levels[k]))
                same += lower
                opposite += marked - lower - equals[levels[k]]
            concordant[i, j], discordant[i, j] = same, opposite
    return concordant, discordant


@njit(inline="always")
def _marks_before(marks: np.ndarray, tree: np.ndarray, place: int) -> int:
    node, bit = place >> uint64(6), uint64(1) << (place & uint64(63))
    total: int = _bits_set(marks[node] & (bit - uint64(1)))  # type: ignore[call-arg]
    for level in range(len(tree)):
        total += tree[level, node]
        node //= uint64(BRANCHES)
    return total


@njit(inline="always")
def _mark(marks: np.ndarray, tree: np.ndarray, place: int) -> None:
    node = place >> uint64(6)
    marks[node] |= uint64(1) << (place & uint64(63))
    for level in range(len(tree)):
        sibling = node % uint64(BRANCHES)
        _add_branches(tree, uint64(level * tree.shape[1]) + node - sibling, LATER, sibling)  # type: ignore[call-arg]
        node //= uint64(BRANCHES)


@intrinsic
def _add_branches(_typing: Any, tree: Any, start: Any, rows: Any, row: Any) -> Any:
    """`tree.flat[start : start + BRANCHES] += rows[row]` in one instruction. The compiler would
    make a loop of it, which takes twice as long."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(ir.IntType(32), BRANCHES).as_pointer()
        counts, steps = (
            context.make_array(signature.args[i])(context, builder, args[i]).data for i in (0, 2)
        )
        counts = builder.bitcast(builder.gep(counts, [args[1]]), vector)
        steps = builder.gep(builder.bitcast(steps, vector), [args[3]])
        total = builder.add(builder.load(counts, align=4), builder.load(steps, align=4))
        builder.store(total, counts, align=4)

    return void(tree, uint64, rows, uint64), build
