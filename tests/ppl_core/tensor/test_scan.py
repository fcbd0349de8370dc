import threading

import numpy as np
import pytest
import scipy.signal
import scipy.stats

import ppl
import ppl.math as pt
from ppl_core.compile import compile_graph
from ppl_core.derivatives import grad
from ppl_core.function import function
from ppl_core.graph.node import ShapeError, constant
from ppl_core.graph.variables import data_variable
from ppl_core.graph.walk import toposort
from ppl_core.ops.loop import LOOP
from tests.support.expressions import check

rng = np.random.default_rng(3)
ARRAYS = {
    "s": 0.6,
    "v": rng.normal(size=7),
    "x": rng.normal(size=(7, 3)),
    "w": rng.normal(size=(3, 3)),
}


def scan(*args, **options):
    return pt.scan(*args, return_updates=False, **options)


def unrolled(step, sequences=(), outputs_info=(), non_sequences=(), n_steps=None):
    """What `scan` means, without taps, as a Python loop."""
    states, rows = list(outputs_info), []
    for t in range(min(map(len, sequences)) if n_steps is None else n_steps):
        carried = [x for x, info in zip(states, outputs_info, strict=False) if info is not None]
        result = step(*[x[t] for x in sequences], *carried, *non_sequences)
        states = result if isinstance(result, tuple) else (result,)
        rows.append(states)
    outputs = [np.array(column) for column in zip(*rows, strict=True)]
    return outputs if len(outputs) > 1 else outputs[0]


def check_both(texts, scope=None, **arrays):
    cases = [(text, text.replace("scan(", "unrolled(")) for text in texts]
    check(cases, scope={"scan": scan, "unrolled": unrolled, **(scope or {})}, **arrays)


def test_sequences_states_and_closures():
    texts = [
        "scan(lambda a, y, r: a + r * y, [v], [s], [s])",
        "scan(lambda row, h: m.tanh(w @ h + row) * s, [x], [x[0]])",
        "scan(lambda a, row: a * row, [v, x[1:]])",
        "scan(lambda y: y * s + 1, outputs_info=[0], n_steps=4)",
        "scan(lambda a, y: y + a, [v], [s], n_steps=3)",
        "m.stack(scan(lambda a, p, q: (q, a * p * q, p + a), [v], [s, None, v[0]]))",
        "scan(lambda k, y: (k + 1, y * v[k] + x[k].sum()), outputs_info=[0, s], n_steps=5)[1]",
        "scan(lambda t, y: y * s + v[t - 2 : t + 1] @ w[0], [np.arange(2, 7)], [0.0])",
        "m.stack(scan(lambda a, y: (s, y * a), [v], [v[0], None]))",
    ]
    check_both(texts, **ARRAYS)


def test_nested_scans():
    texts = [
        "scan(lambda row, y: scan(lambda a, z: m.sin(z) * s + a * y, [row], [y])[-1], [x], [s])",
        "scan(lambda row: scan(lambda a, z: z * a + s, [row], [row[0]]), [x])",
    ]
    check_both(texts, **ARRAYS)


def test_taps_and_going_backwards():
    def autoregression(v, s, start):
        history = list(start)
        for shock in v:
            history.append(s * history[-1] - 0.3 * history[-3] + shock)
        return np.array(history[3:])

    cases = [
        (
            "scan(lambda e, y3, y1: s * y1 - 0.3 * y3 + e, v, dict(initial=w[0], taps=[-3, -1]))",
            "autoregression(v, s, w[0])",
        ),
        ("scan(lambda a, b: a * b**2, dict(input=v, taps=[-2, 1]))", "v[:-3] * v[3:] ** 2"),
        ("scan(lambda a, b: a - b, [dict(input=v, taps=[1]), v])", "np.diff(v)"),
        ("scan(lambda a, y: a + y, v, s, go_backwards=True)", "s + np.cumsum(v[::-1])"),
        ("scan(lambda a, y: a + y, v[:0], s)", "v[:0]"),
    ]
    check(cases, scope={"scan": scan, "autoregression": autoregression}, **ARRAYS)


