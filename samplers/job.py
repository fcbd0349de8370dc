"""A run and a chain as plain data, which any process can carry on."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ppl_core.kernel import ArraySpec, Kernel
from samplers.centring import Centring
from samplers.settings import Settings

LAYOUT = 5
"""Goes up whenever the names or meanings of a state's arrays change."""
BRIEF_VECTORS = ("position", "last_exit")


@dataclass(frozen=True, eq=False)
class Update:
    """New values for the run-time inputs numbered in `targets`, after every transition.

    The kernel runs `rounds` times. It takes (position, *run-time inputs, noise, round, gain) and
    gives the targets. The noise is fresh uniform numbers, and the gain is a rate for adaptation,
    which falls during warm-up and is 0 after it. With no kernel, the one target is itself noise.
    """

    targets: tuple[int, ...]
    kernel: Kernel | None = None
    rounds: int = 1


BLOCK_METHODS = ("slice", "metropolis", "differential evolution")
"""In the order of ppl_gradient_free.h."""
MAX_FRAME_DIMENSION = 200
"""Warm-up has too few draws to fit the directions of a larger block, which moves along its axes."""
_HISTORY_ROWS = 256
_BLOCK_SCALARS = 4


def tuning_size(dimension: int) -> int:
    """Count the numbers that warm-up learns of a block; see `find_tuning` in blocks.c."""
    frame_rows = 2 + 2 * dimension if dimension <= MAX_FRAME_DIMENSION else 0
    return _BLOCK_SCALARS + (1 + _HISTORY_ROWS + frame_rows) * dimension


@dataclass(frozen=True, eq=False, kw_only=True)
class BlockStep:
    """A step with no gradient on the real run-time inputs in `targets`, after every transition."""

    method: str
    targets: tuple[int, ...]
    kernel: Kernel
    """From (a number, position, *run-time inputs) to (log density, a number). It may leave out
    terms that do not depend on the targets, and neither number is used."""
    tuning: int
    """The input that holds what warm-up learns: at first `tuning_size` zeros."""
    calls: Kernel | None = None
    """From (position, *run-time inputs) to the inputs in `results`, which follow the targets."""
    results: tuple[int, ...] = ()
    is_whole: bool = False
    """Whether that log density is the one to record for a draw, in place of the job's."""


class Stream(NamedTuple):
    """What a chain's draws depend on: its data, and the two parts of its generator's key."""

    dataset: int
    seed: int
    chain_id: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    """All that a worker needs to sample."""

    density: Kernel
    """From (position, *run-time inputs) to (log density, gradient). The position is a vector."""
    variables: Kernel | None = None
    """From (position, *run-time inputs) to what is kept of a draw. None keeps the position."""
    settings: Settings
    initial_points: np.ndarray
    """A position, or one row for each of `settings.chain_ids`."""
    jitter: float | np.ndarray = 1.0
    """A start is uniform within this distance of its initial point; it broadcasts like them."""
    jitter_tries: int = 100
    """How many starts are tried for one with a finite density and gradient."""
    inputs: tuple[np.ndarray, ...] = ()
    """The first value of each run-time input, or a row of them for each chain, which keeps its own
    copy in its state."""
    centring: Centring | None = None
    """Other coordinates, into which warm-up may move a chain. It needs `variables`."""
    updates: tuple[Update | BlockStep, ...] = ()
    streams: tuple[Stream, ...] = ()
    """Of each chain, if this is a stack of jobs. Its chains are then numbered from 0."""
    keeps_states: bool = True
    """Whether chains can be carried on from a result. If not, its states are `brief`."""

    def __post_init__(self) -> None:
        position, *inputs = self.density.inputs
        if len(position.shape) != 1 or position.size == 0 or position.dtype != "float64":
            raise ValueError(f"the position must be a float64 vector, not empty; got {position}")
        if [spec.size for spec in self.density.outputs] != [1, position.size]:
            raise ValueError("the density kernel must give a log density and its gradient")
        if self.variables is not None and self.variables.inputs != self.density.inputs:
            raise ValueError("the two kernels of a job must take the same inputs")
        if self.variables is not None and self.variables.device != self.device:
            raise ValueError("the two kernels of a job must be for the same device")
        if self.updates and self.device != "cpu":
            noise = [update.targets for update in self.updates if update.kernel is None]
            if noise != [(k,) for k in range(len(inputs))] or self.updates[len(noise) :]:
                raise ValueError("on a GPU, the only update is to make every input noise")
        if len(self.inputs) != len(inputs) or any(
            np.shape(value) not in (spec.shape, (len(self.settings.chain_ids), *spec.shape))
            for value, spec in zip(self.inputs, inputs, strict=True)
        ):
            raise ValueError("the run-time inputs must have the shapes that the kernels take")
        if self.centring is not None and self.variables is None:
            raise ValueError("a job with centring needs a `variables` kernel")
        allowed = ((), position.shape, (len(self.settings.chain_ids), position.size))
        for name in ("initial_points", "jitter"):
            if np.shape(getattr(self, name)) not in allowed:
                raise ValueError(f"{name} must have one of the shapes {allowed}")

    @property
    def device(self) -> str:
        return self.density.device

    @property
    def dimension(self) -> int:
        return self.density.inputs[0].size

    @property
    def outputs(self) -> tuple[ArraySpec, ...]:
        """What is kept of each draw."""
        return self.density.inputs[:1] if self.variables is None else self.variables.outputs

    @property
    def block_steps(self) -> list[BlockStep]:
        return [update for update in self.updates if isinstance(update, BlockStep)]

    @property
    def kernels(self) -> list[Kernel]:
        """All but those of the centring, which call no function of the user's."""
        kernels = [self.density, self.variables, *[update.kernel for update in self.updates]]
        kernels += [step.calls for step in self.block_steps]
        return [kernel for kernel in kernels if kernel]

    def stream_of(self, chain_id: int) -> Stream:
        return self.streams[chain_id] if self.streams else Stream(0, self.settings.seed, chain_id)

    def row_of(self, chain_id: int) -> int:
        return chain_id if self.streams else self.settings.chain_ids.index(chain_id)

    def initial_states(self) -> list[ChainState]:
        return [ChainState(chain_id) for chain_id in self.settings.chain_ids]


