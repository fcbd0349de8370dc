"""Small jobs for a GPU."""

import numpy as np

import samplers
from ppl_core import ops
from ppl_core.compile import compile_density, compile_graph
from ppl_core.graph.variables import variable

SCHEDULES = ["own warps", "shared grid"]


def gaussian(dimension, with_variables=False, device="cuda", **settings):
    """One direction is 30 times as wide as the others, which only a correction can follow."""
    wide = np.random.default_rng(0).normal(size=dimension)
    wide /= np.linalg.norm(wide)
    root = np.eye(dimension) + 29 * np.outer(wide, wide)
    q, shift = variable("q", [dimension]), variable("shift", [2], "int64")
    x = q - shift[1]
    white = x - (29 / 30) * ops.sum(x * wide) * wide
    outputs = [q, ops.exp(q[0] / 50), q > shift[1], shift]
    job = samplers.Job(
        density=compile_density(q, [-0.5 * white * white], [shift], device).bind(),
        variables=compile_graph([q, shift], outputs, device).bind() if with_variables else None,
        settings=samplers.Settings(**{"seed": 1, "chain_ids": (0, 1, 2), **settings}),
        initial_points=np.zeros(dimension),
        inputs=(np.array([0, 3]),),
    )
    return job, lambda draws: (draws - 3) @ np.linalg.inv(root)


def short_job(**settings):
    return gaussian(40, True, **{"tune": 40, "draws": 25, "keep_warmup": True, **settings})[0]


def assert_same_run(result, expected, rows=slice(None)):
    for trace, other in ((result.draws, expected.draws), (result.warmup, expected.warmup)):
        np.testing.assert_array_equal(trace.counts, other.counts[rows])
        arrays = ([*x.values, *x.stats.values()] for x in (trace, other))
        for array, expected_array in zip(*arrays, strict=True):
            np.testing.assert_array_equal(array, expected_array[rows])
    for state, other in zip(result.states, expected.states[rows], strict=True):
        np.testing.assert_equal(state.arrays, other.arrays)
