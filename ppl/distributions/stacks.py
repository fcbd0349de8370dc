"""Expressions for one draw, evaluated for many: in NumPy, or where that pays, by a kernel."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
import threading
from collections.abc import Callable, Sequence

import numpy as np

from ppl_core import ops, rewrite
from ppl_core.compile import compile_graph
from ppl_core.graph.evaluate import Evaluator, evaluate
from ppl_core.graph.node import CONSTANT, Node, Shape, Slot
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import is_data, toposort, variables_of
from ppl_core.kernel import LoadedKernel, address_of, aligned_zeros
from ppl_core.native import CannotCompileError
from ppl_core.ops.callback import Callback
from ppl_core.ops.loop import LOOP, parts_of
from ppl_core.ops.random import Sampler
from ppl_core.ops.reduction import MATMUL, Reduction
from ppl_core.ops.trimmed import refuse_varying
from ppl_core.transforms.vectorize import vectorize

Stacks = dict[Slot, np.ndarray]
"""Draws of random variables, along a new first axis."""
Targets = Sequence[np.ndarray]
"""C-ordered arrays to write the first outputs into."""

# Rough times in nanoseconds, from which counts alone decide whether to compile.
_PER_CALL = 2000
_PER_ELEMENT = 1.0
_PER_ADDITION = 0.15
_PER_REJECTION_SAMPLE = 60
TO_COMPILE = 2.5e7
_TO_COMPILE_A_NODE = 2e5

_SLICE_ELEMENTS, _BLOCK_ELEMENTS = 2**14, 2**15
_LEAST_BLOCK = 32
"""Draws that share one reading of the data, and that fill the lanes in each step of a loop."""
_KERNELS_KEPT, _MOST_DATA_KEPT = 4, 2**19


def _numpy_time(x: Node) -> float:
    """For one draw, leaving out what a kernel would leave to the same library."""
    if isinstance(x.op, ops.Elementwise):
        return x.static_size * (_PER_ELEMENT + _PER_ADDITION * x.op.cost)
    if isinstance(x.op, Sampler):
        return x.static_size * _PER_REJECTION_SAMPLE
    if isinstance(x.op, Reduction):
        return 3 * _PER_ELEMENT * x.inputs[0].static_size
    if x.op is MATMUL:
        return x.static_size * (_PER_ELEMENT + _PER_ADDITION * x.inputs[0].static_shape[-1])
    return 0 if x.op.is_variable or x.op.copies else 2 * _PER_ELEMENT * x.static_size


def _has_its_own_kernel(x: Node) -> bool:
    """Whether it is a solver or a user's function, around which NumPy costs little."""
    if not isinstance(x.op, ops.Call) or not x.static_size:
        return False
    site = x.op.site(x)
    return isinstance(site, ops.CaseSite) or any(isinstance(r, Callback) for r in site.routines)


