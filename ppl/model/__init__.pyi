from . import fgraph as fgraph, transform as transform
from .core import (
    Data as Data, Deterministic as Deterministic, Model as Model, Potential as Potential,
    modelcontext as modelcontext, set_data as set_data,
)
