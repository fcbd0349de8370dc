"""Chains that start badly, or that warm-up finds stuck, still reach the posterior."""

import numpy as np
from scipy import special

from samplers import ChainState, LoadedJob
from tests.support import hand_kernels
from tests.support.hand_kernels import errors_off, frozen_state

SHAPES = np.array([2.0, 10.0])


def loaded(**settings):
    return LoadedJob(hand_kernels.job(hand_kernels.log_gamma(SHAPES), **settings))


def run_on(job, state, transitions):
    """Return the last state and the draws, made so many transitions at a time."""
    parts = []
    while not state.is_finished(job.job.settings):
        (result,) = job.advance([state], transitions=transitions)
        state = result.state
        parts.append(result.draws.values[0].reshape(-1, len(SHAPES)))
    return state, np.concatenate(parts)


def test_the_jitter_narrows_to_the_posterior_s_units():
    (x,) = loaded(jitter=700.0, chain_ids=tuple(range(50)), draws=200).run().draws.values
    assert np.abs(x.mean(axis=1) - special.digamma(SHAPES)).max() < 0.4


def test_a_frozen_chain_starts_again_with_the_same_bits_however_it_is_interrupted():
    job = loaded(chain_ids=(0,), draws=2000)
    frozen = frozen_state(job)
    (state, x), (other, y) = (run_on(job, frozen, n) for n in (10_000, 7))
    assert state.arrays["starts"] > frozen.arrays["starts"]
    assert errors_off(x[None], special.digamma(SHAPES)).max() < 4.5
    np.testing.assert_array_equal(x, y)
    np.testing.assert_equal(state.arrays, other.arrays)


def test_a_fall_after_the_metric_is_final_prolongs_warmup():
    job, state = loaded(chain_ids=(0,), draws=1), ChainState(0)
    while state.arrays.get("window_end", 1):
        state = job.advance([state], transitions=1)[0].state
    lifted = ChainState(0, state.arrays | {"position": np.full(2, -300.0)})
    assert run_on(job, lifted, 1000)[0].tuned > run_on(job, state, 1000)[0].tuned + 100


def test_a_chain_notes_where_it_left_the_support():
    job = hand_kernels.job(hand_kernels.density("half_normal", 1), start=1.0)
    for state in LoadedJob(job).run().states:
        assert state.exits == state.divergences > 0 > state.arrays["last_exit"][0]
