"""The log density of held-out rows under each draw, given the rows that a refit kept."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.distributions.forward import ForwardSampler
from ppl.errors import about
from ppl.model.core import Model
from ppl.prediction.chunks import CHUNK_ELEMENTS, run_in_chunks
from ppl.results.memory import check_memory
from ppl.sampling.replay import OverDraws, Stacks, on_own_scales
from ppl.validation.folds import Fold
from ppl.validation.refits import Refits
from ppl.validation.rows import Rows, Table
from ppl_core import ops, rewrite
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import INT, Node, constant
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import is_data, substitute, toposort, variables_of
from ppl_core.ops.axes import LABEL
from ppl_core.ops.linalg import CHOLESKY, SOLVE, SOLVE_LOWER
from ppl_core.ops.shape import BROADCAST
from ppl_core.rewrite.lanes import lane_axis
from ppl_core.staging.rowwise import RowGraph


class Scores(NamedTuple):
    each: np.ndarray
    """Shaped (draw, row), or (draw, 1) for a forecast."""
    together: np.ndarray
    """Of all the rows that are scored."""


def _at(term: Node, indices: Sequence[Node]) -> Node:
    """Return `term[indices]`, in a form that computes as few other elements as it can."""

    def is_leaf(x: Node) -> bool:
        is_elementwise = isinstance(x.op, ops.Elementwise) or x.op in (BROADCAST, LABEL)
        return x.is_data or not x.shape or not is_elementwise

    def picked(x: Node) -> Node:
        if not x.shape:
            return x
        own = [i if n != 1 else 0 * i for i, n in zip(indices[-x.ndim :], x.shape, strict=True)]
        has_rows = x.ndim == 1 and lane_axis(x.static_shape) == 0 and not x.is_data
        if has_rows and (graph := RowGraph.under([x])) is not None:
            return graph.with_columns(own[0].shape[0], lambda y, k: ops.gather(y, own, k))[x]  # type: ignore[arg-type]
        return ops.gather(x, own)

    new: dict[Node, Node] = {}
    for x in toposort([term], is_leaf):
        if is_leaf(x):
            new[x] = picked(x)
        else:
            inputs = [new[y] for y in x.inputs]
            new[x] = inputs[0] if x.op in (BROADCAST, LABEL) else x.with_inputs(inputs)
    return ops.broadcast_to(new[term], indices[0].shape)


class _OfVariable:
    def __init__(self, rows: Rows, term: Node) -> None:
        (term,) = rewrite.simplify([term if term.shape else term[None]])
        self.term, self.leaves, self._name = term, variables_of([term]), rows.name
        nodes = toposort([term], is_data)
        calls = {x.op for x in nodes if isinstance(x.op, ops.Call) and not x.is_data}
        self._whole = None
        if calls - {CHOLESKY, SOLVE, SOLVE_LOWER} or any(x.loops for x in nodes):
            self._whole = ForwardSampler([term], lambda _: True)
            return
        data = [x for x in nodes if x.is_data and x.inputs]
        (term,) = substitute([term], dict(zip(data, map(constant, evaluate(data)), strict=True)))
        length = variable(None, (), INT)
        indices = [variable(None, (length,), INT) for _ in term.shape]
        picked = _at(term, indices)
        self._some = OverDraws([picked], indices)
        fixed = [x for x in toposort([picked], is_data) if length not in x.shape and not x.is_data]
        self._width = max([1, *[x.static_size for x in fixed if x not in self.leaves]])

    def fill(self, scores: np.ndarray, draws: Stacks, rows: np.ndarray) -> None:
        own = {x.name: draws.get(str(x.name)) for x in self.leaves}
        for x in self.leaves:
            if (stack := own[x.name]) is None or stack.shape[1:] != x.static_shape:
                raise NotImplementedError(
                    f"the rows of {self._name!r} depend on {x.name!r}, which leaving out rows "
                    "changes: name one variable to leave out, in `var_name=`"
                )
        if self._whole is not None:
            given = {x.attr: draws[str(x.name)] for x in self.leaves}
            whole = run_in_chunks(self._whole, [self._name], given, len(scores))[self._name]
            scores[:] = whole.reshape(len(scores), -1)[:, rows]
            return
        indices = np.unravel_index(rows, self.term.static_shape)
        step = max(CHUNK_ELEMENTS // max(len(rows), self._width), 1)
        for first in range(0, len(scores), step):
            some = {name: x[first : first + step] for name, x in draws.items()}
            scores[first : first + step] = self._some(some, *indices)[0]


class ByRows:
    """For rows that are independent given the draws."""

    def __init__(self, model: Model, table: Table) -> None:
        self._table, self.rewrite = table, on_own_scales(list(model.entries.values()))
        self._variables = []
        for rows in table.variables:
            with about(rows.name, rows.entry.origin):
                self._variables.append(_OfVariable(rows, self.rewrite(rows.scores)))
        self.terms = [x.term for x in self._variables]
        self.names = [str(x.name) for x in variables_of(self.terms)]
        """Of the free variables whose draws it needs."""

    def __call__(self, draws: Stacks, fold: Fold) -> Scores:
        is_scored, first = fold.is_scored, 0
        count, width = len(next(iter(draws.values()))), int(is_scored.sum())
        check_memory({"a fold's scores": (2 * width,)}, count, "Take more folds, or fewer draws.")
        scores = np.empty((count, width))
        for own, (_, flags) in zip(self._variables, self._table.split(is_scored), strict=True):
            if len(rows := np.flatnonzero(flags)):
                own.fill(scores[:, first : first + len(rows)], draws, rows)
                first += len(rows)
        together = scores @ np.ones(width)
        return Scores(together[:, None] if fold.hides_later else scores, together)


class ByDensity:
    """What a row adds to the sampler's density. So whatever that sums out is summed out here."""

    def __init__(self, refits: Refits) -> None:
        self._masks, self.replay = refits.masks, refits.shared.replay
        self.names = self.replay.names
        self.cores: int | None = None

    def _logps(self, draws: Stacks, held: Sequence[np.ndarray]) -> np.ndarray:
        cases = [self._masks(is_held) for is_held in held]
        return self.replay.logps(self.replay.points(draws), cases, cores=self.cores)

    def __call__(self, draws: Stacks, fold: Fold) -> Scores:
        is_held, rows = fold.is_held, np.flatnonzero(fold.is_scored)
        alone = rows[:0] if fold.hides_later or len(rows) == 1 else rows
        held = [is_held & (np.arange(len(is_held)) != i) for i in alone]
        logps = self._logps(draws, [is_held, is_held & ~fold.is_scored, *held])
        gains = logps[1:] - logps[0]
        return Scores((gains[1:] if held else gains).T, gains[0])

    def given_the_rest(self, draws: Stacks, count: int) -> np.ndarray:
        """Return the log density of each of `count` rows, given all others."""
        logps = self._logps(draws, [np.arange(count) == i for i in range(-1, count)])
        return (logps[0] - logps[1:]).T
