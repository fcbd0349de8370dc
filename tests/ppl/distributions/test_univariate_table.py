"""The checks that every row of the table of univariate families goes through."""

import itertools

import numpy as np
import pytest

import ppl
from ppl.distributions.density import support_point
from ppl.distributions.leaves import distribution_of
from ppl_core.derivatives import grad
from ppl_core.function import function
from ppl_core.graph.evaluate import Evaluator, evaluate
from ppl_core.graph.node import constant
from ppl_core.graph.variables import variable
from ppl_core.rewrite import simplify
from tests.support.rows import ROWS, each_row
from tests.support.univariate import FORMULAS, assert_slopes, assert_values, reference

COMPILED = [row for row in ROWS if not row.is_restated]
DRAWS = 20_000
# Dvoretzky, Kiefer and Wolfowitz: right draws stray this far from the CDF once in 1e9 runs.
CDF_TOLERANCE = np.sqrt(np.log(2 / 1e-9) / (2 * DRAWS))


def unknown(array):
    array = np.asarray(array)
    return variable(None, array.shape, array.dtype.name)


def formulas_in(row, unknowns, formulas):
    """Build formulas over all of a row's points, with the columns not in `unknowns` as data."""
    inputs = {name: unknown(row.columns[name]) for name in unknowns}
    params = row.columns | inputs
    value = params.pop("value")
    return inputs, [FORMULAS[formula](row.dist(params), value) for formula in formulas]


def value_of(node, given=None):
    return evaluate(simplify([node]), given)[0]


def test_the_table_has_every_family():
    exported = {*ppl.distributions.continuous.__all__, *ppl.distributions.discrete.__all__}
    assert exported - {row.family for row in ROWS} == {"Flat", "HalfFlat", "Lognormal"}


def check_values_and_gradients(rows, evaluator):
    given, outputs = {}, []
    for row in rows:
        inputs, values = formulas_in(row, dict.fromkeys(["value", *row.continuous]), row.formulas)
        slopes = [grad(x.sum(), [inputs[name] for name in row.continuous]) for x in values]
        given |= {x: row.columns[name] for name, x in inputs.items()}
        outputs += itertools.chain(values, *slopes)
    results = iter(evaluator(list(given), outputs)(*given.values()))
    for row in rows:
        for formula in row.formulas:
            assert_values(row, formula, next(results))
        for formula, name in itertools.product(row.formulas, row.continuous):
            assert_slopes(row, formula, name, next(results))


@pytest.mark.parametrize(
    "rows",
    [COMPILED[k : k + 7] for k in range(0, len(COMPILED), 7)],
    ids=lambda rows: f"{rows[0].family} to {rows[-1].family}",
)
def test_values_and_gradients_in_every_argument(rows):
    """Families share a kernel, which then compiles the special functions once."""
    check_values_and_gradients(rows, function)


@each_row(lambda row: row.is_restated or row.family in ("Skellam", "Tweedie"))
def test_values_and_gradients_by_numpy(row):
    """Other parameterisations need no kernel, and those two have NumPy rules of their own."""
    check_values_and_gradients([row], lambda inputs, outputs: Evaluator(simplify(outputs), inputs))


@each_row(lambda row: set(row.continuous) - {"value"} and not row.is_restated)
def test_the_samplers_kernel_with_the_values_observed(row):
    logps, slopes = reference(row, "logp")
    names = [name for name in row.continuous if name != "value"]
    usable = np.isfinite(slopes[names[0]]).reshape(len(logps), -1).all(1)
    columns = {name: column[usable] for name, column in row.columns.items()}
    with ppl.Model() as model:
        params = columns | {name: ppl.Flat(name, shape=columns[name].shape) for name in names}
        value = params.pop("value")
        ppl.Potential("y", ppl.logp(row.dist(params), value))
    kernel = model.lowered.density_program().bind().load()
    total, gradient = kernel(np.concatenate([columns[name].ravel() for name in names]))
    assert total == pytest.approx(logps[usable].sum(), rel=1e-10, abs=1e-10)
    for name in names:
        found = slopes[name].copy()
        part, gradient = np.split(gradient, [columns[name].size])
        found[usable] = part.reshape(columns[name].shape)
        assert_slopes(row, "logp", name, found)


