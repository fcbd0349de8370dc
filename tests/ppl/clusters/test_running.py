"""Whole fits under the conditions of a shared machine."""

import json
import os
import signal
import sys

import numpy as np
import pytest

import ppl as pm
import samplers
from ppl_core.native import system
from tests.support.clusters import python_process
from tests.support.processes import is_running, run_python, wait_until, write_script
from tests.support.scripted import noted_pids

QUIET = {"progressbar": False, "compute_convergence_checks": False}
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@needs_proc
def test_peak_memory_does_not_depend_on_the_length_of_warm_up():
    code = f"""
    import pathlib, re, ppl as pm
    with pm.Model():
        pm.Normal("x", shape=20_000)
        for tune in (200, 5000):
            pm.sample(100, tune=tune, chains=1, random_seed=0, max_treedepth=2, **{QUIET})
            print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
    """
    short, long = map(int, run_python(code).split())
    assert long - short < 100_000  # in kB; keeping the longer warm-up would take 800,000


@needs_proc
def test_many_different_models_leave_memory_files_and_libraries_flat():
    code = f"""
    import gc, json, os, pathlib, threading, numpy as np, ppl as pm
    from ppl_core import native
    from ppl_core.native import builds
    builds.LIBRARIES_KEPT = 6
    for number in range(1, 121):
        with pm.Model():
            mean = pm.Normal(f"x{{number}}")
            for _ in range(number // 8):  # now and then, another kernel
                mean = pm.math.sin(mean)
            pm.Laplace("y", mean, 1, observed=np.arange(2000.0) / number)
            pm.sample(2, tune=2, chains=2, max_treedepth=2, **{QUIET})
        if number in (40, 120):
            gc.collect()
            maps = pathlib.Path("/proc/self/maps").read_text().splitlines()
            libraries = {{row.split()[5] for row in maps if "/ppl-" in row and "deleted" in row}}
            files, threads = len(os.listdir("/proc/self/fd")), threading.active_count()
            made = sum(native.statistics())
            print(json.dumps([made, len(libraries), files, threads, len(gc.get_objects())]))
    """
    early, late = (json.loads(line) for line in run_python(code).splitlines())
    assert late[0] - early[0] >= 10
    assert 0 < late[1] <= early[1] and late[2:4] == early[2:4]
    assert late[4] - early[4] < 80  # less than one object for each model


def test_cores_and_the_memory_check_follow_the_jobs_limits(monkeypatch):
    monkeypatch.setattr(system, "available_cores", lambda: 2)
    monkeypatch.setattr(system, "available_memory", lambda: 4 * 10**9)
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    run, used = samplers.LoadedJob.run, []

    def noting_cores(self, *, cores, **options):
        used.append(cores)
        return run(self, cores=cores, **options)

    monkeypatch.setattr(samplers.LoadedJob, "run", noting_cores)
    with pm.Model():
        pm.Deterministic("wide", pm.Normal("x") * np.arange(150_000.0))
        with pytest.raises(MemoryError, match=r"4.80 GB, but 4.00 GB .* `var_names=`"):
            pm.sample(**QUIET)
        pm.sample(10, chains=8, var_names=["x"], **QUIET)
    assert used == [2]


def test_no_compiler_keeps_a_fit_waiting_after_ctrl_c(tmp_path):
    compiler = write_script(tmp_path / "cc", f"touch {tmp_path}/pid-$$-0\nexec sleep 3600")
    code = """
    import ppl as pm
    from ppl_core.kernel import Kernel

    def load_and_say_so(kernel, load=Kernel.load):
        open("waiting", "w").close()
        return load(kernel)

    Kernel.load = load_and_say_so
    with pm.Model():
        pm.Normal("x")
        pm.sample()
    """
    with python_process(code, tmp_path, CC=compiler, PPL_CACHE_DIR=tmp_path / "cache") as process:
        wait_until(lambda: (tmp_path / "waiting").exists() and noted_pids(tmp_path))
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=120)[0]
        assert process.returncode != 0
    wait_until(lambda: not any(map(is_running, noted_pids(tmp_path))))


def test_more_than_two_to_the_31_elements_are_summed_or_refused_for_their_memory():
    n = 46_400
    with pm.Model() as model:
        gaps = pm.Flat("x", shape=n)[:, None] - np.arange(n)
        pm.Potential("all_pairs", pm.math.abs(gaps).sum())
    assert n * n > 2**31
    assert model.compile_logp()({"x": np.arange(n, dtype=float)}) == (n**3 - n) // 3
    with pm.Model(), pytest.raises(MemoryError, match="GB of memory is available"):
        pm.Normal("x", shape=2**31 + 8)
        pm.sample()
