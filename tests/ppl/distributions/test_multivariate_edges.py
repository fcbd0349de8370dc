"""Tails, impossible components, changing data and mistakes, in the composite families."""

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

import ppl
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.walk import toposort
from tests.support.densities import compiled_density
from tests.support.multivariate_references import (
    CHOL,
    COV,
    INDEFINITE,
    MU,
    SERIES,
    VECTORS,
    ar2,
    mvn,
)

pt = ppl.math
HALF_LOG_2PI = 0.5 * np.log(2 * np.pi)


def tails():
    """Rows of a log density in t, the t, and its value and slope there."""
    logp, sigmoid = ppl.logp, pt.sigmoid
    return {
        "far from both components": (
            lambda t: logp(ppl.NormalMixture.dist([0.5, 0.5], pt.stack([0, t]), 1), 100.0),
            (1, np.log(0.5) - 99**2 / 2 - HALF_LOG_2PI, 99),
        ),
        "a weight of 0": (
            lambda t: logp(ppl.NormalMixture.dist([0, 0.5, 0.5], pt.stack([3 * t, t, t]), 1), 3.0),
            (1, -2 - HALF_LOG_2PI, 2),
        ),
        "a weight that underflows": (
            lambda t: logp(
                ppl.NormalMixture.dist(pt.stack([sigmoid(t), 1 - sigmoid(t)]), [0, 100], 1), 100.0
            ),
            (900, -900 - HALF_LOG_2PI, -1),
        ),
        "a component that is impossible": (
            lambda t: logp(
                ppl.Mixture.dist([0.5, 0.5], [ppl.LogNormal.dist(t), ppl.Normal.dist(t)]), -1.0
            ),
            (1, np.log(0.5) - 2 - HALF_LOG_2PI, -2),
        ),
        "two of three that are impossible": (
            lambda t: logp(
                ppl.Mixture.dist([0.5, 0.25, 0.25], ppl.Uniform.dist(0, t * [0.1, 0.2, 1])), 1.0
            ),
            (2, np.log(0.125), -0.5),
        ),
        "a zero that is all but impossible": (
            lambda t: logp(ppl.ZeroInflatedPoisson.dist(sigmoid(t), 2000), 0),
            (900, -900, -1),
        ),
        "no inflation": (lambda t: logp(ppl.ZeroInflatedPoisson.dist(1, t), 0), (900, -900, -1)),
        "a hurdle on a tiny rate": (
            lambda t: logp(ppl.HurdlePoisson.dist(0.5, pt.exp(t)), 2),
            (-50, -50 + np.log(0.25), 1),
        ),
        "a hurdle's zero": (
            lambda t: logp(ppl.HurdleGamma.dist(0.25, t, 1), 0.0),
            (0.5, np.log(0.75), 0),
        ),
        "no count of an impossible outcome": (
            lambda t: logp(ppl.Multinomial.dist(2, pt.stack([0 * t, t, 1 - t])), [0, 2, 0]),
            (0.5, 2 * np.log(0.5), 4),
        ),
        "a count of an unlikely outcome": (
            lambda t: logp(ppl.Multinomial.dist(2, pt.softmax(pt.stack([0, t, 0]))), [1, 1, 0]),
            (900, np.log(2) - 900, -1),
        ),
        "an ordinal tail": (
            lambda t: logp(ppl.OrderedMultinomial.dist(t, [0, 1], 1), [0, 1, 0]),
            (900, np.log(np.e - 1) - 900, -1),
        ),
        "huge concentrations": (
            lambda t: logp(ppl.DirichletMultinomial.dist(3, t * np.ones(2)), [1, 2]),
            (1e17, np.log(3 / 8), 0),
        ),
        "huge degrees of freedom": (
            lambda t: logp(ppl.MvStudentT.dist(t, scale=COV), MU),
            (1e17, mvn(MU, 0, COV), 0),
        ),
        "weights that underflow": (
            lambda t: logp(ppl.Dirichlet.dist([0.5, 1]), pt.softmax(pt.stack([-t, 0]))),
            (900, 450 + np.log(0.5), 0.5),
        ),
    }


