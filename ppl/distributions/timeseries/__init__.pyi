from .markov import HiddenMarkov as HiddenMarkov
from .recursions import AR as AR, EulerMaruyama as EulerMaruyama, GARCH11 as GARCH11
from .walks import (
    GaussianRandomWalk as GaussianRandomWalk, MvGaussianRandomWalk as MvGaussianRandomWalk,
    MvStudentTRandomWalk as MvStudentTRandomWalk, RandomWalk as RandomWalk,
)
