import errno
import itertools
import os
import shutil
import signal
import subprocess
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import ppl_core
import samplers
from samplers.checkpoint import Checkpoint, Saver, environment, files, saver
from samplers.errors import CheckpointError
from tests.support.scripted import (
    assert_begins,
    assert_same,
    no_warnings,
    normal_job,
    run,
    run_plainly,
    short_slices,
    snapshot,
)


@pytest.fixture
def sliced():
    with short_slices():
        yield


def interrupt_at(gradient):
    return lambda n: n == gradient and signal.raise_signal(signal.SIGINT)


def raise_at(gradient):
    def action(n):
        if n == gradient:
            raise ZeroDivisionError

    return action


def saved(folder, job):
    checkpoint = Checkpoint.open(folder)
    chains = [checkpoint.chain(i) for i in job.settings.chain_ids]
    return checkpoint.read(chains, job.outputs)


@pytest.mark.parametrize(
    "settings",
    [
        {"keep_warmup": True},
        {"tune": None, "keep_warmup": True},
        {"metric": "low_rank", "dimension": 8},
        {"metric": "dense"},
        {"step": samplers.HMC()},
        {"tune": 0},
    ],
    ids=str,
)
def test_a_run_interrupted_again_and_again_ends_with_the_same_bits(tmp_path, sliced, settings):
    settings = {"draws": 400, "chain_ids": (0, 1), **settings}
    expected, stops = run_plainly(normal_job(**settings)), []
    for gradient in itertools.count(200, 400):
        result = run(normal_job(interrupt_at(gradient), **settings), tmp_path, cores=1)
        if not result.interrupted:
            break
        assert_begins(result.draws, expected.draws)
        stops.append(result.states[0].drawn)
    assert_same(result, expected)
    assert max(stops) > 0
    assert min(stops) == 0 or settings.get("tune") == 0


def test_more_draws_extend_a_run_and_fewer_read_its_start(tmp_path):
    with no_warnings():
        for draws in (0, 40, 100):
            assert_same(run(normal_job(draws=draws), tmp_path), run(normal_job(draws=draws)))
        before = snapshot(tmp_path)
        result = run(normal_job(raise_at(0), draws=70), tmp_path)  # the job is not even loaded
    assert_same(result, run(normal_job(draws=70)))
    assert snapshot(tmp_path) == before


def test_an_error_in_the_model_keeps_what_was_drawn_but_not_yet_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(saver, "SHORTEST_INTERVAL", 1e9)
    monkeypatch.setattr("samplers.executors.coordinator.SLICE_BYTES", 10_000)
    with pytest.raises(ZeroDivisionError):
        run(normal_job(raise_at(10_000), draws=5000), tmp_path, cores=1)
    assert saved(tmp_path, normal_job()).draws.counts.min() > 0


@pytest.mark.parametrize(
    "change, words",
    [
        ({"seed": 8}, "random_seed was 7 and is now 8"),
        ({"tune": None}, "tune was 150 and is now None"),
        ({"metric": "dense"}, "metric was 'auto' and is now 'dense'"),
        ({"step": samplers.NUTS(target_accept=0.9)}, "target_accept was 0.8 and is now 0.9"),
        ({"step": samplers.HMC()}, "step was 'nuts' and is now 'hmc'"),
    ],
)
def test_other_settings_are_refused_by_name(tmp_path, change, words):
    run(normal_job(), tmp_path)
    before = snapshot(tmp_path)
    with pytest.raises(CheckpointError, match=words):
        run(normal_job(**change), tmp_path)
    assert snapshot(tmp_path) == before


def test_unseeded_tasks_that_start_together_agree_on_one_seed(tmp_path):
    def join(seed):
        return Checkpoint.join(tmp_path, samplers.Settings(seed=seed), seeded=False).seed

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(join, range(2**100, 2**100 + 8)))) == 1


def test_places_that_cannot_hold_a_run_are_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(CheckpointError, match="Not a directory"):
        run(normal_job(), tmp_path / "file")
    with pytest.raises(TypeError, match="path of a folder, not True"):
        run(normal_job(), True)
    run(normal_job(), tmp_path)
    (tmp_path / "run.npz").write_bytes(b"garbage")
    with pytest.raises(CheckpointError, match="run.npz is damaged"):
        run(normal_job(), tmp_path)
    (tmp_path / "run.npz").unlink()
    with pytest.raises(CheckpointError, match="has chains but no run.npz"):
        run(normal_job(), tmp_path)