@each_row()
def test_each_mix_of_data_and_unknowns(row):
    for count in range(len(row.columns) + 1):
        for unknowns in itertools.combinations(row.columns, count):
            inputs, (logp,) = formulas_in(row, unknowns, ["logp"])
            given = {x: row.columns[name] for name, x in inputs.items()}
            assert_values(row, "logp", value_of(logp, given))


@each_row()
def test_each_point_on_its_own(row):
    """Constants fold as they are built, and data that are all ordinary get the cheaper forms."""
    for formula in row.formulas:
        nodes = [FORMULAS[formula](row.dist(case.params), x) for case, x in row.points]
        assert_values(row, formula, np.array(evaluate(nodes)))


@each_row(lambda row: row.continuous != ["value"] and row.continuous)
def test_gradient_with_the_value_as_data(row):
    names = [name for name in row.continuous if name != "value"]
    found = {name: [] for name in names}
    for case, value in row.points:
        inputs = {name: unknown(case.params[name]) for name in names}
        # Enough equal rows for the forms that are kept for long data.
        logp = ppl.logp(row.dist(case.params | inputs), np.full(16, value)).mean()
        given = {x: case.params[name] for name, x in inputs.items()}
        for name, slope in zip(names, evaluate(grad(logp, list(given)), given), strict=True):
            found[name].append(slope)
    for name in names:
        assert_slopes(row, "logp", name, np.array(found[name]))


@each_row(lambda row: row.outside)
def test_outside_the_support(row):
    dist = row.dist(row.cases[0].params)
    assert (value_of(ppl.logp(dist, row.outside)) == -np.inf).all()
    if row.cdf:
        beyond = np.array([x for x in row.outside if not row.is_discrete or x == int(x)])
        is_above = beyond > row.cases[0].values[0]
        for formula, is_certain in [(ppl.logcdf, is_above), (ppl.logccdf, ~is_above)]:
            expected = np.where(is_certain, 0, -np.inf)
            np.testing.assert_array_equal(value_of(formula(dist, beyond)), expected)


@each_row(lambda row: row.cdf)
def test_tails_at_infinity_are_certain_and_flat(row):
    params = row.cases[0].params
    inputs = {name: unknown(params[name]) for name in row.continuous if name != "value"}
    dist, given = row.dist(params | inputs), {x: params[name] for name, x in inputs.items()}
    ends = np.array([-np.inf, np.inf])
    below, above = ppl.logcdf(dist, ends), ppl.logccdf(dist, ends)
    slopes = grad(below[1] + above[0], list(given))
    below, above, *slopes = evaluate([below, above, *slopes], given)
    assert below.tolist() == [-np.inf, 0] and above.tolist() == [0, -np.inf]
    assert all((slope == 0).all() for slope in slopes)


@each_row(lambda row: row.invalid)
def test_invalid_parameters_raise_as_constants_and_reject_as_unknowns(row):
    params, value = row.cases[0].params, row.cases[0].values[0]
    for change in row.invalid:
        with pytest.raises(ValueError, match="must be|needs"):
            row.dist(params | change)
        inputs = {name: unknown(x) for name, x in change.items()}
        logp = ppl.logp(row.dist(params | inputs), value)
        assert value_of(logp, {inputs[name]: change[name] for name in change}) == -np.inf, change


@each_row(lambda row: not row.is_restated)
def test_no_values_have_no_terms(row):
    empty = row.columns["value"][:0]
    for formula in row.formulas:
        assert value_of(FORMULAS[formula](row.dist(row.cases[0].params), empty)).shape == (0,)


