"""The memory that a job's chains take, and so how many of them run at once."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from ppl_core.kernel import address_of
from ppl_core.loops.target import target_of
from ppl_core.native import system
from samplers import centring
from samplers.job import BRIEF_VECTORS, Job
from samplers.library import SamplerLibrary, library, record
from samplers.plan import plan_fields
from samplers.result import STATS
from samplers.updates import size_for_a_chain

ALWAYS_FITS = 2**25
"""Below this many bytes, asking the system costs more than it could save."""
WAVE_BYTES = 2**28
"""As many chains as fit in this run side by side, however few the cores."""
CHAINS_PER_CORE = 4
"""With fewer in a wave, cores would wait for its slowest chain."""
_SHARE_OF_MEMORY = 0.9
_BYTES_OF_SCALARS = 6000
"""Each of a state's numbers is a NumPy array."""
_VECTORS_OF_A_STATE, _VECTORS_OF_CENTRING = 5, 4
_VECTORS_THAT_A_HOST_COPIES = 11
"""Of a chain on a GPU: those before the workspaces in ppl_layout.h."""
_STATES_IN_FLIGHT = 3
"""Of a chain that a worker has: the one that was sent, its pickle, and the answer."""
_BYTES_OF_A_WORKER = 20_000_000
"""Python, with NumPy and the sampler imported."""


class Need(NamedTuple):
    """A part of the memory that some work takes, and the advice for when it is too large."""

    size: int
    what: str
    remedy: str
    is_elsewhere: bool = False
    """In other processes on this machine."""


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.2f} GB"


def bytes_per_draw(job: Job) -> int:
    return 8 * (sum(spec.size for spec in job.outputs) + len(STATS))


def need_of_states(chains: int, dimension: int) -> Need:
    """Of the brief ones that any run ends with."""
    size = chains * (8 * len(BRIEF_VECTORS) * dimension + _BYTES_OF_SCALARS)
    return Need(size, f"the state of {chains:,} chains", "Run fewer `chains=`.")


