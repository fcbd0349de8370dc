"""Automatic differentiation variational inference (Kucukelbir et al. 2017), as PyMC offers it."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ppl import options
from ppl.approximations import head_start
from ppl.approximations.approximation import Approximation
from ppl.approximations.callbacks import CheckParametersConvergence
from ppl.approximations.problem import START_TRIES, Problem, check_jitter, warn_if_far
from ppl.approximations.progress import counting_up_to
from ppl.approximations.rounds import Rounds
from ppl.approximations.subsampling import subsampled
from ppl.errors import ConvergenceWarning, SamplingError, user_stacklevel
from ppl.lowering.points import by_name
from ppl.planning.starts import jittered
from ppl_core.blas_threads import single_threaded_blas
from samplers import variational
from samplers.variational import Ascent, Batches, Normal

MAX_FULL_RANK_SIZE = 2_000
_MOST_STEPS = 200_000
_FIRST_SCALE = 0.1
_SMALL_SIZE = 30
_OF_OPTIMISERS = ("obj_optimizer", "obj_n_mc", "total_grad_norm_constraint", "fn_kwargs")
Callback = Callable[[Approximation, np.ndarray, int], object]


class ADVI:
    """The search for the mean-field normal with the highest evidence lower bound.

    Parameters
    ----------
    start, start_sigma
        The first mean, as `initvals` of `sample`, and first deviations on the unconstrained scale.
    num_paths, jitter
        From how many places the best start is sought, and how far the later ones are moved at
        random. By default there are 4 for at most 30 parameters, with no `start` or `Minibatch`.
    tolerance
        It stops once the bound is this near its optimum, for each parameter. With 0 it never does.
    draws, var_names, idata_kwargs, include_transformed
        For the ArviZ results of the approximation.
    """

    method, _title, _full_rank = "advi", "mean-field", False
    _remedy = '`method="fullrank_advi"` or `ppl.sample`'

    def __init__(
        self,
        model: Any = None,
        random_seed: Any = None,
        start: Mapping[Any, Any] | None = None,
        start_sigma: Mapping[Any, Any] | None = None,
        *,
        num_paths: int | None = None,
        jitter: float = 1.0,
        tolerance: float = 5e-4,
        draws: int = 1000,
        var_names: Sequence[str] | None = None,
        idata_kwargs: Mapping[str, Any] | None = None,
        include_transformed: bool = False,
    ) -> None:
        check_jitter(jitter)
        options.check_count("draws", draws)
        options.check_count("num_paths", 1 if num_paths is None else num_paths)
        if not isinstance(tolerance, int | float | np.number) or not 0 <= tolerance < math.inf:
            raise ValueError(f"`tolerance` must be a number from 0 up, not {tolerance!r}")
        if include_transformed:
            idata_kwargs = {**(idata_kwargs or {}), "include_transformed": True}
        variational.prefetch()
        self._problem = problem = Problem(model, random_seed, var_names, idata_kwargs)
        if self._full_rank and problem.size > MAX_FULL_RANK_SIZE:
            raise ValueError(
                f"full-rank ADVI takes at most {MAX_FULL_RANK_SIZE:,} parameters, and this model "
                f'has {problem.size:,}: use `method="advi"`'
            )
        problem.keep_data()
        part = problem.model.kept((subsampled, problem.plan), lambda: subsampled(problem.plan))
        if part.whole:
            warnings.warn(
                f"the density of {part.whole} is not computed row by row, so each step still "
                "reads all the rows of its `Minibatch`",
                stacklevel=user_stacklevel(),
            )
        objective, (mean,) = problem.start(start, 1)
        with objective.kernel.running():
            if not math.isfinite(objective(mean)[0]):
                raise problem.no_start(mean)
        self._objective, self._jitter = objective, jitter
        self._batches = part.program and Batches(part.program.bind().load(), part.row_counts)
        is_cheap = problem.size <= _SMALL_SIZE and not self._batches
        self._paths = num_paths or (4 if is_cheap and start is None else 1)
        ascent = self._new_ascent(self._batches, self._full_rank)
        ascent.move_to(mean, self._first_scales(start_sigma or {}))
        self._rounds = Rounds(ascent, tolerance)
        self._callbacks: Sequence[Callback] = ()
        self.approx = Approximation(problem, objective, self._rounds, self.method, draws)

    @property
    def hist(self) -> np.ndarray:
        return self.approx.hist

    def _new_ascent(self, batches: Batches | None, full_rank: bool = False) -> Ascent:
        key = self._problem.rng.integers(2**63, size=2)
        return Ascent(self._objective.kernel, batches, full_rank, key)

    def _first_scales(self, start_sigma: Mapping[Any, Any]) -> np.ndarray:
        position, scales = self._problem.plan.position, np.full(self._problem.size, _FIRST_SCALE)
        names = {key: name for name, x in position.values.items() for key in (name, x.name)}
        for key, sigma in by_name(start_sigma).items():
            if key not in names:
                raise ValueError(f"`start_sigma` has {key!r}, which is not a free variable")
            if not (np.isfinite(sigma) & (np.asarray(sigma) > 0)).all():
                raise ValueError(f"`start_sigma` of {key!r} must be positive and finite")
            scales[position.spans[names[key]]] = np.ravel(sigma)
        return scales

    def fit(
        self,
        n: int | None = None,
        score: bool | None = None,
        callbacks: Sequence[Callback] | None = None,
        progressbar: bool | str = True,
        **kwargs: Any,
    ) -> Approximation:
        """Take steps until the bound is at its optimum, but at most `n`, and return `approx`.

        Each of the `callbacks` gets `approx`, the losses and the number of steps after each one,
        and may raise `StopIteration`. Ctrl-C ends the steps too. Another call goes on from there.
        """
        most = _MOST_STEPS if n is None else options.check_count("n", n, 0)
        for name in _OF_OPTIMISERS:
            if kwargs.pop(name, None) is not None:
                options.warn_ignored(name)
        if kwargs.pop("more_replacements", None):
            raise NotImplementedError(
                "ppl cannot honour `more_replacements=`: write the model with `ppl.Minibatch`, "
                "which is the whole data to everything but ADVI's steps"
            )
        options.dismiss("fit", kwargs)
        self._callbacks = tuple(callbacks or ())
        if not all(map(callable, self._callbacks)):
            raise TypeError("`callbacks` must be functions of `(approx, losses, step)`")
        if not most:
            return self.approx
        rounds, started = self._rounds, time.perf_counter()
        with single_threaded_blas(), np.errstate(all="ignore"):
            if not rounds.ascent.steps:
                self._get_near(progressbar)
                self._refuse_what_has_no_optimum()
            stop = self._climb(most, progressbar)
        self._refuse_what_has_no_optimum()
        self.approx.renew(time.perf_counter() - started, progressbar)
        if not (rounds.has_converged or isinstance(stop, StopIteration)) and rounds.allowed:
            self._warn_of_shortfall(was_interrupted=stop is not None)
        if not isinstance(stop, KeyboardInterrupt):
            warn_if_far(self.approx.pareto_k, self._title, self._remedy)
        return self.approx

    def refine(self, n: int, progressbar: bool | str = True) -> None:
        """Go on with the callbacks of the last `fit`."""
        self.fit(n, callbacks=self._callbacks, progressbar=progressbar)

    def _get_near(self, progressbar: bool | str) -> None:
        ascent, rng, logp = self._rounds.ascent, self._problem.rng, self._objective.logp
        mean, scale = ascent.normal.mean, ascent.normal.diagonal
        others = [
            jittered(logp, mean, self._jitter, START_TRIES, rng) for _ in range(1, self._paths)
        ]
        own = [self._new_ascent(x) for x in ((None, self._batches) if self._batches else [None])]
        most = head_start.MOST_EVALUATIONS * self._paths
        with counting_up_to("Starting ADVI", most, "evaluations", progressbar) as advance:
            search = head_start.HeadStart(own, rng, advance)
            normal, couplings = search([Normal(x, scale) for x in (mean, *others)], self._jitter)
        ascent.move_to(*normal)
        if couplings is not None and not self._full_rank:
            ascent.expect(couplings)

    def _climb(self, most: int, progressbar: bool | str) -> BaseException | None:
        """Return what ended the steps early, if anything did."""
        rounds, callbacks = self._rounds, self._callbacks
        periods = [x.every if isinstance(x, CheckParametersConvergence) else 1 for x in callbacks]
        try:
            with counting_up_to("ADVI", most, "steps", progressbar) as advance:

                def report(count: int) -> None:
                    advance(count)
                    for callback in callbacks:
                        callback(self.approx, rounds.losses, rounds.ascent.steps)

                rounds.run(most, math.gcd(*periods), report)
        except (StopIteration, KeyboardInterrupt) as stop:
            return stop
        return None

    def _refuse_what_has_no_optimum(self) -> None:
        is_wide = self._rounds.normal.is_endless
        spans = self._problem.plan.position.spans
        if names := [name for name, span in spans.items() if is_wide[span].any()]:
            raise SamplingError(
                f"the approximation spreads without end along {names}: the posterior may be "
                "improper, so give them proper priors"
            )
        if self._rounds.is_cornered:
            raise SamplingError(
                "the density is 0, or its gradient not finite, at nearly all draws: the posterior "
                "lies against an edge that a normal cannot follow. Put that bound in a prior or a "
                "transform, or use `ppl.sample`"
            )

    def _warn_of_shortfall(self, was_interrupted: bool) -> None:
        rounds = self._rounds
        how = "was interrupted after" if was_interrupted else "did not converge in"
        gap = f": its bound may be {rounds.shortfall:.2g} or more below the optimum"
        warnings.warn(
            f"ADVI {how} {rounds.ascent.steps:,} steps{gap * math.isfinite(rounds.shortfall)}. "
            "Allow more with `n`, or use `ppl.sample`",
            ConvergenceWarning,
            stacklevel=user_stacklevel(),
        )


class FullRankADVI(ADVI):
    """As `ADVI`, for a normal with any covariance."""

    method, _title, _full_rank = "fullrank_advi", "full-rank", True
    _remedy = "`ppl.sample`"
