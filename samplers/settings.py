"""What a user chooses about a run."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass, field
from typing import Any, ClassVar

METRICS = ("auto", "diag", "low_rank", "dense")
LONGEST_DEFAULT_WARMUP = 1000
MAX_TREEDEPTH = 20
"""The points of a deeper tree would not fit the 64 slots that one bit mask tracks."""
MAX_COUNT = 2**40


def _set_whole(owner: object, name: str, low: int, high: int = MAX_COUNT) -> None:
    value = getattr(owner, name)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not low <= int(value) <= high:
        raise ValueError(f"{name} must be between {low} and {high:,}, not {value}")
    object.__setattr__(owner, name, int(value))


def _set_positive(owner: object, name: str, below: float = math.inf) -> None:
    value = getattr(owner, name)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 < float(value) < below:
        raise ValueError(f"{name} must be above 0 and below {below}, not {value}")
    object.__setattr__(owner, name, float(value))


@dataclass(frozen=True)
class _Hamiltonian:
    vars: Any = field(default=None, compare=False, repr=False)
    """The variables to update. The model layer checks that they are all the continuous ones."""
    target_accept: float = field(default=0.8, kw_only=True)
    """Warm-up tunes the step size for a mean acceptance somewhat above this."""
    step_scale: float = field(default=0.25, kw_only=True)
    """The first step size is this over the fourth root of the dimension."""
    adapt_step_size: bool = field(default=True, kw_only=True)
    Emax: float = field(default=1000.0, kw_only=True)
    """A step whose energy error is larger diverges."""
    starts: int | None = field(default=None, kw_only=True)
    """How many starts a chain tries, to leave minor modes: 2, or 16 for differential equations."""

    def __post_init__(self) -> None:
        if self.starts is not None:
            _set_whole(self, "starts", 1)
        _set_positive(self, "target_accept", below=1)
        _set_positive(self, "step_scale")
        _set_positive(self, "Emax")

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "vars": None}  # a worker knows nothing of models


@dataclass(frozen=True)
class NUTS(_Hamiltonian):
    """The No-U-Turn sampler (Hoffman and Gelman 2014), in its multinomial form."""

    name: ClassVar[str] = "nuts"
    max_treedepth: int = 10
    """A trajectory doubles at most this many times."""
    early_max_treedepth: int = 8
    """The same, early in warm-up."""
    textbook: bool = field(default=False, kw_only=True)
    """Leave out all of ppl's changes to the transition, as a reference to compare with."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _set_whole(self, "max_treedepth", 1, MAX_TREEDEPTH)
        _set_whole(self, "early_max_treedepth", 1, MAX_TREEDEPTH)


@dataclass(frozen=True)
class HMC(_Hamiltonian):
    """Hamiltonian Monte Carlo with a fixed integration time (Neal 2011)."""

    name: ClassVar[str] = "hmc"
    path_length: float = 2.0
    """The integration time, in units of the posterior's scale."""
    max_steps: int = 1024
    target_accept: float = field(default=0.65, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        _set_positive(self, "path_length")
        _set_whole(self, "max_steps", 1)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to sample. A chain's draws depend on `step`, `tune`, `metric`, `seed` and its id alone.

    So more `draws` extend a run, and other `chain_ids` add to it.
    """

    seed: int
    """Any whole number from 0 up."""
    draws: int = 1000
    tune: int | None = None
    """Warm-up transitions. With None each chain stops once it has settled, 1,000 at most."""
    chain_ids: tuple[int, ...] = (0, 1, 2, 3)
    step: NUTS | HMC = field(default_factory=NUTS)
    metric: str = "auto"
    """One of "auto", "diag", "low_rank" and "dense"."""
    keep_warmup: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.seed, numbers.Integral) or self.seed < 0:
            raise ValueError(f"the seed must be a whole number from 0 up, not {self.seed!r}")
        object.__setattr__(self, "seed", int(self.seed))
        _set_whole(self, "draws", 0)
        if self.tune is not None:
            _set_whole(self, "tune", 0)
        ids = tuple(self.chain_ids)
        if not ids or not all(isinstance(i, numbers.Integral) and i >= 0 for i in ids):
            raise ValueError(f"chain_ids must be one or more whole numbers from 0 up, not {ids}")
        if len(set(ids)) < len(ids):
            raise ValueError(f"chain_ids must differ from each other, not {ids}")
        object.__setattr__(self, "chain_ids", tuple(map(int, ids)))
        if not isinstance(self.step, NUTS | HMC):
            raise TypeError(f"step must be NUTS(...) or HMC(...), not {self.step!r}")
        if self.metric not in METRICS:
            raise ValueError(f"metric must be one of {METRICS}, not {self.metric!r}")

    @property
    def longest_warmup(self) -> int:
        return LONGEST_DEFAULT_WARMUP if self.tune is None else self.tune
