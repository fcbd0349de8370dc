"""Minibatches, which ppl has no use for."""

from __future__ import annotations

from typing import Any

from ppl.options import warn_ignored
from ppl_core.tensor import as_tensor


def Minibatch(variable: Any, *variables: Any, batch_size: int) -> Any:
    """Return the data whole: ppl fits all the rows, which is what minibatches approximate."""
    warn_ignored("Minibatch")
    tensors = tuple([as_tensor(x) for x in (variable, *variables)])
    return tensors if variables else tensors[0]
