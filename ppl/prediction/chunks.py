"""Running a forward sampler over many draws, in pieces that stay in the processor's cache."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ppl.distributions.forward import ForwardSampler
from ppl.distributions.stacks import Stacks
from ppl.results.memory import check_memory
from ppl_core.blas_threads import single_threaded_blas
from ppl_core.native import system
from ppl_core.ops import random
from samplers.pieces import run_pieces
from samplers.progress import counting

CHUNK_ELEMENTS = 2**17
_KERNEL_CHUNK_ELEMENTS, _KERNEL_CHUNK_DRAWS = 2**20, 2**10
"""A kernel works in blocks of its own, so its chunks only have to be short enough to share."""
_MOST_BLOCK_ELEMENTS = 2**21
_REMEDY = (
    "Name fewer variables in `var_names=`, take fewer draws, or thin a posterior first, "
    "as in `fit.sel(draw=slice(None, None, 10))`."
)


def _compile_what_pays(sampler: ForwardSampler, count: int) -> int:
    """Return the length of a chunk. Both choices rest on sizes alone."""
    length = sampler.chunk_length(CHUNK_ELEMENTS)
    chosen = [x for x in sampler.evaluators if x.repays_compiling(count, -(-count // length))]
    if not chosen:
        return length
    widest = max(x.widest for x in sampler.evaluators)
    length = max(length, min(_KERNEL_CHUNK_ELEMENTS // widest, _KERNEL_CHUNK_DRAWS))
    most = min(count, max(1, _MOST_BLOCK_ELEMENTS // widest))
    block = max([x.compile(most) for x in chosen])
    return max(1, length // block) * block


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
    step = _compile_what_pays(sampler, count)
    origin = np.random.SeedSequence(list(seed)).generate_state(1, np.uint64).view(np.int64)

    def work(first: int) -> int:
        rows = slice(first, min(first + step, count))
        keys = random.scrambled(origin + np.arange(first, rows.stop) * random.GOLDEN)
        own = {slot: x[rows] for slot, x in given.items()}
        sampler.run(keys, own, [result[rows] for result in results.values()])
        return len(keys)

    starts = range(0, count, step)
    if len(starts) == 1:
        work(0)
        return results

    limited = single_threaded_blas()(work)  # some BLAS builds keep a limit for each thread
    with single_threaded_blas(), counting(title, count, "draws", progressbar) as advance:
        run_pieces(limited, starts, system.available_cores(), advance)
    return results
