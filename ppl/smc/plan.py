"""What is compiled to temper a model: two densities of a particle, and what a result keeps."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from ppl.discrete.sites import Unknown, unknowns_of
from ppl.discrete.treatment import Treatment
from ppl.distributions.continuous.normal import Normal
from ppl.errors import SamplingError
from ppl.lowering.bounded import BoundedPosition
from ppl.lowering.points import Start
from ppl.lowering.terms import Position
from ppl.model.core import Model
from ppl.planning.arguments import ArgumentCheck
from ppl.planning.black_boxes import underived
from ppl.planning.plan import drawn_afterwards, wanted_names
from ppl.results.layout import layout_of
from ppl.smc.branches import one_branch
from ppl.smc.simulators import lowered_with_seeds
from ppl.smc.sources import Source
from ppl_core import ops
from ppl_core.graph.node import FLOAT, INT, Node
from ppl_core.graph.walk import variables_of
from samplers.smc.swarm import Path

_LARGEST_INTEGER = 2.0**52


class _Particle(BoundedPosition):
    """A position that ends with a real number for each integer that is not marginalized."""

    def add_integers(self, unknowns: Sequence[Unknown]) -> list[Node]:
        """Return the terms that keep those numbers within the integers' bounds."""
        starts = np.cumsum([self.size, *[u.leaf.static_size for u in unknowns]]).tolist()
        self.size, terms = starts[-1], []
        self._lay_out()
        for unknown, start in zip(unknowns, starts, strict=False):
            leaf = unknown.leaf
            x = ops.reshape(ops.slice_axis(self.vector, 0, start, leaf.static_size), leaf.shape)
            lower, upper = np.clip(
                [unknown.lower, unknown.upper], -_LARGEST_INTEGER, _LARGEST_INTEGER
            )
            is_inside = ops.less_equal(lower, x) & ops.less(x, upper + 1)
            self._slices[leaf] = ops.cast(ops.floor(ops.where(is_inside, x, lower)), INT)
            terms.append(ops.where(is_inside, 0.0, -np.inf))
        return terms


class TemperingPlan:
    """`wanted`, `later` and `layout` are as in `Plan`. Every free variable is kept."""

    def __init__(self, model: Model, transformed: bool) -> None:
        lowered, seeds = lowered_with_seeds(model)
        self.lowered = lowered
        left_out = {*drawn_afterwards(lowered), *seeds}
        self.terms = [name for name in lowered.terms if name not in left_out]
        position = self._position = _Particle(lowered, left_out)
        if not (position.values or position.discrete or left_out.difference(seeds)):
            raise SamplingError("the model has no free variables to sample")
        leaves = {x: lowered.values[x.name] for x in lowered.free if x.name in position.discrete}
        unknowns = unknowns_of(leaves, lowered.rewrite)
        start = Start(lowered).values(0)
        ArgumentCheck(lowered, self.terms).near(start)
        target, treatment = position.all_terms(self.terms), None
        if unknowns:
            treatment = Treatment(lowered, position, target, (), "cpu")
            target = treatment.terms
        stepped = [u for u in unknowns if treatment and u.name in treatment.stepped]
        self.names = [*position.values, *[u.name for u in stepped]]
        """The variables of a particle, in order."""
        self._source = Source(lowered, {*position.values, *position.discrete}, unknowns, start)
        source = self._source_terms([u.name for u in stepped])
        shared = position.add_integers(stepped) if self.names else [position.add_idle_coordinate()]
        self.dimension, self.integers = position.size, sum(u.leaf.static_size for u in stepped)

        self.has_gradient = not seeds and self.integers < self.dimension
        if self.has_gradient:
            self.has_gradient = not underived(lowered, lowered.all_terms(self.terms), start)
        position.inputs = []
        noises, position.noises = position.noises, [lowered.values[name] for name in seeds]
        compiled = position.density if self.has_gradient else position.log_density
        self._programs = [compiled([*terms, *shared]) for terms in (source, target)]
        if self.has_gradient:
            branch, position.noises = one_branch(target)
            self._programs += [position.density([*branch, *shared])] if position.noises else []
        for program in self._programs:
            program.prefetch()

        outputs = self._outputs(model, left_out, transformed)
        position.noises = noises
        kept = list(outputs.values())
        self.variables = position.program(treatment.complete(kept) if treatment else kept)
        self.variables.prefetch()
        self.layout = layout_of(model, outputs)

    def _source_terms(self, stepped: Collection[str]) -> list[Node]:
        """Take the priors of a particle's variables, with the others that they use summed out."""
        lowered, position = self.lowered, self._position
        terms: list[Node] = []
        used, summed = {lowered.values[name] for name in self.names}, []
        for entry in reversed(lowered.free):
            if lowered.values[entry.name] in used:
                terms += (own := self._source.terms(entry.name, position))
                used.update(variables_of(own))
                summed += [entry.name] * (entry.name not in self.names)
        if not summed:
            return terms
        discrete = Position(lowered, lowered.values.keys() - {*summed, *stepped})
        treatment = Treatment(lowered, discrete, terms, stepped, "cpu")
        if left := sorted(set(treatment.stepped).difference(stepped)):
            raise NotImplementedError(f"{left} cannot be summed out of the priors that use them")
        return treatment.terms

    def _outputs(self, model: Model, left_out: set[str], transformed: bool) -> dict[str, Node]:
        lowered = self.lowered
        self.wanted = wanted_names(model, None)
        outputs = {name: lowered.natural(name) for name in self.wanted}
        sampled = {x for name, x in lowered.values.items() if name not in left_out}
        self.later = [k for k, x in outputs.items() if not sampled.issuperset(variables_of([x]))]
        if transformed:
            reals = {x.name for x in sampled if x.dtype == FLOAT}
            values = {k: x for k, x in lowered.value_variables().items() if k in reals}
            outputs |= values
            self.wanted += list(values)
        self.shapes = {name: x.static_shape for name, x in outputs.items()}
        outputs = {name: x for name, x in outputs.items() if name not in self.later}
        return outputs or {"idle__": self._position.vector}

    def path(self) -> Path:
        source, target, *branch = (program.bind() for program in self._programs)
        return Path(
            source=source,
            target=target,
            branch=branch[0] if branch else None,
            dimension=self.dimension,
            integers=self.integers,
            has_gradient=self.has_gradient,
        )

    def coordinates(self) -> list[Node]:
        """Return a particle's parts in terms of `lowered.values`: NaN if data rule them out."""
        return [self._position.coordinate(name) for name in self.names]

    def prior_draws(self) -> list[Node]:
        return self._source.drawn(self.coordinates()) or [Normal.dist()]
