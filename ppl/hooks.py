"""What the lowest layers need of those above them, which load when they are asked."""

import pkgutil
from collections.abc import Mapping
from typing import Any

from ppl.context import Context
from ppl.distributions.leaves import RandomSlot
from ppl_core.graph.node import Node


def _draw(_: RandomSlot, node: Node, given: Mapping[Any, Any] | None = None) -> Any:
    return pkgutil.resolve_name("ppl.prediction.predictive:draw")(node, givens=given)


def _draw_ahead(_: RandomSlot, body: Any, again: list[Node]) -> Any:
    return pkgutil.resolve_name("ppl.distributions.timeseries.scanned:draw_ahead")(body, again)


def _locate(x: Node, axis: int, labels: Any) -> Any:
    return pkgutil.resolve_name("ppl.definition.selection:locate")(x, axis, labels)


def _select_labels(x: Node, indexers: Mapping[str, Any]) -> Any:
    return pkgutil.resolve_name("ppl.definition.selection:select_labels")(x, indexers)


def _str_repr(x: Node, formatting: str = "plain", include_params: bool = True) -> Any:
    return pkgutil.resolve_name("ppl.model.display:of_variable")(x, formatting, include_params)


def _repr_latex(x: Node) -> Any:
    return _str_repr(x, "latex") if isinstance(x.attr, RandomSlot) else None


def _adopt(model: Any, check: bool) -> Any:
    return pkgutil.resolve_name("ppl.bridge.trust:adopt")(model, check)


def install() -> None:
    Context.adopt = _adopt
    Node.str_repr, Node._repr_latex_ = _str_repr, _repr_latex  # type: ignore[attr-defined]
    RandomSlot.draw, RandomSlot.draw_ahead = _draw, _draw_ahead
    Node.locate, Node.select_labels = _locate, _select_labels
