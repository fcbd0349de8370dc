"""`explain` names planted causes, and keeps quiet about healthy fits."""

import html
import io
import runpy

import arviz as az
import numpy as np
import pytest
import xarray as xr
from matplotlib import pyplot

import ppl
from ppl.diagnosis import ridges
from ppl.results import container
from samplers import progress
from tests.support import planted
from tests.support.fits import posterior_of, quick_fit

pytestmark = [pytest.mark.results, pytest.mark.filterwarnings("error::RuntimeWarning")]
SEEDS = (1, 2)
PLAIN = {"reparameterize": False, "step": ppl.NUTS(textbook=True), "metric": "diag"}
"""A sampler that mild funnels do trouble."""


def explained(model, seed=1, **options):
    return ppl.explain(quick_fit(model, 1000, random_seed=seed, **options))


def only(report, kind):
    assert [x.kind for x in report] == [kind], report
    return report[0]


def made_up(diverging=None, lp=None, coords=None, **draws):
    """Return a result that has no record of a model, as another library's."""
    axes = ("chain", "draw", "item")
    posterior = xr.Dataset({k: (axes[: x.ndim], x) for k, x in draws.items()}, coords)
    stats = {
        k: (axes[:2], x) for k, x in {"diverging": diverging, "lp": lp}.items() if x is not None
    }
    return container.pack({"posterior": posterior, "sample_stats": xr.Dataset(stats)})


def noise(*shape):
    return np.random.default_rng(0).normal(size=(*shape, 4, 500))


@pytest.mark.parametrize("seed", SEEDS)
def test_neals_funnel(seed):
    found = only(explained(planted.funnel(), seed, reparameterize=False), "funnel")
    assert found.variables == ("v", "x") and "where `v` is low" in found.message


def test_centred_schools_by_their_labels():
    found = only(explained(planted.schools(centred=True), **PLAIN), "funnel")
    assert found.elements[:2] == ("tau", "theta[A]") and "non-centred" in found.advice


@pytest.mark.parametrize(("difference", "prior"), [(0.05, 10.0), (0.01, 1.0), (0.0, 1e6)])
def test_a_collinear_regression(difference, prior):
    found = only(explained(planted.regression(difference, prior)), "not_identified")
    assert set(found.elements) == {"beta[height]", "beta[span]"}
    assert "`beta[height] + beta[span]` is 1.9" in found.message


def test_a_product():
    assert (
        "`log(a) + log(b)` is 1.1" in only(explained(planted.product()), "not_identified").message
    )


@pytest.mark.parametrize("centres", [(-3.0, 3.0), (-5.0, 0.0, 5.0)])
def test_label_switching(centres):
    starts = [{"mu": np.roll(centres, chain)} for chain in range(4)]
    found = only(explained(planted.mixture(centres), initvals=starts), "label_switching")
    assert found.variables[0] == "mu" and "sigma" not in found.variables
    assert "give `mu` `transform=" in found.advice


def test_labels_of_scalars_that_switch_within_chains():
    low, high, other = noise(3) * 0.1 + np.array([-1, 1, 0])[:, None, None]
    swapped = np.arange(500) // 50 % 2 == 1
    fit = made_up(a=np.where(swapped, low, high), b=np.where(swapped, high, low), c=other)
    assert set(only(ppl.explain(fit), "label_switching").variables) == {"a", "b"}


def test_labels_of_components_that_overlap():
    a, b, coin = noise(3)
    side = np.sign(coin)
    fit = made_up(mu=np.stack([side + 0.55 * a, 0.55 * b - side], -1))
    only(ppl.explain(fit), "label_switching")


def test_strong_data_on_a_non_centred_variable_get_the_opposite_advice():
    group = np.arange(200) % 5
    with ppl.Model() as model:
        effects = ppl.Normal("mu", 0, 5) + ppl.HalfNormal("tau", 5) * ppl.Normal("z", shape=5)
        ppl.Normal("y", effects[group], 0.03, observed=group)
    assert "write it centred" in explained(model, **PLAIN)[0].advice
    assert not list(explained(model))


