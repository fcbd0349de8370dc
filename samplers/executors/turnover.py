"""What it costs a run when a pool keeps replacing its workers, as `max_tasks_per_child` does."""

from __future__ import annotations

_WORK_PER_RESTART = 10
"""In units of the time that the restart took."""
_LONGEST_RESTART = 6.0
"""Seconds. After a longer gap a worker was waiting for something else."""


class Turnover:
    """A pool does not say when it ends a worker, so a new one is taken to replace a silent one."""

    def __init__(self) -> None:
        self.present: dict[str, float] = {}
        """When each worker last answered, the longest silent first."""
        self._replaced: dict[str, float] = {}
        """The seconds from its last answer until the next worker was at work."""
        self._lost_seconds, self._answers = 0.0, 0

    def note(self, worker: str, started: float, ended: float) -> None:
        """Take note of a task that was served."""
        self._answers += 1
        if worker in self._replaced:  # it was only busy
            self._lost_seconds -= self._replaced.pop(worker)
        elif self.present.pop(worker, None) is None and self.present:
            silent, since = next(iter(self.present.items()))
            if since < started:
                del self.present[silent]
                self._replaced[silent] = min(started - since, _LONGEST_RESTART)
                self._lost_seconds += self._replaced[silent]
        self.present[worker] = ended

    def shortest_task(self) -> float:
        """Return the seconds that a task must last for restarts to take a tenth of the time."""
        if len(self._replaced) <= len(self.present):  # once may be chance
            return 0.0
        return _WORK_PER_RESTART * self._lost_seconds / self._answers
