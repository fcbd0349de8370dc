"""Observed variables whose values other variables cannot use in a fit."""

from __future__ import annotations

import numpy as np

from ppl.definition import imputation
from ppl.definition.ancestry import descendants, parents, sources_in
from ppl.definition.checks import check_observations
from ppl.definition.core import Definition
from ppl.definition.entries import Computed, Observed
from ppl.definition.weights import weights_of
from ppl.distributions.domains import first_failure
from ppl.distributions.shapes import now
from ppl.errors import about


def check_uses(model: Definition) -> None:
    for entry in model.written.values():
        if isinstance(entry, Observed):
            with about(entry.name, entry.origin):
                if entry.bounds is not None:
                    _refuse_children(model, entry)
                if entry.weights is not None:
                    check_observations(entry)  # with all its rows, and not in parts
                    _refuse_shared_gaps(model, entry)


def _refuse_children(model: Definition, entry: Observed) -> None:
    if children := sorted(descendants(model, [entry.name], through_random=False)):
        raise NotImplementedError(
            f"its values are known only within bounds, so {children[0]!r} cannot use them in a "
            "fit: compute that from predictive draws, or write the values as a `Truncated` unknown"
        )


def _refuse_shared_gaps(model: Definition, entry: Observed) -> None:
    """Each copy of a row would have its own missing predictor, but only one is imputed."""
    if len(model.entries) == len(model.written):  # Nothing is imputed.
        return
    written, rows = model.written, now(entry.distribution.batch_shape)
    predictors = [written.get(k) for k in sorted(sources_in(model, parents(model)[entry.name]))]
    if any(not isinstance(written[k], Computed) for k in descendants(model, [entry.name])):
        predictors.append(entry)
    for predictor in predictors:
        missing = None if predictor is None else imputation.find(predictor)
        if predictor is None or missing is None or missing.shape[:1] != rows[:1] or not rows:
            continue
        weights = weights_of(entry, rows).reshape(len(missing), -1)  # type: ignore[arg-type]
        is_whole = ~missing.reshape(len(missing), -1).any(1)
        holds = np.asarray(np.isin(weights, (0, 1)).all(1) | is_whole)
        if not holds.all():
            raise NotImplementedError(
                f"the predictor {predictor.name!r} is missing{first_failure(holds)}, where one "
                "imputed value cannot stand for a row with a weight other than 0 or 1: fill it in, "
                "or repeat such rows in place of weighing them"
            )
