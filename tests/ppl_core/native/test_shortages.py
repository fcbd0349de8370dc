"""A machine that lacks space or memory. See test_real_mounts.py for disks that are really full."""

import os
import shutil
import sys

import pytest

from ppl.cli import doctor
from ppl_core import native
from ppl_core.native import system
from tests.support.processes import run_python, write_script

pytestmark = [
    pytest.mark.usefixtures("cache"),
    pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs cc"),
]


@pytest.fixture
def only_compiler(tmp_path, monkeypatch):
    """A function that makes a script, in which $cc is the real compiler, the only one found."""

    def install(body):
        preamble = f"PATH={os.environ['PATH']!r} cc={shutil.which('cc')!r}\n"
        monkeypatch.setenv("CC", str(write_script(tmp_path / "script", preamble + body)))
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setitem(sys.modules, "ziglang", None)

    return install


def test_file_size_limit_is_named_whichever_file_meets_it(cache):
    """ppl's own copy of the headers, and then the compilers' outputs, of which zig dies mute."""
    printed = run_python("""
        import resource
        from ppl_core import native

        source = '#include "ppl_abi.h"\\nPPL_EXPORT double table[40000] = {1, [39999] = 2};'
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for limit in (1000, 150_000, resource.RLIM_INFINITY):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            try:
                print(bool(native.load(source).address("table")))
            except RuntimeError as error:
                print(str(error).splitlines()[0])
    """)
    first, second, unlimited = printed.splitlines()
    assert first == second and "ulimit -f" in first and "install" not in first
    assert unlimited == "True" and len(cache.files()) == 1


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("""exec $cc -wrapper 'sh,-c,kill -KILL $$' "$@" """, "out of memory"),
        ("kill -KILL $$", "out of memory"),
        ("echo 'as: kernel.o: Disk quota exceeded'; exit 1", "quota"),
    ],
    ids=["cc1 killed", "driver killed", "quota"],
)
def test_shortage_is_not_called_a_missing_compiler(only_compiler, answer, cache, body, cause):
    only_compiler(body)
    with pytest.raises(native.CannotCompileError, match=f"^ppl cannot compile: .*{cause}"):
        answer(1)
    assert cache.files() == []


def test_every_folder_is_tried_for_space(only_compiler, answer, tmp_path, monkeypatch):
    folders = [tmp_path / name for name in ("small", "smaller", "large")]
    for folder in folders:
        folder.mkdir()
    monkeypatch.setattr(system, "scratch_folders", lambda: list(map(str, folders)))
    only_compiler("""
        case $PWD in */small*) grep -q answer kernel.c && exec cat kernel.c > /dev/full;; esac
        exec $cc "$@"
    """)
    assert answer(1) == 1


def test_compiler_that_was_killed_once_is_used_again(only_compiler, answer, tmp_path, monkeypatch):
    path = os.environ["PATH"]
    only_compiler('grep -q "return 1" kernel.c && kill -KILL $$; exec $cc -DX=7 "$@"')
    monkeypatch.setenv("PATH", path)
    with pytest.warns(UserWarning, match="SIGKILL"):
        assert answer(1) == 1
    assert answer("X") == 7


def test_library_that_was_cut_short_is_neither_run_nor_cached(only_compiler, answer, cache):
    only_compiler('$cc "$@" && truncate -s -100 kernel.so')
    with pytest.raises(native.CannotCompileError, match="only a part of its output"):
        answer(1)
    assert cache.files() == []


def test_zig_does_without_its_own_cache(tmp_path, answer, monkeypatch):
    pytest.importorskip("ziglang")
    (tmp_path / "file").touch()
    monkeypatch.setenv("ZIG_GLOBAL_CACHE_DIR", str(tmp_path / "file" / "zig"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    assert answer("__clang__") == 1


def test_doctor_advises_on_the_shortage_and_not_on_compilers(capsys):
    check = doctor.Check("patient", ("-c", "open('/dev/full', 'wb', 0).write(b'x')"), "the fix")
    assert not doctor.perform(check)
    assert "Fix: Free some space" in capsys.readouterr().out
