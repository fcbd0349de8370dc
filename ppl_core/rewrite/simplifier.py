"""The rewrites that hold for any graph, whatever its data and extents."""

from __future__ import annotations

from collections.abc import Sequence

from ppl_core.graph.node import Node
from ppl_core.rewrite import algebra, shapes, stable
from ppl_core.rewrite.engine import Rewriter

TIDYING = [*shapes.RULES, *algebra.RULES]
RULES = [*TIDYING, *stable.RULES]


def simplify(outputs: Sequence[Node]) -> list[Node]:
    """Tidy a graph, and put stable forms in place of those that fail in the tails."""
    return Rewriter(RULES)(outputs)
