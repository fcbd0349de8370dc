"""The loop that hands out slices and gathers them, whoever computes them."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from samplers.checkpoint import Checkpoint, Saver, Writers
from samplers.checkpoint.environment import Environment, this_environment
from samplers.devices import load
from samplers.engine import LoadedJob
from samplers.errors import WorkerError
from samplers.executors.choice import workers_of
from samplers.executors.pool import Pool
from samplers.executors.processes import WorkerProcesses
from samplers.executors.resident import Resident
from samplers.executors.signals import StopRequests
from samplers.footprint import Footprint, bytes_per_draw
from samplers.job import ChainState, Job
from samplers.progress import Progress
from samplers.result import Result, Slice
from samplers.settings import Settings
from samplers.timing import Timing

SHORTEST_SLICE = 0.25
LONGEST_SLICE = 2.0
"""Seconds. Slices lengthen as a run goes on, to spend less on messages."""
_SLICE_SHARE = 0.02
SLICE_BYTES = 16 << 20
"""The draws in flight, of all chains together."""
_MOST_STRETCH = 16
"""Of that limit, for a pool that keeps replacing its workers."""
CHAINS_PER_WRITER = 64


class _Runner(Protocol):
    def submit(self, state: ChainState, transitions: int, seconds: float) -> None:
        """Ask for a chain's next slice."""

    def collect(self) -> Iterator[tuple[Slice, Environment]]:
        """Wait briefly, and yield the slices that are done."""

    def wind_down(self) -> Iterator[tuple[Slice, Environment]]:
        """Start nothing more, and yield the slices that end within a moment."""


class _Keeper(Protocol):
    lost: set[int]

    def states(self) -> list[ChainState]: ...
    def whole(self, state: ChainState) -> ChainState: ...
    def add(self, piece: Slice, environment: Environment) -> None: ...
    def interval(self) -> float: ...
    def save_due(self) -> None: ...
    def flush(self) -> None: ...
    def result(self) -> Result: ...
    def report_lost_chains(self) -> None: ...


class Watcher(Protocol):
    """Sees a run's new slices, warm-up included, on the thread that called for the run."""

    def begin(self, states: Sequence[ChainState], settings: Settings) -> None: ...
    def add(self, piece: Slice) -> None: ...
    def end(self) -> None: ...


def run_in_slices(
    job: Job,
    *,
    cores: int,
    progress: Progress,
    executor: Any,
    checkpoint: Checkpoint | None,
    earlier: Result | None = None,
    watcher: Watcher | None = None,
) -> Result:
    """Run a job's chains from where the checkpoint or else `earlier` has them, or their start."""
    route = {"is_saved": checkpoint is not None, "is_watched": watcher is not None}
    most = Footprint(job).under_way(cores, executor, **route)
    with _open_keeper(job, checkpoint, earlier, cores) as keeper:
        progress.start_from(keeper.states())
        if not _unfinished(keeper, job):
            return keeper.result()

        stop = StopRequests(hear_sigterm=checkpoint is not None)
        failure = None
        opened = _open_runner(job, executor, cores, keeper, stop, progress, watcher is not None)
        with opened as runner, stop:
            try:
                _run(job, runner, keeper, stop, progress, watcher, most)
            except KeyboardInterrupt:
                stop.interrupted = True
            except WorkerError as error:
                failure = error
            finally:
                keeper.flush()
    if checkpoint is not None:
        stop.exit_if_terminated(checkpoint.folder)
    if not stop.interrupted and failure is None:
        keeper.report_lost_chains()
    # Reading a thousand chains back takes longer than a GPU needs to draw them.
    is_whole = not keeper.lost and watcher is None
    result = runner.whole_run() if isinstance(runner, Resident) and is_whole else None
    del runner
    result = result or keeper.result()
    result.interrupted = not all(state.is_finished(job.settings) for state in result.states)
    result.interrupted |= stop.interrupted and watcher is not None  # it may lag behind the chains
    if failure is not None and not stop.interrupted:
        failure.result = result
        raise failure
    return result


def _unfinished(keeper: _Keeper, job: Job) -> list[ChainState]:
    return [state for state in keeper.states() if not state.is_finished(job.settings)]


