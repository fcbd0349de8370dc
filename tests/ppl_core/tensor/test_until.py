"""A `scan` that stops has the rows, values and gradients of a Python loop with a `break`."""

import pickle

import numpy as np
import pytest

import ppl.math as pt
from ppl_core import ops
from ppl_core.compile import compile_density, compile_graph
from ppl_core.derivatives import grad, hessian
from ppl_core.function import function
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import ShapeError, constant
from ppl_core.transforms.gradient import gradient
from ppl_core.transforms.vectorize import vectorize
from tests.support.expressions import check

rng = np.random.default_rng(3)
ARRAYS = {"s": 0.6, "v": rng.uniform(0.5, 1, 70), "x": rng.normal(size=(70, 3))}


def scan(step, *args, **options):
    def stopping(*arguments):
        *outputs, condition = step(*arguments)
        return outputs, pt.until(condition)

    return pt.scan(stopping, *args, return_updates=False, **options)


def looped(step, sequences=(), outputs_info=(), n_steps=None):
    states, rows = list(outputs_info), []
    for t in range(min(map(len, sequences)) if n_steps is None else n_steps):
        carried = [x for x, info in zip(states, outputs_info, strict=False) if info is not None]
        *states, stops = step(*[x[t] for x in sequences], *carried)
        rows.append(states)
        if stops:
            break
    outputs = [np.array(column) for column in zip(*rows, strict=True)]
    return outputs if len(outputs) > 1 else outputs[0]


def check_both(texts):
    cases = [(text, text.replace("scan(", "looped(")) for text in texts]
    check(cases, scope={"scan": scan, "looped": looped}, **ARRAYS)


def test_rows_and_reductions_over_the_steps():
    path = "scan(lambda a, y: (y + a * s, y > 3), [v], [s])"
    rows = "scan(lambda row, h: (h * s + row, h[0] > 1), [x], [x[0] * s])"
    check_both(
        [
            f"(y := {path})[-1] + y[2] * y[-2] / y.shape[0]",
            f"m.log(y := {path}).sum() + y.mean() * y.prod() + y.max() - y.min()",
            f"(y := {path}).var() + (y * s ** m.arange(y.size) + m.ones_like(y)).sum()",
            f"((h := {rows}) * v[:3])[:, 1:].T.sum(1) * h[-1, 0] + (h @ v[:3]).mean()",
        ]
    )


def test_outputs_that_no_step_reads_large_states_and_tables():
    check_both(
        [
            "scan(lambda a: (m.sqrt(a * s), a > 0.9), [v])[-1]",
            "scan(lambda h: (h * s + v, h[0] > 1), outputs_info=[v * s], n_steps=9)[-1]",
            "scan(lambda h: (h * s + v, h[0] > 9), outputs_info=[v * s], n_steps=6).sum(0)",
            "scan(lambda k, y: (k + 7, y * v[k] + s, k > 60), (), [0, s], n_steps=99)[1][-1]",
        ]
    )


def test_one_inside_another():
    inner = "scan(lambda z: (z + a * s, z > 2), (), [y], n_steps=30)[-1]"
    check_both([f"scan(lambda a, y: (s * y + {inner}, a > 0.9), [v], [s]).sum()"])


def test_a_function_and_eval_give_only_the_steps_taken():
    limit = pt.scalar("limit")
    powers, updates = pt.scan(
        lambda x: (2 * x, {}, pt.until(2 * x > limit)), outputs_info=1.0, n_steps=10
    )
    assert updates == {} and powers.eval({limit: 45.0}).tolist() == [2, 4, 8, 16, 32, 64]
    compiled = pickle.loads(pickle.dumps(function([limit], [powers, limit, -powers[:, None].T])))
    for given, count in [(45.0, 6), (0.0, 1), (1e9, 10)]:
        first, _, last = compiled(given)
        assert first.tolist() == (-last[0]).tolist() == [2**k for k in range(1, count + 1)]
    assert function([limit], pt.diff(powers.cumsum()))(5.0).tolist() == [4, 8]
    with pytest.raises(IndexError):
        function([limit], powers[3])(5.0)
    with pytest.raises(ShapeError, match="`until` has as many rows as it takes steps"):
        compile_graph([limit], [powers.cumsum().sum()])


