import _thread
import threading

import numpy as np
import pytest
from scipy import special, stats

import ppl
from ppl.errors import ConvergenceWarning, SamplingError
from ppl.results.container import group_of, set_group
from ppl.smc import modes, sample_smc

pytestmark = pytest.mark.filterwarnings("error::ppl.errors.ConvergenceWarning")
SIZE, PRIOR = 20, 10.0
RNG = np.random.default_rng(0)
PLACES = RNG.normal(0, 4, (2, SIZE))
X = RNG.normal(size=(40, 3)) @ [[1, 0.9, 0], [0, 0.3, 0], [0, 0, 5]]
Y = X @ [1, -1, 0.5] + RNG.normal(size=40)


def assert_evidence(fit, expected, largest_error):
    attrs = fit.posterior.attrs
    assert attrs["log_evidence_error"] < largest_error
    assert attrs["log_evidence"] == pytest.approx(expected, abs=4 * attrs["log_evidence_error"])


def two_modes(widths):
    """Their posterior masses are 0.2 and 0.8, and the evidence is 1."""
    with ppl.Model() as model:
        x, terms = ppl.Normal("x", 0, PRIOR, shape=SIZE), []
        for mass, place, width in zip((0.2, 0.8), PLACES, widths, strict=True):
            overlap = stats.norm(0, np.hypot(PRIOR, width)).logpdf(place).sum()
            terms.append(ppl.logp(ppl.Normal.dist(place, width), x).sum() + np.log(mass) - overlap)
        ppl.Potential("modes", ppl.math.logaddexp(*terms))
    return model


@pytest.mark.parametrize("widths", [(1.1, 1.1), (0.3, 1.1), (1.1, 0.3)])
def test_far_modes_get_their_weights_even_if_tempering_loses_the_narrow_one(widths):
    fit = sample_smc(model=two_modes(widths), random_seed=1)
    x = fit.posterior["x"].values
    is_minor = np.linalg.norm(x - PLACES[0], axis=2) < np.linalg.norm(x - PLACES[1], axis=2)
    assert is_minor.mean() == pytest.approx(0.2, abs=0.03)
    assert (x[is_minor] - PLACES[0]).std() == pytest.approx(widths[0], rel=0.03)
    np.testing.assert_array_equal(fit.sample_stats["in_mode"], is_minor)
    table = modes(fit, "x")
    np.testing.assert_allclose(table["weight"], [1 - is_minor.mean(), is_minor.mean()])
    assert table["error"].between(0.003, 0.015).all()
    np.testing.assert_allclose(table.iloc[:, 2:], PLACES[::-1], atol=0.25)
    assert_evidence(fit, 0, 0.15)


@pytest.mark.results
def test_weighed_modes_are_no_fault_unless_chains_disagree(monkeypatch):
    model = two_modes((1.1, 1.1))
    fit = sample_smc(500, model=model, random_seed=1)
    report = ppl.explain(fit)
    assert not report and "2 modes" in report.notes[0]
    doctored = group_of(fit, "sample_stats").copy(deep=True)
    doctored["mode_weight_error"][:] = 0.1
    set_group(fit, "sample_stats", doctored)
    (found,) = ppl.explain(fit)
    assert found.kind == "tempering" and "disagree on the weight" in found.message
    # With no moves, each chain keeps the few ancestors that chance gave it.
    monkeypatch.setattr("samplers.smc.swarm._MOVE", 1)
    with pytest.warns(ConvergenceWarning) as caught:
        sample_smc(500, model=model, random_seed=1, threshold=0.01)
    assert any("too alike" in str(x.message) for x in caught)
    assert any("log evidence has a standard error" in str(x.message) for x in caught)


@pytest.fixture(scope="module")
def regression():
    with ppl.Model(coords={"term": list("abc")}) as model:
        beta = ppl.Normal("beta", 0, 2, dims="term")
        ppl.Deterministic("total", beta.sum())
        ppl.Normal("y", X @ beta, 1, observed=Y)
    return model


EVIDENCE = stats.multivariate_normal(np.zeros(40), 4 * X @ X.T + np.eye(40)).logpdf(Y)


