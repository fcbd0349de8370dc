"""Differential equations, Kalman filters and hidden Markov models on a GPU."""

import numpy as np
import pytest

import ppl
from ppl_core.cuda.kernels import function_source
from tests.support.gpu import assert_same_as_cpu, compile_for_h100
from tests.support.odes import many_systems


def same_as_cpu(model, point):
    return assert_same_as_cpu(lambda on: model.lowered.density_program(device=on), np.array(point))


@pytest.mark.parametrize(("count", "gradient"), [(260, "forward"), (35, "adjoint")])
def test_differential_equations(device, count, gradient):
    kernel = same_as_cpu(many_systems(count, gradient), np.linspace(-1, 1, count))
    if gradient == "forward":
        assert max(kernel.chunk_counts) > 1
        compile_for_h100(function_source(kernel))


def test_a_kalman_filter(device):
    y = np.random.default_rng(0).normal(size=(3, 80)).cumsum(1)
    with ppl.Model() as model:
        sd = ppl.HalfNormal("sd", shape=2)
        ppl.LinearGaussianStateSpace("y", ppl.statespace.level(sd[0]), sigma=sd[1], observed=y)
    same_as_cpu(model, [0.1, -0.2])


def test_a_hidden_markov_model(device):
    with ppl.Model() as model:
        stay, y = ppl.Uniform("stay"), [[0.1, np.nan, 2.0], [900.0, -900.0, 1.0]]
        moves = [[stay, 1 - stay], [1e-200, 1]]
        ppl.HiddenMarkov("y", moves, ppl.Normal.dist([-1, 0.5]), observed=y)
    compile_for_h100(function_source(same_as_cpu(model, [1.1])))
