"""New models from old, under the module names that PyMC gives them."""

from ppl.model.transform import conditioning, optimization
from ppl.model.transform.conditioning import do, observe
from ppl.model.transform.optimization import freeze_dims_and_data

__all__ = ["conditioning", "do", "freeze_dims_and_data", "observe", "optimization"]
