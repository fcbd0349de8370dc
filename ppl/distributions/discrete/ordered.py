"""Ordered outcomes: the number of cutpoints that lie below a noisy latent value."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.context import context_of
from ppl.distributions.base import Discrete, Size
from ppl.distributions.discrete.categorical import pick
from ppl.distributions.domains import Domain, Range, all_within, positive, real
from ppl.distributions.leaves import distribution_of
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.axes import sum_last
from ppl.distributions.numerics.tails import log_normal_mass, normal_logcdf
from ppl_core import ops, tensor
from ppl_core.graph.node import Node

_sorted = Domain("in increasing order", lambda x: all_within(x[..., :-1] <= x[..., 1:], 1), ndim=1)


def _edges(cutpoints: Node) -> tuple[Node, Node]:
    """The lower and the upper edge of each category."""
    end, axis = ops.broadcast_to(np.inf, (*cutpoints.shape[:-1], 1)), cutpoints.ndim - 1
    return ops.concatenate([-end, cutpoints], axis), ops.concatenate([cutpoints, end], axis)


def _count_below(cutpoints: Node, latent: Node) -> Node:
    return sum_last(cutpoints < latent[..., None])


class _Ordered(Discrete):
    @classmethod
    def define(cls, name: str, *args: Any, compute_p: bool = True, **kwargs: Any) -> Any:
        rv = super().define(name, *args, **kwargs)
        if compute_p:
            shape_free = {key: kwargs[key] for key in cls.parameters if key in kwargs}
            context_of(kwargs).add_deterministic(
                f"{name}_probs", cls.compute_p(*args, **shape_free)
            )
        return rv

    @classmethod
    def compute_p(cls, *args: Any, **kwargs: Any) -> Node:
        """Return the probability of each category, along a new last axis."""
        member: Any = distribution_of(cls.dist(*args, **kwargs))
        return ops.exp(member.log_probabilities(**member.params))

    def log_probabilities(self, cutpoints: Node, **latent: Node) -> Node:
        per_category = {name: ops.insert_axes(x, x.ndim) for name, x in latent.items()}
        return self.log_between(*_edges(cutpoints), lambda table: table, **per_category)

    def log_between(self, lower: Node, upper: Node, select: Any, *args: Any, **latent: Any) -> Node:
        """The log probability of the categories that `select` takes from tables such as `lower`."""
        raise NotImplementedError

    def support_given(self, cutpoints: Node, **_: Node) -> Domain:
        return Range(0, ops.extent(cutpoints.shape[-1]), integer=True)

    def logp(self, value: Node, cutpoints: Node, **latent: Node) -> Node:
        return self.log_between(*_edges(cutpoints), lambda table: pick(table, value), **latent)

    def support_point(self, **params: Node) -> Node:
        return tensor.argmax(self.log_probabilities(**params), axis=-1)


class OrderedLogistic(_Ordered):
    """How many `cutpoints` lie below `Logistic(eta, 1)`.

    Unless `compute_p` is false, it adds the categories' probabilities as `{name}_probs`.
    """

    parameters = {"eta": real, "cutpoints": _sorted}

    @classmethod
    def dist(cls, eta: Any, cutpoints: Any, **kwargs: Any) -> Node:
        return cls.create({"eta": eta, "cutpoints": cutpoints}, **kwargs)

    def log_between(self, lower: Node, upper: Node, select: Any, eta: Node) -> Node:
        # sigmoid(u) - sigmoid(l) = sigmoid(u) sigmoid(-l) (1 - exp(l - u)); the last has no eta.
        inside = ops.softplus(eta - select(upper)) + ops.softplus(select(lower) - eta)
        return select(ops.log1mexp(lower - upper)) - inside

    def logcdf(self, value: Node, eta: Node, cutpoints: Node) -> Node:
        return -ops.softplus(eta - pick(cutpoints, value))

    def logccdf(self, value: Node, eta: Node, cutpoints: Node) -> Node:
        return -ops.softplus(pick(cutpoints, value) - eta)

    def draw(self, noise: Noise, size: Size, eta: Node, cutpoints: Node) -> Node:
        return _count_below(cutpoints, eta + noise.logistic(size))


class OrderedProbit(_Ordered):
    """How many `cutpoints` lie below `Normal(eta, sigma)`.

    Unless `compute_p` is false, it adds the categories' probabilities as `{name}_probs`.
    """

    parameters = {"eta": real, "cutpoints": _sorted, "sigma": positive}

    @classmethod
    def dist(cls, eta: Any, cutpoints: Any, sigma: Any = 1.0, **kwargs: Any) -> Node:
        return cls.create({"eta": eta, "cutpoints": cutpoints, "sigma": sigma}, **kwargs)

    def log_between(self, lower: Node, upper: Node, select: Any, eta: Node, sigma: Node) -> Node:
        low, high = select(lower), select(upper)
        return log_normal_mass((low - eta) / sigma, (high - eta) / sigma, (high - low) / sigma)

    def logcdf(self, value: Node, eta: Node, cutpoints: Node, sigma: Node) -> Node:
        return normal_logcdf((pick(cutpoints, value) - eta) / sigma)

    def logccdf(self, value: Node, eta: Node, cutpoints: Node, sigma: Node) -> Node:
        return normal_logcdf((eta - pick(cutpoints, value)) / sigma)

    def draw(self, noise: Noise, size: Size, eta: Node, cutpoints: Node, sigma: Node) -> Node:
        return _count_below(cutpoints, eta + sigma * noise.normal(size))
