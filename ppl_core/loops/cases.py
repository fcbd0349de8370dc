"""Writing a program for one case, with loops of its own. Each lane then runs a case.

A loop goes on until no lane needs it, so whatever a lane keeps is assigned under its own mask.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, Union

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import BOOL, FLOAT, INT, Node, constant, scalar_of
from ppl_core.graph.walk import toposort
from ppl_core.loops.builder import Builder
from ppl_core.loops.ir import Buffer, Pointer, Value
from ppl_core.loops.memory import Memory, c_strides
from ppl_core.loops.subroutines import RESULTS, SPILLED, Place, Subroutines

Number = Union["Lanes", float]
Position = Union["Lanes", int]


def _binary(op: ops.Elementwise, swaps: bool = False, dtype: str | None = None) -> Any:
    def method(a: Lanes, b: Number) -> Lanes:
        return a.apply(op, *((b, a) if swaps else (a, b)), dtype=dtype)

    return method


class Lanes:
    """A value of the IR, with Python's operators."""

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder, self.value = builder, value

    def apply(self, op: ops.Elementwise, *operands: Number, dtype: str | None = None) -> Lanes:
        """Python's numbers take the dtype of this value."""
        b, like = self.builder, self.value.dtype
        values = [x.value if isinstance(x, Lanes) else b.literal(x, like) for x in operands]
        return Lanes(b, b.apply(op, *values, dtype=dtype))

    __add__ = __radd__ = _binary(ops.add)
    __mul__ = __rmul__ = _binary(ops.multiply)
    __sub__, __rsub__ = _binary(ops.subtract), _binary(ops.subtract, swaps=True)
    __truediv__, __rtruediv__ = _binary(ops.divide), _binary(ops.divide, swaps=True)
    __lt__, __gt__ = _binary(ops.less, False, BOOL), _binary(ops.less, True, BOOL)
    __le__, __ge__ = _binary(ops.less_equal, False, BOOL), _binary(ops.less_equal, True, BOOL)
    __and__, __or__ = _binary(ops.bit_and), _binary(ops.bit_or)
    at_least, at_most = _binary(ops.maximum), _binary(ops.minimum)

    def __neg__(self) -> Lanes:
        return self.apply(ops.negative, self)

    def __invert__(self) -> Lanes:
        return self.apply(ops.bit_not, self)

    def as_float(self) -> Lanes:
        return self if self.value.dtype == FLOAT else self.apply(ops.to_float, self, dtype=FLOAT)

    def __abs__(self) -> Lanes:
        return self.apply(ops.absolute, self)

    def rough_log2(self) -> Lanes:
        """Of a positive number, to within 0.05."""
        b = self.builder
        whole, rest = (b.pure(op, (self.value,), FLOAT, True) for op in ("exponent", "mantissa"))
        return Lanes(b, whole) + (Lanes(b, rest) - 0.957)

    def where(self, taken: Number, other: Number) -> Lanes:
        like = next((x for x in (taken, other) if isinstance(x, Lanes)), None)
        like = like or Lanes(self.builder, self.builder.literal(0, FLOAT))
        return like.apply(ops.where, self, taken, other)


class Variable:
    def __init__(self, initial: Lanes) -> None:
        self._builder = b = initial.builder
        self._variable = b.declare(b.splat(initial.value))

    def get(self) -> Lanes:
        return Lanes(self._builder, self._builder.read(self._variable))

    def set(self, new: Number, where: Lanes | None = None) -> None:
        b = self._builder
        if not isinstance(new, Lanes):
            new = Lanes(b, b.literal(new, self._variable.dtype))
        kept = where.where(new, self.get()) if where else new
        b.effect("assign", self._variable, b.splat(kept.value))


class Array(Protocol):
    """Floats that each lane has for itself. All lanes use the same position."""

    def __getitem__(self, position: Any, /) -> Lanes: ...
    def __setitem__(self, position: Any, value: Lanes, /) -> None: ...


class _Variables:
    def __init__(self, zero: Lanes, size: int) -> None:
        self._variables = [Variable(zero) for _ in range(size)]

    def __getitem__(self, position: int) -> Lanes:
        return self._variables[position].get()

    def __setitem__(self, position: int, value: Lanes) -> None:
        self._variables[position].set(value)


