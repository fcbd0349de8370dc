"""The table of families of vectors, series and mixtures, with densities from SciPy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import linalg, sparse, stats

from tests.support.multivariate_references import (
    AREAS,
    CHOL,
    COV,
    GRAPH,
    INDEFINITE,
    MU,
    SERIES,
    SMALL,
    VECTORS,
    ar2,
    car,
    car_precision,
    euler,
    garch,
    hidden_markov,
    hurdle,
    inflated,
    lkj,
    lkj_cov,
    mean_reversion,
    mix,
    multinomial_moments,
    mvn,
    nbinom,
    normal,
    ordinal,
    sticks,
)


@dataclass(eq=False)
class Row:
    """One family in one parameterisation. `params` are the floats that have a gradient."""

    label: str
    params: dict
    value: Sequence
    logp: Callable
    """`(value, **params)` to the log density of each case."""
    arguments: Callable | None = None
    """`(pm, **params)` to the family's keywords, if they are not `params` themselves."""
    moments: Callable | None = None
    """`(**params)` to the mean and the covariance of a flattened draw."""
    outside: Sequence = ()
    invalid: Sequence[dict] = ()
    """Changes of one parameter that make `params` invalid."""
    of_components: Sequence[str] = ()
    free: bool = True
    """Whether it can be an unknown under NUTS."""
    unlike_pymc: str = ""
    starts_like_pymc: bool = True

    def __post_init__(self):
        self.params = {name: np.array(x, float) for name, x in self.params.items()}
        self.value = np.array(self.value)

    def __str__(self):
        return self.label

    def _family(self, pm, params):
        family = getattr(pm, self.label.split("(")[0])
        return family, self.arguments(pm, **params) if self.arguments else dict(params)

    def dist(self, pm, params=None, **keywords):
        family, arguments = self._family(pm, self.params if params is None else params)
        return family.dist(**arguments, **keywords)

    def variable(self, pm, name, params=None, **keywords):
        family, arguments = self._family(pm, self.params if params is None else params)
        return family(name, **arguments, **keywords)

    def model(self, pm):
        """Flat parameters, one observation, and one unknown of the family."""
        with pm.Model() as model:
            params = {k: pm.Flat(k, shape=x.shape, initval=x) for k, x in self.params.items()}
            self.variable(pm, "seen", params, observed=self.value)
            if self.free:
                self.variable(pm, "unseen", params, shape=self.value.shape)
        return model


def fixed(**constants):
    return lambda pm, **params: params | constants


