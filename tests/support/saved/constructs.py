"""Small models with what the gallery and the tables of families lack."""

import numpy as np
from scipy import sparse

import ppl
from ppl import math as pt
from ppl.distributions import Continuous, domains, transforms

CONSTRUCTS = {}
Y = np.array([0.3, 1.2, 0.7, 2.1])
RING = np.roll(np.eye(4), 1, 0) + np.roll(np.eye(4), -1, 0)


def construct(define):
    CONSTRUCTS[define.__name__] = define
    return define


def model_of(name):
    with ppl.Model() as model:
        CONSTRUCTS[name]()
    return model


class Root(transforms.Transform):
    name = "root"

    def forward(self, value, *inputs):
        return pt.sqrt(value) - 2

    def backward(self, value, *inputs):
        return (value + 2) ** 2

    def log_jac_det(self, value, *inputs):
        return pt.log(2 * abs(value + 2))


class Rayleigh(Continuous):
    parameters = {"sigma": domains.positive}
    support = domains.positive

    @classmethod
    def dist(cls, sigma, **kwargs):
        return cls.create({"sigma": sigma}, **kwargs)

    def logp(self, value, sigma):
        return pt.log(value / sigma**2) - 0.5 * (value / sigma) ** 2

    def support_point(self, sigma):
        return sigma


def laplace_logp(value, mu, b):
    return -abs(value - mu) / b - pt.log(2 * b)


def normal_logp(value, mu):
    return ppl.logp(ppl.Normal.dist(mu, 1.5), value)


def normal_logcdf(value, mu):
    return ppl.logcdf(ppl.Normal.dist(mu, 1.5), value)


@construct
def equations():
    k, dose = ppl.HalfNormal("k"), ppl.Data("dose", 2.0)

    def rates(t, y):
        return [-k * y[..., 0], k * y[..., 0] - pt.where(t < 1, 0.5, 0.2) * y[..., 1]]

    events = ppl.ode.Dose([0.5], dose, 0)
    path = ppl.ode.solve(rates, [1.0, 0.0], [1, 2, 3, 4], events=events, atol=[1e-9, 1e-8])
    ppl.Normal("y", path[:, 1], observed=Y)


@construct
def sensitivities():
    decay = ppl.ode.DifferentialEquation(lambda y, t, p: -p[0] * y, [1, 2], n_states=1, n_theta=1)
    ppl.Deterministic("slopes", decay([1.0], [ppl.HalfNormal("k")], return_sens=True)[1])


@construct
def searches():
    a = ppl.HalfNormal("a")
    ppl.Deterministic("root", pt.root(lambda x: x**3 + x - a, 0.5))
    ppl.Deterministic("area", pt.integrate(lambda x: pt.exp(-a * x * x), 0, 2))
    halves = ppl.scan(lambda x: (x / 2, ppl.until(x < a / 9)), outputs_info=5.0, n_steps=40)[0]
    ppl.Potential("total", -halves.sum())
    ppl.Deterministic("slope", ppl.grad(halves[-1] * pt.tanh(a), a))


@construct
def matrices():
    x = ppl.Normal("x", shape=(3, 3))
    a, v = x @ x.T + np.eye(3), x[0]
    results = [
        *pt.linalg.svd(a), *pt.linalg.qr(a), *pt.linalg.eigh(a), *pt.linalg.slogdet(a),
        *pt.linalg.lu(a), pt.linalg.pinv(a), pt.linalg.expm(x), pt.linalg.solve(a, v),
        pt.linalg.solve_triangular(pt.linalg.cholesky(a), v, lower=True), pt.fft.rfft(x),
        pt.convolve(v, v), pt.cumsum(v), pt.sort(v), pt.searchsorted(pt.sort(v), 0.1), v.prod(),
        v.max(), v.min(), pt.set_subtensor(v[[0, 2]], 1.0), sparse.csr_array(RING[:, :3]) @ v,
    ]  # fmt: skip
    ppl.Deterministic("all", pt.stack([abs(pt.sum(r * r)) for r in results]))


