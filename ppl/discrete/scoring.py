"""Pointwise log-likelihoods with the discrete labels of rows marginalized.

An observation is scored by its density given everything but its label: the other observations,
and the draws of the other unknowns. That is the ratio which leave-one-out needs.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ppl.definition import imputation
from ppl.discrete.dependence import Whole, dependence
from ppl.discrete.marginalization import Block, Reach, can_stack, choose_blocks
from ppl.discrete.sites import Unknown, factors_of
from ppl.discrete.stepping import colours_of
from ppl.errors import user_stacklevel
from ppl_core import ops
from ppl_core.graph.node import INT, Node, constant
from ppl_core.graph.variables import variable
from ppl_core.graph.walk import substitute

_WINDOW = 128
"""A site with more values is summed over the run of this many in which its draw lies."""
_MOST_COLOURS = 16
_FEW_ROWS = 5
"""With no more observations than this for each site, one of them can decide its value."""

Pass = tuple[Block, list[Node]]
"""Sites that are summed together, and all the factors in terms of them."""


def _is_label(unknown: Unknown, reach: Reach, scores: Sequence[Node]) -> bool:
    """A change point, which most observations share, is a parameter like any other."""
    touched = np.zeros(unknown.leaf.static_size)
    for x in scores:
        if (links := reach.get(x)) is not None:
            touched += x.static_size if isinstance(links, Whole) else links.sum(0)
    few = max(1, sum(x.static_size for x in scores) / 2)
    return bool(((touched > 0) & (touched <= few)).any())


def _by_colour(unknown: Unknown, reach: Reach, factors: list[Node]) -> Iterator[Pass]:
    """Free the sites that do not meet, such as every other state of a chain, and hold the rest."""
    leaf = unknown.leaf
    colours = colours_of(list(reach.values()), leaf.static_size).reshape(leaf.static_shape)
    if colours.max() >= _MOST_COLOURS:
        return
    origin = constant(np.where(np.isfinite(unknown.lower), unknown.lower, -_WINDOW / 2).astype(int))
    starts = origin + ops.floor_divide(leaf - origin, _WINDOW) * _WINDOW
    starts = ops.where(constant(unknown.counts > _WINDOW), starts, origin)
    for colour in range(colours.max() + 1):
        mask = np.asarray(colours == colour)
        offsets = variable(None, (int(mask.sum()),), INT)
        wished = imputation.take(starts, mask) + offsets
        upper = constant(np.minimum(unknown.upper[mask], 2**62).astype(int))
        moved = imputation.join(imputation.take(leaf, ~mask), ops.minimum(wished, upper), mask)
        own = [*substitute(factors, {leaf: moved}), ops.where(wished <= upper, 0.0, -np.inf)]
        last = np.minimum(unknown.counts[mask], _WINDOW) - 1
        block = Block({Unknown(unknown.name, offsets, 0 * last, last): dependence(own, offsets)})
        if can_stack(block):
            yield block, own


def without_labels(
    scores: Mapping[str, Node], terms: Sequence[Node], unknowns: Sequence[Unknown]
) -> dict[str, Node]:
    """Sum the labels among `unknowns` out of `scores`. `terms` are the rest of the log density."""
    plain = list(scores.values())
    factors = [*plain, *factors_of(terms)]
    reaches = {u: dependence(factors, u.leaf) for u in unknowns if u.lower.size}
    labels = {u: reach for u, reach in reaches.items() if _is_label(u, reach, plain)}
    passes: list[Pass] = [(block, factors) for block in choose_blocks(labels)]
    marginalized = [u for block, _ in passes for u in block.unknowns]
    for unknown in [u for u in labels if u not in marginalized]:
        if more := list(_by_colour(unknown, labels[unknown], factors)):
            passes += more
            marginalized.append(unknown)
    _warn_of_held([u for u in reaches if u not in marginalized], reaches, plain)

    # What no pass reaches depends on no label, and needs no draws of one.
    anything = {u.leaf: constant(np.clip(0, u.lower, u.upper).astype(int)) for u in marginalized}
    results = dict(zip(scores, substitute(plain, anything), strict=True))
    for block, own in reversed(passes):
        members = set(block.factors)
        for place, name in enumerate(scores):
            if own[place] in members and (is_reached := block.reaches(own[place])).any():
                others = [x for k, x in enumerate(own) if x in members and k != place]
                score = block.left_out(own[place], others)
                if not is_reached.all():
                    score = ops.where(constant(is_reached), score, results[name])
                results[name] = score
    return results


def _warn_of_held(
    unknowns: Sequence[Unknown], reaches: Mapping[Unknown, Reach], scores: Sequence[Node]
) -> None:
    def may_label(unknown: Unknown, score: Node) -> bool:
        size = unknown.leaf.static_size
        return score in reaches[unknown] and size > 2 and score.static_size <= _FEW_ROWS * size

    if names := [u.name for u in unknowns if any(may_label(u, x) for x in scores)]:
        warnings.warn(
            f"{names} are too entangled to marginalize, so the log-likelihood is conditional on "
            "their draws: if they label single rows or small groups, LOO will flatter the model",
            stacklevel=user_stacklevel(),
        )
