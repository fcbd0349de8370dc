"""From a model to its log density: a graph in the unconstrained values, under the current data."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NoReturn

import numpy as np

from ppl.definition import imputation
from ppl.definition.checks import DataChecker
from ppl.definition.entries import Computed, Entry, Factor, Free, Observed
from ppl.definition.weights import weighted
from ppl.distributions import density
from ppl.distributions.compound import IntervalCensored
from ppl.distributions.constraints import UNSET
from ppl.distributions.continuous.uniform import Flat
from ppl.distributions.leaves import Rewriter, is_known
from ppl.distributions.shapes import fits, now
from ppl.distributions.transforms.base import Transform
from ppl.errors import about
from ppl_core import ops
from ppl_core.compile import Program, compile_density, compile_graph
from ppl_core.graph.extents import specialise
from ppl_core.graph.node import FLOAT, Node, ShapeError
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import substitute, variables_of


class ChainInput(Flat):
    """Stands for numbers that the maker of a job gives each chain, and that no step moves."""


def _has_gaps(entry: Observed) -> bool:
    has_values = entry.distribution.marginalizes_missing and entry.bounds is None
    return has_values and imputation.unseen(entry) is not None


def _refuse_gaps(name: str) -> NoReturn:
    raise ValueError(f"it depends on {name!r}, whose missing values are marginalized, not imputed")


def conditioned(
    entries: Iterable[Entry],
    value_of: Callable[[Free, Rewriter], Node] | None = None,
    known: Mapping[Node, Node] | None = None,
) -> Rewriter:
    """Return a rewriter that puts in the current data, the observations and `value_of` unknowns."""
    rewrite = Rewriter(known, specialise=True)
    for entry in entries:
        if isinstance(entry, Observed) and _has_gaps(entry):
            refusal = functools.partial(_refuse_gaps, entry.name)
            rewrite.deferred.update(dict.fromkeys((entry.node, *entry.aliases), refusal))
            continue
        with about(entry.name, entry.origin):
            if isinstance(entry, Observed):
                value = ops.cast(rewrite(entry.observations), entry.node.dtype)
            elif isinstance(entry, Free) and value_of is not None:
                value = value_of(entry, rewrite)
            else:
                value = rewrite(entry.expression if isinstance(entry, Computed) else entry.node)
        rewrite.replacements.update(dict.fromkeys((entry.node, *entry.aliases), value))
    return rewrite


def seen_values(entry: Observed) -> Node:
    """Return the observations: as they now are, if their family plans around the gaps."""
    is_fixed = entry.distribution.marginalizes_missing and is_known(entry.observations)
    return specialise([entry.observations])[0] if is_fixed else entry.observations


def _log_densities(entry: Observed) -> Node:
    """Return those of the rows, without their weights."""
    distribution = entry.distribution
    if entry.bounds is not None:
        assert isinstance(distribution, IntervalCensored)
        return distribution.log_chance(entry.bounds)
    support = distribution.support_given(**distribution.params)
    was_checked = is_known(support.contains(entry.observations))
    return density.logp(entry.node, seen_values(entry), in_support=was_checked)


def term_of(entry: Entry) -> Node:
    """Return what a variable or potential adds to the log density, in the model's own tensors."""
    if isinstance(entry, Observed):
        term = weighted(entry, _log_densities(entry))
        return term if entry.surplus is None else term + entry.surplus
    if isinstance(entry, Free):
        term = density.logp(entry.node, entry.node, in_support=entry.stays_in_support)
        constraint = entry.distribution.constraint
        if constraint is None or entry.value_transform is UNSET:
            return term
        holds = constraint.holds(entry.distribution, entry.node)
        return ops.where(ops.insert_axes(holds, holds.ndim, term.ndim - holds.ndim), term, -np.inf)
    return entry.node


def check_entries(entries: Iterable[Entry], specialise: Rewriter | None = None) -> None:
    """Repeat the checks made at definition, which other data may no longer pass."""
    checker = DataChecker(specialise)
    for entry in entries:
        with about(entry.name, entry.origin):
            if isinstance(entry, Free):
                implied, batch = entry.distribution.implied_shape(), entry.distribution.batch_shape
                if not fits(implied, batch):
                    raise ShapeError(
                        f"it has shape {now(batch)}, but its parameters now have {now(implied)}"
                    )
            checker.check(entry, may_be_placeholders=False)


