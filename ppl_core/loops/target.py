"""What lowering needs to know of the machine."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ppl_core.loops.indices import UNROLL_LIMIT


@dataclass(frozen=True)
class Target:
    block: int
    """A multiple of the number of lanes, to which the workspace's rows are padded."""
    tile: int
    """Rows of data that lie side by side: a multiple of the most that an iteration takes."""
    longest_literal: int
    """Inner extents up to this are written in the source."""
    lanes_are_threads: bool
    """If so, each has registers of its own, and none can call BLAS or Python."""


CPU = Target(block=8, tile=32, longest_literal=UNROLL_LIMIT, lanes_are_threads=False)
CUDA = Target(block=32, tile=32, longest_literal=64, lanes_are_threads=True)


def target_of(device: str) -> Target:
    if not isinstance(device, str) or not re.fullmatch(r"cpu|cuda(:[0-9]{1,4})?", device):
        raise ValueError(f'`device` must be "cpu", "cuda" or one such as "cuda:1", not {device!r}')
    return CPU if device == "cpu" else CUDA
