"""PyMC's optimisers, as names. ADVI sets its own steps, and warns that it ignores them."""

from __future__ import annotations

from typing import Any


def _optimizer(**settings: Any) -> Any:
    """Stand for an `obj_optimizer`, whatever its settings."""
    return _optimizer


adadelta = adagrad = adagrad_window = adam = adamax = _optimizer
momentum = nesterov_momentum = rmsprop = sgd = _optimizer
