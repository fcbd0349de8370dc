import copy

import cloudpickle
import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.model.fgraph import clone_model
from ppl.model.transform import (
    change_value_transforms,
    freeze_dims_and_data,
    remove_value_transforms,
)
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
    with pytest.raises(TypeError, match="'t'.*random variable"):
        ppl.observe(ppl.do(causal, {"t": 1}), {"t": np.ones(3)})


def test_a_transform_follows_a_bound_into_the_new_model():
    with ppl.Model() as model:
        low = ppl.Normal("low")
        ppl.Flat("x", transform=ppl.distributions.transforms.Interval(low, None), initval=9)
    assert ppl.do(model, {"low": 8}).initial_point() == {"x_interval__": 0}


COPIES = [
    ppl.Model.copy,
    copy.copy,
    copy.deepcopy,
    lambda m: cloudpickle.loads(cloudpickle.dumps(m)),
    lambda m: cloudpickle.loads(cloudpickle.dumps(m.copy())),
    clone_model,
    freeze_dims_and_data,
    lambda m: ppl.do(m, {}),
    lambda m: ppl.observe(m, {}).copy(),
]


@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_has_the_same_density_and_its_own_data(copy):
    model = regression()
    logps = model.point_logps()
    other = copy(model)
    assert other.point_logps() == logps
    ppl.set_data({"x": [1.0], "group": [0]}, other, coords={"row": ["new"]})
    assert ppl.draw(other["y"]).shape == (1,)
    assert ppl.draw(model["y"]).shape == (30,) and len(model.coords["row"]) == 30


@pytest.mark.parametrize("copy", COPIES)
def test_bounds_starts_and_closures_follow_the_data_of_a_copy(copy):
    with ppl.Model() as model:
        low = ppl.Data("low", 1.0)
        above = ppl.distributions.transforms.Interval(low, None)
        x = ppl.Flat("x", transform=above, initval=2 * low)
        ppl.CustomDist("y", logp=lambda value: -value * low, observed=3.0)
        model.set_initval(ppl.Normal("z", shape=2), [x, ppl.Deterministic("late", low + 1)])
    other = copy(model)
    ppl.set_data({"low": 5.0}, other)
    other.add_coord("new", ["a"])
    for each, low in [(model, 1), (other, 5)]:
        point = each.initial_point()
        assert point["x_interval__"] == pytest.approx(np.log(low))
        assert point["z"] == pytest.approx([2 * low, low + 1])
        assert each.point_logps()["y"] == -3 * low
    other.set_initval("z", [0, 0])
    assert model.initial_point()["z"] == pytest.approx([2, 2]) and not model.coords


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_keeps_its_class_and_attributes(duplicate):
    class Line(ppl.Model):
        def __init__(self):
            super().__init__()
            self.input, self.title = ppl.Data("x", [1.0]), "line"

    model = Line()
    other = duplicate(model)
    other.input.set_value([2.0])
    assert type(other) is Line and other.title == "line"
    assert (model["x"].eval(), other["x"].eval()) == ([1], [2])


def test_do_shifts_a_variable_by_an_expression_in_itself():
    with ppl.Model() as model:
        x = ppl.Normal("x", ppl.Data("centre", 0.0))
        ppl.Deterministic("y", x + 1)
    with pytest.warns(UserWarning, match="'do_x'"):
        shifted = ppl.do(model, {x: x + 1})
    with pytest.warns(UserWarning, match="'do_centre'"):
        shifted = ppl.do(shifted, {"centre": shifted["centre"] + 100})
    assert [v.name for v in shifted.free_RVs] == ["x"]
    own, moved, y = ppl.draw([shifted[name] for name in ("x", "do_x", "y")], 5, random_seed=1)
    np.testing.assert_allclose([moved, y], [own + 1, own + 2])
    np.testing.assert_allclose(own, 100, atol=6)


def test_observe_a_function_of_a_dist():
    with ppl.Model() as model:
        raw = ppl.Normal.dist(ppl.Normal("mu"), shape=3)
        ppl.Deterministic("y", ppl.math.clip(ppl.Deterministic("raw", raw), -1, 1))
    observed = ppl.observe(model, {"y": [0.3, 1, -1]})
    normal = stats.norm(0.2)
    right = normal.logpdf(0.3) + normal.logsf(1) + normal.logcdf(-1)
    assert observed.point_logps({"mu": 0.2}, 12)["y"] == pytest.approx(right)
    assert list(observed.named_vars) == ["mu", "y"]
    with model:
        ppl.Normal("other", raw)
    with pytest.raises(NotImplementedError, match="'y'.*do not decide.*'other'"):
        ppl.observe(model, {"y": [0.3, 1, -1]})


