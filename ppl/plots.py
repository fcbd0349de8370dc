"""The installed ArviZ's plots, under the module name that PyMC gives them."""

from typing import Any

from ppl.arviz_names import from_arviz


def __getattr__(name: str) -> Any:
    if (function := from_arviz(name)) is None:
        raise AttributeError(f"the installed ArviZ has no plot {name!r}")
    return function
