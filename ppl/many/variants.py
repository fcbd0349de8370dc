"""Plans whose data is in cells, so that each serves all the data sets that it suits."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable

import samplers
from ppl.definition.labels import keys_of
from ppl.many.datasets import Dataset
from ppl.model.core import Model
from ppl.sampling.request import Request
from ppl.sampling.run import check_size
from ppl_core.graph.guards import Guards, cell

_MOST_FORMS, _MOST_OF_A_FORM = 8, 24
"""Data sets come sorted by form, so only the latest few are needed again."""


class Variant:
    """A model and its plan. They hold the data set that they last took."""

    def __init__(self, model: Model, request: Request, dataset: Dataset) -> None:
        self.model, self._request, self._guards = dataset.copy_of(model, cell), request, Guards()
        self._cells = {k: self.model.written[k].node.attr.value.attr for k in dataset.values}
        keys = self.model.label_keys
        self._keys = {k: keys[k].attr.value.attr for k in keys.keys() & dataset.resizing.keys()}
        with self._guards.recording():
            self.plan = request.plan(self.model)
            self._settings = request.settings_for(self.plan)
            request.centring(self.plan)
        check_size(self.model, self.plan, request, request.settings.draws)

    def take(self, dataset: Dataset) -> None:
        for name, values in dataset.values.items():
            self._cells[name].array = values
        for dim, (length, labels) in dataset.resizing.items():
            self.model.dimensions[dim].resize(length, labels)
            if dim in self._keys and labels is not None:
                self._keys[dim].array = keys_of(labels)

    def suits(self, dataset: Dataset) -> bool:
        self.take(dataset)
        return self._guards.hold()

    def job(self, seed: int) -> samplers.Job:
        model, plan, request = self.model, self.plan, self._request
        settings = dataclasses.replace(self._settings, seed=seed)
        kernels = plan.density.bind(), plan.variables.bind()
        points = plan.find_points(kernels[0], model, request.initvals, seed, settings.chain_ids)
        return request.job(model, plan, kernels, settings, points)


class Variants:
    def __init__(self, model: Model, request: Request) -> None:
        self._model, self._request = model, request
        self._kept: dict[Hashable, list[Variant]] = {}

    def holding(self, dataset: Dataset) -> Variant:
        """Return the plan that this data set would get on its own, whichever came before."""
        form = dataset.form
        alike = self._kept[form] = self._kept.pop(form, [])
        for stale in list(self._kept)[:-_MOST_FORMS]:
            del self._kept[stale]
        found = next((x for x in alike if x.suits(dataset)), None)
        found = found or Variant(self._model, self._request, dataset)
        alike[:] = [found, *[x for x in alike if x is not found]][:_MOST_OF_A_FORM]
        return found
