"""What a PyMC model holds comes through: variables, transforms, data, dims and starts."""

import json

import numpy as np
import pytest
from scipy import stats

import ppl
from tests.support.bridge import assert_translates, family_of, has_callback
from tests.support.densities import evaluated_logp
from tests.support.gallery import MODELS
from tests.support.gallery.record import RECORD, points

pytestmark = [pytest.mark.pymc, pytest.mark.filterwarnings("ignore")]

RECORDED = json.loads(RECORD.read_text("utf-8"))
Y = np.array([0.3, 1.2, 0.8, 2.1, 0.5])
QUIET = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 1}


@pytest.mark.parametrize("name", MODELS)
def test_the_gallery_has_the_installed_pymcs_density_and_needs_no_callback(pm, pt, name):
    """The bridge checks it against PyMC, and the record holds ppl's own models to the same."""
    if pm.__version__.startswith("5."):
        pytest.skip("the gallery is written for PyMC 6")
    model, answers = ppl.from_pymc(MODELS[name](pm, pt)), RECORDED[name]
    densities = [evaluated_logp(model, point) for point in points(answers["shapes"])]
    np.testing.assert_allclose(densities, answers["logp"], rtol=1e-7)
    assert sorted(x.name for x in model.deterministics) == answers["deterministics"]
    assert not has_callback(model)


@pytest.mark.parametrize("name", ["rat_tumours", "negative_binomial_regression", "spline"])
def test_a_translation_compiles_to_the_kernel_of_the_model_written_for_ppl(pm, pt, name):
    translated = ppl.from_pymc(MODELS[name](pm, pt), check=False)
    assert translated.kernel_source() == MODELS[name](ppl, ppl.math).kernel_source()


def test_data_dims_and_initial_values_come_through(pm):
    with pm.Model("site", coords={"arm": ["low", "high"]}) as source:
        arm = pm.Data("arm_of", [0, 1, 1, 0, 1], dims="row")
        effect = pm.Normal("effect", initval=[1.0, 2.0], dims="arm")
        scale = pm.HalfNormal("scale", initval=effect[1] + 1)
        pm.Normal("noise", initval="prior", shape=3, dims="made_here")
        pm.Normal("more", shape=2, dims="arms")
        mean = pm.Deterministic("mean", effect[arm], dims="row")
        pm.Normal("y", mean, scale, observed=Y, dims="row")
        pm.Potential("penalty", -(effect**2), dims="arm")
    model = assert_translates(source)
    assert model.named_vars_to_dims == {k: tuple(x) for k, x in source.named_vars_to_dims.items()}
    assert list(model.coords["arm"]) == ["low", "high"]
    start = model.initial_point(1)
    assert start["site::effect"].tolist() == [1, 2]
    assert start["site::scale_log__"] == pytest.approx(np.log(3))
    assert start["site::noise"].all()
    model.set_data("arm_of", [1, 1])
    assert ppl.draw(model["y"]).shape == (2,)


def test_sample_takes_a_pymc_model_and_follows_its_data(pm):
    with pm.Model() as source:
        x, y = pm.Data("x", np.ones(5)), pm.Data("y", Y)
        slope = pm.Normal("slope", 0, 100)
        pm.Normal("seen", slope * x, 0.01, observed=y, shape=x.shape)
        first = ppl.sample(200, initvals={slope: 1.0}, **QUIET)
        pm.set_data({"x": np.ones(3), "y": [4.0, 5.0, 6.0]})
    second = ppl.sample(200, model=source, **QUIET)
    assert first.posterior["slope"].mean() == pytest.approx(Y.mean(), abs=0.002)
    assert second.posterior["slope"].mean() == pytest.approx(5, abs=0.002)
    pm.set_data({"x": [2.0, 3.0]}, model=source)
    predicted = ppl.sample_posterior_predictive(second, source, progressbar=False)
    means = predicted.posterior_predictive["seen"].mean(["chain", "draw"])
    np.testing.assert_allclose(means, [10, 15], atol=0.01)


def test_a_variable_of_ppls_cannot_join_a_pymc_model(pm):
    with pm.Model(), pytest.raises(TypeError, match="no model context"):
        ppl.Normal("x")
    with pytest.raises(TypeError, match="expected a pymc.Model, not Model"):
        ppl.from_pymc(ppl.Model())


