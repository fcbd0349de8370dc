import numpy as np
import pytest

import ppl

pytestmark = [pytest.mark.pymc, pytest.mark.filterwarnings("ignore:.*missing")]


def build(pm):
    tr = pm.distributions.transforms
    with pm.Model("m", coords={"k": range(3)}) as model:
        top = pm.HalfNormal("top", 2, default_transform=tr.log_exp_m1)
        inner = pm.Uniform("inner", -1, top, dims="k")
        weights = pm.Dirichlet("weights", np.arange(1.0, 7).reshape(2, 3))
        cuts = pm.Normal("cuts", dims="k", transform=tr.ordered, initval=[-1, 0, 1])
        scales = pm.Gamma("scales", 2, 1, dims="k", transform=tr.ordered, initval=[1, 2, 3])
        pm.Normal("steps", dims="k", transform=tr.Ordered(positive=True), initval=[1, 2, 3])
        pm.VonMises("angle", 0, 2)
        y = pm.LogNormal("y", inner + cuts, scales, observed=np.array([0.5, np.nan, 2]), dims="k")
        pm.Potential("pull", -(weights @ y))
    return model


def test_names_starts_densities_and_gradients_are_pymcs():
    pymc = pytest.importorskip("pymc")
    ours, theirs = build(ppl), build(pymc)
    assert set(ours.named_vars) == set(theirs.named_vars)
    start, expected = ours.initial_point(), theirs.initial_point()
    assert list(start) == list(expected)
    for name, value in start.items():
        np.testing.assert_allclose(value, expected[name], atol=1e-12)

    rng = np.random.default_rng(0)
    point = {name: x + rng.uniform(-0.5, 0.5, x.shape) for name, x in start.items()}
    for function in ("compile_logp", "compile_dlogp"):
        reference = getattr(theirs, function)(mode="FAST_COMPILE")(point)
        np.testing.assert_allclose(getattr(ours, function)()(point), reference, rtol=1e-7)
