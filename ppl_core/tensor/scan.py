"""Recurrences, with PyTensor's signature, on the one native loop."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ppl_core import ops
from ppl_core.graph.extents import current, current_shape, is_same
from ppl_core.graph.node import BOOL, FLOAT, INT, Extent, Node, ShapeError
from ppl_core.graph.walk import describe, substitute
from ppl_core.ops.trimmed import steps_taken, trim
from ppl_core.tensor.convert import as_integer, as_tensor, holds_tensor, is_sparse, smaller
from ppl_core.tensor.values import random_leaves
from ppl_core.transforms.steps import products_to_record
from ppl_core.transforms.vectorize import vectorize

_WIDTHS = (BOOL, INT, FLOAT)


@dataclass
class _State:
    """An output that later steps read."""

    past: list[Node]
    """Its values before the first step, the latest first."""
    taps: list[int]


class until:
    """Returned last by the step of a `scan`, it makes this step the last if `condition` holds."""

    def __init__(self, condition: Any) -> None:
        self.condition = as_tensor(condition, dtype=BOOL)
        if self.condition.ndim:
            raise ShapeError(
                f"`until` needs one truth value, but {describe(self.condition)} has shape "
                f"{current_shape(self.condition)}: use `.all()` or `.any()`"
            )


class Body(NamedTuple):
    """What one call of the user's step built."""

    loop: ops.Loop
    steps: Extent
    tapes: dict[Node, Node]
    """From each row that the step reads to its sequence."""
    states: dict[Node, tuple[Node, Node]]
    """From each carry to its initial and its next value."""
    outputs: list[Node]


def scan(
    fn: Callable[..., Any],
    sequences: Any = None,
    outputs_info: Any = None,
    non_sequences: Any = None,
    n_steps: Any = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    mode: Any = None,
    name: str | None = None,
    profile: bool = False,
    allow_gc: bool | None = None,
    strict: bool = False,
    return_list: bool = False,
    return_updates: bool = True,
) -> Any:
    """Run `fn(*rows of sequences, *earlier outputs, *non_sequences)` for each step.

    Each output gains a first axis, of steps. `outputs_info` has an entry for each: its initial
    value, `dict(initial=, taps=)` to look further back, or None if no step reads it. The result is
    `(outputs, {})`, or just the outputs with `return_updates=False`. `mode`, `name`, `profile`,
    `allow_gc` and `strict` do not affect values, and are ignored.

    A step may return `until(condition)` after its outputs, which then end with the first step in
    which it holds. A random variable that the step makes is drawn anew at each step.
    """
    if truncate_gradient != -1:
        raise NotImplementedError(
            "`scan` always gives the whole gradient: drop `truncate_gradient`"
        )
    tapes = [tape for entry in _listed(sequences) for tape in _tapes(entry, go_backwards)]
    steps = _count_steps(tapes, n_steps)
    tapes = [x if is_same(x.shape[0], steps) else ops.slice_axis(x, 0, 0, steps) for x in tapes]
    states = [_state(entry) for entry in _listed(outputs_info)]
    fixed = [x if is_sparse(x) else as_tensor(x) for x in _listed(non_sequences)]

    loop = ops.Loop()
    rows = [ops.gather(tape, [loop.step()]) for tape in tapes]
    while True:
        carries = _carries(loop, states)
        earlier = [carries[k][-tap - 1] for k, s in enumerate(states) if s for tap in s.taps]
        outputs, condition = _read_step(fn(*rows, *earlier, *fixed))
        if states and len(outputs) != len(states):
            raise ValueError(
                f"the step returns {len(outputs)} outputs, but `outputs_info` has {len(states)} "
                "entries; give None for an output that no step reads"
            )
        if not _widen(states, outputs):
            break

    body = Body(loop, steps, dict(zip(rows, tapes, strict=True)), {}, outputs)
    for number, state in enumerate(states):
        if state:
            updates = [outputs[number], *carries[number][:-1]]
            pairs = zip(state.past, updates, strict=True)
            body.states.update(zip(carries[number], pairs, strict=True))
            _check_shape(outputs[number], state.past[0], number)
    computed = outputs if condition is None else [*outputs, condition]
    if random := [x for x in random_leaves(computed) if x.name is None]:
        if condition is not None:
            raise NotImplementedError(
                "a `scan` with `until` cannot make random variables: make one for all the steps "
                "outside it, and pass that as a sequence"
            )
        body = random[0].attr.draw_ahead(body, _read_step(fn(*rows, *earlier, *fixed))[0])

    outputs = [
        _like(x, state.past[0]) if state else x
        for x, state in itertools.zip_longest(body.outputs, states)
    ]
    results = _run(body, outputs) if condition is None else _run_until(condition, body, outputs)
    result = results if return_list or len(results) != 1 else results[0]
    return (result, {}) if return_updates else result