def drawable(row):
    """One distribution over the cases that have draws."""
    cases = [case.params for case in row.cases if case.draws]
    return row.dist({name: np.array([params[name] for params in cases]) for name in row.names})


@each_row(lambda row: row.cases[0].draws)
def test_draws_follow_the_cdf(row):
    dist = drawable(row)
    draws = ppl.draw(dist, DRAWS, random_seed=1)
    assert draws.dtype == dist.dtype
    assert np.isfinite(value_of(ppl.logp(dist, draws[:200]))).all()
    draws = np.sort(draws, axis=0)
    if row.cdf:
        points = draws[DRAWS // 100 :: DRAWS // 50]
        expected = np.exp(value_of(ppl.logcdf(dist, points)))
    else:
        grid = np.linspace(draws[0], draws[-1], 5001)
        masses = np.exp(value_of(ppl.logp(dist, 0.5 * (grid[1:] + grid[:-1])))) * np.diff(
            grid, 1, 0
        )
        points, expected = grid[100::100], masses.cumsum(0)[99::100]
    observed = (draws[:, None] <= points).mean(0)
    np.testing.assert_allclose(observed, expected, rtol=0, atol=CDF_TOLERANCE)


@each_row(lambda row: row.cases[0].draws)
def test_the_support_point_has_density(row):
    dist = drawable(row)
    point = support_point(dist)
    assert (point.shape, point.dtype) == (dist.shape, dist.dtype)
    assert np.isfinite(value_of(ppl.logp(dist, point))).all()


def has_icdf(row):
    try:
        ppl.icdf(row.dist(row.cases[0].params), 0.5)
    except NotImplementedError:
        return False
    return True


@each_row(has_icdf)
def test_icdf_is_the_least_value_whose_cdf_reaches_a_level(row):
    dist = row.dist(row.cases[0].params)
    levels = np.array([1e-6, 0.05, 0.31, 0.5, 0.8, 1 - 1e-6])
    quantiles = value_of(ppl.icdf(dist, levels))
    nudge = 0.5 if row.is_discrete else 1e-8 * (1 + np.abs(quantiles))
    assert (value_of(ppl.logcdf(dist, quantiles - nudge)) < np.log(levels)).all()
    assert (value_of(ppl.logcdf(dist, quantiles + nudge)) >= np.log(levels)).all()
    assert np.isnan(value_of(ppl.icdf(dist, [-0.1, 1.1]))).all()


@each_row(lambda row: row.cdf and not row.is_restated and row.family != "DiracDelta")
def test_truncated_draws_from_the_last_millionth_of_either_tail(row):
    """Or from as far out as a bounded support or a mass on a bound allows."""
    dist = row.dist(row.cases[0].params)
    ordinary = np.unique(ppl.draw(dist, 100, random_seed=2))
    spread = np.geomspace(1e-9, 1e9, 200)
    candidates = np.concatenate(
        [ordinary, *[x + s * spread for x in (0, *ordinary[[0, -1]]) for s in (-1, 1)]]
    )
    candidates = np.unique(np.round(candidates) if row.is_discrete else candidates)
    below, above = (value_of(tail(dist, candidates)) for tail in (ppl.logcdf, ppl.logccdf))
    upper = candidates[below > np.log(1e-6)].min()
    lower = candidates[above > np.log(1e-6)].max()
    if row.family == "Censored" or distribution_of(dist).is_discrete:
        upper = max(upper, ordinary[0] + 1)
    tails = ppl.Truncated.dist(dist, lower=[-np.inf, lower], upper=[upper, np.inf])
    draws = np.sort(ppl.draw(tails, 300, random_seed=3), axis=0)
    assert (draws[:, 0] <= upper).all() and (draws[:, 1] >= lower).all()
    points = draws[30::60]
    expected = np.exp(value_of(ppl.logcdf(tails, constant(points))))
    tolerance = CDF_TOLERANCE * np.sqrt(DRAWS / len(draws))
    np.testing.assert_allclose((draws[:, None] <= points).mean(0), expected, atol=tolerance)
