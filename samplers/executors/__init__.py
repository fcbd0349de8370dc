"""Running a job in slices: on threads, worker processes, or a pool such as Dask or MPI."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
