"""The sampler on a GPU, under both schedules."""

import dataclasses
import gc
import itertools

import numpy as np
import pytest

import samplers
from ppl_core import ops
from ppl_core.compile import compile_density
from ppl_core.cuda import CudaError, open_device
from ppl_core.graph.variables import variable
from ppl_core.native import system
from samplers import footprint
from samplers.cuda import DeviceJob, engine, programs, traces
from samplers.result import Result
from samplers.timing import Timing
from tests.support.gpu import compile_for_h100
from tests.support.gpu.jobs import SCHEDULES, assert_same_run, gaussian, short_job
from tests.support.hand_kernels import frozen_state
from tests.support.scripted import run, short_slices


@pytest.mark.parametrize(
    ("schedule", "dimension", "metric"),
    [("own warps", 7, "dense"), ("shared grid", 7, "auto"), ("own warps", 70, "low_rank")],
)
def test_draws_are_right_and_the_metric_is_refitted(device, schedule, dimension, metric):
    settings = {"metric": metric, "draws": 850, "chain_ids": (0, 1)}
    job, whiten = gaussian(dimension, **settings)
    result = DeviceJob(job, schedule).run()
    white = whiten(result.draws.values[0]).reshape(-1, dimension)
    # Five standard errors of 400 effective draws. For variances, about a quarter are effective.
    assert np.abs(white.mean(0)).max() < 5 / 400**0.5
    assert np.abs(white.var(0) - 1).max() < 5 * (2 / 400) ** 0.5
    assert abs(white.var() - 1) < 5 * (2 / 400 / dimension) ** 0.5
    np.testing.assert_allclose(result.draws.stats["lp"].ravel(), -0.5 * (white**2).sum(1))
    assert all(state.arrays["rank"] >= 1 for state in result.states)
    on_cpu = samplers.LoadedJob(gaussian(dimension, device="cpu", **settings)[0]).run()
    steps, cpu_steps = (x.draws.stats["n_steps"].mean() for x in (result, on_cpu))
    assert steps < 2 * cpu_steps  # A diagonal metric needs four to ten times as many.


def test_variables_are_those_of_the_draws(device):
    result = samplers.sample(short_job(), progressbar=False)
    for trace in (result.warmup, result.draws):
        q, grown, is_above, shift = trace.values
        np.testing.assert_allclose(grown, np.exp(q[..., 0] / 50), rtol=1e-14)
        assert is_above.dtype == bool and (is_above == (q > 3)).all()
        assert (shift == [0, 3]).all()


@pytest.mark.parametrize("step", [samplers.NUTS(), samplers.HMC(max_steps=5)], ids=["nuts", "hmc"])
def test_bits_depend_on_no_schedule_slice_buffer_or_other_chain(device, monkeypatch, step):
    job = short_job(step=step)
    expected = DeviceJob(job, "own warps").run()
    assert_same_run(DeviceJob(job, "shared grid").run(), expected)
    assert_same_run(DeviceJob(short_job(step=step, chain_ids=(2,))).run(), expected, slice(2, 3))

    monkeypatch.setattr(engine, "SLICE_CYCLES", 400_000)
    monkeypatch.setattr(traces, "MOST_BYTES", 25_000)  # seven draws
    monkeypatch.setattr(traces, "_BYTES_PER_TOUCH", 1000)
    assert_same_run(DeviceJob(job).run(), expected)

    loaded, result = DeviceJob(job), Result.empty(job)
    for options in itertools.cycle([{"transitions": 17}, {"transitions": 9, "seconds": 0}]):
        if result.states[0].is_finished(job.settings):
            break
        for piece in loaded.advance(result.states, **options):
            result.add(piece)
    assert_same_run(result, expected)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_ctrl_c_keeps_the_draws_and_states_that_carry_on(device, monkeypatch, schedule):
    class Impatient:
        enabled, timing = True, Timing()

        def report(self, chain_id, transitions, *_):
            if transitions > 45:
                raise KeyboardInterrupt

    monkeypatch.setattr(engine, "SLICE_CYCLES", 400_000)
    monkeypatch.setattr(engine, "_MOST_REPLAYS", 1)
    loaded = DeviceJob(short_job(), schedule)
    result = loaded.run(progress=Impatient())
    assert result.interrupted and 5 < result.draws.counts.max() < 25
    for piece in loaded.advance(result.states, transitions=100):
        result.add(piece)
    assert_same_run(result, loaded.run())


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_no_start_is_reported(device, schedule):
    job = dataclasses.replace(short_job(), initial_points=np.full(40, 1e200), jitter_tries=3)
    with pytest.raises(samplers.NoStartingPointError, match="in 3 tries") as caught:
        DeviceJob(job, schedule).run()
    assert (caught.value.position == 1e200).all()


