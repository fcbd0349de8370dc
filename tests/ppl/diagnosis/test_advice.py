"""`explain` on priors that the data contradict, missing links, and modes of unlike height."""

import numpy as np
import pytest
import xarray as xr

import ppl
from ppl.planning.priors import priors_of
from ppl.results import container
from ppl.results.fit import free_variables
from tests.support.fits import quick_fit

pytestmark = pytest.mark.results
X = np.linspace(-3, 3, 100)
NORMAL = np.random.default_rng(0).normal(size=(4, 500))
EXPONENTIAL = np.random.default_rng(0).exponential(size=(4, 500))
BETWEEN = ppl.distributions.transforms.Interval(-1, 1)


def explained(priors=None, lp=None, **draws):
    axes = ("chain", "draw", "item")
    attrs = free_variables(priors) if priors else {}
    posterior = xr.Dataset({k: (axes[: x.ndim], x) for k, x in draws.items()}, attrs=attrs)
    stats = xr.Dataset({} if lp is None else {"lp": (axes[:2], lp)})
    return ppl.explain(container.pack({"posterior": posterior, "sample_stats": stats}))


def as_slope(x):
    ppl.Normal("y", x * X, 1, observed=X)


def as_scale(x):
    ppl.Normal("y", 0, x, observed=X)


@pytest.mark.parametrize(
    ("prior", "use", "draws", "kind"),
    [
        (lambda: ppl.Normal("x", 1, 2), as_slope, 21 + 0.1 * NORMAL, "prior_conflict"),
        (lambda: ppl.Normal("x", 1, 2), as_slope, 7 + 0.1 * NORMAL, None),
        (lambda: ppl.Exponential("x", 1), as_scale, 12 + NORMAL, "prior_conflict"),
        (lambda: ppl.LogNormal("x", 0, 0.5), as_scale, 0.01 + 1e-3 * NORMAL, "prior_conflict"),
        (lambda: ppl.HalfNormal("x", 1e4), as_scale, 0.01 + 1e-3 * NORMAL, None),
        (lambda: ppl.HalfCauchy("x", 1), as_scale, 80 + NORMAL, None),
        (lambda: ppl.Uniform("x", 0, 5), as_scale, 5 - 0.02 * EXPONENTIAL, "prior_bound"),
        (lambda: ppl.Uniform("x", 0, 5), as_scale, 4.8 + 0.02 * NORMAL, None),
        (lambda: ppl.Uniform("x", 0, 5), as_scale, 0.02 * EXPONENTIAL, None),
        (lambda: ppl.HalfNormal("x"), as_slope, 0.02 * EXPONENTIAL, "prior_bound"),
        (lambda: ppl.Exponential("x", 50), as_slope, 0.02 * EXPONENTIAL, None),
        (lambda: ppl.Normal("x", transform=BETWEEN), as_slope, 1 - EXPONENTIAL / 50, "prior_bound"),
    ],
)
def test_a_posterior_against_its_prior(prior, use, draws, kind):
    with ppl.Model() as model:
        use(prior())
    report = explained(priors_of(model.lowered), x=draws)
    assert [found.kind for found in report] == ([kind] if kind else []), report


def test_how_far_out_a_fit_is(tmp_path):
    with ppl.Model(coords={"site": ["north", "south"]}) as model:
        ppl.Normal("y", ppl.Normal("mu", [0, 5], 2, dims="site"), 0.02, observed=[1, 25])
    report = ppl.explain(quick_fit(model, 500, checkpoint=tmp_path))
    (found,) = report
    assert found.elements == ("mu[south]",)
    assert found.figures["deviations"] == pytest.approx(10, abs=0.05)
    assert ppl.explain(ppl.load(tmp_path)) == report


@pytest.mark.parametrize(
    ("family", "rule", "link"),
    [
        (ppl.Bernoulli, "`p` must be at least 0 and at most 1", "invlogit"),
        (ppl.Poisson, "`mu` must be at least 0", "exp"),
    ],
)
def test_a_parameter_that_leaves_its_domain_is_named(family, rule, link):
    with ppl.Model() as model:
        ppl.Normal("bystander")
        family("y", ppl.Normal("a", 0.5) + ppl.Normal("b") * X, observed=X > 1)
    with pytest.warns(ppl.ConvergenceWarning) as caught:
        fit = quick_fit(model, compute_convergence_checks=True)
    (found,) = ppl.explain(fit)
    assert (found.kind, found.variables) == ("domain", ("a", "b"))
    for text in (" ".join(str(w.message) for w in caught), found.message + found.advice):
        assert rule in text and f"ppl.math.{link}" in text and "target_accept" not in text


@pytest.mark.parametrize(("gap", "kind"), [(0.3, "label_switching"), (6, "modes"), (70, "modes")])
def test_only_modes_of_one_height_are_labels_that_switch(gap, kind):
    first, second, lp = np.random.default_rng(1).normal(size=(3, 4, 500))
    side = np.array([1, 1, -1, 1])[:, None]
    x = np.stack([side + 0.1 * first, 0.1 * second - side], -1)
    report = explained(x=x, lp=2 * lp - gap * (side < 0))
    assert [found.kind for found in report] == [kind]
    assert ("unharmed" in str(report)) == (kind == "label_switching")


def test_elements_that_overlap_within_the_best_mode_do_not_switch_labels():
    shared, own, lp = np.random.default_rng(1).normal(size=(3, 4, 500))
    is_low = np.array([0, 1, 0, 0])[:, None]
    x = np.stack([shared, own - shared], -1) + 30 * is_low[..., None]
    assert [found.kind for found in explained(x=x, lp=lp - 70 * is_low)] == ["modes"]
