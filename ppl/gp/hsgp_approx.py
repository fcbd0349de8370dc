"""Gaussian processes as linear models in a basis of sines and cosines.

The method is that of Solin and Särkkä (2020); the rules for its settings are those of
Riutort-Mayol, Bürkner, Andersen, Solin and Vehtari (2022).
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from functools import reduce
from typing import Any, Self

import numpy as np

from ppl.definition.variables import Deterministic
from ppl.distributions import Normal
from ppl.distributions.data_checks import Checked
from ppl.distributions.domains import real
from ppl.distributions.leaves import known_value
from ppl.errors import user_stacklevel
from ppl.gp.base import Base
from ppl.gp.cov import Covariance, Periodic
from ppl.gp.util import as_inputs
from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.ops.axes import LABEL
from ppl_core.tensor import as_tensor
from ppl_core.tensor.convert import to_array

__all__ = [
    "HSGP", "HSGPPeriodic", "approx_hsgp_hyperparams", "approx_hsgp_periodic_m", "calc_eigenvalues",
    "calc_eigenvectors", "set_boundary",
]  # fmt: skip

# For each condition at the ends of the box: the first mode's number, and the modes' shape.
_BOUNDARIES = {
    "dirichlet": (1.0, ops.sin),
    "neumann": (0.0, ops.cos),
    "dirichlet-neumann": (0.5, ops.sin),
    "neumann-dirichlet": (0.5, ops.cos),
}
# For each covariance: the box per unit of the longest scale, and the modes per shortest scale.
_RULES = {"expquad": (3.2, 1.75), "matern52": (4.1, 2.65), "matern32": (4.5, 3.42)}

Boundary = str | Sequence[str]


def _modes(boundary: Boundary, count: int) -> list[tuple[float, ops.Elementwise]]:
    names = [boundary] * count if isinstance(boundary, str) else list(boundary)
    if len(names) != count or not set(names) <= set(_BOUNDARIES):
        raise ValueError(
            f"`boundary` must be one of {list(_BOUNDARIES)}, or {count} of them, not {boundary!r}"
        )
    return [_BOUNDARIES[name] for name in names]


def approx_hsgp_hyperparams(
    x_range: Sequence[float], lengthscale_range: Sequence[float], cov_func: str
) -> tuple[int, float]:
    """Suggest `m` and `c` for inputs, new ones included, and length scales within these ranges."""
    (low, high), (shortest, longest) = x_range, lengthscale_range
    if not (low < high and 0 < shortest < longest):
        raise ValueError("both ranges must run from low to high, and length scales be positive")
    if cov_func.lower() not in _RULES:
        raise ValueError(f"`cov_func` must be one of {list(_RULES)}, not {cov_func!r}")
    (reach, resolution), half_width = _RULES[cov_func.lower()], (high - low) / 2
    c = max(reach * (longest / half_width), 1.2)
    return int(resolution * c / (shortest / half_width)), c


def approx_hsgp_periodic_m(lengthscale_min: float) -> int:
    """Suggest `m` for `HSGPPeriodic`, given the shortest length scale."""
    if lengthscale_min <= 0:
        raise ValueError(f"`lengthscale_min` must be positive, not {lengthscale_min}")
    return math.ceil(1.86 / lengthscale_min) + 1


def set_boundary(X: Any, c: Any) -> np.ndarray:
    """Return the half-widths of a box `c` times as wide as the rows of `X`."""
    half_widths = to_array(c) * np.ptp(to_array(X, "X"), axis=0) / 2
    if not (half_widths > 0).all():
        raise ValueError("`c` must be positive, and each active column of X vary; or give `L`")
    return half_widths


def calc_eigenvalues(L: Any, m: Sequence[int], boundary: Boundary = "dirichlet") -> np.ndarray:
    """Return the squared frequencies: a row for each basis function, a column for each input."""
    starts = [start for start, _ in _modes(boundary, len(m))]
    grids = np.meshgrid(*[start + np.arange(n) for start, n in zip(starts, m, strict=True)])
    return (np.pi * np.column_stack([grid.ravel() for grid in grids]) / (2 * to_array(L))) ** 2


def calc_eigenvectors(
    Xs: Any, L: Any, eigvals: Any, m: Sequence[int], boundary: Boundary = "dirichlet"
) -> Node:
    """Return the basis functions at the centred rows `Xs`."""
    Xs, half_widths, omega = as_inputs(Xs), to_array(L), np.sqrt(to_array(eigvals))
    norms = np.sqrt(np.where(omega == 0, 2, 1) * half_widths)
    waves = [
        wave((Xs[:, k, None] + half_widths[k]) * omega[:, k]) / norms[:, k]
        for k, (_, wave) in enumerate(_modes(boundary, len(m)))
    ]
    return reduce(ops.multiply, waves)


def _root(variances: Node) -> Node:
    """High frequencies' variances underflow to 0, where the root would have no gradient."""
    return ops.sqrt(ops.maximum(variances, np.finfo(float).tiny))


