import errno
import hashlib
import json
import os
import threading
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from samplers.checkpoint import Writers, files
from samplers.errors import CheckpointError
from samplers.executors.processes import WorkerDied

ARRAYS = {
    "a/matrix": np.arange(6.0).reshape(2, 3).T,
    "scalar": np.array(3),
    "empty": np.zeros((0, 4), bool),
    "text": np.array(["é", "two"]),
    "days": np.array(["2020-02-29"], "M8[D]"),
}


def failure(number):
    return OSError(number, os.strerror(number))


def fail_with(number):
    def fail(*_, **__):
        raise failure(number)

    return fail


@pytest.fixture(params=["hard links", "no hard links"])
def path(request, tmp_path, monkeypatch):
    if request.param == "no hard links":
        monkeypatch.setattr(os, "link", fail_with(errno.EPERM))
    return tmp_path / "file.npz"


def assert_holds_arrays(record):
    assert record.arrays.keys() == ARRAYS.keys()
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(record.arrays[name], array, strict=True)


def test_a_file_comes_back_as_written(path):
    assert files.read(path) is None
    checksum = files.publish(path, {"note": "ü\ud800"}, ARRAYS)
    record = files.read(path)
    assert (record.checksum, record.header["note"]) == (checksum, "ü\ud800")
    assert_holds_arrays(record)
    assert os.listdir(path.parent) == [path.name]


def test_numpy_alone_reads_and_verifies_a_file_as_documented(tmp_path):
    files.publish(tmp_path / "file.npz", {}, ARRAYS)
    members = dict(np.load(tmp_path / "file.npz", allow_pickle=False))
    checksum, digest = members.pop("checksum").tobytes().decode(), hashlib.sha256()
    for name, array in sorted(members.items()):
        digest.update(f"{name} {array.dtype.str} {','.join(map(str, array.shape))}\n".encode())
        digest.update(array.tobytes())
    assert digest.hexdigest() == checksum
    assert json.loads(members["header"].tobytes())["format"] == 1


def test_of_many_equal_writers_exactly_one_wins(path):
    start = threading.Barrier(8)

    def write(_):
        start.wait()
        return files.publish(path, {}, ARRAYS)

    with ThreadPoolExecutor(8) as pool:
        winners = list(filter(None, pool.map(write, range(8))))
    assert winners == [files.read(path).checksum]
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize("linked_first", [True, False])
def test_writers_with_and_without_links_do_not_replace_each_other(tmp_path, linked_first):
    path, outcomes = tmp_path / "file.npz", []
    for links in (linked_first, not linked_first):
        with pytest.MonkeyPatch.context() as patch:
            if not links:
                patch.setattr(os, "link", fail_with(errno.ENOTSUP))
            outcomes.append(files.publish(path, {}, ARRAYS))
    assert outcomes == [files.read(path).checksum, None]


@pytest.mark.parametrize("number", [errno.EEXIST, errno.ESTALE, errno.EIO])
def test_a_link_that_succeeds_but_reports_failure_counts(tmp_path, monkeypatch, number):
    link = os.link

    def retransmitted(*arguments):
        link(*arguments)
        raise failure(number)

    monkeypatch.setattr(os, "link", retransmitted)
    path = tmp_path / "file.npz"
    assert files.publish(path, {}, ARRAYS) == files.read(path).checksum


@pytest.mark.parametrize("owner, name", [(os, "fsync"), (Path, "read_bytes"), (os, "listdir")])
def test_stale_handles_are_retried_and_then_named(path, monkeypatch, owner, name):
    real, failures_left = getattr(owner, name), 2

    def stale(*arguments):
        nonlocal failures_left
        failures_left -= 1
        if failures_left >= 0:
            raise failure(errno.ESTALE)
        return real(*arguments)

    def use(path):
        files.publish(path, {}, ARRAYS)
        assert_holds_arrays(files.read(path))
        assert path.name in files.names_in(path.parent)

    monkeypatch.setattr(owner, name, stale)
    use(path)
    assert failures_left < 0
    failures_left = 1000
    with pytest.raises(CheckpointError, match="Stale"):
        use(path.with_name("other.npz"))


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EDQUOT, errno.EROFS])
def test_a_failed_write_is_named_and_leaves_nothing(path, monkeypatch, number):
    monkeypatch.setattr(os, "fsync", fail_with(number))
    with pytest.raises(CheckpointError, match=os.strerror(number)):
        files.publish(path, {}, ARRAYS)
    assert os.listdir(path.parent) == []


def test_no_cut_or_flipped_byte_gives_other_content(tmp_path, monkeypatch):
    path = tmp_path / "file.npz"
    checksum = files.publish(path, {}, {"x": np.arange(4.0)})
    content, refused = path.read_bytes(), 0
    for place in range(len(content)):
        flipped = content[:place] + bytes([content[place] ^ 0x10]) + content[place + 1 :]
        for damaged in (content[:place], flipped):
            monkeypatch.setattr(Path, "read_bytes", lambda _, damaged=damaged: damaged)
            try:
                record = files.read(path)
            except files.DamagedFile:
                refused += 1
            else:  # a byte that means nothing, such as a date in the archive
                assert record.checksum == checksum
                assert record.arrays["x"].tolist() == [0, 1, 2, 3]
    assert refused > 1.5 * len(content)


def test_edited_arrays_and_pickles_are_refused(tmp_path):
    path = tmp_path / "file.npz"
    files.publish(path, {}, {"x": np.arange(4.0)})
    members = dict(np.load(path))
    for value, reason in ((np.zeros(4), "wrong checksum"), (np.array([{}]), "allow_pickle")):
        np.savez(path, **members | {"x": value})
        with pytest.raises(files.DamagedFile, match=reason):
            files.read(path)
    with pytest.raises(TypeError, match="Python objects"):
        files.publish(tmp_path / "other.npz", {}, {"x": np.array([{}])})


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    files.publish(tmp_path / "file.npz", {"format": files.FORMAT + 1}, {})
    with pytest.raises(CheckpointError, match="upgrade ppl") as raised:
        files.read(tmp_path / "file.npz")
    assert not isinstance(raised.value, files.DamagedFile)


@pytest.mark.parametrize("has_written", [False, True])
def test_a_file_is_published_though_its_writer_dies(tmp_path, has_written):
    class Doomed(Executor):
        def submit(self, function, *arguments):
            if has_written:
                function(*arguments)
            future = Future()
            future.set_exception(WorkerDied())
            return future

    checksum = Writers(Doomed(), 2).publish(tmp_path / "file.npz", {}, {"x": np.ones(2)})
    assert checksum == files.read(tmp_path / "file.npz").checksum
