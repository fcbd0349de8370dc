"""Solves in models: fits, predictions, failures and mistakes."""

import pickle
import warnings

import numpy as np
import pytest

import ppl
import ppl.math as pt
from ppl.ode import Dose, Jump, forcing, solve
from tests.support.fits import predict, quick_fit
from tests.support.odes import many_systems
from tests.support.processes import run_python


def decay(t, y, k):
    return -k * y


def patients(solved):
    """One dose each, at their own times; either `solved` or in closed form."""
    rng = np.random.default_rng(0)
    with ppl.Model(coords={"patient": list("abc"), "visit": range(4)}) as model:
        times = ppl.Data("times", rng.uniform(2, 9, (3, 4)), dims=("patient", "visit"))
        given = ppl.Data("given", [0.0, 1, 2], dims="patient")
        k = ppl.LogNormal("k", -1, 0.5)
        if solved:
            level = solve(decay, 0.0, times, (k,), events=Dose(given[:, None], 10), rtol=1e-9)
        else:
            level = 10 * pt.exp(-k * (times - given[:, None]))
        level = ppl.Deterministic("level", level, dims=("patient", "visit"))
        ppl.Normal("y", level, 0.5, observed=rng.normal(2, 1, (3, 4)), dims=("patient", "visit"))
    return model


def test_a_fit_its_likelihood_and_predictions_for_other_patients():
    solved, exact = patients(True), patients(False)
    fit = quick_fit(solved, 1000)
    draws, expected = fit["posterior"]["k"], quick_fit(exact, 1000)["posterior"]["k"]
    assert abs(draws.mean() - expected.mean()) < 0.15 * expected.std()

    def answers(model):
        level = ppl.compute_deterministics(fit["posterior"], model=model, progressbar=False)
        options = {"model": model, "extend_inferencedata": False, "progressbar": False}
        scores = ppl.compute_log_likelihood(fit, **options)
        prior = ppl.draw(model["y"], 20, random_seed=1)
        times, coords = (
            np.linspace(3, 9, 10).reshape(2, 5),
            {"patient": ["d", "e"], "visit": range(5)},
        )
        ppl.set_data({"times": times, "given": [2.5, 0]}, model, coords=coords)
        return level["level"], scores["y"], prior, predict(fit, model, predictions=True)

    found = answers(solved)
    np.testing.assert_allclose(found[0], fit["posterior"]["level"], 1e-7)
    for a, b in zip(found, answers(exact), strict=True):
        np.testing.assert_allclose(a, b, 1e-6, 1e-6)


def test_other_processes_give_the_same_draws_and_can_unpickle_the_model(tmp_path):
    model = patients(True)
    here, there = (quick_fit(model, 50, chains=2, **x) for x in ({}, {"executor": "processes"}))
    assert here["posterior"]["k"].equals(there["posterior"]["k"])
    (tmp_path / "level").write_bytes(pickle.dumps(solve(decay, [1.0], [2.0], (0.5,))))
    code = "import pickle, ppl.math; print(pickle.load(open('level', 'rb')).shape)"
    assert "(1, 1)" in str(run_python(code, cwd=tmp_path))


def test_threads_that_share_the_systems_change_no_bit():
    model = many_systems(100)
    assert max(model.lowered.density_program().template.chunk_counts) > 1
    alone, team = (quick_fit(model, 3, tune=3, chains=1, cores=n) for n in (1, 2))
    assert alone["posterior"]["speed"].equals(team["posterior"]["speed"])


def test_the_source_is_the_same_for_more_systems():
    assert many_systems(100).kernel_source() == many_systems(170).kernel_source()


def hazards(t, y, p):
    return [p[..., 0] * y[..., 0] ** 2 + pt.sqrt(p[..., 1]) * pt.cos(p[..., 2] * t)]


def test_only_the_systems_that_fail_are_nan():
    p = np.array([[0, 0, 0], [1, 0, 0], [0, -1, 0], [0, 1, 1e7], [np.nan, 0, 0], [-1, 0, 0]])
    y = solve(hazards, np.ones((6, 1)), [0.5, 3], (p,)).eval()[..., 0]
    assert np.isnan(y[1:5]).all()
    np.testing.assert_allclose(y[[0, 5]], [[1, 1], [2 / 3, 1 / 4]], 1e-5)


@pytest.mark.parametrize(
    ("parameters", "t0", "words"),
    [
        (lambda x: [x, 0, 0], None, "blew up"),
        (lambda x: [0, 1 / 3 - x, 0], None, "were not finite"),
        (lambda x: [0, 1e-4, pt.switch(x > 1 / 3, 1e7, 0)], None, "more than `max_steps`"),
        (lambda x: [0, 0, 0], lambda x: x + 8 / 3, "before `t0`"),
    ],
    ids=["blow-up", "nan", "steps", "times"],
)
def test_a_fit_rejects_failures_and_says_how_often_and_why(parameters, t0, words):
    with ppl.Model():
        x = ppl.Normal("x")
        p = pt.stack(parameters(x))
        y = solve(hazards, [1.0], [3], (p,), t0(x) if t0 else 0, method="explicit", max_steps=900)
        ppl.Potential("solved", 1e-30 * y.sum())
        with pytest.raises(ppl.SamplingError, match=words):
            quick_fit(initvals={"x": 30.0})
        with warnings.catch_warnings(record=True, action="always") as caught:
            fit = quick_fit(chains=1, compute_convergence_checks=True)
    assert fit["posterior"]["x"].max() <= 1 / 3
    count = int(fit["sample_stats"]["diverging"].sum())
    (message,) = [str(x.message) for x in caught if words in str(x.message)]
    assert f"'x' took in about {count} of 200 draws" in message


