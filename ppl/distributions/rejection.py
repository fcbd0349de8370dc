"""Variables with constraints, drawn again and again until they meet them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.distributions.base import Distribution
from ppl.distributions.constrained_draws import JointDensity
from ppl.distributions.constraints import region_of
from ppl.distributions.leaves import Rewriter
from ppl.distributions.noise import KEY
from ppl.distributions.regions import is_shared
from ppl.distributions.stacks import StackEvaluator, Stacks
from ppl.distributions.step import Step, generator_of, new_keys
from ppl.errors import about
from ppl_core.graph.node import Node, Slot
from ppl_core.graph.variables import variable

_TRIAL_ELEMENTS = 2**21
_FAIR_TRIAL = 20_000
_WORST_ODDS = 500
"""Once a fair trial has needed more draws than this for each one kept, NUTS is quicker."""


def _order_by_sorting(distribution: Distribution) -> int:
    """Return the order that its constraint asks for, if it is of independent, like elements."""
    if distribution.constraint is None or distribution.event_ndim:
        return 0
    region = region_of(distribution.constraint.transform(distribution), distribution)
    params = distribution.params
    are_alike = all(is_shared(x) and not distribution.core_ndim(k) for k, x in params.items())
    return region.order if region is not None and are_alike else 0


class Attempt(Step):
    """A step whose draws may break a constraint, if its variable has one."""

    def __init__(self, leaf: Node, specialise: Rewriter, name: str, label: str) -> None:
        super().__init__(leaf, specialise, name, label)
        distribution, self._holds = self.distribution, None
        if distribution.constraint is not None:
            with about(name):
                self._value = variable(None, distribution.shape, distribution.dtype)
                holds = specialise(distribution.constraint.holds(distribution, self._value))
                self._holds = StackEvaluator([holds])
            self.parents += [x for x in self._holds.leaves if x is not self._value]

    @functools.cached_property
    def _order(self) -> int:
        return _order_by_sorting(self.distribution)

    def attempt(self, stacks: Stacks, count: int, rng: np.random.Generator) -> np.ndarray:
        draws = self(stacks | {KEY.attr: new_keys(rng, count)})
        return np.sort(draws)[..., :: self._order] if self._order else draws

    def holds(self, stacks: Stacks, draws: np.ndarray) -> np.ndarray:
        """Test each case of each draw against the constraint."""
        if self._holds is None:
            return np.ones(len(draws), bool)
        return self._holds({**stacks, self._value.attr: draws}, len(draws))[0]

    def mended(self, stacks: Stacks, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw again the cases that break the constraint, while that mends many of them."""
        broken, before = ~self.holds(stacks, draws), math.inf
        while broken[0].size > 1 and 0 < broken.sum() < 0.98 * before:
            before = broken.sum()
            mask = broken.reshape(broken.shape + (1,) * (draws.ndim - broken.ndim))
            draws = np.where(mask, self.attempt(stacks, len(draws), rng), draws)
            broken = ~self.holds(stacks, draws)
        return draws


class ConstrainedDraws:
    """Variables with constraints and their ancestors, drawn jointly as `sample` would.

    A draw that breaks a constraint is dropped whole, which makes some parents rarer.
    """

    def __init__(self, steps: Sequence[Attempt], specialise: Rewriter) -> None:
        self.steps, self._specialise = steps, specialise
        self._slots = [step.slot for step in steps]
        self._given = {x.attr for step in steps for x in step.parents} - set(self._slots)
        shapes: list[Any] = [step.distribution.shape for step in steps]
        widths = [*map(math.prod, shapes), *[step.evaluator.widest for step in steps]]
        self._most_rows = _TRIAL_ELEMENTS // max(1, *widths)

    @functools.cached_property
    def _joint(self) -> JointDensity:
        return JointDensity({x.leaf: x.distribution for x in self.steps}, self._specialise)

    def _trial(
        self, stacks: Stacks, rows: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, Stacks]:
        """Draw once for each of `rows`, and return those that met all constraints."""
        trial = {slot: stacks[slot][rows] for slot in self._given}
        for step in self.steps:
            draws = step.attempt(trial, len(rows), rng)
            if all(x.attr in self._given for x in step.parents):
                draws = step.mended(trial, draws, rng)
            kept = step.holds(trial, draws).reshape(len(rows), -1).all(1)
            trial = {slot: x[kept] for slot, x in (trial | {step.slot: draws}).items()}
            if not len(rows := rows[kept]):
                return rows, {}
        return rows, trial

    def __call__(self, stacks: Stacks) -> Stacks:
        count, rng = len(stacks[KEY.attr]), generator_of(stacks[KEY.attr])
        results = {
            x.slot: np.empty((count, *x.distribution.shape), x.distribution.dtype)
            for x in self.steps
        }
        pending, copies, tried = np.arange(count), 1, 0
        while len(pending):
            copies = max(1, min(copies, self._most_rows // len(pending)))
            rows, trial = self._trial(stacks, np.repeat(pending, copies), rng)
            attempts = copies * len(pending)
            done, firsts = np.unique(rows, return_index=True)
            for slot in self._slots if trial else ():
                results[slot][done] = trial[slot][firsts]
            pending, copies = np.setdiff1d(pending, done), 4 * copies
            tried = tried + attempts if len(rows) * _WORST_ODDS < attempts else 0
            if len(pending) and tried >= min(_FAIR_TRIAL, 10 * self._most_rows):
                given = {slot: stacks[slot][pending] for slot in self._given}
                draws = self._joint.draw(given, len(pending), rng)
                for slot, x in zip(self._slots, draws, strict=True):
                    results[slot][pending] = x
                break
        return results


def with_ancestors(steps: Sequence[Attempt]) -> list[Attempt]:
    """Pick the steps that have constraints, and all that those depend on."""
    needed: set[Slot] = set()
    for step in reversed(steps):
        if step.distribution.constraint is not None or step.slot in needed:
            needed.update([step.slot, *[x.attr for x in step.parents]])
    return [step for step in steps if step.slot in needed]
