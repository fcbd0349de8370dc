"""Whole fits, against posteriors worked out exactly."""

import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.special import betaln, gammaln, softmax

import ppl
import ppl.math as pt
from tests.support.fits import quick_fit
from tests.support.hand_kernels import errors_off

DRAWS = 5000
pytestmark = pytest.mark.filterwarnings("error::ppl.DiscreteStepWarning")


def check(values, expected):
    assert errors_off(np.asarray(values, float), expected).max() < 4.5


def check_chances(values, support, chances):
    """Compare each value that is likely enough for its count to be near normal."""
    likely = chances > 0.005
    check(np.asarray(values)[..., None] == np.asarray(support)[likely], chances[likely])


def stepped_fit(match, **options):
    with pytest.warns(ppl.DiscreteStepWarning, match=match):
        return quick_fit(draws=DRAWS, **options).posterior


@pytest.mark.parametrize("is_stepped", [False, True])
def test_a_change_point_with_missing_counts(is_stepped):
    years = np.arange(40)
    counts = np.random.default_rng(0).poisson(np.where(years < 15, 3.0, 1.5)).astype(float)
    counts[[13, 30]] = np.nan
    with ppl.Model(), pytest.warns(ppl.ImputationWarning):
        tau, rates = ppl.DiscreteUniform("tau", 0, 39), ppl.Exponential("rates", 1, shape=2)
        rate = ppl.Deterministic("rate", pt.switch(tau >= years, rates[0], rates[1]))
        ppl.Poisson("y", rate, observed=counts)
        fit = quick_fit(draws=DRAWS, step=ppl.Metropolis([tau]) if is_stepped else None).posterior

    early = years[:, None] >= years
    sides = np.stack([early, ~early]) & ~np.isnan(counts)
    shape, scale = 1 + sides @ np.nan_to_num(counts), 1 + sides.sum(axis=2)
    chances = softmax((gammaln(shape) - shape * np.log(scale)).sum(axis=0))
    means = shape / scale
    check_chances(fit["tau"], years, chances)
    check(fit["rates"], means @ chances)
    rate = chances @ np.where(early, means[0, :, None], means[1, :, None])
    check(fit["rate"], rate)
    check(fit["y_unobserved"], rate[[13, 30]])


@pytest.mark.parametrize("is_stepped", [False, True])
def test_a_mixture_with_labels(is_stepped):
    y, centres = np.array([-2.1, -1.0, -0.2, 0.4, 1.5, 2.6]), np.array([-1.5, 0.0, 1.5])
    with ppl.Model():
        weights, mu = ppl.Dirichlet("weights", np.full(3, 2)), ppl.Normal("mu", centres, 0.7)
        z = ppl.Categorical("z", weights, shape=6)
        ppl.Normal("y", mu[z], 0.8, observed=y)
        step = [ppl.NUTS([weights, mu]), ppl.CategoricalGibbsMetropolis([z])]
        fit = quick_fit(draws=DRAWS, step=step if is_stepped else None).posterior

    states = np.array(list(itertools.product(range(3), repeat=6)))
    members = states[:, :, None] == np.arange(3)
    sizes = members.sum(axis=1)
    precision = 1 / 0.7**2 + sizes / 0.8**2
    means = (centres / 0.7**2 + y @ members / 0.8**2) / precision
    evidence = gammaln(2 + sizes) + (precision * means**2 - np.log(precision)) / 2
    chances = softmax(evidence.sum(axis=1))
    labels = fit["z"].values
    assert labels.dtype == np.int64
    check(fit["mu"], chances @ means)
    check(fit["mu"] ** 2, chances @ (means**2 + 1 / precision))
    check(fit["weights"], chances @ (2 + sizes) / 12)
    for row in range(6):
        check_chances(labels[..., row], range(3), chances @ members[:, row])
    # Labels go with each other, and with the continuous values of their own draw.
    check(labels[..., 2] == labels[..., 3], chances @ (states[:, 2] == states[:, 3]))
    own = np.take_along_axis(fit["mu"].values, labels, 2)
    check(own, chances @ np.take_along_axis(means, states, 1))


def test_occupancy():
    seen = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0], [0, 0, 0], [0, 0, 0], [1, 1, 0]])
    with ppl.Model():
        psi, p = ppl.Beta("psi", 1, 1), ppl.Beta("p", 1, 1)
        z = ppl.Bernoulli("z", psi, shape=6)
        ppl.Deterministic("occupied", z.sum())
        ppl.Bernoulli("y", z[:, None] * p, observed=seen)
        fit = quick_fit(draws=DRAWS).posterior
    total = np.arange(3, 7)
    chances = softmax(
        np.log([1, 3, 3, 1]) + betaln(1 + total, 7 - total) + betaln(6, 3 * total - 4)
    )
    assert fit["z"].values[..., seen.any(axis=1)].all()
    check_chances(fit["occupied"], total, chances)
    check(fit["p"], chances @ (6 / (3 * total + 2)))