@pytest.mark.parametrize(
    "place, harm",
    [
        (9, lambda path: path.write_bytes(path.read_bytes()[:-40])),
        (-1, lambda path: path.write_bytes(b"")),
        (0, lambda path: shutil.copy(path.parents[1] / "chain-2" / "000000.npz", path)),
    ],
    ids=["cut short", "empty", "of another chain"],
)
def test_damage_costs_only_what_follows_it_and_is_not_overwritten(tmp_path, sliced, harm, place):
    expected = run(normal_job(), tmp_path)
    harm(sorted((tmp_path / "chain-1").iterdir())[place])
    before = snapshot(tmp_path)
    with pytest.warns(UserWarning, match="chain 1 goes back to its last good state"):
        assert_same(run(normal_job(), tmp_path), expected)
    assert before.items() < snapshot(tmp_path).items()
    with no_warnings():
        assert_same(saved(tmp_path, normal_job()), expected)


def test_a_missing_segment_is_noticed_and_a_stale_listing_is_not_believed(tmp_path, sliced):
    expected = run(normal_job(), tmp_path)
    with pytest.MonkeyPatch.context() as patch, no_warnings():
        patch.setattr(os, "listdir", lambda _: [])
        assert_same(saved(tmp_path, normal_job()), expected)
    (tmp_path / "chain-0" / "000003.npz").unlink()
    with pytest.warns(UserWarning, match="000003.npz is damaged or missing"):
        assert_same(run(normal_job(), tmp_path), expected)


def test_what_a_killed_writer_left_is_ignored_and_then_removed(tmp_path):
    run(normal_job(draws=10), tmp_path)
    number = len(os.listdir(tmp_path / "chain-0"))
    leftover = tmp_path / "chain-0" / f"{number:06d}.npz.0123.part"
    leftover.write_bytes(b"half")
    with no_warnings():
        assert_same(run(normal_job(), tmp_path), run(normal_job()))
    assert not leftover.exists()


def test_a_quota_leaves_the_last_good_state(tmp_path, sliced):
    fsync, allowed = os.fsync, iter(range(60))

    def over_quota(descriptor):
        if next(allowed, None) is None:
            raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))
        fsync(descriptor)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", over_quota)
        with pytest.raises(CheckpointError, match="quota exceeded.*same call resumes"):
            run(normal_job(), tmp_path)
    with no_warnings():
        assert saved(tmp_path, normal_job()).draws.counts.min() > 0
        assert_same(run(normal_job(), tmp_path), run(normal_job()))


def test_a_disk_that_really_fills_leaves_the_last_good_state(tmp_path, sliced):
    def mount(options):
        command = ["mount", "-t", "tmpfs", "-o", options, "tmpfs", tmp_path]
        return shutil.which("mount") and not subprocess.run(command, capture_output=True).returncode

    if not mount("size=200k"):
        pytest.skip("cannot mount a small file system")
    try:
        with pytest.raises(CheckpointError, match="No space left"):
            run(normal_job(), tmp_path)
        assert saved(tmp_path, normal_job()).states[0].tuned > 0
        assert mount("remount,size=20m")
        with no_warnings():
            assert_same(run(normal_job(), tmp_path), run(normal_job()))
    finally:
        subprocess.run(["umount", tmp_path], check=True)


def test_a_run_resumes_without_hard_links(tmp_path, sliced, monkeypatch):
    def link(*_):
        raise OSError(errno.EPERM, "no links")

    monkeypatch.setattr(os, "link", link)
    assert run(normal_job(interrupt_at(500)), tmp_path, cores=1).interrupted
    assert_same(run(normal_job(), tmp_path), run(normal_job()))
    assert (tmp_path / "chain-0" / "000000.npz").is_dir()


def test_reading_in_the_middle_of_every_write_gives_a_good_state(tmp_path, sliced, monkeypatch):
    job = normal_job(chain_ids=(0,))
    expected, savez, counts = run(job), np.savez, []
    Checkpoint.join(tmp_path, job.settings)

    def write_then_read(file, **members):
        savez(file, **members)
        result = saved(tmp_path, job)
        assert_begins(result.draws, expected.draws)
        counts.append(result.draws.counts[0])

    monkeypatch.setattr(np, "savez", write_then_read)
    with no_warnings():
        run(job, tmp_path)
    assert counts == sorted(counts) and 0 < counts[-1] < 150


def test_tasks_with_their_own_chains_share_a_folder(tmp_path, sliced):
    with ThreadPoolExecutor(3) as pool, no_warnings():
        list(pool.map(lambda i: run(normal_job(chain_ids=(i,)), tmp_path), range(3)))
    assert_same(saved(tmp_path, normal_job()), run(normal_job()))


