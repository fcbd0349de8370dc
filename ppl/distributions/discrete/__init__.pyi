from .categorical import Categorical as Categorical
from .counts import (
    DiscreteWeibull as DiscreteWeibull, Geometric as Geometric,
    NegativeBinomial as NegativeBinomial, Poisson as Poisson,
)
from .ordered import OrderedLogistic as OrderedLogistic, OrderedProbit as OrderedProbit
from .skellam import Skellam as Skellam
from .trials import (
    Bernoulli as Bernoulli, BetaBinomial as BetaBinomial, Binomial as Binomial,
    HyperGeometric as HyperGeometric,
)
from .uniform import DiracDelta as DiracDelta, DiscreteUniform as DiscreteUniform
