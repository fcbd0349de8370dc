from . import (
    compound as compound, continuous as continuous, discrete as discrete, dist_math as dist_math,
    multivariate as multivariate, timeseries as timeseries, transforms as transforms,
)
from .base import Continuous as Continuous, Discrete as Discrete, Distribution as Distribution
from .compound import (
    Censored as Censored, CustomDist as CustomDist, DensityDist as DensityDist,
    HurdleGamma as HurdleGamma, HurdleLogNormal as HurdleLogNormal,
    HurdleNegativeBinomial as HurdleNegativeBinomial, HurdlePoisson as HurdlePoisson,
    IntervalCensored as IntervalCensored,
    Mixture as Mixture, NormalMixture as NormalMixture, Simulator as Simulator,
    Truncated as Truncated,
    ZeroInflatedBinomial as ZeroInflatedBinomial,
    ZeroInflatedNegativeBinomial as ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson as ZeroInflatedPoisson,
)
from .continuous import (
    AsymmetricLaplace as AsymmetricLaplace, Beta as Beta, Cauchy as Cauchy,
    ChiSquared as ChiSquared, ExGaussian as ExGaussian, Exponential as Exponential, Flat as Flat,
    Gamma as Gamma, GenExtreme as GenExtreme, GenPareto as GenPareto, Gompertz as Gompertz,
    Gumbel as Gumbel, HalfCauchy as HalfCauchy, HalfFlat as HalfFlat, HalfNormal as HalfNormal,
    HalfStudentT as HalfStudentT, Interpolated as Interpolated, InverseGamma as InverseGamma,
    Kumaraswamy as Kumaraswamy, Laplace as Laplace, LogLogistic as LogLogistic,
    LogNormal as LogNormal, Logistic as Logistic, LogitNormal as LogitNormal,
    Lognormal as Lognormal, Moyal as Moyal, Normal as Normal, Pareto as Pareto,
    PolyaGamma as PolyaGamma, Rice as Rice, SkewNormal as SkewNormal, SkewStudentT as SkewStudentT,
    StudentT as StudentT, Triangular as Triangular, TruncatedNormal as TruncatedNormal,
    Tweedie as Tweedie, Uniform as Uniform, VonMises as VonMises, Wald as Wald, Weibull as Weibull,
)
from .density import icdf as icdf
from .discrete import (
    Bernoulli as Bernoulli, BetaBinomial as BetaBinomial, Binomial as Binomial,
    Categorical as Categorical, DiracDelta as DiracDelta, DiscreteUniform as DiscreteUniform,
    DiscreteWeibull as DiscreteWeibull, Geometric as Geometric, HyperGeometric as HyperGeometric,
    NegativeBinomial as NegativeBinomial, OrderedLogistic as OrderedLogistic,
    OrderedProbit as OrderedProbit, Poisson as Poisson, Skellam as Skellam,
)
from .expressions import logccdf as logccdf, logcdf as logcdf, logp as logp
from .multivariate import (
    CAR as CAR, Dirichlet as Dirichlet, DirichletMultinomial as DirichletMultinomial, ICAR as ICAR,
    KroneckerNormal as KroneckerNormal, LKJCholeskyCov as LKJCholeskyCov, LKJCorr as LKJCorr,
    MatrixNormal as MatrixNormal, Multinomial as Multinomial, MvNormal as MvNormal,
    MvStudentT as MvStudentT, OrderedMultinomial as OrderedMultinomial,
    StickBreakingWeights as StickBreakingWeights, Wishart as Wishart,
    ZeroSumNormal as ZeroSumNormal,
)
from .statespace.family import LinearGaussianStateSpace as LinearGaussianStateSpace
from .timeseries import (
    AR as AR, EulerMaruyama as EulerMaruyama, GARCH11 as GARCH11,
    GaussianRandomWalk as GaussianRandomWalk, HiddenMarkov as HiddenMarkov,
    MvGaussianRandomWalk as MvGaussianRandomWalk, MvStudentTRandomWalk as MvStudentTRandomWalk,
    RandomWalk as RandomWalk,
)
