"""A model made of some entries of another, or of entries in terms of its tensors."""

from __future__ import annotations

from collections.abc import Iterable

from ppl.definition.entries import Entry
from ppl.model.core import Model


def model_from(model: Model, entries: Iterable[Entry]) -> Model:
    """It shares the tensors of `model`, so it is of use only until that has other data."""
    new = Model(model.prefix, model=None)
    new.written, new.dimensions = {entry.name: entry for entry in entries}, model.dimensions
    return new
