"""`sample`: a model in, its posterior out."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import samplers
from ppl.context import model_to_read
from ppl.model.core import Model
from ppl.sampling.request import read_request
from ppl.sampling.run import Run
from ppl.sampling.target import Target
from samplers import diagnostics


def sample(
    draws: int = 1000,
    *,
    tune: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool | str = True,
    quiet: bool = False,
    step: Any = None,
    target_accept: float | None = None,
    max_treedepth: int | None = None,
    nuts: Mapping[str, Any] | None = None,
    metric: str = "auto",
    reparameterize: bool = True,
    init: str = "auto",
    initvals: Any = None,
    jitter_max_retries: int = 100,
    var_names: Sequence[str] | None = None,
    discard_tuned_samples: bool = True,
    compute_convergence_checks: bool = True,
    return_inferencedata: bool = True,
    idata_kwargs: Mapping[str, Any] | None = None,
    model: Model | None = None,
    executor: Any = "threads",
    device: str = "cpu",
    checkpoint: str | os.PathLike[str] | None = None,
    chain_ids: Sequence[int] | None = None,
    target_ess: float | None = None,
    max_draws: int | None = None,
    callback: Callable[..., Any] | None = None,
    **kwargs: Any,
) -> Any:
    """Draw from a model's posterior, and return an ArviZ result.

    Parameters
    ----------
    draws, tune, chains
        Kept and warm-up draws of each chain, and the number of chains (4). By default warm-up
        lasts until a chain has settled, 1,000 draws at most.
    cores
        Threads to use; by default all that this process may. The draws do not depend on it.
    random_seed
        An integer, a sequence of them or a NumPy generator.
    step, target_accept, max_treedepth, nuts
        The transition, `NUTS(...)` or `HMC(...)`, and settings to put into it. A list may add
        `Slice`, `DEMetropolisZ` or `Metropolis` for some variables. Otherwise discrete ones are
        marginalized where possible, and those with no gradient get `DEMetropolisZ`.
    metric
        "auto", "diag", "low_rank" or "dense".
    reparameterize
        Whether normal latents and missing outcomes may be integrated out, and warm-up may move
        hierarchical variables into coordinates without a funnel. Results are in the model's own
        variables either way.
    init, initvals, jitter_max_retries
        Where chains start: a dict from variables to values, or one for each chain. Starts are
        jittered unless `init` is "adapt_diag" or "adapt_full".
    var_names
        The variables to keep; by default every free variable and deterministic.
    idata_kwargs
        `log_likelihood` and `log_prior` (True, or names), `include_transformed`, `coords`, `dims`.
    device
        "cpu", or an NVIDIA GPU: "cuda" or one such as "cuda:1".
    executor, checkpoint, chain_ids
        Where chains run, a folder to stream them to and resume from, and which of them to run.
    target_ess, max_draws
        Go on after `draws` until every variable has this bulk and tail ESS and R-hat under 1.01,
        or chains have `max_draws` draws: by default 20 times `draws`, or `target_ess` if larger.
    callback
        Called as `callback(trace=..., draw=...)` for every draw, warm-up included. If it raises
        KeyboardInterrupt, the result has the draws that it has seen.

    Ctrl-C returns the draws that are finished.
    """
    model = model_to_read(model, check=True)
    if not (callback is None or callable(callback)):
        raise TypeError(f"`callback` must be a function of `trace` and `draw`, not {callback!r}")
    if not return_inferencedata:
        raise NotImplementedError(
            "ppl has no MultiTrace: read draws as `fit.posterior['x'].values`"
        )
    request = read_request(
        "sample",
        model,
        checkpoint,
        draws=draws,
        tune=tune,
        chains=chains,
        chain_ids=chain_ids,
        random_seed=random_seed,
        step=step,
        target_accept=target_accept,
        max_treedepth=max_treedepth,
        nuts=nuts,
        metric=metric,
        reparameterize=reparameterize,
        init=init,
        initvals=initvals,
        jitter_max_retries=jitter_max_retries,
        var_names=var_names,
        discard_tuned_samples=discard_tuned_samples,
        idata_kwargs=idata_kwargs,
        device=device,
        **kwargs,
    )
    show_progress = bool(progressbar) and not quiet
    has_target = target_ess is not None or max_draws is not None
    target = Target(target_ess, max_draws, request.settings.draws) if has_target else None
    cores = samplers.check_resources(cores, executor, device)

    samplers.prefetch()
    run = Run(model, request, callback)
    if compute_convergence_checks or target:
        diagnostics.prefetch()
    run.prepare(cores=cores, executor=executor, is_saved=checkpoint is not None, extends=has_target)
    if checkpoint is not None:
        run.attach(checkpoint, seeded=random_seed is not None)
    fit = run.sample(target, quiet, cores=cores, progressbar=show_progress, executor=executor)
    if not run.was_interrupted:
        run.complete(fit, target, compute_convergence_checks, show_progress, cores)
    return fit
