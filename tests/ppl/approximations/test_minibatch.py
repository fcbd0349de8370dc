"""A `Minibatch` is a few rows to ADVI's steps, and the whole data to everything else."""

import numpy as np
import pytest

import ppl
from ppl.approximations.subsampling import on_rows, subsampled
from ppl.sampling.extras import plan_for
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.walk import toposort

ROWS, BATCH = 101, 7
rng = np.random.default_rng(0)
X, Y, GROUP = rng.normal(size=(ROWS, 3)), rng.normal(size=ROWS), rng.integers(3, size=ROWS)
GAPS = np.where(np.arange(ROWS) % 10, Y, np.nan)


def batch(*arrays):
    return ppl.Minibatch(*arrays, batch_size=BATCH)


def covariance():
    return ppl.LKJCholeskyCov("c", n=3, eta=2, sd_dist=ppl.HalfNormal.dist())[0]


ROW_BY_ROW = {
    "groups": lambda b: ppl.Normal("y", b[batch(ppl.Data("g", GROUP))], observed=batch(Y)),
    "many groups": lambda b: ppl.Normal(
        "y", (b[0] * ppl.Normal("z", shape=ROWS))[batch(GROUP * 40)], observed=batch(Y)
    ),
    "whole predictors": lambda b: ppl.Normal("y", X @ b, observed=batch(Y)),
    "whole observations": lambda b: ppl.Normal(
        "y", ppl.Deterministic("m", batch(X) @ b), observed=Y
    ),
    "transposed": lambda b: ppl.Normal("y", b[:, None], observed=batch(X).T),
    "missing": lambda b: ppl.Normal("y", batch(X) @ b, observed=batch(GAPS)),
    "categories": lambda b: ppl.Categorical("y", logit_p=batch(X) * b, observed=batch(GROUP)),
    "ordinal": lambda b: ppl.OrderedLogistic("y", batch(X) @ b, [-1, 1], observed=batch(GROUP)),
    "mixture": lambda b: ppl.NormalMixture("y", [0.2, 0.3, 0.5], b, 1, observed=batch(Y)),
    "vectors": lambda b: ppl.MvNormal("y", b, chol=covariance(), observed=batch(X)),
    "counts": lambda b: ppl.Multinomial(
        "y", 1, ppl.math.softmax(batch(X) * b, axis=1), observed=batch(np.eye(3)[GROUP])
    ),
    "censored": lambda b: ppl.Censored(
        "y", ppl.Normal.dist(batch(X) @ b), 0, None, observed=batch(Y.clip(0))
    ),
}
TIED = {
    "running sum": lambda b: ppl.Normal("y", (batch(X) @ b).cumsum(), observed=batch(Y)),
    "mean": lambda b: ppl.Normal("y", (m := batch(X) @ b) - m.mean(), observed=batch(Y)),
}


@pytest.mark.filterwarnings("ignore::ppl.ImputationWarning")
@pytest.mark.parametrize("name", ROW_BY_ROW | TIED)
def test_a_batch_is_the_same_rows_of_the_whole_term_scaled_up(name):
    with ppl.Model() as model:
        (ROW_BY_ROW | TIED)[name](ppl.Normal("b", shape=3))
    lowered, inputs, rng = model.lowered, {}, np.random.default_rng(1)
    whole = lowered.terms["y_observed" if name == "missing" else "y"]
    part, reads_all = on_rows(whole, inputs)
    (((count, _), rows),) = inputs.items()
    given = {x: rng.normal(size=x.static_shape) for x in lowered.values.values()}
    given[rows] = rng.integers(count, size=BATCH)
    found, expected = evaluate([part, whole], given)
    np.testing.assert_allclose(found, expected[..., given[rows]] * count / BATCH, 1e-12)
    longest = max(
        x.static_size
        for x in toposort([part])
        if x.varies and x.inputs[1:] and x.op.name != "variable"
    )
    assert reads_all == (name in TIED) == (longest >= count)


@pytest.mark.results
@pytest.mark.filterwarnings("error")
def test_a_fit_reads_few_rows_at_each_step_and_finds_the_posterior_of_all():
    rng, costs = np.random.default_rng(2), []
    with ppl.Model() as model:
        group, x, y = ppl.Minibatch(
            ppl.Data("group", GROUP), ppl.Data("x", Y), ppl.Data("seen", Y), batch_size=50
        )
        ppl.Normal("y", ppl.Flat("a", shape=3)[group] + ppl.Flat("b") * x, observed=y)
        for rows in (1000, 100_000):
            groups, xs = rng.integers(3, size=rows), rng.normal(2, 1, rows)
            ys = groups - xs + rng.normal(size=rows)
            ppl.set_data({"group": groups, "x": xs, "seen": ys})
            part = subsampled(plan_for(model, None, {}, "cpu", (), rings=False))
            costs.append(part.program.template.cost)
        approx = ppl.fit("fullrank_advi", random_seed=1)
    assert costs[0] == costs[1]
    design = np.column_stack([np.eye(3)[groups], xs])
    precision = design.T @ design
    mean, deviations = np.linalg.solve(precision, design.T @ ys), np.diag(np.linalg.inv(precision))
    np.testing.assert_allclose((approx.mean - mean) / deviations**0.5, 0, atol=0.03)
    np.testing.assert_allclose(approx.std, deviations**0.5, rtol=0.03)
    squares = ((ys - design @ mean) ** 2).sum() + np.linalg.slogdet(precision)[1]
    assert approx.elbo == pytest.approx(-0.5 * (squares + (rows - 4) * np.log(2 * np.pi)), abs=0.01)
    assert approx.sample(5)["observed_data"]["y"].shape == (rows,)


def test_a_term_that_cannot_be_subsampled_is_named():
    with ppl.Model(), pytest.warns(UserWarning, match=r"\['y'\] is not computed row by row"):
        ppl.GaussianRandomWalk("y", ppl.Normal("m"), init_dist=ppl.Normal.dist(), observed=batch(Y))
        ppl.fit(0)


@pytest.mark.parametrize("total_size", [ROWS, X.shape, [ROWS, None], (..., 3), np.array(X.shape)])
def test_total_size_may_be_that_of_the_data(total_size):
    with ppl.Model() as model:
        ppl.Normal("y", observed=batch(X), total_size=total_size)
    assert evaluate(model.lowered.all_terms())[0].shape == X.shape


@pytest.mark.parametrize(
    ("define", "text"),
    [
        (lambda b: ppl.Normal("y", b, observed=batch(Y), total_size=10 * ROWS), "total_size"),
        (lambda b: ppl.Normal("y", b, observed=Y[:BATCH], total_size=ROWS), "total_size"),
        (lambda b: ppl.Normal("y", b * batch(Y), observed=Y[:BATCH]), "shape"),
        (lambda b: ppl.Potential("y", (b * batch(Y)).sum() * ROWS / BATCH), "Potential"),
        (lambda b: batch(X, Y[1:]), "as many rows"),
        (lambda b: batch(b * Y), "only data"),
        (lambda b: ppl.Minibatch(Y, batch_size=0), "batch_size"),
        (lambda b: ppl.Normal("y", (b * X[0])[batch(np.r_[-1, GROUP])]), "pandas"),
    ],
)
def test_mistakes(define, text):
    with ppl.Model(), pytest.raises((ValueError, NotImplementedError), match=text):
        define(ppl.Normal("b"))
