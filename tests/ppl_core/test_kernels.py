"""What holds of generated kernels: fusion, phases, and source that is free of data."""

import pickle
import re

import numpy as np
import pytest

from ppl_core import native, ops, tensor
from ppl_core.compile import compile_density, compile_graph
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.variables import variable
from ppl_core.transforms.gradient import gradient


def logistic(rows, columns, groups=0, seed=0):
    rng = np.random.default_rng(seed)
    q = variable("a name */ #include <nothing>", [1 + columns + groups])
    logit = q[0] + rng.normal(size=(rows, columns)) @ q[1 : 1 + columns]
    if groups:
        logit += q[1 + columns :][rng.integers(0, groups, rows)]
    term = -ops.softplus(rng.choice([-1, 1], rows) * logit) - (q[0] / rng.uniform(3, 9)) ** 2
    return q, term


def test_a_likelihood_and_its_gradient_are_one_loop_with_no_temporary():
    q, term = logistic(3000, 2)
    kernel = compile_density(q, [term]).template
    assert kernel.source.count("+= PPL_LANES") == 1
    assert kernel.source.count("+= PPL_LANES * 4") == 1
    assert kernel.source.count("ppl_vexp(") == 4
    assert kernel.workspace_size < 100


def test_other_data_of_the_same_kind_gives_the_same_source():
    sources = {
        compile_density(q, [term]).source
        for q, term in [logistic(900, 12), logistic(2777, 12, 0, 1), logistic(1001, 30, 0, 2)]
    }
    assert len(sources) == 1
    assert "nothing" not in sources.pop()


def run_in_chunks(loaded, point, order):
    call = loaded.prepared(point)
    signature = "int(*)(intptr_t, intptr_t, intptr_t, long long, long long, long long)"
    run_chunks = native.load(loaded.kernel.source).function("ppl_run_chunks", signature)
    for phase, count in enumerate(loaded.kernel.chunk_counts):
        for chunk in order(range(count)):
            assert run_chunks(*call.arguments, phase, chunk, chunk + 1) == 0
    return call.outputs


@pytest.mark.parametrize("groups", [0, 7])
def test_chunks_give_the_same_bits_in_any_order(groups):
    q, term = logistic(30_011, 12, groups)
    loaded = compile_density(q, [term]).bind().load()
    assert max(loaded.kernel.chunk_counts) > 4
    point = np.linspace(-1, 1, q.shape[0])
    total = ops.sum(term)
    plain = evaluate([total, *gradient(total, [q])], {q: point})
    backwards = run_in_chunks(loaded, point, reversed)
    for whole, chunked, expected in zip(loaded(point), backwards, plain, strict=True):
        np.testing.assert_array_equal(whole, chunked)
        np.testing.assert_allclose(whole, expected, rtol=1e-11)


def test_chunks_of_scatters_extremes_and_stores():
    rng = np.random.default_rng(3)
    x = variable("x", [50_003, 11])
    y = ops.tanh(x - tensor.logsumexp(x, axis=1, keepdims=True))
    index = tensor.as_tensor(rng.integers(0, 9, 50_003))
    outputs = [y, y.max(axis=0), y.min(), ops.scatter(y, [index], [9]), (y > -0.9).sum()]
    loaded = compile_graph([x], outputs).bind().load()
    assert max(loaded.kernel.chunk_counts) > 4
    value = rng.normal(size=x.shape)
    chunked = run_in_chunks(loaded, value, reversed)
    for actual, expected in zip(chunked, evaluate(outputs, {x: value}), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-11)


def test_a_shape_that_depends_on_an_input_is_refused():
    x = variable("x", [3])
    with pytest.raises(ValueError, match="depends on an expression in 'x'.*switch"):
        compile_graph([x], [x[x > 0].sum()])


def test_a_workspace_larger_than_memory_is_refused():
    x = variable("x", [10**7])
    table = ops.exp(x[:, None] - x)
    with pytest.raises(MemoryError, match="broadcast"):
        compile_graph([x], [(table * table.T).sum()])


def test_a_kernel_survives_pickling():
    q, term = logistic(100, 3)
    kernel = compile_density(q, [term]).bind()
    point = np.ones(4)
    copy = pickle.loads(pickle.dumps(kernel))
    np.testing.assert_array_equal(copy.load()(point)[1], kernel.load()(point)[1])


def test_a_deep_graph_is_cut_into_functions_of_bounded_size():
    x = variable("x")
    y = x
    for _ in range(700):
        y = ops.sin(y) + 0.5 * x
    outputs = [y, *gradient(y, [x])]
    program = compile_graph([x], outputs)
    bodies = re.findall(r"PPL_FUNCTION.*?\n}", program.source, re.S)
    assert len(bodies) > 2
    assert max(body.count("\n") for body in bodies) < 2000
    np.testing.assert_allclose(program.bind().load()(0.3), evaluate(outputs, {x: 0.3}), rtol=1e-12)


def recurrence(steps):
    x, rate = variable("x", [steps]), variable("rate")
    loop = ops.Loop()
    state = loop.carry(0, rate)
    (history,) = loop.run(steps, [rate], [rate * state + ops.exp(x[loop.step()])])
    cost = ops.sum(ops.tanh(history))
    return compile_graph([x, rate], [cost, *gradient(cost, [x, rate])])


def test_work_that_needs_no_state_leaves_a_recurrence():
    source = recurrence(100).source
    assert source == recurrence(777).source
    assert "ppl_vexp(" in source
    assert "ppl_exp(" not in source


