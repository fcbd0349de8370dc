import inspect

import cloudpickle
import numpy as np
import pytest
from scipy import stats

import ppl
from ppl import gp
from ppl.distributions.leaves import distribution_of
from ppl.gp.util import replace_with_values
from tests.support.densities import (
    assert_kernel_is_right,
    assert_same_as_pymc,
    evaluated_logp,
    moved_start,
)
from tests.support.signatures import mismatched_arguments

X = np.linspace(2, 6, 6)[:, None]
NEW = np.array([[2.3], [4.9], [6.2]])
Y = np.array([0.3, 1.1, 0.4, -0.8, -0.2, 0.9])
AXES = [X[:2], NEW]
GRID = ppl.math.cartesian(*AXES)
NEW_ON_PLANE = np.array([[2.1, 3.0], [2.5, 5.5]])


def posterior(part, whole, X, new, residual):
    """The textbook conditional of one part of a process, given the covariance of what was seen."""
    cross = part(new, X).eval()
    gain = np.linalg.solve(whole, cross.T).T
    return gain @ residual, part(new).eval() - gain @ cross.T


def moments(rv, point=None):
    return replace_with_values(list(distribution_of(rv).params.values()), point)


def assert_moments(actual, expected, atol=1e-8):
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=atol)


def exact_models(pm):
    with pm.Model() as model:
        ls, eta = pm.LogNormal("ls"), pm.HalfNormal("eta")
        smooth = eta**2 * pm.gp.cov.Matern52(1, ls)
        pm.gp.Latent(cov_func=smooth).prior("centred", X, reparameterize=False)
        f = pm.gp.Latent(mean_func=pm.gp.mean.Constant(eta), cov_func=smooth).prior("f", X)
        pm.Poisson("counts", pm.math.exp(f), observed=np.arange(6))
        seasonal = pm.gp.cov.Periodic(1, 1 + eta, ls) + smooth
        pm.gp.Marginal(cov_func=seasonal).marginal_likelihood("y", X, Y, sigma=eta)
        pm.gp.TP(scale_func=smooth, nu=4).prior("t", X, False)
    return model


def structured_models(pm):
    with pm.Model() as model:
        ls, sigma = pm.LogNormal("ls"), pm.HalfNormal("sigma")
        smooth = pm.gp.cov.ExpQuad(1, ls)
        for approx in ("VFE", "FITC", "DTC"):
            sparse = pm.gp.MarginalApprox(approx, cov_func=smooth)
            sparse.marginal_likelihood(approx, X, NEW, Y, sigma)
        pair = [smooth, pm.gp.cov.Matern32(1, 2 * ls)]
        pm.gp.MarginalKron(cov_funcs=pair).marginal_likelihood("y", AXES, Y, sigma)
        pm.Normal("z", pm.gp.LatentKron(cov_funcs=pair).prior("f", AXES), observed=Y)
    return model


def basis_models(pm):
    with pm.Model(coords={"row": range(6), "basis": range(7)}) as model:
        ls, eta = pm.LogNormal("ls"), pm.HalfNormal("eta")
        line = pm.gp.HSGP([7], c=1.5, cov_func=eta**2 * pm.gp.cov.Matern52(1, ls))
        plane = pm.gp.HSGP(
            [3, 2],
            [2.0, 4.0],
            None,
            "centered",
            boundary=["neumann", "dirichlet-neumann"],
            cov_func=pm.gp.cov.Matern32(2, pm.math.stack([ls, 2 * ls])),
        )
        season = pm.gp.HSGPPeriodic(4, eta, cov_func=pm.gp.cov.Periodic(1, 3.0, ls))
        f = line.prior("f", X, dims="row", hsgp_coeffs_dims="basis")
        pm.Normal("y", f + plane.prior("g", GRID) + season.prior("h", X), observed=Y)
    return model


each_model = pytest.mark.parametrize("build", [exact_models, structured_models, basis_models])


@each_model
def test_kernel_and_its_gradient(build):
    model = cloudpickle.loads(cloudpickle.dumps(build(ppl)))
    assert_kernel_is_right(model, moved_start(model))


