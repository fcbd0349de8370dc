"""The lanes layer against NumPy, on every target."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.c_program import TARGETS, Program, grid

LEAST, MOST = -(2**63), 2**63 - 1
DOUBLES = [0.0, 5e-324, 0.1, 0.5, 1.0, 1.5, 2.5, 7.0, 2.0**52 + 1, 2.0**63, 1e300, np.inf]
VALUES = {
    "d": [*DOUBLES, *(-x for x in DOUBLES), np.nan],
    "i": [0, 1, -1, 2, -2, 3, -7, 63, 2**32, 2**53 + 1, MOST, LEAST],
    "b": [False, True],
}


def integer_power(base, exponent):
    fraction = np.where(np.abs(base) == 1, base ** (exponent & 1), 0)
    return np.where(exponent < 0, fraction, base ** np.maximum(exponent, 0))


COMPARISONS = {"lt": np.less, "le": np.less_equal, "eq": np.equal, "ne": np.not_equal}
BITS = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
PAIRS = {"maximum": np.maximum, "minimum": np.minimum, "floordiv": np.floor_divide, "mod": np.mod}
SINGLES = {"abs": np.abs, "sign": np.sign}
ROUNDINGS = {name: getattr(np, name) for name in ("sqrt", "floor", "ceil", "trunc", "rint")}

# name: (the operands' types and then the result's, NumPy's version)
ELEMENTWISE = {
    **{name: ("ddb", f) for name, f in COMPARISONS.items()},
    **{f"i{name}": ("iib", f) for name, f in COMPARISONS.items()},
    **{name: ("ddd", f) for name, f in PAIRS.items()},
    **{f"i{name}": ("iii", f) for name, f in (PAIRS | BITS).items()},
    **{f"b{name}": ("bbb", f) for name, f in BITS.items()},
    **{name: ("dd", f) for name, f in (SINGLES | ROUNDINGS).items()},
    **{f"i{name}": ("ii", f) for name, f in SINGLES.items()},
    "inot": ("ii", np.invert),
    "bnot": ("bb", np.invert),
    "ipow": ("iii", integer_power),
    "select": ("bddd", np.where),
    "iselect": ("biii", np.where),
    "bselect": ("bbbb", np.where),
    "isnan": ("db", np.isnan),
    "copysign": ("ddd", np.copysign),
    "mul0": ("ddd", lambda a, b: np.where(a == 0, 0.0, a * b)),
    "ito_double": ("id", np.float64),
    "bto_double": ("bd", np.float64),
    "bto_int": ("bi", np.int64),
    "to_int": ("di", lambda x: np.where(np.abs(x) < 2.0**63, x, LEAST).astype(int)),
}
LOAD = {
    "d": "ppl_vload({d} + at)",
    "i": "ppl_viload({i} + at)",
    "b": "ppl_vine(ppl_viload({i} + at), ppl_visplat(0))",
}
STORE = {
    "d": "ppl_vstore(out + at, {});",
    "i": "ppl_vistore(integers + at, {});",
    "b": "ppl_vistore(integers + at, ppl_vbto_int({}));",
}


def elementwise_cases(name, types):
    operands = list(zip(types[:-1], "abc", "ijk", strict=False))
    vectors = ", ".join(LOAD[kind].format(d=d, i=i) for kind, d, i in operands)
    scalars = ", ".join(f"{d if kind == 'd' else i}[m]" for kind, d, i in operands)
    target = "out" if types[-1] == "d" else "integers"
    return {
        f"v{name}": STORE[types[-1]].format(f"ppl_v{name}({vectors})"),
        name: f"for (ppl_int m = at; m < at + PPL_LANES; m++) {target}[m] = ppl_{name}({scalars});",
    }


def memory_cases(prefix, values, out):
    """The second operand holds indices, and the third a count for each block."""
    v, index, count = f"{prefix}load({values} + at)", "ppl_viload(j + at)", "k[at]"
    store = f"{prefix}store({out} + at, {prefix}%s);"
    cases = {
        "store_first": f"{prefix}store_first({out} + at, {v}, {count});",
        "gather": store % f"gather({values}, {index}, ppl_vile(ppl_visplat(0), {index}))",
        "load_strided": store % f"load_strided({values} + n - 1, -3, {count})",
        "store_strided": f"if (at == 0) {prefix}store_strided({out}, 3, {v}, {count});",
        "scatter_add": f"{prefix}scatter_add({out}, {index}, {v}, {count});",
        "scatter_maximum": f"{prefix}scatter_maximum({out}, {index}, {v}, {count});",
        **{f"reduce_{op}": store % f"splat({prefix}reduce_{op}({v}))" for op in REDUCTIONS},
    }
    return {prefix + name: body for name, body in cases.items()}


REDUCTIONS = {"add": np.add, "mul": np.multiply, "maximum": np.maximum, "minimum": np.minimum}
FLAGS = LOAD["b"].format(i="i")
CASES = {
    **memory_cases("ppl_v", "a", "out"),
    **memory_cases("ppl_vi", "i", "integers"),
    "fma": STORE["d"].format("ppl_vfma(ppl_vload(a + at), ppl_vload(b + at), ppl_vload(c + at))"),
    "iota": STORE["i"].format("ppl_viiota()"),
    "first": STORE["b"].format("ppl_vbfirst(i[at])"),
    "any": STORE["b"].format(f"ppl_vbsplat(ppl_vbany({FLAGS}))"),
    "all": STORE["b"].format(f"ppl_vbsplat(ppl_vball({FLAGS}))"),
    "vmantissa": "ppl_vd e; ppl_vstore(out + at, ppl_vsplit(ppl_vload(a + at), &e));",
    "vexponent": "ppl_vd e; ppl_vsplit(ppl_vload(a + at), &e); ppl_vstore(out + at, e);",
    "mantissa": "double e; PPL_FIRST_LANES(8) out[at + lane] = ppl_split(a[at + lane], &e);",
    "exponent": "PPL_FIRST_LANES(8) ppl_split(a[at + lane], out + at + lane);",
}
for name, (types, _) in ELEMENTWISE.items():
    CASES |= elementwise_cases(name, types)


@pytest.fixture(scope="module", params=TARGETS)
def run(request):
    with np.errstate(all="ignore"):
        yield Program("ppl_lanes.h", CASES, request.param)


def test_elementwise_operations_match_numpy(run):
    for name, (types, function) in ELEMENTWISE.items():
        axes = np.meshgrid(*(np.array(VALUES[kind]) for kind in types[:-1]))
        operands = [axis.ravel() for axis in axes]
        expected = function(*operands)
        for form in (name, f"v{name}"):
            found = run(form, *operands, dtype=float if types[-1] == "d" else int)
            assert_array_equal(found, expected, err_msg=form)
            if types[-1] == "d" and name not in ("maximum", "minimum"):
                zero = expected == 0
                assert_array_equal(np.signbit(found[zero]), np.signbit(expected[zero]), form)


def test_fma(run):
    a, b, c = grid([-3.0, 0.5, 7.0], 3)
    assert_array_equal(run("fma", a, b, c), a * b + c)


def test_masks(run):
    lane = np.arange(16 * run.lanes) % run.lanes
    assert_array_equal(run("iota", lane, dtype=int), lane)
    counts = np.repeat([LEAST, *range(-2, 10), 256, 2**32, MOST], run.lanes)
    assert_array_equal(run("first", counts, dtype=int), lane < counts)
    flags = np.arange(256)[:, None] >> np.arange(run.lanes) & 1
    assert_array_equal(run("any", flags.ravel(), dtype=int)[:: run.lanes], flags.any(axis=1))
    assert_array_equal(run("all", flags.ravel(), dtype=int)[:: run.lanes], flags.all(axis=1))


@pytest.mark.parametrize(("prefix", "dtype"), [("ppl_v", float), ("ppl_vi", int)])
def test_memory_access(run, prefix, dtype):
    random = np.random.default_rng(0)
    size = 160
    values, index = random.integers(-99, 99, size).astype(dtype), random.integers(0, 9, size)
    lane = np.arange(size) % run.lanes
    counts = (np.arange(size) // run.lanes + 3) % 11
    active = lane < counts

    def check(name, expected, index=index):
        found = run(prefix + name, values, index, counts, dtype=dtype)
        assert_array_equal(found, expected, err_msg=name)

    wild = np.where(active, index, -(2**50))  # reading or writing there would crash
    check("store_first", np.where(active, values, 0))
    check("gather", np.where(active, values[index], 0), wild)
    check("load_strided", np.where(active, values[size - 1 - 3 * lane], 0))
    expected = np.zeros_like(values)
    expected[: 3 * run.lanes : 3] = np.where(active, values, 0)[: run.lanes]
    check("store_strided", expected)
    for name in ("add", "maximum"):
        expected = np.zeros_like(values)
        REDUCTIONS[name].at(expected, index[active], values[active])
        check(f"scatter_{name}", expected, wild)


@pytest.mark.parametrize(("prefix", "dtype"), [("ppl_v", float), ("ppl_vi", int)])
def test_reductions_fold_halves(run, prefix, dtype):
    values = np.random.default_rng(0).normal(0, 50, 320).astype(dtype)
    if dtype is float:
        values[::37] = np.nan
    for name, combine in REDUCTIONS.items():
        blocks = values.reshape(-1, run.lanes)
        while blocks.shape[1] > 1:
            blocks = combine(*np.hsplit(blocks, 2))
        found = run(f"{prefix}reduce_{name}", values, dtype=dtype)
        assert_array_equal(found[:: run.lanes], blocks[:, 0], err_msg=name)


@pytest.mark.parametrize("form", ["", "v"])
def test_split_keeps_the_logarithm(run, form):
    x = np.array([*VALUES["d"], 3e-310, 2.0**-1022, 1.7e308, np.nextafter(2, 0)])
    mantissa, exponent = run(f"{form}mantissa", x), run(f"{form}exponent", x)
    ordinary = (x > 0) & (x < np.inf)
    halves, powers = np.frexp(x[ordinary])
    assert_array_equal(mantissa[ordinary], 2 * halves)
    assert_array_equal(exponent[ordinary], powers - 1)
    assert_array_equal((np.log(mantissa) + exponent)[~ordinary], np.log(x[~ordinary]))
