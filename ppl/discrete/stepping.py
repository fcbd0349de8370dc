"""Gibbs and Metropolis steps for one discrete unknown, as a graph.

Sites that share no element of any factor have the same colour. In one round every site of one
colour gets a proposal, and is judged by the change in the elements that it touches.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from ppl.discrete.dependence import Links, Whole, dependence
from ppl.discrete.sites import Unknown
from ppl_core import ops
from ppl_core.graph.evaluate import Evaluator
from ppl_core.graph.node import INT, Node, constant
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import substitute

_FEW_VALUES = 8
"""With no more than these, every proposal is any other value. With more, some are nearby."""
_SWEEPS = 3
"""Proposals for each site between two transitions. One is enough for a Gibbs step."""
_WANTED_ACCEPTANCE = 0.35
_LARGEST_VALUE = 2.0**53
_MOST_LINKS_SEEN = 2**25


def colours_of(links: Sequence[Links | Whole], size: int) -> np.ndarray:
    """Colour sites greedily, so that no row is linked to two of one colour."""
    if any(isinstance(x, Whole) for x in links):
        return np.arange(size)
    rows = sparse.vstack(links, format="csr")
    rows = rows[np.flatnonzero(np.diff(rows.indptr) > 1)]
    if np.square(np.diff(rows.indptr), dtype=float).sum() > _MOST_LINKS_SEEN:
        return np.arange(size)
    neighbours = sparse.csr_array(rows.T @ rows)
    colours = np.where(np.diff(neighbours.indptr) > 0, -1, 0)
    for site in np.flatnonzero(colours).tolist():
        near = neighbours.indices[neighbours.indptr[site] : neighbours.indptr[site + 1]]
        taken = set(colours[near].tolist())
        colours[site] = next(colour for colour in range(size) if colour not in taken)
    return colours


def _flat(x: Node) -> Node:
    return ops.reshape(x, (x.static_size,))


def _per_site(rows: Node, links: Links | Whole) -> Node:
    """Add up, for each site, the elements that are linked to it."""
    if isinstance(links, Whole):
        return ops.sum(rows)
    found, size = links.tocoo(), links.shape[1]
    if np.array_equal(found.row, np.arange(size)) and np.array_equal(found.col, found.row):
        return ops.slice_axis(_flat(rows), 0, 0, size)
    return ops.scatter(
        ops.gather(_flat(rows), [constant(found.row)]), [constant(found.col)], [size]
    )


class Step:
    """From the inputs, `noise`, `round` and `gain` to new values of the unknown and its `reach`."""

    def __init__(self, unknown: Unknown, factors: Sequence[Node]) -> None:
        self.unknown = unknown
        size = unknown.leaf.static_size
        self._links = dependence(factors, unknown.leaf)
        self._factors = [x for x in factors if x in self._links]
        self._colours = colours_of(list(self._links.values()), size)
        self._colour_count = int(self._colours.max()) + 1
        self._counts = unknown.counts.reshape(-1)
        self.is_gibbs = bool((self._counts <= 2).all())
        self.rounds = self._colour_count * (1 if self.is_gibbs else _SWEEPS)
        self.reach = variable(None, (size,))
        """For each site, the log of the mean length of a nearby proposal. Warm-up tunes it."""
        self.extras = [variable(None, (3, size)), variable(None, (), INT), variable(None, ())]

    def possible_start(self, values: Mapping[Node, np.ndarray]) -> np.ndarray:
        """Move the sites that the data rule out, such as a population below a count made of it."""
        unknown, evaluate = self.unknown, Evaluator(list(self._links), list(values))

        def is_ruled_out(own: np.ndarray) -> np.ndarray:
            found = np.zeros(own.size, bool)
            arrays = evaluate(*{**values, unknown.leaf: own}.values())
            for array, links in zip(arrays, self._links.values(), strict=True):
                rows = ~(array.reshape(-1) > -np.inf)
                found |= rows.any() if isinstance(links, Whole) else links.T @ rows
            return found.reshape(own.shape)

        start = values[unknown.leaf]
        lost = is_ruled_out(start)
        for offset in [sign * 2**power for power in range(32) for sign in (1, -1)]:
            if not lost.any():
                break
            moved = np.clip(start + offset, unknown.lower, unknown.upper).astype(int)
            try:
                found = lost & ~is_ruled_out(np.where(lost, moved, start))
            except IndexError:
                continue
            start, lost = np.where(found, moved, start), lost & ~found
        return start

    def _proposal(self, value: Node, kind: Node, amount: Node) -> tuple[Node, Node]:
        """Return a symmetric proposal, and whether it is of the nearby kind."""
        counts, is_bounded = self._counts, self._counts < _LARGEST_VALUE
        share_nearby = np.where(counts <= _FEW_VALUES, 0.0, np.where(is_bounded, 0.7, 1.0))
        is_nearby = ops.less(kind, constant(share_nearby))

        signed = 2 * amount - 1
        length = ops.ceil(-ops.log(ops.absolute(signed)) * ops.exp(self.reach))
        nearby = value + ops.sign(signed) * length

        first = constant(np.where(is_bounded, self.unknown.lower.reshape(-1), 0))
        other = first + ops.floor(amount * constant(np.where(is_bounded, counts - 1, 0)))
        other = other + ops.less_equal(value, other)
        return ops.where(is_nearby, nearby, other), is_nearby

    def outputs(self) -> list[Node]:
        leaf, (noise, round_number, gain) = self.unknown.leaf, self.extras
        kind, amount, verdict = (ops.take_at(noise, k) for k in range(3))
        value = _flat(leaf)
        is_active = ops.equal(constant(self._colours), ops.mod(round_number, self._colour_count))
        wished, is_nearby = self._proposal(ops.as_float(value), kind, amount)
        lower = constant(np.maximum(self.unknown.lower.reshape(-1), -_LARGEST_VALUE))
        upper = constant(np.minimum(self.unknown.upper.reshape(-1), _LARGEST_VALUE))
        is_tried = is_active & ops.less_equal(lower, wished) & ops.less_equal(wished, upper)
        proposal = ops.cast(ops.where(is_tried, wished, ops.as_float(value)), INT)

        after = substitute(self._factors, {leaf: ops.reshape(proposal, leaf.shape)})
        change = ops.zeros(value.shape)
        for old, new in zip(self._factors, after, strict=True):
            change = change + _per_site(new - old, self._links[old])
        # Barker's rule is a Gibbs step for two values. Metropolis's would flip such sites in
        # lockstep wherever both values are equally likely.
        bar = ops.log(verdict) - ops.where(constant(self._counts <= 2), ops.log1p(-verdict), 0.0)
        is_accepted = is_tried & ops.less(bar, change)

        surprise = ops.where(
            is_active & is_nearby, ops.as_float(is_accepted) - _WANTED_ACCEPTANCE, 0
        )
        reach = ops.minimum(ops.maximum(self.reach + gain * surprise, -0.5), 35.0)
        return [ops.reshape(ops.where(is_accepted, proposal, value), leaf.shape), reach]
