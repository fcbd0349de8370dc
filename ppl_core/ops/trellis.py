"""The sum over all paths through a trellis, as the forward-backward algorithm takes it.

The operands are logarithms of weights: `start` for the first state, with shape `(..., states)`;
`edges` from the state before a step to the state at it, `(..., steps or 1, states, states)`; and
`nodes`, `(..., steps, states)`. A path weighs the product of its own. No edge leads to the first
step. The weights of `start` must add up to 1, and those of the edges out of a state are scaled to.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.extents import broadcast_shapes
from ppl_core.graph.node import FLOAT, Node, Op, Shape
from ppl_core.graph.variables import variable
from ppl_core.ops import elementwise as ew
from ppl_core.ops.axes import insert_axes, matrix_transpose, move_axis, rearrange
from ppl_core.ops.call import Call, CallSite
from ppl_core.ops.indexing import gather
from ppl_core.ops.loop import Loop
from ppl_core.ops.reduction import finite_peak, logsumexp, sum, sum_to
from ppl_core.ops.shape import arange, broadcast_to, extent, reshape, slice_axis, take_at, zeros

FEWEST_SERIES_IN_LANES = 4
_MOST_LANES = 8


def _batch_of(start: Node, edges: Node, nodes: Node) -> Shape:
    batches = [start.shape[:-1], edges.shape[:-3], nodes.shape[:-2]]
    return broadcast_shapes(batches, start, edges, nodes)


def _log_sum(x: Node, ndim: int = 1) -> Node:
    return logsumexp(x, range(x.ndim - ndim, x.ndim))


def _peak(x: Node) -> Node:
    return finite_peak(x, [x.ndim - 1])


def scaled(logs: Node) -> Node:
    """Make the weights along the last axis add up to 1."""
    return logs - insert_axes(_log_sum(logs), logs.ndim - 1)


def _pass(first: Node, edges: Node, nodes: Node, reverse: bool) -> Node:
    """Carry sums over paths to each step, short of its node, and less the peak of the last."""
    loop, count, time = Loop(reverse), nodes.shape[-2], nodes.ndim - 2
    edges, later = scaled(edges), loop.step() + 1
    if edges.shape[-3] == 1:
        edge = take_at(edges, 0, edges.ndim - 3)
    else:
        edges = broadcast_to(edges, (*edges.shape[:-3], count, *edges.shape[-2:]))
        edge = gather(move_axis(edges, edges.ndim - 3, 0), [later])
    node = gather(move_axis(nodes, time, 0), [later if reverse else loop.step()])
    sums = loop.carry(0, first) + node
    sums = insert_axes(sums - insert_axes(_peak(sums), sums.ndim - 1), sums.ndim - 1)
    update = _log_sum(sums + (edge if reverse else matrix_transpose(edge)))
    (history,) = loop.run(extent(count) - 1, [first], [update])
    return reshape(move_axis(history, 0, first.ndim - 1), (*first.shape[:-1], *nodes.shape[-2:]))


def forward_sums(start: Node, edges: Node, nodes: Node) -> Node:
    """Return the log of the sum over the ways to each node, up to a constant for each step."""
    first = broadcast_to(start, (*_batch_of(start, edges, nodes), nodes.shape[-1]))
    return _pass(first, edges, nodes, reverse=False)


def backward_sums(start: Node, edges: Node, nodes: Node) -> Node:
    """The same for the ways on from each node. Neither counts the node's own weight."""
    last = zeros((*_batch_of(start, edges, nodes), nodes.shape[-1]))
    return _pass(last, edges, nodes, reverse=True)


def _total_in_logs(start: Node, edges: Node, nodes: Node) -> Node:
    sums = forward_sums(start, edges, nodes) + nodes
    peaks = _peak(sums)
    return sum(peaks, [peaks.ndim - 1]) + (_log_sum(sums[..., -1, :]) - peaks[..., -1])


def _normalised(logs: Node, ndim: int) -> Node:
    shares = ew.exp(logs - insert_axes(_log_sum(logs, ndim), logs.ndim - ndim, ndim))
    return ew.where(ew.equal(logs, -np.inf), 0.0, shares)


def _node_shares_in_logs(start: Node, edges: Node, nodes: Node) -> Node:
    sums = forward_sums(start, edges, nodes) + nodes + backward_sums(start, edges, nodes)
    return _normalised(sums, 1)


def _edge_slopes_in_logs(start: Node, edges: Node, nodes: Node) -> Node:
    before = forward_sums(start, edges, nodes) + nodes
    after = backward_sums(start, edges, nodes) + nodes
    steps = arange(nodes.shape[-2])
    before = gather(before, [ew.maximum(steps - 1, 0)], before.ndim - 2)
    shares = _normalised(before[..., None] + scaled(edges) + after[..., None, :], 2)
    slopes = shares - sum(shares, [shares.ndim - 1])[..., None] * _normalised(edges, 1)
    slopes = ew.where(insert_axes(steps > 0, 1, 2), slopes, 0.0)
    return sum_to(slopes, (*slopes.shape[:-3], *edges.shape[-3:]))


def _batch(node: Node, inputs: Sequence[Node], batched: Sequence[bool]) -> Node:
    ndim = len(_batch_of(*node.inputs))
    padded = [
        insert_axes(x, 1, ndim + core + 1 - x.ndim) if has_batch else x
        for x, has_batch, core in zip(inputs, batched, (1, 3, 2), strict=True)
    ]
    return node.with_inputs(padded)


