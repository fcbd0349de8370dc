"""Continuous unknowns that the sampler need not see: integrated out, and drawn for each draw."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
