"""The C compiler must not change what a kernel computes."""

import numpy as np
import pytest

import ppl as pm


@pytest.mark.parametrize("choices", [3, 4])
def test_each_branch_in_a_short_loop_has_its_own_condition(choices):
    """GCC 12's vectoriser gave neighbouring loads one mask, on CPUs with AVX-512."""
    centres = np.linspace(-0.3, 0.3, choices)[:, None, None]
    with pm.Model() as model:
        z, scale = pm.Flat("z", shape=(2, 3)), pm.HalfFlat("scale", default_transform=None)
        terms = pm.logp(pm.ExGaussian.dist(centres, scale, nu=0.7), z)
        total = pm.Potential("total", pm.math.logsumexp(terms.sum((1, 2))))
    compiled, plain = model.compile_dlogp(), pm.grad(total, z)
    for values in np.random.default_rng(0).normal(0, 2, (10, 2, 3)):
        found = compiled({"z": values, "scale": 1.0})[:6]
        expected = plain.eval({z: values, scale: 1.0})
        np.testing.assert_allclose(found, expected.ravel(), rtol=1e-9, atol=1e-12)