def test_a_bad_index_is_reported(device):
    q = variable("q", [6])
    term = -(q[ops.wrap_index(ops.to_int(q[0]) + 50, 6)] ** 2)
    density = compile_density(q, [term], device=device).bind()
    job = samplers.Job(
        density=density, settings=samplers.Settings(seed=1), initial_points=np.zeros(6)
    )
    for schedule in SCHEDULES:
        with pytest.raises(IndexError, match="out of range"):
            DeviceJob(job, schedule).run()


def test_a_small_card_gives_the_same_draws_and_gets_its_memory_back(emulator):
    job = short_job(chain_ids=(0, 1, 2, 3, 4))
    gc.collect()
    emulator.peak_memory_used = before = emulator.memory_used
    expected = DeviceJob(job).run()
    assert emulator.memory_used == before
    emulator.memory_size = before + (emulator.peak_memory_used - before) * 6 // 10
    assert_same_run(DeviceJob(job).run(), expected)
    emulator.memory_size = before + 3 * 2**20
    with pytest.raises(CudaError, match="too little for 1 chain of 5,000 parameters"):
        DeviceJob(gaussian(5000)[0]).run()


@pytest.mark.parametrize("full", ["card", "host"])
def test_chains_that_do_not_fit_together_run_in_waves(emulator, monkeypatch, tmp_path, full):
    job, sizes, new = short_job(chain_ids=tuple(range(4))), [], DeviceJob.new_batch
    gc.collect()
    emulator.peak_memory_used = before = emulator.memory_used
    expected = DeviceJob(job).run()
    if full == "card":
        emulator.memory_size = before + (emulator.peak_memory_used - before) // 3
    else:
        monkeypatch.setattr(footprint, "ALWAYS_FITS", 0)
        monkeypatch.setattr(system, "available_memory", lambda: 600_000)
    monkeypatch.setattr(DeviceJob, "new_batch", lambda x, *a: sizes.append(len(a[0])) or new(x, *a))
    monkeypatch.setattr(engine, "SLICE_CYCLES", 20_000_000)
    with short_slices():
        assert_same_run(run(job, tmp_path if full == "host" else None), expected)
    assert sum(sizes) == 4 > max(sizes)
    if full == "host":
        assert_same_run(run(job, tmp_path), expected)


@pytest.mark.parametrize(
    ("cost", "chunks", "megabytes", "chains", "schedule"),
    [
        (1e4, 1, 0, 1024, "own warps"),
        (1e7, 1, 0, 4, "own warps"),
        (1e5, 8, 0, 4, "own warps"),
        (1e6, 60, 1, 4, "shared grid"),
        (1e6, 60, 1, 1024, "own warps"),
        (2e8, 1000, 400, 1024, "shared grid"),
    ],
)
def test_the_schedule_follows_size_and_chains(
    emulator, monkeypatch, cost, chunks, megabytes, chains, schedule
):
    h100 = open_device("cuda")
    monkeypatch.setattr(h100, "multiprocessors", 132)
    arrays = (np.broadcast_to(0.0, megabytes << 17),)
    density = dataclasses.replace(
        short_job().density, cost=cost, chunk_counts=(1, chunks), arrays=arrays
    )
    assert programs.choose_schedule(density, chains, h100) == schedule


@pytest.mark.parametrize("name", ["own_warps", "step", "variables", "upkeep"])
def test_nvrtc_compiles_both_schedules(name):
    """Their upkeep is fully optimised in the tests of centring, which only adds to it."""
    sources = programs.sources(short_job(), "own warps" if name == "own_warps" else "shared grid")
    compile_for_h100(sources[name], programs.INCLUDE_DIRS, quickly=name == "upkeep")


def test_other_executors_are_refused():
    with pytest.raises(ValueError, match="leave `executor` out"):
        samplers.sample(short_job(), executor="processes")


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_frozen_chain_starts_again(device, schedule):
    job = DeviceJob(gaussian(7, chain_ids=(0,), tune=200, draws=10)[0], schedule)
    frozen = frozen_state(job)
    (result,) = job.advance([frozen], transitions=100)
    assert result.state.arrays["starts"] > frozen.arrays["starts"]
    assert result.state.arrays["scale"].min() > 0.01
