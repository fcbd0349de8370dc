"""A model as a Graphviz diagram."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ppl.context import modelcontext
from ppl.definition.ancestry import ancestors, named_in, parents
from ppl.definition.core import Definition
from ppl.definition.entries import Computed, Entry, Factor, Free, Given, Observed, Random
from ppl.model.display import axes_of, definition

_LOOKS: dict[type[Entry], tuple[str, dict[str, str]]] = {
    Free: ("", {"shape": "ellipse"}),
    Observed: ("", {"shape": "ellipse", "style": "filled"}),
    Computed: ("Deterministic", {"shape": "box"}),
    Factor: ("Potential", {"shape": "octagon", "style": "filled"}),
    Given: ("Data", {"shape": "box", "style": "rounded,filled"}),
}


def _literal(*lines: str) -> str:
    """Make a label in which Graphviz reads no escape, entity or HTML."""
    import graphviz

    return graphviz.nohtml(r"\n".join(graphviz.escape(x.replace("&", "&amp;")) for x in lines))


def _kind(entry: Entry, with_parameters: bool) -> str:
    if not isinstance(entry, Random):
        return _LOOKS[type(entry)][0]
    return definition(entry)[1] if with_parameters else type(entry.distribution).__name__


def model_to_graphviz(
    model: Definition | None = None,
    *,
    var_names: Sequence[str] | None = None,
    formatting: str = "plain",
    save: str | Path | None = None,
    figsize: tuple[float, float] | None = None,
    dpi: int = 300,
    graph_attr: Mapping[str, str] | None = None,
    include_dim_lengths: bool = True,
) -> Any:
    """Return a `graphviz.Digraph` of the model, or of `var_names` and what they depend on.

    Variables of one shape share a plate. `formatting="plain_with_params"` shows parameters.
    `save` also writes a picture, in the format of its suffix.
    """
    try:
        import graphviz
    except ImportError:
        raise ImportError("drawing a model needs Graphviz: `pip install graphviz`") from None
    if formatting not in ("plain", "plain_with_params"):
        raise ValueError(f'`formatting` is "plain" or "plain_with_params", not {formatting!r}')
    model = modelcontext(model)
    shown = model.written
    if var_names is not None:
        needed = ancestors(model, [entry.name for entry in model.select(var_names)])
        shown = {name: entry for name, entry in shown.items() if name in needed}
    ids = {name: f"v{number}" for number, name in enumerate(shown)}
    plates: dict[str, list[Entry]] = {}
    for entry in shown.values():
        plates.setdefault(" x ".join(axes_of(entry, include_dim_lengths)), []).append(entry)

    graph = graphviz.Digraph(graph_attr=dict(graph_attr or {}))
    for number, (axes, entries) in enumerate(plates.items()):
        with graph.subgraph(name=f"cluster{number}" if axes else None) as plate:
            if axes:
                plate.attr(label=_literal(axes), labeljust="r", labelloc="b", style="rounded")
            for entry in entries:
                label = _literal(entry.name, "~", _kind(entry, formatting != "plain"))
                plate.node(ids[entry.name], label, **_LOOKS[type(entry)][1])
    for name, entry in shown.items():
        graph.edges((ids[parent], ids[name]) for parent in parents(model)[name] if parent in ids)
        if isinstance(entry, Observed):
            data = named_in([entry.observations])
            graph.edges((ids[name], ids[source]) for source in data if source in ids)

    if figsize is not None:
        graph.attr(size=f"{figsize[0]},{figsize[1]}!")
    if save is not None:
        picture, suffix = graph.copy(), Path(save).suffix.lstrip(".") or "png"
        if suffix not in ("svg", "pdf"):
            picture.attr(dpi=str(dpi))
        Path(save).with_suffix(f".{suffix}").write_bytes(picture.pipe(format=suffix))
    return graph
