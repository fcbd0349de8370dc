"""Tensors to kernels. Nothing here is public: `ppl` re-exports what users may rely on."""

# Ops are pickled by name, so the table must be whole.
from ppl_core.ops import callback, cumulative, indexing, ordering, special, spectral  # noqa: F401
from ppl_core.tensor import operators

__version__ = "0.2.0.dev0"

operators.install()
