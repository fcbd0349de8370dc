"""A user's function on tensors, kept as the graphs that it builds.

ppl calls such a function again whenever it needs a density, and not always on the same shapes: for
new data, for the rows that are missing, inside a mixture. So it is traced up to three times: on the
model's own arguments, on any lengths, and on one case, from which any batch follows.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.distributions.base import Distribution
from ppl.distributions.leaves import Rewriter, known_value
from ppl.distributions.shapes import now
from ppl.storage.forms import NODE, Form, listed, optional, record
from ppl.storage.values import NotStorableError
from ppl_core import ops
from ppl_core.graph.extents import broadcast_shapes, current, is_same
from ppl_core.graph.node import FLOAT, INT, Extent, ExtentSlot, Node, Shape, as_node, constant
from ppl_core.graph.variables import VARIABLE, variable
from ppl_core.graph.walk import toposort
from ppl_core.ops.axes import LABEL
from ppl_core.tensor import as_tensor
from ppl_core.tensor.convert import product
from ppl_core.transforms.vectorize import vectorize


class Call(NamedTuple):
    """How a function is called in the model as it is."""

    source: Any
    """What the user wrote, for its name."""
    function: Callable[..., Any]
    """Of tensors. It returns a tensor, or a tuple of them in which some may be None."""
    arguments: Sequence[Node]
    cores: Sequence[int]
    """How many last axes of each argument belong to one case."""


class Graph(NamedTuple):
    inputs: Sequence[Node]
    """Leaves, or the constants for which alone it holds."""
    outputs: Sequence[Node | None]

    def on(self, arguments: Sequence[Node], *, any_rank: bool = False) -> list[Any] | None:
        """Return the outputs for these arguments, if it holds for them."""
        given: dict[Node, Node] = {}
        for leaf, x in zip(self.inputs, arguments, strict=True):
            if leaf.is_data:
                if x is not leaf and not _has_value_of(x, leaf):
                    return None
                continue
            if not (x.ndim == leaf.ndim or (any_rank and not leaf.ndim)):
                return None
            if x.dtype != leaf.dtype and x.dtype == FLOAT:
                return None
            given[leaf] = ops.cast(x, leaf.dtype)
            for traced, length in zip(leaf.shape, x.shape, strict=False):
                wanted = traced if isinstance(traced, int) else given.get(traced)
                if wanted is None:
                    given[traced] = as_node(length)  # type: ignore[index]
                elif not is_same(wanted, length) and (current(wanted) or -1) != current(length):
                    return None
        rewrite = Rewriter(given)
        return [x if x is None else rewrite(x) for x in self.outputs]

    def is_elementwise_in(self, leaves: Sequence[Node]) -> bool:
        reached = set(leaves)
        for x in toposort([x for x in self.outputs if x is not None]):
            if not reached.isdisjoint(x.inputs):
                if not (isinstance(x.op, ops.Elementwise) or x.op in (LABEL, ops.STOP_GRADIENT)):
                    return False
                reached.add(x)
        return not any(x.ndim for x in leaves)


def _has_value_of(x: Node, other: Node) -> bool:
    array = known_value(x)
    return array is not None and np.array_equal(array, other.eval(), equal_nan=True)


class StoredFunction:
    """What stands for a user's function in a loaded model."""

    graphs: Sequence[Graph] = ()
    case: Graph | None = None

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, *arguments: Any) -> Any:
        tensors = [as_tensor(x) for x in arguments]
        found = (graph.on(tensors) for graph in self.graphs)
        outputs = next((x for x in found if x is not None), None) or self._by_case(tensors)
        if outputs is None:
            raise NotImplementedError(
                f"{self.name} was saved as a graph, which does not hold for these arguments of "
                f"shapes {[now(x.shape) for x in tensors]}: it reads their values or their lengths "
                "in Python. Write it with `ppl.math` alone, and save the model again"
            )
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    def _by_case(self, arguments: Sequence[Node]) -> list[Any] | None:
        if (case := self.case) is None:
            return None
        pairs = list(zip(case.inputs, arguments, strict=True))
        if case.is_elementwise_in([leaf for leaf, x in pairs if x.ndim > leaf.ndim]):
            return case.on(arguments, any_rank=True)
        batch = broadcast_shapes([(), *[x.shape[: max(x.ndim - y.ndim, 0)] for y, x in pairs]])
        count, cases, stacks = product(batch), [], {}
        for leaf, x in pairs:
            core = x.shape[x.ndim - leaf.ndim :]
            cases.append(variable(None, core, x.dtype) if x.ndim > leaf.ndim else x)
            if x.ndim > leaf.ndim:
                stacks[cases[-1]] = ops.reshape(ops.broadcast_to(x, batch + core), (count, *core))
        outputs = case.on(cases)
        return outputs and [
            x if x is None else ops.reshape(vectorize([x], stacks, count)[0], batch + x.shape)
            for x in outputs
        ]


