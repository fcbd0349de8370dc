"""Gaussian elimination, planned ahead for a fixed pattern of nonzeros.

There is no pivoting, so all lanes do the same. The matrix is I - hJ: if a pivot is poor, the step
is refused, and a shorter one brings the matrix closer to I.
"""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.loops.cases import Array, Cases

_MOST_WRITTEN_OUT = 1000


class Update(NamedTuple):
    """v[target] = (v[target] - sum of v[a] * v[b] over the pairs) * v[scale], or its inverse."""

    target: int
    pairs: list[tuple[int, int]]
    scale: int
    inverts: bool = False


def _blocks(pattern: Sequence[Collection[int]]) -> list[list[int]]:
    """Group the rows that depend on each other, so that no group needs a later one."""
    reach = [sum(1 << j for j in {i, *row}) for i, row in enumerate(pattern)]
    for k in {j for row in pattern for j in row}:
        reach = [bits | reach[k] if bits >> k & 1 else bits for bits in reach]
    blocks = defaultdict(list)
    for i, bits in enumerate(reach):
        blocks[bits].append(i)
    return [blocks[bits] for bits in sorted(blocks, key=int.bit_count)]


class Elimination:
    """Works on one array: the right-hand side, a 1, and then the matrix's entries."""

    def __init__(self, pattern: Sequence[Collection[int]]) -> None:
        """`pattern` has the columns of each row's nonzeros; the diagonal is implied."""
        self.one = len(pattern)
        self.places: dict[tuple[int, int], int] = {}
        """Of each entry, those that fill in included."""
        self.factoring: list[Update] = []
        self.solving: list[Update] = []
        for block in _blocks(pattern):
            self._eliminate(block, pattern)

    @property
    def size(self) -> int:
        return self.one + 1 + len(self.places)

    @property
    def is_short(self) -> bool:
        return sum(1 + len(x.pairs) for x in (*self.factoring, *self.solving)) <= _MOST_WRITTEN_OUT

    def _place(self, row: int, column: int) -> int:
        return self.places.setdefault((row, column), self.size)

    def _eliminate(self, block: list[int], pattern: Sequence[Collection[int]]) -> None:
        place, members = self._place, set(block)
        right = {i: members.intersection(pattern[i]) - {i} for i in block}
        below = {j: {i for i in block if j in right[i]} for j in block}
        owed: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
        earlier = {i: [j for j in pattern[i] if j not in members] for i in block}
        backward = []
        while right:
            p = min(right, key=lambda i: len(right[i]) * len(below[i]))  # Markowitz's rule
            columns, rows, pivot = sorted(right.pop(p)), sorted(below.pop(p)), place(p, p)
            self.factoring.append(Update(pivot, owed[p, p], self.one, inverts=True))
            self.factoring += [Update(place(i, p), owed[i, p], pivot) for i in rows]
            self.factoring += [Update(place(p, j), owed[p, j], self.one) for j in columns]
            for i, j in itertools.product(rows, columns):
                owed[i, j].append((place(i, p), place(p, j)))
            for i in rows:
                right[i] = right[i].union(columns) - {i, p}
                earlier[i].append(p)
            for j in columns:
                below[j] = below[j].union(rows) - {j, p}
            self.solving.append(Update(p, [(place(p, j), j) for j in earlier[p]], self.one))
            backward.append(Update(p, [(place(p, j), j) for j in columns], pivot))
        self.solving += backward[::-1]

    def applied(self, updates: Sequence[Update], values: Sequence[Node]) -> list[Node]:
        """Write the updates out as expressions, in which equal blocks share their work."""
        v = list(values)
        for target, pairs, scale, inverts in updates:
            total = functools.reduce(ops.subtract, [v[a] * v[b] for a, b in pairs], v[target])
            v[target] = 1.0 / total if inverts else total if scale == self.one else total * v[scale]
        return v

    def run(self, updates: Sequence[Update], v: Array, cases: Cases) -> None:
        """Read the updates from tables, whose length costs no time to compile."""
        updates = [x for x in updates if x.pairs or x.inverts or x.scale != self.one]
        bounds = itertools.pairwise(np.cumsum([1, *[len(x.pairs) for x in updates]]))
        rows = [
            (x.target, *ends, x.scale, x.inverts) for x, ends in zip(updates, bounds, strict=True)
        ]
        table = cases.constants(np.array(rows))
        factors = cases.constants(np.array([(0, 0), *[pair for x in updates for pair in x.pairs]]))
        with cases.loop(table.extent(0)) as row:
            rest = cases.variable(v[table[row, 0]])
            with cases.loop(table[row, 2], table[row, 1]) as k:
                rest.set(rest.get() - v[factors[k, 0]] * v[factors[k, 1]])
            total = rest.get() * v[table[row, 3]]
            if any(x.inverts for x in updates):
                total = (table[row, 4] > 0).where(1.0 / total, total)
            v[table[row, 0]] = total
