"""A probability whose complement keeps its digits too."""

from __future__ import annotations

from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.ops.axes import LABEL


def unlabelled(x: Node) -> Node:
    """The expression behind a `Deterministic`."""
    while x.op is LABEL:
        x = x.inputs[0]
    return x


class Chance:
    """A probability `p` and its complement `q`, from either `p` or its log odds."""

    def __init__(self, p: Node | None = None, logit_p: Node | None = None) -> None:
        source = p if p is None else unlabelled(p)
        if source is not None and source.op is ops.sigmoid:
            (logit_p,) = source.inputs
        self.is_from_logit = logit_p is not None
        if logit_p is not None:
            self.p, self.q, self.logit = ops.sigmoid(logit_p), ops.sigmoid(-logit_p), logit_p
            self.log_p, self.log_q = -ops.softplus(-logit_p), -ops.softplus(logit_p)
        else:
            assert p is not None
            self.p, self.q = p, 1.0 - p
            self.log_p, self.log_q = ops.log(p), ops.log1p(-p)
            self.logit = self.log_p - self.log_q

    def log_sequence(self, successes: Node, failures: Node) -> Node:
        """log(p**successes * q**failures), in which 0**0 is 1."""
        return ops.mul0(successes, self.log_p) + ops.mul0(failures, self.log_q)
