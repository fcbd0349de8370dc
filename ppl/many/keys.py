"""What tells a data set from the others, and gives it its seed."""

from __future__ import annotations

import datetime
import hashlib
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.definition.coords import instant, to_labels

DIM = "dataset"


def _plain(part: Any) -> Any:
    if isinstance(part, np.datetime64 | datetime.date):
        return part if isinstance(part, np.datetime64) else instant(part)
    part = part.item() if isinstance(part, np.number | np.bool_) else part
    if isinstance(part, bool) or not isinstance(part, numbers.Real):
        return part if isinstance(part, bool) else str(part)
    return int(part) if part % 1 == 0 else float(part)  # type: ignore[call-overload]


def _text(part: Any) -> str:
    return str(np.datetime_as_string(part, "auto") if isinstance(part, np.datetime64) else part)


class Key:
    """It is the same whichever library, or type of number or date, it comes in."""

    __slots__ = ("parts", "text")

    def __init__(self, key: Any) -> None:
        self.parts = tuple(map(_plain, key if isinstance(key, tuple) else [key]))
        self.text = tuple(map(_text, self.parts))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Key) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return repr("_".join(self.text))

    def seed(self, seed: int) -> int:
        """Derive the data set's own from that of the run."""
        label = "\0".join([f"{seed:x}", *self.text]).encode(errors="surrogatepass")
        return int.from_bytes(hashlib.blake2b(label, digest_size=8).digest()) >> 1

    def to_json(self) -> list[Any]:
        return [[_text(x)] if isinstance(x, np.datetime64) else x for x in self.parts]

    @classmethod
    def from_json(cls, parts: list[Any]) -> Key:
        return cls(tuple([np.datetime64(*x) if isinstance(x, list) else x for x in parts]))


def labels_of(keys: Sequence[Key]) -> np.ndarray:
    """Label the dimension `dataset`."""
    return to_labels(DIM, [x.parts[0] if len(x.parts) == 1 else x.text for x in keys])


def index_of(keys: Sequence[Key]) -> Any:
    """Index a table. Keys of several parts give a level for each."""
    import pandas

    counts = {len(key.parts) for key in keys}
    if len(counts) != 1 or counts.pop() < 2:
        return pandas.Index(labels_of(keys), name=DIM)
    levels = [to_labels(DIM, x) for x in zip(*[key.parts for key in keys], strict=True)]
    return pandas.MultiIndex.from_arrays(levels, names=[f"{DIM}_{k}" for k in range(len(levels))])
