"""NumPy's and PyTensor's conveniences, as compositions of the primitive ops."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
