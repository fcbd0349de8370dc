"""A loaded model builds the very graphs that its original does."""

import numpy as np
import pytest

import ppl
from ppl import math as pt
from ppl.distributions.compound.simulator import Simulator
from tests.support import multivariate_rows
from tests.support.gallery import MODELS
from tests.support.rows import ROWS
from tests.support.saved import digests, document_of, numbers, restored
from tests.support.saved.constructs import (
    CONSTRUCTS,
    Rayleigh,
    Y,
    laplace_logp,
    model_of,
    normal_logcdf,
    normal_logp,
)

pytestmark = pytest.mark.filterwarnings("ignore::ppl.ImputationWarning")


def assert_same_numbers(model, other):
    assert numbers(other) == pytest.approx(numbers(model), rel=1e-13, nan_ok=True)


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"updated_priors"}))  # It has a `random=`.
def test_the_gallery(name):
    model = MODELS[name](ppl, pt)
    assert digests(restored(model)) == digests(model)


@pytest.mark.parametrize("name", CONSTRUCTS)
def test_other_constructs_and_their_copies(name):
    model = model_of(name)
    loaded = restored(model)
    assert digests(loaded) == digests(restored(loaded)) == digests(model)
    assert repr(loaded) == repr(model)
    np.testing.assert_equal(loaded.initial_point(1), model.initial_point(1))
    if name != "gaps":  # A copy still refers to the `y_unobserved` of its original.
        assert digests(restored(model.copy())) == digests(loaded.copy()) == digests(model)


def test_every_family_as_an_unknown():
    with ppl.Model() as model:
        for number, row in enumerate(ROWS):
            model.register_rv(row.dist(row.cases[0].params), f"x{number}")
        for row in multivariate_rows.ROWS:
            row.variable(ppl, str(row), shape=row.value.shape)
    assert digests(restored(model)) == digests(model)


def test_data_that_is_set_for_a_prediction_may_clash():
    with ppl.Model(coords={"row": list("abcd")}) as model:
        x, z = ppl.Data("x", Y, dims="row"), ppl.Data("z", Y)
        ppl.Normal("y", ppl.Normal("b") * x + z, observed=ppl.Data("seen", Y), shape=x.shape)
        ppl.set_data({"x": [1.0, 2.0]}, coords={"row": ["e", "f"]})
    loaded = restored(model)
    for each in (model, loaded):
        ppl.set_data({"z": [0.0, 1.0], "seen": [np.nan, 3.0]}, each)
    assert list(loaded.coords["row"]) == ["e", "f"]
    assert digests(loaded) == digests(model)


def test_a_long_chain_of_variables_needs_no_recursion():
    with ppl.Model() as model:
        x = 0.0
        for step in range(1100):
            x = ppl.Normal(f"x{step}", x)
    assert list(restored(model).named_vars) == list(model.named_vars)


def _regression(logp, rows=Y):
    with ppl.Model() as model:
        x, slope = ppl.Data("x", np.nan_to_num(rows)), ppl.Normal("slope")
        ppl.CustomDist("y", slope * x, 0.5, logp=logp, observed=ppl.Data("seen", rows))
    return model


def _in_a_loop(value, mu, b):
    terms = ppl.scan(lambda u, total: total - abs(u), sequences=[value - mu], outputs_info=0.0)[0]
    return terms[-1] / (b * value.shape[0])


@pytest.mark.parametrize(
    "logp",
    [laplace_logp, _in_a_loop, lambda value, mu, b: -((value - mu)[value > 0.5] ** 2).sum() / b],
)
def test_a_logp_follows_new_data(logp):
    model = _regression(logp)
    loaded = restored(model)
    assert_same_numbers(model, loaded)
    for each in (model, loaded):
        ppl.set_data({"x": [1.0, 2, 3, 4, 5], "seen": [2.0, 0, 1, 0.6, 4]}, each)
    assert_same_numbers(model, loaded)
    assert_same_numbers(ppl.do(model, {"slope": 2}), ppl.do(loaded, {"slope": 2}))


def test_a_logp_gives_the_same_kernel():
    model = _regression(laplace_logp)
    assert restored(model).kernel_source() == model.kernel_source()


def test_a_logp_takes_other_ranks():
    def vector_logp(value, mu):
        return -((value - mu) ** 2).sum(-1) * value[..., 0] ** 2

    with ppl.Model() as model:
        mu, seen = ppl.Normal("mu", shape=2), ppl.Data("seen", Y.reshape(2, 2))
        ppl.CustomDist("gaps", mu, 0.5, logp=laplace_logp, observed=seen)
        ppl.Mixture("mixed", [0.3, 0.7], ppl.CustomDist.dist(mu, logp=normal_logp), observed=Y)
        part = ppl.CustomDist.dist(mu[0], logp=normal_logp, logcdf=normal_logcdf)
        ppl.Truncated("cut", part, lower=0, observed=Y)
        parts = ppl.CustomDist.dist(seen[:, :1] * mu, logp=vector_logp, signature="(n)->(n)")
        ppl.Mixture("vectors", [0.5, 0.5], parts, observed=np.arange(6.0).reshape(3, 2))
    loaded = restored(model)
    for each in (model, loaded):
        ppl.set_data({"seen": [[0.1, np.nan], [0.4, 0.2]]}, each)
    assert "gaps_unobserved" in loaded
    assert_same_numbers(model, loaded)


