"""Data as users hold it, on either side of a tensor."""

import decimal
import math

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ppl.math as pt
from ppl_core import native
from ppl_core.function import function
from ppl_core.graph.node import Node, ShapeError, constant
from ppl_core.graph.variables import data_variable
from ppl_core.tensor import as_tensor
from ppl_core.tensor.convert import to_array

INDEX = [30, 10, 20]
INTEGERS = [
    [1, 2, 3],
    range(1, 4),
    np.array([1, 2, 3], ">i2"),
    np.array([3, 2, 1], "u1")[::-1],
    np.ma.array([1, 2, 3]),
    np.array([1, 2, 3], object),
    pd.Index([1, 2, 3]),
    pd.Series([1, 2, 3], INDEX),
    pd.Series([1, 2, 3], INDEX, "Int32"),
    pd.Series([1, 2, 3], INDEX, "category"),
    xr.DataArray([1, 2, 3], {"row": INDEX}),
]
GAPS = [
    [1, None, 3],
    [1, np.ma.masked, 3],
    np.ma.array([1, 2, 3], mask=[0, 1, 0]),
    np.array([1, np.nan, 3], ">f4"),
    pd.Series([1, None, 3], INDEX, "Int64"),
    pd.Series([1, None, 3], INDEX, "Float32"),
    pd.Series([1, None, 3], INDEX, "category"),
    pd.Series([decimal.Decimal(1), pd.NA, 3]),
]


def assert_same(value, expected):
    np.testing.assert_array_equal(value, np.array(expected), strict=True)


@pytest.mark.parametrize("data", INTEGERS, ids=lambda data: type(data).__name__)
def test_integers_stay_integers_and_match_by_position(data):
    assert_same(to_array(data), [1, 2, 3])
    x = pt.vector("x")
    for product in (x * data, data * x):
        assert_same(as_tensor(product).eval({x: [1, 10, 100]}), [1.0, 20.0, 300.0])


@pytest.mark.parametrize("data", GAPS, ids=lambda data: type(data).__name__)
def test_gaps_become_nan(data):
    assert_same(to_array(data), [1, np.nan, 3])
    assert_same(to_array([data, data]), [[1, np.nan, 3]] * 2)


def test_tables_of_mixed_columns():
    table = pd.DataFrame({"a": pd.array([1, None], "Int8"), "b": [True, False], "c": [0.5, 2]})
    assert_same(to_array(table), [[1, 1, 0.5], [np.nan, 0, 2]])
    assert_same(to_array(pd.array([True, False], "boolean")), [True, False])
    assert_same(pt.dot(table[["b", "c"]], [1, 2]).eval(), [2.0, 4.0])


def test_polars():
    pl = pytest.importorskip("polars")
    assert_same(to_array(pl.Series([1, 2], dtype=pl.UInt8)), [1, 2])
    table = pl.DataFrame({"a": [1, None], "b": [None, True]})
    assert_same(to_array(table), [[1, np.nan], [np.nan, 1]])


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (pd.Series([1.5, "n/a"]), TypeError, "'y' needs numbers, .* string 'n/a' in row 1"),
        ([1.5, "n/a"], TypeError, "'n/a' in row 1"),
        (pd.Categorical(["a", "b"]), TypeError, "labels as an index"),
        ("1.5", TypeError, "string '1.5'"),
        (pd.date_range("2020", periods=2), TypeError, "'y' needs real numbers"),
        ([1j], TypeError, "complex"),
        ({"a": 1}, TypeError, "found a dict"),
        ([[1, 2], [3]], ValueError, "rows of different shapes"),
        (np.array([2**63], "u8"), OverflowError, "'y'"),
    ],
)
def test_what_is_not_numbers_is_refused(data, error, message):
    with pytest.raises(error, match=message):
        as_tensor(data, "y")


def test_lists_may_hold_tensors_and_data_is_copied():
    x, data = pt.scalar("x"), np.zeros(2)
    nested = as_tensor([[x, 1], data])
    data += 1
    assert_same(nested.eval({"x": 5}), [[5.0, 1.0], [0.0, 0.0]])
    assert (x * 10**20).eval({x: 1}) == 1e20


def test_python_cannot_look_inside_a_tensor():
    x = pt.vector("x", shape=(2,))
    for attempt in (lambda: bool(x[0] > 0), lambda: max(x[0], 0), lambda: 0 < x[0] < 1):
        with pytest.raises(TypeError, match="switch"):
            attempt()
    for attempt in (lambda: math.exp(x[0]), lambda: np.asarray(x, float)):
        with pytest.raises(TypeError, match="'x' is symbolic"):
            attempt()
    with pytest.raises(TypeError, match="SymbolicTensor"):
        np.asarray(x) * np.ones(2)
    with pytest.raises(TypeError, match=r"\.set\(value\)"):
        x[0] = 1
    total = np.zeros(2)
    with pytest.raises(TypeError, match="cannot hold a tensor"):
        np.exp(x, out=total)


def test_an_operand_may_take_over_an_operator():
    class Scalable:
        __array_ufunc__ = None

        def __rmul__(self, factor):
            return "scaled"

    assert pt.scalar("x") * Scalable() == "scaled"


def test_iteration_needs_a_known_length():
    first, second = data_variable("x", constant([1.0, 2.0]))
    assert isinstance(first, Node) and (second - first).eval() == 1
    with pytest.raises(TypeError, match="known length"):
        list(pt.vector("x"))


def test_eval_checks_what_it_is_given():
    x, k = pt.vector("x", shape=(2,)), pt.iscalar("k")
    with pytest.raises(ShapeError, match="'x' has shape"):
        x.eval({x: [1.0]})
    with pytest.raises(TypeError, match="'k' holds int64"):
        k.eval({k: 0.5})


def test_int32_inputs_give_numpys_float64_values():
    v, value = pt.vector("v", dtype="int32"), np.array([1, 7, 1000, 2**31 - 1], "int32")
    logs, squashed = function([v], [pt.log10(v), pt.sign(-v) * pt.log1p(abs(-v))])(value)
    assert logs.dtype == squashed.dtype == np.float64
    np.testing.assert_allclose(logs, np.log10(value), rtol=5e-16)
    np.testing.assert_allclose(squashed, -np.log1p(value), rtol=5e-16)


def test_clipping_a_constant_calls_no_compiler(monkeypatch):
    monkeypatch.setattr(native, "load", None)
    matrix = np.array([[-5, 2], [300, 2**40]])
    clipped = pt.clip(matrix, np.int8(0), np.int64(3))
    for value in (clipped.eval(), function([], clipped)()):
        assert_same(value, np.clip(matrix, 0, 3))
