"""Arguments of the wrong kind raise when they depend on unknowns too."""

import numpy as np
import pytest

import ppl
from tests.support.fits import quick_fit

Y = np.array([[0.3, 0.1], [1.0, 0.7], [-0.5, -0.4]])
EYE = np.eye(2)
START = {"init_dist": ppl.MvNormal.dist(0, EYE), "observed": Y}
MISTAKES = {
    "`cov` must be symmetric.*Cholesky factor": lambda f: ppl.MvNormal("y", 0, f, observed=Y),
    "`tau` must be symmetric": lambda f: ppl.MvNormal("y", 0, tau=f),
    "`chol` must be lower.*transpose": lambda f: ppl.MvNormal("y", 0, chol=f.T, observed=Y),
    "`chol` must be lower.*covariance": lambda f: ppl.MvNormal("y", 0, chol=f @ f.T, observed=Y),
    "`chol` must be lower triangular": lambda f: ppl.MvNormal("y", 0, chol=f, lower=False),
    "`scale` must be symmetric": lambda f: ppl.MvStudentT("y", 3, scale=f, observed=Y),
    "`colcov` must be": lambda f: ppl.MatrixNormal("y", 0, np.eye(3), colcov=f, observed=Y),
    "`rowchol` must be": lambda f: ppl.MatrixNormal("y", 0, rowchol=f.T, colcov=EYE),
    r"`covs\[1\]` must be": lambda f: ppl.KroneckerNormal("y", 0, covs=[EYE, f], sigma=1),
    r"`chols\[0\]` must be": lambda f: ppl.KroneckerNormal("y", 0, chols=[f.T, EYE]),
    "'y'.*must be symmetric": lambda f: ppl.Wishart("y", 3, f),
    "'y'.*`cov` must be": lambda f: ppl.MvGaussianRandomWalk("y", [0, 0], cov=f, **START),
    "'mixed'.*symmetric": lambda f: ppl.Mixture(
        "mixed", [0.5, 0.5], [ppl.MvNormal.dist(0, EYE), ppl.MvNormal.dist(0, f)], observed=Y
    ),
    "a covariance or precision matrix must be symmetric": lambda f: ppl.Potential(
        "y", ppl.logp(ppl.MvNormal.dist(0, f), Y)
    ),
    "`p` must be weights": lambda _: ppl.Categorical("y", ppl.Beta("p", 1, 1, shape=2), observed=1),
    "`p` must be weights.*the sum is": lambda _: ppl.Multinomial(
        "y", 3, ppl.Beta("p", 1, 1, shape=2), observed=[1, 2]
    ),
    "`w` must be weights": lambda _: ppl.NormalMixture("y", ppl.Uniform("w", shape=2), [0, 1], 1),
    "`n` must be a whole number": lambda _: ppl.Binomial("y", ppl.Normal("n", 9), 0.5, observed=3),
}


def factor():
    return ppl.LKJCholeskyCov("c", n=2, eta=2, sd_dist=ppl.Exponential.dist(1, shape=2))[0]


@pytest.mark.parametrize("message", MISTAKES)
def test_it_raises_before_sampling(message):
    with ppl.Model():
        MISTAKES[message](factor())
        with pytest.raises(ValueError, match=f"(?s){message}"):
            quick_fit()


def test_so_do_optimisers_and_forward_draws():
    with ppl.Model():
        ppl.MvNormal("y", 0, factor(), observed=Y)
        for call in (ppl.find_MAP, ppl.sample_prior_predictive, lambda: ppl.fit("laplace")):
            with pytest.raises(ValueError, match="symmetric"):
                call()


@pytest.mark.parametrize("threshold", [2, 100])
def test_a_matrix_that_goes_wrong_only_far_from_the_start(threshold):
    with ppl.Model():
        x = ppl.Flat("x")
        ppl.Normal("z", x, 1, observed=10)
        ppl.MvNormal("y", 0, EYE + (x > threshold) * np.array([[0, 0.5], [0, 0]]), observed=Y)
        if threshold > 10:
            assert quick_fit()["posterior"]["x"].mean() == pytest.approx(10, abs=0.3)
            return
        with pytest.raises(ValueError, match="symmetric"):
            quick_fit()
