"""Refusing a result that would not fit, before the work starts."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ppl_core.native import system

_ALWAYS_FITS = 2**25
"""Below this many bytes, asking the system costs more than it could save."""


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.2f} GB"


def check_memory(
    shapes: Mapping[str, tuple[int, ...]], draws: int, remedy: str, unit: str = "draws"
) -> None:
    """Raise unless `draws` of each shape, at 8 bytes an element, fit in the memory that is free."""
    sizes = {name: 8 * draws * math.prod(shape) for name, shape in shapes.items()}
    needed = sum(sizes.values())
    if needed > _ALWAYS_FITS and needed > (available := system.available_memory()):
        largest = max(sizes, key=sizes.__getitem__)
        raise MemoryError(
            f"{draws:,} {unit} need {_gigabytes(needed)}, but {_gigabytes(available)} of memory is "
            f"available. The largest part is {largest!r}, of shape {shapes[largest]}, with "
            f"{_gigabytes(sizes[largest])}. {remedy}"
        )
