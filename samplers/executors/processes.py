"""Worker processes for `executor="processes"`.

`multiprocessing` either forks, which is unsafe once BLAS has threads, or imports the user's script
again in every worker. These are new interpreters that import only ppl, and end with their parent.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import IO, Any

from ppl_core import forks
from ppl_core.native import system

_READY = b"ppl worker ready\n"
_EXIT_SECONDS = 0.3
_ORPHAN_SECONDS = 3
"""How long a worker may take to tidy up, when its parent is waiting and when it has gone."""
_BOOT = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from samplers.executors.processes import serve_parent; serve_parent()"
)
# The sampler keeps BLAS to one thread anyway; this spares each worker starting one per core.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

_Call = tuple[Future[Any], Callable[..., Any], tuple[Any, ...]]


class WorkerDied(RuntimeError):
    """A worker ended during a call. Another takes its place."""


class WorkerProcesses(Executor):
    """A fixed number of processes, each started at its first call and again after it dies."""

    def __init__(self, count: int) -> None:
        self._calls: queue.SimpleQueue[_Call | None] = queue.SimpleQueue()
        self._processes: set[subprocess.Popen[bytes]] = set()
        self._lock = forks.Lock()
        self._closed = False
        self._threads = [threading.Thread(target=self._feed, daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def submit(self, function: Callable[..., Any], /, *args: Any) -> Future[Any]:  # type: ignore[override]
        future: Future[Any] = Future()
        self._calls.put((future, function, args))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """End the workers now, whatever they are doing."""
        with self._lock:
            self._closed = True
            processes = list(self._processes)
        for _ in self._threads:
            self._calls.put(None)
        for process in processes:
            process.terminate()
        deadline = time.monotonic() + _EXIT_SECONDS
        for process in processes:
            try:
                process.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        for thread in self._threads:
            thread.join(_EXIT_SECONDS)

    def _feed(self) -> None:
        """Pass calls to one worker."""
        process = None
        while (call := self._calls.get()) is not None:
            future, function, args = call
            if not future.set_running_or_notify_cancel():
                continue
            try:
                if process is None:
                    process = self._start()
                    _greet(process)
                assert process.stdin is not None and process.stdout is not None
                _send(process.stdin, (function, args))
                future.set_result(pickle.load(process.stdout))
            except Exception as error:
                future.set_exception(error if process is None else self._bury(process))
                process = None
        if process is not None:
            process.wait()  # for `shutdown` to end it
            self._bury(process)

    def _start(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._closed:
                raise RuntimeError("the workers have been shut down")
            # With -P, no file in the current folder stands in for a module before the path is set.
            process = system.start_process(
                [sys.executable, "-P", "-c", _BOOT],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | _ONE_THREAD,
            )
            self._processes.add(process)
        return process

    def _bury(self, process: subprocess.Popen[bytes]) -> WorkerDied:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_EXIT_SECONDS)
        process.kill()
        status = process.wait()
        for pipe in filter(None, (process.stdin, process.stdout)):
            with contextlib.suppress(OSError):
                pipe.close()
        with self._lock:
            self._processes.discard(process)
        ending = system.crash_name(status) or f"status {status}"
        return WorkerDied(f"worker process {process.pid} ended with {ending}")


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _greet(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin is not None and process.stdout is not None
    _send(process.stdin, list(map(str, sys.path)))
    for line in process.stdout:  # a site's start-up code may print first
        if line.endswith(_READY):
            return
    raise EOFError


def serve_parent() -> None:
    """The main function of a worker."""
    requests, replies = (open(os.dup(0), "rb"), open(os.dup(1), "wb"))  # noqa: SIM115
    # From here on, what a model's Python functions read or print stays out of the pipes.
    sys.stdout.flush()
    with open(os.devnull, "r+b") as nothing:
        os.dup2(nothing.fileno(), 0)
        os.dup2((sys.stderr or nothing).fileno(), 1)
    sys.stdout = sys.stderr
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(requests, calls), daemon=True).start()
    if sys.platform != "win32":  # where nothing forks, and a parent's id outlives the parent
        threading.Thread(target=_watch, args=(os.getppid(),), daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt, BrokenPipeError):
        signal.signal(signal.SIGTERM, _unwind)
        replies.write(_READY)
        replies.flush()
        while True:
            function, args = calls.get()
            _send(replies, function(*args))
    sys.exit(128 + signal.SIGTERM)


def _unwind(*_: object) -> None:
    """Ending by an exception stops running compilers and removes their files."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second request must not cut that short
    raise KeyboardInterrupt


def _receive(requests: IO[bytes], calls: queue.SimpleQueue[Any]) -> None:
    try:
        while True:
            calls.put(pickle.load(requests))
    except (EOFError, pickle.UnpicklingError):  # the parent has gone
        pass
    finally:
        _leave()


def _watch(parent: int) -> None:
    """A child that the parent forked can keep the pipe open after the parent has gone."""
    while os.getppid() == parent:
        time.sleep(0.2)
    _leave()


def _leave() -> None:
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_ORPHAN_SECONDS)
    os._exit(128 + signal.SIGTERM)
