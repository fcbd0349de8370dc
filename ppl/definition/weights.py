"""Weights of observations: each multiplies the log density of its row."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from ppl.definition.alignment import Labels, broadcasting, by_label, is_xarray
from ppl.definition.entries import Dims, Observed
from ppl.distributions.compound import Simulator
from ppl.distributions.domains import nonnegative
from ppl.distributions.leaves import is_known, known_value
from ppl.distributions.shapes import now
from ppl.errors import user_stacklevel
from ppl_core import ops
from ppl_core.graph.evaluate import ask
from ppl_core.graph.node import Node, ShapeError
from ppl_core.tensor import as_tensor

_UNSCALED_MEAN = 10
"""Weights with a higher mean that are not counts can hardly be meant as they are."""


def as_weights(value: Any, ndim: int, dims: Dims | None, labels: Labels) -> Node | None:
    """Read the weights of a variable with `ndim` batch axes, the first of its `dims`."""
    if value is None:
        return None
    dims = (dims or ())[:ndim]
    if is_xarray(value) and not set(value.dims).isdisjoint(dims):
        node = as_tensor(broadcasting(value, dims, labels), "weights")
        node = ops.insert_axes(node, 0, max(ndim - node.ndim, 0))
    else:
        node = as_tensor(by_label(value, [labels.get(dim) for dim in dims], True), "weights")
    if not is_known(node):
        raise TypeError(
            "`weights` must be data, but they depend on an unknown: add a multiple of "
            "`ppl.logp(distribution, value)` as a `Potential` instead"
        )
    return ops.as_float(node)


def check_weights(entry: Observed) -> None:
    if entry.weights is None:
        return
    if isinstance(entry.distribution, Simulator):
        raise NotImplementedError("a Simulator has no density of each row to give `weights` to")
    own, rows = now(entry.weights.shape), now(entry.distribution.batch_shape)
    pairs = zip(own, rows, strict=False)
    is_spread = len(own) == len(rows) > 1 and all(a in (1, b) for a, b in pairs)
    if own not in ((), rows) and not is_spread:
        advice = "; `weights[:, None]` gives one to each row" if own == rows[:1] else ""
        wanted = f"shape {rows}, or be one number" if rows else "one number for its one event"
        raise ShapeError(f"`weights` must have {wanted}, but have shape {own}{advice}")
    ask(_require_usable, entry.weights)


def _require_usable(weights: np.ndarray) -> None:
    nonnegative.require("`weights`", weights)


def warn_if_unscaled(entry: Observed) -> None:
    weights = None if entry.weights is None else known_value(entry.weights)
    if weights is not None and (weights % 1).any() and weights.mean() > _UNSCALED_MEAN:
        warnings.warn(
            f"the weights of {entry.name!r} count each row about {weights.mean():,.0f} times. If "
            "they are a survey's, the posterior will be far too narrow: divide them by their mean",
            stacklevel=user_stacklevel(),
        )


def _along(weights: Node, ndim: int) -> Node:
    """Give weights the further axes of their rows, such as the times of a series."""
    return ops.insert_axes(weights, weights.ndim, ndim - weights.ndim) if weights.ndim else weights


def weighted(entry: Observed, terms: Node) -> Node:
    """Weigh log densities whose first axes are the rows. A weight of 0 cancels even -inf."""
    return terms if entry.weights is None else ops.mul0(_along(entry.weights, terms.ndim), terms)


def or_dropped(entry: Observed, holds: Node) -> Node:
    """Let a condition on the rows hold for those of weight 0."""
    if entry.weights is None:
        return holds
    return holds | ops.equal(_along(entry.weights, holds.ndim), 0)


def weights_of(entry: Observed, shape: tuple[int, ...]) -> np.ndarray:
    """Return the present weight of each element of an array whose first axes are the rows."""
    own = 1.0 if entry.weights is None else known_value(_along(entry.weights, len(shape)))
    return np.broadcast_to(own, shape)  # type: ignore[arg-type]
