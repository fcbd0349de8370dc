"""Which terms of the log density cost the time."""

from __future__ import annotations

import timeit
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ppl.model.core import Model
from ppl.model.lowering import Position
from ppl.model.points import Start
from ppl_core import native
from ppl_core.kernel import Kernel

MOST_TIMED = 8
_SECONDS_EACH = 0.05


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


def _seconds(kernel: Kernel, inputs: list[Any], calls: int) -> float:
    timer = timeit.Timer(kernel.load().prepared(*inputs))
    number = max(1, min(calls // 5, int(_SECONDS_EACH / 5 / max(timer.timeit(1), 1e-9))))
    return min(timer.repeat(5, number)) / number


def profile(model: Model, calls: int, point: Mapping[Any, Any] | None) -> Profile:
    lowered = model.lowered
    position, values = Position(lowered), Start(lowered, point).values()
    inputs = [position.pack(values), *[values[name] for name in position.discrete]]
    kernels = {name: position.density(lowered.all_terms([name])).bind() for name in lowered.terms}
    costly = sorted(kernels, key=lambda name: -kernels[name].cost)[:MOST_TIMED]
    whole, empty = lowered.density_program().bind(), position.density([]).bind()
    for kernel in (whole, empty, *[kernels[name] for name in costly]):
        native.prefetch(kernel.source)
    overhead = _seconds(empty, inputs, calls)
    times = {name: max(_seconds(kernels[name], inputs, calls) - overhead, 0.0) for name in costly}
    return Profile(
        max(_seconds(whole, inputs, calls) - overhead, 0.0),
        dict(sorted(times.items(), key=lambda item: -item[1])),
        len(kernels) - len(costly),
    )
