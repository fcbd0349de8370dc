"""A model that keeps its own lowered form."""

from __future__ import annotations

from ppl.definition.alignment import check_lengths
from ppl.definition.core import Definition
from ppl.definition.new_groups import refuse_new_groups
from ppl.definition.rewrites import tensors_of
from ppl.lowering.terms import Lowered
from ppl.lowering.uses import check_uses


class LoweredModel(Definition):
    @property
    def lowered(self) -> Lowered:
        """The log density in unconstrained values, under the current data."""
        return self.kept("lowered", self._lower)

    def _lower(self) -> Lowered:
        refuse_new_groups(self)
        check_lengths(self.written.values(), self.dimensions)
        check_uses(self)
        lowered = Lowered(self.entries.values())
        # A user's density may use tensors that are none of its parameters.
        self.follow(lowered.rewrite.replacements)
        self.follow(x for entry in self.written.values() for x in tensors_of(entry))
        self.follow(dimension.extent for dimension in self.dimensions.values())
        return lowered
