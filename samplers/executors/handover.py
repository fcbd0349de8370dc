"""A job for workers on this machine to fetch, so that their first task can run at once.

A pool may replace its workers as it goes, and a task spent on asking for the job is then wasted.
Loky also takes a worker's size after its first task for the norm, and ends one that outgrows it.
"""

from __future__ import annotations

import contextlib
import os
import socket
import threading
import weakref
from collections.abc import Callable, Iterator
from multiprocessing import AuthenticationError, connection
from typing import NamedTuple

from ppl_core import forks

_BACKLOG = 128
_CLOSING_SECONDS = 0.1
_FAILURES = (OSError, EOFError, AuthenticationError)

_listeners: weakref.WeakSet[connection.Listener] = weakref.WeakSet()


class Offer(NamedTuple):
    """The address is a Unix socket or a named pipe, which no other machine can reach."""

    host: str
    address: str
    key: bytes

    def fetch(self) -> bytes | None:
        if self.host == socket.gethostname():
            with (
                contextlib.suppress(*_FAILURES),
                connection.Client(self.address, authkey=self.key) as source,
            ):
                return source.recv_bytes()
        return None


@contextlib.contextmanager
def offering(pickled_job: Callable[[], bytes]) -> Iterator[Offer | None]:
    key, has_ended = os.urandom(32), threading.Event()
    try:
        listener = connection.Listener(backlog=_BACKLOG, authkey=key)
    except OSError:  # as under a long TMPDIR: workers then ask, like those on other machines
        listener = None
    if listener is None:
        yield None
        return

    def serve() -> None:
        with listener:
            while not has_ended.is_set():
                with contextlib.suppress(*_FAILURES), listener.accept() as worker:
                    worker.send_bytes(pickled_job())

    _listeners.add(listener)
    offer = Offer(socket.gethostname(), str(listener.address), key)
    server = threading.Thread(target=serve, name="ppl-handover", daemon=True)
    server.start()
    try:
        yield offer
    finally:
        has_ended.set()
        with contextlib.suppress(OSError):
            connection.Client(offer.address).close()  # wakes the server
        server.join(_CLOSING_SECONDS)


def _close_copies() -> None:
    """A forked worker that kept one open could wait on it for ever, once the run has ended."""
    for listener in list(_listeners):
        listener.close()


forks.after_fork(_close_copies)
