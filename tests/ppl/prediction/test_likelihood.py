"""The pointwise log-likelihood at given points, against SciPy and sums over every label."""

import itertools

import numpy as np
import pytest
from scipy import integrate, linalg, special, stats

import ppl
from tests.support.fits import quick_fit

pytestmark = pytest.mark.filterwarnings("ignore::ppl.ImputationWarning")
GAP = np.nan
COV = np.array([[1.0, 0.5, 0.2, 0.1], [0.5, 2, 0.3, 0], [0.2, 0.3, 1.5, 0.4], [0.1, 0, 0.4, 1]])
ROWS = np.array(
    [[0.3, 0.1, -1, 2], [GAP, -0.4, GAP, 1], [GAP] * 4, [1, 0.7, GAP, GAP], [0.5, GAP, 0.2, 3]]
)
START = ppl.Normal.dist(0, 2)
WALK = 4 + 0.49 * np.minimum.outer(np.arange(4), np.arange(4))


def scores(*points, **options):
    options |= {"extend_inferencedata": False, "progressbar": False}
    return ppl.compute_log_likelihood(list(points), **options).isel(chain=0, draw=0)


def of_seen(mean, cov, rows=ROWS, family=stats.multivariate_normal):
    mean = np.broadcast_to(mean, len(cov))
    masks = [(row, ~np.isnan(row)) for row in rows if not np.isnan(row).all()]
    return np.array([family(mean[s], cov[s][:, s]).logpdf(row[s]) for row, s in masks])


def autoregression():
    factor = np.linalg.inv(np.eye(4) - 0.6 * np.eye(4, k=-1)) * [2, 0.7, 0.7, 0.7]
    return of_seen(0, factor @ factor.T)


def logs_of_normals(mu, size):
    return ppl.math.log(ppl.math.exp(ppl.MvNormal.dist(mu, COV, size=size))) * 2


def two_normals():
    return np.logaddexp(np.log(0.3) + of_seen(0.2, COV), np.log(0.7) + of_seen(-0.2, COV))


ONES, A, B = np.ones(4), COV[:2, :2], COV[2:, 2:]
VECTORS = {
    "cov": (lambda m: (ppl.MvNormal, m, COV), lambda: of_seen(0.2, COV)),
    "tau": (lambda m: (ppl.MvNormal, m, {"tau": linalg.inv(COV)}), lambda: of_seen(0.2, COV)),
    "chol by row": (
        lambda m: (ppl.MvNormal, m, {"chol": np.stack([np.linalg.cholesky(COV)] * 5)}),
        lambda: of_seen(0.2, COV),
    ),
    "student": (
        lambda m: (ppl.MvStudentT, 4, {"mu": m, "scale": COV}),
        lambda: of_seen(0.2, COV, family=lambda *x: stats.multivariate_t(*x, df=4)),
    ),
    "kronecker": (
        lambda m: (ppl.KroneckerNormal, m, [A, B], {"sigma": 0.5}),
        lambda: of_seen(0.2, np.kron(A, B) + 0.25 * np.eye(4)),
    ),
    "walk": (
        lambda m: (ppl.GaussianRandomWalk, m, 0.7, {"init_dist": START}),
        lambda: of_seen(0.2 * np.arange(4), WALK),
    ),
    "ar": (lambda m: (ppl.AR, [3 * m], 0.7, {"init_dist": START}), autoregression),
    "sde": (
        lambda m: (ppl.EulerMaruyama, 1, lambda x, k: (-2 * k * x, 0.7), [m], {"init_dist": START}),
        autoregression,
    ),
    "mixture": (
        lambda m: (ppl.Mixture, [0.3, 0.7], ppl.MvNormal.dist(m * np.c_[[1, -1]] * ONES, COV)),
        two_normals,
    ),
    "listed mixture": (
        lambda m: (ppl.Mixture, [0.3, 0.7], [ppl.MvNormal.dist(x, COV) for x in (m, -m)]),
        two_normals,
    ),
    "mapped": (
        lambda m: (ppl.CustomDist, m * ONES, {"dist": logs_of_normals, "signature": "(n)->(n)"}),
        lambda: of_seen(0.4, 4 * COV),
    ),
}


@pytest.mark.parametrize("name", VECTORS)
def test_a_row_with_missing_values_gets_the_marginal_density(name):
    arguments, right = VECTORS[name]
    with ppl.Model():
        family, *args = arguments(ppl.Normal("m"))
        keywords = args.pop() if isinstance(args[-1], dict) else {}
        family("y", *args, **keywords, observed=ROWS)
        np.testing.assert_allclose(scores({"m": 0.2})["y_observed"], right())


