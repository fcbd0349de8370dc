"""What notebooks use of PyMC and PyTensor beside the modelling language."""

import numpy as np
import pytest
from scipy import stats

import ppl as pm
import ppl.math as pt
from ppl.sampling.settings import resolve_step

X = np.array([0.5, -1.0, 2.0])


def test_literal_lengths_act_like_symbolic_ones():
    x = pt.zeros((2, 3))
    rows, columns = x.shape
    assert (rows.eval(), columns.astype("float64").eval()) == (2, 3.0)
    assert x.size.eval() == x.shape.prod().eval() == np.prod(x.shape) == 6
    assert x.type.shape == (2, 3)


def test_naming_an_expression_leaves_variables_as_they_are():
    with pm.Model() as model:
        a, noise = pm.Normal("a"), pm.Normal.dist()
        twice = 2 * a
        twice.name, a.name, noise.name = "twice", "b", "noise"
        pm.Truncated("t", noise, lower=0)
    assert twice.name == "twice"
    assert [x.name for x in model.free_RVs] == ["a", "t"]
    two = pt.constant(2.0)
    two.name = "two"
    assert pt.constant(2.0).name is None


def test_every_model_follows_a_shared_value():
    shared = pm.shared(X, name="x", borrow=True)
    with pm.Model() as model:
        pm.Potential("p", (pm.Flat("a") * shared).sum())
    logp, of_copy = model.compile_logp(), model.copy().compile_logp()
    assert logp({"a": 2}) == 3
    shared.set_value([1, 4])
    assert logp({"a": 2}) == of_copy({"a": 2}) == 10
    assert shared.get_value().dtype == float


@pytest.mark.parametrize("use", ["density", "observed", "bound", "start", "outputs"])
def test_a_shared_value_is_followed_wherever_it_is_used(use):
    def figures(shared):
        value = {key: shared if key == use else 1.0 for key in ("density", "observed", "bound")}
        with pm.Model() as model:
            above = pm.distributions.transforms.Interval(-value["bound"], None)
            a = pm.Flat("a", transform=above, initval=shared if use == "start" else None)
            pm.CustomDist("c", logp=lambda x: -value["density"] * x**2, initval=1)
            pm.Normal("y", a, observed=value["observed"])
        logp, outputs = model.compile_logp(), model.compile_fn(shared if use == "outputs" else a)
        return lambda: [f(model.initial_point()) for f in (logp, outputs)]

    shared = pm.shared(2.0)
    now = figures(shared)
    before = now()
    shared.set_value(3.0)
    assert before != now() == figures(pm.shared(3.0))()


def test_a_shared_length_is_followed_without_its_values():
    shared = pm.shared(X)
    with pm.Model() as model:
        pm.Normal("a", shape=shared.shape[0])
    assert model.initial_point()["a"].shape == (3,)
    shared.set_value([1.0])
    assert model.initial_point()["a"].shape == (1,)


def test_a_shared_value_leaves_other_models_as_they_are():
    with pm.Model() as model:
        pm.Normal("a")
    lowered = model.lowered
    pm.shared(1.0).set_value(2.0)
    assert model.lowered is lowered


def test_a_refit_and_predictions_follow_a_shared_value():
    shared = pm.shared(np.full(2, 10.0))
    with pm.Model():
        pm.Deterministic("d", pm.Normal("a", shared.sum(), 0.01) + shared)
        settings = {"chains": 1, "quiet": True, "compute_convergence_checks": False}
        fit = pm.sample(20, **settings)
        shared.set_value([1.0, 2.0, 3.0])
        predicted = pm.sample_posterior_predictive(fit, var_names=["d"], progressbar=False)
        refit = pm.sample(20, **settings)
    np.testing.assert_allclose(predicted.posterior_predictive["d"][0, 0], [21, 22, 23], atol=0.1)
    np.testing.assert_allclose(refit.posterior["d"][0, 0], [7, 8, 9], atol=0.1)


def test_settings_that_change_nothing_say_so():
    pm.config.floatX = "float64"
    with pytest.warns(UserWarning, match="config.floatX"):
        pm.config.floatX = "float32"
    assert pm.config.floatX == "float64"
    with pytest.warns(UserWarning, match="check_bounds"):
        pm.Model(check_bounds=False)


def test_a_minibatch_is_all_the_rows():
    with pm.Model() as model:
        x, y = pm.Minibatch(X, 2 * X, batch_size=2)
        pm.Normal("y", pm.Flat("b") * x, observed=y, total_size=3)
        with pytest.raises(NotImplementedError, match=r"'z'.*total_size"):
            pm.Normal("z", observed=X, total_size=30)
    assert model.compile_logp()({"b": 1}) == pytest.approx(stats.norm.logpdf(X).sum())


def test_rounded_weights_are_rescaled_and_others_refused():
    with pytest.warns(UserWarning, match="rescaled"):
        one, many = pm.Categorical.dist([0.33] * 3), pm.Multinomial.dist(1, [0.33] * 3)
    assert pm.logp(one, 0).eval() == pytest.approx(-np.log(3))
    assert pm.logp(many, [1, 0, 0]).eval() == pytest.approx(-np.log(3))
    with pytest.raises(ValueError, match="sum to 1"):
        pm.Categorical.dist([0.3] * 3)


