"""The usual parts of a series, each with states of its own. Their sum has the states of all."""

from __future__ import annotations

import itertools
import math
import numbers
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ppl.distributions.domains import Domain, Range, all_of, first_failure, nonnegative, real
from ppl.distributions.leaves import known_value
from ppl.distributions.numerics.axes import literal
from ppl.distributions.statespace.matrices import Number, dot, times, total
from ppl.errors import about
from ppl_core import ops
from ppl_core.graph.node import Node, constant, scalar_of
from ppl_core.tensor import as_tensor

VAGUE = 1e6
"""The deviation of a start of which nothing is said, in a series that has no observations."""
_VAGUENESS = 100
"""In one that has, it is so many times their size."""
MOST_STATES = 1000

Cells = Mapping[tuple[int, int], Number]
"""The entries of a matrix that are not zero."""
_scales: Domain = Range(0, ndim=1)
stationary = Domain("stationary", lambda x: x > 0)


@dataclass(frozen=True)
class Block:
    """One part. Its matrices have the names of the family's parameters."""

    names: Sequence[str]
    transition: Cells
    design: Cells
    state_cov: Cells
    initial_mean: Cells
    initial_cov: Cells
    checked: Mapping[str, tuple[Domain, Node]]
    """The arguments whose domains the matrices do not show."""
    settled: int = 0
    """How many of the last states start from their stationary distribution."""
    has_default_start: bool = False
    """If so, the variances of the other states are in units of the square of `Parts.vague`."""


@dataclass(frozen=True)
class Parts:
    """What `level` and its kin return. Add them with `+`."""

    blocks: tuple[Block, ...] = field(repr=False)
    vague: float = VAGUE

    def for_observations(self, values: np.ndarray) -> Parts:
        """A start that is vague in one unit binds the series in another, or costs it its digits."""
        size = _order_of(values)
        return replace(self, vague=_VAGUENESS * size) if size else self

    def __add__(self, other: Parts) -> Parts:
        if not isinstance(other, Parts):
            raise TypeError(
                "a part can be added only to another part: give a mean, such as `X @ beta`, to "
                "the family as `obs_intercept=`"
            )
        return Parts(self.blocks + other.blocks)

    def __radd__(self, other: Any) -> Parts:
        return self if isinstance(other, int) and other == 0 else self + other  # for `sum`

    def __repr__(self) -> str:
        return f"Parts({', '.join(self.names)})"

    @property
    def names(self) -> tuple[str, ...]:
        """Of the states. One that comes again gets a number."""
        counts, found = Counter[str](), []
        for name in [name for block in self.blocks for name in block.names]:
            counts[name] += 1
            found.append(name if counts[name] == 1 else f"{name}#{counts[name]}")
        return tuple(found)

    @property
    def has_default_start(self) -> bool:
        return any(block.has_default_start for block in self.blocks)

    @property
    def is_settled(self) -> np.ndarray:
        return np.concatenate([np.arange(len(b.names))[::-1] < b.settled for b in self.blocks])

    def matrix(self, name: str) -> Node:
        """Join the parts' matrices of one name. A vector is a row."""
        size, is_row = len(self.names), name in ("design", "initial_mean")
        places = np.zeros((1 if is_row else size, size), int)
        entries: dict[Number, int] = {0.0: 0}
        offsets = itertools.accumulate([len(block.names) for block in self.blocks], initial=0)
        for block, offset in zip(self.blocks, offsets, strict=False):
            free = len(block.names) - block.settled if block.has_default_start else 0
            for (i, j), x in getattr(block, name).items():
                x = times(x, self.vague**2) if name == "initial_cov" and i < free else x
                places[0 if is_row else offset + i, offset + j] = entries.setdefault(
                    x, len(entries)
                )
        pool = ops.broadcast_together(*[ops.as_float(x) for x in entries])
        return ops.gather(ops.stack(pool, pool[0].ndim), [constant(places)], pool[0].ndim)


