"""The density that a sampler would get, with every pass applied, but evaluated by NumPy."""

from unittest import mock

import numpy as np

from ppl.lowering import terms
from ppl.planning.plan import Plan
from ppl_core.compile import rewritten_density
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.walk import is_data, toposort


class Planned:
    """A model's plan, for which no compiler runs."""

    def __init__(self, model):
        def note(position, summands, *_):
            self._vector, self.outputs = position, rewritten_density(position, summands)
            return mock.Mock()

        with (
            mock.patch.object(terms, "compile_density", note),
            mock.patch.object(terms, "compile_graph"),
            mock.patch("samplers.updates.prefetch"),
        ):
            self.plan = Plan(model, None, False, False, "cpu", integrate=True)

    def __call__(self, vector=None):
        """Return the log density and then its gradient, by default at a fixed random position."""
        if vector is None:
            vector = 0.3 * np.random.default_rng(1).normal(size=self.plan.position.size)
        return np.hstack(evaluate(self.outputs, {self._vector: np.asarray(vector, float)}))

    def sizes_of(self, op):
        """List how many elements each use of an op has in a gradient."""
        nodes = toposort(self.outputs, is_data)
        return sorted(x.static_size for x in nodes if x.op is op and not x.is_data)
