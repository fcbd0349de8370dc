"""A folder of checksummed byte strings that any number of jobs share without a lock.

An entry appears by rename, whole, and is verified whenever it is read. Nothing maps an entry or
holds it open, so replacing or deleting one harms nobody, on NFS too, and a torn write is only a
miss: there is no need for hard links or fsync. No state of the folder raises an error.
"""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import re
import stat
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ppl_core.native import system

DEFAULT_LIMIT_MB = 256

_FORMAT = b"ppl cache 1\n"
_HEADER_SIZE = len(_FORMAT) + hashlib.sha256().digest_size
_FILE_NAME = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]{16}\.part)?")
_READ_ATTEMPTS = 3
_HOUR = 3600
_SWEEPS_PER_FILL = 64
_FULL_AFTER_SWEEP = 0.75


def cache_key(*parts: str | bytes) -> str:
    """Hash everything that decides an entry's content."""
    digest = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else part.encode(errors="surrogatepass")
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()


class CacheFile(NamedTuple):
    last_used: float
    size: int
    path: Path


@dataclass(frozen=True)
class Cache:
    folder: Path
    limit: int = DEFAULT_LIMIT_MB << 20
    """In bytes."""
    is_shared: bool = False
    """Whether its entries are trusted whoever owns them, as ppl's own source files are."""

    @classmethod
    def from_environment(cls) -> Cache:
        """Return the cache that PPL_CACHE_DIR and PPL_CACHE_MB describe."""
        root = os.environ.get("PPL_CACHE_DIR") or _default_root()
        megabytes = os.environ.get("PPL_CACHE_MB") or str(DEFAULT_LIMIT_MB)
        if not megabytes.isdecimal():
            warnings.warn(
                f"PPL_CACHE_MB must be a whole number, not {megabytes!r}; using {DEFAULT_LIMIT_MB}",
                stacklevel=2,
            )
            megabytes = str(DEFAULT_LIMIT_MB)
        return cls(Path(os.path.expanduser(root), system.user_tag()), int(megabytes) << 20)

    def get(self, key: str) -> bytes | None:
        """Return what was stored under a key from `cache_key`, or None."""
        for _ in range(_READ_ATTEMPTS):
            try:
                return self._read(key)
            except OSError as error:
                # ESTALE: another NFS client replaced the file; opening it again finds the new one.
                if error.errno != errno.ESTALE:
                    break
        return None

    def put(self, key: str, content: bytes) -> None:
        """Store an entry, if the folder will take it."""
        size = _HEADER_SIZE + len(content)
        if size > self.limit * (1 - _FULL_AFTER_SWEEP):
            return
        partial = self.folder / f"{key}.{os.urandom(8).hex()}.part"
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(partial, "xb", opener=lambda path, mode: os.open(path, mode, 0o600)) as file:
                file.write(_header(key, content) + content)
            os.replace(partial, self.folder / key)
        except OSError:
            return
        finally:
            _remove(partial)
        # Listing a shared folder is slow and a running total would need a lock. The key is a
        # uniform random number, so it can pick the writes that sweep, in proportion to their size.
        if int(key[:8], 16) / 16**8 < size * _SWEEPS_PER_FILL / self.limit:
            self._sweep()

    def discard(self, key: str) -> None:
        _remove(self.folder / key)

    def files(self) -> list[CacheFile]:
        """List the entries and unfinished writes, least recently used first."""
        found = []
        with contextlib.suppress(OSError):
            for name in filter(_FILE_NAME.fullmatch, os.listdir(self.folder)):
                with contextlib.suppress(OSError):
                    status = (self.folder / name).lstat()
                    found.append(CacheFile(status.st_mtime, status.st_size, self.folder / name))
        return sorted(found)

    def clear(self) -> None:
        """Remove what ppl wrote, and nothing else. Running jobs are not disturbed."""
        for file in self.files():
            _remove(file.path)

    def _read(self, key: str) -> bytes | None:
        path = self.folder / key
        with open(path, "rb", opener=lambda p, _: os.open(p, system.READ_WITHOUT_BLOCKING)) as file:
            status = os.fstat(file.fileno())
            # Entries are run as code, so trust none that another user could have written.
            trusted = self.is_shared or system.is_private(status)
            if not (stat.S_ISREG(status.st_mode) and trusted) or status.st_size > self.limit:
                return None
            header, content = file.read(_HEADER_SIZE), file.read()
        if header != _header(key, content):
            return None
        if time.time() - status.st_mtime > _HOUR:
            with contextlib.suppress(OSError):
                os.utime(path)
        return content

    def _sweep(self) -> None:
        files = self.files()
        excess = sum(file.size for file in files) - self.limit * _FULL_AFTER_SWEEP
        for file in files:
            abandoned = file.path.suffix == ".part" and time.time() - file.last_used > _HOUR
            if excess > 0 or abandoned:
                _remove(file.path)
                excess -= file.size


PREBUILT = Cache(Path(__file__).with_name("prebuilt"), is_shared=True)
"""Filled when ppl is built, and only read afterwards. Its keys are those of any other cache."""


def _default_root() -> str:
    import platformdirs

    try:
        return platformdirs.user_cache_dir("ppl", appauthor=False)
    except RuntimeError:  # a user with no home, as in many containers
        return os.path.join(*system.scratch_folders()[:1], "ppl-cache")


def _header(key: str, content: bytes) -> bytes:
    # The checksum covers the key, so a sound entry under the wrong name is refused too.
    return _FORMAT + bytes.fromhex(cache_key(key, content))


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
