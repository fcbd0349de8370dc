"""Functions of the draws that involve no randomness: log densities and deterministics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ppl.distributions import density
from ppl.distributions.forward import ForwardSampler
from ppl.errors import about
from ppl.model.context import modelcontext
from ppl.model.core import Model
from ppl.model.entries import Computed, Entry, Free, Observed
from ppl.model.lowering import check_entries, conditioned, term_of
from ppl.prediction.chunks import run_in_chunks
from ppl.prediction.draws import Draws
from ppl.results import container
from ppl.results.layout import layout_of
from ppl.sampling.options import dismiss
from ppl_core.graph.node import Node


def _evaluate(
    model: Model, draws: Draws, outputs: Mapping[str, Node], title: str, progressbar: bool
) -> Any:
    """Evaluate tensors with the observations and the draws put in for the random variables."""
    rewrite = conditioned(model.entries.values())
    sampler = ForwardSampler(list(outputs.values()), lambda _: True, rewrite)
    given = {}
    for leaf in sampler.given:
        if leaf.name is None or leaf.name not in draws:
            raise ValueError(
                f"the draws lack {leaf.name or 'a `.dist()` in the expression'!r}, which is needed "
                "here; `sample_posterior_predictive` draws what a posterior lacks"
            )
        remedy = "set the data back to that of the fit"
        whole = model.written.get(leaf.name.removesuffix("_unobserved"))
        if isinstance(whole, Observed) and draws.has_other_gaps(whole):
            raise ValueError(f"the draws impute other observations of {whole.name!r}: {remedy}")
        given[leaf.attr] = draws.stack(model, model.entry(leaf), remedy)
    arrays = run_in_chunks(
        sampler, list(outputs), given, draws.count, title=title, progressbar=progressbar
    )
    return draws.label(layout_of(model).labeller(), arrays, container.attributes(*draws.dims))


def _log_densities(
    group: str,
    entries: Sequence[Entry],
    idata: Any,
    model: Model,
    extend: bool,
    sample_dims: Sequence[str],
    progressbar: bool,
) -> Any:
    if extend and not container.is_container(idata):
        raise TypeError("only a whole result can be extended: pass `extend_inferencedata=False`")
    check_entries(entries)
    terms = {}
    for entry in entries:
        with about(entry.name, entry.origin):
            is_free = isinstance(entry, Free)
            terms[entry.name] = density.logp(entry.node, entry.node) if is_free else term_of(entry)
    dataset = _evaluate(model, Draws(idata, sample_dims), terms, group, progressbar)
    if not extend:
        return dataset
    if len(dataset):
        container.set_group(idata, group, dataset)
    return idata


def compute_log_likelihood(
    idata: Any,
    *,
    var_names: Sequence[str] | None = None,
    extend_inferencedata: bool = True,
    model: Model | None = None,
    sample_dims: Sequence[str] = ("chain", "draw"),
    progressbar: bool = True,
    **kwargs: Any,
) -> Any:
    """Add the log density of each observation under each draw, as the group `log_likelihood`.

    With `extend_inferencedata=False` it returns that group alone.
    """
    dismiss("compute_log_likelihood", kwargs)
    model = modelcontext(model)
    entries = model.of_kind(Observed, var_names)
    return _log_densities(
        "log_likelihood", entries, idata, model, extend_inferencedata, sample_dims, progressbar
    )


def compute_log_prior(
    idata: Any,
    *,
    var_names: Sequence[str] | None = None,
    extend_inferencedata: bool = True,
    model: Model | None = None,
    sample_dims: Sequence[str] = ("chain", "draw"),
    progressbar: bool = True,
    **kwargs: Any,
) -> Any:
    """Add the log density of each free variable on its own scale, as the group `log_prior`."""
    dismiss("compute_log_prior", kwargs)
    model = modelcontext(model)
    entries = model.of_kind(Free, var_names)
    return _log_densities(
        "log_prior", entries, idata, model, extend_inferencedata, sample_dims, progressbar
    )


def compute_deterministics(
    dataset: Any,
    *,
    group: str | None = None,
    var_names: Sequence[str] | None = None,
    model: Model | None = None,
    sample_dims: Sequence[str] = ("chain", "draw"),
    merge_dataset: bool = False,
    extend_dataset: bool = False,
    progressbar: bool = True,
    **kwargs: Any,
) -> Any:
    """Return the model's deterministics for each draw in a dataset, or in a result's `group`.

    `merge_dataset` returns them together with the draws; `extend_dataset` adds them in place.
    """
    dismiss("compute_deterministics", kwargs)
    model = modelcontext(model)
    group = group or "posterior"
    draws = Draws(dataset, sample_dims, group)
    outputs = {e.name: e.node for e in model.of_kind(Computed, var_names)}
    computed = _evaluate(model, draws, outputs, "deterministics", progressbar)
    if not (merge_dataset or extend_dataset):
        return computed
    others = draws.dataset.drop_vars(list(outputs), errors="ignore")
    others = others[list(others.data_vars)]  # without the labels of what was replaced
    merged = others.merge(computed, join="exact", compat="override")
    if not extend_dataset:
        return merged
    if container.group_of(dataset, group) is None:
        dataset.update(computed)
    else:
        container.set_group(dataset, group, merged)
    return dataset
