"""One random variable's step of ancestral sampling: a graph, or its family's NumPy code."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ppl.distributions.base import Distribution, Size
from ppl.distributions.density import requirements
from ppl.distributions.domains import TRUE, Component
from ppl.distributions.leaves import Rewriter, distribution_of, random_variable
from ppl.distributions.noise import KEY, Noise
from ppl.distributions.shapes import fits
from ppl.distributions.stacks import StackEvaluator, Stacks
from ppl.errors import about
from ppl_core import ops
from ppl_core.graph.node import Node, ShapeError
from ppl_core.graph.walk import variables_of
from ppl_core.ops.markers import failure_markers, failures_among
from ppl_core.tensor import as_tensor


def new_keys(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.integers(-(2**63), 2**63, count)


def generator_of(keys: np.ndarray, offset: int = 0) -> np.random.Generator:
    """Return NumPy's generator for the draws that have these keys."""
    return np.random.Generator(np.random.SFC64([x % 2**64 for x in [*keys[:1].tolist(), offset]]))


def tensors_of(distribution: Distribution) -> Iterator[Node]:
    """Go through the parameters, and through those of components in their place."""
    for name, x in distribution.params.items():
        if isinstance(distribution.parameters[name], Component):
            yield from tensors_of(distribution_of(x))
        else:
            yield x


def _bind(distribution: Distribution, arrays: Iterator[np.ndarray], ndim: int) -> dict[str, Any]:
    """Give each parameter its stack, with `ndim` batch axes behind the draws."""
    bound: dict[str, Any] = {}
    for name, x in distribution.params.items():
        padding = (1,) * (ndim + distribution.core_ndim(name) - x.ndim)
        if isinstance(distribution.parameters[name], Component):
            inner = distribution_of(x)
            batch = padding + inner.batch_shape
            stacks = _bind(inner, arrays, len(batch))
            params = {key: as_tensor(value) for key, value in stacks.items()}
            count = max([value.static_shape[0] for value in params.values()], default=1)
            bound[name] = random_variable(inner.replace(params=params, batch_shape=(count, *batch)))
        else:
            stack = next(arrays)
            stack = stack[:1] if stack.strides[0] == 0 else stack
            bound[name] = stack.reshape(stack.shape[:1] + padding + stack.shape[1:])
    return bound


def random_draws(
    distribution: Distribution, rng: np.random.Generator, size: Size, params: Mapping[str, Any]
) -> np.ndarray:
    """Call a family's `random`."""
    if getattr(distribution, "random", None) is None:
        raise NotImplementedError(f"{type(distribution).__name__} has no random draws")
    with np.errstate(all="ignore"):
        draws = np.asarray(distribution.random(rng, size, **params), distribution.dtype)
    shape: Any = size + distribution.event_shape
    return draws if draws.shape == shape else np.broadcast_to(draws, shape)


class Step:
    """`label` sets its random numbers apart from those of all other steps."""

    def __init__(self, leaf: Node, specialise: Rewriter, name: str, label: str) -> None:
        self.leaf, self.slot, self.name = leaf, leaf.attr, name
        with about(name):
            distribution = self.distribution = distribution_of(leaf).rewritten(specialise)
            implied, batch = distribution.implied_shape(), distribution.batch_shape
            if not fits(implied, batch):
                raise ShapeError(
                    f"its parameters now have shape {implied}, but it has shape {batch}: "
                    "give it `dims`, or `shape=x.shape`, so that it follows the data"
                )
            rules = requirements(distribution.relaxed_for_draws())
            self._rules = [(text, ops.all(x)) for text, x in rules if x is not TRUE]
            noise = Noise(label)
            self._offset = noise.offset()
            value = noise.written(distribution)
            self._tensors = list(tensors_of(distribution))
            # A function of the user's may have brought in data of its own.
            rest = Rewriter({x: x for x in self._tensors}, specialise=True)
            self.value = value if value is None else rest(value)
            """A graph of its parents, the key and the `inner` steps; None if NumPy draws it."""
        self._checks = [x._replace(holds=rest(ops.all(x.holds))) for x in noise.checks]
        self.conditions = [*[x for _, x in self._rules], *[x.holds for x in self._checks]]
        self.inner = [
            Step(rest(x), rest, name, f"{label} part {number}")
            for number, x in enumerate(noise.in_python)
        ]
        """The parts of its graph that NumPy draws."""
        own = {KEY, *[x.leaf for x in self.inner]}
        used = [*self._tensors, *self.conditions, *([] if self.value is None else [self.value])]
        self.parents = [x for x in variables_of(used) if x not in own]

    @functools.cached_property
    def evaluator(self) -> StackEvaluator:
        """Of its conditions, and then of its value or of what its family's `random` takes."""
        results = self._tensors if self.value is None else [self.value]
        with about(self.name):
            return StackEvaluator([*self.conditions, *results])

    def _failures(self, stacks: Stacks, count: int) -> Iterator[str]:
        for node in failure_markers(self._tensors):
            (codes,) = StackEvaluator(node.inputs[1:])(stacks, count)
            yield from (f"{x.what}; {x.remedy}" for x in failures_among(node, codes))

    def _complain(self, stacks: Stacks, count: int) -> None:
        """Raise for the first condition that fails, before anything is made of its subject."""
        for text, condition in self._rules:
            if not StackEvaluator([condition])(stacks, count)[0].all():
                cause = next(self._failures(stacks, count), text)
                raise ValueError(f"some draws of the parameters are invalid: {cause}")
        for check in self._checks:
            holds, *subjects = StackEvaluator([check.holds, *check.subjects])(stacks, count)
            if holds.all():
                continue
            if isinstance(check.complaint, str):
                raise ValueError(check.complaint)
            check.complaint(*[x[~holds] for x in subjects])

    def __call__(self, stacks: Stacks) -> np.ndarray:
        """Draw once for each key in `stacks`."""
        keys = stacks[KEY.attr]
        count, checked = len(keys), len(self.conditions)
        for step in self.inner:
            if step.slot not in stacks:
                stacks = stacks | {step.slot: step(stacks)}
        with about(self.name):
            arrays = self.evaluator(stacks, count)
            if not all(x.all() for x in arrays[:checked]):
                self._complain(stacks, count)
            if self.value is not None:
                return arrays[checked]
            batch: Any = self.distribution.batch_shape
            params = _bind(self.distribution, iter(arrays[checked:]), len(batch))
            rng = generator_of(keys, self._offset)
            return random_draws(self.distribution, rng, (count, *batch), params)
