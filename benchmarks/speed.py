"""ppl's own benchmark, on generated data.

    python benchmarks/speed.py [kernel] [compiling] [gains] [big] [scaling]

Run it on an idle machine. Each line sets things measured in the same minute against each other.
"""

import contextlib
import sys
from dataclasses import replace
from functools import partial
from unittest import mock

import generated
import numpy as np
from timing import best_of, density_of, empty_cache, fit, gradients, least_ess, peak_bytes, seconds

from ppl_core import compile as passes
from ppl_core import native
from ppl_core.blas_threads import single_threaded_blas
from ppl_core.kernel import Kernel, aligned_copy
from ppl_core.staging.terms import Term

SCALAR_LOGISTIC = """
#include "ppl_abi.h"
double exp(double), log1p(double), fabs(double);
PPL_EXPORT int ppl_run(const ppl_kernel *kernel, void *const *io, double *work) {
  const double *x = kernel->arrays[0], *y = kernel->arrays[1], *q = io[0];
  double logp = 0, g0 = 0, g1 = 0, g2 = 0, *gradient = io[2];
  for (ppl_int i = 0; i < kernel->sizes[0]; i++) {
    double logit = q[0] + q[1] * x[2 * i] + q[2] * x[2 * i + 1], decay = exp(-fabs(logit));
    double residual = y[i] - (logit < 0 ? decay : 1) / (1 + decay);
    logp += y[i] * logit - (logit < 0 ? 0 : logit) - log1p(decay);
    g0 += residual, g1 += residual * x[2 * i], g2 += residual * x[2 * i + 1];
  }
  *(double *)io[1] = logp, gradient[0] = g0, gradient[1] = g1, gradient[2] = g2;
  return PPL_OK;
}
PPL_EXPORT void ppl_run_chunks(void) {}
"""


def kernel():
    """A logistic gradient on 3,020 x 2, against a plain scalar C loop."""
    x, y = generated.logistic_data(3020, 2)
    fused = density_of(generated.logistic_on(x, y))
    arrays = tuple(aligned_copy(values, "float64") for values in (x, y))
    scalar = replace(fused, source=SCALAR_LOGISTIC, arrays=arrays, sizes=(len(y),))
    for a, b in zip(fused.load()([0.1, 0.2, 0.3]), scalar.load()([0.1, 0.2, 0.3]), strict=True):
        np.testing.assert_allclose(a, b)
    four = replace(fused, source=f"#define PPL_LANES 4\n{fused.source}")
    plain, *others = best_of([gradients(each, 1000) for each in (scalar, fused, four)]) * 1000
    print(f"scalar C: {plain:.1f} µs")
    for name, time in zip(("native width", "4 lanes"), others, strict=True):
        print(f"ppl, {name}: {time:.1f} µs, {plain / time:.1f} times as fast")


def _compile(model):
    fit(model, draws=1, tune=0, chains=1)


def compiling():
    """From a new model to its first draw, with only the sampler compiled."""
    with empty_cache():
        _compile(generated.chain_of_scalars(2))
        for make in generated.MODELS:
            first = seconds(partial(_compile, make()))
            before = native.statistics().compilations
            again = seconds(partial(_compile, make(seed=1)))
            built = native.statistics().compilations - before
            print(f"{make.__name__}: {first:.2f} s; other data {again:.2f} s, {built} compiled")
        for length in (500, 1000, 2000, 4000):
            time = seconds(partial(_compile, generated.chain_of_scalars(length)))
            print(f"{length} chained scalars: {time:.1f} s")


def _ess_per_second(make, **options):
    model = make()
    fit(model, **options)
    rates = []
    for seed in (2, 3, 4):
        results = []
        time = seconds(lambda: results.append(fit(model, seed, **options)))  # noqa: B023
        rates.append(least_ess(results[0]) / time)
    return np.median(rates)


def _one_lane():
    load = Kernel.load
    return mock.patch.object(Kernel, "load", lambda self, lanes=None: load(self, 1))


def _no_data_stage():
    def whole(densities, *_):
        return [Term(x, passes.ops.as_float(1.0)) for x in densities]

    return mock.patch.multiple(
        passes,
        split_terms=whole,
        reduce_squares=lambda terms, *_: terms,
        stage_rows=lambda terms, *_: terms,
    )


def gains():
    """ESS per second of a whole fit, and how far it falls without each lever."""
    print(f"{'':22} {'ESS/s':>10} {'lanes':>7} {'data stage':>11} {'metric':>7}")
    for make in generated.MODELS:
        full, ratios = _ess_per_second(make), []
        for lever, options in [
            (_one_lane, {}),
            (_no_data_stage, {}),
            (contextlib.nullcontext, {"metric": "diag"}),
        ]:
            with lever():
                ratios.append(full / _ess_per_second(make, **options))
        print("{:22} {:10,.0f} {:7.1f} {:11.1f} {:7.1f}".format(make.__name__, full, *ratios))


def big():
    """A logistic regression on 1,000,000 x 25 distinct rows."""
    x, y = generated.logistic_data(10**6, 25)
    short = partial(fit, draws=10, tune=20)
    short(generated.logistic(100_000, 25), chains=1)
    copies = peak_bytes(lambda: short(generated.logistic_on(x, y), chains=1)) / (
        x.nbytes + y.nbytes
    )
    print(f"peak memory beyond the caller's data: {copies:.2f} copies")
    model, flat = generated.logistic_on(x, y), x.ravel()
    with single_threaded_blas():
        gradient, read = best_of([gradients(density_of(model), 1), lambda: flat @ flat], 15)
    print(f"gradient {1e3 * gradient:.1f} ms: {gradient / read:.2f} times one read of the matrix")

    def per_gradient(**options):
        result = short(model, draws=30, discard_tuned_samples=False, **options)
        groups = result["sample_stats"], result["warmup_sample_stats"]
        steps = sum(int(group["n_steps"].sum()) for group in groups)
        return result["posterior"].attrs["sampling_time"] / steps

    settings = [{"chains": 1, "cores": 1}, {"chains": 1, "cores": 2}, {"chains": 4, "cores": 1}]
    one, two, shared = np.min([[per_gradient(**each) for each in settings] for _ in range(2)], 0)
    print(f"one chain on two cores: {one / two:.2f} times as fast as on one")
    print(f"four chains on one core: {one / shared:.2f} times as fast per gradient as one")


def scaling():
    """Growth at ten times the size."""
    cases = {
        "rows": lambda n: generated.logistic(400_000 * n, 25),
        "groups": lambda n: generated.grouped_counts(500_000 * n, 250_000 * n),
        "scan length": lambda n: generated.smoothing(2_000_000 * n),
    }
    for name, make in cases.items():
        calls = []
        memory = [
            peak_bytes(lambda: calls.append(gradients(density_of(make(n)), 1)))  # noqa: B023
            for n in (1, 10)
        ]
        small, large = best_of(calls)
        print(
            f"{name}: time per gradient x{large / small:.1f}, memory x{memory[1] / memory[0]:.1f}"
        )
    model = generated.varying_intercepts()
    fits = [partial(fit, model, draws=draws) for draws in (2000, 20_000)]
    small, large = best_of(fits, 3)
    print(
        f"draws: time x{large / small:.1f}, memory x{peak_bytes(fits[1]) / peak_bytes(fits[0]):.1f}"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (kernel, compiling, gains, big, scaling)}
    for name in sys.argv[1:] or parts:
        print(f"\n== {parts[name].__doc__}", flush=True)
        parts[name]()
