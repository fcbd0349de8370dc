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
    assert kernel.source.count("ppl_vexp(") == 1
    assert kernel.workspace_size < 100


def test_other_data_of_the_same_kind_gives_the_same_source():
    sources = {
        compile_density(q, [term]).source
        for q, term in [logistic(500, 12), logistic(777, 12, seed=1), logistic(1001, 30, seed=2)]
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
