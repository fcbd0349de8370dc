"""Families made from other distributions."""

from ppl.distributions.compound.censored import Censored
from ppl.distributions.compound.custom import CustomDist, DensityDist
from ppl.distributions.compound.mixture import Mixture, NormalMixture
from ppl.distributions.compound.truncated import Truncated
from ppl.distributions.compound.zeros import (
    HurdleGamma,
    HurdleLogNormal,
    HurdleNegativeBinomial,
    HurdlePoisson,
    ZeroInflatedBinomial,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)

__all__ = [
    "Censored",
    "CustomDist",
    "DensityDist",
    "HurdleGamma",
    "HurdleLogNormal",
    "HurdleNegativeBinomial",
    "HurdlePoisson",
    "Mixture",
    "NormalMixture",
    "Truncated",
    "ZeroInflatedBinomial",
    "ZeroInflatedNegativeBinomial",
    "ZeroInflatedPoisson",
]