@construct
def processes():
    X, scale = ppl.Data("X", Y[:, None]), ppl.Gamma("scale", 2, 1)
    cov = ppl.gp.cov.Matern52(1, scale)
    marginal = ppl.gp.Marginal(cov_func=cov)
    marginal.marginal_likelihood("y", X, Y, 0.3)
    ppl.gp.HSGP([4], c=2, cov_func=cov).prior("f", X)
    ppl.Potential("mark", ppl.logp(ppl.MvNormal.dist(0, cov(X) + np.eye(4)), Y))


@construct
def splines():
    x = ppl.Data("x", Y)
    B = ppl.splines.basis(x, knots=[1.0], degree=2, extrapolate="constant")
    f = ppl.splines.smooth("f", x, 3) + ppl.splines.smooth("g", x, 3, period=2, by=Y > 1)
    ppl.Normal("y", f + (B.T * ppl.Normal("w", shape=(3, 1))).sum(0), observed=Y)


@construct
def areas():
    ppl.CAR("sparse", np.zeros(4), sparse.csr_array(RING), ppl.Uniform("alpha", 0, 1), 2.0)
    ppl.ICAR("given", W=ppl.Data("W", RING))


@construct
def hidden():
    parts = ppl.statespace.level(ppl.HalfNormal("step")) + ppl.statespace.arma(
        [ppl.Uniform("phi", -1, 1)], [], 0.5
    )
    ppl.LinearGaussianStateSpace("y", parts, sigma=0.4, observed=[0.1, np.nan, 0.5, 0.2])
    mu, P = ppl.Normal("mu", [0, 1]), ppl.Dirichlet("P", np.ones((2, 2)))
    emissions = {"a": ppl.Normal.dist(mu), "b": ppl.Poisson.dist([1, 3])}
    ppl.HiddenMarkov("z", P, emissions, observed=np.c_[Y, [0, 2, 1, 4]])


@construct
def random_scan():
    rho = ppl.Uniform("rho", -1, 1)

    def path(rho, inputs, size):
        return ppl.scan(
            lambda u, x: ppl.Normal.dist(rho * x + u), sequences=inputs, outputs_info=0.0
        )[0]

    ppl.CustomDist("y", rho, ppl.Data("inputs", Y), dist=path, observed=Y[::-1])


@construct
def derived():
    mu = ppl.Normal("mu")
    ppl.CustomDist("a", mu, dist=lambda mu, size: 2 * pt.exp(ppl.Normal.dist(mu, size=size)) + 1)
    ppl.CustomDist("b", dist=lambda size: ppl.Normal.dist(size=3).cumsum())
    ppl.DensityDist("c", mu, logp=normal_logp, support_point=lambda rv, size, mu: mu + 1, shape=2)


@construct
def transformed():
    top = ppl.HalfNormal("top", default_transform=transforms.log_exp_m1, initval=2.0)
    ppl.Normal("a", transform=transforms.Interval(-1, top), initval=top / 2)
    ppl.Normal("b", top, transform=transforms.Interval(bounds_fn=lambda *xs: (xs[2], None)))
    ppl.Normal("c", shape=3, transform=transforms.Ordered(ascending=False), initval=[3, 2, 1])
    ppl.Gamma("d", 2, 1, shape=2, default_transform=transforms.Chain([Root(), transforms.ordered]))
    ppl.Normal("e", transform=transforms.circular, initval="prior")
    ppl.Normal("f", shape=3, transform=transforms.ZeroSumTransform([-1]))
    ppl.HalfNormal("g", default_transform=None)


@construct
def own_family():
    Rayleigh("y", Rayleigh("scale", 2.0), observed=Y)


@construct
def gaps():
    y = ppl.Normal("y", ppl.Normal("mu"), observed=ppl.Data("seen", [0.5, np.nan, 2.0]))
    ppl.Deterministic("whole", y + 1)
    ppl.Deterministic("part", 2 * ppl.modelcontext()["y_unobserved"])
    ppl.Multinomial("counts", 5, [0.2, 0.3, 0.5], observed=[np.nan, np.nan, 2])


@construct
def others():
    x, y = ppl.Minibatch(Y, Y[::-1], batch_size=2)
    slope = ppl.Normal("slope") * ppl.shared(np.array([2.0]))
    slope.name = "scaled"
    ppl.Normal("y", slope * x + (x == Y[0]), observed=y, total_size=4)
    ppl.Truncated("t", ppl.Gamma.dist(2, 1), upper=3, max_n_steps=50)
