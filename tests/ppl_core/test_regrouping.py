"""Rewritten densities against the plain graph, on long chains and in extreme units."""

import numpy as np
import pytest

from ppl_core import ops, tensor
from ppl_core.compile import compile_density, rewritten_density
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.variables import variable
from ppl_core.transforms.gradient import gradient

ROWS, GROUPS = 80, 4
rng = np.random.default_rng(3)
u, w = rng.uniform(0.5, 1.5, (2, ROWS))
group = rng.integers(0, GROUPS, ROWS)
mixing = rng.dirichlet(np.ones(ROWS), ROWS)

q = variable("q", [3 + GROUPS])
a, b, c, effects = ops.exp(q[0]), ops.exp(q[1]), q[2], ops.exp(q[3:])
POINT = rng.uniform(-0.05, 0.05, q.shape)


def plain(term, point):
    total = ops.sum(term)
    return evaluate([total, *gradient(total, [q])], {q: point})


def assert_as_plain(actual, expected, subject=""):
    floor = 1e-10 * max(abs(y).max() for y in expected)  # A slope of 0 is a difference of terms.
    for x, y in zip(actual, expected, strict=True):
        assert np.isfinite(y).all(), subject
        np.testing.assert_allclose(x, y, rtol=1e-7, atol=floor, err_msg=subject)


def normal(value, mu, sigma):
    return -0.5 * ((value - mu) / sigma) ** 2 - tensor.log(sigma)


# Each step keeps x about as large as it was, whatever the size of k.
STEPS = [
    lambda x, k, unit: 1.3 * a / k * x * (k - x / unit * (0.2 * k)),
    lambda x, k, unit: x * (k * u) * (a / k) / u,
    lambda x, k, unit: x * (a * k) / k,
    lambda x, k, unit: x / (b * k) * (k * w) / w,
    lambda x, k, unit: (x * k) * (b / k),
    lambda x, k, unit: x * (effects * k)[group] * (a / k),
    lambda x, k, unit: x + 0.9 * a * (unit * w - x),
    lambda x, k, unit: ((k * mixing) @ x) * (b / k),
    lambda x, k, unit: x * a * (k + k * u) / ((k + k * u) * b),
    lambda x, k, unit: x / ops.sqrt(a * k) * np.sqrt(k),
    lambda x, k, unit: x * (k * ops.exp(0.1 * c * u)) * (1 / k),
    lambda x, k, unit: -(unit * u) * 0.01 + x * 1.01,
]
LIKELIHOODS = [
    lambda x, unit: normal(unit * w, x, unit * b),
    lambda x, unit: normal(unit * w, x, unit * u),
    lambda x, unit: normal(unit * w, x, (unit * effects)[group]),
    lambda x, unit: x * (b / unit),
    lambda x, unit: -(x / unit).sum() / a,
    lambda x, unit: (x / (unit * b)) ** 2 * w,
    lambda x, unit: tensor.log(x * x / unit / unit + 1) if 1e-150 < unit < 1e150 else x / unit,
    lambda x, unit: -ops.log1p(((unit * w - x) / (unit * a)) ** 2 / 4) * (2 + b),
    lambda x, unit: sum(normal(unit * w[i], x[i], unit * b) for i in range(10)),
    lambda x, unit: ops.softplus(x / unit * c) - ops.sigmoid(x * (c / unit)),
]


def random_density(seed):
    rng = np.random.default_rng(seed)
    unit = 10.0 ** rng.choice([0, 0, 6, -9, 35, -70, 120, -120, 170, -170])
    k = 10.0 ** rng.choice([1, 6, -6, 12, -30, 100, -100])
    steps = [STEPS[i] for i in rng.integers(len(STEPS), size=rng.choice([1, 1, 2, 3]))]
    x = unit * u * rng.choice([1.0, a, effects[group]]) if rng.random() < 0.8 else unit * (u + c)
    x = tensor.as_tensor(x)
    if rng.random() < 0.15:
        step = lambda x: steps[0](x, k, unit)  # noqa: E731
        x = tensor.scan(step, None, x, n_steps=40, return_updates=False)[-1]
    else:
        for i in range(rng.choice([0, 1, 3, 12, 60])):
            x = steps[i % len(steps)](x, k, unit)
    return LIKELIHOODS[rng.integers(len(LIKELIHOODS))](x, unit)


def test_random_chains_in_random_units():
    compared = 0
    for seed in range(100):
        term = random_density(seed)
        expected = plain(term, POINT)
        if all(np.isfinite(x).all() for x in expected):
            assert_as_plain(evaluate(rewritten_density(q, [term]), {q: POINT}), expected, str(seed))
            compared += 1
    assert compared > 90


def growth():
    x = 1e4 * u
    for _ in range(40):
        x = (1 + a / 3) / 1e6 * x * (1e6 - x)
    return normal(2.3e5, x, 1e4)


years = 2000 + u
tiny = ops.exp(q[0] - 460)
weights = ops.exp(-np.where(u > 1, 900, u) * b)
CASES = {
    "growth in a Python loop": growth(),
    "a tiny factor of a steep curve": (tiny * ops.exp(0.23 * years + c * u)) ** 2,
    "a steep curve over its sum": w * ops.exp(0.23 * years + c * u) / ops.exp(460 + c * u).sum(),
    "a variance in tiny units": (1e-100 * (w - c) / ops.sqrt(1e-200 * a)) ** 2,
    **{
        f"rows of a table in units of {unit}": (
            (unit * np.c_[u, w] - unit * effects[:2]) @ (effects.reshape(2, 2) / unit)
        )
        ** 2
        for unit in (1e-170, 1e170)
    },
    "an inverse square": 1e-200 * (1e-100 * a * u) ** -2,
    "a t that is all but normal": -0.5e17 * a * ops.log1p((w - c) ** 2 / (1e17 * a)),
    "a guard against underflow": tensor.where(weights > 0, (weights * w) / weights, 0.0) * c,
}


@pytest.mark.parametrize("name", CASES)
def test_hard_cases(name):
    actual = evaluate(rewritten_density(q, [CASES[name]]), {q: POINT})
    assert_as_plain(actual, plain(CASES[name], POINT))


def test_hard_cases_in_a_kernel():
    terms = [ops.sum(x) / abs(plain(x, POINT)[0]) for x in CASES.values()]
    assert_as_plain(compile_density(q, terms).bind().load()(POINT), plain(sum(terms), POINT))
