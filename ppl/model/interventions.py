"""`do`: a model in which variables are set to values."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Collection, Mapping
from typing import Any

from ppl.context import modelcontext
from ppl.definition.ancestry import named_in
from ppl.definition.core import Definition
from ppl.definition.data import data_leaf
from ppl.definition.entries import Computed, Entry, Factor, Given, Observed, Random
from ppl.definition.labels import Vocabulary, as_data_like
from ppl.definition.rewrites import Change, copied, needs_of, written_entry
from ppl.definition.shared import as_constant
from ppl.definition.updates import set_data
from ppl.definition.variables import aligned
from ppl.distributions.leaves import Rewriter, known_value
from ppl.distributions.shapes import fits, now
from ppl.errors import about, user_origin, user_stacklevel
from ppl.model.core import Model
from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node, ShapeError
from ppl_core.tensor import as_tensor
from ppl_core.tensor.labels import holds_keys


def _fitted_to(entry: Entry, new: Node, rewrite: Rewriter) -> Node:
    """Give a value the shape and dtype of the variable that is set to it."""
    old = entry.node
    if not fits(new.shape, old.shape) and not (isinstance(entry, Given) and new.ndim == old.ndim):
        raise ShapeError(f"it has shape {now(old.shape)}, but is set to shape {now(new.shape)}")
    array = known_value(new)
    if old.dtype != FLOAT and new.dtype == FLOAT and (array is None or (array % 1).any()):
        raise TypeError(f"it holds {old.dtype} values, but is set to fractions")
    new = ops.cast(new, old.dtype)
    if fits(new.shape, old.shape):
        new = ops.broadcast_to(new, rewrite(ops.zeros(old.shape)).shape)
    return new


def _intervention(
    name: str, value: Node, as_data: bool, keeps_original: bool, vocabulary: Vocabulary | None
) -> Change:
    def make(entry: Entry, model: Definition, rewrite: Rewriter) -> Entry:
        inside = rewrite
        if keeps_original:
            # The model may hold the same expression, and there it means the new value.
            inside = Rewriter(rewrite.replacements)
            original = dataclasses.replace(copied(entry, model, inside), aliases=())
            inside.replacements.update(dict.fromkeys((entry.node, *entry.aliases), original.node))
            model.written[entry.name] = original
        new = _fitted_to(entry, inside(value), inside)
        common: dict[str, Any] = {"name": name, "dims": entry.dims, "origin": user_origin()}
        made: Entry
        if (as_data or vocabulary) and value.is_data:
            made = Given(node=data_leaf(model, name, as_constant(new), vocabulary), **common)
        else:
            made = Computed(node=ops.label(new, name), expression=new, **common)
        made.replaces = entry.name
        if isinstance(entry, Given):
            extents = [as_tensor(n) for n in made.node.shape]
            rewrite.replacements.update(zip(entry.node.inputs, extents, strict=True))
        return made

    return Change(make, [value], cuts_parents=not keeps_original)


def _name_beside(model: Model, original: str) -> str:
    name = f"do_{original}"
    while name in model.entries or name in model.dimensions:
        name = f"do_{name}"
    warnings.warn(
        f"the intervention on {original!r} uses {original!r} itself, which therefore stays as it "
        f"is: the value that other variables get is named {name!r}",
        stacklevel=user_stacklevel(),
    )
    return name


def _prune(model: Model, interventions: Collection[str]) -> None:
    pending = [k for k, entry in model.written.items() if isinstance(entry, Observed | Factor)]
    pending += interventions
    needed = set()
    while pending:
        name = pending.pop()
        if name in model.written and name not in needed:
            needed.add(name)
            entry = model.written[name]
            pending += needs_of(entry)
            if isinstance(entry, Random) and isinstance(entry.initval, Node):
                pending += named_in([entry.initval])
    model.written = {name: entry for name, entry in model.written.items() if name in needed}
    model.changed()


def do(
    model: Model,
    vars_to_interventions: Mapping[Any, Any],
    *,
    make_interventions_shared: bool = True,
    prune_vars: bool = False,
) -> Model:
    """Return a model in which variables are set to values, or to expressions in variables.

    An expression in the variable itself, as in `{x: x + 1}`, leaves `x` as it is and gives its
    children a new variable `do_x`. A constant becomes a `Data`, unless `make_interventions_shared`
    is false. `prune_vars` drops the variables that no observation, potential or intervention
    depends on any longer.
    """
    model = modelcontext(model)
    changes, names = {}, []
    for key, value in vars_to_interventions.items():
        entry = written_entry(model, key)
        value, vocabulary = aligned(model, entry.name, value, entry.dims), None
        if isinstance(entry, Given) and holds_keys(entry.node):
            with about(entry.name):
                value, vocabulary = as_data_like(entry.node, value)
        value = as_tensor(value, entry.name)
        uses_itself = entry.name in named_in([value])
        name = _name_beside(model, entry.name) if uses_itself else entry.name
        changes[entry.name] = _intervention(
            name, value, make_interventions_shared, uses_itself, vocabulary
        )
        names.append(name)
    new = model.rewritten(changes)
    if any(holds_keys(new[name]) for name in names):
        set_data({}, new)  # which adds any new groups
    if prune_vars:
        _prune(new, names)
    return new
