"""What covariance functions share, and their sums, products and powers."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ppl.errors import user_stacklevel
from ppl.gp.util import as_inputs
from ppl_core import ops, tensor
from ppl_core.graph.extents import current
from ppl_core.graph.node import Node
from ppl_core.tensor import as_tensor


class BaseCovariance:
    """A function of pairs of rows. A subclass writes `full` and `diag`."""

    __array_ufunc__ = None  # Arrays and tensors on the left of an operator leave it to us.

    def __call__(self, X: Any, Xs: Any = None, diag: bool = False) -> Node:
        X = as_inputs(X)
        if diag:
            return as_tensor(self.diag(X))
        return as_tensor(self.full(X, None if Xs is None else as_inputs(Xs)))

    def full(self, X: Any, Xs: Any = None) -> Node:
        """Return the covariances of the rows of `X` with those of `Xs`, or with each other."""
        raise NotImplementedError(f"{type(self).__name__} does not define `full`")

    def diag(self, X: Any) -> Node:
        """Return the variance at each row of `X`."""
        return tensor.diagonal(self.full(X))

    def power_spectral_density(self, omega: Any) -> Node:
        """Return the Fourier transform at each row of angular frequencies in `omega`."""
        raise NotImplementedError(
            f"{type(self).__name__} has no power spectral density here; "
            "ExpQuad, Matern12, Matern32 and Matern52 have, as do their multiples and sums"
        )

    def __add__(self, other: Any) -> Add:
        return Add([self, other])

    def __mul__(self, other: Any) -> Prod:
        return Prod([self, other])

    __radd__, __rmul__ = __add__, __mul__

    def __pow__(self, other: Any) -> Exponentiated:
        return Exponentiated(self, other)


def filled(value: Any, *inputs: Any) -> Node:
    """Repeat a value along one axis for the rows of each of `inputs`."""
    return ops.broadcast_to(ops.as_float(as_tensor(value)), [X.shape[0] for X in inputs])


class Constant(BaseCovariance):
    """The covariance `c` between any two points."""

    def __init__(self, c: Any) -> None:
        self.c = c

    def full(self, X: Any, Xs: Any = None) -> Node:
        return filled(self.c, X, X if Xs is None else Xs)

    def diag(self, X: Any) -> Node:
        return filled(self.c, X)


class WhiteNoise(BaseCovariance):
    """Independent noise with the standard deviation `sigma`."""

    def __init__(self, sigma: Any) -> None:
        self.sigma = sigma

    def full(self, X: Any, Xs: Any = None) -> Node:
        return tensor.eye(X.shape[0]) * self.diag(X) if Xs is None else filled(0.0, X, Xs)

    def diag(self, X: Any) -> Node:
        return filled(as_tensor(self.sigma) ** 2, X)


class Covariance(BaseCovariance):
    """A function of the columns `active_dims` of inputs that have `input_dim` columns."""

    def __init__(self, input_dim: int, active_dims: Any = None) -> None:
        if not isinstance(input_dim, int | np.integer) or input_dim < 1:
            raise ValueError(f"`input_dim` must be the number of columns of X, not {input_dim!r}")
        self.input_dim = input_dim
        columns = np.arange(input_dim) if active_dims is None else active_dims
        self.active_dims = np.atleast_1d(np.asarray(columns, int))
        if not self.active_dims.size or self.active_dims.max() > input_dim:
            raise ValueError(f"`active_dims` must pick among {input_dim} columns, not {columns!r}")

    @property
    def n_dims(self) -> int:
        return len(self.active_dims)

    def _slice(self, X: Any, Xs: Any = None) -> tuple[Node, Any]:
        return self._columns(X), None if Xs is None else self._columns(Xs)

    def _columns(self, X: Any) -> Node:
        X = as_inputs(X)
        width = current(X.shape[1])
        if width is not None and width <= self.active_dims.max():
            raise ValueError(
                f"{type(self).__name__} uses column {self.active_dims.max()}, "
                f"but the inputs have only {width}"
            )
        if width is not None and width > self.input_dim:
            message = f"the inputs have {width} columns, but `input_dim` is {self.input_dim}"
            warnings.warn(message, stacklevel=user_stacklevel())
        return X[:, self.active_dims]


class _Combination(Covariance):
    """Covariance functions, numbers and matrices under one operator."""

    combine: Callable[[Node, Node], Node]

    def __init__(self, factor_list: Sequence[Any]) -> None:
        self.factors: list[Any] = []
        for factor in factor_list:
            if type(factor) is type(self):
                self.factors += factor.factors
            else:
                is_function = isinstance(factor, BaseCovariance)
                self.factors.append(factor if is_function else as_tensor(factor))
        self._sliced = [x for x in self.factors if isinstance(x, Covariance) and x.n_dims]
        widths = {x.input_dim for x in self._sliced}
        if len(widths) > 1:
            raise ValueError(f"the covariances must share one `input_dim`, not {sorted(widths)}")
        self.input_dim = max(widths, default=0)
        self.active_dims = np.unique([d for x in self._sliced for d in x.active_dims]).astype(int)

    def full(self, X: Any, Xs: Any = None) -> Node:
        parts = [x if isinstance(x, Node) else x(X, Xs) for x in self.factors]
        return reduce(type(self).combine, parts)

    def diag(self, X: Any) -> Node:
        def part(x: Any) -> Node:
            if not isinstance(x, Node):
                return x(X, diag=True)
            return tensor.diagonal(x) if x.ndim == 2 else x

        return reduce(type(self).combine, map(part, self.factors))

    def _spectrum(self, factor: BaseCovariance, omega: Any) -> Node:
        if not isinstance(factor, Covariance):
            return factor.power_spectral_density(omega)
        if set(factor.active_dims) != set(self.active_dims):
            raise ValueError("a power spectral density needs the same `active_dims` in each term")
        order = np.searchsorted(self.active_dims, factor.active_dims)
        return factor.power_spectral_density(as_tensor(omega)[:, order])


class Add(_Combination):
    """A sum of covariances."""

    combine = ops.add

    def power_spectral_density(self, omega: Any) -> Node:
        terms = [Constant(x) if isinstance(x, Node) else x for x in self.factors]
        return reduce(ops.add, [self._spectrum(x, omega) for x in terms])


class Prod(_Combination):
    """A product of covariances and scales."""

    combine = ops.multiply

    def power_spectral_density(self, omega: Any) -> Node:
        scales = [x for x in self.factors if isinstance(x, Node)]
        functions = [x for x in self.factors if not isinstance(x, Node)]
        if len(functions) > 1:
            raise NotImplementedError("a product of covariances has no power spectral density here")
        return reduce(ops.multiply, scales, self._spectrum(functions[0], omega))


class Exponentiated(_Combination):
    """A covariance to a power, element by element."""

    combine = ops.power

    def __init__(self, kernel: BaseCovariance, power: Any) -> None:
        power = tensor.squeeze(as_tensor(power))
        if power.ndim:
            raise ValueError("a covariance can only be raised to the power of one number")
        super().__init__([kernel, power])


class Kron(Covariance):
    """A product of covariances, each on its own block of consecutive columns."""

    def __init__(self, factor_list: Sequence[Covariance]) -> None:
        self.factors = list(factor_list)
        super().__init__(sum(factor.input_dim for factor in self.factors))

    def _blocks(self, X: Any) -> list[Any]:
        ends = np.cumsum([factor.input_dim for factor in self.factors])
        starts = [0, *ends[:-1]]
        return [None if X is None else X[:, a:b] for a, b in zip(starts, ends, strict=True)]

    def full(self, X: Any, Xs: Any = None) -> Node:
        blocks = zip(self.factors, self._blocks(X), self._blocks(Xs), strict=True)
        return reduce(ops.multiply, [factor(x, xs) for factor, x, xs in blocks])

    def diag(self, X: Any) -> Node:
        blocks = zip(self.factors, self._blocks(X), strict=True)
        return reduce(ops.multiply, [factor(x, diag=True) for factor, x in blocks])
