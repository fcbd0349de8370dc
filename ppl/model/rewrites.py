"""New models from old: interventions and further observations."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from ppl.distributions.leaves import Rewriter, known_value, random_variable
from ppl.distributions.shapes import fits, now
from ppl.errors import about, user_origin
from ppl.model.ancestry import ancestors, named_in, parents
from ppl.model.context import modelcontext
from ppl.model.coords import Dimension
from ppl.model.core import Model
from ppl.model.data import as_constant, data_leaf
from ppl.model.entries import Computed, Entry, Factor, Given, Observed, Random
from ppl.model.variables import aligned, as_observations, warn_of_gaps
from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, ShapeError
from ppl_core.tensor import as_tensor


@dataclasses.dataclass(frozen=True)
class Change:
    """What becomes of one variable in a new model."""

    make: Callable[[Entry, Model, Rewriter], Entry]
    uses: Node
    """A tensor of the old model that `make` needs, beside what the variable itself does."""
    cuts_parents: bool = False


def _copied(entry: Entry, model: Model, rewrite: Rewriter) -> Entry:
    fields: dict[str, Any] = {}
    if isinstance(entry, Random):
        node = random_variable(entry.distribution.rewritten(rewrite), entry.name)
        if isinstance(entry, Observed):
            fields["observations"] = rewrite(entry.observations)
    elif isinstance(entry, Computed):
        fields["expression"] = rewrite(entry.expression)
        node = ops.label(fields["expression"], entry.name)
    elif isinstance(entry, Factor):
        node = ops.label(rewrite(entry.node.inputs[0]), entry.name)
    else:
        node = data_leaf(model, entry.name, entry.node.attr.value)
        rewrite.replacements.update(zip(entry.node.inputs, node.inputs, strict=True))
    return dataclasses.replace(entry, node=node, **fields)


def _ordered(model: Model, changes: Mapping[str, Change]) -> list[Entry]:
    """List the variables in order of definition, as far as what the changes use allows."""
    needs = {name: list(used) for name, used in parents(model).items()}
    for name, change in changes.items():
        needs[name] = ([] if change.cuts_parents else needs[name]) + named_in([change.uses])
    done = {name: None for name, entry in model.written.items() if isinstance(entry, Given)}
    done = {name: None for name in done if name not in changes or not needs[name]}
    path: set[str] = set()
    stack = list(reversed(model.written))
    while stack:
        name = stack[-1]
        waiting = [other for other in needs[name] if other in needs and other not in done]
        if not waiting:
            done[stack.pop()] = None
            path.discard(name)
        elif name in path:
            raise ValueError(f"{name!r} cannot be replaced by something that depends on it")
        else:
            path.add(name)
            stack += waiting
    return [model.written[name] for name in done]


def rebuild(model: Model, changes: Mapping[str, Change]) -> Model:
    """Copy a model, with variables, data and dimensions of its own, and make the `changes`."""
    new, rewrite = Model(model.prefix, check_bounds=model.check_bounds, model=None), Rewriter()
    for name, dimension in model.dimensions.items():
        if dimension.is_own:
            new.dimensions[name] = Dimension.of(name, dimension.length or 0, dimension.labels)
            rewrite.replacements[dimension.extent] = new.dimensions[name].extent
    for entry in _ordered(model, changes):
        with about(entry.name):
            make = changes[entry.name].make if entry.name in changes else _copied
            made = make(entry, new, rewrite)
        made.aliases = (*entry.aliases, entry.node)
        rewrite.replacements[entry.node] = made.node
        new.written[entry.name] = made
    for name, dimension in model.dimensions.items():
        if not dimension.is_own:
            new.dimensions[name] = Dimension.of(name, rewrite(dimension.extent), dimension.labels)
    new.changed()
    return new


def _written(model: Model, key: Any) -> Entry:
    name = model.entry(key).name
    if name not in model.written:
        raise ValueError(f"{name!r} is a part of a variable with gaps: change that variable")
    return model.written[name]


def _intervention(value: Node, as_data: bool) -> Change:
    def make(entry: Entry, model: Model, rewrite: Rewriter) -> Entry:
        old, new = entry.node, rewrite(value)
        if not fits(new.shape, old.shape) and not (
            isinstance(entry, Given) and new.ndim == old.ndim
        ):
            raise ShapeError(f"it has shape {now(old.shape)}, but is set to shape {now(new.shape)}")
        array = known_value(new)
        if old.dtype != FLOAT and new.dtype == FLOAT and (array is None or (array % 1).any()):
            raise TypeError(f"it holds {old.dtype} values, but is set to fractions")
        new = ops.cast(new, old.dtype)
        if fits(new.shape, old.shape):
            new = ops.broadcast_to(new, rewrite(ops.zeros(old.shape)).shape)
        common: dict[str, Any] = {"name": entry.name, "dims": entry.dims, "origin": user_origin()}
        made: Entry
        if as_data and value.is_data:
            made = Given(node=data_leaf(model, entry.name, as_constant(new)), **common)
        else:
            made = Computed(node=ops.label(new, entry.name), expression=new, **common)
        if isinstance(entry, Given):
            extents = [as_tensor(n) for n in made.node.shape]
            rewrite.replacements.update(zip(old.inputs, extents, strict=True))
        return made

    return Change(make, value, cuts_parents=True)


def do(
    model: Model,
    vars_to_interventions: Mapping[Any, Any],
    *,
    make_interventions_shared: bool = True,
    prune_vars: bool = False,
) -> Model:
    """Return a model in which variables are set to values, or to expressions in other variables.

    A constant becomes a `Data`, unless `make_interventions_shared` is false. `prune_vars` drops
    the variables that no observation, potential or intervention depends on any longer.
    """
    model = modelcontext(model)
    changes = {}
    for key, value in vars_to_interventions.items():
        entry = _written(model, key)
        value = as_tensor(aligned(model, entry.name, value, entry.dims), entry.name)
        changes[entry.name] = _intervention(value, make_interventions_shared)
    new = rebuild(model, changes)
    if prune_vars:
        ends = [k for k, entry in new.written.items() if isinstance(entry, Observed | Factor)]
        data = named_in(e.observations for e in new.written.values() if isinstance(e, Observed))
        needed = ancestors(new, [*ends, *data, *changes])
        new.written = {name: entry for name, entry in new.written.items() if name in needed}
        new.changed()
    return new


def _observation(value: Node) -> Change:
    def make(entry: Entry, model: Model, rewrite: Rewriter) -> Entry:
        if not isinstance(entry, Random):
            raise TypeError("only a random variable can be observed")
        distribution = entry.distribution.rewritten(rewrite)
        observations, dims = rewrite(value), entry.dims
        if now(observations.shape) != now(distribution.shape):
            batch = observations.shape[: observations.ndim - distribution.event_ndim]
            if fits(distribution.implied_shape(), batch):
                distribution, dims = distribution.replace(batch_shape=batch), None
        made = Observed(
            name=entry.name,
            node=random_variable(distribution, entry.name),
            dims=dims,
            origin=entry.origin,
            default_transform=entry.default_transform,
            observations=observations,
        )
        model.checker.check(made)
        warn_of_gaps(made)
        return made

    return Change(make, value)


def observe(model: Model, vars_to_observations: Mapping[Any, Any]) -> Model:
    """Return a model in which random variables have these observations."""
    model = modelcontext(model)
    changes = {}
    for key, value in vars_to_observations.items():
        entry = _written(model, key)
        with about(entry.name):
            value = as_observations(aligned(model, entry.name, value, entry.dims))
            changes[entry.name] = _observation(value)
    return rebuild(model, changes)
