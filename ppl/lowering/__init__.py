"""From a model to the terms of its log density, over one unconstrained position."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
