"""Interventions, further observations and other value variables."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from ppl.context import modelcontext
from ppl.definition import imputation
from ppl.definition.core import Definition
from ppl.definition.entries import Entry, Free, Observed, Random
from ppl.definition.rewrites import Change, bounds_of, copied
from ppl.distributions.constraints import UNSET, Constraint, constrained
from ppl.distributions.leaves import Rewriter, random_variable
from ppl.distributions.transforms.base import Transform
from ppl.model.core import Model
from ppl.model.interventions import do
from ppl.model.observing import observe

__all__ = ["change_value_transforms", "do", "observe", "remove_value_transforms"]


def _transformed(transform: Transform | None) -> Change:
    def make(entry: Entry, model: Definition, rewrite: Rewriter) -> Entry:
        own = copied(entry, model, rewrite)
        assert isinstance(own, Random)
        new = transform.rewritten(rewrite) if isinstance(transform, Transform) else transform
        if new is None:
            return dataclasses.replace(own, value_transform=None)
        if isinstance(own, Observed):  # whose transforms are those of its missing values
            return dataclasses.replace(own, default_transform=new, value_transform=UNSET)
        distribution, old = own.distribution, own.distribution.constraint
        both = Constraint(new) if old is None else Constraint(old.transform(distribution), new)
        return dataclasses.replace(
            own,
            node=random_variable(constrained(distribution, both.default, both.extra), own.name),
            default_transform=both.default,
            extra_transform=both.extra,
            value_transform=UNSET if old is None else new,
        )

    return Change(make, bounds_of(transform))


def change_value_transforms(
    model: Model, vars_to_transforms: Mapping[Any, Transform | None]
) -> Model:
    """Return a model whose free variables have these transforms for their value variables.

    A constraint that `transform=` gave a variable stays, and a narrower range adds to it.
    """
    model = modelcontext(model)
    owners = {
        part: entry.name for entry in model.written.values() for part in imputation.split(entry)
    }
    changes = {}
    for key, transform in vars_to_transforms.items():
        (entry,) = model.of_kind(Free, [key])
        changes[owners[entry]] = _transformed(transform)
    return model.rewritten(changes)


def remove_value_transforms(model: Model, vars: Any = None) -> Model:
    """Return a model whose value variables, or those of `vars`, are on their natural scales."""
    model = modelcontext(model)
    return change_value_transforms(model, {e.name: None for e in model.of_kind(Free, vars)})
