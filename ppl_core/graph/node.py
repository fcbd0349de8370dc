"""The one node type, the row type of the op table, and the leaves."""

from __future__ import annotations

import functools
import math
import operator
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Union

import numpy as np

from ppl_core import forks

FLOAT, INT, BOOL = "float64", "int64", "bool"

Extent = Union[int, "Node"]
"""A length: a literal, or an integer scalar that follows data or a function's inputs."""
Shape = tuple[Extent, ...]
Operand = Union["Node", float, int, bool]

_CLOSED: frozenset[Hashable] = frozenset()


class ShapeError(ValueError):
    """Shapes that do not fit together."""


class Length(int):
    """A literal extent. It has the methods that users call on a symbolic one."""

    __slots__ = ()

    def eval(self) -> np.ndarray:
        return np.array(self, INT)

    def astype(self, dtype: Any) -> Node:
        return constant(self).astype(dtype)


class _Extents(tuple[Extent, ...]):
    __slots__ = ()

    def prod(self, axis: None = None, dtype: Any = None, out: None = None) -> Any:
        """The number of elements. `numpy.prod` calls this too, with its keywords."""
        count = math.prod(self)  # type: ignore[arg-type]
        return Length(count) if isinstance(count, int) else count

    def eval(self) -> np.ndarray:
        """The lengths under the current data, as in PyTensor."""
        return np.array([n if isinstance(n, int) else n.eval() for n in self], INT)


if TYPE_CHECKING:
    _binary: Callable[[Any, Any], Node] = operator.add


