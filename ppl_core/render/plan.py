"""Cutting a loop program into phases and functions, and placing its buffers in the workspace."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from ppl_core.kernel import SLACK
from ppl_core.loops.ir import Buffer, LoopProgram, Statement, Value, buffers_in, instructions_in
from ppl_core.loops.target import Target

FUNCTION_SIZE = 1200
"""Instructions after which a new function starts, so that compile time grows linearly."""


@dataclass
class Function:
    body: list[Statement] = field(default_factory=list)
    chunk: Value | None = None
    seat: Value | None = None
    size: int = 0
    buffers: dict[Buffer, None] = field(default_factory=dict)


@dataclass
class Phase:
    functions: list[Function]
    chunk_count: int = 1

    @property
    def is_parallel(self) -> bool:
        return self.functions[0].chunk is not None


class Plan:
    def __init__(self, program: LoopProgram, target: Target) -> None:
        self.phases = _phases(program)
        self.sizes = list(program.sizes)
        self.locals: set[Buffer] = set()
        """Small buffers that one function uses, which its compiler can keep in registers."""
        self.offsets: dict[Buffer, int] = {}
        self.offset_slots: dict[Buffer, int] = {}
        """Where in `sizes` an offset is, if other data would change it."""
        self.workspace_size = 0
        lifetimes = _lifetimes(program)
        if target.lanes_are_threads:  # They wait for each other only where they share a buffer.
            lifetimes = dict.fromkeys(lifetimes, range(len(program.steps)))
        self._place_buffers(target.block, lifetimes)

    def _place_buffers(self, block: int, lifetimes: dict[Buffer, range]) -> None:
        users = Counter(b for p in self.phases for f in p.functions for b in f.buffers)
        work = [buffer for buffer in users if buffer.space == "work"]
        self.locals.update(buffer for buffer in work if buffer.is_private)
        scalars = [buffer for buffer in work if buffer.is_fixed and not buffer.is_addressed]
        for buffer in scalars:
            if users[buffer] == 1:
                self.locals.add(buffer)
            else:
                self.offsets[buffer] = self.workspace_size
                self.workspace_size += buffer.size
        first = _rounded_up(self.workspace_size, block)
        alive: list[tuple[int, int, int]] = []
        """The start, the end and the last step of each."""
        for buffer in work:
            if buffer in self.locals or buffer in self.offsets:
                continue
            steps, start = lifetimes[buffer], first
            size = _rounded_up(buffer.size + max(block, SLACK), block)
            alive = sorted(x for x in alive if x[2] >= steps[0])
            for taken, end, _ in alive:
                if start + size <= taken:
                    break
                start = end
            alive.append((start, start + size, steps[-1]))
            self.workspace_size = max(self.workspace_size, start + size)
            self.offsets[buffer], self.offset_slots[buffer] = start, len(self.sizes)
            self.sizes.append(start)


def _rounded_up(size: int, block: int) -> int:
    return -(-size // block) * block


def _lifetimes(program: LoopProgram) -> dict[Buffer, range]:
    """Find the steps from each buffer's first use to its last. Then another can take its place."""
    lifetimes: dict[Buffer, range] = {}
    for number, step in enumerate(program.steps):
        for buffer in buffers_in(step.body):
            first = lifetimes[buffer].start if buffer in lifetimes else number
            lifetimes[buffer] = range(first, number + 1)
    return lifetimes


def _phases(program: LoopProgram) -> list[Phase]:
    phases: list[Phase] = []
    for step in program.steps:
        instructions = list(instructions_in(step.body))
        if step.chunk or not phases or phases[-1].is_parallel:
            phases.append(Phase([Function(chunk=step.chunk, seat=step.seat)], step.chunk_count))
        elif phases[-1].functions[-1].size + len(instructions) > FUNCTION_SIZE:
            phases[-1].functions.append(Function())
        function = phases[-1].functions[-1]
        function.body += step.body
        function.size += len(instructions)
        function.buffers |= dict.fromkeys(buffers_in(step.body))
    return phases or [Phase([Function()])]
