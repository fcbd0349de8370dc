"""Every op in CUDA: it compiles with NVRTC, and gives what the C back end gives."""

import functools
import itertools

import numpy as np
import pytest

import ppl
import ppl.math as pt
from ppl_core import ops
from ppl_core.compile import compile_graph
from ppl_core.cuda import DeviceFunction
from ppl_core.cuda.kernels import function_source
from ppl_core.graph.node import Op
from ppl_core.graph.variables import variable
from tests.support.gpu import assert_same_as_cpu, compile_for_h100, has_card

ELEMENTWISE = [
    op for op in Op.table.values() if isinstance(op, ops.Elementwise) and op is not ops.wrap_index
]
EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 3.0, 1e-300, 1e-20, -7.25, 40.0, np.inf, -np.inf, np.nan]


def arity(op):
    if op is ops.where:  # NumPy's takes a single argument too.
        return 3
    for count in range(1, 7):
        try:
            with np.errstate(all="ignore"):
                op.numpy(None, *[np.ones(1, int)] * count)
            return count
        except (TypeError, IndexError):
            continue
    raise AssertionError(op.name)


def elementwise_case(dtype):
    """Each op that takes `dtype`, on vectors and on scalars."""
    rng = np.random.default_rng(1)
    if dtype == "float64":
        edges = np.array(list(itertools.product(EDGES, repeat=2))).T
        ordinary = [rng.uniform(0, 1, (3, 40)), rng.normal(0, 4, (3, 41))]
        values = np.hstack([np.vstack([edges, rng.permutation(edges[0])]), *ordinary])
    else:
        values = rng.integers(-5 if dtype == "int64" else 0, 6, (3, 70)).astype(dtype)
    inputs = [variable(None, row.shape, dtype) for row in values]
    outputs = {}
    for op, operands in itertools.product(ELEMENTWISE, (inputs, [x[-50] for x in inputs])):
        try:
            node = op(*(2 * operands)[: arity(op)])
        except TypeError:  # It takes no floats.
            assert dtype == "float64"
            continue
        if op in (ops.to_int, ops.to_float) and node.dtype == dtype:
            continue
        if dtype == "float64" or node.inputs[-1].dtype != "float64" or op is ops.exp:
            outputs[op.name, node.ndim] = node
    return inputs, outputs, values


def array_case():
    rng = np.random.default_rng(2)
    values = [rng.normal(size=(45, 7)), rng.normal(size=70), rng.integers(-7, 7, 70)]
    x, v, index = inputs = [variable(None, a.shape, a.dtype.name) for a in values]
    small, medium = x[:3, :3], x[:14].reshape((7, 14))
    small, medium = small @ small.T + np.eye(3), medium.T @ medium + np.eye(14)
    states = ppl.scan(
        lambda row, state: pt.tanh(state[::-1] * 0.5 + row), sequences=x, outputs_info=x[0]
    )[0]
    series = ppl.scan(lambda u, s: 0.9 * s + pt.sin(u * s), sequences=v, outputs_info=v[0])[0]
    smooth = [
        x.sum(0),
        pt.logsumexp(x, axis=1),
        pt.prod(1 + 0.1 * v),
        v.max() - x.min(0),
        x[3][index] * v,
        ops.scatter(v, [ops.wrap_index(index, 7)], [7]),
        v[1:] * v[:-1] + v[::-1][1:],
        pt.cumsum(x, axis=0),
        pt.sort(v),
        pt.conv1d(v.reshape((2, 35)), x[:6, :4].reshape((3, 2, 4))),
        states,
        series,
        pt.linalg.solve(medium, v[:14]),
        pt.linalg.slogdet(medium)[1],
        pt.linalg.qr(x[:4, :3], "r"),
        pt.linalg.lu_factor(small)[0],
        pt.fft.rfft(pt.convolve1d(v, v[:9], method="fft")[None]),
        pt.linalg.expm(0.1 * small),
        *[pt.linalg.cholesky(a) for a in (small, medium)],
        pt.linalg.solve_triangular(pt.linalg.cholesky(medium), x[:14], lower=True),
    ]
    cost = sum(pt.sum(y * rng.normal(size=y.shape)) for y in smooth)
    whole = [index.sum(), index.max(), pt.cumsum(index), pt.argsort(index), pt.argmax(v)]
    whole += [pt.searchsorted(pt.sort(v), x[:, 0]), (v > 2).any(), (v > 0).sum()]
    return inputs, dict(enumerate([*smooth, *ppl.grad(cost, [x, v]), *whole])), values


CASES = {
    **{dtype: functools.partial(elementwise_case, dtype) for dtype in ("float64", "int64", "bool")},
    "arrays": array_case,
}


@pytest.mark.parametrize("case", CASES)
def test_ops_compile_with_nvrtc(case):
    inputs, outputs, _ = CASES[case]()
    kernel = compile_graph(inputs, [*outputs.values()], "cuda").template
    compile_for_h100(function_source(kernel), quickly=True)


@pytest.mark.parametrize("dtype", ["float64", "int64", "bool"])
def test_elementwise_ops_match_the_cpu(device, dtype):
    inputs, outputs, values = elementwise_case(dtype)
    on_gpu = DeviceFunction(compile_graph(inputs, [*outputs.values()], device).bind())(*values)
    on_cpu = compile_graph(inputs, [*outputs.values()]).bind().load()(*values)
    assert len(outputs) > (130 if dtype == "float64" else 30)
    for name, actual, expected in zip(outputs, on_gpu, on_cpu, strict=True):
        assert actual.dtype == expected.dtype
        # A GPU has a libm of its own, whose last bits show where a result cancels to 0.
        np.testing.assert_allclose(actual, expected, 1e-10, 1e-14 * has_card(), err_msg=str(name))


def test_array_ops_and_their_gradients_match_the_cpu(device):
    inputs, outputs, values = array_case()
    assert_same_as_cpu(lambda on: compile_graph(inputs, [*outputs.values()], on), *values)


def test_a_product_that_the_cpu_gives_to_blas_runs_in_the_kernel(device):
    a, b = variable("a", [70, 66]), variable("b", [66, 65])
    rng = np.random.default_rng(3)
    values = rng.normal(size=a.shape), rng.normal(size=b.shape)
    assert compile_graph([a, b], [a @ b]).template.routines
    assert_same_as_cpu(lambda on: compile_graph([a, b], [a @ b], on), *values)


@pytest.mark.parametrize(
    ("apply", "order", "words"),
    [
        (pt.linalg.cholesky, 200, "`cholesky` cannot run on a GPU: with 200 rows .* up to 64"),
        (lambda a: pt.linalg.eigh(a)[0], 3, "`eigh` cannot run on a GPU: it needs LAPACK"),
        (pt.linalg.pinv, 3, "`pinv` cannot run on a GPU: it needs LAPACK"),
        (
            lambda a: pt.wrap_python(np.sum)(a),
            3,
            "`callback` cannot run on a GPU: it calls back into Python",
        ),
    ],
)
def test_what_cannot_run_is_refused_by_name(apply, order, words):
    a = variable("a", [order, order])
    with pytest.raises(NotImplementedError, match=words):
        compile_graph([a], [apply(a)], "cuda")
