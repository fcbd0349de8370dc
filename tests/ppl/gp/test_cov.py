import numpy as np
import pytest
from scipy import integrate, special
from scipy.spatial.distance import cdist

import ppl
from ppl.gp import cov, mean

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.normal(size=(5, 2)), [0, 1, 1, 0, 1]])
XS = np.column_stack([RNG.normal(size=(4, 2)), [1, 0, 0, 1]])
LS = np.array([0.7, 1.3, 2.0])
W = np.array([[1.0], [-0.5]])


def r(a, b, ls=LS):
    return cdist(a / ls, b / ls)


def gap(a, b, column=0):
    return a[:, column, None] - b[:, column]


def matern(nu, a, b):
    s = np.sqrt(2 * nu) * np.maximum(r(a, b), 1e-12)
    return 2 ** (1 - nu) / special.gamma(nu) * s**nu * special.kv(nu, s)


def gibbs(a, b):
    left, right = 1 + a[:, :1] ** 2, 1 + b[:, 0] ** 2
    spread = left**2 + right**2
    return np.sqrt(2 * left * right / spread) * np.exp(-(gap(a, b) ** 2) / spread)


def wendland(a, b):
    arc = np.abs(np.angle(np.exp(2j * np.pi * gap(a, b) / 3))) / np.pi
    return (1 + 5 * arc) * (1 - arc) ** 5


def chord(a, b):
    return np.abs(np.sin(np.pi * gap(a, b) / 1.7)) / 0.6


def bell(a, b):
    return np.exp(-0.5 * r(a, b) ** 2)


# Each as a function of a `gp.cov` module, and as a formula on two matrices.
TABLE = {
    "ExpQuad": (lambda c: c.ExpQuad(3, LS), bell),
    "ls_inv": (lambda c: c.ExpQuad(3, ls_inv=1 / LS), bell),
    "RatQuad": (lambda c: c.RatQuad(3, 1.5, LS), lambda a, b: (1 + r(a, b) ** 2 / 3) ** -1.5),
    "Matern12": (lambda c: c.Matern12(3, LS), lambda a, b: matern(0.5, a, b)),
    "Matern32": (lambda c: c.Matern32(3, LS), lambda a, b: matern(1.5, a, b)),
    "Matern52": (lambda c: c.Matern52(3, LS), lambda a, b: matern(2.5, a, b)),
    "Exponential": (lambda c: c.Exponential(3, 2.0), lambda a, b: np.exp(-r(a, b, 2) / 2)),
    "Cosine": (
        lambda c: c.Cosine(3, [2.0], active_dims=[1]),
        lambda a, b: np.cos(np.pi * gap(a, b, 1)),
    ),
    "Periodic": (
        lambda c: c.Periodic(3, 1.7, 0.6, active_dims=[0]),
        lambda a, b: np.exp(-0.5 * chord(a, b) ** 2),
    ),
    "WrappedPeriodic": (
        lambda c: c.WrappedPeriodic(c.Matern12(3, 0.6, active_dims=[0]), 1.7),
        lambda a, b: np.exp(-chord(a, b)),
    ),
    "Circular": (lambda c: c.Circular(3, 3, 5, active_dims=[0]), wendland),
    "Linear": (lambda c: c.Linear(3, LS), lambda a, b: (a - LS) @ (b - LS).T),
    "Polynomial": (lambda c: c.Polynomial(3, 0, 3, 0.5), lambda a, b: (a @ b.T + 0.5) ** 3),
    "Constant": (lambda c: c.Constant(2.5), lambda a, b: np.full(gap(a, b).shape, 2.5)),
    "WhiteNoise": (lambda c: c.WhiteNoise(0.5), lambda a, b: 0.25 * (gap(a, b) == 0)),
    "Coregion": (
        lambda c: c.Coregion(3, W=W, kappa=[0.1, 0.2], active_dims=[2]),
        lambda a, b: (W @ W.T + np.diag([0.1, 0.2]))[
            np.ix_(a[:, 2].astype(int), b[:, 2].astype(int))
        ],
    ),
    "WarpedInput": (
        lambda c: c.WarpedInput(3, c.ExpQuad(3, LS), lambda x, p: x**p, args=3),
        lambda a, b: bell(a**3, b**3),
    ),
    "ScaledCov": (
        lambda c: c.ScaledCov(3, c.ExpQuad(3, LS), lambda x: x[:, 0]),
        lambda a, b: np.outer(a[:, 0], b[:, 0]) * bell(a, b),
    ),
    "Gibbs": (lambda c: c.Gibbs(3, lambda x: 1 + x**2, active_dims=[0]), gibbs),
    "Kron": (lambda c: c.Kron([c.ExpQuad(1, LS[0]), c.ExpQuad(2, LS[1:])]), bell),
    "arithmetic": (
        lambda c: 1 + 2 * c.ExpQuad(3, LS) ** 2 * c.Linear(3, 0) + c.Constant(0.5),
        lambda a, b: 1.5 + 2 * bell(a, b) ** 2 * (a @ b.T),
    ),
}


