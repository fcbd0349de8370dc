"""The renderer's CUDA dialect, in which a warp runs a function and each lane is a thread.

`ppl_lanes_cuda.h` does most of the work. What is left is where values live, and who stores them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ppl_core import ops
from ppl_core.graph.node import FLOAT
from ppl_core.loops.ir import (
    Buffer,
    For,
    Instruction,
    Pointer,
    Statement,
    Value,
    buffers_in,
    instructions_in,
)
from ppl_core.loops.target import CUDA
from ppl_core.render.plan import Function, Plan
from ppl_core.render.source import ARGUMENTS, PARAMETERS, FunctionText, render_functions

MOST_UNROLLED = 800
"""Operations. Only unrolled loops keep a thread's arrays, and its row of data, in registers."""
_SHORT_LOOP = 40


def _is_scalar_store(instruction: Instruction) -> bool:
    return instruction.op == "store" and not instruction.args[1].is_vector


def _pointers(instruction: Instruction) -> list[Pointer]:
    return [x for x in instruction.args if isinstance(x, Pointer)]


def _unrolled_size(loop: For) -> float | None:
    """The size of a loop written out in full, if that is possible and worth it."""
    if loop.kind == "lanes" or loop.start.literal is None or loop.stop.literal is None:
        return None
    if not any(buffer.is_private or buffer.row_size for buffer in buffers_in(loop.body)):
        return None
    size = (loop.stop.literal - loop.start.literal) * _size(loop.body)
    return size if size <= MOST_UNROLLED else None


def _size(body: Sequence[Statement]) -> float:
    return sum(
        (_unrolled_size(x) or _size(x.body) + _SHORT_LOOP)
        if isinstance(x, For)
        else (x.op.cost if isinstance(x.op, ops.Elementwise) else 1)
        for x in body
    )


def _unrolling(loop: For) -> str:
    if _unrolled_size(loop):
        return "#pragma unroll"
    # Unrolling lets loads overlap, but none can pass a store.
    stores = any(x.result is None and _pointers(x) for x in instructions_in(loop.body))
    return f"#pragma unroll {1 if stores or _size(loop.body) > _SHORT_LOOP else 4}"


class _CudaText(FunctionText):
    def render(self, name: str, function: Function) -> Iterator[str]:
        others = [x for x in instructions_in(function.body) if not _is_scalar_store(x)]
        self._used_by_all = {pointer.buffer for x in others for pointer in _pointers(x)}
        return super().render(name, function)

    def _declare(self, buffer: Buffer) -> str:
        if buffer.is_private:
            size = max(buffer.size // CUDA.block, 1)
            return f"{self._element_type(buffer)} {self._name(buffer, 'own')}[{size}];"
        return super()._declare(buffer)

    def _start(self, buffer: Buffer) -> str:
        return f"ppl_global({super()._start(buffer)})"

    def _block(self, body: Sequence[Statement], indent: str) -> Iterator[str]:
        for statement in body:
            if not isinstance(statement, For):
                yield from super()._block([statement], indent)
                continue
            yield indent + _unrolling(statement)
            lines = super()._block([statement], indent)
            yield next(lines)
            yield from (f"{indent}  {line}" for line in self._prefetches(statement))
            yield from lines

    def _prefetches(self, loop: For) -> Iterator[str]:
        """Few warps fit beside one with many accumulators: too few to keep the memory busy."""
        if "chunk" not in self.names.values() or loop.kind != "lanes":
            return
        row_sizes = {}
        for instruction in instructions_in(loop.body):
            for buffer, offset in _pointers(instruction) if instruction.op == "load" else ():
                if buffer.space == "array" and (buffer.row_size or offset is loop.index):
                    row_sizes[buffer] = buffer.row_size or 1
        if max(row_sizes.values(), default=0) < 8:
            return
        # This also keeps the compiler from holding every coefficient in a register.
        yield "ppl_wait_for_lanes();"
        row = f"({self.names[loop.index]} + PPL_LANES)"
        for buffer, size in row_sizes.items():
            arguments = f"{self.names[buffer]} + {row} * {size}, {8 * size} * PPL_LANES"
            yield f"if ({row} < {self._operand(loop.stop)}) ppl_prefetch({arguments});"

    def _expression(self, instruction: Instruction) -> str:
        op, args = instruction.op, instruction.args
        if op == "any":
            return f"ppl_in_any_lane({self._operand(args[0])})"
        if op in ("load", "store") and args[0].buffer.is_private:
            element = f"{self.names[args[0].buffer]}[{self._operand(args[0].offset)} / PPL_LANES]"
            return element if op == "load" else f"{element} = {self._operand(args[1])}"
        if _is_scalar_store(instruction) and args[0].buffer not in self.plan.locals:
            if args[0].buffer not in self._used_by_all:  # The warp waits as the function ends.
                return f"if (ppl_lane() == 0) {super()._expression(instruction)}"
            function = "ppl_store" if args[0].buffer.dtype == FLOAT else "ppl_istore"
            return f"{function}({', '.join(map(self._operand, args))})"
        return super()._expression(instruction)

    def _call(self, site: ops.CallSite, first_routine: int, *operands: Value | Pointer) -> str:
        self.headers["ppl_calls_cuda.h"] = None
        call = self._invocation(site, first_routine, operands)
        return f"PPL_ON_ONE_LANE(status |= ppl_one_lane::{call})"


def in_namespace(name: str, source: str) -> str:
    """Let a kernel share a translation unit with others."""
    includes, functions = source.split("\n\n", 1)
    return f"{includes}\nnamespace {name} {{\n{functions}}}\n"


def render_cuda(plan: Plan) -> str:
    """Return device functions for a whole warp to call. All its lanes get the same status."""
    functions, names = render_functions(plan, _CudaText)
    cases = []
    for number, (phase, parts) in enumerate(zip(plan.phases, names, strict=True)):
        arguments = ARGUMENTS + ", chunk" * phase.is_parallel
        cases.append(f"  if (phase == {number}) {{")
        for name in parts:
            cases += [f"    status |= {name}({arguments});", "    ppl_wait_for_lanes();"]
        cases.append("  }")
    return "\n".join(
        [
            functions,
            f"PPL_INLINE int ppl_run_chunk({PARAMETERS},",
            "                             ppl_int phase, ppl_int chunk) {",
            "  int status = PPL_OK;",
            "  ppl_wait_for_lanes();",
            *cases,
            "  return ppl_in_any_lane(status & PPL_BAD_INDEX) ? PPL_BAD_INDEX : PPL_OK;\n}\n",
            f"PPL_INLINE int ppl_run_phases({PARAMETERS}) {{",
            "  int status = PPL_OK;",
            "  #pragma unroll 1",
            "  for (ppl_int phase = 0; phase < kernel->phase_count; phase++) {",
            "    #pragma unroll 1",
            "    for (ppl_int chunk = 0; chunk < kernel->chunk_counts[phase]; chunk++)",
            f"      status |= ppl_run_chunk({ARGUMENTS}, phase, chunk);",
            "  }",
            "  return status;\n}\n",
        ]
    )
