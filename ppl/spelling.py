"""The name that a misspelt one was meant to be. A wrong guess is worse than none."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

_SEPARATORS = re.compile(r"[\s_-]")
_FAR = 3


def nearest(word: str, names: Iterable[str]) -> str | None:
    """Return the one name that `word` is a slip of the fingers for, or None.

    Case and separators are free. Beyond them a name may be one slip away, or two if it is long.
    """
    typed = _plain(word)
    ranks = {
        name: (count, slips(word, name))
        for name in names
        if _is_plausible(typed, meant := _plain(name), count := slips(typed, meant))
    }
    best = min(ranks.values(), default=None)
    found = [name for name, rank in ranks.items() if rank == best]
    return found[0] if len(found) == 1 else None


def hint(word: str, names: Iterable[str]) -> str:
    """Return "; did you mean 'name'?" to end a message with, or nothing."""
    name = nearest(word, names)
    return "" if name is None else f"; did you mean {name!r}?"


def slips(a: str, b: str, most: int = _FAR) -> int:
    """Count the letters added, dropped, changed or swapped between two words, up to `most`."""
    if abs(len(a) - len(b)) >= most:
        return most
    shared = len(os.path.commonprefix([a, b]))
    a, b = a[shared:], b[shared:]
    if not a or not b:
        return len(a) + len(b)
    rests = [(a[1:], b), (a, b[1:]), (a[1:], b[1:])]
    if a[:2] == b[1::-1]:
        rests.append((a[2:], b[2:]))
    return 1 + min(slips(*rest, most - 1) for rest in rests)


def _plain(word: str) -> str:
    return _SEPARATORS.sub("", word).casefold()


def _is_plausible(typed: str, meant: str, count: int) -> bool:
    if count in (0, _FAR):
        return count == 0
    if re.sub(r"\d", "0", typed) == re.sub(r"\d", "0", meant):
        return False  # `site_3` is another site than `site_2`
    length = max(len(typed), len(meant))
    starts_alike = typed[:1] == meant[:1]
    if count == 2:
        return length >= 9 and starts_alike
    # Short names are near one another by chance: `VAR` and `CAR`, `Zeta` and `Beta`.
    is_swap = sorted(typed) == sorted(meant)
    return length >= (3 if is_swap else 4 if starts_alike else 6)
