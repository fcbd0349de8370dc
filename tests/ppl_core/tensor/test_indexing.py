import hypothesis.extra.numpy as hnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppl.math as pt
from ppl_core.function import function
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import constant
from ppl_core.graph.variables import data_variable
from tests.support.expressions import check

rng = np.random.default_rng(2)
ARRAYS = {
    "v": rng.normal(size=5),
    "c": rng.normal(size=(4, 3, 5)),
    "k": np.array([2, 0, -1, 0]),
    "n": 2,
    "mask": np.array([True, False, True, True]),
}


def written(x, key, value):
    copy = x.copy()
    copy[key] = value
    return copy


def added(x, key, value):
    copy = x.copy()
    np.add.at(copy, key, value)
    return copy


def test_reading():
    cases = [
        "c[1]", "c[-1, ::-2, 1:]", "c[..., None, -2]",
        "c[:, 7:]", "v[k]", "c[k, :, k]", "c[:, k, k]",
        "c[0, :, k]", "c[k[:, None], [0, 1]]", "c[n]", "v[n:]", "v[-n::-1]", "v[: v.size - n]",
        "c[mask]", "c[mask, 1, 1:4]", "c[:, np.eye(3, 5, dtype=bool)]", "v[v.argmax()]", "v[[]]",
        "m.take(c, k * 9, 1, mode='wrap')",
        "m.take(c, k * 99, mode='clip')", "m.compress(mask, c, 0)",
        "m.take_along_axis(c, k[:, None, None], 2)", "m.stack(m.nonzero(mask[:, None] * k))",
    ]  # fmt: skip
    check(cases, **ARRAYS)


def test_writing():
    keys_and_values = [
        ("1", "v"), ("::2, -1", "v"), ("k, 1", "c[:, 0]"), ("k", "v[0]"), ("n, :, n", "v[:3]"),
        ("mask", "v"), ("mask, 0", "c[1:, 1]"), ("..., None, 1:", "0"), ("k, :, k", "c[..., 0]"),
    ]  # fmt: skip
    cases = [
        (f"c[{key}].{ours}({value})", f"{theirs}(c, np.s_[{key}], {value})")
        for key, value in keys_and_values
        for ours, theirs in (("set", "written"), ("inc", "added"))
    ]
    cases += [("v[v < 0].set(v[0])", "written(v, v < 0, v[0])")]
    check(cases, scope={"written": written, "added": added}, **ARRAYS)


@st.composite
def shapes_and_keys(draw):
    shape = draw(hnp.array_shapes(min_side=0, max_side=4, max_dims=4))
    items = []
    for n in shape:
        bound = st.none() | st.integers(-6, 6)
        kinds = [st.builds(slice, bound, bound, st.sampled_from([None, 1, 2, -1, -3]))]
        if n:
            position = st.integers(-n, n - 1)
            kinds += [position, hnp.arrays(int, st.sampled_from([(2,), (3, 1)]), elements=position)]
        items.append(draw(st.one_of(kinds)))
    first = draw(st.integers(0, len(items)))
    if draw(st.booleans()):
        items[first : draw(st.integers(first, len(items)))] = [...]
    for _ in range(draw(st.integers(0, 2))):
        items.insert(draw(st.integers(0, len(items))), None)
    return shape, tuple(items)


@settings(max_examples=250)
@given(shapes_and_keys(), st.booleans())
def test_any_key_means_what_it_does_in_numpy(case, symbolic):
    shape, key = case
    array = np.arange(np.prod(shape), dtype=float).reshape(shape)
    x = pt.tensor("x", shape=[None] * len(shape) if symbolic else shape)
    values = -1.0 - np.arange(array[key].size).reshape(array[key].shape)
    results = evaluate([x[key], x[key].set(values), x[key].inc(values)], {x: array})
    expected = [array[key], written(array, key, values), added(array, key, values)]
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)


def test_equal_selections_write_into_their_own_tensors():
    x = pt.as_tensor(np.zeros((3, 3)))
    direct, stepwise, whole = x[1:, 1:], x[1:][:, 1:], x[1:][:]
    assert direct.set(1).shape == (3, 3)
    assert stepwise.set(1).shape == whole.set(1).shape == (2, 3)
    with pytest.raises(TypeError, match="indexed tensor"):
        pt.set_subtensor(x + 1, 0)


def test_floats_written_into_integers_are_not_cut():
    assert pt.zeros(2, "int64")[0].set(0.5).eval().tolist() == [0.5, 0]


def test_slices_and_masks_follow_the_data():
    x = data_variable("x", constant([1.0, -2.0, 4.0]))
    steps, positive, last = x[1:] - x[:-1], x[x > 0], x[-1]
    assert x[1:].shape == x[:-1].shape
    x.set_value([5.0, 6.0, -1.0, 8.0])
    results = function([], [steps, positive, last])()
    assert [result.tolist() for result in results] == [[1, -7, 9], [5, 6, 8], 8]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("alpha[3]", "index 3 is out of range for axis 0 of 'alpha', which has length 3"),
        ("(2 * alpha)[np.array([0, -4])]", "index -4 .* expression in 'alpha'"),
        ("alpha[county]", "index 3, from 'county', is out of range .* 'alpha'"),
        ("alpha[county - 1.0]", "'alpha' must hold integers .*astype"),
        ("alpha[[0, None]]", "missing values"),
        ("alpha[[True, False]]", r"mask of shape \(2,\)"),
        ("alpha[county == 1]", "does not fit"),
        ("alpha[0, 0]", "too many indices for 'alpha'"),
    ],
)
def test_a_bad_index_raises_where_it_is_written(text, message):
    alpha, county = pt.vector("alpha", shape=(3,)), data_variable("county", constant([1, 3]))
    with pytest.raises(IndexError, match=message):
        eval(text, {"alpha": alpha, "county": county, "np": np})


def test_a_computed_index_out_of_range_raises_in_the_kernel():
    x = pt.vector("x")
    lookup = function([x], x[(x * 1e6).astype(int)])
    with pytest.raises(IndexError):
        lookup([0.0, 5.0])
