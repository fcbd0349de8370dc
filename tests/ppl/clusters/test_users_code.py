"""Functions that exist only in a script or a notebook, on workers."""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import ppl as pm
from tests.support.notebooks import executed
from tests.support.portable_fits import bits
from tests.support.processes import environment_with
from tests.support.scripted import short_slices

QUIET = {"random_seed": 5, "chains": 3, "progressbar": False, "compute_convergence_checks": False}

NO_MAIN_GUARD = f"""
import numpy as np
import ppl as pm
from tests.support.portable_fits import bits

with open("body_ran", "a") as marker:
    marker.write("once")

OFFSET = 0.5
def penalty(x): return -np.sum((x - OFFSET) ** 2)
def penalty_gradient(x): return -2 * (x - OFFSET)

with pm.Model():
    mu = pm.Normal("mu", shape=2)
    pm.CustomDist("y", mu, logp=lambda value, m: -((value - m) ** 2), observed=[0.3, 1.0])
    pm.Potential("penalty", pm.math.wrap_python(penalty, penalty_gradient)(mu))
    on_workers = pm.sample(50, tune=50, executor="processes", cores=3, **{QUIET})
    assert bits(on_workers) == bits(pm.sample(50, tune=50, cores=1, **{QUIET}))
"""


def test_a_script_with_no_main_guard_runs_once(tmp_path):
    (tmp_path / "script.py").write_text(NO_MAIN_GUARD)
    command = [sys.executable, "script.py"]
    subprocess.run(command, cwd=tmp_path, env=environment_with(), check=True, timeout=600)
    assert (tmp_path / "body_ran").read_text() == "once"


def test_a_notebook_runs_processes_and_its_cell_runs_once(tmp_path):
    pytest.importorskip("nbclient")
    pytest.importorskip("ipykernel")
    from nbformat.v4 import new_code_cell, new_notebook

    executed(new_notebook(cells=[new_code_cell(NO_MAIN_GUARD)]), tmp_path)
    assert (tmp_path / "body_ran").read_text() == "once"


def cue_combination(stimuli):
    def combine(seen, heard, weight):
        return weight * seen + (1 - weight) * heard

    noise = np.random.default_rng(1).normal(size=(2, 10, 7))
    with pm.Model() as model:
        weight = pm.Uniform("weight", 0, 1)
        seen_variance, heard_variance = pm.Uniform("seen_var", 1, 9), pm.Uniform("heard_var", 1, 99)
        seen = pm.MvNormal("seen", stimuli, seen_variance * np.eye(7))
        heard = pm.MvNormal("heard", stimuli, heard_variance * np.eye(7))
        pm.Normal("z", stimuli, pm.math.sqrt(seen_variance))
        pm.Normal("looks", combine(seen, heard, weight), 2, observed=stimuli + 2 * noise[0])
        pm.Normal("sounds", combine(heard, seen, weight), 3, observed=stimuli + 3 * noise[1])
    return model


def test_integer_stimuli_on_three_processes_give_the_draws_of_floats_on_one_thread():
    stimuli = np.arange(-45, 46, 15)
    on_workers = pm.sample(
        200, model=cue_combination(stimuli), executor="processes", cores=3, **QUIET
    )
    for x in (stimuli, stimuli.astype(float)):
        assert bits(on_workers) == bits(pm.sample(200, model=cue_combination(x), cores=1, **QUIET))


@pytest.mark.results
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_pool_that_breaks_leaves_an_arviz_result_and_a_checkpoint(tmp_path):
    parent, calls = os.getpid(), [0]

    def log_density(x):
        calls[0] += 1
        if calls[0] > 1500 and os.getpid() != parent:
            signal.raise_signal(signal.SIGTERM)  # as a broken pool ends its other workers
        return -(x**2)

    with pm.Model(), short_slices():
        x = pm.Normal("x")
        pm.Potential("p", pm.math.wrap_python(log_density, lambda x: -2 * x)(x))
        options = {"draws": 1000, "tune": 30, **QUIET}
        with (
            ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool,
            pytest.warns(UserWarning, match="interrupted"),
            pytest.raises(pm.WorkerError, match="BrokenProcessPool") as raised,
        ):
            pm.sample(executor=pool, checkpoint=tmp_path, **options)
        so_far = raised.value.result.posterior["x"]
        whole = pm.sample(checkpoint=tmp_path, **options).posterior["x"]
    assert so_far.size and so_far.equals(whole.sel(chain=so_far["chain"], draw=so_far["draw"]))
