"""A model's contents under the names that PyMC gives them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ppl.distributions.shapes import now
from ppl.distributions.transforms import Transform
from ppl.model.entries import Computed, Dims, Factor, Free, Given, Observed
from ppl_core.graph.node import Node

if TYPE_CHECKING:
    from ppl.model.core import Model


class Views:
    """The read-only properties of `Model`."""

    @property
    def _model(self) -> Model:
        return cast("Model", self)

    @property
    def coords(self) -> dict[str, tuple[Any, ...] | None]:
        def as_tuple(labels: np.ndarray) -> tuple[Any, ...]:
            return tuple(labels if labels.dtype.kind in "Mm" else labels.tolist())

        return {
            k: None if d.labels is None else as_tuple(d.labels)
            for k, d in self._model.dimensions.items()
        }

    def labels_of(self, dims: Dims | None) -> dict[str, np.ndarray]:
        """Return the labels of those of `dims` that have any."""
        known = self._model.dimensions
        found = {dim: known[dim].labels for dim in dims or () if dim is not None and dim in known}
        return {dim: labels for dim, labels in found.items() if labels is not None}

    @property
    def dim_lengths(self) -> dict[str, Node]:
        return {name: dimension.extent for name, dimension in self._model.dimensions.items()}

    @property
    def named_vars(self) -> dict[str, Node]:
        return {name: entry.node for name, entry in self._model.entries.items()}

    @property
    def named_vars_to_dims(self) -> dict[str, Dims]:
        return {name: e.dims for name, e in self._model.entries.items() if e.dims is not None}

    @property
    def free_RVs(self) -> list[Node]:
        return [entry.node for entry in self._model.of_kind(Free)]

    @property
    def observed_RVs(self) -> list[Node]:
        return [entry.node for entry in self._model.of_kind(Observed)]

    @property
    def deterministics(self) -> list[Node]:
        return [entry.node for entry in self._model.of_kind(Computed)]

    @property
    def potentials(self) -> list[Node]:
        return [entry.node for entry in self._model.of_kind(Factor)]

    @property
    def data_vars(self) -> list[Node]:
        return [entry.node for entry in self._model.of_kind(Given)]

    @property
    def basic_RVs(self) -> list[Node]:
        return self.free_RVs + self.observed_RVs

    @property
    def unobserved_RVs(self) -> list[Node]:
        return self.free_RVs + self.deterministics

    @property
    def value_vars(self) -> list[Node]:
        """The free variables on the unbounded scale, under names such as `sigma_log__`."""
        return list(self._model.lowered.values.values())

    @property
    def continuous_value_vars(self) -> list[Node]:
        return [x for x in self.value_vars if x.dtype == "float64"]

    @property
    def discrete_value_vars(self) -> list[Node]:
        return [x for x in self.value_vars if x.dtype != "float64"]

    @property
    def rvs_to_values(self) -> dict[Node, Node]:
        free = {
            entry.node: self._model.lowered.values[entry.name]
            for entry in self._model.of_kind(Free)
        }
        return free | {entry.node: entry.observations for entry in self._model.of_kind(Observed)}

    @property
    def values_to_rvs(self) -> dict[Node, Node]:
        return {value: rv for rv, value in self.rvs_to_values.items()}

    @property
    def varlogp(self) -> Node:
        """The log density of the free variables, with their Jacobians."""
        return self._model.logp(self.free_RVs)

    @property
    def varlogp_nojac(self) -> Node:
        return self._model.logp(self.free_RVs, jacobian=False)

    @property
    def observedlogp(self) -> Node:
        return self._model.logp(self.observed_RVs)

    @property
    def potentiallogp(self) -> Node:
        return self._model.logp(self.potentials)

    @property
    def datalogp(self) -> Node:
        return self._model.logp(self.observed_RVs + self.potentials)

    @property
    def rvs_to_transforms(self) -> dict[Node, Transform | None]:
        free = {entry.node: entry.transform for entry in self._model.of_kind(Free)}
        return free | dict.fromkeys(self.observed_RVs)

    def eval_rv_shapes(self) -> dict[str, tuple[int | None, ...]]:
        named = [*self.value_vars, *self.free_RVs]
        return {str(x.name): now(x.shape) for x in named}
