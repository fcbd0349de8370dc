"""A Dask cluster that starts empty, and follows the work."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ppl as pm
from tests.support.clusters import dask_client
from tests.support.processes import wait_until
from tests.support.scripted import assert_same, normal_job, run, run_plainly

HURRY = threading.Event()
"""The workers are threads of this process. They dawdle until it is set."""


def dawdle(x):
    HURRY.wait(0.03)
    return -(x**2)


def slope(x):
    return -2 * x


@pytest.fixture
def client():
    HURRY.clear()
    with dask_client(0, processes=False) as client:
        yield client


def test_it_grows_to_a_worker_for_each_chain_and_again_after_losing_all(client):
    workers, job = client.cluster.scheduler.workers, normal_job(dawdle, draws=1000)
    adaptive = client.cluster.adapt(minimum=0, maximum=8, interval="100ms")
    with ThreadPoolExecutor(1) as caller:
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


@pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
def test_it_grows_for_many_short_fits(client):
    with pm.Model() as model:
        x = pm.Normal("x", pm.Data("mean", 0.0))
        pm.Potential("p", pm.math.wrap_python(dawdle, slope)(x))
    options = {"draws": 10, "tune": 10, "chains": 1, "max_treedepth": 1, "random_seed": 1}
    fit = functools.partial(pm.sample_many, model=model, progressbar=False, **options)
    datasets = [{"mean": mean} for mean in np.arange(130.0)]
    first = fit(datasets[:1])  # so that Dask takes no compiling for the length of every task
    client.cluster.adapt(minimum=0, maximum=4, interval="100ms", target_duration="20s")
    with ThreadPoolExecutor(1) as caller:
        fits = caller.submit(fit, datasets, executor=client)
        try:
            wait_until(lambda: len(client.cluster.scheduler.workers) == 4, 60)
        finally:
            HURRY.set()
        draws = fits.result().posterior["x"].values
    assert draws.shape[-1] == 130 and np.array_equal(draws[..., :1], first.posterior["x"])
