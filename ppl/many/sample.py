"""`sample_many`: a model and data sets in, a posterior for each out."""

from __future__ import annotations

import itertools
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import samplers
from ppl import options
from ppl.context import model_to_read
from ppl.errors import ConvergenceWarning, user_stacklevel
from ppl.many.constants import ConstantData
from ppl.many.datasets import Dataset, read_datasets
from ppl.many.fitter import Order
from ppl.many.gathering import Gathering
from ppl.many.keys import DIM
from ppl.many.outcomes import Outcome
from ppl.many.results import Fits
from ppl.many.scheduling import Schedule
from ppl.many.storing import Store
from ppl.model.core import Model
from ppl.planning.plan import wanted_names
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
        Keep no draws, which take most of the memory.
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
    usable = [x for x in read if isinstance(x, Dataset)]
    data = None if summaries_only else ConstantData(model, usable)
    gathering, store = Gathering([x.key for x in read], data), None
    if checkpoint is not None and usable:
        store = Store(checkpoint, order, usable, seeded=random_seed is not None)
        order = store.order
    for outcome in itertools.chain(read, store.outcomes() if store else ()):
        if isinstance(outcome, Outcome):
            gathering.add(outcome)
    waiting = [x for x in usable if x.key not in gathering.outcomes]
    settings = order.request.settings
    layout = settings.seed, settings.chain_ids, settings.draws
    show = bool(progressbar) and not quiet
    with counting("Fitting", len(read), "data sets", show, done=len(gathering.outcomes)) as advance:
        try:
            _collect(Schedule(order, waiting, executor, cores), gathering, store, advance)
        except WorkerError as error:
            error.result = gathering.fits(*layout)
            raise
    errors = {key: x.error for key, x in gathering.outcomes.items() if x.error is not None}
    if len(errors) == len(read):
        errors[read[0].key].add_note(f"Every data set failed. This is the error of {read[0].key}.")
        raise errors[read[0].key]
    fits = gathering.fits(*layout)
    _warn(fits.diagnostics, len(read))
    return fits


def order_of(function: str, model: Model, summaries_only: bool, given: Mapping[str, Any]) -> Order:
    """Check the keywords of `sample` that many fits can share."""
    options.refuse(function, {k: x for k, x in given.items() if k in _FOR_ONE_FIT}, **_FOR_ONE_FIT)
    request = read_request(function, model, **given)
    options.check_count("draws", request.settings.draws)
    wanted_names(model, request.var_names)
    if summaries_only and request.extras.keys() - {"include_transformed"}:
        raise ValueError("`summaries_only` keeps no draws for `idata_kwargs` to add to")
    if labelling := request.extras.keys() & {"coords", "dims"}:
        raise NotImplementedError(f"give {sorted(labelling)} to the model, not to `idata_kwargs`")
    samplers.prefetch()
    diagnostics.prefetch()
    return Order(model.copy(), request, summaries_only)


def _collect(
    schedule: Schedule, gathering: Gathering, store: Store | None, advance: Callable[[int], object]
) -> None:
    """Gather outcomes until all are there, or Ctrl-C is pressed."""

    def take(ended: list[Outcome]) -> None:
        if store:
            store.add(ended)
        for outcome in ended:
            gathering.add(outcome)
        advance(len(ended))

    with executors.StopRequests(hear_sigterm=store is not None) as stop:
        try:
            schedule.run(take, stop)
        finally:
            if store:
                store.flush()
    if store:
        stop.exit_if_terminated(store.folder)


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
