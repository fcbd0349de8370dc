"""Python loops keep their values and gradients, in graphs that do not grow with their length."""

import numpy as np
import pytest

import ppl.math as pt
from ppl_core.compile import compile_density
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.walk import is_data, toposort
from ppl_core.ops.loop import LOOP
from ppl_core.staging.recurrences import roll_loops
from ppl_core.transforms.gradient import gradient
from tests.support import python_loops
from tests.support.python_loops import LOOPS

TURNS = 130


def point(turns):
    return np.r_[0.6, 0.4, 0.3, np.cos(np.arange(turns))]


def graph(loop, turns):
    x = pt.tensor("x", shape=(turns + 3,))
    return x, loop(pt, x[:3], x[3:])


def slope_of(function, at):
    """By central differences, along a direction that is returned too."""
    direction = np.random.default_rng(1).normal(size=at.shape)
    above, below = (function(at + h * direction) for h in (1e-6, -1e-6))
    return direction, (above - below) / 2e-6


@pytest.mark.parametrize("loop", LOOPS)
def test_a_rolled_loop_is_small_and_has_the_same_value_and_gradient(loop):
    (x, written), at = graph(loop, TURNS), point(TURNS)
    (rolled,) = roll_loops([written])
    assert len(toposort([rolled], is_data)) < len(toposort([written], is_data)) / 3

    value, slopes = evaluate([rolled, *gradient(pt.sum(pt.sin(rolled)), [x])], {x: at})
    np.testing.assert_allclose(value, loop(np, at[:3], at[3:]), 1e-11, 1e-13)
    direction, slope = slope_of(lambda v: np.sin(loop(np, v[:3], v[3:])).sum(), at)
    assert slopes @ direction == pytest.approx(slope, 1e-6, 1e-8)


@pytest.mark.parametrize("loop", [python_loops.filled, python_loops.learning])
def test_the_kernel_is_right_and_does_not_grow(loop):
    graphs = [graph(loop, n) for n in (2 * TURNS, TURNS)]
    programs = [compile_density(x, [-(y**2)]) for x, y in graphs]
    assert len(programs[0].source) < 1.1 * len(programs[1].source)

    def density(v):
        return -(loop(np, v[:3], v[3:]) ** 2).sum()

    value, slopes = programs[1].bind().load()(point(TURNS))
    direction, slope = slope_of(density, point(TURNS))
    assert value == pytest.approx(density(point(TURNS)), 1e-11)
    assert slopes @ direction == pytest.approx(slope, 1e-6)


@pytest.mark.parametrize("odd", [1, 64, TURNS - 2, TURNS - 1])
@pytest.mark.parametrize("change", ["op", "lag", "operand"])
def test_one_turn_that_differs_is_kept(odd, change):
    def loop(m, p, z):
        path = [p[2], p[1], p[0]]
        for t in range(len(z)):
            link = m.cos if (t, change) == (odd, "op") else m.sin
            lag = 3 if (t, change) == (odd, "lag") else 2
            gain = p[1] * p[2] if (t, change) == (odd, "operand") else p[0]
            path.append(link(path[-1]) * gain + path[-lag] / 2 + z[t])
        return m.stack(path)

    (x, written), at = graph(loop, TURNS), point(TURNS)
    rolled = roll_loops([written])
    assert any(node.op is LOOP for node in toposort(rolled))
    np.testing.assert_allclose(evaluate(rolled, {x: at})[0], loop(np, at[:3], at[3:]), 1e-12)


def test_sums_are_left_to_the_passes_that_stage_them():
    x, rows = pt.tensor("x", shape=(600,)), np.random.default_rng(0).normal(size=(600, 40))
    predictor = sum(x[k] * row for k, row in enumerate(rows))
    total = -0.5 * sum((row[0] - x[0]) ** 2 for row in rows)
    rolled = roll_loops([pt.exp(predictor), total], are_summed=True)
    assert all(node.op is not LOOP for node in toposort(rolled))
