"""Each pass of the data stage: it leaves the density alone, and it does remove rows."""

import math

import mpmath
import numpy as np
import pytest

from ppl_core import ops, tensor
from ppl_core.compile import compile_density, compile_graph
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import is_data, toposort
from ppl_core.ops.piecewise import piecewise
from ppl_core.rewrite import simplify
from ppl_core.staging.subsets import take_subsets_first
from ppl_core.transforms.gradient import gradient

ROWS, GROUPS = 2003, 12
rng = np.random.default_rng(5)
X = rng.normal(size=(ROWS, 3))
x, y = X[:, 0], rng.normal(size=ROWS)
group, other = rng.integers(0, GROUPS - 1, ROWS), rng.integers(0, 3, ROWS)  # The last is empty.
counts, coin = rng.poisson(2, ROWS), rng.integers(0, 2, ROWS)
rare = rng.random(ROWS) < 0.1

q = variable("q", [2 * GROUPS + 5])
a, b, beta, c, s = q[:GROUPS], q[GROUPS : 2 * GROUPS], q[-5:-2], q[-2], ops.exp(q[-1])


def normal(value, mu, sigma):
    return -0.5 * ((value - mu) / sigma) ** 2 - tensor.log(sigma) - 0.9


def bernoulli(value, logit):
    p = ops.sigmoid(logit)
    return tensor.where(value, ops.log(p), ops.log(1 - p))


def poisson(value, mu):
    return ops.where(mu >= 0, ops.xlogy(tensor.as_tensor(value), mu) - mu, -np.inf)


def staged_and_plain(term, point=None):
    point = rng.uniform(-1, 1, q.shape) if point is None else point
    total = ops.sum(term)
    outputs = [total, *gradient(total, [q])]
    kernel = compile_density(q, [term]).bind()
    for actual, expected in zip(kernel.load()(point), evaluate(outputs, {q: point}), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-11, atol=1e-9)
    return kernel, compile_graph([q], outputs).template


def curve(weights, column):
    table = tensor.as_tensor(rng.normal(size=(4, 30, GROUPS)))
    piece = tensor.as_tensor(rng.integers(0, 30, ROWS))
    return piecewise(table, piece, tensor.as_tensor(X[:, column] / 4)) @ weights


FEWER_ROWS = {
    "matrix product": normal(y, c + X @ beta, s),
    "written out": normal(y, c + beta[0] * x + X[:, 1] * beta[1] / 3 - beta[2], s),
    "summed products": normal(y, (X * beta).sum(axis=1), s),
    "from the left": normal(y, beta @ X.T, s),
    "as a potential": -((tensor.dot(X, beta) - y) ** 2).sum() / (2 * s * s),
    "as a dot product": -0.5 * tensor.dot(y - X @ beta, y - X @ beta) * s,
    "nonlinear coefficients": normal(y, c * s * x + ops.tanh(c), 1.0),
    "known errors": normal(y, c + X @ beta, 0.1 + abs(x)),
    "weighted": counts * normal(y, c + X @ beta, s),
    "collinear": normal(y, beta[0] * x + beta[1] * (2 * x) + c, s),
    "varying intercepts": normal(y, (c + s * a)[group] + X @ beta, s),
    "varying slopes": normal(y, a[group] + b[group] * x, s),
    "varying scales": normal(y, a[group] + c * x, ops.exp(b)[group]),
    "crossed": normal(y, a[group] + beta[other], s),
    "several tables of polynomials": normal(y, c + curve(a, 0) + curve(b, 1) * s + curve(a, 2), s),
    "tables beside groups": counts * normal(y, beta[other] + curve(a, 0) + curve(b, 1) * x, s),
    "a table": normal(y[: 160 * GROUPS].reshape(GROUPS, -1), a[:, None] + b[:, None] * x[:160], s),
    "multivariate": (((X + 3 - beta) @ a[:9].reshape((3, 3)) + 1) / s) ** 2,
    "several outcomes": normal(X[:, ::-1] ** 3, X @ a[:9].reshape((3, 3)) + beta, ops.exp(b[:3])),
    "by columns": (a[:6].reshape((2, 3)) @ (X.T - beta[:, None]) - c) ** 2,
    "counts per group": poisson(counts, ops.exp(a[group] + c)),
    "counts with exposure": poisson(counts, (1 + abs(x)) * ops.exp(a[group])),
    "equal rows": bernoulli(coin, a[group] + c * other),
    "equal rows of a matrix": bernoulli(coin, np.sign(X) @ beta),
    "rows that are masked": tensor.where(rare, ops.tanh(c * x) ** 3, 0.0),
}


@pytest.mark.parametrize("name", FEWER_ROWS)
def test_rows_are_reduced(name):
    staged, plain = staged_and_plain(FEWER_ROWS[name])
    assert staged.cost < plain.cost / 4


