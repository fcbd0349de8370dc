"""Roots, against closed forms and SciPy. Where there is none, the answer is NaN."""

import numpy as np
import pytest
import scipy.optimize
import scipy.special
from numpy import inf, nan

import ppl.math as pt
from ppl_core.compile import compile_graph
from ppl_core.function import function
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import ShapeError
from tests.support.expressions import check

rng = np.random.default_rng(5)


@pytest.mark.parametrize(
    ("f", "start", "bracket", "expected"),
    [
        (lambda x: x * x - 2, 0.0, None, 2**0.5),  # flat at the start
        (lambda x: pt.sqrt(x) - 1, 0.0, None, 1),  # infinitely steep there
        (lambda x: pt.arctan(x - 3), 50.0, None, 3),  # Newton's steps grow
        (lambda x: pt.cbrt(x - 2), 3.0, None, 2),
        (lambda x: x**3 - 2 * x + 2, 0.0, None, -1.7692923542386314),  # they go in a circle
        (lambda x: pt.exp(x) - 2, 500.0, None, np.log(2)),  # they crawl
        (lambda x: pt.log(x) + 50, 1.0, None, np.exp(-50)),  # they leave the domain
        (lambda x: (x - 1) ** 2, 5.0, None, 1),
        (lambda x: x - 1, None, (1, 2), 1),
        (lambda x: x * x - 2, 7.0, (0, -5), -(2**0.5)),
        (lambda x: x**3, None, (-1, 2), 0),
        (lambda x: pt.log(x) - 500, None, (0, inf), np.exp(500)),
        (lambda x: x * pt.log(x) - np.e, None, (0, 5), np.e),  # NaN at one end
        (lambda x: (x - 0.1) * pt.exp(-x * x), None, (-10, 10), 0.1),
        (lambda x: pt.sign(x - 1e-200), None, (-1e299, 1e299), 1e-200),
        (lambda x: x * x + 2, 1.0, None, nan),
        (lambda x: x * x - 2, None, (-3, 3), nan),
        (lambda x: x + 3, None, (0, inf), nan),
        (lambda x: pt.exp(-x), 0.0, None, nan),  # It underflows to 0.
        (pt.tan, None, (1, 2), nan),
        (lambda x: x - 1, 0.0, (0, nan), nan),
    ],
)
def test_awkward_equations(f, start, bracket, expected):
    np.testing.assert_allclose(pt.root(f, start, bracket=bracket).eval(), expected, rtol=1e-11)


def test_values_gradients_and_batches():
    cases = [
        ("m.root(lambda x, a: x * m.exp(x) - a * s, 0.0, (v,))", "special.lambertw(v * s).real"),
        (
            "m.root(lambda r: (v * m.exp(-r[..., None] * w)).sum(-1) - s, bracket=(-9, 9))",
            "[brentq(lambda r: v @ np.exp(-r * row) - s, -9, 9, xtol=1e-15) for row in w]",
        ),
        (
            "m.root(lambda x: w[:, :2] @ x + 3 * x**3 - s, v[:2] * 0, system=True)",
            "fsolve(lambda x: w[:, :2] @ x + 3 * x**3 - s, [0.3, 0.3], xtol=1e-13)",
        ),
    ]
    scope = {"special": scipy.special, **vars(scipy.optimize)}
    check(cases, scope=scope, s=0.6, v=rng.uniform(0.5, 2, 7), w=rng.uniform(0.5, 1, (2, 7)))


def test_higher_derivatives():
    a = pt.scalar("a")
    pair = pt.root(lambda x: pt.stack([x[0] * x[1] - a, x[1] - x[0] ** 2]), [1, 1], system=True)
    for x in (pt.root(lambda x: x**3 - a, 1.0), pair[0]):
        first = pt.grad(x, a)
        third = pt.grad(second := pt.grad(first, a), a)
        found = evaluate([first, second, third, pt.hessian((x - 2) ** 2, a)], {a: 8.0})
        np.testing.assert_allclose(found, [1 / 12, -1 / 144, 10 / 27 / 256, 1 / 72], 1e-12)


