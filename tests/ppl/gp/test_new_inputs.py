"""After `set_data`, a prediction follows the fitted function or says what to write."""

import numpy as np
import pytest
import xarray as xr

import ppl
from ppl import gp

X = np.linspace(0, 5, 6)[:, None]
Y = np.sin(X[:, 0])
NEW = {"reversed": X[::-1], "fewer": X[:4] + 0.5, "more": np.linspace(0, 5, 9)[:, None]}


def latent(kind, **options):
    def add(x, cov):
        process = kind(cov)
        inputs = [x] if isinstance(process, gp.LatentKron) else x
        ppl.Normal("y", process.prior("f", inputs, **options), 0.1, observed=Y)
        return process

    return add


def marginal(x, cov):
    process = gp.Marginal(cov_func=cov)
    process.marginal_likelihood("y", x, Y, 0.1)
    return process


def on_a_grid(x, cov):
    process = gp.MarginalKron(cov_funcs=[cov])
    process.marginal_likelihood("y", [x], Y, 0.1)
    return process


def sparse(x, cov):
    process = gp.MarginalApprox(cov_func=cov)
    process.marginal_likelihood("y", x, X[::2], Y, 0.1)
    process.conditional("y", x)
    return process


TIED = {
    "Latent": latent(lambda cov: gp.Latent(cov_func=cov)),
    "centred": latent(lambda cov: gp.Latent(cov_func=cov), reparameterize=False),
    "TP": latent(lambda cov: gp.TP(scale_func=cov, nu=4)),
    "LatentKron": latent(lambda cov: gp.LatentKron(cov_funcs=[cov])),
    "Marginal": marginal,
    "MarginalKron": on_a_grid,
    "MarginalApprox": sparse,
}


def fitted(add):
    """Prior draws stand in for a fit's, since only their link to the data matters."""
    x = ppl.Data("x", X)
    process = add(x / 1.0, gp.cov.Matern52(1, ppl.LogNormal("ls", 0, 0.1)))
    prior = ppl.sample_prior_predictive(20, random_seed=0)
    draws, data = (xr.Dataset(dict(prior[k].data_vars)) for k in ("prior", "constant_data"))
    draws = draws.drop_vars("y", errors="ignore")
    return process, xr.DataTree.from_dict({"posterior": draws, "constant_data": data})


def predicted(fit, name):
    new = ppl.sample_posterior_predictive(
        fit, var_names=[name], predictions=True, random_seed=0, progressbar=False
    )
    return new["predictions"][name].values


@pytest.mark.filterwarnings("ignore:.*potentials")
@pytest.mark.parametrize("inputs", NEW)
@pytest.mark.parametrize("kind", TIED)
def test_a_process_that_is_tied_to_its_inputs_refuses_others(kind, inputs):
    with ppl.Model():
        process, fit = fitted(TIED[kind])
        process.conditional("f_new", ppl.Data("x_new", X[:2]))
        ppl.set_data({"x": NEW[inputs]})
        for name in ("y", "f_new"):
            with pytest.raises(ValueError, match=r"'x'.*conditional"):
                predicted(fit, name)
        ppl.set_data({"x": X, "x_new": NEW[inputs]})
        assert predicted(fit, "f_new").shape == (1, 20, len(NEW[inputs]))


def periodic(cov):
    return gp.HSGPPeriodic(5, cov_func=gp.cov.Periodic(1, 3.0, cov.ls))


@pytest.mark.parametrize(
    "kind",
    [
        lambda cov: gp.HSGP([8], c=1.5, cov_func=cov),
        lambda cov: gp.HSGP([8], [4.0], None, "centered", cov_func=cov),
        periodic,
    ],
)
def test_a_basis_keeps_the_fitted_function(kind):
    with ppl.Model():
        _, fit = fitted(latent(kind))
        ppl.set_data({"x": X[[4, 0, 1]]})
        np.testing.assert_allclose(predicted(fit, "f"), fit["posterior"]["f"][..., [4, 0, 1]])
