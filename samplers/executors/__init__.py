"""Running a job in slices: on threads, worker processes, or a pool such as Dask or MPI."""

from samplers.errors import WorkerError
from samplers.executors.coordinator import run_in_slices

__all__ = ["WorkerError", "run_in_slices"]
