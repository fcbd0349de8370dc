"""Reverse-mode differentiation of a graph."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, scalar_of
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import substitute, toposort
from ppl_core.ops.axes import LABEL
from ppl_core.ops.elementwise import Elementwise
from ppl_core.ops.loop import HISTORY, Loop, invariants_of, parts_of
from ppl_core.ops.shape import BROADCAST
from ppl_core.transforms.vectorize import vectorize

Pairs = Iterable[tuple[Node, Node | None]]


def gradient(cost: Node, wrt: Sequence[Node]) -> list[Node]:
    """Differentiate the scalar `cost` as it is written."""
    return backpropagate([(cost, ops.as_float(1.0))], wrt)


def backpropagate(
    seeds: Sequence[tuple[Node, Node]], wrt: Sequence[Node], masked: bool = False
) -> list[Node]:
    """Pull the cotangents in `seeds`, pairs of an output and its cotangent, back to `wrt`.

    A cotangent is `masked` when some elements may be zero because nothing used them, as in the
    branch of a switch that is not taken. Such a zero stays zero, even through a NaN derivative.
    """
    order = toposort([output for output, _ in seeds], lambda x: x.is_data)
    live = _dependants(order, wrt)
    parts: dict[Node, list[Node]] = defaultdict(list)
    unmasked: set[Node] = set()
    histories: dict[Node, dict[int, Node]] = defaultdict(dict)
    totals: dict[Node, Node] = {}

    def receive(pairs: Pairs, masked: bool) -> None:
        for node, cotangent in pairs:
            if cotangent is not None and node in live and node.dtype == FLOAT:
                parts[node].append(cotangent)
                if not masked:
                    unmasked.add(node)

    receive(seeds, masked)
    for node in reversed(order):
        if node in histories:
            receive(_through_loop(node, histories[node], live), masked=True)
        if node not in parts:
            continue
        total = totals[node] = functools.reduce(ops.add, parts.pop(node))
        if node.op is HISTORY:
            histories[node.inputs[0]][node.attr] = total
        elif not live.isdisjoint(node.inputs):
            is_masked = node not in unmasked
            receive(_through(node, total, is_masked, live), is_masked or node.op.masks)
    return [totals[x] if x in totals else ops.zeros(x.shape) for x in wrt]


def _dependants(order: Sequence[Node], wrt: Sequence[Node]) -> set[Node]:
    live = set(wrt)
    for node in order:
        if node.op is not ops.STOP_GRADIENT and not live.isdisjoint(node.inputs):
            live.add(node)
    return live


def _through(node: Node, cotangent: Node, masked: bool, live: set[Node]) -> Pairs:
    op = node.op
    if isinstance(op, Elementwise):
        scale = ops.mul0 if masked else ops.multiply
        pulled = op.gradient(node, cotangent) if op.gradient else None
        if pulled is None:
            partials = op.derivatives(node)
            pulled = [
                scale(cotangent, d) if d is not None and x in live else None
                for x, d in zip(node.inputs, partials, strict=True)
            ]
            if (op is ops.sqrt or op is ops.power) and (steep := pulled[0]) is not None:
                pulled[0] = _unless_pinned(node.inputs[0], steep, live)
        return [
            (x, ops.sum_to(g, x.shape))
            for x, g in zip(node.inputs, pulled, strict=True)
            if g is not None and x in live
        ]
    if op is BROADCAST:
        return [(node.inputs[0], ops.sum_to(cotangent, node.inputs[0].shape))]
    if op.gradient is None and op.composition is None:
        raise NotImplementedError(f"`{op.name}` has no gradient")
    rule = op.gradient or _through_composition
    if not masked:
        return zip(node.inputs, rule(node, cotangent), strict=False)
    is_product = op.bilinear
    source = node.with_inputs([_finite(x) for x in node.inputs]) if is_product else node
    pulled = rule(source, cotangent)
    if isinstance(op, ops.Call) and op.case_ndim and not is_product:
        leading = max(node.ndim - op.case_ndim, 0)
        used = ops.any(ops.not_equal(cotangent, 0.0), range(leading, node.ndim))
        pulled = [
            None
            if g is None
            else ops.where(ops.insert_axes(used, leading, g.ndim - leading), g, 0.0)
            for g in pulled
        ]
    return zip(node.inputs, pulled, strict=False)


def _through_composition(node: Node, cotangent: Node) -> Sequence[Node | None]:
    assert node.op.composition
    given = [*node.inputs, cotangent]
    *inputs, seed = stand_ins = [variable(None, x.shape) for x in given]
    pulled = backpropagate([(node.op.composition(*inputs), seed)], inputs)
    return substitute(pulled, dict(zip(stand_ins, given, strict=True)))


def _unless_pinned(base: Node, cotangent: Node, live: set[Node]) -> Node:
    """A root is infinitely steep at 0, but `dose / k` stays at 0 where the dose is 0."""
    pending, seen = [base], {base}
    while pending:
        x = pending.pop()
        if x not in live:
            if not scalar_of(x):
                cotangent = ops.where(ops.not_equal(x, 0.0), cotangent, 0.0)
        elif x.op in (ops.multiply, ops.divide, LABEL):
            factors = x.inputs if x.op is ops.multiply else x.inputs[:1]
            pending += [factor for factor in factors if factor not in seen]
            seen.update(factors)
    return cotangent


def _finite(x: Node) -> Node:
    """Zero the NaNs of a factor: every product they reach is NaN, so only unused ones matter."""
    return ops.where(ops.isfinite(x), x, 0.0)


def _through_loop(node: Node, cotangents: dict[int, Node], live: set[Node]) -> Pairs:
    """Run the adjoint of the state in the other direction, then do all else for all steps at once.

    Only the adjoint is sequential. Its coefficients come from the stored history, so they can be
    hoisted out of the loop and vectorised over steps, like the gradients of the invariants.
    """
    loop: Loop = node.attr
    count, initials, updates = parts_of(node)
    steps = ops.extent(count)
    # The body is cut off from its surroundings, so that no gradient is counted twice.
    invariants = [x for x in invariants_of(node) if x in live and x.dtype == FLOAT]
    stand_ins = [variable(None, x.shape) for x in invariants]
    states = [variable(None, x.shape, x.dtype) for x in initials]
    step = variable(None, (), count.dtype)
    cut = dict(zip(invariants, stand_ins, strict=True)) | {loop.step(): step}
    cut |= {carry: states[carry.attr.number] for carry in loop.carries_in(updates)}
    body = substitute(updates, cut)
    restore = dict(zip(stand_ins, invariants, strict=True))

    before, after = (1, 0) if loop.reverse else (0, 1)
    tapes = [ops.slice_axis(HISTORY(node, attr=k), 0, before, steps) for k in range(len(states))]
    floats = [k for k, x in enumerate(initials) if x.dtype == FLOAT]

    back = Loop(reverse=not loop.reverse)
    adjoints = [back.carry(i, initials[k]) for i, k in enumerate(floats)]
    seeds = [(body[k], adjoint) for k, adjoint in zip(floats, adjoints, strict=True)]
    pulled = backpropagate(seeds, [states[k] for k in floats], masked=True)
    rows = {x: ops.gather(tape, [back.step()]) for x, tape in zip(states, tapes, strict=True)}
    pulled = substitute(pulled, rows | restore | {step: back.step()})
    starts = []
    for i, k in enumerate(floats):
        if k in cotangents:
            direct = ops.slice_axis(cotangents[k], 0, before, steps)
            pulled[i] += ops.gather(direct, [back.step()])
            starts.append(ops.take_at(cotangents[k], 0 if loop.reverse else steps))
        else:
            starts.append(ops.zeros(initials[k].shape))
    adjoint_histories = back.run(steps, starts, pulled)

    held = [variable(None, tape.shape, tape.dtype) for tape in tapes]
    stacks = dict(zip(states, held, strict=True)) | {step: ops.arange(steps)}
    all_steps = vectorize([body[k] for k in floats], stacks, steps)
    arriving = [variable(None, x.shape) for x in all_steps]
    gradients = backpropagate(list(zip(all_steps, arriving, strict=True)), stand_ins, masked=True)
    restore |= dict(zip(held, tapes, strict=True))
    for x, history in zip(arriving, adjoint_histories, strict=True):
        restore[x] = ops.slice_axis(history, 0, after, steps)

    first = steps if loop.reverse else 0
    return [
        *[(initials[k], ops.take_at(h, first)) for k, h in zip(floats, adjoint_histories)],  # noqa: B905
        *zip(invariants, substitute(gradients, restore), strict=True),
    ]
