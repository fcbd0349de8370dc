"""PyMC's `Simulator`, whose summary and distance are functions of PyTensor's tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions import simulator

from ppl.bridge.graphs import Site
from ppl.bridge.interpreting import interpreter
from ppl.distributions.compound.simulator import Simulator
from ppl_core.graph.node import Node

_NAMES = {
    simulator.gaussian: "gaussian",
    simulator.laplace: "laplace",
    simulator.identity: "identity",
    pt.sort: "sort",
    pt.mean: "mean",
}


def _on_arrays(function: Callable[..., Any]) -> Any:
    """Return ppl's name for a function, or else one that interprets its graph."""

    @functools.cache
    def interpreted(*ranks: int) -> Callable[..., list[np.ndarray]]:
        inputs = [pt.tensor(dtype="float64", shape=(None,) * ndim) for ndim in ranks]
        return interpreter(inputs, [pt.as_tensor(function(*inputs))])

    return _NAMES.get(function) or (lambda *xs: interpreted(*map(np.ndim, xs))(*xs)[0])


def translated(site: Site, *params: Node, size: Any) -> Node:
    own = type(site.op)
    return Simulator.dist(
        own.fn,
        *params,
        distance=_on_arrays(own._distance),
        sum_stat=_on_arrays(own._sum_stat),
        epsilon=site.translator(own.epsilon),
        signature=own.signature,
        dtype=site.apply.default_output().dtype,
        size=size,
    )
