"""Small staged data is kept between fits, and never outlives the data that it came from."""

import numpy as np
import pytest

import ppl
from ppl.sampling import staged
from ppl_core.compile import Program
from tests.support.fits import quick_fit


@pytest.mark.parametrize("is_small", [True, False])
def test_a_later_fit_stages_only_new_or_large_data(monkeypatch, is_small):
    if not is_small:
        monkeypatch.setattr(staged, "_MOST_BYTES", 0)
    bound, bind = [], Program.bind
    monkeypatch.setattr(Program, "bind", lambda self: bound.append(self) or bind(self))
    y = np.linspace(-1, 1, 400)
    with ppl.Model():
        ppl.Normal("y", ppl.Flat("mu"), 1, observed=ppl.Data("data", y))
        first = quick_fit(None, 100)["posterior"]["mu"].values
        bound.clear()
        np.testing.assert_array_equal(quick_fit(None, 100)["posterior"]["mu"], first)
        assert (not bound) == is_small
        ppl.set_data({"data": y + 5})
        assert abs(quick_fit(None, 100)["posterior"]["mu"].mean() - 5) < 0.05
