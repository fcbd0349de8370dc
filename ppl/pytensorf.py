"""Helpers that models import from PyMC's module of this name."""

from __future__ import annotations

from typing import Any

from ppl.math import floatX
from ppl_core.function import function as compile

__all__ = ["collect_default_updates", "compile", "floatX"]


def collect_default_updates(outputs: Any = None, **_graph: Any) -> dict[Any, Any]:
    """Return no updates: a random variable in a `scan` step needs none to be drawn anew."""
    return {}
