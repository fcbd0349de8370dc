"""The data of each fit, from which a prediction takes its centres, scales and knots."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ppl.definition.entries import Given
from ppl.many.datasets import Dataset
from ppl.many.keys import Key
from ppl.model.core import Model
from ppl.results.datasets import Labeller
from ppl.results.layout import layout_of
from ppl_core.tensor.labels import decoded


class ConstantData:
    """It holds arrays and no model, so a result can be pickled whatever its model calls."""

    def __init__(self, model: Model, datasets: Iterable[Dataset]) -> None:
        layout = layout_of(model)
        self._common, self._dims, self._coords = layout.constant_data, layout.dims, layout.coords
        self._names = {entry.name: model.stored_name(entry) for entry in model.of_kind(Given)}
        self._datasets = {dataset.key: dataset for dataset in datasets}

    def of(self, key: Key) -> Any:
        """Return the group `constant_data` of one fit."""
        _, values, resizing, vocabularies = self._datasets[key]
        coords = {dim: np.arange(n) if x is None else x for dim, (n, x) in resizing.items()}
        arrays = dict(self._common)
        for name, x in values.items():
            arrays[self._names[name]] = decoded(x, vocabularies[name])
        return Labeller(self._dims, self._coords | coords).dataset(arrays)
