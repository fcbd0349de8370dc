"""Cutting a loop program into phases and functions, and placing its buffers in the workspace."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from ppl_core.kernel import SLACK
from ppl_core.loops.ir import Buffer, LoopProgram, Statement, Value, buffers_in, instructions_in

FUNCTION_SIZE = 1200
"""Instructions after which a new function starts, so that compile time grows linearly."""


@dataclass
class Function:
    body: list[Statement] = field(default_factory=list)
    chunk: Value | None = None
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
    def __init__(self, program: LoopProgram, block: int) -> None:
        self.phases = _phases(program)
        self.sizes = list(program.sizes)
        self.locals: set[Buffer] = set()
        """Small buffers that one function uses, which its compiler can keep in registers."""
        self.offsets: dict[Buffer, int] = {}
        self.offset_slots: dict[Buffer, int] = {}
        """Where in `sizes` an offset is, if other data would change it."""
        self.workspace_size = 0
        self._place_buffers(block)

    def _place_buffers(self, block: int) -> None:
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
        for buffer in work:
            if buffer not in self.locals and buffer not in self.offsets:
                self.offsets[buffer] = -(-self.workspace_size // block) * block
                self.workspace_size = self.offsets[buffer] + buffer.size + max(block, SLACK)
                self.offset_slots[buffer] = len(self.sizes)
                self.sizes.append(self.offsets[buffer])


def _phases(program: LoopProgram) -> list[Phase]:
    phases: list[Phase] = []
    for step in program.steps:
        instructions = list(instructions_in(step.body))
        if step.chunk or not phases or phases[-1].is_parallel:
            phases.append(Phase([Function(chunk=step.chunk)], step.chunk_count))
        elif phases[-1].functions[-1].size + len(instructions) > FUNCTION_SIZE:
            phases[-1].functions.append(Function())
        function = phases[-1].functions[-1]
        function.body += step.body
        function.size += len(instructions)
        function.buffers |= dict.fromkeys(buffers_in(step.body))
    return phases or [Phase([Function()])]