@pytest.mark.pymc
@each_model
def test_same_as_pymc(build):
    pytest.importorskip("pymc")
    assert_same_as_pymc(build)


@pytest.mark.pymc
def test_arguments_are_pymcs():
    pymc = pytest.importorskip("pymc")
    pairs = []
    for path in ("", "cov", "mean", "util", "hsgp_approx"):
        ours, theirs = (getattr(x, path) if path else x for x in (gp, pymc.gp))
        pairs += [(getattr(ours, k), getattr(theirs, k, None)) for k in ours.__all__]
    pairs += [
        (getattr(ours, name), getattr(theirs, name))
        for ours, theirs in pairs
        if inspect.isclass(theirs)
        for name in set(dir(ours)) & set(dir(theirs))
        if name == "__call__" or not name.startswith("_")
    ]
    pairs = [(ours, theirs) for ours, theirs in pairs if callable(ours) and callable(theirs)]
    assert len(pairs) > 100
    assert not [(ours, x) for ours, theirs in pairs for x in mismatched_arguments(ours, theirs)]


def predictions(pm):
    """Conditional moments and bases, with the arguments given by position."""
    cov, mean = pm.gp.cov.Matern52(1, 1.5), pm.gp.mean.Linear(np.array([0.5]), 1.0)
    with pm.Model():
        part, other = pm.gp.Marginal(mean_func=mean, cov_func=cov), pm.gp.Marginal(cov_func=cov**2)
        (part + other).marginal_likelihood("y", X, Y, 0.3, 1e-3)
        given = {"gp": part + other, "X": X, "y": Y, "sigma": 0.3}
        yield from part.predict(NEW, None, False, True, given, 1e-3)
        for approx in ("VFE", "FITC", "DTC"):
            sparse = pm.gp.MarginalApprox(approx, mean_func=mean, cov_func=cov)
            sparse.marginal_likelihood(approx, X, NEW, Y, 0.3)
            yield from sparse.predict(X, None, True, True)
        grid = pm.gp.MarginalKron(cov_funcs=[cov, cov])
        grid.marginal_likelihood("grid", AXES, Y, 0.3)
        yield from grid.predict(NEW_ON_PLANE, None, True, False, None)
        plane = pm.gp.HSGP([3, 2], None, 1.5, "centered", cov_func=pm.gp.cov.ExpQuad(2, [1, 2]))
        season = pm.gp.HSGPPeriodic(4, 2.0, cov_func=pm.gp.cov.Periodic(1, 3.0, 0.7))
        waves, scales = season.prior_linearized(X)
        for x in (*plane.prior_linearized(GRID), *waves, scales):
            yield x.eval()
    yield pm.gp.approx_hsgp_hyperparams([0, 100], [5, 50], "Matern32")
    yield pm.gp.approx_hsgp_periodic_m(0.3)


@pytest.mark.pymc
def test_predictions_are_pymcs():
    pymc, pytensor = pytest.importorskip("pymc"), pytest.importorskip("pytensor")
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        assert_moments(list(predictions(ppl)), list(predictions(pymc)), atol=1e-6)


def test_marginal_and_the_parts_of_a_sum():
    slow, fast = gp.cov.ExpQuad(1, 2.0), gp.cov.Matern32(1, 0.5)
    with ppl.Model() as model:
        sigma = ppl.Flat("sigma")
        trend = gp.Marginal(mean_func=gp.mean.Constant(1.0), cov_func=slow)
        total = trend + gp.Marginal(cov_func=fast)
        total.marginal_likelihood("y", X, Y, sigma, jitter=0)
        point = {"sigma": 0.5}
        seen = (slow + fast)(X).eval() + 0.25 * np.eye(6)
        expected = stats.multivariate_normal(np.ones(6), seen).logpdf(Y)
        assert evaluated_logp(model, point) == pytest.approx(expected)

        mu, cov = posterior(slow + fast, seen, X, NEW, Y - 1)
        assert_moments(total.predict(NEW, point, jitter=0), (mu + 1, cov))
        noisy = total.predict(NEW, point, diag=True, pred_noise=True, jitter=0)
        assert_moments(noisy, (mu + 1, np.diag(cov) + 0.25))
        part = trend.conditional("part", NEW, given={"gp": total, "X": X, "y": Y, "sigma": sigma})
    mu, cov = posterior(slow, seen, X, NEW, Y - 1)
    assert_moments(moments(part, point), (mu + 1, cov), atol=1e-4)
    with pytest.raises(ValueError, match="no value for sigma"):
        total.predict(NEW)


