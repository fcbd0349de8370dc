import gc
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from ppl_core import native
from ppl_core.native import builds, compiler, system
from tests.support.processes import (
    environment_with,
    is_running,
    run_python,
    state_of,
    wait_until,
    write_script,
)

pytestmark = pytest.mark.usefixtures("cache")
needs_cc = pytest.mark.skipif(
    sys.platform == "win32" or not shutil.which("cc"), reason="needs a shell and cc"
)
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_compiles_once_then_uses_memory_then_the_cache(restart, answer, source_of):
    assert native.load(source_of(1)) is native.load(source_of(1))
    assert native.statistics() == (1, 0)
    restart()
    assert answer(1) == 1
    assert native.statistics() == (0, 1)


def test_lanes_and_flags_are_part_of_the_key(answer):
    values = [
        answer("PPL_LANES + X", lanes=lanes, flags=[f"-DX={x}"])
        for lanes, x in [(2, 0), (4, 0), (4, 10)]
    ]
    assert values == [2, 4, 14]


def test_header_changed_under_a_process_does_not_poison_the_cache(tmp_path, restart, answer):
    folder = tmp_path / "héaders with spaces"
    folder.mkdir()
    options = {"include_dirs": [folder], "flags": ["-include", "value.h"]}
    (folder / "value.h").write_text("#define VALUE 10")
    assert answer("VALUE", **options) == 10
    (folder / "value.h").write_text("#define VALUE 20")
    assert answer("VALUE + 1", **options) == 11
    restart()
    compiler._read_headers.cache_clear()
    assert answer("VALUE + 1", **options) == 21


def test_arithmetic_is_neither_fused_nor_reordered():
    library = native.load("""
        #include "ppl_abi.h"
        double log(double);
        PPL_EXPORT double residual(double a, double b) { return a * a - b; }
        PPL_EXPORT double absorbed(double a, double b) { return (a + b) - b; }
        PPL_EXPORT double from_libm(double a, double b) { return log(a) + b; }
        PPL_EXPORT int wraps(int a) { return a + 1 < a; }
    """)
    pair = "double(*)(double, double)"
    assert library.function("residual", pair)(0.1, 0.1 * 0.1) == 0
    assert library.function("absorbed", pair)(1, 1e20) == 0
    assert library.function("from_libm", pair)(1, 2) == 2
    assert library.function("wraps", "int(*)(int)")(2**31 - 1) == 1


def test_address_is_the_function_and_only_exports_have_one(source_of):
    library = native.load(source_of(3) + "\nint helper(void) { return 0; }")
    assert native.ffi.cast("int(*)(void)", library.address("answer"))() == 3
    with pytest.raises(AttributeError, match="helper"):
        library.address("helper")


def test_calls_release_the_gil():
    meet = native.load("""
        #include "ppl_abi.h"
        PPL_EXPORT int meet(volatile ppl_int *flags) {
          flags[0] = 1;
          for (ppl_int turn = 0; turn < 50000000000; turn++) if (flags[1]) return 1;
          return 0;
        }
    """).function("meet", "int(*)(intptr_t)")
    flags = np.zeros(2, np.int64)
    with ThreadPoolExecutor(1) as pool:
        met = pool.submit(meet, flags.ctypes.data)
        wait_until(lambda: flags[0])
        flags[1] = 1
        assert met.result() == 1


def test_threads_that_want_one_source_compile_it_once(answer):
    barrier = threading.Barrier(8)

    def ask(number):
        barrier.wait()
        return answer(number % 2)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(8))) == [0, 1] * 4
    assert native.statistics().compilations == 2


