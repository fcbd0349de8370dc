"""The whole table of univariate families."""

import pytest

from tests.support import bounded_rows, continuous_rows, discrete_rows, risk_rows

ROWS = [*continuous_rows.ROWS, *discrete_rows.ROWS, *bounded_rows.ROWS, *risk_rows.ROWS]


def each_row(keep=lambda row: True):
    return pytest.mark.parametrize("row", [row for row in ROWS if keep(row)], ids=str)
