"""Thirty-two jobs start at once on one empty cache, and eight of them come to grief."""

import shutil
import sys

import pytest

from tests.support.processes import run_python, write_script

# The jobs are forked from one interpreter that has compiled nothing, to spare 32 imports.
JOBS = """
import os, signal, traceback
from pathlib import Path
import numpy as np
from scipy import stats
import ppl
import samplers
from ppl_core import native
from tests.support.processes import wait_until

stuck_compilers = Path(os.environ["STUCK_COMPILERS"])
samplers.prefetch = lambda: None  # only the two jobs that sample should pay to compile NUTS
FAMILIES = [(ppl.Normal, stats.norm), (ppl.Cauchy, stats.cauchy), (ppl.Laplace, stats.laplace)]


def work(number):
    family, reference = FAMILIES[number % 3]
    data = np.random.default_rng(number).normal(size=100)
    with ppl.Model() as model:
        family("y", ppl.Normal("mu", 0, 1), 2, observed=data)
    expected = stats.norm.logpdf(0.3) + reference.logpdf(data, 0.3, 2).sum()
    np.testing.assert_allclose(model.compile_logp()({"mu": 0.3}), expected, rtol=1e-12)
    if number in (9, 12):  # the normal model, whose posterior has an sd of 0.2
        fit = ppl.sample(model=model, random_seed=1, compute_convergence_checks=False)
        assert abs(fit.posterior["mu"].mean() - data.sum() / 104) < 0.03


def start(number, fate="survives"):
    if pid := os.fork():
        return pid
    try:
        if fate == "killed while compiling":
            os.environ["HANG"] = "1"
        if fate == "killed while publishing":
            os.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        if fate != "survives":  # it must not find the entry that a quicker job made
            native.Cache.get = lambda *_: None
        os.read(gun, 1)
        work(number)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def outcomes(pids):
    return [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids]


gun, trigger = os.pipe()
compiling = [start(number, "killed while compiling") for number in range(5)]
publishing = [start(number, "killed while publishing") for number in range(5, 8)]
survivors = [start(number) for number in range(8, 32)]
os.write(trigger, bytes(32))
try:
    # The stuck jobs hold every model's build open, so a survivor that waited would never end.
    wait_until(lambda: len(stuck_compilers.read_text().split()) == 5)
    assert outcomes(survivors) == [0] * 24
    assert outcomes(publishing) == [-signal.SIGKILL] * 3
finally:
    for pid in [*compiling, *map(int, stuck_compilers.read_text().split())]:
        os.kill(pid, signal.SIGKILL)
assert outcomes(compiling) == [-signal.SIGKILL] * 5

for number in range(3):
    work(number)
print(*native.statistics())
"""


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs fork and cc")
def test_survivors_succeed_without_waiting_and_leave_a_sound_cache(tmp_path):
    stuck = tmp_path / "stuck"
    stuck.touch()
    body = """
        if [ "$HANG" ]; then echo $$ >> "$STUCK_COMPILERS"; exec sleep 900; fi
        exec cc "$@"
    """
    printed = run_python(
        JOBS,
        CC=write_script(tmp_path / "compiler", body),
        STUCK_COMPILERS=stuck,
        PPL_CACHE_DIR=tmp_path / "cache",
        TMPDIR=tmp_path,
    )
    compilations, cache_hits = map(int, printed.split())
    assert (compilations, cache_hits) == (0, 3)
