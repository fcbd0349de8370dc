"""A job loaded into this process."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from samplers.job import ChainState, Job
from samplers.progress import Progress
from samplers.result import Result, Slice


def prefetch() -> None:
    """Start compiling the sampler in the background, unless it is cached."""


class LoadedJob:
    """A job with its kernels compiled for this CPU. Several threads may use it at once."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def run(self, *, cores: int = 1, progress: Progress | None = None) -> Result:
        """Run every chain from its start to its end, or until Ctrl-C."""
        raise NotImplementedError

    def advance(
        self,
        states: Sequence[ChainState],
        *,
        transitions: int,
        seconds: float | None = None,
        cores: int = 1,
        should_stop: Callable[[], bool] | None = None,
        progress: Progress | None = None,
    ) -> list[Slice]:
        """Take each chain one slice further, on `cores` threads, the calling one among them.

        A slice has at most `transitions` transitions, for which memory is set aside. After
        `seconds`, each chain ends its slice with the transition that it is making. When
        `should_stop`, polled some 20 times a second, returns true, chains drop that transition
        and the slices may be empty. How a chain is cut into slices never changes its bits.
        KeyboardInterrupt stops the threads and passes on.
        """
        raise NotImplementedError