def test_tails_and_their_gradients():
    rows = tails()
    with ppl.Model() as model:
        for name, (density, _) in rows.items():
            ppl.Potential(f"{name}: density", density(ppl.Flat(name)))
    point = {name: np.array(float(expected[0])) for name, (_, expected) in rows.items()}
    values = model.compile_logp([f"{name}: density" for name in rows], sum=False)(point)
    slopes = model.compile_dlogp()(point)
    for (name, (_, expected)), value, slope in zip(rows.items(), values, slopes, strict=True):
        assert (value, slope) == pytest.approx(expected[1:], rel=1e-10, abs=1e-12), name


def test_weights_far_out_on_the_unbounded_scale():
    with ppl.Model() as model:
        ppl.Dirichlet("a", [0.01, 0.02, 0.03])
        ppl.StickBreakingWeights("b", 0.01, 2)
    position = np.array([900.0, -100.0, 900.0, -100.0])
    logp, gradient = compiled_density(model)[0](position)
    dirichlet = special.gammaln(0.06) - special.gammaln([0.01, 0.02, 0.03]).sum() - 20 - 51
    sticks = 2 * np.log(0.01) - 17
    assert logp == pytest.approx(dirichlet + sticks + 2 * np.log(3), rel=1e-12)
    np.testing.assert_allclose(gradient, [-0.08, -0.01, -0.02, -0.01], atol=1e-12)


def test_draws_with_tiny_parameters():
    weights = ppl.draw(ppl.Dirichlet.dist([1e-5, 3e-5]), 4000, random_seed=0)
    assert weights.mean(axis=0) == pytest.approx([0.25, 0.75], abs=0.03)
    counts = ppl.draw(ppl.HurdlePoisson.dist(1, 1e-9), 100, random_seed=0)
    assert (counts == 1).all()
    unused = ppl.draw(ppl.NormalMixture.dist([0, 1, 0], [-1e3, 0, 1e3], 1), 4000, random_seed=0)
    assert abs(unused).max() < 10


@pytest.mark.parametrize(
    "rv, cdf",
    [
        (
            ppl.NormalMixture.dist([0.25, 0.75], [0, 2], 1),
            lambda x: 0.25 * mp.ncdf(x) + 0.75 * mp.ncdf(x - 2),
        ),
        (
            ppl.ZeroInflatedPoisson.dist(0.75, 2),
            lambda x: 0.25 + 0.75 * mp.gammainc(x + 1, 2, regularized=True) if x >= 0 else 0,
        ),
        (
            ppl.HurdlePoisson.dist(0.75, 2),
            lambda x: (
                1 - 0.75 * mp.gammainc(x + 1, 0, 2, regularized=True) / -mp.expm1(-2)
                if x >= 0
                else 0
            ),
        ),
        (ppl.HurdleGamma.dist(0.75, 1, 2), lambda x: 1 - 0.75 * mp.exp(-2 * x) if x >= 0 else 0),
    ],
)
def test_both_tails_of_mixtures(rv, cdf):
    points = [-40, -1, 0, 1, 3, 45]
    with mp.workdps(500):
        below = [float(mp.log(cdf(mp.mpf(x)))) for x in points]
        above = [float(mp.log(1 - cdf(mp.mpf(x)))) for x in points]
    np.testing.assert_allclose(ppl.logcdf(rv, points).eval(), below, rtol=1e-10, atol=1e-14)
    np.testing.assert_allclose(ppl.logccdf(rv, points).eval(), above, rtol=1e-10, atol=1e-14)


def test_a_given_factor_is_not_factorised_again():
    logp = ppl.logp(ppl.MvNormal.dist(chol=pt.tensor("factor", shape=(3, 3))), VECTORS)
    assert "cholesky" not in {node.op.name for node in toposort([logp])}
    by_cov = ppl.logp(ppl.MvNormal.dist(cov=pt.tensor("cov", shape=(3, 3))), VECTORS)
    assert [node.op.name for node in toposort([by_cov])].count("cholesky") == 1


def test_a_singular_covariance_has_draws_on_request_but_no_density():
    rv = ppl.MvNormal.dist(cov=np.ones((2, 2)), method="eigh")
    draws = ppl.draw(rv, 1000, random_seed=0)
    np.testing.assert_allclose(draws[:, 0], draws[:, 1], atol=1e-6)
    assert draws.std() == pytest.approx(1, abs=0.1)
    assert ppl.logp(rv, [1, 1]).eval() == -np.inf