def test_families_come_back_in_the_form_that_was_written(pm, pt):
    with pm.Model() as source:
        eta, psi = pm.Normal("eta"), pm.Beta("psi", 2.0, 2.0)
        chance = pt.sigmoid(eta)
        chance = pt.switch(pt.eq(chance, 1), 1 - 1e-16, chance)
        pm.Bernoulli("nudged", chance, observed=0)
        pm.ZeroInflatedPoisson("inflated", psi, pt.exp(eta), observed=[0, 3])
        pm.HurdleGamma("hurdle", psi, 2.0, pt.exp(eta), observed=[0, 3.0])
        pm.HurdleNegativeBinomial("counts", psi, pt.exp(eta), 2.0, observed=[0, 3])
        mean, shape = pt.exp(eta + np.arange(2)), pm.HalfNormal("shape")
        pm.Gamma("by_mean", mu=mean, sigma=mean / shape**0.5, observed=[1.0, 2.0])
        pm.OrderedLogistic("grade", eta, np.array([-1.0, 1.0]), observed=1)
        pm.MvNormal("vector", eta, chol=pt.diag(pt.stack([psi, 1.0])), observed=[0.0, 1.0])
        pm.CustomDist("derived", eta, dist=lambda m, size: m + pm.Laplace.dist(0, 1, size=size))
    model = ppl.from_pymc(source)
    found = [family_of(model, name) for name in ("inflated", "hurdle", "counts")]
    assert found == ["ZeroInflatedPoisson", "HurdleGamma", "HurdleNegativeBinomial"]
    assert "chol" in model.entry("vector").distribution.params
    assert family_of(model, "derived") != "CustomDist"
    assert model.entry("by_mean").distribution.params["alpha"] is model["shape"]
    far = model.compile_logp(["nudged", "grade"], sum=False)(model.initial_point() | {"eta": 100.0})
    np.testing.assert_allclose(far, [-100, np.log(np.exp(-99) - np.exp(-101))])
    fixed = ppl.do(model, {"grade_probs": np.array([0.2, 0.3, 0.5])})
    assert fixed.point_logps(round_vals=9)["grade"] == pytest.approx(np.log(0.3))


def test_a_family_that_ppl_lacks_has_pymcs_density_cdf_and_draws(pm, pt):
    def rayleigh(name, scale, **options):
        make = pm.CustomDist.dist if name is None else lambda *a, **k: pm.CustomDist(name, *a, **k)
        return make(
            scale,
            logp=lambda x, s: pt.log(x / s**2) - x**2 / (2 * s**2),
            logcdf=lambda x, s, **_: pt.log1mexp(-(x**2) / (2 * s**2)),
            random=lambda s, rng, size: rng.rayleigh(s, size),
            support_point=lambda rv, size, s: pt.full_like(rv, s),
            **options,
        )

    with pm.Model() as source:
        scale = rayleigh("scale", pm.Data("prior", 2.0), transform=pm.distributions.transforms.log)
        rayleigh("plain", scale, observed=Y)
        pm.Censored("censored", rayleigh(None, scale), None, 1.0, observed=np.minimum(Y, 1))
        pm.Mixture("mixed", [0.3, 0.7], [rayleigh(None, scale), pm.Gamma.dist(2, 1)], observed=Y)
        pm.Normal("weighted", scale, observed=Y, total_size=50)
    model = assert_translates(source)
    assert family_of(model, "censored") == "Censored"
    assert model.initial_point()["scale_log__"] == pytest.approx(np.log(2))
    draws = ppl.draw(model["scale"], 500, random_seed=1)
    assert stats.kstest(draws, stats.rayleigh(scale=2).cdf).pvalue > 1e-3


def test_a_family_that_ppl_lacks_predicts_new_rows(pm):
    with pm.Model() as source:
        x = pm.Data("x", Y)
        functions = {"logp": lambda y, m: -abs(y - m), "random": lambda m, rng, size: m + 1}
        pm.CustomDist("y", x + pm.Normal("a", 0, 1e-9), **functions, shape=x.shape, observed=Y)
        pm.set_data({"x": [1.0, 2.0]})
    drawn = ppl.sample_prior_predictive(1, source, return_inferencedata=False)
    np.testing.assert_allclose(drawn["y"], [[2, 3]])


def test_missing_values_of_a_vector_are_drawn_together_with_those_seen(pm):
    rows = np.ma.masked_invalid([[0.2, np.nan], [1.0, 0.5], [np.nan, -1.0]])
    with pm.Model() as source:
        pm.MvNormal("y", pm.Normal("mu", shape=2), [[1, 0.8], [0.8, 1]], observed=rows)
    assert_translates(source)
    with source, ppl.patch_pymc():
        fit = pm.sample(500, idata_kwargs={"log_likelihood": True}, **QUIET)
    residuals = fit.posterior["y"].values - fit.posterior["mu"].values[:, :, None]
    assert np.var(residuals[..., 0, 1] - 0.8 * residuals[..., 0, 0]) == pytest.approx(0.36, 0.15)
    assert fit.log_likelihood["y_observed"].shape == (4, 500, 3)


def test_observations_broadcast_to_their_distribution(pm):
    with pm.Model() as source:
        mu = pm.Normal("mu", shape=(3, 1))
        pm.Normal("narrower", mu, shape=(3, 2), observed=np.ones((1, 2)))
    assert_translates(source)


