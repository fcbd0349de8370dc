"""Integrals and conditionals, against the dense algebra of the density as it is written."""

import numpy as np
import pytest
from scipy import stats

import ppl as pm
import ppl.math as pt
from ppl.latents.integration import Integration
from ppl.latents.noise import Noise
from ppl_core import ops
from ppl_core.graph.evaluate import Evaluator, evaluate
from ppl_core.transforms.gradient import gradient
from tests.support.latent_normals import GAPS, INTEGRATED, START, N, U, W, Y, model_of


def integration_of(model):
    imputed = model.entries.keys() - model.written.keys()
    return Integration(model.lowered, list(model.lowered.terms), imputed)


def total(terms):
    return sum(ops.sum(term) for term in terms)


def marginal(lowered, integration):
    kept = [name for name in lowered.terms if name not in integration.replaced]
    return total(lowered.all_terms(kept) + integration.terms)


def flat(arrays):
    return np.concatenate([x.reshape(-1) for x in arrays])


def at_units(outputs, leaves, point):
    """Evaluate affine outputs: at leaves of 0, and their slopes in each element."""
    run = Evaluator(outputs, [*point, *leaves])
    ends = np.cumsum([x.static_size for x in leaves])
    rows = []
    for unit in np.eye(ends[-1] + 1)[:, 1:]:
        parts = [a.reshape(x.shape) for a, x in zip(np.split(unit, ends), leaves, strict=False)]
        rows.append(flat(run(*point.values(), *parts)))
    return rows[0], np.array(rows[1:]) - rows[0]


@pytest.mark.parametrize("body", INTEGRATED)
def test_the_marginal_density_and_the_draws_are_exact(body, monkeypatch):
    monkeypatch.setattr(Noise, "normal", Noise.uniform)  # so a draw is affine in its leaves
    model = model_of(body)
    lowered, integration = model.lowered, integration_of(model)
    assert set(lowered.values) - set(integration.names) - {"other"} == set("abst")
    latents = [lowered.values[name] for name in integration.names]
    rng = np.random.default_rng(1)
    point = {x: rng.uniform(-1, 1, x.shape) for x in lowered.values.values()}
    point = {x: value for x, value in point.items() if x not in set(latents)}

    joint = total(lowered.all_terms())
    slope, curvature = at_units(gradient(joint, latents), latents, point)
    covariance = np.linalg.inv(-curvature)
    (at_zero,) = evaluate([joint], point | {x: np.zeros(x.shape) for x in latents})
    mean = covariance @ slope
    expected = at_zero + 0.5 * (slope @ mean + np.linalg.slogdet(2 * np.pi * covariance)[1])
    assert evaluate([marginal(lowered, integration)], point)[0] == pytest.approx(expected, 1e-9)
    centre, root = at_units(integration.complete(latents), integration.noises, point)
    np.testing.assert_allclose(centre, mean, atol=1e-8)
    np.testing.assert_allclose(root.T @ root, covariance, atol=1e-8)


@pytest.mark.parametrize("noise", [1e-10, 1e-40])
def test_without_noise_a_series_with_a_vague_start_is_its_observations(noise):
    with pm.Model() as model:
        s, b = pm.HalfFlat("s"), pm.Flat("b")
        rho = pt.stack([b, -0.3])
        x = pm.AR("x", rho, 0.01, init_dist=pm.Normal.dist(0, 1e8), shape=N)
        pm.Normal("y", x + b, s, observed=Y)
    lowered, integration = model.lowered, integration_of(model)
    log_s, b = lowered.values["s"], lowered.values["b"]
    point = {log_s: np.log(noise), b: np.array(0.6)}
    point |= {x: np.full(x.shape, 0.3) for x in integration.noises}
    density = marginal(lowered, integration)
    outputs = [
        density,
        *gradient(density, [log_s, b]),
        *integration.complete([lowered.values["x"]]),
    ]
    value, by_log_s, by_b, draw = evaluate(outputs, point)

    def exact(b):
        x = Y - b
        steps = stats.norm.logpdf(x[2:], b * x[1:-1] - 0.3 * x[:-2], 0.01)
        return stats.norm.logpdf(x[:2], 0, 1e8).sum() + steps.sum() + np.log(noise)

    assert value == pytest.approx(exact(0.6), 1e-12)
    assert by_log_s == pytest.approx(1, abs=1e-9)
    assert by_b == pytest.approx((exact(0.6 + 1e-6) - exact(0.6 - 1e-6)) / 2e-6, 1e-8)
    np.testing.assert_allclose(draw, Y - 0.6, atol=1e-9)


