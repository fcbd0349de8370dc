import copy
import operator
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import ppl
import ppl.math as pt
from ppl_core.graph.node import ShapeError, constant
from ppl_core.graph.variables import data_variable

CODES = np.array([2, 0, 2, 1])
OTHERS = [2, 2, 0, 1]
BOTH = pytest.mark.parametrize("compare", [operator.eq, operator.ne])


def data(value, name="x"):
    return data_variable(name, constant(value))


@BOTH
@pytest.mark.parametrize(
    "other",
    [
        *(2, 2.0, True, np.int64(2), np.float32(2), np.array(2), range(4)),
        *[kind(OTHERS) for kind in (list, tuple, np.array, pd.Series, pd.Index, xr.DataArray)],
        pd.DataFrame([OTHERS, OTHERS]),
    ],
    ids=lambda other: type(other).__name__,
)
def test_comparison_with_data_is_elementwise_on_either_side(compare, other):
    x, expected = data(CODES), compare(CODES, np.asarray(other))
    assert_array_equal(compare(x, other).eval(), expected)
    assert_array_equal(pt.as_tensor(compare(other, x)).eval(), expected)


@BOTH
def test_two_tensors_are_compared_by_element(compare):
    x, y, gaps = data(CODES), data(OTHERS, "y"), data([1.0, np.nan])
    expected = compare(CODES, OTHERS)
    assert compare(x, y).sum().eval() == expected.sum()
    assert_array_equal(np.where(compare(x, y), x, -1).eval(), np.where(expected, CODES, -1))
    assert_array_equal(x[compare(x, y)].eval(), CODES[expected])
    assert_array_equal(pickle.loads(pickle.dumps(compare(x, y))).eval(), expected)
    assert_array_equal(ppl.function([], ~compare(x, y))(), ~expected)
    assert_array_equal(compare(gaps, gaps).eval(), compare(gaps.eval(), gaps.eval()))
    with pytest.raises(ShapeError, match="do not broadcast"):
        compare(x, gaps) * 2


def test_comparisons_follow_the_data_and_the_unknowns_of_a_model():
    with ppl.Model() as model:
        group, k = ppl.Data("group", CODES), ppl.DiscreteUniform("k", 0, 2)
        term = ppl.Potential("term", (group == k).sum() + 10 * (k == 1) + 100 * (group.size == 4))
        ppl.Normal("y", ppl.Normal("b") * (group == 2), observed=np.ones(4))
    assert [term.eval({k: n}) for n in range(3)] == [101, 111, 102]
    assert_allclose(model.compile_dlogp([model["b"]])({"b": 0.0, "k": 0}), 2)
    ppl.set_data({"group": [2, 2, 2]}, model)
    assert term.eval({k: 2}) == 3


@pytest.mark.parametrize("value", [CODES, 2, 2.0, True])
def test_a_comparison_with_data_has_no_truth(value):
    x = ppl.Data("x", value, model=ppl.Model())
    for attempt in (lambda: bool(x == 2), lambda: bool(x != 0), lambda: x in (1, 2)):
        with pytest.raises(TypeError, match="no truth value"):
            attempt()
    for attempt in (lambda: x == "treated", lambda: x != ["a"], lambda: x in ("a", "b")):
        with pytest.raises(TypeError, match="string"):
            attempt()
    with pytest.raises(TypeError):
        np.ma.masked_array(OTHERS) == x  # noqa: B015


def test_and_cannot_drop_a_comparison():
    x, y = data(CODES), data(OTHERS, "y")
    with pytest.raises(TypeError, match="no truth value"):
        pt.switch(x == y and x > 0, 1, 0)


def test_membership():
    x, k = data(CODES), data(1, "k")
    assert_array_equal(np.isin(x, [1, 2]).eval(), np.isin(CODES, [1, 2]))
    assert_array_equal(pt.isin(x, {0, 1}, invert=True).eval(), CODES == 2)
    assert_array_equal(np.isin(CODES, k).eval(), CODES == 1)
    for attempt in (lambda: k in CODES, lambda: 2 in x, lambda: any(x == 2), lambda: max(k, 0)):
        with pytest.raises(TypeError, match="tensor"):
            attempt()


def test_a_length_that_can_change_is_never_called_unequal_to_its_value():
    x, n = data(CODES), data(3, "n")
    assert x.shape[0] != 5 and pt.as_tensor(CODES).shape == (4,)
    assert pt.ones(n).reshape(3).sum().eval() == 3
    for attempt in (lambda: x.shape == (4,), lambda: bool(x.size + 1 == 5), lambda: bool(n == 3)):
        with pytest.raises(TypeError, match="eval"):
            attempt()


def test_containers_find_tensors_by_identity():
    with ppl.Model() as model:
        a, b = ppl.Normal("a", shape=2), ppl.Normal("b", shape=3)
        y = ppl.Normal("y", observed=0.0)
    assert b in model.free_RVs and y not in model.free_RVs
    assert model.free_RVs == [a, b] and model.free_RVs != [b, a]
    found = copy.copy(model.free_RVs)
    assert found.index(b) == 1 and {a: 0, b: 1}[b] == 1 and len({a, b, a}) == 2
    found.remove(b)
    assert found == [a]
    assert operator.eq(a, None) is False and operator.ne(a, None) is True
    assert a not in (None, ...)


def test_a_table_times_a_tensor():
    frame, weights = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]}), pt.vector("weights")
    assert_allclose((frame @ pt.as_tensor([1.0, 1.0])).eval(), [4, 6])
    assert_allclose(frame.dot(weights).eval({weights: [1, -1]}), [-2, -2])
    assert_allclose((frame["a"] @ weights).eval({weights: [1, 2]}), 5)
    assert_allclose((frame @ pt.eye(2)).eval(), frame)
    pd.testing.assert_series_equal(frame @ np.ones(2), pd.Series([4.0, 6.0]))


@pytest.mark.parametrize("kind", ["pandas", "polars", "xarray", "sparse"])
@pytest.mark.parametrize("make", [lambda x: ppl.Data("x", x, model=ppl.Model()), pt.as_tensor])
def test_data_of_any_library_on_the_left_of_any_operator(kind, make):
    matrix, vector = np.array([[1.0, 2.0], [3.0, 2.0]]), np.array([1.0, 2.0])
    if kind == "sparse":
        lefts = [(scipy.sparse.csr_array(matrix), matrix), (scipy.sparse.coo_array(matrix), matrix)]
    elif kind == "xarray":
        lefts = [(xr.DataArray(matrix), matrix), (xr.DataArray(vector), vector)]
    else:
        library = pytest.importorskip(kind)
        lefts = [(library.DataFrame(matrix), matrix), (library.Series(vector), vector)]
    x = make(vector)
    arithmetic = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
    for name in (*arithmetic, "eq", "ne", "lt", "ge"):
        apply = getattr(operator, name)
        for left, array in lefts:
            assert_allclose(pt.as_tensor(apply(left, x)).eval(), apply(array, vector), err_msg=name)
