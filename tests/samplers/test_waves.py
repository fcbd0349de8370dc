"""Chains too large to be in memory together: what they take, and that waves change no bit."""

import dataclasses
import sys
import tracemalloc

import numpy as np
import pytest

import samplers
from ppl_core.native import system
from samplers import batch, footprint, stacks, threads
from samplers.footprint import Footprint
from samplers.library import library
from tests.support import hand_kernels
from tests.support.scripted import assert_begins, assert_same, normal_job, run, short_slices

SEVEN = {"chain_ids": tuple(range(7)), "draws": 30, "tune": 60}


@pytest.fixture
def waves(monkeypatch):
    """Have two chains run for each core, and list the chains in each batch."""
    sizes, new = [], samplers.LoadedJob.new_batch
    monkeypatch.setattr(footprint, "WAVE_BYTES", 0)
    monkeypatch.setattr(footprint, "CHAINS_PER_CORE", 2)
    monkeypatch.setattr(
        samplers.LoadedJob, "new_batch", lambda x, *a: sizes.append(len(a[0])) or new(x, *a)
    )
    return sizes


@pytest.fixture(scope="module")
def expected():
    return run(normal_job(**SEVEN, keep_warmup=True))


def test_waves_change_no_bit(expected, waves):
    result = run(normal_job(**SEVEN, keep_warmup=True), cores=1)
    assert waves == [1, 2, 2, 2]
    assert_same(result, expected)
    np.testing.assert_equal(*[[x.arrays for x in each.states] for each in (result, expected)])


def test_nor_do_waves_of_slices_or_of_a_stack(expected, waves, tmp_path):
    job = normal_job(**SEVEN, keep_warmup=True)
    with short_slices():
        assert_same(run(job, tmp_path, cores=2), expected)
    results = stacks.run([normal_job(**SEVEN, seed=1), normal_job(**SEVEN)], 1, bool)
    assert max(waves) == 4 and results.tuned == [60, 60]
    np.testing.assert_array_equal(results.values()[0][1], expected.draws.values[0])


def test_ctrl_c_keeps_the_waves_that_are_done(expected, waves):
    def interrupt(_):
        if len(waves) == 3:
            raise KeyboardInterrupt

    result = run(normal_job(interrupt, **SEVEN), cores=1)
    assert result.interrupted and result.draws.counts.tolist() == [30] * 3 + [0] * 4
    assert_begins(result.draws, expected.draws)


def test_a_thread_that_cannot_start_is_done_without(expected, monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads._thread, "start_new_thread", refuse)
    assert_same(run(normal_job(**SEVEN, keep_warmup=True), cores=3), expected)


def peak_of(job, **options):
    tracemalloc.start()
    try:
        run(job, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("metric", ["diag", "low_rank"])
def test_what_is_counted_is_what_is_allocated(monkeypatch, metric):
    """With room for that and no more, chains run one at a time."""
    job = normal_job(dimension=2000, chain_ids=tuple(range(12)), tune=30, draws=2, metric=metric)
    job = dataclasses.replace(job, keeps_states=False)
    sizes = Footprint(job)
    needs = sizes.needs(2, "threads", is_saved=False, is_watched=False)
    counted = sum(need.size for need in needs) + 12 * 2 * sizes.draw
    monkeypatch.setattr(footprint, "ALWAYS_FITS", 0)
    monkeypatch.setattr(system, "available_memory", lambda: counted)
    assert 0.95 * counted < peak_of(job, cores=2) < 1.02 * counted
    for times in (1.9, 2.3, 3.5):  # for a second thread, and then for more chains than threads
        monkeypatch.setattr(system, "available_memory", lambda room=times * counted: room)
        assert 0.5 * times * counted < peak_of(job, cores=2) < times * counted
    monkeypatch.setattr(system, "available_memory", lambda: counted // 2)
    with pytest.raises(MemoryError, match="chain of 2,000 parameters.*`max_treedepth=`"):
        run(job)


@pytest.mark.parametrize("metric", samplers.settings.METRICS)
def test_no_state_is_larger_than_is_counted(metric):
    covariance = hand_kernels.correlated_covariance(70, [100, 50, 0.01])
    job = hand_kernels.job(hand_kernels.gaussian(np.zeros(70), covariance), metric=metric, tune=150)
    loaded, state = samplers.LoadedJob(job), samplers.ChainState(0)
    while not state.drawn:
        state = loaded.advance([state], transitions=7)[0].state
        most = loaded.footprint.sampling if state.drawn else loaded.footprint.warming
        assert sum(x.nbytes for x in state.arrays.values()) < most


@pytest.mark.skipif(sys.platform != "linux", reason="pages go back on Linux")
def test_windows_are_given_back_after_warmup_and_a_team_shares_refits(monkeypatch):
    job = normal_job(dimension=600, chain_ids=(0, 1), tune=60, draws=20)
    expected, discard, left = run(job), system.discard, []

    def discard_and_look(array):
        array[...] = np.nan
        discard(array)
        left.append(np.isnan(array).mean())

    monkeypatch.setattr(system, "discard", discard_and_look)
    monkeypatch.setattr(batch, "_WORTH_DISCARDING", 0)
    lead = library().lead  # Have it come back to Python after every gradient.
    monkeypatch.setattr(library(), "lead", lambda run, work, _: lead(run, work, 1))
    monkeypatch.setattr(threads, "team_size", lambda *_: 3)
    assert_same(run(job, cores=3), expected)
    assert len(left) == 3 and max(left) < 0.25
