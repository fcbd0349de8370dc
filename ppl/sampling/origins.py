"""The model and data that a result came from, for as long as its draws are in memory.

A result holds none of this, so it saves and pickles as plain data. It is known by the memory of its
draws, which slices and shallow copies share, and which other draws put in their place do not.
"""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from ppl.model.core import Model
from ppl.results import container


class Origin:
    """A model as it was at some time."""

    def __init__(self, model: Model) -> None:
        self._live, self._copy = weakref.ref(model), model.copy()
        self._shared = model.shared_values()

    def is_state_of(self, model: Model) -> bool:
        return model is self._live() and present_state(model) is self

    @property
    def model(self) -> Model:
        """The model itself, with its kernels, unless that has changed or is gone."""
        live = self._live()
        if live is not None and self.is_state_of(live):
            return live
        if any(slot.value is not value for slot, value in self._shared.items()):
            raise ValueError("a `ppl.shared` that the model uses has changed since the fit")
        return self._copy


_known: dict[int, tuple[Origin, dict[str, weakref.ref[np.ndarray]]]] = {}
"""By the identity of a result's first array: its origin, and all its arrays."""


def _owners(fit: Any) -> dict[str, Any]:
    """Return the arrays that own the memory of a result's draws."""
    posterior, owners = container.group_of(fit, "posterior"), {}
    for name in () if posterior is None else posterior.data_vars:
        array = posterior.variables[name].data
        while isinstance(getattr(array, "base", None), np.ndarray):
            array = array.base
        owners[name] = array
    return owners


def present_state(model: Model) -> Origin:
    return model.kept(Origin, lambda: Origin(model))


def note_origin(fit: Any, origin: Origin) -> None:
    if owners := _owners(fit):
        first = next(iter(owners.values()))
        arrays = {name: weakref.ref(array) for name, array in owners.items()}
        _known[id(first)] = origin, arrays
        weakref.finalize(first, _known.pop, id(first), None)


def origin_of(fit: Any) -> Origin | None:
    owners = _owners(fit)
    for array in owners.values():
        if id(array) in _known:
            origin, arrays = _known[id(array)]
            are_own = all(owners[name] is ref() for name, ref in arrays.items() if name in owners)
            return origin if are_own else None
    return None
