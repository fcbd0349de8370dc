"""Models: their variables, data, dimensions and log density."""

from importlib import import_module
from typing import Any

from ppl.model.context import modelcontext
from ppl.model.core import Model
from ppl.model.data import ConstantData, Data, MutableData, set_data
from ppl.model.variables import Deterministic, Potential

__all__ = [
    "ConstantData",
    "Data",
    "Deterministic",
    "Model",
    "MutableData",
    "Potential",
    "modelcontext",
    "set_data",
]


def __getattr__(name: str) -> Any:
    if name in ("fgraph", "transform"):
        return import_module(f"ppl.model.{name}")
    raise AttributeError(f"module 'ppl.model' has no attribute {name!r}")