@pytest.mark.parametrize("named", [True, False])
def test_observe_a_deterministic_solves_for_its_noise(named):
    with ppl.Model() as model:
        mu, sigma = ppl.Normal("mu"), ppl.HalfNormal("sigma")
        noise = ppl.Normal("noise", shape=2) if named else ppl.Normal.dist(shape=2)
        ppl.Normal("echo", noise, observed=[0.0, 0.0])
        ppl.Deterministic("y", ppl.math.exp(ppl.Deterministic("log_y", mu + sigma * noise)))
    y = np.array([0.5, 4.0])
    observed = ppl.observe(model, {"y": y})
    logps = observed.point_logps({"mu": 0.2, "sigma": 3.0}, 12)
    assert set(logps) == {"mu", "sigma", "echo", "y"}
    assert logps["y"] == pytest.approx(stats.lognorm(3, scale=np.exp(0.2)).logpdf(y).sum())
    assert logps["echo"] == pytest.approx(stats.norm.logpdf((np.log(y) - 0.2) / 3).sum())


def test_observe_a_running_sum_and_refuse_a_total():
    with ppl.Model() as model:
        steps = ppl.Normal("steps", shape=3)
        ppl.Deterministic("path", steps.cumsum())
        ppl.Deterministic("total", steps.sum())
    observed = ppl.observe(model, {"path": [1.0, 3.0, 2.0]})
    right = stats.norm.logpdf([1, 2, -1]).sum()
    assert observed.point_logps(round_vals=12) == pytest.approx({"path": right})
    assert observed.compile_fn(observed["steps"])({}).tolist() == [1, 2, -1]
    with pytest.raises(NotImplementedError, match="'total'.*`sum`"):
        ppl.observe(model, {"total": 1.0})


def test_observe_overlooks_no_point_mass():
    with ppl.Model() as model:
        x, floor = ppl.Normal("x"), ppl.Normal("floor")
        ppl.Deterministic("total", x + ppl.Poisson("count", 2))
        ppl.Deterministic("larger", ppl.math.maximum(x, floor))
        ppl.Deterministic("spike", x * ppl.Bernoulli("on", 0.5))
    logps = ppl.observe(model, {"total": 3.5}).point_logps({"floor": 0, "count": 3, "on": 1}, 12)
    assert logps["total"] == pytest.approx(stats.norm.logpdf(0.5))
    for name in ("larger", "spike"):
        with pytest.raises(NotImplementedError, match=f"'{name}'.*can be observed only"):
            ppl.observe(model, {name: 0.0})


def test_other_value_transforms_keep_the_model():
    transforms = ppl.distributions.transforms
    with ppl.Model() as model:
        ppl.Beta("p", 2, 3, default_transform=None)
        ppl.HalfNormal("x", shape=2, transform=transforms.ordered)
        ppl.Dirichlet("w", [1, 2, 3])
    changed = change_value_transforms(model, {"p": transforms.logodds, model["x"]: transforms.log})
    assert list(changed.initial_point()) == ["p_logodds__", "x_log__", "w_simplex__"]
    point = {"p": 0.2, "x": [0.5, 2.0], "w": [0.2, 0.3, 0.5]}
    p, x = stats.beta(2, 3).logpdf(0.2), stats.halfnorm.logpdf(point["x"]).sum()
    assert changed.point_logps(point, 12)["p"] == pytest.approx(p + np.log(0.16))

    plain = remove_value_transforms(changed)
    assert list(plain.initial_point()) == ["p", "x", "w"]
    w = stats.dirichlet([1, 2, 3]).logpdf(point["w"])
    assert plain.point_logps(point, 12) == pytest.approx({"p": p, "x": x, "w": w})
    assert (np.diff(ppl.draw(plain["x"], 50, random_seed=1)) > 0).all()
    with pytest.raises(ValueError, match="expected free"):
        change_value_transforms(ppl.observe(model, {"p": 0.5}), {"p": None})
