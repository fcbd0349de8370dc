"""Sums over the paths through a trellis, against going through the paths."""

import numpy as np
import pytest
from scipy.special import log_softmax

from ppl_core import ops
from ppl_core.compile import compile_graph
from ppl_core.graph.evaluate import Evaluator
from ppl_core.graph.variables import variable
from ppl_core.ops import trellis
from ppl_core.transforms.gradient import gradient
from tests.support.paths import enumerated


def operands(states, steps, series, edge_steps=1, edge_series=1, spread=2.0):
    rng = np.random.default_rng(0)
    start = log_softmax(rng.normal(size=(series, states)), -1)
    edges = rng.normal(size=(edge_series, edge_steps, states, states))
    return start, edges, rng.normal(0, spread, (series, steps, states))


def routes(arrays, lanes=None):
    """Return the results as NumPy and as a kernel compute them."""
    inputs = [variable(None, x.shape) for x in arrays]
    outputs = [op(*inputs) for op in trellis.RESULTS]
    in_numpy = Evaluator([trellis.from_passes(x) for x in outputs], inputs)
    return in_numpy, compile_graph(inputs, outputs).bind().load(lanes)


def expected(start, edges, nodes):
    edges = np.broadcast_to(edges, (len(nodes), *edges.shape[1:]))
    return [np.array(x) for x in zip(*map(enumerated, start, edges, nodes), strict=True)]


def assert_same(results, wanted):
    for result, right in zip(results, wanted, strict=True):
        np.testing.assert_allclose(result, right, rtol=1e-11, atol=1e-13)


def hard(start, edges, nodes):
    """Make the chain go from left to right, with evidence that no float could hold."""
    is_allowed = np.triu(np.ones(edges.shape[-2:], bool))
    nodes = nodes * np.geomspace(1000, 1, len(nodes))[:, None, None]
    nodes[:, -1, 0] = -np.inf
    return start, np.where(is_allowed, edges, -np.inf), nodes


@pytest.mark.parametrize(
    ("sizes", "lanes"),
    [
        ((2, 11, 3, 11, 3), None),
        ((2, 10, 11, 1, 11), None),
        ((3, 3, 5, 3, 1), 4),
        ((10, 3, 2), None),
        ((9, 2, 4), 1),
    ],
)
def test_results_are_those_of_all_paths(sizes, lanes):
    easy = operands(*sizes)
    for route in routes(easy, lanes):
        for arrays in (easy, hard(*easy)):
            assert_same(route(*arrays), expected(*arrays))


def test_a_path_that_underflows_twice_is_not_lost():
    with np.errstate(divide="ignore"):
        start, edges = np.log([[0.5, 0.5]]), np.log(np.eye(2))[None, None]
    nodes = np.zeros((1, 11, 2))
    nodes[0, :7, 0] = [-800, 600, 600, 600, -800, 600, -790]
    for route in routes([start, edges, nodes]):
        assert_same(route(start, edges, nodes), expected(start, edges, nodes))


def test_an_impossible_or_undefined_series_leaves_the_others_alone():
    arrays = operands(2, 10, 11, 1, 11)
    right = expected(*arrays)
    arrays[2][0, 4], arrays[2][1, 9, 0], arrays[0][2, 1] = -np.inf, np.nan, np.nan
    for route in routes(arrays):
        results = route(*arrays)
        np.testing.assert_array_equal(results[0][:3], [-np.inf, np.nan, np.nan])
        assert not results[1][0].any()
        assert_same([x[3:] for x in results], [x[3:] for x in right])


def test_a_long_series_is_scaled_without_loss():
    easy = operands(2, 500, 1, spread=30)
    in_logs, scaled = routes(easy)
    for arrays in (easy, hard(*operands(2, 500, 1, spread=0.02))):
        assert_same(scaled(*arrays), in_logs(*arrays))


@pytest.mark.parametrize("states", [2, 3])
def test_second_derivatives_are_covariances(states):
    start, edges, nodes = hard(*operands(states, 4, 1, spread=1e-3))
    shift = variable("shift", ())
    total = trellis.LOG_TOTAL(start, edges, nodes + shift * np.arange(states))
    (slope,) = gradient(ops.sum(total), [shift])
    at = Evaluator([slope, *gradient(slope, [shift])], [shift])
    assert at(0.0)[1] == pytest.approx((at(1e-5)[0] - at(-1e-5)[0]) / 2e-5, rel=1e-7)