@pytest.mark.parametrize(
    "term",
    [
        bernoulli(coin, a[group] + b[group] * x + X @ beta),
        bernoulli(coin, a[group] + beta[other] + c * x),
        tensor.log_softmax(a[group][:, None] * beta + X * c, axis=1)[np.arange(ROWS), other],
    ],
    ids=["slopes", "crossed", "categories"],
)
def test_a_group_is_gathered_once_for_a_run_of_rows(term):
    staged, _ = staged_and_plain(term)
    indices = [array for array in staged.arrays if array.dtype == np.int64]
    assert any(array.max() == GROUPS - 2 and len(array) < ROWS / 8 for array in indices)


def test_weights_of_both_signs_keep_their_rows():
    staged_and_plain(x * normal(y, c + X @ beta, s))


def test_masked_rows_may_hold_nan():
    holes = np.where(rare, np.nan, y)
    staged_and_plain(tensor.where(rare, 0.0, normal(holes, c + X @ beta, s)))


def test_an_empty_group_has_no_say():
    point = np.full(q.shape, 0.5)
    point[GROUPS - 1] = -1
    staged_and_plain(poisson(counts, ops.sqrt(a)[group]), point)


def test_a_failed_check_gives_minus_infinity():
    kernel = compile_density(q, [poisson(counts, a[group] + 0.1 * x)]).bind().load()
    assert kernel(np.ones(q.shape))[0] > -np.inf
    assert kernel(np.full(q.shape, 0.05))[0] == -np.inf


@pytest.mark.parametrize("grouped", [False, True])
def test_badly_scaled_data_stays_accurate(grouped):
    """Years as the predictor, and residuals a millionth of the mean: normal equations fail."""
    year = rng.uniform(1990, 2020, 300)
    value = 1000 + 0.5 * year + 2e-3 * rng.normal(size=300)
    term = (value - ((a[group[:300]] if grouped else a[0]) + c * year)) ** 2
    point = np.r_[np.full(2 * GROUPS + 3, 1000.0), 0.5, 0]
    with mpmath.workdps(40):
        exact = sum((mpmath.mpf(v) - 1000 - mpmath.mpf(t) / 2) ** 2 for v, t in zip(value, year))  # noqa: B905
    kernel = compile_density(q, [term]).bind()
    assert max(map(len, kernel.arrays)) < 100
    assert kernel.load()(point)[0] == pytest.approx(float(exact), rel=1e-9)


def test_a_long_sum_of_logs_neither_overflows_nor_hides_a_bad_row():
    scales = np.exp(rng.uniform(-600, 600, ROWS))
    kernel = compile_density(q, [ops.log(scales + c * scales * abs(x))]).bind().load()
    expected = math.fsum(np.log(scales) + np.log1p(0.5 * abs(x)))
    assert kernel(np.full(q.shape, 0.5))[0] == pytest.approx(expected, rel=1e-12)
    assert "ppl_vmantissa" in kernel.kernel.source
    negative_twice = -1 / np.sort(abs(x))[-3:-1].mean()
    assert np.isnan(kernel(np.full(q.shape, negative_twice))[0])


def chain_of_scalars(length):
    position = variable("position", [length])
    values = [position[i] for i in range(length)]
    steps = zip(values, values[1:], strict=False)
    return position, [normal(new, 0.9 * old + i, 1.0 + i / 7) for i, (old, new) in enumerate(steps)]


def test_scalar_terms_of_one_form_become_a_loop():
    position, terms = chain_of_scalars(200)
    program = compile_density(position, terms)
    assert program.source == compile_density(*chain_of_scalars(30)).source
    total, point = sum(terms), rng.normal(size=200)
    expected = evaluate([total, *gradient(total, [position])], {position: point})
    for actual, plain in zip(program.bind().load()(point), expected, strict=True):
        np.testing.assert_allclose(actual, plain, rtol=1e-12)


def has_long_index(kernel, rows):
    return any(x.dtype == np.int64 and len(x) > rows / 4 and x.max() > 1 for x in kernel.arrays)


@pytest.mark.parametrize("kept", [1.0, 0.9], ids=["whole", "with holes"])
def test_crossed_groups_that_fill_a_table_are_not_gathered_by_row(kept):
    position = variable("position", [200 + GROUPS])
    cells = np.random.default_rng(1).permutation(200 * GROUPS)[: int(kept * 200 * GROUPS)]
    person, item = np.divmod(cells, GROUPS)
    gap = position[:200][person] - position[200:][item]
    point = np.r_[np.linspace(2, 3, 200), np.linspace(0, 1, GROUPS)]
    if kept < 1:  # One cell that is missing would be NaN.
        point[0], point[200 + np.setdiff1d(range(GROUPS), item[person == 0])[0]] = 1.2, 1.5
    total = ops.sum(term := bernoulli(cells % 3 == 0, ops.sqrt(gap)))
    kernel = compile_density(position, [term]).bind()
    plain = evaluate([total, *gradient(total, [position])], {position: point})
    for actual, expected in zip(kernel.load()(point), plain, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-11, equal_nan=False)
    assert not has_long_index(kernel, len(cells))


