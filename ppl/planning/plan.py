"""What is compiled to sample a model, and kept for as long as model and data stay as they are."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl import centring, discrete, latents
from ppl.definition.entries import UNSET, Computed, Free, Hidden
from ppl.definition.variables import aligned
from ppl.distributions.leaves import random_leaves
from ppl.distributions.transforms.base import CircularTransform
from ppl.errors import SamplingError
from ppl.lowering.bounded import BoundedPosition
from ppl.lowering.points import Start, Values, by_name
from ppl.lowering.terms import Lowered
from ppl.model.core import Model
from ppl.planning.arguments import ArgumentCheck
from ppl.planning.black_boxes import underived
from ppl.planning.blocks import Blocks, choose_blocks
from ppl.planning.plateaus import off_plateaus
from ppl.planning.priors import priors_of
from ppl.planning.starts import LOWEST_LOGP, jittered, possible_nearby, usable_start
from ppl.results.layout import layout_of
from ppl.results.memory import check_memory
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.guards import guarded, unrecorded
from ppl_core.graph.node import FLOAT
from ppl_core.graph.walk import is_data, toposort, variables_of
from ppl_core.kernel import Kernel
from samplers import updates
from samplers.job import BlockStep, ChainState, Update

_JITTER_STREAM = 1
"""Keeps the numbers of a jitter apart from those of a start that is drawn from the prior."""
_ENDS_CHECKED = 4
_FEWEST_POSITIONS = 16
"""Held at once by any sampler or optimiser. Finding a start would already fill the memory."""


def drawn_afterwards(lowered: Lowered) -> set[str]:
    """Find the unknowns with point masses that nothing observed depends on, and their descendants.

    They sum to one, so the sampler can leave them out and forward draws of them are exact.
    """
    with_masses = [entry for entry in lowered.free if entry.distribution.has_point_mass]
    if not with_masses:
        return set()
    owner = {x: name for name, x in lowered.values.items()}
    uses = {
        name: {owner[x] for x in variables_of(lowered.all_terms([name]))} for name in lowered.terms
    }
    barren: set[str] = set()
    for entry in reversed(lowered.free):
        children = {name for name, parents in uses.items() if entry.name in parents} - {entry.name}
        is_plain = entry.extra_transform is None and entry.default_transform in (UNSET, None)
        if is_plain and entry.distribution.has_draws and children <= barren:
            barren.add(entry.name)
    later: set[str] = set()
    for entry in lowered.free:
        if entry.name in barren and (entry.distribution.has_point_mass or uses[entry.name] & later):
            later.add(entry.name)
    for entry in with_masses:
        if entry.node.dtype == FLOAT and entry.name not in later:
            raise SamplingError(
                f"{entry.name!r} (defined at {entry.origin}) has mass on single points, where NUTS "
                "never lands, and other terms depend on it: write it as an expression in a "
                "continuous unknown, by `clip` or as a product with a `Bernoulli` variable"
            )
    return later


def start_from(model: Model, lowered: Lowered, initvals: Mapping[Any, Any] | None) -> Start:
    """Read the `initvals` of one chain, into the coordinates of `lowered`."""
    value_names = {x.name for x in lowered.values.values()}
    point = {}
    for name, value in by_name({} if initvals is None else initvals).items():
        entry = None if name in value_names else model.entry(name)
        if not isinstance(entry, Free | Computed | None):  # a result's draw has deterministics
            raise ValueError(f"`initvals` has {name!r}, which is not a free variable")
        entry = entry or lowered.entries.get(name)
        point[entry.name if entry else name] = (
            aligned(model, entry.name, value, entry.dims) if isinstance(entry, Free) else value
        )
    return Start(lowered, point)


def _without_rings(lowered: Lowered) -> Lowered:
    """Put angles back on a line, where a normal can approximate them."""
    others = {k: x for k, x in lowered.coordinates.items() if not isinstance(x, CircularTransform)}
    return lowered if others == lowered.coordinates else Lowered(lowered.entries.values(), others)


def named_in(lowered: Lowered, initvals: Any) -> set[str]:
    """Find the free variables to which `initvals`, of one chain or of several, give values."""
    points = initvals if isinstance(initvals, list | tuple) else [initvals]
    given = {key for point in points if point is not None for key in by_name(point)}
    return {name for name, x in lowered.values.items() if not given.isdisjoint([name, x.name])}


def wanted_names(model: Model, var_names: Sequence[str] | None) -> list[str]:
    if var_names is None:
        return [entry.name for entry in (*model.of_kind(Free), *model.of_kind(Computed))]
    entries = model.select(var_names)
    if not entries:
        raise ValueError("`var_names` must name at least one variable")
    for entry in entries:
        if isinstance(entry, Hidden):
            raise ValueError(
                f"{entry.name!r} is integrated out: draw it afterwards, with "
                f"`sample_posterior_predictive(fit, var_names=[{entry.name!r}])`"
            )
        if not isinstance(entry, Free | Computed):
            raise ValueError(
                f"`var_names` takes free variables and deterministics, not {entry.name!r}"
            )
    return [entry.name for entry in entries]


class Plan:
    """The two programs of a run: the density, and from a position to what a result keeps.

    `wanted` names the variables of the posterior. The sampler keeps those in `layout.names`,
    and those in `later` are then drawn from them. With `keep_free` it keeps every free variable.
    With `integrate`, the position lacks the continuous unknowns that have a closed form.
    `stepped` has the method and the variables of each step that the user asked for.
    """

    def __init__(
        self,
        model: Model,
        var_names: Sequence[str] | None,
        keep_free: bool,
        transformed: bool,
        device: str,
        stepped: Sequence[tuple[str, Sequence[str]]] = (),
        rings: bool = True,
        integrate: bool = False,
    ) -> None:
        lowered = model.lowered.for_sampling
        lowered = self.lowered = lowered if rings else _without_rings(lowered)
        left_out = drawn_afterwards(lowered)
        self.terms = [name for name in lowered.terms if name not in left_out]
        reals = {k: x for k, x in lowered.values.items() if k not in left_out and x.dtype == FLOAT}
        shapes = {name: x.static_shape for name, x in reals.items()}
        check_memory(shapes, _FEWEST_POSITIONS, "No fit can hold fewer: make the model smaller.")
        self._start = Start(lowered)
        start = functools.partial(self._start.values, 0)
        self.underived = guarded(lambda: underived(lowered, lowered.all_terms(self.terms), start()))
        """The variables in which the density has no gradient, each with a function to blame."""
        blocks = choose_blocks(lowered, self.terms, stepped, self.underived)
        in_blocks = [name for block in blocks for name in block.names]
        if in_blocks and device != "cpu":
            raise NotImplementedError(
                f"the variables {in_blocks} need steps without a gradient, which "
                f'device={device!r} does not make: use device="cpu"'
            )
        imputed = lowered.entries.keys() - model.written.keys()
        integration = latents.integration.Integration(
            lowered, self.terms if integrate else (), imputed, in_blocks
        )
        self.integrated = integration.names
        self.position = BoundedPosition(lowered, {*left_out, *self.integrated, *in_blocks})
        self.position.noises += integration.noises
        terms = self.position.all_terms([k for k in self.terms if k not in integration.replaced])
        terms += integration.terms
        self._default_point: np.ndarray | None = None
        arguments = self.arguments = ArgumentCheck(lowered, self.terms)
        guarded(lambda: arguments.near(start()))
        self.discrete: discrete.treatment.Treatment | None = None
        if self.position.discrete or (left_out and not self.position.size):
            asked = {name for _, names in stepped for name in names}
            self.discrete = discrete.treatment.Treatment(
                lowered, self.position, terms, asked, device
            )
            terms = self.discrete.terms
        elif not self.position.size and not blocks:
            raise SamplingError(
                "the model has no free variables to sample; "
                "`ppl.sample_prior_predictive` draws from a model without any"
            )
        self.blocks = Blocks(lowered, self.position, terms, blocks) if blocks else None
        terms = self.blocks.terms if self.blocks else terms
        if not self.position.size:
            terms = [*terms, self.position.add_idle_coordinate()]
        if device == "cpu" and (self.position.inputs or self.position.noises):
            updates.prefetch(blocks=bool(blocks))
        if self.discrete:
            self.discrete.compile(self.position)
        if self.blocks:
            self.blocks.compile()
        self._density_terms, self._device = terms, device
        self.density = self.position.density(terms, device)
        self.density.prefetch()

        self.wanted = wanted_names(model, var_names)
        outputs = {name: lowered.natural(name) for name in self.wanted}
        self.shapes = {name: x.static_shape for name, x in outputs.items()}
        self.free = reals | self.position.discrete
        sampled = set(self.free.values())
        self.later: list[str] = []
        if left_out or random_leaves(outputs.values()):
            self.later = [
                k for k, x in outputs.items() if not sampled.issuperset(variables_of([x]))
            ]
        outputs = {name: x for name, x in outputs.items() if name not in self.later}
        if keep_free or self.later:
            outputs |= {name: lowered.natural(name) for name in self.free}
        if self.later and not outputs:  # forward draws are laid out after the sampler's
            outputs = {"idle__": self.position.vector}
        if transformed:
            moved = {x.name for x in reals.values()}
            values = {k: x for k, x in lowered.value_variables().items() if k in moved}
            outputs |= values
            self.wanted += list(values)
        self.shapes |= {name: x.static_shape for name, x in outputs.items()}
        kept = integration.complete(list(outputs.values()))
        kept = self.discrete.complete(kept) if self.discrete else kept
        kept = self.blocks.complete(kept) if self.blocks else kept
        self.variables = self.position.program(kept, device)
        self.variables.prefetch()

        with unrecorded():  # These only describe a fit.
            self.layout = layout_of(model, outputs)
            self.priors = priors_of(lowered)
            self._default_values = start()

    @property
    def stepped(self) -> list[str]:
        """The variables that are updated between transitions."""
        discrete = self.discrete.stepped if self.discrete else []
        return [*discrete, *(self.blocks.leaves if self.blocks else ())]

    @functools.cached_property
    def centring(self) -> centring.programs.CentringPrograms | None:
        """The change of coordinates, if any variable could gain from one."""
        # Steps between transitions read the sampler's own position.
        if self.stepped:
            return None
        if not (forms := centring.blocks.forms_of(self.lowered, self.position)):
            return None
        blocks = centring.blocks.blocks_of(self.position, forms)
        return centring.programs.CentringPrograms(blocks, self._device)

    @functools.cached_property
    def solves_equations(self) -> bool:
        """Whether the density solves differential equations that depend on unknowns."""
        nodes = toposort(self._density_terms, is_data)
        return any(x.op.name == "ode_solution" and x.varies for x in nodes)

    def _start_from(self, model: Model, initvals: Mapping[Any, Any] | None) -> Start:
        return self._start if initvals is None else start_from(model, self.lowered, initvals)

    def starts(
        self, model: Model, initvals: Any, seed: int, chain_ids: Sequence[int]
    ) -> list[Values]:
        """Return one start, or one for each chain that depends on the seed and its id alone."""
        starts = self._given_starts(model, initvals, seed, chain_ids)
        if not self.blocks:
            return starts
        moved, held = self.blocks.moved, named_in(self.lowered, initvals)
        return [moved(x, self._discrete_inputs([x]), [possible_nearby], held)[0] for x in starts]

    def _given_starts(
        self, model: Model, initvals: Any, seed: int, chain_ids: Sequence[int]
    ) -> list[Values]:
        if not isinstance(initvals, list | tuple):
            start = self._start_from(model, initvals)
            if not start.is_random:
                return [start.values()]
            starts = [start] * len(chain_ids)
        elif len(initvals) == len(chain_ids):
            starts = [self._start_from(model, point) for point in initvals]
        elif len(initvals) > max(chain_ids) >= len(chain_ids):
            starts = [self._start_from(model, initvals[i]) for i in chain_ids]
        else:
            raise ValueError(f"`initvals` has {len(initvals)} points for {len(chain_ids)} chains")
        return [start.values([seed, i]) for start, i in zip(starts, chain_ids, strict=True)]

    def initial_points(
        self, density: Kernel, model: Model, initvals: Any, seed: int, chain_ids: Sequence[int]
    ) -> np.ndarray:
        """Return those starts as positions, each moved if `density` is of no use there."""
        if initvals is not None or self._start.is_random:
            return self.find_points(density, model, initvals, seed, chain_ids)
        if self._default_point is None:
            self._default_point = self.find_points(density, model, None, seed, chain_ids)
        return self._default_point

    def find_points(
        self, density: Kernel, model: Model, initvals: Any, seed: int, chain_ids: Sequence[int]
    ) -> np.ndarray:
        """As `initial_points`, for a plan whose data is in cells: nothing is kept."""
        starts = self.starts(model, initvals, seed, chain_ids)
        held = named_in(self.lowered, initvals) | set(self.stepped)
        starts = [off_plateaus(self.lowered, self.terms, start, held) for start in starts]
        points = [self._usable(start, density, held) for start in starts]
        return np.array(points) if points[1:] else points[0]

    def _usable(self, start: Values, density: Kernel, held: set[str]) -> np.ndarray:
        position, terms = self.position, self._density_terms
        x = position.pack(start)
        if density.device != "cpu":  # few starts are worth a second kernel
            values = {position.values[name]: a for name, a in position.unpack(x).items()}
            parts = [term for term in terms if set(variables_of([term])) <= values.keys()]
            with np.errstate(all="ignore"):
                if sum(part.sum() for part in evaluate(parts, values)) > LOWEST_LOGP:
                    return x
            density = position.density(terms).bind()
        return usable_start(x, density.load(), self._inputs([start]), position, terms, held)

    def _discrete_inputs(self, starts: Sequence[Values]) -> tuple[np.ndarray, ...]:
        return self.discrete.inputs(starts) if self.discrete else ()

    def _inputs(self, starts: Sequence[Values]) -> tuple[np.ndarray, ...]:
        """Return those of one start, or of all if there are no blocks."""
        stepped = self._discrete_inputs(starts)
        if self.blocks:
            stepped = (*stepped, *self.blocks.inputs(starts[0], stepped))
        return (*stepped, *[np.zeros(noise.static_shape) for noise in self.position.noises])

    def values_at(self, position: np.ndarray, inputs: Sequence[np.ndarray] = ()) -> Values:
        """Unpack a position. Unknowns that it lacks are at their default start.

        Given a job's `inputs`, those in blocks are at its first chain's.
        """
        in_blocks = self.blocks.values_in(inputs) if self.blocks and inputs else {}
        return self._default_values | in_blocks | self.position.unpack(position)

    def check_ends(self, states: Sequence[ChainState]) -> None:
        """Raise for an argument that is of the wrong kind where some chains ended."""
        ends = [x.arrays["position"] for x in states[:_ENDS_CHECKED] if x.arrays]
        self.arguments.at(map(self.values_at, ends))

    def update_fields(
        self,
        model: Model,
        initvals: Any,
        seed: int,
        chain_ids: Sequence[int],
        jitter: float,
        tries: int,
    ) -> dict[str, Any]:
        """Return what the unknowns outside the position add to a job."""
        has_steps = self.discrete or self.blocks
        starts = self.starts(model, initvals, seed, chain_ids) if has_steps else []
        steps: list[Update | BlockStep] = [*self.discrete.updates()] if self.discrete else []
        if self.blocks:
            # The sampler jitters only its own position.
            rngs = [np.random.default_rng([seed, i, _JITTER_STREAM]) for i in chain_ids]
            moves = [functools.partial(jittered, jitter=jitter, tries=tries, rng=x) for x in rngs]
            shares = [[move] for move in moves] if starts[1:] else [moves]
            rows = [
                self._inputs([moved])
                for start, own in zip(starts, shares, strict=True)
                for moved in self.blocks.moved(start, self._discrete_inputs([start]), own)
            ]
            inputs = tuple(map(np.array, zip(*rows, strict=True)))
            steps += self.blocks.updates()
        else:
            inputs = self._inputs(starts)
        noises = [Update((k,)) for k in range(len(self.position.inputs), len(inputs))]
        return {"inputs": inputs, "updates": (*steps, *noises)}
