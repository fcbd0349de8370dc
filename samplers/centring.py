"""A change of coordinates in front of a density, whose weights each chain chooses in warm-up."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl_core.kernel import SLACK, Kernel, address_of
from ppl_core.loops.target import target_of
from samplers.library import load_unit, prefetch_unit, record

_UNIT = "driver/centring.c"
_VECTORS = 11
"""In a chain's `coordinates`, before the kernels' workspaces. See ppl_coordinates.h."""
_SCALARS, _WEIGHTS, _MODEL_POSITION, _IS_NON_CENTRED = 0, slice(1, 4), 4, 5


@dataclass(frozen=True, eq=False)
class Centring:
    """Kernels between the model's position x and a standardised one z, under three weights.

    With prior weight a, precision p and pull h, an element of location m and scale s has the
    variance v = 1 / (a / s² + p), and x = (a m / s² + h) v + z √v. Weights (0, 1, 0) leave it as
    it is, and so does a scale below 0. All inputs have the position's shape.
    """

    forward: Kernel
    """From (z, *weights) to (x, the log of the Jacobian's determinant)."""
    backward: Kernel
    """From (x, *weights, the gradient in x) to (the gradient in z, z, locations, scales)."""
    spans: tuple[tuple[int, int, bool], ...]
    """Where each variable with a location and a scale starts and stops, and whether it is centred.
    If it is not, x is the effect that the model makes of it, and (1, 0, 0) leave it as it is."""

    def load(self) -> LoadedCentring:
        return LoadedCentring(self)


def prefetch() -> None:
    prefetch_unit(_UNIT)


@functools.cache
def _library() -> tuple[int, Any]:
    library = load_unit(_UNIT)
    work_size = library.function("ppl_centring_work", "int64_t(*)(intptr_t)")
    return library.address("ppl_close_centred_window"), work_size


def work_size(plan: int) -> int:
    """Count what centring adds to a refit's workspace, under the `ppl_plan` at an address."""
    return _library()[1](plan)


class Coordinates:
    """The layout of each chain's `coordinates`."""

    def __init__(self, centring: Centring) -> None:
        def padded(size: int) -> int:
            block = target_of(centring.forward.device).block
            return -(-(size + SLACK) // block) * block

        forward, backward = centring.forward, centring.backward
        self._dimension = forward.inputs[0].size
        self._stride = padded(self._dimension)
        self._is_non_centred = np.zeros(self._stride)
        for start, stop, is_centred in centring.spans:
            self._is_non_centred[start:stop] = not is_centred
        work = padded(forward.workspace_size), padded(backward.workspace_size)
        self.size = _VECTORS * self._stride + sum(work)
        self.fields = {
            "forward_work": work[0],
            "stride": self._stride,
            "cost": forward.cost + backward.cost,
            "span_count": len(centring.spans),
        }
        """Those of `ppl_centring` that are not addresses."""

    def _vectors(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates[: _VECTORS * self._stride].reshape(_VECTORS, self._stride)

    def put_state(
        self, coordinates: np.ndarray, position: np.ndarray, arrays: dict[str, np.ndarray]
    ) -> None:
        """Take the weights, if any, and with them the chain's own position."""
        vectors = self._vectors(coordinates)
        vectors[_IS_NON_CENTRED] = self._is_non_centred
        vectors[_WEIGHTS][:2] = self._is_non_centred, 1 - self._is_non_centred
        if "centring" in arrays:
            vectors[_SCALARS, 0] = True
            vectors[_WEIGHTS, : self._dimension] = arrays["centring"]
            vectors[_MODEL_POSITION, : self._dimension] = position
            position[:] = arrays["standard_position"]

    def state_arrays(self, coordinates: np.ndarray, position: np.ndarray) -> dict[str, np.ndarray]:
        """Return views of what a state has besides its usual arrays, and of its position."""
        vectors = self._vectors(coordinates)[:, : self._dimension]
        if not vectors[_SCALARS, 0]:
            return {}
        return {
            "centring": vectors[_WEIGHTS],
            "position": vectors[_MODEL_POSITION],
            "standard_position": position,
        }


class LoadedCentring:
    """Owns a `ppl_centring` on the CPU."""

    def __init__(self, centring: Centring) -> None:
        prefetch()
        self._kernels = forward, backward = centring.forward.load(), centring.backward.load()
        self._spans = np.array(centring.spans, np.int64)
        self._struct = record(
            "centring",
            forward=forward.address,
            backward=backward.address,
            spans=address_of(self._spans),
            close_window=_library()[0],
            **Coordinates(centring).fields,
        )
        self.address = address_of(self._struct)

    @contextmanager
    def running(self) -> Iterator[None]:
        forward, backward = self._kernels
        with forward.running(), backward.running():
            yield
