"""Ancestral sampling in NumPy, for many draws at once."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.distributions.base import Distribution, Size
from ppl.distributions.constrained_draws import JointDensity
from ppl.distributions.constraints import region_of
from ppl.distributions.density import requirements
from ppl.distributions.domains import TRUE, Component
from ppl.distributions.leaves import Rewriter, distribution_of, is_random, random_variable
from ppl.distributions.regions import is_shared
from ppl.distributions.shapes import fits
from ppl.errors import about
from ppl_core import ops, rewrite
from ppl_core.compile import compile_graph
from ppl_core.graph.evaluate import Evaluator, evaluate
from ppl_core.graph.node import Node, ShapeError, Slot, UnboundError
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import is_data, toposort, variables_of
from ppl_core.ops.loop import LOOP, parts_of
from ppl_core.ops.markers import failure_markers, failures_among
from ppl_core.ops.trimmed import refuse_varying
from ppl_core.tensor import as_tensor
from ppl_core.transforms.vectorize import vectorize

Stacks = dict[Slot, np.ndarray]
"""Draws of random variables, along a new first axis."""
_LOOP_ALLOWANCE = 16
"""Each step of a `scan` is a pass of Python, which only more draws at once can pay for."""
_TRIAL_ELEMENTS = 2**21
_FAIR_TRIAL = 20_000
_WORST_ODDS = 500
"""Once a fair trial has needed more draws than this for each one kept, NUTS is quicker."""


class StackEvaluator:
    """Evaluates specialised expressions for stacks of their random variables' values."""

    def __init__(self, outputs: Sequence[Node]) -> None:
        self._outputs = rewrite.simplify(list(outputs))
        for x in toposort(self._outputs, is_data):
            refuse_varying(x.shape)
        self.leaves = variables_of(outputs)
        frontier = [x for x in toposort(self._outputs, is_data) if x.is_data and x.inputs]
        self._data = dict(zip(frontier, evaluate(frontier), strict=True))
        self._by_count: dict[int, Callable[..., Sequence[np.ndarray]]] = {}
        self._filled_to = 0
        """A shorter stack is filled up to this count, whose loops are compiled."""

    @property
    def widest(self) -> int:
        """The most elements of any array on the way, or of a loop's histories, for one draw."""

        def size(x: Node) -> int:
            states = parts_of(x)[1] if x.op is LOOP else ()
            return x.static_size * max(1, sum(state.static_size for state in states))

        nodes = toposort(self._outputs, lambda x: not x.varies)
        return max([size(x) for x in nodes if x.varies], default=1)

    @property
    def has_loop(self) -> bool:
        return any(x.loops for x in toposort(self._outputs, is_data))

    @property
    def passes(self) -> int:
        """How many of NumPy's calls its loops would take, for any number of draws."""
        loops = [x for x in toposort(self._outputs, is_data) if x.op is LOOP]
        return sum(x.static_size * len(x.attr.body_of(parts_of(x)[2])) for x in loops)

    def _stacked(self, count: int) -> tuple[list[Node], list[Node]]:
        inputs = {x: variable(x.name, (count, *x.shape), x.dtype) for x in self.leaves}
        return list(inputs.values()), vectorize(self._outputs, inputs, count)

    def fuse(self, count: int) -> None:
        """Compile for stacks of `count`, if the time goes into NumPy's passes or Python's steps."""
        nodes = [x for x in toposort(self._outputs, is_data) if x.varies]
        sites = [x.op.site(x) for x in nodes if isinstance(x.op, ops.Call) and x.static_size]
        are_inline = all(isinstance(x, ops.CallSite) and not x.routines for x in sites)
        computes = any(x.varies and x not in self.leaves for x in self._outputs)
        if computes and (not sites or (are_inline and self.has_loop)):
            self._by_count[count] = compile_graph(*self._stacked(count)).bind().load()
            self._filled_to = count if self.has_loop else 0

    def __call__(self, stacks: Stacks, count: int) -> list[np.ndarray]:
        if 0 < count < self._filled_to:
            rows = np.arange(self._filled_to).clip(max=count - 1)
            filled = {x.attr: stacks[x.attr][rows] for x in self.leaves}
            return [x[:count] for x in self(filled, len(rows))]
        if count not in self._by_count:
            inputs, outputs = self._stacked(count)
            evaluator = Evaluator(outputs, [*self._data, *inputs])
            self._by_count[count] = functools.partial(evaluator, *self._data.values())
        return list(self._by_count[count](*[stacks[x.attr] for x in self.leaves]))


