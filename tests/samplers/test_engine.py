"""Running chains: one seed gives the same bits, and stopping or failing loses nothing."""

import _thread
import dataclasses
import io
import pickle
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import samplers
from ppl_core.kernel import ArraySpec, Kernel
from samplers import HMC, NUTS, ChainState, LoadedJob, NoStartingPointError, Result, Settings
from samplers.progress import Progress
from samplers.threads import team_size
from tests.support import hand_kernels
from tests.support.hand_kernels import correlated_covariance, errors_off


def fit(job, cores=1):
    return samplers.sample(job, cores=cores, progressbar=False)


def correlated(dimension=5, **settings):
    covariance = correlated_covariance(dimension, [100, 0.01])
    return hand_kernels.job(hand_kernels.gaussian(np.ones(dimension), covariance), **settings)


def assert_same(a, b):
    np.testing.assert_array_equal(a.counts, b.counts)
    for left, right in zip(a.values, b.values, strict=True):
        np.testing.assert_array_equal(left, right, strict=True)
    assert a.stats.keys() == b.stats.keys()
    for name in a.stats:
        np.testing.assert_array_equal(a.stats[name], b.stats[name], strict=True)


def test_a_chain_depends_on_its_seed_and_id_alone():
    def draws(cores=1, **settings):
        return fit(correlated(**{"draws": 200} | settings), cores).draws.values[0]

    three = draws(chain_ids=(0, 1, 2))
    np.testing.assert_array_equal(draws(3, chain_ids=(0, 1, 2)), three)
    np.testing.assert_array_equal(draws(2, chain_ids=(2, 0)), three[[2, 0]])
    np.testing.assert_array_equal(draws(chain_ids=(0,), keep_warmup=True), three[:1])
    np.testing.assert_array_equal(draws(chain_ids=(0,), draws=300)[:, :200], three[:1])
    assert len(np.unique(three[:, -1, 0])) == 3
    assert not np.isin(draws(seed=2**100), three).any()


@pytest.mark.parametrize(
    "job",
    [
        correlated(draws=40, keep_warmup=True),
        correlated(draws=40, keep_warmup=True, step=HMC(), tune=100),
        correlated(70, draws=10, keep_warmup=True, metric="low_rank", tune=80, chain_ids=(5,)),
    ],
)
@pytest.mark.parametrize("transitions", [1, 37])
def test_slices_give_the_same_bits(job, transitions):
    loaded, result = LoadedJob(pickle.loads(pickle.dumps(job))), Result.empty(job)
    while not all(state.is_finished(job.settings) for state in result.states):
        states = pickle.loads(pickle.dumps(result.states))
        for piece in loaded.advance(states, transitions=transitions):
            result.add(piece)
    whole = fit(job)
    assert_same(result.draws, whole.draws)
    assert_same(result.warmup, whole.warmup)
    for sliced, state in zip(result.states, whole.states, strict=True):
        np.testing.assert_equal(sliced.arrays, state.arrays)


def test_more_draws_extend_a_finished_run():
    longer = correlated(draws=50)
    pieces = LoadedJob(longer).advance(fit(correlated(draws=20)).states, transitions=100)
    assert [piece.draws.first for piece in pieces] == [20] * 4
    extension = [piece.draws.values[0] for piece in pieces]
    np.testing.assert_array_equal(extension, fit(longer).draws.values[0][:, 20:])


def test_when_time_is_up_every_chain_still_gets_a_turn():
    job = correlated()
    pieces = LoadedJob(job).advance(job.initial_states(), transitions=100, seconds=0)
    assert [piece.state.tuned for piece in pieces] == [1] * 4


def test_a_state_of_another_layout_warms_up_again_and_keeps_its_draws():
    arrays = fit(correlated(draws=20)).states[0].arrays
    kept = {name: arrays[name] for name in ("tuned", "drawn", "warmup_length", "position")}
    job = correlated(draws=30, keep_warmup=True)
    (piece,) = LoadedJob(job).advance([ChainState(0, kept)], transitions=2000)
    assert (piece.warmup.first, piece.draws.first, len(piece.draws)) == (0, 20, 10)
    assert piece.state.is_current
    assert piece.state.is_finished(job.settings)


@pytest.mark.parametrize(
    ("name", "value"), [("rank", 10**6), ("window_rows", -1), ("position", np.zeros(6))]
)
def test_a_state_that_does_not_fit_is_refused(name, value):
    arrays = fit(correlated(draws=1)).states[0].arrays | {name: np.array(value)}
    with pytest.raises(ValueError, match="a chain's"):
        LoadedJob(correlated()).advance([ChainState(0, arrays)], transitions=1)