def test_a_subclass_defines_variables_in_its_initialiser():
    class Group(pm.Model):
        def __init__(self, name):
            super().__init__(name)
            pm.Normal("mean")

    assert list(Group("alone").named_vars) == ["alone::mean"]
    with pm.Model() as outer:
        Group("a"), Group("b")
    assert list(outer.named_vars) == ["a::mean", "b::mean"]


def test_derivatives_and_parts_of_the_density():
    with pm.Model() as model:
        a, b = pm.Normal("a"), pm.Normal("b", shape=2)
        pm.Normal("y", a + b, observed=[1.0, 2.0])
        pm.Potential("p", a)
    point = {"a": 0.0, "b": np.zeros(2)}
    precision = [[3, 1, 1], [1, 2, 0], [1, 0, 2]]
    np.testing.assert_allclose(model.compile_d2logp()(point), precision)
    slopes, prior, data = model.compile_fn([model.dlogp(), model.varlogp, model.datalogp])(point)
    np.testing.assert_allclose(slopes, [4, 1, 2])
    assert prior == pytest.approx(3 * stats.norm.logpdf(0))
    assert data == pytest.approx(stats.norm.logpdf([1, 2]).sum())
    model.check_start_vals(point)
    with pytest.raises(pm.exceptions.SamplingError, match="'a'"):
        model.check_start_vals([point, point | {"a": 1e200}])


@pytest.mark.parametrize(
    ("family", "guess", "reference"),
    [
        (pm.Gamma, {"alpha": 1, "beta": 10}, lambda alpha, beta: stats.gamma(alpha, 0, 1 / beta)),
        (
            pm.InverseGamma,
            {"alpha": 3, "beta": 2},
            lambda alpha, beta: stats.invgamma(alpha, 0, beta),
        ),
        (
            pm.LogNormal,
            {"mu": 1, "sigma": 1},
            lambda mu, sigma: stats.lognorm(sigma, 0, np.exp(mu)),
        ),
    ],
)
def test_a_constrained_prior_has_its_mass_in_the_interval(family, guess, reference):
    found = pm.find_constrained_prior(family, 0.1, 0.4, guess, mass=0.9)
    np.testing.assert_allclose(reference(**found).cdf([0.1, 0.4]), [0.05, 0.95], atol=1e-3)


def test_a_constrained_prior_that_cannot_exist_warns():
    with pytest.warns(UserWarning, match="not 95%"):
        pm.find_constrained_prior(pm.Exponential, 1, 2, {"lam": 1})


def test_an_unobserved_marginal_process_is_a_free_variable():
    with pm.Model() as model:
        gp = pm.gp.Marginal(cov_func=pm.gp.cov.ExpQuad(1, 1))
        gp.marginal_likelihood("y", X[:, None], X, 0.1, is_observed=False)
    assert model.initial_point()["y"].shape == (3,)


@pytest.mark.results
def test_arviz_functions_under_our_name():
    import arviz

    assert pm.summary is pm.stats.summary is arviz.summary
    assert pm.plot_trace is pm.plots.plot_trace is arviz.plot_trace
    assert not hasattr(pm, "plot_nothing")


def test_pieces_of_densities():
    pieces = pm.distributions.dist_math
    assert pieces.binomln(5, 2).eval() == pytest.approx(np.log(10))
    assert pieces.logpow([0.0, 2.0], [0, 3]).eval() == pytest.approx([0, np.log(8)])
    assert pieces.normal_lcdf(1, 2, 3).eval() == pytest.approx(stats.norm.logcdf(1))
    assert pieces.normal_lccdf(1, 2, 3).eval() == pytest.approx(stats.norm.logsf(1))
    assert pieces.check_parameters(1.0, X > -5, msg="low").eval() == 1
    assert pieces.check_parameters(1.0, X > -5, X > 0).eval() == -np.inf


def test_the_tensor_library_under_our_name(capsys):
    a, b = pt.dscalars("a", "b")
    assert pm.function([a, b], a + 1, on_unused_input="ignore", updates={})(1, 2) == 2
    assert pm.map(lambda x: 2 * x, X)[0].eval() == pytest.approx(2 * X)
    pm.dprint(pt.exp(a) + b)
    assert capsys.readouterr().out == "t1 = exp(a)\nt3 = add(t1, b)\n"


def test_a_repeated_dimension_labels_its_first_axis():
    with pm.Model(coords={"k": ["a", "b"]}):
        with pytest.warns(UserWarning, match="'x' has a dimension twice"):
            pm.Normal("x", dims=("k", "k"))
        draws = pm.sample_prior_predictive(3).prior["x"]
    assert draws.sel(k="b").shape == (1, 3, 2)


def test_settings_of_other_samplers_are_ignored_with_a_warning():
    with pytest.warns(UserWarning, match="chain_method"):
        step = resolve_step(None, {"chain_method": "vectorized", "target_accept": 0.9})
    assert step == pm.NUTS(target_accept=0.9)


def test_adding_in_place_to_an_array_makes_a_tensor():
    total = zeros = np.zeros(3)
    total += pt.as_tensor(X)
    assert total.eval().tolist() == X.tolist()
    assert not zeros.any()
    with pytest.raises(TypeError, match="cannot hold"):
        np.exp(total, out=zeros)
