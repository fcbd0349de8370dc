"""What `executor=` may be, and the workers that each kind stands for."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from concurrent import futures
from typing import Any

from samplers.executors.adaptive import DaskWorkers
from samplers.executors.processes import WorkerProcesses
from samplers.executors.ranks import RankWorkers, has_ranks
from samplers.executors.workers import ProcessPoolWorkers, Workers


def check_executor(executor: Any, device: str) -> None:
    """Check one that is not "threads"."""
    choices = '"threads", "processes", a concurrent.futures.Executor or a Dask Client'
    if device != "cpu":
        raise ValueError(
            "a GPU runs all its chains from this process, so leave `executor` out; for several "
            "GPUs, start a process for each with its own `chain_ids` or data sets"
        )
    if isinstance(executor, str):
        if executor != "processes":
            raise ValueError(f"executor must be {choices}, not {executor!r}")
    elif _is_dask_client(executor):
        if executor.asynchronous:
            raise ValueError("executor needs a Dask Client made without asynchronous=True")
    elif not isinstance(executor, futures.Executor):
        raise TypeError(f"executor must be {choices}, not {executor!r}")


@contextlib.contextmanager
def workers_of(executor: Any, processes: int) -> Iterator[Workers]:
    """Start so many processes for "processes". Any other executor is the user's."""
    if executor == "processes":
        with WorkerProcesses(processes) as own:
            yield Workers(own, may_fetch=False)
    else:
        with contextlib.closing(_users_workers(executor)) as workers:
            yield workers


def _users_workers(executor: Any) -> Workers:
    if _is_dask_client(executor):
        return DaskWorkers(executor)
    if has_ranks(executor):
        return RankWorkers(executor)
    if isinstance(executor, futures.ProcessPoolExecutor):
        return ProcessPoolWorkers(executor)
    return Workers(executor, may_fetch=not isinstance(executor, futures.ThreadPoolExecutor))


def _is_dask_client(executor: Any) -> bool:
    distributed = sys.modules.get("distributed")
    return distributed is not None and isinstance(executor, distributed.Client)
