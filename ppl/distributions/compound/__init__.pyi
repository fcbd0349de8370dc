from .censored import Censored as Censored
from .custom import CustomDist as CustomDist, DensityDist as DensityDist
from .interval import IntervalCensored as IntervalCensored
from .mixture import Mixture as Mixture, NormalMixture as NormalMixture
from .simulator import Simulator as Simulator
from .truncated import Truncated as Truncated
from .zeros import (
    HurdleGamma as HurdleGamma, HurdleLogNormal as HurdleLogNormal,
    HurdleNegativeBinomial as HurdleNegativeBinomial, HurdlePoisson as HurdlePoisson,
    ZeroInflatedBinomial as ZeroInflatedBinomial,
    ZeroInflatedNegativeBinomial as ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson as ZeroInflatedPoisson,
)