class Node:
    """An immutable tensor expression. Equal expressions are the same object."""

    __slots__ = (
        "__weakref__",
        "attr",
        "caption",
        "dtype",
        "inputs",
        "is_length",
        "loops",
        "op",
        "shape",
        "varies",
    )

    op: Op
    inputs: tuple[Node, ...]
    attr: Any
    """What is static about this use of the op: axes, a slot, a constant's value."""
    caption: str | None
    shape: Shape
    dtype: str
    varies: bool
    """Whether it depends on a variable."""
    loops: frozenset[Hashable]
    """The loops whose step or state it depends on: it has a value only inside them."""
    is_length: bool
    """Whether it has been read as a length, so that shapes may compare it with literals."""

    # Only a model knows labels, and so supplies these.
    locate: ClassVar[Callable[[Node, int, Any], Any]]
    """`(axis, labels)` to their positions."""
    select_labels: ClassVar[Callable[[Node, Mapping[str, Any]], Node]]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_data(self) -> bool:
        """Whether constants alone decide its value."""
        return not (self.varies or self.loops)

    @property
    def name(self) -> str | None:
        return self.attr.name if isinstance(self.attr, Slot) else self.caption

    @name.setter
    def name(self, name: str | None) -> None:
        """Caption an expression, for messages. A variable or label keeps the name it has.

        Constants take none, since equal ones are one node in every model.
        """
        if self.varies and not isinstance(self.attr, Slot):
            self.caption = name

    @property
    def static_shape(self) -> tuple[int, ...]:
        """The shape of a node whose extents are all literals."""
        return self.shape  # type: ignore[return-value]

    @property
    def static_size(self) -> int:
        return math.prod(self.static_shape)

    def with_inputs(self, inputs: Sequence[Node]) -> Node:
        inputs = tuple(inputs)
        is_same = len(inputs) == len(self.inputs) and all(map(operator.is_, inputs, self.inputs))
        return self if is_same else apply(self.op, inputs, self.attr)

    def __repr__(self) -> str:
        if self.op is CONSTANT and not self.shape:
            return repr(self.attr.array.item())
        extents = ", ".join(str(n) if isinstance(n, int) else "?" for n in self.shape)
        return self.name or f"<{self.op.name}: {self.dtype}[{extents}]>"

    if TYPE_CHECKING:  # `ppl_core.tensor` gives it its operators, and the methods of an array.
        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _binary
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = _binary
        __and__ = __or__ = __xor__ = __rand__ = __ror__ = __rxor__ = __rpow__ = _binary
        __lt__ = __le__ = __gt__ = __ge__ = __matmul__ = __rmatmul__ = __getitem__ = _binary

        def __neg__(self) -> Node: ...
        def __invert__(self) -> Node: ...
        def __abs__(self) -> Node: ...
        def __bool__(self) -> bool: ...
        def __len__(self) -> int: ...
        def __iter__(self) -> Iterator[Node]: ...
        def __eq__(self, other: object) -> Any: ...
        def __ne__(self, other: object) -> Any: ...
        def __hash__(self) -> int: ...
        def __getattr__(self, name: str) -> Any: ...


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    """One row of the op table."""

    name: str
    infer: Callable[..., tuple[Shape, str]]
    """`(attr, *inputs)` to the result's shape and dtype. It raises on a mistake."""
    numpy: Callable[..., Any]
    """`(attr, *values)` to the result."""
    gradient: Callable[[Node, Node], Sequence[Node | None]] | None = None
    """`(node, cotangent)` to a cotangent for each leading input; None where there is none."""
    batch: Callable[[Node, Sequence[Node], Sequence[bool]], Node] | None = None
    """`(node, inputs, batched)` to the node over a new first axis, which flagged inputs have."""
    masks: bool = False
    """Whether it ignores some elements, whose zero cotangents must then cancel even a NaN."""
    picks: bool = False
    """Whether each element of the result is one of its first input's. Then it also `moves`."""
    moves: bool = False
    """Whether each element of the result is one of an input's, or zero. Then it is `linear`."""
    linear: bool = False
    """Whether it is linear in all its inputs of floats together."""
    bilinear: bool = False
    """Whether it is a product: linear in each of its first two inputs."""
    composition: Callable[..., Node] | None = None
    """For a fused op with no `gradient`, the same function in ops that have one."""
    resolve: Callable[..., Node | None] | None = None
    """`(attr, *inputs)` to a node that is made in its place, or None."""
    is_variable: bool = False
    diverts: Callable[[Op, Sequence[Node], Any], Node | None] | None = None
    """`(op, inputs, attr)` of a node that would use this one, to a node to make in its place."""

    table: ClassVar[dict[str, Op]] = {}

    def __post_init__(self) -> None:
        object.__setattr__(self, "moves", self.moves or self.picks)
        object.__setattr__(self, "linear", self.linear or self.moves)
        if self.table.setdefault(self.name, self) is not self:
            raise ValueError(f"two ops are named {self.name!r}")

    @property
    def copies(self) -> bool:
        """Whether it `picks` every element."""
        return self.picks and not self.masks

    def __call__(self, *inputs: Operand, attr: Hashable = None) -> Node:
        return apply(self, tuple([as_node(x) for x in inputs]), attr)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _op_named, (self.name,)

    def open_loops(self, attr: Any, inherited: frozenset[Hashable]) -> frozenset[Hashable]:
        return inherited

    def compute(self, node: Node, values: Mapping[Node, Any], inside: frozenset[Hashable]) -> Any:
        """Return a node's value from those of its inputs, `inside` some loops."""
        return np.asarray(self.numpy(node.attr, *[values[x] for x in node.inputs]), node.dtype)


def _op_named(name: str) -> Op:
    return Op.table[name]


class _Entry(weakref.ref[Node]):
    """The table is on the path of every op, and `WeakValueDictionary` takes three times as long."""

    __slots__ = ("key",)
    key: Hashable


_interned: dict[Hashable, _Entry] = {}
_interning = forks.Lock()


def _forget(
    entry: _Entry, table: dict[Hashable, _Entry] = _interned, lock: Any = _interning
) -> None:
    with lock.current:  # Bound as defaults, since nodes also die while the module is torn down.
        if table.get(entry.key) is entry:
            del table[entry.key]


def _intern(key: Hashable, node: Node) -> Node:
    with _interning.current:  # which spares two calls of Python
        entry = _interned.get(key)
        if entry is not None and (earlier := entry()) is not None:
            return earlier
        entry = _Entry(node, _forget)
        entry.key = key
        _interned[key] = entry
        return node


