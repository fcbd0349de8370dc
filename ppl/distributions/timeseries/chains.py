"""A Markov chain given evidence at each time: how well it foresees that, and its paths."""

from __future__ import annotations

import numpy as np

from ppl.distributions.base import Size
from ppl.distributions.noise import Noise
from ppl.distributions.numerics.axes import logsumexp_last, sum_last
from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.ops import trellis


def one_step_ahead(start: Node, moves: Node, scores: Node) -> Node:
    """Return the log density of the evidence at each time, given that before it."""
    predicted = trellis.forward_sums(start, moves, scores)
    joint = logsumexp_last(predicted + scores)
    return ops.where(ops.equal(joint, -np.inf), joint, joint - logsumexp_last(predicted))


def _choice(logits: Node, uniform: Node) -> Node:
    weights, states = ops.exp(logits - logits.max(-1)[..., None]), ops.arange(logits.shape[-1])
    totals = sum_last(ops.where(states <= states[:, None], weights[..., None, :], 0.0))
    return sum_last(totals[..., :-1] <= uniform[..., None] * totals[..., -1:])


def _backward_sampling(start: Node, moves: Node, scores: Node, noise: Node) -> list[Node]:
    """Return paths, and whether the evidence allows any. `noise` is uniform, with time first."""
    filtered = trellis.forward_sums(start, moves, scores) + scores
    filtered = ops.move_axis(filtered, filtered.ndim - 2, 0)
    moves = ops.move_axis(trellis.scaled(moves), moves.ndim - 3, 0)
    loop, last = ops.Loop(reverse=True), _choice(filtered[-1], noise[-1])
    step = loop.step()
    matrix = moves[0] if moves.shape[0] == 1 else ops.gather(moves, [step + 1])
    is_next = ops.equal(ops.arange(scores.shape[-1]), loop.carry(0, last)[..., None, None])
    logits = ops.gather(filtered, [step]) + sum_last(ops.where(is_next, matrix, 0.0))
    state = _choice(logits, ops.gather(noise, [step]))
    (path,) = loop.run(noise.static_shape[0] - 1, [last], [state])
    return [ops.move_axis(path, 0, last.ndim), ops.isfinite(filtered[-1].max(-1))]


def draw_path(noise: Noise, size: Size, start: Node, moves: Node, scores: Node) -> Node:
    """Draw the states at all times jointly, given the logs that a trellis takes."""
    levels = noise.uniform((scores.static_shape[-2], *size))
    path, is_possible = _backward_sampling(start, moves, scores, levels)
    message = "under some draws of the parameters, no path of states fits what was seen"
    noise.require(is_possible, message)
    return path
