"""A model as text and as a notebook's table."""

from __future__ import annotations

import html

import numpy as np

from ppl.definition.ancestry import named_in, parents_of
from ppl.definition.core import Definition
from ppl.definition.entries import Entry, Factor, Given, Random
from ppl.distributions.base import Distribution
from ppl.distributions.leaves import distribution_of, is_random
from ppl.distributions.shapes import now
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import Node

_MOST_SHOWN = 4


def _function_of(names: list[str]) -> str:
    return f"f({', '.join(names[:6] + ['...'] * bool(names[6:]))})"


def _argument(x: Node) -> str:
    if x.name is not None:
        return x.name
    if is_random(x):
        return _call(distribution_of(x))
    if not x.is_data:
        names = named_in([x])
        return names[0] if x.op.name == "to_float" and x.inputs[0].name else _function_of(names)
    if x.ndim > 1 or x.static_size > _MOST_SHOWN:
        return f"<array {' x '.join(map(str, x.shape))}>"
    numbers = ", ".join(f"{value:.4g}" for value in np.ravel(evaluate([x])[0]))
    return f"[{numbers}]" if x.ndim else numbers


def _call(distribution: Distribution) -> str:
    arguments = ", ".join(f"{name}={_argument(x)}" for name, x in distribution.params.items())
    return f"{type(distribution).__name__}({arguments})"


def definition(entry: Entry) -> tuple[str, str]:
    """Return the sign and the right-hand side of a variable's line."""
    if isinstance(entry, Random):
        return "~", _call(entry.distribution)
    if isinstance(entry, Given):
        return "=", "Data"
    return "~" if isinstance(entry, Factor) else "=", _function_of(parents_of(entry))


def axes_of(entry: Entry, lengths: bool = True) -> list[str]:
    shape = now(entry.node.shape)
    return [
        str(n) if dim is None else f"{dim} ({n})" if lengths else dim
        for dim, n in zip(entry.dims or [None] * len(shape), shape, strict=True)
    ]


def _rows(model: Definition) -> list[tuple[str, ...]]:
    return [
        (entry.name, *definition(entry), entry.role, " x ".join(axes_of(entry)))
        for entry in model.written.values()
    ]


def as_text(model: Definition) -> str:
    rows = _rows(model)
    if not rows:
        return "Model with no variables"
    name, _, right, role, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        f"{a:>{name}} {sign} {b:{right}}  {c:{role}}  {axes}".rstrip()
        for a, sign, b, c, axes in rows
    )


def as_html(model: Definition) -> str:
    def row(tag: str, cells: tuple[str, ...]) -> str:
        joined = "".join(f'<{tag} style="text-align:left">{html.escape(x)}</{tag}>' for x in cells)
        return f"<tr>{joined}</tr>"

    head = row("th", ("variable", "", "definition", "role", "shape"))
    body = "".join(row("td", cells) for cells in _rows(model))
    # The classes keep MathJax from reading a `$` in a name.
    table = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{table}<thead>{head}</thead><tbody>{body}</tbody></table>"
