"""New models from old, under the module names that PyMC gives them."""

from ppl.model.transform import conditioning, optimization
from ppl.model.transform.conditioning import (
    change_value_transforms,
    do,
    observe,
    remove_value_transforms,
)
from ppl.model.transform.optimization import freeze_dims_and_data

__all__ = [
    "change_value_transforms",
    "conditioning",
    "do",
    "freeze_dims_and_data",
    "observe",
    "optimization",
    "remove_value_transforms",
]
