"""A model and its fit in one file, which holds no code. `docs/saving.md` describes the format."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