@linux
def test_libraries_and_files_stay_flat(cache, scratch, source_of):
    def mapped():
        lines = Path("/proc/self/maps").read_text().splitlines()
        return len({line.split()[5] for line in lines if str(scratch) in line})

    kept = native.load(source_of(5)).function("answer", "int(*)(void)")
    (entry,) = cache.files()
    binary = cache.get(entry.path.name)
    first = next(compiler.installed_compilers())
    gc.collect()
    open_files = len(os.listdir("/proc/self/fd"))
    for number in range(3 * builds.LIBRARIES_KEPT):  # planted, to spare the compilations
        source = f"{source_of(5)} /* {number} */"
        cache.put(first.key(compiler.Request(source)), binary)
        assert native.load(source).function("answer", "int(*)(void)")() == 5
    assert native.statistics() == (1, 3 * builds.LIBRARIES_KEPT)
    assert mapped() == builds.LIBRARIES_KEPT + 1
    assert len(os.listdir("/proc/self/fd")) <= open_files
    assert os.listdir(scratch) == []
    assert kept() == 5
    del kept
    assert mapped() == builds.LIBRARIES_KEPT


@linux
def test_copies_in_memory_are_not_confused(cache, restart, answer, source_of, monkeypatch):
    assert (answer(1), answer(2)) == (1, 2)
    restart()
    monkeypatch.setattr(system, "scratch_folders", list)
    assert (answer(1), answer(2)) == (1, 2)


def test_where_loaded_files_stay_those_of_killed_processes_go(scratch, answer, monkeypatch):
    old, young, foreign = (
        scratch / f"ppl-{name}-x{system.LIBRARY_SUFFIX}" for name in ("0" * 16, "1" * 16, "notes")
    )
    for path in (old, young, foreign):
        path.touch()
    for path in (old, foreign):
        os.utime(path, (0, 0))
    monkeypatch.setattr("ppl_core.native.library._remove", lambda path: False)  # as on Windows
    assert answer(1) == 1
    assert [path.exists() for path in (old, young, foreign)] == [False, True, True]


def test_missing_temporary_folder_is_passed_over(answer, tmp_path, monkeypatch):
    folders = [str(tmp_path / "deleted"), str(tmp_path)]
    monkeypatch.setattr(system, "scratch_folders", lambda: folders)
    assert answer(1) == 1


@pytest.mark.parametrize(
    ("source", "clue"),
    [
        ("int broken(void) { return misspelt; }", "misspelt"),
        (
            '#include "ppl_abi.h"\nint absent(void); PPL_EXPORT int f() { return absent(); }',
            "absent",
        ),
    ],
)
def test_bad_source_is_reported_by_load(scratch, source, clue):
    native.prefetch(source)
    with pytest.raises(native.CompileError, match=clue):
        native.load(source)
    assert os.listdir(scratch) == []


def test_builds_an_executable(tmp_path):
    path = tmp_path / f"program{system.EXECUTABLE_SUFFIX}"
    native.build_executable("int main(void) { return PPL_LANES; }", path, lanes=4)
    assert subprocess.run([path]).returncode == 4


