"""Warnings about data that are repeated whenever the current data is put into a graph."""

from __future__ import annotations

import warnings

import numpy as np

from ppl.errors import user_stacklevel
from ppl_core import ops
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import CONSTANT, VARIABLE, Node, Slot
from ppl_core.ops.shape import LABEL
from ppl_core.tensor.convert import current_value


class Checked(Slot):
    """The slot of a label whose value is checked under whatever data is put in."""

    def check(self, values: np.ndarray) -> None:
        raise NotImplementedError


class _Limits(Checked):
    def __init__(self, half_widths: np.ndarray, message: str) -> None:
        super().__init__()
        self.half_widths, self.message = half_widths, message

    def check(self, values: np.ndarray | None) -> None:
        if values is not None and (abs(values) > self.half_widths).any():
            warnings.warn(self.message, stacklevel=user_stacklevel())


def expected_within(x: Node, half_widths: np.ndarray, message: str) -> Node:
    """Return `x`, which warns with `message` under any data that takes it further from 0."""
    limits = _Limits(half_widths, message)
    limits.check(current_value(x))
    return LABEL(x, attr=limits)


def _check_codes(written: Node, index: Node, length: Node) -> None:
    """pandas codes a missing or unknown label as -1, which as an index is the last group.

    A constant is suspect only if it also has that group's own code: `x[[0, -1]]` is not.
    """
    if not index.ndim or written.op not in (CONSTANT, VARIABLE):
        return
    codes, count = evaluate([index, length])
    if codes.size and codes.min() == -1 and (written.varies or codes.max() == count - 1):
        subject = f"the index {written.name!r}" if written.name else "an index"
        row = (codes == -1).nonzero()[0][0]
        warnings.warn(
            f"{subject} has -1 in row {row}, which picks the last element. pandas gives that code "
            f"to a label that is missing or unknown; if you do mean the last, write {count - 1}",
            stacklevel=user_stacklevel(),
        )


def inspect(written: Node, known: Node) -> None:
    """Check a node as the user wrote it, which the current data makes `known`."""
    if written.op is ops.wrap_index and known.op is ops.wrap_index:
        evaluate([known])  # an index out of range raises here, where its variable is known
        _check_codes(written.inputs[0], *known.inputs)
    elif isinstance(written.attr, Checked):
        written.attr.check(evaluate([known])[0])