def test_a_failure_is_rejected_even_if_a_switch_hides_its_nan():
    with ppl.Model(), pytest.warns(ppl.ConvergenceWarning) as caught:
        x = ppl.Normal("x")
        y = solve(lambda t, y: x * y**2, 1.0, [3.0])
        ppl.Potential("solved", 1e-30 * pt.switch(y > 0, y, 1.0))
        fit = quick_fit(compute_convergence_checks=True)
    assert fit["posterior"]["x"].max() <= 1 / 3
    assert [("blew up" in str(x.message)) for x in caught if "solve" in str(x.message)] == [True]


def test_predictive_draws_name_a_failure():
    y = solve(hazards, [1.0], [3], (pt.stack([ppl.Normal.dist(), 0, 0]),), method="explicit")
    with pytest.raises(ValueError, match="blew up"):
        ppl.draw(ppl.Poisson.dist(y), 20, random_seed=1)


SQUARE = np.ones((2, 2))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: solve(decay, 1, [1], 0.5), TypeError, "must be a tuple"),
        (lambda: solve(decay, 1, 1, (1,)), ValueError, "needs an axis"),
        (lambda: solve(decay, 1, [1, -2], (1,)), ValueError, "cannot precede `t0`"),
        (lambda: solve(decay, 1, [1, np.nan], (1,)), ValueError, "must be finite"),
        (lambda: solve(decay, 1, [1], (1,), rtol=0), ValueError, "`rtol`"),
        (lambda: solve(decay, 1, [1], (1,), atol=[1, 1]), ValueError, "2 entries, for 1"),
        (lambda: solve(decay, 1, [1], (1,), method="bdf"), ValueError, "'stiff'"),
        (lambda: solve(decay, SQUARE, np.ones((3, 1)), (1,)), ValueError, "differ in their sys"),
        (lambda: solve(lambda t, y: y[:1], [1, 2], [1]), ValueError, r"returns shape \(1,\)"),
        (lambda: solve(lambda t, y: pt.stack([y[1], y[0]]), SQUARE, [1]), ValueError, "mixes"),
        (lambda: solve(lambda t, y: y - y.mean(), SQUARE, [1]), ValueError, "mixes"),
        (lambda: solve(lambda t, y: pt.sort(y), [1, 2], [1]), NotImplementedError, "argsort"),
        (
            lambda: solve(lambda t, y: np.full((150, 150), 0.1) @ y, [1] * 150, [1]),
            ValueError,
            "20,000",
        ),
        (lambda: solve(decay, 1, [1], (1,), events=(1, 2)), TypeError, "Dose"),
        (lambda: solve(decay, 1, [1], (1,), events=Dose(-1, 2)), ValueError, "`events` cannot"),
        (lambda: solve(decay, 1, [1], (1,), events=Dose(1, 2, state=1)), IndexError, "among the 1"),
        (
            lambda: solve(decay, 1, [1], (1,), events=Jump(1, lambda t, y: [1, 2])),
            ValueError,
            "Jump",
        ),
        (lambda: Dose(1, np.nan), ValueError, "write 0 for none"),
        (lambda: Dose(1, 1, duration=-1), ValueError, "negative"),
        (lambda: forcing([0, 1], [1, np.nan]), ValueError, "missing rows"),
        (lambda: forcing([0, 1], [1, 2, 3]), ValueError, "must be equal"),
    ],
)
def test_mistakes(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_new_data_is_checked_too():
    model = patients(True)
    with pytest.raises(ValueError, match="cannot precede `t0`"):
        ppl.set_data({"given": [0, -1, 0]}, model)
        quick_fit(model)


def test_chains_leave_the_modes_with_the_wrong_number_of_cycles():
    times = np.linspace(0.5, 10, 20)
    seen = np.random.default_rng(0).normal(np.cos(2 * times), 0.2)
    with ppl.Model():
        speed = ppl.LogNormal("speed", 0.3, 0.5)
        y = solve(lambda t, y: [speed * y[1], -speed * y[0]], [1, 0], times, method="explicit")
        ppl.Normal("y", y[:, 0], 0.2, observed=seen)
        usual, two = (quick_fit(draws=5, chains=20, nuts=x) for x in ({}, {"starts": 2}))
    assert abs(usual["posterior"]["speed"] - 2).max() < 0.1
    assert abs(two["posterior"]["speed"] - 2).max() > 0.3