def test_a_matrix_in_large_units():
    with ppl.Model():
        ppl.MatrixNormal("y", ppl.Flat("m"), A, colcov=B, observed=1e7 + ROWS[1].reshape(2, 2))
        found = scores({"m": 1e7})["y_observed"]
    np.testing.assert_allclose(found, of_seen(0, np.kron(A, B), ROWS[1:2])[0])


def test_rows_with_a_total():
    counts, weights = [[1, 2, 3, 4], [GAP, 2, GAP, 4]], [[0.1, 0.2, 0.3, 0.4], [GAP, 0.2, GAP, 0.4]]
    p, sticks = np.array([0.1, 0.2, 0.4, 0.3]), ppl.StickBreakingWeights.dist(2.5, 3)
    with ppl.Model():
        a = ppl.HalfNormal("a")
        ppl.Multinomial("plain", 10, p, observed=counts)
        ppl.DirichletMultinomial("spread", 10, a * p, observed=counts)
        ppl.Dirichlet("w", a * p, observed=weights)
        ppl.ZeroSumNormal("zero", a, observed=ROWS[1])
        cut = [[0.1, GAP, GAP, 0.4], [0.1, 0.2, GAP, GAP], [0.1, 0.2, GAP, 0.4]]
        ppl.StickBreakingWeights("sticks", a, 3, observed=cut)
        found = {k.removesuffix("_observed"): x.values for k, x in scores({"a": 2.5}).items()}
    joined = np.array([0.2, 0.3, 0.5])
    assert found["plain"][0] == pytest.approx(stats.multinomial(10, p).logpmf(counts[0]))
    assert found["plain"][1] == pytest.approx(stats.multinomial(10, joined).logpmf([2, 4, 4]))
    spread = stats.dirichlet_multinomial(2.5 * joined, 10).logpmf([2, 4, 4])
    assert found["spread"][1] == pytest.approx(spread)
    assert found["w"][1] == pytest.approx(stats.dirichlet(2.5 * joined).logpdf([0.2, 0.4, 0.4]))
    assert found["zero"] == pytest.approx(of_seen(0, 6.25 * (np.eye(4) - 0.25), ROWS[1:2])[0])

    x = np.linspace(0, 0.5, 2001)
    between = np.exp(ppl.logp(sticks, np.c_[0 * x + 0.1, x, 0.5 - x, 0 * x + 0.4]).eval())
    start = stats.beta(1, 2.5).logpdf([0.1, 0.2 / 0.9]).sum() - np.log(0.9)
    whole = ppl.logp(sticks, weights[0]).eval().item()
    assert found["sticks"] == pytest.approx([np.log(integrate.simpson(between, x=x)), start, whole])


def test_a_series_that_ends_early_is_a_shorter_one_and_other_gaps_are_refused():
    with ppl.Model():
        returns = ppl.Data("returns", [[0.5, -1, GAP, GAP], [0.3, GAP, GAP, GAP]])
        ppl.GARCH11("y", ppl.HalfNormal("omega"), 0.2, 0.3, 1, observed=returns)
        right = [stats.norm(0, [1, 0.75**0.5]).logpdf([0.5, -1]).sum(), stats.norm.logpdf(0.3)]
        np.testing.assert_allclose(scores({"omega": 0.4})["y_observed"], right)
        ppl.set_data({"returns": ROWS})
        with pytest.raises(NotImplementedError, match="'y'.*no formula.*GARCH11"):
            quick_fit(draws=10**8, idata_kwargs={"log_likelihood": True})  # before sampling


def left_out(states, prior, likelihoods):
    """Return each observation's density given the others, by a sum over all `states`."""
    each = np.array([likelihoods(np.array(z)) for z in states])
    priors = np.array([prior(np.array(z)) for z in states])
    flat = each.reshape(len(each), -1)
    totals = [
        special.logsumexp(priors + np.delete(flat, k, 1).sum(1)) for k in range(flat.shape[1])
    ]
    return (special.logsumexp(priors + flat.sum(1)) - np.array(totals)).reshape(each.shape[1:])


def test_a_label_for_each_row_gives_the_mixture():
    with ppl.Model():
        means = ppl.Normal("means", shape=2)[ppl.Categorical("z", [0.3, 0.7], shape=5)]
        ppl.MvNormal("y", means[:, None] * ONES, COV, observed=ROWS)
        ppl.Normal("unseen", means)
        np.testing.assert_allclose(scores({"means": [0.2, -0.2]})["y_observed"], two_normals())


