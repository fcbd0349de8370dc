"""The ordinary case of each row, and each signature, against an installed PyMC."""

import inspect

import numpy as np
import pytest

import ppl
from ppl.distributions.density import support_point
from ppl.distributions.leaves import distribution_of
from tests.support import risk_rows, rows

pytestmark = pytest.mark.pymc
ROWS = [row for row in rows.ROWS if row not in risk_rows.ROWS]


def each_row(keep):
    return rows.each_row(lambda row: row in ROWS and keep(row))


@pytest.fixture(scope="module")
def pm():
    return pytest.importorskip("pymc")


def computed(tensors):
    from pytensor import function
    from pytensor.compile import Mode

    return function([], tensors, mode=Mode("py", None))()


def as_arrays(params):
    return {name: np.asarray(x) for name, x in params.items()}


@each_row(lambda row: "huge" not in row.variant)
def test_densities_and_support_points(pm, row):
    case = row.cases[0]
    ours, theirs = row.dist(case.params), row.dist(as_arrays(case.params), pm)
    values = np.array(case.values)
    pairs = {"logp": (ppl.logp(ours, values), pm.logp(theirs, values))}
    point = pm.distributions.distribution.support_point(theirs)
    pairs["support point"] = (support_point(ours), point)
    for formula, x in [("logcdf", values[0]), ("icdf", 0.3)]:
        try:
            reference = getattr(pm, formula)(theirs, x)
        except NotImplementedError:
            continue
        if formula not in row.unlike_pymc:
            pairs[formula] = (getattr(ppl, formula)(ours, x), reference)
    pairs = {what: pair for what, pair in pairs.items() if what not in row.unlike_pymc}
    expected = computed([pair[1] for pair in pairs.values()])
    for (what, (actual, _)), reference in zip(pairs.items(), expected, strict=True):
        np.testing.assert_allclose(actual.eval(), reference, rtol=1e-7, atol=1e-12, err_msg=what)


@each_row(lambda row: not row.make and not row.is_discrete and "huge" not in row.variant)
def test_value_names(pm, row):
    params = row.cases[0].params
    with ppl.Model() as ours:
        getattr(ppl, row.family)("x", **params)
    with pm.Model() as theirs:
        getattr(pm, row.family)("x", **params)
    if "transform" not in row.unlike_pymc:
        assert list(ours.initial_point()) == [x.name for x in theirs.value_vars]


@pytest.mark.parametrize("family", sorted({row.family for row in ROWS}))
def test_arguments_have_the_same_names_order_and_defaults(pm, family):
    def arguments(module):
        found = inspect.signature(getattr(module, family).dist).parameters.values()
        named = [x for x in found if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)]
        return [(x.name, x.kind, x.default) for x in named]

    assert arguments(ppl) == arguments(pm)


@each_row(lambda row: "huge" not in row.variant)
def test_the_bridge_finds_the_family(pm, row):
    case = row.cases[0]
    with pm.Model() as source:
        source.register_rv(row.dist(as_arrays(case.params), pm), "x")
    translated, values = ppl.from_pymc(source, check=False)["x"], np.array(case.values)
    assert not isinstance(distribution_of(translated), ppl.CustomDist)
    expected = ppl.logp(row.dist(case.params), values).eval()
    np.testing.assert_allclose(ppl.logp(translated, values).eval(), expected, rtol=1e-10)