def _initials_and_updates(body: Body) -> tuple[list[Node], list[Node]]:
    pairs = body.states.values()
    return [initial for initial, _ in pairs], [_like(update, initial) for initial, update in pairs]


def _run(body: Body, outputs: Sequence[Node]) -> list[Node]:
    loop, steps, (initials, updates) = body.loop, body.steps, _initials_and_updates(body)
    products = products_to_record(loop, updates)
    initials, updates = initials + [ops.zeros(x.shape) for x in products], updates + products
    histories = loop.run(steps, initials, updates) if initials else []

    # All else is computed after the loop, for every step at once.
    stacks = {loop.step(): ops.arange(steps)} | body.tapes
    for update, history in zip(updates, histories, strict=True):
        if loop in update.loops:
            stacks.setdefault(update, ops.slice_axis(history, 0, 1, steps))
    for carry, history in zip(body.states, histories, strict=False):
        stacks[carry] = ops.slice_axis(history, 0, 0, steps)
    return vectorize(outputs, stacks, steps)


def _run_until(condition: Node, body: Body, outputs: Sequence[Node]) -> list[Node]:
    """Every output is a state, so that nothing is computed for a step that is not taken."""
    initials, updates = _initials_and_updates(body)
    recorded = list(dict.fromkeys(x for x in outputs if x not in updates))
    initials, updates = (
        initials + [ops.zeros(x.shape, x.dtype) for x in recorded],
        updates + recorded,
    )
    loop = ops.StoppingLoop()
    leaves = {x: loop.carry(x.attr.number, first) for x, (first, _) in body.states.items()}
    condition, *moved = substitute([condition, *updates], leaves | {body.loop.step(): loop.step()})
    run = loop.run_until(condition, body.steps, initials, moved)
    count, histories = (
        steps_taken(run.end, body.steps),
        [run.histories[updates.index(x)] for x in outputs],
    )
    return [trim(ops.slice_axis(x, 0, 1, body.steps), count) for x in histories]


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _taps_of(entry: Mapping[str, Any], keys: set[str], default: int) -> list[int]:
    if not set(entry) <= keys:
        raise ValueError(f"expected the keys {sorted(keys)}, got {sorted(entry)}")
    taps = entry.get("taps")
    return [int(tap) for tap in (taps if isinstance(taps, Iterable) else _listed(taps))] or [
        default
    ]


def _tapes(entry: Any, backwards: bool) -> list[Node]:
    """Shift a sequence once for each of its taps."""
    entry = entry if isinstance(entry, Mapping) else {"input": entry}
    taps, x = _taps_of(entry, {"input", "taps"}, 0), as_tensor(entry["input"])
    if not x.ndim:
        raise ShapeError(
            f"a sequence needs an axis to step along, but {describe(x)} is a scalar; "
            "a list holds several sequences, so give one sequence as an array"
        )
    low, high = min(0, *taps), max(0, *taps)
    tapes = [x] if taps == [0] else [x[tap - low : (tap - high) or None] for tap in taps]
    return [tape[::-1] for tape in tapes] if backwards else tapes