def test_lkj_cholesky_cov_returns_and_records_its_parts():
    with ppl.Model() as model:
        parts = ppl.LKJCholeskyCov("c", n=3, eta=2, sd_dist=ppl.Exponential.dist(1, size=3))
        ppl.LKJCholeskyCov("d", 2, 3, ppl.Exponential.dist(1), store_in_trace=False)
    assert set(model.named_vars) == {"c", "c_corr", "c_stds", "d"}
    packed = CHOL[np.tril_indices(3)]
    factor, corr, stds = evaluate(parts, {model["c"]: packed})
    np.testing.assert_allclose(factor, ppl.expand_packed_triangular(3, packed).eval())
    np.testing.assert_allclose(stds[:, None] * corr * stds, COV)
    np.testing.assert_allclose(np.diag(corr), 1)


def test_lkj_correlations_have_their_beta_marginal():
    factors = ppl.draw(ppl.LKJCorr.dist(4, 1.5), 4000, random_seed=0)
    correlations = (factors @ factors.swapaxes(-1, -2))[:, 2, 3]
    assert stats.kstest(correlations, stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    "components, name",
    [
        (lambda: [ppl.Normal.dist(), ppl.Cauchy.dist(0, 1)], "x"),
        (lambda: [ppl.HalfNormal.dist(), ppl.Gamma.dist(2, 1)], "x_log__"),
        (lambda: ppl.Beta.dist([1, 2], 2), "x_logodds__"),
        (lambda: [ppl.Uniform.dist(0, 2), ppl.Triangular.dist(0, 2, 1)], "x_interval__"),
    ],
)
def test_a_mixture_takes_the_transform_that_its_components_share(components, name):
    with ppl.Model() as model:
        ppl.Mixture("x", [0.5, 0.5], components())
    assert list(model.initial_point()) == [name]


@pytest.mark.parametrize(
    "components, bounds",
    [
        (lambda: [ppl.Normal.dist(), ppl.HalfNormal.dist()], [-1e3, 1e3]),
        (lambda: [ppl.Uniform.dist(0, 2), ppl.Uniform.dist(1, 3)], [0, 3]),
        (lambda: ppl.Uniform.dist(0, [2, 3]), [0, 3]),
        (lambda: [ppl.Uniform.dist(0, 2), ppl.Gamma.dist(2, 1)], [0, np.inf]),
    ],
)
def test_a_mixture_of_different_supports_is_sampled_on_their_union(components, bounds):
    with ppl.Model() as model:
        ppl.Mixture("x", [0.5, 0.5], components())
    assert list(model.initial_point()) == ["x"]
    lowered = model.lowered.for_sampling
    assert [lowered.natural("x").eval({lowered.values["x"]: x}) for x in (-1e3, 1e3)] == bounds


def test_a_mixture_may_have_a_fixed_bound_beside_one_that_moves():
    with ppl.Model() as model:
        start = ppl.Normal("start")
        ppl.Mixture("x", [0.5, 0.5], [ppl.Uniform.dist(start, 3), ppl.Uniform.dist(0, 3)])
    density = model.compile_logp()({"start": -1.0, "x": 1.0})
    assert density == pytest.approx(stats.norm.logpdf(-1) + np.log(1 / 8 + 1 / 6))


def test_a_covariance_starts_uncorrelated_with_the_deviations_of_its_sd_dist():
    with ppl.Model() as model:
        ppl.LKJCholeskyCov("c", n=2, eta=2, sd_dist=ppl.Uniform.dist([2, 100], [4, 400]))
    (start,) = model.initial_point().values()
    np.testing.assert_allclose(start, [np.log(3), 0, np.log(250)])


