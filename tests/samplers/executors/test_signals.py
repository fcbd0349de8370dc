"""Signals from outside, to a run in a process of its own."""

import os
import signal

import pytest

from samplers.checkpoint import Checkpoint
from tests.support.clusters import python_process
from tests.support.processes import is_running, wait_until, write_script
from tests.support.scripted import (
    assert_resumes,
    normal_job,
    noted_pids,
    run,
)

# Nothing is saved by the clock, so whatever is on disk was saved because of the signal.
ENDLESS = """
import multiprocessing, os, pathlib, signal, sys, time
from concurrent.futures import ProcessPoolExecutor
import samplers
from samplers.checkpoint import saver
from tests.support.scripted import *

saver.SHORTEST_INTERVAL = 1e9
update = samplers.Progress.update
def announce(self, state):
    if state.drawn:
        pathlib.Path("drawing").touch()
samplers.Progress.update = announce

def action(n):
    if n == 1:
        note_pid(".")
    time.sleep(0.0005)

{setup}
result = run(normal_job(action, draws=10**6, tune=30), {folder!r}, executor={executor}, cores=2)
print("interrupted" * result.interrupted, result.draws.counts.max() > 0)
"""


def endless(tmp_path, executor, folder=None, setup="", **variables):
    code = ENDLESS.format(executor=executor, folder=folder, setup=setup)
    return python_process(code, tmp_path, **variables)


def wait_for_draws(process, tmp_path):
    wait_until(lambda: (tmp_path / "drawing").exists() or process.poll() is not None)
    assert process.poll() is None, process.stdout.read()


@pytest.mark.parametrize("executor", ["'threads'", "'processes'"])
def test_sigterm_to_the_whole_job_saves_and_exits_with_143(tmp_path, executor):
    with endless(tmp_path, executor, "run") as process:
        wait_for_draws(process, tmp_path)
        for pid in {process.pid, *noted_pids(tmp_path)}:  # as Slurm does
            os.kill(pid, signal.SIGTERM)
        output = process.communicate(timeout=120)[0]
    assert process.returncode == 143 and "the same call resumes" in output
    assert_resumes(tmp_path / "run")


def test_the_programs_own_sigterm_handler_runs_after_the_save(tmp_path):
    seen = []

    def handler(*_):
        seen.append(Checkpoint.open(tmp_path).chain_ids())

    previous = signal.signal(signal.SIGTERM, handler)
    job = normal_job(lambda n: n == 500 and signal.raise_signal(signal.SIGTERM), chain_ids=(0,))
    try:
        with pytest.raises(SystemExit, match="143"):
            run(job, tmp_path, cores=1)
        assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert seen == [[0]]


@pytest.mark.parametrize(
    "executor", ["'processes'", "ProcessPoolExecutor(2, multiprocessing.get_context('spawn'))"]
)
def test_a_terminals_ctrl_c_gives_the_draws_so_far(tmp_path, executor):
    with endless(tmp_path, executor) as process:
        wait_for_draws(process, tmp_path)
        os.killpg(process.pid, signal.SIGINT)
        output = process.communicate(timeout=120)[0]
    assert process.returncode == 0 and "interrupted True" in output, output
    assert not any(map(is_running, noted_pids(tmp_path)))


def test_ctrl_c_does_not_wait_for_a_worker_that_is_stuck(tmp_path):
    setup = "def action(n): note_pid('.'); time.sleep(3600)"
    with endless(tmp_path, "'processes'", setup=setup) as process:
        wait_until(lambda: noted_pids(tmp_path))
        process.send_signal(signal.SIGINT)
        assert "interrupted False" in process.communicate(timeout=120)[0]
    assert not any(map(is_running, noted_pids(tmp_path)))


def test_no_worker_outlives_a_killed_parent_even_if_a_fork_holds_its_pipe(tmp_path):
    setup = """
def fork(*_):
    if not os.fork():
        pathlib.Path("forked").touch()
        while not pathlib.Path("done").exists(): time.sleep(0.05)
        os._exit(0)
signal.signal(signal.SIGUSR1, fork)
"""
    try:
        with endless(tmp_path, "'processes'", setup=setup) as process:
            wait_for_draws(process, tmp_path)
            process.send_signal(signal.SIGUSR1)
            wait_until((tmp_path / "forked").exists)
            process.kill()
            assert noted_pids(tmp_path)
            wait_until(lambda: not any(map(is_running, noted_pids(tmp_path))))
    finally:
        (tmp_path / "done").touch()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_workers_compiler_ends_with_the_run(tmp_path, ending):
    compiler = write_script(
        tmp_path / "cc",
        f"sleep 1\ntouch {tmp_path}/pid-$$-0 {tmp_path}/pid-$PPID-0\nexec sleep 3600",
    )
    patient = "samplers.executors.processes._EXIT_SECONDS = 100"
    variables = {"CC": compiler, "PPL_CACHE_DIR": tmp_path / "cache"}
    with endless(tmp_path, "'processes'", setup=patient, **variables) as process:
        wait_until(lambda: len(noted_pids(tmp_path)) >= 2)
        process.send_signal(ending)
        process.wait(120)
    wait_until(lambda: not any(map(is_running, noted_pids(tmp_path))))
