"""`calibrate` passes right models, and catches errors that are planted in a density."""

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.calibration.ranks import RANKS, Uniformity, cumulative_counts, rank_among

OPTIONS = {"simulations": 300, "draws": 250, "random_seed": 1, "progressbar": False}


def test_p_values_and_bands_are_those_of_uniform_ranks():
    test, ranks = Uniformity(50), np.random.default_rng(0).integers(RANKS, size=(50, 20_000))
    extremes = test.extremes(ranks)
    for level in np.quantile(extremes, [0.01, 0.2], method="lower"):
        times = (extremes <= level * (1 + 1e-9)).sum()
        assert stats.binomtest(times, 20_000, test.p_value(level * (1 + 1e-9))).pvalue > 1e-3
    (low, high), counts = test.band(0.05), cumulative_counts(ranks)
    assert 0.04 < ((counts < low) | (counts > high)).any(1).mean() < 0.055


def test_ties_go_by_lot_even_if_rounding_parts_them():
    draws = np.full((2, 100, 5000), 0.1 + 0.2)
    ranks = rank_among(draws, np.full(5000, 0.3), np.random.default_rng(0))
    assert stats.chisquare(np.bincount(ranks, minlength=RANKS)).pvalue > 1e-3


def measured(width=1.0, shift=0.0):
    """Its draws are right. Its density is so only with the defaults."""
    with ppl.Model(coords={"arm": ["a", "<b>"]}) as model:
        shift, width = ppl.Data("shift", [0, shift]), ppl.Data("width", width)
        ppl.CustomDist(
            "y",
            ppl.Normal("mean", dims="arm"),
            logp=lambda y, mean: -0.5 * ((y - mean - shift) / width) ** 2,
            random=lambda mean, rng, size: rng.normal(mean, size=size),
            observed=np.zeros((4, 2)),
        )
    return model


def test_a_right_density_passes():
    model = measured()
    report = ppl.calibrate(model, **OPTIONS)
    assert report and "every variable passed" in repr(report)
    assert report.table.index.tolist() == ["mean", "log_likelihood"]
    assert report.ranks["mean"].dims == ("simulation", "arm")
    assert report.ranks.equals(ppl.calibrate(model, cores=1, **OPTIONS).ranks)
    assert list(model.named_vars) == ["shift", "width", "mean", "y"]


@pytest.mark.parametrize(
    ("error", "pattern"), [({"width": 0.5}, "too narrow"), ({"shift": 0.3}, "too low")]
)
def test_a_planted_error_fails_and_is_described(error, pattern):
    report = ppl.calibrate(measured(**error), **OPTIONS)
    assert not report
    assert report.table.loc["mean", ["verdict", "posterior"]].tolist() == ["fail", pattern]
    if "shift" in error:
        assert report.table.loc["mean", "element"] == "mean[<b>]"
        assert "mean[&lt;b&gt;]" in report._repr_html_()
        (axes,) = report.plot("mean").axes
        assert axes.get_title() == "mean: too low"
        edge = axes.collections[0].get_paths()[0].vertices[:, 1].min()
        assert axes.lines[-1].get_ydata().min() < edge < axes.lines[0].get_ydata().min()


def test_labels_gaps_and_a_prior_that_follows_the_data():
    with ppl.Model():
        y = ppl.Data("data", [3, np.nan, 1, 5])
        rate = ppl.Gamma("rate", 2, 1 / y[0])
        mean = ppl.Deterministic("mean", rate + ppl.Bernoulli("raised", 0.4))
        with pytest.warns(ppl.ImputationWarning):
            ppl.Normal("y", mean, 2, observed=y)
        report = ppl.calibrate(var_names=["raised", "mean"], **OPTIONS)
    assert report and report.table.index.tolist() == ["raised", "mean", "log_likelihood"]


def test_a_generator_checks_a_potential():
    def model_with(power):
        with ppl.Model() as model:
            p = ppl.Uniform("p")
            ppl.Potential("tilt", ppl.Data("power", power) * ppl.math.log(p))
            ppl.Binomial("hits", 5, p, observed=2)
        return model

    def simulate(rng):
        return {"p": (p := rng.beta(3, 1)), "hits": rng.binomial(5, p)}

    with ppl.Model() as twin:
        ppl.Binomial("hits", 5, ppl.Beta("p", 3, 1))
    for generator in (simulate, twin):
        assert ppl.calibrate(model_with(2.0), generator=generator, **OPTIONS)
    report = ppl.calibrate(model_with(0.5), generator=simulate, **OPTIONS)
    assert report.table.loc["p", "posterior"] == "too low"
    for generator, message in [
        (None, "ignore the potentials"),
        (lambda rng: {"p": 0.5}, "a value for each of"),
        (lambda rng: {"p": 0.5, "hits": [1, 2]}, "but `generator` gives"),
    ]:
        with pytest.raises(ValueError, match=message):
            ppl.calibrate(model_with(2.0), generator=generator)


def test_what_cannot_be_simulated_is_refused():
    with ppl.Model():
        mean = ppl.Flat("mean")
        with pytest.raises(ValueError, match="the model has none"):
            ppl.calibrate()
        ppl.Normal("y", mean, observed=1)
        with pytest.raises(ValueError, match="'mean' .Flat. is improper"):
            ppl.calibrate()
