"""Running a job in slices: on threads, worker processes, or a pool such as Dask or MPI."""

from samplers.executors.coordinator import check_executor, run_in_slices
from samplers.executors.pool import WorkerError

__all__ = ["WorkerError", "check_executor", "run_in_slices"]
