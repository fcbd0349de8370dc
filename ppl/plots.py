"""The installed ArviZ's plots, under the module name that PyMC gives them."""

from typing import Any

from ppl.arviz_names import from_arviz, plots, replacement
from ppl.spelling import hint


def __getattr__(name: str) -> Any:
    if (function := from_arviz(name)) is None:
        advice = "" if name.startswith("_") else replacement(name) or hint(name, plots())
        raise AttributeError(f"the installed ArviZ has no plot {name!r}{advice}", name=None)
    return function
