"""`sample_many`: a model and data sets in, a posterior for each out."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import samplers
from ppl import options
from ppl.context import model_to_read
from ppl.errors import ConvergenceWarning, user_stacklevel
from ppl.many.datasets import Dataset, read_datasets
from ppl.many.fitter import Order
from ppl.many.keys import DIM, Key
from ppl.many.outcomes import Outcome
from ppl.many.results import Fits, gather
from ppl.many.scheduling import Schedule
from ppl.many.storing import Store
from ppl.model.core import Model
from ppl.planning.plan import wanted_names
from ppl.results.memory import check_memory
from ppl.sampling.request import read_request
from samplers import diagnostics, executors
from samplers.errors import WorkerError
from samplers.progress import counting

_FOR_ONE_FIT = {
    "target_ess": "fit those that fall short again, with more `draws`",
    "max_draws": "fit those that fall short again, with more `draws`",
    "discard_tuned_samples": "give `sample` a data set's seed to see its warm-up",
    "compute_convergence_checks": "the table of diagnostics is always made",
}


def sample_many(
    datasets: Any,
    *,
    model: Model | None = None,
    columns: Mapping[Any, Any] | None = None,
    summaries_only: bool = False,
    draws: int = 1000,
    tune: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    random_seed: Any = None,
    var_names: Sequence[str] | None = None,
    progressbar: bool | str = True,
    quiet: bool = False,
    executor: Any = "threads",
    device: str = "cpu",
    checkpoint: str | os.PathLike[str] | None = None,
    **kwargs: Any,
) -> Fits:
    """Fit one model to each of many data sets, which may differ in length.

    The result has the tables `diagnostics` and `summary`, and a `posterior` with the dimension
    `dataset`. A data set that fails is reported there, and stops no other. The model is unchanged.

    Parameters
    ----------
    datasets
        A list of dicts such as `set_data` takes, a dict from keys to such dicts, or a group-by of
        pandas or polars. A dict may also have `coords`, and a table may stand in for it.
    columns
        For tables: from a `Data` to its column, a list of columns, or None if it is to keep its
        values. By default it takes the column of its name, or those that it was made from.
    summaries_only
        Keep no draws, so that memory hardly grows with the number of data sets.
    random_seed
        A data set's draws depend on this, its key and its data alone.
    checkpoint
        A folder in which finished fits are saved. The same call then fits only the others.
    kwargs
        These, and the other keywords, are as in `sample`.

    Ctrl-C returns the fits that are finished.
    """
    model = model_to_read(model, check=True)
    if DIM in model.dimensions or DIM in model.written:
        raise ValueError(f"the result needs the name {DIM!r}, which the model uses: rename that")
    given = {"draws": draws, "tune": tune, "chains": chains, "var_names": var_names}
    given |= {"random_seed": random_seed, "device": device}
    order = order_of("sample_many", model, bool(summaries_only), given | kwargs)
    cores = samplers.check_resources(cores, executor, device)
    read = list(read_datasets(model, datasets, columns))
    outcomes = {x.key: x for x in read if isinstance(x, Outcome)}
    usable = [x for x in read if isinstance(x, Dataset)]
    store = None
    if checkpoint is not None and usable:
        store = Store(checkpoint, order, usable, seeded=random_seed is not None)
        order, outcomes = store.order, outcomes | store.outcomes()
    schedule = Schedule(order, [x for x in usable if x.key not in outcomes], executor, cores)

    def result() -> Fits:
        ended, settings = (
            [outcomes[x.key] for x in read if x.key in outcomes],
            order.request.settings,
        )
        return gather(ended, settings.seed, settings.chain_ids, settings.draws)

    try:
        _collect(schedule, outcomes, len(read), store, bool(progressbar) and not quiet)
    except WorkerError as error:
        error.result = result()
        raise
    errors = [outcomes[x.key].error if x.key in outcomes else None for x in read]
    if all(errors):
        assert errors[0]
        errors[0].add_note(f"Every data set failed. This is the error of {read[0].key!r}.")
        raise errors[0]
    fits = result()
    _warn(fits.diagnostics, len(read))
    return fits


def order_of(function: str, model: Model, summaries_only: bool, given: Mapping[str, Any]) -> Order:
    """Check the keywords of `sample` that many fits can share."""
    options.refuse(function, {k: x for k, x in given.items() if k in _FOR_ONE_FIT}, **_FOR_ONE_FIT)
    request = read_request(function, model, **given)
    wanted_names(model, request.var_names)
    if summaries_only and request.extras.keys() - {"include_transformed"}:
        raise ValueError("`summaries_only` keeps no draws for `idata_kwargs` to add to")
    if labelling := request.extras.keys() & {"coords", "dims"}:
        raise NotImplementedError(f"give {sorted(labelling)} to the model, not to `idata_kwargs`")
    samplers.prefetch()
    diagnostics.prefetch()
    return Order(model.copy(), request, summaries_only)


def _collect(
    schedule: Schedule, outcomes: dict[Key, Outcome], total: int, store: Store | None, show: bool
) -> None:
    """Add to `outcomes` until all are there, or Ctrl-C is pressed."""
    stop, is_measured = executors.StopRequests(hear_sigterm=store is not None), False
    with counting("Fitting", total, "data sets", show) as advance, stop:
        advance(len(outcomes))
        try:
            for ended in schedule.outcomes(stop.requested):
                outcomes.update({outcome.key: outcome for outcome in ended})
                advance(len(ended))
                if store:
                    store.add(ended)
                if not is_measured and (fitted := [x for x in ended if x.error is None]):
                    _check_size(fitted[0], total - len(outcomes))
                    is_measured = True
        finally:
            if store:
                store.flush()
    if stop.terminated and store:
        print(f"SIGTERM: saved to {store.folder}; the same call resumes", file=sys.stderr)
        stop.exit_if_terminated()


def _check_size(example: Outcome, count: int) -> None:
    groups = example.groups.items()
    shapes = {f"{k} of {name}": x.shape for k, named in groups for name, x in named.items()}
    remedy = "Use `summaries_only=True`, or keep only the variables you need with `var_names=`."
    check_memory(shapes, count, remedy, "fits")


def _warn(table: Any, total: int) -> None:
    level, failed = user_stacklevel(), table[table["status"] == "failed"]
    if len(table) < total:
        message = (
            f"sampling was interrupted: the result holds {len(table):,} of {total:,} data sets"
        )
        warnings.warn(message, stacklevel=level)
    if len(failed):
        warnings.warn(
            f"{len(failed):,} of {total:,} data sets could not be fitted, and `diagnostics` has "
            f"their errors. That of {str(failed.index[0])!r} is {failed['error'].iloc[0]}",
            stacklevel=level,
        )
    if count := int((table["status"] == "doubtful").sum()):
        warnings.warn(
            f"{count:,} of {total:,} fits have divergences, a high R-hat, a low ESS or trees at "
            'their full depth: see the rows of `diagnostics` whose `status` is "doubtful"',
            ConvergenceWarning,
            stacklevel=level,
        )
