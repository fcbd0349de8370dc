"""Kernels against the NumPy evaluator, and gradients against finite differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppl_core import ops
from ppl_core.compile import compile_density, compile_graph
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.variables import variable
from ppl_core.transforms.gradient import gradient
from tests.support.random_graphs import RandomGraph, slope_along

seeds = st.integers(0, 2**32)
lengths = st.lists(st.sampled_from([0, 1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 27]), min_size=2, max_size=4)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    scale = 1 + np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9 * scale)


def check_graph(seed, lengths, lanes):
    graph = RandomGraph(seed, lengths)
    inputs = [variable(None, graph.small_shape()) for _ in range(3)]
    point = {x: graph.rng.normal(size=x.shape) for x in inputs}
    graph.pool += inputs
    graph.grow(14)
    values = [graph.pool[-1], graph.pick(graph.pool), graph.pick(graph.pool)]
    cost = graph.cost(values)
    outputs = [*values, cost, *gradient(cost, inputs)]

    compiled = compile_graph(inputs, outputs).bind().load(lanes)(*point.values())

    for actual, expected in zip(compiled, evaluate(outputs, point), strict=True):
        assert_close(actual, expected)
    directions = [graph.rng.normal(size=x.shape) for x in inputs]
    slope, doubt = slope_along(cost, point, directions)
    along = sum(np.sum(g * d) for g, d in zip(compiled[-3:], directions, strict=True))
    assert along == pytest.approx(slope, rel=1e-5, abs=1e-5 + 2 * doubt)


@pytest.mark.parametrize("lanes", [1, 2, 4, 8])
@settings(max_examples=15)
@given(seed=seeds, lengths=lengths)
def test_value_and_gradient(lanes, seed, lengths):
    check_graph(seed + lanes, lengths, lanes)


def test_a_sum_over_an_empty_input():
    x = variable(None, [0, 1, 0])
    assert compile_graph([x], [x.sum()]).bind().load()(np.zeros((0, 1, 0))) == [0]


def check_density(seed):
    graph = RandomGraph(seed, [1, 2, 3, 6, 11, 90, 90, 90])
    position = variable("position", [20])
    graph.pool += [ops.take_at(position, 0), ops.slice_axis(position, 0, 1, 3)]
    for start, length in [(4, 6), (10, 2), (12, 8)]:
        effects = ops.slice_axis(position, 0, start, length)
        index = graph.rng.integers(0, length, 90)
        graph.pool += [effects, effects[index] * graph.pick([1.0, graph.data([90])])]
    graph.grow(10)
    terms = []
    for _ in range(3):
        x = graph.recent()
        residual = x - graph.data(x.shape)
        terms.append(graph.pick([x, residual * residual, ops.log(2.0 + ops.tanh(residual))]))
        terms[-1] *= graph.pick([-0.5, graph.data(x.shape), ops.exp(graph.pool[0])])
    total = sum(ops.sum(x) for x in terms)
    point = graph.rng.normal(size=20)

    compiled = compile_density(position, terms).bind().load()(point)

    plain = evaluate([total, *gradient(total, [position])], {position: point})
    for actual, expected in zip(compiled, plain, strict=True):
        assert_close(actual, expected)


@settings(max_examples=30)
@given(seed=seeds)
def test_staged_density_equals_the_plain_graph(seed):
    check_density(seed)
