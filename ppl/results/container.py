"""The two containers: `DataTree` for ArviZ 1.x, and `InferenceData` before it."""

from __future__ import annotations

import _imp
import contextlib
import datetime
import functools
import gc
import sys
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from ppl.results.datasets import tree_of
from ppl_core import __version__


@functools.cache
def uses_trees() -> bool:
    from importlib.metadata import version

    return not version("arviz").startswith("0.")


def _import_libraries() -> None:
    collects = gc.isenabled()
    gc.disable()  # Imports make many objects and no garbage.
    try:
        with contextlib.suppress(Exception):  # it is raised again where the result is built
            import xarray  # noqa: F401

            if not uses_trees():
                import arviz  # noqa: F401
    finally:
        if collects:
            gc.enable()


@contextlib.contextmanager
def importing_meanwhile() -> Iterator[None]:
    """Import what a result needs while the block waits for a compiler or for native code."""
    if "xarray" in sys.modules and (uses_trees() or "arviz" in sys.modules):
        yield
        return
    thread = threading.Thread(target=_import_libraries, name="ppl-imports")
    thread.start()
    try:
        yield
    except KeyboardInterrupt:
        # Ctrl-C inside an import of this thread's can leave it holding CPython's import lock,
        # for which the other thread would wait for ever.
        with contextlib.suppress(RuntimeError):  # raised if it is not held
            _imp.release_lock()
        raise
    thread.join()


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
        return tree_of(groups)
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
