"""Latents that share normal terms, laid out as tables for a filter.

A thread is one series, or one independent element. Threads that meet in a row of a term form a
cluster, in which each is a channel. Clusters are independent, so one filter runs on all at once.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppl.latents.affine import Part, Unsuitable, numbered, parts_in
from ppl.latents.kalman import ONE, ZERO, Channel, Filter, Reading
from ppl.latents.noise import Noise
from ppl.latents.processes import Process
from ppl_core import ops
from ppl_core.graph.node import Node, constant
from ppl_core.graph.walk import substitute
from ppl_core.ops.shape import BROADCAST

MAX_STATE = 6
"""Numbers in the state of a filter, whose code grows as their cube."""
MAX_READINGS, MAX_READINGS_IN_TIME = 4, 2
"""Of one cluster at one time, for each channel. More pin the noise down, and then the sampler does
better with the rows as they are staged."""
_MOST_PADDING = 2
_FEW_CLUSTERS, _SMALL_STATE = 9, 2
"""Each of so few series would get its own code. With a larger state they go end to end."""


class NormalTerm(NamedTuple):
    log_density: Node
    residual: Node
    """The value less its mean."""
    scale: Node
    rest: Node = ZERO
    """What the log density has beyond that of the residual at that scale, as weights give it."""


def _ranks(keys: np.ndarray) -> np.ndarray:
    """Count, for each key, the equal ones before it."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks


def _take(x: Node, index: np.ndarray) -> Node:
    """Read flat positions."""
    if np.array_equal(index.reshape(-1), np.arange(x.static_size)):
        return ops.reshape(x, index.shape)
    flat = ops.reshape(x, [x.static_size])
    return ops.reshape(ops.gather(flat, [constant(index.reshape(-1))]), index.shape)


def _table(x: Node, shape: tuple[int, ...], cells: np.ndarray) -> Node:
    """Read x, broadcast to `shape`, at flat positions. Any element will do for a -1."""
    x = ops.as_float(x.inputs[0] if x.op is BROADCAST else x)
    if x.static_size == 1:
        return ops.rearrange(x, [])
    sources = np.append(np.broadcast_to(numbered(x.static_shape), shape), -1)[cells]
    for axis in range(cells.ndim):
        top = sources.max(axis, keepdims=True)
        if ((sources == top) | (sources < 0)).all():
            sources = top
    return _take(x, np.maximum(sources, 0))


def _only(mask: np.ndarray, x: Node) -> Node:
    return x if mask.all() else ops.where(constant(mask), x, 0.0) if mask.any() else ZERO


def _in_time(latents: Mapping[Node, Process], summed: Mapping[Node, int]) -> dict[Node, Process]:
    """Give all latents a time axis of one length, if any has one."""
    processes = dict(latents)
    for leaf, axis in summed.items():
        if latents[leaf].axis is not None:
            raise Unsuitable
        processes[leaf] = latents[leaf]._replace(slopes=(ONE,), axis=axis)
    lengths = {leaf.shape[x.axis] for leaf, x in processes.items() if x.axis is not None}
    if len(lengths) > 1:
        raise Unsuitable
    for leaf, process in processes.items():
        if lengths and process.axis is None:
            if not (axes := [axis for axis, n in enumerate(leaf.shape) if n in lengths]):
                raise Unsuitable
            processes[leaf] = process._replace(slopes=(ZERO,), axis=axes[-1])
    return processes


def _by_time(leaf: Node, axis: int | None) -> np.ndarray:
    """Number the elements, with a row for each time and a column for each thread."""
    numbers = numbered(leaf.static_shape)
    if axis is None:
        return numbers.reshape(1, -1)
    return np.moveaxis(numbers, axis, 0).reshape(numbers.shape[axis], -1)


def _clusters(count: int, links: np.ndarray) -> np.ndarray:
    """Number the sets of threads that pairs connect. Only small ones are of use."""
    lowest = np.arange(count)
    for _ in range(MAX_STATE):
        if (lowest[links[0]] == lowest[links[1]]).all():
            return np.unique(lowest, return_inverse=True)[1]
        np.minimum.at(lowest, links.reshape(-1), lowest[links[::-1]].reshape(-1))
    raise Unsuitable


