"""The op that calls back into Python: one flat vector in, one out, for each leading case."""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl_core import native
from ppl_core.graph.extents import as_extent
from ppl_core.graph.node import FLOAT, Node, Shape
from ppl_core.kernel import CALLBACK_FAILED, OK
from ppl_core.ops.axes import require_fixed
from ppl_core.ops.call import Call, CallSite
from ppl_core.ops.shape import concatenate

FlatFunction = Callable[[np.ndarray], np.ndarray]


class Callback:
    """A Python function of a vector: the op's attribute, and the routine that its kernel calls.

    `pull_back` takes that vector followed by the result's cotangent, and returns the vector's.
    """

    def __init__(self, name: str, function: FlatFunction, pull_back: Callback | None) -> None:
        self.name, self.function, self.pull_back = name, function, pull_back

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return _unpickle, (self.name, cloudpickle.dumps(self.function), self.pull_back)

    def fill(self, out: np.ndarray, packed: np.ndarray) -> np.ndarray:
        for case in np.ndindex(packed.shape[:-1]):
            out[case] = self.function(packed[case])
        return out

    uses_blas = False

    def link(self, errors: list[BaseException]) -> tuple[int, object]:
        ffi = native.ffi

        def view(pointer: Any, rows: int, columns: int) -> np.ndarray:
            return np.frombuffer(ffi.buffer(pointer, 8 * rows * columns)).reshape(rows, columns)

        def call(out: Any, packed: Any, cases: int, packed_size: int, out_size: int) -> int:
            result = view(out, cases, out_size)
            try:
                self.fill(result, view(packed, cases, packed_size))
            except BaseException as error:
                errors.append(error)
                result[:] = np.nan
                return CALLBACK_FAILED
            return OK

        signature = "int(*)(double *, double *, long long, long long, long long)"
        pointer = ffi.callback(signature, call, error=CALLBACK_FAILED)
        return int(ffi.cast("uintptr_t", pointer)), pointer


def _unpickle(name: str, function: bytes, pull_back: Callback | None) -> Callback:
    return Callback(name, pickle.loads(function), pull_back)


def _infer(_: Callback, packed: Node, length: Node) -> tuple[Shape, str]:
    return (*packed.shape[:-1], as_extent(length)), FLOAT


def _gradient(node: Node, g: Node) -> list[Node]:
    callback, packed = node.attr, node.inputs[0]
    if callback.pull_back is None:
        raise NotImplementedError(f"{callback.name} has no gradient; see `wrap_python`")
    both = concatenate([packed, g], g.ndim - 1)
    return [CALLBACK(both, packed.shape[-1], attr=callback.pull_back)]


def _batch(node: Node, inputs: Sequence[Node], batched: Sequence[bool]) -> Node:
    require_fixed(node, batched[1:])
    return node.with_inputs(inputs)


def _site(node: Node) -> CallSite:
    *batch, size = node.inputs[0].static_shape
    cases = math.prod(batch)
    return CallSite(
        "ppl_call_python",
        "ppl_callback.h",
        sizes=(cases, size),
        routines=(node.attr,),
        cost=50_000 * cases,
    )


CALLBACK: Call = Call(
    "callback",
    _infer,
    lambda callback, packed, n: callback.fill(np.empty((*packed.shape[:-1], int(n))), packed),
    _gradient,
    _batch,
    site=_site,
    case_ndim=1,
)
"""`(packed, length of the result)`."""
