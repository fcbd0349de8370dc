"""Generated kernels under ASan and UBSan, with every array an allocation of its promised size."""

import subprocess
import sys

import numpy as np
import pytest

from ppl.ode import Dose, solve
from ppl_core import native
from ppl_core.compile import compile_graph
from ppl_core.graph.variables import variable
from ppl_core.kernel import SLACK
from ppl_core.transforms.gradient import gradient
from tests.support.random_graphs import RandomGraph

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs GCC's sanitisers")

MAIN = """
void *calloc(unsigned long, unsigned long);
long read(int, void *, unsigned long);
static void *take(ppl_int count, ppl_int slack) {
  char *p = calloc(count + slack, 8);
  for (long done = 0; done < 8 * count;) done += read(0, p + done, 8 * count - done);
  return p;
}
int main(void) {
  ppl_int *counts = take(4, 0), *sizes = take(counts[0], 0), *chunks = take(counts[1], 0);
  void **arrays = calloc(counts[2], 8);
  for (ppl_int i = 0; i < counts[2]; i++) {
    ppl_int *extent = take(2, 0);
    arrays[i] = take(extent[0], extent[1]);
  }
  ppl_kernel kernel = {0, 0, sizes, arrays + 1 + counts[3], 0, counts[1], chunks};
  return ppl_run(&kernel, arrays + 1, arrays[0]);
}
"""


def run_sanitized(kernel, values, path, slack=SLACK):
    flags = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    program = native.build_executable(kernel.source + MAIN, path / "kernel", flags=flags)
    blocks = [(np.zeros(kernel.workspace_size), slack), *[(x, slack) for x in values]]
    blocks += [(np.zeros(spec.size), 0) for spec in kernel.outputs]
    io_count = len(blocks) - 1
    blocks += [(x, slack) for x in kernel.arrays]
    counts = [len(kernel.sizes), len(kernel.chunk_counts), len(blocks), io_count]
    stream = np.array([*counts, *kernel.sizes, *kernel.chunk_counts]).tobytes()
    for array, extra in blocks:
        stream += np.array([array.size, extra]).tobytes() + array.tobytes()
    environment = {"ASAN_OPTIONS": "detect_leaks=0"}
    return subprocess.run([program], input=stream, capture_output=True, env=environment, timeout=60)


@pytest.mark.parametrize("seed", range(4))
def test_random_kernels_stay_within_their_arrays(seed, tmp_path):
    graph = RandomGraph(seed, [1, 3, 7, 13])
    inputs = [variable(None, graph.small_shape()) for _ in range(3)]
    graph.pool += inputs
    graph.grow(16)
    cost = graph.cost(graph.pool[-4:])
    kernel = compile_graph(inputs, [graph.pool[-1], *gradient(cost, inputs)]).bind()
    result = run_sanitized(kernel, [graph.rng.normal(size=x.shape) for x in inputs], tmp_path)
    assert result.returncode == 0, result.stderr.decode()


def test_a_solver_that_runs_out_of_steps_stays_within_its_arrays(tmp_path):
    speeds, times = variable("speeds", [3, 1]), variable("times", [4])
    options = {"method": "explicit", "gradient": "adjoint", "max_steps": 40}
    y = solve(lambda t, y: -speeds * y, np.ones((3, 1)), times, events=Dose([1, 1], 1), **options)
    kernel = compile_graph([speeds, times], gradient(y.sum(), [speeds])).bind()
    result = run_sanitized(kernel, [np.array([1, 1e3, np.nan]), np.array([2.0, 0, 1, 2])], tmp_path)
    assert result.returncode == 0, result.stderr.decode()


def test_a_read_past_an_array_would_be_caught(tmp_path):
    x = variable("x", [13])
    kernel = compile_graph([x], [x.sum()]).bind()
    result = run_sanitized(kernel, [np.ones(13)], tmp_path, slack=0)
    assert b"AddressSanitizer" in result.stderr
