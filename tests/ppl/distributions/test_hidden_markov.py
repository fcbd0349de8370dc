"""Hidden Markov models, against going through every path of the states."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import ppl
import ppl.math as pt
from ppl.distributions import stacks
from ppl.distributions.leaves import distribution_of
from ppl.results import container
from ppl_core.ops.stationary import STATIONARY
from tests.support.densities import assert_kernel_is_right
from tests.support.paths import all_paths, enumerated

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
NAN = np.nan
P = np.array([[0.7, 0.2, 0.1], [0.3, 0.6, 0.1], [0.2, 0.3, 0.5]])
START, MU = np.array([0.5, 0.3, 0.2]), np.array([-1.0, 0.5, 2.0])
Y = np.array([0.1, -1.4, NAN, 2.2, 0.9])
X = np.array([0.5, -1.0, 0.0, 1.5, -0.5])
SLOPES = np.array([[0.0, 1.0, -1.0], [0.5, 0.0, 2.0], [-1.0, 1.0, 0.0]])
RAGGED = [Y, Y[:2], Y[::-1][:4], Y[:1], Y[1:]]
PADDED = np.array([[*x, *[NAN] * (5 - len(x))] for x in RAGGED])
COUNTS = np.array([0, 3, NAN, 0, 7])
PAIRS = np.stack([Y, [0.3, NAN, NAN, 1.0, -0.2]], -1)
CENTRES, COV = np.stack([MU, -MU], -1), np.array([[1.0, 0.4], [0.4, 0.8]])
CAPTURES = np.array([[1, 0, 1, 0, 0], [1, 1, 0, 0, 0], [1, 0, 0, 0, 0], [1, 1, 1, 0, 1]])
DRAWS = 4000


def log(x):
    with np.errstate(divide="ignore"):
        return np.log(x)


def seen(scores):
    return np.where(np.isnan(scores), 0.0, scores)


def normal(y, mu=MU):
    return seen(stats.norm(mu).logpdf(y[..., None]))


def settled(matrix):
    return np.linalg.matrix_power(matrix, 200)[0]


def of_pairs(y):
    is_seen = ~np.isnan(y)
    if not is_seen.any():
        return np.zeros(3)
    cov = COV[is_seen][:, is_seen]
    return [stats.multivariate_normal(mu[is_seen], cov).logpdf(y[is_seen]) for mu in CENTRES]


# Each takes a tensor that is 1, and gives keywords, and the start, matrices and scores they mean.


def ragged_with_covariates(one):
    logits = np.log(P) + np.outer(X, X)[..., None, None] * SLOPES
    means = MU + X[:, None]
    moves = pt.special.softmax(one * logits, -1)
    given = {"P": moves, "emissions": ppl.Normal.dist(one * means), "observed": RAGGED}
    matrices = softmax(logits, -1)
    return given, np.array([settled(x[0]) for x in matrices]), matrices, normal(PADDED, means)


def different_families(one):
    families = [ppl.DiracDelta.dist(0), ppl.Poisson.dist(4 * one), ppl.Geometric.dist(one / 3)]
    references = [stats.randint(0, 1), stats.poisson(4), stats.geom(1 / 3)]
    scores = seen(np.stack([x.logpmf(COUNTS) for x in references], -1))
    return (
        {"P": P, "emissions": families, "initial": START, "observed": COUNTS},
        START,
        P[None],
        scores,
    )


def vectors_seen_in_part(one):
    given = {"P": P, "emissions": ppl.MvNormal.dist(CENTRES, one * COV), "observed": PAIRS}
    return given, settled(P), P[None], np.array([of_pairs(y) for y in PAIRS])


def columns_of_a_table(one):
    columns = {"size": ppl.Normal.dist(one * MU), "count": ppl.Poisson.dist(one * START)}
    table = pd.DataFrame({"count": COUNTS[::-1], "other": X, "size": np.roll(Y, 1)})
    scores = normal(np.roll(Y, 1)) + seen(stats.poisson(START).logpmf(COUNTS[::-1, None]))
    return {"P": P, "emissions": columns, "observed": table}, settled(P), P[None], scores


def capture_recapture(one):
    survival, chances = np.array([0.9, 0.8, 0.7, 0.6]), np.array([0.4, 0.0])
    lives = one * survival[:, None, None, None]
    given = {
        "P": lives * np.array([[1, -1], [0, 0]]) + np.array([[0, 1], [0, 1]]),
        "emissions": ppl.Bernoulli.dist(one * chances),
        "initial": [1, 0],
        "observed": CAPTURES,
    }
    matrices = np.array([[[[s, 1 - s], [0, 1]]] for s in survival])
    return given, np.array([1, 0]), matrices, stats.bernoulli(chances).logpmf(CAPTURES[..., None])


def outliers_from_left_to_right(one):
    logits, y = log(np.triu(P)), np.array([900.0, -1.0, -700.0, 0.5, 2.0])
    given = {"logit_P": one + logits, "emissions": ppl.Normal.dist(one * MU), "observed": y}
    return given | {"initial": START}, START, softmax(logits, -1)[None], normal(y)


CASES = [
    *(ragged_with_covariates, different_families, vectors_seen_in_part),
    *(columns_of_a_table, capture_recapture, outliers_from_left_to_right),
]


def modelled(case):
    """Return the model, and for each series the logs of its start, matrices and scores."""
    with ppl.Model() as model:
        given, start, matrices, scores = case(ppl.Flat("one", initval=1.0))
        ppl.HiddenMarkov("y", **given)
    scores = scores.reshape(-1, *scores.shape[-2:])
    starts = np.broadcast_to(log(start), scores[:, 0].shape)
    moves = np.broadcast_to(log(matrices), (len(scores), *matrices.shape[-3:]))
    return model, list(zip(starts, moves, scores, strict=True))


def draws_of_one():
    with ppl.Model():
        ppl.DiracDelta("one", 1.0)
        prior = ppl.sample_prior_predictive(DRAWS)
    return container.group_of(prior, "prior")


def predicted(model, fit, *names):
    options = {"random_seed": 1, "progressbar": False, "return_inferencedata": False}
    drawn = ppl.sample_posterior_predictive(fit, model, var_names=list(names), **options)
    return [drawn[name][0] for name in names]


def assert_paths_follow(drawn, start, moves, scores):
    """The joint distribution of whole paths, by a chi-squared test."""
    paths, weights = all_paths(start, moves, scores)
    numbers = np.ravel_multi_index(drawn.T, (len(start),) * len(scores))
    counts, expected = np.bincount(numbers, minlength=len(paths)), len(drawn) * softmax(weights)
    assert not counts[expected < 1e-9].any()
    is_common = expected > 5
    counts, expected = [[*x[is_common], x[~is_common].sum()] for x in (counts, expected)]
    distance = np.sum(np.subtract(counts, expected) ** 2 / np.maximum(expected, 1))
    assert stats.chi2(len(counts)).sf(distance) > 1e-4


@pytest.mark.parametrize("case", CASES)
def test_density_gradient_scores_and_states_are_those_of_all_paths(case):
    model, series = modelled(case)
    assert [x.name for x in model.free_RVs] == ["one"]
    assert_kernel_is_right(model, {"one": np.array(1.0)})
    totals = [enumerated(*x)[0] for x in series]
    np.testing.assert_allclose(model.logp(sum=False)[-1].eval({"one": 1.0}).ravel(), totals, 1e-12)

    fit = draws_of_one()
    first = fit.isel(draw=[0])
    scores = ppl.compute_log_likelihood(first, model=model, extend_inferencedata=False)["y"]
    steps = []
    for start, moves, own in series:
        so_far = [logsumexp(all_paths(start, moves[:t], own[:t])[1]) for t in range(1, 6)]
        steps += list(np.diff(so_far, prepend=0)[own.any(-1)])
    np.testing.assert_allclose(scores.values.ravel(), steps, rtol=1e-9)

    (states,) = predicted(model, fit, "y_states")
    for drawn, logs in zip(states.reshape(DRAWS, -1, 5).swapaxes(0, 1), series, strict=True):
        assert_paths_follow(drawn, *logs)


def test_compiled_backward_sampling_draws_the_same_paths(monkeypatch):
    logs = log(START), np.log(P) + X[:, None, None] * SLOPES, normal(Y)
    series = ppl.HiddenMarkov.dist(logit_P=logs[1], emissions=ppl.Normal.dist(MU), initial=START)
    states, paths = distribution_of(series).states_given(ppl.math.as_tensor(Y)), []
    for cost in (-np.inf, np.inf):
        monkeypatch.setattr(stacks, "TO_COMPILE", cost)
        paths.append(ppl.draw(states, DRAWS, random_seed=0))
    np.testing.assert_array_equal(*paths)
    assert_paths_follow(paths[0], *logs)


def test_forecasts_go_on_from_the_observed_past_under_new_covariates():
    with ppl.Model(coords={"day": [1, 2, 3], "state": ["low", "mid", "high"]}) as model:
        one, x = ppl.Normal("one"), ppl.Data("x", X[:3], dims="day")
        mu = ppl.Deterministic("mu", one * MU, dims="state")
        logits = np.log(P) + x[:, None, None] * SLOPES
        emissions = ppl.Normal.dist(mu + x[:, None])
        ppl.HiddenMarkov("y", logit_P=logits, emissions=emissions, observed=Y[:3], dims="day")
        fit = ppl.sample_prior_predictive(DRAWS, var_names=["one"], random_seed=1)
        fit["prior"]["one"].values[...] = 1
        container.set_group(fit, "posterior", container.group_of(fit, "prior"))
        ppl.set_data({"x": X[3:]}, coords={"day": [4, 5]})
    y, states = predicted(model, fit, "y", "y_states")
    logits, means = np.log(P) + X[:, None, None] * SLOPES, MU + X[:, None]
    scores = normal(np.r_[Y[:3], NAN, NAN], means)
    shares = enumerated(log(settled(softmax(logits[0], -1))), logits, scores)[1]
    np.testing.assert_allclose(np.eye(3)[states].mean(0), shares[3:], atol=0.03)
    noise = y - means[[3, 4], states]
    np.testing.assert_allclose([noise.mean(0), noise.std(0) - 1], 0, atol=0.06)


def test_measurements_are_matched_by_name():
    tables = [pd.DataFrame({"count": COUNTS[:n], "size": Y[:n]}) for n in (5, 2)]
    with ppl.Model(coords={"who": [0, 1], "day": range(5), "what": ["count", "size"]}) as model:
        columns = {"size": ppl.Normal.dist(MU), "count": ppl.Poisson.dist(START)}
        ppl.HiddenMarkov("y", P, columns, observed=tables)
        ppl.HiddenMarkov("z", P, columns, observed=tables, dims=("who", "day", "what"))
    scores = normal(Y) + seen(stats.poisson(START).logpmf(COUNTS[:, None]))
    totals = [enumerated(log(settled(P)), log(P)[None], scores[:n])[0] for n in (5, 2)]
    np.testing.assert_allclose([x.eval() for x in model.logp(sum=False)], [totals] * 2)


def test_the_stationary_start_keeps_the_digits_of_a_rare_state():
    tiny = np.array([[1, 1e-40, 0], [0.5, 0, 0.5], [0, 1e-10, 1 - 1e-10]])
    np.testing.assert_allclose(STATIONARY(pt.as_tensor(tiny)).eval(), [1, 2e-40, 1e-30])


def emitted(states=3):
    return ppl.Normal.dist(MU[:states])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: {"P": None}, "give P, or logit_P"),
        (lambda: {"P": P[:2]}, "a row and a column for each state"),
        (lambda: {"P": P.T}, "`P` must be weights from 0 up that sum to 1"),
        (lambda: {"P": np.stack([P] * 4)}, "it has 5 times, but `P` has 4"),
        (lambda: {"P": np.eye(3)}, "needs `initial`, or else a chain in which each state"),
        (lambda: {"P": None, "logit_P": log(np.triu(P, 1))}, "a finite peak in each row"),
        (lambda: {"P": None, "logit_P": ppl.Flat("b") * P * Y[:, None, None]}, "has nan at index"),
        (lambda: {"initial": [0.5, 0.5]}, "`initial` has length 2"),
        (lambda: {"emissions": None}, "`emissions` is missing"),
        (lambda: {"emissions": MU}, "made by `.dist"),
        (lambda: {"emissions": emitted(2)}, "has length 2, but the number of states is 3"),
        (lambda: {"emissions": ppl.Normal.dist()}, "must differ by state"),
        (lambda: {"emissions": ppl.Normal.dist(np.ones((2, 3)))}, "but `emissions` has 2"),
        (lambda: {"emissions": {"a": ppl.MvNormal.dist(CENTRES, COV)}}, "single numbers"),
        (lambda: {"emissions": ppl.Gamma.dist(START, 1)}, "some state, not -1.4 in row 1"),
        (lambda: {"emissions": ppl.Poisson.dist(START)}, "a whole number, not 0.1 in row 0"),
        (lambda: {"observed": [0, np.inf]}, "must be finite"),
        (lambda: {"observed": []}, "at least 1 points in time"),
    ],
)
def test_bad_input_is_refused_on_its_line(change, message):
    with ppl.Model(), pytest.raises((TypeError, ValueError), match=f"'y'.*{message}"):
        ppl.HiddenMarkov("y", **{"P": P, "emissions": emitted(), "observed": Y} | change())
