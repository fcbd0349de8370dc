"""The parts of a `LinearGaussianStateSpace`, which `+` combines."""

from ppl.distributions.statespace.parts import (
    ar_from_partial,
    arma,
    level,
    regression,
    season,
    trend,
)

__all__ = ["ar_from_partial", "arma", "level", "regression", "season", "trend"]
