"""What models take from `pytensor` itself, so that `import ppl as pytensor` serves."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from ppl.definition.shared import as_constant, shared_leaf
from ppl.options import warn_ignored
from ppl_core import tensor
from ppl_core.function import function as function
from ppl_core.graph.node import FLOAT, Node, Slot
from ppl_core.graph.walk import toposort


class _Config:
    """PyTensor's flags. All arithmetic is in float64, and no flag changes anything."""

    floatX = FLOAT

    def __setattr__(self, name: str, value: Any) -> None:
        if (name, value) != ("floatX", FLOAT):
            warn_ignored(f"config.{name}")

    @contextlib.contextmanager
    def change_flags(self, **flags: Any) -> Iterator[None]:
        for name, value in flags.items():
            setattr(self, name, value)
        yield


config = _Config()


def shared(value: Any, name: str | None = None, **storage: Any) -> Node:
    """Hold data that belongs to no model. Every model that uses it follows its `set_value`."""
    for option in storage:
        if option not in ("borrow", "strict", "allow_downcast", "shape"):
            raise TypeError(f"shared() got an unexpected keyword argument {option!r}")
    return shared_leaf(as_constant(tensor.as_tensor(value, name)))


def map(fn: Callable[..., Any], sequences: Any, non_sequences: Any = None, **options: Any) -> Any:
    """A `scan` in which no step reads an earlier one."""
    return tensor.scan(fn, sequences, None, non_sequences, **options)


def dprint(outputs: Any, **_layout: Any) -> None:
    """Print the operations that make a tensor or a list of them, one a line, inputs first."""
    nodes = [tensor.as_tensor(x) for x in (outputs if isinstance(outputs, list) else [outputs])]
    names: dict[Node, str] = {}
    for node in toposort(nodes, lambda x: isinstance(x.attr, Slot) and x not in nodes):
        if node not in nodes and (isinstance(node.attr, Slot) or not node.inputs):
            names[node] = repr(node)
            continue
        names[node] = node.name or f"t{len(names)}"
        member = getattr(node.attr, "distribution", None)
        arguments = ", ".join(names[x] for x in node.inputs)
        print(f"{names[node]} = {member or f'{node.op.name}({arguments})'}")
