"""What all methods of `fit` share: a compiled model, its start, and the form of a result."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl import options
from ppl.approximations.objective import Objective, no_start
from ppl.context import model_to_read
from ppl.errors import ConvergenceWarning, SamplingError, user_stacklevel
from ppl.planning.black_boxes import in_words
from ppl.results import container
from ppl.results.layout import layout_of
from ppl.results.memory import check_memory
from ppl.sampling.convergence import MAX_PARETO_K
from ppl.sampling.extras import add_extras, extras_from, plan_for

START_TRIES = 100


class Problem:
    """A model that is compiled for its data as they are now."""

    def __init__(
        self,
        model: Any,
        random_seed: Any,
        var_names: Sequence[str] | None,
        idata_kwargs: Mapping[str, Any] | None,
    ) -> None:
        self.model = model = model_to_read(model, check=True)
        self._extras = extras_from(model, idata_kwargs)
        self.seed = options.resolve_seed(random_seed)
        self.rng = np.random.default_rng(self.seed)
        self.plan = plan = plan_for(model, var_names, self._extras, "cpu", (), rings=False)
        if discrete := list(plan.position.discrete):
            raise NotImplementedError(
                f"a normal cannot approximate the discrete variables {discrete}: "
                "use `ppl.sample`, or marginalize them with `ppl.Mixture`"
            )
        if plan.underived:
            raise NotImplementedError(
                f"`fit` needs a gradient, but {in_words(plan.underived)}: "
                "give one, or use `ppl.sample`"
            )
        self.size = plan.position.size
        self.layout = layout_of(model, plan.layout.names, self._extras)
        self._as_fitted = model

    def keep_data(self) -> None:
        """Let no later `set_data` reach what results compute from the draws."""
        if self.plan.later or self._extras:
            self._as_fitted = self.model.copy()

    def start(self, initvals: Any, count: int) -> tuple[Objective, np.ndarray]:
        """Load the density, and return it with so many starts."""
        density = self.plan.density.bind()
        points = self.plan.initial_points(density, self.model, initvals, self.seed, range(count))
        return Objective(density.load()), np.broadcast_to(points, (count, self.size))

    def no_start(self, x: np.ndarray) -> SamplingError:
        return no_start(self.plan.lowered, self.plan.values_at(x), self.plan.terms)

    def check_memory(self, proposals: int, draws: int) -> None:
        shapes = self.plan.shapes | {"proposals": (math.ceil(4 * proposals / draws), self.size)}
        check_memory(shapes, draws, "Take fewer draws, paths or `var_names`.")

    def result(
        self,
        positions: np.ndarray,
        stats: Mapping[str, np.ndarray],
        attrs: Mapping[str, Any],
        seed: int,
        progressbar: bool | str,
    ) -> Any:
        """Return an ArviZ result with one chain."""
        plan, layout, count = self.plan, self.layout, len(positions)
        plan.arguments.at([plan.values_at(positions[0])])
        kernel = plan.variables.bind().load()
        arrays = [np.empty((1, count, *spec.shape), spec.dtype) for spec in kernel.kernel.outputs]
        call = kernel.prepared(0.0)
        with kernel.running():
            for row, x in enumerate(positions):
                call.inputs[0][:] = x
                kernel.raise_for(call())
                for array, output in zip(arrays, call.outputs, strict=True):
                    array[0, row] = output

        labeller, leading = layout.labeller(), {"chain": range(1), "draw": range(count)}
        attrs = container.attributes(*leading) | dict(attrs) | {"random_seed": str(self.seed)}
        values = dict(zip(layout.names, arrays, strict=True))
        stats = {name: x[None] for name, x in stats.items()}
        result = container.pack(
            {
                "posterior": labeller.dataset(values, leading, attrs),
                "sample_stats": labeller.dataset(stats, leading, attrs),
                "observed_data": labeller.dataset(layout.observed_data),
                "constant_data": labeller.dataset(layout.constant_data),
            }
        )
        add_extras(result, self._as_fitted, plan, seed, self._extras, bool(progressbar))
        return result


def check_jitter(jitter: Any) -> None:
    if not isinstance(jitter, int | float | np.number) or not 0 <= jitter < math.inf:
        raise ValueError(f"`jitter` must be a number from 0 up, not {jitter!r}")


def warn_if_far(pareto_k: float, name: str, remedy: str = "`ppl.sample`") -> None:
    if pareto_k > MAX_PARETO_K:
        warnings.warn(
            f"Pareto k is {pareto_k:.2f}, above {MAX_PARETO_K}: the {name} approximation is far "
            f"from the posterior, so do not trust it. Use {remedy}",
            ConvergenceWarning,
            stacklevel=user_stacklevel(),
        )