def test_a_logp_that_reads_a_length_refuses_another():
    model = _regression(lambda value, mu, b: -abs(value - mu) / int(value.shape[0].eval()))
    loaded = restored(model)
    assert_same_numbers(model, loaded)
    ppl.set_data({"x": [1.0, 2.0], "seen": [2.0, 0.0]}, loaded)
    with pytest.raises(NotImplementedError, match=r"'y'.*`<lambda>` was saved as a graph"):
        loaded.logp()


def test_a_logp_that_reads_values_refuses_others():
    model = _regression(lambda value, mu, b: -abs(value - mu) * value.eval().max())
    loaded = restored(model)
    assert_same_numbers(model, loaded)
    ppl.set_data({"seen": 2 * Y}, loaded)
    with pytest.raises(NotImplementedError, match="reads their values"):
        loaded.logp()


def test_a_logp_with_a_python_loop_takes_other_values_but_no_other_lengths(tmp_path):
    def by_row(value, mu):
        return pt.stack([-((value[k] - mu) ** 2) for k in range(int(value.shape[0].eval()))])

    with ppl.Model() as model:
        ppl.CustomDist("y", ppl.Normal("mu"), logp=by_row, observed=Y)
    assert_same_numbers(*[ppl.observe(x, {"y": 2 * Y}) for x in (model, restored(model))])
    with pytest.raises(ValueError, match="'y_unobserved'.*by_row` was saved as a graph"):
        ppl.save(tmp_path / "model.nc", ppl.observe(model, {"y": [1, np.nan, 2, 3]}))


def test_a_closure_follows_the_copies_of_its_model():
    with ppl.Model() as model:
        scale, weights = ppl.HalfNormal("scale"), ppl.Data("weights", Y)
        ppl.CustomDist(
            "y", 0.0, logp=lambda x, mu: weights * laplace_logp(x, mu, scale), observed=Y
        )
    changed = ppl.do(model, {"scale": 3.0, "weights": Y[::-1]})
    assert_same_numbers(changed, restored(changed))
    assert_same_numbers(changed, ppl.do(restored(model), {"scale": 3.0, "weights": Y[::-1]}))


def test_the_draws_of_a_stochastic_equation():
    with ppl.Model() as model:
        pull, start = ppl.HalfNormal("pull"), ppl.Normal.dist()
        ppl.EulerMaruyama("x", 0.1, lambda x, k: (-k * x, 0.5), [pull], init_dist=start, steps=4)
    ours, theirs = (ppl.draw(each["x"], 3, random_seed=1) for each in (model, restored(model)))
    np.testing.assert_array_equal(ours, theirs)


def _black_box(x):
    return x


def _noise(mu, rng, size):
    return rng.normal(mu, size=size)


class _Drawn(Rayleigh):
    def random(self, rng, size, sigma):
        return rng.rayleigh(sigma, size)


def _wrapped(x):
    return pt.wrap_python(_black_box, lambda shape: shape)(x)


@pytest.mark.parametrize(
    ("define", "function"),
    [
        (lambda x: ppl.Normal("y", _wrapped(x)), "_black_box"),
        (lambda x: ppl.Deterministic("y", _wrapped(x)), "_black_box"),
        (lambda x: ppl.CustomDist("y", x, logp=lambda v, x: _wrapped(v - x)), "_black_box"),
        (lambda x: ppl.CustomDist("y", x, logp=normal_logp, random=_noise), "_noise"),
        (lambda x: ppl.Censored("y", ppl.CustomDist.dist(x, random=_noise), 0, 1), "_noise"),
        (lambda x: _Drawn("y", pt.exp(x)), "_Drawn.random"),
        (lambda x: Simulator("y", _noise, x, observed=Y), "_noise"),
    ],
)
def test_a_callback_is_refused_by_name(define, function, tmp_path):
    with ppl.Model() as model:
        define(ppl.Normal("x"))
    with pytest.raises(ValueError, match=f"'y': .*`{function}`"):
        ppl.save(tmp_path / "model.nc", model)
    assert not list(tmp_path.iterdir())


def test_a_part_of_a_model_is_refused():
    with ppl.Model():
        x = ppl.Normal("x")
        with ppl.Model("inner") as inner:
            ppl.Normal("y", x)
    with pytest.raises(ValueError, match="'inner::y': it uses 'x', a variable of another model"):
        document_of(inner)


@pytest.mark.pymc
def test_a_translated_model_with_functions_of_its_own():
    pm = pytest.importorskip("pymc")

    def logp(value, mu):
        return -((value - mu) ** 2)

    def blurred(mu, size):
        return pm.Normal.dist(mu, size=size) + pm.Normal.dist(size=size)

    with pm.Model() as source:
        mu = pm.Normal("mu") * pm.Data("x", Y)
        pm.CustomDist("y", mu, logp=logp, observed=Y)
        pm.CustomDist("z", mu, logp=logp, dist=blurred, observed=Y)
    model = ppl.from_pymc(source, check=False)
    loaded = restored(model)
    assert_same_numbers(model, loaded)
    np.testing.assert_array_equal(*[ppl.draw(x["z"], random_seed=1) for x in (model, loaded)])
    with source:
        pm.CustomDist("w", mu, logp=logp, random=_noise)
    with pytest.raises(ValueError, match="'w': it draws with `_noise`"):
        document_of(ppl.from_pymc(source, check=False))
