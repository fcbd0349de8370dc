"""A model as a document: its dimensions and variables, over one graph."""

from __future__ import annotations

from typing import Any

from ppl.definition.coords import Dimension, check_name
from ppl.definition.data import DataSlot, data_leaf
from ppl.definition.entries import Computed, Entry, Factor, Free, Given, Observed, Random
from ppl.distributions.compound.interval import Bounds
from ppl.distributions.leaves import known_value
from ppl.errors import Origin, about
from ppl.model.core import Model
from ppl.storage import forms
from ppl.storage.domains import TRANSFORM, write_transform
from ppl.storage.forms import (
    ARRAY,
    COUNT,
    FLAG,
    NODE,
    TEXT,
    VALUE,
    by_name,
    listed,
    optional,
    record,
)
from ppl.storage.graphs import GraphReader, GraphWriter
from ppl_core import ops
from ppl_core.graph.node import Node, constant
from ppl_core.graph.variables import set_value, variable
from ppl_core.tensor import as_tensor
from ppl_core.tensor.convert import holds_tensor

ORIGIN = "<saved model>"
"""Stands for the user's script, of which a file tells nothing. The line is a variable's number."""
_LABELS = optional(ARRAY)
DIMENSIONS = by_name(
    record(
        forms.attributes("extent", "labels", "is_own", "first_labels"),
        Dimension,
        length=NODE,
        labels=_LABELS,
        own_length=FLAG,
        first_labels=_LABELS,
    )
)
LOOKUPS = by_name(record(forms.attributes("keys", "added"), lambda *x: x, keys=NODE, added=COUNT))
"""Of the dimensions that are indexed by label."""
_INITVAL = forms.union(
    lambda x: "tensor" if holds_tensor(x) else "value",
    {
        "tensor": record(lambda x: [as_tensor(x)], lambda x: x, node=NODE),
        "value": forms.field(value=VALUE),
    },
)
_TRANSFORMS = {
    "default_transform": "default_transform",
    "transform": "extra_transform",
    "value_transform": "value_transform",
}

Fields = dict[str, tuple[str, forms.Form]]
"""By stored name, the attribute of an entry and its form."""
_ANY: Fields = {
    "name": ("name", TEXT),
    "node": ("node", NODE),
    "dims": ("dims", optional(listed(optional(TEXT)))),
    "replaces": ("replaces", optional(TEXT)),
}
_RANDOM: Fields = _ANY | {"initval": ("initval", _INITVAL)}
_OBSERVED: Fields = _RANDOM | {"observed": ("observations", NODE)}
_WEIGHTED: Fields = _OBSERVED | {"weights": ("weights", optional(NODE))}
_BOUNDS = record(tuple, Bounds, lower=NODE, upper=NODE)
KINDS: dict[str, tuple[type[Entry], Fields]] = {
    "data": (Given, _ANY | {"columns": ("columns", _LABELS), "axes": ("axes", VALUE)}),
    "free": (Free, _RANDOM),
    # These are kinds of their own, so that a release that would overlook their fields refuses them.
    "weighted": (Observed, _WEIGHTED),
    "censored": (Observed, _WEIGHTED | {"bounds": ("bounds", _BOUNDS)}),
    "observed": (Observed, _OBSERVED),
    "deterministic": (Computed, _ANY),
    "potential": (Factor, _ANY),
}
_KIND_NAMES = {kind: name for name, (kind, _) in KINDS.items()}


def _kind_of(entry: Entry) -> str:
    if not isinstance(entry, Observed):
        return _KIND_NAMES[type(entry)]
    return "censored" if entry.bounds else "observed" if entry.weights is None else "weighted"


def _write_earlier(writer: GraphWriter, entry: Entry) -> list[Any]:
    """Of what it was before `do`, `observe` or `copy`, keep the values that a fit may have had."""
    stored: list[Any] = []
    for old in entry.aliases:
        if isinstance(old.attr, DataSlot):
            values = listed(NODE).write(writer, [old.attr.first_value, old.attr.value])
            stored.append({"kind": "data", "first_value": values[0], "value": values[1]})
        elif entry.replaces is not None and old is entry.aliases[0]:
            stored.append({"kind": "other", "value": _LABELS.write(writer, known_value(old))})
    return stored


def _read_earlier(reader: GraphReader, model: Model, name: str, stored: Any) -> Node:
    if stored["kind"] == "other":
        array = _LABELS.read(reader, stored["value"])
        return ops.label(variable(name) if array is None else constant(array), name)
    leaf = data_leaf(model, name, reader.node(stored["first_value"]))
    set_value(leaf, reader.node(stored["value"]))
    return leaf


def _write_entry(writer: GraphWriter, entry: Entry) -> dict[str, Any]:
    kind = _kind_of(entry)
    stored: dict[str, Any] = {"kind": kind}
    for key, (attribute, form) in KINDS[kind][1].items():
        stored[key] = form.write(writer, vars(entry)[attribute])
    if isinstance(entry, Random):
        for key, attribute in _TRANSFORMS.items():
            stored[key] = write_transform(writer, vars(entry)[attribute], entry.distribution)
    stored["earlier"] = _write_earlier(writer, entry)
    writer.finish_functions()
    return stored


def _read_entry(reader: GraphReader, model: Model, stored: Any) -> Entry:
    kind, fields = KINDS[stored["kind"]]
    held = {attribute: form.read(reader, stored[key]) for key, (attribute, form) in fields.items()}
    check_name(held["name"], "variable")
    if issubclass(kind, Random):
        held |= {name: TRANSFORM.read(reader, stored[key]) for key, name in _TRANSFORMS.items()}
    if kind is Computed:
        held["expression"] = held["node"].inputs[0]
    aliases = tuple([_read_earlier(reader, model, held["name"], x) for x in stored["earlier"]])
    reader.finish_functions()
    return kind(**held, aliases=aliases, origin=Origin(ORIGIN, len(model.written) + 1))


def write_model(writer: GraphWriter, model: Model) -> dict[str, Any]:
    variables = []
    for entry in model.written.values():
        with about(entry.name):
            variables.append(_write_entry(writer, entry))
    return {
        "name": model.prefix,
        "check_bounds": bool(model.check_bounds),
        "variables": variables,
        "dimensions": DIMENSIONS.write(writer, model.dimensions),
        "lookups": LOOKUPS.write(writer, {dim: model.dimensions[dim] for dim in model.label_keys}),
        **writer.tables,
    }


def read_model(stored: Any, content: Any) -> Model:
    model = Model(stored["name"], model=None)
    reader = GraphReader(content, stored, model)
    model.check_bounds = FLAG.read(reader, stored["check_bounds"])
    for variable_ in stored["variables"]:
        entry = _read_entry(reader, model, variable_)
        model.written[entry.name] = entry
    model.dimensions.update(DIMENSIONS.read(reader, stored["dimensions"]))
    for dim, (keys, added) in LOOKUPS.read(reader, stored.get("lookups", {})).items():
        model.dimensions[dim].keys, model.dimensions[dim].added = keys, added
    model.name_axes(model.written.values())
    reader.set_data()
    return model
