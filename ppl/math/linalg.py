"""Linear algebra, as in `pytensor.tensor.linalg`."""

from ppl.math._aliases import matrix_inverse
from ppl.math._missing import explainer
from ppl_core.tensor import linalg as _core
from ppl_core.tensor.linalg import *  # noqa: F403

__all__ = ["matrix_inverse"]
__all__ += _core.__all__

__getattr__ = explainer(__name__)
