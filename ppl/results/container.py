"""The two containers: `DataTree` for ArviZ 1.x, and `InferenceData` before it."""

from __future__ import annotations

import contextlib
import datetime
import functools
import gc
import importlib
from collections.abc import Iterator, Mapping
from typing import Any

from ppl_core import __version__

_FROZEN_AT_START = 1000
"""Python 3.12 begins with a few hundred frozen objects of its own."""


@functools.cache
def uses_trees() -> bool:
    from importlib.metadata import version  # which is as slow to import as a large library

    return not version("arviz").startswith("0.")


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Keep the garbage collector off what an import makes, which lives for good."""
    if not gc.isenabled() or gc.get_freeze_count() > _FROZEN_AT_START:  # the program has its plans
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # into the oldest generation, with no walk over them
        gc.enable()


@functools.cache
def import_libraries() -> None:
    """Import what a result needs, which takes a while, so do it while a compiler is at work."""
    with _without_collections():  # which would take a sixth of the time
        importlib.import_module("xarray" if uses_trees() else "arviz")


def attributes(*sample_dims: str) -> dict[str, Any]:
    attrs: dict[str, Any] = {
        "created_at": datetime.datetime.now(datetime.UTC).isoformat(),
        "inference_library": "ppl",
        "inference_library_version": __version__,
    }
    return attrs | {"sample_dims": list(sample_dims)} if sample_dims else attrs


def pack(groups: Mapping[str, Any]) -> Any:
    """Put the datasets that hold anything into the installed ArviZ's container."""
    groups = {name: dataset for name, dataset in groups.items() if len(dataset)}
    if uses_trees():
        import xarray

        return xarray.DataTree.from_dict(groups)
    import arviz

    return arviz.InferenceData(**groups)


def is_container(result: Any) -> bool:
    return hasattr(type(result), "groups")


def group_of(result: Any, name: str) -> Any:
    """Return a group of either container as a `Dataset`, or None."""
    if hasattr(type(result), "children"):
        return result[name].to_dataset() if name in result.children else None
    return result[name] if is_container(result) and name in result.groups() else None


def set_group(result: Any, name: str, dataset: Any) -> None:
    """Add a group to either container, or replace it."""
    if hasattr(type(result), "children"):
        result[name] = dataset
    elif name in result.groups():
        setattr(result, name, dataset)
    else:
        result.add_groups({name: dataset})
