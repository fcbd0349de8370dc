"""Tensors to kernels. Nothing here is public: `ppl` re-exports what users may rely on."""

from ppl_core import ops

__version__ = "0.2.0.dev0"
__all__ = ["ops"]
