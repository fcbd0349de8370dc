"""Values that `draw` and `eval` put in the place of tensors, however far upstream those are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.definition.labels import read_labels
from ppl.distributions.leaves import Rewriter, is_random, known_value, random_variable, reached
from ppl.distributions.shapes import fits, now
from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, ShapeError, constant
from ppl_core.graph.variables import VARIABLE
from ppl_core.graph.walk import describe
from ppl_core.ops.axes import LABEL
from ppl_core.tensor import as_tensor
from ppl_core.tensor.labels import holds_keys


def _find(key: Any, outputs: Sequence[Node]) -> Node:
    if isinstance(key, Node):
        return key
    if not isinstance(key, str):
        raise TypeError(f"a value is given for a tensor or its name, not for {key!r}")
    matches = [x for x in reached(outputs, lambda _: False) if x.name == key]
    if len(matches) != 1:
        raise ValueError(f"{len(matches)} parts of {describe(outputs[0])} are named {key!r}")
    return matches[0]


def _replacements(node: Node, value: Any) -> dict[Node, Node]:
    """Fit a value to a tensor. Data and inputs may take other lengths, which others follow."""
    new = constant(read_labels(value)[0]) if holds_keys(node) else as_tensor(value, node.name)
    if node.dtype != FLOAT and new.dtype != node.dtype:
        array = known_value(new)
        if array is None or not np.array_equal(array, array.astype(node.dtype)):
            raise TypeError(f"{describe(node)} holds {node.dtype} values, which these are not")
    new, shape, lengths = ops.cast(new, node.dtype), node.shape, {}
    if node.op is VARIABLE and not is_random(node) and new.ndim == node.ndim:
        pairs = list(zip(node.shape, new.shape, strict=True))
        lengths = {old: as_tensor(n) for old, n in pairs if isinstance(old, Node)}
        shape = tuple([n if isinstance(old, Node) else old for old, n in pairs])
    if not fits(new.shape, shape):
        raise ShapeError(f"{describe(node)} has shape {now(shape)}, not {now(new.shape)}")
    return lengths | {node: ops.broadcast_to(new, shape)}


def with_givens(outputs: Sequence[Node], givens: Any) -> Rewriter:
    """Return a rewriter that puts in the current data and `givens`: a mapping, or its pairs."""
    pairs = givens.items() if isinstance(givens, Mapping) else givens or ()
    replacements: dict[Node, Node] = {}
    for key, value in pairs:
        replacements |= _replacements(_find(key, outputs), value)
    expressions = {x: value for x, value in replacements.items() if value.varies}
    rewrite = Rewriter(
        {x: value for x, value in replacements.items() if not value.varies}, specialise=True
    )
    # In `{x: x + 1}` the second `x` is as it was, so it needs a leaf that is not replaced.
    for x, value in expressions.items():
        before = Rewriter()
        if is_random(x):
            before.replacements[x] = random_variable(x.attr.distribution, x.name)
        elif x.op is LABEL:
            before.replacements[x] = x.inputs[0]
        elif x.op is VARIABLE and x.attr.value is not None:
            before.replacements[x] = x.attr.value
        expressions[x] = before(value)
    while expressions:
        waiting = expressions.__contains__
        ready = [x for x, y in expressions.items() if not any(map(waiting, reached([y], waiting)))]
        if not ready:
            subject = describe(next(iter(expressions)))
            raise ValueError(f"{subject} cannot be replaced by something that depends on it")
        for x in ready:
            rewrite.replacements[x] = rewrite(expressions.pop(x))
    return rewrite
