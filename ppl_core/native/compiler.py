"""Finding C compilers, and one run of one of them."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ppl_core.native import system
from ppl_core.native.cache import cache_key
from ppl_core.native.shortages import is_cut_short, with_likely_cause

INCLUDE_DIR = Path(__file__).resolve().parent.parent / "include"

# One seed must give the same bits, so the compiler may neither reorder nor fuse arithmetic.
LANGUAGE_FLAGS = (
    "-std=gnu11",
    "-O2",
    "-fno-tree-vectorize",  # Kernels spell out their lanes, and GCC 12 mixes up masked loads.
    "-ffp-contract=off",
    "-fno-fast-math",
    "-fno-math-errno",
    "-fwrapv",
    "-fno-strict-aliasing",
    "-Werror=implicit-function-declaration",
    "-Wno-psabi",
)

_HEADER_SUFFIXES = (".h", ".c", ".inc")
_LONGEST_DIAGNOSTIC = 6000


class CompileError(RuntimeError):
    """A compiler did not turn a source into code that loads."""


class CannotCompileError(RuntimeError):
    """This machine can build nothing just now, whatever the source: its disk is full, say."""


class NoCompilerError(CannotCompileError):
    """This machine has no C compiler that works."""


class Request(NamedTuple):
    """What to build."""

    source: str
    lanes: int | None = None
    include_dirs: tuple[Path, ...] = ()
    flags: tuple[str, ...] = ()
    executable: bool = False

    def headers(self) -> list[Headers]:
        return [_read_headers(Path(folder)) for folder in (*self.include_dirs, INCLUDE_DIR)]


class Headers(NamedTuple):
    files: dict[Path, bytes]
    digest: str


@functools.cache
def _read_headers(folder: Path) -> Headers:
    """Read a folder once. Builds use this copy, so an upgrade under a running process cannot
    put new code in the cache under an old key."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix in _HEADER_SUFFIXES)
    files = {path.relative_to(folder): path.read_bytes() for path in paths}
    return Headers(files, cache_key(*(path.as_posix() for path in files), *files.values()))


@dataclass(frozen=True)
class Compiler:
    name: str
    """Where it was found: "$CC", a name on PATH, or "ziglang"."""
    command: tuple[str, ...]
    last_resort: bool = False
    """Whether zig links its own run time, which always works but is slow the first time."""

    @functools.cached_property
    def identity(self) -> str:
        """Changes when the program does, and costs no process as `--version` would."""
        with contextlib.suppress(OSError):
            program = os.path.realpath(self.command[0])
            status = os.stat(program)
            return f"{program} {status.st_size} {int(status.st_mtime)}"
        return "missing"

    @property
    def is_zig(self) -> bool:
        return Path(self.command[0]).stem == "zig"

    def arguments(self, request: Request) -> list[str]:
        """Return the command that builds kernel.c in a `Compilation`'s folder."""
        flags = [*LANGUAGE_FLAGS, *system.target_flags(), "-pipe"]
        flags += [f"-Iinclude{number}" for number in range(len(request.headers()))]
        if request.lanes is not None:
            flags.append(f"-DPPL_LANES={request.lanes:d}")
        link: tuple[str, ...] = ("-lm",)
        if not request.executable:
            flags += system.library_flags()
            if self.is_zig and not self.last_resort:
                link = system.zig_link_flags(sys.platform, system.architecture())
        return [*self.command, *flags, *request.flags, "kernel.c", *link]

    def key(self, request: Request) -> str:
        return cache_key(
            request.source,
            *(headers.digest for headers in request.headers()),
            *self.arguments(request),
            self.identity,
            system.target_identity(),
        )


