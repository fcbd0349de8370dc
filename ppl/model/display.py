"""A model or a variable as text, as LaTeX, and as a notebook's table."""

from __future__ import annotations

import html

import numpy as np

from ppl.definition.ancestry import is_named, named_in, parents_of
from ppl.definition.core import Definition
from ppl.definition.data import DataSlot
from ppl.definition.entries import Entry, Factor, Given, Observed, Random
from ppl.distributions.base import Distribution
from ppl.distributions.leaves import distribution_of, is_random
from ppl.distributions.shapes import now
from ppl.model.notation import Latex, Plain, notation_for
from ppl_core import ops
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import Node

_MOST_SHOWN = 4
_PLAIN = Plain()
_EMPTY = "Model with no variables"


def _function_of(names: list[str], style: Plain) -> str:
    return f"f({style.series([*map(style.name, names[:6])] + [style.dots] * bool(names[6:]))})"


def _argument(x: Node, style: Plain) -> str:
    if x.name is not None:
        return style.name(x.name)
    if is_random(x):
        return _call(distribution_of(x), style)
    if not x.is_data:
        names = named_in([x])
        is_cast = x.op is ops.to_float and x.inputs[0].name
        return _argument(x.inputs[0], style) if is_cast else _function_of(names, style)
    if x.ndim > 1 or x.static_size > _MOST_SHOWN:
        return style.array(x.shape)
    numbers = style.series(map(style.number, np.ravel(evaluate([x])[0])))
    return f"[{numbers}]" if x.ndim else numbers


def _call(distribution: Distribution, style: Plain, include_params: bool = True) -> str:
    family = style.function(type(distribution).__name__)
    if not include_params:
        return family
    params = distribution.params.items()
    return f"{family}({style.series(f'{style.name(k)}={_argument(x, style)}' for k, x in params)})"


def definition(entry: Entry, style: Plain = _PLAIN, include_params: bool = True) -> tuple[str, str]:
    """Return the sign and the right-hand side of a variable's line."""
    if isinstance(entry, Random):
        parts = [_call(entry.distribution, style, include_params)]
        if isinstance(entry, Observed) and entry.weights is not None:
            parts.append(f"{style.name('weights')}={_argument(entry.weights, style)}")
        return style.follows, style.series(parts)
    sign = style.follows if isinstance(entry, Factor) else "="
    if isinstance(entry, Given) or not include_params:
        return sign, style.function(entry.role.capitalize())
    return sign, _function_of(parents_of(entry), style)


def axes_of(entry: Entry, lengths: bool = True) -> list[str]:
    shape = now(entry.node.shape)
    return [
        str(n) if dim is None else f"{dim} ({n})" if lengths else dim
        for dim, n in zip(entry.dims or [None] * len(shape), shape, strict=True)
    ]


def _rows(model: Definition, include_params: bool = True) -> list[tuple[str, ...]]:
    return [
        (
            entry.name,
            *definition(entry, _PLAIN, include_params),
            entry.role,
            " x ".join(axes_of(entry)),
        )
        for entry in model.written.values()
    ]


def of_model(model: Definition, formatting: str = "plain", include_params: bool = True) -> str:
    style = notation_for(formatting)
    if not isinstance(style, Latex):
        return _as_text(model, include_params)
    lines = " \\\\\n".join(
        " & ".join([style.name(entry.name), *definition(entry, style, include_params)])
        for entry in model.written.values()
    )
    return f"$$\n\\begin{{array}}{{rcl}}\n{lines or style.name(_EMPTY)}\n\\end{{array}}\n$$"


def of_variable(x: Node, formatting: str = "plain", include_params: bool = True) -> str:
    """Return a tensor's line. Outside its model, a `Potential` is a named expression too."""
    style = notation_for(formatting)
    if is_random(x):
        sign, right = style.follows, _call(distribution_of(x), style, include_params)
    elif isinstance(x.attr, DataSlot):
        sign, right = "=", style.function("Data")
    elif include_params:
        sign, right = "=", _function_of(named_in(x.inputs if is_named(x) else [x]), style)
    else:
        sign, right = "=", f"f({style.dots})"
    line = right if x.name is None else f"{style.name(x.name)} {sign} {right}"
    return f"${line}$" if isinstance(style, Latex) else line


def _as_text(model: Definition, include_params: bool) -> str:
    rows = _rows(model, include_params)
    if not rows:
        return _EMPTY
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
