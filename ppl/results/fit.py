"""A run's draws as an ArviZ result, from plain data alone."""

from __future__ import annotations

import json
import warnings
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppl.definition.labels import as_numbers
from ppl.errors import user_stacklevel
from ppl.results import container
from ppl.results.datasets import Labeller
from ppl.results.templates import Template
from samplers import Result, Trace

_Group = tuple[dict[str, np.ndarray], dict[str, Any], dict[str, Any]]
"""Its arrays, the labels of their leading axes, and its attributes."""
HAD_DATA = "fitted_to_data_sets"
"""The attribute of draws that were fitted to other values of `Data` than the model holds."""
_MOST_TEMPLATE_LABELS = 10_000
"""With more, pickling the labels would cost what a template saves."""


@dataclass(frozen=True, eq=False)
class Layout:
    """What a result needs to know of a model."""

    names: tuple[str, ...]
    """Of the outputs that the sampler keeps, in order."""
    dims: dict[str, tuple[str | None, ...]]
    coords: dict[str, np.ndarray]
    observed_data: dict[str, np.ndarray]
    constant_data: dict[str, np.ndarray]
    template: Template = field(default_factory=Template, init=False, repr=False)

    def labeller(self) -> Labeller:
        return Labeller(self.dims, self.coords)


def free_variables(priors: Mapping[str, Any]) -> dict[str, str]:
    """Return the attribute that tells `explain` which variables are free, and their priors."""
    return {"free_variables": json.dumps(priors)}


def digest_of(array: np.ndarray) -> str:
    content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return f"{array.shape}:{zlib.crc32(content.data):08x}"


def data_digests(layout: Layout) -> dict[str, str]:
    """Return the attribute by which a posterior on its own knows its data and labels."""
    given = {name: as_numbers(x) for name, x in layout.constant_data.items()}
    data = layout.coords | given | layout.observed_data
    return {"data_digests": json.dumps({name: digest_of(x) for name, x in data.items()})}


def _rectangle(counts: np.ndarray) -> tuple[Any, int]:
    """Choose the chains, and the length to cut them to, that keep the most draws."""
    lengths = sorted(counts.tolist())
    if lengths[0] == lengths[-1]:
        return slice(None), lengths[0]
    length = max(lengths, key=lambda n: n * sum(other >= n for other in lengths))
    return slice(None) if length == lengths[0] else np.flatnonzero(counts >= length), length


def _phase(
    trace: Trace, rows: Any, length: int, result: Result, layout: Layout
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], dict[str, Any]]:
    values = {name: a[rows, :length] for name, a in zip(layout.names, trace.values, strict=True)}
    stats = {name: a[rows, :length] for name, a in trace.stats.items()}
    ids = np.array(result.chain_ids)[rows]
    chains = range(len(ids)) if ids.tolist() == list(range(len(ids))) else ids
    return values, stats, {"chain": chains, "draw": range(length)}


def build_result(result: Result, layout: Layout, attrs: Mapping[str, Any] | None = None) -> Any:
    """Label a run. Chains of unequal length are cut to a rectangle, with a warning."""
    counts = result.draws.counts
    rows, length = _rectangle(counts)
    values, stats, leading = _phase(result.draws, rows, length, result, layout)
    if result.interrupted or counts.sum() != length * len(leading["chain"]):
        cause = "sampling was interrupted" if result.interrupted else "the run is not finished"
        warnings.warn(
            f"{cause}: the chains have {counts.tolist()} draws, and the result holds the first "
            f"{length:,} of chains {[int(i) for i in leading['chain']]}",
            stacklevel=user_stacklevel(),
        )
    plain = container.attributes()
    tuned = max(state.tuned for state in result.states)
    drawn = {**plain, "sample_dims": list(leading), "tuning_steps": tuned, **(attrs or {})}
    groups: dict[str, _Group] = {
        "posterior": (values, leading, drawn | data_digests(layout)),
        "sample_stats": (stats, leading, drawn),
        "observed_data": (layout.observed_data, {}, plain),
        "constant_data": (layout.constant_data, {}, plain),
    }
    if result.warmup is not None:
        shortest = int(result.warmup.counts[rows].min())
        values, stats, leading = _phase(result.warmup, rows, shortest, result, layout)
        groups["warmup_posterior"] = values, leading, drawn
        groups["warmup_sample_stats"] = stats, leading, drawn
    return _packed({name: group for name, group in groups.items() if group[0]}, layout)


def _packed(groups: Mapping[str, _Group], layout: Layout) -> Any:
    def build() -> Any:
        labeller = layout.labeller()
        return container.pack({name: labeller.dataset(*group) for name, group in groups.items()})

    if sum(map(len, layout.coords.values())) > _MOST_TEMPLATE_LABELS:
        return build()
    named = [(name, *item) for name, (arrays, _, _) in groups.items() for item in arrays.items()]
    chains = tuple(groups["sample_stats"][1]["chain"])
    form = chains, *[(group, name, array.shape) for group, name, array in named]
    fit = layout.template.filled(form, [array for _, _, array in named], build)
    for name, (_, _, attrs) in groups.items():
        fit[name].attrs = dict(attrs)
    return fit
