"""`sample_many(device="cuda")`."""

import numpy as np
import pytest

import ppl
from samplers import stacks
from tests.support.many import SHORT, dataset, draws_of, exact, regression

DATASETS = [dataset(k, 40 + k) for k in range(3)]


@pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
def test_a_gpu_runs_data_sets_side_by_side(device, monkeypatch):
    sizes, run = [], stacks.run
    monkeypatch.setattr(stacks, "run", lambda x, *rest: sizes.append(len(x)) or run(x, *rest))
    options = SHORT | {
        "model": regression(),
        "device": device,
        "draws": 40,
        "tune": 60,
        "chains": 1,
    }
    fits = ppl.sample_many(DATASETS, **options)
    alone = ppl.sample_many({2: DATASETS[2]}, **options)
    assert sizes == [3, 1]
    np.testing.assert_array_equal(draws_of(fits, 2), draws_of(alone, 2))
    for key in fits:
        mean, sd = exact(DATASETS[key])
        assert (abs(fits.summary.loc[key, "mean"] - mean) < sd).all()