VECTOR_ROWS = [
    Row(
        "MvNormal(cov)",
        {"mu": MU, "cov": COV},
        VECTORS,
        mvn,
        moments=lambda mu, cov: (mu, cov),
        invalid=[{"cov": INDEFINITE}],
    ),
    Row("MvNormal(one vector)", {"mu": 0.5, "cov": COV}, VECTORS[0], mvn),
    Row(
        "MvNormal(tau)",
        {"mu": MU, "tau": COV},
        VECTORS[0],
        lambda x, mu, tau: mvn(x, mu, np.linalg.inv(tau)),
        moments=lambda mu, tau: (mu, np.linalg.inv(tau)),
        invalid=[{"tau": INDEFINITE}],
    ),
    Row(
        "MvNormal(chol)",
        {"mu": MU, "chol": CHOL},
        VECTORS[:2],
        lambda x, mu, chol: mvn(x, mu, COV),
        lambda pm, mu, chol: {"mu": mu, "chol": (chol * np.tri(3)).T, "lower": False},
        moments=lambda mu, chol: (mu, COV),
        invalid=[{"chol": CHOL * [1, 0, 1]}],
    ),
    Row(
        "MvNormal(batched)",
        {"mu": VECTORS[:2], "cov": [COV, 2 * COV + np.eye(3)]},
        np.stack([VECTORS[k : k + 2] for k in range(4)]),
        lambda x, mu, cov: np.stack([mvn(x[:, k], mu[k], cov[k]) for k in range(2)], -1),
        moments=lambda mu, cov: (mu, linalg.block_diag(*cov)),
    ),
    Row(
        "MvStudentT(scale)",
        {"nu": 9, "mu": MU, "scale": COV},
        VECTORS,
        lambda x, nu, mu, scale: stats.multivariate_t(mu, scale, nu).logpdf(x),
        moments=lambda nu, mu, scale: (mu, scale * nu / (nu - 2)),
        invalid=[{"nu": 0}, {"scale": INDEFINITE}],
    ),
    Row(
        "MatrixNormal(rowcov,colchol)",
        {"mu": VECTORS[:2], "rowcov": SMALL, "colchol": CHOL},
        VECTORS[:4].reshape(2, 2, 3),
        lambda x, mu, rowcov, colchol: stats.matrix_normal(mu, rowcov, COV).logpdf(x),
        moments=lambda mu, rowcov, colchol: (mu, np.kron(rowcov, COV)),
        invalid=[{"rowcov": -SMALL}],
    ),
    Row(
        "KroneckerNormal(covs,sigma)",
        {"mu": SERIES[0, :6], "a": SMALL, "b": COV, "sigma": 0.7},
        SERIES[:, 1:],
        lambda x, mu, a, b, sigma: mvn(x, mu, np.kron(a, b) + sigma**2 * np.eye(6)),
        lambda pm, a, b, **rest: {"covs": [(a + a.T) / 2, (b + b.T) / 2], **rest},
        moments=lambda mu, a, b, sigma: (mu, np.kron(a, b) + sigma**2 * np.eye(6)),
        invalid=[{"sigma": -1}],
    ),
    Row(
        "KroneckerNormal(chols,repeated eigenvalues)",
        {"a": np.eye(2), "b": CHOL},
        SERIES[0, 1:],
        lambda x, a, b: mvn(x, 0, np.kron(a @ a.T, b @ b.T)),
        lambda pm, a, b: {"mu": np.zeros(6), "chols": [a, b]},
    ),
    Row(
        "ZeroSumNormal(vector)",
        {"sigma": 1.5},
        MU - MU.mean(),
        lambda x, sigma: normal(x @ linalg.null_space(np.ones((1, 3))), 0, sigma).sum(),
        fixed(support_shape=(3,)),
        moments=lambda sigma: (np.zeros(3), sigma**2 * (np.eye(3) - 1 / 3)),
        outside=[MU],
        invalid=[{"sigma": 0}],
    ),
    Row(
        "ZeroSumNormal(matrix)",
        {"sigma": 0.6},
        (np.eye(4) - 1 / 4) @ VECTORS[:4] @ (np.eye(3) - 1 / 3),
        lambda x, sigma: normal(
            linalg.null_space(np.ones((1, 4))).T @ x @ linalg.null_space(np.ones((1, 3))), 0, sigma
        ).sum(),
        fixed(n_zerosum_axes=2, support_shape=(4, 3)),
        outside=[VECTORS[:4] @ (np.eye(3) - 1 / 3)],
    ),
    Row(
        "Dirichlet(a)",
        {"a": [0.6, 1.0, 3.5]},
        [[0.2, 0.3, 0.5], [0.9, 0.09, 0.01]],
        lambda x, a: stats.dirichlet(a).logpdf(x.T),
        moments=lambda a: multinomial_moments(1, a / a.sum(), 1 / (a.sum() + 1)),
        outside=[[0.2, 0.3, 0.6], [-0.1, 0.6, 0.5]],
        invalid=[{"a": [1, 0, 1]}],
    ),
    Row(
        "StickBreakingWeights(alpha)",
        {"alpha": 2.5},
        [0.1, 0.4, 0.3, 0.2],
        sticks,
        fixed(K=3),
        outside=[[0.1, 0.4, 0.3, 0.3]],
        invalid=[{"alpha": 0}],
    ),
    Row(
        "Multinomial(p)",
        {"p": [0.2, 0.3, 0.5]},
        [[1, 2, 4], [0, 0, 7]],
        lambda x, p: stats.multinomial(7, p).logpmf(x),
        fixed(n=7),
        moments=lambda p: multinomial_moments(7, p),
        outside=[[1, 2, 3], [-1, 4, 4], [0.5, 2.5, 4]],
        invalid=[{"p": [0.2, 0.3, 0.6]}, {"p": [-0.1, 0.6, 0.5]}],
        free=False,
    ),
    Row(
        "DirichletMultinomial(a)",
        {"a": [0.6, 1.0, 3.5]},
        [[1, 2, 4], [0, 0, 7]],
        lambda x, a: stats.dirichlet_multinomial(a, 7).logpmf(x),
        fixed(n=7),
        moments=lambda a: multinomial_moments(7, a / a.sum(), (7 + a.sum()) / (1 + a.sum())),
        outside=[[1, 2, 3]],
        invalid=[{"a": [1, -1, 1]}],
        free=False,
    ),
    Row(
        "OrderedMultinomial(eta,cutpoints)",
        {"eta": 0.4, "cutpoints": [-1.0, 0.5, 1.2]},
        [[1, 2, 4, 0], [0, 0, 2, 5]],
        lambda x, **params: stats.multinomial(7, ordinal(**params)).logpmf(x),
        fixed(n=7),
        moments=lambda **params: multinomial_moments(7, ordinal(**params)),
        invalid=[{"cutpoints": [0.0, 1.0, 0.5]}],
        free=False,
    ),
    Row(
        "LKJCorr(eta)",
        {"eta": 1.7},
        np.linalg.cholesky(0.6 * np.eye(4) + 0.4),
        lkj,
        fixed(n=4),
        outside=[2 * np.eye(4), np.linalg.cholesky(0.6 * np.eye(4) + 0.4)[:, ::-1]],
        invalid=[{"eta": 0}],
    ),
    Row(
        "LKJCholeskyCov(eta,sd_dist)",
        {"eta": 2.2, "scale": [1.0, 2.0, 0.5]},
        CHOL[np.tril_indices(3)],
        lkj_cov,
        lambda pm, eta, scale: {
            "n": 3,
            "eta": eta,
            "sd_dist": pm.HalfNormal.dist(scale),
            "compute_corr": False,
        },
        outside=[-CHOL[np.tril_indices(3)]],
        invalid=[{"eta": -1}, {"scale": [1, 0, 1]}],
        of_components=["scale"],
        starts_like_pymc=False,  # whose identity matrix a bounded `sd_dist` rules out
    ),
    Row(
        "Wishart(V)",
        {"V": COV},
        2 * COV + np.eye(3),
        lambda x, V: stats.wishart(5, V).logpdf(x),
        fixed(nu=5),
        outside=[INDEFINITE],
        invalid=[{"V": INDEFINITE}],
        unlike_pymc="it fails on an unknown V",
    ),
    Row("Wishart(constants)", {}, COV, stats.wishart(5, COV).logpdf, fixed(nu=5, V=COV)),
    Row(
        "Wishart(nu,scale_chol)",
        {"nu": 4.5, "scale_chol": CHOL},
        2 * COV + np.eye(3),
        lambda x, nu, scale_chol: stats.wishart(float(nu), COV).logpdf(x),
        invalid=[{"nu": 2}],
        unlike_pymc="it takes whole numbers for nu",
    ),
    Row(
        "CAR(dense)",
        {"mu": AREAS[::-1], "alpha": 0.8, "tau": 2.0},
        AREAS,
        car,
        fixed(W=GRAPH),
        moments=lambda mu, **params: (mu, np.linalg.inv(car_precision(**params))),
        invalid=[{"alpha": 1}, {"tau": 0}],
    ),
    Row(
        "CAR(sparse,weighted)",
        {"alpha": -0.6, "tau": 0.5},
        AREAS,
        lambda x, **params: car(x, 0, **params, W=GRAPH * np.add.outer(range(4), range(4))),
        fixed(mu=np.zeros(4), W=sparse.csr_matrix(GRAPH * np.add.outer(range(4), np.arange(4.0)))),
    ),
    Row(
        "ICAR(zero_sum_stdev)",
        {"zero_sum_stdev": 0.1},
        AREAS,
        lambda x, zero_sum_stdev: (
            normal(x.sum(), 0, 4 * zero_sum_stdev) - 0.5 * x @ car_precision(1, 1 / 4) @ x
        ),
        fixed(W=GRAPH, sigma=2.0),
        moments=lambda zero_sum_stdev: (
            np.zeros(4),
            np.linalg.pinv(car_precision(1, 1 / 4)) + zero_sum_stdev**2,
        ),
    ),
]

