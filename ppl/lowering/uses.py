"""What censored and weighted variables cannot share with others in a fit."""

from __future__ import annotations

import warnings

import numpy as np

from ppl.definition import imputation
from ppl.definition.ancestry import descendants, parents, sources_in
from ppl.definition.checks import check_observations
from ppl.definition.core import Definition
from ppl.definition.entries import Computed, Entry, Free, Observed
from ppl.definition.weights import weights_of
from ppl.distributions.domains import first_failure
from ppl.distributions.shapes import now
from ppl.errors import about, user_stacklevel
from ppl_core.graph.guards import guarded


def check_uses(model: Definition) -> None:
    for entry in model.written.values():
        if isinstance(entry, Observed):
            with about(entry.name, entry.origin):
                if entry.bounds is not None:
                    _refuse_children(model, entry)
                if entry.weights is not None:
                    check_observations(entry)  # with all its rows, and not in parts
                    _check_copies(model, entry)


def _refuse_children(model: Definition, entry: Observed) -> None:
    if children := sorted(descendants(model, [entry.name], through_random=False)):
        raise NotImplementedError(
            f"its values are known only within bounds, so {children[0]!r} cannot use them in a "
            "fit: compute that from predictive draws, or write the values as a `Truncated` unknown"
        )


def _by_row(model: Definition, entry: Observed) -> list[Entry]:
    """List the variables that it uses and that have its rows, and itself if it is a predictor."""
    written, rows = model.written, now(entry.distribution.batch_shape)[:1]
    names = sorted(sources_in(model, parents(model)[entry.name]) & written.keys())
    if imputation.find(entry) is not None:
        users = descendants(model, [entry.name])
        names += [entry.name] * any(not isinstance(written[k], Computed) for k in users)
    return [written[k] for k in names if rows and now(written[k].node.shape)[:1] == rows]


def _check_copies(model: Definition, entry: Observed) -> None:
    """The copies of a row share its unknowns, where repeated rows would each have their own."""

    def are_single() -> np.ndarray:
        weights = weights_of(entry, now(entry.distribution.batch_shape))  # type: ignore[arg-type]
        return np.asarray(np.isin(weights, (0, 1)).all(tuple(range(1, weights.ndim))))

    for other in _by_row(model, entry):
        if (missing := imputation.find(other)) is not None:
            holds = are_single() | ~missing.reshape(len(missing), -1).any(1)
            if not holds.all():
                raise NotImplementedError(
                    f"the predictor {other.name!r} is missing{first_failure(holds)}, where one "
                    "imputed value cannot stand for a row with a weight other than 0 or 1: fill it "
                    "in, or repeat such rows in place of weighing them"
                )
        is_label = isinstance(other, Free) and other.distribution.is_discrete
        if is_label and not guarded(lambda: bool(are_single().all())):
            warnings.warn(
                f"all the copies that a weight of {entry.name!r} stands for share one value of "
                f"{other.name!r}: if each has its own, sum it out with a `Mixture`",
                stacklevel=user_stacklevel(),
            )
