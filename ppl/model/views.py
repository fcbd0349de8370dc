"""A model's contents under the names that PyMC gives them."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.definition.entries import (
    Computed,
    Dims,
    Factor,
    Free,
    Given,
    Observed,
)
from ppl.distributions.shapes import now
from ppl.distributions.transforms.base import Transform
from ppl.lowering.model import LoweredModel
from ppl_core.graph.node import Node


class Views(LoweredModel):
    """The read-only properties of `Model`."""

    @property
    def coords(self) -> dict[str, tuple[Any, ...] | None]:
        def as_tuple(labels: np.ndarray) -> tuple[Any, ...]:
            return tuple(labels if labels.dtype.kind in "Mm" else labels.tolist())

        return {
            k: None if d.labels is None else as_tuple(d.labels) for k, d in self.dimensions.items()
        }

    @property
    def dim_lengths(self) -> dict[str, Node]:
        return {name: dimension.extent for name, dimension in self.dimensions.items()}

    @property
    def named_vars(self) -> dict[str, Node]:
        return {name: entry.node for name, entry in self.entries.items()}

    @property
    def named_vars_to_dims(self) -> dict[str, Dims]:
        return {name: e.dims for name, e in self.entries.items() if e.dims is not None}

    @property
    def free_RVs(self) -> list[Node]:
        return [entry.node for entry in self.of_kind(Free)]

    @property
    def observed_RVs(self) -> list[Node]:
        return [entry.node for entry in self.of_kind(Observed)]

    @property
    def deterministics(self) -> list[Node]:
        return [entry.node for entry in self.of_kind(Computed)]

    @property
    def potentials(self) -> list[Node]:
        return [entry.node for entry in self.of_kind(Factor)]

    @property
    def data_vars(self) -> list[Node]:
        return [entry.node for entry in self.of_kind(Given)]

    @property
    def basic_RVs(self) -> list[Node]:
        return self.free_RVs + self.observed_RVs

    @property
    def unobserved_RVs(self) -> list[Node]:
        return self.free_RVs + self.deterministics

    @property
    def value_vars(self) -> list[Node]:
        """The free variables on the unconstrained scale, under names such as `sigma_log__`."""
        return list(self.lowered.values.values())

    @property
    def continuous_value_vars(self) -> list[Node]:
        return [x for x in self.value_vars if x.dtype == "float64"]

    @property
    def discrete_value_vars(self) -> list[Node]:
        return [x for x in self.value_vars if x.dtype != "float64"]

    @property
    def rvs_to_values(self) -> dict[Node, Node]:
        free = {entry.node: self.lowered.values[entry.name] for entry in self.of_kind(Free)}
        return free | {entry.node: entry.observations for entry in self.of_kind(Observed)}

    @property
    def values_to_rvs(self) -> dict[Node, Node]:
        return {value: rv for rv, value in self.rvs_to_values.items()}

    @property
    def rvs_to_transforms(self) -> dict[Node, Transform | None]:
        free = {entry.node: entry.transform for entry in self.of_kind(Free)}
        return free | dict.fromkeys(self.observed_RVs)

    def eval_rv_shapes(self) -> dict[str, tuple[int | None, ...]]:
        named = [*self.value_vars, *self.free_RVs]
        return {str(x.name): now(x.shape) for x in named}
