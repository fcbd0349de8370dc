"""Families of whole numbers."""

from ppl.distributions.discrete.categorical import Categorical
from ppl.distributions.discrete.counts import DiscreteWeibull, Geometric, NegativeBinomial, Poisson
from ppl.distributions.discrete.ordered import OrderedLogistic, OrderedProbit
from ppl.distributions.discrete.trials import Bernoulli, BetaBinomial, Binomial, HyperGeometric
from ppl.distributions.discrete.uniform import DiracDelta, DiscreteUniform

__all__ = [
    "Bernoulli",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "DiracDelta",
    "DiscreteUniform",
    "DiscreteWeibull",
    "Geometric",
    "HyperGeometric",
    "NegativeBinomial",
    "OrderedLogistic",
    "OrderedProbit",
    "Poisson",
]
