import pickle

import numpy as np
import pytest

from ppl_core import native, ops, tensor
from ppl_core.derivatives import grad
from ppl_core.function import function
from ppl_core.graph.node import ShapeError, constant
from ppl_core.graph.variables import data_variable, set_value, variable

x, b = variable("x", [None]), variable("b")


def test_each_call_is_specialised_to_its_shapes():
    y = variable("y", [None])
    f = function([x, y], grad(((x * y) ** 2).sum() / x.shape[0], [x, y]))
    for left, right in [(5, 5), (1, 7), (7, 1), (0, 0)]:
        u, v = np.arange(left) + 1.0, np.arange(right) - 2.0
        du, dv = 2 * u * v * v / max(left, 1), 2 * u * u * v / max(left, 1)
        actual = f(u, v)
        np.testing.assert_allclose(actual[0], du if left > 1 else du.sum(keepdims=True)[:left])
        np.testing.assert_allclose(actual[1], dv if right > 1 else dv.sum(keepdims=True)[:right])
    with pytest.raises(ShapeError, match=r"'x' has shape \(2,\) and 'y' has shape \(3,\)"):
        f(np.ones(2), np.ones(3))


def test_a_function_follows_its_data():
    data = data_variable("data", constant([1.0, 2.0]))
    f = function([b], (data * b).mean())
    assert f(2) == 3
    set_value(data, constant([1.0, 2.0, 6.0]))
    assert f(b=2) == 6


def test_an_integer_argument_can_be_a_length():
    n = variable("n", [], "int64")
    f = function([n, b], (ops.arange(n) * b).sum() + n)
    assert [f(3, 2.0), f(11, 1.0)] == [9, 66]


def test_the_branch_not_taken_adds_nothing_to_the_gradient():
    cost = tensor.where(x > 0, ops.sqrt(b * x), b).sum()
    assert function([x, b], [cost, grad(cost, b)])([-1, 0, 4], 1) == [4, 3]


def test_a_scalar_that_no_element_selects_may_be_nan():
    cost = tensor.where(x > 0, ops.log(b) * x, b * x).sum()
    assert function([x, b], grad(cost, b))([-1, -2], -1.0) == -3


def test_gradients_come_from_the_stable_form():
    cost = ops.log(1 - ops.sigmoid(b)) + ops.log(ops.exp(x).sum())
    value, db, dx = function([x, b], [cost, *grad(cost, [b, x])])([1000.0, 0, 0], 900.0)
    assert (value, db, list(dx)) == (100, -1, [1, 0, 0])


def test_a_gradient_in_an_intermediate_survives_rewrites():
    p = ops.sigmoid(b)
    assert function([b], grad(ops.log(p), [p, b]))(0.0) == [2, 0.5]


def test_second_derivatives():
    first = grad((ops.sin(x) * b).sum(), x)
    actual = function([x, b], grad(first.sum(), x))([0.1, 0.2], 3.0)
    np.testing.assert_allclose(actual, -3 * np.sin([0.1, 0.2]))


def test_constants_are_folded_without_a_compiler():
    matrix = np.arange(-3, 9).reshape(3, 4)
    before = native.statistics().compilations
    result = function([], tensor.clip(matrix, np.int8(0), np.int64(3)))()
    assert native.statistics().compilations == before
    np.testing.assert_array_equal(result, np.clip(matrix, 0, 3), strict=True)


@pytest.mark.parametrize("length", [2, 13])
def test_an_index_out_of_range_is_an_error(length):
    index = variable("index", [None], "int64")
    given, computed = function([x, index], x[index]), function([x, index], x[index * 2])
    np.testing.assert_array_equal(computed([1, 2, 3], [-1] * length), [2] * length)
    with pytest.raises(IndexError, match="index 3 is out of range"):
        given([1, 2, 3], [0] * length + [3])
    with pytest.raises(IndexError, match="out of range"):
        computed([1, 2, 3], [0] * length + [2**40])


def test_mistakes_are_named():
    index = variable("index", [2], "int64")
    with pytest.raises(ValueError, match="'b', which is not an input"):
        function([x], x * b)
    with pytest.raises(ShapeError, match="must be a scalar"):
        grad(x, x)
    with pytest.raises(TypeError, match="tensor of floats"):
        grad(b * index.sum(), index)
    f = function([index], index + 1)
    with pytest.raises(TypeError, match="'index' holds int64"):
        f([1.5, 2])
    with pytest.raises(ShapeError, match="'index' needs a length of 2"):
        f([1, 2, 3])
    with pytest.raises(TypeError, match=r"takes \(index\)"):
        f()


def test_a_deep_function_survives_pickling():
    y = b
    for _ in range(3000):
        y = y + 1
    assert pickle.loads(pickle.dumps(function([b], y)))(1) == 3001
