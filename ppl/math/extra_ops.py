"""Array utilities, as in `pytensor.tensor.extra_ops`."""

from ppl.math._aliases import to_one_hot
from ppl.math._missing import explainer
from ppl_core.tensor import (
    bincount,
    broadcast_arrays,
    broadcast_shape,
    broadcast_to,
    compress,
    cumprod,
    cumsum,
    diff,
    fill_diagonal,
    geomspace,
    linspace,
    logspace,
    ravel_multi_index,
    repeat,
    searchsorted,
    squeeze,
    unique,
    unravel_index,
)

__all__ = [
    "bincount", "broadcast_arrays", "broadcast_shape", "broadcast_to", "compress", "cumprod",
    "cumsum", "diff", "fill_diagonal", "geomspace", "linspace", "logspace", "ravel_multi_index",
    "repeat", "searchsorted", "squeeze", "to_one_hot", "unique", "unravel_index",
]  # fmt: skip

__getattr__ = explainer(__name__)
