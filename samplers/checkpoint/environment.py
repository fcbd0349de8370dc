"""What, besides the job, decides a chain's bits."""

from __future__ import annotations

import functools
import platform

import numpy as np

import ppl_core
from ppl_core import cuda
from ppl_core.native import cache_key, system
from ppl_core.native.compiler import Request, installed_compilers
from samplers.library import INCLUDE_DIR

Environment = dict[str, str]


def release() -> str:
    """Name this ppl. Two checkouts of one version differ if their C does."""
    headers = Request("", include_dirs=(INCLUDE_DIR,)).headers()
    return f"{ppl_core.__version__}+{cache_key(*(folder.digest for folder in headers))[:8]}"


def this_environment(device: str = "cpu") -> Environment:
    """Describe this process. The keys are worded for a warning."""
    return {"ppl": release(), "device": _device(device), **_machine()}


def _device(device: str) -> str:
    if device == "cpu":
        return device
    return "{} with NVRTC {}.{}".format(cuda.open_device(device).name, *cuda.nvrtc.version())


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
