"""Ops that pass their first input on, and tell other code something about it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl_core.graph.node import Node, Op, Shape
from ppl_core.graph.walk import is_data, toposort
from ppl_core.ops.indexing import wrap_index
from ppl_core.ops.lookup import LOOKUP
from ppl_core.ops.shape import fill_batches


class Failure(NamedTuple):
    """One way in which a numerical method fails, in words for the user."""

    what: str
    """A clause, such as "`ppl.ode.solve` took too many steps"."""
    remedy: str
    is_fatal: bool = False
    """Whether it spoils the gradient even where a `switch` passes over its NaN."""


def _like_first(_: object, x: Node, *others: Node) -> tuple[Shape, str]:
    return x.shape, x.dtype


def marker(name: str, **properties: Any) -> Op:
    return Op(
        name,
        _like_first,
        lambda _, x, *others: x,
        lambda _, g: [g],
        lambda node, xs, batched: node.with_inputs(fill_batches(xs, batched)),
        **properties,
    )


def _mark_after_wrapping(op: Op, inputs: Sequence[Node], attr: Any) -> Node | None:
    """Checks of an index look for it right under `wrap_index`, and a lookup needs plain data."""
    batch = inputs[0]
    if op not in (wrap_index, LOOKUP) or batch.op is not MINIBATCH:
        return None
    return batch.with_inputs([op(batch.inputs[0], *inputs[1:], attr=attr)])


MAY_FAIL = marker("may_fail")
OFFERS = marker("offers")
MINIBATCH: Op = marker("minibatch", picks=True, diverts=_mark_after_wrapping)
"""Data whose rows may be subsampled. Its attribute is how many make a batch."""


def may_fail(result: Node, codes: Node, failures: Sequence[Failure]) -> Node:
    """Say why `result` has NaNs. A code is 0, or the number of a failure, counted from 1."""
    return MAY_FAIL(result, codes, attr=tuple(failures))


def failure_markers(outputs: Iterable[Node]) -> list[Node]:
    """List the `may_fail` nodes outside loops, whose codes can be evaluated alone."""
    return [x for x in toposort(outputs, is_data) if x.op is MAY_FAIL and not x.loops]


def failures_among(marker: Node, codes: np.ndarray) -> list[Failure]:
    """Read the values of the codes that a `may_fail` was given."""
    return [marker.attr[int(code) - 1] for code in np.unique(codes) if code]


def fatal_failures(outputs: Sequence[Node]) -> list[Node]:
    """List the codes of the solvers whose failures leave no gradient."""
    markers = failure_markers(outputs)
    return [x.inputs[1] for x in markers if any(failure.is_fatal for failure in x.attr)]


def offering(x: Node, wanted: Node, by_product: Node) -> Node:
    """Say that computing x gives a `by_product`, which a kernel can take in place of `wanted`."""
    return OFFERS(x, wanted, by_product)
