"""The sampler's compiled C, and its structs as NumPy records."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any

import numpy as np

from ppl_core import native

INCLUDE_DIR = Path(__file__).parent / "c"
"""Each `.c` file in it is a unit: a library of its own, which compiles beside the others."""
_CORE_UNITS = ("driver/sampler.c", "adaptation/refit.c")


def _request(unit: str, include_dir: Path = INCLUDE_DIR) -> dict[str, Any]:
    # Vectorised by hand, the units gain little from a slower build.
    return {"source": f'#include "{unit}"\n', "include_dirs": [include_dir], "flags": ["-O1"]}


def prefetch_unit(unit: str) -> None:
    native.prefetch(**_request(unit))


def load_unit(unit: str) -> native.Library:
    return native.load(**_request(unit))


def prebuild(folder: Path) -> None:
    """Compile every unit into a folder that is to be installed."""
    for path in sorted(INCLUDE_DIR.rglob("*.c")):
        native.prebuild(folder, **_request(path.relative_to(INCLUDE_DIR).as_posix()))


def prefetch() -> None:
    """Start compiling the sampler in the background, unless it is cached."""
    if not library.cache_info().currsize:
        for unit in _CORE_UNITS:
            prefetch_unit(unit)


@functools.cache
def structs() -> dict[str, np.dtype[Any]]:
    headers = ("ppl_chain.h", "driver/ppl_record.h", "driver/ppl_run.h", "driver/ppl_particles.h")
    text = "".join((INCLUDE_DIR / name).read_text("utf-8") for name in headers)
    return {
        name: np.dtype(
            [
                (field, "f8" if kind == "double " else "i8")
                for kind, field in re.findall(r"^  (\w+ \**)(\w+);", body, re.MULTILINE)
            ]
        )
        for body, name in re.findall(r"\{ /\* shared \*/(.*?)\} ppl_(\w+);", text, re.DOTALL)
    }


def record(struct: str, **fields: float) -> np.ndarray:
    """Return a struct with these fields, and zero in the others."""
    dtype = structs()[struct]
    values = np.array(tuple([fields.pop(name, 0) for name in dtype.names or ()]), dtype)
    assert not fields, f"ppl_{struct} has no {list(fields)}"
    return values


class SamplerLibrary:
    def __init__(self, lanes: int | None = None, include_dir: Path = INCLUDE_DIR) -> None:
        sampler, refit = (
            native.load(**_request(unit, include_dir), lanes=lanes) for unit in _CORE_UNITS
        )
        self.lanes: int = sampler.function("ppl_lane_count", "int64_t(*)(void)")()
        self.lay_out = sampler.function(
            "ppl_lay_out", "uint64_t(*)(intptr_t, intptr_t, intptr_t, uint64_t)"
        )
        self.prepare = sampler.function("ppl_prepare", "void(*)(intptr_t)")
        self.work, self.lead, self.follow = (
            sampler.function(name, "int(*)(intptr_t, intptr_t, double)")
            for name in ("ppl_work", "ppl_lead", "ppl_follow")
        )
        self.refit_work = refit.function("ppl_refit_work", "int64_t(*)(intptr_t)")
        self.close_window = refit.address("ppl_close_window")


@functools.cache
def library() -> SamplerLibrary:
    prefetch()
    return SamplerLibrary()
