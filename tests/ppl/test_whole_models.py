"""A slice of the generated models that `benchmarks/agreement.py` runs by the thousand."""

import numpy as np
import pytest

from tests.support.whole_models import comparison, disagreements, whole_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("seed", [*range(9), 10, 11, 49])
def test_independent_routes_agree(seed):
    model = whole_model(seed)
    assert disagreements(model, seed) == {}, model


@pytest.mark.parametrize("seed, route", [(0, "posterior"), (1, "posterior"), (49, "mean rank")])
def test_shifted_draws_are_caught(seed, route, monkeypatch):
    stacked = comparison.stacked

    def shifted(result, group):
        # Ranks rest on a few dozen refits, and the other routes on thousands of draws.
        shift = 1.5 if route == "mean rank" else 0.15
        return {name: x + shift * x.std(0) for name, x in stacked(result, group).items()}

    monkeypatch.setattr(comparison, "stacked", shifted)
    scores = whole_model(seed).scores(np.random.default_rng(0), 1)
    assert max(abs(z) for name, z in scores.items() if name.startswith(route)) > 4
