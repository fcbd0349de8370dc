"""Rows of the table of univariate families, and their reference values in mpmath.

A row states a family's density and CDF as a textbook would. They are evaluated, and differenced
for gradients, with as many digits as it takes, so they share no trick with the code under test.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import mpmath as mp
import numpy as np

import ppl

FORMULAS = {"logp": ppl.logp, "logcdf": ppl.logcdf, "logccdf": ppl.logccdf}
_DIGITS = (60, 200, 500, 1500)


@dataclass(eq=False)
class Case:
    """Parameters, and the values at which to check them."""

    params: dict
    values: Sequence
    smooth: bool = True
    """False at a kink or on an edge, where there is no gradient to check."""
    tails: bool = True
    """False where mpmath's CDF would take too long."""
    draws: bool = True


def at(*values, smooth=True, tails=True, draws=True, **params):
    return Case(params, values, smooth, tails, draws)


@dataclass(eq=False)
class Row:
    """One family in one parameterisation. Its first case is an ordinary one."""

    family: str
    pdf: Callable
    cdf: Callable | None
    cases: Sequence[Case]
    outside: Sequence = ()
    """Values beyond the support of the first case."""
    invalid: Sequence[dict] = ()
    """Changes that make the first case invalid."""
    make: Callable | None = None
    """`(pm, **params)` to the distribution, if that is not `pm.Family.dist(**params)`."""
    variant: str = ""
    sf: Callable | None = None
    """1 - cdf, where that would take a great many digits."""
    steps: Sequence[str] = ()
    """Floats in which the formulas jump, so that they have no gradient."""
    is_restated: bool = False
    """Whether another row has the same family under other parameters."""
    unlike_pymc: dict[str, str] = field(default_factory=dict)
    """What is not compared with PyMC, and why."""

    def __str__(self):
        return f"{self.family}({self.variant or ','.join(self.names)})"

    @property
    def names(self):
        return list(self.cases[0].params)

    def dist(self, params, pm=ppl):
        return self.make(pm, **params) if self.make else getattr(pm, self.family).dist(**params)

    @functools.cached_property
    def is_discrete(self):
        return self.dist(self.cases[0].params).dtype == "int64"

    @property
    def formulas(self):
        return list(FORMULAS) if self.cdf else ["logp"]

    @functools.cached_property
    def points(self):
        return [(case, value) for case in self.cases for value in case.values]

    @functools.cached_property
    def columns(self):
        """The value and each parameter, with an entry for every point."""
        points = [{"value": value, **case.params} for case, value in self.points]
        return {name: np.array([point[name] for point in points]) for name in points[0]}

    @property
    def continuous(self):
        """The columns that have a gradient: those written as floats."""
        floats = [name for name, column in self.columns.items() if column.dtype.kind == "f"]
        return [name for name in floats if name not in self.steps]

    def survival(self, x, *args, **params):
        return self.sf(x, *args, **params) if self.sf else 1 - self.cdf(x, *args, **params)

    def reparameterised(self, to_usual, cases, **fields):
        """The same family under other parameters, which `to_usual` maps to this row's."""

        def converted(formula):
            return formula and (lambda x, **params: formula(x, *to_usual(**params)))

        pdf, cdf, sf = converted(self.pdf), converted(self.cdf), converted(self.sf)
        return Row(self.family, pdf, cdf, cases, sf=sf, is_restated=True, **fields)


def _exact(x):
    return [_exact(entry) for entry in x] if np.ndim(x) else mp.mpf(x)


def _log_formula(row, formula, value, **params):
    probability = {"logp": row.pdf, "logcdf": row.cdf, "logccdf": row.survival}[formula](
        value, **params
    )
    return mp.log(probability) if probability > 0 else -mp.inf


def _enough_digits(function, arguments):
    """Find a precision at which 40 digits of the result no longer change."""
    for digits in _DIGITS:
        with mp.workdps(digits + 15):
            finer = function(**arguments)
        with mp.workdps(digits):
            result = function(**arguments)
            if mp.isfinite(result) and abs(result - finer) <= 1e-40 * max(1, abs(result)):
                break
    return digits, result


def _slope(function, arguments, name, position=None):
    centre = arguments[name] if position is None else arguments[name][position]
    if position is None and isinstance(centre, list):
        return [_slope(function, arguments, name, k) for k in range(len(centre))]
    if mp.isinf(centre):
        return 0.0

    def moved(x):
        if position is not None:
            x = [x if k == position else old for k, old in enumerate(arguments[name])]
        return function(**{**arguments, name: x})

    step = mp.mpf(1e-24) * (abs(centre) or 1)
    return float((moved(centre + step) - moved(centre - step)) / (2 * step))


@functools.cache
def reference(row, formula):
    """Return the formula at each point, and its gradient in each continuous column.

    NaN marks what is not to be checked.
    """
    function = functools.partial(_log_formula, row, formula)
    values = np.full(len(row.points), np.nan)
    slopes = {name: np.full(row.columns[name].shape, np.nan) for name in row.continuous}
    for i, (case, value) in enumerate(row.points):
        if formula != "logp" and not case.tails:
            continue
        arguments = {name: _exact(x) for name, x in {"value": value, **case.params}.items()}
        digits, result = _enough_digits(function, arguments)
        values[i] = float(result)
        if case.smooth and np.isfinite(values[i]):
            with mp.workdps(digits):
                for name in slopes:
                    slopes[name][i] = _slope(function, arguments, name)
    return values, slopes


def _report(row, what, wrong, actual, expected):
    lines = [
        f"{what} at {row.points[i][1]!r} of {row.points[i][0].params}: {actual[i]!r}, "
        f"not {expected[i]!r}"
        for i in np.unique(np.nonzero(wrong)[0])
    ]
    assert not lines, "\n".join([str(row), *lines])


def assert_values(row, formula, actual):
    expected = reference(row, formula)[0]
    wrong = ~np.isnan(expected) & ~np.isclose(actual, expected, rtol=1e-10, atol=1e-12)
    _report(row, formula, wrong, actual, expected)


def assert_slopes(row, formula, name, actual):
    """Compare to 8 digits, or as far as a relative change of the argument moves the result."""
    values, slopes = reference(row, formula)
    expected, column = slopes[name], row.columns[name]
    size = np.maximum(1, np.abs(values)).reshape(-1, *[1] * (column.ndim - 1))
    step = np.where(np.isfinite(column) & (column != 0), np.abs(column), 1)
    with np.errstate(all="ignore"):
        close = np.abs(actual - expected) <= 1e-8 * np.abs(expected) + 1e-11 * size / step
    _report(row, f"d {formula} / d {name}", np.isfinite(expected) & ~close, actual, expected)
