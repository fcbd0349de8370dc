"""From settings to the numbers that the C sampler goes by."""

from __future__ import annotations

from samplers.job import Job
from samplers.settings import HMC, METRICS

MAX_DENSE_DIMENSION = 400
"""Fitting a larger dense metric would keep Ctrl-C waiting."""
MAX_LOW_RANK = 64
_FULL_RANK_UP_TO = {"auto": 256, "low_rank": MAX_LOW_RANK, "dense": MAX_DENSE_DIMENSION}
_WINDOW_ELEMENTS = 2**19
"""Bounds the memory of a chain's window, to within the two numbers below."""
_USUAL_WINDOW_ROWS, _FEWEST_WINDOW_ROWS = 256, 64
_TWO_STARTS_WARMUP, _WARMUP_PER_TRIAL = 200, 50
"""A shorter warm-up cannot spare a second start, and trials take at most a third of any."""
_COST_OF_STEP, _COST_PER_COORDINATE = 1500, 25
"""The sampler's own part of a leapfrog step, in a kernel's scalar operations."""


def plan_fields(job: Job, lanes: int) -> dict[str, float]:
    """Return the fields of `ppl_plan`."""
    settings, step, dimension = job.settings, job.settings.step, job.dimension
    if settings.metric == "dense" and dimension > MAX_DENSE_DIMENSION:
        raise ValueError(
            f'metric="dense" takes at most {MAX_DENSE_DIMENSION} parameters, and this model has '
            f'{dimension:,}; use "low_rank" or "auto"'
        )
    block = max(lanes, 4)
    width = -(-dimension // block) * block
    window = max(
        min(_WINDOW_ELEMENTS // dimension, max(2 * dimension, _USUAL_WINDOW_ROWS)),
        _FEWEST_WINDOW_ROWS,
    )
    if settings.metric == "diag":
        max_rank = 0
    elif dimension <= _FULL_RANK_UP_TO[settings.metric]:
        max_rank = width
    else:
        max_rank = min(MAX_LOW_RANK, window // 4)

    changes_density = any(update.kernel for update in job.updates)
    compares = not changes_density and settings.longest_warmup >= _TWO_STARTS_WARMUP
    fields: dict[str, float] = {
        "dimension": dimension,
        "width": width,
        "max_energy_error": step.Emax,
        "target_accept": step.target_accept,
        "first_step_size": step.step_scale / dimension**0.25,
        "adapts_step_size": bool(step.adapt_step_size),
        "longest_warmup": settings.longest_warmup,
        # Nothing tells whether a block has settled.
        "ends_warmup_early": settings.tune is None and not job.block_steps,
        "metric": METRICS.index(settings.metric),
        "max_rank": max_rank,
        "window_capacity": window,
        "window_room": min(window, settings.longest_warmup),
        "gradient_cost": job.density.cost + _COST_OF_STEP + _COST_PER_COORDINATE * dimension,
        "trials": min(step.starts or 2, settings.longest_warmup // _WARMUP_PER_TRIAL)
        if compares
        else 1,
        "start_tries": job.jitter_tries,
        "changes_density": changes_density,
    }
    if isinstance(step, HMC):
        return fields | {
            "max_steps": step.max_steps,
            "path_length": step.path_length,
            "max_depth": 1,
        }
    return fields | {
        "max_depth": step.max_treedepth,
        "early_max_depth": step.early_max_treedepth,
        "is_textbook": step.textbook,
        "adapts_path": step.adapt_step_size and not step.textbook,
    }
