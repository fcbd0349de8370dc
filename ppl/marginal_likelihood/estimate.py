"""`evidence`: a fit in, its log marginal likelihood out."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ppl.definition.entries import Free
from ppl.errors import ConvergenceWarning, SamplingError, user_stacklevel
from ppl.marginal_likelihood import normalisers
from ppl.marginal_likelihood.mass import Mass, log_mass
from ppl.model.core import Model
from ppl.planning.improper import refuse_improper
from ppl.sampling.replay import model_of, seed_after
from ppl.sampling.sample import sample

_PRIOR_DRAWS = 2500
_SURE = 4
"""Standard errors within which a user's density counts as normalised."""


class LogEvidence(float):
    """A log marginal likelihood, with its Monte Carlo standard `error`.

    `doubts` says in words why not to trust them, and is empty if nothing speaks against them.
    """

    error: float
    doubts: tuple[str, ...]

    def __new__(cls, value: float, error: float = 0.0, doubts: tuple[str, ...] = ()) -> Self:
        self = super().__new__(cls, value)
        self.error, self.doubts = error, doubts
        return self

    def __repr__(self) -> str:
        digits = int(np.clip(1 - np.floor(np.log10(self.error or 1e-6)), 0, 6))
        text = f"log evidence {self:.{digits}f} ± {self.error:.{digits}f}"
        return text + (f" (not to be trusted: {'; '.join(self.doubts)})" if self.doubts else "")


def _prior_mass(model: Model, potentials: list[str], rng: np.random.Generator, bar: bool) -> Mass:
    """Measure it by a second bridge, unless each prior is known to be normalised."""
    cut = [*normalisers.cut_priors(model), *potentials]
    free = [entry for entry in model.written.values() if isinstance(entry, Free)]
    names = cut + [entry.name for entry in free if normalisers.is_users(entry)]
    if not names:
        return Mass(0.0, 0.0)
    prior = normalisers.prior_model(model, names)
    how: dict[str, Any] = {"compute_convergence_checks": False, "quiet": True, "target_accept": 0.9}
    try:
        with warnings.catch_warnings(action="ignore"):
            fit = sample(_PRIOR_DRAWS, model=prior, random_seed=rng, **how)
        if fit["posterior"].sizes.get("draw") != _PRIOR_DRAWS:
            raise KeyboardInterrupt
        mass = log_mass(prior, fit, rng, bar)
    except (SamplingError, ValueError) as error:
        mass = Mass(math.nan, math.inf, (str(error),))
    if mass.is_unsettled or not math.isfinite(mass.error):
        raise ValueError(
            f"the prior of {names} has no mass that could be measured, and may be improper. In "
            f"draws from it alone, {mass.doubts[0]}"
        )
    log = mass.log + normalisers.omitted_constant(prior)
    if not cut and not mass.doubts and abs(log) < _SURE * mass.error:
        return Mass(0.0, 0.0)
    return Mass(log, mass.error, tuple(f"in the prior of {names}, {x}" for x in mass.doubts))


def evidence(
    fit: Any,
    *,
    model: Model | None = None,
    potentials: str | Mapping[str, str] | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> LogEvidence:
    """Estimate the log marginal likelihood of a fit's model, by bridge sampling.

    The result is a float, with its standard error as `error`. A `ConvergenceWarning` says when it
    cannot be trusted. Improper priors are refused, and those that a transform cuts are normalised.

    Parameters
    ----------
    fit
        The result of `sample`, with all free variables.
    model
        By default that of the `with` block, or else the one that the fit was made from.
    potentials
        Whether they are part of the "likelihood" or of the "prior": for all, or a dict by name.
    random_seed
        Of the proposals. By default the result depends on the fit alone.
    """
    model = model_of(fit, model, "the evidence")
    refuse_improper(model, "the data have no marginal likelihood")
    in_prior = normalisers.prior_potentials(model, potentials)
    constant = normalisers.omitted_constant(model)
    rng = np.random.default_rng(seed_after(fit, random_seed))
    prior = _prior_mass(model, in_prior, rng, bool(progressbar))
    joint = log_mass(model, fit, rng, bool(progressbar))
    doubts = joint.doubts + prior.doubts
    if doubts:
        message = f"the evidence cannot be trusted: {'; '.join(doubts)}"
        warnings.warn(message, ConvergenceWarning, stacklevel=user_stacklevel())
    error = math.hypot(joint.error, prior.error)
    return LogEvidence(joint.log + constant - prior.log, error, doubts)
