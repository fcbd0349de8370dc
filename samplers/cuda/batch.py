"""Some chains in a GPU's memory, with a copy on the host of what Python reads and writes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppl_core.cuda import DeviceArray, DeviceKernel, Module
from ppl_core.cuda.launching import LANES
from samplers.centring import Coordinates
from samplers.chains import Chains, Traces
from samplers.cuda.programs import WARPS_PER_MULTIPROCESSOR
from samplers.cuda.traces import DeviceTrace
from samplers.job import ChainState, Job
from samplers.library import record, structs
from samplers.plan import plan_fields


def _start_of(struct: str, field: str) -> int:
    return structs()[struct].fields[field][1]  # type: ignore[index]


class Layout(NamedTuple):
    """What `ppl_lay_out` makes of the address 0, and sizes in 8-byte elements."""

    runner: np.ndarray
    vectors: np.ndarray
    chain_size: int
    refit_size: int


def lay_out(job: Job, upkeep: Module) -> Layout:
    def copy_in(values: np.ndarray) -> DeviceArray:
        return DeviceArray.of(upkeep.device, values)

    plan = copy_in(record("plan", **plan_fields(job, LANES)))
    input_sizes = copy_in(np.array([spec.size for spec in job.density.inputs[1:]], np.int64))
    run = record(
        "run",
        plan=plan.address,
        coordinates_size=Coordinates(job.centring).size if job.centring else 0,
        density_work=job.density.workspace_size,
        input_count=len(job.inputs),
        input_sizes=input_sizes.address,
        output_count=len(job.outputs),
    )
    runner, vectors, sizes = record("runner"), record("vectors"), np.zeros(2, np.int64)
    copies = [copy_in(struct) for struct in (run, runner, vectors)]
    survey = copy_in(np.array([0, 0, *[copy.address for copy in copies]], np.int64))
    upkeep.launch("ppl_measure", 1, survey.address)()
    for array, values in zip([*copies[1:], survey], [runner, vectors, sizes], strict=True):
        array.download(values)
    return Layout(runner, vectors, *[-(-size // LANES) * LANES for size in sizes.tolist()])


class DeviceBatch(Chains):
    """Owns a `ppl_run` on the GPU, at `address`, and all that it points to.

    The host copies each chain's memory up to its workspaces. Arrays behind those are large and
    mostly unused, so they are copied by name, as far as any chain uses them.
    """

    def __init__(
        self,
        job: Job,
        modules: Mapping[str, Module],
        kernels: tuple[DeviceKernel, DeviceKernel | None],
        layout: Layout,
        states: Sequence[ChainState],
        transitions: int,
        traces: Traces,
    ) -> None:
        plan = plan_fields(job, LANES)
        super().__init__(job, kernels, plan, states, traces)
        density, variables = kernels
        self._device, self._upkeep = density.device, modules["upkeep"]
        self._pointed_to: list[DeviceArray] = []
        self._far_vectors: dict[str, np.ndarray] = {}
        self._set_run(
            plan=self._copy_in(record("plan", **plan)).address,
            density=density.address,
            variables=variables.address if variables else 0,
            density_work=density.kernel.workspace_size,
            input_count=len(job.inputs),
            input_sizes=self._table([spec.size for spec in job.density.inputs[1:]]).address,
            output_count=len(job.outputs),
            output_sizes=self._table([spec.size for spec in job.outputs]).address,
            transitions=transitions,
        )
        if job.centring and self._coordinates:
            self._translations = [
                DeviceKernel(x) for x in (job.centring.forward, job.centring.backward)
            ]
            forward, backward = (kernel.address for kernel in self._translations)
            spans = self._copy_in(np.array(job.centring.spans, np.int64)).address
            addresses = {"forward": forward, "backward": backward, "spans": spans}
            centring = record("centring", **addresses, **self._coordinates.fields)
            self._set_run(centring=self._copy_in(centring).address)
        self._device_run = self._copy_in(self.run)
        self.address = self._device_run.address
        self._note_layout(layout.runner, layout.vectors)
        self._place_chains(layout.chain_size)
        self._buffers = {
            phase: DeviceTrace(self._device, job, trace)
            for phase, trace in enumerate(self._traces)
            if trace is not None
        }
        for phase, buffer in self._buffers.items() if variables else ():
            buffer.attach_variables(modules["variables"], self.address, phase)
        fields = [self._buffers[p].fields if p in self._buffers else [0] * 6 for p in (0, 1)]
        self._set_run(traces=self._table(fields[0] + fields[1]).address)
        self._device_run.upload(self.run)
        self._prepare_refits(layout.refit_size)
        self._upkeep.launch("ppl_prepare", len(states), self.address)()

    def _copy_in(self, values: np.ndarray) -> DeviceArray:
        self._pointed_to.append(DeviceArray.of(self._device, values))
        return self._pointed_to[-1]

    def _table(self, numbers: Sequence[int]) -> DeviceArray:
        return self._copy_in(np.array(numbers, np.int64))

    def _place_chains(self, size: int) -> None:
        chains, self._pitch = len(self._first_states), 8 * size
        purpose = f"{chains:,} chain{'s' * (chains > 1)} of {self._job.dimension:,} parameters"
        self._chains = DeviceArray(self._device, chains * self._pitch, purpose)
        self._set_run(memory=self._chains.address, chain_size=size)
        self._allocate(self._offsets["density_work"])
        self._chains.upload_rows(self._memory, 0, self._pitch)
        for name, rows in self._far_vectors.items():
            self._chains.upload_rows(rows, 8 * self._offsets[name], self._pitch)

    def _prepare_refits(self, size: int) -> None:
        """Chains take turns at the workspaces if there is no room for one each."""
        device = self._device
        wanted = sum(not s.is_current or bool(s.arrays["window_end"]) for s in self._first_states)
        filling = WARPS_PER_MULTIPROCESSOR * device.multiprocessors
        warps = max(min(wanted, filling, device.free_memory() // 3 // (8 * size)), 1)
        self._refit_work = DeviceArray(device, 8 * size * warps, "refitting the metric")
        task = self._table([self.address, self._refit_work.address])
        self.refit = self._upkeep.launch("ppl_refit", warps, task.address, size)

    def _vector(self, row: int, name: str, size: int) -> np.ndarray:
        if (start := self._offsets[name]) < self._memory.shape[1]:
            return super()._vector(row, name, size)
        rows = self._far_vectors.get(name, self._memory[:, :0])
        if (known := rows.shape[1]) < size:
            # It at least doubles, so that a run of ever longer requests copies little.
            room = min(x for x in (*self._offsets.values(), self._pitch // 8) if x > start) - start
            more = np.empty((len(rows), min(max(size, 2 * known), room) - known))
            self._chains.download_rows(more, 8 * (start + known), self._pitch)
            rows = self._far_vectors[name] = np.hstack([rows, more])
        return rows[row, :size]

    def touch_host_memory(self, cores: int) -> None:
        for buffer in self._buffers.values():
            buffer.touch_host_memory(cores)

    def send_requests(self) -> None:
        """Pass `wind_up` on to the GPU."""
        self._device_run.upload(np.array(self.run["wind_up"]), _start_of("run", "wind_up"))

    def refresh(self) -> None:
        """Wait for the GPU, and read the status and each chain's counters."""
        counters = self._offsets["chain"] + self.scalars.itemsize // 8
        self._chains.download_rows(self._memory[:, :counters], 0, self._pitch)
        self._device_run.download(self.run["status"], _start_of("run", "status"))

    @property
    def is_over(self) -> bool:
        return bool(self.run["status"] or self.run["stop"] or self.is_finished)

    def make_room(self) -> None:
        """Take the draws if no chain can go on without that. Chains then move in whole blocks."""
        if (self._runners["is_finished"] | self._runners["awaits_room"]).all():
            self._take_draws()
            cleared = np.zeros((len(self._runners), 1), np.int64)
            self._chains.upload_rows(cleared, _start_of("runner", "awaits_room"), self._pitch)

    def _take_draws(self) -> None:
        for phase, buffer in self._buffers.items():
            buffer.take(self._runners[("kept_warmup", "kept_draws")[phase]])

    def finish(self) -> None:
        """Bring the host up to date, wherever the chains were stopped. They can go on."""
        self.refit()
        self._chains.download_rows(self._memory, 0, self._pitch)
        self._far_vectors.clear()
        self._take_draws()
        self.refresh()
