from . import (
    distributions as distributions, exceptions as exceptions, gp as gp, math as math,
    model as model, ode as ode, plots as plots, pytensorf as pytensorf, smc as smc,
    splines as splines, statespace as statespace, stats as stats,
)
from .approximations import callbacks as callbacks
from .approximations.advi import ADVI as ADVI, FullRankADVI as FullRankADVI
from .approximations.approximation import (
    Approximation as Approximation, sample_approx as sample_approx,
)
from .approximations.fit import fit as fit
from .approximations.optimum import find_MAP as find_MAP
from .bridge import from_pymc as from_pymc, patch_pymc as patch_pymc
from .calibration.calibrate import calibrate as calibrate
from .compat.backend import (
    config as config, dprint as dprint, function as function, map as map, shared as shared,
)
from .compat.optimizers import (
    adadelta as adadelta, adagrad as adagrad, adagrad_window as adagrad_window, adam as adam,
    adamax as adamax, momentum as momentum, nesterov_momentum as nesterov_momentum,
    rmsprop as rmsprop, sgd as sgd,
)
from .compat.priors import find_constrained_prior as find_constrained_prior
from .definition.minibatch import Minibatch as Minibatch
from .diagnosis.explain import explain as explain
from .discrete.steps import (
    BinaryGibbsMetropolis as BinaryGibbsMetropolis, BinaryMetropolis as BinaryMetropolis,
    CategoricalGibbsMetropolis as CategoricalGibbsMetropolis, CompoundStep as CompoundStep,
    DEMetropolis as DEMetropolis, DEMetropolisZ as DEMetropolisZ, Metropolis as Metropolis,
    Slice as Slice,
)
from .distributions import (
    AR as AR, AsymmetricLaplace as AsymmetricLaplace, Bernoulli as Bernoulli, Beta as Beta,
    BetaBinomial as BetaBinomial, Binomial as Binomial, CAR as CAR, Categorical as Categorical,
    Cauchy as Cauchy, Censored as Censored, ChiSquared as ChiSquared, Continuous as Continuous,
    CustomDist as CustomDist, DensityDist as DensityDist, DiracDelta as DiracDelta,
    Dirichlet as Dirichlet, DirichletMultinomial as DirichletMultinomial, Discrete as Discrete,
    DiscreteUniform as DiscreteUniform, DiscreteWeibull as DiscreteWeibull,
    Distribution as Distribution, EulerMaruyama as EulerMaruyama, ExGaussian as ExGaussian,
    Exponential as Exponential, Flat as Flat, GARCH11 as GARCH11, Gamma as Gamma,
    GaussianRandomWalk as GaussianRandomWalk, GenExtreme as GenExtreme, GenPareto as GenPareto,
    Geometric as Geometric, Gompertz as Gompertz, Gumbel as Gumbel,
    HalfCauchy as HalfCauchy, HalfFlat as HalfFlat, HalfNormal as HalfNormal,
    HalfStudentT as HalfStudentT, HiddenMarkov as HiddenMarkov, HurdleGamma as HurdleGamma,
    HurdleLogNormal as HurdleLogNormal, HurdleNegativeBinomial as HurdleNegativeBinomial,
    HurdlePoisson as HurdlePoisson, HyperGeometric as HyperGeometric, ICAR as ICAR,
    IntervalCensored as IntervalCensored,
    Interpolated as Interpolated, InverseGamma as InverseGamma, KroneckerNormal as KroneckerNormal,
    Kumaraswamy as Kumaraswamy, LKJCholeskyCov as LKJCholeskyCov, LKJCorr as LKJCorr,
    Laplace as Laplace, LinearGaussianStateSpace as LinearGaussianStateSpace,
    LogLogistic as LogLogistic,
    LogNormal as LogNormal, Logistic as Logistic, LogitNormal as LogitNormal,
    Lognormal as Lognormal, MatrixNormal as MatrixNormal, Mixture as Mixture, Moyal as Moyal,
    Multinomial as Multinomial, MvGaussianRandomWalk as MvGaussianRandomWalk, MvNormal as MvNormal,
    MvStudentT as MvStudentT, MvStudentTRandomWalk as MvStudentTRandomWalk,
    NegativeBinomial as NegativeBinomial, Normal as Normal, NormalMixture as NormalMixture,
    OrderedLogistic as OrderedLogistic, OrderedMultinomial as OrderedMultinomial,
    OrderedProbit as OrderedProbit, Pareto as Pareto, Poisson as Poisson, PolyaGamma as PolyaGamma,
    RandomWalk as RandomWalk, Rice as Rice, Simulator as Simulator,
    Skellam as Skellam, SkewNormal as SkewNormal, SkewStudentT as SkewStudentT,
    StickBreakingWeights as StickBreakingWeights, StudentT as StudentT, Triangular as Triangular,
    Truncated as Truncated, TruncatedNormal as TruncatedNormal, Tweedie as Tweedie,
    Uniform as Uniform,
    VonMises as VonMises, Wald as Wald, Weibull as Weibull, Wishart as Wishart,
    ZeroInflatedBinomial as ZeroInflatedBinomial,
    ZeroInflatedNegativeBinomial as ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson as ZeroInflatedPoisson, ZeroSumNormal as ZeroSumNormal, icdf as icdf,
    logccdf as logccdf, logcdf as logcdf, logp as logp, transforms as transforms,
)
from .exceptions import (
    CheckpointError as CheckpointError, ConvergenceWarning as ConvergenceWarning,
    DiscreteStepWarning as DiscreteStepWarning, ImputationWarning as ImputationWarning,
    SamplingError as SamplingError, TranslationError as TranslationError,
    WorkerError as WorkerError,
)
from .many.sample import sample_many as sample_many
from .marginal_likelihood.estimate import evidence as evidence
from .math import (
    expand_packed_triangular as expand_packed_triangular, floatX as floatX, grad as grad,
    ifelse as ifelse, invlogit as invlogit, invprobit as invprobit, logaddexp as logaddexp,
    logit as logit, logsumexp as logsumexp, probit as probit, scan as scan, until as until,
)
from .model import (
    Data as Data, Deterministic as Deterministic, Model as Model, Potential as Potential,
    modelcontext as modelcontext, set_data as set_data,
)
from .model.interventions import do as do
from .model.observing import observe as observe
from .model.picture import model_to_graphviz as model_to_graphviz
from .prediction.pointwise import (
    compute_deterministics as compute_deterministics,
    compute_log_likelihood as compute_log_likelihood, compute_log_prior as compute_log_prior,
)
from .prediction.predictive import (
    draw as draw, sample_posterior_predictive as sample_posterior_predictive,
    sample_prior_predictive as sample_prior_predictive,
)
from .pytensorf import compile as compile
from .sampling.sample import sample as sample
from .sampling.settings import HMC as HMC, HamiltonianMC as HamiltonianMC, NUTS as NUTS
from .smc.sampling import sample_smc as sample_smc
from .storage import load as load, save as save
from .validation.cross_validation import cross_validate as cross_validate

__version__: str
