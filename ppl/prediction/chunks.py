"""Running a forward sampler over many draws, in pieces that stay in the processor's cache."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ppl.distributions.forward import ForwardSampler, Stacks
from ppl.results.memory import check_memory
from ppl_core.blas_threads import single_threaded_blas
from ppl_core.native import system
from samplers.progress import counting

CHUNK_ELEMENTS = 2**17
CHUNKS_WORTH_COMPILING = 128
PASSES_WORTH_COMPILING = 50_000
_REMEDY = (
    "Name fewer variables in `var_names=`, take fewer draws, or thin a posterior first, "
    "as in `fit.sel(draw=slice(None, None, 10))`."
)


def run_in_chunks(
    sampler: ForwardSampler,
    names: Sequence[str],
    given: Stacks,
    count: int,
    *,
    seed: Sequence[int] = (0,),
    title: str = "",
    progressbar: bool = False,
) -> Mapping[str, np.ndarray]:
    """Return `count` draws of the sampler's outputs. They do not depend on the number of cores."""
    outputs = dict(zip(names, sampler.outputs, strict=True))
    check_memory({name: x.static_shape for name, x in outputs.items()}, count, _REMEDY)
    results = {name: np.empty((count, *x.static_shape), x.dtype) for name, x in outputs.items()}
    step = sampler.chunk_length(CHUNK_ELEMENTS)

    def work(first: int) -> int:
        rows = slice(first, min(first + step, count))
        rng = np.random.Generator(np.random.SFC64([*seed, first]))
        pieces = sampler(rows.stop - first, rng, {slot: x[rows] for slot, x in given.items()})
        for result, piece in zip(results.values(), pieces, strict=True):
            result[rows] = piece
        return rows.stop - first

    starts = range(0, count, step)
    passes = sampler.passes * len(starts)  # Every chunk would go through all steps in Python.
    if passes >= PASSES_WORTH_COMPILING or len(starts) >= CHUNKS_WORTH_COMPILING:
        sampler.fuse(min(step, count))
    if len(starts) == 1:
        work(0)
        return results

    pool = ThreadPoolExecutor(system.available_cores(), "ppl-predict")
    with single_threaded_blas(), counting(title, count, "draws", progressbar) as advance:
        try:
            for done in pool.map(work, starts):
                advance(done)
        finally:
            pool.shutdown(cancel_futures=True)
    return results