def normal(**options):
    return pm.Normal("x", shape=N, **options)


def walk(**options):
    return pm.GaussianRandomWalk("x", **{"init_dist": START, "shape": N} | options)


def seen(mean, scale):
    return pm.Normal("y", mean, scale, observed=Y)


AS_WRITTEN = {
    "a link": lambda s: seen(pt.exp(normal()), s),
    "a square": lambda s: seen((x := normal()) * x, s),
    "a divisor": lambda s: seen(1 / normal(), s),
    "a condition": lambda s: seen(pt.switch((x := normal()) > 0, x, 0), s),
    "in the scale": lambda s: seen(x := normal(), s + x**2),
    "known noise": lambda s: seen(normal(sigma=s), 1),
    "heavy tails": lambda s: pm.StudentT("y", 4, normal(), sigma=s, observed=Y),
    "a potential": lambda s: (seen(x := normal(), s), pm.Potential("p", -abs(x))),
    "a free child": lambda s: (seen(x := normal(), s), pm.Laplace("z", x, 1)),
    "ordered": lambda s: seen(normal(transform=pm.distributions.transforms.ordered), s),
    "positive": lambda s: seen(normal(default_transform=pm.distributions.transforms.log), s),
    "a label": lambda s: seen(normal() * pm.Bernoulli("z", 0.5, shape=N), s),
    "all at once": lambda s: seen((x := normal()) - x.mean(), s),
    "neighbours": lambda s: seen((x := normal()) + pt.roll(x, 1), s),
    "two times": lambda s: seen((x := walk()) + x[::-1], s),
    "uneven shocks": lambda s: seen(pt.cumsum(U * normal()), s),
    "shocks and their sums": lambda s: seen(pt.cumsum(x := normal()) + x, s),
    "sums of a walk": lambda s: seen(pt.cumsum(walk()), s),
    "a heavy start": lambda s: seen(walk(init_dist=pm.Cauchy.dist(0, 1)), s),
    "many rows": lambda s: pm.Normal("y", normal(), s, observed=np.tile(Y, (9, 1))),
    "missing, and used": lambda s: pm.Poisson(
        "n", pt.exp(pm.Normal("x", 0, s, observed=GAPS)), observed=np.arange(N)
    ),
}


@pytest.mark.parametrize("name", AS_WRITTEN)
def test_what_has_no_cheap_closed_form_stays_as_written(name):
    integration = integration_of(model_of(lambda a, b, s, t: AS_WRITTEN[name](s)))
    assert (integration.names, integration.terms) == ([], [])


@pytest.mark.parametrize("where", ["prior", "noise", "missing row"])
def test_a_scale_must_still_be_positive(where):
    def body(a, b, s, t):
        x = walk(sigma=a if where == "prior" else t)
        pm.Normal("w", x, a if where == "noise" else s, observed=W)
        pm.Normal("y", b, pt.switch(np.isnan(GAPS) & (where == "missing row"), a, s), observed=GAPS)

    model = model_of(body)
    integration = integration_of(model)
    assert set(integration.names) == {"x", "y_unobserved"}
    run = Evaluator([marginal(model.lowered, integration)], list(model.lowered.values.values())[:4])
    assert np.isfinite(run(*np.full(4, 0.5))[0])
    assert run(*np.full(4, -0.5))[0] == -np.inf


CHOL = np.array([[1, 0], [0.8, 0.5]])
FAMILIES = {
    "Normal": ({"mu": 1, "sigma": 2}, stats.norm(1, 2)),
    "StudentT": ({"nu": 3, "mu": 1, "sigma": 2}, stats.t(3, 1, 2)),
    "LogNormal": ({"mu": 1, "sigma": 0.5}, stats.lognorm(0.5, scale=np.e)),
    "Weibull": ({"alpha": 2, "beta": 3}, stats.weibull_min(2, scale=3)),
    "MvNormal": ({"mu": [0, 1], "cov": CHOL @ CHOL.T}, stats.norm(1, np.hypot(1.8, 0.5))),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_missing_values_follow_their_family(family):
    params, law = FAMILIES[family]
    observed = np.full((4001, 2 if family == "MvNormal" else 1), np.nan)
    observed[0] = 1
    model = model_of(lambda *_: getattr(pm, family)("y", **params, observed=observed))
    integration, rng = integration_of(model), np.random.default_rng(0)
    noise = {x: rng.uniform(size=x.shape) for x in integration.noises}
    (draws,) = evaluate(integration.complete([model.lowered.natural("y")]), noise)
    assert stats.kstest(draws[1:].sum(-1), law.cdf).pvalue > 1e-3
