import cloudpickle
import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.distributions.density import support_point
from tests.support.densities import (
    assert_kernel_is_right,
    assert_same_as_pymc,
    evaluated_logp,
    moved_start,
)

pt = ppl.math
Y = np.array([0.5, 1.5, -2.0, 0.25])


def normal_logp(value, mu):
    return ppl.logp(ppl.Normal.dist(mu), value)


def normal_random(mu, rng=None, size=None):
    return rng.normal(mu, size=size)


# Functions of x ~ Normal(0.3, 1), and of a positive x ~ Gamma(3, 2).
OF_ANY_SIGN = {
    "itself": lambda x: x,
    "affine": lambda x: 2 - x * 3,
    "negative scale": lambda x: (x - 1) / -2,
    "exp": lambda x: 1 + pt.exp(x),
    "expm1": pt.expm1,
    "base 2": lambda x: 0.5 ** pt.exp2(x),
    "sigmoid": pt.sigmoid,
    "softplus": pt.softplus,
    "tanh": pt.tanh,
    "sinh-arcsinh": lambda x: pt.sinh(2 * pt.arcsinh(x) + 1),
    "cube": lambda x: (x + 4) ** 3,
    "abs": abs,
    "square": lambda x: (x + 4) ** 2,
    "product with itself": lambda x: 3 / (1 + x * x),
}
OF_POSITIVE = {
    "log": pt.log,
    "log10": lambda x: pt.log10(pt.log1p(x)),
    "sqrt": pt.sqrt,
    "negative power": lambda x: x**-1.5,
    "reciprocal": lambda x: 2 / x,
}
CHAINS = [(ppl.Normal, (0.3, 1), f) for f in OF_ANY_SIGN.values()]
CHAINS += [(ppl.Gamma, (3, 2), f) for f in OF_POSITIVE.values()]


@pytest.mark.parametrize("family, params, function", CHAINS, ids=[*OF_ANY_SIGN, *OF_POSITIVE])
def test_derived_formulas_describe_the_function_of_a_draw(family, params, function):
    rv = ppl.CustomDist.dist(
        *params, dist=lambda a, b, size: function(family.dist(a, b, size=size))
    )
    direct = ppl.draw(function(family.dist(*params)), 5000, random_seed=0)
    for draws in (direct, ppl.draw(rv, 5000, random_seed=1)):
        assert stats.kstest(draws, lambda x: np.exp(ppl.logcdf(rv, x).eval())).pvalue > 1e-4
    x = np.quantile(direct, [0.2, 0.5, 0.7])
    below, above = ppl.logcdf(rv, x).eval(), ppl.logccdf(rv, x).eval()
    np.testing.assert_allclose(np.logaddexp(below, above), 0, atol=1e-12)
    up, down = [np.exp(ppl.logcdf(rv, x + step).eval()) for step in (1e-6, -1e-6)]
    np.testing.assert_allclose(np.exp(ppl.logp(rv, x).eval()), (up - down) / 2e-6, rtol=1e-5)
    assert np.isfinite(ppl.logp(rv, support_point(rv)).eval())


def test_derived_densities_of_counts_vectors_and_ratios():
    counts = ppl.CustomDist.dist(dist=lambda size: 3 - ppl.Poisson.dist(2, size=size))
    k = np.array([4, 3, 0])
    np.testing.assert_allclose(ppl.logp(counts, k).eval(), stats.poisson(2).logpmf(3 - k))
    np.testing.assert_allclose(ppl.logcdf(counts, k).eval(), stats.poisson(2).logsf(2 - k))
    vectors = ppl.CustomDist.dist(dist=lambda size: 2 * pt.exp(ppl.MvNormal.dist(cov=np.eye(2))))
    expected = stats.lognorm(1, 0, 2).logpdf([1, 3]).sum()
    assert ppl.logp(vectors, [[1, 3], [1, -1]]).eval() == pytest.approx([expected, -np.inf])
    ratio = ppl.CustomDist.dist(dist=lambda size: 1 / ppl.Cauchy.dist(0, 2))
    np.testing.assert_allclose(ppl.logp(ratio, Y).eval(), stats.cauchy(0, 0.5).logpdf(Y))
    np.testing.assert_allclose(
        ppl.logcdf(ratio, [0, *Y]).eval(), stats.cauchy(0, 0.5).logcdf([0, *Y])
    )
    np.testing.assert_allclose(
        ppl.logccdf(ratio, [0, *Y]).eval(), stats.cauchy(0, 0.5).logsf([0, *Y])
    )


