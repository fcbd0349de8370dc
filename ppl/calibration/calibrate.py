"""`calibrate`: whether fits recover the values from which their data were simulated."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import samplers
from ppl import options
from ppl.calibration.ranks import RANKS, rank_among
from ppl.calibration.report import Calibration
from ppl.calibration.simulations import Generator, Simulations
from ppl.context import model_to_read
from ppl.definition.entries import Computed, Free
from ppl.many.datasets import Dataset
from ppl.many.fitter import Order
from ppl.many.keys import Key
from ppl.many.outcomes import Outcome
from ppl.many.results import diagnostics_of
from ppl.many.sample import order_of
from ppl.many.scheduling import Schedule
from ppl.model.core import Model
from ppl.planning.plan import wanted_names
from ppl.results.layout import layout_of
from samplers import executors
from samplers.progress import counting

FEWEST_SIMULATIONS, MOST_SIMULATIONS = 20, 100_000
_LEAST_ESS = 2 * RANKS
"""With less, the draws that are ranked depend on each other, and right ranks pile at the ends."""
_LENGTHENING = 5
_TIES = 1
"""Keeps the lots apart from a generator's numbers."""


def calibrate(
    model: Model | None = None,
    *,
    simulations: int = 1000,
    generator: Model | Generator | None = None,
    var_names: Sequence[str] | None = None,
    draws: int = 500,
    chains: int = 2,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
    executor: Any = "threads",
    device: str = "cpu",
    **kwargs: Any,
) -> Calibration:
    """Check a model and its sampler by simulation-based calibration.

    Each simulation draws true values from the prior and data from those, fits the data, and ranks
    the true values among the draws. Ranks are uniform if the fits are right. The result has a
    verdict for each variable, and a `plot`. A right model fails at most once in 100 calls.

    Parameters
    ----------
    generator
        What simulates in the model's place: another model, or a function from a NumPy generator to
        a dict with a value for each free and observed variable.
    var_names
        Free variables and deterministics to check, by default the former. The joint
        log-likelihood is always checked.
    kwargs
        These, and the other keywords, are as in `sample_many`.

    Ctrl-C returns the verdict of the fits that are finished.
    """
    model = model_to_read(model, check=True)
    count = options.check_count("simulations", simulations, FEWEST_SIMULATIONS)
    if count > MOST_SIMULATIONS:
        raise ValueError(f"`simulations` can be at most {MOST_SIMULATIONS:,}, not {count:,}")
    if options.check_count("draws", draws) * options.check_count("chains", chains) < RANKS:
        raise ValueError(f"ranks need at least {RANKS} draws, in all chains together")
    free = [x.name for x in model.written.values() if isinstance(x, Free)]
    names = free if var_names is None else wanted_names(model, var_names)
    names = [name for name in names if isinstance(model.written.get(name), Free | Computed)]
    seed, cores = (
        options.resolve_seed(random_seed),
        samplers.check_resources(cores, executor, device),
    )
    simulated = Simulations(model, generator, count, seed)
    names += simulated.joint
    given = {"draws": draws, "chains": chains, "random_seed": seed, "var_names": names}
    order = order_of("calibrate", simulated.model, False, given | {"device": device} | kwargs)

    ranker = _Ranker(simulated.truths(names), seed, executor, cores, bool(progressbar))
    with executors.StopRequests(hear_sigterm=False) as stop:
        ranker.fit(order, simulated.datasets, "Calibrating", stop)
        settings = dataclasses.replace(order.request.settings, draws=_LENGTHENING * draws)
        longer = order._replace(request=dataclasses.replace(order.request, settings=settings))
        slow = [x for x in simulated.datasets if ranker.is_slow(x.key)]
        ranker.fit(longer, slow, "Lengthening slow fits", stop)

    outcomes = [ranker.outcomes[x.key] for x in simulated.datasets if x.key in ranker.outcomes]
    errors = [x.error for x in outcomes if x.error is not None]
    if not (fitted := [x for x in outcomes if x.error is None]):
        raise errors[0] if errors else KeyboardInterrupt
    diagnostics = diagnostics_of(outcomes, chains, seed).rename_axis("simulation")
    arrays = {name: np.array([x.groups["ranks"][name] for x in fitted]) for name in names}
    numbers = np.array([x.key.parts[0] for x in fitted])
    ranks = layout_of(model).labeller().dataset(arrays, {"simulation": numbers})
    return Calibration(ranks, diagnostics, _notes(diagnostics, count))


class _Ranker:
    """Keeps the outcome of each fit, with ranks in place of its draws."""

    def __init__(
        self, truths: Mapping[str, np.ndarray], seed: int, executor: Any, cores: int, show: bool
    ) -> None:
        self._truths, self._seed, self._where, self._show = truths, seed, (executor, cores), show
        self.outcomes: dict[Key, Outcome] = {}

    def fit(
        self, order: Order, datasets: list[Dataset], title: str, stop: executors.StopRequests
    ) -> None:
        def take(ended: list[Outcome]) -> None:
            self.outcomes.update({outcome.key: self._ranked(outcome) for outcome in ended})
            advance(len(ended))

        with counting(title, len(datasets), "fits", self._show) as advance:
            Schedule(order, datasets, *self._where).run(take, stop)

    def _ranked(self, outcome: Outcome) -> Outcome:
        if outcome.error is None:
            (row,), draws = outcome.key.parts, outcome.groups["posterior"]
            rng = np.random.default_rng([self._seed, row, _TIES])
            ranks = {k: rank_among(draws[k], x[row], rng) for k, x in self._truths.items()}
            outcome.groups = {"ranks": ranks}
        return outcome

    def is_slow(self, key: Key) -> bool:
        figures = self.outcomes[key].diagnostics if key in self.outcomes else {}
        return any(figures.get(name, np.inf) < _LEAST_ESS for name in ("ess_bulk", "ess_tail"))


def _notes(diagnostics: Any, count: int) -> list[str]:
    notes, errors = [], diagnostics["error"][diagnostics["status"] == "failed"]
    if len(diagnostics) < count:
        notes.append(f"It was interrupted after {len(diagnostics):,} of {count:,} simulations.")
    if len(errors):
        notes.append(f"{len(errors):,} fits failed, and are left out. One gave {errors.iloc[0]}")
    if doubtful := int((diagnostics["status"] == "doubtful").sum()):
        notes.append(
            f"{doubtful:,} fits have divergences, a high R-hat or a low ESS; see `diagnostics`. "
            "They count, since the sampler is checked too."
        )
    return notes
