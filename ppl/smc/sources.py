"""Where the particles come from: forward draws, and the density that those follow.

That is the prior, given the observations that it depends on and the transforms. A variable with no
draws, such as a gap in a series, starts from a wide distribution in its place, and its own term is
tempered in with the likelihood.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from ppl.definition.entries import Free
from ppl.discrete.sites import Unknown
from ppl.distributions import density, transforms
from ppl.distributions.compound.custom import CustomDist
from ppl.distributions.continuous.normal import Normal
from ppl.distributions.continuous.student import StudentT
from ppl.distributions.discrete.counts import NegativeBinomial
from ppl.distributions.discrete.uniform import DiscreteUniform
from ppl.distributions.leaves import Rewriter, random_variable
from ppl.lowering.bounded import BoundedPosition
from ppl.lowering.debugging import members
from ppl.lowering.points import Values
from ppl.lowering.terms import Lowered, conditioned
from ppl_core.graph.node import Node
from ppl_core.graph.walk import substitute

_FREEDOM = 3
_WIDE, _WIDE_IF_TRANSFORMED = 10.0, 2.5


def _has_draws(entry: Free) -> bool:
    return all(
        "random" in x.functions or not x.params.keys().isdisjoint(["source", "expression"])
        if isinstance(x, CustomDist)
        else x.has_draws
        for x in members(entry.distribution)
    )


class Source:
    def __init__(
        self, lowered: Lowered, names: Collection[str], unknowns: Iterable[Unknown], start: Values
    ) -> None:
        self._lowered = lowered
        self._unknowns = {unknown.name: unknown for unknown in unknowns}
        self.stand_ins: dict[str, tuple[Node, Node]] = {}
        """For each variable with no draws, a random value of its leaf and the leaf's density."""
        for entry in lowered.free:
            if entry.name in names and not _has_draws(entry):
                self.stand_ins[entry.name] = self._stand_in(entry.name, start[entry.name])
        self._values: dict[Node, Node] = {}
        conditioned(lowered.entries.values(), self._draw)

    def _stand_in(self, name: str, middle: np.ndarray) -> tuple[Node, Node]:
        leaf = self._lowered.values[name]
        shape = leaf.static_shape
        if (unknown := self._unknowns.get(name)) is None:
            scale = _WIDE if self._lowered.transforms[name] is None else _WIDE_IF_TRANSFORMED
            wide = StudentT.dist(nu=_FREEDOM, mu=middle, sigma=scale, shape=shape)
            return wide, density.logp(wide, leaf)
        if np.isfinite(unknown.counts).all():
            wide = DiscreteUniform.dist(unknown.lower, unknown.upper, shape=shape)
            return wide, density.logp(wide, leaf)
        if not np.isfinite(unknown.lower).all():
            raise NotImplementedError(
                f"{name!r} has no random draws and no lower bound: give its distribution `random`"
            )
        lower = unknown.lower.astype(int)
        wide = NegativeBinomial.dist(mu=middle - lower + _WIDE, alpha=1, shape=shape)
        return wide + lower, density.logp(wide, leaf - lower)

    def _draw(self, entry: Free, rewrite: Rewriter) -> Node:
        transform, inputs = self._lowered.transforms[entry.name], entry.transform_inputs
        if entry.name in self.stand_ins:
            natural = value = self.stand_ins[entry.name][0]
            if transform is not None:
                natural = transform.backward(value, *inputs)
        else:
            natural = value = random_variable(entry.distribution)
            if transform is not None:
                value = transform.forward(natural, *inputs)
            if isinstance(transform, transforms.CircularTransform) and value.ndim > natural.ndim:
                width = transform.WIDTH  # type: ignore[attr-defined]
                value = value * Normal.dist(1, width, shape=(*natural.shape, 1))  # on a ring
        self._values[self._lowered.values[entry.name]] = rewrite(value)
        return rewrite(natural)

    def terms(self, name: str, position: BoundedPosition) -> list[Node]:
        """Return a variable's part of the log density."""
        own, *jacobian = position.all_terms([name])
        if name not in self.stand_ins:
            return [own, *jacobian]
        terms = [self.stand_ins[name][1]]
        if name in position.bounds:
            terms += jacobian
            if name in self._lowered.jacobians:
                terms.append(-self._lowered.jacobians[name])
        return terms

    def drawn(self, nodes: Sequence[Node]) -> list[Node]:
        """Put random values in the place of the leaves."""
        return substitute(nodes, self._values)
