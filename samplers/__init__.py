"""Kernels to draws: NUTS and HMC in C, their warm-up, and the ways to run them.

`sample(job)` runs a whole `Job`. Executors and checkpoints are built on the step below it:
`LoadedJob(job).advance(states)` takes each `ChainState` one `Slice` further, and a `Result`
gathers the slices.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
