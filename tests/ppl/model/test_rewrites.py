import cloudpickle
import numpy as np
import pytest
from scipy import stats

import ppl
from tests.support.fits import posterior_of, regression


@pytest.fixture
def causal():
    with ppl.Model(coords={"row": range(3)}) as model:
        c = ppl.Normal("c", dims="row")
        t = ppl.Normal("t", c, dims="row")
        mu = ppl.Deterministic("mu", 2 * t + c, dims="row")
        ppl.Truncated("y", ppl.Normal.dist(mu, 0.001), lower=-100, dims="row")
    return model


def test_do_cuts_a_variable_from_its_parents(causal):
    treated = ppl.do(causal, {"t": 5})
    assert [x.name for x in treated.free_RVs] == ["c", "y"]
    c, y = ppl.draw([treated["c"], treated["y"]], 10, random_seed=1)
    np.testing.assert_allclose(y, 10 + c, atol=0.01)
    ppl.set_data({"t": [1, 2, 3]}, treated)
    np.testing.assert_allclose(ppl.draw(treated["y"] - treated["c"]), [2, 4, 6], atol=0.01)
    assert [x.name for x in causal.free_RVs] == ["c", "t", "y"]


def test_do_takes_expressions_and_refuses_circles(causal):
    with causal:
        late = ppl.Normal("late")
    changed = ppl.do(causal, {causal["mu"]: 3 * late, "c": late + 1})
    np.testing.assert_allclose(ppl.draw(changed["y"] - 3 * changed["c"]), -3, atol=0.01)
    with pytest.raises(ValueError, match="depends on it"):
        ppl.do(causal, {"t": causal["y"]})
    with pytest.raises(ValueError, match=r"'t'.*\(3,\).*\(2,\)"):
        ppl.do(causal, {"t": [1, 2]})


def test_do_recomputes_deterministics_that_a_posterior_holds(causal):
    posterior = posterior_of(c=np.ones((2, 3)), t=np.zeros((2, 3)), mu=np.ones((2, 3)))
    result = ppl.sample_posterior_predictive(posterior, ppl.do(causal, {"t": 5}), var_names=["y"])
    np.testing.assert_allclose(result.posterior_predictive["y"], 11, atol=0.01)


def test_observe_and_prune(causal):
    observed = ppl.observe(causal, {"t": [1.0, 2.0, 3.0]})
    assert observed.observed_RVs == [observed["t"]] and causal.observed_RVs == []
    assert observed.point_logps(round_vals=9)["t"] == pytest.approx(
        stats.norm.logpdf([1, 2, 3]).sum()
    )
    assert list(ppl.do(observed, {"c": 0}, prune_vars=True).named_vars) == ["c", "t"]
    with pytest.raises(ValueError, match=r"'t'.*\(3,\).*\(2,\)"):
        ppl.observe(causal, {"t": [1.0, 2.0]})
    with pytest.raises(TypeError, match="'mu'.*random variable"):
        ppl.observe(causal, {"mu": np.ones(3)})


def test_a_transform_follows_a_bound_into_the_new_model():
    with ppl.Model() as model:
        low = ppl.Normal("low")
        ppl.Flat("x", transform=ppl.distributions.transforms.Interval(low, None), initval=9)
    assert ppl.do(model, {"low": 8}).initial_point() == {"x_interval__": 0}


@pytest.mark.parametrize(
    "copy", [ppl.Model.copy, lambda m: cloudpickle.loads(cloudpickle.dumps(m))]
)
def test_a_copy_has_the_same_density_and_its_own_data(copy):
    model = regression()
    logps = model.point_logps()
    other = copy(model)
    assert other.point_logps() == logps
    ppl.set_data({"x": [1.0], "group": [0]}, other, coords={"row": ["new"]})
    assert ppl.draw(other["y"]).shape == (1,)
    assert ppl.draw(model["y"]).shape == (30,) and len(model.coords["row"]) == 30
