"""The time of a gradient on heavy models, and how far it is from two limits of this CPU.

    python benchmarks/kernels.py [NAME ...]

arithmetic  the kernel's operations, at the best rate of fused multiply-adds, which count as two.
            A function counts as the additions that its row in the op table says it is worth.
memory      one read of its data, position and gradient, from whichever cache holds that much.

The last column is the time over the greater limit. Without ../shared, only generated models run.
"""

import importlib.util
import math
import sys

import everyday
import numpy as np
from timing import SHARED, best_of, density_of, gradients, seconds

import ppl as pm
from ppl_core import native
from ppl_core.blas_threads import single_threaded_blas
from ppl_core.kernel import address_of, aligned_zeros

HEAVY = SHARED / "heavy" / "models.py"

_PROBES = """
#include "ppl_lanes.h"
#define EACH(count) PPL_UNROLL for (int k = 0; k < count; k++)
PPL_EXPORT void multiply(double *x, ppl_int count) {
  ppl_vd sums[12], factor = ppl_vload(x);
  EACH(12) sums[k] = ppl_vload(x + k);
  for (; count > 0; count -= 12 * PPL_LANES) EACH(12) sums[k] = ppl_vfma(factor, factor, sums[k]);
  EACH(12) ppl_vstore(x + k, sums[k]);
}
PPL_EXPORT void scan(double *x, ppl_int length, ppl_int count) {
  ppl_vd sums[8] = {0};
  while (count--)
    for (ppl_int i = 0; i < length; i += 8 * PPL_LANES)
      EACH(8) sums[k] += ppl_vload(x + i + k * PPL_LANES);
  EACH(8) ppl_vstore(x + k, sums[k]);
}
"""
_OPERATIONS = 10**7


def models():
    found = {}
    if HEAVY.exists():
        spec = importlib.util.spec_from_file_location("heavy", HEAVY)
        heavy = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(heavy)
        for name, (build, _) in heavy.MODELS.items():
            found[name] = lambda build=build, name=name: build(pm, heavy.load(name))
    return found | {build.__name__: build for build in everyday.MODELS}


def measure(kernel):
    """Return the seconds of a gradient, of its arithmetic alone, and of its reading alone."""
    library = native.load(_PROBES)
    multiply = library.function("multiply", "void(*)(intptr_t, int64_t)")
    scan = library.function("scan", "void(*)(intptr_t, int64_t, int64_t)")
    size = sum(x.size for x in (*kernel.arrays, *kernel.inputs, *kernel.outputs))
    memory = aligned_zeros(math.ceil(size / 64) * 64)
    memory[:] = 0  # Untouched pages would all be the same one.
    count = math.ceil(0.01 / seconds(gradients(kernel, 10)))
    calls = [
        gradients(kernel, count),
        lambda: multiply(address_of(memory), _OPERATIONS // 2),
        lambda: scan(address_of(memory), len(memory), count),
    ]
    gradient, arithmetic, reading = best_of(calls, rounds=60)
    return np.array(
        [gradient / count, arithmetic * kernel.operations / _OPERATIONS, reading / count]
    )


if __name__ == "__main__":
    print(f"{'microseconds':20}{'gradient':>10}{'arithmetic':>12}{'memory':>9}{'over':>7}")
    for name, build in models().items():
        if name in sys.argv[1:] or not sys.argv[1:]:
            with single_threaded_blas():
                gradient, arithmetic, memory = 1e6 * measure(density_of(build()))
            over = gradient / max(arithmetic, memory)
            print(f"{name:20}{gradient:10.1f}{arithmetic:12.1f}{memory:9.1f}{over:7.1f}")
