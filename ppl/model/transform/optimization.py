"""What PyMC needs to make a model fast."""

from typing import Any

from ppl.model.core import Model


def freeze_dims_and_data(model: Model, dims: Any = None, data: Any = None) -> Model:
    """Return a copy, which changes to `model` leave alone. Every kernel is specialised anyway."""
    return model.copy()
