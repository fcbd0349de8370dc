"""A compiled log density, as SciPy's optimisers and finite differences need it."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ppl.approximations.progress import counting_up_to
from ppl.errors import SamplingError
from ppl.lowering.debugging import first_fault
from ppl.lowering.points import Values
from ppl.lowering.terms import Lowered
from ppl.planning.starts import Density
from ppl_core.kernel import LoadedKernel

MAX_HESSIAN_SIZE = 5_000
LBFGS_OPTIONS = {"ftol": 1e-13, "gtol": 1e-7, "maxcor": 20}
"""SciPy's own tolerances stop several deviations short where scales differ or rows are many."""
_STEP_IN_DEVIATIONS = 1e-3
_STEP_TRIES = 8
_NEGLIGIBLE_GAIN = 0.01
_AXES_TRIED = 100


class Objective:
    """The log density of a position. Use it inside `working` or `kernel.running()`."""

    def __init__(self, kernel: LoadedKernel) -> None:
        self.kernel = kernel
        self._call = kernel.prepared(*[0] * len(kernel.kernel.inputs))
        self.evaluations = 0
        self._advance: Callable[[int], object] | None = None

    @contextlib.contextmanager
    def working(self, title: str, most: int, progressbar: bool | str) -> Iterator[None]:
        """Run the kernel, and show a count of its evaluations, which should stay under `most`."""
        counting = counting_up_to(title, most, "evaluations", progressbar)
        try:
            with self.kernel.running(), np.errstate(all="ignore"), counting as self._advance:
                yield
        finally:
            self._advance = None

    def _put(self, x: np.ndarray, inputs: Sequence[np.ndarray]) -> None:
        inputs[0][:] = x

    def _slope(self, gradient: np.ndarray) -> np.ndarray:
        return gradient.copy()

    def logp(self, x: np.ndarray) -> float:
        """Return the log density, which is -inf wherever it is not finite."""
        self._put(x, self._call.inputs)
        self.kernel.raise_for(self._call())
        self.evaluations += 1
        if self._advance:
            self._advance(1)
        value = self._call.outputs[0].item()
        return value if math.isfinite(value) else -math.inf

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log density and its gradient, or -inf and zeros unless both are finite."""
        value, gradient = self.logp(x), self._slope(self._call.outputs[1])
        if value == -math.inf or not np.isfinite(gradient).all():
            return -math.inf, np.zeros_like(gradient)
        return value, gradient

    def loss(self, with_gradient: bool = True) -> Callable[[np.ndarray], Any]:
        """Return the function to minimise."""
        if with_gradient:
            return walled(self)
        loss = walled(lambda x: (self.logp(x), np.empty(0)))
        return lambda x: loss(x)[0]

    def curvature(self, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """Return minus the Hessian times a direction, by central differences of the gradient.

        The step is refined to a small part of the deviation along it, so units do not matter.
        """
        length = float(np.linalg.norm(direction))
        if not length:
            return np.zeros_like(x)
        unit = direction / length
        size = float(np.abs(x) @ np.abs(unit))
        step, product = 1e-5 * max(size, 1), np.full_like(x, np.nan)
        for _ in range(_STEP_TRIES):
            (up, ahead), (down, behind) = self(x + step * unit), self(x - step * unit)
            if min(up, down) == -math.inf:
                step /= 100
                continue
            product = (behind - ahead) / (2 * step)
            bend = abs(float(product @ unit))
            wanted = max(_STEP_IN_DEVIATIONS / math.sqrt(bend), 1e-12 * size) if bend else step
            if 0.1 < wanted / step < 10:
                break
            step = min(wanted, 1e4 * step)
        return product * length

    def precision(self, x: np.ndarray) -> np.ndarray:
        """Return minus the Hessian."""
        rows = np.array([self.curvature(x, np.eye(1, len(x), i)[0]) for i in range(len(x))])
        return (rows + rows.T) / 2

    def is_level(self, x: np.ndarray) -> bool:
        """Whether a Newton step would gain next to nothing, along the gradient or a steep axis."""
        value, gradient = self(x)

        def gains(direction: np.ndarray) -> bool:
            slope = float(gradient @ direction)
            is_flat = abs(slope) <= 1e-6 * np.linalg.norm(direction)
            bend = 0 if is_flat else direction @ self.curvature(x, direction)
            return not (is_flat or slope * slope < _NEGLIGIBLE_GAIN * bend)

        axes = (np.eye(1, len(x), i)[0] for i in np.argsort(-np.abs(gradient))[:_AXES_TRIED])
        return math.isfinite(value) and not gains(gradient) and not any(map(gains, axes))


def walled(function: Density) -> Density:
    """Negate a function and its gradient, for a minimiser.

    Line searches give up at an infinity, so a point where it is not finite is only made somewhat
    worse than the first one, from which they step back.
    """
    wall = None

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal wall
        value, gradient = function(x)
        wall = -value + abs(value) + 1 if wall is None else wall
        return (-value, -gradient) if math.isfinite(value) else (wall, np.zeros_like(gradient))

    return loss


def check_hessian_size(size: int, remedy: str) -> None:
    if size > MAX_HESSIAN_SIZE:
        raise ValueError(
            f"a Hessian can have at most {MAX_HESSIAN_SIZE:,} parameters, and this model has "
            f"{size:,}: {remedy}"
        )


def no_start(lowered: Lowered, values: Values, terms: Sequence[str]) -> SamplingError:
    fault = first_fault(lowered, values, list(terms))
    return SamplingError(
        "the log density or its gradient is not finite at the starting point"
        f"{f': {fault}' if fault else '.'}\n"
        "Give `initvals=`, or look at the model with `model.debug()`."
    )
