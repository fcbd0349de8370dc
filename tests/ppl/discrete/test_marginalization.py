"""The summed density and the draws' chances, against every joint value in turn."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

import ppl
import ppl.math as pt
from ppl.discrete import marginalization
from ppl.discrete.sites import unknowns_of
from ppl.discrete.treatment import Treatment
from ppl.lowering.terms import Position
from ppl_core.graph.evaluate import Evaluator, evaluate
from ppl_core.transforms.gradient import gradient
from ppl_core.transforms.vectorize import vectorize

Y = np.array([0.3, -1.2, 2.0, 0.7])
TIMES = np.array([3, 0, 2, 2, 5, 1])
COUNTS = np.array([4, 0, 2, 1, 7, 1])
GRID = 20_000
CASES = {}


def case(build):
    CASES[build.__name__] = build
    return build


def labels(count=4):
    return ppl.Normal("mu", shape=3), ppl.Categorical("z", [0.2, 0.5, 0.3], shape=count)


@case
def mixture():
    mu, z = labels()
    ppl.Normal("y", mu[z], pt.exp(mu)[z], observed=Y)


@case
def vector_mixture():
    mu, z = ppl.Normal("mu", shape=(2, 2)), ppl.Bernoulli("z", 0.4, shape=3)
    covariances = pt.as_tensor([[[1, 0.5], [0.5, 2]], [[3, -1], [-1, 1]]])
    ppl.MvNormal("y", mu[z], covariances[z], observed=COUNTS.reshape(3, 2))


@case
def occupancy():
    z, p = ppl.Bernoulli("z", ppl.Beta("psi", 1, 1), shape=3), ppl.Beta("p", 1, 1)
    ppl.Bernoulli("y", z[:, None] * p, observed=[[0, 1], [0, 0], [1, 1]])


@case
def ragged_visits():
    mu, z = labels()
    ppl.Poisson("y", pt.exp(mu[z[np.array([2, 0, 2, 2, 3, 0])]]), observed=COUNTS)


@case
def imputed_predictors():
    slopes = ppl.Normal("slopes", shape=2)
    with pytest.warns(ppl.ImputationWarning):
        a = ppl.Bernoulli("a", 0.3, observed=[1, None, None, 0])
        b = ppl.Categorical("b", [0.2, 0.5, 0.3], observed=[2, 0, None, None])
    ppl.Normal("y", pt.stack([a, b], axis=1) @ slopes, observed=Y)


@case
def bounds_by_row():
    k = ppl.Binomial("k", np.array([1, 3, 2]), ppl.Beta("p", 1, 1))
    ppl.Normal("y", k + ppl.DiscreteUniform("shift", [-1, 0, 4], [0, 2, 4]), observed=Y[:3])


@case
def transform_follows_the_label():
    z = ppl.Bernoulli("z", 0.3, shape=4)
    ppl.Normal("y", ppl.Uniform("x", 0, 1 + 2 * z), observed=Y)


@case
def two_change_points():
    first, rates = ppl.DiscreteUniform("first", 0, 3), ppl.Exponential("rates", 1, shape=3)
    second = ppl.DiscreteUniform("second", first + 1, 5)
    ppl.Poisson("y", rates[(first < TIMES) * 1 + (second < TIMES)], observed=COUNTS)


def change_point(condition):
    def build():
        tau, rates = ppl.DiscreteUniform("tau", -1, 6), ppl.Exponential("rates", 1, shape=2)
        ppl.Poisson("y", pt.switch(condition(tau), rates[0], rates[1]), observed=COUNTS)

    return build


CASES |= {
    "tau < t": change_point(lambda tau: tau < TIMES),
    "tau <= t": change_point(lambda tau: tau <= TIMES),
    "tau > t": change_point(lambda tau: tau > TIMES),
    "5 - tau / 2 >= t": change_point(lambda tau: 5 - tau / 2 >= TIMES),
    "shifted rows": change_point(lambda tau: pt.roll(tau > TIMES, 2)),
    "two rows at once": change_point(lambda tau: (tau > TIMES) ^ (tau > TIMES)[::-1]),
    "also used directly": change_point(lambda tau: (tau > TIMES) & (tau < 4)),
}


@case
def impossible_before_the_change():
    tau, rate = ppl.DiscreteUniform("tau", 0, 6), ppl.Exponential("rate", 1)
    ppl.Poisson("y", pt.switch(tau > np.arange(6), 0, rate), observed=[0, 0, 0, 2, 0, 1])


@case
def summed_potential():
    mu, z = labels()
    rows = -((Y - mu[z]) ** 2)
    ppl.Potential("twice", rows.sum() + rows.sum() - pt.sum(mu[z]))


def coupled(mean):
    def build():
        mu, z = labels()
        ppl.Normal("y", mean(mu, z), observed=Y)

    return build


# Each has one row of data for each label, as a mixture has.
COUPLED = {
    "reversed": coupled(lambda mu, z: mu[z] * mu[z[::-1]]),
    "lagged": coupled(lambda mu, z: mu[z] + 0.5 * pt.roll(z, 1)),
    "centred": coupled(lambda mu, z: mu[z] - mu[z].mean()),
    "running": coupled(lambda mu, z: pt.cumsum(mu[z])),
    "mixed": coupled(lambda mu, z: (np.eye(4) + 0.1) @ mu[z]),
    "own index": coupled(lambda mu, z: mu[z[z]]),
    "class size": coupled(lambda mu, z: pt.inc_subtensor(pt.zeros(3)[z], 1.0)[z] * mu[0]),
    "first is special": coupled(lambda mu, z: mu[z] * z[0]),
    "outer": coupled(lambda mu, z: (mu[z][:, None] * z).sum(axis=1)),
    "sorted": coupled(lambda mu, z: mu[pt.sort(z)]),
}
CASES |= COUPLED


def treated(build):
    with ppl.Model() as model:
        build()
    lowered = model.lowered
    position = Position(lowered)
    return lowered, position, Treatment(lowered, position, lowered.all_terms(), (), "cpu")


def total(terms):
    return sum(pt.sum(term) for term in terms)


@pytest.mark.parametrize("name", CASES)
def test_against_every_joint_value(name):
    lowered, position, treatment = treated(CASES[name])
    assert not treatment.stepped
    rng, free = np.random.default_rng(0), list(position.values.values())
    point = {x: rng.normal(size=x.shape) / 2 for x in free}
    discrete = {lowered.entries[name]: leaf for name, leaf in position.discrete.items()}
    unknowns = unknowns_of(discrete, lowered.rewrite)
    leaves = [u.leaf for u in unknowns]

    ranges = [
        range(int(low), int(high) + 1)
        for u in unknowns
        for low, high in zip(u.lower.flat, u.upper.flat, strict=True)
    ]
    states = np.array(list(itertools.product(*ranges)))
    joint = total(lowered.all_terms())
    at = Evaluator([joint, *gradient(joint, free)], [*free, *leaves])
    cuts = np.cumsum([x.static_size for x in leaves])[:-1]
    results = []
    for state in states:
        parts = zip(np.split(state, cuts), leaves, strict=True)
        logp, *slopes = at(*point.values(), *[part.reshape(x.shape) for part, x in parts])
        results.append(np.concatenate([[logp], *map(np.ravel, slopes)]))
    is_possible = np.array(results)[:, 0] > -np.inf
    results, states = np.array(results)[is_possible], states[is_possible]
    chances = np.exp(results[:, 0] - logsumexp(results[:, 0]))

    summed = total(treatment.terms)
    logp, *slopes = evaluate([summed, *gradient(summed, free)], point)
    np.testing.assert_allclose(logp, logsumexp(results[:, 0]), rtol=1e-12)
    slopes = np.concatenate([x.ravel() for x in slopes])
    np.testing.assert_allclose(slopes, chances @ results[:, 1:], rtol=1e-9, atol=1e-12)

    # Evenly spread noise gives each site its marginal, to within one step for each joint state.
    grid = (np.arange(GRID) + 0.5) / GRID
    noises = {x: pt.as_tensor(np.outer(grid, np.ones(x.shape))) for x in position.noises}
    values = evaluate(vectorize(treatment.complete(leaves), noises, GRID), point)
    draws = np.concatenate([x.reshape(GRID, -1) for x in values], axis=1)
    assert set(map(tuple, np.unique(draws, axis=0))) <= set(map(tuple, states))
    for value in np.unique(states):
        shares = np.mean(draws == value, axis=0)
        np.testing.assert_allclose(shares, chances @ (states == value), atol=len(states) / GRID)


@pytest.mark.parametrize("name", CASES)
def test_only_what_is_separable_is_summed_row_by_row(name, monkeypatch):
    monkeypatch.setattr(marginalization, "MOST_OPERATIONS", 0)
    expected = ["z"] if name in COUPLED and name != "reversed" else []
    assert treated(CASES[name])[2].stepped == expected


def test_a_change_point_is_summed_over_many_rows_and_a_second_is_stepped():
    times = np.arange(3000)

    def build(count):
        points = [ppl.DiscreteUniform(f"tau{k}", 0, 2999) for k in range(count)]
        ppl.Normal("y", ppl.Normal("jump") * sum(tau < times for tau in points), observed=times)

    assert treated(lambda: build(1))[2].marginalized == ["tau0"]
    assert treated(lambda: build(2))[2].stepped == ["tau1"]


def test_labels_are_summed_and_a_switch_that_ties_them_is_stepped():
    def build():
        switch = ppl.Bernoulli("switch", 0.5)
        mu, z = labels(50)
        ppl.Normal("y", switch * mu[z], observed=np.zeros(50))

    treatment = treated(build)[2]
    assert (treatment.marginalized, treatment.stepped) == (["z"], ["switch"])


@pytest.mark.parametrize(
    "name", ["ragged_visits", "imputed_predictors", "impossible_before_the_change"]
)
def test_kernels_agree_with_numpy(name):
    _, position, treatment = treated(CASES[name])
    vector, free = np.linspace(-0.5, 0.7, position.size), list(position.values.values())
    logp, slopes = position.density(treatment.terms).bind().load()(vector, 0.5)
    summed, point = total(treatment.terms), zip(free, position.unpack(vector).values(), strict=True)
    expected = evaluate([summed, *gradient(summed, free)], dict(point))
    np.testing.assert_allclose([logp, *slopes], np.hstack(expected), rtol=1e-10, equal_nan=False)