def _worth_running(chains: int, each: int, cores: int) -> int:
    """Return how many chains of `each` bytes gain from being side by side on a CPU."""
    return min(chains, max(WAVE_BYTES // each, CHAINS_PER_CORE * cores))


@functools.lru_cache(maxsize=16)
def _lay_out(
    sampler: SamplerLibrary, fields: tuple[tuple[str, float], ...], **sizes: int
) -> tuple[int, int]:
    plan = record("plan", **dict(fields))
    structs = record("run", plan=address_of(plan), **sizes), record("runner"), record("vectors")
    refit = sampler.refit_work(address_of(plan))
    refit += centring.work_size(address_of(plan)) if sizes["coordinates_size"] else 0
    return sampler.lay_out(*map(address_of, structs), 0), 8 * refit


class Footprint:
    """The most bytes that one of a job's chains takes on the host."""

    def __init__(self, job: Job, sampler: SamplerLibrary | None = None) -> None:
        self._job, self._sampler = job, sampler
        self._inputs = 8 * sum(spec.size for spec in job.density.inputs[1:])
        fields = plan_fields(job, target_of(job.device).block)
        vectors = _VECTORS_OF_A_STATE + _VECTORS_OF_CENTRING * bool(job.centring)
        vectors += min(int(fields["max_rank"]), job.dimension)
        self.sampling = 8 * vectors * job.dimension + self._inputs + _BYTES_OF_SCALARS
        """Its `ChainState` after warm-up,"""
        self.warming = self.sampling + 16 * int(fields["window_room"]) * job.dimension
        """in warm-up,"""
        self.ended = self.sampling if job.keeps_states else need_of_states(1, job.dimension).size
        """and in a result."""
        self.draw = bytes_per_draw(job)

    @functools.cached_property
    def _loaded(self) -> tuple[int, int]:
        """Its part of a batch, and the workspace in which a thread refits its metric."""
        job = self._job
        coordinates = centring.Coordinates(job.centring).size if job.centring else 0
        if job.device != "cpu":  # which must work without a C compiler
            vectors = _VECTORS_THAT_A_HOST_COPIES * (job.dimension + target_of(job.device).block)
            return 8 * (vectors + coordinates) + self._inputs + _BYTES_OF_SCALARS, 0
        sampler = self._sampler or library()
        size, refit = _lay_out(
            sampler,
            tuple(plan_fields(job, sampler.lanes).items()),
            coordinates_size=coordinates,
            density_work=job.density.workspace_size,
            variables_work=job.variables.workspace_size if job.variables else 0,
        )
        return size + self._inputs + 8 * size_for_a_chain(job), refit

    def running(self, *, brief: bool) -> int:
        """While it is in a batch, with a thread of its own.

        Unless `brief`, its state may be copied out at any time, beside the one before. From a GPU
        that is first downloaded.
        """
        copies = 0 if brief else 2 + (self._job.device != "cpu")
        return sum(self._loaded) + copies * self.warming

    def at_once(self, chains: int, cores: int, reserved: int, *, brief: bool) -> int:
        """Return how many chains a CPU's threads should take turns at."""
        wanted = _worth_running(chains, self._loaded[0], cores)
        each, refit = self.running(brief=brief), self._loaded[1]
        threads = self.how_many_fit(min(wanted, cores), each, reserved)
        if threads < cores:
            return threads
        return max(self.how_many_fit(wanted, each - refit, reserved + cores * refit), threads)

    def how_many_fit(self, wanted: int, each: int, reserved: int) -> int:
        """Cut a number of chains down to the host's memory, of which some is `reserved`."""
        if wanted * each + reserved <= ALWAYS_FITS:
            return wanted
        if each > (available := system.available_memory()):
            need = self._need_of_running(each)
            raise MemoryError(
                f"{need.what} needs {gigabytes(each)}, but {gigabytes(available)} of memory is "
                f"available. {need.remedy}"
            )
        return max(min(wanted, int(_SHARE_OF_MEMORY * (available - reserved) // each)), 1)

    def under_way(self, cores: int, executor: Any, *, is_saved: bool, is_watched: bool) -> int:
        """Return the most chains that a run in slices should have between their start and end."""
        job, chains = self._job, len(self._job.settings.chain_ids)
        if is_watched or job.device != "cpu":  # A watcher sees all in turn, and a GPU has waves.
            return chains
        length = job.settings.draws + job.settings.keep_warmup * job.settings.longest_warmup
        reserved = chains * (self.ended + (not is_saved) * length * self.draw)
        if executor == "threads":
            return self.at_once(chains, cores, reserved, brief=False)
        each = _STATES_IN_FLIGHT * self.warming
        # A user's pool may have any number of workers.
        wanted = _worth_running(chains, each, cores) if executor == "processes" else chains
        return self.how_many_fit(wanted, each, reserved)

    def needs(self, cores: int, executor: Any, *, is_saved: bool, is_watched: bool) -> list[Need]:
        """Return the least that `sample` needs on this machine, besides its result's draws."""
        job, chains = self._job, len(self._job.settings.chain_ids)
        is_sliced = is_saved or is_watched or executor != "threads"
        each, remedy = self.ended, "Run fewer `chains=`"
        if is_sliced and job.device != "cpu":
            each = self.sampling
        elif is_watched:
            each, remedy = 2 * self.warming, f"{remedy}, or leave out `callback=`"
        if each >= self.sampling and job.settings.metric != "diag":
            remedy += '; each also keeps less with `metric="diag"`'
        needs = [Need(chains * each, f"the state of {chains:,} chains", f"{remedy}.")]
        running = self.running(brief=not (is_sliced or job.keeps_states))
        if executor == "threads":
            return [*needs, self._need_of_running(running)]
        needs.append(self._need_of_running(_STATES_IN_FLIGHT * self.warming))
        if executor == "processes":
            count = min(cores, chains)
            data = sum(array.nbytes for kernel in job.kernels for array in kernel.arrays)
            what = f"a running chain and the data in each of {count:,} worker processes"
            remedy = "Use fewer `cores=`, or leave `executor=` out."
            needs.append(Need(count * (running + data + _BYTES_OF_A_WORKER), what, remedy, True))
        return needs

    def _need_of_running(self, size: int) -> Need:
        what = f"a running chain of {self._job.dimension:,} parameters"
        metric = "" if self._job.settings.metric == "diag" else '`metric="diag"` or '
        return Need(size, what, f"It takes less with {metric}a lower `max_treedepth=`.")


def waves_of(chains: int, most: int) -> list[slice]:
    """Share the chains out evenly."""
    count = math.ceil(chains / most)
    return [slice(chains * k // count, chains * (k + 1) // count) for k in range(count)]
