"""Helpers for working with Gaussian processes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.distributions.leaves import Rewriter, random_leaves
from ppl_core import ops, tensor
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.extents import current_shape
from ppl_core.graph.node import Node, ShapeError
from ppl_core.tensor import as_tensor
from ppl_core.tensor.convert import to_array

__all__ = [
    "JITTER_DEFAULT", "kmeans_inducing_points", "plot_gp_dist", "replace_with_values", "stabilize",
]  # fmt: skip

JITTER_DEFAULT = 1e-6


def as_inputs(X: Any) -> Node:
    inputs = ops.as_float(as_tensor(X, "X"))
    if inputs.ndim != 2:
        raise ShapeError(
            f"inputs must be a matrix with a row for each point, not of shape "
            f"{current_shape(inputs)}; for one column write `x[:, None]`"
        )
    return inputs


def stabilize(K: Any, jitter: Any = JITTER_DEFAULT) -> Node:
    """Add `jitter` to the diagonal, so that rounding cannot make a covariance indefinite."""
    K = as_tensor(K)
    return K + jitter * tensor.eye(K.shape[-1])


def replace_with_values(
    vars_needed: Sequence[Any], replacements: Mapping[str, Any] | None = None, model: Any = None
) -> list[np.ndarray]:
    """Evaluate tensors, given by name the values of the random variables in them."""
    specialise = Rewriter(specialise=True)
    outputs = [specialise(as_tensor(x)) for x in vars_needed]
    point, given = {} if replacements is None else replacements, {}
    for leaf in random_leaves(outputs):
        if leaf.name not in point:
            raise ValueError(f"the point has no value for {leaf!r}")
        value = to_array(point[str(leaf.name)], leaf.name)
        if value.shape != leaf.shape:
            raise ShapeError(f"{leaf!r} has shape {leaf.shape}, but its value has {value.shape}")
        given[leaf] = value
    return [np.array(array) for array in evaluate(outputs, given)]


def kmeans_inducing_points(n_inducing: int, X: Any, **kmeans_kwargs: Any) -> np.ndarray:
    """Return the centres of `n_inducing` clusters of the rows of `X`, with columns scaled alike."""
    from scipy.cluster.vq import kmeans

    rows = to_array(X, "X").astype(float)
    spread = rows.std(axis=0)
    spread[spread == 0] = 1
    return kmeans(rows / spread, n_inducing, **kmeans_kwargs)[0] * spread


def plot_gp_dist(
    ax: Any,
    samples: Any,
    x: Any,
    plot_samples: bool = True,
    palette: str = "Reds",
    fill_alpha: float = 0.8,
    samples_alpha: float = 0.1,
    fill_kwargs: Mapping[str, Any] | None = None,
    samples_kwargs: Mapping[str, Any] | None = None,
) -> Any:
    """On matplotlib axes, shade the central intervals of `samples`, which has a row per draw."""
    from matplotlib import colormaps

    draws, places, colours = to_array(samples), to_array(x).ravel(), colormaps[palette]
    tails = np.linspace(0.01, 0.49, 40)
    bands = zip(np.quantile(draws, tails, 0), np.quantile(draws, 1 - tails, 0), strict=True)
    for depth, (low, high) in zip(np.linspace(0, 1, len(tails)), bands, strict=True):
        style = {"color": colours(depth), "alpha": fill_alpha, **(fill_kwargs or {})}
        ax.fill_between(places, low, high, **style)
    if plot_samples:
        style = {"color": colours(0.9), "lw": 1, "alpha": samples_alpha, **(samples_kwargs or {})}
        ax.plot(places, draws[:: max(len(draws) // 30, 1)].T, **style)
    return ax