def apply(op: Op, inputs: tuple[Node, ...], attr: Hashable = None) -> Node:
    """Return the node for `op` on `inputs`. Arithmetic on scalar constants is done at once."""
    key = (op, attr, inputs)
    entry = _interned.get(key)
    if entry is not None and (node := entry()) is not None:
        return node
    for x in inputs:
        if x.op.diverts and (diverted := x.op.diverts(op, inputs, attr)) is not None:
            return diverted
    if op.resolve and (node := op.resolve(attr, *inputs)) is not None:
        return node
    shape, dtype = op.infer(attr, *inputs)
    varies, loops, folds = op.is_variable, _CLOSED, bool(inputs) and not shape
    for x in inputs:
        varies = varies or x.varies
        folds = folds and x.op is CONSTANT and not x.shape
        if x.loops:
            loops = loops | x.loops
    if folds and not isinstance(attr, Slot):
        with np.errstate(all="ignore"):
            return constant(np.asarray(op.numpy(attr, *[x.attr.array for x in inputs]), dtype))
    node = Node()
    node.op, node.inputs, node.attr, node.dtype = op, inputs, attr, dtype
    if type(shape) is not _Extents:
        shape = _Extents([Length(n) if type(n) is int else n for n in shape])
    node.shape, node.is_length, node.caption = shape, False, None
    node.varies, node.loops = varies, op.open_loops(attr, loops)
    return _intern(key, node)


class Value:
    """A constant's array, compared bit for bit."""

    __slots__ = ("_key", "array")

    def __init__(self, array: np.ndarray) -> None:
        array.flags.writeable = False
        self.array = array
        sample = array if array.size <= 64 else array.reshape(-1)[:: array.size // 61]
        self._key = (array.dtype.char, array.shape, sample.tobytes())

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Value) or self._key != other._key:
            return False
        if self.array.size <= 64:
            return True
        bits = f"u{self.array.itemsize}"
        return np.array_equal(self.array.view(bits), other.array.view(bits))

    def __reduce__(self) -> tuple[Any, ...]:
        return Value, (self.array,)


_DTYPE_OF_KIND = {"f": FLOAT, "i": INT, "u": INT, "b": BOOL}


def constant(value: Any) -> Node:
    """Snapshot numbers as a float64, int64 or bool constant."""
    array = np.asarray(value)
    if array.dtype.kind not in _DTYPE_OF_KIND:
        raise TypeError(f"expected real numbers or booleans, got values of type {array.dtype}")
    if array.dtype == np.uint64 and array.size and array.max() >= 2**63:
        raise OverflowError(f"the integer {array.max()} does not fit in 64 signed bits")
    snapshot = np.array(array, _DTYPE_OF_KIND[array.dtype.kind], order="C")
    return apply(CONSTANT, (), Value(snapshot))


def as_node(value: Operand) -> Node:
    if isinstance(value, Node):
        return value
    # The sign tells 0.0 from -0.0, which are equal.
    is_number = type(value) in (int, float, Length)
    return _number(value, math.copysign(1, value)) if is_number else constant(value)


@functools.lru_cache(maxsize=256, typed=True)
def _number(value: float, sign: float) -> Node:
    return constant(value)


def scalar_of(node: Node) -> Any:
    """Return the Python number that a scalar constant holds, or None for any other node."""
    return node.attr.array.item() if node.op is CONSTANT and not node.shape else None


class Slot:
    """The identity of a variable or label, with the current value of a variable that is data."""

    vocabulary: Any = None
    """If its value stands for labels, what they are: see `tensor/labels.py`."""
    axes: Mapping[int, Any] = {}
    """What a model knows of those of its axes that have names."""

    def __init__(self, name: str | None = None, dtype: str = FLOAT) -> None:
        self.name = name
        self.dtype = dtype
        self.value: Node | None = None


class ExtentSlot(Slot):
    """The identity of a variable's length along one axis."""


class UnboundError(ValueError):
    """An expression needs a variable that has no value."""


CONSTANT = Op(
    "constant",
    infer=lambda value: (value.array.shape, _DTYPE_OF_KIND[value.array.dtype.kind]),
    numpy=lambda value: value.array,
)