def test_latent_prior_and_conditional():
    cov = gp.cov.Matern52(1, 1.5)
    with ppl.Model():
        process = gp.Latent(mean_func=gp.mean.Linear(0.5), cov_func=cov)
        f = process.prior("f", X, n_outputs=2)
        draws = ppl.draw([f, process.conditional("new", NEW)], 20_000, random_seed=0)
    joint, places = np.concatenate(draws, axis=-1)[:, 1], np.r_[X, NEW]
    assert_moments((joint.mean(0), np.cov(joint.T)), (places[:, 0] / 2, cov(places).eval()), 0.05)


def test_student_conditional_is_the_ratio_of_joint_densities():
    cov, new = gp.cov.Matern52(1, 1.5), np.array([0.2, -0.4, 1.0])
    with ppl.Model() as model:
        process = gp.TP(scale_func=cov, nu=4)
        process.prior("f", X, reparameterize=False, jitter=0)
        process.conditional("new", NEW, jitter=0)
    expected = stats.multivariate_t(None, cov(np.r_[X, NEW]).eval(), 4).logpdf(np.r_[Y, new])
    assert evaluated_logp(model, {"f": Y, "new": new}) == pytest.approx(expected)


def test_a_rotated_student_process_is_multivariate_t():
    cov = gp.cov.Matern52(1, 1.5)
    with ppl.Model(coords={"row": range(6)}) as model:
        f = gp.TP(scale_func=cov, nu=4).prior("f", X, jitter=0, dims="row")
    values = f.eval({model["f_rotated_"]: Y})
    log_jacobian = 0.5 * np.linalg.slogdet(cov(X).eval())[1]
    expected = stats.multivariate_t(None, cov(X).eval(), 4).logpdf(values) + log_jacobian
    assert evaluated_logp(model, {"f_rotated_": Y}) == pytest.approx(expected)


@pytest.mark.parametrize("approx", ["VFE", "FITC", "DTC"])
def test_inducing_points_at_the_inputs_are_exact(approx):
    cov = gp.cov.Matern52(1, 1.5)
    with ppl.Model() as model:
        process = gp.MarginalApprox(approx, cov_func=cov)
        process.marginal_likelihood("y", X, X, Y, 0.5, jitter=0)
    seen = cov(X).eval() + 0.25 * np.eye(6)
    assert evaluated_logp(model, {}) == pytest.approx(stats.multivariate_normal(cov=seen).logpdf(Y))
    assert_moments(process.predict(NEW, jitter=0), posterior(cov, seen, X, NEW, Y))


def test_conditionals_on_a_grid():
    pair = [gp.cov.Matern52(1, 1.5), gp.cov.Matern32(1, 2.5)]
    cov, rotated = gp.cov.Kron(pair), {"f_rotated_": Y}
    whole = cov(GRID).eval()
    with ppl.Model():
        marginal, latent = gp.MarginalKron(cov_funcs=pair), gp.LatentKron(cov_funcs=pair)
        marginal.marginal_likelihood("y", AXES, Y, 0.5)
        (f,) = replace_with_values([latent.prior("f", AXES, jitter=0)], rotated)
        new = latent.conditional("new", NEW_ON_PLANE, jitter=0)
    np.testing.assert_allclose(f, np.linalg.cholesky(whole) @ Y)
    assert_moments(moments(new, rotated), posterior(cov, whole, GRID, NEW_ON_PLANE, f))
    mu, spread = posterior(cov, whole + 0.25 * np.eye(6), GRID, NEW_ON_PLANE, Y)
    actual = marginal.predict(NEW_ON_PLANE, pred_noise=True)
    assert_moments(actual, (mu, spread + 0.25 * np.eye(2)))


