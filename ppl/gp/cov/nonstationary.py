"""Covariances that depend on where the points are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ppl.gp.cov.base import BaseCovariance, Covariance, filled
from ppl_core import ops, tensor
from ppl_core.graph.node import INT, Node
from ppl_core.tensor import as_tensor


class Linear(Covariance):
    """(x - c) . (x' - c)."""

    def __init__(self, input_dim: int, c: Any, active_dims: Any = None) -> None:
        super().__init__(input_dim, active_dims)
        self.c = as_tensor(c)

    def full(self, X: Any, Xs: Any = None) -> Node:
        X, Xs = self._slice(X, X if Xs is None else Xs)
        return (X - self.c) @ (Xs - self.c).T

    def diag(self, X: Any) -> Node:
        return ((self._columns(X) - self.c) ** 2).sum(1)


class Polynomial(Linear):
    """((x - c) . (x' - c) + offset) ** d."""

    def __init__(
        self, input_dim: int, c: Any, d: Any, offset: Any, active_dims: Any = None
    ) -> None:
        super().__init__(input_dim, c, active_dims)
        self.d, self.offset = d, offset

    def full(self, X: Any, Xs: Any = None) -> Node:
        return (super().full(X, Xs) + self.offset) ** self.d

    def diag(self, X: Any) -> Node:
        return (super().diag(X) + self.offset) ** self.d


class _WithFunction(Covariance):
    """A covariance that calls `function(X, *args)` on its active columns."""

    def __init__(self, input_dim: int, function: Any, args: Any, active_dims: Any) -> None:
        super().__init__(input_dim, active_dims)
        if not callable(function):
            raise TypeError(f"{type(self).__name__} needs a function, not {function!r}")
        self.function = function
        self.args = () if args is None else args if isinstance(args, tuple) else (args,)

    def _apply(self, X: Any) -> Node:
        return as_tensor(self.function(self._columns(X), *self.args))


class WarpedInput(_WithFunction):
    """`cov_func` on the inputs `warp_func(X, *args)`."""

    def __init__(
        self,
        input_dim: int,
        cov_func: BaseCovariance,
        warp_func: Callable[..., Any],
        args: Any = None,
        active_dims: Any = None,
    ) -> None:
        super().__init__(input_dim, warp_func, args, active_dims)
        self.cov_func = cov_func

    def full(self, X: Any, Xs: Any = None) -> Node:
        return self.cov_func(self._apply(X), None if Xs is None else self._apply(Xs))

    def diag(self, X: Any) -> Node:
        return self.cov_func(self._apply(X), diag=True)


class ScaledCov(_WithFunction):
    """`cov_func` for a function that is multiplied by `scaling_func(X, *args)`."""

    def __init__(
        self,
        input_dim: int,
        cov_func: BaseCovariance,
        scaling_func: Callable[..., Any],
        args: Any = None,
        active_dims: Any = None,
    ) -> None:
        super().__init__(input_dim, scaling_func, args, active_dims)
        self.cov_func = cov_func

    def full(self, X: Any, Xs: Any = None) -> Node:
        scales = tensor.outer(self._apply(X), self._apply(X if Xs is None else Xs))
        return scales * self.cov_func(*self._slice(X, Xs))

    def diag(self, X: Any) -> Node:
        return self._apply(X).ravel() ** 2 * self.cov_func(self._columns(X), diag=True)


class Gibbs(_WithFunction):
    """A squared exponential in one column, with the length scale `lengthscale_func(X, *args)`."""

    def __init__(
        self,
        input_dim: int,
        lengthscale_func: Callable[..., Any],
        args: Any = None,
        active_dims: Any = None,
    ) -> None:
        super().__init__(input_dim, lengthscale_func, args, active_dims)
        if self.n_dims != 1:
            raise ValueError("Gibbs takes one active column")

    def full(self, X: Any, Xs: Any = None) -> Node:
        Xs = X if Xs is None else Xs
        left, right = self._apply(X).ravel()[:, None], self._apply(Xs).ravel()
        spread = left * left + right * right
        gaps = self._columns(X) - self._columns(Xs).T
        return ops.sqrt(2 * left * right / spread) * ops.exp(-(gaps * gaps) / spread)

    def diag(self, X: Any) -> Node:
        return filled(1.0, X)


class Coregion(Covariance):
    """`B[i, j]`, for a column of output numbers. `B` may be given as `W @ W.T + diag(kappa)`."""

    def __init__(
        self,
        input_dim: int,
        W: Any = None,
        kappa: Any = None,
        B: Any = None,
        active_dims: Any = None,
    ) -> None:
        super().__init__(input_dim, active_dims)
        if self.n_dims != 1:
            raise ValueError("Coregion takes one active column")
        if (W is None) != (kappa is None) or (W is None) == (B is None):
            raise ValueError("give `W` and `kappa`, or else `B`")
        if B is None:
            self.W, self.kappa = as_tensor(W), as_tensor(kappa)
            B = self.W @ self.W.T + tensor.diag(self.kappa)
        self.B = as_tensor(B)

    def _outputs(self, X: Any) -> Node:
        return ops.cast(self._columns(X)[:, 0], INT)

    def full(self, X: Any, Xs: Any = None) -> Node:
        return self.B[self._outputs(X)[:, None], self._outputs(X if Xs is None else Xs)]

    def diag(self, X: Any) -> Node:
        return tensor.diagonal(self.B)[self._outputs(X)]
