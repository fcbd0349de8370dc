"""Tables and sparse matrices on the left of an operator, with a tensor on the right.

NumPy has protocols by which an array leaves such an operation to its operand. The methods listed
here follow none, and would build a table of their own or fail, so they have to be wrapped.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from ppl_core.graph.node import Node

_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor eq ne lt le gt ge"
_SPARSE = " ".join(
    f"{layout}_{kind}"
    for layout in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
    for kind in ("array", "matrix")
)
# For each library: its classes, and their methods.
_STUBBORN = {
    "pandas": ("DataFrame Series", "dot"),
    "polars": ("DataFrame Series", " ".join(f"__{name}__" for name in _OPERATORS.split())),
    "scipy.sparse": (_SPARSE, "dot __matmul__ __mul__ __pow__"),
    "xarray": ("DataArray", "__matmul__"),
}


def let_tables_give_way() -> None:
    """Wrap the methods of those libraries that are in use. Only a tensor is treated differently."""
    for library in _STUBBORN:
        module = sys.modules.get(library)
        if module is not None and not _is_wrapped(library, module):
            _is_wrapped.cache_clear()  # Another thread is still importing it.


@functools.cache
def _is_wrapped(library: str, module: Any) -> bool:
    classes, methods = map(str.split, _STUBBORN[library])
    if not all(hasattr(module, name) for name in classes):
        return False
    for table in [getattr(module, name) for name in classes]:
        for name in methods:
            original: Any = getattr(table, name, None)
            if hasattr(original, "__code__") and not hasattr(original, "gives_way"):
                setattr(table, name, _giving_way(original, name))
    return True


def _giving_way(original: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(original)
    def method(self: Any, other: Any, *args: Any, **options: Any) -> Any:
        if not isinstance(other, Node):
            return original(self, other, *args, **options)
        return other.__rmatmul__(self) if name == "dot" else NotImplemented

    method.gives_way = True  # type: ignore[attr-defined]
    return method
