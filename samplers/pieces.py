"""Work in pieces on several threads, while the calling one counts them and hears Ctrl-C."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def run_pieces(
    work: Callable[[T], int], pieces: Iterable[T], threads: int, advance: Callable[[int], object]
) -> None:
    """Pass what `work` returns to `advance`. After an error, no more pieces are begun."""
    pool = ThreadPoolExecutor(threads, "ppl-work")
    try:
        for done in pool.map(work, pieces) if threads > 1 else map(work, pieces):
            advance(done)
    finally:
        pool.shutdown(cancel_futures=True)