@pytest.mark.parametrize("boundary", ["dirichlet", "neumann", "neumann-dirichlet"])
def test_the_basis_approximates_the_covariance(boundary):
    cov = 2 * gp.cov.ExpQuad(3, [0.5, 1.0], active_dims=[2, 0])
    inputs = np.random.default_rng(0).uniform([10, -9, 0], [12, 9, 1], (8, 3))
    process = gp.HSGP([30, 30], c=6, boundary=boundary, cov_func=cov)
    phi, scales = [x.eval() for x in process.prior_linearized(inputs)]
    np.testing.assert_allclose(phi * scales**2 @ phi.T, cov(inputs).eval(), atol=1e-6)


def test_the_harmonics_approximate_the_periodic_covariance():
    cov = gp.cov.Periodic(1, 2.5, 0.4)
    waves, scales = gp.HSGPPeriodic(20, 3.0, cov_func=cov).prior_linearized(X)
    approximation = sum((wave * scales**2 @ wave.T).eval() for wave in waves)
    np.testing.assert_allclose(approximation, 9 * cov(X).eval(), atol=1e-10)


def test_the_basis_stays_put_under_new_data():
    with ppl.Model():
        inputs = ppl.Data("X", X)
        process = gp.HSGP([8], c=2, cov_func=gp.cov.Matern52(1, 1.0))
        f, at_new = process.prior("f", inputs), process.conditional("new", NEW)
        ppl.set_data({"X": NEW})
        with pytest.raises(ValueError, match="outside the box"):
            process.conditional("far", NEW + 10)
    np.testing.assert_allclose(*ppl.draw([f, at_new], random_seed=0))


def test_a_spectrum_that_underflows_keeps_its_gradient():
    with ppl.Model() as model:
        process = gp.HSGP([60], c=1.2, cov_func=gp.cov.ExpQuad(1, ppl.LogNormal("ls", 2)))
        ppl.Normal("y", process.prior("f", X), observed=Y)
    assert_kernel_is_right(model, moved_start(model))


def test_suggested_settings():
    m, c = gp.hsgp_approx.approx_hsgp_hyperparams([0, 100], [5, 50], "Matern52")
    assert (m, c) == (108, pytest.approx(4.1))


@pytest.mark.parametrize(
    "attempt, message",
    [
        (lambda cov: gp.Latent(cov_func=cov).conditional("new", NEW), "call `prior` first"),
        (lambda cov: gp.Latent(cov_func=cov) + gp.Marginal(cov_func=cov), "cannot add"),
        (lambda cov: gp.HSGP(5, c=2, cov_func=cov), "`m` must list 1"),
        (lambda cov: gp.HSGP([5], cov_func=cov), "one of `L` and `c`"),
        (lambda cov: gp.HSGP([5], c=2, cov_func=cov * cov).prior("f", X), "a product"),
        (lambda cov: gp.HSGP([5], c=2, cov_func=cov).prior("f", X * np.nan), "finite"),
        (lambda cov: gp.Marginal(cov_func=cov).marginal_likelihood("y", X, Y[1:], 1), "'y'.*5"),
    ],
)
def test_mistakes(attempt, message):
    with ppl.Model(), pytest.raises((TypeError, ValueError, NotImplementedError), match=message):
        attempt(gp.cov.ExpQuad(1, 1.0))


def test_inducing_points_are_centres_of_clusters():
    rows = np.repeat([[0.0, 5.0], [10.0, 5.0]], 20, axis=0)
    centres = gp.util.kmeans_inducing_points(2, rows, seed=0)
    np.testing.assert_allclose(np.sort(centres, axis=0), [[0, 5], [10, 5]])


def test_bands_and_draws_are_plotted():
    ax = pytest.importorskip("matplotlib.figure").Figure().subplots()
    gp.util.plot_gp_dist(ax, np.random.default_rng(0).normal(size=(60, 6)), X)
    assert (len(ax.collections), len(ax.lines)) == (40, 30)
