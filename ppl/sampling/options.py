"""From the keywords of `sample` to the sampler's settings."""

from __future__ import annotations

import dataclasses
import numbers
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.errors import user_stacklevel
from ppl_core.loops.target import CPU, target_of
from samplers import HMC, NUTS

DEFAULT_CHAINS = 4
MAX_CHAINS = 2**20

_MACHINERY = (
    "backend",
    "blas_cores",
    "compile_kwargs",
    "keep_warning_stat",
    "mp_ctx",
    "n_init",
    "nuts_sampler",
    "nuts_sampler_kwargs",
    "progressbar_theme",
)
_OTHER_SAMPLERS = (
    "adaptation",
    "chain_method",
    "low_rank_modified_mass_matrix",
    "postprocessing_backend",
    "postprocessing_vectorize",
    "store_unconstrained",
)
"""Settings of nutpie, NumPyro and BlackJAX that PyMC passes on from `nuts=`."""
_REFUSED = {
    "callback": "chains run in native code; use `checkpoint=` and `ppl.load` to watch a run",
    "trace": "use `checkpoint=` to stream draws to disk",
    "start": "use `initvals=`",
}
_METRIC_OF_INIT = {
    "adapt_diag": "diag",
    "adapt_diag_grad": "diag",
    "adapt_full": "dense",
}
_OTHER_INITS = ("advi", "advi+adapt_diag", "advi_map", "map")
_warned: set[str] = set()


def warn_ignored(name: str) -> None:
    """Say, once in a process, that an argument only picks machinery that ppl does not have."""
    if name not in _warned:
        _warned.add(name)
        message = f"`{name}` chooses among PyMC's machinery; ppl ignores it and uses its own"
        warnings.warn(message, stacklevel=user_stacklevel())


def dismiss(function: str, leftovers: Mapping[str, Any]) -> None:
    """Deal with keywords that a function has no use for."""
    for name, value in leftovers.items():
        if name not in _MACHINERY and name not in _REFUSED:
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}")
        if value is None:
            continue
        if name in _REFUSED:
            raise NotImplementedError(f"ppl cannot honour `{name}=`: {_REFUSED[name]}")
        warn_ignored(name)


def check_device(device: str) -> None:
    """Raise unless the device can be used, before any time is spent on the model."""
    if target_of(device) is not CPU:
        from ppl_core.cuda import open_device

        open_device(device)


def check_count(name: str, value: Any, low: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < low:
        raise ValueError(f"`{name}` must be a whole number from {low} up, not {value!r}")
    return int(value)


def resolve_seed(seed: Any) -> int:
    """Return one integer for None, an integer, a sequence of them or one of NumPy's generators."""
    if seed is None:
        return int.from_bytes(os.urandom(8)) >> 1
    if isinstance(seed, np.random.Generator | np.random.RandomState):
        return int.from_bytes(seed.bytes(8)) >> 1
    if isinstance(seed, list | tuple | range | np.ndarray):
        seed = np.random.SeedSequence([check_count("random_seed", x, 0) for x in np.ravel(seed)])
    if isinstance(seed, np.random.SeedSequence):
        return int(seed.generate_state(1, np.uint64)[0]) >> 1
    return check_count("random_seed", seed, 0)


def resolve_chain_ids(chains: Any, chain_ids: Sequence[int] | None) -> tuple[int, ...]:
    if chains is not None and check_count("chains", chains) > MAX_CHAINS:
        raise ValueError(f"`chains` can be at most {MAX_CHAINS:,}, not {chains:,}")
    if chain_ids is None:
        return tuple(range(DEFAULT_CHAINS if chains is None else chains))
    if not np.iterable(chain_ids):
        raise TypeError(f"`chain_ids` must be a list of chain numbers, not {chain_ids!r}")
    return tuple(chain_ids)


def resolve_step(step: Any, settings: Mapping[str, Any]) -> NUTS | HMC:
    """Return the transition, with `settings` such as `target_accept` put in."""
    if isinstance(step, list | tuple) and len(step) == 1:
        (step,) = step
    if step is None:
        step = NUTS()
    if not isinstance(step, NUTS | HMC):
        raise TypeError(f"`step` must be one `ppl.NUTS(...)` or `ppl.HMC(...)`, not {step!r}")
    for name in settings.keys() & _OTHER_SAMPLERS:
        warn_ignored(name)
    settings = {name: x for name, x in settings.items() if name not in _OTHER_SAMPLERS}
    if not settings:
        return step
    known = [field.name for field in dataclasses.fields(step)]
    for name in settings:
        if name not in known:
            raise TypeError(f"{type(step).__name__} has no setting {name!r}; it has {known[1:]}")
    return dataclasses.replace(step, **settings)


def resolve_init(init: str, metric: str) -> tuple[float, str]:
    """Return the jitter and the metric that PyMC's `init` stands for."""
    if init in _OTHER_INITS:
        warn_ignored("init")
    if init == "auto" or init in _OTHER_INITS:
        return 1.0, metric
    adaptation = init.removeprefix("jitter+") if isinstance(init, str) else None
    if adaptation not in _METRIC_OF_INIT:
        raise ValueError(
            f'`init` must be "auto" or one of {list(_METRIC_OF_INIT)}, with or without "jitter+" '
            f"in front, not {init!r}"
        )
    return float(adaptation != init), _METRIC_OF_INIT[adaptation] if metric == "auto" else metric


def check_idata_kwargs(idata_kwargs: Mapping[str, Any] | None, *known: str) -> dict[str, Any]:
    options = {k: v for k, v in (idata_kwargs or {}).items() if v is not None and v is not False}
    for name in options:
        if name not in ("coords", "dims", *known):
            raise TypeError(f"`idata_kwargs` takes {['coords', 'dims', *known]}, not {name!r}")
    return options
