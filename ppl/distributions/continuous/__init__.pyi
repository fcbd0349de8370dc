from .beta import Beta as Beta, Kumaraswamy as Kumaraswamy
from .circular import Rice as Rice, VonMises as VonMises
from .extremes import Gumbel as Gumbel, Moyal as Moyal, Pareto as Pareto, Weibull as Weibull
from .gamma import (
    ChiSquared as ChiSquared, Exponential as Exponential, Gamma as Gamma,
    InverseGamma as InverseGamma,
)
from .generalised import GenExtreme as GenExtreme, GenPareto as GenPareto
from .interpolated import Interpolated as Interpolated
from .laplace import (
    AsymmetricLaplace as AsymmetricLaplace, Laplace as Laplace, Logistic as Logistic,
)
from .lifetimes import Gompertz as Gompertz, LogLogistic as LogLogistic
from .normal import (
    HalfNormal as HalfNormal, LogNormal as LogNormal, LogitNormal as LogitNormal,
    Lognormal as Lognormal, Normal as Normal,
)
from .polya_gamma import PolyaGamma as PolyaGamma
from .skewed import ExGaussian as ExGaussian, SkewNormal as SkewNormal, Wald as Wald
from .student import (
    Cauchy as Cauchy, HalfCauchy as HalfCauchy, HalfStudentT as HalfStudentT,
    SkewStudentT as SkewStudentT, StudentT as StudentT,
)
from .truncated_normal import TruncatedNormal as TruncatedNormal
from .tweedie import Tweedie as Tweedie
from .uniform import (
    Flat as Flat, HalfFlat as HalfFlat, Triangular as Triangular, Uniform as Uniform,
)
