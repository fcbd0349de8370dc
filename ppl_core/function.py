"""The tensor core on its own: compiled functions and gradients."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ppl_core import cuda, forks, ops
from ppl_core.compile import compile_graph
from ppl_core.graph.evaluate import Evaluator, evaluate
from ppl_core.graph.extents import specialise
from ppl_core.graph.node import FLOAT, ExtentSlot, Node, ShapeError, Slot, constant
from ppl_core.graph.variables import VARIABLE, variable
from ppl_core.graph.walk import substitute, toposort, variables_of
from ppl_core.kernel import Kernel
from ppl_core.loops.target import target_of
from ppl_core.ops.shape import EMBED, SLICE
from ppl_core.ops.trimmed import TRIM
from ppl_core.rewrite import simplify
from ppl_core.tensor import as_tensor
from ppl_core.tensor.convert import to_array

KEPT_SPECIALISATIONS = 16

Runner = Callable[..., Sequence[np.ndarray]]


def _shape_deciders(outputs: Sequence[Node]) -> set[Node]:
    """Find the variables whose values, not only shapes, decide an extent or a slice's start."""
    order = toposort(outputs)
    lengths = [n for node in order for n in node.shape if isinstance(n, Node)]
    starts = [node.inputs[1] for node in order if node.op in (SLICE, EMBED)]
    return set(variables_of(lengths + starts))


class Function:
    """A compiled function. It is specialised to the shapes of each call and to current data."""

    def __init__(self, inputs: Sequence[Node], outputs: Any, device: str = "cpu") -> None:
        target_of(device)
        self._device = device
        self._is_single = not isinstance(outputs, list | tuple)
        self._declared = list(inputs)
        for x in self._declared:
            if not isinstance(x, Node) or x.is_data:
                raise TypeError(f"an input must be a symbolic tensor, not {x!r}")
        if len(set(self._declared)) < len(self._declared):
            raise ValueError("the same tensor is given twice as an input")
        graph = [as_tensor(x) for x in ([outputs] if self._is_single else outputs)]
        self._inputs = [
            x if x.op is VARIABLE else variable(x.name, x.shape, x.dtype) for x in inputs
        ]
        self._outputs = substitute(graph, dict(zip(self._declared, self._inputs, strict=True)))
        bound = {*self._inputs, *[n for x in self._inputs for n in x.shape]}
        self._data = [x for x in variables_of(self._outputs) if x not in bound]
        for x in self._data:
            if x.attr.value is None and not isinstance(x.attr, ExtentSlot):
                raise ValueError(f"the outputs depend on {x.name!r}, which is not an input")
        # The kernel gives all rows of a `scan` that stops, and then how many to keep.
        self._trimmed = {i: x for i, x in enumerate(self._outputs) if x.op is TRIM}
        self._computed = [x.inputs[0] if x.op is TRIM else x for x in self._outputs]
        self._computed += [x.inputs[1] for x in self._trimmed.values()]
        self._deciders = _shape_deciders(self._computed)
        self._kernels: OrderedDict[Hashable, Runner] = OrderedDict()
        self._lock = forks.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        outputs = self._outputs[0] if self._is_single else self._outputs
        return Function, (self._inputs, outputs, self._device)

    def __call__(self, *args: Any, **named: Any) -> Any:
        values = [self._checked(x, value) for x, value in self._arguments(args, named)]
        key = (
            *[x.attr.value for x in self._data],
            *[
                constant(value) if x in self._deciders else value.shape
                for x, value in zip(self._inputs, values, strict=True)
            ],
        )
        with self._lock:
            if key not in self._kernels:
                self._kernels[key] = self._specialise(values)
                if len(self._kernels) > KEPT_SPECIALISATIONS:
                    self._kernels.popitem(last=False)
            self._kernels.move_to_end(key)
            kernel = self._kernels[key]
        results = list(kernel(*values))
        for i, x in reversed(self._trimmed.items()):
            results[i] = TRIM.numpy(x.attr, results[i], results.pop()).copy()
        return results[0] if self._is_single else results

    def _arguments(self, args: Sequence[Any], named: dict[str, Any]) -> list[tuple[Node, Any]]:
        rest = self._inputs[len(args) :]
        if len(args) > len(self._inputs) or sorted(named) != sorted(str(x.name) for x in rest):
            names = ", ".join(str(x.name) for x in self._inputs)
            given = len(args) + len(named)
            raise TypeError(f"the function takes ({names}), which these {given} arguments are not")
        return list(zip(self._inputs, [*args, *[named[str(x.name)] for x in rest]], strict=True))

    @staticmethod
    def _checked(x: Node, value: Any) -> np.ndarray:
        array = to_array(value)
        if array.ndim != x.ndim:
            raise ShapeError(f"{x.name!r} has {x.ndim} axes, but its value has shape {array.shape}")
        with np.errstate(invalid="ignore"):
            converted = array.astype(x.dtype, copy=False)
        if x.dtype != FLOAT and converted is not array and not np.array_equal(converted, array):
            raise TypeError(f"{x.name!r} holds {x.dtype} values, which cannot represent these")
        return converted

    def _specialise(self, values: Sequence[np.ndarray]) -> Runner:
        known: dict[Node, Node] = {}
        arguments = []
        for x, value in zip(self._inputs, values, strict=True):
            for length, given in zip(x.shape, value.shape, strict=True):
                if isinstance(length, Node) and length.op is VARIABLE:
                    length = int(known.setdefault(length, constant(given)).attr.array)
                if isinstance(length, int) and length != given:
                    raise ShapeError(f"{x.name!r} needs a length of {length}: {value.shape}")
            arguments.append(VARIABLE(*value.shape, attr=Slot(x.name, x.dtype)))
            known[x] = constant(value) if x in self._deciders else arguments[-1]
        outputs = specialise(self._computed, known)
        if all(x.is_data for x in outputs):
            folded = evaluate(simplify(outputs))
            return lambda *_: [np.array(x) for x in folded]
        check_indices = Evaluator(_index_checks(outputs), arguments)
        kernel = _load(compile_graph(arguments, outputs, self._device).bind())

        def run(*arrays: np.ndarray) -> Sequence[np.ndarray]:
            check_indices(*arrays)
            return kernel(*arrays)

        return run


def _load(kernel: Kernel) -> Runner:
    return kernel.load() if kernel.device == "cpu" else cuda.DeviceFunction(kernel)


def _index_checks(outputs: Sequence[Node]) -> list[Node]:
    """Find the indices that are arguments, whose range can be checked before the kernel runs."""
    wraps = [x for x in toposort(outputs) if x.op is ops.wrap_index]
    return [x for x in wraps if x.inputs[0].op is VARIABLE]


def function(
    inputs: Sequence[Node],
    outputs: Any,
    device: str = "cpu",
    *,
    updates: Any = None,
    mode: Any = None,
    name: str | None = None,
    on_unused_input: str | None = None,
    allow_input_downcast: bool | None = None,
) -> Function:
    """Compile `outputs`, a tensor or a list of them, as a function of the tensors `inputs`.

    The keywords are PyTensor's. `updates` must be empty; the others affect no value.
    """
    if updates:
        raise NotImplementedError("a function cannot update data: return the values as outputs")
    if isinstance(inputs, Node):
        raise TypeError("`inputs` must be a list of tensors")
    return Function(inputs, outputs, device)
