"""`@` and `dot` with a pandas table on the left."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from ppl_core.graph.node import Node


def let_tables_give_way() -> None:
    """Make pandas leave a product with a tensor to the tensor, as it does every other operator.

    Its `dot`, which `@` calls, ignores `__pandas_priority__` and always builds a table, so it has
    to be wrapped. Any other operand still goes to pandas. This never imports pandas.
    """
    pandas = sys.modules.get("pandas")
    if hasattr(pandas, "DataFrame") and hasattr(pandas, "Series"):
        _wrap(pandas.DataFrame, pandas.Series)


@functools.cache
def _wrap(*tables: Any) -> None:
    for table in tables:
        table.dot = _giving_way(table.dot)


def _giving_way(original: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    @functools.wraps(original)
    def dot(self: Any, other: Any) -> Any:
        return other.__rmatmul__(self) if isinstance(other, Node) else original(self, other)

    return dot