def installed_compilers() -> Iterator[Compiler]:
    """Yield the compilers to try, in order of preference. Any of them may be broken."""
    if setting := os.environ.get("CC", "").strip():
        try:
            program, *options = system.split_command(setting)
        except ValueError:
            program, options = setting, []
        if shutil.which(setting):  # a path with spaces in it
            program, options = setting, []
        found = shutil.which(program)
        yield Compiler("$CC", (os.path.abspath(found) if found else program, *options))
    for find in (_zig, _on_path) if system.PREFERS_ZIG else (_on_path, _zig):
        yield from find()


def _on_path() -> Iterator[Compiler]:
    programs = set()
    for name in ("cc", "gcc", "clang"):
        if (found := shutil.which(name)) and os.path.realpath(found) not in programs:
            programs.add(os.path.realpath(found))
            yield Compiler(name, (os.path.abspath(found),))


def _zig() -> Iterator[Compiler]:
    package = importlib.util.find_spec("ziglang")
    if package is not None and package.origin is not None:
        program = str(Path(package.origin).with_name("zig" + system.EXECUTABLE_SUFFIX))
        yield Compiler("ziglang", (program, "cc"))
        yield Compiler("ziglang", (program, "cc"), last_resort=True)


class Place(NamedTuple):
    """Where a compiler may write."""

    scratch: str
    holds_zig_cache: bool = False
    """Whether zig does without its own cache, which may be full, read-only or damaged."""


def places_for(compiler: Compiler) -> list[Place]:
    """Return the places to try, best first."""
    folders = system.scratch_folders()
    if not compiler.is_zig or compiler.last_resort:  # which would take minutes with no cache
        return [*map(Place, folders)]
    return [*map(Place, folders[:1]), *[Place(folder, holds_zig_cache=True) for folder in folders]]


class Compilation:
    """A compiler at work in a folder of its own. Leaving the `with` block ends and removes both."""

    def __init__(self, compiler: Compiler, request: Request, place: Place) -> None:
        self._compiler = compiler
        self._request = request
        self._place = place
        self._owner = os.getpid()
        self._process: subprocess.Popen[bytes] | None = None
        self._folder = Path(tempfile.mkdtemp(prefix="ppl-build-", dir=place.scratch))
        suffix = system.EXECUTABLE_SUFFIX if request.executable else system.LIBRARY_SUFFIX
        self._output = self._folder / f"kernel{suffix}"

    def __enter__(self) -> Compilation:
        return self

    def __exit__(self, *_: object) -> None:
        if os.getpid() != self._owner:  # a forked child must leave its parent's work alone
            return
        if self._process is not None:
            system.kill_process_tree(self._process)
        shutil.rmtree(self._folder, ignore_errors=True)

    def start(self) -> None:
        for number, headers in enumerate(self._request.headers()):
            for name, content in headers.files.items():
                path = self._folder / f"include{number}" / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        (self._folder / "kernel.c").write_bytes(self._request.source.encode())
        command = [*self._compiler.arguments(self._request), "-o", self._output.name]
        folder = str(self._folder)
        # It writes nowhere else, and its messages are in the language that `shortage_in` reads.
        environment = os.environ | {"CCACHE_DISABLE": "1", "LC_ALL": "C"}
        environment |= dict.fromkeys(("TMPDIR", "TMP", "TEMP", "ZIG_LOCAL_CACHE_DIR"), folder)
        if self._place.holds_zig_cache:
            environment["ZIG_GLOBAL_CACHE_DIR"] = folder
        self._process = system.start_process_tree(command, folder, environment)

    def finish(self) -> bytes:
        """Wait, and return what was built."""
        assert self._process is not None
        output = system.wait_for_output(self._process).decode(errors="replace").strip()
        if status := self._process.returncode:
            ending = system.crash_name(status) or f"status {status}"
            raise self._error(f"ended with {ending}\n{output[:_LONGEST_DIAGNOSTIC]}".strip())
        binary = self._output.read_bytes()
        if is_cut_short(binary):
            raise self._error("wrote only a part of its output")
        return binary

    def _error(self, report: str) -> CompileError:
        return CompileError(with_likely_cause(report, self._place.scratch))