def _order_of(values: np.ndarray) -> float:
    """Round the largest size up to a power of ten, so that like data has the same start."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    return 10.0 ** math.ceil(math.log10(largest)) if largest else 0.0


def _plain(x: Node) -> Number:
    return x if (known := scalar_of(x)) is None or x.ndim else float(known)


def _count(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"`{name}` must be a whole number, not {value!r}")
    if not least <= int(value) <= MOST_STATES:
        raise ValueError(f"`{name}` must be from {least} to {MOST_STATES:,}, not {value}")
    return int(value)


def _elements(name: str, value: Any, count: int | None = None, domain: Domain = real) -> list[Node]:
    """Split an argument along its last axis. With a `count`, one number stands for all."""
    x = domain.checked(name, value)
    length = literal(x.shape[-1], f"{name}.shape") if x.ndim else 1
    if count is not None and length not in (1, count):
        raise ValueError(f"the last axis of `{name}` must have length 1 or {count}, not {length}")
    found = [x[..., k] for k in range(_count(f"{name}.shape[-1]", length, 0))] if x.ndim else [x]
    return found * (count if count is not None and length == 1 else 1)


def _diagonal(values: Sequence[Number]) -> Cells:
    return {(k, k): x for k, x in enumerate(values)}


def _row(values: Sequence[Number], row: int = 0) -> dict[tuple[int, int], Number]:
    return {(row, k): x for k, x in enumerate(values)}


def _squares(scales: Sequence[Node]) -> list[Number]:
    return [times(_plain(x), _plain(x)) for x in scales]


def _block(
    names: Sequence[str],
    transition: Cells,
    design: Sequence[Number],
    scales: Sequence[Node],
    initial_mean: Any,
    initial_sigma: Any,
) -> Block:
    """Make a part whose first states get independent shocks with these `scales`."""
    count, sigma = len(names), 1.0 if initial_sigma is None else initial_sigma
    starts = _elements("initial_sigma", sigma, count, nonnegative)
    checked = [(_scales, x if x.ndim else x[None]) for x in scales] + [
        (nonnegative, x) for x in starts
    ]
    return Block(
        names,
        transition,
        _row(design),
        _diagonal(_squares(scales)),
        _row([_plain(x) for x in _elements("initial_mean", initial_mean, count)]),
        _diagonal(_squares(starts)),
        {
            f"{'sigma' if k < len(scales) else 'initial_sigma'} of {name}": item
            for k, (name, item) in enumerate(
                zip([*names[: len(scales)], *names], checked, strict=True)
            )
            if not item[1].is_data
        },
        has_default_start=initial_sigma is None and count > 0,
    )


def level(sigma: Any, *, initial_mean: Any = 0.0, initial_sigma: Any = None) -> Parts:
    """A random walk, whose steps have the deviation `sigma`."""
    with about("level"):
        scales = [nonnegative.checked("sigma", sigma)]
        return Parts(
            (_block(["level"], {(0, 0): 1.0}, [1.0], scales, initial_mean, initial_sigma),)
        )


def trend(
    level_sigma: Any,
    slope_sigma: Any,
    *,
    damping: Any = 1.0,
    initial_mean: Any = 0.0,
    initial_sigma: Any = None,
) -> Parts:
    """A level and its slope, which both take random steps. The slope decays by `damping`."""
    with about("trend"):
        transition = {(0, 0): 1.0, (0, 1): 1.0, (1, 1): _plain(real.checked("damping", damping))}
        scales = [
            nonnegative.checked("level_sigma", level_sigma),
            nonnegative.checked("slope_sigma", slope_sigma),
        ]
        names = ["level", "slope"]
        return Parts((_block(names, transition, [1.0], scales, initial_mean, initial_sigma),))


def _effects(period: int, scale: Node, initial_mean: Any, initial_sigma: Any) -> Block:
    """Keep minus the sum of the effects as one more state, so that a step only turns them round."""
    last = period - 1
    names = ["season", *[f"season_lag{k}" for k in range(1, last)]]
    turn = {((k + 1) % period, k): 1.0 for k in range(period)}
    block = _block(names, turn, [1.0], [scale], initial_mean, initial_sigma)

    def with_sum(diagonal: Cells) -> Cells:
        cells = {**diagonal, (last, last): total(diagonal.values())}
        for (k, _), x in diagonal.items():
            cells[k, last] = cells[last, k] = times(-1.0, x)
        return cells

    return replace(
        block,
        names=[*names, "season_ahead"],
        state_cov=with_sum(block.state_cov),
        initial_mean={
            **block.initial_mean,
            (0, last): times(-1.0, total(block.initial_mean.values())),
        },
        initial_cov=with_sum(block.initial_cov),
    )


def season(
    period: float,
    sigma: Any,
    *,
    harmonics: int | None = None,
    initial_mean: Any = 0.0,
    initial_sigma: Any = None,
) -> Parts:
    """Effects whose sum over any `period` times is normal around 0, with the deviation `sigma`.

    With `harmonics` it is so many waves, whose coefficients take steps of that deviation. The
    period then need not be whole.
    """
    with about("season"):
        scale = nonnegative.checked("sigma", sigma)
        if not isinstance(period, numbers.Real):
            raise TypeError(f"`period` must be a number, not {period!r}")
        if harmonics is None and not isinstance(period, numbers.Integral):
            raise TypeError(f"give `harmonics`, or a whole number as the `period`, not {period}")
        if harmonics is None:
            return Parts(
                (_effects(_count("period", period, 2), scale, initial_mean, initial_sigma),)
            )
        if not 2 * _count("harmonics", harmonics, 1) <= period < math.inf:
            raise ValueError(
                f"{harmonics} harmonics need a finite `period` of {2 * harmonics} or more"
            )
        names, transition, design = [], {}, []
        for k in range(1, harmonics + 1):
            at, angle = len(names), 2 * math.pi * k / period
            names, design = [*names, f"season{k}"], [*design, 1.0]
            transition[at, at] = math.cos(angle)
            if 2 * k < period:  # The fastest wave has no sine.
                names, design = [*names, f"season{k}_quadrature"], [*design, 0.0]
                transition[at, at + 1], transition[at + 1, at] = math.sin(angle), -math.sin(angle)
                transition[at + 1, at + 1] = math.cos(angle)
        scales = [scale] * len(names)
        return Parts((_block(names, transition, design, scales, initial_mean, initial_sigma),))


def regression(
    predictors: Any, sigma: Any = 0.0, *, initial_mean: Any = 0.0, initial_sigma: Any = None
) -> Parts:
    """Coefficients of `predictors`, of shape (..., time, columns), that take steps of `sigma`."""
    with about("regression"):
        if (x := as_tensor(predictors)).ndim < 2:
            raise ValueError("`predictors` needs an axis of times, and then one of columns")
        design = _elements("predictors", x)
        count = _count("predictors.shape[-1]", len(design), 1)
        names, scales = (
            [f"beta_{k}" for k in getattr(predictors, "columns", range(count))],
            _elements("sigma", sigma, count, nonnegative),
        )
        transition = _diagonal([1.0] * count)
        block = _block(names, transition, design, scales, initial_mean, initial_sigma)
        if initial_sigma is None and (known := known_value(x)) is not None:
            sizes = [_order_of(column) or 1.0 for column in np.moveaxis(known, -1, 0)]
            block = replace(block, initial_cov=_diagonal([size**-2 for size in sizes]))
        return Parts((block,))


def ar_from_partial(partial: Any) -> Node:
    """Return the coefficients with these partial autocorrelations, along the last axis.

    Values between -1 and 1 give each stationary autoregression once.
    """
    ar: list[Node] = []
    for last in _elements("partial", partial):
        ar = [*[a - last * b for a, b in zip(ar, ar[::-1], strict=True)], last]
    return ops.stack(ar, ar[0].ndim) if ar else as_tensor(partial)


def _autocovariances(ar: Sequence[Number], count: int) -> tuple[list[Number], Node]:
    """Run Levinson's recursion down and up again. Tell too whether the process is stationary."""
    orders, conditions = [list(ar)], []
    variance: Number = 1.0
    while orders[0]:
        *rest, last = orders[0]
        conditions.append(ops.absolute(last) < 1)
        growth = 1.0 / ((1.0 - ops.as_float(last)) * (1.0 + last))
        variance = times(variance, growth)
        lower = [total([a, times(last, b)]) for a, b in zip(rest, rest[::-1], strict=True)]
        orders.insert(0, [times(x, growth) for x in lower])
    found = [variance]
    for lag in range(1, count):
        own = orders[min(lag, len(ar))]
        found.append(dot(own, found[::-1][: len(own)]))
    return found, all_of(conditions)


