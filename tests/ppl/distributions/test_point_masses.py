"""At a value where some component of a mixture has mass, only masses count."""

import numpy as np
import pytest
from scipy import stats

import ppl as pm

NORMAL, GAMMA = stats.norm(0.5, 2), stats.gamma(2)
CASES = {
    "spike": (lambda: pm.DiracDelta.dist(0.0), {0.0: 1}, lambda x: 0),
    "whole spike": (lambda: pm.DiracDelta.dist(0), {0.0: 1}, lambda x: 0),
    "counts": (lambda: pm.Bernoulli.dist(0.4), {0.0: 0.6, 1.0: 0.4}, lambda x: 0),
    "hurdle": (lambda: pm.HurdleGamma.dist(0.8, 2, 1), {0.0: 0.2}, lambda x: 0.8 * GAMMA.pdf(x)),
    "censored": (
        lambda: pm.Censored.dist(pm.Gamma.dist(2, 1), lower=0, upper=1),
        {1.0: GAMMA.sf(1)},
        lambda x: GAMMA.pdf(x) * (x < 1),
    ),
    "nested": (
        lambda: pm.Mixture.dist([0.5, 0.5], [pm.DiracDelta.dist(1.0), pm.Gamma.dist(2, 1)]),
        {1.0: 0.5},
        lambda x: 0.5 * GAMMA.pdf(x),
    ),
    "shifted": (
        lambda: pm.CustomDist.dist(dist=lambda size: 1 + pm.HurdleGamma.dist(0.8, 2, 1, size=size)),
        {1.0: 0.2},
        lambda x: 0.8 * GAMMA.pdf(x - 1),
    ),
}


@pytest.mark.parametrize("component, masses, density", CASES.values(), ids=CASES)
def test_a_mass_beside_a_density(component, masses, density):
    values = [-1.0, 0.0, 0.5, 1.0, 2.5]
    expected = [
        0.3 * masses[x] if x in masses else 0.3 * density(x) + 0.7 * NORMAL.pdf(x) for x in values
    ]
    mixture = pm.Mixture.dist([0.3, 0.7], [component(), pm.Normal.dist(0.5, 2)])
    np.testing.assert_allclose(np.exp(pm.logp(mixture, values).eval()), expected)


def test_components_along_an_axis_with_masses_in_different_places():
    parts = pm.Censored.dist(pm.Normal.dist(0.5, 2, shape=2), upper=[1.0, 2.0])
    found = pm.logp(pm.Mixture.dist([0.3, 0.7], parts), [0.0, 1.0, 1.5, 2.0]).eval()
    expected = [NORMAL.pdf(0), 0.3 * NORMAL.sf(1), 0.7 * NORMAL.pdf(1.5), 0.7 * NORMAL.sf(2)]
    np.testing.assert_allclose(np.exp(found), expected)


def test_the_weight_of_a_spike_is_its_share_of_the_rows():
    with pm.Model() as model:
        w = pm.Uniform("w")
        parts = [pm.DiracDelta.dist(0.0), pm.HalfNormal.dist(0.1)]
        pm.Mixture("y", [w, 1 - w], parts, observed=[0, 0, 0, 0.1, 0.2])
    logp = model.compile_logp(jacobian=False)
    assert logp({"w": 0.6}) - logp({"w": 0.2}) == pytest.approx(np.log(3**3 * 0.5**2))
