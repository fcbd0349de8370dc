"""`cross_validate`: a fit in, how well its model predicts rows that it has not seen out."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import samplers
from ppl import options
from ppl.definition.ancestry import named_in, parents, sources_in
from ppl.definition.entries import Factor, Free, Given, Random
from ppl.errors import ConvergenceWarning, user_stacklevel
from ppl.model.core import Model
from ppl.prediction.draws import Draws
from ppl.sampling.replay import model_of, seed_after, stacks_of
from ppl.sampling.request import Request, read_request
from ppl.validation import folds as folding
from ppl.validation.elpd import by_row, elpd_data
from ppl.validation.held_out import Found, HeldOut
from ppl.validation.leave_one_out import importance_sampled
from ppl.validation.rows import Table
from ppl.validation.scores import ByDensity

MAX_MCSE = 1.0, 0.1
"""In itself, and as a part of the standard error. Past both it could change a comparison."""
_FEWEST_DRAWS = 10
_DECIDED_HERE = ("initvals", "init", "var_names", "idata_kwargs", "device", "chain_ids")


def cross_validate(
    fit: Any,
    folds: Any = 10,
    *,
    model: Model | None = None,
    var_name: str | Sequence[str] | None = None,
    group_by: Any = None,
    time: Any = None,
    min_observations: int | None = None,
    forecast_horizon: int | None = None,
    draws: int | None = None,
    chains: int = 2,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
    quiet: bool = False,
    **kwargs: Any,
) -> Any:
    """Refit a model without each fold of its rows, score those, and return what `az.compare` takes.

    The result is ArviZ's `ELPDData`, with the Monte Carlo error of its sum as `mcse`. The model and
    the fit stay as they are.

    Parameters
    ----------
    fit
        The result of `sample`.
    folds
        A number of random folds, which are the same for any model and seed. Or groups, each of
        which is a fold: a label for each row, or the name of a dimension or a `Data`. Or "loo",
        which refits only the rows where importance sampling fails. Or "future", which forecasts
        each time from those before it.
    model
        By default that of the `with` block, or else the one that the fit was made from.
    var_name
        The observed variables whose rows are left out; by default all.
    group_by
        Groups, given as for `folds`, that a number of folds must keep whole.
    time, min_observations, forecast_horizon
        For "future": the time of each row, given as for `folds`, if not its position; how many
        times the first fit has, by default half; and how many are forecast together, by default 1.
    draws, chains, cores, random_seed, kwargs
        For each refit, as in `sample`. By default `draws` falls from 700 as the rows grow, and the
        seed follows from the fit's.
    """
    model = model_of(fit, model, "cross-validation")
    word = folds if isinstance(folds, str) and folds in ("loo", "future") else None
    of_future = {"time": time, "min_observations": min_observations}
    for name, value in (of_future | {"forecast_horizon": forecast_horizon}).items():
        if value is not None and word != "future":
            raise ValueError(f'`{name}` is for `folds="future"`')
    if group_by is not None and not folding.is_count(folds):
        raise ValueError("`group_by` is for a number of `folds`")
    options.refuse("cross_validate", {k: x for k, x in kwargs.items() if k in _DECIDED_HERE})
    draws = None if draws is None else options.check_count("draws", draws, _FEWEST_DRAWS)
    seed, cores = seed_after(fit, random_seed), samplers.check_resources(cores, "threads", "cpu")
    request = read_request("cross_validate", model, chains=chains, random_seed=seed, **kwargs)
    held_out = _held_out(model, var_name, word, request)
    table, posterior = held_out.table, Draws(fit)
    present = [entry.name for entry in model.of_kind(Free) if entry.name in posterior]
    fitted = stacks_of(model, posterior, [*present, *held_out.scorer.names])

    if isinstance(held_out.scorer, ByDensity):
        held_out.scorer.cores = cores

    def refitted(chosen: Sequence[folding.Fold]) -> Found:
        return held_out.run(chosen, fitted, request, draws, cores, bool(progressbar) and not quiet)

    if word != "future":
        _warn_of_leaks(model, table)
    if word == "loo":
        elpd, lpd, fields, found = importance_sampled(fit, model, held_out, fitted, refitted)
        kind, elpd_i = "loo", by_row(model, table, elpd)
        fields["pareto_k"] = by_row(model, table, fields["pareto_k"])
    elif word == "future":
        import xarray

        horizon = 1 if forecast_horizon is None else forecast_horizon
        chosen, times = folding.forecasts(model, table, time, min_observations, horizon)
        found = refitted(chosen)
        elpd, lpd = np.concatenate([x[:2] for x in found.averages], 1)
        kind, elpd_i = "lfo_cv", xarray.DataArray(elpd, {"time": times}, ["time"])
        fields = {"forecast_horizon": horizon, "min_observations": chosen[0].first}
        fields |= {"refits": np.array([x.first for x in chosen]), "n_refits": len(chosen)}
    else:
        labels = folding.read_folds(model, table, folds, group_by)
        found = refitted(chosen := folding.by_label(labels))
        elpd, lpd = np.empty((2, table.count))
        for fold, own in zip(chosen, found.averages, strict=True):
            elpd[fold.is_scored], lpd[fold.is_scored] = own[:2]
        kind, elpd_i = "loo_kfold", by_row(model, table, elpd, labels)
        fields = {"n_folds": len(chosen)}

    with np.errstate(invalid="ignore"):
        doubts = [*found.doubts, *_doubts(elpd, found.mcse)]
        fields = {"n_samples": found.draws, "warning": bool(doubts)} | fields
        result = elpd_data(kind, elpd_i, lpd, found.mcse, fields)
    for doubt in doubts:
        warnings.warn(doubt, ConvergenceWarning, stacklevel=user_stacklevel())
    return result


def _held_out(model: Model, var_name: Any, word: str | None, request: Request) -> HeldOut:
    names = None if var_name is None else tuple([x.name for x in model.select(var_name)])
    key = HeldOut, names, word, request.stepped, request.reparameterize

    def make() -> HeldOut:
        return HeldOut(model, Table(model, names, word == "future"), request, word is not None)

    return model.kept(key, make)


def _warn_of_leaks(model: Model, table: Table) -> None:
    observations = sources_in(model, named_in([x.entry.observations for x in table.variables]))
    terms = [x.name for x in model.written.values() if isinstance(x, Random | Factor)]
    inputs = sources_in(model, {k for name in terms for k in parents(model)[name]})
    if both := [k for k in observations & inputs if isinstance(model.written.get(k), Given)]:
        warnings.warn(
            f"{sorted(both)} hold observations, and the model uses them elsewhere too, where rows "
            'that are left out stay in. If they are lags, use `folds="future"`',
            stacklevel=user_stacklevel(),
        )


def _doubts(elpd: np.ndarray, mcse: float) -> Iterator[str]:
    if count := int((~np.isfinite(elpd)).sum()):
        yield f"{count} held-out rows are impossible under every draw of their refit"
    elif mcse > max(MAX_MCSE[0], MAX_MCSE[1] * math.sqrt(elpd.size * elpd.var())):
        yield f"the Monte Carlo error of the elpd is {mcse:.1f}: raise `draws`"
