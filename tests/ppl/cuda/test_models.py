"""Real models on a GPU: the reference posteriors, and the gallery, which needs no other data."""

import arviz as az
import numpy as np
import pytest

import ppl
import ppl.math
from ppl.lowering.terms import Position
from samplers.cuda import programs
from tests.support.fits import quick_fit
from tests.support.gallery import MODELS
from tests.support.gpu import assert_same_as_cpu, compile_for_h100
from tests.support.posteriors import NAMES, check_against_reference, model_of


@pytest.mark.parametrize("name", NAMES)
def test_nvrtc_compiles_the_density(shared, name):
    """NUTS is the same text beside any density, and has tests of its own."""
    source = model_of(shared, name).kernel_source(device="cuda")
    compile_for_h100(programs.unit("shared_grid", source), programs.INCLUDE_DIRS)


@pytest.mark.parametrize("name", NAMES)
def test_cuda_density_and_gradient_match_the_cpu(shared, device, name):
    lowered = model_of(shared, name).lowered
    point = np.random.default_rng(1).uniform(-1, 1, Position(lowered).size)
    assert_same_as_cpu(lambda on: lowered.density_program(device=on), point)


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
def test_means_and_deviations_agree_with_the_reference(shared, card, name):
    check_against_reference(shared, name, "cuda")


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", MODELS)
def test_a_gallery_density_and_gradient_match_the_cpu(card, name):
    lowered = MODELS[name](ppl, ppl.math).lowered
    point = np.random.default_rng(1).uniform(-0.3, 0.3, Position(lowered).size)
    assert_same_as_cpu(lambda on: lowered.density_program(device=on), point)


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "name", ["robust_regression", "synthetic_control", "missing_predictor", "shared_predictors"]
)
def test_a_gallery_posterior_matches_the_cpus(card, name):
    model = MODELS[name](ppl, ppl.math)
    fits = [quick_fit(model, 500, chains=8, device=on).posterior for on in ("cpu", "cuda")]
    for key in (x.name for x in model.free_RVs):
        cpu, gpu = (fit[key].values.reshape(8, 500, -1) for fit in fits)
        for i in range(min(cpu.shape[-1], 5)):
            error = np.hypot(az.mcse(cpu[..., i]), az.mcse(gpu[..., i]))
            assert abs(cpu[..., i].mean() - gpu[..., i].mean()) < 5 * error < cpu[..., i].std() / 2
