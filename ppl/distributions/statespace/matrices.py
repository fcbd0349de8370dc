"""Two forms of a matrix in a graph, over which the filter is written once.

Every tensor in a matrix has the same kind of leading axes: time, unless it is inside a step, and
then the series.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ppl.distributions.numerics.axes import literal
from ppl.distributions.shapes import now
from ppl_core import ops
from ppl_core.graph.extents import specialise
from ppl_core.graph.node import Node, Shape, constant
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import toposort, variables_of
from ppl_core.loops.patterns import patterns_under
from ppl_core.staging.peek import Peek

Number = Node | float
_LEAST_SHIFT = 8


def sides_of(x: Node) -> list[int]:
    return [literal(n, "the shape of a matrix") for n in x.shape[-2:]]


def pattern_of(x: Node) -> np.ndarray:
    """Return the entries that are 0, 1 or -1 in all of x's matrices under any data; else NaN."""
    data = [y for y in variables_of([x]) if y.attr.value is not None and not y.is_length]
    (known,) = specialise([x], {y: variable(None, now(y.shape), y.dtype) for y in data})
    unknown = np.full(sides_of(x), np.nan)
    if any(isinstance(n, Node) for y in toposort([known]) for n in y.shape):
        return unknown
    found = patterns_under([known], Peek(), largest=np.inf).get(known)
    if found is None or not found.size:
        return unknown
    found = found.reshape(-1, *unknown.shape)
    return np.where((found == found[0]).all(0), found[0], np.nan)


def _is(x: Number, value: float) -> bool:
    return isinstance(x, float) and x == value


def times(a: Number, b: Number) -> Number:
    """Leave out what is known to be 0, which the compiler may not: 0 times a NaN is NaN."""
    if _is(a, 0) or _is(b, 0):
        return 0.0
    for x, y in ((a, b), (b, a)):
        if _is(x, 1) or _is(x, -1):
            return y if _is(x, 1) else -y
    return a * b


def total(terms: Iterable[Number]) -> Number:
    """Add in pairs, so that few additions wait for each other."""
    rest = [x for x in terms if not _is(x, 0)] or [0.0]
    while rest[1:]:
        rest = [a + b for a, b in zip(rest[::2], rest[1::2], strict=False)] + rest[len(rest) & ~1 :]
    return rest[0]


def _is_negative(a: Number, b: Number) -> bool:
    return _is(a, -1) or _is(b, -1)


def dot(row: Sequence[Number], column: Sequence[Number]) -> Number:
    pairs = list(zip(row, column, strict=True))
    added = total(times(a, b) for a, b in pairs if not _is_negative(a, b))
    taken = total(b if _is(a, -1) else a for a, b in pairs if _is_negative(a, b))
    return _minus(added, taken)


def _minus(a: Number, b: Number) -> Number:
    return a if _is(b, 0) else -b if _is(a, 0) else a - b


class Entries:
    """A tensor for each entry. Zeros and ones cost nothing, and a symmetric half is kept once."""

    def __init__(self, rows: Iterable[Iterable[Number]], is_symmetric: bool = False) -> None:
        self.rows, self._is_symmetric = [list(row) for row in rows], is_symmetric
        for i in range(len(self.rows) if is_symmetric else 0):
            self.rows[i][:i] = [row[i] for row in self.rows[:i]]

    @classmethod
    def of(cls, x: Node, pattern: np.ndarray | None = None) -> Self:
        if pattern is None:
            pattern = np.full(sides_of(x), np.nan)
        return cls(
            [x[..., i, j] if np.isnan(known) else known for j, known in enumerate(row)]
            for i, row in enumerate(pattern.tolist())
        )

    def _places(self) -> Iterator[tuple[int, int]]:
        for i, row in enumerate(self.rows):
            yield from ((i, j) for j in range(i * self._is_symmetric, len(row)))

    def tensors(self, cases: Shape | None = None) -> list[Node]:
        """List what a recurrence has to hold, with the leading axes `cases` if those are given."""
        found = [ops.as_float(self.rows[i][j]) for i, j in self._places()]
        if cases is None:
            return ops.broadcast_together(*found)
        return [ops.broadcast_to(x, cases) for x in found]

    def with_tensors(self, tensors: Iterator[Node]) -> Self:
        rows = [list(row) for row in self.rows]
        for i, j in self._places():
            rows[i][j] = next(tensors)
        return type(self)(rows, self._is_symmetric)

    def map(self, function: Callable[[Node], Node]) -> Self:
        rows = [[x if isinstance(x, float) else function(x) for x in row] for row in self.rows]
        return type(self)(rows, self._is_symmetric)

    def whole(self) -> Node:
        flat = ops.broadcast_together(*[ops.as_float(x) for row in self.rows for x in row])
        axis = flat[0].ndim
        return ops.reshape(
            ops.stack(flat, axis), (*flat[0].shape, len(self.rows), len(self.rows[0]))
        )

    def item(self) -> Node:
        return ops.as_float(self.rows[0][0])

    @property
    def T(self) -> Self:
        return type(self)(zip(*self.rows, strict=True))

    def symmetric(self) -> Self:
        return type(self)(self.rows, is_symmetric=True)

    def around(self, middle: Self) -> Self:
        return (self @ middle @ self.T).symmetric()

    def _paired(self, function: Callable[[Number, Number], Number], other: Self) -> Self:
        rows = [map(function, a, b) for a, b in zip(self.rows, other.rows, strict=True)]
        return type(self)(rows, self._is_symmetric)

    def __add__(self, other: Self) -> Self:
        return self._paired(lambda *terms: total(terms), other)

    def __sub__(self, other: Self) -> Self:
        return self._paired(_minus, other)

    def __mul__(self, factor: Node) -> Self:
        return type(self)([times(x, factor) for x in row] for row in self.rows)

    def __matmul__(self, other: Self) -> Self:
        columns = other.T.rows
        return type(self)([dot(row, column) for column in columns] for row in self.rows)


