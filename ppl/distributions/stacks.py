"""Expressions for one draw, evaluated for many: in NumPy, or where that pays, by a kernel."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence

import numpy as np

from ppl_core import ops, rewrite
from ppl_core.compile import compile_graph
from ppl_core.graph.evaluate import Evaluator, evaluate
from ppl_core.graph.node import Node, Slot
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import is_data, toposort, variables_of
from ppl_core.kernel import LoadedKernel, address_of, aligned_zeros
from ppl_core.ops.callback import Callback
from ppl_core.ops.loop import LOOP, parts_of
from ppl_core.ops.random import Sampler
from ppl_core.ops.reduction import Reduction
from ppl_core.ops.trimmed import refuse_varying
from ppl_core.transforms.vectorize import vectorize

Stacks = dict[Slot, np.ndarray]
"""Draws of random variables, along a new first axis."""
Targets = Sequence[np.ndarray | None]
"""For each output, the C-ordered array to write it into, if there is one."""

# Rough times in nanoseconds, from which counts alone decide whether to compile.
_PER_CALL = 2000
_PER_ELEMENT = 1.0
_PER_ADDITION = 0.15
_PER_REJECTION_SAMPLE = 60
TO_COMPILE = 2.5e7
_TO_COMPILE_A_NODE = 2e5

_BLOCK_ELEMENTS = 2**15
_LEAST_BLOCK = 32
"""Draws that share one reading of the data, and that fill the lanes in each step of a loop."""


def _numpy_time(x: Node) -> float:
    """For one draw, leaving out what a kernel would leave to the same library."""
    if isinstance(x.op, ops.Elementwise):
        return x.static_size * (_PER_ELEMENT + _PER_ADDITION * x.op.cost)
    if isinstance(x.op, Sampler):
        return x.static_size * _PER_REJECTION_SAMPLE
    if isinstance(x.op, Reduction):
        return 3 * _PER_ELEMENT * x.inputs[0].static_size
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

    def _stacked(self, count: int) -> tuple[list[Node], list[Node]]:
        inputs = {x: variable(x.name, (count, *x.shape), x.dtype) for x in self.leaves}
        return list(inputs.values()), vectorize(self._outputs, inputs, count)

    def repays_compiling(self, count: int, chunks: int) -> bool:
        """Say whether NumPy would take longer over `count` draws in so many chunks."""
        steps = {x.attr: x.static_size for x in self._nodes if x.op is LOOP}
        time = sum(
            (count * _numpy_time(x) + chunks * _PER_CALL)
            * max([steps.get(loop, 1) for loop in x.loops], default=1)
            for x in self._nodes
        )
        is_long = time > TO_COMPILE + _TO_COMPILE_A_NODE * len(self._nodes)
        return is_long and not any(map(_has_its_own_kernel, self._nodes))

    def block_length(self) -> int:
        """Return how many draws a kernel should make at once, as a power of 2."""
        return 1 << max(_BLOCK_ELEMENTS // self.widest, _LEAST_BLOCK).bit_length() - 1

    def compile(self, length: int) -> None:
        """From now on, run a kernel that makes `length` draws at once."""
        self._blocks = _Blocks(compile_graph(*self._stacked(length)).bind().load(), length)

    def __call__(self, stacks: Stacks, count: int, targets: Targets = ()) -> list[np.ndarray]:
        arrays = [stacks[x.attr] for x in self.leaves]
        targets = [*targets, *[None] * (len(self._outputs) - len(targets))]
        if self._blocks is not None:
            results = [
                np.empty((count, *x.static_shape), x.dtype) if target is None else target
                for x, target in zip(self._outputs, targets, strict=True)
            ]
            self._blocks(arrays, count, results)
            return results
        if count not in self._by_count:
            inputs, outputs = self._stacked(count)
            evaluator = Evaluator(outputs, [*self._data, *inputs])
            self._by_count[count] = functools.partial(evaluator, *self._data.values())
        results = list(self._by_count[count](*arrays))
        for result, target in zip(results, targets, strict=True):
            if target is not None:
                target[...] = result
        return results
