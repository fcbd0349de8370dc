"""Telling a machine that has run out of something from a compiler that does not work."""

from __future__ import annotations

import errno
import re
import shutil
import struct
from typing import NamedTuple

from ppl_core.native import system

_CRASH = re.compile(r"SIG[A-Z]+|[Ss]egmentation fault|Bus error|Aborted|only a part")
_LEAST_FREE_BYTES = 2**20
_TIGHT_LIMITS = (
    ("file size", 2**26, "File size limit exceeded"),
    ("address space", 2**32, "Out of memory"),
)


class Shortage(NamedTuple):
    cause: str
    advice: str
    clues: str
    """What Python, GCC, Clang, zig and their linkers say of it, as a regular expression."""


FILE_SIZE = Shortage(
    "the limit on the size of a file (RLIMIT_FSIZE) is too low",
    "Raise it, with `ulimit -f unlimited` or in the job's settings.",
    rf"Errno {errno.EFBIG}\]|SIGXFSZ|[Ff]ile size limit exceeded|File too large|FileTooBig",
)
SPACE = Shortage(
    "the disk is full, or its quota is used up",
    "Free some space, or set TMPDIR to a folder with room.",
    rf"Errno {errno.ENOSPC}\]|WinError 112|No space left|not enough space on the disk|NoSpaceLeft"
    r"|[Qq]uota exceeded|DiskQuota",
)
MEMORY = Shortage(
    "the compiler ran out of memory, or was killed, as a system does for lack of it",
    "Give the job more memory, or raise `ulimit -v`.",
    rf"Errno {errno.ENOMEM}\]|SIGKILL|status 137|\bKilled\b|[Oo]ut of memory|OutOfMemory"
    r"|memory exhausted|[Cc]annot allocate memory|std::bad_alloc"
    r"|shared libraries: .*failed to map segment",
)


def shortage_in(report: str) -> Shortage | None:
    """Return what a report of a failure says was lacking, if anything was."""
    return next((x for x in (FILE_SIZE, SPACE, MEMORY) if re.search(x.clues, report)), None)


def with_likely_cause(report: str, folder: str) -> str:
    """Add to a crash what is scarce here, since compilers often die of that in silence."""
    if shortage_in(report) or not _CRASH.search(report):
        return report
    if (free := shutil.disk_usage(folder).free) < _LEAST_FREE_BYTES:
        return f"{report}\nNo space left, it seems: {folder} has {free:,} bytes free."
    for name, enough, cause in _TIGHT_LIMITS:
        if (limit := system.ulimit(name)) is not None and limit < enough:
            return f"{report}\n{cause}, it seems: the limit on {name} is {limit:,} bytes."
    return report


def is_cut_short(binary: bytes) -> bool:
    """Tell whether an ELF file lacks its end. Linux may load it, and crash at the missing pages.

    The loaders of Windows and macOS refuse such files themselves.
    """
    if not binary.startswith(b"\x7fELF\x02"):
        return False
    header = struct.Struct("=40xQ10xHH2x")
    if len(binary) < header.size:
        return True
    sections_start, section_size, sections = header.unpack_from(binary)
    return len(binary) < sections_start + sections * section_size