class _Blocks(threading.local):
    """Runs a kernel for a fixed number of draws over any number, with buffers for each thread."""

    def __init__(self, loaded: LoadedKernel, length: int) -> None:
        self._loaded, self._length, kernel = loaded, length, loaded.kernel
        self._inputs, self._outputs = [
            [aligned_zeros(x.size, x.storage).reshape(x.shape) for x in specs]
            for specs in (kernel.inputs, kernel.outputs)
        ]
        self._own = np.array([address_of(x) for x in self._inputs + self._outputs], np.int64)
        self._workspace = loaded.new_workspace()

    def __call__(self, arrays: Sequence[np.ndarray], count: int, results: list[np.ndarray]) -> None:
        loaded, length, first_output = self._loaded, self._length, len(self._inputs)
        starts = np.arange(0, count, length)
        tables = np.tile(self._own, (len(starts), 1))
        narrow = []  # A kernel stores a bool in 8 bytes.
        for number, (result, own) in enumerate(zip(results, self._outputs, strict=True)):
            if result.dtype == own.dtype:
                places = address_of(result) + starts * own[0].nbytes
                tables[: count // length, first_output + number] = places[: count // length]
            else:
                narrow.append((result, own))
        io, workspace = address_of(tables), address_of(self._workspace)
        with loaded.running():
            for start in starts.tolist():
                taken = min(length, count - start)
                for own, array in zip(self._inputs, arrays, strict=True):
                    own[:taken] = array[start : start + taken]
                    if taken < length:
                        own[taken:] = own[0]
                loaded.raise_for(loaded.run(loaded.address, io, workspace))
                io += self._own.nbytes
                copied = narrow if taken == length else zip(results, self._outputs, strict=True)
                for result, own in copied:
                    result[start : start + taken] = own[:taken]


@functools.lru_cache(256)
def _input(number: int, shape: Shape, dtype: str) -> Node:
    """Equal graphs of other variables become one graph on these, and so share a kernel."""
    return variable(None, shape, dtype)


def _loaded(inputs: tuple[Node, ...], outputs: tuple[Node, ...]) -> LoadedKernel:
    return compile_graph(inputs, outputs).bind().load()


_kept = functools.lru_cache(_KERNELS_KEPT)(_loaded)


class StackEvaluator:
    """Evaluates specialised expressions for stacks of their random variables' values."""

    def __init__(self, outputs: Sequence[Node]) -> None:
        self._outputs = rewrite.simplify(list(outputs))
        order = toposort(self._outputs, is_data)
        for x in order:
            refuse_varying(x.shape)
        self.leaves = variables_of(outputs)
        self._nodes = [x for x in order if not x.is_data]
        frontier = [x for x in order if x.is_data and x.inputs]
        self._data = dict(zip(frontier, evaluate(frontier), strict=True))
        self._by_count: dict[int, Callable[..., Sequence[np.ndarray]]] = {}
        self._blocks: _Blocks | None = None

    @functools.cached_property
    def widest(self) -> int:
        """The most elements of any array on the way, or of a loop's histories, for one draw."""

        def size(x: Node) -> int:
            states = parts_of(x)[1] if x.op is LOOP else ()
            return x.static_size * max(1, sum(state.static_size for state in states))

        return max([1, *[size(x) for x in self._nodes if x.varies]])

    @property
    def has_loop(self) -> bool:
        return any(x.loops for x in self._nodes)

    def _stacked(self, count: int) -> tuple[tuple[Node, ...], tuple[Node, ...]]:
        inputs = {x: _input(k, (count, *x.shape), x.dtype) for k, x in enumerate(self.leaves)}
        return tuple(inputs.values()), tuple(vectorize(self._outputs, inputs, count))

    @functools.cached_property
    def _times(self) -> tuple[float, float]:
        """What NumPy takes for each draw, and for each call of any number of draws."""
        steps = {x.attr: x.static_size for x in self._nodes if x.op is LOOP}
        repeats = [max([steps[loop] for loop in x.loops], default=1) for x in self._nodes]
        times = map(operator.mul, repeats, map(_numpy_time, self._nodes))
        copying = 2 * _PER_ELEMENT * sum(x.static_size for x in self._outputs)
        return max(sum(times) + copying, 1), _PER_CALL * sum(repeats)

    @functools.cached_property
    def _runs_kernels(self) -> bool:
        return any(map(_has_its_own_kernel, self._nodes))

    def repays_compiling(self, count: int, chunks: int) -> bool:
        """Say whether NumPy would take longer over `count` draws in so many chunks."""
        time = count * self._times[0] + chunks * self._times[1]
        return time > TO_COMPILE + _TO_COMPILE_A_NODE * len(self._nodes) and not self._runs_kernels

    def compile(self, most: int) -> int:
        """From now on, run a kernel. Return the draws that it makes at once, a power of 2."""
        length = min(max(most, 1), max(_BLOCK_ELEMENTS // self.widest, _LEAST_BLOCK))
        length = 1 << length.bit_length() - 1
        inputs, outputs = self._stacked(length)
        data = [x for x in toposort(outputs) if x.op is CONSTANT or x in self._data]
        is_small = sum(x.static_size for x in data) <= _MOST_DATA_KEPT
        with contextlib.suppress(CannotCompileError):  # NumPy gives the same draws.
            self._blocks = _Blocks((_kept if is_small else _loaded)(inputs, outputs), length)
        return length

    def _in_numpy(self, arrays: Sequence[np.ndarray], count: int) -> Sequence[np.ndarray]:
        if count not in self._by_count:
            inputs, outputs = self._stacked(count)
            evaluator = Evaluator(outputs, [*self._data, *inputs])
            self._by_count[count] = functools.partial(evaluator, *self._data.values())
        return self._by_count[count](*arrays)

    def _slice_length(self, count: int) -> int:
        """Larger arrays come fresh from the system, which costs more than NumPy's work on them."""
        if count * self.widest <= 2 * _SLICE_ELEMENTS or self._runs_kernels:
            return count
        for_each_draw, for_each_call = self._times
        return max(_SLICE_ELEMENTS // self.widest, math.ceil(4 * for_each_call / for_each_draw))

    def __call__(self, stacks: Stacks, count: int, targets: Targets = ()) -> list[np.ndarray]:
        arrays, length = [stacks[x.attr] for x in self.leaves], self._slice_length(count)
        if self._blocks is None and length >= count and not targets:
            return list(self._in_numpy(arrays, count))
        others = self._outputs[len(targets) :]
        results = [*targets, *[np.empty((count, *x.static_shape), x.dtype) for x in others]]
        if self._blocks is not None:
            self._blocks(arrays, count, results)
            return results
        for start in range(0, count, max(length, 1)):
            rows = slice(start, min(start + length, count))
            pieces = self._in_numpy([x[rows] for x in arrays], rows.stop - start)
            for result, piece in zip(results, pieces, strict=True):
                result[rows] = piece
        return results
