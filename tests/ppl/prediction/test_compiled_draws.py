"""Forward draws as kernels, and what a draw may depend on."""

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl import math as pt
from ppl.distributions import Continuous, domains, stacks
from ppl.prediction import chunks
from ppl_core import native
from ppl_core.native import system

X = np.linspace(-1, 1, 37)


class Rayleigh(Continuous):
    parameters = {"sigma": domains.positive}

    @classmethod
    def dist(cls, sigma, **kwargs):
        return cls.create({"sigma": sigma}, **kwargs)

    def random(self, rng, size, sigma):
        return rng.rayleigh(sigma, size)


@pytest.fixture
def compiling(monkeypatch):
    return lambda: monkeypatch.setattr(stacks, "TO_COMPILE", -np.inf)


def regressions():
    with ppl.Model() as model:
        eta, scale = ppl.Normal("b") * X, ppl.LogNormal("scale", 0, 0.3)
        ppl.Deterministic("is_high", eta > 0)
        ppl.StudentT("robust", 3 * scale, mu=eta)
        ppl.ZeroInflatedNegativeBinomial("counts", 0.8, mu=pt.exp(2 + eta), alpha=scale)
        ppl.NormalMixture("mixed", [0.3, 0.7], eta[:, None] * [1, -1], [1, 2])
        ppl.Multinomial("cells", 50, pt.softmax(eta[:, None] * [0, 1, 2], axis=-1))
        ppl.AR("series", [0.5, 0.2], scale, init_dist=ppl.Normal.dist(), shape=20)
    return model


def prior(model, draws=101, **options):
    return ppl.sample_prior_predictive(
        draws, model, random_seed=1, return_inferencedata=False, progressbar=False, **options
    )


def test_kernels_chunks_and_cores_change_no_draw(monkeypatch, compiling):
    model = regressions()
    before = native.statistics()
    expected = prior(model)
    assert native.statistics() == before
    monkeypatch.setattr(chunks, "CHUNK_ELEMENTS", 100)
    for name, x in prior(model).items():
        np.testing.assert_array_equal(x, expected[name])
    compiling()
    monkeypatch.setattr(chunks, "_KERNEL_CHUNK_DRAWS", 1)
    compiled = prior(model)
    assert native.statistics() != before
    monkeypatch.setattr(system, "available_cores", lambda: 1)
    for name, x in prior(model).items():
        assert x.dtype == expected[name].dtype
        np.testing.assert_array_equal(x, compiled[name])
        np.testing.assert_allclose(x, expected[name], rtol=1e-10, atol=1e-12)


def test_a_draw_depends_neither_on_the_other_outputs_nor_on_their_number():
    model = regressions()
    fewer = prior(model, 7, var_names=["counts"])
    np.testing.assert_array_equal(fewer["counts"], prior(model)["counts"][:7])


def test_variables_elements_and_draws_are_independent():
    x, y, z = ppl.draw([ppl.Normal.dist(shape=3) for _ in range(3)], 20_000, random_seed=1)
    columns = np.hstack([x, y, z, np.roll(x, 1, 0)])
    for power in (1, 2):
        correlations = np.corrcoef(columns.T**power) - np.eye(12)
        assert np.abs(correlations).max() < 5 / np.sqrt(len(x))


def test_numpy_code_takes_turns_with_kernels(compiling):
    compiling()
    scale = ppl.Uniform.dist(1, 2)
    cut = ppl.Censored.dist(Rayleigh.dist(scale), 0, 30)
    scale, cut, noisy = ppl.draw([scale, cut, ppl.Normal.dist(cut, 0.1)], 5000, random_seed=1)
    assert stats.kstest(cut / scale, "rayleigh").pvalue > 1e-6
    assert stats.kstest((noisy - cut) * 10, "norm").pvalue > 1e-6


def test_a_subclass_draws_in_its_own_way():
    class Sevens:
        def random(self, rng, size, mu):
            return 7

    for bases, body in [((Sevens, ppl.Poisson), {}), ((ppl.Poisson,), {"random": Sevens.random})]:
        family = type("Family", bases, body)
        assert ppl.draw(ppl.Truncated.dist(family.dist(1), lower=1), 3).tolist() == [7] * 3


@pytest.mark.parametrize("is_compiled", [False, True])
def test_the_first_fault_is_named(compiling, is_compiled):
    if is_compiled:
        compiling()
    with ppl.Model() as model:
        rate = ppl.Data("centre", 0.0) + ppl.Normal("shift")
        ppl.Normal("y", pt.as_tensor(X)[pt.minimum(ppl.Poisson("count", rate), 5)])
    with pytest.raises(ValueError, match="'count'.*`mu` must be"):
        prior(model)
    ppl.set_data({"centre": 1e19}, model)
    with pytest.raises(ValueError, match="'count'.*1e\\+19 does not fit"):
        prior(model)


def test_a_probability_that_is_no_number_raises():
    logit = pt.log(ppl.Normal.dist())
    for x in (ppl.Binomial.dist(5, logit_p=logit), ppl.Categorical.dist(logit_p=logit * X)):
        with pytest.raises(ValueError, match="finite|number"):
            ppl.draw(x, 50, random_seed=1)


@pytest.mark.parametrize("length", [1, 16, 17, 40])
def test_categories_and_cells_of_any_number(length):
    p = np.random.default_rng(0).dirichlet(np.ones(length), 2)
    error = 5 * np.sqrt(p / 4000)
    for rows in (0, slice(None)):
        chosen = ppl.draw(ppl.Categorical.dist(p[rows]), 4000, random_seed=1)
        shares = (chosen[..., None] == np.arange(length)).mean(0)
        assert (np.abs(shares - p[rows]) <= error[rows]).all()
    cells = ppl.draw(ppl.Multinomial.dist(40, p), 100, random_seed=1)
    assert (cells.sum(-1) == 40).all() and (np.abs(cells.mean(0) / 40 - p) <= error).all()


@pytest.mark.parametrize(
    ("dist", "law", "lower"),
    [
        (lambda: ppl.Poisson.dist(1e-9), stats.poisson(1e-9), 1),
        (lambda: ppl.Poisson.dist(1.5), stats.poisson(1.5), 1),
        (lambda: ppl.NegativeBinomial.dist(n=0.3, p=0.2), stats.nbinom(0.3, 0.2), 1),
        (lambda: ppl.Poisson.dist(1.5), stats.poisson(1.5), 4),
        (lambda: ppl.Gamma.dist(2, 1), stats.gamma(2), 4),
        (lambda: ppl.Weibull.dist(2, 1), stats.weibull_min(2), 2),
    ],
)
def test_each_way_to_draw_within_bounds(dist, law, lower):
    draws = np.sort(ppl.draw(ppl.Truncated.dist(dist(), lower=lower), 20_000, random_seed=1))
    points, start = draws[200::400], lower - (draws.dtype == int)
    observed = np.searchsorted(draws, points, "right") / len(draws)
    np.testing.assert_allclose(observed, 1 - law.sf(points) / law.sf(start), atol=0.023)
