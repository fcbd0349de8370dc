"""The initial values that a model's variables are given."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.definition.entries import Free
from ppl.distributions.domains import first_failure
from ppl.distributions.leaves import known_value
from ppl.distributions.shapes import fits, now
from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, Shape, ShapeError
from ppl_core.tensor import as_tensor
from ppl_core.tensor.convert import holds_tensor, to_array

STRATEGIES = ("support_point", "moment", "prior")


def shaped(value: Any, shape: Shape, dtype: str) -> Node:
    node = as_tensor(value)
    if not fits(node.shape, shape):
        raise ShapeError(f"it has shape {now(shape)}, but is given shape {now(node.shape)}")
    array = known_value(node) if node.dtype == FLOAT != dtype else None
    if array is not None and not (whole := array == np.floor(array)).all():
        raise ValueError(f"it takes whole numbers, not {first_failure(whole, array)}")
    return ops.broadcast_to(ops.cast(node, dtype), shape)


def snapshot_of(initval: Any) -> Any:
    """Copy an initial value, unless it is a tensor or names a strategy."""
    if initval is None or isinstance(initval, str) or holds_tensor(initval):
        return initval
    return to_array(initval).copy()


def check_initval(entry: Free, initval: Any) -> None:
    if isinstance(initval, str):
        if initval not in STRATEGIES:
            raise ValueError(f"`initval` must be a value or one of {STRATEGIES}, not {initval!r}")
    elif initval is not None:
        shaped(initval, entry.node.shape, entry.node.dtype)