def test_a_row_that_fails_spoils_no_other():
    a, at = pt.vector("a"), np.array([4.0, -1, 9, nan, 16, 25])

    def equations(x):
        return [x[..., 0] * x[..., 1] - a, x[..., 0] - x[..., 1]]

    roots = [pt.root(lambda x: x * x - a, 1.0), pt.root(equations, [1, 1], system=True)[:, 1]]
    slopes = [pt.grad(pt.where(a > 0, x, 0).sum(), a) for x in roots]
    *values, first, second = function([a], roots + slopes)(at)
    np.testing.assert_allclose(values, [[2, nan, 3, nan, 4, 5]] * 2, 1e-14)
    np.testing.assert_allclose([first, second], [[1 / 4, 0, 1 / 6, 0, 1 / 8, 1 / 10]] * 2, 1e-14)


def test_many_rows_are_solved_in_blocks_that_change_nothing():
    a, at = pt.matrix("a", shape=(2, 4099)), rng.uniform(-1, 9, (2, 4099))
    roots = [
        pt.root(lambda x: x * x - a, bracket=(0, 1 + abs(a))),
        pt.root(
            lambda x: [x[..., 0] * x[..., 1] - abs(a[0]), x[..., 0] - x[..., 1]],
            [1, 1],
            system=True,
        ),
    ]
    kernel = compile_graph([a], roots).bind()
    assert 8 * kernel.workspace_size < 300 * at.size / 2
    each, systems = kernel.load()(at)
    np.testing.assert_allclose(each, np.sqrt(np.where(at < 0, nan, at)), 1e-14)
    np.testing.assert_allclose(systems.T, [np.sqrt(abs(at[0]))] * 2, 1e-14)


@pytest.mark.parametrize(
    ("f", "start", "expected"),
    [
        (lambda a, b: [10 * (b - a**2), 1 - a], [-1.2, 1], [1, 1]),  # Rosenbrock's
        (
            lambda a, b: [1e4 * a * b - 1, pt.exp(-a) + pt.exp(-b) - 1.0001],
            [0, 1],
            [1.0981593297e-5, 9.10614673987],  # Powell's, badly scaled
        ),
        (lambda a, b: [pt.arctan(a - 1), pt.log(b)], [10, 30], [1, 1]),
        (lambda a, b: [0.1 - 0.3 * a * b - 0.1 * a, 0.3 * a * b - 0.5 * b], [0.9, 0.05], [1, 0]),
        (lambda a, b: [a * a + 1, b], [1.3, 1], [nan, nan]),
    ],
)
def test_awkward_systems(f, start, expected):
    found = pt.root(lambda x: f(*x), start, system=True).eval()
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-20)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("root(pt.sin)", TypeError, "needs a start"),
        ("root(pt.sin, bracket=3)", TypeError, "a pair"),
        ("root(pt.sin, 1.0, rtol=0)", ValueError, "`rtol` must be"),
        ("root(pt.sin, [1.0], bracket=(0, 1), system=True)", TypeError, "no `bracket`"),
        ("root(lambda x: [x[0] + x[1], x[1] - 1], [1, 2])", ShapeError, "system=True"),
        ("root(lambda x: np.ones((2, 2)) @ x - 1, [1, 2])", ShapeError, "system=True"),
        ("root(lambda x: x - x.mean() - 1, [1, 2])", ShapeError, "system=True"),
        ("root(lambda x: x.T - x, np.eye(2))", ShapeError, "system=True"),
        ("root(lambda x: x[..., None] - [1, 2], 1.0)", ShapeError, "one value for each"),
        ("root(lambda x: x.sum() - 1, [1, 2], system=True)", ShapeError, "as many equations"),
        ("root(lambda x: x[:2], [1, 2, 3], system=True)", ShapeError, "as many equations"),
        ("root(lambda x: [x[1], x[0]], np.eye(2), system=True)", ShapeError, "its other axes"),
    ],
)
def test_mistakes(text, error, message):
    with pytest.raises(error, match=message):
        eval(text, {"root": pt.root, "pt": pt, "np": np})
