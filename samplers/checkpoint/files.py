"""Files of named arrays that are written once, appear whole, and are verified when read.

Nothing here locks, appends, maps or replaces a file, so it all holds on NFS.
"""

from __future__ import annotations

import contextlib
import errno
import hashlib
import io
import json
import os
import shutil
import time
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from samplers.errors import CheckpointError

FORMAT = 1
UNFINISHED_SUFFIX = ".part"
_INSIDE_FOLDER = "content.npz"
_ATTEMPTS = 5
_NFS_CACHE_SECONDS = 90

_T = TypeVar("_T")


class DamagedFile(CheckpointError):
    """A file is not what was written."""


@dataclass(frozen=True, eq=False)
class Record:
    """What one file holds."""

    header: dict[str, Any]
    arrays: dict[str, np.ndarray]
    checksum: str


def signed(header: dict[str, Any]) -> dict[str, Any]:
    """Add a nonce, unless there is one. By it a writer knows its own file from an equal one."""
    return {"nonce": os.urandom(8).hex(), **header}


def publish(path: Path, header: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> str | None:
    """Create a file and return its checksum, or return None if another writer has the name."""
    text = json.dumps({"format": FORMAT, **signed(header)})
    members = {**arrays, "header": np.frombuffer(text.encode(), np.uint8)}
    checksum = _checksum(members)
    members["checksum"] = np.frombuffer(checksum.encode(), np.uint8)
    try:
        won = _retry_if_stale(lambda: _write_once(path, members, checksum))
    except OSError as error:
        raise CheckpointError(
            f"cannot write {path}: {error.strerror or error}. What was saved before is intact, "
            "and the same call resumes from it."
        ) from error
    return checksum if won else None


def read(path: Path) -> Record | None:
    """Return a file's verified content, or None if there is no such file."""
    try:
        return _retry_if_stale(lambda: _read(path))
    except OSError as error:
        raise CheckpointError(f"cannot read {path}: {error.strerror or error}") from error


def await_file(path: Path) -> Record:
    """Read a file that another task has just made. NFS may remember that it was not there."""
    deadline = time.monotonic() + _NFS_CACHE_SECONDS
    while (record := read(path)) is None:
        if time.monotonic() > deadline:
            raise CheckpointError(f"{path} can be neither created nor read")
        time.sleep(0.2)
    return record


def as_folder(folder: str | os.PathLike[str]) -> Path:
    if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
        raise TypeError(f"a checkpoint is the path of a folder, not {folder!r}")
    return Path(folder).expanduser().absolute()


def names_in(folder: Path) -> list[str]:
    try:
        return _retry_if_stale(lambda: os.listdir(folder))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise CheckpointError(f"cannot read {folder}: {error.strerror or error}") from error


def remove_unfinished(path: Path) -> None:
    with contextlib.suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _checksum(members: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(members.items()):
        if array.dtype.hasobject:
            raise TypeError(f"{name} holds Python objects, which a checkpoint cannot store")
        digest.update(f"{name} {array.dtype.str} {','.join(map(str, array.shape))}\n".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _retry_if_stale(action: Callable[[], _T]) -> _T:
    """NFS reports ESTALE for a handle that the server has dropped; a new lookup gets a new one."""
    for _ in range(_ATTEMPTS - 1):
        try:
            return action()
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
    return action()


def _write_once(path: Path, members: Mapping[str, Any], checksum: str) -> bool:
    path.parent.mkdir(parents=True, exist_ok=True)
    file_path, folder = (
        path.with_name(f"{path.name}.{os.urandom(8).hex()}{UNFINISHED_SUFFIX}") for _ in range(2)
    )
    try:
        with open(file_path, "xb") as file:
            np.savez(file, **members)
            file.flush()
            os.fsync(file.fileno())
        try:
            os.link(file_path, path)
        except FileExistsError:
            raise
        except OSError:
            # No hard links here. Renaming a folder replaces neither a file nor a full folder.
            folder.mkdir()
            os.rename(file_path, folder / _INSIDE_FOLDER)
            _sync_folder(folder)
            os.rename(folder, path)
    except OSError as error:
        # Over NFS a link or rename can succeed and yet report failure, so the name decides.
        try:
            found = _read(path)
        except DamagedFile:
            return False
        if found is not None:
            return found.checksum == checksum
        if isinstance(error, FileExistsError):  # this client still remembers "no such file"
            return False
        raise
    finally:
        remove_unfinished(file_path)
        remove_unfinished(folder)
    _sync_folder(path.parent)
    return True


def _sync_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):  # not every system can
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _read(path: Path) -> Record | None:
    try:
        content = (path / _INSIDE_FOLDER if path.is_dir() else path).read_bytes()
    except FileNotFoundError:
        return None
    except IsADirectoryError:  # it appeared just now
        return _read(path)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = {
                name.removesuffix(".npy"): np.lib.format.read_array(
                    io.BytesIO(archive.read(name)), allow_pickle=False
                )
                for name in archive.namelist()
            }
        checksum = members.pop("checksum").tobytes().decode()
        if checksum != _checksum(members):
            raise ValueError("wrong checksum")
        header = json.loads(members.pop("header").tobytes())
    except MemoryError:
        raise
    except Exception as error:  # zipfile has a different exception for each kind of damage
        raise DamagedFile(f"{path} is damaged ({error})") from error
    if header["format"] > FORMAT:
        raise CheckpointError(
            f"{path} has checkpoint format {header['format']}, and this ppl reads up to "
            f"{FORMAT}: upgrade ppl"
        )
    return Record(header, members, checksum)