@pytest.mark.parametrize("make, formula", TABLE.values(), ids=TABLE)
def test_values(make, formula):
    function = make(cov)
    np.testing.assert_allclose(function(X, XS).eval(), formula(X, XS), atol=1e-10)
    # Distances are kept above 1e-6, so that they have a gradient.
    np.testing.assert_allclose(function(X).eval(), formula(X, X), atol=2e-6)
    np.testing.assert_allclose(function(X, diag=True).eval(), np.diag(formula(X, X)), atol=1e-10)


@pytest.mark.pymc
def test_same_as_pymc():
    pymc = pytest.importorskip("pymc")
    for name, (make, _) in TABLE.items():
        for inputs in ((X,), (X, X[::-2]), (X, None, True)):
            expected = make(pymc.gp.cov)(*inputs).eval(mode="FAST_COMPILE")
            np.testing.assert_allclose(make(cov)(*inputs).eval(), expected, atol=1e-8, err_msg=name)


@pytest.mark.parametrize("scale", [2.0, np.float64(2), np.full((5, 5), 2), ppl.math.constant(2.0)])
def test_numbers_arrays_and_tensors_on_either_side(scale):
    base = cov.ExpQuad(3, LS)
    for function in (scale * base + scale, scale + base * scale):
        np.testing.assert_allclose(function(X).eval(), 2 * bell(X, X) + 2)
        np.testing.assert_allclose(function(X, diag=True).eval(), 4)


@pytest.mark.parametrize("columns", [1, 12])
def test_distances_far_from_the_origin(columns):
    near = np.random.default_rng(1).integers(0, 8, (6, columns)) / 8
    actual = cov.ExpQuad(columns, 1.5)(near + 2.0**31).eval()
    np.testing.assert_allclose(actual, np.exp(-0.5 * r(near, near, 1.5) ** 2), rtol=1e-12)


@pytest.mark.parametrize("family", [cov.ExpQuad, cov.Matern12, cov.Matern32, cov.Matern52])
def test_spectral_densities_are_fourier_transforms(family):
    line = 2 * family(1, 0.7) + cov.ExpQuad(1, 1.5)
    lags = np.linspace(0, 20, 20_001)
    values = line(lags[:, None], [[0.0]]).eval()[:, 0]
    omega = np.array([[0.0], [1.3]])
    expected = 2 * integrate.simpson(values * np.cos(omega * lags), x=lags)
    np.testing.assert_allclose(line.power_spectral_density(omega).eval(), expected, rtol=1e-6)
    # At frequency 0 in the plane, it is the integral over rings.
    rings = 2 * np.pi * lags * family(1, 1.0)(lags[:, None], [[0.0]]).eval()[:, 0]
    plane = family(2, [0.5, 3.0]).power_spectral_density(np.zeros((1, 2))).eval()
    assert plane == pytest.approx(1.5 * integrate.simpson(rings, x=lags), rel=1e-6)


@pytest.mark.parametrize("ls", [1e-3, 0.01, 0.1, 1.0, 30.0])
def test_periodic_coefficients_are_bessel_functions(ls):
    orders = np.arange(40)
    expected = (1 + (orders > 0)) * special.ive(orders, 0.25 / ls**2)
    actual = cov.Periodic(1, 1, ls).power_spectral_density_approx(orders).eval()
    np.testing.assert_allclose(actual, expected, rtol=1e-8)


def test_a_subclass_of_the_users():
    class Triangle(cov.Stationary):
        def full(self, X, Xs=None):
            return ppl.math.maximum(1 - self.euclidean_dist(*self._slice(X, Xs)), 0)

    actual = (2 * Triangle(3, ls=LS))(X, XS).eval()
    np.testing.assert_allclose(actual, 2 * np.maximum(1 - r(X, XS), 0), atol=1e-10)


def test_means():
    function = mean.Linear(LS, 1.0) * mean.Constant(2.0) + mean.Zero()
    np.testing.assert_allclose(function(X).eval(), 2 * (X @ LS + 1))
    assert mean.Linear(2.0)(X[:1, :1]).eval() == pytest.approx([2 * X[0, 0]])


@pytest.mark.parametrize(
    "attempt, message",
    [
        (lambda: cov.ExpQuad(1, 1.0)(X[:, 0]), r"x\[:, None\]"),
        (lambda: cov.ExpQuad(1), "ls, or ls_inv"),
        (lambda: cov.ExpQuad(1, -1.0), "`ls` must be above 0"),
        (lambda: cov.ExpQuad(2, LS), "`ls` has length 3"),
        (lambda: cov.ExpQuad(3, 1.0)(X[:, :2]), "uses column 2"),
        (lambda: cov.ExpQuad(1, 1.0) + cov.ExpQuad(2, 1.0), "one `input_dim`"),
        (lambda: cov.Coregion(1, W=W), "`kappa`"),
    ],
)
def test_mistakes(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
