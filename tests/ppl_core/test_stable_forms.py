"""Expressions as people write them, far enough out that the plain form fails."""

import mpmath
import numpy as np
import pytest

from ppl_core import ops, tensor
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.variables import variable
from ppl_core.ops.special import erf
from ppl_core.rewrite import simplify


class Graph:
    exp, log, erf, total = ops.exp, ops.log, erf, staticmethod(lambda *xs: tensor.stack(xs).sum())


class Exact:
    exp, log, erf, total = mpmath.exp, mpmath.log, mpmath.erf, staticmethod(lambda *xs: sum(xs))


def logistic(m, x):
    return 1 / (1 + m.exp(-x))


def probit(m, x):
    return 0.5 + 0.5 * m.erf(x * 0.75)


CASES = {
    "log exp": (lambda m, x: m.log(m.exp(x)), 800),
    "log of a product": (lambda m, x: m.log(3 * m.exp(x) / m.exp(2 * x)), -800),
    "log1p": (lambda m, x: m.log(1 + x), 1e-30),
    "expm1": (lambda m, x: m.exp(x) - 1, 1e-30),
    "softplus": (lambda m, x: m.log(1 + m.exp(x)), 800),
    "log1mexp": (lambda m, x: m.log(1 - m.exp(x)), -1e-30),
    "log sigmoid": (lambda m, x: m.log(logistic(m, x)), -800),
    "log of its complement": (lambda m, x: m.log(1 - logistic(m, x)), 800),
    "sigmoid by exp": (lambda m, x: m.exp(x) / (1 + m.exp(x)), 800),
    "logit of sigmoid": (lambda m, x: m.log(logistic(m, x) / (1 - logistic(m, x))), 800),
    "log probit": (lambda m, x: m.log(probit(m, x)), -50),
    "log of its complement too": (lambda m, x: m.log(1 - probit(m, x)), 50),
    "complementary log-log": (lambda m, x: m.log(1 - (1 - m.exp(-m.exp(x)))), 5),
    "logaddexp": (lambda m, x: m.log(m.exp(x) + m.exp(x - 1)), 800),
    "logsumexp": (lambda m, x: m.log(m.total(m.exp(x), m.exp(x - 1), m.exp(-x))), 800),
}


@pytest.mark.parametrize("name", CASES)
def test_stable_form(name):
    formula, point = CASES[name]
    x = variable("x")
    graph = formula(Graph, x)
    with mpmath.workdps(800):
        exact = float(formula(Exact, mpmath.mpf(point)))
    assert evaluate([graph], {x: point})[0] != pytest.approx(exact, rel=1e-13, abs=0)
    assert evaluate(simplify([graph]), {x: point})[0] == pytest.approx(exact, rel=1e-13, abs=0)


def test_the_log_of_a_softmax_is_seen_through_labels_and_indexing():
    x = variable("x", [None, 3])
    picked = ops.label(tensor.softmax(x, axis=1), "p")[[0, 0], [1, 2]]
    (value,) = evaluate(simplify([ops.log(picked)]), {x: [[0.0, -900.0, -2000.0]]})
    np.testing.assert_allclose(value, [-900, -2000])
