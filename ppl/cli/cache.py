"""`python -m ppl cache`."""

from __future__ import annotations

import sys

from ppl_core.native import Cache


def describe(cache: Cache) -> str:
    files = cache.files()
    megabytes = sum(file.size for file in files) / 2**20
    count = "1 entry" if len(files) == 1 else f"{len(files)} entries"
    return f"{cache.folder}: {count}, {megabytes:.1f} of {cache.limit / 2**20:.0f} MB"


def show() -> int:
    print(describe(Cache.from_environment()))
    return 0


def clear() -> int:
    cache = Cache.from_environment()
    before = set(cache.files())
    cache.clear()
    print(describe(cache))
    if stuck := before.intersection(cache.files()):  # a running job may have added others
        print(f"Could not remove {len(stuck)} of them. Is the folder read-only?", file=sys.stderr)
        return 1
    return 0
