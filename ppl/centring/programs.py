"""The two small programs that stand in front of a model's density and behind it."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from ppl.centring.forms import NO_SCALE, Form, Weights, form_of
from ppl.definition.entries import UNSET
from ppl.lowering.bounded import BoundedPosition
from ppl.lowering.terms import Lowered, Position
from ppl_core import ops
from ppl_core.compile import compile_graph
from ppl_core.graph.node import Node
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import is_data, substitute, toposort, variables_of
from ppl_core.ops.callback import CALLBACK
from ppl_core.rewrite.expand import multiply_before_logs
from ppl_core.transforms.gradient import backpropagate
from samplers.centring import Centring, prefetch

MAX_VARIABLES = 100
"""Free ones in a model. Each has its own code here, and more would take seconds to compile."""


def centred_forms(lowered: Lowered, position: BoundedPosition) -> dict[str, Form]:
    """Find, parents first, the variables whose location or scale is itself unknown."""
    if len(position.values) > MAX_VARIABLES:
        return {}
    forms, earlier = {}, set[Node]()

    def rewrite(x: Node) -> Node:
        return position.in_coordinates([lowered.rewrite(x)])[0]

    for entry in lowered.free:
        name = entry.name
        if (value := position.values.get(name)) is None:
            continue
        is_plain = entry.default_transform is UNSET and entry.extra_transform is None
        is_plain = is_plain and name not in lowered.coordinates and name not in position.bounds
        has_parents = len(variables_of([lowered.terms[name]])) > 1
        form = form_of(entry.distribution, rewrite) if is_plain and has_parents else None
        if form is not None and value.static_size:
            parents = variables_of(form.parameters)
            if parents and earlier.issuperset(parents) and not _calls_python(form):
                forms[name] = form
        earlier.add(value)
    return forms


def _calls_python(form: Form) -> bool:
    """A user's function would be called three times as often, and could raise where none hears."""
    return any(x.op is CALLBACK and not x.is_data for x in toposort(form.parameters, is_data))


class CentringPrograms:
    """What `Centring` describes, for some `forms` of a position."""

    def __init__(self, position: Position, forms: Mapping[str, Form], device: str) -> None:
        if device == "cpu":
            prefetch()
        self._position, self._forms = position, forms
        shape = position.vector.shape
        self._weights = Weights(*[variable(name, shape) for name in Weights._fields])
        self._standard = {name: variable(name, x.shape) for name, x in position.values.items()}
        self._values = self._place()

        point, gradient = position.vector, variable("gradient", shape)
        self._forward = compile_graph([point, *self._weights], self._forward_outputs(point), device)
        self._forward.prefetch()
        outputs = self._backward_outputs(point, gradient)
        self._backward = compile_graph([point, *self._weights, gradient], outputs, device)
        self._backward.prefetch()

    def bind(self) -> Centring:
        spans = [self._position.spans[name] for name in self._forms]
        bounds = tuple([(span.start, span.stop) for span in spans])
        return Centring(self._forward.bind(), self._backward.bind(), bounds)

    def _part(self, vector: Node, name: str) -> Node:
        value = self._position.values[name]
        flat = ops.slice_axis(vector, 0, self._position.spans[name].start, value.static_size)
        return ops.reshape(flat, value.shape)

    def _joined(self, parts: Mapping[str, Node]) -> Node:
        return ops.concatenate(
            [
                ops.reshape(ops.broadcast_to(parts[name], x.shape), [x.static_size])
                for name, x in self._position.values.items()
            ]
        )

    def _weights_of(self, name: str) -> Weights:
        return self._weights.each(lambda vector: self._part(vector, name))

    def _place(self) -> dict[Node, Node]:
        """Return each of the model's values in terms of the standardised ones."""
        values: dict[Node, Node] = {}
        for name, leaf in self._position.values.items():
            value = self._standard[name]
            if name in self._forms:
                value = self._forms[name].place(value, self._weights_of(name))
            values[leaf] = substitute([value], values)[0]
        return values

    def _log_jacobian(self) -> Node:
        halves = []
        for name, form in self._forms.items():
            _, scale = form.conditionals(self._position.values[name])
            _, _, variance = self._weights_of(name).blend(scale)
            halves.append(0.5 * ops.sum(ops.log(variance)))
        return substitute([functools.reduce(ops.add, halves)], self._values)[0]

    def _forward_outputs(self, point: Node) -> list[Node]:
        values = {name: self._values[leaf] for name, leaf in self._position.values.items()}
        parts = {leaf: self._part(point, name) for name, leaf in self._standard.items()}
        return multiply_before_logs(substitute([self._joined(values), self._log_jacobian()], parts))

    def _backward_outputs(self, point: Node, gradient: Node) -> list[Node]:
        leaves = self._position.values
        seeds = [(self._values[leaf], self._part(gradient, name)) for name, leaf in leaves.items()]
        seeds.append((self._log_jacobian(), ops.as_float(1.0)))
        pulled = backpropagate(seeds, list(self._standard.values()))

        standard = dict(leaves)
        locations = dict.fromkeys(leaves, ops.as_float(0.0))
        scales = dict.fromkeys(leaves, ops.as_float(NO_SCALE))
        for name, form in self._forms.items():
            locations[name], scales[name] = form.conditionals(leaves[name])
            mean, variance = self._weights_of(name).moments(locations[name], scales[name])
            standard[name] = (leaves[name] - mean) / ops.sqrt(variance)
        # The model's values are given, so none is worked out again.
        known = {self._standard[name]: x for name, x in standard.items()}
        known |= {value: leaf for leaf, value in self._values.items()}
        gradients = dict(zip(leaves, substitute(pulled, known), strict=True))
        outputs = [self._joined(parts) for parts in (gradients, standard, locations, scales)]
        return substitute(outputs, {leaf: self._part(point, name) for name, leaf in leaves.items()})
