"""Marginalizing discrete unknowns, and drawing them afterwards.

Sites that meet in an element of a factor belong to one cluster: a row's label, or two change
points. Clusters are independent given everything else, so all of them go through their joint
states together, and state k of every cluster is evaluated at once.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ppl.discrete.dependence import Links, Whole
from ppl.discrete.sites import Unknown
from ppl.discrete.thresholds import Threshold, threshold_of
from ppl_core import ops
from ppl_core.graph.extents import has_literal_shape
from ppl_core.graph.node import INT, Node, constant
from ppl_core.graph.walk import is_data, substitute, toposort
from ppl_core.ops.cumulative import cumulative_sum
from ppl_core.ops.reduction import MATMUL
from ppl_core.transforms.vectorize import vectorize

FEW_STATES = 32
"""So many joint states of a cluster are summed whatever the size of the data."""
MOST_STATES = 2**14
MOST_OPERATIONS = 2**18
"""More are summed if all of them together take no more than this to evaluate."""
_ALLOWANCE_FOR_ONE_SITE = 8
"""A lone number, such as a change point, has the most to gain: steps would miss its modes."""
_LOG_NOTHING = -1e5

Reach = Mapping[Node, Links | Whole]
"""An unknown's links, for each factor that depends on it."""


def _starts(sizes: Sequence[int]) -> list[int]:
    return [0, *np.cumsum(sizes).tolist()]


def _pairs(links: Links | Whole, rows: int, sites: int) -> tuple[np.ndarray, np.ndarray]:
    """List enough (row, site) pairs to connect all that the links connect."""
    if isinstance(links, Whole):
        return np.r_[:rows, np.zeros(sites, int)], np.r_[np.zeros(rows, int), :sites]
    found = links.tocoo()
    return found.row.astype(int), found.col.astype(int)


def _squeezed(array: np.ndarray) -> np.ndarray:
    """Cut to length 1 the axes along which nothing changes."""
    for axis in range(array.ndim):
        first = array.take([0], axis)
        if (array == first).all():
            array = first
    return array


def _operations(factors: Sequence[Node], leaves: set[Node]) -> float:
    """Estimate the work that has to be done again for other values of `leaves`."""
    total, reached = 0.0, set(leaves)
    for node in toposort(factors, is_data):
        if reached.isdisjoint(node.inputs):
            continue
        reached.add(node)
        if node.loops or not has_literal_shape(node):
            return np.inf
        if isinstance(node.op, ops.Call) and node.static_size:
            total += node.op.site(node).cost
        total += node.static_size * (node.inputs[0].static_shape[-1] if node.op is MATMUL else 1)
    return total


