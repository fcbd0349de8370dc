"""True values and data drawn from them, and the model that is fitted to those data."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ppl.context import model_to_read
from ppl.definition import imputation
from ppl.definition.core import Definition
from ppl.definition.data import data_leaf
from ppl.definition.entries import Entry, Given, Observed, Random
from ppl.definition.rewrites import Change, copied
from ppl.distributions import density
from ppl.distributions.forward import ForwardSampler
from ppl.distributions.leaves import Rewriter, known_value
from ppl.distributions.shapes import now
from ppl.errors import about
from ppl.many.datasets import Dataset
from ppl.many.keys import Key
from ppl.model.core import Model
from ppl.planning.improper import refuse_improper
from ppl.prediction.chunks import run_in_chunks
from ppl.prediction.predictive import sample_prior_predictive
from ppl_core import ops
from ppl_core.graph.node import FLOAT, constant
from ppl_core.tensor.convert import to_array

LOG_LIKELIHOOD = "log_likelihood"
Generator = Callable[[np.random.Generator], Mapping[str, Any]]


def _data_name(entry: Entry) -> str:
    return f"{entry.name}_simulated__"


def _observing(values: np.ndarray, entry: Entry, model: Definition, rewrite: Rewriter) -> Entry:
    """Give a variable data of its own, so that all else that used its observations keeps them."""
    name, own = _data_name(entry), copied(entry, model, rewrite)
    assert isinstance(own, Observed)
    model.written[name] = Given(name=name, node=data_leaf(model, name, constant(values)))
    return dataclasses.replace(own, observations=model.written[name].node)


def _check_can_simulate(entry: Observed, has_generator: bool) -> None:
    if entry.bounds is not None:
        raise NotImplementedError(
            "the model does not say how its outcomes became intervals, so those cannot be "
            "simulated: put the bounds in `Data`, and fit your own simulations with `sample_many`"
        )
    weights = 1 if entry.weights is None else known_value(entry.weights)
    if not (has_generator or np.isin(weights, (0, 1)).all()):  # type: ignore[arg-type]
        raise NotImplementedError(
            "the model draws one outcome for each row, which `weights` other than 0 and 1 would "
            "count too often or too little: repeat the rows, or simulate a survey in a `generator=`"
        )


class Simulations:
    """`model` can take each of the `datasets`, and has their joint log-likelihood as a variable."""

    def __init__(
        self, model: Model, generator: Model | Generator | None, count: int, seed: int
    ) -> None:
        random = [x for x in model.written.values() if isinstance(x, Random)]
        observed = [x for x in random if isinstance(x, Observed)]
        if not observed:
            raise ValueError("calibration simulates observations, and the model has none")
        for entry in observed:
            with about(entry.name, entry.origin):
                _check_can_simulate(entry, has_generator=generator is not None)
        self._count, self._values = (
            count,
            _simulate(model if generator is None else generator, random, count, seed),
        )
        tables = {x: self._values[x.name] for x in observed}
        for entry, values in tables.items():
            if (missing := imputation.unseen(entry)) is not None:
                tables[entry] = np.where(missing, np.nan, values)
        self.datasets = [
            Dataset(Key(row), {_data_name(x): a[row, ...] for x, a in tables.items()}, {})
            for row in range(count)
        ]
        changes = {x.name: Change(functools.partial(_observing, a[0])) for x, a in tables.items()}
        self.model = model.rewritten(changes)
        # A series whose gaps are marginalized has no value to score.
        scored = [
            self.model.written[x.name].node
            for x in observed
            if imputation.find(x) is not None or imputation.unseen(x) is None
        ]
        self.joint: list[str] = []
        """The name of the log-likelihood, if there is one."""
        if scored:
            name = LOG_LIKELIHOOD
            while self.model.name_for(name) in {*self.model.written, *self.model.dimensions}:
                name += "_"
            total = functools.reduce(ops.add, [ops.sum(density.logp(x, x)) for x in scored])
            self.joint = [str(self.model.add_deterministic(name, total).name)]

    def truths(self, names: list[str]) -> Mapping[str, np.ndarray]:
        """Return the true values of free variables and deterministics, by simulation."""
        nodes = [self.model.written[name].node for name in names]
        sampler = ForwardSampler(nodes, lambda leaf: leaf.name in self._values)
        given = {leaf.attr: self._values[str(leaf.name)] for leaf in sampler.given}
        return run_in_chunks(sampler, names, given, self._count)


def _simulate(
    generator: Model | Generator, entries: list[Random], count: int, seed: int
) -> dict[str, np.ndarray]:
    names = [entry.name for entry in entries]
    if callable(generator):
        worlds = [generator(np.random.default_rng([seed, row])) for row in range(count)]
        for world in worlds:
            if not isinstance(world, Mapping) or not world.keys() >= set(names):
                raise ValueError(f"`generator` must return a dict with a value for each of {names}")
        values = {k: np.stack([to_array(world[k], k) for world in worlds]) for k in names}
    else:
        model = model_to_read(generator)
        refuse_improper(model, "no true values can be drawn from it")
        if model.potentials:
            raise ValueError(
                f"draws from the prior would ignore the potentials "
                f"{[x.name for x in model.potentials]}: simulate the model in a `generator=`"
            )
        values = sample_prior_predictive(count, model, names, seed, False, progressbar=False)
    for entry in entries:
        array = values[entry.name]
        with about(entry.name):
            if array.shape[1:] != now(entry.node.shape):
                raise ValueError(
                    f"it has shape {now(entry.node.shape)}, but `generator` gives {array.shape[1:]}"
                )
            if entry.node.dtype != FLOAT and not (array == np.floor(array)).all():
                raise ValueError("it is discrete, but `generator` gives it fractions")
        values[entry.name] = array.astype(entry.node.dtype, copy=False)
    return values
