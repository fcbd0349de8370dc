"""A Dask cluster that starts empty, and follows the work."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ppl as pm
from tests.support.clusters import dask_client
from tests.support.processes import wait_until
from tests.support.scripted import assert_same, normal_job, run, run_plainly, short_slices

HURRY = threading.Event()
"""The workers are threads of this process. They dawdle until it is set."""


def dawdle(x):
    HURRY.wait(0.002)
    return -(x**2)


def slope(x):
    return -2 * x


@pytest.fixture
def client():
    HURRY.clear()
    with dask_client(0, processes=False) as client:
        yield client


def test_it_grows_to_a_worker_for_each_chain_and_again_after_losing_all(client):
    workers, job = client.cluster.scheduler.workers, normal_job(dawdle, draws=6000)
    adaptive = client.cluster.adapt(minimum=0, maximum=8, interval="100ms")
    with ThreadPoolExecutor(1) as caller, short_slices(1 << 20):
        fit = caller.submit(run, job, executor=client)
        try:
            wait_until(lambda: len(workers) == 3, 60)
            first = client.retire_workers(list(workers), close_workers=True)
            wait_until(lambda: len(set(workers) - set(first)) == 3, 60)
        finally:
            HURRY.set()
        assert_same(fit.result(), run_plainly(job))
    assert max(advice.get("n", 0) for _, advice in adaptive.log) == 3
    wait_until(lambda: not workers)


def test_it_grows_for_many_short_fits(client):
    with pm.Model() as model:
        x = pm.Normal("x", pm.Data("mean", 0.0))
        pm.Potential("p", pm.math.wrap_python(dawdle, slope)(x))
    client.cluster.adapt(minimum=0, maximum=4, interval="100ms", target_duration="3s")
    datasets = [{"mean": mean} for mean in np.arange(80.0)]
    options = {"draws": 10, "tune": 10, "chains": 1, "random_seed": 1, "progressbar": False}
    with ThreadPoolExecutor(1) as caller, pytest.warns(pm.ConvergenceWarning):
        fits = caller.submit(pm.sample_many, datasets, model=model, executor=client, **options)
        try:
            wait_until(lambda: len(client.cluster.scheduler.workers) == 4, 60)
        finally:
            HURRY.set()
        assert len(fits.result().diagnostics) == 80
