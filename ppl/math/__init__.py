"""Functions on tensors, under the names of both `pymc.math` and `pytensor.tensor`."""

from ppl.math import (
    _aliases,
    _inputs,
    _missing,
    _pymc,
    extra_ops,
    linalg,
    nlinalg,
    signal,
    slinalg,
    special,
)
from ppl.math._aliases import *  # noqa: F403
from ppl.math._inputs import *  # noqa: F403
from ppl.math._pymc import *  # noqa: F403
from ppl_core.function import grad
from ppl_core.tensor import *  # noqa: F403
from ppl_core.tensor import __all__ as _core_names
from ppl_core.tensor.derivatives import hessian, jacobian

__all__ = [
    "extra_ops",
    "grad",
    "hessian",
    "jacobian",
    "linalg",
    "nlinalg",
    "signal",
    "slinalg",
    "special",
]
__all__ += _core_names
__all__ += _aliases.__all__
__all__ += _inputs.__all__
__all__ += _pymc.__all__

__getattr__ = _missing.explainer(__name__)
