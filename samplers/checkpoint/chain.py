"""One chain on disk: numbered segments, each of which names its parent."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from samplers.checkpoint import files
from samplers.checkpoint.environment import Environment
from samplers.errors import CheckpointError
from samplers.job import ChainState
from samplers.result import Draws, Slice

Publish = Callable[[Path, dict[str, Any], dict[str, np.ndarray]], str | None]
PHASES = ("warmup", "draws")
_SEGMENT_NAME = re.compile(r"(\d+)\.npz(\..+)?")


class SavedChain:
    """A chain as far as it was saved when this object was made, plus what it has added since.

    A segment belongs to the chain if it is sound and its parent is the last one that does. The
    next goes under the first unused number, so damage is passed over and never overwritten.
    With `brief`, it holds only that part of the chain's state.
    """

    def __init__(self, folder: Path, chain_id: int, run_checksum: str, brief: bool) -> None:
        self.folder = folder
        self.chain_id = chain_id
        self.state = ChainState(chain_id)
        self.counts = dict.fromkeys(PHASES, 0)
        """How many draws of each phase are saved."""
        self.stats: dict[str, str] | None = None
        """The dtype of each statistic that all its draws have. None if it has none."""
        self.header: dict[str, Any] = {}
        """That of the last segment."""
        self.unusable: list[Path] = []
        """Files behind the last segment that are damaged, missing, or follow one that is."""
        self._members: list[tuple[Path, str]] = []
        self._head, self._brief = run_checksum, brief
        self._last: Path | None = None
        self._next_number = 0
        self._tidied = False
        self._scan()

    @property
    def environment(self) -> Environment:
        return self.header.get("environment", {})

    def append(
        self, slices: Sequence[Slice], header: dict[str, Any], publish: Publish | None = None
    ) -> bool:
        """Save consecutive slices as one segment. Return False if another task was quicker."""
        state = slices[-1].state
        arrays = {f"state/{name}": np.asarray(array) for name, array in state.arrays.items()}
        header = header | {"chain": self.chain_id, "parent": self._head, "first": {}}
        for phase in PHASES:
            if parts := [getattr(piece, phase) for piece in slices if len(getattr(piece, phase))]:
                header["first"][phase] = int(parts[0].first)
                arrays |= _joined(phase, parts)
        path = self._path(self._next_number)
        checksum = (publish or files.publish)(path, header, arrays)
        if checksum is None:
            return False
        self._next_number += 1
        self._accept(path, files.Record(header, arrays, checksum))
        self._tidy()
        return True

    def segments(self) -> Iterator[dict[str, Draws]]:
        """Read the draws of each segment, by phase."""
        for path, checksum in self._members:
            yield _draws_in(_read_again(path, checksum))

    def read_state(self) -> ChainState:
        """Read the whole of `state`."""
        arrays = _read_again(self._last, self._head).arrays if self._last else {}
        return ChainState(self.chain_id, _under("state/", arrays))

    def _path(self, number: int) -> Path:
        return self.folder / f"{number:06d}.npz"

    def _listing(self) -> list[re.Match[str]]:
        return list(filter(None, map(_SEGMENT_NAME.fullmatch, files.names_in(self.folder))))

    def _scan(self) -> None:
        # A listing can be stale on NFS, so it only says how far to look past a missing file.
        last_listed = max((int(name[1]) for name in self._listing() if not name[2]), default=-1)
        for number in itertools.count():
            path = self._path(number)
            try:
                record = files.read(path)
                if record is None and number > last_listed:
                    break
            except files.DamagedFile:
                record = None
            if record is not None and self._follows(record):
                self._accept(path, record)
            else:
                self.unusable.append(path)
        self._next_number = number

    def _follows(self, record: files.Record) -> bool:
        header = record.header
        return header.get("parent") == self._head and header.get("chain") == self.chain_id

    def _accept(self, path: Path, record: files.Record) -> None:
        state = ChainState(self.chain_id, _under("state/", record.arrays))
        self.state = state.brief() if self._brief else state
        self.header, self._head, self.unusable = record.header, record.checksum, []
        self._last = path
        for phase, draws in _draws_in(record).items():
            self.counts[phase] = max(self.counts[phase], draws.first + len(draws))
            self.stats = {
                name: array.dtype.name
                for name, array in draws.stats.items()
                if self.stats is None or name in self.stats
            }
        if record.header["first"]:
            self._members.append((path, record.checksum))

    def _tidy(self) -> None:
        """Remove what killed writers left. Its number is taken, so it can never be published."""
        if not self._tidied:
            self._tidied = True
            for name in self._listing():
                if name[0].endswith(files.UNFINISHED_SUFFIX) and int(name[1]) < self._next_number:
                    files.remove_unfinished(self.folder / name[0])


def _read_again(path: Path, checksum: str) -> files.Record:
    record = files.read(path)
    if record is None or record.checksum != checksum:
        raise CheckpointError(f"{path} was removed or replaced while in use")
    return record


def _joined(phase: str, parts: Sequence[Draws]) -> dict[str, np.ndarray]:
    def join(pieces: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(pieces) if pieces[1:] else pieces[0]

    arrays = {}
    for number, values in enumerate(zip(*(part.values for part in parts), strict=True)):
        arrays[f"{phase}/values/{number}"] = join(values)
    for name in parts[0].stats:
        arrays[f"{phase}/stats/{name}"] = join([part.stats[name] for part in parts])
    return arrays


def _under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def _draws_in(record: files.Record) -> dict[str, Draws]:
    found = {}
    for phase, first in record.header["first"].items():
        values = _under(f"{phase}/values/", record.arrays)
        ordered = tuple(values[str(number)] for number in range(len(values)))
        found[phase] = Draws(first, ordered, _under(f"{phase}/stats/", record.arrays))
    return found
