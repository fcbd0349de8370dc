import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.distributions import Simulator
from ppl.distributions.leaves import distribution_of
from ppl.smc import sample_smc

SEEN = np.array([2.0, 1.0, 1.5, 1.5])


def normal(rng, mu, size):
    return rng.normal(mu, 1, size)


def simulated(fn=normal, observed=SEEN, **options):
    with ppl.Model() as model:
        Simulator("y", fn, ppl.Normal("mu", 0, 2), observed=observed, **options)
    return model


@pytest.mark.results
def test_a_normal_kernel_on_the_mean_adds_to_its_variance():
    model = simulated(sum_stat="mean", epsilon=0.5)
    fit, again = (sample_smc(1000, model=model, chains=2, cores=n, random_seed=1) for n in (1, 2))
    mu = fit.posterior["mu"]
    np.testing.assert_array_equal(mu, again.posterior["mu"])
    variance = 1 / (1 / 4 + 1 / 0.5)
    assert mu.mean() == pytest.approx(variance * 1.5 / 0.5, abs=0.06)
    assert mu.std() == pytest.approx(variance**0.5, abs=0.05)
    expected = stats.norm(0, 4.5**0.5).logpdf(1.5) + np.log(0.5 * (2 * np.pi) ** 0.5)
    assert fit.posterior.log_evidence == pytest.approx(expected, abs=0.12)
    y = ppl.sample_posterior_predictive(fit, model, random_seed=1).posterior_predictive["y"]
    assert y.shape == (2, 1000, 4) and (y - mu).std() == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, -0.5 * (4 + 0 + 0.25 + 2.25)),
        ({"distance": "laplace", "sum_stat": "sort", "epsilon": 2}, -(1 + 0.5 + 0.5 + 1) / 2),
        ({"sum_stat": lambda x: [x.min(), x.max()], "epsilon": [1, 2]}, -0.5 * (1 + 0.25)),
        ({"distance": lambda e, a, b: -ppl.math.abs(a - b) - e, "sum_stat": "median"}, -1),
    ],
)
def test_distances_and_summaries(options, expected):
    y = Simulator.dist(lambda rng, a, size: a * np.arange(*size), params=[1], size=4, **options)
    assert distribution_of(y).log_kernel(SEEN, 0.5).eval() == pytest.approx(expected)


def test_a_failing_simulation_reaches_the_caller():
    with pytest.raises(ValueError, match=r"shape \(4,\) for the observations, but \(3,\)"):
        sample_smc(model=simulated(lambda rng, mu, size: np.zeros(3)))


@pytest.mark.filterwarnings("ignore::ppl.errors.ImputationWarning")
def test_what_is_refused():
    for function in (ppl.sample, ppl.find_MAP):
        with pytest.raises(NotImplementedError, match=r"ppl\.sample_smc"):
            function(model=simulated())
    with pytest.raises(NotImplementedError, match="no log likelihood"):
        sample_smc(model=simulated(), idata_kwargs={"log_likelihood": True})
    for observed in (None, [1.0, np.nan]):
        with pytest.raises(NotImplementedError, match="needs observations"):
            sample_smc(model=simulated(observed=observed))
    with pytest.raises(ValueError, match="`epsilon` must be positive"):
        sample_smc(model=simulated(epsilon=0))
    with pytest.raises(ValueError, match="`distance` must be a function or one of"):
        simulated(distance="kullback_leibler")
    with pytest.raises(ValueError, match="not both"):
        simulated(params=[1.0])
