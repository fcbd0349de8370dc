"""Probability distributions, and the transforms of their supports.

Each kind of family is imported when it is first asked for, so that a fit waits for no other.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ppl.distributions import transforms as transforms
from ppl.distributions.base import Continuous, Discrete, Distribution

if TYPE_CHECKING:
    from ppl.distributions.compound import *  # noqa: F403
    from ppl.distributions.continuous import *  # noqa: F403
    from ppl.distributions.discrete import *  # noqa: F403
    from ppl.distributions.multivariate import *  # noqa: F403
    from ppl.distributions.timeseries import *  # noqa: F403

_KINDS = ("continuous", "discrete", "multivariate", "compound", "timeseries")
_BASES = {x.__name__: x for x in (Continuous, Discrete, Distribution)}


def _family(name: str) -> Any:
    """Return the class of this name, or None."""
    if name in _BASES or not name[:1].isupper():
        return _BASES.get(name)
    modules = (import_module(f"{__name__}.{kind}") for kind in _KINDS)
    return next((getattr(module, name) for module in modules if name in module.__all__), None)


def __dir__() -> list[str]:
    families = [name for kind in _KINDS for name in import_module(f"{__name__}.{kind}").__all__]
    return [*_BASES, *families, "transforms"]


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if name in (*_KINDS, "dist_math"):
        return import_module(f"{__name__}.{name}")
    if (family := _family(name)) is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return family
