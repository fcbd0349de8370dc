"""Data as users hold it, turned into clean arrays and tensors."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from ppl_core import ops
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.extents import as_extent
from ppl_core.graph.node import BOOL, FLOAT, INT, Extent, Length, Node, UnboundError, constant
from ppl_core.graph.walk import describe
from ppl_core.tensor.labels import holds_keys, shown
from ppl_core.tensor.tables import let_tables_give_way

TensorLike = Any
"""A tensor, a number, an array or table of any common library, or nested lists of these."""
Axis = int | Sequence[int] | None

MAX_DENSE_ELEMENTS = 10**8
"""Past this size a sparse matrix is not made dense."""

_DTYPE_OF_KIND = {"f": FLOAT, "i": INT, "u": INT, "b": BOOL}
_GAP_TYPES = {"NoneType", "NAType", "NaTType", "MaskedConstant"}


def as_dtype(dtype: Any) -> str:
    """Return the one dtype of the same kind: float64, int64 or bool."""
    kind = "f" if isinstance(dtype, str) and dtype == "floatX" else np.dtype(dtype).kind
    if kind not in _DTYPE_OF_KIND:
        raise TypeError(f"tensors hold floats, integers or booleans, not {np.dtype(dtype)}")
    return _DTYPE_OF_KIND[kind]


def is_sparse(value: object) -> bool:
    return hasattr(value, "tocoo")


def to_array(value: TensorLike, name: str | None = None) -> np.ndarray:
    """Return float64, int64 or bool values by position, NaN where missing. It may share memory.

    Errors call the value `name`.
    """
    column = getattr(value, "name", None) if hasattr(value, "to_numpy") else None
    subject = repr(name) if name else "a tensor"
    if not name and isinstance(column, str) and column:
        subject = f"the column {column!r}"
    array = _unwrap(value, subject)
    if array.dtype.kind in "OUST":
        array = _from_objects(array, subject)
    if array.dtype.kind not in _DTYPE_OF_KIND:
        advice = "; convert them to a number of days, say" if array.dtype.kind in "mM" else ""
        raise TypeError(f"{subject} needs real numbers, not values of type {array.dtype}{advice}")
    if array.dtype.kind == "u" and array.size and array.max() >= 2**63:
        raise OverflowError(f"{subject} cannot hold {array.max()}: it exceeds 64 signed bits")
    return array.astype(_DTYPE_OF_KIND[array.dtype.kind], copy=False)


def to_objects(value: TensorLike) -> np.ndarray:
    """Return values by position, whether they are numbers or not."""
    return _unwrap(value, "an array")


def are_labels(value: Any) -> bool:
    """Whether it is one or more strings, dates or the like, or a table of nothing else."""
    if holds_tensor(value) or is_sparse(value):
        return False
    if hasattr(type(value), "columns"):
        return bool(len(value.columns)) and all(are_labels(value[name]) for name in value.columns)
    array = to_objects(value)
    if array.dtype != object:
        return array.dtype.kind in "USTMm"
    return any(map(_is_label, array.flat))


def _is_label(item: Any) -> bool:
    is_number = isinstance(item, numbers.Number | np.bool_) or type(item).__name__ in _GAP_TYPES
    return isinstance(item, Hashable) and not is_number and not callable(item)


def _refuse_labels(node: Node) -> NoReturn:
    """One bad cell turns a file's whole column into labels."""
    labels = to_objects(node)
    is_text = labels.dtype == object and labels.size
    found = _culprit(labels, 0) if is_text else "dates; convert them to a number of days, say"
    raise TypeError(
        f"{describe(node)} holds labels, which can only be an index or be compared: it has {found}"
    )


def _unwrap(value: Any, subject: str) -> np.ndarray:
    if isinstance(value, Node):
        return shown(value, np.asarray(evaluate([value])[0]))
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        data, missing = np.asarray(value), np.ma.getmaskarray(value)
        filler: Any = np.nan if data.dtype.kind in _DTYPE_OF_KIND else None
        return np.where(missing, filler, data) if missing.any() else data
    if is_sparse(value):
        if math.prod(value.shape) > MAX_DENSE_ELEMENTS:
            raise ValueError(f"a sparse matrix of shape {value.shape} can only be used with `@`")
        return value.toarray()
    if hasattr(value, "to_numpy"):
        return np.asarray(value.to_numpy())
    if isinstance(value, list | tuple) and not _is_flat(value):
        rows = [_unwrap(row, subject) for row in value]
        if len({row.shape for row in rows}) > 1:
            shapes = " and ".join(map(str, list(dict.fromkeys(row.shape for row in rows))[:2]))
            raise ValueError(f"{subject} cannot have rows of different shapes: {shapes}")
        has_text = any(row.dtype.kind in "UST" for row in rows)
        return np.stack([row.astype(object) for row in rows] if has_text else rows)
    return np.asarray(value)


def _is_flat(items: Sequence[Any]) -> bool:
    return all(issubclass(kind, int | float | np.number) for kind in set(map(type, items)))


def _from_objects(array: np.ndarray, subject: str) -> np.ndarray:
    items: list[Any] = []
    for position, item in enumerate(array.flat):
        if type(item).__name__ in _GAP_TYPES:
            items.append(math.nan)
        elif isinstance(item, numbers.Integral | np.bool_):
            items.append(item if -(2**63) <= int(item) < 2**63 else float(item))
        elif isinstance(item, numbers.Number) and not isinstance(item, complex):
            items.append(float(item))  # type: ignore[arg-type]
        else:
            raise TypeError(f"{subject} needs numbers, but found {_culprit(array, position)}")
    return np.array(items).reshape(array.shape)


