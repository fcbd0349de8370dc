"""Data that ADVI may read a few rows at a time. To everything else it is the whole data."""

from __future__ import annotations

from typing import Any

from ppl.definition.labels import as_labels
from ppl.distributions.leaves import known_value
from ppl.distributions.shapes import now, to_shape
from ppl.options import check_count
from ppl_core.graph.node import Node, ShapeError
from ppl_core.ops.markers import MINIBATCH
from ppl_core.tensor import as_tensor
from ppl_core.tensor.convert import are_labels
from ppl_core.tensor.labels import holds_keys


def Minibatch(variable: Any, *variables: Any, batch_size: int) -> Any:
    """Have each step of ADVI read `batch_size` random rows of these arrays, the same of each.

    The tensors that it returns have all the rows, so the model is that of the whole data.
    """
    batch_size = check_count("batch_size", batch_size)
    tensors = [
        as_labels(x) if are_labels(x) or holds_keys(x) else as_tensor(x)
        for x in (variable, *variables)
    ]
    if any(known_value(x) is None for x in tensors):
        raise ValueError("`Minibatch` takes only data: index an unknown with a batch of indices")
    shapes = [now(x.shape) for x in tensors]
    if not all(shapes) or len({shape[0] for shape in shapes}) > 1:
        raise ShapeError(f"`Minibatch` needs arrays with as many rows each, not of shapes {shapes}")
    marked = tuple([MINIBATCH(x, attr=batch_size) for x in tensors])
    return marked if variables else marked[0]


def check_total_size(total_size: Any, observations: Node | None) -> None:
    """Accept a `total_size` that scales nothing. None and an ellipsis stand for any lengths."""
    shape = () if observations is None else now(observations.shape)
    totals = list(total_size if isinstance(total_size, list | tuple) else to_shape(total_size))
    for place in [i for i, n in enumerate(totals) if n is Ellipsis][:1]:
        totals[place : place + 1] = [None] * (len(shape) - len(totals) + 1)
    pairs = zip(totals, shape, strict=False)
    if len(totals) > len(shape) or any(
        a is not None and now(to_shape(a)) != (b,) for a, b in pairs
    ):
        raise NotImplementedError(
            f"`total_size` must be the size of all the observations, which have shape {shape}: "
            "give `ppl.Minibatch` the whole data. To weight a likelihood, use `weights=`"
        )
