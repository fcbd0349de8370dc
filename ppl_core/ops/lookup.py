"""From labels to positions. Only data is looked up, so no kernel does it."""

from __future__ import annotations

import numpy as np

from ppl_core.graph.node import CONSTANT, INT, Node, Op, constant


def number_keys(numbers: np.ndarray) -> np.ndarray:
    """Return the integers that stand for numbers as labels: 2020.0 is 2020."""
    if numbers.dtype.kind != "f":
        return numbers.astype(INT, copy=False)
    floats = numbers.astype(float)
    is_whole = (floats == np.trunc(floats)) & (np.abs(floats) < 2.0**63)
    return np.where(is_whole, np.where(is_whole, floats, 0).astype(INT), floats.view(INT))


def places_among(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return where among the distinct `keys` each of the `wanted` ones is, or -1."""
    if not len(keys):
        return np.full(wanted.shape, -1)
    order = np.argsort(keys)
    places = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    return np.where(keys[places] == wanted, places, -1)


def _look_up(axis_name: str, wanted: np.ndarray, keys: np.ndarray) -> np.ndarray:
    places = places_among(keys, number_keys(wanted))
    if (places < 0).any():
        raise IndexError(
            f"an index has a label that the dimension {axis_name!r} no longer has: keep it in "
            "`coords`, or give that index new values too"
        )
    return places


def _fold(axis_name: str, wanted: Node, keys: Node) -> Node | None:
    """Later passes then see just what an index of integers would have given them."""
    if wanted.op is not CONSTANT or keys.op is not CONSTANT:
        return None
    return constant(_look_up(axis_name, wanted.attr.array, keys.attr.array))


LOOKUP = Op("lookup", lambda _, wanted, keys: (wanted.shape, INT), _look_up, resolve=_fold)
"""`(labels, the labels of an axis)` to positions. Its attribute names the axis."""