def _stationary_cov(ar: Sequence[Number], loads: Sequence[Number]) -> tuple[Cells, Node]:
    """Solve Lyapunov's equation for the states of an ARMA process with unit shocks."""
    size = len(loads)
    pure, is_stationary = _autocovariances(ar, 2 * size)
    overlaps = [dot(loads[k:], loads[: size - k]) for k in range(size)]
    shifts = range(1 - size, size)
    weights = [overlaps[abs(k)] for k in shifts]
    lagged = [dot(weights, [pure[abs(lag + k)] for k in shifts]) for lag in range(size + 1)]
    ar, impulses = [*ar, *[0.0] * (size - len(ar))], list[Number]()
    for k, load in enumerate(loads):
        impulses.append(total([load, dot(ar[:k], impulses[::-1])]))
    top = [
        total([dot(ar[j:], lagged[1 : 1 + size - j]), dot(loads[j:], impulses[: size - j])])
        for j in range(size)
    ] + [0.0]
    cov: dict[tuple[int, int], Number] = {}
    for i in reversed(range(size)):
        for j in range(i, size):
            through = total([times(ar[j], top[0]), top[j + 1]])
            own = dot([ar[i], ar[j], loads[i]], [through, top[i + 1], loads[j]])
            cov[i, j] = cov[j, i] = total([own, cov.get((i + 1, j + 1), 0.0)])
    return cov, is_stationary


