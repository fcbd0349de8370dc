"""Ancestral sampling, for many draws at once. Steps that are graphs join into one."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl.distributions.base import Distribution, Size
from ppl.distributions.domains import Component, all_of
from ppl.distributions.leaves import Rewriter, distribution_of, is_random, random_variable
from ppl.distributions.noise import KEY
from ppl.distributions.rejection import Attempt, ConstrainedDraws, with_ancestors
from ppl.distributions.stacks import StackEvaluator, Stacks, Targets
from ppl.distributions.step import Step, new_keys, random_draws
from ppl_core.graph.node import Node, Slot, UnboundError
from ppl_core.graph.walk import rebuild, variables_of

_LOOP_ALLOWANCE = 16
"""Each step of a `scan` is a pass of Python, which only more draws at once can pay for."""


class _Joined:
    """Steps that are graphs, and `outputs` of them. What is no output is never stored."""

    def __init__(self, steps: Sequence[Step], outputs: Sequence[Node]) -> None:
        self._steps = steps
        values: dict[Node, Node] = {}
        for step in steps:
            assert step.value is not None
            (values[step.leaf],) = rebuild([step.value], done=values)
        conditions = dict.fromkeys(x for step in steps for x in step.conditions)
        try:
            self.evaluator = StackEvaluator(rebuild([*outputs, all_of(conditions)], done=values))
        except Exception:
            for step in steps:
                _ = step.evaluator
            raise

    def _find_the_fault(self, stacks: Stacks) -> None:
        """Take the steps one by one, so that the first to fail can say why."""
        for step in self._steps:
            stacks = stacks | {step.slot: step(stacks)}

    def __call__(self, stacks: Stacks, targets: Targets = ()) -> list[np.ndarray]:
        try:
            *results, are_valid = self.evaluator(stacks, len(stacks[KEY.attr]), targets)
        except Exception:  # An invalid parameter may have made a bad index, say.
            self._find_the_fault(stacks)
            raise
        if not are_valid.all():
            self._find_the_fault(stacks)
            raise ValueError("some draws of the parameters are invalid, by a rounding error")
        return results


class ForwardSampler:
    """Draws `outputs`, and on the way each random variable they need that is not `given`."""

    def __init__(
        self,
        outputs: Sequence[Node],
        is_given: Callable[[Node], bool] = lambda _: False,
        specialise: Rewriter | None = None,
    ) -> None:
        specialise = specialise or Rewriter(specialise=True)
        self.outputs = [specialise(x) for x in outputs]
        self.given: list[Node] = []
        self._steps: list[Attempt] = []
        seen: set[Slot] = set()
        namesakes: Counter[str] = Counter()
        pending: list[Node | Attempt] = list(reversed(variables_of(self.outputs)))
        while pending:
            item = pending.pop()
            if isinstance(item, Attempt):
                self._steps.append(item)
            elif item.attr not in seen:
                seen.add(item.attr)
                if is_given(item):
                    self.given.append(item)
                elif not is_random(item):
                    raise UnboundError(f"{item.name or 'an input'!r} has no value")
                else:
                    name = item.name or type(distribution_of(item)).__name__
                    namesakes[name] += 1
                    step = Attempt(item, specialise, name, f"{name!r} {namesakes[name]}")
                    pending += [step, *reversed(step.parents)]
        joint = with_ancestors(self._steps)
        self._constrained = ConstrainedDraws(joint, specialise) if joint else None
        plain = [x for step in self._steps if step not in joint for x in (*step.inner, step)]
        self._stages: list[tuple[Sequence[Step], _Joined | None, Step]] = []
        """Each step that NumPy draws, after the graphs that have to be done by then."""
        waiting: list[Step] = []
        for x in plain:
            if x.value is not None:
                waiting.append(x)
            elif {step.leaf for step in waiting}.isdisjoint(x.parents):
                self._stages.append(((), None, x))
            else:
                self._stages.append((waiting, _Joined(waiting, [y.leaf for y in waiting]), x))
                waiting = []
        self._last = _Joined(waiting, self.outputs)
        self.evaluators = [
            *[joined.evaluator for _, joined, _ in self._stages if joined],
            *[step.evaluator for *_, step in self._stages],
            self._last.evaluator,
        ]

    @property
    def drawn(self) -> list[Slot]:
        return [step.slot for step in self._steps]

    def chunk_length(self, elements: int) -> int:
        """Return how many draws to make at once, for no array to exceed about `elements`."""
        steps = [*self._steps, *[step for *_, step in self._stages]]
        shapes: list[Any] = [step.distribution.shape for step in steps]
        evaluators = self.evaluators
        if self._constrained is not None:
            evaluators = evaluators + [step.evaluator for step in self._constrained.steps]
        widest = max(1, *[x.widest for x in evaluators], *map(math.prod, shapes))
        has_steps = any(step.distribution.draws_step_by_step for step in steps)
        if has_steps or any(x.has_loop for x in evaluators):
            elements *= _LOOP_ALLOWANCE
        return max(1, elements // widest)

    def run(self, keys: np.ndarray, given: Stacks, targets: Targets = ()) -> list[np.ndarray]:
        """Draw once for each key."""
        stacks = given | {KEY.attr: keys}
        if self._constrained is not None:
            stacks |= self._constrained(stacks)
        for steps, joined, step in self._stages:
            if joined is not None:
                stacks.update(zip([x.slot for x in steps], joined(stacks), strict=True))
            stacks[step.slot] = step(stacks)
        return self._last(stacks, targets)

    def __call__(
        self, count: int, rng: np.random.Generator, given: Stacks | None = None
    ) -> list[np.ndarray]:
        return self.run(new_keys(rng, count), given or {})


def arrays_of(distribution: Distribution) -> dict[str, Any]:
    """Inside a family's `random`: return a component's parameters, as its `random` takes them."""
    return {
        name: x if isinstance(distribution.parameters[name], Component) else x.attr.array
        for name, x in distribution.params.items()
    }


def draw_component(component: Node, rng: np.random.Generator, size: Size) -> np.ndarray:
    """Inside a family's `random`: draw from a component, whose batch shape broadcasts to `size`."""
    distribution = distribution_of(component)
    if getattr(distribution, "draw", None) is None:
        return random_draws(distribution, rng, tuple(size), arrays_of(distribution))
    whole = random_variable(distribution.replace(batch_shape=tuple(size)))
    return ForwardSampler([whole])(1, rng)[0][0]
