"""What, besides the job, decides a chain's bits."""

from __future__ import annotations

import functools
import platform
from pathlib import Path

import numpy as np

import ppl_core
from ppl_core.native import cache_key, system
from ppl_core.native.compiler import Request, installed_compilers

Environment = dict[str, str]


def release() -> str:
    """Name this ppl. Two checkouts of one version differ if their C does."""
    headers = Request("", include_dirs=(Path(__file__).parent.parent / "include",)).headers()
    return f"{ppl_core.__version__}+{cache_key(*(folder.digest for folder in headers))[:8]}"


def this_environment(device: str = "cpu") -> Environment:
    """Describe this process. The keys are worded for a warning."""
    return {"ppl": release(), "device": _device(device), **_machine()}


def _device(device: str) -> str:
    if device == "cpu":
        return device
    from ppl_core.cuda import nvrtc, open_device

    return "{} with NVRTC {}.{}".format(open_device(device).name, *nvrtc.version())


@functools.cache
def _machine() -> Environment:
    compiler = next(installed_compilers(), None)
    return {
        "CPU and C library": f"{platform.machine()}-{cache_key(system.target_identity())[:8]}",
        "compiler": cache_key(compiler.identity)[:8] if compiler else "none",
        "NumPy": np.__version__,
    }


def changes(before: Environment, now: Environment) -> list[str]:
    return [
        f"{key} {before[key]} is now {value}"
        for key, value in now.items()
        if before.get(key, value) != value
    ]
