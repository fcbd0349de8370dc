"""The op table: every primitive, with its shape, NumPy, gradient, batching and C rules.

These take nodes or Python numbers, and axes counted from 0. `ppl_core.tensor` puts NumPy's
conveniences on top.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
