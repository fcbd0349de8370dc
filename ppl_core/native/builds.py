"""From source to a loaded library: memory first, then the cache, then a compiler."""

from __future__ import annotations

import atexit
import contextlib
import warnings
from collections import Counter, OrderedDict
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import NamedTuple

from ppl_core import forks
from ppl_core.native import system
from ppl_core.native.cache import PREBUILT, Cache
from ppl_core.native.compiler import (
    CannotCompileError,
    Compilation,
    CompileError,
    Compiler,
    NoCompilerError,
    Place,
    Request,
    installed_compilers,
    places_for,
)
from ppl_core.native.library import Library, LoadError
from ppl_core.native.shortages import SPACE, shortage_in

LIBRARIES_KEPT = 64
"""How many of the latest libraries stay loaded with no user."""

# It uses what kernels use, so a compiler that is too old fails here too.
_PROBE = Request("""
#include "ppl_abi.h"
typedef double reals __attribute__((vector_size(64)));
typedef ppl_int integers __attribute__((vector_size(64)));
double exp(double);
PPL_EXPORT double ppl_probe(reals *x, integers *n) {
  *x = *x * *x + __builtin_convertvector(*n, reals);
  return exp((*x)[0]);
}
""")


class Statistics(NamedTuple):
    """Counts since this process began."""

    compilations: int
    cache_hits: int


def load(
    source: str,
    *,
    lanes: int | None = None,
    include_dirs: Sequence[Path] = (),
    flags: Sequence[str] = (),
) -> Library:
    """Return `source` compiled for this CPU. `flags` follow, and so override, the usual ones."""
    request = Request(source, lanes, tuple(include_dirs), tuple(flags))
    try:
        return _builds.find(request).finish()
    except KeyboardInterrupt:
        _builds.cancel_all()
        raise


def prefetch(
    source: str,
    *,
    lanes: int | None = None,
    include_dirs: Sequence[Path] = (),
    flags: Sequence[str] = (),
) -> None:
    """Start compiling and return. The `load` that follows waits, and reports any error."""
    _builds.find(Request(source, lanes, tuple(include_dirs), tuple(flags))).start()


def prebuild(
    folder: Path, source: str, *, include_dirs: Sequence[Path] = (), flags: Sequence[str] = ()
) -> None:
    """Compile into a folder that will be installed as `PREBUILT`. The user's cache is left out."""
    request = Request(source, None, tuple(include_dirs), tuple(flags))
    for _ in _obtain(request, Cache(folder)):
        pass


def build_executable(
    source: str,
    path: Path,
    *,
    lanes: int | None = None,
    include_dirs: Sequence[Path] = (),
    flags: Sequence[str] = (),
) -> Path:
    """Build a program at `path`, with the first compiler and no cache; for sanitisers."""
    request = Request(source, lanes, tuple(include_dirs), tuple(flags), executable=True)
    compiler = next(installed_compilers(), None)
    if compiler is None:
        raise _cannot_compile({})
    with Compilation(compiler, request, places_for(compiler)[0]) as compilation:
        compilation.start()
        path.write_bytes(compilation.finish())
    path.chmod(0o700)
    return path


def statistics() -> Statistics:
    return Statistics(_builds.counts["compilations"], _builds.counts["cache_hits"])


def probe(compiler: Compiler, place: Place) -> str | None:
    """Build and load a trivial library, and return what went wrong, if anything did."""
    try:
        with Compilation(compiler, _PROBE, place) as compilation:
            compilation.start()
            Library(compilation.finish()).address("ppl_probe")
    except (CompileError, OSError, AttributeError) as error:
        return str(error)
    return None


# A build is a generator that pauses while its compiler runs. That needs no thread, which would
# have to win the GIL from whatever the caller does meanwhile; closing it ends the compiler.
_Steps = Generator[None, None, Library]


class _Unusable(Exception):
    """A compiler cannot build even the probe, or the machine lacks what it needs."""


def _obtain(request: Request, cache: Cache, *others: Cache) -> _Steps:
    """Look in all the caches, and put what has to be compiled in the first."""
    failures: dict[Compiler, str] = {}
    for compiler in installed_compilers():
        key = compiler.key(request)
        for binary in filter(None, (each.get(key) for each in (cache, *others))):
            with contextlib.suppress(LoadError):
                library = Library(binary)
                _builds.count("cache_hits")
                return library
        if compiler in _builds.unusable:
            failures[compiler] = _builds.unusable[compiler]
            continue
        if compiler.last_resort and any(map(shortage_in, failures.values())):
            continue  # It needs more of everything.
        try:
            binary, library = yield from _compile(compiler, request)
        except _Unusable as error:
            failures[compiler] = str(error)
            continue
        cache.put(key, binary)
        _pass_over(failures, compiler)
        return library
    _builds.unusable.clear()  # the user may repair one and try again
    raise _cannot_compile(failures)


