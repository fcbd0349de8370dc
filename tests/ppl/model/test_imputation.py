import numpy as np
import pytest
from scipy import stats

import ppl
from tests.support.fits import quick_fit

pytestmark = pytest.mark.filterwarnings("ignore::ppl.ImputationWarning")
GAP = np.nan


def test_gaps_in_data_follow_set_data():
    with ppl.Model() as model:
        ppl.Normal("y", 0, 1, observed=ppl.Data("d", [0.5, GAP, 2]))
        assert model.initial_point()["y_unobserved"].shape == (1,)
        assert model.point_logps(round_vals=15)["y_observed"] == pytest.approx(-3.962877066409345)
        ppl.set_data({"d": [GAP, 1, GAP, GAP]})
        assert model.initial_point()["y_unobserved"].shape == (3,)
        ppl.set_data({"d": [1.0, 2.0]})
        assert model.free_RVs == [] and model.observed_RVs == [model["y"]]


def test_each_gap_has_its_own_parameters_and_the_transform():
    rate = np.array([[1.0], [2.0]]) * [1, 3, 5]
    rows = np.array([[0.1, GAP, 0.3], [GAP, 0.5, 0.6]])
    with ppl.Model() as model:
        y = ppl.Exponential("y", rate, observed=rows)
        ppl.Potential("later", (y * np.arange(6).reshape(2, 3)).sum())
    logps = model.point_logps({"y_unobserved": [0.2, 0.4]}, round_vals=12)
    each = stats.expon(scale=1 / rate).logpdf([[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]])
    assert list(model.initial_point()) == ["y_unobserved_log__"]
    assert logps["y_observed"] == pytest.approx(each[~np.isnan(rows)].sum())
    assert logps["y_unobserved"] == pytest.approx(each[np.isnan(rows)].sum() + np.log(0.08))
    assert logps["later"] == pytest.approx(7.0)


def test_gaps_under_a_mixture_with_parameters_by_row():
    mu = np.arange(6.0).reshape(3, 2)
    with ppl.Model() as model:
        ppl.Mixture("y", [0.3, 0.7], ppl.Normal.dist(mu, [1, 2]), observed=[1, GAP, 3])
    each = np.log(stats.norm(mu, [1, 2]).pdf([[1], [2], [3]]) @ [0.3, 0.7])
    logps = model.point_logps({"y_unobserved": [2.0]}, round_vals=12)
    assert logps == pytest.approx({"y_unobserved": each[1], "y_observed": each[0] + each[2]})


def test_a_gap_in_a_vector_is_conditioned_on_the_rest():
    with ppl.Model():
        cov = [[1, 0.8], [0.8, 1]]
        ppl.MvNormal("y", np.zeros(2), cov=cov, observed=[[2.0, GAP], [0.0, 1.0]])
        fit = quick_fit(draws=1000, idata_kwargs={"log_likelihood": True})
        assert ppl.sample_posterior_predictive(fit).posterior_predictive["y"].shape[2:] == (2, 2)
    imputed = fit.posterior["y"].values[..., 0, 1]
    assert (imputed.mean(), imputed.std()) == pytest.approx((1.6, 0.6), abs=0.07)
    assert fit.observed_data["y_observed"].values.tolist() == [2, 0, 1]


@pytest.mark.results
def test_missing_counts_are_drawn_exactly():
    with ppl.Model(coords={"row": list("abcd")}):
        rate = ppl.Gamma("rate", 2, 1)
        y = ppl.Poisson("y", rate, observed=[3, GAP, 5, 4], dims="row")
        ppl.Deterministic("total", y.sum())
        fit = quick_fit(draws=2000)
        only = quick_fit(draws=2000, var_names=["total"], chain_ids=[2])
        predicted = ppl.sample_posterior_predictive(fit).posterior_predictive
    imputed = fit.posterior["y"].sel(row="b").values
    exact = stats.nbinom(14, 0.8)
    assert imputed.dtype == np.int64
    assert imputed.mean() == pytest.approx(exact.mean(), abs=0.12)
    assert imputed.std() == pytest.approx(exact.std(), abs=0.12)
    assert np.array_equal(fit.posterior["total"], imputed + 12)
    assert list(only.posterior.data_vars) == ["total"]
    assert np.array_equal(only.posterior["total"][0], imputed[2] + 12)
    assert set(predicted.data_vars) == {"y", "y_observed", "total"}
    assert np.array_equal(predicted["y"][..., 1], imputed)
    assert np.array_equal(predicted["y"][..., [0, 2, 3]], predicted["y_observed"])


def test_an_imputed_predictor_learns_from_the_outcome():
    with ppl.Model():
        x = ppl.Normal("x", 0, 1, observed=[0.3, GAP])
        ppl.Normal("y", x, 1, observed=[0.0, 4.0])
        imputed = quick_fit(draws=1000).posterior["x_unobserved"].values
        prior = ppl.sample_prior_predictive(5, random_seed=1)
    assert (imputed.mean(), imputed.var()) == pytest.approx((2, 0.5), abs=0.08)
    assert np.array_equal(prior.prior["x_unobserved"][..., 0], prior.prior_predictive["x"][..., 1])