def test_the_same_as_pytensor():
    pytensor = pytest.importorskip("pytensor")

    def results(scan, until, m, grad, function):
        rate, shocks = m.dscalar("rate"), m.dvector("shocks")
        outputs = scan(
            lambda e, older, old: ([rate * old + older + e, e * old], until(old > 4)),
            shocks,
            [{"initial": m.stack([rate, 2 * rate]), "taps": [-2, -1]}, None],
            go_backwards=True,
            return_updates=False,
        )
        cost = outputs[0].mean() + outputs[1][-1] * outputs[1].max()
        return function([rate, shocks], [*outputs, *grad(cost, [rate, shocks])])(0.3, ARRAYS["v"])

    def in_python(inputs, outputs):
        return pytensor.function(inputs, outputs, mode=pytensor.compile.Mode("py", None))

    until = pytest.importorskip("pytensor.scan.utils").until
    theirs = results(pytensor.scan, until, pytensor.tensor, pytensor.grad, in_python)
    for ours, expected in zip(results(pt.scan, pt.until, pt, grad, function), theirs, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-12, strict=True)


def test_second_derivatives():
    q = pt.vector("q", shape=(70,))
    path = scan(lambda a, y: (y * pt.sin(a) + q[0] * y, y < 0.1), [q], [1.0])
    cost, at = path[-1] + (path**2).sum(), np.r_[0.1, ARRAYS["v"][1:] / 2]
    slope, direction = function([q], grad(cost, q)), rng.normal(size=70)
    expected = (slope(at + 1e-6 * direction) - slope(at - 1e-6 * direction)) / 2e-6
    np.testing.assert_allclose(
        function([q], hessian(cost, q))(at) @ direction, expected, 1e-6, 1e-9
    )


def test_a_case_that_has_stopped_gives_no_nan_and_no_bad_index():
    start, table = pt.scalar("start"), constant(np.arange(1.0, 5))

    def step(y):  # The step after the last would take the root of a negative number.
        following = y - 1 + 0 * pt.sqrt(y) * table[pt.floor(3.9 - y).astype(int)]
        return following, following < 0

    last = scan(step, outputs_info=[start], n_steps=50)[-1]
    starts = pt.vector("starts", shape=(3,))
    (stacked,) = vectorize([last], {start: starts}, 3)
    outputs = [
        stacked,
        grad(stacked.sum(), starts),
        *vectorize([grad(last, start)], {start: starts}, 3),
    ]
    at = np.array([0.5, 3.25, 1.75])
    for results in (evaluate(outputs, {starts: at}), function([starts], outputs)(at)):
        np.testing.assert_array_equal(results, [[-0.5, -0.75, -0.25], [1] * 3, [1] * 3])


def test_the_last_state_needs_no_history_and_its_gradient_no_pass_over_the_limit():
    q = pt.vector("q", shape=(20,))

    def last(limit):
        return scan(lambda y: (y / 2 + q, y[0] > 1.9), outputs_info=[q], n_steps=limit)[-1]

    kernel = compile_graph([q], [last(10**12)]).bind()
    assert kernel.workspace_size < 1000
    np.testing.assert_array_equal(kernel.load()(np.ones(20))[0], 2 - 2**-5)
    few, many = (compile_density(q, [last(limit) ** 2]).bind() for limit in (100, 10_000))
    assert few.operations == many.operations


@pytest.mark.parametrize("size", [2, 6])
def test_a_history_repeats_its_last_row_in_a_density(size):
    q, loop = pt.matrix("q", shape=(size, size)), ops.StoppingLoop()
    state = loop.carry(0, q)
    update = 0.5 * pt.tanh(q @ state @ q.T) + 0.1 * state
    run = loop.run_until(abs(update - state).max() < 1e-3, 50, [q], [update])
    cost = (run.histories[0] * rng.normal(size=(51, size, size))).sum() + run.finals[0].sum()
    at = rng.normal(size=(size, size)) / size**0.5 / 2
    history, end, *expected = evaluate(
        [run.histories[0], run.end, cost, *gradient(cost, [q])], {q: at}
    )
    assert 1 < end < 50 and (history[end:] == history[end]).all()
    for value, wanted in zip(compile_density(q, [cost]).bind().load()(at), expected, strict=True):
        np.testing.assert_allclose(value, wanted, 1e-9, 1e-12)
    direction = rng.normal(size=at.shape)
    above, below = (cost.eval({q: at + h * direction}) for h in (1e-7, -1e-7))
    assert (expected[1] * direction).sum() == pytest.approx((above - below) / 2e-7, 1e-5)