def test_modes_name_their_chains():
    starts = [{"root": x} for x in (-2, 2, 2, 2)]
    report = explained(planted.two_roots(), initvals=starts, chain_ids=[4, 5, 6, 7])
    assert only(report, "modes").variables == ("root",)
    assert "near -2.01 in chain 4, but near 2.01 in chains 5, 6 and 7" in report[0].message


def test_a_minor_mode_is_not_mistaken_for_labels():
    x, y, lp = noise(3)
    shift = np.array([0, 0, 30, 0])[:, None]
    found = only(ppl.explain(made_up(x=x + shift, y=y + shift, lp=lp - shift)), "modes")
    assert found.figures["lp_gap"] == pytest.approx(30, abs=0.5) and "initvals" in found.advice
    assert "sample_smc" in found.advice


@pytest.mark.parametrize(
    ("kind", "metric"),
    [
        ("sum", "auto"),
        ("sum", "diag"),
        ("separation", "auto"),
        ("scale", "auto"),
        ("unused", "auto"),
    ],
)
def test_an_improper_posterior(kind, metric):
    found = only(explained(planted.improper(kind), metric=metric), "improper")
    assert set(found.variables) == ({"lost", "other"} if kind == "sum" else {"lost"})
    assert "flat" in found.message


def test_divergences_at_a_hard_limit():
    found = only(explained(planted.wall()), "divergences")
    assert found.variables == ("x",) and "none above" in found.message


def test_where_divergences_gather_or_that_they_do_not():
    x, y, chance = noise(3)
    found = only(ppl.explain(made_up(x=x, y=y, diverging=y > 2)), "divergences")
    count = (y > 2).sum()
    assert found.variables == ("y",) and found.figures == {"divergences": count}
    assert f"{count} of the {count} divergences have `y` above 2" in found.message
    assert not only(ppl.explain(made_up(x=x, y=y, diverging=chance > 2)), "divergences").variables
    assert not ppl.explain(made_up(x=x, y=y, diverging=chance == chance.max()))


def test_slow_and_stuck_chains():
    x, y = noise(2)
    crawling = np.lib.stride_tricks.sliding_window_view(np.tile(y, 2), 20, 1)[:, :500].sum(-1)
    found = only(ppl.explain(made_up(x=x, y=crawling)), "slow_mixing")
    assert found.variables == ("y",) and "target_ess" in found.advice
    x[2] = 0.5
    assert "Chain 2 stayed" in only(ppl.explain(made_up(x=x)), "stuck").message
    only(ppl.explain(made_up(x=np.ones((4, 500)))), "stuck")


@pytest.mark.parametrize(
    "model",
    [
        lambda: planted.schools(centred=False),
        lambda: planted.regression(0.5),
        lambda: planted.mixture(ordered=True),
        planted.funnel,  # centring in warm-up masters it
        planted.unusual,
    ],
)
def test_healthy_fits_have_no_findings(model):
    model = model()
    for seed in SEEDS:
        report = explained(model, seed, target_accept=0.9)
        assert not report and str(report).startswith("Nothing to report"), report


@pytest.mark.parametrize("name", ["kidiq", "diamonds", "gp_pois_regr", "low_dim_gauss_mix"])
def test_correlated_reference_posteriors_are_not_called_unidentified(shared, name):
    suite = runpy.run_path(str(shared / "posteriors" / "models.py"))
    report = explained(suite["MODELS"][name][0](ppl, suite["load"](name)), target_accept=0.95)
    # The first slope of the diamonds is 6.7 under a standard normal prior.
    expected = {"prior_conflict"} if name == "diamonds" else set()
    assert {x.kind for x in report} - {"divergences"} == expected, report


def test_a_ridge_among_more_elements_than_the_draws_resolve():
    x = np.random.default_rng(0).normal(size=(2, 250, 100))
    x[..., 70] = x[..., 7] + 0.01 * x[..., 70]
    assert set(ppl.explain(made_up(x=x))[0].elements) == {"x[7]", "x[70]"}


