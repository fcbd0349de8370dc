"""Results that compute `log_likelihood` and `log_prior` when these are first asked for.

ArviZ asks for them as attributes. Until then they are no groups of the result, so they cost no time
or memory, and nothing that walks or saves the groups computes them.
"""

from __future__ import annotations

import copy
import functools
import warnings
from typing import Any

from ppl import prediction
from ppl.errors import user_stacklevel
from ppl.results import container
from ppl.sampling.origins import note_origin, origin_of

_GROUPS = ("log_likelihood", "log_prior")


def _add_group(fit: Any, name: str) -> None:
    if (origin := origin_of(fit)) is None:
        return
    compute = getattr(prediction.pointwise, f"compute_{name}")
    try:
        compute(fit, model=origin.model)
    except (ValueError, NotImplementedError, MemoryError) as reason:
        # `hasattr` must not raise, and would hide the reason if it were in an AttributeError.
        warnings.warn(f"the result has no {name}: {reason}", stacklevel=user_stacklevel())


@functools.cache
def _completing(base: Any) -> type:
    def __getattr__(self: Any, name: str) -> Any:
        if name in _GROUPS:
            if container.group_of(self, name) is None:
                _add_group(self, name)
            if container.group_of(self, name) is not None:
                return self[name]
        return getattr(base, "__getattr__", object.__getattribute__)(self, name)

    def __reduce_ex__(self: Any, protocol: int) -> tuple[Any, ...]:
        """A pickle holds the plain container, and opens without ppl."""
        return object.__new__, (base,), self.__getstate__()

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        """ArviZ 0.23 makes one of a result before it selects draws, or compares models."""
        if hasattr(base, "__deepcopy__"):
            new = base.__deepcopy__(self, memo)
        else:
            new = object.__new__(type(self))
            vars(new).update(copy.deepcopy(vars(self), memo))
        if (origin := origin_of(self)) is not None:
            note_origin(new, origin)
        return new

    members = {x.__name__: x for x in (__getattr__, __reduce_ex__, __deepcopy__)}
    return type(base)(base.__name__, (base,), members | {"__slots__": (), "__module__": __name__})


def complete_on_demand(fit: Any) -> None:
    fit.__class__ = _completing(fit.__class__)
