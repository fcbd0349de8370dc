"""Showing the progress of a search, of whose length only a limit is known."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from samplers.progress import counting


@contextlib.contextmanager
def counting_up_to(
    title: str, most: int, unit: str, progressbar: bool | str
) -> Iterator[Callable[[int], object]]:
    """As `counting`, but the count never passes `most`, and jumps there when the search ends."""
    left = most
    with counting(title, most, unit, bool(progressbar), is_limit=True) as advance:

        def add(count: int) -> None:
            nonlocal left
            count = min(count, left)
            left -= count
            advance(count)

        yield add
        advance(left)
