"""Maps from a variable's support to unconstrained numbers, where the sampler moves.

`forward` goes from the variable to the unconstrained value and `backward` returns. `log_jac_det`
is the log of the determinant of `backward`'s Jacobian, at an unconstrained value.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
