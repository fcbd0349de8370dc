"""Ctrl-C and SIGTERM as requests to stop, heard between two steps and never inside one."""

from __future__ import annotations

import os
import signal
import sys
import threading
from types import FrameType
from typing import Any, Self


class StopRequests:
    """A context manager. Python gives signals to the main thread alone; elsewhere it is idle."""

    def __init__(self, hear_sigterm: bool) -> None:
        self.interrupted = self.terminated = False
        self._hear_sigterm = hear_sigterm
        self._pid = os.getpid()
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            # A program that handles Ctrl-C itself, or ignores a signal, goes on doing so.
            if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                self._take(signal.SIGINT)
            handler = signal.getsignal(signal.SIGTERM)
            if self._hear_sigterm and (handler == signal.SIG_DFL or callable(handler)):
                self._take(signal.SIGTERM)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def requested(self) -> bool:
        return self.interrupted or self.terminated

    def exit_if_terminated(self, folder: os.PathLike[str]) -> None:
        """Give the program's own handler its turn, then end with the status that shells expect."""
        if self.terminated:
            print(f"SIGTERM: saved to {folder}; the same call resumes", file=sys.stderr)
            if callable(handler := self._previous[signal.SIGTERM]):
                handler(signal.SIGTERM, None)
            raise SystemExit(128 + signal.SIGTERM)

    def _take(self, number: int) -> None:
        self._previous[number] = signal.signal(number, self._hear)

    def _hear(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() != self._pid:  # a pool forked a worker meanwhile, which must stay killable
            self.__exit__()
            signal.raise_signal(number)
        elif number == signal.SIGTERM:
            self.terminated = True
        elif self.interrupted:
            raise KeyboardInterrupt  # the second Ctrl-C waits for nothing
        else:
            self.interrupted = True
