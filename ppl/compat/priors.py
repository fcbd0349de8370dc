"""Choosing a prior by the mass that it puts in an interval."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.distributions.density import logcdf
from ppl.errors import user_stacklevel
from ppl_core.graph.evaluate import Evaluator
from ppl_core.graph.variables import variable

_TOLERANCE = 0.01


def find_constrained_prior(
    distribution: Any,
    lower: float,
    upper: float,
    init_guess: Mapping[str, float],
    mass: float = 0.95,
    fixed_params: Mapping[str, float] | None = None,
    mass_below_lower: float | None = None,
) -> dict[str, float]:
    """Return parameters with which a family has `mass` between `lower` and `upper`.

    `init_guess` names the parameters to choose. As far as they can, they also put
    `mass_below_lower` under the interval: by default half of what is left.
    """
    from scipy import optimize

    below = (1 - mass) / 2 if mass_below_lower is None else mass_below_lower
    if not (lower < upper and 0 < mass < 1 and 0 <= below <= 1 - mass):
        raise ValueError("it needs `lower < upper`, and masses that are shares of 1")
    fixed = dict(fixed_params or {})
    distribution.dist(**init_guess, **fixed)  # Raises if the guess is no member of the family.
    unknowns = {name: variable(name) for name in init_guess}
    tails = Evaluator(
        [logcdf(distribution.dist(**unknowns, **fixed), [lower, upper])], list(unknowns.values())
    )

    def errors(values: np.ndarray) -> np.ndarray:
        under_lower, under_upper = np.exp(tails(*values)[0])
        # The mass inside comes first, for a family that cannot meet both demands.
        return np.array([under_upper - under_lower - mass, _TOLERANCE * (under_lower - below)])

    guess = np.array(list(init_guess.values()), float)
    found = optimize.least_squares(errors, guess, x_scale="jac", gtol=1e-14, max_nfev=2000)
    if not abs(found.fun[0]) <= _TOLERANCE:
        warnings.warn(
            f"the best {distribution.__name__} found has {mass + found.fun[0]:.0%} of its mass in "
            f"the interval, not {mass:.0%}: try another `init_guess`",
            stacklevel=user_stacklevel(),
        )
    return dict(zip(init_guess, found.x.tolist(), strict=True)) | fixed