@pytest.mark.parametrize("rival_draws", [20, 150])
def test_the_task_that_loses_a_race_gives_up_that_chain_alone(tmp_path, sliced, rival_draws):
    def rival(n):
        if n == 200:
            run(normal_job(chain_ids=(1,), draws=rival_draws), tmp_path)

    if rival_draws < 150:
        with pytest.raises(CheckpointError, match=r"another task .* stopped work on \[1\]"):
            run(normal_job(rival), tmp_path, cores=1)
    else:
        with pytest.warns(UserWarning, match="the other has finished"):
            assert_same(run(normal_job(rival), tmp_path, cores=1), run(normal_job()))
    with no_warnings():
        draws = saved(tmp_path, normal_job()).draws
    assert draws.counts.tolist() == [150, rival_draws, 150]
    assert_begins(draws, run(normal_job()).draws)


@pytest.mark.parametrize("what", ["ppl", "CPU"])
def test_a_run_that_moves_says_so_once(tmp_path, what):
    with pytest.MonkeyPatch.context() as patch:
        if what == "ppl":
            patch.setattr(ppl_core, "__version__", "0.0.1")
        else:
            machine = environment._machine() | {"CPU and C library": "sparc"}
            patch.setattr(environment, "_machine", lambda: machine)
        run(normal_job(draws=50), tmp_path)
    with pytest.warns(UserWarning, match=f"{what} .* is now .* bits may differ") as caught:
        assert_same(run(normal_job(), tmp_path), run(normal_job()))
    assert len(caught) == 1


def test_a_day_of_sampling_makes_a_few_hundred_files_and_risks_minutes(tmp_path, monkeypatch):
    clock, saves = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(saver, "time", SimpleNamespace(monotonic=lambda: clock.now))
    job = normal_job(chain_ids=(0,))
    keeper = Saver(Checkpoint.join(tmp_path, job.settings), job)
    (piece,) = samplers.LoadedJob(job).advance(job.initial_states(), transitions=5)
    monkeypatch.setattr(files, "publish", lambda *_: saves.append(clock.now) or "checksum")
    for clock.now in range(0, 86_400, 2):
        keeper.add(piece, {})
        keeper.save_due()
    assert saves[0] == 2 and len(saves) < 350
    assert np.diff(saves).max() <= 300


def test_memory_while_sampling_does_not_grow_with_the_draws(tmp_path, monkeypatch):
    monkeypatch.setattr("samplers.executors.coordinator.SLICE_BYTES", 1 << 20)
    monkeypatch.setattr(saver, "UNSAVED_BYTES", 1 << 20)
    result, peaks = Saver.result, []

    def measure_then_read(self):
        peaks.append(tracemalloc.get_traced_memory()[1])
        return result(self)

    monkeypatch.setattr(Saver, "result", measure_then_read)
    options = {"dimension": 500, "chain_ids": (0,), "metric": "diag"}
    run(normal_job(draws=1, **options), tmp_path)
    for draws in (1500, 10_000):
        tracemalloc.start()
        try:
            run(normal_job(draws=draws, **options), tmp_path)
        finally:
            tracemalloc.stop()
    assert peaks[-1] - peaks[-2] < 4e6  # the second call makes 34e6 bytes of draws


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_state_of_another_release_continues_validly(tmp_path, executor):
    job = normal_job(draws=1000, tune=None, keep_warmup=True)
    before, checkpoint = run(job, tmp_path), Checkpoint.open(tmp_path)
    lasting = ("position", "tuned", "drawn", "warmup_length", "divergences", "gradients")
    for chain in map(checkpoint.chain, range(3)):
        arrays = {name: chain.state.arrays[name] for name in lasting}
        arrays |= {"layout": np.array(-1), "unheard_of": np.ones((2, 2))}
        nothing = samplers.Draws(0, (), {"lp": np.zeros(0)})
        piece = samplers.Slice(samplers.ChainState(chain.chain_id, arrays), nothing, nothing)
        assert chain.append([piece], {})
    job = normal_job(draws=3000, tune=None, keep_warmup=True)
    after = run(job, tmp_path, executor=executor, cores=1)
    assert_begins(before.draws, after.draws)
    old, new = before.draws.values[0], after.draws.values[0][:, 1000:]
    assert new.shape == (3, 2000, 3) and np.isin(new, old).mean() < 0.002
    np.testing.assert_allclose(new.mean(axis=(0, 1)), [0, 1, 2], atol=0.1)
    np.testing.assert_allclose(new.std(axis=(0, 1)), 1, atol=0.1)


def test_a_statistic_that_some_release_lacks_is_left_out(tmp_path):
    job = normal_job(draws=10, chain_ids=(0,))
    (piece,) = samplers.LoadedJob(job).advance(job.initial_states(), transitions=1000)
    piece.draws.stats["unheard_of"] = piece.draws.stats.pop("energy")
    assert Checkpoint.join(tmp_path, job.settings).chain(0).append([piece], {})
    result = run(normal_job(), tmp_path)
    assert result.draws.stats.keys() == run(job).draws.stats.keys() - {"energy"}
    np.testing.assert_array_equal(result.draws.values[0], run(normal_job()).draws.values[0])