def test_the_indicators_in_a_design_matrix_become_a_gather():
    indicators = np.eye(2 * GROUPS)[2 * group + coin]
    staged, _ = staged_and_plain(bernoulli(rare, np.c_[x, indicators, X, y**2] @ q))
    assert sum(array.size for array in staged.arrays) < 10 * ROWS


def test_data_plus_an_unknown_is_not_gathered_when_rows_are_moved():
    staged, _ = staged_and_plain((counts + s) * ops.softplus(a[group] + b[group] * x))
    assert not has_long_index(staged, ROWS)


def test_half_of_a_covariance_is_computed():
    distances, jitter = abs(x[:40, None] - x[:40]), 0.1 * np.eye(40)
    factor = tensor.cholesky(ops.exp(c - distances / s) + jitter)
    staged, _ = staged_and_plain(ops.tanh(factor @ y[:40]))
    assert max(map(len, staged.arrays)) == 40 * 41 / 2
    assert "ppl_unpack_lower" in staged.source


def test_tanh_beside_its_slope_is_accurate_near_zero_and_in_the_tails():
    position = variable("position", [1])
    kernel = compile_density(position, [ops.tanh(position)]).bind().load()
    for point in [0, 1e-300, -1e-9, 0.03, 0.0624, -0.0626, 0.4, -3, 25, 400]:
        value, slope = kernel([point])
        assert value == pytest.approx(math.tanh(point), rel=2e-15, abs=0)
        assert slope[0] == pytest.approx(float(mpmath.sech(point) ** 2), rel=2e-15, abs=0)


def test_rows_that_a_subset_leaves_out_are_not_computed():
    mean, sigma = a[group] + X @ beta, ops.exp(c * x)
    term = ops.log1p(((y[~rare] - mean[~rare]) / sigma[~rare]) ** 2)
    staged_and_plain(term)

    def longest(outputs):
        nodes = toposort(take_subsets_first(simplify(outputs)), is_data)
        return max(node.static_size for node in nodes if not node.is_data)

    assert longest([term]) == (~rare).sum()
    whole = simplify([term, mean, sigma])
    assert take_subsets_first(whole) == whole


def test_successes_and_failures_share_a_row():
    term = bernoulli(coin, a[group] + c * other)
    assert max(map(len, staged_and_plain(term)[0].arrays)) < 2 * 3 * (GROUPS - 1)
    # A row with one outcome keeps its tiny loss.
    certain = compile_density(q, [bernoulli(other > 0, c * (other - 0.5))]).bind().load()
    expected = -math.fsum(np.exp(-100 * abs(other - 0.5)))
    assert certain(np.full(q.shape, 100.0))[0] == pytest.approx(expected, rel=1e-12, abs=0)


def test_a_matrix_of_mostly_zeros_costs_what_its_entries_do():
    position = variable("position", [200])
    for width in [2, 7]:
        band = np.triu(np.tril(rng.normal(size=(200, 200))), 1 - width)[:, rng.permutation(200)]
        band[5] = 0
        total = ops.sum(term := ops.tanh(band @ position) * (position @ band))
        kernel = compile_density(position, [term]).bind()
        assert sum(array.size for array in kernel.arrays) < 5 * 224 * width
        plain = evaluate([total, *gradient(total, [position])], {position: x[:200]})
        for actual, expected in zip(kernel.load()(x[:200]), plain, strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-11, atol=1e-12)


def test_two_indices_become_one():
    staged, plain = staged_and_plain(poisson(counts, ops.exp(a.reshape((3, 4))[other, group % 4])))
    assert staged.cost < plain.cost / 4


@pytest.mark.parametrize("exponent", [0.0, 1.7])
def test_a_power_of_data_is_an_exponential(exponent):
    position, base = variable("position", [1]), counts * abs(x)
    kernel = compile_density(
        position, [ops.tanh(ops.power(tensor.as_tensor(base), position))]
    ).bind()
    value, slope = kernel.load()([exponent])
    assert value == pytest.approx(np.tanh(base**exponent).sum(), rel=1e-13)
    powers, logs = base[base > 0] ** exponent, np.log(base[base > 0])
    assert slope[0] == pytest.approx(np.sum(logs * powers / np.cosh(powers) ** 2), rel=1e-12)
    assert "ppl_vpow" not in kernel.source
