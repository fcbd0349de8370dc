from .counts import (
    DirichletMultinomial as DirichletMultinomial, Multinomial as Multinomial,
    OrderedMultinomial as OrderedMultinomial,
)
from .covariance import LKJCholeskyCov as LKJCholeskyCov, LKJCorr as LKJCorr, Wishart as Wishart
from .kronecker import KroneckerNormal as KroneckerNormal
from .normal import (
    MatrixNormal as MatrixNormal, MvNormal as MvNormal, MvStudentT as MvStudentT,
    ZeroSumNormal as ZeroSumNormal,
)
from .spatial import CAR as CAR, ICAR as ICAR
from .weights import Dirichlet as Dirichlet, StickBreakingWeights as StickBreakingWeights
