"""The same checks for every family of vectors, series and mixtures."""

import cloudpickle
import numpy as np
import pytest

import ppl
from ppl.distributions.density import support_point
from ppl.distributions.leaves import distribution_of
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.variables import variable
from tests.support.densities import assert_kernel_is_right, assert_same_as_pymc, moved_start
from tests.support.multivariate_rows import ROWS, each_row

DRAWS = 20_000
MOST_STANDARD_ERRORS = 5


def assert_mean(samples, expected):
    error = samples.std(axis=0) / np.sqrt(len(samples))
    assert (abs(samples.mean(axis=0) - expected) <= MOST_STANDARD_ERRORS * error + 1e-12).all()


def direction_within_domain(x, rng):
    """A change of a parameter that keeps it symmetric, triangular, or summing to 1."""
    change = rng.normal(size=x.shape)
    if x.ndim > 1 and x.shape[-1] == x.shape[-2]:
        if np.array_equal(x, x * np.eye(x.shape[-1])):
            return change * np.eye(x.shape[-1])
        if np.array_equal(x, x.swapaxes(-1, -2)):
            return change + change.swapaxes(-1, -2)
        if np.array_equal(x, np.tril(x)):
            return np.tril(change)
    if x.ndim and np.allclose(x.sum(-1), 1):
        return change - change.mean(-1, keepdims=True)
    return change


def test_the_table_has_every_family():
    families = ppl.distributions
    names = {*families.multivariate.__all__, *families.timeseries.__all__}
    names |= set(families.compound.__all__) - {"Censored", "Truncated", "CustomDist", "DensityDist"}
    names.remove("Simulator")  # which has no density
    names.remove("IntervalCensored")  # whose bounds are observations, and which has its own tests
    assert names == {row.label.split("(")[0] for row in ROWS}


@each_row()
def test_logp(row):
    actual = ppl.logp(row.dist(ppl), row.value).eval()
    np.testing.assert_allclose(actual, row.logp(row.value, **row.params), rtol=1e-10, strict=True)


@each_row()
def test_kernel_and_its_gradient(row):
    model = row.model(ppl)
    assert_kernel_is_right(model, moved_start(model, keep=row.params))


@each_row(lambda row: row.outside)
def test_outside_the_support(row):
    for value in row.outside:
        assert ppl.logp(row.dist(ppl), value).eval() == -np.inf


@each_row(lambda row: row.invalid)
def test_invalid_parameters_raise_when_constant_and_else_reject(row):
    for change in row.invalid:
        ((name, bad),) = change.items()
        # A component is made first, on the user's own line, and so cannot name the variable.
        named = "must be" if name in row.of_components else "'x'"
        with ppl.Model(), pytest.raises(ValueError, match=named):
            row.variable(ppl, "x", row.params | {name: np.array(bad)})
        leaf = variable(name, np.shape(bad))
        logp = ppl.logp(row.dist(ppl, row.params | {name: leaf}), row.value)
        assert evaluate([logp], {leaf: bad})[0].sum() == -np.inf


@each_row()
def test_draws_follow_the_density(row):
    """Under the right distribution, the slope of the log density in a parameter has mean 0."""
    rv, rng = row.dist(ppl), np.random.default_rng(3)
    draws = ppl.draw(rv, DRAWS, random_seed=rng)
    assert (draws.shape, draws.dtype) == ((DRAWS, *rv.shape), rv.dtype)
    for name, x in row.params.items():
        step = 1e-5 * direction_within_domain(x, rng)
        up, down = [
            ppl.logp(row.dist(ppl, row.params | {name: x + change}), draws).eval()
            for change in (step, -step)
        ]
        assert_mean((up - down) / 2e-5, 0)
    if row.moments:
        mean, cov = row.moments(**row.params)
        deviations = (draws - mean).reshape(DRAWS, -1)
        assert_mean(deviations, 0)
        assert_mean(deviations[:, None, :] * deviations[:, :, None], cov)


@each_row()
def test_size_adds_independent_cases(row):
    own = distribution_of(row.dist(ppl))
    rv = row.dist(ppl, size=(2, *own.batch_shape))
    draws = ppl.draw(rv, 2000, random_seed=4)
    assert draws.shape == (2000, 2, *own.shape)
    logp = ppl.logp(rv, draws).eval()
    assert logp.shape == (2000, 2, *own.batch_shape)
    centred = logp - logp.mean(axis=0)
    assert_mean(centred[:, 0] * centred[:, 1], 0)
    assert np.isfinite(ppl.logp(rv, support_point(rv)).eval()).all()


@each_row()
def test_draws_under_random_parameters_and_after_pickling(row):
    params = {name: ppl.DiracDelta.dist(x) for name, x in row.params.items()}
    rv = cloudpickle.loads(cloudpickle.dumps(row.dist(ppl, params)))
    draws = ppl.draw(rv, 3, random_seed=6)
    assert np.isfinite(ppl.logp(row.dist(ppl), draws).eval()).all()
    assert draws.shape == (3, *row.dist(ppl).shape)


@pytest.mark.pymc
@each_row(lambda row: not row.unlike_pymc)
def test_same_as_pymc(row):
    pytest.importorskip("pymc")
    assert_same_as_pymc(row.model, keep=row.params, same_start=row.starts_like_pymc)
