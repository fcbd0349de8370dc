"""The reference posteriors."""

import json
import runpy

import arviz as az
import numpy as np

import ppl

NAMES = [
    "eight_schools",
    "kidiq",
    "diamonds",
    "arK",
    "garch11",
    "hmm_example",
    "low_dim_gauss_mix",
    "gp_pois_regr",
    "radon",
    "wells",
    "irt_2pl",
    "glmm_poisson",
]
ODES = ["lynx_hare", "absorption", "population"]
MAX_Z = 6
MIN_ESS = 200
"""A stuck chain has so large a Monte Carlo error that any mean would pass."""


def folder_of(shared, name):
    return shared / ("odes" if name in ODES else "posteriors")


def model_of(shared, name):
    suite = runpy.run_path(str(folder_of(shared, name) / "models.py"))
    assert set(suite["MODELS"]) in (set(NAMES), set(ODES))
    return suite["MODELS"][name][0](ppl, suite["load"](name))


def check_against_reference(shared, name, device):
    with model_of(shared, name):
        fit = ppl.sample(random_seed=1, quiet=True, compute_convergence_checks=False, device=device)

    text = (folder_of(shared, name) / "reference" / f"{name}.json").read_text()
    for label, reference in json.loads(text)["variables"].items():
        variable, _, index = label.partition("[")
        element = [int(i) for i in index.rstrip("]").split(",") if i]
        draws = fit["posterior"][variable].values[(..., *element)]
        for moment, value in (("mean", draws.mean()), ("sd", draws.std(ddof=1))):
            own_error = float(np.squeeze(az.mcse(draws, method=moment)))
            error = np.hypot(own_error, reference[f"mcse_{moment}"])
            assert abs(value - reference[moment]) < MAX_Z * error, (label, moment)
            assert moment == "sd" or own_error < reference["sd"] / MIN_ESS**0.5, label