class Box(Checked):
    """Refuses centred inputs at which the basis would only mirror the function inside the box."""

    def __init__(self, half_widths: np.ndarray) -> None:
        super().__init__()
        self.half_widths = half_widths

    def check(self, values: np.ndarray | None) -> None:
        if values is not None and (abs(values) > self.half_widths * (1 + 1e-9)).any():
            raise ValueError(
                f"some inputs are outside the box of the HSGP: they lie up to {abs(values).max(0)} "
                f"from its centre, and `L` is {self.half_widths}. Fit with a `c` or `L` that holds "
                "all inputs that you will give to `conditional` or `set_data`"
            )


class _Basis(Base):
    """The first inputs that it sees fix the centre of the basis, whatever `set_data` does later."""

    cov_func: Covariance
    _centre: np.ndarray | None = None
    _weights: Node | None = None

    def __add__(self, other: Any) -> Self:
        raise TypeError("add the results of `prior`, or the covariance functions, instead")

    def _centred(self, X: Any) -> Node:
        columns = self.cov_func._columns(X)
        if self._centre is None:
            rows = known_value(columns)
            if rows is not None:
                real.require("`X`", rows)
            self._centre = np.zeros(()) if rows is None else (rows.max(0) + rows.min(0)) / 2
        return columns - self._centre

    def _basis(self, X: Any) -> Node:
        raise NotImplementedError

    def conditional(self, name: str, Xnew: Any, dims: Any = None) -> Node:
        """Add the values at `Xnew`, which the coefficients of the prior decide."""
        if self._weights is None:
            raise ValueError("call `prior` before `conditional`")
        Xnew = as_inputs(Xnew)
        values = self._mean(Xnew) + self._basis(Xnew) @ self._weights
        return Deterministic(name, values, dims=dims)