def test_unbounded_counts_of_any_size_from_an_impossible_start():
    seen, means = np.array([9, 1, 30_000]), np.array([4.0, 2.0, 100_000.0])
    with ppl.Model():
        n = ppl.Poisson("n", means)
        ppl.Binomial("y", n, 0.3, observed=seen)
        fit = stepped_fit(r"'n' \(Metropolis: it has unbounded values\)")
    unseen = fit["n"].values - seen
    check(unseen, 0.7 * means)
    check((unseen - 0.7 * means) ** 2, 0.7 * means)
    check_chances(unseen[..., 1], range(9), stats.poisson.pmf(range(9), 1.4))


def test_a_chain_of_labels_against_the_forward_backward_algorithm():
    y = np.random.default_rng(0).normal(np.repeat([0.0, 1.0], 15))
    with ppl.Model():
        level = ppl.Normal("level", 1, 0.5)
        z = ppl.Bernoulli("z", 0.5, shape=30)
        ppl.Potential("sticky", 1.2 * pt.eq(z[1:], z[:-1]))
        ppl.Normal("y", level * z, observed=y)
        fit = stepped_fit(r"'z' \(Gibbs: it has too many joint values\)")

    levels, moves = np.linspace(-2, 4, 201), np.exp(1.2 * np.eye(2))
    fits = stats.norm.pdf(y[:, None, None], levels[:, None] * [0, 1])
    forward, backward = [stats.norm.pdf(levels, 1, 0.5)[:, None] * fits[0]], [np.ones((201, 2))]
    for t in range(1, 30):
        forward.append(forward[-1] @ moves * fits[t])
        backward.insert(0, (backward[0] * fits[-t]) @ moves)
    joint = np.multiply(forward, backward) / forward[-1].sum()
    check(fit["z"], joint[..., 1].sum(axis=1))
    check(fit["level"], joint[0].sum(axis=1) @ levels)


def test_labels_that_all_meet_in_one_sum():
    with ppl.Model():
        z = ppl.Bernoulli("z", 0.5, shape=20)
        ppl.Normal("y", z.sum(), 3, observed=4)
        fit = stepped_fit("'z'")
    totals = np.arange(21)
    chances = softmax(stats.binom.logpmf(totals, 20, 0.5) + stats.norm.logpdf(4, totals, 3))
    check_chances(fit["z"].values.sum(axis=2), totals, chances)


def test_summed_labels_under_a_stepped_count():
    y = np.array([0.2, 2.9, 3.4, -0.5, 1.6])
    with ppl.Model():
        k, z = ppl.Geometric("k", 0.4), ppl.Bernoulli("z", 0.3, shape=5)
        ppl.Normal("y", k * z, observed=y)
        fit = stepped_fit(r"transitions: 'k' \([^)]*\)\.")
    ks = np.arange(1, 40)
    on, off = 0.3 * stats.norm.pdf(y, ks[:, None]), 0.7 * stats.norm.pdf(y)
    chances = softmax(stats.geom.logpmf(ks, 0.4) + np.log(on + off).sum(axis=1))
    check_chances(fit["k"], ks, chances)
    check(fit["z"][..., [0, 1, 4]], (chances @ (on / (on + off)))[[0, 1, 4]])
    check(fit["z"] * fit["k"], (chances * ks) @ (on / (on + off)))


def test_a_network_of_discrete_unknowns_alone():
    wet = np.array([[0.0, 0.8], [0.9, 0.99]])
    with ppl.Model():
        rain = ppl.Bernoulli("rain", 0.2)
        sprinkler = ppl.Bernoulli("sprinkler", pt.switch(rain, 0.01, 0.4))
        ppl.Bernoulli("wet", pt.as_tensor(wet)[sprinkler, rain], observed=1)
        fit = quick_fit(draws=DRAWS).posterior
    assert list(fit.data_vars) == ["rain", "sprinkler"]
    joint = (np.array([[0.6, 0.99], [0.4, 0.01]]) * [0.8, 0.2] * wet).reshape(-1)
    states = 2 * fit["sprinkler"].values + fit["rain"].values
    assert states.all()
    check_chances(states, range(4), joint / joint.sum())


def test_a_discrete_prior_alone():
    with ppl.Model():
        ppl.Poisson("k", 3)
        fit = quick_fit(draws=DRAWS).posterior
    assert list(fit.data_vars) == ["k"]
    check_chances(fit["k"], range(12), stats.poisson.pmf(range(12), 3))
