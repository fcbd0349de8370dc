"""`find_MAP` against modes that are known in closed form."""

import numpy as np
import pytest

import ppl
from tests.support import planted
from tests.support.fits import groups_of

pytestmark = pytest.mark.filterwarnings("error::ppl.ConvergenceWarning")
Y = np.random.default_rng(0).normal(3, 2, 50)


@pytest.fixture(scope="module")
def model():
    with ppl.Model() as model:
        mu, sigma = ppl.Flat("mu"), ppl.HalfFlat("sigma")
        ppl.Deterministic("ratio", mu / sigma)
        ppl.Normal("y", mu, sigma, observed=Y)
    return model


def test_it_gives_the_maximum_likelihood_under_flat_priors_so_has_no_jacobian(model):
    point = ppl.find_MAP(model=model)
    expected = {"mu": Y.mean(), "sigma": Y.std(), "sigma_log__": np.log(Y.std())}
    assert point == pytest.approx(expected | {"ratio": Y.mean() / Y.std()}, rel=1e-6)


@pytest.mark.parametrize(
    "method",
    [
        "BFGS",
        "cg",
        "TNC",
        "SLSQP",
        "powell",
        "Nelder-Mead",
        "Newton-CG",
        "trust-ncg",
        "trust-krylov",
        "trust-exact",
        "trust-constr",
        "basinhopping",
    ],
)
def test_scipys_methods(model, method):
    options = {"niter": 3} if method == "basinhopping" else {}
    point = ppl.find_MAP(method, model=model, initvals={"mu": 1}, random_seed=1, **options)
    assert [point["mu"], point["sigma"]] == pytest.approx([Y.mean(), Y.std()], rel=2e-3)


def test_vars_holds_the_others_at_their_start(model):
    for sigma in (model["sigma"], "sigma_log__"):
        point = ppl.find_MAP(vars=[sigma], initvals={"mu": 1.0}, model=model)
        assert [point["mu"], point["sigma"]] == pytest.approx([1, np.mean((Y - 1) ** 2) ** 0.5])
    assert ppl.find_MAP(vars=[model["ratio"]], model=model)["mu"] == pytest.approx(Y.mean())


def test_older_spellings(model):
    with pytest.warns(ppl.ConvergenceWarning, match="maxiter"):
        point, raw = ppl.find_MAP(
            start={"mu": 50}, maxeval=1, return_raw=True, include_transformed=False, model=model
        )
    assert raw.nit == 1 and set(point) == {"mu", "sigma", "ratio"} and point["mu"] > 10


@pytest.mark.results
def test_as_a_result_with_the_inverse_hessian(model):
    fit = ppl.find_MAP(model=model, return_inferencedata=True, compute_hessian=True)
    assert groups_of(fit) == {"posterior", "fit", "optimizer_result", "observed_data"}
    expected = np.diag([Y.var() / len(Y), 0.5 / len(Y)])
    np.testing.assert_allclose(fit["fit"]["covariance_matrix"], expected, atol=1e-6)
    assert set(fit["posterior"].data_vars) == {"mu", "sigma", "ratio"}
    for source in (fit, [ppl.find_MAP(model=model)]):
        new = ppl.sample_posterior_predictive(source, model=model, progressbar=False)
        assert new["posterior_predictive"]["y"].shape == (1, 1, 50)


def test_the_point_starts_a_fit_and_has_a_density(model):
    point = ppl.find_MAP(model=model)
    assert np.abs(model.compile_dlogp(jacobian=False)(point)).max() < 1e-4
    ppl.sample(5, tune=5, initvals=point, model=model, quiet=True, compute_convergence_checks=False)


def test_unlike_scales_and_a_wall_in_the_way():
    with ppl.Model():
        ppl.Normal("x", [1e4, 1e-3], [1e3, 1e-4], initval=[0, 0])
        ppl.Gamma("g", 2, 100, default_transform=None, initval=0.5)
        point = ppl.find_MAP()
    np.testing.assert_allclose([*point["x"], point["g"]], [1e4, 1e-3, 0.01], rtol=1e-3)


def test_jitter_leaves_a_saddle_and_follows_the_seed():
    with planted.two_roots():
        roots = [float(ppl.find_MAP(jitter=True, random_seed=s)["root"]) for s in (*range(6), 0)]
    assert roots[0] == roots[-1] and {round(x) for x in roots} == {-2, 2}


def test_discrete_variables_are_held_or_rounded_and_predictions_left_out():
    with ppl.Model():
        n, mu = ppl.Poisson("n", 5), ppl.Normal("mu")
        ppl.Normal("y", [n, mu], [0.5, 1], observed=[9, 2])
        ppl.Poisson("forecast", ppl.math.exp(5 * mu))
        held = ppl.find_MAP()
        with pytest.warns(UserWarning, match="Powell"):
            moved = ppl.find_MAP(vars=[n, mu])
    assert (held["n"], moved["n"]) == (5, 9)
    assert [held["mu"], moved["mu"]] == pytest.approx([1, 1], rel=1e-3)


def test_a_density_without_a_maximum_warns():
    with pytest.warns(ppl.ConvergenceWarning, match="may have none"):
        ppl.find_MAP(model=planted.schools(centred=True))


def test_mistakes(model):
    with pytest.raises(ValueError, match="L-BFGS-B"):
        ppl.find_MAP("newton", model=model)
    with pytest.raises(ValueError, match="older name"):
        ppl.find_MAP(start={}, initvals={}, model=model)
    with pytest.raises(ppl.SamplingError, match="'limit'"):
        ppl.find_MAP(initvals={"x": 2}, model=planted.wall())
    with pytest.raises(ValueError, match="not a free variable"):
        ppl.find_MAP(initvals={"y": 2}, model=model)


@pytest.mark.parametrize("method", ["L-BFGS-B", "Powell", "trust-ncg"])
@pytest.mark.parametrize("unit", [1.0, 1e4])
def test_it_leaves_a_saddle(method, unit):
    with ppl.Model():
        a, b = ppl.Normal("a", 0, 3 * unit), ppl.Normal("b", 0, 3 / unit)
        ppl.Normal("y", a * b, 0.5, observed=2)
        point = ppl.find_MAP(method)
    assert point["a"] * point["b"] == pytest.approx(2 - 0.25 / 9, abs=0.01)


def test_it_leaves_one_saddle_after_another():
    table = np.random.default_rng(0).normal(size=(12, 10))
    with ppl.Model():
        product = ppl.Flat("u", shape=(12, 3)) @ ppl.Flat("v", shape=(3, 10))
        ppl.Normal("y", product, 1, observed=table)
        point = ppl.find_MAP()
    left, values, right = np.linalg.svd(table)
    best = left[:, :3] * values[:3] @ right[:3]
    np.testing.assert_allclose(point["u"] @ point["v"], best, atol=1e-3)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units_do_not_matter(unit):
    with ppl.Model():
        ppl.Normal("y", ppl.Flat("mu"), ppl.HalfFlat("sigma"), observed=unit * Y)
        point = ppl.find_MAP()
    np.testing.assert_allclose(
        np.array([point["mu"], point["sigma"]]) / unit, [Y.mean(), Y.std()], 1e-3
    )