def name_of(function: Any) -> str:
    """Name a function as its author would. A `partial` has the name of what it wraps."""
    if isinstance(function, functools.partial) and not hasattr(function, "__qualname__"):
        return name_of(function.func)
    name = getattr(function, "__qualname__", type(function).__name__)
    return f"`{name.rpartition('<locals>.')[2]}`"


def parameters_of(distribution: Distribution, prefix: str = "") -> tuple[list[Node], list[int]]:
    """Return the parameters whose names start so, and their numbers of core axes."""
    params = {name: x for name, x in distribution.params.items() if name.startswith(prefix)}
    return [*params.values()], [min(distribution.core_ndim(k), x.ndim) for k, x in params.items()]


class _Tracer:
    def __init__(self, call: Call) -> None:
        self._call = call

    def graph(self, inputs: Sequence[Node]) -> Graph:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The model has given them already.
            result = self._call.function(*inputs)
        results = result if isinstance(result, tuple) else (result,)
        return Graph(inputs, [x if x is None else as_tensor(x) for x in results])

    def attempt(
        self, shapes: Sequence[Shape], is_free: Callable[[Extent], bool], constants: bool = False
    ) -> Graph | None:
        """Trace it on leaves, with a symbol for each length that `is_free`, if it takes those."""
        symbols: dict[Any, tuple[Node, Extent]] = {}

        def extent(n: Extent, place: Any) -> Extent:
            if not is_free(n):
                return current(n) or 0
            key = n if constants else place  # As written, equal lengths stay equal.
            return symbols.setdefault(key, (VARIABLE(attr=ExtentSlot(None, INT)), n))[0]

        inputs = [
            x
            if constants and x.is_data
            else variable(None, [extent(n, (k, axis)) for axis, n in enumerate(shape)], x.dtype)
            for k, (x, shape) in enumerate(zip(self._call.arguments, shapes, strict=True))
        ]
        try:
            graph = self.graph(inputs)  # This fails if it reads a length, which would go stale.
            for symbol, n in symbols.values():
                symbol.attr.value = constant(current(n) or 0)
            # ppl picks some formulas by size, and should pick the same ones as in the original.
            return self.graph(inputs) if symbols else graph
        except Exception:  # A user's code may refuse such arguments in any way.
            return None
        finally:
            for symbol, _ in symbols.values():
                symbol.attr.value = None

    def on_leaves(self, shapes: Sequence[Shape]) -> Graph | None:
        """Trace it for any lengths, or else for these."""
        free = self.attempt(shapes, lambda n: not is_same(n, 1))
        return free or self.attempt(shapes, lambda _: False)

    def as_written(self) -> Graph:
        arguments = self._call.arguments
        shapes = [x.shape for x in arguments]
        for is_free in (lambda n: isinstance(n, Node), lambda _: False):
            if graph := self.attempt(shapes, is_free, constants=True):
                return graph
        known = [known_value(x) for x in arguments]
        return self.graph(
            [
                variable(None, now(x.shape), x.dtype) if array is None else constant(array)
                for x, array in zip(arguments, known, strict=True)
            ]
        )

    def one_case(self, whole: Graph) -> Graph | None:
        pairs = list(zip(self._call.arguments, self._call.cores, strict=True))
        shapes = [x.shape[x.ndim - core :] for x, core in pairs]
        case = self.on_leaves(shapes)
        if case is None or case.is_elementwise_in(case.inputs):
            return case
        # Otherwise an output with axes of the batch has them from a tensor that it closes over.
        batch_ndim = max([x.ndim - core for x, core in pairs], default=0)
        outputs = zip(case.outputs, whole.outputs, strict=True)
        fits = all(
            a is None or b is None or a.ndim == max(b.ndim - batch_ndim, 0) for a, b in outputs
        )
        return case if fits else None


def traced(call: Call | StoredFunction) -> StoredFunction:
    if isinstance(call, StoredFunction):
        return call
    tracer, function = _Tracer(call), StoredFunction(name_of(call.source))
    try:
        whole = tracer.as_written()
    except Exception as error:
        raise NotStorableError(f"{function.name} cannot be made a graph: {error}") from error
    free = tracer.on_leaves([x.shape for x in call.arguments])
    function.graphs, function.case = [whole, free] if free else [whole], tracer.one_case(whole)
    return function


GRAPH = record(tuple, Graph, inputs=listed(NODE), outputs=listed(optional(NODE)))
FUNCTION = Form(lambda w, x: w.function(traced(x)), lambda r, x: r.function(x), "function")