def _first_time(x: Number) -> Number:
    return x if isinstance(x, float) or not x.ndim else x[..., 0]


def arma(
    ar: Any = (),
    ma: Any = (),
    sigma: Any = 1.0,
    *,
    differences: int = 0,
    initial_mean: Any = 0.0,
    initial_sigma: Any = None,
) -> Parts:
    """An ARMA process that starts from its stationary distribution. Lags are along the last axis.

    With `differences` it is summed so many times, and `initial_*` is for the start of those sums.
    """
    with about("arma"):
        scale, sums = nonnegative.checked("sigma", sigma), _count("differences", differences, 0)
        slopes = [_plain(x) for x in _elements("ar", ar)]
        loads = [1.0, *[_plain(x) for x in _elements("ma", ma)]]
        size, (variance,) = max(len(slopes), len(loads)), _squares([scale])
        loads += [0.0] * (size - len(loads))
        start, is_stationary = _stationary_cov(
            [*map(_first_time, slopes)], [*map(_first_time, loads)]
        )
        checked = {"sigma of arma": (_scales, scale if scale.ndim else scale[None])}
        if (holds := known_value(is_stationary)) is not None and not holds.all():
            raise ValueError(f"`ar` must be stationary, which fails{first_failure(holds)}")
        if not is_stationary.is_data:
            checked["ar"] = stationary, ops.as_float(is_stationary)
        cumulative = {(i, j): 1.0 for i in range(sums) for j in range(i, sums + 1)}
        names = [f"arma_sum{k}" for k in range(sums, 0, -1)]
        block = _block(names, cumulative, [1.0] * (sums + 1), [], initial_mean, initial_sigma)

        def behind(cells: Cells) -> dict[tuple[int, int], Number]:
            return {(sums + i, sums + j): x for (i, j), x in cells.items()}

        companion = {(k, 0): x for k, x in enumerate(slopes)} | {
            (k - 1, k): 1.0 for k in range(1, size)
        }
        pairs = itertools.product(range(size), repeat=2)
        shocks = {
            (i, j): times(times(loads[min(i, j)], loads[max(i, j)]), variance) for i, j in pairs
        }
        start = {place: times(x, _first_time(variance)) for place, x in start.items()}
        block = replace(
            block,
            names=[*names, "arma", *[f"arma_ahead{k}" for k in range(1, size)]],
            transition=cumulative | behind(companion),
            state_cov=behind(shocks),
            initial_cov={**block.initial_cov, **behind(start)},
            checked={**block.checked, **checked},
            settled=size,
        )
        return Parts((block,))
