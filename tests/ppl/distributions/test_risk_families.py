"""What the table cannot say of the families for survival, insurance and extremes."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppl
from ppl.distributions.leaves import distribution_of
from ppl.planning.plan import drawn_afterwards
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.variables import variable


def both_ways(inputs, outputs, *arrays):
    """By NumPy, and by a kernel."""
    by_numpy = evaluate(outputs, dict(zip(inputs, arrays, strict=True)))
    return by_numpy, ppl.function(inputs, outputs)(*arrays)


def test_a_tweedie_of_any_number_of_amounts():
    """With p = 1.5 the series is a Bessel function. These take all, some and none of its terms."""

    def exact(y, phi):
        root = mp.sqrt(y)
        return mp.log(2 / (phi * root) * mp.besseli(1, 4 * root / phi)) - 2 * (y + 1) / phi

    phi = np.array([1e9, 1, 0.04, 0.01, 1e-3, 1e-7, 5e-12, 3e-12, 1e-30])
    y = np.where(phi > 1e-20, 1 + np.sqrt(phi), 1)
    with mp.workdps(80):
        points = [[mp.mpf(x) for x in point] for point in zip(y, phi, strict=True)]
        values = [float(exact(*x)) for x in points]
        slopes = [float(mp.diff(lambda t, a=a, b=b: exact(a, b * mp.exp(t)), 0)) for a, b in points]
    unknown = variable(None, phi.shape)
    logp = ppl.logp(ppl.Tweedie.dist(1.0, unknown, 1.5), y)
    for value, slope in both_ways([unknown], [logp, ppl.grad(logp.sum(), unknown)], phi):
        assert_allclose(value, values, rtol=1e-10)
        assert_allclose(slope * phi, slopes, atol=1e-8)


def test_the_tails_of_large_counts_add_up_their_masses():
    skellam, k = ppl.Skellam.dist(5000.0, 4000.0), np.arange(-9000, 11000)
    masses = ppl.logp(skellam, k).eval()
    below, above = np.logaddexp.accumulate(masses), np.logaddexp.accumulate(masses[::-1])[::-1]
    places, value = np.array([3000, 8999, 9990, 10050, 17000]), variable(None, (5,), "int64")
    tails = [ppl.logcdf(skellam, value), ppl.logccdf(skellam, value)]
    for found in both_ways([value], tails, k[places]):
        assert_allclose(found, [below[places], above[places + 1]], rtol=1e-10, atol=1e-10)


def test_a_skellam_has_slopes_where_a_mean_is_zero():
    means = variable(None, (2,))
    for formula in (ppl.logp, ppl.logcdf, ppl.logccdf):
        value = formula(ppl.Skellam.dist(*means), [0, 3]).sum()
        slope = ppl.grad(value, means)
        assert_allclose(*[evaluate([slope], {means: [2.0, x]})[0] for x in (0, 1e-9)], rtol=1e-6)


def test_the_quantiles_of_a_tweedie_begin_with_its_zeros():
    total = ppl.Tweedie.dist(1.0, 2.0, 1.5)  # 0 with probability exp(-1)
    quantiles = ppl.icdf(total, [0, 0.36, 0.37, 1]).eval()
    assert quantiles[[0, 1, 3]].tolist() == [0, 0, np.inf] and 0 < quantiles[2] < 0.01


def test_a_falling_hazard_spares_some_for_ever():
    life = ppl.Gompertz.dist(0.3, -0.4)
    draws = ppl.draw(ppl.Truncated.dist(life, lower=1), 5000, random_seed=1)
    assert np.isinf(draws).mean() == pytest.approx(np.exp(-0.75 * np.exp(-0.4)), abs=0.03)
    assert np.isinf(ppl.icdf(life, [0.52, 0.53]).eval()).tolist() == [False, True]


@pytest.mark.filterwarnings("ignore::ppl.ImputationWarning")
def test_unknowns_with_a_point_mass_are_left_to_exact_draws():
    with ppl.Model() as model:
        ppl.Tweedie("total", ppl.HalfNormal("mu"), 1, 1.5, observed=[0, 2, np.nan])
        ppl.Gompertz("may_be_spared", 1, ppl.Normal("either"))
        ppl.Gompertz("is_not", 1, 2 * ppl.HalfNormal("rising", shape=2)[0])
    assert drawn_afterwards(model.lowered) == {"total_unobserved", "may_be_spared"}


@pytest.mark.parametrize("xi", [-0.4, 0.0, 1e-9, 0.4])
def test_the_coordinates_of_unknown_extremes_do_not_depend_on_their_shape(xi):
    for family, law in ((ppl.GenExtreme, stats.gumbel_r), (ppl.GenPareto, stats.logistic)):
        with ppl.Model() as model:
            family("x", 1, 2, ppl.Flat("xi"), shape=3)
        lowered, points = model.lowered.for_sampling, np.array([-2.0, 0.3, 5])
        given = {lowered.values["xi"]: xi, lowered.values["x"]: points}
        assert_allclose(sum(evaluate(lowered.all_terms(["x"]), given)), law.logpdf(points))


@pytest.mark.pymc
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_bridge_knows_the_families_of_pymc_extras_by_their_module():
    """These stand in for its classes, since it needs another version of PyMC."""
    pm = pytest.importorskip("pymc")
    from pytensor.tensor.random.op import RandomVariable

    module = "pymc_extras.distributions"
    fields = {"__module__": module, "name": "x", "signature": "(),(),()->()", "dtype": "float64"}
    maxima = type("GenExtremeRV", (RandomVariable,), fields)()

    def differences(name, home):
        def logp(value, a, b):
            return pm.logp(pm.Poisson.dist(a + b), value)

        def dist(a, b, size):
            return pm.Poisson.dist(a, size=size) - pm.Poisson.dist(b, size=size)

        logp.__module__, logp.__qualname__ = home, "Skellam.skellam_logp"
        pm.CustomDist(name, 2.0, 1.0, dist=dist, logp=logp, class_name="Skellam", observed=[1])

    with pm.Model() as source:
        source.register_rv(maxima(0.0, 1.0, pm.Flat("xi")), "y", observed=np.array(0.5))
        differences("theirs", module), differences("own", __name__)
    model = ppl.from_pymc(source, check=False)
    found = [type(distribution_of(model[name])) for name in ("y", "theirs", "own")]
    assert found == [ppl.GenExtreme, ppl.Skellam, ppl.CustomDist]
    assert [np.isfinite(model.point_logps({"xi": x})["y"]) for x in (0.9, 1.1)] == [True, False]
