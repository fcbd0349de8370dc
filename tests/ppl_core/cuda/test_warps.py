"""Loops, chunks and stores on warps, against the C back end."""

import functools
import pickle

import numpy as np
import pytest

import ppl
import ppl.math as pt
from ppl_core import native, ops
from ppl_core.compile import compile_density, compile_graph
from ppl_core.cuda import DeviceArray, DeviceFunction, Module, open_device
from ppl_core.graph.variables import variable
from ppl_core.transforms.gradient import gradient
from tests.support.gpu import assert_same_as_cpu
from tests.support.random_graphs import RandomGraph

LENGTHS = [0, 1, 2, 3, 4, 5, 9, 13, 31, 32, 33, 70]


def check_random_graph(seed):
    graph = RandomGraph(seed, np.random.default_rng(seed).choice(LENGTHS, 4).tolist())
    inputs = [variable(None, graph.small_shape()) for _ in range(3)]
    values = [graph.rng.normal(size=x.shape) for x in inputs]
    graph.pool += inputs
    graph.grow(14)
    picked = [graph.pool[-1], graph.pick(graph.pool), graph.pick(graph.pool)]
    cost = graph.cost(picked)
    outputs = [*picked, cost, *gradient(cost, inputs)]
    assert_same_as_cpu(lambda on: compile_graph(inputs, outputs, on), *values)


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs(device, seed):
    check_random_graph(seed)


def logistic(rows, columns, groups=0):
    rng = np.random.default_rng(0)
    q = variable("q", [1 + columns + groups])
    logit = q[0] + rng.normal(size=(rows, columns)) @ q[1 : 1 + columns]
    if groups:
        logit += q[1 + columns :][rng.integers(0, groups, rows)]
    term = -ops.softplus(rng.choice([-1, 1], rows) * logit)
    return functools.partial(compile_density, q, [term], ()), np.linspace(-0.3, 0.3, q.shape[0])


@pytest.mark.parametrize(("columns", "groups"), [(50, 0), (70, 5), (3, 900)])
def test_a_long_loop_is_shared_between_warps(device, columns, groups):
    compile_for, point = logistic(20_001, columns, groups)
    kernel = assert_same_as_cpu(compile_for, point)
    assert sum(count > 4 for count in kernel.chunk_counts) >= 2  # the rows, and the merge
    function = DeviceFunction(kernel)
    for first, second in zip(function(point), function(point), strict=True):
        np.testing.assert_array_equal(first, second)


def test_chunks_of_scatters_extremes_products_and_stores(device):
    rng = np.random.default_rng(3)
    x = variable("x", [4003, 11])
    y = ops.tanh(x - pt.logsumexp(x, axis=1, keepdims=True))
    few, many = (pt.as_tensor(rng.integers(0, n, 4003)) for n in (3, 200))
    outputs = [y, y.max(axis=0), y.min(), (1 + y / 9000).prod(), (y > -0.9).sum()]
    outputs += [ops.scatter(y, [few], [3]) + ops.scatter(y * y, [few], [3])]
    outputs += [ops.scatter(y[:, 0], [many], [200])]
    kernel = assert_same_as_cpu(
        lambda on: compile_graph([x], outputs, on), rng.normal(size=x.shape)
    )
    assert max(kernel.chunk_counts) > 8


def test_a_regression_reads_its_matrix_in_one_loop_and_keeps_its_sums_in_registers():
    kernel = logistic(200_000, 50)[0]("cuda").template
    assert kernel.source.count("ppl_vexp(") == 1
    assert "double own" in kernel.source and "ppl_prefetch(" in kernel.source
    assert kernel.workspace_size < 200 * max(kernel.chunk_counts)


@pytest.mark.parametrize("without", ["", "before", "after"])
def test_the_emulator_notices_one_missing_barrier(emulator, without):
    """Each lane overwrites what its neighbour reads, time after time."""
    lines = ["ppl_wait_for_lanes();", "if (is_active) *p = value;", "ppl_wait_for_lanes();"]
    header = (native.INCLUDE_DIR / "ppl_lanes_cuda.h").read_text()
    whole = "\n  ".join(lines)
    assert whole in header
    kept = lines[without == "before" : 3 - (without == "after")]
    source = f"""#include "ppl_abi.h"
        {header.replace(whole, " ".join(kept))}
        PPL_KERNEL shift(double *p, ppl_int n) {{ while (n--) ppl_vstore(p, ppl_vload(p + 1)); }}"""
    values = np.arange(33.0)
    array = DeviceArray.of(open_device("cuda"), values)
    Module(array.device, source).launch("shift", 1, array.address, 5)()
    array.download(values)
    assert np.array_equal(values, np.minimum(np.arange(33) + 5, 32)) == (not without)


def test_a_function_takes_integers_checks_indices_and_pickles(device):
    x, index = pt.vector("x"), pt.vector("index", dtype="int32")
    function = ppl.function([x, index], [x[index + 1] * index, index // 2 > 0], device=device)
    function = pickle.loads(pickle.dumps(function))
    with pytest.raises(IndexError, match="out of range"):
        function(np.arange(6), [0, 1, 2, 3, 5])
    products, flags = function(np.arange(6), [0, 1, 2, 3, -3])
    assert products.tolist() == [0, 2, 6, 12, -12]
    assert flags.tolist() == [False, False, True, True, False]


def test_a_loop_that_stops(device):
    q, shocks = variable("q", [70]), variable("shocks", [80])
    path, _ = pt.scan(lambda e, y: (y / 2 + e * q, pt.until(y[0] > 1.9)), shocks, q)
    cost = pt.sum(path[-1] ** 2) + path.mean()
    outputs = [cost, path.shape[0], *gradient(cost, [q, shocks])]
    values = np.linspace(1, 2, 70), np.linspace(1, 1.1, 80)
    assert_same_as_cpu(lambda on: compile_graph([q, shocks], outputs, on), *values)


def test_roots_and_integrals(device):
    q, times = variable("q", []), np.linspace(0.5, 3, 40)
    terms = [
        pt.root(lambda x: x * x - q * times, 1.0),
        pt.integrate(lambda x: abs(x - q), 0, times),
    ]
    found = DeviceFunction(compile_density(q, terms, (), "cuda").bind())(np.array(0.25))
    value = np.sqrt(times) / 2 + 1 / 32 + (times - 0.25) ** 2 / 2
    np.testing.assert_allclose(found, [value.sum(), (np.sqrt(times) + 0.5 - times).sum()], 1e-5)