class Block:
    """Unknowns that share factors, with the clusters into which their sites fall."""

    def __init__(self, reaches: Mapping[Unknown, Reach]) -> None:
        self.unknowns = list(reaches)
        self.factors = list(dict.fromkeys(x for reach in reaches.values() for x in reach))
        arrays = [*[u.leaf for u in self.unknowns], *self.factors]
        starts = _starts([x.static_size for x in arrays])
        first_row = dict(zip(self.factors, starts[len(self.unknowns) :], strict=False))
        ends: list[tuple[np.ndarray, np.ndarray]] = []
        for unknown, first_site in zip(self.unknowns, starts, strict=False):
            for factor, links in reaches[unknown].items():
                rows, sites = _pairs(links, factor.static_size, unknown.leaf.static_size)
                ends.append((rows + first_row[factor], sites + first_site))
        rows, sites = (np.concatenate(part) for part in zip(*ends, strict=True))
        graph = sparse.coo_array((np.ones(len(rows), bool), (rows, sites)), (starts[-1],) * 2)
        total, parts = connected_components(graph, directed=False)

        site_count = starts[len(self.unknowns)]
        found, first = np.unique(parts[:site_count], return_index=True)
        numbers = np.full(total, -1)
        numbers[found[np.argsort(first)]] = np.arange(len(found))
        self._cluster_count = len(found)
        clusters = np.split(numbers[parts], starts[1:-1])
        shaped = [c.reshape(x.static_shape) for c, x in zip(clusters, arrays, strict=True)]
        self._of_sites = shaped[: len(self.unknowns)]
        self._of_rows = dict(zip(self.factors, shaped[len(self.unknowns) :], strict=True))
        """The cluster of each element of a factor, or -1."""

        self._site_clusters = numbers[parts[:site_count]]
        self._site_counts = np.concatenate([u.counts.reshape(-1) for u in self.unknowns])
        bits = np.bincount(self._site_clusters, np.log2(self._site_counts))
        self._states = np.rint(np.exp2(np.minimum(bits, 40))).astype(int)
        self._most_states = int(self._states.max())

    @property
    def is_affordable(self) -> bool:
        if not FEW_STATES < self._most_states <= MOST_STATES:
            return self._most_states <= FEW_STATES
        plain = [x for x in self.factors if x not in self._thresholds]
        work = _operations(plain, {u.leaf for u in self.unknowns})
        allowance = _ALLOWANCE_FOR_ONE_SITE if len(self._site_counts) == 1 else 1
        return self._most_states * work <= allowance * MOST_OPERATIONS

    @functools.cached_property
    def _thresholds(self) -> dict[Node, Threshold]:
        if self._cluster_count > 1:
            return {}
        leaves = {u.leaf for u in self.unknowns}
        found = {x: threshold_of(x, leaves) for x in self.factors if not self._of_rows[x].any()}
        return {x: threshold for x, threshold in found.items() if threshold}

    @property
    def noise_size(self) -> int:
        return self._cluster_count

    @functools.cached_property
    def _strides(self) -> list[np.ndarray]:
        """A cluster's state is a number whose digits are its sites; these are their places."""
        order = np.argsort(self._site_clusters, kind="stable")
        clusters, counts = self._site_clusters[order], self._site_counts[order].astype(int)
        ranks = np.arange(len(order)) - np.searchsorted(clusters, clusters)
        in_order = np.ones(len(order), int)
        for rank in range(1, ranks.max() + 1):
            here = np.flatnonzero(ranks == rank)
            in_order[here] = in_order[here - 1] * counts[here - 1]
        strides = np.empty_like(in_order)
        strides[order] = in_order
        parts = np.split(strides, _starts([u.leaf.static_size for u in self.unknowns])[1:-1])
        return [x.reshape(u.lower.shape) for x, u in zip(parts, self.unknowns, strict=True)]

    def _values(self, states: Sequence[Node]) -> dict[Node, Node]:
        """Read the digits of `states`, which hold for each unknown the states of its sites."""
        values = {}
        for unknown, state, strides in zip(self.unknowns, states, self._strides, strict=True):
            lower, counts, places = (
                constant(_squeezed(x.astype(int))) for x in (unknown.lower, unknown.counts, strides)
            )
            values[unknown.leaf] = lower + ops.mod(ops.floor_divide(state, places), counts)
        return values

    def _by_cluster(self, stack: Node, clusters: np.ndarray) -> Node:
        """Add up a factor's elements, which `stack` holds for each state, cluster by cluster."""
        clusters = _squeezed(clusters)
        same = [axis + 1 for axis, n in enumerate(clusters.shape) if n == 1]
        stack = ops.reshape(ops.sum(stack, same), (self._most_states, clusters.size))
        clusters = clusters.reshape(-1)
        rows = np.flatnonzero(clusters >= 0)
        rows = rows[np.argsort(clusters[rows], kind="stable")]
        sizes = np.bincount(clusters[rows], minlength=self._cluster_count)
        if (sizes != sizes[0]).any():
            stack = ops.gather(stack, [constant(rows)], 1)
            return ops.scatter(stack, [constant(clusters[rows])], [self._cluster_count], 1)
        if not np.array_equal(rows, np.arange(len(clusters))):
            stack = ops.gather(stack, [constant(rows)], 1)
        shape = self._most_states, self._cluster_count, int(sizes[0])
        return (
            ops.sum(ops.reshape(stack, shape), [2])
            if sizes[0] > 1
            else ops.reshape(stack, shape[:2])
        )

    @functools.cached_property
    def _stacks(self) -> dict[Node, Node]:
        """Each unknown's values in all the states."""
        count = self._most_states
        states = [ops.insert_axes(ops.arange(count), 1, u.leaf.ndim) for u in self.unknowns]
        return {
            leaf: ops.broadcast_to(value, (count, *leaf.shape))
            for leaf, value in self._values(states).items()
        }

    def log_weights(self, factors: Sequence[Node]) -> Node:
        """Return the log density of each state of each cluster. `factors` may repeat its own."""
        count, stacks = self._most_states, self._stacks
        plain = [x for x in factors if x not in self._thresholds]
        pairs = zip(vectorize(plain, stacks, count), plain, strict=True)
        parts = [self._by_cluster(stack, self._of_rows[x]) for stack, x in pairs]
        for threshold in filter(None, map(self._thresholds.get, factors)):
            parts.append(ops.insert_axes(threshold.totals(stacks, count), 1))
        total = functools.reduce(ops.add, parts)
        possible = ops.less(-np.inf, total)  # which a NaN is not, as for the sampler
        if (self._states < count).any():
            possible = possible & constant(np.arange(count)[:, None] < self._states)
        return ops.where(possible, total, -np.inf)

    def reaches(self, factor: Node) -> np.ndarray:
        """Say which elements of a factor depend on a site."""
        return np.asarray(self._of_rows[factor] >= 0)

    def left_out(self, factor: Node, others: Sequence[Node]) -> Node:
        """Average each element of a factor over the states, as all other elements weigh those."""
        clusters = self._of_rows[factor]
        index = [constant(np.maximum(clusters, 0))]
        (stack,) = vectorize([factor], self._stacks, self._most_states)
        stack = ops.where(ops.less(-np.inf, stack), stack, -np.inf)
        weights = ops.gather(self.log_weights(others), index, 1)
        if np.bincount(clusters[clusters >= 0]).max() > 1:
            # With a floor, an element can be taken out of its cluster's sum again.
            relative = stack - ops.max(stack, [0])
            relative = ops.where(ops.less(_LOG_NOTHING, relative), relative, _LOG_NOTHING)
            totals = ops.gather(self._by_cluster(relative, clusters), index, 1)
            weights = weights + (totals - relative)
        weights = weights - ops.max(weights, [0])
        return ops.logsumexp(weights + stack, [0]) - ops.logsumexp(weights, [0])

    def untouched(self, factors: Sequence[Node]) -> list[Node]:
        """Return the elements of factors that depend on no site, with zero in the others."""
        anything = {u.leaf: constant(u.lower.astype(int)) for u in self.unknowns}
        mixed = [x for x in factors if (self._of_rows[x] < 0).any()]
        return [
            ops.where(constant(self._of_rows[x] < 0), settled, 0.0)
            for x, settled in zip(mixed, substitute(mixed, anything), strict=True)
        ]

    def draws(self, log_weights: Node, noise: Node) -> dict[Node, Node]:
        """Turn a uniform number for each cluster into a value for each unknown."""
        running = cumulative_sum(ops.exp(log_weights - ops.max(log_weights, [0])), 0)
        threshold = noise * ops.take_at(running, self._most_states - 1)
        state = ops.cast(ops.sum(ops.less(running, threshold), [0]), INT)
        return self._values([ops.gather(state, [constant(x)]) for x in self._of_sites])


def choose_blocks(reaches: Mapping[Unknown, Reach]) -> list[Block]:
    """Take each unknown that is still affordable beside those before it, the largest first."""
    blocks: list[Block] = []
    for unknown in sorted(reaches, key=lambda u: -u.leaf.static_size):
        if unknown.counts.max() > MOST_STATES:
            continue
        met = [block for block in blocks if not reaches[unknown].keys().isdisjoint(block.factors)]
        members = [*[u for block in met for u in block.unknowns], unknown]
        joined = Block({u: reaches[u] for u in members})
        if joined.is_affordable and can_stack(joined):
            blocks = [*[block for block in blocks if block not in met], joined]
    return blocks


def can_stack(block: Block) -> bool:
    try:
        block.log_weights(block.factors)
    except NotImplementedError:  # a Python function, say, takes one case at a time
        return False
    return True
