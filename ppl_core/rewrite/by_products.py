"""Not computing what a gradient computes on its way."""

from __future__ import annotations

from collections.abc import Sequence

from ppl_core.graph.node import Node
from ppl_core.graph.walk import is_data, substitute, toposort
from ppl_core.ops.markers import OFFERS


def take_by_products(outputs: Sequence[Node]) -> list[Node]:
    """One offer at a time, since a by-product may depend on what another replaces."""
    while offers := [x for x in toposort(outputs, is_data) if x.op is OFFERS]:
        x, wanted, by_product = offers[0].inputs
        outputs = substitute(outputs, {offers[0]: x, wanted: by_product})
    return list(outputs)
