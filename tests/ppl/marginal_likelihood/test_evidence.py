"""`evidence` against closed forms."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import special, stats

import ppl
from ppl.distributions import transforms
from ppl.exceptions import ConvergenceWarning
from tests.support import conjugate
from tests.support.conjugate import fit_of

pytestmark = pytest.mark.filterwarnings(
    "ignore::ppl.exceptions.ImputationWarning", "ignore::ppl.exceptions.DiscreteStepWarning"
)


def assert_agrees(found, exact):
    assert abs(found - exact) < 4 * found.error < 0.15 and not found.doubts


@pytest.fixture(scope="module")
def case():
    return conjugate.regression()


def test_the_error_is_the_spread_over_seeds(case):
    found = [ppl.evidence(fit_of(case.model, seed)) for seed in range(40)]
    errors = np.array([(x - case.logp()) / x.error for x in found])
    assert abs(errors.mean()) < 4 / np.sqrt(40) and 0.6 < errors.std() < 1.4
    assert type(float(found[0])) is float and "±" in repr(found[0])
    assert pickle.loads(pickle.dumps(found[0])).error == found[0].error


def test_latents_and_missing_values():
    case = conjugate.latent_walk()
    assert_agrees(ppl.evidence(fit_of(case.model)), case.logp())


def test_priors_alone_have_the_mass_one():
    W = np.array([[0, 1, 0, 1], [1, 0, 1, 1], [0, 1, 0, 0], [1, 1, 0, 0]])
    with ppl.Model() as model:
        ppl.ZeroSumNormal("sums", shape=3)
        ppl.Dirichlet("weights", [1, 2, 3])
        ppl.LKJCholeskyCov("factor", n=2, eta=2, sd_dist=ppl.Exponential.dist(1))
        ppl.VonMises("angle", 3, 0.5)
        ppl.CAR("car", np.zeros(4), W, 0.5, 2)
        ppl.ICAR("icar", W, 2, zero_sum_stdev=0.1)
    assert_agrees(ppl.evidence(fit_of(model)), 0)


def test_a_stepped_count():
    with ppl.Model() as model:
        ppl.Binomial("y", ppl.Poisson("n", ppl.Gamma("rate", 10, 1)), 0.5, observed=6)
    copy = pickle.loads(pickle.dumps(fit_of(model)))
    assert_agrees(ppl.evidence(copy, model=model), stats.nbinom(10, 2 / 3).logpmf(6))


def test_a_mixture_counts_both_orders_of_its_labels():
    y = np.array([-6.2, -5.1, -5.9, 5.5, 6.8, 6.1])
    with ppl.Model() as model:
        label = ppl.Bernoulli("label", 0.5, shape=6)
        ppl.Normal("y", ppl.Normal("means", 0, 4, shape=2)[label], 1, observed=y)
    labels = map(np.array, itertools.product([0, 1], repeat=6))
    each = [
        stats.multivariate_normal(cov=np.eye(6) + 16 * (z[:, None] == z)).logpdf(y) for z in labels
    ]
    assert_agrees(
        ppl.evidence(fit_of(model, chains=1, draws=2000)), special.logsumexp(each, b=2**-6)
    )


def test_a_prior_that_is_cut_is_normalised():
    with ppl.Model() as model:
        x = ppl.Normal("x", shape=3, transform=transforms.ordered)
        ppl.Normal("y", x.sum(), 1, observed=1.3)
    assert_agrees(ppl.evidence(fit_of(model)), stats.norm(0, 2).logpdf(1.3))


def test_a_potential_is_what_the_user_says():
    with ppl.Model() as model:
        x = ppl.Normal("x")
        ppl.Potential("pull", -0.5 * x**2)
        ppl.Normal("y", x, 1, observed=1.0)
    fit, exact = fit_of(model), stats.norm(0, np.sqrt(1.5)).logpdf(1)
    with pytest.raises(ValueError, match="'pull'.*potentials="):
        ppl.evidence(fit)
    assert ppl.evidence(fit, potentials="prior") == pytest.approx(exact)
    assert ppl.evidence(fit, potentials={"pull": "likelihood"}) == pytest.approx(
        exact - np.log(2) / 2
    )


@pytest.mark.parametrize(
    "prior", [ppl.Flat, lambda name: ppl.CustomDist(name, logp=lambda x: 0 * x)]
)
def test_improper_priors_are_refused(prior):
    with ppl.Model() as model:
        ppl.Normal("y", prior("x"), 1, observed=1.0)
    with pytest.raises(ValueError, match="'x'.*improper"):
        ppl.evidence(fit_of(model))


def test_chains_that_disagree_are_doubted(case):
    fit = fit_of(case.model)
    fit["posterior"]["slopes"].values[0] += 0.5
    with pytest.warns(ConvergenceWarning, match="R-hat.*'slopes'"):
        assert "not to be trusted" in repr(ppl.evidence(fit))
