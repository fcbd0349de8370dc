"""What ADVI returns: a normal on the unconstrained scale, its diagnostics and its draws."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ppl import options
from ppl.approximations.objective import Objective
from ppl.approximations.problem import Problem
from ppl.approximations.proposals import (
    FEWEST_PROPOSALS,
    Proposals,
    no_mass,
    normal_logq,
    smoothed_weights,
)
from ppl.approximations.rounds import Rounds
from ppl_core.blas_threads import single_threaded_blas

_CHUNK_ELEMENTS = 2**18
_COSTLY, _FEW_PROPOSALS = 1e7, 250
"""With minibatches, a density of this cost on all rows is computed for as few draws as will do."""
_CHECK_STREAM = 1


class Parameter(np.ndarray[Any, Any]):
    """An array that has the `eval` of PyMC's tensors, which reads the value anew."""

    read: Callable[[], np.ndarray] | None = None

    def eval(self) -> np.ndarray:
        return self.read() if self.read else np.array(self)

    get_value = eval

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if not array.ndim else np.asarray(array)


def _parameter(read: Callable[[], np.ndarray]) -> Parameter:
    parameter = read().view(Parameter)
    parameter.read = read
    return parameter


class _Check(NamedTuple):
    elbo: float
    pareto_k: float
    share_inside: float
    """Of the draws, those at which the density is not 0."""


class Approximation:
    """A normal over the model's unconstrained values, laid end to end as `ordering` says."""

    def __init__(
        self, problem: Problem, objective: Objective, rounds: Rounds, method: str, draws: int
    ) -> None:
        self._problem, self._objective, self._rounds = problem, objective, rounds
        self.model, self.method, self._draws = problem.model, method, draws
        self.ndim = self.ddim = problem.size
        is_subsampled = rounds.ascent.row_counts.size > 0
        self._is_costly = is_subsampled and objective.kernel.kernel.cost > _COSTLY
        self._seconds, self._progressbar = 0.0, True

    def renew(self, seconds: float, progressbar: bool | str) -> None:
        """Forget what was computed before the latest steps, which took so long."""
        self._seconds, self._progressbar = self._seconds + seconds, bool(progressbar)
        for name in ("_check", "_result"):
            vars(self).pop(name, None)

    @property
    def mean(self) -> Parameter:
        return _parameter(lambda: self._rounds.normal.mean.copy())

    @property
    def std(self) -> Parameter:
        return _parameter(lambda: self._rounds.normal.deviations)

    @property
    def cov(self) -> Parameter:
        return _parameter(lambda: self._rounds.normal.covariance)

    @property
    def params(self) -> list[Parameter]:
        """The mean, and the deviations or else the Cholesky factor of the covariance."""
        return [self.mean, _parameter(lambda: self._rounds.normal.factor.copy())]

    @property
    def ordering(self) -> dict[str, tuple[str, slice, tuple[int, ...], str]]:
        """The name, place, shape and dtype of each unconstrained value."""
        position = self._problem.plan.position
        return {
            str(x.name): (str(x.name), position.spans[name], tuple(x.static_shape), x.dtype)
            for name, x in position.values.items()
        }

    @property
    def mean_data(self) -> Any:
        return self._labelled(self.mean.eval())

    @property
    def std_data(self) -> Any:
        return self._labelled(self.std.eval())

    def _labelled(self, vector: np.ndarray) -> Any:
        parts = {k: vector[span].reshape(shape) for k, span, shape, _ in self.ordering.values()}
        return self._problem.layout.labeller().dataset(parts)

    @property
    def hist(self) -> np.ndarray:
        """Each step's estimate of minus the bound."""
        return self._rounds.losses

    @property
    def converged(self) -> bool:
        return self._rounds.has_converged

    @property
    def elbo(self) -> float:
        """The evidence lower bound, estimated from fresh draws and all the data."""
        return self._check.elbo

    @property
    def pareto_k(self) -> float:
        """The shape of the tail of those draws' importance ratios."""
        return self._check.pareto_k

    @functools.cached_property
    def _check(self) -> _Check:
        """Draws where the density is 0 are dropped, so this is about the normal without them."""
        count = _FEW_PROPOSALS if self._is_costly else FEWEST_PROPOSALS
        rng = np.random.default_rng([self._problem.seed, _CHECK_STREAM])
        with self._objective.working("Checking ADVI", count, self._progressbar):
            ratios = np.concatenate([x.logp - x.logq for x in self._propose(count, rng, True)])
        if not (inside := np.isfinite(ratios)).any():
            raise no_mass()
        share = float(inside.mean())
        elbo = float(ratios[inside].mean()) + math.log(share)
        return _Check(elbo, smoothed_weights(ratios)[1], share)

    def _propose(self, count: int, rng: np.random.Generator, weigh: bool) -> Iterator[Proposals]:
        normal, rows = self._rounds.normal, max(1, _CHUNK_ELEMENTS // self.ndim)
        log_determinant = 2 * np.log(normal.diagonal).sum()
        for first in range(0, count, rows):
            noise = rng.standard_normal((min(rows, count - first), self.ndim))
            with single_threaded_blas():
                positions = normal.at(noise)
            logp = np.array([self._objective.logp(x) if weigh else 0.0 for x in positions])
            yield Proposals(positions, logp, normal_logq(noise, log_determinant))

    def sample(
        self, draws: int = 500, *, random_seed: Any = None, return_inferencedata: bool = True
    ) -> Any:
        """Return an ArviZ result with one chain. The draws are not reweighted."""
        if not return_inferencedata:
            raise NotImplementedError("ppl's results are ArviZ's: drop `return_inferencedata`")
        problem, check = self._problem, self._check
        problem.check_memory(options.check_count("draws", draws), draws)
        seed = options.resolve_seed(problem.rng if random_seed is None else random_seed)
        rng, weigh = np.random.default_rng(seed), not self._is_costly or check.share_inside < 1
        parts, left = [], draws
        with self._objective.working("Drawing", int(draws / check.share_inside), self._progressbar):
            while left > 0:
                for part in self._propose(math.ceil(left / check.share_inside), rng, weigh):
                    parts.append(part.take(np.isfinite(part.logp)))
                    left -= len(parts[-1].logp)
        kept = Proposals.joined(parts).take(slice(draws))
        stats = ({"lp": kept.logp} if weigh else {}) | {"logq": kept.logq}
        attrs = {
            "method": self.method,
            "pareto_k": check.pareto_k,
            "elbo": check.elbo,
            "steps": len(self.hist),
            "converged": int(self.converged),  # which files can store
            "sampling_time": self._seconds,
        }
        return problem.result(kept.positions, stats, attrs, seed, self._progressbar)

    @functools.cached_property
    def _result(self) -> Any:
        return self.sample(self._draws, random_seed=self._problem.seed)

    def __getitem__(self, group: str) -> Any:
        """Return a group of one result, as `fit` gives for its other methods."""
        return self._result[group]

    @property
    def posterior(self) -> Any:
        return self["posterior"]

    def __repr__(self) -> str:
        return f"<{self.method} of {self.ndim:,} parameters, after {len(self.hist):,} steps>"


def sample_approx(approx: Approximation, draws: int = 100) -> Any:
    """Return `approx.sample(draws)`."""
    return approx.sample(draws)
