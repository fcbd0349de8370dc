from . import pointwise as pointwise, predictive as predictive