@pytest.mark.parametrize(
    "dist, reason",
    [
        (lambda size: ppl.Normal.dist(size=size) + ppl.Normal.dist(size=size), "combines"),
        (lambda size: pt.sin(ppl.Normal.dist(size=size)), "`sin`"),
        (lambda size: ppl.Normal.dist(ppl.Normal.dist(), size=size), "parameter of another"),
        (lambda size: np.zeros(size) + ppl.Normal.dist(), "shared"),
    ],
)
def test_other_forms_have_draws_but_no_density(dist, reason):
    rv = ppl.CustomDist.dist(dist=dist, shape=4)
    assert ppl.draw(rv, 3).shape == (3, 4)
    with pytest.raises(NotImplementedError, match=f"{reason}.*give `logp`"):
        ppl.logp(rv, Y)


def mixed_forms(pm):
    def shifted(rate, shift, size):
        return shift + pm.Exponential.dist(rate, size=size)

    def pairs(value, mu):
        return -((value - mu) ** 2).sum(-1)

    with pm.Model() as model:
        mu, rate = pm.Normal("mu"), pm.HalfNormal("rate")
        pm.CustomDist("free", mu, logp=lambda x, mu: -abs(x - mu), shape=2)
        pm.CustomDist(
            "exp", mu, dist=lambda mu, size: pm.math.exp(pm.Normal.dist(mu, 0.1, size=size) + 1)
        )
        pm.CustomDist("shifted", rate, mu - 9, dist=shifted, observed=Y)
        pm.CustomDist("summed", mu, logp=lambda x, mu: -((x - mu) ** 2).sum(), observed=Y)
        centre = mu * np.ones(2)
        pm.CustomDist("pairs", centre, logp=pairs, signature="(n)->(n)", observed=Y.reshape(2, 2))
    return model


def test_kernel_of_a_model_that_was_pickled():
    model = cloudpickle.loads(cloudpickle.dumps(mixed_forms(ppl)))
    assert_kernel_is_right(model, moved_start(model))


@pytest.mark.pymc
def test_same_as_pymc():
    pytest.importorskip("pymc")
    assert_same_as_pymc(mixed_forms)


@pytest.mark.parametrize(
    "logp",
    [
        normal_logp,
        lambda x, mu: normal_logp(x, mu).sum(),
        lambda x, mu: normal_logp(x, mu).sum(-1),
        lambda x, mu: normal_logp(x, mu).ravel(),
        lambda x, mu: normal_logp(x, mu)[x > 0].sum() + normal_logp(x, mu)[x <= 0].sum(),
        lambda x, mu: pt.stack([normal_logp(x, mu) / 3] * 3, -1),
    ],
)
def test_each_term_of_logp_counts_once_whatever_its_shape(logp):
    with ppl.Model() as model:
        mu = ppl.Flat("mu", shape=2)
        y = ppl.CustomDist("y", mu, logp=logp, random=normal_random, observed=Y.reshape(2, 2))
    expected = stats.norm([1, 2]).logpdf(Y.reshape(2, 2)).sum()
    assert evaluated_logp(model, {"mu": np.array([1.0, 2.0])}) == pytest.approx(expected)
    assert y.shape == (2, 2)