@pytest.mark.results
def test_a_conjugate_regression_and_what_follows_a_fit(regression):
    with regression:
        fit = sample_smc(random_seed=1, idata_kwargs={"log_likelihood": True})
        predicted = ppl.sample_posterior_predictive(fit, random_seed=1).posterior_predictive["y"]
    assert_evidence(fit, EVIDENCE, 0.1)
    covariance = np.linalg.inv(X.T @ X + np.eye(3) / 4)
    draws = fit.posterior["beta"].values.reshape(-1, 3)
    scores = (draws - covariance @ X.T @ Y) @ np.linalg.cholesky(np.linalg.inv(covariance))
    np.testing.assert_allclose(scores.mean(axis=0), 0, atol=0.05)
    np.testing.assert_allclose(np.cov(scores.T), np.eye(3), atol=0.07)
    np.testing.assert_allclose(fit.posterior["total"], fit.posterior["beta"].sum("term"))
    assert predicted.shape == fit.log_likelihood["y"].shape == (4, 2000, 40)
    assert "beta[b]" in ppl.summary(fit).index

    found = fit.sample_stats
    assert (found["beta"].diff("stage") > 0).all() and (found["beta"][:, -1] == 1).all()
    assert found["log_marginal_likelihood"].mean() == pytest.approx(fit.posterior.log_evidence)
    assert ((found["accept_rate"] > 0.5) & (found["accept_rate"] <= 1)).all()
    assert list(found["mode_weight"]) == [1]


def test_a_seed_gives_the_same_bits_on_any_cores(regression):
    def draws(seed, cores):
        fit = sample_smc(800, model=regression, chains=2, cores=cores, random_seed=seed)
        return fit.posterior["beta"].values

    first = draws(1, 1)
    assert first.shape == (2, 800, 3) and not np.array_equal(*first)
    np.testing.assert_array_equal(first, draws(1, 3))
    assert not np.array_equal(first, draws(2, 1))


def test_a_start_is_first_brought_to_the_prior(regression):
    start = {"beta": RNG.normal(1, 1, (1000, 3))}
    assert_evidence(sample_smc(1000, model=regression, start=start, random_seed=1), EVIDENCE, 0.1)
    with pytest.raises(ValueError, match=r"needs shape \(500, 3\)"):
        sample_smc(500, model=regression, start=start)
    with pytest.raises(ValueError, match="no particles for 'beta'"):
        sample_smc(model=regression, start={})
    with pytest.raises(SamplingError, match="only 0 of 4,000 draws of `start`"):
        sample_smc(1000, model=regression, start={"beta": np.full((1000, 3), np.nan)})


