"""The reverse pass of a loop that stops. It costs only the steps that were taken."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from ppl_core import ops
from ppl_core.graph.node import FLOAT, Extent, Node
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import substitute, toposort
from ppl_core.ops.loop import FINAL, HISTORY, LOOP, StoppingLoop, parts_of
from ppl_core.transforms.steps import Cut, Pull, rows_picked, without_unit_axes
from ppl_core.transforms.vectorize import vectorize


def through_stopping_loop(
    node: Node,
    of_histories: Mapping[int, Node],
    of_finals: Mapping[int, Node],
    live: set[Node],
    pull: Pull,
) -> list[tuple[Node, Node]]:
    """Retrace the steps, carrying the adjoint of the state and the gradients of the invariants.

    The cotangent of a row of a large array is recorded instead, and scattered afterwards.
    """
    loop, (count, initials, _) = node.attr, parts_of(node)
    if loop.sums:
        assert not of_histories
        return _through_sums(node, of_finals, live, pull)
    limit, end = ops.extent(count), FINAL(node, attr=len(initials) - 1)
    back, cut = StoppingLoop(not loop.reverse, retraces=loop), Cut(node, live)

    def row(history: Node, shift: bool) -> Node:
        return ops.gather(ops.slice_axis(history, 0, int(shift), limit), [back.step()])

    def before(history: Node) -> Node:
        return row(history, loop.reverse)

    def repeats(k: int, first: Node) -> list[Node]:
        """The cotangents of the rows from `first` on, which all hold one state."""
        return [ops.sum(_rows_from(of_histories[k], first), [0])] if k in of_histories else []

    def last_adjoint(k: int) -> Node:
        parts = [of_finals[k]] if k in of_finals else []
        if not loop.reverse:
            parts += repeats(k, end)
        elif k in of_histories:
            parts.append(ops.take_at(of_histories[k], 0))
        return functools.reduce(ops.add, parts or [ops.zeros(initials[k].shape)])

    seeded = sorted(k for k in {*cut.read, *of_histories, *of_finals} if initials[k].dtype == FLOAT)
    picks = rows_picked(node, live)
    feeds = {x: variable(None, x.shape) for x in cut.of(picks)}
    fed = substitute([cut.body[k] for k in seeded], feeds)
    unknowns = [x for x in toposort(fed, lambda x: x.is_data) if x in cut.invariants]

    starts = [*map(last_adjoint, seeded), *[ops.zeros(x.shape) for x in (*unknowns, *feeds)]]
    carries = [back.carry(number, x) for number, x in enumerate(starts)]
    inputs = [*[cut.states[k] for k in seeded], *unknowns, *feeds.values()]
    pulled = pull(list(zip(fed, carries, strict=False)), inputs)
    indices = list(dict.fromkeys(i for x in picks for i in x.inputs[1:] if i is not loop.step()))
    starts += [ops.zeros(i.shape, i.dtype) for i in indices]
    # What a step has recorded is read, not computed again from states that would have to be kept.
    kept = {k: without_unit_axes(x) for k, x in zip(seeded, fed, strict=True) if k not in cut.read}
    known = {
        x: ops.reshape(row(HISTORY(node, attr=k), not loop.reverse), x.shape)
        for k, x in kept.items()
        if x.inputs
    }
    pulled = substitute(pulled, known | {feed: x for x, feed in feeds.items()}) + cut.of(indices)
    states = [before(HISTORY(node, attr=k)) for k in range(len(initials))]
    pulled = cut.joined(pulled, back.step(), states)
    for i, k in enumerate(seeded):
        if k in of_histories:
            pulled[i] += before(of_histories[k])
    sums = slice(len(seeded), len(seeded) + len(unknowns))
    pulled[sums] = map(ops.add, carries[sums], pulled[sums])
    run = back.run_until(None, limit, starts, pulled, end)

    records = [ops.slice_axis(x, 0, int(loop.reverse), limit) for x in run.histories[sums.stop :]]
    places = dict(zip(indices, records[len(picks) :], strict=True))
    return [
        *zip([initials[k] for k in seeded], run.finals, strict=False),
        *[(initials[k], x) for k in seeded if loop.reverse for x in repeats(k, end + 1)],
        *zip([cut.invariants[x] for x in unknowns], run.finals[sums], strict=True),
        *[
            (x.inputs[0], _scattered(x, places, _rows_below(rows, end), limit, pull))
            for x, rows in zip(picks, records, strict=False)
        ],
    ]


def _through_sums(
    node: Node, of_finals: Mapping[int, Node], live: set[Node], pull: Pull
) -> list[tuple[Node, Node]]:
    """Every term has the cotangent of its total, so the loop can run again, with no history."""
    count, initials, _ = parts_of(node)
    again, cut = StoppingLoop(sums=True), Cut(node, live)
    seeds = {variable(None, x.shape): x for x in of_finals.values()}
    terms = pull(list(zip([cut.body[k] for k in of_finals], seeds, strict=True)), [*cut.invariants])
    kept = [len(initials) - 1]
    while kept != (read := cut.states_under([*terms, *[cut.body[k] for k in kept]])):
        kept = read
    firsts = [*[ops.zeros(x.shape) for x in terms], *[initials[k] for k in kept]]
    carries = [again.carry(number, x) for number, x in enumerate(firsts)]
    states = dict(zip(kept, carries[len(terms) :], strict=True))
    updates = cut.joined(
        [*map(ops.add, carries, terms), *[cut.body[k] for k in kept]],
        again.step(),
        [states.get(k, x) for k, x in enumerate(cut.states)],
    )
    rerun = LOOP(count, *firsts, *substitute(updates, seeds), attr=again)
    return [
        *[(initials[k], x) for k, x in of_finals.items()],
        *[(x, FINAL(rerun, attr=k)) for k, x in enumerate(cut.invariants.values())],
    ]


def _row_numbers(x: Node) -> Node:
    return ops.insert_axes(ops.arange(x.shape[0]), 1, x.ndim - 1)


def _rows_from(x: Node, first: Node) -> Node:
    return ops.where(ops.less(_row_numbers(x), first), 0.0, x)


def _rows_below(x: Node, end: Node) -> Node:
    return ops.where(ops.less(_row_numbers(x), end), x, 0.0)


def _scattered(
    pick: Node, places: Mapping[Node, Node], rows: Node, limit: Extent, pull: Pull
) -> Node:
    """Add up the cotangents of what each step has picked, at the `places` of its indices."""
    table, *indices = stand_ins = [variable(None, x.shape, x.dtype) for x in pick.inputs]
    stacks = {
        stand_in: places[i] if i in places else ops.arange(limit)
        for stand_in, i in zip(indices, pick.inputs[1:], strict=True)
    }
    (picked,) = vectorize([pick.with_inputs(stand_ins)], stacks, limit)
    return pull([(picked, rows)], [table])[0]