def test_lengths_follow_coordinates_and_data():
    with ppl.Model(coords={"time": range(4)}) as model:
        start = ppl.Normal.dist()
        free = [
            ppl.ZeroSumNormal("z", dims="time"),
            ppl.GaussianRandomWalk("w", init_dist=start, dims="time"),
            ppl.GARCH11("g", 1, 0.1, 0.1, 1, dims="time"),
        ]
        y = ppl.Data("y", SERIES[0, :4], dims="time")
        seen = ppl.AR("seen", [0.2, 0.5, -0.3], constant=True, init_dist=start, observed=y)
        ppl.set_data({"y": SERIES[1]}, coords={"time": range(7)})
    assert [x.shape for x in ppl.draw([*free, seen])] == [(7,)] * 4
    assert [x.size for x in model.initial_point().values()] == [6, 7, 7]
    expected = ar2(SERIES[1], np.array([0.2, 0.5, -0.3]), 1, 0)
    assert model.lowered.terms["seen"].eval() == pytest.approx(expected)


def test_the_shape_of_a_series_overrules_that_of_its_start():
    start = ppl.Normal.dist(shape=(1, 1))
    assert ppl.GaussianRandomWalk.dist(init_dist=start, shape=5).shape == (5,)
    assert ppl.AR.dist([0.1, 0.2], init_dist=start, shape=5).shape == (5,)


def test_a_series_without_a_start_warns():
    with pytest.warns(UserWarning, match="init_dist"):
        rv = ppl.GaussianRandomWalk.dist(steps=0)
    assert ppl.logp(rv, [1.0]).eval() == pytest.approx(stats.norm(0, 100).logpdf(1))


START = {"init_dist": ppl.Normal.dist()}
MISTAKES = [
    (ppl.MvNormal, {"cov": COV, "chol": CHOL}, "got cov and chol"),
    (ppl.MvNormal, {"cov": np.ones(3)}, "must be a matrix"),
    (ppl.MvNormal, {"cov": np.ones((2, 3))}, "square"),
    (ppl.MvNormal, {"cov": CHOL}, "symmetric"),
    (ppl.MvNormal, {"cov": COV * np.nan}, "finite"),
    (ppl.MvNormal, {"cov": [COV, INDEFINITE]}, "(?s)positive definite.*in row 1"),
    (ppl.MvNormal, {"chol": COV}, "triangular"),
    (ppl.MvNormal, {"mu": [0, 0], "cov": COV}, "`mu` has length 2"),
    (ppl.MvNormal, {"cov": COV, "observed": VECTORS.T}, r"\(3, 5\)"),
    (ppl.Dirichlet, {"a": 1.0}, "axes"),
    (ppl.Dirichlet, {"a": [1, 1], "observed": [0.5, 0.6]}, "sum to 1"),
    (ppl.Multinomial, {"n": 3, "p": [0.5, 0.5], "observed": [[1, 2], [1, 1]]}, "row 1"),
    (ppl.ZeroSumNormal, {}, "`dims`, `shape`"),
    (ppl.ZeroSumNormal, {"sigma": [1, 2], "shape": 2}, "length 1"),
    (ppl.LKJCholeskyCov, {"n": 3, "eta": 1, "sd_dist": 1.0}, r"\.dist\(\)"),
    (ppl.LKJCholeskyCov, {"n": 3, "eta": 1, "sd_dist": ppl.HalfNormal.dist([1, 2])}, "length 2"),
    (ppl.NormalMixture, {"w": [0.5, 0.5], "mu": MU}, "number of components is 3"),
    (ppl.Mixture, {"w": [0.5, 0.5], "comp_dists": [START["init_dist"], 1]}, r"\.dist\(\)"),
    (ppl.ZeroInflatedPoisson, {"psi": 0.5, "mu": 1, "observed": [2.7]}, "2.7"),
    (ppl.GaussianRandomWalk, START, "`steps`"),
    (ppl.GaussianRandomWalk, START | {"steps": 3, "shape": 3}, "4 points"),
    (ppl.AR, START | {"rho": [0.1], "constant": True, "steps": 3}, "one lag"),
    (ppl.AR, START | {"rho": MU, "shape": 2}, "at least 3"),
]


@pytest.mark.parametrize("family, arguments, message", MISTAKES)
def test_mistakes_name_the_variable_and_the_cause(family, arguments, message):
    with ppl.Model(), pytest.raises((ValueError, TypeError), match=message) as error:
        family("x", **arguments)
    assert str(error.value).startswith("'x'")
