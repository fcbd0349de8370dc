"""Bayesian models in PyMC's language, sampled on fused native kernels."""

import lazy_loader as _lazy_loader

from ppl import absent as _absent
from ppl import hooks as _hooks
from ppl_core import __version__ as __version__

_find, __dir__, _names = _lazy_loader.attach_stub(__name__, __file__)
__getattr__ = _absent.with_advice(_find, _names)
__all__ = [name for name in _names if name not in ("compile", "map")]  # which would hide Python's

_hooks.install()