def test_no_compiler_says_what_to_install(tmp_path, answer, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        patch.setenv("CC", "no-such-compiler")
        patch.setattr(importlib.util, "find_spec", lambda name: None)
        with pytest.raises(native.NoCompilerError, match="(?s)pip install ziglang.*no-such-comp"):
            answer(1)
    assert answer(1) == 1


@needs_cc
@pytest.mark.parametrize(
    "body",
    ["exit 1", "exit 0", "kill -SEGV $$", "echo junk > kernel.so", 'exec cc "$@" -Dvector_size=+'],
    ids=["fails", "writes nothing", "crashes", "will not load", "too old"],
)
def test_broken_compiler_gives_way_with_one_warning(tmp_path, answer, monkeypatch, body):
    monkeypatch.setenv("CC", str(write_script(tmp_path / "broken", body)))
    vector_bytes = "sizeof(double __attribute__((vector_size(32))))"
    with pytest.warns(UserWarning, match="CC names a compiler that does not work") as caught:
        assert answer(vector_bytes) == 32
        before = native.statistics().compilations
        assert answer(2) == 2
    assert len(caught) == 1
    assert native.statistics().compilations == before + 1


@needs_cc
def test_cc_may_hold_options_or_spaces_and_is_part_of_the_key(
    tmp_path, restart, answer, monkeypatch
):
    monkeypatch.setenv("CC", "cc -DX=1")
    assert answer("X") == 1
    for value in (2, 30):  # the second is an upgrade in place
        restart()
        script = write_script(tmp_path / "my cc", f'exec cc -DX={value} "$@"')
        monkeypatch.setenv("CC", str(script))
        assert answer("X") == value


def test_zig_serves_a_machine_with_no_other_compiler(tmp_path, monkeypatch):
    pytest.importorskip("ziglang")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    library = native.load("""
        #include "ppl_abi.h"
        double log2(double);
        PPL_EXPORT double f(double x) { return log2(x) + (__clang_major__ > 0); }
    """)
    assert library.function("f", "double(*)(double)")(8) == 4


@needs_cc
def test_zig_links_its_own_run_time_for_a_symbol_that_the_system_lacks(tmp_path, monkeypatch):
    body = 'case "$*" in *-nostdlib*) exec cc "$@";; esac; exec cc -Dabsent=1+twice "$@"'
    zig = (str(write_script(tmp_path / "zig", body)),)
    both = [compiler.Compiler("ziglang", zig, last_resort) for last_resort in (False, True)]
    monkeypatch.setattr(builds, "installed_compilers", lambda: iter(both))
    source = """
        #include "ppl_abi.h"
        int twice(int x) { return 2 * x; }
        #ifndef absent
        int absent(int);
        #endif
        PPL_EXPORT int answer(void) { return absent(3); }
    """
    assert native.load(source).function("answer", "int(*)(void)")() == 7


@needs_cc
def test_windows_prefers_zig_to_the_path_but_not_to_cc(monkeypatch):
    pytest.importorskip("ziglang")
    monkeypatch.setenv("CC", "gcc")
    monkeypatch.setattr(system, "PREFERS_ZIG", True)
    names = dict.fromkeys(each.name for each in compiler.installed_compilers())
    assert list(names)[:3] == ["$CC", "ziglang", "cc"]


@needs_cc
def test_prefetch_returns_while_the_compiler_runs(tmp_path, answer, source_of, monkeypatch):
    gate = tmp_path / "gate"
    body = f'until [ -e "{gate}" ]; do sleep 0.01; done; exec cc "$@"'
    monkeypatch.setenv("CC", str(write_script(tmp_path / "gated", body)))
    native.prefetch(source_of(1))
    native.prefetch(source_of(1))
    gate.touch()
    assert answer(1) == 1
    assert native.statistics().compilations == 1


@needs_cc
def test_forked_child_leaves_its_parents_build_alone(source_of):
    printed = run_python(f"""
        import os, sys
        from ppl_core import native

        source = {source_of(9)!r}
        native.prefetch(source)
        if child := os.fork():
            os.waitpid(child, 0)
        print(native.load(source).function("answer", "int(*)(void)")())
        if child:
            print(native.statistics().compilations)
    """)
    assert printed.split() == ["9", "9", "1"]


@needs_cc
@pytest.mark.parametrize("ending", ["ctrl-c", "exit"])
def test_no_compiler_outlives_its_caller(tmp_path, scratch, ending):
    pids = tmp_path / "pids"
    pids.touch()
    stuck = write_script(tmp_path / "stuck", f'sleep 600 & echo $! >> "{pids}"; wait')
    code = f"""if True:
        import signal
        from ppl_core import native

        signal.signal(signal.SIGINT, signal.default_int_handler)
        native.prefetch("int a;")
        native.prefetch("int b;")
        try:
            print("waiting", flush=True)
            if {ending == "ctrl-c"}:
                native.load("int b;")
        except KeyboardInterrupt:
            pass
        input()
    """
    with subprocess.Popen(
        [sys.executable, "-c", code],
        env=environment_with(CC=stuck, TMPDIR=scratch),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as caller:
        try:
            caller.stdout.readline()
            wait_until(lambda: len(pids.read_text().split()) == 2)
            if ending == "ctrl-c":
                wait_until(lambda: state_of(caller.pid) == "S")
                caller.send_signal(signal.SIGINT)
            else:
                caller.communicate(b"\n", timeout=120)
            wait_until(lambda: not any(map(is_running, pids.read_text().split())))
            wait_until(lambda: os.listdir(scratch) == [])
            assert (caller.poll() is None) == (ending == "ctrl-c")
        finally:
            caller.kill()
