"""Every call that differs between Linux, macOS and Windows."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import math
import mmap
import os
import re
import shlex
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ppl_core import forks

LIBRARY_SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")
EXECUTABLE_SUFFIX = ".exe" if sys.platform == "win32" else ""
PREFERS_ZIG = sys.platform == "win32"
"""There a compiler on the PATH is mostly MinGW's gcc, which must do without AVX: see ppl_abi.h."""
BIND_NOW = getattr(os, "RTLD_NOW", 0)
READ_WITHOUT_BLOCKING = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)

_PROC = Path("/proc")
_CGROUP = Path("/sys/fs/cgroup")


# Cores and memory


def available_cores() -> int:
    """Return how many cores this process may use, given its affinity and its cgroup's quota."""
    cores = os.cpu_count() or 1
    if sys.platform == "linux":
        cores = len(os.sched_getaffinity(0))
    for folder in _cgroup_folders("cpu"):
        quota = _numbers(folder / "cpu.max") or (
            _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        )
        if len(quota) == 2:  # no quota is spelt "max" or -1
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    return max(cores, 1)


def available_memory() -> int:
    """Return how many more bytes this process can expect to get, within its `ulimit` too."""
    available = physical_memory_left()
    for name, counter in (("address space", "VmSize:"), ("data size", "VmData:")):
        if (limit := ulimit(name)) is not None:
            used = 1024 * _counters(_PROC / "self/status").get(counter, 0)
            available = min(available, limit - used)
    return max(available, 0)


def ulimit(name: str) -> int | None:
    """Return a limit that Linux puts on this process, such as "file size", if there is one."""
    found = re.search(rf"^Max {name} +(\d+)", _read(_PROC / "self/limits"), re.MULTILINE)
    return int(found[1]) if found else None


def physical_memory_left() -> int:
    """Return how many more bytes this process and its children can get, within their cgroup."""
    available = _machine_memory()
    for folder in _cgroup_folders("memory"):
        for limit_file, usage_file, prefix in (
            ("memory.max", "memory.current", ""),
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
        ):
            if limit := _numbers(folder / limit_file):
                # Usage counts the page cache, which the kernel gives back on demand.
                counters = _counters(folder / "memory.stat")
                cached = sum(counters.get(f"{prefix}{k}_file", 0) for k in ("active", "inactive"))
                used = max(sum(_numbers(folder / usage_file)) - cached, 0)
                available = min(available, limit[0] - used)
    return max(available, 0)


