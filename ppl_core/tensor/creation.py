"""Tensors from nothing: inputs, fills, ranges and grids."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ppl_core import ops
from ppl_core.graph.node import FLOAT, INT, Node
from ppl_core.graph.variables import variable
from ppl_core.ops.trimmed import is_steps_taken
from ppl_core.tensor.convert import (
    TensorLike,
    as_dtype,
    as_extents,
    as_floats,
    as_integer,
    as_tensor,
    current_value,
    larger,
)
from ppl_core.tensor.shapes import flatten, moveaxis
from ppl_core.tensor.tables import let_tables_give_way


def tensor(name: str | None = None, *, dtype: Any = None, shape: Sequence[int | None] = ()) -> Node:
    """Make an input for `function`. Each None in `shape` is a length that a call decides."""
    if name is not None and not isinstance(name, str):
        raise TypeError(f"the name of an input must be a string, got {name!r}; see `as_tensor`")
    let_tables_give_way()
    extents = [None if n is None else as_integer(n, "a length") for n in shape]
    return variable(name, extents, as_dtype(dtype or FLOAT))


def input_maker(maker: str, ndim: int, default_dtype: str = FLOAT) -> Callable[..., Node]:
    def make(name: str | None = None, *, dtype: Any = None, shape: Any = (None,) * ndim) -> Node:
        if len(shape) != ndim:
            raise ValueError(f"the shape of a {maker} has {ndim} lengths, got {shape}")
        return tensor(name, dtype=dtype or default_dtype, shape=shape)

    make.__name__ = make.__qualname__ = maker
    make.__doc__ = f"Make a {ndim}-dimensional input for `function`."
    return make


def full(shape: Any, fill_value: TensorLike, dtype: Any = None) -> Node:
    return ops.broadcast_to(as_tensor(fill_value, dtype=dtype), as_extents(shape))


def zeros(shape: Any, dtype: Any = None) -> Node:
    return full(shape, 0.0, dtype)


def ones(shape: Any, dtype: Any = None) -> Node:
    return full(shape, 1.0, dtype)


def full_like(x: TensorLike, fill_value: TensorLike, dtype: Any = None) -> Node:
    """The dtype is that of `fill_value`, as in PyTensor, so 0.5 is never cut to 0."""
    return fill(x, as_tensor(fill_value, dtype=dtype))


def zeros_like(x: TensorLike, dtype: Any = None) -> Node:
    return full_like(x, 0.0, dtype or as_tensor(x).dtype)


def ones_like(x: TensorLike, dtype: Any = None) -> Node:
    return full_like(x, 1.0, dtype or as_tensor(x).dtype)


def alloc(value: TensorLike, *shape: Any) -> Node:
    return full(shape, value)


def fill(x: TensorLike, value: TensorLike) -> Node:
    """Broadcast `value` against x."""
    return ops.broadcast_together(as_tensor(x), as_tensor(value))[1]


def arange(
    start: TensorLike, stop: TensorLike = None, step: TensorLike = 1, dtype: Any = None
) -> Node:
    start, stop = (0, start) if stop is None else (start, stop)
    start, stop, step = as_tensor(start), as_tensor(stop), as_tensor(step)
    if current_value(step) == 0:
        raise ValueError("the step of a range cannot be zero")
    if FLOAT in (start.dtype, stop.dtype, step.dtype):
        count = ops.cast(ops.ceil((stop - start) / step), INT)
        values = start + step * ops.arange(ops.extent(larger(count, 0)))
    elif start is as_tensor(0) and step is as_tensor(1):
        # A symbol that is a length stays itself, so that shapes are seen to match.
        is_length = (stop.varies and not stop.inputs) or is_steps_taken(stop)
        values = ops.arange(stop if is_length else larger(as_integer(stop, "`stop`"), 0))
    else:
        values = start + step * ops.arange(ops.extent(larger(-((start - stop) // step), 0)))
    return as_tensor(values, dtype=dtype)


def linspace(
    start: TensorLike,
    stop: TensorLike,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    start, stop = ops.broadcast_together(as_floats(start), as_floats(stop))
    count = as_integer(num, "`num`")
    intervals = larger(count - 1 if endpoint else count, 1)
    step = (stop - start) / intervals
    number = ops.insert_axes(ops.arange(count), 1, start.ndim)
    values = ops.where(ops.equal(number, intervals), stop, start + number * step)
    values = as_tensor(moveaxis(values, 0, axis), dtype=dtype)
    return (values, step) if retstep else values


def logspace(
    start: TensorLike,
    stop: TensorLike,
    num: Any = 50,
    base: TensorLike = 10.0,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
) -> Node:
    """`base` comes before `endpoint`, as in PyTensor."""
    start, stop, base = ops.broadcast_together(as_floats(start), as_floats(stop), _as_base(base))
    return as_tensor(moveaxis(base ** linspace(start, stop, num, endpoint), 0, axis), dtype=dtype)


def _as_base(base: TensorLike) -> Node:
    if isinstance(base, bool):
        raise TypeError(f"the fourth argument is `base`: write `endpoint={base}`")
    return as_floats(base)


def geomspace(
    start: TensorLike,
    stop: TensorLike,
    num: Any = 50,
    base: TensorLike = 10.0,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
) -> Node:
    """The values do not depend on `base`. Both ends are exact."""
    start, stop, _ = ops.broadcast_together(as_floats(start), as_floats(stop), _as_base(base))
    sign, share = ops.sign(start), linspace(ops.zeros(start.shape), 1.0, num, endpoint)
    low, high = ops.log10(sign * start), ops.log10(sign * stop)
    inside = sign * 10.0 ** linspace(low, high, num, endpoint)
    values = ops.where(ops.equal(share, 0), start, ops.where(ops.equal(share, 1), stop, inside))
    return as_tensor(moveaxis(values, 0, axis), dtype=dtype)


def diagonal_numbers(rows: Any, columns: Any = None) -> Node:
    """Number each element of a matrix by its diagonal: 0 is the main one, 1 the one above."""
    n, m = as_extents([rows, rows if columns is None else columns])
    return ops.arange(m) - ops.insert_axes(ops.arange(n), 1)


def eye(n: Any, m: Any = None, k: Any = 0, dtype: Any = None) -> Node:
    return as_tensor(ops.equal(diagonal_numbers(n, m), as_tensor(k)), dtype=dtype or FLOAT)


def identity_like(x: TensorLike, dtype: Any = None) -> Node:
    x = as_tensor(x)
    return eye(x.shape[-2], x.shape[-1], dtype=dtype or x.dtype)


def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Node:
    return as_tensor(diagonal_numbers(N, M) <= k, dtype=dtype or FLOAT)


def meshgrid(*vectors: TensorLike, indexing: str = "xy") -> tuple[Node, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"`indexing` must be 'xy' or 'ij', got {indexing!r}")
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    lines = [
        ops.insert_axes(flatten(x), 1, len(axes) - 1 - axis)
        for x, axis in zip(vectors, axes, strict=True)
    ]
    return tuple(ops.broadcast_together(*lines))


def one_hot(labels: TensorLike, nb_class: Any, dtype: Any = None) -> Node:
    """Each label is an index: a negative one counts from the end, and one out of range raises."""
    labels = as_tensor(labels)
    if labels.dtype == INT:
        labels = ops.wrap_index(labels, as_integer(nb_class, "`nb_class`"))
    hits = ops.equal(ops.insert_axes(labels, labels.ndim), arange(nb_class))
    return as_tensor(hits, dtype=dtype or FLOAT)
