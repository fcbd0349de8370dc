"""Runs that go on for as long as their caller finds the draws too few."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from samplers.executors.coordinator import run_in_slices
from samplers.job import Job
from samplers.progress import Progress
from samplers.result import Result


def extend(
    job: Job, result: Result, length: Callable[[Result], int], progress: Progress, **where: Any
) -> Result:
    """Carry a finished run on until `length`, the draws wanted of a chain, asks for no more.

    The result has the bits of a run that was asked for its final length from the start.
    """
    try:
        while not result.interrupted and (draws := length(result)) > job.settings.draws:
            job = dataclasses.replace(job, settings=dataclasses.replace(job.settings, draws=draws))
            progress.lengthen(draws)
            result = run_in_slices(job, progress=progress, earlier=result, **where)
    except KeyboardInterrupt:  # between rounds, where the last one's draws are all there is
        result.interrupted = True
    return result
