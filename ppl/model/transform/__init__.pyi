from . import conditioning as conditioning, optimization as optimization
from .conditioning import (
    change_value_transforms as change_value_transforms, do as do, observe as observe,
    remove_value_transforms as remove_value_transforms,
)
from .optimization import freeze_dims_and_data as freeze_dims_and_data
