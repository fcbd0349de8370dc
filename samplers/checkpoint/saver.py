"""When a running job's slices go to disk."""

from __future__ import annotations

import time
import warnings
from dataclasses import dataclass, field

from samplers.checkpoint.chain import SavedChain
from samplers.checkpoint.environment import Environment, changes
from samplers.checkpoint.folder import Checkpoint
from samplers.checkpoint.writers import Writers
from samplers.errors import CheckpointError
from samplers.job import ChainState, Job
from samplers.result import Draws, Result, Slice

SHORTEST_INTERVAL = 1.0
LONGEST_INTERVAL = 300.0
SHARE_AT_RISK = 0.25
"""Between those two, a kill costs at most this share of the time that the call has run."""
UNSAVED_BYTES = 32 << 20
"""Of all chains together."""
_SECONDS_PER_FILE = 0.05
_FEWEST_BYTES_PER_FILE = 1 << 20


@dataclass
class _Unsaved:
    since: float
    slices: list[Slice] = field(default_factory=list)
    size: int = 0
    environment: Environment = field(default_factory=dict)


class Saver:
    """Takes a job's slices as they come, and holds on to a bounded number of bytes."""

    def __init__(self, checkpoint: Checkpoint, job: Job, writers: Writers | None = None) -> None:
        self._checkpoint, self._job, self._writers = checkpoint, job, writers or Writers()
        brief = not job.keeps_states
        self._chains = {i: checkpoint.chain(i, brief=brief) for i in job.settings.chain_ids}
        self._started = time.monotonic()
        self._unsaved = {i: _Unsaved(self._started) for i in self._chains}
        self._size_limit = max(UNSAVED_BYTES // len(self._chains), _FEWEST_BYTES_PER_FILE)
        self._due: dict[int, SavedChain] = {}
        self._has_warned = False
        self.lost: set[int] = set()
        """The chains for which another task won a race. This one must leave them alone."""

    def states(self) -> list[ChainState]:
        return [chain.state for chain in self._chains.values()]

    def whole(self, state: ChainState) -> ChainState:
        """Return one of `states`, which may be brief, as a chain can carry on from it."""
        return state if self._job.keeps_states else self._chains[state.chain_id].read_state()

    def add(self, piece: Slice, environment: Environment) -> None:
        """Take a chain's next slice, which `save_due` then saves if it is time."""
        chain, unsaved = self._chains[piece.state.chain_id], self._unsaved[piece.state.chain_id]
        if chain.chain_id in self.lost or not piece.state.arrays:
            return
        self._warn_if_moved(unsaved.environment or chain.environment, environment)
        if unsaved.slices:  # Only the last state is needed.
            last = unsaved.slices.pop()
            if len(last.warmup) or len(last.draws):
                unsaved.slices.append(Slice(ChainState(chain.chain_id), last.warmup, last.draws))
        unsaved.size += _size(piece.warmup) + _size(piece.draws)
        unsaved.environment = environment
        if (
            piece.state.is_finished(self._job.settings)
            or unsaved.size >= self._size_limit
            or time.monotonic() - unsaved.since >= self.interval()
        ):
            self._due[chain.chain_id] = chain
        else:  # A slice may be a view of far more memory.
            piece = Slice(piece.state, _copy(piece.warmup), _copy(piece.draws))
        unsaved.slices.append(piece)

    def save_due(self) -> None:
        due, self._due = list(self._due.values()), {}
        self._writers.each(self._save, due)

    def flush(self) -> None:
        self._due = {i: chain for i, chain in self._chains.items() if self._unsaved[i].slices}
        self.save_due()

    def result(self) -> Result:
        """Read back this job's chains, as far as they are saved."""
        settings = self._job.settings
        chains = [
            self._checkpoint.chain(i) if i in self.lost else chain
            for i, chain in self._chains.items()
        ]
        return self._checkpoint.read(chains, self._job.outputs, settings.draws)

    def report_lost_chains(self) -> None:
        """Raise if another task is still at work on some of this job's chains."""
        if not self.lost:
            return
        message = (
            f"another task is sampling into {self._checkpoint.folder} with the same chain_ids, "
            f"so this one stopped work on {sorted(self.lost)}"
        )
        states = [self._checkpoint.chain(i).state for i in self.lost]
        if not all(state.is_finished(self._job.settings) for state in states):
            raise CheckpointError(f"{message}. Give each task its own chain_ids.")
        warnings.warn(f"{message}; the other has finished, and these are its draws", stacklevel=2)

    def interval(self) -> float:
        """The seconds for which a chain may now go unsaved."""
        at_risk = min((time.monotonic() - self._started) * SHARE_AT_RISK, LONGEST_INTERVAL)
        return max(at_risk, SHORTEST_INTERVAL * max(1, len(self._chains) * _SECONDS_PER_FILE))

    def _save(self, chain: SavedChain) -> None:
        unsaved, settings = self._unsaved[chain.chain_id], self._job.settings
        header = {
            "environment": unsaved.environment,
            "asked": {"draws": settings.draws, "chain_ids": settings.chain_ids},
        }
        if not chain.append(unsaved.slices, header, self._writers.publish):
            self.lost.add(chain.chain_id)
        self._unsaved[chain.chain_id] = _Unsaved(time.monotonic())

    def _warn_if_moved(self, before: Environment, now: Environment) -> None:
        if not self._has_warned and (moved := changes(before, now)):
            self._has_warned = True
            warnings.warn(
                f"the run in {self._checkpoint.folder} continues in another setting "
                f"({'; '.join(moved)}). Its draws are valid, but their bits may differ from "
                "those of a run that never moved.",
                stacklevel=2,
            )


def _copy(draws: Draws) -> Draws:
    stats = {name: array.copy() for name, array in draws.stats.items()}
    return Draws(draws.first, tuple(array.copy() for array in draws.values), stats)


def _size(draws: Draws) -> int:
    return sum(array.nbytes for array in (*draws.values, *draws.stats.values()))
