"""Data to which the draws of a fit are tied, so that a prediction keeps it or refuses another."""

from __future__ import annotations

from ppl_core.graph.node import Node, Slot
from ppl_core.ops.axes import LABEL


class AsFitted(Slot):
    """The slot of a label whose value must be the one that it had in the fit."""

    def __init__(self, advice: str) -> None:
        super().__init__()
        self.advice = advice


def as_fitted(x: Node, advice: str) -> Node:
    """Return `x`. A prediction that needs it, after its data has changed, raises with `advice`."""
    return LABEL(x, attr=AsFitted(advice)) if x.varies else x


class Kept(Slot):
    """The slot of a label to which a prediction gives the value that it had in the fit."""


def kept(x: Node) -> Node:
    """Declare `x` a statistic of the fit's rows, as `x.mean()` in `x - x.mean()` is found to be."""
    return LABEL(x, attr=Kept())