class Lowered:
    """The terms of the log density, by name. They depend on `values` and on nothing else.

    Its values are PyMC's value variables, unless `coordinates` gives other transforms.
    """

    def __init__(
        self, entries: Iterable[Entry], coordinates: Mapping[str, Transform | None] | None = None
    ) -> None:
        self.entries = {entry.name: entry for entry in entries}
        self.free = [entry for entry in self.entries.values() if isinstance(entry, Free)]
        self.values: dict[str, Node] = {}
        """For each free variable a leaf on the unconstrained scale, which has its value name."""
        self.coordinates = dict(coordinates or {})
        self.transforms: dict[str, Transform | None] = {}
        """From each free variable to its leaf in `values`."""
        self.jacobians: dict[str, Node] = {}
        self.terms: dict[str, Node] = {}
        check_entries(self.entries.values())
        self.rewrite = conditioned(self.entries.values(), self._add_value)
        for kind in (Free, Observed, Factor):
            for entry in self.entries.values():
                if isinstance(entry, kind):
                    with about(entry.name, entry.origin):
                        self.terms[entry.name] = self.rewrite(term_of(entry))
        self._refuse_strangers()

    @property
    def for_sampling(self) -> Lowered:
        """The same density in the sampler's coordinates, which for most models is this one."""
        return self._in_coordinates or self

    @functools.cached_property
    def _in_coordinates(self) -> Lowered | None:
        coordinates = {}
        for entry in self.free:
            transform = self.transforms[entry.name]
            with about(entry.name, entry.origin):
                if (better := entry.coordinates_for(transform)) is not transform:
                    coordinates[entry.name] = better
        return Lowered(self.entries.values(), coordinates) if coordinates else None

    def value_variables(self) -> dict[str, Node]:
        """Return those of the transformed variables by value name, in terms of `values`."""
        found = {}
        for entry in self.free:
            if (transform := entry.transform) is not None:
                found[entry.value_name] = self.values[entry.name]
                if entry.name in self.coordinates:
                    value = transform.forward(entry.node, *entry.transform_inputs)
                    found[entry.value_name] = self.rewrite(value)
        return found

    def _add_value(self, entry: Free, rewrite: Rewriter) -> Node:
        transform = self.transforms[entry.name] = self.coordinates.get(entry.name, entry.transform)
        inputs, name = entry.transform_inputs, entry.value_name
        image = entry.node if transform is None else transform.forward(entry.node, *inputs)
        if name != entry.name and name in self.entries:
            raise ValueError(f"its unconstrained value needs the name {name!r}, which is taken")
        value = variable(name, now(image.shape), entry.node.dtype)
        self.values[entry.name] = value
        if transform is None:
            return value
        self.jacobians[entry.name] = rewrite(transform.log_jac_det(value, *inputs))
        return rewrite(transform.backward(value, *inputs))

    def _refuse_strangers(self) -> None:
        known = set(self.values.values())
        if known.issuperset(variables_of(self.all_terms())):
            return
        for name in self.terms:
            for leaf in variables_of(self.all_terms([name])):
                if leaf not in known:
                    what = f"{leaf.name!r}, which is" if leaf.name else "a `.dist()`, which is"
                    with about(name, self.entries[name].origin):
                        raise ValueError(f"it depends on {what} not a variable of this model")

    def all_terms(self, names: Iterable[str] | None = None, jacobian: bool = True) -> list[Node]:
        names = list(self.terms if names is None else names)
        jacobians = [self.jacobians[name] for name in names if name in self.jacobians]
        return [self.terms[name] for name in names] + (jacobians if jacobian else [])

    def natural(self, name: str) -> Node:
        """Return a named variable in terms of `values`."""
        return self.rewrite(self.entries[name].node)

    def density_program(self, jacobian: bool = True, device: str = "cpu") -> Program:
        """Compile the whole log density. Discrete values are run-time inputs."""
        return Position(self).density(self.all_terms(jacobian=jacobian), device)


class Position:
    """The continuous values, other than those `left_out`, laid end to end in one vector."""

    def __init__(self, lowered: Lowered, left_out: Collection[str] = ()) -> None:
        given = [x.name for x in lowered.free if isinstance(x.distribution, ChainInput)]
        left_out = {*left_out, *given}
        values = {name: x for name, x in lowered.values.items() if name not in left_out}
        self.values = {name: x for name, x in values.items() if x.dtype == FLOAT}
        self.discrete = {name: x for name, x in values.items() if x.dtype != FLOAT}
        self.inputs = list(self.discrete.values())
        """What its programs take after the vector."""
        self.noises = [lowered.values[name] for name in given]
        """What they take after those: any `ChainInput`, then uniform numbers for each draw."""
        self.spans: dict[str, slice] = {}
        self.size = 0
        for name, x in self.values.items():
            self.spans[name] = slice(self.size, self.size + x.static_size)
            self.size += x.static_size
        self._lay_out()

    def add_idle_coordinate(self) -> Node:
        """Lengthen the vector by a number that nothing uses, and return a log density for it."""
        self.size += 1
        self._lay_out()
        return -0.5 * ops.take_at(self.vector, self.size - 1) ** 2

    def _lay_out(self) -> None:
        self.vector = variable("position", (self.size,))
        self._slices = {
            x: ops.reshape(
                ops.slice_axis(self.vector, 0, self.spans[name].start, x.static_size), x.shape
            )
            for name, x in self.values.items()
        }

    def density(self, terms: Sequence[Node], device: str = "cpu") -> Program:
        inputs = [*self.inputs, *self.noises]
        return compile_density(self.vector, substitute(terms, self._slices), inputs, device)

    def log_density(self, terms: Sequence[Node]) -> Program:
        """As `density`, with no derivative: the vector follows one number that nothing uses."""
        inputs = [self.vector, *self.inputs, *self.noises]
        return compile_density(variable(None, (1,)), substitute(terms, self._slices), inputs)

    def program(
        self, outputs: Sequence[Node], device: str = "cpu", extras: Sequence[Node] = ()
    ) -> Program:
        inputs = [self.vector, *self.inputs, *self.noises, *extras]
        return compile_graph(inputs, substitute(outputs, self._slices), device)

    def pack(self, values: dict[str, np.ndarray]) -> np.ndarray:
        vector = np.zeros(self.size)
        for name, span in self.spans.items():
            vector[span] = values[name].reshape(-1)
        return vector

    def unpack(self, vector: np.ndarray) -> dict[str, np.ndarray]:
        return {
            name: vector[self.spans[name]].reshape(x.static_shape)
            for name, x in self.values.items()
        }