def _compile(compiler: Compiler, request: Request) -> Generator[None, None, tuple[bytes, Library]]:
    """The real build comes first; only if it fails does the probe say whose fault that was."""
    source_fault = None
    problems: list[str] = []
    for place in places_for(compiler):
        try:
            with Compilation(compiler, request, place) as compilation:
                compilation.start()
                _builds.count("compilations")
                yield
                binary = compilation.finish()
            return binary, Library(binary)
        except (CompileError, OSError) as error:
            if shortage := shortage_in(str(error)):
                # Only space depends on the folder, but one more try rules out bad luck.
                if shortage is not SPACE and shortage in map(shortage_in, problems):
                    break
                problems.append(str(error))
                continue
            if problem := probe(compiler, place):
                problems.append(problem)
                continue
            # A second failure rules out bad luck, such as a folder with room for the probe only.
            if source_fault is not None:
                break
            source_fault = error
    has_last_resort = compiler.name == "ziglang" and not compiler.last_resort
    if has_last_resort and "undefined symbol" in str(source_fault):
        raise _Unusable(str(source_fault))  # zig's whole run time may have it
    if source_fault is not None:
        raise CompileError(f"{compiler.command[0]} could not build a kernel: {source_fault}")
    problems.sort(key=lambda problem: not shortage_in(problem))
    raise _Unusable(problems[0] if problems else "there is no temporary folder; set TMPDIR")


def _pass_over(failures: dict[Compiler, str], chosen: Compiler) -> None:
    """Spare later builds the compilers that failed by their own fault."""
    for compiler, reason in failures.items():
        if compiler.name == "$CC" and compiler not in _builds.unusable:
            message = f"CC names a compiler that does not work, so ppl uses {chosen.name}: {reason}"
            warnings.warn(message, stacklevel=2)
        if not shortage_in(reason):
            _builds.unusable[compiler] = reason


def _cannot_compile(failures: dict[Compiler, str]) -> CannotCompileError:
    tried = "".join(
        f"\n\nTried {compiler.name} ({' '.join(compiler.command)}): {reason}"
        for compiler, reason in failures.items()
    )
    if shortage := next(filter(None, map(shortage_in, failures.values())), None):
        return CannotCompileError(f"ppl cannot compile: {shortage.cause}. {shortage.advice}{tried}")
    return NoCompilerError(
        "ppl needs a C compiler and found none that works. Run `pip install ziglang`, which needs "
        f"no administrator, or {system.compiler_advice()}.{tried}"
    )


class _Build:
    """One request, which any number of threads may start or wait for."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._lock = forks.Lock()
        self._steps: _Steps | None = None
        self._library: Library | None = None

    def start(self) -> None:
        if self._lock.current.acquire(blocking=False):
            try:
                if self._library is None and self._steps is None:
                    with contextlib.suppress(CompileError, CannotCompileError):
                        self._advance()
            finally:
                self._lock.current.release()

    def finish(self) -> Library:
        with self._lock:
            while self._library is None:
                self._advance()
            return self._library

    def cancel(self) -> None:
        """End the compiler, unless another thread is waiting for it."""
        if self._lock.current.acquire(blocking=False):
            try:
                steps, self._steps = self._steps, None
                if steps is not None:
                    steps.close()
            finally:
                self._lock.current.release()

    def after_fork(self) -> None:
        self._steps = None  # its compiler is the parent's

    def _advance(self) -> None:
        # After an error `_steps` stays None, so the next caller starts afresh.
        steps = self._steps or _obtain(self._request, Cache.from_environment(), PREBUILT)
        self._steps = None
        try:
            next(steps)
            self._steps = steps
        except StopIteration as done:
            self._library = done.value


class _Builds:
    """This process's latest builds, finished or not."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.unusable: dict[Compiler, str] = {}
        self._lock = forks.Lock()
        self._latest: OrderedDict[Request, _Build] = OrderedDict()

    def find(self, request: Request) -> _Build:
        with self._lock:
            build = self._latest.pop(request, None) or _Build(request)
            self._latest[request] = build
            if len(self._latest) > LIBRARIES_KEPT:
                self._latest.popitem(last=False)[1].cancel()
            return build

    def count(self, event: str) -> None:
        with self._lock:
            self.counts[event] += 1

    def cancel_all(self) -> None:
        with self._lock:
            for build in self._latest.values():
                build.cancel()

    def after_fork(self) -> None:
        for build in self._latest.values():
            build.after_fork()


_builds = _Builds()
atexit.register(_builds.cancel_all)
forks.after_fork(_builds.after_fork)
