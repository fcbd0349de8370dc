"""What holds on every executor, and then what is particular to one."""

import contextlib
import multiprocessing
import os
import signal
import socket
import sys
import threading
import types
import warnings
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import ppl_core
import samplers
from samplers.errors import WorkerError
from samplers.executors import worker
from tests.support.clusters import dask_client
from tests.support.processes import is_running
from tests.support.scripted import (
    assert_begins,
    assert_same,
    is_first,
    no_warnings,
    normal_job,
    note_pid,
    noted_pids,
    run,
    run_plainly,
    short_slices,
)

SPAWN = multiprocessing.get_context("spawn")
FOR_EVER = 10**6


@pytest.fixture(autouse=True)
def sliced():
    with short_slices():
        yield


@pytest.fixture(scope="module")
def dask():
    with dask_client(2) as client:
        yield client


@pytest.fixture(scope="module")
def process_pool():
    with ProcessPoolExecutor(2, SPAWN) as pool:
        yield pool


@pytest.fixture(scope="module")
def loky():
    with pytest.importorskip("loky").ProcessPoolExecutor(2) as pool:
        yield pool


@pytest.fixture
def thread_pool():
    with ThreadPoolExecutor(2) as pool:
        yield pool


@pytest.fixture(params=["processes", "process_pool", "loky", "dask", "thread_pool"])
def executor(request):
    return "processes" if request.param == "processes" else request.getfixturevalue(request.param)


class Counting(Executor):
    def __init__(self, executor):
        self.executor, self.tasks, self.deliveries = executor, 0, 0

    def submit(self, function, *arguments):
        self.tasks += 1
        self.deliveries += sum(len(x or "") for x in arguments) > 1_000_000
        return self.executor.submit(function, *arguments)


def test_draws_progress_and_warnings_arrive_and_each_worker_loads_once(executor, tmp_path, capsys):
    class Careful(UserWarning):
        pass

    def action(n):
        if n == 0:
            note_pid(tmp_path)
        if n % 100 == 50:
            warnings.warn("from a worker", Careful, stacklevel=1)

    job = normal_job(action, keep_warmup=True, tune=None)
    with pytest.warns(Careful, match="from a worker"):
        result = run(job, executor=executor, cores=2, progressbar=True)
    assert_same(result, run_plainly(job))
    total = result.warmup.counts.sum() + 450
    assert f"{total:,} of {total:,} draws" in capsys.readouterr().err
    loads = noted_pids(tmp_path)
    assert len(loads) == len(set(loads))
    assert (os.getpid() in loads) == isinstance(executor, ThreadPoolExecutor)


def test_ctrl_c_returns_the_finished_draws_and_the_checkpoint_resumes(
    executor, tmp_path, monkeypatch
):
    update = samplers.Progress.update

    def press_once(self, state):
        update(self, state)
        if state.drawn > 30 and is_first(tmp_path / "pressed"):
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(samplers.Progress, "update", press_once)
    result = run(normal_job(draws=FOR_EVER), tmp_path, executor=executor, cores=2)
    assert result.interrupted and result.draws.counts.max() > 30
    job = normal_job(draws=int(result.draws.counts.max()) + 50)
    assert_begins(result.draws, run(job).draws)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with no_warnings():
        assert_same(run(job, tmp_path), run(job))


def test_an_error_in_the_model_is_raised_as_itself_with_its_traceback(executor):
    def action(n):
        return 1 / (300 - n)

    with pytest.raises(ZeroDivisionError) as raised:
        run(normal_job(action), executor=executor, cores=1)
    assert "in action" in raised.value.__notes__[0]


def test_an_error_that_cannot_be_pickled_keeps_its_words(process_pool):
    def action(n):
        raise KeyError("the cause", threading.Lock())

    with pytest.raises(RuntimeError, match="KeyError.*the cause"):
        run(normal_job(action), executor=process_pool)


def test_no_starting_point_keeps_its_position(process_pool):
    job = replace(normal_job(), initial_points=np.full(3, 1e300))
    with pytest.raises(samplers.NoStartingPointError) as raised:
        run(job, executor=process_pool)
    assert raised.value.position.tolist() == [1e300] * 3


@pytest.mark.parametrize("chains", [1, 3])
@pytest.mark.parametrize("name", ["process_pool", "dask"])
def test_data_is_not_sent_with_every_slice(name, chains, request, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "elsewhere")  # so that none can fetch it
    pool = request.getfixturevalue(name)
    counting = Counting(pool.get_executor(pure=False) if name == "dask" else pool)
    job = normal_job(ballast=12_000_000, chain_ids=tuple(range(chains)))
    with short_slices(1500 * chains), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        assert_same(run(job, executor=counting), run(job))
    assert [w for w in caught if w.category is UserWarning] == []
    # One for each of two workers, unless a worker that had it fell idle at the wrong moment.
    assert counting.tasks > 20 and 1 <= counting.deliveries <= 2 + counting.tasks // 20


def test_a_dask_client_uploads_the_job_once_for_all_its_workers(dask, tmp_path):
    job = normal_job(lambda n: n or note_pid(tmp_path), ballast=2_000_000)
    with mock.patch.object(dask, "submit", wraps=dask.submit) as submit:
        assert_same(run(job, executor=dask), run_plainly(job))
    sent = [x for call in submit.call_args_list for x in call.args if isinstance(x, bytes)]
    assert sum(len(x) > 1_000_000 for x in sent) == 1 and len(noted_pids(tmp_path)) == 2


