"""Pools that end their workers of their own accord, and start others."""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import pytest

from samplers.executors import handover
from samplers.executors.turnover import Turnover
from tests.support.scripted import (
    assert_same,
    normal_job,
    note_pid,
    noted_pids,
    run,
    run_plainly,
    short_slices,
)


def recycling_pool(tasks):
    if sys.platform == "win32":
        pytest.skip("needs a fork server, which spares each worker its imports")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.support.scripted"])
    return ProcessPoolExecutor(1, context, max_tasks_per_child=tasks)


def test_loky_keeps_the_worker_of_a_job_of_over_300_mb(tmp_path):
    pytest.importorskip("psutil")
    loaded = []

    def action(n):
        if n == 0:
            note_pid(tmp_path)
            loaded.append(b"x" * 320_000_000)  # as its data would be, without the copies
        if n in (1, 400):
            time.sleep(1.05)  # loky weighs a worker at most once a second

    job = normal_job(action, chain_ids=(0,))
    with pytest.importorskip("loky").ProcessPoolExecutor(1) as pool, short_slices(3000):
        assert_same(run(job, executor=pool), run_plainly(job))
    assert len(noted_pids(tmp_path)) == 1


def test_slices_grow_where_each_costs_a_new_worker(tmp_path):
    job = normal_job(lambda n: n or note_pid(tmp_path) or time.sleep(0.2), chain_ids=(0,))
    with recycling_pool(1) as pool, short_slices(1000):  # which alone would make 40 slices
        assert_same(run(job, executor=pool), run_plainly(job))
    assert 3 <= len(noted_pids(tmp_path)) < 15


def test_a_recycling_pool_is_not_left_without_workers():
    job = normal_job(chain_ids=tuple(range(8)))
    with recycling_pool(3) as pool:
        for _ in range(2):
            assert_same(run(job, executor=pool), run(job))


def test_workers_that_join_or_take_turns_are_no_turnover():
    steady, recycling = Turnover(), Turnover()
    for second in range(40):
        steady.note(f"worker {second % 4}", second + 0.5, second + 1)
        recycling.note(f"worker {second // 2}", second + 0.5, second + 1)
    assert steady.shortest_task() == 0 and len(steady.present) == 4
    assert recycling.shortest_task() == pytest.approx(10 * 19 * 0.5 / 40)


def test_a_job_is_fetched_only_with_its_key_and_during_its_run():
    with handover.offering(lambda: b"job") as offer:
        assert offer._replace(key=b"another").fetch() is None
        assert offer.fetch() == b"job"
    assert offer.fetch() is None
