"""A job loaded onto a GPU, and the two schedules that drive its chains."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence

from ppl_core.cuda import DeviceKernel, Graph
from ppl_core.cuda.launching import MOST_WARPS
from samplers.chains import Traces
from samplers.cuda import programs
from samplers.cuda.batch import DeviceBatch, lay_out
from samplers.engine import Engine
from samplers.footprint import Footprint
from samplers.job import ChainState, Job

SLICE_CYCLES = 50_000_000
"""About 30 ms, after which Python shows progress and hears Ctrl-C."""
_SLICE_SECONDS = 0.03
_STEPS_PER_GRAPH = 8
_MOST_REPLAYS = 64
_SHARE_FOR_CHAINS = 0.9
"""Of the GPU's free memory. Draws and refits make do with the rest."""


class DeviceJob(Engine[DeviceBatch]):
    """A chain's bits depend neither on the schedule nor on which chains run beside it."""

    def __init__(self, job: Job, schedule: programs.Schedule | None = None) -> None:
        self.job = job
        density = DeviceKernel(job.density)
        self._kernels = density, DeviceKernel(job.variables) if job.variables else None
        self._device, chains = density.device, len(job.settings.chain_ids)
        self.schedule = schedule or programs.choose_schedule(job.density, chains, self._device)
        self._modules = programs.load_modules(job, self.schedule, self._device)
        self._layout = lay_out(job, self._modules["upkeep"])
        self.footprint = Footprint(job)

    def chains_at_once(self, chains: int, cores: int, reserved: int, brief: bool) -> int:
        sizes, layout = self.footprint, self._layout
        room = _SHARE_FOR_CHAINS * (self._device.free_memory() - 2 * 8 * layout.refit_size)
        # Each phase has a buffer, with room for at least one draw and its position.
        fitting = int(room // (8 * layout.chain_size + 2 * (sizes.draw + 8 * self.job.dimension)))
        return sizes.how_many_fit(
            max(min(chains, fitting), 1), sizes.running(brief=brief), reserved
        )

    def new_batch(
        self, states: Sequence[ChainState], transitions: int, traces: Traces
    ) -> DeviceBatch:
        loaded = self._modules, self._kernels, self._layout
        return DeviceBatch(self.job, *loaded, states, transitions, traces)

    def drive(self, batch: DeviceBatch, cores: int, poll: Callable[[], None]) -> None:
        schedule = self._own_warps if self.schedule == "own warps" else self._shared_grid
        try:
            run_slice = schedule(batch)
            batch.touch_host_memory(cores)
            while not batch.is_over:
                batch.send_requests()
                run_slice()
                batch.make_room()
                poll()
        except KeyboardInterrupt:
            batch.finish()
            raise
        batch.finish()

    def _own_warps(self, batch: DeviceBatch) -> Callable[[], None]:
        chains = len(batch.scalars)
        waves = math.ceil(chains / programs.WARPS_PER_MULTIPROCESSOR / self._device.multiprocessors)
        module = self._modules["own_warps"]
        advance = module.launch("ppl_advance", chains, batch.address, SLICE_CYCLES // waves)

        def run_slice() -> None:
            advance()
            batch.refit()
            batch.refresh()

        return run_slice

    def _shared_grid(self, batch: DeviceBatch) -> Callable[[], None]:
        chains, module = len(batch.scalars), self._modules["shared_grid"]
        step = [
            module.launch("ppl_phase", chunks * chains, batch.address, phase, block=MOST_WARPS)
            for phase, chunks in enumerate(self.job.density.chunk_counts)
        ]
        step.append(self._modules["step"].launch("ppl_step", chains, batch.address))
        graph = Graph([*step * _STEPS_PER_GRAPH, batch.refit])
        replays = 1

        def run_slice() -> None:
            nonlocal replays
            started = time.perf_counter()
            for _ in range(replays):
                graph()
            batch.refresh()
            fitting = replays * _SLICE_SECONDS / (time.perf_counter() - started + 1e-9)
            replays = max(int(min(fitting, 2 * replays, _MOST_REPLAYS)), 1)

        return run_slice
