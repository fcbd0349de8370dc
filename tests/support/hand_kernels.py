"""Hand-written kernels for testing the samplers without the compiler. They share one source."""

from pathlib import Path

import numpy as np

from ppl_core.kernel import ArraySpec, Kernel
from samplers import ChainState, Job, Settings

SOURCE = Path(__file__).with_suffix(".c").read_text()
FAMILIES = (
    *("gaussian", "log_gamma", "half_normal", "shifted", "regression"),
    *("nowhere", "bad_index", "slow", "funnel", "modes"),
)


def density(family, dimension, a=(0,), b=(0,), chunks=1, cost=0.0):
    vector = ArraySpec((dimension,), "float64")
    return Kernel(
        SOURCE,
        (vector, ArraySpec((dimension,), "int64")) if family == "shifted" else (vector,),
        (ArraySpec((), "float64"), vector),
        sizes=(FAMILIES.index(family), dimension, chunks),
        arrays=tuple(np.array(values, float).ravel() for values in (a, b)),
        workspace_size=chunks * dimension,
        chunk_counts=(chunks, 1) if family == "regression" else (1,),
        cost=cost,
    )


def gaussian(mean, covariance):
    size = len(mean)
    return density("gaussian", size, mean, np.linalg.inv(covariance), cost=2.0 * size**2)


def standard_normal(dimension):
    return density("slow", dimension)


def log_gamma(shapes, gradient_error=0.0):
    return density("log_gamma", len(shapes), shapes, [gradient_error])


def correlated_covariance(dimension, eigenvalues):
    """Random directions with these variances, 1 in the rest, and then unequal scales."""
    rng = np.random.default_rng(dimension)
    rotation = np.linalg.qr(rng.normal(size=(dimension, dimension)))[0]
    variances = np.concatenate([eigenvalues, np.ones(dimension - len(eigenvalues))])
    scales = np.geomspace(0.01, 100, dimension)
    return (rotation * variances) @ rotation.T * np.outer(scales, scales)


def job(kernel, *, seed=1, start=0.0, jitter=1.0, variables=None, inputs=(), **settings):
    return Job(
        density=kernel,
        variables=variables,
        settings=Settings(seed=seed, **settings),
        initial_points=np.zeros(kernel.inputs[0].shape) + start,
        jitter=jitter,
        inputs=inputs,
    )


def errors_off(values, expected, batches=25):
    """How many standard errors, by batch means, each mean of (chain, draw, ...) values is off."""
    means = values.reshape(values.shape[0] * batches, -1, *values.shape[2:]).mean(axis=1)
    return np.abs(means.mean(axis=0) - expected) / means.std(axis=0, ddof=1) * len(means) ** 0.5


def frozen_state(loaded):
    """Return a chain early in warm-up whose steps in the first coordinate are lost in rounding."""
    arrays = loaded.advance([ChainState(0)], transitions=60)[0].state.arrays
    scale = np.r_[1e-90, arrays["scale"][1:]]
    emptied = {"window_rows": 0, "window_older_rows": 0, "rank": 0, "is_dense": 0}
    vectors = ("window_positions", "window_gradients", "window_logps", "directions", "stretches")
    changes = {k: np.array(x) for k, x in emptied.items()} | {k: arrays[k][:0] for k in vectors}
    return ChainState(0, arrays | changes | {"scale": scale})
