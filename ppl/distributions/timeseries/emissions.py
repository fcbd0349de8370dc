"""What a hidden Markov model emits: a mixture at each time, whose component is the state."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.distributions.base import Size, resize
from ppl.distributions.compound.mixture import Mixture
from ppl.distributions.domains import component
from ppl.distributions.forward import arrays_of
from ppl.distributions.leaves import distribution_of, known_value
from ppl.distributions.numerics.axes import require_length
from ppl_core import ops
from ppl_core.graph.node import Node, ShapeError


def as_mixture(name: str, given: Any, states: int) -> Node:
    """Join a list of distributions, or take one with an axis of states. Its weights are unused."""
    if given is None:
        raise TypeError(f"the parameter `{name}` is missing")
    given = given if isinstance(given, list | tuple) else [given]
    listed = [component.checked(name, x) for x in given]
    is_list = len(listed) != 1
    lengths = (len(listed),) if is_list else distribution_of(listed[0]).batch_shape
    if not lengths and states == 1:
        listed, lengths = [resize(listed[0], (1,))], (1,)
    if not lengths:
        raise ShapeError(
            f"`{name}` must differ by state: give a list with a distribution for each, or one "
            f"whose parameters have a last axis of length {states}"
        )
    subject = f"`{name}`" if is_list else f"the last batch axis of `{name}`"
    require_length(subject, lengths[-1], states, "the number of states is")
    mixture = Mixture.dist(np.full(states, 1 / states), listed)
    return resize(mixture, distribution_of(mixture).batch_shape or (1,))


def _mixture_of(stream: Node) -> Mixture:
    mixture = distribution_of(stream)
    assert isinstance(mixture, Mixture)
    return mixture


def _within_event(x: Node, mixture: Mixture) -> tuple[int, ...]:
    return tuple(range(x.ndim - mixture.event_ndim, x.ndim))


def _of_parts_seen(mixture: Mixture, value: Node, missing: np.ndarray) -> list[Node]:
    first, *others = mixture.components
    if not others:
        value, missing = value[..., None, :], missing[..., None, :]
    terms = []
    for x in (first, *others):
        if not hasattr(x, "marginal_logp"):
            raise NotImplementedError(
                f"no formula gives the density of a part of a {type(x).__name__}: "
                "at each time, give all of its values or none"
            )
        terms.append(x.marginal_logp(value, missing))
    return terms


def _scores(mixture: Mixture, value: Node) -> Node:
    missing = ops.isnan(value)
    known = known_value(missing)
    is_whole = known is not None and not known.any()
    axes = _within_event(value, mixture)
    unseen = ops.all(missing, axes)
    if known is not None and (known.any(axes) != known.all(axes)).any():
        terms = _of_parts_seen(mixture, ops.where(missing, 0.0, value), known)
    else:
        blank = ops.insert_axes(unseen, unseen.ndim, mixture.event_ndim)
        filled = value if is_whole else ops.where(blank, 0.0, value)
        terms = mixture.logp_by_component(filled, **mixture.params)
    if terms[1:]:
        terms = ops.broadcast_together(*terms)
        terms = [ops.stack(terms, terms[0].ndim)]
    return terms[0] if is_whole else ops.where(unseen[..., None], 0.0, terms[0])


def scores(streams: Sequence[Node], columns: Sequence[Node]) -> Node:
    """Return the log density of what was seen at each time, with the states along a last axis."""
    pairs = zip(streams, columns, strict=True)
    return functools.reduce(ops.add, [_scores(_mixture_of(x), value) for x, value in pairs])


def is_possible(stream: Node, value: Node) -> Node:
    """Say where a value is missing, or in the support of some state."""
    mixture = _mixture_of(stream)
    first, *others = mixture.components
    result = ops.any(ops.isnan(value), _within_event(value, mixture))
    each = value if others else ops.insert_axes(value, result.ndim)
    for x in (first, *others):
        inside = x.support_given(**x.params).contains(each)
        result |= inside if others or not inside.ndim else inside.any(-1)
    return result


def draw(stream: Node, rng: np.random.Generator, size: Size, states: np.ndarray) -> np.ndarray:
    mixture, size = _mixture_of(stream), (*size, states.shape[-1])
    return mixture.draw_chosen(rng, size, np.broadcast_to(states, size), **arrays_of(mixture))
