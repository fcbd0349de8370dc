"""Which variables get a change of coordinates, and that it is one."""

import numpy as np
import pytest

import ppl as pm
from ppl.centring import blocks
from ppl.centring.programs import CentringPrograms
from ppl.lowering.bounded import BoundedPosition
from ppl.lowering.terms import Position
from ppl_core.graph.evaluate import Evaluator


def forms_of(model):
    return blocks.forms_of(model.lowered, BoundedPosition(model.lowered))


@pytest.fixture(scope="module")
def every_form():
    with pm.Model() as model:
        mu, scale = pm.Normal("mu"), pm.Uniform("scale", 0, 3)
        parent = pm.StudentT("parent", 4, mu, sigma=scale, shape=2)
        size = pm.LogNormal("size", parent[[0, 1, 1]] / 4, tau=scale)
        pm.Laplace("child", parent[:, None], size)
        pm.ZeroSumNormal("contrasts", size[:2, None], shape=(2, 3))
        factor, _, _ = pm.LKJCholeskyCov("factor", n=3, eta=2, sd_dist=pm.Exponential.dist(1))
        pm.MvNormal("vectors", mu * np.ones(3), chol=factor, shape=(2, 3))
        start = pm.Normal.dist()
        pm.GaussianRandomWalk("walks", parent, scale, init_dist=start, steps=3)
        pm.AR("lags", size / 3, scale, constant=True, init_dist=start, shape=5)
    position, forms = Position(model.lowered), forms_of(model)
    assert set(position.values) - set(forms) == {"mu", "scale", "factor"}
    centring = CentringPrograms(blocks.blocks_of(position, forms), "cpu").bind()
    return position, centring.forward.load(), centring.backward.load(), model