SERIES_ROWS = [
    Row(
        "GaussianRandomWalk(batched)",
        {"mu": 0.3, "sigma": [0.5, 2.0], "start": 1.0},
        SERIES,
        lambda x, mu, sigma, start: (
            normal(x[:, 0], start) + normal(np.diff(x), mu, sigma[:, None]).sum(-1)
        ),
        lambda pm, start, **rest: {"init_dist": pm.Normal.dist(start), "steps": 6, **rest},
        invalid=[{"sigma": [1, -1]}],
    ),
    Row(
        "RandomWalk(Laplace steps)",
        {"b": 0.8},
        SERIES[0, :4],
        lambda x, b: normal(x[0]) + stats.laplace(0.5, b).logpdf(np.diff(x)).sum(),
        lambda pm, b: {
            "init_dist": pm.Normal.dist(),
            "innovation_dist": pm.Laplace.dist(0.5, b),
            "steps": 3,
        },
        moments=lambda b: (0.5 * np.arange(4), 1 + 2 * b**2 * np.minimum.outer(range(4), range(4))),
    ),
    Row(
        "MvGaussianRandomWalk(cov)",
        {"mu": MU, "cov": COV},
        VECTORS,
        lambda x, mu, cov: normal(x[0]).sum() + mvn(np.diff(x, axis=0), mu, cov).sum(),
        lambda pm, **rest: {"init_dist": pm.MvNormal.dist(0, np.eye(3)), "steps": 4, **rest},
        invalid=[{"cov": INDEFINITE}],
    ),
    Row(
        "MvStudentTRandomWalk(scale)",
        {"nu": 6, "mu": MU, "scale": COV},
        VECTORS,
        lambda x, nu, mu, scale: (
            normal(x[0]).sum()
            + stats.multivariate_t(mu, scale, nu).logpdf(np.diff(x, axis=0)).sum()
        ),
        lambda pm, **rest: {"init_dist": pm.MvNormal.dist(0, np.eye(3)), "steps": 4, **rest},
    ),
    Row(
        "AR(constant,batched)",
        {"rho": [[0.2, 0.5, -0.3], [-1.0, 0.1, 0.6]], "sigma": 0.7, "start": [0.5, -0.5]},
        SERIES,
        ar2,
        lambda pm, start, **rest: {
            "init_dist": pm.Normal.dist(start),
            "constant": True,
            "steps": 5,
            **rest,
        },
        invalid=[{"sigma": 0}],
    ),
    Row(
        "AR(tau,vector start)",
        {"rho": [0.5, -0.3], "tau": 4.0, "start": [0.5, -0.5]},
        SERIES[0],
        lambda x, rho, tau, start: ar2(x, np.r_[0, rho], tau**-0.5, start),
        lambda pm, start, **rest: {
            "init_dist": pm.MvNormal.dist(start, np.eye(2)),
            "steps": 5,
            **rest,
        },
    ),
    Row(
        "HiddenMarkov(batched)",
        {"logit_P": [[1.0, 0.0], [-0.5, 0.5]], "mu": [[[-1.0, 1.0]], [[0.0, 0.5]]]},
        SERIES,
        hidden_markov,
        lambda pm, logit_P, mu: {"logit_P": logit_P, "emissions": pm.Normal.dist(mu), "steps": 6},
        unlike_pymc="it has no such family",
    ),
    Row(
        "GARCH11(batched)",
        {"omega": [0.3, 1.0], "alpha_1": 0.25, "beta_1": 0.5, "initial_vol": 1.4},
        SERIES,
        garch,
        fixed(steps=6),
        invalid=[{"alpha_1": -0.1}, {"initial_vol": 0}],
    ),
    Row(
        "EulerMaruyama(batched)",
        {"rate": [0.7, 0.2], "scale": 0.9},
        SERIES,
        euler,
        lambda pm, rate, scale: {
            "dt": 0.25,
            "sde_fn": mean_reversion,
            "sde_pars": (rate, scale),
            "init_dist": pm.Normal.dist(1),
            "steps": 6,
        },
        starts_like_pymc=False,  # which starts at a random draw
    ),
]

