"""Writing the segments of many chains at once.

An archive takes milliseconds of Python to write, so a thousand need processes and not threads.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from samplers.checkpoint import files
from samplers.errors import CheckpointError

_T = TypeVar("_T")


class Writers:
    """Writes in `count` processes, or with none, in this one."""

    def __init__(self, processes: Executor | None = None, count: int = 0) -> None:
        self._processes, self._count = processes, count
        if processes is not None:  # They start while the chains run.
            for _ in range(count):
                processes.submit(int)

    def each(self, save: Callable[[_T], None], chains: Sequence[_T]) -> None:
        if self._processes is None:
            for chain in chains:
                save(chain)
            return
        with ThreadPoolExecutor(2 * self._count) as threads:
            list(threads.map(save, chains))

    def publish(
        self, path: Path, header: dict[str, Any], arrays: dict[str, np.ndarray]
    ) -> str | None:
        """As `files.publish`. If a process fails, this one writes the file or learns why not."""
        file = path, files.signed(header), arrays
        if self._processes is not None:
            with contextlib.suppress(RuntimeError):  # A scheduler's SIGTERM reaches them all.
                if checksum := self._processes.submit(_try_publishing, *file).result():
                    return checksum
        return files.publish(*file)


def _try_publishing(*file: Any) -> str | None:
    with contextlib.suppress(CheckpointError):
        return files.publish(*file)
    return None
