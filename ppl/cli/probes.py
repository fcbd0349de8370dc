"""What `doctor` runs in child processes: `python -m ppl.cli.probes NAME [ARGUMENT]`.

A probe prints as it goes, so that a crash leaves a trail, and fails by raising.
"""

from __future__ import annotations

import logging
import os
import platform
import shlex
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import ppl
from ppl.cli.cache import describe
from ppl_core import blas_threads, native
from ppl_core.cuda import nvrtc, open_device
from ppl_core.native import builds, system
from ppl_core.native.compiler import installed_compilers, places_for
from ppl_core.ops.linalg import LARGEST_INLINE

_LANES = (
    '#include "ppl_abi.h"\n#include "ppl_lanes.h"\nPPL_EXPORT int lanes(void) { return PPL_LANES; }'
)


def machine() -> None:
    print(f"ppl {ppl.__version__}, Python {platform.python_version()}, NumPy {np.__version__}")
    print(platform.platform())
    cores, gibibytes = system.available_cores(), system.available_memory() / 2**30
    print(f"cores: {cores}; memory available: {gibibytes:.1f} GiB")


def cache() -> None:
    store = native.Cache.from_environment()
    print(describe(store))
    key, content = native.cache_key("doctor"), os.urandom(4096)
    store.put(key, content)
    kept = store.get(key)
    store.discard(key)
    if kept != content:
        raise RuntimeError("an entry could not be written, kept private and read back")


def compiler(name: str) -> None:
    chosen = next(each for each in installed_compilers() if each.name == name)
    version = subprocess.run([*chosen.command, "--version"], capture_output=True, text=True)
    print(version.stdout.partition("\n")[0])
    # Ask first: a fit would quietly go on to the next compiler.
    first, *others = places_for(chosen)
    if (problem := builds.probe(chosen, first)) and all(builds.probe(chosen, x) for x in others):
        raise RuntimeError(f"it cannot build a library that loads: {problem}")
    os.environ["CC"] = shlex.join(chosen.command)
    sampling()


def sampling() -> None:
    lanes = native.load(_LANES).function("lanes", "int(*)(void)")()
    print(f"vector width: {lanes} doubles")
    _fit_known_posterior()
    print("sampled a known posterior correctly")


def blas() -> None:
    import scipy.linalg
    import threadpoolctl

    print(f"SciPy {scipy.__version__}")
    for library in threadpoolctl.threadpool_info():
        print(f"{library['internal_api']} {library['version']}, threads: {library['num_threads']}")
    if blas_threads.accelerate():
        print("Accelerate, kept to one thread for each chain")
    elif sys.platform == "darwin" and os.environ.get("VECLIB_MAXIMUM_THREADS") != "1":
        print("before macOS 15 only VECLIB_MAXIMUM_THREADS=1 keeps Accelerate to one thread")
    size = LARGEST_INLINE + 1
    covariance = 0.5 ** np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    observed = np.linalg.cholesky(covariance) @ np.random.default_rng(1).normal(size=size)
    with ppl.Model():
        variance = ppl.InverseGamma("variance", 3, 2)
        matrix = variance * covariance + 1e-12 * np.eye(size)
        # A multivariate normal, by the LU factors that kernels leave to LAPACK at this size.
        squares = observed @ ppl.math.linalg.solve(matrix, observed)
        ppl.Potential("y", -0.5 * (ppl.math.linalg.slogdet(matrix)[1] + squares))
        fit = _sample(draws=150)
    shape, scale = 3 + size / 2, 2 + observed @ np.linalg.solve(covariance, observed) / 2
    mean = scale / (shape - 1)
    _compare(fit.posterior["variance"].values, mean, mean / np.sqrt(shape - 2))
    print(f"sampled through LAPACK's factors of a {size} x {size} matrix")


def arviz() -> None:
    import arviz as az

    print(f"ArviZ {az.__version__}")
    fit = _fit_known_posterior()
    az.summary(fit)
    with tempfile.TemporaryDirectory() as folder:
        fit.to_netcdf(os.path.join(folder, "fit.nc"))
    print("summarised a fit and saved it as NetCDF")


def gpu() -> None:
    device = open_device("cuda")
    print(f"{device.name}, sm_{device.architecture}, {device.free_memory() / 2**30:.1f} GiB free")
    print("driver for CUDA {}.{}, NVRTC {}.{}".format(*device.driver_version, *nvrtc.version()))
    _fit_known_posterior("cuda")
    print("sampled a known posterior correctly")


def _fit_known_posterior(device: str = "cpu") -> Any:
    counts = np.arange(37) % 5
    exposure = np.linspace(0.5, 1.5, len(counts))
    with ppl.Model():
        rate = ppl.Gamma("rate", 2, 1)
        ppl.Poisson("counts", rate * exposure, observed=counts)
        fit = _sample(draws=500, device=device)
    shape, inverse_scale = 2 + counts.sum(), 1 + exposure.sum()
    _compare(fit.posterior["rate"].values, shape / inverse_scale, np.sqrt(shape) / inverse_scale)
    return fit


def _sample(draws: int, device: str = "cpu") -> Any:
    return ppl.sample(
        draws,
        tune=draws,
        chains=2,
        device=device,
        random_seed=1,
        progressbar=False,
        compute_convergence_checks=False,
    )


def _compare(draws: np.ndarray, mean: float, sd: float) -> None:
    """Catch wrong arithmetic. The margins are five standard errors of 100 independent draws."""
    if not (abs(draws.mean() - mean) < 0.5 * sd and abs(draws.std() - sd) < 0.35 * sd):
        raise RuntimeError(
            f"wrong posterior: mean {draws.mean():.4g} and sd {draws.std():.4g}, "
            f"where the exact values are {mean:.4g} and {sd:.4g}"
        )


_PROBES: dict[str, Callable[..., None]] = {
    probe.__name__: probe for probe in (machine, cache, compiler, sampling, blas, arviz, gpu)
}

if __name__ == "__main__":
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore", FutureWarning)
    try:
        _PROBES[sys.argv[1]](*sys.argv[2:])
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")
