"""The model's side of a checkpoint: what makes two runs the same, and reading one back."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
