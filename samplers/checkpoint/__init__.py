"""Runs on disk, which survive a kill at any instant. docs/checkpoints.md gives the format."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
