"""Two ways to recognise an expression: exactly by its graph, and roughly by its values."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import numpy as np

from ppl_core.graph.node import CONSTANT, Node, Op, Slot
from ppl_core.graph.walk import toposort

_STRETCHES = 32
_TOLERANCE = 1e-6
"""Room for an ill-conditioned factorisation to round differently."""
_NOT_FINITE = 1e100


class GraphDigests:
    """Hashes graphs, with the arrays in them, alike in every process of one release and CPU."""

    def __init__(self) -> None:
        self._known: dict[Node, bytes] = {}

    def __call__(self, *outputs: Node) -> str:
        known = self._known
        for node in toposort(outputs, known.__contains__):
            if node not in known:
                digest = hashlib.sha256(f"{node.op.name} {node.dtype}".encode())
                if node.op is CONSTANT:
                    digest.update(str(node.shape).encode())
                    digest.update(node.attr.array.reshape(-1).view(np.uint8).data)
                else:
                    digest.update(_spell(node.attr).encode())
                digest.update(b"".join(known[x] for x in node.inputs))
                known[node] = digest.digest()
        return hashlib.sha256(b"".join(known[x] for x in outputs)).hexdigest()[:24]


def _spell(attr: object) -> str:
    """Write an op's attribute without addresses. Values will tell other objects apart."""
    if isinstance(attr, Slot | Op):
        return ascii(attr.name)
    if isinstance(attr, Node):
        return GraphDigests()(attr)
    if isinstance(attr, tuple):
        return f"({','.join(map(_spell, attr))})"
    if attr is None or isinstance(attr, str | int | float):
        return ascii(attr)
    return type(attr).__name__


def summarise(arrays: Sequence[np.ndarray]) -> list[list[float]]:
    """Reduce values to a weighted sum, and its scale, for each of a few stretches.

    One sum of a million rows would lose a changed row in its tolerance.
    """
    values = np.concatenate([np.asarray(array, float).reshape(-1) for array in arrays])
    values = np.nan_to_num(values, nan=2 * _NOT_FINITE).clip(-_NOT_FINITE, 2 * _NOT_FINITE)
    weighted = values * (2 + np.cos(np.arange(values.size)))  # so that order matters
    stretches = np.array_split(weighted, min(max(values.size, 1), _STRETCHES))
    return [[float(part.sum()), float(np.abs(part).sum())] for part in stretches]


def summaries_agree(before: list[list[float]], now: list[list[float]]) -> bool:
    return len(before) == len(now) and all(
        abs(a - b) <= _TOLERANCE * (scale + 1e-3)
        for (a, scale), (b, _) in zip(before, now, strict=True)
    )
