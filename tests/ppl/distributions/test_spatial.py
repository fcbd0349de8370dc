import numpy as np
import pytest
from scipy import linalg, sparse, stats

import ppl
from ppl.distributions.multivariate import neighbours
from tests.support.densities import compiled_density, evaluated_logp
from tests.support.multivariate_references import AREAS, GRAPH


def chain(n):
    return sparse.diags([np.ones(n - 1)] * 2, [1, -1], format="csr")


def test_the_fitted_determinant_matches_the_eigenvalues(monkeypatch):
    grids = sparse.block_diag([sparse.kronsum(chain(15), chain(20)), GRAPH])
    values, _ = neighbours.Neighbours(grids).spectrum
    monkeypatch.setattr(neighbours, "MOST_AREAS_FOR_EIGENVALUES", 0)
    nodes, weights = neighbours.Neighbours(grids).spectrum
    alphas = np.tanh(np.linspace(-8, 8, 101))[:, None]
    exact = np.log1p(-alphas * values).sum(axis=1)
    np.testing.assert_allclose(np.log1p(-alphas * nodes) @ weights, exact, atol=1e-6)


def test_thirty_thousand_areas():
    n = 30_000
    W, x = chain(n), np.sin(np.arange(n) / 50)
    with ppl.Model() as model:
        alpha = ppl.Flat("alpha")
        field = ppl.CAR("field", 0, W, alpha, 2.0)
        ppl.ICAR("intrinsic", W, observed=x - x.mean())
    logp, gradient = compiled_density(model)[0](np.r_[0.99, x])
    values, degrees = np.cos(np.pi * np.arange(n) / (n - 1)), W @ np.ones(n)
    pull = degrees * x - 0.99 * (W @ x)
    car = 0.5 * (n * np.log(2) + np.log1p(-0.99 * values).sum()) - x @ pull
    icar = stats.norm(0, 0.001 * n).logpdf(0) - 0.5 * (np.diff(x) ** 2).sum()
    assert logp == pytest.approx(car + icar, abs=1e-3)
    slope = x @ (W @ x) - 0.5 * (values / (1 - 0.99 * values)).sum()
    assert gradient[0] == pytest.approx(slope, rel=1e-6)
    np.testing.assert_allclose(gradient[1:], -2 * pull, atol=1e-12)
    assert field.shape == ppl.draw(ppl.CAR.dist(0, W, 0.5, 1)).shape == (n,)


@pytest.mark.parametrize("W, free", [(GRAPH, 3), (linalg.block_diag(GRAPH[:2, :2], [[0]], 0), 1)])
def test_icar_is_normalised_in_an_unknown_sigma(W, free):
    with ppl.Model() as model:
        ppl.ICAR("x", W, ppl.Flat("sigma"), observed=np.zeros_like(AREAS))
    wide, narrow = [evaluated_logp(model, {"sigma": sigma}) for sigma in (2.0, 1.0)]
    assert wide - narrow == pytest.approx(-free * np.log(2))


def test_a_graph_in_data_cannot_change_unnoticed():
    with ppl.Model() as model:
        rv = ppl.CAR("x", 0, ppl.Data("W", GRAPH), 0.5, 1)
        assert np.isfinite(evaluated_logp(model, {"x": ppl.draw(rv)}))
        ppl.set_data({"W": chain(4).toarray().astype(int)})
    with pytest.raises(ValueError, match="'x'"):
        ppl.draw(rv)


@pytest.mark.parametrize(
    "W, message",
    [
        (np.triu(GRAPH), "symmetric"),
        (GRAPH[:3], "square"),
        (-GRAPH, "from 0 up"),
        (linalg.block_diag(GRAPH, 0), "row 4"),
    ],
)
def test_a_bad_graph_is_refused(W, message):
    with ppl.Model(), pytest.raises(ValueError, match=f"'x'.*{message}"):
        ppl.CAR("x", 0, sparse.coo_matrix(W), 0.5, 1)
