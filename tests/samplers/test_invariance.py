"""The transitions leave the posterior exactly as it is, and the check can tell when they do not."""

import shutil

import numpy as np
import pytest
from scipy import special

from samplers import HMC, NUTS, ChainState, LoadedJob, Result
from samplers.library import INCLUDE_DIR, SamplerLibrary
from tests.support import hand_kernels
from tests.support.hand_kernels import errors_off

# Of about 40 statistics with 100 batches each, one passes this by chance once in 1,500 seeds.
TRAJECTORY = "transition/ppl_trajectory.h"
LIMIT = 4.5
SHAPES = np.array([0.7, 2.0, 10.0])


def run_as_if_tuned(loaded, tuned):
    """Draw with these outcomes of warm-up."""
    result, changes = Result.empty(loaded.job), {k: np.array(x) for k, x in tuned.items()}
    states = [piece.state for piece in loaded.advance(result.states, transitions=1)]
    states = [ChainState(x.chain_id, x.arrays | changes | {"drawn": np.array(0)}) for x in states]
    for piece in loaded.advance(states, transitions=loaded.job.settings.draws):
        result.add(piece)
    return result.draws


def worst_error(step, library=None, draws=100_000, gradient_error=0.0, tuned=None, **settings):
    """Over the marginals, a cross term and the kinetic energy of a skewed posterior."""
    kernel = hand_kernels.log_gamma(SHAPES, gradient_error)
    job = hand_kernels.job(kernel, step=step, draws=draws, **settings)
    loaded = LoadedJob(job, library)
    trace = loaded.run().draws if tuned is None else run_as_if_tuned(loaded, tuned)
    (x,) = trace.values
    centred = x - special.digamma(SHAPES)
    kinetic_energy = trace.stats["energy"] + trace.stats["lp"]
    errors = [
        errors_off(centred, 0),
        errors_off(centred**2, special.polygamma(1, SHAPES)),
        errors_off(np.exp(x), SHAPES),
        errors_off(centred * np.roll(centred, 1, axis=2), 0),
        errors_off(kinetic_energy[..., None], 1.5),
    ]
    for level in (0.01, 0.2, 0.5, 0.8, 0.99):
        errors.append(errors_off(x < np.log(special.gammaincinv(SHAPES, level)), level))
    return np.max(np.concatenate(errors))


# Any force gives a valid sampler. A wrong one makes the weights along a trajectory very unequal,
# which is where mistakes in choosing among them show.
FIXED_STEP = NUTS(step_scale=0.5, adapt_step_size=False)
UNEQUAL_WEIGHTS = {"tune": 0, "gradient_error": -0.7}
# Steps so long that most are halved, and that many cannot be retraced.
HALVED_STEPS = {"tune": 0, "tuned": {"step_size": 2.5}, "draws": 50_000}
HALVED_STRIDES = HALVED_STEPS | {"tuned": {"step_size": 1.0, "stride_time": 2.0, "repeats": 2}}
# Under these scales, strides are often too short to bend.
STRAIGHT_STRIDES = {"stride_time": 1.75, "step_size": 1.0, "scale": [0.4, 0.2, 0.1]}


@pytest.mark.parametrize(
    ("step", "settings"),
    [
        (NUTS(), {}),
        (NUTS(max_treedepth=2), {}),
        (NUTS(target_accept=0.5), {"metric": "dense"}),
        (FIXED_STEP, UNEQUAL_WEIGHTS),
        (NUTS(textbook=True), {}),
        (NUTS(), HALVED_STEPS),
        (NUTS(), HALVED_STRIDES),
        (NUTS(), UNEQUAL_WEIGHTS | {"tuned": STRAIGHT_STRIDES}),
        (HMC(), {}),
    ],
)
def test_no_bias(step, settings):
    assert worst_error(step, **settings) < LIMIT


@pytest.mark.parametrize(
    ("header", "right", "wrong"),
    [
        ("ppl_random.h", "ppl_vsqrt(-2 * ", "ppl_vsqrt(-2.02 * "),
        (TRAJECTORY, "ppl_minimum(-error,", "ppl_minimum(-0.97 * error,"),
        (TRAJECTORY, "* span.weight < older->weight)", "< 0.5)"),
    ],
    ids=["momentum 0.5% too long", "weights slightly flat", "choice blind to weights"],
)
def test_a_planted_bias_is_caught(tmp_path, header, right, wrong):
    library = planted(tmp_path, header, right, wrong)
    assert worst_error(FIXED_STEP, library, **UNEQUAL_WEIGHTS) > LIMIT


def test_steps_that_cannot_be_retraced_would_be_caught(tmp_path):
    library = planted(tmp_path, "transition/ppl_leaf.h", "leaf->is_checking = 1;", "return 1;")
    assert worst_error(NUTS(), library, **HALVED_STEPS) > LIMIT
    assert worst_error(NUTS(), library, **HALVED_STRIDES) > LIMIT


def test_no_bias_where_halved_steps_make_trees_too_dear(tmp_path):
    library = planted(tmp_path, "ppl_constants.h", "PPL_MOST_EFFORT 8", "PPL_MOST_EFFORT 1")
    assert worst_error(NUTS(max_treedepth=3), library, **HALVED_STEPS) < LIMIT


def planted(tmp_path, header, right, wrong):
    folder = shutil.copytree(INCLUDE_DIR, tmp_path / "include")
    text = (folder / header).read_text()
    assert text.count(right) == 1
    (folder / header).write_text(text.replace(right, wrong))
    return SamplerLibrary(include_dir=folder)


@pytest.mark.parametrize("lanes", [1, 2])
def test_narrower_lanes(lanes):
    library = SamplerLibrary(lanes)
    assert worst_error(NUTS(), library, draws=20_000) < LIMIT
    covariance = hand_kernels.correlated_covariance(7, [1e-3, 50])
    job = hand_kernels.job(hand_kernels.gaussian(np.zeros(7), covariance))
    trace = LoadedJob(job, library).run().draws
    assert errors_off(trace.values[0] ** 2, np.diag(covariance)).max() < LIMIT
    assert trace.stats["n_steps"].mean() < 10


def test_a_wall_is_a_divergence_and_biases_nothing():
    job = hand_kernels.job(hand_kernels.density("half_normal", 2), start=0.5, draws=20_000)
    trace = LoadedJob(job).run().draws
    assert trace.stats["diverging"].any()
    assert (trace.values[0] > 0).all()
    assert errors_off(trace.values[0], np.sqrt(2 / np.pi)).max() < LIMIT


def test_momenta_of_many_coordinates_are_independent():
    job = hand_kernels.job(hand_kernels.standard_normal(21), draws=10_000, metric="diag")
    (x,) = LoadedJob(job).run().draws.values
    rows, columns = np.triu_indices(21)
    assert errors_off(x[..., rows] * x[..., columns], rows == columns).max() < 5
    assert errors_off(x[..., rows] ** 2 * x[..., columns] ** 2, 1 + 2 * (rows == columns)).max() < 5