def test_logp_may_take_parameters_of_any_shape_and_use_the_model():
    with ppl.Model() as model:
        coefficients, offset, x = ppl.Flat("b", shape=2), ppl.Flat("offset"), ppl.Data("x", Y)
        ppl.CustomDist(
            "y",
            coefficients,
            logp=lambda y, b: normal_logp(y, offset + b[0] + b[1] * x),
            observed=Y,
        )
        ppl.set_data({"x": Y[::-1]})
    expected = stats.norm(4 + 2 * Y[::-1]).logpdf(Y).sum()
    point = {"b": np.array([1.0, 2.0]), "offset": 3.0}
    assert evaluated_logp(model, point) == pytest.approx(expected)


def test_random_gets_one_draw_of_the_parameters_at_a_time():
    seen = set()

    def random(mu, table, rng, size):
        seen.add((mu.shape, table.shape, size))
        return rng.normal(mu, 0.01, size)

    mu = ppl.Normal.dist(0, 100)
    means, draws = ppl.draw([mu, ppl.CustomDist.dist(mu, [1, 2], random=random, shape=3)], 5)
    assert seen == {((), (2,), (3,))}
    np.testing.assert_allclose(draws, np.tile(means, (3, 1)).T, atol=0.1)


def test_draws_follow_new_predictors():
    with ppl.Model():
        x = ppl.Data("x", Y)
        derived = ppl.CustomDist(
            "derived", x, dist=lambda mu, size: mu + ppl.Normal.dist(size=size), observed=Y
        )
        own = ppl.CustomDist("own", x, logp=normal_logp, random=normal_random, observed=Y)
        ppl.set_data({"x": [100.0, 200.0]})
    np.testing.assert_allclose(ppl.draw([derived, own], random_seed=0), [[100, 200]] * 2, atol=5)


def test_as_a_component():
    own = ppl.CustomDist.dist([-50.0, 50.0], logp=normal_logp, random=normal_random)
    derived = ppl.CustomDist.dist([-50.0, 50.0], dist=lambda mu, size: mu + ppl.Normal.dist(size=2))
    for component in (own, derived):
        rv = ppl.Mixture.dist([0.5, 0.5], component, shape=200)
        assert ppl.logp(rv, 50.0).eval() == pytest.approx(stats.norm.logpdf(0) + np.log(0.5))
        assert (abs(ppl.draw(rv, random_seed=0)) - 50).std() == pytest.approx(1, abs=0.25)


def test_given_cdf_support_point_and_dtype():
    rv = ppl.CustomDist.dist(
        2.0,
        logcdf=lambda x, rate: pt.log1mexp(-rate * (x + 1)),
        support_point=lambda rv, size, rate: pt.full(size, 3 * rate),
        dtype="int32",
        shape=2,
    )
    assert ppl.logccdf(rv, 1).eval() == pytest.approx(-4)
    np.testing.assert_array_equal(support_point(rv).eval(), [6, 6], strict=True)


@pytest.mark.parametrize(
    "attempt, message",
    [
        (lambda: ppl.DensityDist.dist(normal_logp), "by keyword"),
        (lambda: ppl.CustomDist.dist(dist=print, random=print), "not both"),
        (lambda: ppl.CustomDist.dist(0, signature="n->n"), "must look like"),
        (lambda: ppl.CustomDist.dist(0, signature="()->(n)"), "add `shape`"),
        (lambda: ppl.draw(ppl.CustomDist.dist(0, logp=normal_logp)), "no draws"),
        (lambda: ppl.logp(ppl.CustomDist.dist(0, random=normal_random), 0), "no density"),
        (lambda: ppl.logp(ppl.CustomDist.dist(logp=pt.sum), Y), "one term for each"),
        (lambda: ppl.draw(ppl.CustomDist.dist(random=lambda rng, size: 0, shape=2)), r"\(2,\)"),
        (
            lambda: ppl.draw(ppl.CustomDist.dist(dist=lambda _: pt.sin(ppl.Normal.dist()), size=2)),
            "pass `size` on",
        ),
    ],
)
def test_mistakes(attempt, message):
    with pytest.raises((TypeError, ValueError, NotImplementedError), match=message):
        attempt()
