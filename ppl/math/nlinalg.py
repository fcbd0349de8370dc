"""An older name of `ppl.math.linalg`."""

from ppl.math._missing import explainer
from ppl.math.linalg import *  # noqa: F403
from ppl.math.linalg import __all__ as __all__

__getattr__ = explainer(__name__)
