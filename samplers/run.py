"""The entry point: a job in, its draws out."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ppl_core.native import system
from samplers import executors
from samplers.devices import load
from samplers.job import Job
from samplers.progress import Progress
from samplers.result import Result

if TYPE_CHECKING:
    from samplers.checkpoint import Checkpoint
    from samplers.executors.coordinator import Watcher


def check_resources(cores: int | None, executor: Any, device: str) -> int:
    """Return the number of cores to use."""
    if cores is None:
        cores = system.available_cores()
    if not isinstance(cores, numbers.Integral) or cores < 1:
        raise ValueError(f"cores must be a whole number from 1 up, not {cores!r}")
    if executor != "threads":
        executors.check_executor(executor, device)
    return int(cores)


def sample(
    job: Job,
    *,
    cores: int | None = None,
    progressbar: bool = True,
    executor: Any = "threads",
    checkpoint: Checkpoint | None = None,
    length: Callable[[Result], int] | None = None,
    watcher: Watcher | None = None,
) -> Result:
    """Run all chains of a job. The draws depend on none of the other arguments.

    `length` is asked, each time the chains finish, how many draws they should have after all.
    A `watcher` sees each slice, and stops the run by raising KeyboardInterrupt.
    `cores` defaults to all that this process may use. Ctrl-C gives an `interrupted` result.
    Raises `NoStartingPointError`, or what a kernel's status stands for.
    """
    cores = check_resources(cores, executor, job.device)
    where: dict[str, Any] = {"cores": cores, "executor": executor, "checkpoint": checkpoint}
    where["watcher"] = watcher
    with Progress(job.settings, bool(progressbar)) as progress:
        if executor == "threads" and checkpoint is None and watcher is None:
            result = load(job).run(cores=cores, progress=progress)
        else:
            result = executors.run_in_slices(job, progress=progress, **where)
        if length is not None:
            result = executors.extend(job, result, length, progress, **where)
    result.python_shares = progress.timing.shares()
    return result
