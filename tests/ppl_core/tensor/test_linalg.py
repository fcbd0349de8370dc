import pickle

import numpy as np
import pytest
import scipy.linalg
import threadpoolctl

import ppl.math as pt
from ppl_core.compile import compile_graph
from ppl_core.derivatives import grad
from ppl_core.function import function
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import ShapeError
from ppl_core.ops.linalg import GEMM, LARGEST_INLINE, LARGEST_UNROLLED
from ppl_core.transforms.gradient import gradient
from tests.support.expressions import check

ORDERS = [3, LARGEST_UNROLLED + 5, LARGEST_INLINE + 3]
"""One for each kind of code: unrolled, loops over lanes, and LAPACK."""


def symmetric(x):
    return np.tril(x) + np.tril(x, -1).mT


def matrices(n, batch=(2,)):
    """The upper triangle of `a` is noise, which a Cholesky factorisation must not read."""
    rng = np.random.default_rng(n)
    g = rng.normal(size=(*batch, n, n)) / np.sqrt(n)
    a = np.tril(g @ g.mT + np.eye(n)) + np.triu(g, 1)
    mixed = (g + 2 * np.eye(n))[..., rng.permutation(n), :]
    return {"a": a, "g": mixed, "b": rng.normal(size=(n, 9)), "v": rng.normal(size=n)}


def outputs_of(a, b):
    lower = pt.solve_triangular(a, b, lower=True)
    return [pt.cholesky(a), lower, pt.solve(a, b), pt.stack(pt.slogdet(a), -1)]


@pytest.mark.parametrize("n", [1, *ORDERS])
def test_factorisations_and_solves(n):
    cases = [
        ("m.linalg.cholesky(a)", "np.linalg.cholesky(symmetric(a))"),
        ("m.solve_triangular(a, b, lower=True)", "np.linalg.solve(np.tril(a), b)"),
        ("m.solve_triangular(a, b)", "np.linalg.solve(np.triu(a), b)"),
        ("m.solve_triangular(a, v, lower=True, trans='T')", "np.linalg.solve(np.tril(a).mT, v)"),
        "m.linalg.solve(g, b)",
        "m.stack(m.linalg.slogdet(g))",
    ]
    check(cases, scope={"symmetric": symmetric}, **matrices(n))


@pytest.mark.parametrize("lanes", [1, 4, 8])
def test_cholesky_and_its_reverse_pass_in_blocks(lanes, monkeypatch):
    monkeypatch.setattr("ppl_core.ops.linalg.LARGEST_INLINE_CHOLESKY", 72)  # The last is LAPACK's.
    for n in [16, 25, 71] + [75] * (lanes == 8):
        a, values = pt.matrix("a", shape=(n, n)), matrices(n, ())
        factor = pt.cholesky(a)
        outputs = [factor, *gradient((factor * values["g"]).sum(), [a])]
        kernel = compile_graph([a], outputs).bind().load(lanes)
        for actual, expected in zip(
            kernel(values["a"]), evaluate(outputs, {a: values["a"]}), strict=True
        ):
            np.testing.assert_allclose(actual, expected, atol=1e-12)
        values["a"][-1, -1] = 0
        assert np.isnan(kernel(values["a"])[0]).all()


def test_derived_functions():
    cases = [
        "m.linalg.inv(g)", "m.linalg.det(g)", "m.linalg.matrix_power(g, 5)", "m.linalg.trace(g)",
        "m.linalg.matrix_power(g, -2)", "m.linalg.solve(g[0], a)",
        "m.linalg.cholesky(a.mT, upper=True)",
        "m.linalg.norm(v, 3)", "m.linalg.norm(b, 1)", "m.linalg.norm(b, 2)", "m.linalg.norm(b)",
        "m.linalg.norm(g, np.inf, (2, 0), True)",
        ("m.solve(a, v, assume_a='pos', lower=True)", "np.linalg.solve(symmetric(a), v)"),
        ("m.solve(a, v, assume_a='sym')", "np.linalg.solve(symmetric(a.mT), v)"),
        ("m.solve(g[0], b.T, b_ndim=1)", "np.linalg.solve(g[0], b).T"),
        ("m.cho_solve((a[0], False), b)", "scipy.linalg.cho_solve((a[0], False), b)"),
        (
            "m.solve_triangular(a[0], v, unit_diagonal=True)",
            "scipy.linalg.solve_triangular(a[0], v, unit_diagonal=True)",
        ),
        *[
            (f"m.linalg.{call}", f"scipy.linalg.{call}")
            for call in (
                "solve_discrete_lyapunov(g[0] / 5, a[0])", "solve_continuous_lyapunov(a[1], g[0])",
                "eigvalsh(g[0], a[0])",
            )
        ],
    ]  # fmt: skip
    check(cases, scope={"symmetric": symmetric}, **matrices(3))


@pytest.mark.parametrize("n", ORDERS[::2])
def test_eigenvalues_and_exponentials(n):
    apart = "a + np.diag(m.arange(v.size))"  # Finite differences need gaps between eigenvalues.
    cases = [f"m.linalg.eigvalsh({apart})", ("m.linalg.expm(g)", "scipy.linalg.expm(g)")]
    cases += ["m.linalg.eigh(a)[1] ** 2"] * (n < 10)
    check(cases, rtol=1e-10, **matrices(n))


