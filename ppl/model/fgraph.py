"""Copying a model, under the module name that PyMC gives it."""

from ppl.model.core import Model


def clone_model(model: Model) -> Model:
    """Return a model like this one, with variables, data and dimensions of its own."""
    return model.copy()
