"""Particles in this process's memory, and the native tasks on them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ppl_core.kernel import Kernel, LoadedKernel, address_of, aligned_zeros
from ppl_core.ops.python_callback import PythonCallback
from samplers.library import load_unit, prefetch_unit, record, structs
from samplers.smc.mixtures import Normal
from samplers.threads import run_batch

_UNIT = "driver/particles.c"
_EVALUATE, _LOCATE, _MOVE, _CLIMB, _KEEP = range(5)
_WIDEST_VECTOR = 8
_DENSITIES_PER_STEP = 4
_COST_PER_THREAD = 1_000_000


def prefetch() -> None:
    prefetch_unit(_UNIT)


@dataclass(frozen=True, kw_only=True)
class Path:
    """Two log densities of a position. Tempering leads from the first to the second.

    Their kernels take (position, *noise) and give the gradient too. Or else they take (a number,
    position, *noise), and have none. Noise is uniform, and new at each evaluation: it makes the
    target a random estimate.
    """

    source: Kernel
    target: Kernel
    branch: Kernel | None = None
    """The target with the parts of its mixtures that its noise picks, for finding modes."""
    dimension: int
    integers: int
    """How many of the last coordinates count only by the whole number below them."""
    has_gradient: bool

    @property
    def is_noisy(self) -> bool:
        return len(self.target.inputs) > 2 - self.has_gradient


class Particles(NamedTuple):
    positions: np.ndarray
    heights: np.ndarray
    """The log densities of source and target. Where either is -inf, the latter is."""

    @property
    def log_ratio(self) -> np.ndarray:
        return self.heights[:, 1] - self.heights[:, 0]

    def take(self, rows: Any) -> Particles:
        return Particles(self.positions[rows], self.heights[rows])


@dataclass(frozen=True, eq=False)
class Mixture:
    normals: Sequence[Normal]
    shares: np.ndarray
    step_sizes: np.ndarray
    """Of the local moves in each component, in its deviations."""
    second_normals: Sequence[Normal] = ()
    """What the second half of the particles has in the place of `normals`, if anything."""

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        pairs = zip(self.normals, rng.multinomial(count, self.shares), strict=True)
        return rng.permutation(np.vstack([normal.draw(n, rng) for normal, n in pairs]))


class Places(NamedTuple):
    """Of particles in a mixture."""

    component: np.ndarray
    squared_distance: np.ndarray
    log_density: np.ndarray
    """Less a constant that depends on the dimension alone."""


class Swarm:
    """Runs a path's kernels for many particles. Random numbers follow the tasks and rows alone."""

    def __init__(self, path: Path, rng: np.random.Generator, cores: int) -> None:
        self.path, self.cores = path, cores
        self._source, self._target = path.source.load(), path.target.load()
        self._library = load_unit(_UNIT)
        self._size = self._library.function("ppl_mover_size", "int64_t(*)(intptr_t)")
        self._work = self._library.function(
            "ppl_visit_particles", "int(*)(intptr_t, intptr_t, double)"
        )
        self._width = -(-path.dimension // _WIDEST_VECTOR) * _WIDEST_VECTOR
        self._key = rng.integers(2**63, size=2).tolist()
        self._round = 0
        self._pointed_to: list[np.ndarray] = []

    def evaluate(self, positions: np.ndarray) -> Particles:
        particles = Particles(np.array(positions, order="C"), np.zeros((len(positions), 2)))
        self._visit(_EVALUATE, particles)
        return particles

    def locate(self, particles: Particles, mixture: Mixture) -> Places:
        return self._in_mixture(_LOCATE, particles, mixture)

    def climb(self, particles: Particles, mixture: Mixture, steps: int) -> None:
        """Take each particle up the target, in place, but not into a component's middle."""
        self._in_mixture(_CLIMB, particles, mixture, beta=1, steps=steps)

    def move(
        self, particles: Particles, mixture: Mixture, beta: float, steps: int, **kinds: bool
    ) -> tuple[Places, np.ndarray]:
        """Move in place, by `walks` and `jumps`. Also return each particle's rates for the two."""
        rates = np.zeros((len(particles.positions), 2))
        fields = {"beta": beta, "steps": steps, "rates": address_of(rates), **kinds}
        return self._in_mixture(_MOVE, particles, mixture, **fields), rates

    def keep(self, particles: Particles, variables: Kernel) -> list[np.ndarray]:
        """Run a kernel from (position, *noise) to what is kept of a particle."""
        count, specs = len(particles.positions), variables.outputs
        arrays = [np.empty((count, *spec.shape), spec.storage) for spec in specs]
        self._visit(
            _KEEP,
            particles,
            variables.load(),
            output_count=len(specs),
            output_sizes=self._table([spec.size for spec in specs]),
            outputs=self._table([address_of(x) for x in arrays]),
        )
        return [x.astype(spec.dtype, copy=False) for x, spec in zip(arrays, specs, strict=True)]

    def _in_mixture(
        self, task: int, particles: Particles, mixture: Mixture, **fields: float
    ) -> Places:
        table = np.zeros((2, len(mixture.normals)), structs()["component"])
        table["share"], table["step_size"] = mixture.shares, mixture.step_sizes
        normals = [*mixture.normals, *(mixture.second_normals or mixture.normals)]
        for row, normal in zip(table.reshape(-1), normals, strict=True):
            row["log_peak"] = np.log(row["share"]) - normal.log_volume
            row["mean"], row["scale"] = self._padded(normal.mean), self._padded(normal.scale)
            row["inverse_scale"] = self._padded(1 / normal.scale)
            row["real_scale"] = self._padded(normal.scale[: self._reals])
            if normal.stretch is not None and normal.inverse_stretch is not None:
                row["stretch"] = self._padded(normal.stretch)
                row["inverse_stretch"] = self._padded(normal.inverse_stretch)
        places = np.zeros((len(particles.positions), 3))
        fields |= {"components": address_of(table), "component_count": table.shape[1]}
        self._visit(task, particles, None, places=address_of(places), **fields)
        return Places(places[:, 0].astype(int), places[:, 1], places[:, 2])

    @property
    def _reals(self) -> int:
        return self.path.dimension - self.path.integers

    def _padded(self, array: np.ndarray) -> int:
        padded = aligned_zeros(self._width**array.ndim).reshape((self._width,) * array.ndim)
        padded[tuple(map(slice, array.shape))] = array
        self._pointed_to.append(padded)
        return address_of(padded)

    def _table(self, numbers: Sequence[int]) -> int:
        self._pointed_to.append(np.array(numbers, np.int64))
        return address_of(self._pointed_to[-1])

    def _visit(
        self,
        task: int,
        particles: Particles,
        variables: LoadedKernel | None = None,
        **fields: float,
    ) -> None:
        path, count, own = self.path, len(particles.positions), variables or self._target
        self._kernels = [variables] if variables else [self._source, self._target]
        noises = own.kernel.inputs[1 if variables or path.has_gradient else 2 :]
        densities = max(_DENSITIES_PER_STEP * fields.get("steps", 0), 1)
        self.step_cost = densities * (sum(x.kernel.cost for x in self._kernels) + 20 * self._width)
        self._round += 1
        self.run = record(
            "swarm",
            task=task,
            count=count,
            dimension=path.dimension,
            reals=self._reals,
            width=self._width,
            has_gradient=path.has_gradient,
            source=self._source.address,
            target=self._target.address,
            variables=own.address,
            source_work=path.source.workspace_size,
            kernel_work=own.kernel.workspace_size,
            noise_count=len(noises),
            noise_sizes=self._table([spec.size for spec in noises]),
            key=self._key[0],
            other_key=self._key[1],
            round=self._round,
            positions=address_of(particles.positions),
            heights=address_of(particles.heights),
            cost=self.step_cost,
            **fields,
        )
        self.address = address_of(self.run)
        threads = min(self.cores, 1 + int(count * self.step_cost // _COST_PER_THREAD))
        routines = [routine for x in self._kernels for routine in x.kernel.routines]
        if any(isinstance(x, PythonCallback) for x in routines):
            threads = 1  # more would only pass Python's lock around
        run_batch(self, self._work, self._work, threads, lambda: None)
        self._pointed_to.clear()
        failed = next((x for x in self._kernels if x.has_failed), own)
        failed.raise_for(int(self.run["status"]))

    # With `run`, `address` and `step_cost`, these make it a `Workload`.

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            for kernel in self._kernels:
                stack.enter_context(kernel.running())
            yield

    def share_refit_work(self, threads: int) -> list[int]:
        self._pointed_to += [aligned_zeros(self._size(self.address)) for _ in range(threads)]
        return [address_of(work) for work in self._pointed_to[-threads:]]

    def discard_warmup(self) -> None:
        """Particles have none."""
