"""Models: their variables, data, dimensions and log density."""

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
