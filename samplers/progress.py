"""Progress of a run: a bar in terminals and notebooks, a few plain lines anywhere else."""

from __future__ import annotations

import contextlib
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from samplers.job import ChainState
from samplers.settings import Settings
from samplers.timing import Timing

_SECONDS_BEFORE_COUNTING = 1.0
_SECONDS_BETWEEN_COUNTS = 2.0
_PARTS, _LATER = 4, 5
"""A log gets a line for each such part of the work, and once the time has grown by this factor."""
_BAR = "{l_bar}{bar}| {n:,}/{total:,} [{elapsed}<{remaining}{postfix}]"
"""Without the rate, which would push the divergences off a terminal of 80 columns."""


def _is_in_notebook() -> bool:
    """Scripts import ipykernel too; only a running kernel's shell has this attribute."""
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _live_bar(title: str, total: int, delay: float = 0, done: int = 0) -> Any:
    """Return a bar, or None outside terminals and notebooks."""
    if not (sys.stderr.isatty() or _is_in_notebook()):
        return None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # a text bar will do
        from tqdm.auto import tqdm

    return tqdm(total=total, initial=done, desc=title, delay=delay, bar_format=_BAR)


class _Log:
    """Says when a plain line is due, and the time left at the pace since the line before."""

    def __init__(self, done: int, total: int) -> None:
        self.has_lines = False
        self.restart(done, total)

    def restart(self, done: int, total: int) -> None:
        """Take the pace from here on."""
        self._began = self._time = time.monotonic()
        self._done, self._part = done, _PARTS * done // max(total, 1)

    def time_left(self, done: int, total: int) -> str | None:
        """Return it in words if a line is due."""
        now, part = time.monotonic(), _PARTS * done // max(total, 1)
        seconds = now - self._time
        is_due = part > self._part or now - self._began >= _LATER * (self._time - self._began)
        if not (is_due and seconds >= _SECONDS_BETWEEN_COUNTS and self._done < done < total):
            return None
        left = seconds * (total - done) / (done - self._done)
        self._time, self._done, self._part, self.has_lines = now, done, part, True
        return _in_words(left)


def _in_words(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@contextlib.contextmanager
def counting(
    title: str, total: int, unit: str, enabled: bool, *, done: int = 0, is_limit: bool = False
) -> Iterator[Callable[[int], object]]:
    """Give a function that adds to a count, which is shown only if the work takes long.

    `done` is what an earlier call did. With `is_limit`, the work may end before its `total`.
    """
    if not enabled or sys.stderr is None:
        yield lambda _: None
        return
    if (bar := _live_bar(title, total, _SECONDS_BEFORE_COUNTING, done)) is not None:
        with bar:
            yield bar.update
        return
    log, first, started = _Log(done, total), done, time.monotonic()

    def advance(count: int) -> None:
        nonlocal done
        is_first, done = done == first, done + count
        if count and (left := log.time_left(done, total)):
            limit, about = (" at most", "up to") if is_limit else ("", "about")
            _say(f"{title}: {done:,} of {total:,} {unit}{limit}, {about} {left} left")
        elif count and is_first:  # the time before may have been spent compiling
            log.restart(done, total)

    yield advance
    if log.has_lines:
        ending = f"ended after {_in_words(time.monotonic() - started)}"
        _say(f"{title}: {ending if is_limit else f'{done:,} of {total:,} {unit}'}")


class Progress:
    """A context manager that shows what `update` and `report` tell it, on standard error.

    Whoever runs the chains also adds to its `timing`, shown or not.
    """

    def __init__(self, settings: Settings, enabled: bool = True) -> None:
        self.enabled = enabled and sys.stderr is not None
        self.timing = Timing()
        self._draws = settings.draws
        self._warmup = settings.longest_warmup
        self._chains = dict.fromkeys(settings.chain_ids, (0, self._warmup + self._draws, 0))
        self._totals = tuple(map(sum, zip(*self._chains.values(), strict=True)))
        self._bar: Any = None
        self._started = time.monotonic()
        self._log: _Log | None = None

    def __enter__(self) -> Self:
        if self.enabled:
            self._bar = _live_bar(self._title(), self._totals[1])
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
        elif self.enabled and error_type is None:
            self._print_line()

    def lengthen(self, draws: int) -> None:
        """Count towards more draws of each chain, from its next report on."""
        self._draws = draws

    def start_from(self, states: Iterable[ChainState]) -> None:
        """Show what the chains did before, which says nothing of the pace."""
        for state in states:
            self._log = None
            self.update(state)
        self._log = None

    def update(self, state: ChainState) -> None:
        """Show how far a chain is."""
        warmup = self._warmup if state.warmup_length is None else state.warmup_length
        self.report(state.chain_id, state.tuned + state.drawn, warmup, state.divergences)

    def report(self, chain_id: int, transitions: int, warmup_length: int, divergences: int) -> None:
        """Show how far a chain is, from its counters."""
        if not self.enabled:
            return
        before = self._chains[chain_id]
        length = warmup_length + self._draws  # A stored chain may be longer.
        now_at = self._chains[chain_id] = (min(transitions, length), length, divergences)
        changes = zip(self._totals, before, now_at, strict=True)
        self._totals = tuple([total + new - old for total, old, new in changes])
        done, total, divergences = self._totals
        if self._bar is not None:
            self._bar.total = total
            self._bar.set_postfix_str(f"{divergences:,} divergences", refresh=False)
            self._bar.update(done - self._bar.n)
            return
        if self._log is None:  # the time before was spent compiling
            self._log = _Log(done, total)
        elif left := self._log.time_left(done, total):
            self._print_line(f", about {left} left")

    def _title(self) -> str:
        return f"Sampling {len(self._chains)} chain{'s' * (len(self._chains) > 1)}"

    def _print_line(self, ending: str = "") -> None:
        done, total, divergences = self._totals
        seconds = time.monotonic() - self._started
        _say(
            f"{self._title()}: {done:,} of {total:,} draws, warm-up included, "
            f"{divergences:,} divergences, {seconds:.2f} s{ending}"
        )