def _tensors_of(distribution: Distribution) -> Iterator[Node]:
    """Go through the parameters, and through those of components in their place."""
    for name, x in distribution.params.items():
        if isinstance(distribution.parameters[name], Component):
            yield from _tensors_of(distribution_of(x))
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


def _random(
    distribution: Distribution, rng: np.random.Generator, size: Size, params: Mapping[str, Any]
) -> np.ndarray:
    if getattr(distribution, "random", None) is None:
        raise NotImplementedError(f"{type(distribution).__name__} has no random draws")
    with np.errstate(all="ignore"):
        draws = np.asarray(distribution.random(rng, size, **params), distribution.dtype)
    shape: Any = size + distribution.event_shape
    return draws if draws.shape == shape else np.broadcast_to(draws, shape)


def arrays_of(distribution: Distribution) -> dict[str, Any]:
    """Inside a family's `random`: return a component's parameters, as its `random` takes them."""
    return {
        name: x if isinstance(distribution.parameters[name], Component) else x.attr.array
        for name, x in distribution.params.items()
    }


def draw_component(component: Node, rng: np.random.Generator, size: Size) -> np.ndarray:
    """Inside a family's `random`: draw from a component, whose batch shape broadcasts to `size`."""
    distribution = distribution_of(component)
    return _random(distribution, rng, tuple(size), arrays_of(distribution))


def _order_by_sorting(distribution: Distribution) -> int:
    """Return the order that its constraint asks for, if it is of independent, like elements."""
    if distribution.constraint is None or distribution.event_ndim:
        return 0
    region = region_of(distribution.constraint.transform(distribution), distribution)
    params = distribution.params
    are_alike = all(is_shared(x) and not distribution.core_ndim(k) for k, x in params.items())
    return region.order if region is not None and are_alike else 0


class _Draw:
    """One random variable's step of ancestral sampling."""

    def __init__(self, leaf: Node, specialise: Rewriter) -> None:
        self.leaf, self.slot = leaf, leaf.attr
        self.name = leaf.name or type(distribution_of(leaf)).__name__
        with about(self.name):
            distribution = self.distribution = distribution_of(leaf).rewritten(specialise)
            implied, batch = distribution.implied_shape(), distribution.batch_shape
            if not fits(implied, batch):
                raise ShapeError(
                    f"its parameters now have shape {implied}, but it has shape {batch}: "
                    "give it `dims`, or `shape=x.shape`, so that it follows the data"
                )
            rules = [x for x in requirements(distribution.relaxed_for_draws()) if x[1] is not TRUE]
            self._rules = [text for text, _ in rules]
            self.parameters = StackEvaluator([*[x for _, x in rules], *_tensors_of(distribution)])
            self.parents = self.parameters.leaves
            self._order = _order_by_sorting(distribution)
            self._value = variable(None, distribution.shape, distribution.dtype)
            self._holds = None
            if distribution.constraint is not None:
                holds = specialise(distribution.constraint.holds(distribution, self._value))
                self._holds = StackEvaluator([holds])
                self.parents = self.parents + [
                    x for x in self._holds.leaves if x is not self._value
                ]

    def _failures(self, stacks: Stacks, count: int) -> Iterator[str]:
        for node in failure_markers(_tensors_of(self.distribution)):
            (codes,) = StackEvaluator(node.inputs[1:])(stacks, count)
            yield from (f"{x.what}; {x.remedy}" for x in failures_among(node, codes))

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
            draws = np.where(mask, self(stacks, len(draws), rng), draws)
            broken = ~self.holds(stacks, draws)
        return draws

    def __call__(self, stacks: Stacks, count: int, rng: np.random.Generator) -> np.ndarray:
        with about(self.name):
            arrays = self.parameters(stacks, count)
            for rule, valid in zip(self._rules, arrays, strict=False):
                if not valid.all():
                    cause = next(self._failures(stacks, count), rule)
                    raise ValueError(f"some draws of the parameters are invalid: {cause}")
            batch: Any = self.distribution.batch_shape
            params = _bind(self.distribution, iter(arrays[len(self._rules) :]), len(batch))
            draws = _random(self.distribution, rng, (count, *batch), params)
        return np.sort(draws)[..., :: self._order] if self._order else draws


