"""Failures of a run's surroundings, as opposed to its model."""

from __future__ import annotations

from typing import Any


class CheckpointError(RuntimeError):
    """A checkpoint cannot be read, written or used for this run. What it held is unchanged."""


class WorkerError(RuntimeError):
    """Workers died, or cannot run this job. `result` holds the draws made until then."""

    result: Any = None
