"""The density of a model with simulators, which is random."""

from __future__ import annotations

from ppl.definition.entries import Computed, Entry, Factor, Free, Observed, Random
from ppl.distributions.compound.simulator import Simulator
from ppl.distributions.continuous.uniform import Flat
from ppl.distributions.leaves import distribution_of, known_value, random_variable
from ppl.errors import about
from ppl.lowering.terms import Lowered, check_entries
from ppl.model.core import Model
from ppl.model.parts import model_from
from ppl_core import ops
from ppl_core.graph.node import Node


def simulators_of(model: Model) -> dict[str, Observed]:
    found = {}
    for entry in model.entries.values():
        if isinstance(entry, Random) and isinstance(entry.distribution, Simulator):
            if not isinstance(entry, Observed):
                with about(entry.name, entry.origin):
                    raise NotImplementedError("a Simulator needs observations, with none missing")
            found[entry.name] = entry
    return found


def _seen(entry: Observed) -> Node:
    return ops.cast(entry.observations, entry.node.dtype)


def without_simulators(model: Model) -> Model:
    """Return the model in which each simulator is just its observations."""
    plain = {
        name: Computed(name=name, node=entry.node, aliases=entry.aliases, expression=_seen(entry))
        for name, entry in simulators_of(model).items()
    }
    return model_from(model, (model.written | plain).values())


def lowered_with_seeds(model: Model) -> tuple[Lowered, list[str]]:
    """Give each simulator a variable for its seed, and name those. A sampler supplies them."""
    if not (simulators := simulators_of(model)):
        return model.lowered.for_sampling, []
    check_entries(simulators.values())
    entries: list[Entry] = list(without_simulators(model).entries.values())
    seeds = [f"{name} seed__" for name in simulators]
    for name, entry in zip(seeds, simulators.values(), strict=True):
        seed, simulator = random_variable(distribution_of(Flat.dist()), name), entry.distribution
        assert isinstance(simulator, Simulator)
        with about(entry.name, entry.origin):
            term = simulator.log_kernel(known_value(_seen(entry)), seed)  # type: ignore[arg-type]
        entries += [Free(name=name, node=seed), Factor(name=f"{entry.name} distance__", node=term)]
        model.follow([*simulator.operands, simulator.epsilon, entry.observations])
    lowered = Lowered(entries)
    model.follow(lowered.rewrite.replacements)
    return lowered.for_sampling, seeds