def _in_numpy(composition: Callable[..., Node]) -> Callable[..., np.ndarray]:
    def compute(_: None, *arrays: np.ndarray) -> np.ndarray:
        given = {variable(None, x.shape): x for x in arrays}
        return evaluate([composition(*given)], given)[0]

    return compute


def _total_gradient(node: Node, g: Node) -> list[Node]:
    start, edges, nodes = node.inputs
    of_nodes = ew.mul0(insert_axes(g, g.ndim, 2), NODE_SHARES(*node.inputs))
    of_edges = ew.mul0(insert_axes(g, g.ndim, 3), EDGE_SLOPES(*node.inputs))
    of_start = ew.mul0(insert_axes(g, g.ndim), take_at(NODE_SHARES(*node.inputs), 0, g.ndim))
    return [
        sum_to(of_start, start.shape),
        sum_to(of_edges, edges.shape),
        sum_to(of_nodes, nodes.shape),
    ]


LOG_TOTAL = Op(
    "trellis_total",
    lambda _, *xs: (_batch_of(*xs), FLOAT),
    _in_numpy(_total_in_logs),
    _total_gradient,
    _batch,
    masks=True,
)
"""The log of the sum of all paths' weights. An operand of -inf has no say in the gradient."""
NODE_SHARES = Op(
    "trellis_node_shares",
    lambda _, *xs: ((*_batch_of(*xs), *xs[2].shape[-2:]), FLOAT),
    _in_numpy(_node_shares_in_logs),
    batch=_batch,
    masks=True,
    composition=_node_shares_in_logs,
)
"""Its derivative in `nodes`: the share of the sum that passes through each."""
EDGE_SLOPES = Op(
    "trellis_edge_slopes",
    lambda _, *xs: ((*_batch_of(*xs), *xs[1].shape[-3:]), FLOAT),
    _in_numpy(_edge_slopes_in_logs),
    batch=_batch,
    masks=True,
    composition=_edge_slopes_in_logs,
)
"""Its derivative in `edges`, for each case of the batch."""
RESULTS = (LOG_TOTAL, NODE_SHARES, EDGE_SLOPES)


def _batch_last(x: Node, core: int) -> Node:
    """Order the axes as the C function has them: the states, the steps, the batch."""
    own = [*range(x.ndim - core, x.ndim)]
    return rearrange(x, [*own[1:], *own[:1], *range(x.ndim - core)])


def _batch_first(x: Node, core: int) -> Node:
    own = [*range(core)]
    return rearrange(x, [*range(core, x.ndim), *own[-1:], *own[:-1]])


def _shapes_of_results(edges: Node, nodes: Node) -> list[tuple[int, ...]]:
    batch = nodes.static_shape[2:]
    return [batch, nodes.static_shape, (*edges.static_shape[:3], *batch)]


def _passes(_: None, *arrays: np.ndarray) -> np.ndarray:
    given = {variable(None, x.shape): x for x in arrays}
    operands = [_batch_first(x, core) for x, core in zip(given, (1, 3, 2), strict=True)]
    results = [
        _batch_last(op(*operands), core) for op, core in zip(RESULTS, (0, 2, 3), strict=True)
    ]
    return np.concatenate([x.ravel() for x in evaluate(results, given)])


def _passes_site(node: Node) -> CallSite:
    _, edges, nodes = node.inputs
    states, steps, *batch = nodes.static_shape
    series, is_varying = math.prod(batch), edges.static_shape[2] > 1
    is_wide = series >= FEWEST_SERIES_IN_LANES
    rows = 1 + 3 * states + is_varying * states**2
    span = steps * (_MOST_LANES if is_wide else 1) + 24
    passes = math.ceil(series / _MOST_LANES) if is_wide else series
    return CallSite(
        "ppl_trellis_passes",
        "ppl_trellis.h",
        literals=(states, int(is_varying), int(is_wide)),
        sizes=(steps, series, math.prod(edges.static_shape[3:])),
        scratch=rows * span + _MOST_LANES * (4 * states**2 + 6 * states + 1),
        cost=steps * (passes * _MOST_LANES * (3 * states**2 + 30) + 10 * series * rows),
    )


PASSES = Call(
    "trellis_passes",
    lambda _, *xs: ((int(np.sum([math.prod(s) for s in _shapes_of_results(*xs[1:])])),), FLOAT),
    _passes,
    site=_passes_site,
    case_ndim=0,
)
"""All the `RESULTS`, end to end, so that a kernel goes through the trellis once for them."""


def from_passes(node: Node) -> Node | None:
    """Return one of the `RESULTS` as a kernel computes it."""
    if node.is_data:
        return None
    if not node.static_size:
        return zeros(node.shape)
    start, edges, nodes = node.inputs
    batch = _batch_of(start, edges, nodes)
    edge_batch = batch if math.prod(edges.static_shape[:-3]) > 1 else (1,) * len(batch)
    start, edges, nodes = [
        _batch_last(broadcast_to(x, (*cases, *x.shape[-core:])), core)
        for x, cases, core in [(start, batch, 1), (edges, edge_batch, 3), (nodes, batch, 2)]
    ]
    number, shapes = RESULTS.index(node.op), _shapes_of_results(edges, nodes)
    first = int(np.sum([math.prod(shape) for shape in shapes[:number]]))
    part = slice_axis(PASSES(start, edges, nodes), 0, first, node.static_size)
    return _batch_first(reshape(part, shapes[number]), node.ndim - len(batch))
