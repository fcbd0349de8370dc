"""Timing things side by side on a noisy machine."""

import contextlib
import os
import tempfile
import time
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np

import ppl as pm
import samplers
from ppl_core import native
from samplers.diagnostics import UNDECIDED, Screen

SHARED = Path(os.environ.get("PPL_SHARED", Path(__file__).resolve().parents[2] / "shared"))

_REPEAT = """
#include "ppl_abi.h"
PPL_EXPORT void repeat(const ppl_kernel *kernel, void *const *io, double *work, ppl_int count) {
  while (count--) kernel->run(kernel, io, work);
}
"""


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best_of(calls, rounds=7):
    """Take turns, so that a slow spell hits every call alike, and keep each one's best time."""
    return np.min([[seconds(call) for call in calls] for _ in range(rounds)], axis=0)


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def density_of(model):
    return model.lowered.density_program().bind()


def gradients(kernel, count):
    """Return a call that runs `count` gradients with no Python between them."""
    call = kernel.load().prepared(np.full(kernel.inputs[0].shape, 0.1))
    repeat = native.load(_REPEAT).function(
        "repeat", "void(*)(intptr_t, intptr_t, intptr_t, int64_t)"
    )
    return lambda: repeat(*call.arguments, count)


def fit(model, seed=1, **options):
    options = {"progressbar": False, "compute_convergence_checks": False} | options
    return pm.sample(model=model, random_seed=seed, **options)


def counted_fit(model, seed=1, **options):
    """Return a fit and its gradients. Its own statistics would lack those of longer warm-ups."""
    runs, sample = [], samplers.sample

    def watched(job, **how):
        runs.append(sample(job, **how))
        return runs[-1]

    with mock.patch.object(samplers, "sample", watched):
        result = fit(model, seed, **options)
    return result, sum(state.gradients for state in runs[0].states)


def least_ess(result, names=None):
    """The smallest bulk or tail ESS of any element, with 5% tails."""
    posterior = result["posterior"]
    screen, least = Screen(posterior.sizes["chain"], posterior.sizes["draw"], 0.05), np.inf
    for name in names or posterior.data_vars:
        draws = posterior[name].values
        series = np.moveaxis(draws.reshape(*draws.shape[:2], -1), 2, 0)
        sizes = screen(series[np.ptp(series, axis=(1, 2)) > 0])[:2]
        least = np.fmin.reduce(np.where(sizes == UNDECIDED, 1, sizes), None, initial=least)
    return least


@contextlib.contextmanager
def empty_cache():
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, PPL_CACHE_DIR=folder):
        yield
