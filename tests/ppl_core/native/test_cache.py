import dataclasses
import errno
import os
import shutil
import sys
import time

import platformdirs
import pytest

from ppl_core import native
from ppl_core.native import Cache, builds, cache_key, system

KEY = cache_key("one")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


def failing(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def test_key_tells_where_its_parts_end():
    assert len({cache_key("ab", "c"), cache_key("a", "bc"), cache_key("abc")}) == 3


@pytest.mark.parametrize("content", [b"", bytes(range(256)) * 100])
def test_returns_what_was_put(cache, content):
    assert cache.get(KEY) is None
    cache.put(KEY, content)
    assert cache.get(KEY) == content
    assert os.listdir(cache.folder) == [KEY]


def test_every_truncation_and_every_changed_byte_is_a_miss(cache):
    cache.put(KEY, b"some machine code")
    path = cache.folder / KEY
    sound = path.read_bytes()
    for at in range(len(sound)):
        for damaged in (sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]):
            path.write_bytes(damaged)
            assert cache.get(KEY) is None


def test_entry_under_another_name_is_a_miss(cache):
    cache.put(cache_key("other"), b"other code")
    (cache.folder / cache_key("other")).rename(cache.folder / KEY)
    assert cache.get(KEY) is None


@posix
def test_entries_are_private_whatever_the_umask(cache, monkeypatch):
    umask = os.umask(0)
    try:
        cache.put(KEY, b"code")
    finally:
        os.umask(umask)
    assert cache.folder.stat().st_mode & 0o077 == 0
    assert cache.get(KEY) == b"code"

    (cache.folder / KEY).chmod(0o666)
    assert cache.get(KEY) is None
    cache.put(KEY, b"code")
    stranger = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: stranger)
    assert cache.get(KEY) is None
    assert Cache.from_environment().folder != cache.folder


@pytest.mark.parametrize(("failures", "expected"), [(2, b"code"), (1000, None)])
def test_stale_nfs_handle_is_reopened(cache, monkeypatch, failures, expected):
    cache.put(KEY, b"code")
    outcomes = iter([failing(errno.ESTALE)] * failures + [os.fstat])
    with monkeypatch.context() as patch:
        patch.setattr(os, "fstat", lambda descriptor: next(outcomes)(descriptor))
        found = cache.get(KEY)
    assert found == expected


def test_needs_no_hard_links(cache, monkeypatch):
    monkeypatch.setattr(os, "link", failing(errno.EPERM))
    cache.put(KEY, b"code")
    assert cache.get(KEY) == b"code"


@pytest.mark.parametrize("call", ["mkdir", "open", "replace"])
@pytest.mark.parametrize("number", [errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.ESTALE])
def test_failed_write_leaves_nothing(cache, monkeypatch, call, number):
    with monkeypatch.context() as patch:
        patch.setattr(os, call, failing(number))
        cache.put(KEY, b"code")
    assert cache.files() == []


def test_size_is_bounded_and_entries_in_use_stay(tmp_path):
    cache = Cache(tmp_path, limit=400_000)
    cache.put(KEY, b"in use")
    largest = 0
    for number in range(1500):
        cache.put(cache_key(str(number)), bytes(1000))
        if number % 25 == 0:
            files = cache.files()
            largest = max(largest, sum(file.size for file in files))
            for file in files:  # two hours pass
                os.utime(file.path, (0, file.last_used - 7200))
            assert cache.get(KEY) == b"in use"
    assert 250_000 < largest <= 400_000
    assert cache.get(cache_key("0")) is None


def test_sweep_removes_only_abandoned_writes(tmp_path):
    cache = Cache(tmp_path, limit=64_000)
    old, fresh = (tmp_path / f"{KEY}.{digit * 16}.part" for digit in "01")
    old.touch()
    fresh.touch()
    os.utime(old, (0, time.time() - 7200))
    cache.put(KEY, bytes(1000))
    assert (old.exists(), fresh.exists()) == (False, True)


