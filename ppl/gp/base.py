"""What all Gaussian processes share."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ppl.distributions import MvNormal
from ppl.distributions.domains import first_failure
from ppl.distributions.fitted import as_fitted
from ppl.distributions.leaves import known_value
from ppl.gp.cov import BaseCovariance, Constant
from ppl.gp.mean import Zero
from ppl.gp.util import stabilize
from ppl_core.graph.node import Node
from ppl_core.tensor import as_tensor, linalg

Given = Mapping[str, Any] | None
"""What a part of a sum of processes is conditioned on: the sum as "gp", and its data."""


def solve_lower(factor: Node, b: Node) -> Node:
    return linalg.solve_triangular(factor, b, lower=True)


def complete(y: Any) -> Node:
    """Check observations to condition on."""
    observations = as_tensor(y, "y")
    array = known_value(observations)
    if array is not None and not np.isfinite(array).all():
        found = first_failure(np.isfinite(array), array)
        raise ValueError(f"`y` has {found}: drop that row, which the process can then predict")
    return observations


def training(data: Node) -> Node:
    """Mark inputs or observations. The draws of a fit say nothing of the process under others."""
    return as_fitted(
        data,
        "a Gaussian process is tied to the data that it was fitted to. Put that data back, add "
        '`gp.conditional("f_new", X_new)` to the model, and predict with `var_names=["f_new"]`. '
        "A marginal process takes `pred_noise=True` for new observations, and `given=` for other "
        "data to condition on; `HSGP` follows `set_data`",
    )


def predictive(name: str, mu: Node, cov: Node, kwargs: Mapping[str, Any]) -> Node:
    """Add a conditional, whose covariance is a difference that rounding may leave singular."""
    return MvNormal(name, mu=mu, cov=cov, **{"method": "eigh", **kwargs})


class Base:
    """A mean function and a covariance function."""

    observed_names: tuple[str, ...] = ()
    """The attributes that `prior` or `marginal_likelihood` sets, and `given` may replace."""

    def __init__(self, *, mean_func: Any = None, cov_func: Any = None) -> None:
        self.mean_func = Zero() if mean_func is None else mean_func
        self.cov_func = Constant(0.0) if cov_func is None else cov_func
        if not callable(self.mean_func) or not isinstance(self.cov_func, BaseCovariance):
            raise TypeError("`mean_func` must come from `gp.mean`, and `cov_func` from `gp.cov`")

    def __add__(self, other: Any) -> Self:
        if type(other) is not type(self):
            raise TypeError(f"cannot add a {type(other).__name__} to a {type(self).__name__}")
        total = copy.copy(self)
        total.mean_func = self.mean_func + other.mean_func
        total.cov_func = self.cov_func + other.cov_func
        for name in self.observed_names:
            vars(total).pop(name, None)
        return total

    def _given(self, given: Given) -> list[Any]:
        """Return the process that was observed, and then what `observed_names` names."""
        given = given or {}
        whole = given.get("gp", self)
        known = vars(whole) | vars(self) | dict(given)
        missing = [name for name in self.observed_names if name not in known]
        if missing:
            first = "prior" if hasattr(self, "prior") else "marginal_likelihood"
            raise ValueError(f"`{missing[0]}` is not known: call `{first}` first, or pass `given`")
        return [whole, *[known[name] for name in self.observed_names]]

    def _mean(self, X: Node) -> Node:
        return as_tensor(self.mean_func(X))

    def _moments(self, Xnew: Node, cross: Node, residual: Node, diag: bool) -> tuple[Node, Node]:
        """Condition on whitened residuals, given their covariances `cross` with the new points."""
        explained = (cross * cross).sum(0) if diag else cross.T @ cross
        return self._mean(Xnew) + residual.T @ cross, self.cov_func(Xnew, diag=diag) - explained


def with_noise(
    cov: Node, Xnew: Node, noise: BaseCovariance | None, diag: bool, jitter: float
) -> Node:
    """Add the noise to a conditional covariance, or else the jitter to a full one."""
    if noise is not None:
        return cov + noise(Xnew, diag=diag)
    return cov if diag else stabilize(cov, jitter)
