"""Families of series in time."""

from ppl.distributions.timeseries.recursions import AR, GARCH11, EulerMaruyama
from ppl.distributions.timeseries.walks import (
    GaussianRandomWalk,
    MvGaussianRandomWalk,
    MvStudentTRandomWalk,
    RandomWalk,
)

__all__ = [
    "AR",
    "GARCH11",
    "EulerMaruyama",
    "GaussianRandomWalk",
    "MvGaussianRandomWalk",
    "MvStudentTRandomWalk",
    "RandomWalk",
]
