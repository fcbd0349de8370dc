"""A bounded buffer on the GPU for the latest draws of one phase, and emptying it to the host."""

from __future__ import annotations

import itertools
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np

from ppl_core.cuda import Device, DeviceArray, Module
from ppl_core.cuda.launching import LANES
from samplers.chains import STAT_TABLES
from samplers.cuda.programs import WARPS_PER_MULTIPROCESSOR
from samplers.job import Job
from samplers.result import STATS, Trace

MOST_BYTES = 512 << 20
_BYTES_PER_TOUCH = 64 << 20
_SHARE_OF_MEMORY = 8
"""A buffer and its workspace each take at most one part in this many of the free memory."""


class DeviceTrace:
    """Chains write positions and statistics here. `fields` are those of its `ppl_trace`."""

    def __init__(self, device: Device, job: Job, host: Trace) -> None:
        self._device, self._job, self._host = device, job, host
        chains, longest = host.stats["lp"].shape
        sizes = [job.dimension, *[spec.size for spec in job.outputs if job.variables]]
        self._budget = min(device.free_memory() // _SHARE_OF_MEMORY, MOST_BYTES)
        length = self._budget // (8 * chains * (sum(sizes) + len(STATS)))
        self._length = min(max(length, 1), longest)
        self._cells = chains * self._length
        self._values = [self._new_array(8 * size) for size in sizes]
        self._tables = [
            self._new_array(np.dtype(dtype).itemsize * len(names))
            for dtype, names in STAT_TABLES.items()
        ]
        self._addresses = DeviceArray.of(device, np.array([x.address for x in self._values]))
        addresses = [x.address for x in (*self._tables, self._addresses)]
        self.fields = [self._length, self._cells, *addresses]
        self._taken = np.zeros(chains, np.int64)
        self._touches: list[Future[None]] = []

    def _new_array(self, bytes_per_draw: int) -> DeviceArray:
        return DeviceArray(self._device, self._cells * bytes_per_draw, "a draw of every chain")

    def attach_variables(self, module: Module, run: int, phase: int) -> None:
        """Prepare the kernel that turns positions into the user's variables."""
        device, kernel = self._device, self._job.variables
        assert kernel
        size = noise_start = kernel.workspace_size + 1
        if self._job.updates:
            size += sum(spec.size for spec in kernel.inputs[1:]) + LANES
        size += len(kernel.inputs) + len(kernel.outputs)
        size = -(-size // LANES) * LANES
        filling = 4 * WARPS_PER_MULTIPROCESSOR * device.multiprocessors
        warps = max(min(self._cells, filling, self._budget // (8 * size)), 1)
        self._work = DeviceArray(device, 8 * size * warps, "the variables' workspace")
        fields = [run, phase, self._addresses.address + 8, self._work.address]
        fields.append(noise_start if self._job.updates else 0)
        self._task = DeviceArray.of(device, np.array(fields, np.int64))
        self._find_variables = module.launch("ppl_find_variables", warps, self._task.address, size)

    def touch_host_memory(self, cores: int) -> None:
        """Have idle cores fault a large trace in, which takes longer than copying to it."""
        if self._touches:
            return
        pool = ThreadPoolExecutor(cores)
        for array in self._host.values:
            if parts := array.nbytes // _BYTES_PER_TOUCH:
                pieces = np.array_split(array.reshape(-1), parts)
                self._touches += [pool.submit(piece.fill, 0) for piece in pieces]
        pool.shutdown(wait=False)

    def take(self, kept: np.ndarray) -> None:
        """Bring the host's trace up to `kept` draws of each chain. Repeating this does no harm."""
        if np.array_equal(kept, self._taken):
            return
        if self._job.variables:
            self._find_variables()
        wait(self._touches)
        # Neighbours in one lap of the buffer go together, however far each has come.
        row, laps = 0, np.where(kept > self._taken, self._taken // self._length, -1)
        for lap, group in itertools.groupby(laps.tolist()):
            rows = slice(row, row := row + len(list(group)))
            if lap >= 0:
                draws = slice(int(self._taken[rows].min()), int(kept[rows].max()))
                self._copy(rows, draws, kept[rows])
        self._taken = kept.copy()

    def _copy(self, rows: slice, draws: slice, kept: np.ndarray) -> None:
        stale = np.nonzero(np.arange(draws.start, draws.stop) >= kept[:, None])

        def copy(array: DeviceArray, host: np.ndarray, table: int = 0) -> None:
            size = host[0, :1].nbytes
            cell = table * self._cells + rows.start * self._length + draws.start % self._length
            array.download_rows(host[rows, draws], cell * size, self._length * size)
            host[rows, draws][stale] = 0

        outputs = self._values[1:] if self._job.variables else self._values
        for array, host in zip(outputs, self._host.values, strict=True):
            copy(array, host)
        for array, names in zip(self._tables, STAT_TABLES.values(), strict=True):
            for table, name in enumerate(names):
                copy(array, self._host.stats[name], table)