@pytest.fixture(scope="module")
def every_effect():
    """Non-centred variables, and the effects that the model makes of them."""
    group = np.array([0, 2, 1, 2, 0, 1, 1])
    with pm.Model() as model:
        first = pm.Normal("first", 1, 2, shape=3)
        mu, scale = pm.Normal("mu"), pm.HalfNormal("scale", shape=2)
        factor, _, _ = pm.LKJCholeskyCov("factor", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
        nested = pm.Normal("nested", mu, scale[0])
        effects = {
            "first": nested + scale[0] * first,
            "rows": mu + pm.Normal("rows", shape=(3, 2)) @ factor.T,
            "columns": factor @ pm.Normal("columns", 0, 3, shape=(2, 3)),
            "late": pm.StudentT("late", 5, shape=3) / scale[1] - mu,
            "split": pm.Normal("split", shape=(3, 2)) * scale,
        }
        late, split = model["late"][group] / scale[1] - mu, model["split"]
        means = [effects["first"][group], effects["rows"][group, 1], effects["columns"].T[group, 0]]
        means += [late, split[group, 0] * scale[0] + split[group, 1] * scale[1] * group]
        pm.Normal("y", pm.math.stack(means), observed=np.zeros((5, 7)))
        effects = {k: pm.Deterministic(f"{k}_effect", x).name for k, x in effects.items()}
    position, forms = Position(model.lowered), forms_of(model)
    assert set(forms) >= {*effects, "nested"}
    centring = CentringPrograms(blocks.blocks_of(position, forms), "cpu").bind()
    return position, centring.forward.load(), centring.backward.load(), model, effects


def test_an_effect_is_its_location_and_scale_times_its_standardised_variable(every_effect):
    position, _, backward, model, effects = every_effect
    x = np.random.default_rng(3).normal(0, 0.5, position.size)
    _, standard, locations, scales = backward(x, 1, 0, 0, 0)
    values = {position.values[k]: value for k, value in position.unpack(x).items()}
    for name, effect in effects.items():
        (expected,) = Evaluator([model.lowered.natural(effect)], list(values))(*values.values())
        found = (locations + scales * standard)[position.spans[name]]
        np.testing.assert_allclose(found, expected.ravel(), err_msg=name)


@pytest.mark.parametrize("fixture", ["every_form", "every_effect"])
def test_the_kernels_are_inverses_with_the_right_jacobian_and_gradient(fixture, request):
    position, forward, backward, *_ = request.getfixturevalue(fixture)
    rng, size = np.random.default_rng(0), position.size
    z, slope = rng.normal(0, 0.5, (2, size))
    *_, scales = backward(z, 0, 1, 0, slope)
    is_used = (scales > 0) & (rng.random(size) < 0.8)
    precision = np.where(is_used, rng.exponential(size=size) * rng.integers(2, size=size), 1)
    weights = is_used, precision, is_used * precision * rng.normal(size=size)

    x, log_jacobian = forward(z, *weights)
    steps = [(forward(z + h, *weights), forward(z - h, *weights)) for h in 1e-6 * np.eye(size)]
    jacobian, its_slope = (np.array([a[k] - b[k] for a, b in steps]) / 2e-6 for k in (0, 1))
    gradient, standard, _, _ = backward(x, *weights, slope)
    assert np.all((x != z) >= is_used & (precision > 0 if fixture == "every_effect" else True))
    np.testing.assert_allclose(standard, z, atol=1e-12)
    np.testing.assert_allclose(log_jacobian, np.linalg.slogdet(jacobian)[1], atol=1e-6)
    np.testing.assert_allclose(gradient, jacobian @ slope + its_slope, atol=1e-6)


def test_the_first_weights_change_nothing(every_form):
    position, forward, _, _ = every_form
    z = np.random.default_rng(1).normal(size=position.size)
    x, log_jacobian = forward(z, 0, 1, 0)
    np.testing.assert_array_equal(x, z)
    assert log_jacobian == 0


def test_locations_and_scales_give_each_normal_familys_density(every_form):
    position, _, backward, model = every_form
    x = np.random.default_rng(2).normal(0, 0.5, position.size)
    _, _, locations, scales = backward(x, 0, 1, 0, 0)
    z = (x - locations) / scales
    densities = -0.5 * np.where(scales > 0, z, x) ** 2 - np.log(abs(scales) * np.sqrt(2 * np.pi))
    for name in ("size", "contrasts", "vectors", "walks", "lags"):
        terms = model.lowered.all_terms([name])
        values = {position.values[k]: value for k, value in position.unpack(x).items()}
        expected = sum(np.sum(term) for term in Evaluator(terms, list(values))(*values.values()))
        assert densities[position.spans[name]].sum() == pytest.approx(expected), name


def test_what_is_left_as_written():
    with pm.Model() as model:
        scale = pm.HalfNormal("scale")
        pm.Normal("fixed", pm.Data("centre", [0.0, 1.0]), 2)
        pm.StudentT("only_its_shape_varies", scale + 1)
        pm.Normal("ordered", 0, scale, shape=2, transform=pm.distributions.transforms.ordered)
        pm.LogNormal("untransformed", 0, scale, default_transform=None)
        pm.Gamma("other_family", 2, scale)
        pm.Normal("labelled", pm.Bernoulli("label", 0.5), scale)
        pm.MvNormal("long", 0, chol=scale * np.eye(9))
        pm.Normal("empty", 0, scale, shape=0)
        pm.Normal("plain", 0, scale)
    assert list(forms_of(model)) == ["plain"]


def test_a_variable_with_no_unknown_multiplier_of_its_own_is_left_as_written():
    x = np.arange(12.0).reshape(4, 3)
    with pm.Model() as model:
        mean = x @ pm.Normal("slopes", shape=3) + pm.Normal("effects", shape=2)[[0, 1, 1, 0]] * 2
        mean += pm.Normal("by_rows", shape=2)[[0, 1, 1, 0]] * pm.math.exp(x @ model["slopes"])
        mean += pm.Normal("labelled", shape=4) * pm.Bernoulli("label", 0.5)
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=np.zeros(4))
    assert not forms_of(model)


def test_of_two_variables_that_multiply_each_other_only_one_has_the_other_as_its_scale():
    with pm.Model() as model:
        product = pm.Normal("small") * pm.Normal("large", shape=3)
        pm.Normal("y", product, observed=np.zeros(3))
    assert list(forms_of(model)) == ["large"]


def test_scalars_from_a_loop_share_their_code(monkeypatch):
    monkeypatch.setattr(blocks, "MAX_FORMS", 2)
    with pm.Model() as model:
        scale = pm.HalfNormal("scale")
        for k in range(300):
            pm.Normal(f"x{k}", 0, scale)
        for k in range(4):
            pm.Normal(f"y{k}", k + 1, scale, shape=k + 1)
    found = blocks.blocks_of(Position(model.lowered), forms_of(model))
    sizes = [(block.leaf.static_size, block.form is not None) for block in found]
    assert sizes == [(1, False), (300, True), (6, False), (4, True)]
