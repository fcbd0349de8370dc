"""One seed, the same draws: on every executor, under any BLAS threads, and through kills."""

import json
import os
import re
import textwrap

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import ppl as pm
from samplers.checkpoint import Checkpoint
from tests.support.clusters import dask_client, run_beside_slurm, run_with_mpi
from tests.support.portable_fits import FITS, all_bits, bits, blas_threads, loaded_bits
from tests.support.processes import ROOT, run_python
from tests.support.scripted import no_warnings, short_slices


@pytest.fixture(scope="module")
def expected():
    with threadpool_limits(1):
        return all_bits(cores=1)


def test_threads_and_processes(expected):
    import scipy.linalg  # noqa: F401  so that its BLAS is among those given threads

    with threadpool_limits(3):
        np.ones((400, 400)) @ np.ones((400, 400))
        assert all_bits(cores=4) == expected
        assert all_bits(executor="processes", cores=2) == expected


def test_dask(expected):
    with dask_client(2, threads=2, **blas_threads(2)) as client, short_slices(100_000):
        assert all_bits(executor=client) == expected


def test_mpi(expected, tmp_path):
    script = """
    import json
    from mpi4py.futures import MPIPoolExecutor
    if __name__ == "__main__":
        from tests.support.portable_fits import all_bits
        from tests.support.scripted import short_slices
        with MPIPoolExecutor() as pool, short_slices(100_000):
            print(json.dumps(all_bits(executor=pool)))
    """
    (tmp_path / "all.py").write_text(textwrap.dedent(script))
    assert json.loads(run_with_mpi(tmp_path / "all.py", 3, **blas_threads(2))) == expected


KILLER = """
import os, pathlib, random, signal, time
import arviz, scipy.linalg, threadpoolctl
from tests.support.portable_fits import FITS, fit
from tests.support.scripted import short_slices

random.seed(0)
for name, slice_bytes in zip(FITS, (5000, 40_000, 1, 5000)):
    def saved():
        return len(list(pathlib.Path(name).glob("*/*.npz")))
    for kills in range(7):
        before = saved()
        if not (child := os.fork()):  # spares each attempt its imports
            with short_slices(slice_bytes), threadpoolctl.threadpool_limits(1 + kills % 2):
                fit(name, checkpoint=name)
            os._exit(0)
        # Some time after the next few segments: mostly inside a write, as slices are so short.
        target = before + random.randrange(1, 2 + (3 if name == "cholesky" else 12))
        while kills < 6 and saved() < target and not os.waitid(
            os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT
        ):
            time.sleep(0.001)
        if kills < 6:
            time.sleep(random.uniform(0, 0.01))
            os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        print(name, status)
"""


@pytest.mark.skipif(not hasattr(os, "waitid"), reason="needs fork and waitid")
def test_killed_at_random_moments_and_resumed(expected, tmp_path):
    endings = run_python(KILLER, cwd=tmp_path, **blas_threads(2))
    assert all(f"{name} -9" in endings for name in FITS)
    assert loaded_bits(tmp_path) == expected
    assert Checkpoint.open(tmp_path / "low_rank").chain(0).state.arrays["rank"] > 0


def write_recipes(folder):
    """Write each block of the manual's page whose first lines name a file."""
    page = (ROOT / "docs" / "clusters.md").read_text(encoding="utf-8")
    for block in re.findall(r"^```\w+\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        if name := re.match(r"(#!.*\n)?# (\w+\.\w+)\n", block):
            (folder / name[2]).write_text(block)


def assert_recipe_result(folder):
    namespace = {}
    exec((folder / "model.py").read_text(), namespace)
    with no_warnings():
        saved = pm.load(folder / "run")
    seed = int(saved.posterior.attrs["random_seed"])
    options = {"progressbar": False, "compute_convergence_checks": False}
    assert bits(saved) == bits(pm.sample(model=namespace["model"], random_seed=seed, **options))


def test_the_manuals_mpi_recipe(tmp_path):
    write_recipes(tmp_path)
    run_with_mpi(tmp_path / "fit_mpi.py", 2)
    assert_recipe_result(tmp_path)


def test_the_manuals_dask_recipe(tmp_path):
    pytest.importorskip("distributed")
    write_recipes(tmp_path)
    run_python("import runpy; runpy.run_path('fit_dask.py', run_name='__main__')", cwd=tmp_path)
    assert_recipe_result(tmp_path)


# One test, because the cluster's ports are fixed.
def test_slurm_job_arrays_and_the_manuals_recipes(expected, tmp_path):
    write_recipes(tmp_path)
    task = """
    import os
    from tests.support.portable_fits import FITS, fit
    for name in FITS:
        fit(name, checkpoint=name, chain_ids=[int(os.environ["SLURM_ARRAY_TASK_ID"])])
    """
    (tmp_path / "task.py").write_text(textwrap.dedent(task))
    run_beside_slurm(
        """
        sbatch fit.sbatch
        sbatch --array=0-1 --mem=2G --wrap 'threads=$((SLURM_ARRAY_TASK_ID + 1))
            OMP_NUM_THREADS=$threads OPENBLAS_NUM_THREADS=$threads python task.py'
        while jobs=$(squeue --noheader) && [[ $jobs ]]; do sleep 0.5; done
        ! grep Traceback slurm-*.out
        """,
        tmp_path,
    )
    assert_recipe_result(tmp_path)
    assert loaded_bits(tmp_path) == expected
