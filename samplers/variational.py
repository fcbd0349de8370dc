"""A normal that climbs the evidence lower bound of a density, by the steps in variational.c."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl_core.kernel import LoadedKernel, address_of, aligned_zeros
from samplers.library import load_unit, prefetch_unit

_UNIT = "variational.c"
_SUMS = ("mean_sum", "scale_sum", "mean_rates", "scale_rates", "shear_rates")
_VECTORS = (
    *("mean", "scale", "mean_slope", "scale_slope", "mean_power", "scale_power"),
    *("anchor", "anchor_gradient", "last_mean", *_SUMS),
    *("velocity", "noise", "shift", "position", "even", "odd", "other", "stretch", "zero"),
)
_SLICE_COST = 2e8
_WIDEST = 1e60
"""Of a deviation. A wider one shows a direction in which the density is flat."""


def prefetch() -> None:
    prefetch_unit(_UNIT)


class Normal(NamedTuple):
    mean: np.ndarray
    factor: np.ndarray
    """The Cholesky factor of the covariance, or the deviations of a mean field."""

    @property
    def diagonal(self) -> np.ndarray:
        return self.factor if self.factor.ndim == 1 else np.diag(self.factor)

    @property
    def deviations(self) -> np.ndarray:
        return np.linalg.norm(self.factor.reshape(len(self.mean), -1), axis=1)

    @property
    def covariance(self) -> np.ndarray:
        return np.diag(self.factor**2) if self.factor.ndim == 1 else self.factor @ self.factor.T

    @property
    def is_endless(self) -> np.ndarray:
        return self.diagonal > _WIDEST

    def at(self, noise: np.ndarray) -> np.ndarray:
        """Turn rows of standard noise into draws."""
        return self.mean + (noise * self.factor if self.factor.ndim == 1 else noise @ self.factor.T)


class Batches(NamedTuple):
    """A density that is an unbiased estimate of another, given lists of random rows."""

    kernel: LoadedKernel
    row_counts: Sequence[int]
    """For each of its inputs after the position, how many rows there are to pick from."""


class Ascent:
    """The state of the climb. Use it inside the kernels' `running()`."""

    def __init__(
        self, density: LoadedKernel, batches: Batches | None, full_rank: bool, key: np.ndarray
    ) -> None:
        self.size = size = density.kernel.inputs[0].size
        self._width = width = -(-size // 8) * 8
        self._whole = density.prepared(0.0) if batches else None
        self._density = density
        self._kernel = kernel = batches.kernel if batches else density
        vectors = aligned_zeros(len(_VECTORS) * width).reshape(-1, width)
        self.vectors = dict(zip(_VECTORS, vectors[:, :size], strict=True))
        matrices = aligned_zeros(2 * size * width * full_rank).reshape(2, -1, width)
        self._factor, self._factor_sum = (x[:, :size].T for x in matrices)
        self.full_rank = full_rank

        self._call = call = kernel.prepared(*[0] * len(kernel.kernel.inputs))
        self.batch_sizes = np.array([len(x) for x in call.inputs[1:]], np.int64)
        self.row_counts = np.array(batches.row_counts if batches else (), np.int64)
        self.dilution = np.max(
            np.minimum(size, self.row_counts) / self.batch_sizes, initial=1
        ).item()
        """How many steps it takes to read a row for each parameter. All is slower by as much."""
        self.vectors["mean_power"][:] = self.vectors["scale_power"][:] = self.dilution
        fields = [*call.arguments, size, width, address_of(vectors)]
        fields += [address_of(x) if full_rank else 0 for x in matrices]
        fields += [len(self.row_counts), address_of(self.batch_sizes), address_of(self.row_counts)]
        self._struct = np.array([*fields, *key, *[0] * 5], np.int64)
        self._counts, self._anchored = self._struct[-3:-1], self._struct[-1:].view(float)
        self._address = address_of(self._struct)
        library = load_unit(_UNIT)
        self._average = library.function(
            "ppl_fixed_average", "int(*)(intptr_t, intptr_t, int64_t, int64_t, intptr_t)"
        )
        self._ascend = library.function(
            "ppl_ascend", "int(*)(intptr_t, int64_t, double, double, intptr_t)"
        )
        self.cost = (2 + bool(batches)) * kernel.kernel.cost + 100 * size + 3 * size**2 * full_rank
        """Of a step, in the units of a kernel's."""

    @property
    def slice_length(self) -> int:
        """How many steps to take at once, so that Ctrl-C is heard."""
        return max(1, int(_SLICE_COST // self.cost))

    @property
    def steps(self) -> int:
        return int(self._counts[0])

    @property
    def summed(self) -> int:
        """How many steps of this round had a finite loss."""
        return int(self._counts[1])

    @property
    def normal(self) -> Normal:
        factor = self._factor if self.full_rank else self.vectors["scale"]
        return Normal(self.vectors["mean"].copy(), factor.copy())

    def move_to(self, mean: np.ndarray, scale: np.ndarray) -> None:
        """Become a normal with no correlations."""
        self.vectors["mean"][:] = self.vectors["last_mean"][:] = mean
        self.vectors["scale"][:] = scale
        if self.full_rank:
            self._factor[:] = np.diag(scale)
        self._drop_anchor()

    def expect(self, couplings: np.ndarray) -> None:
        """Give a mean field a guess at the precision matrix, scaled to a unit diagonal.

        It changes no expectation, and the better it is, the less noise the steps have.
        """
        self._couplings = self.padded(couplings - np.diag(np.diag(couplings)))
        self._struct[-4] = address_of(self._couplings)
        self.cost += self.size**2

    def _drop_anchor(self) -> None:
        """Read all rows at the mean, unless the density there is not finite."""
        if (call := self._whole) is None:
            return
        call.inputs[0][:] = self.vectors["mean"]
        self._density.raise_for(call())
        value, gradient = call.outputs
        if np.isfinite(value + gradient.sum()):
            self._anchored[0] = value
            self.vectors["anchor"][:], self.vectors["anchor_gradient"][:] = call.inputs[0], gradient

    def padded(self, rows: np.ndarray) -> np.ndarray:
        return np.pad(rows, [(0, 0), (0, self._width - self.size)])

    def fixed_bound(
        self, normal: Normal, noise: np.ndarray, pairs: int
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Estimate a mean field's bound, but for a constant, with `padded` noise. It may be NaN.

        Also return its slopes in the mean and in the log of the scale.
        """
        self.vectors["mean"][:], self.vectors["scale"][:] = normal
        self._drop_anchor()
        value = np.empty(())
        where = address_of(noise), len(noise), pairs, address_of(value)
        self._kernel.raise_for(self._average(self._address, *where))
        bound = value + np.log(normal.factor).sum()
        return float(bound), self.vectors["mean_slope"].copy(), self.vectors["scale_slope"] + 1

    def begin_round(self) -> None:
        """Empty the sums."""
        for name in _SUMS:
            self.vectors[name][:] = 0
        self._factor_sum[:] = self._counts[1] = 0
        self._drop_anchor()

    def climb(self, losses: np.ndarray, rate: float, memory: float) -> None:
        """Take a step for each place in `losses`. Its size follows the last `memory` gradients."""
        how = len(losses), rate / self.dilution**0.5, memory, address_of(losses)
        self._kernel.raise_for(self._ascend(self._address, *how))

    @property
    def average(self) -> Normal:
        """That of the round so far."""
        factor = self._factor_sum if self.full_rank else self.vectors["scale_sum"]
        return Normal(self.vectors["mean_sum"] / self.summed, factor / self.summed)
