"""C source to code loaded in this process: compilers, the cache, and calls to the OS."""

from ppl_core.native.builds import (
    Statistics,
    build_executable,
    load,
    prebuild,
    prefetch,
    statistics,
)
from ppl_core.native.cache import Cache, cache_key
from ppl_core.native.compiler import INCLUDE_DIR, CannotCompileError, CompileError, NoCompilerError
from ppl_core.native.library import Library, ffi

__all__ = [
    "INCLUDE_DIR", "Cache", "CannotCompileError", "CompileError", "Library", "NoCompilerError",
    "Statistics", "build_executable", "cache_key", "ffi", "load", "prebuild", "prefetch",
    "statistics",
]  # fmt: skip