def assert_density_is_right(q, term, lanes=None):
    point, total = np.linspace(-0.4, 0.5, q.shape[0]), ops.sum(term)
    kernel = compile_density(q, [term]).bind()
    plain = evaluate([total, *gradient(total, [q])], {q: point})
    for actual, expected in zip(kernel.load(lanes)(point), plain, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-11, equal_nan=False)
    return kernel


@pytest.mark.parametrize("lanes", [2, 8])
def test_several_vectors_at_once_leave_any_number_of_rows_right(lanes):
    """It has scratch memory, running sums, a scatter, and a value that a later loop reads."""
    rng = np.random.default_rng(0)
    for rows in [481, 488, 497, 512]:
        q = variable("q", [rows + 11 + 10])
        hidden = ops.exp(rng.normal(size=(rows, 11)) * q[:11] + q[21:, None])
        level = hidden.sum(1) + q[11:21][rng.integers(10, size=rows)]
        term = ops.log((hidden / level[:, None]).sum(1)) * level.mean()
        assert "PPL_LANES * 4" in assert_density_is_right(q, term, lanes).source


def test_a_sum_along_a_row_shares_its_loop_with_the_sums_across_rows():
    q = variable("q", [200 + 12])
    term = ops.softplus(np.random.default_rng(0).normal(size=(12, 200)) * q[:200] + q[200:, None])
    assert assert_density_is_right(q, term).workspace_size < 250


def test_arrays_that_are_done_with_make_room_for_others():
    x = y = variable("x", [1000])
    for _ in range(10):
        y = ops.sin(y / y.sum())
    kernel = compile_graph([x], [y]).bind()
    assert kernel.workspace_size < 2200
    value = np.linspace(1, 2, 1000)
    np.testing.assert_allclose(kernel.load()(value), evaluate([y], {x: value}), rtol=1e-12)


def test_short_axes_do_not_multiply_the_source():
    def source(n):
        q = variable("q", [n**3])
        z = q.reshape((n, n, n))
        shares = sum(tensor.softmax(z * (axis + 2.5), axis=axis) for axis in range(3))
        return compile_density(q, [ops.log(shares)]).source

    assert len(source(8)) < 1.5 * len(source(16))


def filtered(q, move, see, steps=20):
    """A Kalman filter's terms. One series gives a scalar variance, and more give a matrix."""
    n, series = len(move), np.sin(np.arange(steps * len(see))).reshape(steps, -1)
    shocks = tensor.diag(tensor.concatenate([ops.exp(q[:2]), np.zeros(n - 2)]))
    move = tensor.as_tensor(move)[0, 0].set(q[2])

    def step(y, mean, cov):
        error, shared = y - see @ mean, cov @ see.T
        variance = see @ shared + ops.exp(q[3]) * np.eye(len(see))
        gain = shared / variance if len(see) == 1 else tensor.solve(variance, shared.T).T
        mean, cov = move @ (mean + gain @ error), move @ (cov - gain @ shared.T) @ move.T + shocks
        return mean, cov, -(error**2).sum() - ops.log(tensor.diag(variance)).sum()

    starts = [q[4] * np.ones(n), np.eye(n), None]
    return tensor.scan(step, series + q[5], starts, return_updates=False)[2]


@pytest.mark.parametrize("series", [1, 2])
def test_zeros_and_ones_cost_nothing_in_a_recurrence(series):
    q, see = variable("q", [6]), np.eye(6)[:series] + np.eye(6)[3]
    move = np.eye(6, k=-1) - np.eye(6)[1, :, None]
    sparse = assert_density_is_right(q, filtered(q, move, see))
    dense = compile_density(q, [filtered(q, move + 0.01, see + 0.01)]).template
    assert sparse.cost < 0.75 * dense.cost
    assert sparse.source == compile_density(q, [filtered(q, move, see, steps=31)]).source


def test_a_recurrence_over_many_rows_of_a_few_states():
    q, y = variable("q", [12]), np.sin(np.arange(7 * 21.0)).reshape(7, 21, 1)

    def step(emission, forward):
        return emission + tensor.logsumexp(forward[:, :, None] + q[:9].reshape((3, 3)), axis=1)

    emissions = -((y - q[9:]) ** 2)
    forward = tensor.scan(step, emissions[1:], emissions[0], return_updates=False)
    assert_density_is_right(q, tensor.logsumexp(forward[-1], axis=1))


@pytest.mark.parametrize("lanes", [1, 4, 8])
def test_the_rows_of_a_table_are_gathered_and_scattered_whole(lanes):
    rng, q = np.random.default_rng(0), variable("q", [30 * 11])
    left, right = q[:220].reshape((20, 11)), q[220:].reshape((11, 10)).T
    products = left[rng.integers(20, size=77)] * right[rng.integers(10, size=77)]
    source = assert_density_is_right(q, ops.tanh(products.sum(1)), lanes).source
    assert "ppl_vgather_rows" in source
    assert "ppl_vscatter_rows" in source


def test_a_later_loop_computes_cheap_values_again():
    x = variable("x", [1000])
    y = ops.exp(x)
    cheap = [y, y * y, y + x, 1 - y]
    total = sum(each.sum() for each in cheap)
    output = sum(ops.sin(each / total) for each in cheap)
    kernel = compile_graph([x], [output]).bind()
    assert kernel.workspace_size < 1100
    value = np.linspace(-1, 1, 1000)
    np.testing.assert_allclose(kernel.load()(value), evaluate([output], {x: value}), rtol=1e-12)


def test_a_long_product_for_a_sum_of_softplus_does_not_overflow():
    for width in [250, 300]:
        q, x = variable("q", [width]), np.full((640, width), 1e-3)
        assert_density_is_right(q, ops.softplus(x * np.arange(640)[:, None] / 640 * q))
