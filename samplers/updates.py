"""Changing a chain's run-time inputs between its transitions, as Gibbs and slice steps do."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ppl_core.kernel import Kernel, LoadedKernel, address_of, aligned_zeros
from samplers.job import BLOCK_METHODS, MAX_FRAME_DIMENSION, BlockStep, Job, Update
from samplers.library import load_unit, prefetch_unit, record, structs

_UNIT, _BLOCKS_UNIT = "driver/updates.c", "driver/blocks.c"
Pointer = Callable[[np.ndarray], int]
"""Gives an array's address, and keeps the array alive."""
_DENSITIES_PER_ELEMENT = 3


def prefetch(blocks: bool = False) -> None:
    prefetch_unit(_UNIT)
    if blocks:
        prefetch_unit(_BLOCKS_UNIT)


def _io_size(kernel: Kernel) -> int:
    return len(kernel.inputs) + len(kernel.outputs)


def _size(job: Job, inputs: Sequence[int]) -> int:
    return sum(job.density.inputs[1 + k].size for k in inputs)


def _starts(job: Job, update: Update | BlockStep, kernel: Kernel) -> np.ndarray:
    """Return where each part of a chain's memory for an update starts, and where the last ends."""
    if isinstance(update, BlockStep):  # as blocks.c lists them
        calls = [update.calls.workspace_size, _io_size(update.calls)] if update.calls else [0, 0]
        own = [*calls, *[_size(job, update.targets)] * 2, _size(job, update.results), 2]
    else:
        own = [spec.size for spec in (*kernel.inputs[-3:], *kernel.outputs)]
    sizes = [kernel.workspace_size, _io_size(kernel), *own]
    return np.cumsum([0, *[(size + 15) // 8 * 8 for size in sizes]])


def size_for_a_chain(job: Job) -> int:
    return sum(int(_starts(job, x, x.kernel)[-1]) for x in job.updates if x.kernel)


class LoadedUpdates:
    """A job's updates, compiled for this CPU."""

    def __init__(self, job: Job) -> None:
        self._job = job
        kernels = [*[x.kernel for x in job.updates], *[x.calls for x in job.block_steps]]
        self._loaded = {kernel: kernel.load() for kernel in kernels if kernel}
        self.kernels: list[LoadedKernel] = list(self._loaded.values())
        self._library = load_unit(_UNIT)
        self._blocks_library = load_unit(_BLOCKS_UNIT) if job.block_steps else None

    def run_fields(self, chains: int, pointer: Pointer) -> dict[str, float]:
        """Return their fields of `ppl_run`, with memory for `chains`."""
        table, cost = np.zeros(len(self._job.updates), structs()["update"]), 0.0
        for row, update in zip(table, self._job.updates, strict=True):
            row["targets"] = pointer(np.array(update.targets, np.int64))
            if (kernel := update.kernel) is None:
                continue
            if isinstance(update, BlockStep):
                row["block"] = self._block(update, pointer)
                each = kernel.cost + (update.calls.cost if update.calls else 0)
                cost += _DENSITIES_PER_ELEMENT * _size(self._job, update.targets) * each
            else:
                row["rounds"], row["noise_size"] = update.rounds, kernel.inputs[-3].size
                cost += update.rounds * kernel.cost
            starts = _starts(self._job, update, kernel)
            memory = aligned_zeros(chains * int(starts[-1]))
            pointer(memory)
            row["kernel"], row["target_count"] = self._loaded[kernel].address, len(update.targets)
            row["memory"], row["chain_size"] = address_of(memory), starts[-1]
            row["starts"] = pointer(starts[1:])
        return {
            "apply_updates": self._library.address("ppl_apply_updates"),
            "updates": pointer(table),
            "update_count": len(table),
            "updates_cost": cost,
        }

    def _block(self, step: BlockStep, pointer: Pointer) -> int:
        assert self._blocks_library
        dimension = _size(self._job, step.targets)
        block = record(
            "block",
            step=self._blocks_library.address("ppl_step_block"),
            method=BLOCK_METHODS.index(step.method),
            dimension=dimension,
            has_frame=dimension <= MAX_FRAME_DIMENSION,
            tuning=step.tuning,
            calls=self._loaded[step.calls].address if step.calls else 0,
            result_count=len(step.results),
            results=pointer(np.array(step.results, np.int64)),
            is_whole=step.is_whole,
        )
        return pointer(block)
