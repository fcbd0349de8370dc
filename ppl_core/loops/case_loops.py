"""The loop that runs a program for each case, and its chunks if there are many."""

from __future__ import annotations

from collections.abc import Sequence

from ppl_core import ops
from ppl_core.graph.node import INT, Node
from ppl_core.loops.builder import Builder
from ppl_core.loops.cases import Cases
from ppl_core.loops.groups import CHUNK_COST, MIN_CHUNKS
from ppl_core.loops.ir import Pointer, Step, Value
from ppl_core.loops.memory import Memory

MOST_CHUNKS = 256


def in_chunks(node: Node, site: ops.CaseSite, b: Builder, memory: Memory) -> Step | None:
    """Return a parallel step for `b` to fill, if the cases are many and costly."""
    count = min(node.static_shape[0] // memory.block, int(site.cost // CHUNK_COST), MOST_CHUNKS)
    if not site.splits or count < MIN_CHUNKS:
        return None
    chunk = Value(INT)
    return Step(b.body, chunk, count, chunk if memory.target.lanes_are_threads else Value(INT))


def emit_cases(
    node: Node,
    site: ops.CaseSite,
    arrays: Sequence[Pointer],
    b: Builder,
    memory: Memory,
    step: Step | None = None,
) -> None:
    """`arrays` are the result and the operands. With a parallel `step`, run one chunk."""
    count = node.static_shape[0]
    start, stop = b.literal(0), b.size(count, node)
    if step and step.chunk:
        blocks = -(-count // (memory.block * step.chunk_count))
        length = b.size(blocks * memory.block, step.chunk)
        start = b.apply(ops.multiply, step.chunk, length)
        stop = b.apply(ops.minimum, b.apply(ops.add, start, length), stop)
    with b.loop(start, stop, "lanes") as first:
        cases = Cases(b, memory, first, stop, count)
        cases.seat = (step.seat, step.chunk_count) if step and step.seat else None
        operands = [cases.operand(*pair) for pair in zip(arrays[1:], node.inputs, strict=True)]
        site.write(cases, cases.operand(arrays[0], node, is_written=True), operands)
