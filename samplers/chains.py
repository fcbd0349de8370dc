"""Some chains as the C sampler lays them out: from states, and back to states and draws."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from ppl_core.kernel import LoadedKernel, address_of
from samplers.centring import Coordinates
from samplers.job import BRIEF_VECTORS, LAYOUT, ChainState, Job, NoStartingPointError
from samplers.library import record, structs
from samplers.result import STATS, Trace

_STATUS_NO_START = 256
STAT_TABLES = {
    dtype: [name for name in STATS if STATS[name] == dtype]
    for dtype in ("float64", "int64", "bool")
}
Traces = Sequence[Trace | None]
"""Of warm-up and of the draws; None for a phase that is not kept."""


def new_trace(job: Job, chains: int, length: int) -> Trace | None:
    """Make room for draws as the C sampler writes them."""
    if not length:
        return None
    values = tuple(np.zeros((chains, length, *spec.shape), spec.storage) for spec in job.outputs)
    stats: dict[str, np.ndarray] = {}
    for dtype, names in STAT_TABLES.items():
        stats.update(zip(names, np.zeros((len(names), chains, length), dtype), strict=True))
    return Trace(values, stats, np.zeros(chains, np.int64))


class _Loaded(Protocol):
    def raise_for(self, status: int) -> None: ...


class Chains:
    """What a batch is on any device. A subclass gives it memory, and fills its traces."""

    _update_kernels: Sequence[LoadedKernel] = ()

    def __init__(
        self,
        job: Job,
        kernels: tuple[_Loaded, _Loaded | None],
        plan: Mapping[str, float],
        states: Sequence[ChainState],
        traces: Traces,
    ) -> None:
        self._job, self._kernels, self._first_states = job, kernels, states
        self._width = int(plan["width"])
        self._capacities = int(plan["max_rank"]), int(plan["window_room"])
        self._traces = traces
        self.run = record("run", draws=job.settings.draws, chain_count=len(states))
        self._coordinates = Coordinates(job.centring) if job.centring else None
        self._set_run(coordinates_size=self._coordinates.size if self._coordinates else 0)

    def _set_run(self, **fields: float) -> None:
        for name, value in fields.items():
            self.run[name] = value

    def _note_layout(self, runner: np.ndarray, vectors: np.ndarray) -> None:
        """Take the structs that `ppl_lay_out` filled for the address 0."""
        self._offsets = {
            name: place // 8
            for struct in (runner, vectors)
            for name, place in zip(struct.dtype.names or (), struct.item(), strict=True)
        }

    def _allocate(self, size: int) -> None:
        """Set aside `size` elements for each chain, and put its state there."""
        chains = len(self._first_states)
        raw = np.empty(chains * size + 8)
        start = -address_of(raw) % 64 // 8
        self._memory = raw[start : start + chains * size].reshape(chains, size)
        self._memory[:, : self._offsets["points"]] = 0
        self._runners = np.ndarray(chains, structs()["runner"], raw, 8 * start, (8 * size,))
        state_start = 8 * (start + self._offsets["chain"])
        self.scalars = np.ndarray(chains, structs()["state"], raw, state_start, (8 * size,))
        """Each chain's `ppl_state`."""
        for row, state in enumerate(self._first_states):
            self._put_state(row, state)
            if self._coordinates:
                arrays = state.arrays if state.is_current else {}
                position = self._vector(row, "position", self._job.dimension)
                coordinates = self._vector(row, "coordinates", self._coordinates.size)
                self._coordinates.put_state(coordinates, position, arrays)

    def _vector(self, row: int, name: str, size: int) -> np.ndarray:
        start = self._offsets[name]
        return self._memory[row, start : start + size]

    def _state_arrays(self, row: int) -> dict[str, np.ndarray]:
        """Return views of the arrays of a chain's state, as large as its scalars say."""
        dimension, width, scalars = self._job.dimension, self._width, self.scalars[row]
        rank, window_rows = int(scalars["rank"]), int(scalars["window_rows"])
        views = {
            "position": self._vector(row, "position", dimension),
            "trial_position": self._vector(row, "trial_position", dimension),
            "last_exit": self._vector(row, "last_exit", dimension),
            "momentum": self._vector(row, "momentum", dimension),
            "scale": self._vector(row, "scale", dimension),
            "stretches": self._vector(row, "stretches", rank),
            "window_logps": self._vector(row, "window_logps", window_rows),
        }
        for name, rows in (
            ("directions", dimension if scalars["is_dense"] else rank),
            ("window_positions", window_rows),
            ("window_gradients", window_rows),
        ):
            views[name] = self._vector(row, name, rows * width).reshape(rows, width)[:, :dimension]
        start = self._offsets["inputs"]
        for index, spec in enumerate(self._job.density.inputs[1:]):
            view = self._memory[row, start : start + spec.size].view(spec.storage)
            views[f"input_{index}"] = view.reshape(spec.shape)
            start += -(-spec.size // 8) * 8
        return views

    def _put_state(self, row: int, state: ChainState) -> None:
        job, runner = self._job, self._runners[row]
        runner["dataset"], seed, chain_id = job.stream_of(state.chain_id)
        key = hashlib.blake2b(f"{seed:x} {chain_id:x}".encode(), digest_size=16).digest()
        runner["key_0"] = int.from_bytes(key[:8], "little", signed=True)
        runner["key_1"] = int.from_bytes(key[8:], "little", signed=True)
        starts = {"origin": job.initial_points, "jitter": job.jitter}
        if not state.is_current and "position" in state.arrays:
            starts = {"origin": state.arrays["position"]}
        for name, values in starts.items():
            if np.ndim(values) == 2:
                values = np.asarray(values)[job.row_of(state.chain_id)]
            self._vector(row, name, job.dimension)[:] = values
        if state.is_current:
            self._restore(row, state.arrays)
            return

        runner["needs_start"] = True
        if state.arrays:  # from another release: warm up again, from where it stood
            self.scalars[row]["drawn"] = state.drawn
            self.scalars[row]["divergences"] = state.divergences
        for index, value in enumerate(job.inputs):
            name = f"input_{index}"
            if np.shape(value) != job.density.inputs[index + 1].shape:
                value = value[job.row_of(state.chain_id)]
            self._state_arrays(row)[name][...] = state.arrays.get(name, value)

    def _restore(self, row: int, arrays: dict[str, np.ndarray]) -> None:
        self.scalars[row] = tuple(arrays[name] for name in self.scalars.dtype.names or ())
        scalars, (max_rank, window_room) = self.scalars[row], self._capacities
        direction_rows = self._width if scalars["is_dense"] else scalars["rank"]
        if not (
            0 <= scalars["rank"] <= direction_rows <= max_rank
            and 0 <= scalars["window_older_rows"] <= scalars["window_rows"] <= window_room
            and scalars["window_thinning"] > 0
            and 0 <= scalars["tuned"] <= scalars["warmup_length"]
            and scalars["warmup_length"] <= self._job.settings.longest_warmup
            and (scalars["window_end"] == 0 or scalars["tuned"] < scalars["warmup_length"])
            and scalars["drawn"] >= 0
            and 0 <= scalars["stride_time"] < np.inf
            and scalars["step_size"] > 0
        ):
            raise ValueError("a chain's state does not fit the job's settings")
        self._vector(row, "directions", direction_rows * self._width)[:] = 0
        for name in ("window_positions", "window_gradients"):
            self._vector(row, name, scalars["window_rows"] * self._width)[:] = 0
        for name, view in self._state_arrays(row).items():
            if arrays[name].shape != view.shape:
                raise ValueError(
                    f"a chain's {name} has shape {arrays[name].shape}, not {view.shape}"
                )
            view[...] = arrays[name]

    @property
    def is_finished(self) -> bool:
        return bool(self._runners["is_finished"].all())

    def raise_failure(self) -> None:
        """Raise whatever stopped the chains."""
        status = int(self.run["status"])
        if not status:
            return
        for kernel in self._update_kernels:
            if kernel.has_failed:
                kernel.raise_for(status)
        density, variables = self._kernels
        (variables if variables and self.run["variables_failed"] else density).raise_for(status)
        if status & _STATUS_NO_START:
            row = int(np.argmax(self._runners["found_no_start"]))
            position = self._vector(row, "query", self._job.dimension).copy()
            chain_id = self._job.stream_of(self._first_states[row].chain_id).chain_id
            raise NoStartingPointError(chain_id, position, self._job.jitter_tries)

    def count_draws(self) -> None:
        """Bring the traces' counts up to date."""
        for trace, kept in zip(self._traces, ("kept_warmup", "kept_draws"), strict=True):
            if trace is not None:
                trace.counts[:] = self._runners[kept]

    def states(self, *, brief: bool = False) -> list[ChainState]:
        """Copy the chains' states out, or as much as `ChainState.brief` keeps."""
        states, scalars = list(self._first_states), self.scalars.copy()
        for row in np.flatnonzero(self._runners["transitions_made"]).tolist():
            struct = scalars[row, ...]
            arrays = {name: struct[name] for name in struct.dtype.names or ()}
            arrays["layout"] = np.array(LAYOUT, np.int64)
            if brief:
                views = {k: self._vector(row, k, self._job.dimension) for k in BRIEF_VECTORS}
            else:
                views = self._state_arrays(row)
            if self._coordinates:
                coordinates = self._vector(row, "coordinates", self._coordinates.size)
                views |= self._coordinates.state_arrays(coordinates, views["position"])
            arrays |= {k: views[k].copy() for k in (BRIEF_VECTORS if brief else views)}
            states[row] = ChainState(states[row].chain_id, arrays)
        return states
