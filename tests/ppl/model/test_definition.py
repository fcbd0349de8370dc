import threading

import numpy as np
import pytest
from scipy import stats

import ppl
from tests.support.fits import regression


def test_the_views_of_a_model():
    model = regression()
    assert [x.name for x in model.free_RVs] == ["a", "b", "sigma"]
    assert [x.name for x in model.value_vars] == ["a", "b", "sigma_log__"]
    assert model.observed_RVs == [model["y"]] == [model.y]
    assert list(model.named_vars) == ["x", "group", "a", "b", "sigma", "mu", "y"]
    assert model.coords["site"] == ("north", "south")
    assert model.named_vars_to_dims["a"] == ("site",)
    assert "mu" in model and "nu" not in model
    with pytest.raises(KeyError, match="did you mean 'sigma'"):
        model["sigm"]


def test_nested_models_prefix_names_and_share_dimensions():
    with ppl.Model("outer", coords={"site": range(3)}) as outer:
        ppl.Normal("x")
        with ppl.Model("inner") as inner:
            x = ppl.Normal("x", dims="site")
        with ppl.Model(model=None) as apart:
            ppl.Normal("x")
    assert list(outer.named_vars) == ["outer::x", "outer::inner::x"]
    assert inner["x"] is x is outer["inner::x"]
    assert list(apart.named_vars) == ["x"]
    assert outer.initial_point()["outer::inner::x"].shape == (3,)


def test_a_context_belongs_to_its_thread():
    seen = []
    with ppl.Model():
        thread = threading.Thread(target=lambda: seen.append(ppl.Model.get_context(False)))
        thread.start()
        thread.join()
    assert seen == [None]
    with pytest.raises(TypeError, match="'x'.*no model context"):
        ppl.Normal("x")


