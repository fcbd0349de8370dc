from .base import (
    Add as Add, BaseCovariance as BaseCovariance, Constant as Constant, Covariance as Covariance,
    Exponentiated as Exponentiated, Kron as Kron, Prod as Prod, WhiteNoise as WhiteNoise,
)
from .nonstationary import (
    Coregion as Coregion, Gibbs as Gibbs, Linear as Linear, Polynomial as Polynomial,
    ScaledCov as ScaledCov, WarpedInput as WarpedInput,
)
from .periodic import Circular as Circular, Periodic as Periodic, WrappedPeriodic as WrappedPeriodic
from .stationary import (
    Cosine as Cosine, ExpQuad as ExpQuad, Exponential as Exponential, Matern12 as Matern12,
    Matern32 as Matern32, Matern52 as Matern52, RatQuad as RatQuad, Stationary as Stationary,
)