def test_functions_of_a_module_that_workers_lack_travel_as_code(dask, tmp_path, monkeypatch):
    for name, source in (
        ("only_here_inner", "def touch(path): path.touch()"),
        ("only_here", "from only_here_inner import touch\ndef action(n): n or touch(marker)"),
    ):
        module = types.ModuleType(name)
        monkeypatch.setitem(sys.modules, name, module)
        exec(source, vars(module))
    module.marker = tmp_path / "ran"
    assert_same(run(normal_job(module.action), executor=dask), run(normal_job()))
    assert module.marker.exists()


def test_a_module_that_can_be_neither_imported_nor_sent_is_named(process_pool):
    class NeedsModule:
        def __reduce__(self):
            return __import__, ("not_installed_anywhere",)

    with pytest.raises(WorkerError, match="cannot import 'not_installed_anywhere'"):
        run(normal_job(NeedsModule()), executor=process_pool)


def test_a_function_that_cannot_be_pickled_is_refused_with_a_way_out():
    lock = threading.Lock()
    with pytest.raises(TypeError, match='lock.*executor="threads"'):
        run(normal_job(lambda n: lock), executor="processes")


def test_mismatched_releases_are_named(dask, monkeypatch):
    theirs = ppl_core.__version__
    monkeypatch.setattr(ppl_core, "__version__", "99.0")
    with pytest.raises(WorkerError, match=rf"worker has ppl {theirs}\+.* has ppl 99\.0\+"):
        run(normal_job(), executor=dask)


def kill_once(folder, gradient):
    return lambda n: n == gradient and is_first(folder / "killed") and os.kill(os.getpid(), 9)


def test_a_dead_worker_process_is_replaced(tmp_path):
    job = normal_job(kill_once(tmp_path, 700))
    with pytest.warns(UserWarning, match="ended with SIGKILL; chain . repeats its task"):
        assert_same(run(job, executor="processes", cores=2), run_plainly(job))


def test_dask_retries_the_slice_of_a_dead_worker(dask, tmp_path):
    job = normal_job(kill_once(tmp_path, 700))
    assert_same(run(job, executor=dask), run_plainly(job))
    assert (tmp_path / "killed").exists()
    dask.wait_for_workers(2, timeout=300)


def test_a_model_that_always_crashes_ends_with_the_cause():
    job = normal_job(lambda n: os.kill(os.getpid(), signal.SIGKILL), chain_ids=(0,))
    with pytest.warns(UserWarning), pytest.raises(WorkerError, match="chain 0 .* SIGKILL"):
        run(job, executor="processes")


@pytest.mark.parametrize("saves", [False, True])
def test_a_broken_pool_raises_and_keeps_the_finished_chains(tmp_path, saves):
    expected = run(normal_job())
    job = normal_job(kill_once(tmp_path, sum(state.gradients for state in expected.states) - 1))
    folder = tmp_path if saves else None
    with ProcessPoolExecutor(1, SPAWN) as pool:
        with pytest.raises(WorkerError, match="BrokenProcessPool") as raised:
            run(job, folder, executor=pool)
        with pytest.raises(WorkerError, match="takes no more tasks"):
            run(job, executor=pool)
    draws = raised.value.result.draws
    assert 100 < draws.counts.min() < 150
    assert_begins(draws, expected.draws)
    assert_same(run(normal_job(), folder), expected)


@pytest.mark.parametrize("ending", [None, "error"])
def test_worker_processes_end_with_the_call_and_may_print(tmp_path, ending, capfd):
    def action(n):
        if n == 0:
            note_pid(tmp_path)
            print("said on a worker", sys.stdin.read())
            os.write(1, b"and written\n")
        if n == 300 and ending:
            raise ZeroDivisionError

    with contextlib.suppress(ZeroDivisionError):
        run(normal_job(action), executor="processes", cores=2)
    assert noted_pids(tmp_path) and not any(map(is_running, noted_pids(tmp_path)))
    assert "said on a worker \nand written" in capfd.readouterr().err


def test_workers_forget_the_jobs_of_runs_that_have_ended(process_pool, thread_pool):
    for seed in range(6):
        run(normal_job(seed=seed, tune=10, draws=10), executor=process_pool)
    count = "len(__import__('samplers.executors').executors.worker._jobs._held)"
    held = {}
    while len(held) < 2:  # One worker may have run every slice, and the other take every question.
        held.update(process_pool.map(eval, [f"__import__('os').getpid(), {count}"] * 10))
    assert max(held.values()) == 1
    run(normal_job(), executor=thread_pool)
    assert not worker._jobs._held


def test_two_runs_at_once_share_a_pool(process_pool):
    jobs = [normal_job(seed=1), normal_job(seed=2, dimension=5)]
    with ThreadPoolExecutor(2) as callers:
        results = list(callers.map(lambda job: run(job, executor=process_pool), jobs))
    for job, result in zip(jobs, results, strict=True):
        assert_same(result, run(job))


@pytest.mark.parametrize("executor, error", [("dask", ValueError), (4, TypeError)])
def test_other_executors_are_refused_with_the_choices(executor, error):
    with pytest.raises(error, match="Dask Client, not"):
        run(normal_job(), executor=executor)