MISTAKES = [
    (lambda a: ppl.Normal("a"), "'a'.*already exists.*test_definition.py"),
    (lambda a: ppl.Normal(0, 1), "needs a name"),
    (lambda a: ppl.Normal("site"), "'site'.*dimension"),
    (lambda a: ppl.Normal("draw"), "cannot be named 'draw'"),
    (lambda a: ppl.Normal("a/b"), "'/'"),
    (lambda a: ppl.Normal("y", sd=1), "'y'.*use `sigma`"),
    (lambda a: ppl.Normal("y", 0, [1, -2]), "'y'.*`sigma` must be above 0, not -2 in row 1"),
    (lambda a: ppl.Normal("y", a, np.ones(3)), r"'y'.*'a' has shape \(2,\).*\(3,\)"),
    (lambda a: ppl.Normal("y", a, shape=3), r"'y'.*\(2,\).*\(3,\)"),
    (lambda a: ppl.Normal("y", shape=-1), "'y'.*negative"),
    (lambda a: ppl.Normal("y", shape=2.5), "'y'.*whole number"),
    (lambda a: ppl.Normal("y", shape=2, size=2), "'y'.*not both"),
    (lambda a: ppl.Normal("y", dims="cite"), "'y'.*no dimension 'cite'"),
    (lambda a: ppl.Normal("y", a, dims="year"), r"'y'.*\(2,\).*\(5,\)"),
    (lambda a: ppl.Normal("y", dims="site", observed=[1, 2, 3]), r"'y'.*\(2,\).*\(3,\)"),
    (lambda a: ppl.Normal("y", np.zeros(5), observed=np.ones((5, 1))), r"'y'.*\(5,\).*\(5, 1\)"),
    (lambda a: ppl.Normal("y", a[:, None], observed=np.ones(2)), r"'y'.*\(2, 1\).*\(2,\)"),
    (lambda a: ppl.Normal("y", a, shape=(2, 2), observed=[1, 2]), r"'y'.*\(2, 2\).*\(2,\)"),
    (lambda a: ppl.Normal("y", observed=a), "'y'.*depends on 'a'"),
    (lambda a: ppl.Normal("y", observed=[1, np.inf]), "'y'.*inf in row 1"),
    (lambda a: ppl.Normal("y", observed=["1", "x"]), "'y'.*string"),
    (lambda a: ppl.Normal("y", shape=2, initval=[1, 2, 3]), r"'y'.*\(2,\).*\(3,\)"),
    (lambda a: ppl.Gamma("y", 2, 1, observed=[1, 2, -3.5]), "'y'.*-3.5 in row 2"),
    (lambda a: ppl.Uniform("y", 0, 5 + a[0], observed=[1, -1]), "'y'.*-1 in row 1"),
    (lambda a: ppl.Poisson("y", 3, observed=[2.7]), "'y'.*2.7 in row 0"),
    (lambda a: ppl.Deterministic("d", 2 * a, dims="year"), "'d'.*'year' has length 5"),
    (lambda a: ppl.Data("x", [1.0], dims="site"), "'x'.*'site' has length 2"),
    (lambda a: a[np.array([0, 2])], "2.*'a'|'a'.*2"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES)
def test_a_mistake_raises_at_once_and_leaves_the_model_as_it_was(mistake, message):
    with ppl.Model(coords={"site": ["n", "s"], "year": range(5)}) as model:
        a = ppl.Normal("a", dims="site")
        with pytest.raises((ValueError, TypeError, IndexError), match=message):
            mistake(a)
    assert list(model.named_vars) == ["a"]


def test_a_variable_of_another_model_is_named():
    with ppl.Model():
        stranger = ppl.Normal("stranger")
    with ppl.Model() as model:
        ppl.Normal("x", stranger)
    with pytest.raises(ValueError, match="'x'.*test_definition.py.*'stranger'"):
        model.compile_logp()


@pytest.fixture(scope="module")
def small():
    with ppl.Model() as model:
        mu = ppl.Normal("mu", 1, 2)
        sigma = ppl.HalfNormal("sigma", 3, initval=0.5)
        ppl.Normal("y", mu, sigma, observed=[0.5, 2.5])
        ppl.Potential("pull", -(mu**2))
    return model


def test_the_log_density_and_its_gradient(small):
    def expected(mu, log_sigma):
        sigma = np.exp(log_sigma)
        prior = stats.norm(1, 2).logpdf(mu) + stats.halfnorm(0, 3).logpdf(sigma)
        return prior + stats.norm(mu, sigma).logpdf([0.5, 2.5]).sum() - mu**2 + log_sigma

    point, logp = {"mu": 0.3, "sigma_log__": 0.2}, small.compile_logp()
    assert logp(point) == pytest.approx(expected(0.3, 0.2))
    assert logp({"mu": 0.3, "sigma": np.exp(0.2)}) == pytest.approx(expected(0.3, 0.2))
    assert logp({"mu": 0.3, "sigma": -1.0}) == -np.inf
    assert small.compile_logp(jacobian=False)(point) == pytest.approx(expected(0.3, 0.2) - 0.2)
    assert sum(small.point_logps(point, round_vals=12).values()) == pytest.approx(logp(point))
    (rows,) = small.compile_logp(small["y"], sum=False)(point)
    np.testing.assert_allclose(rows, stats.norm(0.3, np.exp(0.2)).logpdf([0.5, 2.5]))
    with pytest.raises(KeyError, match="'sigma'"):
        logp({"mu": 0.3})

    slopes = [
        (expected(*[0.3, 0.2] + h) - expected(*[0.3, 0.2] - h)) / 2e-6 for h in 1e-6 * np.eye(2)
    ]
    np.testing.assert_allclose(small.compile_dlogp()(point), slopes, rtol=1e-6)
    np.testing.assert_allclose(small.compile_dlogp([small["sigma"]])(point), slopes[1:], rtol=1e-6)


def test_initial_points(small):
    assert small.initial_point() == {"mu": 1, "sigma_log__": pytest.approx(np.log(0.5))}
    with ppl.Model() as model:
        centre = ppl.Normal("centre", initval=100)
        ppl.Normal("follower", centre)
        ppl.Normal("drawn", centre, initval="prior")
    point = model.initial_point(random_seed=1)
    assert point["follower"] == 100 and 0 < abs(point["drawn"] - 100) < 6
    assert point == model.initial_point(1) != model.initial_point(2)
    with model:
        ppl.HalfNormal("scale", initval=-1)
    with pytest.raises(ValueError, match="'scale'.*inside its support"):
        model.initial_point()


def test_source_holds_no_name_and_no_data():
    def source(name, seed):
        with ppl.Model() as model:
            y = np.random.default_rng(seed).normal(size=100 + seed)
            ppl.StudentT("y", nu=4, mu=ppl.Normal(name), observed=y)
        return model.kernel_source()

    assert source("mu", 1) == source('"; #include <x> \\', 2)


def test_a_long_chain_of_variables_needs_no_recursion():
    import cloudpickle

    with ppl.Model() as model:
        x = 1.0
        for step in range(1100):
            x = ppl.Normal(f"x{step}", x, 1e-3)
    copy = cloudpickle.loads(cloudpickle.dumps(model))
    assert copy.initial_point()["x1099"] == 1
    assert ppl.draw(copy["x1099"], random_seed=1) == pytest.approx(1, abs=0.2)