class Vectors:
    """An `Array` in memory."""

    def __init__(self, cases: Cases, buffer: Buffer, start: Lanes) -> None:
        self._cases, self._buffer, self._start = cases, buffer, start

    def pointer(self, position: Position) -> Pointer:
        return Pointer(self._buffer, (self._start + position * self._cases.block).value)

    def after(self, count: int) -> Vectors:
        return Vectors(self._cases, self._buffer, self._start + count * self._cases.block)

    def __getitem__(self, position: Position) -> Lanes:
        b = self._cases.builder
        return Lanes(b, b.here("load", (self.pointer(position),), FLOAT, True))

    def __setitem__(self, position: Position, value: Lanes) -> None:
        b = self._cases.builder
        b.effect("store", self.pointer(position), b.splat(value.value))


class Table:
    """A C-ordered array, seen from one case: its first axis is hidden."""

    def __init__(
        self, cases: Cases, start: Pointer, shape: Sequence[int], dtype: str, case: Lanes | None
    ) -> None:
        """With no `case`, all cases share it."""
        self.shape, self.dtype = tuple(shape[1:]), dtype
        self.changes = False
        """Whether it is read anew at each use, as it must be if it is written."""
        self._cases, self._start, self._case = cases, start, case or 0
        self._strides = c_strides(shape)
        start.buffer.is_addressed = True

    def extent(self, axis: int) -> Lanes:
        return self._cases.size(self.shape[axis], (self, "extent", axis))

    def _address(self, index: Any) -> tuple[Pointer, Lanes | None]:
        """Return where the lanes agree, and how far each is from there."""
        cases, index = self._cases, (self._case, *(index if type(index) is tuple else [index]))
        offset, apart = Lanes(cases.builder, self._start.offset), None
        for axis, (i, stride) in enumerate(zip(index, self._strides, strict=True)):
            if isinstance(i, int) and not i:
                continue
            term = i if axis == len(self.shape) else i * cases.size(stride, (self, axis))
            if isinstance(term, Lanes) and term.value.is_vector:
                apart = apart + term if apart else term
            else:
                offset = offset + term
        return Pointer(self._start.buffer, offset.value), apart

    def __getitem__(self, index: Any) -> Lanes:
        b, storage = self._cases.builder, self._start.buffer.dtype
        pointer, apart = self._address(index)
        emit = b.here if self.changes else b.pure
        if apart:
            value = emit("gather", (pointer, apart.value, self._cases.true.value), storage, True)
        else:
            value = emit("load", (pointer,), storage, False)
        return Lanes(b, value) > 0 if self.dtype == BOOL else Lanes(b, value)

    def store(self, index: Any, value: Lanes, where: Lanes | None = None) -> None:
        b, real = self._cases.builder, self._cases.is_real
        pointer, apart = self._address(index)
        assert apart
        mask = real & where if where else real
        b.effect("scatter", pointer, apart.value, b.splat(value.value), mask.value)


