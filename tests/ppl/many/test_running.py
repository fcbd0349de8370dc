"""Many fits on workers, interrupted and resumed."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ppl
from ppl.many import fitter
from samplers import stacks
from tests.support.clusters import dask_client
from tests.support.many import SHORT, dataset, draws_of, regression
from tests.support.processes import wait_until

DATASETS = [dataset(k, 40 + k % 3) for k in range(12)]
STORED = Path(__file__).parent / "fixtures" / "format-1"
MEANS = [0.8996037097089807, 1.8488575510007568, 2.279417951705976, 2.176626028983147]
"""Of what it holds, as the run that wrote it gave them."""


@pytest.fixture(scope="module")
def expected():
    return ppl.sample_many(DATASETS, model=regression(), **SHORT)


def assert_same(fits, expected):
    pd.testing.assert_frame_equal(fits.diagnostics, expected.diagnostics)
    pd.testing.assert_frame_equal(fits.summary, expected.summary)
    assert fits.posterior.equals(expected.posterior)
    assert fits.sample_stats.equals(expected.sample_stats)


def test_dask(expected):
    with dask_client(1, threads=2) as client:
        fits = ppl.sample_many(DATASETS, model=regression(), executor=client, **SHORT)
    assert_same(fits, expected)


def test_processes_and_a_data_set_that_kills_its_worker():
    def fragile(y):
        if y[0] == 13:
            os.kill(os.getpid(), signal.SIGKILL)
        return y

    with ppl.Model():
        y = ppl.math.wrap_python(fragile, shape=1)(ppl.Data("y", [1.0]))
        ppl.Normal("x", y)
        with pytest.warns(UserWarning, match="repeats its task|1 of 3 data sets"):
            datasets = [{"y": [y]} for y in (5, 13, 7)]
            fits = ppl.sample_many(datasets, executor="processes", cores=1, **SHORT)
        assert "SIGKILL" in fits.diagnostics.loc[1, "error"]
        on_threads = ppl.sample_many({0: datasets[0], 2: datasets[2]}, **SHORT)
    pd.testing.assert_frame_equal(fits.summary, on_threads.summary)


@pytest.fixture
def fitted(monkeypatch):
    """The keys of the data sets that are prepared for a fit."""
    keys, prepare = [], fitter.Fitter._prepare
    monkeypatch.setattr(
        fitter.Fitter, "_prepare", lambda self, x: keys.append(x.key.parts[0]) or prepare(self, x)
    )
    return keys


def test_ctrl_c_keeps_what_is_finished_and_the_same_call_resumes(
    expected, fitted, monkeypatch, tmp_path
):
    run, options = stacks.run, SHORT | {"model": regression(), "checkpoint": tmp_path, "cores": 1}

    def interrupting(jobs, cores, should_stop):
        if len(fitted) > 3:
            os.kill(os.getpid(), signal.SIGINT)
            wait_until(should_stop)
        return run(jobs, cores, should_stop)

    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="was interrupted"):
        patch.setattr(stacks, "run", interrupting)
        some = ppl.sample_many(DATASETS, **options)
    assert 0 < len(some) <= 3
    assert_same(ppl.load(tmp_path), some)
    fitted.clear()
    assert_same(ppl.sample_many(DATASETS, **options | {"random_seed": None}), expected)
    assert sorted([*fitted, *some]) == list(range(12))
    assert_same(ppl.load(tmp_path), expected)


def test_ctrl_c_before_any_fit_gives_an_empty_result(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(stacks, "run", interrupted)
    with pytest.warns(UserWarning, match="holds 0 of 12"):
        fits = ppl.sample_many(DATASETS, model=regression(), **SHORT)
    assert (len(fits), len(fits.summary)) == (0, 0)


def test_tasks_share_a_checkpoint_and_other_runs_are_refused(expected, fitted, tmp_path):
    options = SHORT | {"model": regression(), "checkpoint": tmp_path}
    for task in (1, 0):
        ppl.sample_many({k: DATASETS[k] for k in range(task, 12, 2)}, **options)
    fitted.clear()
    assert_same(ppl.sample_many(DATASETS, **options), expected)
    for datasets, change, message in [
        (DATASETS, {"model": regression(prior_sigma=5)}, "'b' has other numbers"),
        (DATASETS, {"draws": 600}, "draws was 500"),
        (DATASETS, {"random_seed": 2}, "random_seed was 1"),
        (DATASETS[1:], {}, "has a fit of '.*' to other data"),
    ]:
        with pytest.raises(ppl.CheckpointError, match=message):
            ppl.sample_many(datasets, **options | change)
    assert not fitted
    next((tmp_path / "datasets").glob("fits-*")).write_bytes(b"torn")
    with pytest.warns(UserWarning, match="damaged"):
        assert_same(ppl.sample_many(DATASETS, **options), expected)
    assert 0 < len(fitted) <= 6


def test_a_checkpoint_knows_the_values_that_a_data_set_kept(tmp_path):
    datasets = [dataset(1), {"y": dataset(2)["y"]}]
    with regression():
        ppl.sample_many(datasets, checkpoint=tmp_path, **SHORT)
        ppl.set_data({"x": dataset(3)["x"]})
        with pytest.raises(ppl.CheckpointError, match="a fit of '1' to other data"):
            ppl.sample_many(datasets, checkpoint=tmp_path, **SHORT)


@pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
def test_a_stored_checkpoint_opens_and_goes_on(fitted, tmp_path):
    stored = ppl.load(STORED)
    assert list(stored) == ["a", "b"]
    np.testing.assert_allclose(stored.summary["mean"], MEANS, rtol=1e-12)
    np.testing.assert_allclose(draws_of(stored, "b").mean((0, 1)), MEANS[2:], rtol=1e-12)
    folder = shutil.copytree(STORED, tmp_path / "copy")
    datasets = {"a": dataset(1), "b": dataset(2, 30), "c": dataset(3)}
    fits = ppl.sample_many(datasets, model=regression(), checkpoint=folder, **SHORT | {"draws": 10})
    assert fitted == ["c"]
    np.testing.assert_array_equal(draws_of(fits, "a"), draws_of(stored, "a"))
