from . import kernels as kernels
from .kernels import IMH as IMH, MH as MH
from .results import modes as modes
from .sampling import sample_smc as sample_smc