def _run(
    job: Job,
    runner: _Runner,
    keeper: _Keeper,
    stop: StopRequests,
    progress: Progress,
    watcher: Watcher | None,
    most: int,
) -> None:
    """At `most` so many chains are under way at once, and first those that have begun."""
    settings = job.settings
    waiting = deque(sorted(_unfinished(keeper, job), key=lambda state: not state.arrays))
    started = time.monotonic()
    transitions = max(SLICE_BYTES // (bytes_per_draw(job) * min(len(waiting), most)), 1)
    transitions = min(transitions, settings.longest_warmup + settings.draws + 1)

    def submit(state: ChainState) -> None:
        seconds = (time.monotonic() - started) * _SLICE_SHARE
        runner.submit(state, transitions, min(max(seconds, SHORTEST_SLICE), LONGEST_SLICE))

    def keep(piece: Slice, environment: Environment) -> None:
        warmup = piece.warmup if settings.keep_warmup else piece.warmup.part(0, 0)
        keeper.add(dataclasses.replace(piece, warmup=warmup), environment)
        progress.update(piece.state)
        if watcher is not None:
            watcher.add(piece)

    if watcher is not None:
        watcher.begin(keeper.states(), settings)
    running: set[int] = set()
    while ((running := running - keeper.lost) or waiting) and not stop.requested():
        while waiting and len(running) < most:
            running.add(waiting[0].chain_id)
            submit(keeper.whole(waiting.popleft()))
        for piece, environment in runner.collect():
            if piece.state.is_finished(settings):
                running.discard(piece.state.chain_id)
            elif piece.state.chain_id not in keeper.lost and not stop.requested():
                submit(piece.state)  # first, so that no worker waits for the disk
            keep(piece, environment)
        keeper.save_due()
    if stop.requested():
        for piece, environment in runner.wind_down():
            keep(piece, environment)
    elif watcher is not None:
        watcher.end()


@contextlib.contextmanager
def _open_keeper(
    job: Job, checkpoint: Checkpoint | None, earlier: Result | None, cores: int
) -> Iterator[_Keeper]:
    if checkpoint is None:
        yield _InMemory(job, earlier)
        return
    # A GPU leaves the cores idle, and has its chains saved all at once.
    count = min(cores, len(job.settings.chain_ids) // CHAINS_PER_WRITER) * (job.device != "cpu")
    with WorkerProcesses(count) as processes:
        yield Saver(checkpoint, job, Writers(processes, count) if count > 1 else None)


@contextlib.contextmanager
def _open_runner(
    job: Job,
    executor: Any,
    cores: int,
    keeper: _Keeper,
    stop: StopRequests,
    progress: Progress,
    is_watched: bool,
) -> Iterator[_Runner]:
    if is_watched:
        job = dataclasses.replace(job, settings=dataclasses.replace(job.settings, keep_warmup=True))
    if job.device != "cpu":
        interval = (lambda: SHORTEST_SLICE) if is_watched else keeper.interval
        yield Resident(job, cores, stop.requested, interval, progress)
    elif executor == "threads":
        yield _Threads(job, cores, stop.requested, progress)
    else:
        count = min(cores, len(_unfinished(keeper, job)))
        with workers_of(executor, count) as workers, Pool(job, workers) as pool:
            each = cores // count if executor == "processes" else 1
            yield _Workers(pool, job.settings, each, progress.timing)


class _Advance(NamedTuple):
    """The request for a slice."""

    state: ChainState
    transitions: int
    seconds: float
    cores: int

    def __str__(self) -> str:
        return f"chain {self.state.chain_id}"

    def load(self, job: Job) -> LoadedJob:
        return LoadedJob(job)

    def serve(self, loaded: LoadedJob) -> tuple[Slice, Environment, Timing]:
        timing = Timing()
        with timing.measuring(loaded.job.kernels):
            (piece,) = loaded.advance(
                [self.state], transitions=self.transitions, seconds=self.seconds, cores=self.cores
            )
        return piece, this_environment(), timing


class _Workers:
    """Sends each slice to a worker, which has `cores` for it."""

    def __init__(self, pool: Pool, settings: Settings, cores: int, timing: Timing) -> None:
        self._pool, self._settings, self._cores, self._timing = pool, settings, cores, timing
        self._sent: dict[int, tuple[int, int]] = {}
        """For each chain at work, the transitions that it had made and those it had left."""
        self._made = self._left = 0

    def submit(self, state: ChainState, transitions: int, seconds: float) -> None:
        warmup = state.warmup_length
        length = self._settings.draws + (
            self._settings.longest_warmup if warmup is None else warmup
        )
        made = state.tuned + state.drawn
        self._sent[state.chain_id] = made, length - made
        self._left += length - made
        if (longer := self._pool.shortest_task) > seconds:
            transitions, seconds = int(transitions * min(longer / seconds, _MOST_STRETCH)), longer
        self._pool.submit(_Advance(state, transitions, seconds, self._cores))

    def collect(self) -> Iterator[tuple[Slice, Environment]]:
        return map(self._take, self._pool.collect(self._made / max(self._made + self._left, 1)))

    def wind_down(self) -> Iterator[tuple[Slice, Environment]]:
        return map(self._take, self._pool.wind_down())

    def _take(self, answer: tuple[Slice, Environment, Timing]) -> tuple[Slice, Environment]:
        state = answer[0].state
        made, left = self._sent.pop(state.chain_id)
        self._made += state.tuned + state.drawn - made
        self._left -= left
        self._timing.add(answer[2])
        return answer[:2]


class _Threads:
    """Advances all waiting chains together, on the sampler's own threads."""

    def __init__(
        self, job: Job, cores: int, should_stop: Callable[[], bool], progress: Progress
    ) -> None:
        self._job = load(job)
        self._options: dict[str, Any] = {
            "cores": cores,
            "should_stop": should_stop,
            "progress": progress,
        }
        self._waiting: list[ChainState] = []

    def submit(self, state: ChainState, transitions: int, seconds: float) -> None:
        self._waiting.append(state)
        self._options.update(transitions=transitions, seconds=seconds)

    def collect(self) -> Iterator[tuple[Slice, Environment]]:
        states, self._waiting = self._waiting, []
        environment = this_environment()
        for piece in self._job.advance(states, **self._options):
            yield piece, environment

    def wind_down(self) -> Iterator[tuple[Slice, Environment]]:
        yield from ()


class _InMemory:
    def __init__(self, job: Job, earlier: Result | None) -> None:
        self._job, self._result = job, Result.empty(job)
        if earlier is not None:
            for row, state in enumerate(earlier.states):
                warmup = (earlier.warmup or earlier.draws).get(row)  # ignored unless it is kept
                self._result.add(Slice(state, warmup, earlier.draws.get(row)))
        self.lost: set[int] = set()

    def states(self) -> list[ChainState]:
        return list(self._result.states)

    def whole(self, state: ChainState) -> ChainState:
        return state

    def add(self, piece: Slice, environment: Environment) -> None:
        if not self._job.keeps_states:
            piece = dataclasses.replace(piece, state=piece.state.brief())
        self._result.add(piece)

    def interval(self) -> float:
        return math.inf

    def save_due(self) -> None:
        pass

    def flush(self) -> None:
        pass

    def result(self) -> Result:
        return self._result

    def report_lost_chains(self) -> None:
        pass
