"""Tensors to kernels. Nothing here is public: `ppl` re-exports what users may rely on."""

from ppl_core import ops

__all__ = ["ops"]
