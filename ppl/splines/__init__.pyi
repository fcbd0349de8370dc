from .bases import at as at, basis as basis, knots_of as knots_of
from .smooths import smooth as smooth
