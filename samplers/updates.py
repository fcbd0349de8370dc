"""Changing a chain's run-time inputs between its transitions, as Gibbs steps do."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ppl_core.kernel import LoadedKernel, address_of, aligned_zeros
from samplers.job import Update
from samplers.library import load_unit, prefetch_unit, structs

_UNIT = "driver/updates.c"


def prefetch() -> None:
    prefetch_unit(_UNIT)


class LoadedUpdates:
    """Updates compiled for this CPU."""

    def __init__(self, updates: Sequence[Update]) -> None:
        self._updates = updates
        self._kernels = [update.kernel.load() if update.kernel else None for update in updates]
        self.kernels: list[LoadedKernel] = [kernel for kernel in self._kernels if kernel]
        self._library = load_unit(_UNIT)

    def run_fields(self, chains: int, pointer: Callable[[np.ndarray], int]) -> dict[str, float]:
        """Return their fields of `ppl_run`, with memory for `chains` that `pointer` keeps alive."""
        table = np.zeros(len(self._updates), structs()["update"])
        for row, update, loaded in zip(table, self._updates, self._kernels, strict=True):
            row["targets"] = pointer(np.array(update.targets, np.int64))
            if loaded is None:
                continue
            kernel = loaded.kernel
            specs = [*kernel.inputs[-3:], *kernel.outputs]
            io_size = len(kernel.inputs) + len(kernel.outputs)
            sizes = [kernel.workspace_size, io_size, *[spec.size for spec in specs]]
            starts = np.cumsum([0, *[(size + 15) // 8 * 8 for size in sizes]])
            memory = aligned_zeros(chains * int(starts[-1]))
            pointer(memory)
            row["kernel"], row["rounds"] = loaded.address, update.rounds
            row["target_count"], row["noise_size"] = len(update.targets), specs[0].size
            row["memory"], row["chain_size"] = address_of(memory), starts[-1]
            row["starts"] = pointer(starts[1:])
        return {
            "apply_updates": self._library.address("ppl_apply_updates"),
            "updates": pointer(table),
            "update_count": len(table),
            "updates_cost": sum(x.rounds * x.kernel.cost for x in self._updates if x.kernel),
        }