def _count_steps(tapes: Sequence[Node], n_steps: Any) -> Extent:
    if n_steps is None:
        if not tapes:
            raise ValueError("`scan` needs `sequences` or `n_steps`")
        return functools.reduce(smaller, [tape.shape[0] for tape in tapes])
    steps = as_integer(n_steps, "`n_steps`")
    wanted = current(steps)
    if wanted is not None and wanted < 0:
        raise ValueError(f"`n_steps` cannot be negative, got {wanted}; see `go_backwards`")
    for tape in tapes:
        length = current(tape.shape[0])
        if wanted is not None and length is not None and length < wanted:
            raise ShapeError(f"{describe(tape)} has only {length} rows for {wanted} steps")
    return steps


def _state(entry: Any) -> _State | None:
    entry = entry if isinstance(entry, Mapping) else {"initial": entry}
    taps = _taps_of(entry, {"initial", "taps"}, -1)
    if entry.get("initial") is None:
        if entry.get("taps"):
            raise ValueError("an output with `taps` needs an `initial` value")
        return None
    initial, depth = as_tensor(entry["initial"]), -min(taps)
    if max(taps) >= 0:
        raise ValueError(f"the taps of an output must be negative, got {taps}")
    if taps == [-1]:
        return _State([initial], taps)
    if not initial.ndim or current(initial.shape[0]) not in (depth, None):
        raise ShapeError(
            f"the taps {taps} need an initial value with {depth} rows, the oldest first, "
            f"but {describe(initial)} has shape {current_shape(initial)}"
        )
    return _State([ops.take_at(initial, row) for row in reversed(range(depth))], taps)


def _carries(loop: ops.Loop, states: Sequence[_State | None]) -> list[list[Node]]:
    numbers = iter(range(sum(len(state.past) for state in states if state)))
    return [[loop.carry(next(numbers), x) for x in state.past] if state else [] for state in states]


def _read_step(returned: Any) -> tuple[list[Node], Node | None]:
    """Find the outputs and the condition. In PyTensor's style there may be empty updates too."""
    parts = _listed(returned)
    condition = parts.pop().condition if parts and isinstance(parts[-1], until) else None
    if any(isinstance(part, Mapping) and part for part in parts):
        raise NotImplementedError("a `scan` step cannot update variables: return them as outputs")
    kept = [part for part in parts if not isinstance(part, Mapping)]
    if len(kept) == 1 and isinstance(kept[0], list | tuple) and holds_tensor(kept[0]):
        kept = list(kept[0])
    if not kept:
        raise ValueError("the step of a `scan` must return at least one output")
    if any(isinstance(part, until) for part in kept):
        raise ValueError("`until` must come last in what the step of a `scan` returns")
    return [as_tensor(part) for part in kept], condition


def _widen(states: Sequence[_State | None], outputs: Sequence[Node]) -> bool:
    """Let an initial 0 become 0.0 if the step makes floats of it. Say whether any state changed."""
    changed = False
    for state, output in zip(states, outputs, strict=False):
        if state and _WIDTHS.index(output.dtype) > _WIDTHS.index(state.past[0].dtype):
            state.past, changed = [ops.cast(x, output.dtype) for x in state.past], True
    return changed


def _check_shape(output: Node, initial: Node, number: int) -> None:
    have, want = current_shape(output), current_shape(initial)
    pairs = zip(have, want, strict=False)
    if len(have) != len(want) or any(a != b and None not in (a, b) for a, b in pairs):
        raise ShapeError(
            f"output {number} of the step has shape {have}, "
            f"but its initial value, {describe(initial)}, has shape {want}"
        )


def _like(output: Node, initial: Node) -> Node:
    return ops.reshape(ops.cast(output, initial.dtype), initial.shape)
