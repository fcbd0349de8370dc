"""Hidden states in predictions, with a family whose state is one number that never changes."""

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.distributions.domains import real_vector
from ppl.distributions.timeseries.hidden import HiddenSeries
from ppl.distributions.timeseries.steps import series_length
from ppl.results import container
from ppl_core import ops, tensor

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
SEEN = np.array([3.0, np.nan, 5.0, 4.0])
DRAWS = 4000


class Level(HiddenSeries):
    """A standard normal level, seen with standard normal noise around a `shift`."""

    parameters = {"shift": real_vector}
    support = real_vector
    by_time = ("shift",)

    @classmethod
    def dist(cls, shift, **kwargs):
        return cls.create({"shift": shift}, event_shape=[series_length(None, 0, kwargs)], **kwargs)

    def logp_by_time(self, value, shift):
        is_seen = ~tensor.isnan(value)
        x = ops.where(is_seen, value, 0.0) - shift * is_seen
        count = 1.0 + tensor.cumsum(1.0 * is_seen, -1) - is_seen
        given = ppl.Normal.dist((tensor.cumsum(x, -1) - x) / count, ops.sqrt(1 + 1 / count))
        return ppl.logp(given, x) * is_seen

    def draw_states(self, noise, size, seen, shift):
        is_seen = ~tensor.isnan(seen)
        count = 1 + is_seen.sum(-1, keepdims=True)
        mean = ops.where(is_seen, seen - shift, 0.0).sum(-1, keepdims=True) / count
        return mean + noise.normal((*size, 1)) * count**-0.5 * np.ones(seen.shape[-1])

    def draw_values(self, noise, size, states, shift):
        return states + shift + noise.normal((*size, states.shape[-1]))


def fitted():
    with ppl.Model(coords={"day": [10, 11, 12, 13]}) as model:
        x, y = ppl.Data("x", np.ones(4), dims="day"), ppl.Data("data", SEEN, dims="day")
        Level("y", ppl.Normal("b") * x, observed=y, dims="day")
        fit = ppl.sample_prior_predictive(DRAWS, var_names=["b"], random_seed=1)
    fit["prior"]["b"].values[...] = 1
    container.set_group(fit, "posterior", container.group_of(fit, "prior"))
    return model, fit


def means(model, fit, **options):
    options |= {"var_names": ["y", "y_states"], "random_seed": 1, "progressbar": False}
    drawn = ppl.sample_posterior_predictive(fit, model, return_inferencedata=False, **options)
    return [drawn[name].mean((0, 1)) for name in ("y", "y_states")]


@pytest.mark.parametrize(
    ("days", "x", "data", "level", "level_under_y"),
    [
        ([10, 11, 12, 13], [1, 1, 1, 1], SEEN, 9 / 4, 9 / 4),
        ([14, 15], [7, 8], [0, 0], 9 / 4, 9 / 4),
        ([14, 15], [7, 8], [np.nan] * 2, 9 / 4, 9 / 4),
        ([14, 15], [7, 8], [17, 19], 30 / 6, 9 / 4),
        ([14, 15, 16], [7, 8, 9], [17, 19, np.nan], 30 / 6, 30 / 6),
        ([10, 11, 12, 13, 14], [1, 1, 1, 1, 7], [*SEEN, np.nan], 9 / 4, 9 / 4),
        ([10, 11, 12, 13, 14], [1, 1, 1, 1, 7], [*SEEN, 23], 25 / 5, 9 / 4),
        ([1, 2], [0, 0], [1, 5], 2, 0),
    ],
)
def test_states_are_given_what_was_seen_and_held_out_values_do_not_leak(
    days, x, data, level, level_under_y
):
    model, fit = fitted()
    ppl.set_data({"x": np.array(x, float), "data": data}, model, coords={"day": days})
    y, states = means(model, fit)
    np.testing.assert_allclose(states, np.full(len(days), level), atol=0.05)
    np.testing.assert_allclose(y, np.add(x, level_under_y), atol=0.1)


def test_a_series_that_is_drawn_anew_has_new_states():
    y, states = means(*fitted(), sample_vars=["y"])
    np.testing.assert_allclose([y - 1, states], 0, atol=0.1)


def test_no_time_can_be_skipped_where_a_parameter_changes_with_time():
    model, fit = fitted()
    ppl.set_data({"x": [1.0], "data": [0.0]}, model, coords={"day": [20]})
    with pytest.raises(ValueError, match="`shift` changes with time"):
        means(model, fit)


@pytest.mark.results
def test_the_times_that_were_seen_are_scored_given_those_before():
    model, fit = fitted()
    scores = ppl.compute_log_likelihood(fit, model=model, extend_inferencedata=False)["y"]
    assert scores["day"].values.tolist() == [10, 12, 13]
    joint = stats.multivariate_normal(np.ones(3), np.eye(3) + 1).logpdf([3, 5, 4])
    assert scores[0, 0].sum() == pytest.approx(joint)
    assert scores[0, 0, 0] == pytest.approx(stats.norm(1, 2**0.5).logpdf(3))
    assert model.compile_logp()({"b": 1.0}) == pytest.approx(joint + stats.norm.logpdf(1))
    assert [x.name for x in model.free_RVs] == ["b"]


def test_what_needs_the_missing_values_or_the_states_is_refused():
    model, _ = fitted()
    with pytest.raises(ValueError, match="sample_posterior_predictive"):
        ppl.sample(model=model, var_names=["y_states"])
    with pytest.raises(ValueError, match="integrated out"):
        ppl.do(model, {"y_states": 0.0})
    ppl.Deterministic("total", model["y"].sum(), model)
    with pytest.raises(ValueError, match="marginalized, not imputed"):
        model.compile_logp()({"b": 1.0})