def test_transforms_keep_their_value_variables(pm, pt):
    kinds = pm.distributions.transforms

    class Doubled(kinds.Transform):
        name, ndim_supp = "doubled", 0

        def forward(self, x, *_):
            return 2 * x

        def backward(self, x, *_):
            return x / 2

    with pm.Model() as source:
        low = pm.Normal("low", transform=Doubled())
        pm.Uniform("between", low, low + 2)
        pm.Gamma("sorted", 2.1, 1.0, transform=kinds.ordered, initval=[1, 2, 3], shape=3)
        pm.Normal("fenced", transform=kinds.Interval(-1.0, None))
        pm.HalfNormal("soft", default_transform=kinds.log_exp_m1, transform=Doubled())
        pm.Gamma("bare", 20.1, 1.0, default_transform=None)
        pm.VonMises("angle", 0.0, 1.0)
    model = assert_translates(source)
    assert model.lowered.for_sampling.transforms["bare"].name == "log"
    draws = ppl.sample_prior_predictive(50, model, ["sorted", "fenced"], random_seed=1).prior
    assert (np.diff(draws["sorted"]) > 0).all() and (draws["fenced"] > -1).all()


def test_variables_with_dims_keep_their_families(pm):
    pmd = pytest.importorskip("pymc.dims")
    with pm.Model(coords={"a": range(2), "b": range(3), "c": range(4)}) as source:
        scale = pmd.HalfNormal("scale", dims="b")
        x = pmd.Normal("x", pmd.Normal("mu", dims="a"), scale, dims=("c", "b", "a"))
        pmd.ZeroSumNormal("last", core_dims="b", dims=("a", "b"))
        pmd.ZeroSumNormal("first", core_dims="b", dims=("b", "a"))
        seen = pmd.Data("seen", np.ones((2, 3)), dims=("a", "b"))
        pmd.Normal("y", pmd.Deterministic("total", x.sum("c")), observed=seen, dims=("b", "a"))
        pmd.Potential("penalty", -(x**2))
    model = assert_translates(source)
    assert [family_of(model, name) for name in ("x", "last", "y")] == [
        "Normal",
        "ZeroSumNormal",
        "Normal",
    ]
    assert model.named_vars_to_dims["x"] == ("c", "b", "a")


def test_a_differential_equation_is_solved_in_the_kernel(pm):
    def rates(y, t, theta):
        return [-theta[0] * y[0], theta[0] * y[0] - y[1]]

    equation = pm.ode.DifferentialEquation(rates, np.arange(1.0, 6), n_states=2, n_theta=1)
    with pm.Model() as source:
        pm.Normal("y", equation([3.0, 0.0], [pm.HalfNormal("rate")])[:, 1], observed=Y)
    assert_translates(source, rtol=1e-6)


def test_a_graph_with_a_density_of_its_own_is_not_inlined(pm, pt):
    from pymc.logprob.abstract import MeasurableOp, _logprob
    from pytensor.compile.builders import OpFromGraph

    class Marginal(OpFromGraph, MeasurableOp):
        pass

    @_logprob.register(Marginal)
    def _(op, values, mu, *rngs, **kwargs):
        return pm.logp(pm.Normal.dist(mu, np.sqrt(2)), values[0])

    mu = pt.scalar()
    drawn = pm.Normal.dist(pm.Normal.dist(mu))
    rngs = list(pm.pytensorf.collect_default_updates([drawn]))
    with pm.Model() as source:
        source.register_rv(
            Marginal([mu, *rngs], [drawn])(pm.Normal("mu"), *rngs), "y", observed=1.0
        )
    assert_translates(source)


def test_a_deterministic_may_draw(pm):
    with pm.Model() as source:
        pm.Deterministic("next", pm.Normal.dist(pm.Normal("mu", 5, 0.01), 2))
    draws = ppl.sample(500, model=source, **QUIET).posterior["next"]
    assert (draws.mean(), draws.std()) == pytest.approx((5, 2), abs=0.2)


def test_what_has_no_density_is_refused_by_name(pm):
    with pm.Model() as batched:
        pm.Normal("y", pm.Normal("mu"), observed=pm.Minibatch(Y, batch_size=2), total_size=5)
    with pytest.raises(NotImplementedError, match="Minibatch"):
        ppl.from_pymc(batched)


def test_a_simulator_is_tempered_like_ppls_own(pm):
    def fit(library):
        with library.Model() as model:
            mu = library.Normal("mu")
            library.Simulator(
                "y",
                lambda rng, mu, size: rng.normal(mu, 0.1, size),
                mu,
                distance=lambda epsilon, a, b: -abs(a - b) / epsilon,
                sum_stat="mean",
                epsilon=2,
                observed=Y,
            )
        with pytest.raises(NotImplementedError, match="sample_smc"):
            ppl.sample(model=model)
        return ppl.sample_smc(500, pm.smc.kernels.MH, model=model, random_seed=1).posterior["mu"]

    np.testing.assert_allclose(fit(pm), fit(ppl))
