"""A likelihood that can only be simulated, for approximate Bayesian computation."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.distributions.compound.custom import CustomDist, Function
from ppl.distributions.leaves import known_value
from ppl.distributions.shapes import now
from ppl_core.graph.node import Node
from ppl_core.tensor import as_tensor
from ppl_core.tensor.callback import wrap_python


def _gaussian(epsilon: Any, observed: np.ndarray, simulated: np.ndarray) -> Any:
    return -0.5 * ((observed - simulated) / epsilon) ** 2


def _laplace(epsilon: Any, observed: np.ndarray, simulated: np.ndarray) -> Any:
    return -np.abs((observed - simulated) / epsilon)


_DISTANCES: dict[str, Function] = {"gaussian": _gaussian, "laplace": _laplace}
_STATISTICS: dict[str, Function] = {
    "identity": np.asarray,
    "sort": np.sort,
    "mean": np.mean,
    "median": np.median,
}


def _chosen(name: str, given: Any, known: Mapping[str, Function]) -> Function:
    if not callable(given) and not (isinstance(given, str) and given in known):
        raise ValueError(f"`{name}` must be a function or one of {list(known)}, not {given!r}")
    return given if callable(given) else known[given]


def _array(result: Any) -> np.ndarray:
    """A user's function may have been written with `ppl.math`."""
    return np.asarray(known_value(result) if isinstance(result, Node) else result)


@dataclass(frozen=True, eq=False)
class _Simulation:
    """It is called as a `CustomDist` calls its `random`."""

    fn: Function
    distance: Function
    sum_stat: Function
    epsilon: Node

    def __call__(self, *params: np.ndarray, rng: np.random.Generator, size: Any) -> Any:
        return self.fn(rng, *params, size)

    def closeness(self, observed: np.ndarray, size: Any) -> Callable[..., float]:
        """Return the log kernel of one simulation, from a uniform number and the parameters."""
        summary, epsilon = _array(self.sum_stat(observed)), _array(self.epsilon)
        if self.distance in _DISTANCES.values() and not (epsilon > 0).all():
            raise ValueError("`epsilon` must be positive")

        def log_kernel(noise: np.ndarray, *params: np.ndarray) -> float:
            rng = np.random.default_rng(int(noise * 2**53))
            simulated = _array(self.sum_stat(np.asarray(self.fn(rng, *params, size))))
            if simulated.shape != summary.shape and self.distance in _DISTANCES.values():
                if simulated.size != summary.size:
                    raise ValueError(
                        f"`sum_stat` has shape {summary.shape} for the observations, but "
                        f"{simulated.shape} for a simulation"
                    )
                simulated = simulated.reshape(summary.shape)
            return float(_array(self.distance(epsilon, summary, simulated)).sum())

        return log_kernel


class Simulator(CustomDist):
    """Observations that `fn(rng, *params, size)` simulates, for `sample_smc`.

    The sum of `distance(epsilon, sum_stat(observed), sum_stat(simulated))` stands for the log
    likelihood. `distance` is "gaussian", "laplace" or a function, and `sum_stat` is "identity",
    "sort", "mean", "median" or a function. All functions get NumPy arrays.
    """

    refusal = "a Simulator has no density: fit its model with `ppl.sample_smc`"

    @classmethod
    def dist(  # type: ignore[override]
        cls,
        fn: Function,
        *unnamed_params: Any,
        params: Sequence[Any] | None = None,
        distance: str | Function = "gaussian",
        sum_stat: str | Function = "identity",
        epsilon: Any = 1,
        **kwargs: Any,
    ) -> Node:
        if not callable(fn) or isinstance(fn, Node):
            raise TypeError(f"`fn` must be a function of (rng, *params, size), not {fn!r}")
        if params is not None and unnamed_params:
            raise ValueError("give the parameters by position or as `params`, not both")
        if known_value(epsilon := as_tensor(epsilon)) is None:
            raise ValueError("`epsilon` cannot depend on an unknown")
        simulation = _Simulation(
            fn,
            _chosen("distance", distance, _DISTANCES),
            _chosen("sum_stat", sum_stat, _STATISTICS),
            epsilon,
        )
        arguments = unnamed_params if params is None else params
        return super().dist(*arguments, random=simulation, **kwargs)

    @property
    def _simulation(self) -> _Simulation:
        simulation = self.functions["random"]
        assert isinstance(simulation, _Simulation)
        return simulation

    @property
    def epsilon(self) -> Node:
        return self._simulation.epsilon

    def log_kernel(self, observed: np.ndarray, noise: Node) -> Node:
        """Return how close to the observations a simulation is, whose seed is a uniform number."""
        closeness = self._simulation.closeness(observed, now(self.batch_shape) or None)
        name = getattr(self._simulation.fn, "__name__", "Simulator")
        return wrap_python(closeness, name=name)(noise, *self._arguments(self.params))