def _spells_number(text: str | bytes) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _culprit(array: np.ndarray, first: int) -> str:
    """One bad cell turns a file's whole column into strings: point to that cell."""

    def place(position: int) -> str:
        row, *others = np.unravel_index(position, array.shape or (1,))
        return (f" in row {row}" if array.ndim else "") + "".join(f", column {i}" for i in others)

    if not isinstance(array.flat[first], str | bytes):
        return f"a {type(array.flat[first]).__name__}{place(first)}"
    texts = ((i, x) for i, x in enumerate(array.flat) if isinstance(x, str | bytes))
    position = next((i for i, text in texts if not _spells_number(text)), first)
    return (
        f"the string {str(array.flat[position])!r}{place(position)}; convert numbers with "
        "`pandas.to_numeric`, and use labels as an index, as in `effect[labels]`"
    )


def holds_tensor(value: object) -> bool:
    """Whether `value` is a tensor, or a container with one somewhere in it."""
    if isinstance(value, Node):
        return True
    if isinstance(value, list | tuple):
        return not _is_flat(value) and any(map(holds_tensor, value))
    if isinstance(value, np.ndarray):
        return value.dtype == object and any(isinstance(item, Node) for item in value.flat)
    return isinstance(_wrapped(value), Node)


def _wrapped(value: Any) -> Any:
    """xarray on the left of an operator wraps the resulting tensor in one of its own arrays."""
    return value.data if hasattr(type(value), "dims") and hasattr(type(value), "data") else None


def as_tensor(
    value: TensorLike, name: str | None = None, ndim: int | None = None, dtype: Any = None
) -> Node:
    """Return a tensor as it is, and anything else as a constant or a stack of its tensors.

    Data is copied, and matched by position, never by an index. `name` is for error messages.
    """
    if not isinstance(value, Node):
        let_tables_give_way()
    if isinstance(value, Node):
        node = _refuse_labels(value) if value.dtype == INT and holds_keys(value) else value
    elif type(value) is float or (type(value) is int and abs(value) < 2**63):
        node = constant(value)
    elif not holds_tensor(value):
        node = constant(to_array(value, name))
    elif isinstance(value, list | tuple):
        node = ops.stack([as_tensor(item, name) for item in value])
    else:
        node = as_tensor(value.tolist() if isinstance(value, np.ndarray) else _wrapped(value), name)
    if ndim is not None:
        surplus = node.ndim - ndim
        node = ops.insert_axes(ops.drop_axes(node, range(surplus)), 0, -surplus)
    return node if dtype is None else ops.cast(node, as_dtype(dtype))


def as_floats(value: TensorLike) -> Node:
    return ops.cast(as_tensor(value), FLOAT)


def current_value(node: Node) -> np.ndarray | None:
    """Return the value under the data as it is now, or None if more than data decides it."""
    if node.loops:
        return None
    try:
        return evaluate([node])[0]
    except UnboundError:
        return None


def as_integer(value: Any, what: str) -> Extent:
    """Read an integer scalar of either sign: a literal if constants decide it."""
    if isinstance(value, Node):
        if value.ndim or value.dtype != INT:
            raise TypeError(f"{what} must be an integer scalar, but {describe(value)} is not")
        return int(evaluate([value])[0]) if value.is_data else value
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{what} must be an integer, got {value!r}") from None


def as_literal(value: Any, what: str) -> int:
    integer = as_integer(value, what)
    if isinstance(integer, Node):
        raise TypeError(f"{what} must be a constant, not {describe(integer)}")
    return integer


def as_tolerance(value: Any, name: str, least: float) -> float:
    if not isinstance(value, numbers.Real) or not least <= float(value) < math.inf:
        raise ValueError(f"`{name}` must be a number of at least {least:g}, got {value!r}")
    return float(value)


def as_extents(shape: Any) -> tuple[Extent, ...]:
    """Read a shape: a length or a sequence of them, each a number or a tensor."""
    is_sequence = isinstance(shape, Sequence) or getattr(shape, "ndim", 0) > 0
    lengths = [as_integer(n, "a length") for n in (shape if is_sequence else [shape])]
    return tuple([as_extent(n) if isinstance(n, Node) else Length(n) for n in lengths])


def as_axis(axis: Any, ndim: int) -> int:
    """Count an axis from 0."""
    number = as_literal(axis, "an axis")
    if not -ndim <= number < ndim:
        raise np.exceptions.AxisError(number, ndim)
    return number % ndim


def as_axes(axis: Axis, ndim: int) -> tuple[int, ...]:
    """Count axes from 0, in the order given. None means all of them."""
    if axis is None:
        return tuple(range(ndim))
    is_sequence = isinstance(axis, Sequence) or getattr(axis, "ndim", 0) > 0
    listed: Any = axis if is_sequence else [axis]
    axes = tuple([as_axis(a, ndim) for a in listed])
    if len(set(axes)) < len(axes):
        raise ValueError(f"an axis is repeated in {axis}")
    return axes


def larger(a: Extent, b: Extent) -> Extent:
    if isinstance(a, int) and isinstance(b, int):
        return max(a, b)
    return a if a is b else ops.maximum(a, b)


def smaller(a: Extent, b: Extent) -> Extent:
    if isinstance(a, int) and isinstance(b, int):
        return min(a, b)
    return a if a is b else ops.minimum(a, b)


def product(extents: Sequence[Extent]) -> Extent:
    """Multiply lengths, so that one symbol among ones stays that very symbol."""
    literal = math.prod(n for n in extents if isinstance(n, int))
    symbols = [n for n in extents if isinstance(n, Node)]
    if not symbols or literal == 0:
        return literal
    symbolic = math.prod(symbols[1:], start=symbols[0])
    return symbolic if literal == 1 else symbolic * literal