class HSGP(_Basis):
    """A stationary process on `prod(m)` basis functions, valid within a box around the inputs.

    The box has the half-widths `L`, or is `c` times as wide as the inputs.
    """

    def __init__(
        self,
        m: Sequence[int],
        L: Any = None,
        c: Any = None,
        parametrization: str = "noncentered",
        *,
        drop_first: bool = False,
        boundary: Boundary = "dirichlet",
        mean_func: Any = None,
        cov_func: Covariance,
    ) -> None:
        super().__init__(mean_func=mean_func, cov_func=cov_func)
        if not isinstance(cov_func, Covariance):
            raise TypeError("`cov_func` must be stationary, such as `eta**2 * Matern52(...)`")
        count = cov_func.n_dims
        if np.shape(m) != (count,) or not all(n == int(n) >= 1 for n in m):
            raise ValueError(f"`m` must list {count} whole numbers from 1 up, not {m!r}")
        if (L is None) == (c is None):
            raise ValueError("give one of `L` and `c`")
        self._L = None if L is None else to_array(as_tensor(L))
        if self._L is not None and (self._L.shape != (count,) or not (self._L > 0).all()):
            raise ValueError(f"`L` must list {count} positive numbers, not {L!r}")
        if c is not None and (to_array(c) < 1.2).any():
            warnings.warn("a `c` below 1.2 approximates poorly", stacklevel=user_stacklevel())
        form = str(parametrization).lower().replace("-", "").replace("_", "")
        if form not in ("centered", "noncentered"):
            raise ValueError(f"`parametrization` is 'centered' or 'noncentered', not {form!r}")
        _modes(boundary, count)
        self._m, self._c, self._boundary = [int(n) for n in m], c, boundary
        self._first, self._is_centred = int(drop_first), form == "centered"
        self.n_basis_vectors = self._m_star = math.prod(self._m)

    @property
    def L(self) -> Node:
        if self._L is None:
            raise ValueError("`L` follows from `c` and the inputs: call `prior` first")
        return as_tensor(self._L)

    def _eigenvalues(self) -> np.ndarray:
        return calc_eigenvalues(self._L, self._m, self._boundary)[self._first :]

    def _basis(self, X: Any) -> Node:
        centred = self._centred(X)
        rows = known_value(centred)
        if self._L is None:
            if rows is None:
                raise ValueError("the inputs are random, so give `L`: the box is around 0")
            self._L = set_boundary(rows, self._c)
        box = Box(self._L)
        box.check(rows)
        centred = LABEL(centred, attr=box)
        return calc_eigenvectors(centred, self._L, self._eigenvalues(), self._m, self._boundary)

    def prior_linearized(self, X: Any) -> tuple[Node, Node]:
        """Return `phi` and `sqrt_psd`: the process is `phi @ (sqrt_psd * standard normals)`."""
        phi = self._basis(X)
        return phi, _root(self.cov_func.power_spectral_density(np.sqrt(self._eigenvalues())))

    def prior(
        self,
        name: str,
        X: Any,
        dims: Any = None,
        hsgp_coeffs_dims: Any = None,
        *,
        gp_dims: Any = None,
    ) -> Node:
        """Add the values at `X`. The unknown is `{name}_hsgp_coeffs`. `gp_dims` means `dims`."""
        dims = gp_dims if dims is None else dims
        _, scales = self.prior_linearized(X)
        self._beta = Normal(
            f"{name}_hsgp_coeffs",
            sigma=scales if self._is_centred else 1.0,
            shape=self.n_basis_vectors - self._first,
            dims=hsgp_coeffs_dims,
        )
        self._weights = self._beta if self._is_centred else self._beta * scales
        self.f = self.conditional(name, X, dims)
        return self.f


class HSGPPeriodic(_Basis):
    """A process with a `Periodic` covariance and the deviation `scale`, on `m` harmonics."""

    cov_func: Periodic

    def __init__(
        self, m: int, scale: Any = 1.0, *, mean_func: Any = None, cov_func: Periodic
    ) -> None:
        if not isinstance(m, int | np.integer) or m < 1:
            raise ValueError(f"`m` must be a whole number from 1 up, not {m!r}")
        if not isinstance(cov_func, Periodic) or cov_func.n_dims != 1:
            raise ValueError("`cov_func` must be `Periodic` in one column; `scale` sets its size")
        super().__init__(mean_func=mean_func, cov_func=cov_func)
        self._m, self.scale = int(m), scale

    def _waves(self, X: Any) -> tuple[Node, Node]:
        angles = self._centred(X) * (2 * np.pi * np.arange(self._m) / self.cov_func.period)
        return ops.cos(angles), ops.sin(angles)

    def _basis(self, X: Any) -> Node:
        cosines, sines = self._waves(X)
        return ops.concatenate([cosines, sines[:, 1:]], 1)

    def prior_linearized(self, X: Any) -> tuple[tuple[Node, Node], Node]:
        """Return the cosines and sines, and the standard deviations of their coefficients."""
        variances = self.cov_func.power_spectral_density_approx(np.arange(self._m))
        return self._waves(X), self.scale * _root(variances)

    def prior(self, name: str, X: Any, dims: Any = None, hsgp_coeffs_dims: Any = None) -> Node:
        """Add the values at `X`. The unknown is `{name}_hsgp_coeffs_`."""
        _, scales = self.prior_linearized(X)
        self._beta = Normal(f"{name}_hsgp_coeffs_", shape=2 * self._m - 1, dims=hsgp_coeffs_dims)
        self._weights = self._beta * ops.concatenate([scales, scales[1:]])
        self.f = self.conditional(name, X, dims)
        return self.f
