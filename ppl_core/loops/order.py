"""Ordering straight-line code so that few values are alive at once. C compilers keep its order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ppl_core.graph.node import FLOAT
from ppl_core.loops.ir import Instruction, Pointer, Value


def _operands(x: Instruction) -> list[Value]:
    values = [arg.offset if type(arg) is Pointer else arg for arg in x.args]
    return list(dict.fromkeys(value for value in values if type(value) is Value))


def finish_values_early(block: Sequence[Instruction], later: Sequence[Value]) -> list[Instruction]:
    """Move each store, and each last use of a value, up to where its operands are ready.

    No store may change what the block reads. What no store or `later` code needs is dropped.
    """
    users: dict[Value, list[Instruction]] = defaultdict(list, {x: [] for x in later})
    live = []
    for x in reversed(block):
        if x.result is None or x.result in users:
            live.append(x)
            for value in _operands(x):
                users[value].append(x)
    live.reverse()

    # Loads and their addresses wait for no arithmetic, so they can go where they are first needed.
    on_demand: dict[Value, Instruction] = {}
    computed: set[Value] = set()
    for x in live:
        if x.result is None:
            continue
        is_ready = computed.isdisjoint(_operands(x)) and x.result not in later
        if is_ready and (x.op == "load" or x.result.dtype != FLOAT):
            on_demand[x.result] = x
        else:
            computed.add(x.result)
    pending, ordered = set(computed), dict[Instruction, None]()

    def is_due(x: Instruction) -> bool:
        operands = _operands(x)
        is_last = x.result is None or any(v in computed and len(users[v]) == 1 for v in operands)
        return is_last and pending.isdisjoint(operands)

    def place(x: Instruction) -> None:
        for value in _operands(x):
            if value in on_demand:
                place(on_demand.pop(value))
        ordered[x] = None

    for first in [x for x in live if x.result not in on_demand]:
        stack = [first]
        while stack:
            x = stack.pop()
            if x in ordered or not (x is first or is_due(x)):
                continue
            place(x)
            for value in _operands(x):
                users[value].remove(x)
                stack += users[value] if len(users[value]) == 1 else ()
            if x.result:
                pending.remove(x.result)
                stack += users[x.result]
    return list(ordered)
