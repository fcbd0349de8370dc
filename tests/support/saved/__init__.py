"""Saved models: comparing them with their originals, and the files of each released format."""

import json

import numpy as np

from ppl.checkpoints.fingerprints import GraphDigests
from ppl.storage.graphs import GraphWriter
from ppl.storage.models import read_model, write_model
from ppl_core.graph.evaluate import evaluate


def document_of(model):
    writer = GraphWriter(model)
    return json.loads(json.dumps(write_model(writer, model))), writer.content


def restored(model):
    """What `save` and `load` make of a model, without the file."""
    return read_model(*document_of(model))


def _formulas(model):
    lowered = model.lowered.for_sampling
    terms = {name: lowered.all_terms([name]) for name in lowered.terms}
    others = {name: [lowered.natural(name)] for name in lowered.entries if name not in terms}
    return lowered.values, terms | others


def digests(model):
    """Equal digests mean equal graphs, and so the same kernels and the same bits."""
    return {name: GraphDigests()(*nodes) for name, nodes in _formulas(model)[1].items()}


def numbers(model):
    """Each term and deterministic, summed, where every unconstrained value is near 0."""
    values, formulas = _formulas(model)
    point = {
        x: (0.3 * np.cos(np.arange(x.static_size)).reshape(x.shape) if x.dtype == "float64" else 1)
        + np.zeros(x.shape, x.dtype)
        for x in values.values()
    }
    return {
        name: float(sum(x.sum() for x in evaluate(nodes, point)))
        for name, nodes in formulas.items()
    }
