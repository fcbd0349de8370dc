"""Checkpoints of chains that stay on a GPU."""

import dataclasses
import os
import signal

import numpy as np
import pytest

from samplers.checkpoint import Checkpoint, Saver, files, saver
from samplers.cuda import DeviceJob, engine, programs, traces
from samplers.engine import LoadedChains
from samplers.errors import CheckpointError
from samplers.executors import coordinator
from tests.support.gpu.jobs import SCHEDULES, assert_same_run, gaussian, short_job
from tests.support.scripted import assert_begins, run, short_slices


@pytest.fixture
def batches(monkeypatch):
    made, new = [], engine.DeviceBatch
    monkeypatch.setattr(engine, "DeviceBatch", lambda *x: made.append(x) or new(*x))
    return made


@pytest.fixture
def frequent_saves(monkeypatch):
    monkeypatch.setattr(engine, "SLICE_CYCLES", 2_000_000)
    monkeypatch.setattr(engine, "_MOST_REPLAYS", 4)
    monkeypatch.setattr(engine, "_SLICE_SECONDS", 1e9)
    monkeypatch.setattr(traces, "MOST_BYTES", 25_000)  # seven draws
    with short_slices():
        yield


def stored(job, folder):
    return Saver(Checkpoint.open(folder), job).result()


def test_a_short_run_is_loaded_once_saved_once_and_not_read_back(
    device, tmp_path, monkeypatch, batches
):
    job = short_job()
    with monkeypatch.context() as patch:
        patch.setattr(coordinator, "SLICE_BYTES", 5000)
        patch.setattr(saver, "SHORTEST_INTERVAL", 1e9)
        patch.delattr(Saver, "result")
        result = run(job, tmp_path)
    assert len(batches) == 1
    assert len(list(tmp_path.glob("chain-*/*"))) == 3
    assert_same_run(result, run(job))
    assert_same_run(stored(job, tmp_path), result)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_saving_often_changes_no_bit(
    device, tmp_path, monkeypatch, batches, frequent_saves, schedule
):
    monkeypatch.setattr(programs, "choose_schedule", lambda *_: schedule)
    job = short_job()
    result = run(job, tmp_path)
    assert len(batches) == 1
    assert len(list(tmp_path.glob("chain-0/*"))) > 5
    assert_same_run(result, run(job))
    assert_same_run(stored(job, tmp_path), result)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda x: x.name)
def test_a_signal_saves_and_the_same_call_resumes(
    device, tmp_path, monkeypatch, frequent_saves, number
):
    job, add = short_job(), Saver.add
    expected, signalled = run(job), []

    def add_and_signal(self, piece, environment):
        add(self, piece, environment)
        if piece.state.drawn > 3 and not signalled:
            signalled.append(os.kill(os.getpid(), number))

    monkeypatch.setattr(Saver, "add", add_and_signal)
    if number == signal.SIGTERM:
        with pytest.raises(SystemExit, match="143"):
            run(job, tmp_path)
    else:
        result = run(job, tmp_path)
        assert result.interrupted
        assert_begins(result.draws, expected.draws)
        for row, count in enumerate(result.draws.counts):
            assert not result.draws.values[0][row, count:].any()
    assert 3 < stored(job, tmp_path).draws.counts.max() < 25
    assert_same_run(run(job, tmp_path), expected)


def test_a_chain_saved_at_any_gradient_goes_on_alike(device, monkeypatch):
    """Its starts are so wild that it narrows them, also when it tries a second one."""
    job = gaussian(7, chain_ids=(0,), tune=200, draws=1)[0]
    loaded = DeviceJob(dataclasses.replace(job, jitter=1e4), "own warps")
    (trial,) = loaded.advance(job.initial_states(), transitions=12)
    trial.state.arrays["reach"] = np.array(1.0)
    (expected,) = loaded.advance([trial.state], transitions=12)
    assert expected.state.arrays["starts"] > 1 and expected.state.arrays["reach"] < 0.1

    chains, states = LoadedChains(loaded, [trial.state], 12), [trial.state]
    with monkeypatch.context() as patch:
        patch.setattr(engine, "SLICE_CYCLES", 0)
        while states[-1].tuned < 24:
            chains.run(should_stop=iter([False, True, True]).__next__)
            states.append(chains.slices()[0].state)
    searching = [state for state in states if state.arrays["next_start"]]
    assert len(searching) > 3
    for state in searching:
        (piece,) = loaded.advance([state], transitions=24 - state.tuned)
        np.testing.assert_equal(piece.state.arrays, expected.state.arrays)


def test_many_chains_are_written_by_other_processes(device, tmp_path, monkeypatch):
    monkeypatch.setattr(coordinator, "CHAINS_PER_WRITER", 1)
    job = short_job()
    Checkpoint.join(tmp_path, job.settings)
    with monkeypatch.context() as patch:
        patch.delattr(files, "publish")
        result = run(job, tmp_path, cores=2)
    assert_same_run(stored(job, tmp_path), result)


def test_their_failure_is_the_usual_error(device, tmp_path, monkeypatch):
    monkeypatch.setattr(coordinator, "CHAINS_PER_WRITER", 1)
    job, flush = short_job(), Saver.save_due
    monkeypatch.setattr(Saver, "save_due", lambda x: (tmp_path / "chain-1").touch() or flush(x))
    with pytest.raises(CheckpointError, match="cannot write .*chain-1"):
        run(job, tmp_path, cores=2)