def test_gaps_as_placeholders_for_new_rows():
    with ppl.Model():
        x, rows = ppl.Data("x", [1.0, 2.0, 3.0]), ppl.Data("rows", [1.0, GAP, 3.0])
        ppl.Normal("y", ppl.Normal("b", 1, 0.001) * x, 0.001, observed=rows)
        fit = quick_fit()
        for change in [{"x": [10.0, 20.0]}, {"rows": [GAP, GAP]}, {"rows": [0.0, GAP]}]:
            ppl.set_data(change)
            predicted = ppl.sample_posterior_predictive(fit).posterior_predictive["y"]
            np.testing.assert_allclose(predicted.mean(["chain", "draw"]), [10, 20], atol=0.01)


def test_missing_counts_share_what_is_left_of_their_row():
    counts = [[2, 3, 5], [GAP, GAP, 4], [3, GAP, 4]]
    with ppl.Model():
        ppl.Multinomial("y", 10, ppl.Dirichlet("p", np.ones(3)), observed=counts)
        ppl.DirichletMultinomial("spread", 10, [1, 2, 3], observed=counts[1])
        fit = quick_fit(draws=1000).posterior
    assert fit["p"][..., 2].mean() == pytest.approx(14 / 33, abs=0.01)
    assert (fit["y"].values.sum(-1) == 10).all()
    for imputed, right in [(fit["y"][..., 1, 0], (6, 7)), (fit["spread"][..., 0], (1, 2))]:
        moments = imputed.mean(), imputed.var()
        assert moments == pytest.approx(stats.betabinom(6, *right).stats(), rel=0.1)


@pytest.mark.filterwarnings("ignore::ppl.DiscreteStepWarning")
@pytest.mark.parametrize("rest", [5, 300])
def test_missing_counts_that_other_terms_use(rest):
    with ppl.Model():
        y = ppl.Multinomial("y", rest + 4, [0.2, 0.3, 0.4, 0.1], observed=[GAP, GAP, 4, GAP])
        ppl.Normal("guess", y[0], rest**0.5 / 2, observed=rest / 2)
        imputed = quick_fit(draws=1000).posterior["y"].values
    k = np.arange(rest + 1)
    weights = stats.binom(rest, 1 / 3).pmf(k) * stats.norm(k, rest**0.5 / 2).pdf(rest / 2)
    assert (imputed.sum(-1) == rest + 4).all()
    assert imputed[..., 0].mean() == pytest.approx(np.average(k, weights=weights), rel=0.03)


def test_missing_weights_and_zero_sums_keep_their_totals():
    with ppl.Model():
        ppl.Dirichlet("w", [1, 2, 3, 4], observed=[[GAP, GAP, 0.4, GAP], [0.1, GAP, 0.2, 0.3]])
        ppl.ZeroSumNormal("c", observed=[GAP, 1, GAP, GAP])
        fit = quick_fit(draws=1000).posterior
    w, c = fit["w"].values.reshape(-1, 2, 4), fit["c"].values.reshape(-1, 4)
    np.testing.assert_allclose(w.sum(-1), 1)
    np.testing.assert_allclose(w[:, 0, [0, 1, 3]].mean(0), 0.6 * np.r_[1, 2, 4] / 7, atol=0.01)
    np.testing.assert_allclose(c.sum(-1), 0, atol=1e-12)
    assert (c[:, 0].mean(), c[:, 0].var()) == pytest.approx((-1 / 3, 2 / 3), abs=0.08)


def test_bounds_follow_the_gaps():
    def exponentials(size):
        return ppl.math.exp(ppl.MvNormal.dist(0, np.eye(2)))

    with ppl.Model() as model:
        above = ppl.distributions.transforms.Interval([2, 0, 5], None)
        ppl.Normal("x", observed=[GAP, 1, GAP], transform=above)
        ppl.CustomDist("y", dist=exponentials, observed=[GAP, 3])
    point = {"x_unobserved_interval__": [0, 0], "y_unobserved_interval__": [-1]}
    x, y = model.compile_fn([model["x"], model["y"]])(point)
    np.testing.assert_allclose([*x, *y], [3, 1, 6, np.exp(-1), 3])


def test_gaps_that_cannot_be_imputed_raise_on_their_line():
    with ppl.Model() as model:
        with pytest.raises(ValueError, match="'y'.*leave a part of the total.*row 1"):
            ppl.Multinomial("y", 5, [0.2, 0.3, 0.5], observed=[[1, 1, 3], [GAP, 4, 4]])
        with pytest.raises(NotImplementedError, match="'y'.*'ordered'"):
            ppl.Normal("y", observed=[GAP, 1, GAP], transform=ppl.distributions.transforms.ordered)
        with pytest.raises(NotImplementedError, match="'y'.*Wishart constrain each other"):
            ppl.Wishart("y", 3, np.eye(2), observed=[[1, GAP], [GAP, 1]])
    assert not model.named_vars
