"""The stack of `with Model():` blocks, one for each thread."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ppl.model.core import Model


class _Stack(threading.local):
    def __init__(self) -> None:
        self.models: list[Model] = []


stack = _Stack()


def modelcontext(model: Model | None = None) -> Model:
    """Return `model`, or else the model of the innermost `with` block."""
    from ppl.model.core import Model

    if model is None:
        if not stack.models:
            raise TypeError(
                "there is no model context: work inside a `with ppl.Model():` block or pass "
                "`model=`; `.dist()` makes a distribution outside any model"
            )
        return stack.models[-1]
    if not isinstance(model, Model):
        raise TypeError(f"expected a ppl.Model, not {type(model).__name__}")
    return model