def discard(array: np.ndarray) -> None:
    """Give back the pages of a contiguous array whose values nobody will read, on Linux."""
    if sys.platform == "linux":
        page, address = mmap.PAGESIZE, array.ctypes.data
        start, stop = -(-address // page) * page, (address + array.nbytes) // page * page
        if start < stop:
            span = ctypes.c_void_p(start), ctypes.c_size_t(stop - start)
            ctypes.CDLL(None).madvise(*span, mmap.MADV_DONTNEED)


def _machine_memory() -> int:
    if sys.platform == "win32":
        # MEMORYSTATUSEX: its length and the load in one word, then total and available bytes.
        status = (ctypes.c_uint64 * 8)(64)
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[2]
    else:
        if kibibytes := _counters(_PROC / "meminfo").get("MemAvailable:"):
            return kibibytes * 1024
        # macOS compresses and swaps on demand, so its count of free pages says little.
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """Yield this process's control group and its ancestors, any of which may set a limit."""
    for line in _read(_PROC / "self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = _CGROUP / controller if controllers else _CGROUP
            relative = Path(group.lstrip("/"))
            yield from (mount / path for path in (relative, *relative.parents))


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _numbers(path: Path) -> list[int]:
    return [int(word) for word in _read(path).split() if word.isdigit()]


def _counters(path: Path) -> dict[str, int]:
    rows = (line.split() for line in _read(path).splitlines())
    return {row[0]: int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}


# What code is built for

_CPU_FIELDS = frozenset(
    {"vendor_id", "cpu family", "model", "flags", "CPU implementer", "CPU part", "Features"}
    | {"cpu", "isa"}  # POWER and RISC-V
)


def architecture() -> str:
    """Return this Python's instruction set, which under emulation is not the hardware's."""
    if sys.platform == "win32":
        return sysconfig.get_platform().removeprefix("win-").replace("amd64", "x86_64")
    else:
        return os.uname().machine


@functools.cache
def target_identity() -> str:
    """Describe the CPU and C library closely enough that equal texts run the same binaries.

    Asking the compiler what `-march=native` means would cost a process on every start.
    """
    parts = [sys.platform, architecture()]
    parts += np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    if sys.platform == "linux":
        with contextlib.suppress(OSError), open(_PROC / "cpuinfo", encoding="latin-1") as lines:
            first_core = itertools.takewhile(str.strip, lines)
            parts += [line for line in first_core if line.split(":")[0].strip() in _CPU_FIELDS]
        with contextlib.suppress(OSError, ValueError):  # musl has no such name
            parts.append(os.confstr("CS_GNU_LIBC_VERSION") or "")
    elif sys.platform == "win32":
        parts.append(os.environ.get("PROCESSOR_IDENTIFIER", ""))
    else:
        parts.append(os.uname().release)
    return " ".join(parts)


def target_flags() -> tuple[str, ...]:
    """Return the compiler flags that select this CPU."""
    machine = architecture()
    is_x86 = machine in ("x86_64", "amd64")
    if sys.platform == "darwin":
        # A universal compiler must follow Python, which may run under Rosetta. Every Apple CPU
        # has the vector instructions of the default arm64 target.
        return ("-arch", machine, *(["-march=native"] if is_x86 else []))
    return ("-march=native",) if is_x86 else ("-mcpu=native",)


def library_flags() -> tuple[str, ...]:
    """Return the compiler flags that make a shared library."""
    if sys.platform == "win32":
        return ("-shared",)
    return ("-shared", "-fPIC", "-fvisibility=hidden")


def zig_link_flags(os_name: str, machine: str) -> tuple[str, ...]:
    """Link a library with no run time of zig's own, which it would be slow to build at first."""
    if os_name != "win32":
        return ("-g0", "-nostdlib", "-lm")
    if machine != "x86_64":
        return ("-g0", "-lm")
    start_up = str(Path(__file__).with_name("zig_windows.c"))
    c_library = (f"-lapi-ms-win-crt-{part}-l1-1-0" for part in ("math", "string", "private"))
    return ("-target", "x86_64-windows-gnu", "-g0", "-nostdlib", start_up, *c_library, "-lkernel32")


def compiler_advice() -> str:
    """Say how to get this system's own C compiler."""
    return {
        "darwin": "run `xcode-select --install`",
        "win32": "install LLVM-MinGW and set CC to its clang",
    }.get(
        sys.platform,
        "install gcc or clang (`apt install gcc`, `dnf install gcc`, `module load gcc`)",
    )


# Files


def user_tag() -> str:
    """Return a file name that differs between the users of one folder."""
    if sys.platform == "win32":
        return "user"
    else:
        return f"user-{os.geteuid()}"


def is_private(status: os.stat_result) -> bool:
    """Tell whether only this user can have written a file. Windows leaves that to its ACLs."""
    return sys.platform == "win32" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def scratch_folders() -> list[str]:
    """Return the places for short-lived files, best first. Any may be full, missing or noexec."""
    folders = []
    with contextlib.suppress(OSError):
        folders.append(tempfile.gettempdir())
    if sys.platform != "win32":
        folders += ["/tmp", "/dev/shm", "/var/tmp"]
    return list(dict.fromkeys(folders))


_memory_file_numbers = itertools.count(1)


@contextlib.contextmanager
def memory_file(content: bytes) -> Iterator[str]:
    """Give a path to `content` that is on no file system, and so on no noexec mount."""
    if sys.platform != "linux" or not hasattr(os, "memfd_create"):
        raise OSError("this system has no files in memory")
    with open(os.memfd_create("ppl"), "wb") as file:
        file.write(content)
        file.flush()
        # dlopen returns the old library for a path that it has seen, and descriptors are reused,
        # so spell the path differently each time.
        spelling = f"{next(_memory_file_numbers):b}".replace("1", "./").replace("0", "//")
        yield f"/proc/self/fd/{spelling}{file.fileno()}"


# Processes


def split_command(command: str) -> list[str]:
    """Split a command such as $CC into words."""
    return shlex.split(command.replace("\\", "/") if sys.platform == "win32" else command)


_starting = forks.awaited_lock()
"""A fork would copy the new process's ends of the pipes, and their reader would see no end."""


def start_process(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Start a command in a session of its own, which a terminal's Ctrl-C does not reach."""
    no_window = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    with _starting:
        return subprocess.Popen(command, start_new_session=True, creationflags=no_window, **options)


def start_process_tree(
    command: Sequence[str], folder: str, environment: Mapping[str, str]
) -> subprocess.Popen[bytes]:
    """Start a command whose descendants `kill_process_tree` can reach."""
    return start_process(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def wait_for_output(process: subprocess.Popen[bytes]) -> bytes:
    """Wait for a process to end, in a way that Ctrl-C interrupts at once."""
    if sys.platform == "win32":
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.communicate(timeout=0.1)[0]
    else:
        assert process.stdout is not None
        output = process.stdout.read()  # communicate() would linger after Ctrl-C
        process.wait()
        return output


def kill_process_tree(process: subprocess.Popen[bytes]) -> None:
    """End a process from `start_process_tree`, if it still runs, and release what it holds."""
    if process.returncode is None:
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        else:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    if process.stdout is not None:
        process.stdout.close()


def run_process_tree(
    command: Sequence[str], environment: Mapping[str, str], seconds: float
) -> tuple[int | None, bytes]:
    """Return a command's exit status, or None if it ran out of time, and its output."""
    process = start_process_tree(command, os.curdir, environment)
    try:
        output = process.communicate(timeout=seconds)[0]
        return process.returncode, output
    except subprocess.TimeoutExpired as expired:
        return None, expired.output or b""
    finally:
        kill_process_tree(process)


_WINDOWS_CRASHES = {0xC0000005: "SIGSEGV", 0xC000001D: "SIGILL", 0xC00000FD: "SIGSEGV"}


def crash_name(exit_status: int) -> str | None:
    """Return the name of the signal that ended a child process, or None if it exited."""
    if exit_status < 0:
        return {s.value: s.name for s in signal.Signals}.get(-exit_status, f"signal {-exit_status}")
    return _WINDOWS_CRASHES.get(exit_status)