def test_saved_and_loaded_fits_say_the_same(tmp_path):
    fit = quick_fit(planted.regression(0.0), 500, checkpoint=tmp_path / "run")
    fit.to_netcdf(str(tmp_path / "fit.nc"))
    report = ppl.explain(fit)
    assert "of 5 elements" in report.notes[-1]  # the free ones, without the deterministic's 100
    for copy in (az.from_netcdf(tmp_path / "fit.nc"), ppl.load(tmp_path / "run")):
        assert ppl.explain(copy) == report
    assert not ppl.explain(fit, var_names="sigma")


def test_users_text_stays_text():
    labels = ["<script>alert(1)</script>", "$\\bad{$ & \x1b[2J"]
    a, b = noise(2)
    report = ppl.explain(made_up(x=np.stack([a, a + 0.01 * b], -1), coords={"item": labels}))
    assert "<script>" not in report._repr_html_() and "\x1b" not in str(report)
    assert html.escape(labels[0]) in report._repr_html_()
    with pytest.warns(UserWarning, match="Glyph"):
        report.plot().savefig(io.BytesIO())
    pyplot.close("all")


def test_every_kind_of_panel_draws():
    x, y = noise(2)
    fits = {
        "x": made_up(x=x + np.array([0, 0, 0, 20])[:, None]),
        "draws": made_up(x=x, diverging=x > 1.5),
        "y": made_up(x=x, y=y * np.exp(2 * x), diverging=x < -2),
        "R-hat": made_up(x=x),
    }
    for label, fit in fits.items():
        figure = ppl.explain(fit).plot()
        figure.savefig(io.BytesIO(), dpi=20)
        assert figure.axes[0].get_ylabel() == label and figure.axes[0].has_data()
    pyplot.close("all")


def test_other_inputs():
    (x,) = noise(1)
    only(ppl.explain(made_up(x=x[:, :0])), "too_few_draws")
    assert "One chain" in ppl.explain(made_up(x=x[:1], n=x[:1] > 0)).notes[-1]
    assert not ppl.explain(made_up(n=x > 0))
    with pytest.warns(ppl.ConvergenceWarning):
        rough = ppl.fit("laplace", draws=4000, random_seed=1, model=planted.funnel())
    only(ppl.explain(rough), "approximation")
    with pytest.raises(TypeError, match="result of `ppl.sample`"):
        ppl.explain(posterior_of(x=x[0]))
    with pytest.raises(ValueError, match=r"some of \['x'\]"):
        ppl.explain(made_up(x=x), var_names=["y"])


def wide_result(**arrays):
    posterior = {k: (("chain", "draw", f"{k}_item")[: x.ndim], x) for k, x in arrays.items()}
    return container.pack({"posterior": xr.Dataset(posterior)})


def test_a_ridge_between_distant_elements_of_many(monkeypatch):
    monkeypatch.setattr(ridges, "_MOST_PRODUCTS", 0)
    x = np.random.default_rng(0).normal(size=(4, 200, 1200))
    x[..., 1100] = x[..., 77] + 0.01 * x[..., 1100]
    (found,) = ppl.explain(wide_result(x=x))
    assert found.kind == "not_identified" and set(found.elements) == {"x[77]", "x[1100]"}


def test_a_funnel_over_many_elements():
    rng = np.random.default_rng(0)
    scale = np.exp(np.repeat(rng.normal(size=(4, 20)), 10, axis=1))
    fit = wide_result(scale=scale, x=scale[..., None] * rng.normal(size=(4, 200, 600)))
    (found,) = ppl.explain(fit)
    assert found.kind == "funnel" and len(found.elements) == 601 and found.elements[0] == "scale"


def test_modes_in_many_elements_with_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_COUNTS", 0)
    x = np.random.default_rng(0).normal(size=(4, 100, 300))
    x[2:] += 30
    (found,) = ppl.explain(wide_result(x=x))
    assert found.kind == "modes" and len(found.elements) == 300
    assert capsys.readouterr().err.endswith("Seeking causes: 5 of 5 stages\n")
    ppl.explain(wide_result(x=x[..., :2]), progressbar=False)
    assert not capsys.readouterr().err
