"""The two small programs that stand in front of a model's density and behind it."""

from __future__ import annotations

import functools
import graphlib
from collections.abc import Mapping, Sequence

from ppl.centring.blocks import Block
from ppl.centring.forms import NO_SCALE, Weights
from ppl_core import ops
from ppl_core.compile import compile_graph
from ppl_core.graph.node import Node
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import substitute, variables_of
from ppl_core.rewrite.expand import multiply_before_logs
from ppl_core.transforms.gradient import backpropagate
from samplers.centring import Centring, prefetch


class CentringPrograms:
    """What `Centring` describes, for the blocks of a position."""

    def __init__(self, blocks: Sequence[Block], device: str) -> None:
        if device == "cpu":
            prefetch()
        self._spans = {block.leaf: block.span for block in blocks}
        self._forms = {block.leaf: block.form for block in blocks if block.form}
        shape = (blocks[-1].span.stop,)
        self._weights = Weights(*[variable(name, shape) for name in Weights._fields])
        self._standard = {leaf: variable(None, leaf.shape) for leaf in self._spans}
        self._values = self._place()

        point, gradient = variable("position", shape), variable("gradient", shape)
        self._forward = compile_graph([point, *self._weights], self._forward_outputs(point), device)
        self._forward.prefetch()
        outputs = self._backward_outputs(point, gradient)
        self._backward = compile_graph([point, *self._weights, gradient], outputs, device)
        self._backward.prefetch()

    def bind(self) -> Centring:
        spans = [
            (self._spans[leaf].start, self._spans[leaf].stop, form.is_centred)
            for leaf, form in self._forms.items()
        ]
        return Centring(self._forward.bind(), self._backward.bind(), tuple(spans))

    def _part(self, vector: Node, leaf: Node) -> Node:
        flat = ops.slice_axis(vector, 0, self._spans[leaf].start, leaf.static_size)
        return ops.reshape(flat, leaf.shape)

    def _joined(self, parts: Mapping[Node, Node]) -> Node:
        return ops.concatenate(
            [ops.reshape(ops.broadcast_to(parts[x], x.shape), [x.static_size]) for x in self._spans]
        )

    def _weights_of(self, leaf: Node) -> Weights:
        return self._weights.each(lambda vector: self._part(vector, leaf))

    def _place(self) -> dict[Node, Node]:
        """Return each of the model's values in terms of the standardised ones."""
        values = dict(self._standard)
        parents = {leaf: variables_of(form.parameters) for leaf, form in self._forms.items()}
        for leaf in graphlib.TopologicalSorter(parents).static_order():
            if form := self._forms.get(leaf):
                value = form.place(self._standard[leaf], self._weights_of(leaf))
                values[leaf] = substitute([value], values)[0]
        return values

    def _log_jacobian(self) -> Node:
        halves = [
            0.5 * ops.sum(ops.log(form.squared_slopes(leaf, self._weights_of(leaf))))
            for leaf, form in self._forms.items()
        ]
        return substitute([functools.reduce(ops.add, halves)], self._values)[0]

    def _forward_outputs(self, point: Node) -> list[Node]:
        parts = {standard: self._part(point, leaf) for leaf, standard in self._standard.items()}
        outputs = [self._joined(self._values), self._log_jacobian()]
        return multiply_before_logs(substitute(outputs, parts))

    def _backward_outputs(self, point: Node, gradient: Node) -> list[Node]:
        leaves = list(self._spans)
        seeds = [(self._values[leaf], self._part(gradient, leaf)) for leaf in leaves]
        seeds.append((self._log_jacobian(), ops.as_float(1.0)))
        pulled = backpropagate(seeds, list(self._standard.values()))

        standard = {leaf: leaf for leaf in leaves}
        locations = dict.fromkeys(leaves, ops.as_float(0.0))
        scales = dict.fromkeys(leaves, ops.as_float(NO_SCALE))
        for leaf, form in self._forms.items():
            locations[leaf], scales[leaf] = form.conditionals(leaf)
            standard[leaf] = form.standardise(leaf, self._weights_of(leaf))
        # The model's values are given, so none is worked out again.
        known = {self._standard[leaf]: x for leaf, x in standard.items()}
        known |= {value: leaf for leaf, value in self._values.items()}
        gradients = dict(zip(leaves, substitute(pulled, known), strict=True))
        outputs = [self._joined(parts) for parts in (gradients, standard, locations, scales)]
        return substitute(outputs, {leaf: self._part(point, leaf) for leaf in leaves})