@pytest.mark.parametrize(("chains", "cores"), [(1, 2), (2, 3), (3, 8)])
def test_a_team_gives_the_same_bits(chains, cores):
    data = np.random.default_rng(0).normal(size=(100, 3))
    kernel = hand_kernels.density("regression", 3, data, chunks=100, cost=1e7)
    assert team_size(kernel, chains, cores) == cores
    assert not team_size(kernel, chains, 1)
    job = hand_kernels.job(kernel, draws=50, tune=50, chain_ids=tuple(range(chains)))
    assert_same(fit(job, cores).draws, fit(job).draws)


def test_chains_on_big_data_step_together():
    data = np.random.default_rng(0).normal(size=(10, 3))
    small = hand_kernels.density("regression", 3, data, chunks=10, cost=1e7)
    big = hand_kernels.density("regression", 3, data, np.zeros(2**20), chunks=10, cost=1e7)
    assert (team_size(small, 4, 1), team_size(big, 4, 1), team_size(big, 4, 2)) == (0, 1, 2)
    trace = fit(hand_kernels.job(big)).draws
    assert_same(trace, fit(hand_kernels.job(small)).draws)
    assert errors_off(trace.values[0], data.mean(axis=0)).max() < 4.5


def test_threads_may_sample_at_once():
    jobs = [correlated(seed=seed, draws=300) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for job, result in zip(jobs, pool.map(lambda job: fit(job, 2), jobs), strict=True):
            assert_same(result.draws, fit(job).draws)


def test_variables_and_run_time_inputs():
    source = """#include "ppl_abi.h"
    PPL_EXPORT int ppl_run(const ppl_kernel *kernel, void *const *io, double *work) {
      const double *x = io[0];
      for (int i = 0; i < 2; i++) ((double *)io[2])[i] = x[i] - ((ppl_int *)io[1])[i];
      *(ppl_int *)io[3] = x[0] > 100;
      return PPL_OK;
    }
    PPL_EXPORT int ppl_run_chunks(void) { return PPL_OK; }"""
    kernel, shift = hand_kernels.density("shifted", 2), np.array([100, -7])
    variables = Kernel(source, kernel.inputs, (ArraySpec((2,), "float64"), ArraySpec((), "bool")))
    result = fit(hand_kernels.job(kernel, variables=variables, inputs=(shift,)))
    deviation, is_above = result.draws.values
    (position,) = fit(hand_kernels.job(kernel, inputs=(shift,))).draws.values
    np.testing.assert_array_equal(deviation, position - shift)
    np.testing.assert_array_equal(is_above, position[..., 0] > 100, strict=True)
    assert errors_off(deviation, 0).max() < 4.5
    np.testing.assert_array_equal(result.states[0].arrays["input_0"], shift, strict=True)


def test_statistics_describe_the_draws():
    step = NUTS(max_treedepth=4, step_scale=0.5, adapt_step_size=False)
    trace = fit(hand_kernels.job(hand_kernels.density("funnel", 2, [2.0]), step=step, tune=0)).draws
    stats, (scale, other) = trace.stats, np.moveaxis(trace.values[0], 2, 0)
    expected = -(scale**2) / 8 - 0.5 * other**2 * np.exp(-2 * scale) - scale
    np.testing.assert_allclose(stats["lp"], expected, atol=1e-12)
    assert (stats["energy"] >= -stats["lp"]).all()
    assert (np.abs(stats["energy_error"]) <= np.abs(stats["max_energy_error"])).all()
    np.testing.assert_array_equal(stats["diverging"], stats["max_energy_error"] > 1000)
    np.testing.assert_array_equal(stats["divergences"], stats["diverging"].cumsum(axis=1))
    np.testing.assert_array_equal(stats["tree_depth"], np.log2(stats["n_steps"]).astype(int) + 1)
    np.testing.assert_array_equal(stats["index_in_trajectory"][:, 1:] == 0, np.diff(scale) == 0)
    assert stats["diverging"].any()
    assert set(stats["n_steps"][stats["reached_max_treedepth"]]) == {15}


def test_plain_hmc_integrates_for_its_path_length():
    stats = fit(correlated(step=HMC(path_length=5), draws=200)).draws.stats
    np.testing.assert_array_equal(stats["n_steps"], (5 / stats["step_size"]).astype(int))
    assert 0.5 < stats["accepted"].mean() < 1
    assert "tree_depth" not in stats


def test_each_chain_starts_from_its_own_point():
    step = NUTS(step_scale=1e-9, max_treedepth=1)
    starts = np.array([[1.0, 2.0], [3.0, 4.0]])
    settings = {"step": step, "tune": 0, "draws": 1, "chain_ids": (7, 3)}
    job = hand_kernels.job(
        hand_kernels.standard_normal(2), start=starts, jitter=[0, 0.5], **settings
    )
    moved = np.abs(fit(job).draws.values[0][:, 0] - starts)
    assert (moved[:, 0] < 1e-7).all()
    assert ((moved[:, 1] > 1e-7) & (moved[:, 1] < 0.5)).all()


def test_no_finite_start_is_an_error_that_carries_the_position():
    with pytest.raises(NoStartingPointError, match="in 100 tries") as caught:
        fit(hand_kernels.job(hand_kernels.density("nowhere", 3), start=10), cores=2)
    position = pickle.loads(pickle.dumps(caught.value)).position
    assert position.shape == (3,)
    assert (np.abs(position - 10) < 1).all()


def test_a_kernels_status_is_raised():
    with pytest.raises(IndexError):
        fit(hand_kernels.job(hand_kernels.density("bad_index", 1)), cores=2)


@pytest.mark.parametrize("cores", [1, 2])
def test_ctrl_c_returns_the_finished_draws(cores):
    class Interrupter(samplers.Progress):
        def report(self, chain_id, transitions, warmup_length, divergences):
            if transitions > 20 and self.enabled:
                self.enabled = False
                _thread.interrupt_main()

    job = hand_kernels.job(hand_kernels.density("slow", 2, [1e5]), tune=10, draws=10**6)
    threads_before = _thread._count()
    result = LoadedJob(job).run(cores=cores, progress=Interrupter(job.settings))
    counts = result.draws.counts
    assert result.interrupted
    assert 10 < counts.max() < 10**5
    shorter = hand_kernels.job(hand_kernels.standard_normal(2), tune=10, draws=int(counts.max()))
    for row, draws in enumerate(fit(shorter).draws.values[0]):
        np.testing.assert_array_equal(result.draws.get(row).values[0], draws[: counts[row]])
    deadline = time.monotonic() + 30
    while _thread._count() > threads_before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert _thread._count() <= threads_before


def test_a_stop_is_heard_within_a_transition():
    endless = NUTS(step_scale=1e-9, adapt_step_size=False, max_treedepth=20)
    job = hand_kernels.job(hand_kernels.density("slow", 2, [1e7]), step=endless, tune=0)
    stop = threading.Event()
    threading.Timer(0.1, stop.set).start()
    states = job.initial_states()
    pieces = LoadedJob(job).advance(states, transitions=5, cores=2, should_stop=stop.is_set)
    assert [(piece.state, len(piece.draws)) for piece in pieces] == [(s, 0) for s in states]


def test_redirected_progress_is_a_few_plain_lines(capsys):
    samplers.sample(correlated(tune=100, draws=100), cores=1)
    lines = capsys.readouterr().err.split("\n")[:-1]
    assert len(lines) <= 5
    assert lines[-1].startswith("Sampling 4 chains: 800 of 800 draws")


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_gets_a_bar(monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    samplers.sample(correlated(draws=100), cores=1)
    last = sys.stderr.getvalue().split("\r")[-1]
    assert "100%" in last
    assert "0 divergences" in last


def test_the_bar_ends_at_its_total_when_a_stored_chain_has_more_draws_than_asked(monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    with Progress(correlated(draws=100, chain_ids=(0, 1)).settings) as progress:
        progress.report(0, 550, 50, 0)
        progress.report(1, 150, 50, 0)
    assert "300/300" in sys.stderr.getvalue().split("\r")[-1]


@pytest.mark.parametrize(
    ("make", "error", "named"),
    [
        (lambda: NUTS(target_accept=1), ValueError, "target_accept"),
        (lambda: NUTS(target_accept="high"), TypeError, "target_accept"),
        (lambda: NUTS(max_treedepth=21), ValueError, "max_treedepth"),
        (lambda: HMC(path_length=float("nan")), ValueError, "path_length"),
        (lambda: Settings(seed=-1), ValueError, "seed"),
        (lambda: Settings(seed=0, draws=1.5), TypeError, "draws"),
        (lambda: Settings(seed=0, tune=-1), ValueError, "tune"),
        (lambda: Settings(seed=0, chain_ids=(1, 1)), ValueError, "chain_ids"),
        (lambda: Settings(seed=0, metric="full"), ValueError, "metric"),
        (lambda: Settings(seed=0, step="nuts"), TypeError, "step"),
        (lambda: fit(correlated(), cores=0), ValueError, "cores"),
        (lambda: dataclasses.replace(correlated(), jitter=np.ones(2)), ValueError, "jitter"),
    ],
)
def test_bad_settings_are_named(make, error, named):
    with pytest.raises(error, match=named):
        make()
