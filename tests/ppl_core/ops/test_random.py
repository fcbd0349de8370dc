"""The random ops: their laws, and that kernels give the numbers of the NumPy rules."""

import functools

import numpy as np
import pytest
from scipy import stats

from ppl_core.compile import compile_graph
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.variables import variable
from ppl_core.ops import random

COUNT = 20_003
KEYS = 12345 + np.arange(COUNT) * random.GOLDEN
# Dvoretzky, Kiefer and Wolfowitz: right draws stray this far from the CDF once in 1e9 runs.
TOLERANCE = np.sqrt(np.log(2 / 1e-9) / (2 * COUNT))
KEY, A, B = variable(None, (COUNT,), "int64"), variable(None, (COUNT,)), variable(None, (COUNT,))
OUTPUTS = {
    "uniform": random.uniform(KEY),
    "sine": random.sine(KEY),
    "normal": random.normal(KEY),
    "gamma": random.gamma(KEY, A),
    "von_mises": random.von_mises(KEY, A),
    "poisson": random.poisson(KEY, A),
    "binomial": random.binomial(KEY, A, B),
}
LAWS = [
    ("uniform", (), stats.uniform()),
    ("sine", (), stats.arcsine(-1, 2)),
    ("normal", (), stats.norm()),
    *[("gamma", (a,), stats.gamma(a)) for a in (1, 1.7, 40)],
    ("gamma", (1e20,), stats.norm(1e20, 1e10)),
    ("von_mises", (1e12,), stats.halfnorm(0, 5e-7)),
    *[("poisson", (mean,), stats.poisson(mean)) for mean in (0, 1e-3, 2.5, 15.9, 16, 300)],
    ("poisson", (4e18,), stats.norm(4e18, 2e9)),
    *[
        ("binomial", x, stats.binom(*x))
        for x in [(0, 0.3), (5, 0), (31, 0.5), (32, 0.5), (900, 0.1)]
    ],
    ("binomial", (1e18, 2e-17), stats.poisson(20)),
    ("binomial", (1e18, 0.5), stats.norm(5e17, 5e8)),
]


@functools.cache
def kernel(lanes):
    return compile_graph([KEY, A, B], list(OUTPUTS.values())).bind().load(lanes)


def both(name, a=1.0, b=0.0):
    """Return NumPy's draws, having checked a kernel's against them."""
    arrays = KEYS, np.broadcast_to(a, COUNT), np.broadcast_to(b, COUNT)
    (expected,) = evaluate([OUTPUTS[name]], dict(zip((KEY, A, B), arrays, strict=True)))
    for lanes in (None, 2):
        actual = kernel(lanes)(*arrays)[list(OUTPUTS).index(name)]
        np.testing.assert_allclose(actual, expected, rtol=1e-12)
    return expected


@pytest.mark.parametrize(("name", "params", "law"), LAWS, ids=lambda x: str(x)[:20].split("<")[0])
def test_draws_follow_their_law(name, params, law):
    draws = np.sort(both(name, *params))
    points = draws[COUNT // 200 :: COUNT // 100]
    observed = np.searchsorted(draws, points, "right") / COUNT
    np.testing.assert_allclose(observed, law.cdf(points), atol=TOLERANCE)
    assert draws.var() == pytest.approx(law.var(), rel=0.1, abs=1e-3)


@pytest.mark.parametrize("name", ["gamma", "von_mises", "poisson", "binomial"])
def test_an_element_owes_nothing_to_its_neighbours_and_bad_ones_are_nan(name):
    options = np.array([3, 50, 1e6, -1, np.nan, np.inf])
    chosen = np.random.default_rng(0).integers(len(options), size=COUNT)
    mixed = both(name, options[chosen], 0.4)
    assert np.isnan(mixed[chosen > 2]).all()
    for k in range(3):
        np.testing.assert_array_equal(mixed[chosen == k], both(name, options[k], 0.4)[chosen == k])


@pytest.mark.parametrize(
    ("name", "law", "cases"),
    [
        ("poisson", stats.poisson, [(x,) for x in (16, 16.3, 17.8, 21.5, 40.2, 1e3)]),
        ("binomial", stats.binom, [(32, 0.5), (41, 0.4), (170, 0.1), (1e5, 2e-4), (2e3, 0.3)]),
    ],
)
def test_rejection_gives_each_count_its_exact_mass(monkeypatch, name, law, cases):
    """Draws could never show a hat that is 0.5% too low in places, but a grid of uniforms does."""
    grid = (np.arange(50_000) + 0.5) / 50_000
    attempt = getattr(random, f"_try_{name}")
    for params in cases:

        def counts(levels, params=params):
            monkeypatch.setattr(random, "_uniform", lambda _, it=iter([grid, levels]): next(it))  # noqa: B008
            with np.errstate(all="ignore"):
                return attempt(0, *[np.full(grid.shape, float(x)) for x in params])

        chance = np.full(grid.shape, 0.5)  # of acceptance, by bisection
        for halving in range(2, 18):
            chance += np.where(counts(chance) >= 0, 1, -1) * 0.5**halving
        assert chance.max() < 1 - 2e-5
        found = counts(np.full(grid.shape, 1e-9))
        masses = np.bincount(found[found >= 0].astype(int), chance[found >= 0])
        expected = law.cdf(np.arange(len(masses)), *params)
        np.testing.assert_allclose(masses.cumsum() / masses.sum(), expected, atol=5e-5)
