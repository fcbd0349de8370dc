"""Real Dask, MPI and Slurm on loopback. Each skips its test if it is not installed."""

import contextlib
import os
import shutil
import subprocess
import sys
import textwrap

import pytest

from tests.support.processes import ROOT, environment_with

_MPI_SECONDS = 600


@contextlib.contextmanager
def dask_client(workers, threads=1, processes=True, **variables):
    distributed = pytest.importorskip("distributed")
    nanny = {"env": {"PYTHONPATH": str(ROOT), **variables}} if processes else {}
    with (
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
            memory_limit=0,
            processes=processes,
            protocol="tcp://",
            **nanny,
        ) as cluster,
        distributed.Client(cluster, timeout=300, set_as_default=False) as client,
    ):
        yield client


def run_with_mpi(script, ranks, **variables):
    """Run a script as rank 0 of `mpi4py.futures`, which must succeed, and return its output."""
    done = mpiexec(script, ranks, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def mpiexec(script, ranks, *options, **variables):
    pytest.importorskip("mpi4py")
    if not shutil.which("mpiexec"):
        pytest.skip("needs mpiexec")
    open_mpi = {
        "OMPI_ALLOW_RUN_AS_ROOT": 1,
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
        "OMPI_MCA_rmaps_base_oversubscribe": 1,
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        "OMPI_MCA_mpi_yield_when_idle": 1,
        "OMPI_MCA_btl": "self,tcp",
        "OMPI_MCA_btl_tcp_if_include": "lo",
        "OMPI_MCA_oob_tcp_if_include": "lo",
    }
    program = [sys.executable, "-m", "mpi4py.futures", script.name]
    with subprocess.Popen(
        ["mpiexec", *options, "-n", str(ranks), *program],
        cwd=script.parent,
        env=environment_with(**open_mpi, **variables),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            output = process.communicate(timeout=_MPI_SECONDS)
        finally:
            process.terminate()  # which, unlike a kill, it passes on to the ranks
    return subprocess.CompletedProcess(process.args, process.returncode, *output)


def run_beside_slurm(shell_script, folder):
    """Run shell commands, which must succeed, while a one-node cluster is up."""
    wrapper = ROOT.parent / "shared" / "with-slurm"
    programs = ("munged", "slurmctld", "slurmd", "sbatch")
    if not (wrapper.exists() and all(map(shutil.which, programs)) and os.geteuid() == 0):
        pytest.skip("needs Slurm, root and ../shared/with-slurm")
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    done = subprocess.run(
        ["bash", wrapper, "bash", "-ec", textwrap.dedent(shell_script)],
        cwd=folder,
        env=environment_with(PATH=path),
        capture_output=True,
        text=True,
        timeout=600,
    )
    logs = "".join(log.read_text() for log in folder.glob("slurm-*.out"))
    assert done.returncode == 0, done.stdout + done.stderr + logs
    return done.stdout


@contextlib.contextmanager
def python_process(code, cwd=None, **variables):
    """Start a script in a session of its own, as a shell would, and kill it at the end."""
    with subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)],
        cwd=cwd,
        env=environment_with(**variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()