def number(x: Node) -> Entries:
    return Entries([[x]])


class Dense:
    """One tensor, for a matrix with too many entries to write out."""

    def __init__(self, x: Node, pattern: np.ndarray | None = None) -> None:
        self._x, self._pattern, self._shift = x, pattern, _Shift.of(pattern)

    @classmethod
    def of(cls, x: Node, pattern: np.ndarray | None = None) -> Self:
        return cls(x, pattern)

    def tensors(self, cases: Shape | None = None) -> list[Node]:
        x = self._x
        return [x if cases is None else ops.broadcast_to(x, (*cases, *x.shape[-2:]))]

    def with_tensors(self, tensors: Iterator[Node]) -> Self:
        return type(self)(next(tensors))

    def map(self, function: Callable[[Node], Node]) -> Self:
        return type(self)(function(self._x), self._pattern)

    def whole(self) -> Node:
        return self._x

    def item(self) -> Node:
        return ops.reshape(self._x, self._x.shape[:-2])

    @property
    def T(self) -> Self:
        pattern = None if self._pattern is None else self._pattern.T
        return type(self)(ops.matrix_transpose(self._x), pattern)

    def symmetric(self) -> Self:
        return type(self)(0.5 * (self._x + ops.matrix_transpose(self._x)))

    def around(self, middle: Self) -> Self:
        if (shift := self._shift) is None:
            return (self @ middle @ self.T).symmetric()
        # The other rows are computed once and mirrored, which spares a slow transposition.
        others, places, flip = shift.others(self._x), shift.places, ops.matrix_transpose
        rows = others @ middle._x
        rows = shift.along(rows, -1) + 0.5 * (rows @ flip(others)) @ flip(places)
        copied = shift.along_both(middle._x)
        return type(self)(copied + places @ rows + flip(rows) @ flip(places))

    def __add__(self, other: Self) -> Self:
        return type(self)(self._x + other._x)

    def __sub__(self, other: Self) -> Self:
        return type(self)(self._x - other._x)

    def __mul__(self, factor: Node) -> Self:
        return type(self)(self._x * factor[..., None, None])

    def __matmul__(self, other: Self) -> Self:
        if (shift := self._shift) is None:
            return type(self)(self._x @ other._x)
        others = shift.others(self._x) @ other._x
        return type(self)(shift.along(other._x, -2) + shift.places @ others)


def in_form(form: type[Entries | Dense], matrix: Entries | Dense) -> Any:
    return matrix if isinstance(matrix, form) else form.of(matrix.whole())


class _Shift(NamedTuple):
    """A square matrix of which most rows copy the element `offset` places on, as a season's do."""

    offset: int
    copies: np.ndarray

    @classmethod
    def of(cls, pattern: np.ndarray | None) -> _Shift | None:
        if pattern is None or not _LEAST_SHIFT <= len(pattern) == pattern.shape[1]:
            return None
        offsets = (pattern != 0).argmax(1) - np.arange(len(pattern))
        is_copy = (np.count_nonzero(pattern, axis=1) == 1) & (pattern == 1).any(1)
        offset = max((-1, 0, 1), key=lambda k: (is_copy & (offsets == k)).sum())
        copies = is_copy & (offsets == offset)
        return cls(offset, copies) if 2 * copies.sum() > len(copies) else None

    @property
    def places(self) -> Node:
        """The columns of the identity for the other rows."""
        return constant(np.eye(len(self.copies))[:, ~self.copies])

    def others(self, matrix: Node) -> Node:
        return ops.gather(matrix, [constant(np.flatnonzero(~self.copies))], matrix.ndim - 2)

    def along(self, x: Node, axis: int) -> Node:
        """Copy along one of the last two axes, and leave 0 in the other places."""
        mask = self.copies[:, None] if axis == -2 else self.copies
        return _shifted(x, x.ndim + axis, self.offset) * mask

    def along_both(self, x: Node) -> Node:
        """As one long vector, the matrix moves in whole lanes."""
        size = len(self.copies)
        flat = ops.reshape(x, (*x.shape[:-2], size * size))
        moved = ops.reshape(_shifted(flat, flat.ndim - 1, self.offset * (size + 1)), x.shape)
        return moved * self.copies * self.copies[:, None]


def _shifted(x: Node, axis: int, offset: int) -> Node:
    length = x.shape[axis]
    kept = ops.slice_axis(x, axis, max(offset, 0), length - abs(offset))
    return ops.embed(kept, axis, max(-offset, 0), length)