def test_observations_that_share_a_label_are_scored_given_each_other():
    visits, heard = np.array([[0, 0, 0], [0, 1, 0], [1, 1, 0]]), np.array([0.1, 0.9, 1.2])
    with ppl.Model():
        z = ppl.Bernoulli("z", 0.4, shape=3)
        ppl.Bernoulli("visits", z[:, None] * ppl.Uniform("p"), observed=visits)
        ppl.Normal("heard", z, observed=heard)
        found, alone = scores({"p": 0.6}), scores({"p": 0.6}, var_names=["heard"])
    right = left_out(
        list(itertools.product([0, 1], repeat=3)),
        lambda z: stats.bernoulli(0.4).logpmf(z).sum(),
        lambda z: np.c_[
            stats.bernoulli(0.6 * z[:, None]).logpmf(visits), stats.norm(z).logpdf(heard)
        ],
    )
    np.testing.assert_allclose(np.c_[found["visits"], found["heard"]], right)
    np.testing.assert_allclose(alone["heard"], right[:, 3])


def test_a_missing_predictor_and_an_unbounded_count_are_labels():
    with ppl.Model():
        x = ppl.Bernoulli("x", 0.3, observed=[1, GAP, 0, GAP])
        ppl.Normal("y", ppl.Normal("b") * x, observed=ONES)
        ppl.Binomial("seen", ppl.Poisson("present", 8, shape=2), 0.5, observed=[3, 6])
        found = scores({"b": 2.5, "present": [5, 9]})
    on, off = stats.norm.pdf([1.5, 1])
    np.testing.assert_allclose(
        np.exp(found["y"]), [on, 0.3 * on + 0.7 * off, off, 0.3 * on + 0.7 * off]
    )
    np.testing.assert_allclose(found["seen"], stats.poisson(4).logpmf([3, 6]))


def test_a_state_of_a_long_chain_is_summed_given_its_neighbours_and_a_change_point_is_held():
    rng = np.random.default_rng(0)
    states, y = rng.integers(2, size=40), rng.normal(size=40)
    with ppl.Model():
        z = ppl.Bernoulli("z", 0.5, shape=40)
        ppl.Potential("sticky", 1.5 * ppl.math.eq(z[1:], z[:-1]).sum())
        ppl.Normal("y", z + (np.arange(40) < ppl.DiscreteUniform("change", 0, 39)), observed=y)
        found = scores({"z": states, "change": 7})["y"]
    signs = np.pad(2 * states - 1, 1)
    on, y = special.expit(1.5 * (signs[2:] + signs[:-2])), y - (np.arange(40) < 7)
    np.testing.assert_allclose(
        np.exp(found), on * stats.norm.pdf(y - 1) + (1 - on) * stats.norm.pdf(y)
    )


def test_labels_that_cannot_be_told_apart_are_named():
    with ppl.Model(), pytest.warns(UserWarning, match=r"\['z'\].*conditional"):
        ppl.Normal("y", ppl.Bernoulli("z", 0.5, shape=40).cumsum(), observed=np.zeros(40))
        scores({"z": np.zeros(40, int)})


@pytest.mark.results
def test_rows_keep_their_labels():
    with ppl.Model(coords={"row": list("abcde"), "visit": [10, 20, 30, 40]}):
        mu = ppl.Normal("mu")
        ppl.Normal("y", mu, observed=ROWS[:, 1], dims="row")
        ppl.Normal("plain", mu, observed=ROWS[:, 0])
        ppl.Normal("table", mu, observed=ROWS, dims=("row", "visit"))
        ppl.MvNormal(
            "vectors", mu, COV, observed=np.nan_to_num(ROWS, nan=0) + ROWS[4], dims=("row", "visit")
        )
        found = scores({"mu": 0.0})
        alone = scores({"mu": 0.0}, var_names=["y"])["y_observed"]
    assert found["y_observed"].sel(y_observed_dim_0="d") == pytest.approx(stats.norm.logpdf(0.7))
    assert alone.sel(row="d") == pytest.approx(stats.norm.logpdf(0.7))
    assert found["plain_observed_dim_0"].values.tolist() == [0, 3, 4]
    assert found["vectors_observed"].dims == ("row",)
    table = found["table_observed"]
    assert (table["table_observed_row"][4], table["visit"][4]) == ("b", 20)


def test_with_nothing_to_score_it_says_so():
    with ppl.Model():
        x = ppl.Normal("x")
        with pytest.raises(ValueError, match="no observed variable"):
            scores({"x": 0.0})
        with pytest.warns(UserWarning, match="no log-likelihood to compute"):
            assert "x" in quick_fit(idata_kwargs={"log_likelihood": True}).posterior
        ppl.Potential("term", -(x**2))
        with pytest.raises(ValueError, match="`Potential` is not scored"):
            scores({"x": 0.0})
        ppl.Normal("y", x, observed=[GAP, GAP])
        with pytest.raises(ValueError, match="no values that were seen"):
            scores({"x": 0.0})
        ppl.Normal("seen", x, observed=1.0)
        assert list(scores({"x": 0.0}).data_vars) == ["seen"]
