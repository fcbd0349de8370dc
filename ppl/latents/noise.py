"""Random numbers inside a kernel, from run-time inputs that the sampler fills with noise."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.graph.variables import variable


class Noise:
    def __init__(self) -> None:
        self.leaves: list[Node] = []
        """Each stands for a vector of fresh uniform numbers between 0 and 1."""

    def uniform(self, shape: Sequence[int]) -> Node:
        self.leaves.append(variable(None, (math.prod(shape),)))
        return ops.reshape(self.leaves[-1], shape)

    def normal(self, shape: Sequence[int]) -> Node:
        """By Box and Muller's method, which takes a tenth of the time of the quantile function."""
        count = math.prod(shape)
        pairs = self.uniform((2, (count + 1) // 2))
        radius, angle = ops.sqrt(-2.0 * ops.log(pairs[0])), 2 * math.pi * pairs[1]
        both = ops.concatenate([radius * ops.cos(angle), radius * ops.sin(angle)])
        return ops.reshape(ops.slice_axis(both, 0, 0, count), shape)

    def student(self, nu: Node, shape: Sequence[int]) -> Node:
        """By Bailey's polar method, as the quantile function has no closed form."""
        pairs = self.uniform((2, *shape))
        radius = ops.sqrt(nu * ops.expm1(-2.0 / nu * ops.log(pairs[0])))
        return radius * ops.cos(2 * math.pi * pairs[1])
