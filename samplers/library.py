"""The sampler's compiled C, and its structs as NumPy records."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any

import numpy as np

from ppl_core import native

INCLUDE_DIR = Path(__file__).parent / "c"
# Two units compile side by side. Vectorised by hand, they gain little from a slower build.
_UNITS = ('#include "driver/sampler.c"\n', '#include "adaptation/refit.c"\n')
_FLAGS = ("-O1",)


def prefetch() -> None:
    """Start compiling the sampler in the background, unless it is cached."""
    if not library.cache_info().currsize:
        for source in _UNITS:
            native.prefetch(source, include_dirs=[INCLUDE_DIR], flags=_FLAGS)


@functools.cache
def structs() -> dict[str, np.dtype[Any]]:
    headers = ("ppl_chain.h", "driver/ppl_record.h", "driver/ppl_run.h")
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
            native.load(source, lanes=lanes, include_dirs=[include_dir], flags=_FLAGS)
            for source in _UNITS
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
