"""Checks of data that are repeated whenever the current data is put into a graph."""

from __future__ import annotations

import functools

import numpy as np

from ppl_core import ops
from ppl_core.graph.evaluate import ask
from ppl_core.graph.node import CONSTANT, Node, Slot
from ppl_core.graph.variables import VARIABLE


class Checked(Slot):
    """The slot of a label whose value is checked under whatever data is put in."""

    def check(self, values: np.ndarray) -> None:
        raise NotImplementedError


def _check_codes(written: Node, _: np.ndarray, codes: np.ndarray, count: np.ndarray) -> None:
    """pandas codes a missing or unknown label as -1, which as an index is the last group.

    A constant is suspect only if it also has that group's own code, and does not just count up:
    `x[[0, -1]]` and `x[arange(-1, n)]` are not.
    """
    if not codes.ndim or written.op not in (CONSTANT, VARIABLE):
        return
    if not codes.size or codes.min() != -1:
        return
    counts_up = np.array_equal(codes, np.arange(-1, codes.size - 1))
    if written.varies or (codes.max() == count - 1 > 0 and not counts_up):
        subject = f"the index {written.name!r}" if written.name else "an index"
        row = (codes == -1).nonzero()[0][0]
        raise ValueError(
            f"{subject} has -1 in row {row}, which is the code that pandas gives to a missing or "
            "unknown label: drop that row, or add its group. If you mean the last element, or "
            f"mask that row later, write `index % {count}`"
        )


def inspect(written: Node, known: Node) -> None:
    """Check a node as the user wrote it, which the current data makes `known`."""
    if written.op is ops.wrap_index and known.op is ops.wrap_index:
        # An index out of range raises here, where its variable is known.
        ask(functools.partial(_check_codes, written.inputs[0]), known, *known.inputs)
    elif isinstance(written.attr, Checked):
        ask(written.attr.check, known)
