import sys

import pytest

from ppl.cli import demo, doctor, main
from ppl_core.native import Cache, cache_key
from tests.support.gpu import has_card
from tests.support.processes import run_python


@pytest.mark.results
def test_demo_recovers_what_generated_its_data(capsys):
    assert main(["demo"]) == 0
    rows = {
        line.split()[0]: line.split()[1:] for line in capsys.readouterr().out.splitlines() if line
    }
    for name, truth in demo.TRUTH.items():
        mean, sd = map(float, rows[name][:2])
        assert abs(mean - truth) < 4 * sd < 0.5


def test_demo_with_no_compiler_says_what_to_install(tmp_path):
    printed = run_python(
        """
        import contextlib, sys
        from ppl.cli import main

        sys.modules["ziglang"] = None
        with contextlib.redirect_stderr(sys.stdout):
            assert main(["demo"]) == 1
        """,
        PATH=tmp_path,
        CC="",
    )
    assert "pip install ziglang" in printed


def test_cache_shows_and_clears(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PPL_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("PPL_CACHE_MB", "10")
    cache = Cache.from_environment()
    cache.put(cache_key("one"), bytes(2**20))
    assert main(["cache"]) == 0
    assert capsys.readouterr().out == f"{cache.folder}: 1 entry, 1.0 of 10 MB\n"

    with monkeypatch.context() as read_only:
        read_only.setattr(Cache, "clear", lambda _: None)
        assert main(["cache", "clear"]) == 1
    assert main(["cache", "clear"]) == 0
    assert cache.files() == []


def test_unknown_command_lists_the_real_ones(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["docter"])
    assert "doctor" in capsys.readouterr().err


@pytest.mark.results
def test_doctor_passes_here_and_warns_of_a_broken_compiler_and_cache(tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    usual_cache = str(Cache.from_environment().folder.parent)
    all_checks = doctor.checks
    monkeypatch.setenv("PPL_CACHE_DIR", str(tmp_path / "file"))
    monkeypatch.setenv("CC", "no-such-compiler")
    broken, working, *_ = doctor.installed_compilers()
    monkeypatch.setattr(doctor, "installed_compilers", lambda: [broken, working])
    monkeypatch.setattr(doctor, "checks", lambda _: all_checks(usual_cache))  # to spare compiling
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    verdicts = {line[:18].strip(): line[18:27].strip() for line in report.splitlines()[:-1]}
    # The GPU is checked only where there is a sign of one.
    assert verdicts.pop("GPU", None) in (None, "ok" if has_card() else "warning")
    assert verdicts == {
        "": "",
        "machine": "ok",
        "cache": "warning",
        "compiler $CC": "warning",
        f"compiler {working.name}": "ok",
        "sampling": "ok",
        "BLAS": "ok",
        "ArviZ": "ok",
    }
    assert "vector width" in report and "PPL_CACHE_DIR" in report


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize(
    ("code", "clues"),
    [
        ("print('so far'); signal.raise_signal(signal.SIGSEGV)", ["so far", "SIGSEGV", "the fix"]),
        ("signal.raise_signal(signal.SIGILL)", ["SIGILL", "CPU lacks"]),
        ("signal.raise_signal(signal.SIGKILL)", ["SIGKILL", "memory"]),
        ("raise SystemExit('no luck')", ["no luck", "the fix"]),
    ],
)
def test_doctor_names_a_crash_and_its_fix(monkeypatch, capsys, code, clues):
    no_core_file = "import resource, signal; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); "
    check = doctor.Check("patient", ("-c", no_core_file + code), "the fix")
    monkeypatch.setattr(doctor, "checks", lambda _: [check])
    assert main(["doctor"]) == 1
    report = capsys.readouterr().out
    assert [clue for clue in [*clues, "Failed: patient"] if clue not in report] == []


def test_doctor_ends_a_probe_that_hangs(capsys):
    check = doctor.Check("patient", ("-c", "import time; time.sleep(900)"), "the fix")
    assert not doctor.perform(check, seconds=0.1)
    assert "had not finished" in capsys.readouterr().out
