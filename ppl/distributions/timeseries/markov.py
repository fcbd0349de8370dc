"""Hidden Markov models, with the states summed out by the forward algorithm."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, cast

from ppl.context import context_of
from ppl.distributions.arguments import one_form
from ppl.distributions.base import Size
from ppl.distributions.discrete.categorical import logits_of
from ppl.distributions.domains import (
    Component,
    Domain,
    Range,
    all_of,
    all_within,
    rounded_weights,
    simplex,
)
from ppl.distributions.leaves import distribution_of, known_value
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.axes import literal, require_length
from ppl.distributions.shapes import now, requested_event_shape
from ppl.distributions.timeseries import chains
from ppl.distributions.timeseries.emissions import ByState
from ppl.distributions.timeseries.hidden import HiddenSeries
from ppl.distributions.timeseries.steps import series_length
from ppl.distributions.transforms.base import Transform
from ppl_core import ops, tensor
from ppl_core.graph.extents import current
from ppl_core.graph.node import FLOAT, INT, Extent, Node, ShapeError
from ppl_core.ops import trellis
from ppl_core.ops.stationary import STATIONARY


def _picked(observed: Any, names: list[Any]) -> Any:
    """Take the columns of a table, or of each in a list, by their names if it has those."""
    if isinstance(observed, list | tuple):
        return [_picked(x, names) for x in observed]
    return observed[names] if set(names) <= set(getattr(observed, "columns", ())) else observed


def _transitions(form: str, given: Any) -> tuple[Node, Domain]:
    matrix = tensor.as_tensor(given)
    if matrix.ndim < 2 or len(set(now(matrix.shape[-2:]))) > 1 or 0 in now(matrix.shape[-2:]):
        raise ShapeError(
            f"`{form}` needs a row and a column for each state, but has shape {now(matrix.shape)}"
        )
    domain = Range(ndim=min(matrix.ndim, 3), allows_infinity=form == "logit_P")
    return (rounded_weights(form, matrix) if form == "P" else matrix), domain


def _streams(given: Any, states: int) -> dict[str, Node]:
    if not isinstance(given, Mapping):
        return {"emissions": ByState.of("emissions", given, states)}
    names = {f"emissions[{key!r}]": x for key, x in given.items()}
    streams = {name: ByState.of(name, x, states) for name, x in names.items()}
    if not streams or any(distribution_of(x).event_ndim for x in streams.values()):
        raise ValueError("a dict of `emissions` needs a family of single numbers for each column")
    return streams


def _length(steps: Any, times: Mapping[str, Extent], ndim: int, kwargs: Any) -> Extent:
    """Find the number of times. A parameter that follows `set_data` decides over a literal."""
    varying = {name: n for name, n in times.items() if current(n) != 1}
    if varying and steps is None and requested_event_shape(kwargs, ndim) is None:
        length = next(iter(varying.values()))
    else:
        length = series_length(steps, 1, kwargs, ndim)
    for name, n in varying.items():
        if current(n) != current(length):
            own = "rows" if name.endswith("P") else "states"
            raise ShapeError(
                f"it has {current(length)} times, but `{name}` has {current(n)}: the axis before "
                f"its {own} is time, and needs length 1 in what differs only from series to series"
            )
    return next((n for n in (length, *varying.values()) if isinstance(n, Node)), length)


class HiddenMarkov(HiddenSeries):
    """A series whose values follow `emissions`, given the states of a Markov chain.

    `P[..., i, j]` is the probability of a move from state i to state j, or that of
    `softmax(logit_P)` over j. An axis before those is time: `P[..., t, :, :]` leads to time t.
    The first state has the probabilities `initial`, or else the first matrix's stationary ones.

    `emissions` is a list with a distribution for each state, or one whose last batch axis runs
    over the states, with time before it. A dict of those makes a vector at each time, whose
    elements are independent given the state.
    """

    parameters = {"P": Range(ndim=3), "logit_P": Range(ndim=3), "initial": simplex}
    support = Range(ndim=1)
    state_dtype = INT
    has_columns: bool

    @classmethod
    def define(cls, name: str, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 2 and "emissions" not in kwargs:
            kwargs["emissions"] = args[-1]
            args = args[:1]
        observed, given, dims = (kwargs.get(key) for key in ("observed", "emissions", "dims"))
        if isinstance(given, Mapping) and given:
            last = dims[-1:] if isinstance(dims, list | tuple) else ()
            for labels in context_of(kwargs).labels_of(last).values():
                if set(labels) == set(given):
                    given = kwargs["emissions"] = {key: given[key] for key in labels.tolist()}
            observed = _picked(observed, list(given))
        return super().define(name, *args, **kwargs | {"observed": observed})

    @classmethod
    def dist(
        cls,
        P: Any = None,
        emissions: Any = None,
        *,
        logit_P: Any = None,
        initial: Any = None,
        steps: Any = None,
        **kwargs: Any,
    ) -> Node:
        form = one_form("P", "logit_P", P=P, logit_P=logit_P)
        matrix, domain = _transitions(form, logit_P if P is None else P)
        states = literal(matrix.shape[-1], f"{form}.shape")
        streams = _streams(emissions, states)
        params = {form: matrix, **streams}
        if initial is not None:
            params["initial"] = rounded_weights("initial", initial)
            count = params["initial"].shape[-1]
            require_length("`initial`", count, states, "the number of states is")
        mixtures = {name: distribution_of(x) for name, x in streams.items()}
        times = {form: matrix.shape[-3]} if matrix.ndim > 2 else {}
        times |= {name: x.batch_shape[-1] for name, x in mixtures.items()}
        has_columns = isinstance(emissions, Mapping)
        at_a_time = (len(streams),) if has_columns else mixtures["emissions"].event_shape
        attributes = {
            "parameters": {form: domain, "initial": simplex} | dict.fromkeys(streams, Component(1)),
            "support": Range(ndim=1 + len(at_a_time)),
            "dtype": INT if all(x.is_discrete for x in mixtures.values()) else FLOAT,
            "by_time": tuple(times),
            "at_start": () if initial is None else ("initial",),
            "has_columns": has_columns,
        }
        event_shape = (_length(steps, times, 1 + len(at_a_time), kwargs), *at_a_time)
        return cls.create(params, event_shape=event_shape, attributes=attributes, **kwargs)

    def _streams(self, params: Mapping[str, Any]) -> list[ByState]:
        found = [distribution_of(x) for name, x in params.items() if name.startswith("emissions")]
        return cast(list[ByState], found)

    def _columns(self, value: Node, params: Mapping[str, Node]) -> list[tuple[ByState, Node]]:
        streams = enumerate(self._streams(params))
        return [(x, value[..., k] if self.has_columns else value) for k, x in streams]

    def _matrices(self, params: Mapping[str, Node]) -> tuple[Node, Node]:
        """Return the transitions as probabilities and as logits, with an axis of time."""
        p = params.get("P")
        logits = logits_of(p, params.get("logit_P"))
        p = tensor.softmax(params["logit_P"], -1) if p is None else p
        pair = p, ops.log(p) if logits is None else logits
        if self.parameters["P" if "P" in params else "logit_P"].ndim == 3:
            return pair
        return pair[0][..., None, :, :], pair[1][..., None, :, :]

    def _start(self, params: Mapping[str, Node]) -> Node:
        if "initial" in params:
            return params["initial"]
        return STATIONARY(self._matrices(params)[0][..., 0, :, :])

    def _trellis(self, value: Node, params: Mapping[str, Node]) -> tuple[Node, Node, Node]:
        self.check_times()
        start = trellis.scaled(ops.log(self._start(params)))
        scores = [x.scores(column) for x, column in self._columns(value, params)]
        return start, self._matrices(params)[1], functools.reduce(ops.add, scores)

    def conditions(self, **params: Node) -> Mapping[str, Node]:
        form = "P" if "P" in params else "logit_P"
        matrix, found = params[form], {}
        if logits_of(params.get("P"), params.get("logit_P")) is None:
            found[f"each row of `P` to be {simplex.description}"] = simplex.contains(matrix)
        elif form == "logit_P" and known_value(matrix) is not None:
            found["a finite peak in each row of `logit_P`"] = ops.isfinite(matrix.max(-1))
        found = {text: all_within(x, self.core_ndim(form) - 1) for text, x in found.items()}
        if "initial" not in params:
            text = "`initial`, or else a chain in which each state can reach all others"
            found[text] = all_within(self._start(params) > 0, 1)
        return found

    def support_of_observations(self) -> Domain:
        def test(value: Node) -> Node:
            return all_of([x.is_possible(own) for x, own in self._columns(value, self.params)])

        return Domain("possible in some state", test, ndim=self.event_ndim - 1)

    def default_transform(self) -> Transform | None:
        return None if self.has_columns else self._streams(self.params)[0].default_transform()

    def logp(self, value: Node, **params: Node) -> Node:
        return trellis.LOG_TOTAL(*self._trellis(value, params))

    def logp_by_time(self, value: Node, **params: Node) -> Node:
        return chains.one_step_ahead(*self._trellis(value, params))

    def support_point(self, **params: Node) -> Node:
        points = ops.broadcast_together(*[x.typical_value() for x in self._streams(params)])
        return ops.stack(points, points[0].ndim) if self.has_columns else points[0]

    def draw_states(self, noise: Noise, size: Size, seen: Node, **params: Node) -> Node:
        return chains.draw_path(noise, size, *self._trellis(seen, params))

    def draw_values(self, noise: Noise, size: Size, states: Node, **params: Node) -> Node:
        columns = [x.emitted(noise, size, states) for x in self._streams(params)]
        if not self.has_columns:
            return columns[0]
        return ops.stack([ops.cast(x, self.dtype) for x in columns], columns[0].ndim)
