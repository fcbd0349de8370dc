import functools
import importlib
import re
from pathlib import Path

import numpy as np
import pytest

import ppl.math as pt
from ppl_core.function import function
from ppl_core.graph.node import ShapeError
from tests.support.expressions import check

SUBMODULES = ["extra_ops", "linalg", "nlinalg", "signal", "slinalg", "special"]
REFERENCE = Path(__file__).parents[3] / "docs" / "math.md"


def test_the_reference_lists_every_public_name():
    prose = re.sub(r"```.*?```", "", REFERENCE.read_text(encoding="utf-8"), flags=re.DOTALL)
    code = " ".join(re.findall(r"`([^`]+)`", prose))
    documented = set(re.findall(r"\w+", code))
    for module in (pt, *[importlib.import_module(f"ppl.math.{name}") for name in SUBMODULES]):
        assert set(module.__all__) - documented == set()
        assert all(hasattr(module, name) for name in module.__all__)


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("logsumexps", "`ppl.math.logsumexp`"),
        ("expm", "`ppl.math.linalg.expm`"),
        ("special.gammainc", "`ppl.math.gammainc`"),
        ("linalg.svd", "linalg.eigh"),
        ("random", "Normal.dist"),
        ("hyp2f1", "wrap_python"),
    ],
)
def test_a_missing_name_gives_the_nearest_alternative(path, advice):
    with pytest.raises(AttributeError, match=re.escape(advice)):
        functools.reduce(getattr, path.split("."), pt)


def test_inputs():
    made = [pt.dscalar("a"), pt.ivector("b"), pt.matrix("c", dtype="float32", shape=(None, 2))]
    assert [x.type for x in made] == [("float64", ()), ("int64", (None,)), ("float64", (None, 2))]
    with pytest.raises(TypeError, match="as_tensor"):
        pt.tensor([1.0, 2.0])


def unpacked(packed, indices):
    out = np.zeros((len(packed), 3, 3))
    out[:, *indices] = packed
    return out


def test_pymcs_helpers():
    cases = [
        ("m.expand_packed_triangular(3, x)", "unpacked(x, np.tril_indices(3))"),
        ("m.expand_packed_triangular(3, x, lower=False)", "unpacked(x, np.triu_indices(3))"),
        ("m.expand_packed_triangular(3, x, diagonal_only=True)", "x[:, [0, 2, 5]]"),
        ("m.expand_packed_triangular(3, x, False, True)", "x[:, [0, 3, 5]]"),
        ("m.kron_dot([a, b[1:]], x.T)", "np.kron(a, b[1:]) @ x.T"),
        (
            "m.kron_solve_lower([a, b], x[0])",
            "np.linalg.solve(np.kron(np.tril(a), np.tril(b)), x[:1].T)",
        ),
        (
            "m.kron_solve_upper([a, b], x.T)",
            "np.linalg.solve(np.kron(np.triu(a), np.triu(b)), x.T)",
        ),
        ("m.kron_diag(a[0], b[0]) + m.flat_outer(a[0], b[0])", "2 * np.kron(a[0], b[0])"),
        ("m.batched_diag(m.batched_diag(x))", "x"),
        ("m.flatten_list([a, b])", "np.append(a, b)"),
    ]  # fmt: skip
    rng = np.random.default_rng(0)
    arrays = {k: rng.uniform(1, 2, n) for k, n in {"x": (2, 6), "a": (2, 2), "b": (3, 3)}.items()}
    check(cases, scope={"unpacked": unpacked}, **arrays)
    with pytest.raises(ShapeError, match="order 3 has 6 elements"):
        pt.expand_packed_triangular(3, np.ones(5))


def test_cartesian():
    rows = pt.cartesian([1, 2], [[3, 4], [5, 6]])
    assert rows.tolist() == [[1, 3, 4], [1, 5, 6], [2, 3, 4], [2, 5, 6]]


def test_jacobian():
    x, value = pt.vector("x"), np.array([1.0, 2.0, 3.0])
    slopes = function([x], pt.jacobian(pt.cumsum(x**2)[1:], x))(value)
    np.testing.assert_array_equal(slopes, np.tri(3)[1:] * 2 * value)


SAME_IN_PYTENSOR = [
    "m.special.softmax(a)", "m.logsumexp(a, 1)", "m.cumsum(a)",
    "m.round(k - 0.5)", "m.atleast_3d(a)",
    "m.full_like(k, 0.5)", "m.take_along_axis(a, k[None] % 2)", "m.flatten(a[None], 2)",
    "m.split(v, [1, 4], n_splits=2)[1]", "m.shape_padaxis(a, -1)", "m.var(a, 0, 1)", "m.std(a, 1)",
    "m.inc_subtensor(v[k], v)", "m.inc_subtensor(v[k], 1, ignore_duplicates=True)",
    "m.set_subtensor(a[:, k], a)", "m.alloc(v, 2, 5)", "m.linalg.cholesky(a @ a.T, lower=False)",
    "m.linalg.solve_triangular(a @ a.T, a)", "m.linalg.solve(a @ a.T, a, assume_a='pos')",
    "m.signal.convolve1d(v, a[0, :2], 'same')", "m.signal.convolve1d(v, a[0, :3], 'same')",
    "m.signal.convolve1d(a, v[:4], 'same')", "m.signal.convolve1d(a, v[:2], 'valid')",
    "scan(lambda p, q, r: p * q - r, [dict(input=v, taps=[-2, 1]), v], go_backwards=True)",
    "scan(lambda p, q: p * q, [dict(input=v, taps=[-1]), dict(input=v, taps=[2])])",
    "scan(lambda p, q: p - 2 * q, None, dict(initial=v[:3], taps=[-1, -3]), n_steps=4)",
    "scan(lambda p, q: p + q, v, v[0], n_steps=3, go_backwards=True)",
]  # fmt: skip


@pytest.mark.pymc
def test_defaults_and_conventions_are_pytensors():
    pytensor = pytest.importorskip("pytensor")
    theirs = importlib.import_module("pytensor.tensor")
    rng = np.random.default_rng(0)
    arrays = {"a": rng.normal(size=(3, 5)), "v": rng.normal(size=5), "k": np.array([2, 0, 1, 0, 3])}

    def build(m, scan):
        scope = {name: m.as_tensor(value) for name, value in arrays.items()}
        scope |= {"m": m, "scan": functools.partial(scan, return_updates=False)}
        return [eval(text, scope) for text in SAME_IN_PYTENSOR]

    mode = pytensor.compile.Mode(linker="py", optimizer=None)
    expected = pytensor.function([], build(theirs, pytensor.scan), mode=mode)()
    for text, ours, wanted in zip(SAME_IN_PYTENSOR, build(pt, pt.scan), expected, strict=True):
        assert ours.shape == wanted.shape, text
        np.testing.assert_allclose(ours.eval(), wanted, rtol=1e-10, err_msg=text)
