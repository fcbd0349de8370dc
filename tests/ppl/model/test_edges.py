"""An observation where the density is 0 or infinite is refused on its line."""

import numpy as np
import pytest

import ppl
from ppl.distributions.base import resize
from ppl.lowering.debugging import debug
from tests.support.fits import fit_with, predict

WEIGHTS = [[0.2, 0.3, 0.5], [0.5, 0.5, 0.0]]


def beside_zeros(a):
    return ppl.Mixture.dist([0.2, 0.8], [ppl.DiracDelta.dist(0.0), ppl.Beta.dist(a, a)])


REFUSED = [
    (lambda a: ppl.Beta.dist(a, 1), 0),
    (lambda a: ppl.Beta.dist(1, a), 1),
    (lambda a: ppl.Beta.dist(0.5, 0.5), 1),
    (lambda a: ppl.Beta.dist([1, 2], a), 0),
    (lambda a: ppl.Beta.dist(mu=0.5, nu=a), 0),
    (lambda a: ppl.Kumaraswamy.dist(1, a), 1),
    (lambda a: ppl.LogitNormal.dist(a), 1),
    (lambda a: ppl.Gamma.dist(a, 1), 0),
    (lambda a: ppl.ChiSquared.dist(3), 0),
    (lambda a: ppl.Weibull.dist(a, 1), 0),
    (lambda a: ppl.LogLogistic.dist(1, a), 0),
    (lambda a: ppl.LogNormal.dist(a), 0),
    (lambda a: ppl.InverseGamma.dist(1, a), 0),
    (lambda a: ppl.Wald.dist(a, alpha=0.25), 0.25),
    (lambda a: ppl.Triangular.dist(0, 2, a), 2),
    (lambda a: ppl.Interpolated.dist(np.arange(3.0), np.array([1.0, 1, 0])), 2),
    (lambda a: ppl.Censored.dist(ppl.Weibull.dist(a, 1), upper=3), 0),
    (lambda a: ppl.Truncated.dist(ppl.Gamma.dist(a, 1), upper=3), 0),
    (lambda a: ppl.Mixture.dist([0.5, 0.5], ppl.Beta.dist(a, [1, 2])), 0),
    (beside_zeros, 1),
]
VALID = [
    (lambda a: ppl.Exponential.dist(a), 0),
    (lambda a: ppl.Beta.dist(1, a), 0),
    (lambda a: ppl.Beta.dist(a, [2, 1]), 1),
    (lambda a: ppl.Gamma.dist(1, a), 0),
    (lambda a: ppl.Gompertz.dist(a, 1), 0),
    (lambda a: ppl.GenPareto.dist(0, a, 0.2), 0),
    (lambda a: ppl.Tweedie.dist(a, 1, 1.5), 0),
    (lambda a: ppl.Triangular.dist(0, 1 + a, 0), 0),
    (lambda a: ppl.HurdleGamma.dist(0.5, a, 1), 0),
    (lambda a: ppl.Censored.dist(ppl.Weibull.dist(a, 1), upper=[3, 0]), 0),
    (lambda a: ppl.Mixture.dist([0.5, 0.5], ppl.Beta.dist([1, 2], a)), 0),
    (beside_zeros, 0),
]


@pytest.mark.parametrize("family, edge", REFUSED)
def test_it_raises_with_the_row_and_what_to_do(family, edge):
    message = rf"'y'.*observation {float(edge)} in row 1 is on the edge.* 0 or infinite\. (If|Move)"
    with ppl.Model() as model, pytest.raises(ValueError, match=message):
        model.register_rv(resize(family(ppl.HalfNormal("a")), [2]), "y", observed=[0.5, edge])


@pytest.mark.parametrize("family, edge", VALID)
def test_an_edge_with_a_density_is_kept(family, edge):
    with ppl.Model() as model:
        model.register_rv(resize(family(ppl.HalfNormal("a")), [2]), "y", observed=[0.5, edge])
    assert "No problems" in debug(model, None, "dlogp", False)


def test_weights_of_zero():
    with ppl.Model():
        a = ppl.HalfNormal("a")
        for family, args in ((ppl.Dirichlet, [a * np.ones(3)]), (ppl.StickBreakingWeights, [a, 2])):
            with pytest.raises(ValueError, match=r"0.0 at index \(1, 2\).*DirichletMultinomial"):
                family("w", *args, observed=WEIGHTS)
        ppl.Dirichlet("w", [2, 3, 1], observed=WEIGHTS)


def test_only_rows_that_count_and_are_exact():
    with ppl.Model():
        life = ppl.Weibull.dist(ppl.HalfNormal("a"), 1)
        ppl.Beta("dropped", 2, 2, observed=[0.5, 0], weights=[1, 0])
        ppl.IntervalCensored("early", life, lower=[0, 1], upper=[1, 1])
        with pytest.raises(ValueError, match="'exact'.*in row 1 is on the edge"):
            ppl.IntervalCensored("exact", life, lower=[1, 0], upper=[2, 0])


def test_placeholders_predict_but_are_not_fitted():
    with ppl.Model() as model:
        ppl.Beta("y", ppl.HalfNormal("a"), 2, observed=ppl.Data("seen", np.zeros(3)))
    for values in (np.zeros(3), [0.5, 1.0]):
        ppl.set_data({"seen": values}, model)
        assert predict(fit_with(model, a=1.5), model).shape == (1, len(values))
        assert ppl.sample_prior_predictive(2, model)["prior_predictive"]["y"].min() > 0
        with pytest.raises(ValueError, match=r"'y' \(defined at .*is on the edge"):
            ppl.sample(model=model)


def test_observing_a_variable_later():
    with ppl.Model() as model:
        ppl.Beta("y", ppl.HalfNormal("a"), 2, shape=3)
    with pytest.raises(ValueError, match=r"'y'.*1.0 in row 1 .*\(2 are, in all\)"):
        ppl.observe(model, {"y": [0.5, 1, 0]})
