"""The density of a model with simulators, which is random."""

from __future__ import annotations

from ppl.definition.entries import Computed, Entry, Factor, Free, Observed, Random
from ppl.distributions.compound.simulator import Simulator
from ppl.distributions.continuous.uniform import Flat
from ppl.distributions.leaves import distribution_of, known_value, random_variable
from ppl.errors import about
from ppl.lowering.terms import Lowered, check_entries
from ppl.model.core import Model
from ppl_core import ops


def simulators_of(model: Model) -> list[str]:
    return [x.name for x in model.of_kind(Random) if isinstance(x.distribution, Simulator)]


def lowered_with_seeds(model: Model) -> tuple[Lowered, list[str]]:
    """Give each simulator a variable for its seed, and name those. A sampler supplies them."""
    entries: list[Entry] = []
    seeds: list[str] = []
    for entry in model.entries.values():
        if not (isinstance(entry, Random) and isinstance(entry.distribution, Simulator)):
            entries.append(entry)
            continue
        check_entries([entry])
        with about(entry.name, entry.origin):
            if not isinstance(entry, Observed):
                raise NotImplementedError("a Simulator needs observations, with none missing")
            seeds.append(f"{entry.name} seed__")
            seed = random_variable(distribution_of(Flat.dist()), seeds[-1])
            seen = ops.cast(entry.observations, entry.node.dtype)
            term = entry.distribution.log_kernel(known_value(seen), seed)  # type: ignore[arg-type]
        entries += [
            Free(name=seeds[-1], node=seed),
            Factor(name=f"{entry.name} distance__", node=term, origin=entry.origin),
            Computed(name=entry.name, node=entry.node, aliases=entry.aliases, expression=seen),
        ]
    return (Lowered(entries) if seeds else model.lowered).for_sampling, seeds
