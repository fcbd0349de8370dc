"""Which schedule a job gets, and the code that the GPU needs for it."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

from ppl_core.cuda import Device, Module
from ppl_core.kernel import Kernel
from ppl_core.render.cuda import in_namespace
from samplers import library
from samplers.job import Job

Schedule = Literal["own warps", "shared grid"]

INCLUDE_DIRS = (Path(__file__).parent / "include", library.INCLUDE_DIR)
WARPS_PER_MULTIPROCESSOR = 8
"""As many as fit when each uses every register."""
_COST_OF_LAUNCHES = 120_000
"""The operations that one warp does while a step's kernels are launched; an estimate."""


def choose_schedule(density: Kernel, chains: int, device: Device) -> Schedule:
    """Share the grid if that shortens a gradient by more than its launches cost, or saves reads."""
    chunks = max(density.chunk_counts)
    if chunks == 1:
        return "own warps"
    if sum(array.nbytes for array in density.arrays) > device.cache_size // 2:
        return "shared grid"
    warps_each = min(chunks, WARPS_PER_MULTIPROCESSOR * device.multiprocessors / chains)
    saved = density.cost * (1 - 1 / warps_each)
    return "shared grid" if saved > _COST_OF_LAUNCHES else "own warps"


def unit(name: str, source: str = "") -> str:
    """Put a generated kernel, if any, before the header that launches it."""
    return f'{source}\n#include "ppl_{name}.h"\n'


def sources(job: Job, schedule: Schedule) -> dict[str, str]:
    """Return the translation units by name. Those with no model in them are compiled only once."""
    centring = ""
    if job.centring:
        kernels = {"forward": job.centring.forward, "backward": job.centring.backward}
        spaces = [in_namespace(name, kernel.source) for name, kernel in kernels.items()]
        centring = "\n".join([*spaces, "#define PPL_WITH_CENTRING\n"])
    units = {"upkeep": centring}
    if schedule == "own warps":
        units["own_warps"] = centring + job.density.source
    else:
        units |= {"shared_grid": job.density.source, "step": centring}
    if job.variables is not None:
        units["variables"] = job.variables.source
    return {name: unit(name, source) for name, source in units.items()}


def load_modules(job: Job, schedule: Schedule, device: Device) -> dict[str, Module]:
    units = sources(job, schedule)
    pool = ThreadPoolExecutor(len(units))
    try:
        modules = pool.map(lambda source: Module(device, source, INCLUDE_DIRS), units.values())
        return dict(zip(units, modules, strict=True))
    finally:
        pool.shutdown(wait=False)  # NVRTC cannot be interrupted, but Ctrl-C need not wait for it.