class _ConstrainedDraws:
    """Variables with constraints and their ancestors, drawn jointly as `sample` would.

    A draw that breaks a constraint is dropped whole, which makes some parents rarer.
    """

    def __init__(self, steps: Sequence[_Draw], specialise: Rewriter) -> None:
        self.steps, self._specialise = steps, specialise
        self._slots = [step.slot for step in steps]
        self._given = {x.attr for step in steps for x in step.parents} - set(self._slots)
        shapes: list[Any] = [step.distribution.shape for step in steps]
        widths = [*map(math.prod, shapes), *[step.parameters.widest for step in steps]]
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
            draws = step(trial, len(rows), rng)
            if all(x.attr in self._given for x in step.parents):
                draws = step.mended(trial, draws, rng)
            kept = step.holds(trial, draws).reshape(len(rows), -1).all(1)
            trial = {slot: x[kept] for slot, x in (trial | {step.slot: draws}).items()}
            if not len(rows := rows[kept]):
                return rows, {}
        return rows, trial

    def __call__(self, stacks: Stacks, count: int, rng: np.random.Generator) -> Stacks:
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


def _with_ancestors(steps: Sequence[_Draw]) -> list[_Draw]:
    """Pick the steps that have constraints, and all that those depend on."""
    needed: set[Slot] = set()
    for step in reversed(steps):
        if step.distribution.constraint is not None or step.slot in needed:
            needed.update([step.slot, *[x.attr for x in step.parents]])
    return [step for step in steps if step.slot in needed]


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
        self._evaluate = StackEvaluator(self.outputs)
        self.given: list[Node] = []
        self._draws: list[_Draw] = []
        seen: set[Slot] = set()
        pending: list[Node | _Draw] = list(reversed(self._evaluate.leaves))
        while pending:
            item = pending.pop()
            if isinstance(item, _Draw):
                self._draws.append(item)
            elif item.attr not in seen:
                seen.add(item.attr)
                if is_given(item):
                    self.given.append(item)
                elif not is_random(item):
                    raise UnboundError(f"{item.name or 'an input'!r} has no value")
                else:
                    step = _Draw(item, specialise)
                    pending += [step, *reversed(step.parents)]
        joint = _with_ancestors(self._draws)
        self._constrained = _ConstrainedDraws(joint, specialise) if joint else None
        self._plain = [step for step in self._draws if step not in joint]

    @property
    def drawn(self) -> list[Slot]:
        return [step.slot for step in self._draws]

    @property
    def _with_loops(self) -> list[StackEvaluator]:
        return [x for x in (self._evaluate, *[s.parameters for s in self._plain]) if x.has_loop]

    @property
    def passes(self) -> int:
        return sum(x.passes for x in self._with_loops)

    def fuse(self, count: int) -> None:
        """Compile loops, and outputs that involve no random numbers, for so many draws at once."""
        for evaluator in self._with_loops if self._draws else [self._evaluate]:
            evaluator.fuse(count)

    def chunk_length(self, elements: int) -> int:
        """Return how many draws to make at once, for no array to exceed about `elements`."""
        shapes: list[Any] = [step.distribution.shape for step in self._draws]
        evaluators = [self._evaluate, *[step.parameters for step in self._draws]]
        widest = max(1, *[x.widest for x in evaluators], *map(math.prod, shapes))
        has_steps = any(step.distribution.draws_step_by_step for step in self._draws)
        if has_steps or any(x.has_loop for x in evaluators):
            elements *= _LOOP_ALLOWANCE
        return max(1, elements // widest)

    def __call__(
        self, count: int, rng: np.random.Generator, given: Stacks | None = None
    ) -> list[np.ndarray]:
        stacks = dict(given or {})
        if self._constrained is not None:
            stacks |= self._constrained(stacks, count, rng)
        for step in self._plain:
            stacks[step.slot] = step(stacks, count, rng)
        return self._evaluate(stacks, count)
