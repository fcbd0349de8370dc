"""Which continuous unknowns are integrated out, the density that is left, and their draws."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from ppl.definition.entries import UNSET, Free, Observed
from ppl.definition.weights import weighted
from ppl.distributions import density
from ppl.distributions.numerics.tails import LOG_SQRT_2PI
from ppl.latents.affine import Unsuitable
from ppl.latents.blocks import MAX_READINGS, MAX_STATE, Block, NormalTerm
from ppl.latents.missing import exact_draw
from ppl.latents.noise import Noise
from ppl.latents.processes import Process, is_normal, process_of
from ppl.lowering.terms import Lowered
from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node
from ppl_core.graph.walk import substitute, variables_of

MIN_ELEMENTS = 8
"""Fewer make no funnel to speak of."""


def _is_plain(entry: Free) -> bool:
    """Whether no transform of the user's restricts it."""
    is_own = entry.default_transform is UNSET and entry.value_transform is UNSET
    return is_own and entry.extra_transform is None and entry.distribution.constraint is None


class Integration:
    """Integrates out the `imputed` values that nothing uses, and normal latents in normal noise.

    The density is the sum of the `terms` named. Unknowns that are `kept` stay in it.
    """

    def __init__(
        self,
        lowered: Lowered,
        terms: Sequence[str],
        imputed: Collection[str],
        kept: Collection[str] = (),
    ) -> None:
        self._lowered, self._noise = lowered, Noise()
        self.names: list[str] = []
        """Of the unknowns that are integrated out."""
        self.replaced: dict[str, Node] = {}
        """For each variable whose term is gone, the check on its parameters that stays."""
        self._marginals: list[Node] = []
        self._draws: dict[Node, Node] = {}
        self._free = [x for x in lowered.free if x.name in terms and x.node.dtype == FLOAT]
        self._free = [x for x in self._free if x.name not in kept]
        missing = [x for x in self._free if x.name in imputed and _is_plain(x)]
        latents = self._normal_latents(terms)
        if not missing and not latents:
            return
        self._uses = {name: set(variables_of(lowered.all_terms([name]))) for name in terms}
        # The sampler needs something to move.
        for entry in reversed(missing if len(missing) < len(self._free) else missing[1:]):
            self._drop(entry)
        for block in self._blocks(latents):
            self._integrate(block)

    @property
    def terms(self) -> list[Node]:
        """What the density gains for the terms that are `replaced`."""
        return [*self.replaced.values(), *self._marginals]

    @property
    def noises(self) -> list[Node]:
        return self._noise.leaves

    def complete(self, outputs: Sequence[Node]) -> list[Node]:
        """Put draws in the place of the unknowns that are integrated out."""
        return substitute(outputs, self._draws) if self._draws else list(outputs)

    def _users(self, name: str) -> list[str]:
        leaf = self._lowered.values[name]
        return [user for user, leaves in self._uses.items() if leaf in leaves and user != name]

    def _replace(self, name: str) -> None:
        entry = self._lowered.entries[name]
        check = ops.where(density.validity(entry.node), 0.0, -np.inf)
        if isinstance(entry, Observed) and entry.weights is not None:
            check = weighted(entry, ops.broadcast_to(check, entry.node.shape))
        self.replaced[name] = self._lowered.rewrite(check)
        self._uses[name] = set(variables_of([self.replaced[name]]))

    def _add_draws(self, draws: dict[Node, Node]) -> None:
        """Unknowns go children first, so the draws so far may depend on these."""
        earlier = substitute(list(self._draws.values()), draws)
        self._draws = dict(zip(self._draws, earlier, strict=True)) | draws

    def _drop(self, entry: Free) -> None:
        lowered, name = self._lowered, entry.name
        natural, transform = lowered.natural(name), lowered.transforms[name]
        if self._users(name):
            return
        if (draw := exact_draw(entry.distribution, natural.static_shape, self._noise)) is None:
            return
        value = draw if transform is None else transform.forward(draw, *entry.transform_inputs)
        draw, value = lowered.rewrite(draw), lowered.rewrite(value)
        self._add_draws({natural: draw, lowered.values[name]: value})
        self._replace(name)
        self.names.append(name)

    def _is_normal_outcome(self, name: str) -> bool:
        entry = self._lowered.entries[name]
        return isinstance(entry, Observed) and is_normal(entry.distribution)

    def _normal_term(self, name: str) -> NormalTerm:
        lowered, entry = self._lowered, self._lowered.entries[name]
        assert isinstance(entry, Observed)
        mu, sigma = [lowered.rewrite(entry.distribution.params[k]) for k in ("mu", "sigma")]
        term = NormalTerm(lowered.terms[name], lowered.natural(name) - mu, sigma)
        if entry.weights is None:
            return term
        # A weight acts on the latents as a precision, and a row without any reads none of them.
        weights = lowered.rewrite(entry.weights)
        has_weight = weights > 0
        return term._replace(
            residual=ops.where(has_weight, term.residual, 0.0),
            scale=ops.where(has_weight, sigma / ops.sqrt(weights), 1.0),
            rest=(1 - weights) * (ops.log(sigma) + LOG_SQRT_2PI) - 0.5 * ops.log(weights),
        )

    def _normal_latents(self, terms: Sequence[str]) -> dict[str, Process]:
        """List those worth a closer look, series first and then the largest."""
        lowered, found = self._lowered, {}
        sizes = [lowered.terms[name].static_size for name in terms if self._is_normal_outcome(name)]
        # Reading the terms takes passes over their rows, which a far smaller latent cannot repay.
        fewest = max(MIN_ELEMENTS, min(sizes, default=np.inf) / (MAX_READINGS * MAX_STATE))
        for entry in self._free:
            name, leaf = entry.name, lowered.values[entry.name]
            if leaf.static_size >= fewest and lowered.transforms[name] is None and _is_plain(entry):
                found[name] = process_of(entry.distribution, leaf.static_shape, lowered.rewrite)
        ranked = [(k, x) for k, x in found.items() if x is not None]
        ranked.sort(key=lambda item: (not item[1].slopes, -lowered.values[item[0]].static_size))
        return dict(ranked)

    def _blocks(self, latents: dict[str, Process]) -> list[Block]:
        """Take each latent that still has a closed form beside those before it."""
        values, blocks = self._lowered.values, list[Block]()
        discrete = {x for x in values.values() if x.dtype != FLOAT}
        for name, process in latents.items():
            users = self._users(name)
            if not users or not all(map(self._is_normal_outcome, users)):
                continue
            # A filter would tie together labels that can otherwise be summed one by one.
            if any(self._uses[k] & discrete for k in (name, *users)):
                continue
            met = [block for block in blocks if not block.terms.keys().isdisjoint(users)]
            members = {k: x for block in met for k, x in block.latents.items()}
            members[values[name]] = process
            terms = {k: x for block in met for k, x in block.terms.items()}
            terms |= {k: self._normal_term(k) for k in users}
            in_scales = variables_of([term.scale for term in terms.values()])
            # Under known noise, centring leaves no funnel.
            if not in_scales or not members.keys().isdisjoint(in_scales):
                continue
            try:
                joined = Block(members, terms)
            except Unsuitable:
                continue
            blocks = [*[block for block in blocks if block not in met], joined]
        return blocks

    def _integrate(self, block: Block) -> None:
        names = [name for name, x in self._lowered.values.items() if x in block.latents]
        self._marginals += block.log_densities()
        self._add_draws(block.draws(self._noise))
        for name in (*names, *block.terms):
            self._replace(name)
        self.names += names