COUNTS = np.array([0, 1, 4, 0, 9])
AMOUNTS = np.array([0, 0.3, 4.5, 0, 1.0])

MIXTURE_ROWS = [
    Row(
        "NormalMixture(three)",
        {"w": [0.2, 0.3, 0.5], "mu": MU, "sigma": [1.0, 0.5, 2.0]},
        SERIES[0],
        lambda x, w, mu, sigma: mix(w, *normal(x, mu[:, None], sigma[:, None])),
        moments=lambda w, mu, sigma: (w @ mu, w @ (sigma**2 + mu**2) - (w @ mu) ** 2),
        invalid=[{"w": [0.2, 0.3, 0.6]}, {"sigma": [1, -1, 1]}],
    ),
    Row(
        "NormalMixture(weights by row)",
        {"w": [[0.2, 0.8], [0.6, 0.4], [0.5, 0.5]], "mu": MU[:2], "tau": 4.0},
        MU,
        lambda x, w, mu, tau: mix(w, *normal(x, mu[:, None], tau**-0.5)),
    ),
    Row(
        "Mixture(list)",
        {"w": [0.2, 0.3, 0.5], "lam": 2.0, "mu": 0.5},
        AMOUNTS + 0.1,
        lambda x, w, lam, mu: mix(
            w,
            stats.expon(0, 1 / lam).logpdf(x),
            stats.lognorm(1, 0, np.exp(mu)).logpdf(x),
            stats.halfnorm(0, 3).logpdf(x),
        ),
        lambda pm, w, lam, mu: {
            "w": w,
            "comp_dists": [pm.Exponential.dist(lam), pm.LogNormal.dist(mu), pm.HalfNormal.dist(3)],
        },
        outside=[-1.0],
        invalid=[{"lam": -1}],
        of_components=["lam"],
    ),
    Row(
        "Mixture(counts)",
        {"w": [0.4, 0.6], "mu": [1.0, 6.0]},
        COUNTS,
        lambda x, w, mu: mix(w, *stats.poisson.logpmf(x, mu[:, None])),
        lambda pm, w, mu: {"w": w, "comp_dists": pm.Poisson.dist(mu)},
        outside=[-1, 1.5],
        free=False,
    ),
    Row(
        "Mixture(batched vectors)",
        {"w": [0.4, 0.6], "mu": VECTORS[:2], "cov": [COV, np.eye(3) + 0.1]},
        VECTORS,
        lambda x, w, mu, cov: mix(w, mvn(x, mu[0], cov[0]), mvn(x, mu[1], cov[1])),
        lambda pm, w, mu, cov: {"w": w, "comp_dists": pm.MvNormal.dist(mu, cov)},
    ),
    Row(
        "Mixture(listed weights)",
        {"w": [0.4, 0.6], "a": [1.0, 2.0, 6.0]},
        [[0.2, 0.3, 0.5], [0.9, 0.09, 0.01]],
        lambda x, w, a: mix(w, *[stats.dirichlet(b).logpdf(x.T) for b in (a, a[::-1])]),
        lambda pm, w, a: {"w": w, "comp_dists": [pm.Dirichlet.dist(b) for b in (a, a[::-1])]},
    ),
    Row(
        "ZeroInflatedPoisson(mu)",
        {"psi": 0.7, "mu": 3.0},
        COUNTS,
        lambda x, psi, mu: inflated(x, psi, stats.poisson(mu)),
        moments=lambda psi, mu: (psi * mu, psi * mu * (1 + (1 - psi) * mu)),
        outside=[-1, 0.5],
        invalid=[{"psi": 1.1}, {"mu": -1}],
        free=False,
    ),
    Row(
        "ZeroInflatedBinomial(p)",
        {"psi": 0.7, "p": 0.2},
        COUNTS,
        lambda x, psi, p: inflated(x, psi, stats.binom(9, p)),
        fixed(n=9),
        outside=[10],
        free=False,
    ),
    Row(
        "ZeroInflatedNegativeBinomial(mu,alpha)",
        {"psi": 0.7, "mu": 3.0, "alpha": 1.5},
        COUNTS,
        lambda x, psi, **params: inflated(x, psi, nbinom(**params)),
        free=False,
    ),
    Row(
        "HurdlePoisson(mu)",
        {"psi": 0.7, "mu": 0.8},
        COUNTS,
        lambda x, psi, mu: hurdle(x, psi, stats.poisson(mu)),
        outside=[-1],
        invalid=[{"psi": -0.1}],
        free=False,
    ),
    Row(
        "HurdleNegativeBinomial(p,n)",
        {"psi": 0.7, "p": 0.4, "n": 1.5},
        COUNTS,
        lambda x, psi, p, n: hurdle(x, psi, stats.nbinom(n, p)),
        free=False,
    ),
    Row(
        "HurdleGamma(alpha,beta)",
        {"psi": 0.7, "alpha": 0.6, "beta": 2.0},
        AMOUNTS,
        lambda x, psi, alpha, beta: hurdle(x, psi, stats.gamma(alpha, 0, 1 / beta)),
        outside=[-0.5],
        invalid=[{"alpha": 0}],
        free=False,
    ),
    Row(
        "HurdleLogNormal(mu,sigma)",
        {"psi": 0.7, "mu": 0.3, "sigma": 0.8},
        AMOUNTS,
        lambda x, psi, mu, sigma: hurdle(x, psi, stats.lognorm(sigma, 0, np.exp(mu))),
        free=False,
    ),
]

ROWS = [*VECTOR_ROWS, *SERIES_ROWS, *MIXTURE_ROWS]


def each_row(keep=lambda row: True):
    return pytest.mark.parametrize("row", [row for row in ROWS if keep(row)], ids=str)
