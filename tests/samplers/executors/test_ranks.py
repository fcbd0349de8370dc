"""An MPI rank that is killed, whether or not `mpiexec` then ends the others."""

import re
import shutil

import pytest

from tests.support.clusters import mpiexec
from tests.support.processes import is_running, wait_until
from tests.support.scripted import (
    assert_resumes,
    noted_pids,
)

SCRIPT = """
import os, signal
from mpi4py.futures import MPIPoolExecutor
from tests.support.scripted import *

note_pid(".")
if __name__ == "__main__":
    root = os.getpid()

    def action(n):
        if n == 2000 and is_first("killed"):
            os.kill(root if {is_root} else os.getpid(), signal.{signal})

    with MPIPoolExecutor() as pool, short_slices():
        run(normal_job(action, draws=10**6, tune=30), "run", executor=pool)
"""
KEEP_GOING = "--enable-recovery"


@pytest.mark.parametrize(
    ("options", "is_root", "signal", "said"),
    [
        ([], False, "SIGTERM", "signal 15"),
        ([KEEP_GOING], False, "SIGKILL", "ppl: MPI rank 1 has died"),
        ([KEEP_GOING], True, "SIGKILL", "ppl: MPI rank 0 has died"),
    ],
)
def test_the_job_ends_with_the_cause_and_resumes(tmp_path, options, is_root, signal, said):
    if not shutil.which("ompi_info"):
        pytest.skip("needs Open MPI")
    (tmp_path / "fit.py").write_text(SCRIPT.format(is_root=is_root, signal=signal))
    done = mpiexec(tmp_path / "fit.py", 2, *options, PPL_MPI_TIMEOUT=3)
    assert (tmp_path / "killed").exists() and re.search(said, done.stderr + done.stdout), done
    wait_until(lambda: not any(map(is_running, noted_pids(tmp_path))))
    assert_resumes(tmp_path / "run")
