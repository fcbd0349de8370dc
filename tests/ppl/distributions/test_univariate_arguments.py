"""What is particular to single families: their arguments, errors and extra variables."""

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.distributions.density import support_point


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: ppl.Normal("x", 0, 1, tau=1), "sigma or tau, not both"),
        (lambda: ppl.Gamma("x", alpha=1), "alpha and beta, or mu and sigma; got alpha"),
        (lambda: ppl.Beta("x", 1, 1, mu=0.5), "got alpha and beta and mu"),
        (lambda: ppl.Bernoulli("x"), "p, or logit_p; got none"),
        (lambda: ppl.NegativeBinomial("x", mu=1, alpha=1, n=1), "got alpha and n"),
        (lambda: ppl.Binomial("x", 2.5, 0.5), "`n` must be a whole number.*2.5"),
        (lambda: ppl.Poisson("x", 3, observed=[2.7]), "2.7"),
        (lambda: ppl.Categorical("x", [0.3, 0.3, 0.3]), "sum to 1"),
        (lambda: ppl.Categorical("x", logit_p=[0, np.inf]), "largest of `logit_p`"),
        (lambda: ppl.Interpolated("x", [0, 2, 1], [1, 1, 1]), "increasing"),
        (lambda: ppl.Interpolated("x", [0, 1], [1, 1, 1]), "2 `x_points` but 3"),
        (lambda: ppl.Interpolated("x", [0, 1], [0, 0]), "not all be 0"),
        (lambda: ppl.Truncated("x", ppl.Gamma.dist(1, 1)), "`lower`, `upper` or both"),
        (lambda: ppl.Truncated("x", ppl.Poisson.dist(1), 1.2, 1.8), "a whole number from"),
        (lambda: ppl.Truncated("x", ppl.Normal("named"), lower=0), "made by `.dist\\(\\)`"),
        (lambda: ppl.Censored("x", ppl.Poisson.dist(1), upper=2.5), "whole numbers"),
    ],
)
def test_mistakes_name_the_variable_and_the_cause(define, message):
    with ppl.Model(), pytest.raises(ValueError, match=message) as error:
        define()
    assert "x" in str(error.value).split(":")[0]


def test_truncating_a_vector_family_is_refused():
    with pytest.raises(NotImplementedError, match="single numbers, not Dirichlet"):
        ppl.Truncated.dist(ppl.Dirichlet.dist([1, 1]), lower=0.1)


def test_flat_priors():
    assert ppl.logp(ppl.Flat.dist(), [-1e300, 2]).eval().tolist() == [0, 0]
    assert ppl.logp(ppl.HalfFlat.dist(), [-1, 0, 2]).eval().tolist() == [-np.inf, 0, 0]
    assert support_point(ppl.HalfFlat.dist(shape=2)).eval().tolist() == [1, 1]
    with pytest.raises(NotImplementedError, match="no random draws"):
        ppl.draw(ppl.Flat.dist())


def test_a_float_dirac_delta():
    dist = ppl.DiracDelta.dist([0.5, 2.0])
    assert ppl.draw(dist).tolist() == [0.5, 2.0]
    assert ppl.logp(dist, 0.5).eval().tolist() == [0, -np.inf]
    assert ppl.logcdf(dist, 0.5).eval().tolist() == [0, -np.inf]


def test_whole_numbers_may_be_floats_or_booleans():
    expected = stats.binom(5, 0.3).logpmf([0, 1])
    for n, value in [(5.0, [0.0, 1.0]), (np.int8(5), [False, True])]:
        np.testing.assert_allclose(ppl.logp(ppl.Binomial.dist(n, 0.3), value).eval(), expected)
    assert ppl.draw(ppl.Binomial.dist(5.0, 1)) == 5
    assert ppl.draw(ppl.DiscreteUniform.dist(2.7, 2.9)) == 2


def test_a_cdf_between_whole_numbers_is_that_of_the_one_below():
    logcdf = ppl.logcdf(ppl.Poisson.dist(3), [-0.5, 2.7]).eval()
    np.testing.assert_allclose(logcdf, stats.poisson(3).logcdf([-1, 2]))


def test_a_count_too_large_for_an_integer_is_refused():
    with pytest.raises(ValueError, match="64-bit"):
        ppl.draw(ppl.Poisson.dist(1e30))


def test_draws_with_tiny_shapes_stay_where_the_density_is_finite():
    for dist in [ppl.Gamma.dist(1e-3, 1), ppl.InverseGamma.dist(1e-3), ppl.Beta.dist(1e-3, 1e-3)]:
        assert np.isfinite(ppl.logp(dist, ppl.draw(dist, 200, random_seed=1)).eval()).all()


def test_truncated_normal_draws_and_quantiles_60_sigmas_out():
    dist = ppl.TruncatedNormal.dist(0, 1, lower=60)
    draws = ppl.draw(dist, 100_000, random_seed=1)
    assert draws.mean() == pytest.approx(60.01665742, abs=3e-4)
    assert draws.std() == pytest.approx(0.01665280, rel=0.03)
    levels = np.array([0.1, 0.9])
    np.testing.assert_allclose(
        ppl.logcdf(dist, ppl.icdf(dist, levels)).eval(), np.log(levels), 1e-9
    )


def test_truncated_draws_keep_each_case_with_its_own_parameters():
    rates = ppl.DiscreteUniform.dist(1, 2, shape=(3, 1)) * np.array([1.0, 1e6])
    lower = np.array([[100.0], [200.0], [300.0]])
    excess = ppl.Truncated.dist(ppl.Exponential.dist(rates), lower=lower) - lower
    standard = ppl.draw(excess * rates, 2000, random_seed=1)
    np.testing.assert_allclose(standard.mean(0), np.ones((3, 2)), atol=0.12)


