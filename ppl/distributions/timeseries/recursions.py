"""Series in which each value is normal, given those before it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl.distributions import density
from ppl.distributions.arguments import scale_from
from ppl.distributions.base import Continuous, Size, resize
from ppl.distributions.compound.components import component_logp
from ppl.distributions.continuous import Normal
from ppl.distributions.domains import (
    Component,
    component,
    nonnegative,
    positive,
    real,
    real_vector,
)
from ppl.distributions.leaves import distribution_of, random_leaves
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.axes import literal, require_length, sum_last
from ppl.distributions.numerics.tails import LOG_SQRT_2PI
from ppl.distributions.timeseries.steps import (
    Series,
    past_by_time,
    series_length,
    time_first,
    unsized,
    warn_of_default_start,
)
from ppl_core import ops
from ppl_core.graph.extents import broadcast_shapes
from ppl_core.graph.node import Node
from ppl_core.graph.variables import variable
from ppl_core.tensor import as_tensor


def _start(init_dist: Any, most_axes: int) -> Node:
    if init_dist is None:
        warn_of_default_start("`Normal.dist(0, 100)`")
        return Normal.dist(0, 100)
    if distribution_of(component.checked("init_dist", init_dist)).event_ndim > most_axes:
        kind = "numbers or vectors" if most_axes else "numbers"
        raise ValueError(f"`init_dist` must be a distribution of {kind}")
    return init_dist


def _normal_logp(deviation: Node, sigma: Node) -> Node:
    z = deviation / sigma
    return -0.5 * (z * z) - ops.log(sigma) - LOG_SQRT_2PI


class AR(Series, Continuous):
    """An autoregression with the coefficients `rho`, for lag 1 first.

    With `constant`, `rho` starts with an intercept. The first `ar_order` values follow `init_dist`.
    """

    support = real_vector
    order: int
    has_constant: bool

    @classmethod
    def dist(
        cls,
        rho: Any,
        sigma: Any = None,
        tau: Any = None,
        *,
        init_dist: Any = None,
        steps: Any = None,
        constant: bool = False,
        ar_order: int | None = None,
        **kwargs: Any,
    ) -> Node:
        rho = real.checked("rho", rho)
        rho = rho if rho.ndim else rho[None]
        order = literal(rho.shape[-1], "rho.shape") - constant if ar_order is None else ar_order
        if order < 1:
            raise ValueError("`rho` needs a coefficient for at least one lag")
        require_length(
            "`rho`", rho.shape[-1], order + constant, "`ar_order` and `constant` ask for"
        )
        init_dist = unsized(_start(init_dist, most_axes=1), kwargs)
        start = distribution_of(init_dist)
        lengths = start.event_shape or start.implied_shape()
        if lengths and (start.event_ndim or lengths[-1] != 1):
            require_length("`init_dist`", lengths[-1], order, "the order is")
        if not start.event_ndim:
            init_dist = resize(init_dist, (*start.batch_shape[:-1], order))
        domains = {
            "rho": real_vector,
            "sigma": positive,
            "init_dist": Component(1 - start.event_ndim),
        }
        return cls.create(
            {"rho": rho, "sigma": scale_from(sigma, tau), "init_dist": init_dist},
            event_shape=(series_length(steps, order, kwargs),),
            attributes={"order": order, "has_constant": bool(constant), "parameters": domains},
            **kwargs,
        )

    def logp(self, value: Node, rho: Node, sigma: Node, init_dist: Node) -> Node:
        order, first = self.order, int(self.has_constant)
        noise = value[..., order:] - rho[..., :1] if first else value[..., order:]
        for lag in range(1, order + 1):
            noise -= rho[..., first + lag - 1, None] * value[..., order - lag : -lag]
        start = component_logp(init_dist, value[..., :order])
        own_axes = self.parameters["init_dist"].ndim
        return sum_last(start, own_axes) + sum_last(_normal_logp(noise, sigma[..., None]))

    def support_point(self, rho: Node, sigma: Node, init_dist: Node) -> Node:
        return density.support_point(init_dist)[..., -1:]

    def draw(
        self,
        noise: Noise,
        size: Size,
        rho: Node,
        sigma: Node,
        init_dist: Node,
        past: Node | None = None,
    ) -> Node:
        order, first = self.order, int(self.has_constant)
        if past is None:
            past = noise.component(init_dist, size + (order,) * self.parameters["init_dist"].ndim)
        elif past.static_shape[-1] < order:
            raise ValueError(f"it can go on only from {order} values or more")
        start, length = ops.as_float(past_by_time(past, size)), self.event_shape[0]
        steps: Any = length - len(start)
        shocks = sigma * noise.normal((steps, *size)) + (rho[..., 0] if first else 0)
        loop, initials = ops.Loop(), [start[-lag] for lag in range(1, order + 1)]
        lagged = [loop.carry(k, x) for k, x in enumerate(initials)]
        value = ops.gather(shocks, [loop.step()])
        for k in reversed(range(order)):  # The latest value comes last, as all else can be ready.
            value += rho[..., first + k] * lagged[k]
        path = loop.run(steps, initials, [value, *lagged[:-1]])[0]
        return ops.move_axis(ops.concatenate([start, path[1:]]), 0, len(size))


class GARCH11(Series, Continuous):
    """Zero-mean returns whose variance is `omega + alpha_1 * return**2 + beta_1 * variance`."""

    parameters = {
        "omega": nonnegative,
        "alpha_1": nonnegative,
        "beta_1": nonnegative,
        "initial_vol": positive,
    }
    support = real_vector

    @classmethod
    def dist(
        cls,
        omega: Any,
        alpha_1: Any,
        beta_1: Any,
        initial_vol: Any,
        *,
        steps: Any = None,
        **kwargs: Any,
    ) -> Node:
        params = {"omega": omega, "alpha_1": alpha_1, "beta_1": beta_1, "initial_vol": initial_vol}
        return cls.create(params, event_shape=(series_length(steps, 1, kwargs),), **kwargs)

    def conditions(self, omega: Node, beta_1: Node, **others: Node) -> dict[str, Node]:
        return {"omega > 0 or beta_1 > 0": ops.less(0, omega) | ops.less(0, beta_1)}

    def logp(
        self, value: Node, omega: Node, alpha_1: Node, beta_1: Node, initial_vol: Node
    ) -> Node:
        returns = time_first(value, 1, len(self.implied_shape()))
        squares = returns * returns
        shocks = omega + alpha_1 * squares[:-1]
        cases = broadcast_shapes([returns.shape[1:], self.implied_shape()])
        first = ops.broadcast_to(initial_vol * initial_vol, cases)
        loop = ops.Loop()
        update = ops.gather(shocks, [loop.step()]) + beta_1 * loop.carry(0, first)
        (variance,) = loop.run(shocks.shape[0], [first], [update])
        return ops.sum(-0.5 * (squares / variance) - 0.5 * ops.log(variance) - LOG_SQRT_2PI, [0])

    def support_point(self, **params: Node) -> Node:
        return as_tensor(0.0)

    def draw(
        self,
        noise: Noise,
        size: Size,
        omega: Node,
        alpha_1: Node,
        beta_1: Node,
        initial_vol: Node,
        past: Node | None = None,
    ) -> Node:
        def follow(first: Node, squares: Node, is_scaled: bool) -> Node:
            loop = ops.Loop()
            variance, square = loop.carry(0, first), ops.gather(squares, [loop.step()])
            square = square if is_scaled else square * variance
            return loop.run(len(squares), [first], [omega + alpha_1 * square + beta_1 * variance])[
                0
            ]

        variance, known = ops.broadcast_to(initial_vol * initial_vol, size), []
        if past is not None:
            known = [past_by_time(past, size)]
            variance = follow(variance, known[0] ** 2, is_scaled=True)[-1]
        length: Any = self.event_shape[0]
        shocks = noise.normal((length - sum(map(len, known)), *size))
        returns = shocks * ops.sqrt(follow(variance, shocks**2, is_scaled=False)[:-1])
        return ops.move_axis(ops.concatenate([*known, returns]), 0, len(size))


class EulerMaruyama(Series, Continuous):
    """A stochastic differential equation in steps of `dt`.

    `sde_fn(x, *sde_pars)` returns the drift and the diffusion at `x`, element by element.
    """

    support = real_vector
    sde_fn: Callable[..., Any]

    @classmethod
    def dist(
        cls,
        dt: Any,
        sde_fn: Callable[..., Any],
        sde_pars: Sequence[Any],
        *,
        init_dist: Any = None,
        steps: Any = None,
        **kwargs: Any,
    ) -> Node:
        if not callable(sde_fn):
            raise TypeError(f"`sde_fn` must be a function, not {sde_fn!r}")
        pars = {f"sde_pars[{k}]": x for k, x in enumerate(sde_pars)}
        domains = {"dt": positive, "init_dist": component} | dict.fromkeys(pars, real)
        return cls.create(
            {"dt": dt, "init_dist": unsized(_start(init_dist, most_axes=0), kwargs), **pars},
            event_shape=(series_length(steps, 1, kwargs),),
            attributes={"sde_fn": sde_fn, "parameters": domains},
            **kwargs,
        )

    def _step(self, x: Node, dt: Node, *pars: Node) -> list[Node]:
        """Return the mean and standard deviation of the change from `x`."""
        drift, diffusion = self.sde_fn(x, *pars)
        return [dt * drift, ops.sqrt(dt) * diffusion]

    def logp(self, value: Node, dt: Node, init_dist: Node, **pars: Node) -> Node:
        path = time_first(value, 1, len(self.implied_shape()))
        drift, sigma = self._step(path[:-1], dt, *pars.values())
        steps = ops.sum(_normal_logp(path[1:] - path[:-1] - drift, sigma), [0])
        is_valid = ops.all(sigma > 0, [0]) if sigma.ndim == path.ndim else sigma > 0
        return ops.where(is_valid, component_logp(init_dist, path[0]) + steps, -np.inf)

    def support_point(self, init_dist: Node, **others: Node) -> Node:
        return density.support_point(init_dist)[..., None]

    def draw(
        self,
        noise: Noise,
        size: Size,
        dt: Node,
        init_dist: Node,
        past: Node | None = None,
        **pars: Node,
    ) -> Node:
        stand_ins = [variable(None, x.shape) for x in (dt, *pars.values())]
        for leaf in random_leaves(self._step(variable(None, size), *stand_ins)):
            raise ValueError(f"for draws, pass {leaf!r} to `sde_fn` through `sde_pars`")
        start = noise.component(init_dist, size)[None] if past is None else past_by_time(past, size)
        start, loop = ops.as_float(start), ops.Loop()
        steps: Any = self.event_shape[0] - len(start)
        x, shocks = loop.carry(0, start[-1]), noise.normal((steps, *size))
        drift, sigma = self._step(x, dt, *pars.values())
        following = x + drift + sigma * ops.gather(shocks, [loop.step()])
        (path,) = loop.run(steps, [start[-1]], [following])
        return ops.move_axis(ops.concatenate([start, path[1:]]), 0, len(size))
