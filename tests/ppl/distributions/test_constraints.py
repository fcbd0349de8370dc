"""A user's transform and the family's support hold together, in fits and in forward draws."""

import numpy as np
import pytest
from scipy import special, stats

import ppl as pm
from ppl.distributions import transforms as tr
from ppl.distributions.regions import Region
from ppl.distributions.sequential import Sequential
from ppl.math import as_tensor
from ppl.model.transform import remove_value_transforms
from tests.support.fits import quick_fit

RNG = np.random.default_rng(0)
MANY = 200_000


def kept(draws, test):
    return draws[test(draws)]


def centred(x):
    return x - x.mean(-1, keepdims=True)


# Each has its family, its transform, and NumPy's draws of the two together.
PAIRS = {
    "log twice": (
        lambda **k: pm.Exponential(lam=2, **k),
        tr.log,
        lambda: RNG.exponential(0.5, MANY),
    ),
    "wider than the support": (
        lambda **k: pm.Beta(alpha=2, beta=5, **k),
        tr.Interval(-3, 0.4),
        lambda: kept(RNG.beta(2, 5, MANY), lambda x: x < 0.4),
    ),
    "ordered below a bound": (
        lambda **k: pm.TruncatedNormal(upper=0, shape=3, **k),
        tr.ordered,
        lambda: np.sort(-abs(RNG.normal(size=(MANY, 3)))),
    ),
    "ordered within unlike bounds": (
        lambda **k: pm.Uniform(lower=[0, 1, 0], upper=[4, 3, 2], **k),
        tr.ordered,
        lambda: kept(
            RNG.uniform([0, 1, 0], [4, 3, 2], (MANY, 3)), lambda x: (np.diff(x) > 0).all(1)
        ),
    ),
    "descending weights": (
        lambda **k: pm.Dirichlet(a=[2, 2, 2], **k),
        tr.Ordered(ascending=False),
        lambda: np.sort(RNG.dirichlet([2, 2, 2], MANY))[:, ::-1],
    ),
    "bounded weights": (
        lambda **k: pm.Dirichlet(a=[1, 2, 3], **k),
        tr.Interval(0.1, 0.6),
        lambda: kept(RNG.dirichlet([1, 2, 3], MANY), lambda x: (abs(x - 0.35) < 0.25).all(1)),
    ),
    "ordered zero sum": (
        lambda **k: pm.ZeroSumNormal(shape=3, **k),
        tr.ordered,
        lambda: np.sort(centred(RNG.normal(size=(MANY, 3)))),
    ),
    "a circle from 0": (
        lambda **k: pm.Uniform(lower=0, upper=2 * np.pi, **k),
        tr.circular,
        lambda: RNG.uniform(0, 2 * np.pi, MANY),
    ),
    "too rare to reject": (
        lambda **k: pm.Normal(mu=0, sigma=1, **k),
        tr.Interval(5, None),
        lambda: stats.truncnorm(5, np.inf).rvs(MANY, random_state=RNG),
    ),
}


@pytest.fixture(scope="module")
def all_pairs():
    with pm.Model():
        for name, (family, transform, _) in PAIRS.items():
            family(name=name, transform=transform)
        fit = quick_fit(draws=2000)
    return fit["posterior"]


@pytest.mark.parametrize("name", PAIRS)
def test_fits_and_prior_draws_cover_both_ranges_once(all_pairs, name):
    family, transform, reference = PAIRS[name]
    with pm.Model():
        family(name=name, transform=transform)
        prior = pm.sample_prior_predictive(8000, random_seed=1)["prior"]
    expected = reference()
    for group in (all_pairs, prior):
        draws = np.concatenate(group[name].values)
        np.testing.assert_allclose(
            (draws.mean(0) - expected.mean(0)) / expected.std(0), 0, atol=0.08
        )
        np.testing.assert_allclose(draws.std(0), expected.std(0), rtol=0.1)


def test_prior_draws_of_a_parent_feel_its_childs_transform():
    with pm.Model():
        pm.Normal("x", pm.Normal("mu"), transform=tr.log)
        mu = pm.sample_prior_predictive(8000, random_seed=1)["prior"]["mu"].values
    assert mu.mean() == pytest.approx(1 / np.sqrt(np.pi), abs=0.04)  # E[mu | mu + noise > 0]


def test_an_order_holds_when_its_transform_is_removed():
    with pm.Model() as model:
        pm.Normal("x", shape=(2, 2), transform=tr.ordered)
    logp = remove_value_transforms(model).compile_logp()
    assert logp({"x": [[0.0, 1], [0, 0.5]]}) == pytest.approx(
        stats.norm.logpdf([0, 1, 0, 0.5]).sum()
    )
    assert logp({"x": [[0.0, 1], [0.5, 0]]}) == -np.inf


def test_prior_draws_of_ordinal_probabilities():
    with pm.Model():
        cuts = pm.Normal("cuts", [-1, 0, 1], 3, transform=tr.ordered)
        pm.OrderedProbit("y", eta=0, cutpoints=cuts, observed=[0, 3])
        prior = pm.sample_prior_predictive(200, random_seed=1)["prior"]
    below = special.ndtr(prior["cuts"].values[0])
    np.testing.assert_allclose(prior["y_probs"].values[0].cumsum(-1)[..., :3], below, atol=1e-12)


@pytest.mark.parametrize(
    "define, message",
    [
        (lambda: pm.HalfNormal("x", transform=tr.Interval(-3, -1)), "no values"),
        (lambda: pm.ZeroSumNormal("x", shape=3, transform=tr.simplex), "no values"),
        (lambda: pm.ZeroSumNormal("x", shape=3, transform=tr.log), "no values"),
        (lambda: pm.Dirichlet("x", np.ones(3), transform=tr.Interval(0.4, 1)), "no values"),
        (lambda: pm.Uniform("x", [2, 0], [3, 1], transform=tr.ordered), "no values"),
        (lambda: pm.HalfNormal("x", transform=tr.circular), "circular"),
        (lambda: pm.LKJCorr("x", n=3, eta=1, transform=tr.ordered), "cannot be combined"),
    ],
)
def test_a_pair_that_cannot_be_honoured_raises_on_its_line(define, message):
    with pm.Model(), pytest.raises((ValueError, NotImplementedError), match=f"'x'.*{message}"):
        define()


@pytest.mark.parametrize(
    "region",
    [
        Region.between([0, -1, 0.5, 0], [3, 2, 4, np.inf], order=1),
        Region.between(None, 2.0, order=-1),
        Region.between(0.0, None, order=1, total=1.0),
        Region.between([0.1, 0, 0, 0.2], 0.6, total=1.0),
        Region.between(-1.0, 2.0, order=-1, total=0.0),
    ],
)
def test_the_sequential_transform_is_a_bijection_with_its_jacobian(region):
    transform, free = Sequential(region), 4 - (region.total is not None)
    y = np.random.default_rng(0).normal(size=(20, free))
    x = transform.backward(as_tensor(y))
    assert region.contains(x).eval().all()
    np.testing.assert_allclose(transform.forward(x).eval(), y, atol=1e-9)
    steps = 1e-6 * np.eye(free)
    ahead, behind = [transform.backward(as_tensor(y[0] + h)).eval() for h in (steps, -steps)]
    slopes = ((ahead - behind) / 2e-6)[:, : 4 if region.total == 0 else free]
    volume = 0.5 * np.linalg.slogdet(slopes @ slopes.T)[1]
    assert transform.log_jac_det(as_tensor(y[0])).eval() == pytest.approx(volume, abs=1e-6)
