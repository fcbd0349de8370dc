"""The file: NetCDF, with a group for the document. It appears whole, or not at all."""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ppl_core import __version__

FORMAT = 1
GROUP = "ppl_model"
_HIDDEN = "_nc4_non_coord_"
"""NetCDF puts it before the name of a variable that has that of a dimension, but other dims."""


class FormatError(ValueError):
    """A file that `ppl.load` cannot read."""


def _checksum(text: Any, content: Any) -> str:
    digest = hashlib.sha256(text)
    digest.update(content)
    return digest.hexdigest()


def target_of(path: str | os.PathLike[str]) -> Path:
    """Return the file that saving is to replace or create, behind any links."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder: give the name of a file, such as `model.nc`")
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is not an ordinary file")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {target.parent}")
    return target


def write(target: Path, text: bytes, content: bytearray, groups: Mapping[str, Any]) -> None:
    import xarray

    own = xarray.Dataset(
        {
            "document": ("document_byte", np.frombuffer(text, np.uint8)),
            "arrays": ("array_byte", np.frombuffer(content, np.uint8)),
        },
        attrs={"format": FORMAT, "written_by": __version__, "checksum": _checksum(text, content)},
    )
    own["document"].encoding["zlib"] = True
    tree = xarray.DataTree.from_dict({f"/{k}": x for k, x in {**groups, GROUP: own}.items()})
    image = io.BytesIO()  # HDF5 crashes the process if a write fails, as on a full disk.
    tree.to_netcdf(image, engine="h5netcdf")
    unfinished = target.with_name(f".{target.name[:50]}.{os.urandom(8).hex()}.part")
    try:
        with open(unfinished, "xb") as file:
            if target.exists():
                shutil.copymode(target, unfinished)
            file.write(image.getbuffer())
            file.flush()
            os.fsync(file.fileno())
        os.replace(unfinished, target)
    finally:
        unfinished.unlink(missing_ok=True)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put down to the file whatever goes wrong: the libraries have an error for each damage."""
    try:
        yield
    except (FormatError, MemoryError, PermissionError):
        raise
    except Exception as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise FormatError(f"{path} is incomplete, damaged or changed ({cause})") from error


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Any]:
    import h5py  # h5netcdf takes a time for each variable that grows with their number

    with open(path, "rb") as file:
        if file.read(8) != b"\x89HDF\r\n\x1a\n":
            raise FormatError(
                f"{path} is not a file of `ppl.save`, nor a NetCDF result: it does not begin as "
                "those do"
            )
        with reading(path), h5py.File(file, "r") as netcdf:
            yield netcdf


def result_groups(netcdf: Any) -> dict[str, Any]:
    """Return the variables and dimensions of all groups but the document's, by path and name."""
    import h5py

    found, groups = {}, [netcdf]
    for group in groups:
        members = {name: x for name, x in group.items() if x.name != f"/{GROUP}"}
        groups += [x for x in members.values() if isinstance(x, h5py.Group)]
        arrays = {name: x for name, x in members.items() if isinstance(x, h5py.Dataset)}
        hidden = [name for name in arrays if name.startswith(_HIDDEN)]
        arrays.update({name.removeprefix(_HIDDEN): arrays.pop(name) for name in hidden})
        found[group.name[1:]] = arrays
    return found


def document_of(netcdf: Any, path: Path) -> tuple[Any, np.ndarray]:
    """Return the verified document, and the bytes of its arrays."""
    group = netcdf[GROUP]
    if (version := int(np.squeeze(group.attrs["format"]))) > FORMAT:
        raise FormatError(
            f"{path} has format {version}, from ppl {group.attrs.get('written_by')}, and this ppl "
            f"reads up to format {FORMAT}: upgrade ppl. ArviZ may still open the fit"
        )
    text, content = (group[name][...] for name in ("document", "arrays"))
    if _checksum(text, content) != np.asarray(group.attrs["checksum"], str):
        raise ValueError("wrong checksum")
    return json.loads(text.tobytes()), content
