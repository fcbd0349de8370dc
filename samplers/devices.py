"""The choice of an engine."""

from typing import Any

from samplers import cuda
from samplers.engine import Engine, LoadedJob
from samplers.job import Job


def load(job: Job) -> Engine[Any]:
    """Load a job onto the device that its kernels are for."""
    return LoadedJob(job) if job.device == "cpu" else cuda.DeviceJob(job)
