"""What a hidden Markov model emits: a mixture at each time, whose component is the state."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.distributions.base import Size, resize
from ppl.distributions.compound.mixture import Mixture
from ppl.distributions.domains import component
from ppl.distributions.leaves import distribution_of, known_value, random_variable
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.axes import require_length
from ppl_core import ops
from ppl_core.graph.node import Node, ShapeError, constant


class ByState(Mixture):
    """A mixture with no weights of its own. Its last batch axis is time."""

    states: int

    @classmethod
    def of(cls, name: str, given: Any, states: int) -> Node:
        """Join a list of distributions, or take one whose last batch axis runs over the states."""
        if given is None:
            raise TypeError(f"the parameter `{name}` is missing")
        given = given if isinstance(given, list | tuple) else [given]
        listed = [component.checked(name, x) for x in given]
        if len(listed) != 1:
            require_length(f"`{name}`", len(listed), states, "the number of states is")
        elif batch := distribution_of(listed[0]).batch_shape:
            subject = f"the last batch axis of `{name}`"
            require_length(subject, batch[-1], states, "the number of states is")
        elif states == 1:
            listed = [resize(listed[0], (1,))]
        else:
            raise ShapeError(
                f"`{name}` must differ by state: give a list with a distribution for each, or one "
                f"whose parameters have a last axis of length {states}"
            )
        mixture = distribution_of(cls.dist(np.full(states, 1 / states), listed))
        params = {key: x for key, x in mixture.params.items() if key != "w"}
        batch = mixture.batch_shape or (1,)
        return random_variable(mixture.replace(params=params, batch_shape=batch, states=states))

    @property
    def _even(self) -> Node:
        return constant(np.full(self.states, 1 / self.states))

    def _event_axes(self, x: Node) -> tuple[int, ...]:
        return tuple(range(x.ndim - self.event_ndim, x.ndim))

    def _of_parts_seen(self, value: Node, missing: np.ndarray) -> list[Node]:
        if len(self.components) == 1:
            value, missing = value[..., None, :], missing[..., None, :]
        terms = []
        for x in self.components:
            if not hasattr(x, "marginal_logp"):
                raise NotImplementedError(
                    f"no formula gives the density of a part of a {type(x).__name__}: "
                    "at each time, give all of its values or none"
                )
            terms.append(x.marginal_logp(value, missing))
        return terms

    def scores(self, value: Node) -> Node:
        """Return the log density of what was seen at each time, with the states last."""
        missing, axes = ops.isnan(value), self._event_axes(value)
        known, unseen = known_value(missing), ops.all(missing, axes)
        is_whole = known is not None and not known.any()
        if known is not None and (known.any(axes) != known.all(axes)).any():
            terms = self._of_parts_seen(ops.where(missing, 0.0, value), known)
        else:
            blank = ops.insert_axes(unseen, unseen.ndim, self.event_ndim)
            filled = value if is_whole else ops.where(blank, 0.0, value)
            terms = self.logp_by_component(filled, self._even, **self.params)
        if terms[1:]:
            terms = ops.broadcast_together(*terms)
            terms = [ops.stack(terms, terms[0].ndim)]
        return terms[0] if is_whole else ops.where(unseen[..., None], 0.0, terms[0])

    def is_possible(self, value: Node) -> Node:
        """Say where a value is missing, or in the support of some state."""
        result = ops.any(ops.isnan(value), self._event_axes(value))
        is_list = len(self.components) > 1
        each = value if is_list else ops.insert_axes(value, result.ndim)
        for x in self.components:
            inside = x.support_given(**x.params).contains(each)
            result |= inside if is_list or not inside.ndim else inside.any(-1)
        return result

    def typical_value(self) -> Node:
        return self.support_point(self._even, **self.params)

    def emitted(self, noise: Noise, size: Size, states: Node) -> Node:
        size = (*size, states.static_shape[-1])
        return self.draw_chosen(noise, size, ops.broadcast_to(states, size), **self.params)