@dataclass(frozen=True, eq=False)
class ChainState:
    """A chain between two transitions. Carrying on from it gives the same bits as never stopping.

    `arrays` holds float64 and int64 arrays, 0-d for scalars, whose total size is bounded whatever
    the length of the run. It is empty for a chain that has not started. Run-time inputs are
    `input_0`, `input_1` and so on. A recentred chain has `centring` and `standard_position` too.

    Every release understands those, `position`, and the counters below. A state of another
    `layout` carries on from its position with a new warm-up.
    """

    chain_id: int
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def is_current(self) -> bool:
        return int(self.arrays.get("layout", 0)) == LAYOUT

    @property
    def tuned(self) -> int:
        """Warm-up transitions made."""
        return int(self.arrays.get("tuned", 0))

    @property
    def drawn(self) -> int:
        """Draws made after warm-up."""
        return int(self.arrays.get("drawn", 0))

    @property
    def divergences(self) -> int:
        """Divergent transitions after warm-up."""
        return int(self.arrays.get("divergences", 0))

    @property
    def exits(self) -> int:
        """Those that ended where the density is 0 or NaN. The array `last_exit` is such a place."""
        return int(self.arrays.get("exits", 0))

    @property
    def gradients(self) -> int:
        """Leapfrog steps made, warm-up included."""
        return int(self.arrays.get("gradients", 0))

    @property
    def warmup_length(self) -> int | None:
        """Where warm-up ended, or is so far planned to end."""
        return int(self.arrays["warmup_length"]) if self.arrays else None

    def brief(self) -> ChainState:
        """Return only its scalars and `BRIEF_VECTORS`, from which it cannot carry on."""
        kept = {k: x for k, x in self.arrays.items() if not x.ndim or k in BRIEF_VECTORS}
        return ChainState(self.chain_id, kept)

    def is_finished(self, settings: Settings) -> bool:
        return self.tuned == self.warmup_length and self.drawn >= settings.draws


class NoStartingPointError(RuntimeError):
    """No start had a finite density and gradient. `position` is the last one tried."""

    def __init__(self, chain_id: int, position: np.ndarray, tries: int) -> None:
        super().__init__(chain_id, position, tries)
        self.chain_id, self.position, self.tries = chain_id, position, tries

    def __str__(self) -> str:
        return (
            f"chain {self.chain_id} found no point with a finite log density and gradient "
            f"in {self.tries} tries"
        )
