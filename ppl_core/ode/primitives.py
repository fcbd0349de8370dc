"""The ops that solve equations. Even their NumPy rule runs a kernel: there is one solver."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ppl_core import ops
from ppl_core.compile import compile_graph
from ppl_core.graph.node import FLOAT, Node, Shape
from ppl_core.graph.variables import variable
from ppl_core.kernel import LoadedKernel
from ppl_core.loops.target import CPU
from ppl_core.ode import sweeps
from ppl_core.ode.equations import Directions, Equations, Operands
from ppl_core.ode.pullback import Pullback, stage_cost

_STAGES_PER_SOLVE, _STAGES_PER_PIECE, _STAGES_PER_TIME = 300, 20, 1
"""A guess, for sharing work among threads."""
_SYSTEMS_AT_ONCE = 1024
"""Outside a fit. Python hears Ctrl-C between the calls."""


class _Solver(ops.Call):
    def __reduce__(self) -> Any:
        return self.name.upper()  # Unpickling then imports this module.


def _cost(equations: Equations, given: Operands[Node]) -> float:
    pieces, times = given.ends.static_shape[1], given.times.static_shape[1]
    stages = _STAGES_PER_SOLVE + _STAGES_PER_PIECE * pieces + _STAGES_PER_TIME * times
    return CPU.block * stages * stage_cost(equations.rates, given.initial.static_shape[0])


def _infer_solution(_: Equations, *inputs: Node) -> tuple[Shape, str]:
    given = Operands(inputs)
    systems, size = given.initial.shape
    return (systems, size, given.times.shape[1] + given.ends.shape[1] + 1), FLOAT


def _solution_site(node: Node) -> ops.CaseSite:
    write = functools.partial(sweeps.write_solution, node.attr)
    return ops.CaseSite(write, _cost(node.attr, Operands(node.inputs)))


def _infer_adjoint(attr: tuple[Equations, Directions], *inputs: Node) -> tuple[Shape, str]:
    return (inputs[0].shape[0], Operands(inputs[1:]).ends.shape[1], len(attr[1])), FLOAT


def _adjoint_site(node: Node) -> ops.CaseSite:
    write = functools.partial(sweeps.write_adjoint, *node.attr)
    return ops.CaseSite(write, 6 * _cost(node.attr[0], Operands(node.inputs[1:])), splits=False)


def _no_second_adjoint(*_: Node) -> Sequence[Node]:
    raise NotImplementedError('second derivatives of `ppl.ode.solve` need `gradient="forward"`')


def _batch(node: Node, inputs: Sequence[Node], batched: Sequence[bool]) -> Node:
    """A stack of problems is more systems."""
    stack, systems = inputs[list(batched).index(True)].shape[0], node.shape[0]
    full = 1 + (node.op is ODE_ADJOINT)

    def merged(place: int, x: Node, is_stack: bool) -> Node:
        if not is_stack and place >= full and x.shape[0] == 1:
            return x
        rest = x.shape[1 + is_stack :]
        return ops.reshape(ops.broadcast_to(x, (stack, systems, *rest)), (stack * systems, *rest))

    result = node.with_inputs(list(map(merged, range(len(inputs)), inputs, batched)))
    return ops.reshape(result, (stack, *node.shape))


@functools.lru_cache(maxsize=16)
def _kernel(
    name: str, attr: Hashable, specs: tuple[tuple[tuple[int, ...], str], ...]
) -> LoadedKernel:
    inputs = [variable(None, shape, dtype) for shape, dtype in specs]
    result = ops.Call.table[name](*inputs, attr=attr)
    return compile_graph(inputs, [ops.reshape(result, [result.static_size])]).bind().load()


def _solver(name: str, infer: Any, gradient: Any, site: Any) -> ops.Call:
    def run(attr: Hashable, *arrays: np.ndarray) -> np.ndarray:
        result = np.empty(infer(attr, *arrays)[0])
        for first in range(0, len(result), _SYSTEMS_AT_ONCE):
            rows = slice(first, first + _SYSTEMS_AT_ONCE)
            parts = [x if len(x) == 1 else x[rows] for x in arrays]
            kernel = _kernel(name, attr, tuple([(x.shape, x.dtype.name) for x in parts]))
            result[rows] = kernel(*parts)[0].reshape(result[rows].shape)
        return result

    return _Solver(name, infer, run, gradient, _batch, site=site, case_ndim=0)


ODE_ADJOINT = _solver("ode_adjoint", _infer_adjoint, _no_second_adjoint, _adjoint_site)
ODE_SOLUTION = _solver(
    "ode_solution",
    _infer_solution,
    lambda node, g: Pullback(node, g, ODE_ADJOINT).cotangents(),
    _solution_site,
)
"""Of `Operands`, for the `Equations` in its attribute."""
