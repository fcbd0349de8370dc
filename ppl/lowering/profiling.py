"""Which terms of the log density cost the time."""

from __future__ import annotations

import timeit
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ppl.lowering.model import LoweredModel
from ppl.lowering.points import Start
from ppl.lowering.terms import Position
from ppl_core import native
from ppl_core.kernel import Kernel

MOST_TIMED = 8
_SECONDS_EACH = 0.05
_ROUNDS = 10


@dataclass(frozen=True, repr=False)
class Profile:
    """Seconds for one evaluation with its gradient: of the whole, and of each costly term alone.

    Terms share work in the whole, so their times need not add up to it.
    """

    total: float
    terms: dict[str, float]
    untimed: int = 0
    """How many terms were left out, since they take fewer operations than all of these."""

    def __repr__(self) -> str:
        whole = sum(self.terms.values()) or 1.0
        width = max(map(len, ["whole model", *self.terms]))
        lines = [f"{'term':{width}}  {'µs':>10}  share"]
        lines += [f"{k:{width}}  {1e6 * x:10.2f}  {x / whole:5.0%}" for k, x in self.terms.items()]
        if self.untimed:
            lines.append(f"and {self.untimed:,} cheaper terms")
        return "\n".join([*lines, f"{'whole model':{width}}  {1e6 * self.total:10.2f}"])

    def summary(self) -> None:
        print(self)


def _seconds(kernels: Sequence[Kernel], inputs: list[Any], calls: int) -> list[float]:
    """Time kernels in turn, round after round, so that a busy moment spoils none of them."""
    for kernel in kernels:
        native.prefetch(kernel.source)
    timers = [timeit.Timer(kernel.load().prepared(*inputs)) for kernel in kernels]
    affordable = [int(_SECONDS_EACH / max(timer.timeit(1), 1e-9)) for timer in timers]
    numbers = [max(1, min(calls, n) // _ROUNDS) for n in affordable]
    pairs = list(zip(timers, numbers, strict=True))
    rounds = [[timer.timeit(number) / number for timer, number in pairs] for _ in range(_ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def profile(model: LoweredModel, calls: int, point: Mapping[Any, Any] | None) -> Profile:
    lowered = model.lowered
    position, values = Position(lowered), Start(lowered, point).values()
    inputs = [position.pack(values), *[values[name] for name in position.discrete]]
    kernels = {name: position.density(lowered.all_terms([name])).bind() for name in lowered.terms}
    costly = sorted(kernels, key=lambda name: -kernels[name].cost)[:MOST_TIMED]
    whole, empty = lowered.density_program().bind(), position.density([]).bind()
    overhead, *gross = _seconds([empty, whole, *[kernels[name] for name in costly]], inputs, calls)
    total, *times = [max(seconds - overhead, 0.0) for seconds in gross]
    ranked = sorted(zip(costly, times, strict=True), key=lambda item: -item[1])
    return Profile(total, dict(ranked), len(kernels) - len(costly))
