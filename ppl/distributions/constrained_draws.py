"""Draws under constraints that plain draws all but never meet, by NUTS on their joint density."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping

import numpy as np

import samplers
from ppl.distributions import density
from ppl.distributions.base import Distribution
from ppl.distributions.constraints import Constraint
from ppl.distributions.leaves import Rewriter, random_variable
from ppl.distributions.shapes import now
from ppl.errors import ConvergenceWarning, about, user_stacklevel
from ppl_core import ops
from ppl_core.compile import compile_density, compile_graph
from ppl_core.graph.node import Node, Slot
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import substitute, variables_of

_CHAINS = 16
_THINNING = 10
_MOST_DIVERGENT = 0.01


class JointDensity:
    """Kernels for some random variables, parents first, given the others that they use."""

    def __init__(self, variables: Mapping[Node, Distribution], specialise: Rewriter) -> None:
        self._names = [leaf.name for leaf in variables]
        rewrite, free, terms = Rewriter(), [], []
        for leaf, distribution in variables.items():
            with about(leaf.name or type(distribution).__name__):
                if distribution.has_point_mass:
                    raise NotImplementedError(
                        "it has point masses, and a transform downstream of it rules out almost "
                        "all draws: write that constraint as `Truncated`, or widen it"
                    )
                own = random_variable(distribution, leaf.name)
                constraint = distribution.constraint or Constraint()
                transform = constraint.coordinates(distribution, constraint.transform(distribution))
                inputs = distribution.transform_inputs
                image = own if transform is None else transform.forward(own, *inputs)
                value = variable(None, now(image.shape))
                free.append(value)
                if transform is not None:
                    terms.append(rewrite(specialise(transform.log_jac_det(value, *inputs))))
                    value = transform.backward(value, *inputs)
                terms.append(rewrite(specialise(density.logp(own, value))))
                rewrite.replacements[leaf] = rewrite(specialise(value))
        ends = np.cumsum([x.static_size for x in free]).tolist()
        position = variable("position", (ends[-1],))
        pieces = {
            x: ops.reshape(position[end - x.static_size : end], x.shape)
            for x, end in zip(free, ends, strict=True)
        }
        self._given = [x for x in variables_of(terms) if x not in pieces]
        outputs = substitute([rewrite(leaf) for leaf in variables], pieces)
        self._density = compile_density(position, substitute(terms, pieces), self._given).bind()
        self._variables = compile_graph([position, *self._given], outputs).bind()

    def draw(
        self, given: Mapping[Slot, np.ndarray], count: int, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """Each row of `given` makes another density, and so needs a chain of its own."""
        chains = count if self._given else min(count, _CHAINS)
        settings = samplers.Settings(
            seed=int(rng.integers(2**63)),
            draws=_THINNING * math.ceil(count / chains),
            chain_ids=tuple(range(chains)),
            step=samplers.NUTS(target_accept=0.9),
        )
        job = samplers.Job(
            density=self._density,
            variables=self._variables,
            settings=settings,
            initial_points=np.zeros(self._density.inputs[0].size),
            inputs=tuple([given[x.attr] for x in self._given]),
        )
        result = samplers.sample(job, cores=1, progressbar=False)
        if result.interrupted:
            raise KeyboardInterrupt
        if result.draws.stats["diverging"].mean() > _MOST_DIVERGENT:
            warnings.warn(
                f"{self._names} need NUTS to meet their transforms, and it diverged: their draws "
                "may be biased",
                ConvergenceWarning,
                stacklevel=user_stacklevel(),
            )
        thinned = [x[:, _THINNING - 1 :: _THINNING].swapaxes(0, 1) for x in result.draws.values]
        return [x.reshape(-1, *x.shape[2:])[:count] for x in thinned]