class Block:
    """Some latents, with all terms that use them. Making one may raise `Unsuitable`."""

    def __init__(self, latents: Mapping[Node, Process], terms: Mapping[str, NormalTerm]) -> None:
        self.latents, self.terms = latents, terms
        self._parts = [
            parts_in(ops.broadcast_to(term.residual, term.log_density.shape), latents)
            for term in terms.values()
        ]
        uses = {(part.leaf, part.summed) for parts in self._parts for part in parts}
        if len(uses) != len(latents):
            raise Unsuitable
        self._summed = {leaf: axis for leaf, axis in uses if axis is not None}
        self._processes = _in_time(latents, self._summed)
        self._lay_out()

    def _lay_out(self) -> None:
        elements = {leaf: _by_time(leaf, x.axis) for leaf, x in self._processes.items()}
        length, count = len(next(iter(elements.values()))), 0
        times, threads = {}, {}
        """Of each element, and then a -1 for the position -1."""
        for leaf, table in elements.items():
            time, thread = np.divmod(np.argsort(table, axis=None), table.shape[1])
            times[leaf], threads[leaf] = np.append(time, -1), np.append(count + thread, -1)
            count += table.shape[1]

        rows, links = [], []
        for parts in self._parts:
            time, thread = [
                np.array([of[part.leaf][part.positions.reshape(-1)] for part in parts])
                for of in (times, threads)
            ]
            latest, last = time.max(0), thread.max(0)
            if ((time >= 0) & (time != latest)).any():
                raise Unsuitable
            rows.append((latest, last))
            links.append(np.array(np.broadcast_arrays(thread, last))[:, thread >= 0])
        clusters = _clusters(count, np.concatenate(links, axis=1))
        width = int(clusters.max()) + 1
        self._shape = tuple([n for n in (length, width) if n > 1])

        self._channels: list[tuple[Node, np.ndarray]] = []
        """A latent, and for each time and cluster its element or -1."""
        for leaf, table in elements.items():
            own = clusters[threads[leaf][table[0]]]
            for cells in self._layers(np.arange(length)[:, None] * width + own, table, MAX_STATE):
                self._channels.append((leaf, cells))
        state = sum(max(len(self._processes[leaf].slopes), 1) for leaf, _ in self._channels)
        if state > MAX_STATE or len(self._channels) * width > _MOST_PADDING * count:
            raise Unsuitable

        room = (MAX_READINGS_IN_TIME if length > 1 else MAX_READINGS) * len(self._channels)
        self._readings: list[list[np.ndarray]] = []
        """For each term some tables, which have for each time and cluster its row or -1."""
        for time, thread in rows:
            used = np.flatnonzero(time >= 0)
            cells = time[used] * width + clusters[thread[used]]
            self._readings.append(self._layers(cells, used, room))
            room -= len(self._readings[-1])

        if length > 1 and 1 < width <= _FEW_CLUSTERS and state > _SMALL_STATE:
            self._join_clusters()

    def _join_clusters(self) -> None:
        self._channels = [(leaf, cells.T.reshape(-1)) for leaf, cells in self._channels]
        self._readings = [[rows.T.reshape(-1) for rows in layers] for layers in self._readings]
        self._shape = self._channels[0][1].shape
        for leaf, process in self._processes.items():
            has_past = np.indices(leaf.static_shape)[process.axis] > 0
            slopes = [x if x is ZERO else _only(has_past, x) for x in process.slopes]
            self._processes[leaf] = process._replace(slopes=tuple(slopes))

    def _layers(self, cells: np.ndarray, values: np.ndarray, most: int) -> list[np.ndarray]:
        """Put values in their cells, in as many tables as the fullest cell needs."""
        ranks = _ranks(cells.reshape(-1))
        if (count := ranks.max(initial=-1) + 1) > most:
            raise Unsuitable
        tables = np.full((count, np.prod(self._shape, dtype=int)), -1)
        tables[ranks, cells.reshape(-1)] = values.reshape(-1)
        return list(tables.reshape(count, *self._shape))

    def _at_zero(self, x: Node) -> Node:
        return substitute([x], {leaf: ops.zeros(leaf.shape) for leaf in self.latents})[0]

    def _slopes(self, parts: Sequence[Part], rows: np.ndarray) -> Iterator[Node]:
        """Of a residual, on each channel."""
        for leaf, cells in self._channels:
            total = ZERO
            for part in parts:
                is_there = (np.append(part.positions, -1)[rows] == cells) & (cells >= 0)
                if part.leaf is leaf and is_there.any():
                    total += _only(is_there, _table(part.slope, part.positions.shape, rows))
            yield total

    @functools.cached_property
    def _filter(self) -> Filter:
        channels, readings = [], []
        for leaf, cells in self._channels:
            drift, scale, slopes, _ = self._processes[leaf]
            drift, scale, *tables = [
                _table(x, leaf.static_shape, cells) for x in (drift, scale, *slopes)
            ]
            channels.append(Channel(drift, scale, tables))
        for term, parts, layers in zip(
            self.terms.values(), self._parts, self._readings, strict=True
        ):
            shape, offset = term.log_density.static_shape, self._at_zero(term.residual)
            for rows in layers:
                value, scale = [_table(x, shape, rows) for x in (offset, term.scale)]
                readings.append(Reading(value, scale, [-x for x in self._slopes(parts, rows)]))
        return Filter(channels, readings, self._shape)

    def log_densities(self) -> list[Node]:
        """Return what takes the place of the terms and the priors, for valid parameters."""
        tables = [rows for layers in self._readings for rows in layers]
        found = [
            _only(rows >= 0, ops.broadcast_to(x, self._shape))
            for rows, x in zip(tables, self._filter.log_densities, strict=True)
        ]
        for term, parts in zip(self.terms.values(), self._parts, strict=True):
            is_apart = np.all([part.positions < 0 for part in parts], axis=0)
            found.append(_only(is_apart, self._at_zero(term.log_density)))
            if term.rest is not ZERO:
                found.append(_only(~is_apart, ops.broadcast_to(term.rest, is_apart.shape)))
        return found

    def draws(self, noise: Noise) -> dict[Node, Node]:
        """Draw the latents given the terms."""
        drawn, values = self._filter.draw(noise), {}
        for leaf in self.latents:
            own = [k for k, (x, _) in enumerate(self._channels) if x is leaf]
            cells = np.array([self._channels[k][1] for k in own])
            places = np.argsort(cells, axis=None)[-leaf.static_size :]
            value = _take(ops.stack([drawn[k] for k in own]), places.reshape(leaf.static_shape))
            if (axis := self._summed.get(leaf)) is not None:
                length = leaf.static_shape[axis]
                value -= ops.embed(ops.slice_axis(value, axis, 0, length - 1), axis, 1, length)
            values[leaf] = value
        return values
