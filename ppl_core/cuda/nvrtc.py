"""CUDA source to a self-contained cubin, by way of the cache. This needs no driver and no GPU."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ppl_core.cuda.bindings import INSTALL, CudaError, bindings
from ppl_core.native import Cache, CompileError, cache_key
from ppl_core.native.compiler import Request

# As on the CPU, only the FMAs that the source asks for.
_OPTIONS = ("--std=c++17", "--fmad=false")
_LONGEST_DIAGNOSTIC = 6000


def _call(name: str, *args: Any) -> Any:
    function = getattr(bindings("nvrtc"), name)
    try:
        status, *results = function(*args)
    except RuntimeError as error:
        raise CudaError(f"NVRTC could not be loaded ({error}). {INSTALL}") from None
    if status:
        raise CudaError(f"{name} gave {status.name}.")
    return results


def version() -> tuple[int, int]:
    major, minor = _call("nvrtcVersion")
    return major, minor


def architectures() -> list[int]:
    """The compute capabilities that it compiles for, such as 90."""
    return list(_call("nvrtcGetSupportedArchs")[0])


@functools.lru_cache(maxsize=32)
def cubin(source: str, architecture: int, include_dirs: tuple[Path, ...] = ()) -> bytes:
    """Return `source` compiled for one architecture. Other threads run meanwhile."""
    folders = Request(source, include_dirs=include_dirs).headers()
    options = [f"--gpu-architecture=sm_{architecture}", *_OPTIONS]
    if version() >= (12, 9):
        options.append("--no-cache")  # its own, for which it would start the driver
    key = cache_key(source, *[folder.digest for folder in folders], *options, f"NVRTC {version()}")
    cache = Cache.from_environment()
    if (image := cache.get(key)) is None:
        headers = {path.as_posix(): text for x in folders for path, text in x.files.items()}
        image = _compile(source, headers, options)
        cache.put(key, image)
    return image


def _compile(source: str, headers: dict[str, bytes], options: Sequence[str]) -> bytes:
    names, texts = [name.encode() for name in headers], list(headers.values())
    (program,) = _call("nvrtcCreateProgram", source.encode(), b"ppl.cu", len(names), texts, names)
    try:
        try:
            _call("nvrtcCompileProgram", program, len(options), [x.encode() for x in options])
        except CudaError as error:
            log = _read(program, "ProgramLog").decode(errors="replace").rstrip("\0")
            raise CompileError(f"{error}\n{log[:_LONGEST_DIAGNOSTIC]}") from None
        return _read(program, "CUBIN")
    finally:
        _call("nvrtcDestroyProgram", program)


def _read(program: Any, what: str) -> bytes:
    content = bytearray(_call(f"nvrtcGet{what}Size", program)[0])
    _call(f"nvrtcGet{what}", program, content)
    return bytes(content)