def test_clear_leaves_other_files(cache):
    cache.put(KEY, b"code")
    (cache.folder / "thesis.tex").touch()
    cache.clear()
    assert os.listdir(cache.folder) == ["thesis.tex"]


def test_size_setting(cache, monkeypatch):
    monkeypatch.setenv("PPL_CACHE_MB", "0")
    Cache.from_environment().put(KEY, b"code")
    assert not cache.folder.exists()
    monkeypatch.setenv("PPL_CACHE_MB", "2 GB")
    with pytest.warns(UserWarning, match="PPL_CACHE_MB must be a whole number"):
        assert Cache.from_environment() == cache


def test_user_with_no_home_gets_a_temporary_folder(monkeypatch):
    def homeless(*_, **__):
        raise RuntimeError("could not determine the home directory")

    monkeypatch.delenv("PPL_CACHE_DIR")
    monkeypatch.setattr(platformdirs, "user_cache_dir", homeless)
    assert Cache.from_environment().folder.is_relative_to(system.scratch_folders()[0])


def replace(path, make):
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    make(path)


# Each harm, and whether the next build repairs it.
HARMS = {
    "truncated": (lambda cache, entry: os.truncate(entry, 1000), True),
    "garbage": (lambda cache, entry: entry.write_bytes(b"garbage" * 1000), True),
    "sound but not a library": (lambda cache, entry: cache.put(entry.name, b"text"), True),
    "deleted": (lambda cache, entry: shutil.rmtree(cache.folder.parent), True),
    "entry is a pipe": (lambda cache, entry: replace(entry, os.mkfifo), True),
    "entry is a link to itself": (lambda cache, e: replace(e, lambda p: p.symlink_to(p)), True),
    "entry is a folder": (lambda cache, entry: replace(entry, os.mkdir), False),
    "folder is a file": (lambda cache, _: replace(cache.folder, lambda p: p.touch()), False),
}


@posix
@pytest.mark.parametrize("harm", HARMS)
def test_damage_costs_only_a_compilation(cache, restart, answer, source_of, harm):
    damage, repaired = HARMS[harm]
    running = native.load(source_of(7)).function("answer", "int(*)(void)")
    damage(cache, cache.files()[0].path)
    assert running() == 7
    restart()
    assert answer(7) == 7
    assert native.statistics() == (1, 0)
    restart()
    assert answer(7) == 7
    assert native.statistics() == ((0, 1) if repaired else (1, 0))


def test_code_for_another_cpu_is_not_used(cache, restart, answer, monkeypatch):
    answer(7)
    restart()
    monkeypatch.setattr(system, "target_identity", lambda: "an older CPU")
    answer(7)
    assert native.statistics() == (1, 0)
    assert len(cache.files()) == 2


@pytest.mark.parametrize("change", [None, "source", "header", "CPU", "damage"])
def test_prebuilt_code_runs_only_as_it_was_built(
    cache, tmp_path, answer, source_of, restart, monkeypatch, change
):
    shipped = dataclasses.replace(builds.PREBUILT, folder=tmp_path / "prebuilt")
    native.prebuild(shipped.folder, source_of(1))
    (entry,) = shipped.files()
    assert not cache.files()
    monkeypatch.setattr(builds, "PREBUILT", shipped)
    monkeypatch.setattr(system, "is_private", lambda _: False)  # an administrator installed it
    restart()
    if change == "CPU":
        monkeypatch.setattr(system, "target_identity", lambda: "an older CPU")
    if change == "damage":
        entry.path.write_bytes(entry.path.read_bytes()[:-1])
    (tmp_path / "more.h").touch()
    value = 2 if change == "source" else 1
    assert answer(value, include_dirs=[tmp_path] * (change == "header")) == value
    assert native.statistics() == ((1, 0) if change else (0, 1))
    assert [file.path for file in shipped.files()] == [entry.path]
