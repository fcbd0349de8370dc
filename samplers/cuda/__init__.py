"""The sampler on an NVIDIA GPU. Its NUTS and warm-up are the C source that the CPU runs."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
