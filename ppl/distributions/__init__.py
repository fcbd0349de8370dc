"""Probability distributions, and the transforms of their supports."""

from ppl.distributions import compound, continuous, discrete, multivariate, timeseries, transforms
from ppl.distributions.base import Continuous, Discrete, Distribution
from ppl.distributions.compound import *  # noqa: F403
from ppl.distributions.continuous import *  # noqa: F403
from ppl.distributions.discrete import *  # noqa: F403
from ppl.distributions.multivariate import *  # noqa: F403
from ppl.distributions.timeseries import *  # noqa: F403

__all__ = ["Continuous", "Discrete", "Distribution", "transforms"]
__all__ += compound.__all__
__all__ += continuous.__all__
__all__ += discrete.__all__
__all__ += multivariate.__all__
__all__ += timeseries.__all__