def test_eigenvectors_have_one_sign_everywhere_and_equal_eigenvalues_a_gradient():
    a, value = pt.matrix("a"), matrices(6, ())["a"]
    values, vectors = pt.linalg.eigh(a)
    compiled = function([a], [vectors, grad(values.sum(), a)])
    np.testing.assert_allclose(compiled(value)[0], vectors.eval({a: value}), atol=1e-12)
    np.testing.assert_allclose(compiled(np.eye(6))[1], np.eye(6), atol=1e-15)


def test_a_stiff_exponential_keeps_its_small_elements():
    a, rates = pt.matrix("a"), np.array([[-60.0, 60.0], [0.0, -0.01]])
    np.testing.assert_allclose(
        function([a], pt.linalg.expm(a))(rates), scipy.linalg.expm(rates), rtol=1e-12
    )


def test_second_derivatives_pass_through_cholesky():
    x, value = pt.vector("x", shape=(3,)), np.array([0.5, 1.0, 2.0])
    cost = pt.log(pt.diag(pt.cholesky(pt.diag(x) + 1))).sum()
    precision = np.linalg.inv(np.diag(value) + 1)
    np.testing.assert_allclose(function([x], pt.hessian(cost, x))(value), -0.5 * precision**2)


@pytest.mark.parametrize("n", ORDERS)
def test_a_failure_gives_nan_in_that_matrix_alone(n):
    stack = np.stack([np.eye(n)] * 5)
    stack[1, -1, -1], stack[2, 1, 1], stack[3, -1, 0], stack[4, 0, 0] = -1, 0, np.nan, np.inf
    a = pt.tensor("a", shape=stack.shape)
    outputs = [*outputs_of(a, np.ones((n, 2))), pt.linalg.eigvalsh(a), pt.linalg.expm(a)]
    for results in (function([a], outputs)(stack), evaluate(outputs, {a: stack})):
        factor, triangular, solved, determinant, values, exponential = results
        np.testing.assert_array_equal(factor[0], np.eye(n))
        assert np.isnan(factor[1:]).all()
        for result in (triangular, solved):
            assert np.isfinite(result[:2]).all() and np.isnan(result[2]).all()
        assert determinant[:3].tolist() == [[1, 0], [-1, 0], [0, -np.inf]]
        for result in (values, exponential):
            assert np.isfinite(result[:3]).all() and np.isnan(result[3:]).all()


def test_empty_matrices():
    a = pt.tensor("a", shape=(2, 0, 0))
    results = function([a], outputs_of(a, np.ones((0, 3))))(np.ones((2, 0, 0)))
    assert [x.shape for x in results[:3]] == [(2, 0, 0), (2, 0, 3), (2, 0, 3)]
    assert results[3].tolist() == [[1, 0], [1, 0]]


@pytest.mark.parametrize("lanes", [1, 2, 4])
def test_every_width_of_lanes(lanes):
    given = {}
    outputs = []
    for n in ORDERS[:2]:
        a, arrays = pt.tensor("a", shape=(2, n, n)), matrices(n)
        given[a] = arrays["a"]
        outputs += [*outputs_of(a, arrays["b"]), grad(pt.cholesky(a).sum(), a), pt.linalg.expm(a)]
    results = compile_graph(list(given), outputs).bind().load(lanes)(*given.values())
    for result, expected in zip(results, evaluate(outputs, given), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-10, atol=1e-12)


def test_gemm_transposes_broadcasts_and_survives_pickling():
    rng = np.random.default_rng(0)
    given, outputs, expected = {}, [], []
    for flags, left, right in [
        ((False, False), (3, 4), (4, 5)),
        ((True, False), (2, 6, 4, 3), (4, 5)),
        ((False, True), (2, 1, 3, 4), (6, 5, 4)),
        ((True, True), (2, 6, 4, 3), (2, 6, 5, 4)),
    ]:
        a, b = pt.tensor("a", shape=left), pt.tensor("b", shape=right)
        given |= {a: rng.normal(size=left), b: rng.normal(size=right)}
        plain = (a.mT if flags[0] else a) @ (b.mT if flags[1] else b)
        outputs.append(GEMM(a, b, attr=flags))
        expected.append(plain)
        slopes = [evaluate(gradient((x**2).sum(), [a, b]), given) for x in (outputs[-1], plain)]
        for ours, wanted in zip(*slopes, strict=True):
            np.testing.assert_allclose(ours, wanted, rtol=1e-12, atol=1e-12)
    kernel = pickle.loads(pickle.dumps(compile_graph(list(given), outputs).bind()))
    results = kernel.load()(*given.values())
    for result, wanted in zip(results, evaluate(expected, given), strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-12, atol=1e-12)


def test_a_factorisation_leaves_subnormal_numbers_switched_on():
    a = pt.matrix("a")
    function([a], grad(pt.cholesky(a).sum(), a))(np.eye(ORDERS[1]))
    assert (np.array(1e-310) / 2).view(np.int64) > 0


def test_the_bits_do_not_depend_on_the_threads_that_blas_is_allowed():
    a, value = pt.matrix("a"), matrices(300, ())["a"]
    compiled, results = function([a], grad(pt.cholesky(a).sum(), a)), []
    for threads in (1, 2):
        with threadpoolctl.threadpool_limits(threads):
            results.append(compiled(value))
    np.testing.assert_array_equal(*results)


def test_shapes_that_do_not_fit_are_named():
    a = pt.matrix("a", shape=(2, 3))
    with pytest.raises(ShapeError, match=r"'a' must be square, but has shape \(2, 3\)"):
        pt.cholesky(a)
    with pytest.raises(ShapeError, match="lengths 3 and 2 .*'a'"):
        pt.solve(np.eye(3), a)
