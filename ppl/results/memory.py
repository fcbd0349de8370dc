"""Refusing a result that would not fit, before the work starts."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from ppl_core.native import system
from samplers.footprint import ALWAYS_FITS, Need, gigabytes


def check_memory(
    shapes: Mapping[str, tuple[int, ...]],
    draws: int,
    remedy: str,
    unit: str = "draws",
    besides: Sequence[Need] = (),
) -> None:
    """Raise unless `draws` of each shape, at 8 bytes an element, fit in the memory that is free.

    The work of making them takes some `besides`.
    """
    needs = [
        Need(8 * draws * math.prod(shape), f"{name!r}, of shape {shape}", remedy)
        for name, shape in shapes.items()
    ]
    needs += besides
    own = [need for need in needs if not need.is_elsewhere]
    limits = [(own, system.available_memory), (needs, system.physical_memory_left)]
    for parts, memory in limits[: 1 + (own != needs)]:
        needed = sum(need.size for need in parts)
        if needed > ALWAYS_FITS and needed > (available := memory()):
            largest = max(parts, key=lambda need: need.size)
            raise MemoryError(
                f"{draws:,} {unit} need {gigabytes(needed)}, but {gigabytes(available)} of memory "
                f"is available. The largest part is {largest.what}, with "
                f"{gigabytes(largest.size)}. {largest.remedy}"
            )