def kalman_step(m, y, mean, cov, transition, noise):
    mean, cov = transition @ mean, transition @ cov @ transition.T + noise * np.eye(3)
    innovation, spread = y - mean[:2], cov[:2, :2] + 0.5 * np.eye(2)
    gain = m.linalg.solve(spread, cov[:2]).T
    misfit = innovation @ m.linalg.solve(spread, innovation) + m.linalg.slogdet(spread)[1]
    return mean + gain @ innovation, cov - gain @ cov[:2], -0.5 * misfit - np.log(2 * np.pi)


def test_a_kalman_filter():
    text = (
        "scan(lambda *a: kalman_step(m, *a), [x[:, :2]], [np.zeros(3), np.eye(3), None],"
        " [w / 2, s])[2].sum()"
    )
    check_both([text], {"kalman_step": kalman_step}, **ARRAYS)

    # The same number, from the joint normal distribution of all the observations.
    powers = [np.linalg.matrix_power(ARRAYS["w"] / 2, k)[:2] for k in range(8)]
    loadings = np.block(
        [[powers[t - j] * (j <= t) * (0.6**0.5 if j else 1) for j in range(8)] for t in range(1, 8)]
    )
    joint = scipy.stats.multivariate_normal(cov=loadings @ loadings.T + 0.5 * np.eye(14))
    ours = eval(text, {"m": pt, "np": np, "scan": scan, "kalman_step": kalman_step, **ARRAYS})
    np.testing.assert_allclose(ours.eval(), joint.logpdf(ARRAYS["x"][:, :2].ravel()))


def test_a_million_steps_on_a_small_stack():
    shocks, rho, values = pt.vector("shocks"), pt.scalar("rho"), rng.normal(size=1_000_000)
    total = scan(lambda e, y: rho * y + e, shocks, 0.0).sum()
    compiled, results = function([shocks, rho], [total, grad(total, rho)]), []
    before = threading.stack_size(512 * 1024)
    try:
        thread = threading.Thread(target=lambda: results.extend(compiled(values, 0.5)))
        thread.start()
    finally:
        threading.stack_size(before)
    thread.join()
    path = scipy.signal.lfilter([1], [1, -0.5], values)
    slopes = scipy.signal.lfilter([0, 1], [1, -0.5], path)
    np.testing.assert_allclose(results, [path.sum(), slopes.sum()], rtol=1e-9)


def test_the_source_does_not_depend_on_the_length():
    def source(length):
        x = pt.vector("x", shape=(length,))
        total = scan(lambda a, y: pt.tanh(a * y), x, 1.0).sum()
        return compile_graph([x], [total, grad(total, x)]).source

    assert source(200) == source(1000)


def test_a_map_needs_no_loop_and_a_scan_follows_its_data():
    x = data_variable("x", constant([1.0, 2.0]))
    squares, updates = pt.scan(lambda a: (a**2, {}), x)
    assert updates == {} and all(node.op is not LOOP for node in toposort([squares]))
    (totals,) = scan(lambda a, y: [a + y], squares, 0, return_list=True)
    x.set_value([1.0, 2.0, 3.0])
    assert totals.eval().tolist() == [1, 5, 14]


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("scan(lambda y: y, outputs_info=0.0)", ValueError, "`sequences` or `n_steps`"),
        ("scan(lambda a: a, v, n_steps=4)", ShapeError, "'v' has only 3 rows for 4 steps"),
        ("scan(lambda a: a, [1.0, 2.0])", ShapeError, "several sequences"),
        ("scan(lambda a, y: (a, y), v, 0.0)", ValueError, "give None"),
        ("scan(lambda a, y: y * v, v, 0.0)", ShapeError, r"shape \(3,\), but its initial value"),
        ("scan(lambda a, y: y, v, dict(initial=v, taps=[-2]))", ShapeError, "2 rows"),
        ("scan(lambda t: v[:t].sum(), pt.arange(3))", ShapeError, "inside `scan`"),
        ("scan(lambda a: (a, pt.until(v > a)), v)", ShapeError, "one truth value"),
        ("scan(lambda a: (pt.until(a > 0), a), v)", ValueError, "must come last"),
        ("scan(lambda a: a, v, truncate_gradient=2)", NotImplementedError, "whole gradient"),
    ],
)
def test_mistakes_are_explained(text, error, message):
    with pytest.raises(error, match=message):
        eval(text, {"scan": scan, "pt": pt, "ppl": ppl, "v": pt.vector("v", shape=(3,))})
