"""Compiling once for many data sets: data in cells, and a record of all that was asked of it.

A cell is data like a constant, but its values can be replaced. Whatever is built from cells while
`Guards` are recorded is also what would be built from other values, if those give every question
the same answer. Reading a cell is itself a question, so no look at the data can be overlooked.
Code that needs less than the values says so through `guarded`, and more data sets then qualify.
"""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

import numpy as np

from ppl_core.graph.node import Node, Op

T = TypeVar("T")


class Guards:
    """The questions that were asked of cells, with their answers."""

    def __init__(self) -> None:
        self._asked: list[tuple[Callable[[], Any], Any]] = []
        self._answers: dict[Hashable, Any] = {}
        self._depth = self._reads = 0

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        token = _recording.set(self)
        try:
            yield
        finally:
            _recording.reset(token)
            self._answers.clear()

    def hold(self) -> bool:
        """Whether the cells' present values give the same answers."""
        for place, (question, answer) in enumerate(self._asked):
            try:
                holds = _are_same(question(), answer)
            except Exception:  # Building anew raises it too, if the data is at fault.
                holds = False
            if not holds:
                # What tells these data apart will most likely tell the next apart too.
                self._asked.insert(0, self._asked.pop(place))
                return False
        return True

    def _ask(self, question: Callable[[], T], key: Hashable) -> T:
        if self._depth:
            return question()
        if key is not None and key in self._answers:
            return self._answers[key]
        reads, answer = self._reads, _RAISED
        self._depth += 1
        try:
            answer = self._answers[key] = question()
        finally:
            self._depth -= 1
            if self._reads > reads:
                self._asked.append((question, answer))
        return answer


_RAISED: Any = object()
"""An answer that equals none: what is built around an error holds for its own data alone."""
_recording: contextvars.ContextVar[Guards | None] = contextvars.ContextVar("guards", default=None)


def _are_same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a.shape == b.shape and a.tobytes() == b.tobytes()
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_are_same, a, b))
    return type(a) is type(b) and bool(a == b)


def are_recorded() -> bool:
    return _recording.get() is not None


def guarded(question: Callable[[], T], key: Hashable = None) -> T:
    """Return `question()`. It may be asked again, and must leave no trace but its answer.

    Questions with equal keys are the same.
    """
    guards = _recording.get()
    return question() if guards is None else guards._ask(question, key)


@contextlib.contextmanager
def unrecorded() -> Iterator[None]:
    """Look at the data for something that nothing is built from."""
    token = _recording.set(None)
    try:
        yield
    finally:
        _recording.reset(token)


class Cell:
    """Holds an array, which another of the same shape and dtype may replace."""

    def __init__(self, array: np.ndarray) -> None:
        self._array, self.shape, self.dtype = array, array.shape, array.dtype.name

    @property
    def array(self) -> np.ndarray:
        guards = _recording.get()
        if guards is None:
            return self._array
        if not guards._depth:
            return guards._ask(lambda: self.array, self)
        guards._reads += 1
        return self._array

    @array.setter
    def array(self, array: np.ndarray) -> None:
        assert (array.shape, array.dtype) == (self.shape, self.dtype)
        self._array = array


CELL = Op("cell", infer=lambda cell: (cell.shape, cell.dtype), numpy=lambda cell: cell.array)


def cell(array: np.ndarray) -> Node:
    return CELL(attr=Cell(array))
