"""B-spline bases and penalised smooths, which keep the knots of their fit."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