class Cases:
    """One vector of cases. Lanes past the last case repeat it, and store nothing."""

    def __init__(
        self, builder: Builder, memory: Memory, first: Value, stop: Value, most: int
    ) -> None:
        """There are at `most` so many cases."""
        self.builder, self._memory, self.block = builder, memory, memory.block
        self.unrolls = False
        """Whether `each` writes its turns out, so that arrays can be in registers."""
        self.seat: tuple[Value, int] | None = None
        """Which copy of the scratch memory to use, and how many there are."""
        self._most = most
        self._subroutines: dict[tuple[Node, ...], Subroutines] = {}
        self.true = Lanes(builder, builder.splat(builder.literal(True, BOOL)))
        lane = Lanes(builder, builder.pure("lane_number", (first,), INT, True))
        left = Lanes(builder, stop) - Lanes(builder, first)
        self.is_real, self._lane = lane < left, lane.at_most(left - 1)
        self._case = self._lane + Lanes(builder, first)

    def number(self, x: float, dtype: str = FLOAT) -> Lanes:
        return Lanes(self.builder, self.builder.literal(x, dtype))

    def size(self, n: int, owner: Any) -> Lanes:
        return Lanes(self.builder, self.builder.size(n, owner))

    def variable(self, initial: Number, dtype: str = FLOAT) -> Variable:
        return Variable(initial if isinstance(initial, Lanes) else self.number(initial, dtype))

    def operand(self, start: Pointer, node: Node, is_written: bool = False) -> Table:
        """Its first axis is of cases, or has length 1 if they share it."""
        case = self._case if is_written or node.static_shape[0] > 1 else None
        return Table(self, start, node.static_shape, node.dtype, case)

    def constants(self, array: np.ndarray) -> Table:
        node = constant(array[None])
        start = Pointer(self._memory.staged(node).buffer, self.builder.literal(0))
        return Table(self, start, node.static_shape, node.dtype, None)

    def _own_part(self, buffer: Buffer) -> Lanes:
        buffer.is_addressed = True
        if not self.seat:
            return self.number(0, INT)
        (seat, seats), stride = self.seat, -(-buffer.size // self.block) * self.block
        buffer.size = stride * seats
        return Lanes(self.builder, seat) * self.size(stride, buffer)

    def in_memory(self, size: int) -> Vectors:
        buffer = Buffer("work", FLOAT, size * self.block, depth=self.builder.depth)
        return Vectors(self, buffer, self._own_part(buffer))

    def array(self, size: int) -> Array:
        """While loops are unrolled it is in registers, and its positions must be literals."""
        return _Variables(self.number(0), size) if self.unrolls else self.in_memory(size)

    def temporary(self, size: int) -> Array:
        """As `array`, for values that no loop carries from one turn to the next or leaves."""
        return [self.number(0)] * size if self.unrolls else self.array(size)

    def tape(self, *shape: int) -> Table:
        """Scratch memory in which each lane has positions of its own."""
        whole = (min(self._most, self.block), *shape)
        buffer = Buffer("work", FLOAT, math.prod(whole), depth=self.builder.depth)
        table = Table(self, Pointer(buffer, self._own_part(buffer).value), whole, FLOAT, self._lane)
        table.changes = True
        return table

    @contextmanager
    def loop(self, stop: Position, start: Position = 0, down: bool = False) -> Iterator[Lanes]:
        ends = [(x if isinstance(x, Lanes) else self.number(x, INT)).value for x in (start, stop)]
        with self.builder.loop(ends[0], ends[1], "down" if down else "up") as index:
            yield Lanes(self.builder, index)

    def each(self, stop: int, start: int = 0) -> Iterator[Position]:
        if self.unrolls:
            yield from range(start, stop)
        else:
            with self.loop(stop, start) as index:
                yield index

    @contextmanager
    def rolled(self) -> Iterator[None]:
        before, self.unrolls = self.unrolls, False
        yield
        self.unrolls = before

    def stop_unless(self, mask: Lanes) -> None:
        """Leave the innermost loop if no lane needs it."""
        b = self.builder
        needed = b.pure("any", (b.splat(mask.value),), BOOL)
        b.effect("break_if", b.apply(ops.bit_not, needed))

    def evaluate(self, outputs: Sequence[Node], leaf: Callable[[Node], Lanes]) -> Iterator[Lanes]:
        """Compute elementwise expressions of scalars, each as it is asked for."""
        known: dict[Node, Lanes] = {}
        for output in outputs:
            for x in toposort([output], known.__contains__):
                if x in known:
                    continue
                if isinstance(x.op, ops.Elementwise):
                    operands = [known[y] for y in x.inputs]
                    known[x] = operands[-1].apply(x.op, *operands, dtype=x.dtype)
                else:
                    known[x] = leaf(x) if x.varies else self.number(scalar_of(x), x.dtype)
            yield known[output]

    def invoke(
        self,
        outputs: Sequence[Node],
        locate: Callable[[Node], Place],
        arrays: Mapping[Hashable, Array],
        into: Array,
    ) -> None:
        """As `evaluate`, out of line. All the arrays are in memory, and `into` is not read."""
        if (key := tuple(outputs)) not in self._subroutines:
            self._subroutines[key] = Subroutines(outputs, locate, self.block)
        subroutines = self._subroutines[key]
        given: Any = {**arrays, RESULTS: into, SPILLED: self.in_memory(subroutines.spilled)}
        for subroutine, names in subroutines.parts.items():
            self.builder.effect("invoke", subroutine, *[given[name].pointer(0) for name in names])
