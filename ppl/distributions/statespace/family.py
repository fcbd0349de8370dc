"""The family: its arguments, its density, and its draws."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.distributions import shapes
from ppl.distributions.base import Continuous, Size
from ppl.distributions.continuous import Normal
from ppl.distributions.domains import Domain, Range, nonnegative, real, real_matrix, real_vector
from ppl.distributions.leaves import is_random, known_value
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.axes import literal, stretch_last, sum_last
from ppl.distributions.statespace.covariances import (
    deviations,
    root,
    semidefinite,
    semidefinite_by_time,
)
from ppl.distributions.statespace.filter import FEW_PRODUCTS, MOST_PRODUCTS, Filter
from ppl.distributions.statespace.matrices import pattern_of, sides_of
from ppl.distributions.statespace.parts import Parts
from ppl.distributions.statespace.system import (
    MOST_READINGS,
    System,
    decorrelated,
    masks,
    one_by_one,
    steady_from,
)
from ppl.distributions.timeseries.hidden import HiddenSeries, padded
from ppl.distributions.timeseries.steps import series_length
from ppl.errors import about
from ppl_core import ops
from ppl_core.graph.extents import current, is_same
from ppl_core.graph.node import Node, ShapeError, constant
from ppl_core.tensor import as_tensor, linalg

_BY_TIME = {
    "transition": Range(ndim=3),
    "design": Range(ndim=3),
    "state_cov": semidefinite_by_time,
    "obs_cov": semidefinite_by_time,
    "state_intercept": real_matrix,
    "obs_intercept": real_matrix,
}
_START = {"initial_mean": real_vector, "initial_cov": semidefinite}


def _matrix(name: str, value: Any, rows: int | None, columns: int | None) -> Node:
    """Read a matrix. A number stands for that multiple of the identity."""
    x = real.checked(name, value)
    if not x.ndim and rows == columns:
        return x * np.eye(rows or 1)
    own = shapes.now(x.shape)
    if x.ndim < 2 or rows not in (None, own[-2]) or columns not in (None, own[-1]):
        wanted = ", ".join("any" if n is None else str(n) for n in (rows, columns))
        hint = ": `ppl.math.diag` makes a diagonal matrix" if x.ndim == 1 else ""
        raise ShapeError(f"`{name}` must have shape (..., {wanted}), not {own}{hint}")
    return x


def _vector(name: str, value: Any, length: int, domain: Domain = real) -> Node:
    x = domain.checked(name, value)
    if x.ndim and current(x.shape[-1]) not in (1, length):
        raise ShapeError(f"`{name}` must have shape (..., {length}), not {shapes.now(x.shape)}")
    return stretch_last(x, length)


def _with_time(x: Node, ndim: int) -> Node:
    return ops.insert_axes(x, 0, max(ndim - x.ndim, 0))


def _from_matrices(given: Mapping[str, Any], drift: Any) -> dict[str, Node]:
    transition = _matrix("transition", given["transition"], None, None)
    size = literal(transition.shape[-1], "transition.shape")
    transition = _with_time(_matrix("transition", transition, size, size), 3)
    design = _matrix("design", _with_time(real.checked("design", given["design"]), 2), None, size)
    if not size or not literal(design.shape[-2], "design.shape"):
        raise ShapeError("it needs at least one state, and one row in `design`")
    if given["selection"] is None:
        shocks = _matrix("state_cov", given["state_cov"], size, size)
    else:
        loads = _matrix("selection", given["selection"], size, None)
        count = literal(loads.shape[-1], "selection.shape")
        inner = _matrix("state_cov", given["state_cov"], count, count)
        # As sums of products, in which the zeros can be seen.
        half = sum_last(loads[..., :, None, :] * inner[..., None, :, :])
        shocks = sum_last(half[..., :, None, :] * loads[..., None, :, :])
    mean, cov = given["initial_mean"], given["initial_cov"]
    if isinstance(cov, str):
        if cov != "stationary":
            raise ValueError(f"`initial_cov` must be a matrix or 'stationary', not {cov!r}")
        first = transition[..., 0, :, :]
        cov = linalg.solve_discrete_lyapunov(first, _with_time(shocks, 3)[..., 0, :, :])
        cov = 0.5 * (cov + ops.matrix_transpose(cov))
        if (known := known_value(first)) is not None and abs(np.linalg.eigvals(known)).max() >= 1:
            raise ValueError("a stationary start needs a `transition` that shrinks every state")
        if mean is None and drift is not None:
            push = _with_time(_vector("state_intercept", drift, size), 2)[..., 0, :]
            mean = linalg.solve(np.eye(size) - first, push, b_ndim=1)
    return {
        "transition": transition,
        "design": design,
        "state_cov": shocks,
        "initial_mean": _vector("initial_mean", 0.0 if mean is None else mean, size),
        "initial_cov": _matrix("initial_cov", cov, size, size),
    }


def _normals(size: Any) -> Node:
    return Normal.dist(size=size)


class LinearGaussianStateSpace(HiddenSeries, Continuous):
    """A series that is linear in hidden normal states, which the Kalman filter integrates out.

        y[t] = design @ x[t] + obs_intercept + Normal(0, obs_cov)
        x[t + 1] = transition @ x[t] + state_intercept + selection @ Normal(0, state_cov)

    Give either `parts`, from `ppl.statespace`, or the matrices with `initial_mean` and
    `initial_cov` for x[0]. `sigma` gives independent noises in place of `obs_cov`. In front of
    their own axes, all but the initial parameters broadcast against (series..., time).
    """

    parameters = _BY_TIME | _START | {"selection": Range(ndim=3)}
    support = real_vector
    at_start = tuple(_START)
    shaped_like_values = ("sigma", "obs_intercept")
    is_settled: np.ndarray
    vague: float
    """The deviation of the parts' default start, or infinity if there is none."""

    @classmethod
    def define(cls, name: str, *args: Any, **kwargs: Any) -> Node:
        parts, observed = args[0] if args else kwargs.pop("parts", None), kwargs.get("observed")
        if isinstance(parts, Parts) and observed is not None:
            with about(name):
                values = known_value(as_tensor(padded(observed)))
            parts = parts if values is None else parts.for_observations(values)
        return super().define(name, parts, *args[1:], **kwargs)

    @classmethod
    def dist(
        cls,
        parts: Parts | None = None,
        *,
        transition: Any = None,
        design: Any = None,
        state_cov: Any = None,
        selection: Any = None,
        initial_mean: Any = None,
        initial_cov: Any = None,
        sigma: Any = None,
        obs_cov: Any = None,
        state_intercept: Any = None,
        obs_intercept: Any = 0.0,
        state_names: Sequence[str] | None = None,
        steps: Any = None,
        **kwargs: Any,
    ) -> Node:
        given = {
            "transition": transition,
            "design": design,
            "state_cov": state_cov,
            "selection": selection,
            "initial_mean": initial_mean,
            "initial_cov": initial_cov,
        }
        domains, checked = _BY_TIME | _START, dict[str, tuple[Domain, Node]]()
        if parts is None:
            params = _from_matrices(given, state_intercept)
            is_settled = np.full(sides_of(params["design"])[1], isinstance(initial_cov, str))
        elif not isinstance(parts, Parts):
            raise TypeError(
                "its first argument must be made of parts, such as `ppl.statespace.level(sigma)`: "
                "give matrices by keyword"
            )
        elif both := [name for name, x in given.items() if x is not None]:
            raise TypeError(f"give parts or `{both[0]}`, not both")
        else:
            params = {name: parts.matrix(name) for name in given if name != "selection"}
            params["initial_mean"] = params["initial_mean"][..., 0, :]
            domains |= {"state_cov": Range(ndim=3), "initial_cov": real_matrix}
            is_settled = parts.is_settled
            state_names = parts.names if state_names is None else state_names
            for k, block in enumerate(parts.blocks):
                checked |= {f"{name} (part {k + 1})": x for name, x in block.checked.items()}

        size, count = len(is_settled), sides_of(params["design"])[0]
        requested = shapes.to_shape(() if kwargs.get("shape") is None else kwargs["shape"])
        is_vector = count > 1 or (len(requested) > 1 and shapes.now(requested)[-1] == 1)

        def by_reading(name: str, value: Any, domain: Domain = real) -> Node:
            x = domain.checked(name, value)
            return _vector(name, x if is_vector else x[..., None], count)

        if sigma is not None and obs_cov is not None:
            raise TypeError("give `sigma` or `obs_cov`, not both")
        if obs_cov is None:
            scales = by_reading("sigma", 0.0 if sigma is None else sigma, nonnegative)
            checked["sigma"] = Range(0, ndim=2), _with_time(scales, 2)
            obs_cov = (scales * scales)[..., None] * np.eye(count)
            domains["obs_cov"] = Range(ndim=3)
        params["obs_cov"] = _matrix("obs_cov", obs_cov, count, count)
        params["obs_intercept"] = by_reading("obs_intercept", obs_intercept)
        drift = 0.0 if state_intercept is None else state_intercept
        params["state_intercept"] = _vector("state_intercept", drift, size)
        params = {name: _with_time(x, domains[name].ndim) for name, x in params.items()}

        if count > 1 and requested and shapes.now(requested[1:][-1:]) != (count,):
            raise ShapeError(
                f"`design` has {count} rows, so it needs shape (..., time, {count}), not "
                f"{shapes.now(requested)}; a design that changes with time is (time, rows, states)"
            )
        if state_names is not None and len(set(state_names)) != size:
            raise ValueError(f"`state_names` must be {size} different names, not {state_names!r}")
        attributes = {
            "parameters": domains | {name: domain for name, (domain, _) in checked.items()},
            "support": real_matrix if is_vector else real_vector,
            "state_shape": (size,),
            "state_names": None if state_names is None else tuple(state_names),
            "is_settled": is_settled,
            "vague": parts.vague if parts and parts.has_default_start else np.inf,
            "by_time": (*[name for name, (domain, _) in checked.items() if domain.ndim], *_BY_TIME),
        }
        event = (series_length(steps, 1, kwargs, 1 + is_vector), count)[: 1 + is_vector]
        params |= {name: x for name, (_, x) in checked.items()}
        rv = cls.create(params, event_shape=event, attributes=attributes, **kwargs)
        rv.attr.distribution.check_times()
        return rv

    def _system(self, value: Node, params: Mapping[str, Node]) -> System:
        self.check_times()
        columns = value[..., None] if self.event_ndim == 2 else value[..., None, None]
        ndim = 3 + max(value.ndim - self.event_ndim, len(self.implied_shape()))
        params = {
            name: _with_time(params[name], ndim - 3 + domain.ndim)
            for name, domain in (_BY_TIME | _START).items()
        }
        columns = _with_time(columns, ndim)
        seen, used = (None, None) if is_random(value) else masks(columns)
        values = columns if seen is None else ops.where(seen, columns, 0.0)
        values -= params["obs_intercept"][..., None]
        noises, design, values = decorrelated(params["obs_cov"], used, params["design"], values)
        return System(
            transition=params["transition"],
            drift=params["state_intercept"][..., None],
            shocks=params["state_cov"],
            design=design,
            noises=noises,
            values=values,
            seen=seen,
            used=used,
            initial_mean=params["initial_mean"][..., None],
            initial_cov=params["initial_cov"],
            is_settled=self.is_settled,
            series=value if value.is_data and ndim == 3 == value.ndim + 2 else None,
        )

    @property
    def _steps_per_time(self) -> int:
        count = sides_of(self.params["design"])[0]
        return count if count > MOST_READINGS else 1

    def _filter(self, system: System, is_sampled: bool = False) -> Filter:
        most_products = MOST_PRODUCTS if is_sampled else FEW_PRODUCTS
        if (count := self._steps_per_time) > 1:
            return Filter(one_by_one(system, count), most_products)
        matrices = [self.params[k] for k in ("transition", "design", "state_cov", "obs_cov")]
        may_stop = is_sampled and all(is_same(x.shape[-3], 1) for x in matrices)
        return Filter(system, most_products, steady_from(system.used) if may_stop else None)

    def logp(self, value: Node, **params: Node) -> Node:
        if known_value(ops.any(abs(value) > self.vague)):
            raise ValueError(
                f"it has values beyond {self.vague:g}, the default `initial_sigma` of its parts, "
                "which is then not vague: give a larger one"
            )
        return sum_last(self._filter(self._system(value, params), is_sampled=True).log_densities())

    def logp_by_time(self, value: Node, **params: Node) -> Node:
        system, count = self._system(value, params), self._steps_per_time
        scores = self._filter(system).log_densities()
        if count == 1:
            return scores
        return sum_last(ops.reshape(scores, (*scores.shape[:-1], system.steps, count)))

    def support_point(self, **params: Node) -> Node:
        start = params["initial_mean"][..., None, :, None]
        mean = (params["design"] @ start)[..., 0] + params["obs_intercept"]
        return mean if self.event_ndim == 2 else mean[..., 0]

    def _noise(self, cov: Node, *lengths: Any, normal: Callable[..., Node] = _normals) -> Node:
        """Return normal columns with a covariance that may be singular."""
        pattern = pattern_of(cov)
        if not (rows := pattern.diagonal() != 0).any():
            return constant(0.0)
        return root(cov, rows, pattern) @ normal((*self.batch_shape, *lengths, int(rows.sum()), 1))

    def states_given(self, seen: Node) -> Node:
        """The smoothed mean is an exact draw, once each mean of the model has its noise added."""
        s = self._system(seen, self.params)
        errors = deviations(s.noises) * Normal.dist(size=(*self.batch_shape, *s.values.shape[-3:]))
        s = s._replace(
            values=s.values + errors,
            drift=s.drift + self._noise(s.shocks, s.steps),
            initial_mean=s.initial_mean + self._noise(s.initial_cov),
        )
        path = self._filter(s).smoothed()[..., :: self._steps_per_time, :]
        return ops.broadcast_to(path, (*self.batch_shape, *path.shape[-2:]))

    def draw(self, noise: Noise, size: Size, **params: Node) -> Node:
        self.check_times()
        steps, column = self.event_shape[0], (*self.state_shape, 1)
        shocks = self._noise(params["state_cov"], steps, normal=noise.normal)
        pushes = ops.broadcast_to(
            params["state_intercept"][..., None] + shocks, (*size, steps, *column)
        )
        first = self._noise(params["initial_cov"], normal=noise.normal)
        first = ops.broadcast_to(params["initial_mean"][..., None] + first, (*size, *column))
        loop = ops.Loop()

        def now(x: Node) -> Node:
            x = ops.move_axis(x, x.ndim - 3, 0)
            return x[0] if x.shape[0] == 1 else ops.gather(x, [loop.step()])

        following = now(params["transition"]) @ loop.carry(0, first) + now(pushes)
        (path,) = loop.run(steps - 1, [first], [following])
        return self.draw_values(noise, size, ops.move_axis(path[..., 0], 0, len(size)), **params)

    def draw_values(self, noise: Noise, size: Size, states: Node, **params: Node) -> Node:
        errors = self._noise(params["obs_cov"], self.event_shape[0], normal=noise.normal)
        values = (params["design"] @ states[..., None] + errors)[..., 0] + params["obs_intercept"]
        return values if self.event_ndim == 2 else values[..., 0]
