"""Arguments of the wrong kind that depend on unknowns, and so cannot be refused on their line."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ppl.definition.entries import Entry, Random
from ppl.distributions.domains import SUM_TOLERANCE, first_failure, simplex
from ppl.distributions.multivariate import matrices
from ppl.errors import about
from ppl.lowering.debugging import members
from ppl.lowering.points import Values
from ppl.lowering.terms import Lowered
from ppl_core.graph.evaluate import Evaluator
from ppl_core.graph.node import FLOAT, Node
from ppl_core.graph.walk import is_data, toposort, variables_of

_PROBES = 3
_PROBE_DISTANCE = 0.5


class _Argument(NamedTuple):
    entry: Entry
    subject: str
    require: Callable[[str, np.ndarray], None]
    is_matrix: bool = False


def _require_sum(subject: str, weights: np.ndarray) -> None:
    totals = weights.sum(axis=-1)
    if not (holds := ~(np.abs(totals - 1) > SUM_TOLERANCE)).all():
        raise ValueError(
            f"{subject} must be {simplex.description}, but the sum is "
            f"{first_failure(holds, totals)}: give it a `Dirichlet` prior, or divide it by its sum"
        )


def _require_whole(subject: str, array: np.ndarray) -> None:
    if not (holds := ~(array > np.floor(array))).all():
        raise ValueError(
            f"{subject} must be a whole number, not {first_failure(holds, array)}: give it a "
            "discrete prior"
        )


def _arguments(entry: Entry) -> Iterator[tuple[Node, _Argument]]:
    for member in members(entry.distribution) if isinstance(entry, Random) else ():
        conditions = set(member.conditions(**member.params).values())
        for name, x in member.params.items():
            domain, subject = member.parameters[name], f"`{name}`"
            if isinstance(domain, matrices.Square):
                yield x, _Argument(entry, subject, domain.require_kind, is_matrix=True)
            elif domain.integer and x.dtype == FLOAT:
                yield x, _Argument(entry, subject, _require_whole)
            elif domain is simplex or (conditions and x.ndim and simplex.contains(x) in conditions):
                yield x, _Argument(entry, subject, _require_sum)


class ArgumentCheck:
    """Checks what a density takes on trust, or could meet only on a set of no volume.

    That is a matrix's symmetry or shape, the sum of weights, and that a count is whole.
    """

    def __init__(self, lowered: Lowered, names: Sequence[str]) -> None:
        found: dict[tuple[Node, object], _Argument] = {}
        seen: set[Node] = set()
        for name in names:
            entry = lowered.entries[name]
            for x, argument in _arguments(entry):
                found.setdefault((lowered.rewrite(x), argument.require), argument)
            # `ppl.logp` leaves no distribution in a potential or a custom density, only marks.
            order = toposort([lowered.terms[name]], lambda x: is_data(x) or x in seen)
            seen.update(order)
            for x in order:
                if isinstance(x.attr, matrices.Mark) and not x.loops:
                    domain = x.attr.domain
                    argument = _Argument(entry, domain.noun, domain.require_kind, is_matrix=True)
                    found.setdefault((x.inputs[0], domain.require_kind), argument)
        known = set(lowered.values.values())
        checked = [
            (x, argument)
            for (x, _), argument in found.items()
            if x.varies and known.issuperset(variables_of([x]))
        ]
        self._arguments = [argument for _, argument in checked]
        self.has_matrices = any(argument.is_matrix for argument in self._arguments)
        self._names = list(lowered.values)
        self._evaluate = Evaluator([x for x, _ in checked], list(lowered.values.values()))

    def _errors(self, values: Values) -> Iterator[ValueError | None]:
        arrays = self._evaluate(*[values[name] for name in self._names])
        for argument, array in zip(self._arguments, arrays, strict=True):
            try:
                with about(argument.entry.name, argument.entry.origin), np.errstate(all="ignore"):
                    argument.require(argument.subject, array)
            except ValueError as error:
                yield error
            else:
                yield None

    def near(self, start: Values) -> None:
        """Raise for an argument that is wrong all around a start, which itself may hide that.

        A factor is diagonal there, and two probabilities are a half each.
        """
        if not self._arguments:
            return
        rng = np.random.default_rng(0)

        def probe() -> Values:
            return {
                name: x + _PROBE_DISTANCE * rng.uniform(-1, 1, x.shape) if x.dtype == FLOAT else x
                for name, x in start.items()
            }

        suspects = list(self._errors(probe()))
        for _ in range(_PROBES - 1):
            if any(suspects):
                suspects = [a and b for a, b in zip(suspects, self._errors(probe()), strict=True)]
        for error in filter(None, suspects):
            raise error

    def at(self, draws: Iterable[Values]) -> None:
        """Raise for a matrix that is wrong at some draw. The density has seen to the others."""
        if not self.has_matrices:
            return
        for values in draws:
            for argument, error in zip(self._arguments, self._errors(values), strict=True):
                if error and argument.is_matrix:
                    raise error
