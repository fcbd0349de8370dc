"""Some chains in this process's memory, for the CPU to run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from ppl_core.kernel import LoadedKernel, address_of
from ppl_core.native import system
from samplers.centring import LoadedCentring, work_size
from samplers.chains import STAT_TABLES, Chains, Traces
from samplers.job import ChainState, Job
from samplers.library import SamplerLibrary, record
from samplers.plan import plan_fields
from samplers.result import Trace
from samplers.updates import LoadedUpdates

_WORTH_DISCARDING = 2**20
"""Bytes of a chain's windows."""


class Batch(Chains):
    """Owns a `ppl_run` and all that it points to."""

    def __init__(
        self,
        job: Job,
        library: SamplerLibrary,
        kernels: tuple[LoadedKernel, LoadedKernel | None],
        states: Sequence[ChainState],
        transitions: int,
        traces: Traces,
        centring: LoadedCentring | None = None,
    ) -> None:
        plan = plan_fields(job, library.lanes)
        super().__init__(job, kernels, plan, states, traces)
        self._loaded, self._centring = kernels, centring
        self._pointed_to: list[np.ndarray] = []
        self.step_cost = plan["gradient_cost"]
        plan_address = self._pointer(record("plan", **plan))
        refit_size = library.refit_work(plan_address)
        density, variables = kernels
        output_sizes = [spec.size for spec in job.outputs]
        self._set_run(
            plan=plan_address,
            density=density.address,
            variables=variables.address if variables else 0,
            density_work=density.kernel.workspace_size,
            variables_work=variables.kernel.workspace_size if variables else 0,
            variables_cost=sum(output_sizes) + (variables.kernel.cost if variables else 0),
            input_count=len(job.inputs),
            input_sizes=self._table([spec.size for spec in job.density.inputs[1:]]),
            output_count=len(output_sizes),
            output_sizes=self._table(output_sizes),
            close_window=library.close_window,
            traces=self._table([field for trace in self._traces for field in self._fields(trace)]),
            transitions=transitions,
        )
        if centring is not None:
            refit_size += work_size(plan_address)
            self._set_run(centring=centring.address)
        self.address = address_of(self.run)
        layout = record("runner"), record("vectors")
        size = library.lay_out(self.address, *map(address_of, layout), 0) // 8
        self._note_layout(*layout)
        self._allocate(size)
        self._set_run(memory=address_of(self._memory), chain_size=size)
        self._set_run(refit_size=-(-refit_size // 8) * 8)
        library.prepare(self.address)
        self._windows = self._memory[:, self._offsets["window_logps"] :]
        self._has_windows = self._windows[0].nbytes >= _WORTH_DISCARDING

    def add_updates(self, updates: LoadedUpdates) -> None:
        self._update_kernels = updates.kernels
        self._set_run(**updates.run_fields(len(self.scalars), self._pointer))

    @contextmanager
    def running(self) -> Iterator[None]:
        """Each thread holds this while it runs the kernels."""
        with ExitStack() as stack:
            for kernel in (*self._loaded, self._centring, *self._update_kernels):
                if kernel is not None:
                    stack.enter_context(kernel.running())
            yield

    def share_refit_work(self, threads: int) -> list[int]:
        """Return the address of each thread's workspace, or zeros if each chain has one instead."""
        count, size = min(threads, len(self.scalars)), int(self.run["refit_size"])
        self._refit_work = np.empty(count * size + 8)
        start = (address_of(self._refit_work) + 63) // 64 * 64
        self._set_run(refit_work=start)
        return [start + 8 * size * k if count == threads else 0 for k in range(threads)]

    def discard_warmup(self) -> None:
        """Give back what only warm-up needs, once it is over. Threads may be at work."""
        # A chain that has kept a draw has also left the code that closes its last window.
        if self._has_windows and self._runners["kept_draws"].all():
            self._has_windows = False
            for array in (*self._windows, self._refit_work):
                system.discard(array)

    def _pointer(self, array: np.ndarray) -> int:
        self._pointed_to.append(array)
        return address_of(array)

    def _table(self, numbers: Sequence[int]) -> int:
        return self._pointer(np.array(numbers, np.int64)) if numbers else 0

    def _fields(self, trace: Trace | None) -> list[int]:
        """Return those of a `ppl_trace`. A table starts with the first of its statistics."""
        if trace is None:
            return [0] * 6
        tables = [address_of(trace.stats[names[0]]) for names in STAT_TABLES.values()]
        values = self._table([address_of(array) for array in trace.values])
        first, second = (address_of(trace.stats[name]) for name in STAT_TABLES["float64"][:2])
        return [trace.stats["lp"].shape[1], (second - first) // 8, *tables, values]