def test_a_truncated_mixture_is_drawn_far_in_its_tail():
    mixture = ppl.Mixture.dist([0.5, 0.5], ppl.Exponential.dist([[1.0, 5.0], [4.0, 2.0]]))
    draws = ppl.draw(ppl.Truncated.dist(mixture, lower=50), 2000, random_seed=1)
    np.testing.assert_allclose(draws.mean(0) - 50, [1, 0.5], rtol=0.12)


def test_truncated_draws_without_a_cdf_or_without_mass():
    assert (ppl.draw(ppl.Truncated.dist(ppl.Rice.dist(1), lower=3), 50, random_seed=1) >= 3).all()
    with pytest.raises(ValueError, match="max_n_steps=5 attempts"):
        ppl.draw(ppl.Truncated.dist(ppl.Rice.dist(1), lower=30, max_n_steps=5))
    with pytest.raises(ValueError, match="no mass"):
        ppl.draw(ppl.Truncated.dist(ppl.Gamma.dist(1, 1), upper=-1))


def test_truncation_keeps_a_mass_that_sits_on_its_bound():
    piled = ppl.Censored.dist(ppl.Normal.dist(), lower=0)
    logp = ppl.logp(ppl.Truncated.dist(piled, lower=0, upper=1), 0.0).eval()
    assert logp == pytest.approx(np.log(0.5 / stats.norm.cdf(1)))


def test_a_truncated_normal_keeps_the_shape_of_its_component():
    assert ppl.Truncated.dist(ppl.Normal.dist(shape=3), lower=np.zeros((2, 1))).shape == (2, 3)


def test_categories_broadcast_against_rows_of_probabilities():
    p = np.array([[0.1, 0.9], [0.6, 0.4], [0.5, 0.5]])
    logp = ppl.logp(ppl.Categorical.dist(p), [[0], [1]]).eval()
    np.testing.assert_allclose(logp, np.log(p.T))


@pytest.mark.parametrize(
    ("family", "latent"), [(ppl.OrderedLogistic, stats.logistic), (ppl.OrderedProbit, stats.norm)]
)
def test_ordered_outcomes_record_their_probabilities(family, latent):
    eta, cutpoints = np.array([-1.0, 0.5]), np.array([0.0, 1.0])
    with ppl.Model() as model:
        family("y", eta, cutpoints=cutpoints, observed=[0, 2])
        family("z", eta=eta, cutpoints=cutpoints, compute_p=False)
    expected = np.diff(latent.cdf([-np.inf, *cutpoints, np.inf] - eta[:, None]))
    np.testing.assert_allclose(model["y_probs"].eval(), expected)
    assert "z_probs" not in model.named_vars


@pytest.mark.parametrize(
    ("family", "peer"),
    [
        (lambda a: ppl.Gamma.dist(a, 1), stats.gamma),
        (lambda a: ppl.InverseGamma.dist(a, 1), stats.invgamma),
        (lambda a: ppl.Beta.dist(a, 2), lambda a: stats.beta(a, 2)),
        (lambda a: ppl.StudentT.dist(a), stats.t),
    ],
)
def test_quantiles_found_by_search_and_their_gradients(family, peer):
    shapes, levels = np.array([0.3, 2.5, 40.0, 900.0]), np.array([1e-12, 0.6, 0.05, 1 - 1e-6])
    shape = ppl.math.vector("shape")
    quantiles = ppl.icdf(family(shape), levels)
    found, slopes = ppl.function([shape], [quantiles, ppl.grad(quantiles.sum(), shape)])(shapes)
    np.testing.assert_allclose(found, peer(shapes).ppf(levels), rtol=1e-9)
    rise = peer(shapes * (1 + 1e-6)).ppf(levels) - peer(shapes * (1 - 1e-6)).ppf(levels)
    np.testing.assert_allclose(slopes, rise / (2e-6 * shapes), rtol=1e-3)
    assert ppl.icdf(family(2.0), [0, 1]).eval().tolist() == list(peer(2.0).support())


def test_formulas_stay_right_after_set_data():
    def formulas(count, bound):
        return [
            ppl.logccdf(ppl.Poisson.dist(2), count),
            ppl.logcdf(ppl.NegativeBinomial.dist(2, 3), count),
            ppl.logcdf(ppl.BetaBinomial.dist(2, 3, count + 2), count),
            ppl.logp(ppl.Censored.dist(ppl.Normal.dist(), upper=bound), count),
            ppl.logp(ppl.TruncatedNormal.dist(lower=-1, upper=bound), count),
            ppl.logp(ppl.Truncated.dist(ppl.Poisson.dist(2), upper=bound), count),
        ]

    count, bound = np.array([3, 9]), np.array([3.0, 10.0])
    with ppl.Model():
        early = formulas(ppl.Data("count", [0]), ppl.Data("bound", [np.inf]))
        ppl.set_data({"count": count, "bound": bound})
    for before, after in zip(early, formulas(count, bound), strict=True):
        np.testing.assert_allclose(before.eval(), after.eval())


def test_a_truncated_variable_starts_on_the_scale_of_its_prior():
    with ppl.Model() as model:
        ppl.TruncatedNormal("a", [0.05, 1e3, 0.5], [0.05, 10, 1], lower=0)
        ppl.Truncated("b", ppl.Laplace.dist(0, [0.01, 1]), lower=0)
    point = model.initial_point()
    np.testing.assert_allclose(np.exp(point["a_interval__"]), [0.05, 1e3, 1])
    np.testing.assert_allclose(np.exp(point["b_interval__"]), [0.01 * np.log(2), 1])
