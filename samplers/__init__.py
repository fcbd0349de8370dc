"""Kernels to draws: NUTS and HMC in C, their warm-up, and the ways to run them.

`sample(job)` runs a whole `Job`. Executors and checkpoints are built on the step below it:
`LoadedJob(job).advance(states)` takes each `ChainState` one `Slice` further, and a `Result`
gathers the slices.
"""

from samplers.engine import LoadedJob
from samplers.job import ChainState, Job, NoStartingPointError
from samplers.library import prefetch
from samplers.progress import Progress
from samplers.result import Draws, Result, Slice, Trace
from samplers.run import sample
from samplers.settings import HMC, NUTS, Settings

__all__ = [
    "HMC",
    "NUTS",
    "ChainState",
    "Draws",
    "Job",
    "LoadedJob",
    "NoStartingPointError",
    "Progress",
    "Result",
    "Settings",
    "Slice",
    "Trace",
    "prefetch",
    "sample",
]
