import numpy as np
import pytest

import ppl
from ppl.distributions import transforms as tr
from ppl.math import as_tensor

ROWS = {
    "log": (tr.log, lambda x: (x > 0).all()),
    "logodds": (tr.logodds, lambda x: ((x > 0) & (x < 1)).all()),
    "log_exp_m1": (tr.log_exp_m1, lambda x: (x > 0).all()),
    "circular": (tr.circular, lambda x: (abs(x) <= np.pi).all()),
    "between": (tr.Interval(-2, 5), lambda x: ((x > -2) & (x < 5)).all()),
    "above": (tr.Interval(3, None), lambda x: (x > 3).all()),
    "below": (tr.Interval(-np.inf, -3), lambda x: (x < -3).all()),
    "mixed": (
        tr.Interval([4, 4, -np.inf, -np.inf], [5, np.inf, -4, np.inf]),
        lambda x: 4 < x[0] < 5 and x[1] > 4 and x[2] < -4,
    ),
    "ordered": (tr.ordered, lambda x: (np.diff(x) > 0).all()),
    "positive": (tr.Ordered(positive=True), lambda x: (np.diff(x, prepend=0) > 0).all()),
    "descending": (tr.Ordered(ascending=False), lambda x: (np.diff(x) < 0).all()),
    "simplex": (tr.simplex, lambda x: (x > 0).all() and np.isclose(x.sum(), 1)),
    "sum_to_1": (tr.sum_to_1, lambda x: np.isclose(x.sum(), 1)),
    "chain": (
        tr.Chain([tr.logodds, tr.ordered]),
        lambda x: (np.diff(x, prepend=0, append=1) > 0).all(),
    ),
}
FREE = np.array([0.3, -1.2, 0.8, -0.1])


@pytest.mark.parametrize("name", ROWS)
def test_a_transform_is_a_bijection_with_its_jacobian(name):
    transform, is_inside = ROWS[name]

    def backward(y):
        return transform.backward(as_tensor(y)).eval()

    assert is_inside(backward(FREE))
    np.testing.assert_allclose(transform.forward(as_tensor(backward(FREE))).eval(), FREE)
    steps = 1e-6 * np.eye(4)
    jacobian = np.array([(backward(FREE + h) - backward(FREE - h))[:4] / 2e-6 for h in steps])
    log_determinant = transform.log_jac_det(as_tensor(FREE)).eval().sum()
    assert log_determinant == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-7)
    batch = np.stack([FREE, -FREE])
    np.testing.assert_allclose(backward(batch), [backward(FREE), backward(-FREE)])


def test_value_names():
    with ppl.Model() as model:
        ppl.Normal("a")
        ppl.HalfNormal("b")
        ppl.Beta("c", 1, 1)
        ppl.Uniform("d", 0, 1)
        ppl.Dirichlet("e", np.ones(3))
        ppl.Normal("f", shape=2, transform=tr.ordered)
        ppl.HalfNormal("g", shape=2, transform=tr.ordered)
        ppl.HalfNormal("h", default_transform=None)
        ppl.HalfNormal("i", default_transform=tr.log_exp_m1)
    point = model.initial_point()
    assert list(point) == [
        *("a", "b_log__", "c_logodds__", "d_interval__", "e_simplex__", "f_ordered__"),
        *("g_chain__", "h", "i_log_exp_m1__"),
    ]
    assert point["e_simplex__"].shape == (2,)
    assert all(np.isfinite(x).all() for x in point.values())


def test_bounds_can_be_other_variables():
    with ppl.Model() as model:
        top = ppl.Exponential("top", 1)
        ppl.Uniform("x", 0, top)
    logp = model.compile_logp()({"top": 4.0, "x": 1.0})
    assert logp == pytest.approx((-4 + np.log(4)) + (-np.log(4) + np.log(4 * 0.25 * 0.75)))


def test_mistaken_transforms_are_refused_at_definition():
    with ppl.Model():
        with pytest.raises(ValueError, match="'x'.*needs a vector"):
            ppl.Normal("x", transform=tr.ordered)
        with pytest.raises(TypeError, match="'x'.*transforms"):
            ppl.Normal("x", transform="log")
        with pytest.raises(ValueError, match="'x'.*discrete"):
            ppl.Poisson("x", 1, transform=tr.log)