def test_ctrl_c_ends_it(regression):
    timer = threading.Timer(0.3, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        sample_smc(model=regression, threshold=0.9999)
    timer.join()


def awkward_parts():
    """Add independent parts. Yield each one's log evidence, a statistic, and its mean and sd."""
    ppl.Uniform("below", 0, ppl.Pareto("wall", 2, 1), observed=[1.0, 7.0, 3.0])
    yield np.log(0.4 / 7**5), lambda x: np.log(x["wall"] / 7), 0.2, 0.2

    ordered = ppl.Normal("ordered", shape=2, transform=ppl.distributions.transforms.ordered)
    ppl.Normal("pair", ordered, 1, observed=[1.0, 0.0])
    gap = stats.truncnorm(0.5, np.inf, -0.5)
    normalised = stats.norm(0, 2**0.5).logpdf([1, 0]).sum() + np.log(2 * stats.norm.cdf(-0.5))
    yield normalised, lambda x: np.diff(x["ordered"]), gap.mean(), gap.std()

    ppl.Potential("opposite", -4 * ppl.math.cos(ppl.VonMises("angle", 0, 1)))
    i0, i1 = special.i0, special.i1
    yield np.log(i0(3) / i0(1)), lambda x: np.cos(x["angle"]), -i1(3) / i0(3), 0.27

    ppl.Normal("far", ppl.Normal("level", 10 * ppl.Bernoulli("switch", 0.3)), 5, observed=4.0)
    joint = [0.7, 0.3] * stats.norm([0, 10], 26**0.5).pdf(4)
    yield np.log(joint.sum()), lambda x: x["switch"], joint[1] / joint.sum(), 0.42

    ppl.Binomial("caught", ppl.Poisson("count", 30), 0.5, observed=25)
    yield stats.poisson(15).logpmf(25), lambda x: x["count"], 40, 15**0.5

    # Half of this prior's draws round to 0.
    ppl.Poisson("events", ppl.Gamma("rate", 0.001, 0.001), observed=3)
    yield stats.nbinom(0.001, 1 / 1001).logpmf(3), lambda x: x["rate"], 2.998, 3**0.5

    ppl.MvNormal("partly", np.zeros(2), [[1, 0.8], [0.8, 1]], observed=[1, np.nan])
    yield stats.norm.logpdf(1), lambda x: x["partly_unobserved"], 0.8, 0.6

    ppl.CustomDist("custom", logp=lambda x: ppl.logp(ppl.Normal.dist(3, 2), x))
    yield 0, lambda x: x["custom"], 3, 2

    ppl.Mixture("mixed", [0.2, 0.8], ppl.Normal.dist([-9, 9], [0.1, 1]))
    yield 0, lambda x: x["mixed"] < 0, 0.2, 0.4

    ppl.HurdleGamma("unused", 0.3, 2, 1)
    yield 0, lambda x: x["unused"] > 0, 0.3, 0.46


@pytest.mark.filterwarnings("ignore::ppl.errors.ImputationWarning")
def test_priors_that_plain_forward_draws_do_not_follow():
    with ppl.Model():
        parts = list(awkward_parts())
        fit = sample_smc(1000, random_seed=1)
    assert_evidence(fit, sum(part[0] for part in parts), 0.15)
    for _, statistic, mean, deviation in parts:
        error = deviation / 4000**0.5
        assert np.mean(statistic(fit.posterior)) == pytest.approx(mean, abs=4 * error)


def test_the_evidence_survives_a_collapse_towards_far_data():
    """Until beta is near 1, a large sigma explains the data better than a mean far in the tail."""
    y = 100 + 0.1 * np.random.default_rng(0).normal(size=30)
    with ppl.Model():
        ppl.Normal("y", ppl.Normal("mu", 0, 10), ppl.HalfCauchy("sigma", 25), observed=y)
        fit = sample_smc(500, random_seed=1)
    grid, step = np.linspace(0.03, 0.3, 100, retstep=True)
    joint = [stats.multivariate_normal(0 * y, 100 + s**2 * np.eye(30)).logpdf(y) for s in grid]
    expected = special.logsumexp(joint + stats.halfcauchy(0, 25).logpdf(grid), b=step)
    assert_evidence(fit, expected, 0.05)
    assert fit.posterior["mu"].std() == pytest.approx(y.std(ddof=1) / 28**0.5, rel=0.1)


def test_a_model_that_is_all_summed_out():
    with ppl.Model():
        ppl.Normal("y", ppl.Bernoulli("z", 0.3), 1, observed=1.0)
        fit = sample_smc(random_seed=1)
    joint = [0.7, 0.3] * stats.norm([0, 1]).pdf(1)
    assert fit.posterior.log_evidence == pytest.approx(np.log(joint.sum()))
    assert fit.posterior["z"].mean() == pytest.approx(joint[1] / joint.sum(), abs=0.02)


@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        ({"draws": 0}, ValueError, "draws"),
        ({"cores": 0}, ValueError, "cores"),
        ({"threshold": 1}, ValueError, "`threshold`"),
        ({"correlation_threshold": "low"}, ValueError, "`correlation_threshold`"),
        ({"kernel": object}, NotImplementedError, "`kernel`"),
        ({"return_inferencedata": False}, NotImplementedError, "MultiTrace"),
        ({"start": [{}, {}]}, ValueError, "2 populations for 4 chains"),
        ({"tune": 5}, TypeError, "'tune'"),
        ({"draws": 10**12}, MemoryError, "fewer draws"),
    ],
)
def test_bad_settings_are_refused(regression, given, error, words):
    with pytest.raises(error, match=words):
        sample_smc(model=regression, **given)


def test_an_improper_prior_is_refused_by_name():
    with ppl.Model():
        ppl.Normal("y", 0, ppl.HalfFlat("sigma"), observed=Y)
        with pytest.raises(ValueError, match=r"'sigma' \(HalfFlat\) is improper"):
            sample_smc()
