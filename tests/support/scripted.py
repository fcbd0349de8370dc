"""A job whose gradient calls back into Python, so that a test decides what happens, and when."""

import contextlib
import itertools
import os
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import numpy as np

import samplers
from ppl_core.kernel import CALLBACK_FAILED, ArraySpec, Kernel
from ppl_core.native import ffi
from samplers.checkpoint import Checkpoint, saver
from samplers.executors import coordinator

# Independent normals, whose means are the kernel's first array.
_SOURCE = """
#include "ppl_abi.h"
PPL_EXPORT int ppl_run(const ppl_kernel *kernel, void *const *io, double *work) {
  const double *x = io[0], *mean = kernel->arrays[0];
  double *logp = io[1], *gradient = io[2];
  *logp = 0;
  for (ppl_int i = 0; i < kernel->sizes[0]; i++) {
    gradient[i] = mean[i] - x[i];
    *logp -= gradient[i] * gradient[i] / 2;
  }
  return kernel->sizes[1] ? ((int (*)(void))kernel->routines[0])() : PPL_OK;
}
PPL_EXPORT int ppl_run_chunks(const ppl_kernel *kernel, void *const *io, double *work,
                              ppl_int phase, ppl_int first, ppl_int last) {
  return ppl_run(kernel, io, work);
}
"""


@dataclass
class Hook:
    """Calls `action(n)` at a process's nth gradient, and `action(0)` when it loads the job."""

    action: object
    uses_blas = False

    def link(self, errors):
        calls = itertools.count(1)

        def call():
            try:
                self.action(next(calls))
            except BaseException as error:
                errors.append(error)
                return CALLBACK_FAILED
            return 0

        self.action(0)
        callback = ffi.callback("int(*)(void)", call)
        return int(ffi.cast("uintptr_t", callback)), callback


def normal_job(action=None, *, dimension=3, ballast=0, **settings):
    """`ballast` is a number of bytes of data that the job carries and never reads."""
    vector = ArraySpec((dimension,), "float64")
    density = Kernel(
        _SOURCE,
        inputs=(vector,),
        outputs=(ArraySpec((), "float64"), vector),
        sizes=(dimension, int(action is not None)),
        arrays=(np.arange(float(dimension)), np.ones(ballast // 8 + 1)),
        routines=(Hook(action),) if action else (),
        cost=4.0 * dimension,
    )
    settings = {"seed": 7, "draws": 150, "tune": 150, "chain_ids": (0, 1, 2), **settings}
    return samplers.Job(
        density=density, settings=samplers.Settings(**settings), initial_points=np.zeros(dimension)
    )


def run(job, folder=None, **options):
    checkpoint = None if folder is None else Checkpoint.join(folder, job.settings)
    return samplers.sample(job, checkpoint=checkpoint, **{"progressbar": False, **options})


def run_plainly(job):
    """Run a job on one thread, with no hook."""
    density = replace(job.density, routines=(), sizes=(job.dimension, 0))
    return run(replace(job, density=density), cores=1)


def assert_same(result, expected):
    assert result.chain_ids == expected.chain_ids
    assert not result.interrupted
    for trace, other in ((result.draws, expected.draws), (result.warmup, expected.warmup)):
        assert (trace is None) == (other is None)
        if trace is not None:
            np.testing.assert_array_equal(trace.counts, other.counts)
            assert_begins(trace, other)


def assert_resumes(folder):
    """A run of `normal_job(tune=30)` has saved some draws, and goes on to those of a whole one."""
    checkpoint = Checkpoint.open(folder)
    drawn = max(checkpoint.chain(i).state.drawn for i in range(3))
    assert drawn > 0
    job = normal_job(draws=drawn + 20, tune=30)
    with no_warnings():
        assert_same(run(job, folder), run(job))


def assert_begins(trace, whole):
    """Each chain's draws and statistics are the first of those in `whole`."""
    for row, count in enumerate(trace.counts):
        part, rest = trace.get(row), whole.get(row)
        assert part.stats.keys() == rest.stats.keys()
        pairs = list(zip(part.values, rest.values, strict=True))
        for array, other in pairs + [(part.stats[name], rest.stats[name]) for name in rest.stats]:
            np.testing.assert_array_equal(array, other[:count], strict=True)


@contextlib.contextmanager
def short_slices(slice_bytes=10_000):
    """Cut runs into slices of some 20 transitions, and save each, however fast the machine is."""
    with (
        mock.patch.object(coordinator, "SLICE_BYTES", slice_bytes),
        mock.patch.multiple(saver, SHORTEST_INTERVAL=0, SHARE_AT_RISK=0),
    ):
        yield


@contextlib.contextmanager
def no_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield


def is_first(marker):
    """Return True to exactly one caller, among all processes."""
    try:
        Path(marker).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def note_pid(folder):
    Path(folder, f"pid-{os.getpid()}-{os.urandom(4).hex()}").touch()


def noted_pids(folder):
    return sorted(int(path.name.split("-")[1]) for path in Path(folder).glob("pid-*"))


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
